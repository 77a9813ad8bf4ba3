import collections

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import kaiten as kt
import kaiten.functions as F
from kaiten import nn
from kaiten.functions.pooling import reference, tuned, windows
from tests.helpers import close, gradient, normal, tracked


@st.composite
def axes(draw, dilated=False):
    length, kernel, stride = draw(st.integers(1, 12)), draw(st.integers(1, 4)), draw(st.integers(1, 4))
    padding, dilation = draw(st.integers(0, kernel - 1)), draw(st.integers(1, 1 + dilated))
    count = windows.count_windows(length, (kernel - 1) * dilation + 1, stride, padding, draw(st.booleans()))
    assume(count > 0)
    axis = windows.sliding(length, kernel, stride, padding, dilation, count, draw(st.booleans()))
    assume((axis.starts < axis.stops).all())
    return axis


def images(data, rows, columns, values):
    shape = (
        data.draw(st.integers(1, 3)),
        data.draw(st.sampled_from([1, 3, 8, 16, 21, 40, 64, 150])),
        rows.length,
        columns.length,
    )
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    return rng.choice(values, shape).astype(data.draw(st.sampled_from([np.float32, np.float64])))


@settings(max_examples=150)
@given(axes(dilated=True), axes(dilated=True), st.data())
def test_max_kernels_match_the_reference(kernels, rows, columns, data):
    x = images(data, rows, columns, [-np.inf] * 5 + [np.inf, np.nan, *range(-5, 9)])
    y, winners = reference.pick_largest(x, rows, columns)
    np.testing.assert_equal(tuned.pick_largest(x, rows, columns), (y, winners))
    np.testing.assert_equal(tuned.gather(x, winners), y)
    grad = normal(*y.shape, dtype=x.dtype)
    close(tuned.scatter(grad, winners, x.shape[2:]), reference.scatter(grad, winners, x.shape[2:]), 1e-6)


@settings(max_examples=150)
@given(axes(), axes(), st.data())
def test_average_and_stochastic_kernels_match_the_reference(kernels, rows, columns, data):
    x = images(data, rows, columns, [0] * 20 + [np.nan, *np.linspace(0.1, 5, 30)])
    y, tolerance = reference.average(x, rows, columns), 20 * np.finfo(x.dtype).eps
    close(tuned.average(x, rows, columns), y, tolerance)
    close(tuned.spread(y, rows, columns), reference.spread(y, rows, columns), tolerance)
    draws = np.random.default_rng(0).choice([0, 0.2, 0.5, 0.77, 1], y.shape).astype(x.dtype)
    np.testing.assert_equal(
        tuned.pick_at_random(x, draws, rows, columns), reference.pick_at_random(x, draws, rows, columns)
    )


@settings(max_examples=300)
@given(st.integers(1, 300), st.integers(1, 300), st.integers(0, 2**32))
def test_sequences_equal_their_reference_and_keep_the_invariants(a, b, seed):
    count, length = sorted((a, b))
    draws = np.random.default_rng(seed).random(count)
    shuffled, spread = (F.pooling_sequence(length, count, pseudo, rng=seed) for pseudo in (False, True))
    np.testing.assert_equal(shuffled, reference.random_sequence(length, count, draws))
    np.testing.assert_equal(spread, reference.pseudo_random_sequence(length, count, draws[0]))
    extremes = [tuned.sequence(length, count, True, np.array([r])) for r in (0.0, np.nextafter(1, 0))]
    for sequence in (shuffled, spread, *extremes):
        assert (len(sequence), sequence[0], sequence[-1]) == (count + 1, 0, length)
        assert set(np.diff(sequence)) <= {length // count, length // count + 1}


@pytest.mark.parametrize("pool", [F.max_pool2d, F.avg_pool2d])
def test_large_images_in_either_layout(kernels, pool):
    x = normal(14, 37, 45, 47)
    last = x.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2)
    expected = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))[:, :, ::2, ::2]
    for images in (x, last):
        close(pool(images, 3, 2), (np.max if pool is F.max_pool2d else np.mean)(expected, (4, 5)))


def test_random_sequences_are_uniform():
    counts = collections.Counter(tuple(F.pooling_sequence(10, 4)) for _ in range(6000))
    assert len(counts) == 6
    assert all(abs(count - 1000) < 130 for count in counts.values())  # 4.5 deviations


def test_stochastic_pooling_draws_in_proportion_and_afresh(either_path):
    layer, x = nn.StochasticPool2d(2, rng=1), np.broadcast_to([[1.0, 0], [3, 4]], (100, 200, 2, 2))
    y = layer(x).data
    close([np.mean(y == value) for value in (0, 1, 3, 4)], [0, 1 / 8, 3 / 8, 1 / 2], 0.012)
    assert (layer(x).data != y).any()
    close(layer.eval()(x), np.full(y.shape, 26 / 8))


def test_stochastic_pooling_at_the_ends_of_float32():
    x = np.float32([[[[1e30, 3e30, 1e-30, 3e-30, 0, 0]]]])
    np.testing.assert_allclose(F.stochastic_pool2d(x, (1, 2), training=False), [[[[2.5e30, 2.5e-30, 0]]]], 1e-6)
    close(
        gradient(lambda x: F.stochastic_pool2d(x, (1, 2), training=False), x), [[[[-0.125, 0.875] * 2 + [0, 0]]]], 1e-6
    )


def test_fractional_pooling_repeats_from_its_seed_or_its_sequences():
    x = normal(2, 3, 33, 18)
    y, sequences = F.fractional_max_pool2d(x, (1.1, 1.2), rng=5, return_sequences=True)
    assert y.shape == (2, 3, 30, 14)
    close(F.fractional_max_pool2d(x, (1.1, 1.2), rng=5), y)
    close(F.fractional_max_pool2d(x, (1.1, 1.2), sequences=sequences), y)
    layer = nn.FractionalAvgPool2d(1.4).eval()
    assert (layer(x) != layer(x)).any()


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, [-1, -3]), (dict(ceil_mode=True), [-1, -3, -5]), (dict(ceil_mode=True, padding=(0, 1)), [-1, -2, -4])],
)
def test_edge_windows(either_path, options, expected):
    close(F.max_pool2d([[[-1.0, -2, -3, -4, -5]]], (1, 2), **options), [[expected]])


def test_a_cell_that_wins_twice_gets_both_gradients(either_path):
    close(gradient(lambda x: F.max_pool2d(x, (1, 2), 1), [[[1, 9, 2, 3]]]), [[[0, 2, 0, 1]]])


@pytest.mark.parametrize("ceil_mode", [False, True])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("max_pool2d", {}),
        ("max_pool2d", dict(dilation=(2, 3))),
        ("avg_pool2d", {}),
        ("avg_pool2d", dict(count_include_pad=False)),
        ("avg_pool2d", dict(divisor_override=5)),
    ],
)
def test_against_pytorch(torch, either_path, name, options, ceil_mode):
    x, theirs = tracked(normal(2, 5, 10, 11)), torch.tensor(normal(2, 5, 10, 11), requires_grad=True)
    y, expected = (
        getattr(f, name)(a, (3, 2), (2, 3), 1, ceil_mode=ceil_mode, **options)
        for f, a in [(F, x), (torch.nn.functional, theirs)]
    )
    close(y, expected.detach())
    (y * y).sum().backward()
    (expected * expected).sum().backward()
    close(x.grad, theirs.grad)


IMAGE = np.ones((1, 1, 4, 4))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: F.max_pool2d(IMAGE, 5), r"max_pool2d: window \(5, 5\) is larger than input \(4, 4\)"),
        (lambda: F.max_pool2d(IMAGE[0, 0], 2), r"max_pool2d: .*got \(4, 4\)"),
        (lambda: F.max_pool2d(IMAGE, 0), "kernel_size must be at least 1"),
        (lambda: F.max_pool2d(IMAGE, 2, 0), "stride must be at least 1"),
        (lambda: F.max_pool2d(IMAGE, 2, 1, -1), "padding must be at least 0"),
        (lambda: F.max_pool2d(IMAGE, 2, 1, 3, dilation=6), "misses the input"),
        (lambda: F.max_pool2d(IMAGE + 0j, 2), "real numbers"),
        (lambda: F.avg_pool2d(IMAGE, 2, 1, 2), r"avg_pool2d: padding \(2, 2\) must be smaller"),
        (lambda: F.avg_pool2d(IMAGE, 2, 1, "full"), "padding must be one of"),
        (lambda: F.avg_pool2d(IMAGE, 2, activation="tanh"), "activation must be one of"),
        (lambda: F.avg_pool2d(IMAGE, 2, divisor_override=0), "divisor_override"),
        (lambda: F.avg_pool2d(IMAGE[:, :, :0], 2, padding=1), "nothing to pool"),
        (lambda: F.stochastic_pool2d(-IMAGE, 2), r"negative, got -1.0 at \(0, 0, 0, 0\)"),
        (lambda: F.stochastic_pool2d(-IMAGE, 2, training=False), "negative"),
        (lambda: F.stochastic_pool2d(IMAGE[0], 2), r"\(N, C, H, W\), got"),
        (lambda: F.stochastic_pool2d(IMAGE, 2, padding=1), "padding"),
        (lambda: F.pooling_sequence(3, 4), "output_length 4 is larger"),
        (lambda: F.pooling_sequence(3, 0), "at least 1"),
        (lambda: F.fractional_max_pool2d(IMAGE, 0.9), "ratio 0.9"),
        (lambda: F.fractional_max_pool2d(IMAGE, 4.5), "ratio 4.5"),
        (lambda: F.fractional_max_pool2d(IMAGE, np.nan), "ratio"),
        (lambda: F.fractional_max_pool2d(IMAGE[0], 2), r"\(N, C, H, W\), got"),
        (lambda: F.fractional_avg_pool2d(IMAGE, (1, 2, 2, 2)), "one each for height and width"),
        (lambda: F.fractional_avg_pool2d(IMAGE, 2, sequences=([0, 1, 4], [0, 2, 4])), "row sequence"),
        (lambda: F.fractional_avg_pool2d(IMAGE, 2, sequences=([0, 2, 4], [0, 2, 5])), "column sequence"),
        (lambda: F.fractional_avg_pool2d(IMAGE, 2, sequences=([0, 2.0, 4], [0, 2, 4])), "integers"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_what_caffe_accepts_and_pytorch_does_not():
    assert F.max_pool2d(IMAGE, 3, 1, 2).shape == (1, 1, 6, 6)
    assert F.max_pool2d(IMAGE, 5, 2, ceil_mode=True).shape == (1, 1, 1, 1)
    assert isinstance(F.max_pool2d(IMAGE[:0], 2), kt.NdArray)


@settings(max_examples=100)
@given(
    axes(), st.integers(10, 40), st.integers(1, 4), st.integers(1, 2), st.integers(1, 2), st.integers(0, 1), st.data()
)
def test_wide_planes_are_pooled_where_they_lie(kernels, rows, count, kernel, stride, dilation, spare, data):
    length = (count - 1) * stride + (kernel - 1) * dilation + 1 + spare
    columns = windows.sliding(length, kernel, stride, 0, dilation, count, False)
    x = images(data, rows, columns, [-np.inf] * 5 + [np.inf, np.nan, *range(-5, 9)])
    y, winners = tuned.pick_largest(x, rows, columns)
    assert y.flags.c_contiguous
    np.testing.assert_equal((y, winners), reference.pick_largest(x, rows, columns))
    if dilation == 1:
        x = images(data, rows, columns, [np.nan, *np.linspace(0.1, 5, 50)])
        close(tuned.average(x, rows, columns), reference.average(x, rows, columns), 20 * np.finfo(x.dtype).eps)
