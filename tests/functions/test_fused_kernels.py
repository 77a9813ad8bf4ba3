"""The float32 kernels of the activations, the norms, attention, recurrence and losses, against float64 NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import kaiten as kt
import kaiten.functions as F
from kaiten.runtime import backend
from kaiten.support import trees
from tests.helpers import close, normal, tracked

sizes = st.integers(1, 70)


def check(f, *arrays, tolerance=2e-5):
    def results(dtype, smallest_cost):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(backend, "SMALLEST_KERNEL_COST", smallest_cost)
            y, pullback = kt.vjp(f, *[a.astype(np.float32).astype(dtype) for a in arrays])
            return trees.leaves([y, pullback(trees.map_leaves(lambda a: normal(*a.shape, seed=9), y))])

    for got, expected in zip(results(np.float32, 0), results(np.float64, np.inf), strict=True):
        scale = max(np.abs(expected).max(), 1)
        close(got / scale, expected / scale, tolerance)


@pytest.mark.parametrize("f", [F.relu, F.relu6, F.sigmoid, F.gelu, F.softmax])
@settings(max_examples=25)
@given(sizes, sizes)
def test_activations(kernels, f, rows, columns):
    check(f, 4 * normal(rows, columns))


@pytest.mark.parametrize("mean", [0, 1e4])
@settings(max_examples=25)
@given(st.integers(3, 900), st.integers(3, 70))
def test_norms_stay_accurate_when_the_mean_is_large(kernels, mean, rows, columns):
    arrays = mean + normal(rows, columns), normal(columns), normal(columns, seed=1)
    check(lambda x, w, b: F.layer_norm(x, columns, w, b, 0.01), *arrays)
    check(lambda x, w, b: F.batch_norm(x, None, None, w, b, True, eps=0.01), *arrays)
    check(lambda x, w, b: F.batch_norm(x, np.full(columns, mean + 0.1), np.ones(columns), w, b), *arrays)
    check(lambda x, w, b: F.group_norm(x, 1, w, b, 0.01), *arrays)


@settings(max_examples=40)
@given(st.integers(3, 6), st.integers(1, 25), sizes)
def test_lstm(kernels, steps, batch, size):
    state = normal(batch, size), normal(batch, size, seed=1)
    weights = normal(4 * size, 2), normal(4 * size, size, seed=1) / size**0.5
    check(lambda x, h, c, *w: F.lstm(x, (h, c), *w), normal(steps, batch, 2), *state, *weights)


@pytest.mark.parametrize(
    ("layer", "options"), [(kt.nn.GRU, {}), (kt.nn.RNN, {}), (kt.nn.RNN, {"nonlinearity": "relu"})]
)
@settings(max_examples=20)
@given(st.integers(3, 6), st.integers(1, 25), sizes)
def test_gru_and_rnn(kernels, layer, options, steps, batch, size):
    model = layer(2, size, **options)
    names, weights = zip(*[(name, p.data) for name, p in model.named_parameters()])

    def run(x, h, *weights):
        return kt.functional_call(model, dict(zip(names, weights)), (x, h))

    check(run, normal(steps, batch, 2), normal(1, batch, size), *weights)


@settings(max_examples=25)
@given(st.integers(1, 300), sizes)
def test_cross_entropy_dropout_and_embedding(kernels, rows, classes):
    labels = np.random.default_rng(rows).integers(classes, size=rows)
    check(lambda x: F.cross_entropy(x, labels), 4 * normal(rows, classes))
    check(lambda x: F.dropout(x, 0.3, rng=1), normal(rows, classes))
    check(lambda table: F.embedding(labels, table), normal(classes, rows % 40 + 1))


def test_the_error_bounds_of_the_polynomials(kernels):
    magnitudes = np.geomspace(1e-30, 85, 200_001)
    x = np.float32([*-magnitudes, *magnitudes])
    wide = x.astype(float)
    np.testing.assert_allclose(F.sigmoid(x), special.expit(wide), 1e-6)
    expected, normal_range = wide * special.ndtr(wide), wide > -12
    assert (np.abs(F.gelu(x).data - expected) <= (1e-6 + 3e-8 * wide**2) * np.abs(expected))[normal_range].all()

    # With the input and output gates open and the forget gate shut, the LSTM's cell state is tanh of its third gate.
    inputs = np.broadcast_to(x[:, None], (3, len(x), 1))
    _, (_, c) = F.lstm(
        inputs, None, np.float32([[0], [0], [1], [0]]), np.zeros((4, 1), "f"), np.float32([99, -99, 0, 99])
    )
    np.testing.assert_allclose(c[:, 0], np.tanh(wide), 1e-6)


@pytest.mark.parametrize(
    ("f", "expected"), [(F.sigmoid, [0, 0, 1, 1]), (F.relu, [0, 0, 3e38, np.inf]), (F.relu6, [0, 0, 6, 6])]
)
def test_nan_and_infinity(either_path, f, expected):
    close(f(np.float32([np.nan, -np.inf, -3e38, 3e38, np.inf])), [np.nan, *expected], 1e-7)


def test_long_sums_in_few_bits():
    close(F.adaptive_avg_pool2d(np.full((1, 1024, 1024), 1.1, "f"), 1), [[[1.1]]], 1e-6)
    x = kt.array(np.ones((70_000, 2), "e"), requires_grad=True)
    losses = F.mse_loss(x, -x), F.l1_loss(x, -x), F.cross_entropy(x, np.zeros(70_000, int))
    close(kt.array(losses), [4, 2, np.log(2)], 1e-3)
    assert {loss.dtype for loss in losses} == {x.dtype}
    bias = kt.array(np.zeros(1, "e"), requires_grad=True)
    F.linear(x[:5000], x[:1], bias).sum().backward()
    close(bias.grad, [5000])


@pytest.mark.parametrize("sizes", [(1, 1, 1, 1), (5, 7, 3, 2), (17, 33, 32, 40), (70, 9, 65, 16)])
@pytest.mark.parametrize("mask_axes", ["", "s", "ls", "l1", "n11s", "hls", "nhls"])
def test_attention_kernels_match_the_formula(kernels, sizes, mask_axes):
    length, keys, features, values = sizes
    arrays = normal(2, 3, length, features), normal(2, 3, keys, features, seed=1), normal(2, 3, keys, values, seed=2)
    mask = normal(*[dict(n=2, h=3, l=length, s=keys).get(axis, 1) for axis in mask_axes]) if mask_axes else None
    weights = normal(2, 3, length, values, seed=3)

    def formula(q, k, v):
        scores = np.exp(q @ k.mT / features**0.5 + (0 if mask is None else mask))
        return scores / scores.sum(-1, keepdims=True) @ v

    xs = [tracked(a, np.float32) for a in arrays]
    y = F.scaled_dot_product_attention(*xs, mask)
    assert "op=attention" in repr(y)
    y.backward(weights)
    expected, pullback = kt.vjp(formula, *arrays)
    for got, wanted in zip([y, *(x.grad for x in xs)], [expected, *pullback(weights)], strict=True):
        close(got, wanted, 2e-5)


def test_attention_kernels_keep_an_unused_nan_out_of_the_gradient(kernels):
    q, k, v = (tracked(normal(1, 2, 4, 3, seed=seed), np.float32) for seed in range(3))
    (expected,) = kt.gradients(F.scaled_dot_product_attention(q, k, v)[:, :, :3].sum(), [q])
    q.data[:, :, 3] = np.nan
    F.scaled_dot_product_attention(q, k, v)[:, :, :3].sum().backward()
    close(q.grad, expected, 1e-5)
