import numpy as np
import pytest
from scipy import special

import kaiten as kt
from kaiten.core.backend import LARGE
from kaiten.core.table import UFUNCS
from kaiten.functions.operators.arithmetic import Ufunc
from tests.helpers import close, tracked


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: np.quantile(x.data, x[0] / 2, method="lower"), "np.quantile: kaiten has no derivative"),
        (special.kolmogorov, "kolmogorov"),
        (lambda x: np.float_power.reduceat(x, [0]), "float_power.reduceat"),
        (lambda x: np.sort(x, order="a"), "np.sort.*'order'"),
        (lambda x: np.add(x, x, order="F"), "add.*order="),
        (lambda x: np.pad(x, 1, lambda *_: None), "np.pad.*mode"),
        (lambda x: np.sum(x, out=np.zeros(())), "np.sum.*plain array"),
    ],
)
def test_what_has_no_rule_is_named_unless_there_is_no_gradient_to_lose(call, message):
    x = tracked([1, 2])
    with pytest.raises(TypeError, match=message):
        call(x)
    if "order" not in message:
        close(call(x.detach()), call(x.data))


def test_functions_with_no_gradient_give_plain_answers():
    x = tracked([3, np.nan, 1])
    answers = (
        np.isnan(x),
        np.nanargmin(x),
        np.shape(x),
        np.allclose(x, x, equal_nan=True),
        x > 2,
        np.ones(3) == x,
        np.where(x > 2),
    )
    np.testing.assert_equal(answers, ([0, 1, 0], 2, (3,), True, [1, 0, 0], [0, 0, 1], ([0],)))
    assert not any(isinstance(answer, kt.NdArray) for answer in answers)


def test_numpy_cannot_write_behind_the_tapes_back():
    x, k = tracked([1, 1]), kt.array([3.0, 4.0])
    y = (x * k).sum()
    np.add.at(k, [0, 0], 1)
    np.put(k, 1, 9)
    with pytest.raises(ValueError, match="read-only"):
        np.lib.stride_tricks.sliding_window_view(k, 1, writeable=True)[0] = 9
    y.backward()
    close([x.grad, k.data], [[3, 4], [5, 9]])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_every_ufunc_gives_numpys_result_on_arrays_large_enough_for_the_threads(dtype):
    x = np.linspace(0.1, 0.9, LARGE + 5, dtype=dtype)
    special.erf(kt.array(0.0))  # enters SciPy's rules
    for ufunc in [ufunc for ufunc, op in UFUNCS.items() if isinstance(op, Ufunc)]:
        for others in [()] if ufunc.nin == 1 else [(2,)] if ufunc is np.ldexp else [(2,), (0.5,), (x[::-1].copy(),)]:
            with np.errstate(invalid="ignore"):
                np.testing.assert_array_equal(
                    ufunc(kt.array(x), *others).data, ufunc(x, *others), ufunc.__name__, strict=True
                )
