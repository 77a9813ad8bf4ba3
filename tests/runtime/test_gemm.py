"""The runtime's own kernels: matrix products, transposition and sums."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kaiten.runtime import elementwise, gemm, layout
from kaiten.runtime.planning import Declined, empty, planned
from tests.helpers import close, normal

sizes = st.integers(1, 70) | st.sampled_from([200, 550])
dtypes = st.sampled_from([np.float32, np.float64])
LAYOUTS = [
    lambda a: a,
    lambda a: a.mT.copy().mT,
    lambda a: np.concatenate([a, a], -1)[..., : a.shape[-1]],
    lambda a: np.concatenate([a, a], -2).mT.copy().mT[..., : a.shape[-2], :],
    lambda a: a[..., ::-1].copy()[..., ::-1],
    lambda a: np.stack([a, a], -1)[..., 0],
    lambda a: np.broadcast_to(a[..., :1], a.shape),
]
layouts = st.sampled_from(LAYOUTS)


@planned
def in_c_order(a, dtype):
    return elementwise.assign(empty(a.shape, dtype), a)


@settings(max_examples=200)
@given(
    sizes,
    sizes,
    sizes,
    st.sampled_from([((), ()), ((), ()), ((4,), ()), ((2, 1), (3,))]),
    layouts,
    layouts,
    dtypes,
    st.booleans(),
)
@pytest.mark.slow
def test_products(kernels, rows, depth, columns, batches, left, right, dtype, biased):
    a, b = (
        left(normal(*batches[0], rows, depth, dtype=dtype)),
        right(normal(*batches[1], depth, columns, seed=1, dtype=dtype)),
    )
    bias = normal(columns, dtype=dtype) * biased
    close(gemm.matmul(a, b, bias if biased else None), a.astype(float) @ b + bias, 10 * depth * np.finfo(dtype).eps)


@settings(max_examples=200)
@given(st.lists(st.integers(1, 37), min_size=1, max_size=4), st.randoms(), dtypes)
def test_a_contiguous_copy_of_any_transpose(kernels, shape, random, dtype):
    a = normal(*shape, dtype=dtype).transpose(random.sample(range(len(shape)), len(shape)))
    assert in_c_order(a, dtype).flags.carray
    np.testing.assert_array_equal(in_c_order(a, dtype), a)


@given(sizes, sizes, layouts, st.sampled_from(["dd", "df", "fd", "?f", "BB", "il", "lf", "d?", "ee", "FF"]))
def test_copies_convert_as_numpy_does(kernels, rows, columns, lay_out, codes):
    a = lay_out(np.abs(3 * normal(2, rows, columns)).astype(codes[0]))
    np.testing.assert_array_equal(in_c_order(a, codes[1]), a.astype(codes[1]), strict=True)


@given(sizes, sizes)
def test_sums_of_rows(kernels, rows, columns):
    close(layout.sum_rows(normal(rows, columns)), normal(rows, columns).sum(0))


@pytest.mark.parametrize(
    "other", [2.0, 3, normal(9, 40, 30).T, normal(30, 40, 9), normal(9), normal(9, 40, 30, dtype="f").T]
)
def test_ufuncs_on_the_threads(kernels, other):
    a = normal(9, 40, 30, seed=1).T
    np.testing.assert_array_equal(elementwise.apply_ufunc(np.subtract, other, a), other - a, strict=True)


@given(sizes, sizes, layouts, layouts, st.sampled_from([np.add, np.divide, np.arctan2, np.less, np.maximum]), dtypes)
def test_ufuncs_in_any_layout(kernels, rows, columns, left, right, ufunc, dtype):
    a, b = left(normal(3, rows, columns, dtype=dtype)), right(normal(rows, columns, seed=1))
    result, expected = elementwise.apply_ufunc(ufunc, a, b), ufunc(a, b)
    assert result.dtype == expected.dtype
    close(result, expected, 1e-15)


def test_a_ufunc_leaves_warnings_to_numpy(kernels):
    x = np.append(np.ones(999), 0)
    with pytest.raises(Declined):
        elementwise.apply_ufunc(np.log, x)
    with np.errstate(divide="ignore"):
        assert elementwise.apply_ufunc(np.log, x)[-1] == -np.inf


@given(layouts, st.sets(st.integers(0, 2)), st.sampled_from([np.add, np.maximum, np.minimum]), st.booleans())
def test_reductions(kernels, lay_out, axes, ufunc, keepdims):
    x, axes = lay_out(normal(5, 7, 33)), tuple(sorted(axes))
    close(elementwise.reduce_loop(ufunc, 0, x, axes, keepdims), ufunc.reduce(x, axes, keepdims=keepdims))


@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
@pytest.mark.parametrize(
    "shapes",
    [
        [(9000, 80), (80, 2)],
        [(2, 800), (800, 900)],
        [(2, 300_000), (300_000, 1)],
        [(300_000, 2), (2, 1)],
        [(5, 1, 600, 70), (3, 70, 3)],
        [(2, 3, 700), (700, 400)],
    ],
)
def test_thin_products(kernels, shapes, orders):
    a, b = (np.asarray(normal(*shape), order=order) for shape, order in zip(shapes, orders))
    bias = normal(b.shape[-1])
    close(gemm.matmul(a, b, bias), a @ b + bias)
