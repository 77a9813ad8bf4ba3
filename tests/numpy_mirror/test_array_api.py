"""Libraries that are written for any kind of array differentiate with kaiten's."""

import os
import subprocess
import sys

import numpy as np
import pytest

import kaiten as kt
from tests.helpers import ROOT, close, normal

xp = kt.array(0.0).__array_namespace__()


def check(f, x):
    close(f(kt.array(x, requires_grad=True)), f(x))
    assert kt.gradcheck(f, x, forward_mode=True)


@pytest.mark.parametrize("module", ["einops", "einops.array_api"])
@pytest.mark.parametrize(
    "expression",
    [
        "E.rearrange(x, 'a (b c) -> c (a b)', b=2)",
        "E.rearrange([x, x * x], 'n a b -> a (n b)')",
        "E.reduce(x, 'a (b c) -> b a', 'max', c=2) * E.reduce(x, 'a b -> a', 'mean')",
        "E.repeat(x, 'a b -> a n b', n=3)",
        "E.unpack(E.pack([x, x[:, 0]], 'a *')[0], [[2], [3]], 'a *')[1]",
    ],
)
def test_einops(module, expression):
    check(eval(f"lambda x: {expression}", {"E": pytest.importorskip(module)}), normal(2, 4))


SCIPY = """
    special.erf(x); special.gammaln(x); special.xlogy(plain, x); special.polygamma(1, x); special.softmax(x)
    special.logsumexp(x, b=plain); stats.pearsonr(x, plain).statistic; stats.ttest_ind(plain, x).statistic
    stats.gmean(x, weights=plain); stats.skew(x); stats.entropy(plain, x); stats.zscore(x); fft.rfft(x)
    integrate.cumulative_trapezoid(x, plain); optimize.rosen(x)
    spatial.transform.Rotation.from_rotvec(x[:3]).apply(plain[:3])
"""


@pytest.mark.parametrize("imports", ["kaiten, scipy.stats", "scipy.stats, kaiten"])
def test_scipy_with_plain_and_tracked_arguments(imports):
    pytest.importorskip("scipy", "1.17")
    expressions = SCIPY.strip().replace("\n", ";").split(";")
    code = f"""if True:
        import {imports}
        from scipy import fft, integrate, optimize, spatial, special, stats
        from tests.numpy_mirror.test_array_api import check, normal
        plain = 1 + abs(normal(5, seed=1))
        for expression in {expressions if imports.startswith("kaiten") else expressions[2:3]}:
            print(expression)
            check(eval("lambda x: " + expression), 1 + abs(normal(5)))
    """
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, env=os.environ | {"SCIPY_ARRAY_API": "1"}, check=True)


def test_every_array_that_is_made_can_hold_a_tracked_value():
    x = kt.array(2.0, requires_grad=True)
    made = xp.zeros(2), xp.asarray([1.0, 2]), xp.asarray(np.ones(2)), xp.arange(2.0), xp.fft.fftfreq(2, dtype="f")
    for array in made:
        array[0] = x
    sum(map(xp.sum, made)).backward()
    assert x.grad == 5
    assert xp.asarray(x) is xp.from_dlpack(x) is x


def test_where_the_standard_differs_from_numpy():
    x = kt.array([1, 3, 1, 2], "f")
    assert xp.argsort(x, descending=True).tolist() == [1, 3, 0, 2]  # equals keep their order
    assert xp.sort(x, descending=True).tolist() == [3, 2, 1, 1]
    assert xp.clip(x, np.zeros(4), 2).dtype == xp.finfo(x).dtype == "f"
    assert xp.vecdot(x.astype("u1"), x.astype("u1")).dtype == "u1"
    with pytest.raises(ValueError, match="1999"):
        x.__array_namespace__(api_version="1999.12")


def test_dlpack_does_not_drop_a_gradient():
    assert np.from_dlpack(kt.array([1.0, 2])).tolist() == [1, 2]
    with pytest.raises(TypeError, match="drop the gradient"):
        np.from_dlpack(kt.array([1.0], requires_grad=True))
