import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import kaiten as kt
import kaiten.functions as F
from kaiten.functions.convolution import reference, tuned
from kaiten.functions.convolution.geometry import Axis, Geometry
from kaiten.functions.convolution.winograd import tuned as winograd
from kaiten.support.trees import leaves
from tests.helpers import close, normal, tracked

axes = st.builds(Axis, *(st.integers(*bounds) for bounds in [(1, 14), (1, 4), (1, 3), (1, 3), (0, 4), (0, 4)]))
widths = st.sampled_from([1, 1, 2, 3, 8, 16, 17, 31, 48, 50, 70])


def check_kernels(geometry, batch, dtype):
    x = normal(batch, geometry.channels, *geometry.lengths, dtype=dtype)
    grad = normal(batch, geometry.filters, *geometry.outputs, seed=1, dtype=dtype)
    weight, bias = normal(*geometry.weight_shape, seed=2, dtype=dtype), normal(geometry.filters, dtype=dtype)

    def results(module, dtype):
        xs, g, w, b = (a.astype(dtype) for a in (x, grad, weight, bias))
        return (
            module.forward(xs, w, b, geometry),
            module.input_gradient(g, w, geometry),
            *module.parameter_gradients(xs, g, geometry),
        )

    for got, expected in zip(results(tuned, dtype), results(reference, np.float64), strict=True):
        assert got.dtype == dtype
        scale = max(1, np.abs(expected).max())
        close(got / scale, expected / scale, 50 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@settings(max_examples=150)
@given(axes, axes, widths, widths, st.sampled_from([1, 1, 2, 3, 19]), st.integers(1, 5))
def test_kernels_match_the_reference(kernels, dtype, rows, columns, channels, filters, groups, batch):
    assume(rows.outputs > 0 and columns.outputs > 0 and groups * channels * filters < 5000)
    check_kernels(Geometry(rows, columns, channels * groups, filters * groups, groups), batch, dtype)


short_axes = st.builds(Axis, *(st.integers(*bounds) for bounds in [(1, 7), (1, 3), (1, 3), (1, 2), (0, 3), (0, 3)]))


@settings(max_examples=150)
@given(st.tuples(*[short_axes] * 3), widths, widths, st.sampled_from([1, 1, 2, 11]), st.integers(1, 4))
def test_kernels_match_the_reference_on_volumes(kernels, axes, channels, filters, groups, batch):
    assume(all(axis.outputs > 0 for axis in axes) and groups * channels * filters < 1000)
    check_kernels(Geometry.along(axes, channels * groups, filters * groups, groups), batch, np.float32)


@pytest.mark.parametrize(
    ("size", "stride", "padding", "channels", "filters", "groups", "batch"),
    [
        ((5, 50, 50), 1, 1, 1, 16, 1, 2),
        ((4, 40, 40), 1, 0, 3, 8, 1, 3),
        ((23, 14, 14), 2, 1, 20, 9, 1, 2),
        ((19, 9, 9), 1, 1, 40, 40, 40, 2),
        ((2, 3, 2), 1, 1, 5, 4, 1, 300),
    ],
)
def test_bands_of_rows_planes_and_volumes(kernels, size, stride, padding, channels, filters, groups, batch):
    axes = [Axis(n, 3, stride, 1, padding, padding) for n in size]
    check_kernels(Geometry.along(axes, channels, filters, groups), batch, np.float32)


@pytest.mark.parametrize(
    ("size", "kernel", "stride", "padding", "channels", "filters", "groups", "batch"),
    [
        (150, 3, 1, 1, 24, 20, 1, 2),
        (97, 7, 2, 3, 3, 64, 1, 2),
        (7, 3, 1, 1, 300, 130, 1, 9),
        (61, 5, 2, 2, 70, 70, 70, 4),
        (60, 1, 1, 0, 70, 33, 1, 2),
        (3, 3, 1, 1, 2, 2, 1, 900),
        (48, 3, 1, 1, 16, 8, 1, 3),
        (96, 3, 2, 1, 6, 6, 2, 2),
    ],
)
def test_kernels_on_many_bands_and_blocks(kernels, size, kernel, stride, padding, channels, filters, groups, batch):
    axis = Axis(size, kernel, stride, 1, padding, padding)
    check_kernels(Geometry(axis, axis, channels, filters, groups), batch, np.float32)


@pytest.mark.parametrize(
    "options",
    [
        {},
        dict(stride=(2, 3), padding=(1, 4)),
        dict(dilation=(2, 1), padding=2, groups=2),
        dict(padding="same", dilation=2),
        dict(padding="valid"),
    ],
)
def test_against_pytorch(torch, either_path, options):
    arrays = normal(2, 4, 9, 8), normal(6, 4 // options.get("groups", 1), 3, 2), normal(6)
    ours, theirs = [tracked(a) for a in arrays], [torch.tensor(a, requires_grad=True) for a in arrays]
    y, expected = F.conv2d(*ours, **options), torch.nn.functional.conv2d(*theirs, **options)
    close(y, expected.detach())
    (y * y).sum().backward()
    (expected * expected).sum().backward()
    for mine, other in zip(ours, theirs):
        close(mine.grad, other.grad)


def test_by_hand(either_path):
    x, weight = tracked(np.arange(9).reshape(1, 1, 3, 3)), tracked([[[[1, 0], [0, -2]]]])
    y = F.conv2d(x, weight, [10.0])
    y.sum().backward()
    close(y, [[[[2, 1], [-1, -2]]]])
    close(weight.grad, [[[[8, 12], [20, 24]]]])
    close(x.grad, [[[[1, 1, 0], [1, -1, -2], [0, -2, -2]]]])


def test_a_nan_spreads_only_to_the_windows_that_hold_it(either_path):
    x = np.ones((1, 5, 6, 6))
    x[0, 4, 0, 0] = np.nan
    spoiled = np.isnan(F.conv2d(x, np.ones((3, 5, 3, 3)), padding=1))
    assert spoiled.sum() == 12
    assert spoiled[..., :2, :2].all()


def test_third_order(either_path):
    assert kt.gradcheck(
        lambda x, w: F.conv2d(x, w, stride=2, padding=1) ** 2, normal(1, 2, 3, 3), normal(2, 2, 2, 2), order=3
    )


@pytest.mark.parametrize(
    ("x", "weight", "options", "message"),
    [
        ((1, 3, 8, 8), (4, 2, 3, 3), {}, r"\(1, 3, 8, 8\) has 3 channels.*\(4, 2, 3, 3\)"),
        ((1, 2, 2, 2), (4, 2, 3, 3), {}, r"window \(3, 3\) is larger than input \(2, 2\)"),
        ((8, 8), (4, 2, 3, 3), {}, r"4 axes.*\(8, 8\)"),
        ((1, 4, 8, 8), (3, 2, 3, 3), dict(groups=2), "2 groups"),
        ((1, 2, 8, 8), (4, 2, 3, 3), dict(bias=np.ones(3)), r"bias has shape \(3,\)"),
        ((1, 2, 8, 8), (4, 2, 3, 3), dict(stride=0), "stride must be at least 1, got 0"),
        ((1, 2, 8, 8), (4, 2, 3, 3), dict(stride=1.5), "stride must be an integer"),
        ((1, 2, 8, 8), (4, 2, 3, 3), dict(padding=(1, 1, 1)), "padding must be one integer or 2"),
        ((1, 2, 8, 8), (4, 2, 3, 3), dict(padding="same", stride=2), "needs stride 1"),
        ((1, 2, 0, 8), (4, 2, 3, 3), dict(padding=2), "only the batch may be empty"),
    ],
)
def test_refusals(x, weight, options, message):
    with pytest.raises((ValueError, TypeError), match=f"conv2d: .*{message}"):
        F.conv2d(np.ones(x), np.ones(weight), **options)


@pytest.fixture
def always_winograd(kernels, monkeypatch):
    monkeypatch.setattr(winograd, "TRANSFORM_TIME", -(10**9))


small_axes = st.builds(Axis, st.integers(1, 9), *map(st.just, (3, 1, 1)), st.integers(0, 2), st.integers(0, 3))


@settings(max_examples=100)
@given(small_axes, small_axes, widths, widths, st.integers(6, 9))
def test_winograds_method_matches_the_reference(always_winograd, rows, columns, channels, filters, batch):
    assume(rows.outputs > 0 and columns.outputs > 0 and channels * filters > 1)
    geometry = Geometry(rows, columns, channels, filters, 1)
    assert winograd.pays(geometry, batch, np.dtype(np.float32))
    check_kernels(geometry, batch, np.float32)


@settings(max_examples=60)
@given(short_axes, small_axes, small_axes, widths, widths)
def test_winograds_method_on_volumes(always_winograd, planes, rows, columns, channels, filters):
    geometry = Geometry(rows, columns, channels, filters, 1, planes._replace(stride=1))
    assume(min(geometry.outputs) > 0 and 1 < channels * filters < 1000)
    assert winograd.pays(geometry, 3, np.dtype(np.float32))
    check_kernels(geometry, 3, np.float32)


@pytest.mark.parametrize(("size", "channels"), [(16, 32), (8, 128)])
def test_winograds_rounding_error(size, channels):
    """Beside the largest result it is under 1e-6, and under twice the direct method's."""
    axis, batch = Axis(size, 3, 1, 1, 1, 1), 32
    geometry = Geometry(axis, axis, channels, channels, 1)
    assert winograd.pays(geometry, batch, np.dtype(np.float32))
    x, grad = normal(2, batch, channels, size, size, dtype=np.float32)
    weight = normal(*geometry.weight_shape, dtype=np.float32)
    for name, arrays in dict(
        forward=(x, weight, None), input_gradient=(grad, weight), parameter_gradients=(x, grad)
    ).items():
        exact = leaves(getattr(reference, name)(*[a if a is None else a.astype(float) for a in arrays], geometry))[0]
        fast, direct = (
            abs(leaves(getattr(tuned, f"_{name}")(*arrays, geometry, n))[0] - exact).max() for n in (batch, 0)
        )
        assert fast < min(1e-6 * abs(exact).max(), 2 * direct)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("poison", [np.inf, np.nan, 3e38])
def test_winograds_method_leaves_extreme_numbers_to_the_direct_one(always_winograd, poison):
    geometry = Geometry(axis := Axis(8, 3, 1, 1, 1, 1), axis, 2, 2, 1)
    x, weight = np.ones((10, 2, 8, 8), np.float32), np.full(geometry.weight_shape, 1 / 8, np.float32)
    x[3, 1, 4, 4:6] = poison
    for name, arrays in dict(
        forward=(x, weight, None), input_gradient=(x, weight), parameter_gradients=(x, x * 0 + 1)
    ).items():
        got, expected = (leaves(getattr(module, name)(*arrays, geometry))[0] for module in (tuned, reference))
        np.testing.assert_allclose(got, expected, 1e-5)
