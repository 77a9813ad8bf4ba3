"""What `kaiten.scipy` and `kaiten.numpy` leave to the libraries themselves."""

import importlib
import re

import numpy as np
import pytest

import kaiten as kt
from kaiten.scipy import integrate, linalg, optimize, signal, sparse, stats
from tests.helpers import close


@pytest.mark.parametrize(
    "name",
    [
        "scipy.constants",
        "scipy.io.wavfile",
        "scipy.signal.windows",
        "scipy.spatial.transform",
        "scipy.stats.qmc",
        "scipy.sparse.csgraph",
        "numpy.lib.stride_tricks",
        "numpy.polynomial.legendre",
        "numpy.testing",
        "numpy.typing",
    ],
)
def test_a_module_with_no_rules_is_the_original(name):
    assert importlib.import_module(f"kaiten.{name}") is importlib.import_module(name)
    assert importlib.import_module(name).__spec__.name == name


def test_a_module_that_does_not_exist():
    with pytest.raises(ModuleNotFoundError, match=r"kaiten\.scipy\.signal\.missing"):
        importlib.import_module("kaiten.scipy.signal.missing")


@pytest.mark.parametrize(
    ("name", "f"),
    [
        ("scipy.linalg.schur", lambda x: linalg.schur(np.diag(x))),
        ("scipy.sparse.linalg.eigsh", lambda x: sparse.linalg.eigsh(sparse.diags_array(x), 1)),
        ("scipy.sparse.linalg.lsqr", lambda x: sparse.linalg.lsqr(sparse.diags_array(x), np.ones(4))),
        ("scipy.signal.butter", lambda x: signal.butter(2, x[0] / 2)),
        ("scipy.stats.describe", stats.describe),
        ("scipy.stats.genextreme.logpdf", lambda x: stats.genextreme.logpdf(x, 0.1)),
        ("scipy.optimize.LinearConstraint", lambda x: optimize.LinearConstraint([[x[0], 1]])),
        ("scipy.integrate.nquad", lambda x: integrate.nquad(lambda t: t * x[0], [(0, 1)])),
        ("numpy.poly1d", lambda x: np.poly1d([x[0], 1])),
    ],
)
def test_a_function_with_no_rule_names_itself(name, f):
    with pytest.raises(TypeError, match=f"^{re.escape(name)} has no derivative"):
        kt.grad(f)(np.arange(1.0, 5))


def test_a_share_of_zero_leaves_the_entropy_of_the_others_alone():
    for derivative in (kt.grad, kt.hessian):
        with_zero = derivative(lambda p: stats.entropy([p[0], 0, p[1]]))(np.array([1.3, 0.7]))
        close(with_zero, derivative(stats.entropy)(np.array([1.3, 0.7])))
