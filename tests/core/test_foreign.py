"""Operands from other libraries keep their meaning, or a warning says that they lose it."""

import operator
import warnings

import numpy as np
import pandas as pd
import pint
import pytest
import scipy.sparse
import xarray as xr
from numpy.testing import assert_allclose

import kaiten as kt
import kaiten.functions as F
from kaiten import nn

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")  # np.matrix

units = pint.UnitRegistry()
X = xr.DataArray([1.0, 2, 3], coords={"x": list("abc")})
REVERSED = xr.DataArray([30.0, 20, 10], coords={"x": list("cba")})
Y = xr.DataArray([1.0, 10, 100], dims="y")
KM, M = np.array([1.0, 2]) * units.km, np.array([300.0, 5000]) * units.m
VALUES = np.array([[1.0, 2], [3, 4]])

KEPT = [
    lambda p: (p * X * Y).sum(),
    lambda p: (X * p * Y).mean(),
    lambda p: ((p * X - REVERSED) ** 2).sum(),
    lambda p: (p / X + Y**p).std(),
    lambda p: (np.maximum(p + 0.5, X) * Y).sum("y").sel(x="b"),
    lambda p: (np.clip(p, X, 10) * Y).sum(),
    lambda p: np.sin(p - X).where(p + 0.5 < X).sum(),
    lambda p: (p * xr.DataArray([1.0, np.nan, 3])).mean(),
    lambda p: (p * xr.Dataset({"a": X}))["a"].dot(REVERSED),
    lambda p: (p * KM + M).sum().m_as("m"),
    lambda p: (M - KM * p).to("cm").magnitude.sum(),
    lambda p: (p * units.km + 3 * units.m).m_as("m"),
    lambda p: np.maximum(np.multiply(p, KM), M).sum().m_as("km"),
    lambda p: ((p * np.ones(2)) @ KM).m_as("m"),
    lambda p: np.dot(p * np.ones(2), KM).m_as("m"),
    lambda p: (p + 50 * units.percent).m_as(""),
    lambda p: np.sin(p * units.degree).m_as(""),
]


@pytest.mark.parametrize("f", KEPT)
def test_xarray_and_pint_keep_their_meaning(f):
    value, slope = kt.value_and_grad(f)(2.0)
    assert_allclose(value, float(f(2.0)))
    assert_allclose(slope, float(f(2.0 + 1e-6) - f(2.0 - 1e-6)) / 2e-6, rtol=1e-6)


def test_a_trace_leaves_the_operation_to_xarray_too():
    seen = []
    kt.trace(lambda p: seen.append((p * X * Y).dims) or p + 1, np.array(2.0))
    assert seen == [("x", "y")]


def test_units_that_do_not_fit_raise():
    with pytest.raises(pint.DimensionalityError):
        kt.array([1.0, 2], requires_grad=True) + KM


def test_a_loss_finds_the_tracked_array_in_a_data_array():
    p = kt.array(2.0, requires_grad=True)
    F.mse_loss(p * X, X).backward()
    assert_allclose(p.grad, 2 * 14 / 3)


class Tagged(np.ndarray):
    pass


class Duck:
    def __array_ufunc__(self, *_, **__):
        return NotImplemented

    def __array__(self, dtype=None, copy=None):
        return VALUES


def in_place(x, other):
    y = x * 1
    y *= other
    return y


LOST = {
    "Series.*to_numpy": lambda: pd.Series(VALUES[0]),
    "DataFrame.*to_numpy": lambda: pd.DataFrame(VALUES),
    "matrix.*asarray": lambda: np.matrix(VALUES),
    "Tagged.*asarray": lambda: VALUES.view(Tagged),
    "Duck.*asarray": Duck,
}
OPERATIONS = [operator.mul, operator.pow, operator.matmul, np.maximum, in_place, lambda x, other: other - x]


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize("message", LOST)
def test_other_types_give_their_numbers_and_a_warning(message, operation):
    other = LOST[message]()
    x = np.asarray(other) + 0.5
    with pytest.warns(UserWarning, match=message) as caught:
        got = kt.value_and_grad(lambda x: operation(x, other).sum())(x)
    assert [warning.filename for warning in caught] == [__file__]
    np.testing.assert_equal(got, kt.value_and_grad(lambda x: operation(x, np.asarray(other)).sum())(x))


@pytest.mark.parametrize(
    ("message", "use"),
    [
        ("matrix", lambda x: np.dot(x, np.matrix(VALUES))),
        ("DataArray", lambda x: in_place(x, xr.DataArray(VALUES))),
        ("Series", lambda x: kt.grad(np.sum)(pd.Series([1.0]))),
        ("matrix", lambda x: kt.recompute(operator.mul, x, np.matrix(VALUES))),
    ],
)
def test_other_ways_to_lose_a_meaning_warn(message, use):
    with pytest.warns(UserWarning, match=message):
        use(kt.array(VALUES, requires_grad=True))


def test_a_line_warns_once():
    table = pd.DataFrame({"x": [1.0, 2], "y": [3.0, 5]})
    with warnings.catch_warnings(record=True, action="default") as caught:
        slopes = [kt.grad(lambda p: np.sum((p * table["x"] - table["y"]) ** 2))(p) for p in (1.0, 2.0)]
    assert (slopes, len(caught)) == ([-16, -6], 1)


def test_pandas_keeps_what_needs_no_gradient():
    series, x = pd.Series([1.0, 2], list("ab")), kt.array([3.0, 0], requires_grad=True)
    assert (x < series).to_dict() == (series > x).to_dict() == {"a": False, "b": True}
    assert (series * x.detach()).to_dict() == {"a": 3, "b": 0}
    with pytest.raises(TypeError, match="drop the gradient"):
        series += x


@pytest.mark.parametrize("kind", [pd.DataFrame, xr.DataArray, np.matrix])
def test_layers_and_losses_take_plain_data_without_a_warning(kind):
    layer, data = nn.Linear(2, 2), kind(VALUES / 5)
    for loss in F.mse_loss, F.l1_loss, F.huber_loss, F.kl_div, F.binary_cross_entropy_with_logits, F.cross_entropy:
        assert loss(layer(data), data).item() == loss(layer(VALUES / 5), VALUES / 5).item()


def test_numpys_own_scalars_and_mapped_files_do_not_warn(tmp_path):
    mapped = np.memmap(tmp_path / "a", float, "w+", shape=(1,))
    assert (kt.array([1.0]) * np.float32(2) + mapped).item() == 2


def test_a_type_that_opts_out_of_ufuncs_gets_the_operator():
    class Doubling:
        __array_ufunc__ = None

        def __rmul__(self, x):
            return 2 * x

        __rmatmul__ = __rmul__

    assert kt.grad(lambda x: x * Doubling() + x @ Doubling())(1.0) == 4


def test_a_function_that_takes_no_sparse_matrix_shows_the_way_out():
    with pytest.raises(TypeError, match="toarray"):
        np.maximum(kt.array(VALUES), scipy.sparse.csr_array(VALUES))
