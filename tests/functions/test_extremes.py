"""Zero weights against infinities, hidden NaNs, and intermediate results that leave the dtype's range."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kaiten as kt
import kaiten.functions as F
from kaiten import nn, optimizers
from tests.functions.table import ROWS
from tests.functions.test_ops import evaluate, label
from tests.helpers import close, gradient, normal, tracked

INF, NAN, LN2 = np.inf, np.nan, np.log(2)
bce = F.binary_cross_entropy_with_logits
ACTIVATIONS = [F.silu, F.gelu, lambda x: F.gelu(x, "tanh"), F.softplus, F.bnll, lambda x: F.prelu(x, x.dtype.type(0))]

# A function, a point, and the value and the gradient of its sum there.
LIMITS = [
    *[(f, [-INF, INF], [0, INF], [0, 1]) for f in ACTIVATIONS],
    (lambda x: np.exp(F.logsumexp(x, 1)), [[-INF, -INF], [0, -INF]], [0, 1], [[0, 0], [1, 0]]),
    (lambda x: F.logsumexp(F.logsumexp(x, 1)), [[-INF, -INF], [0, 0]], LN2, [[0, 0], [0.5, 0.5]]),
    (F.logsumexp, [INF, 0, -INF], INF, [1, 0, 0]),
    (lambda x: bce(x, [0.0, 1, 1]), [-INF, INF, 0], LN2 / 3, [0, 0, -1 / 6]),
    (lambda x: bce(x, [0.0, 1], [0, 1]), [INF, 0], LN2 / 2, [0, -0.25]),
    (lambda x: bce(x, [1.0, 1], pos_weight=[0, 1]), [-INF, 0], LN2 / 2, [0, -0.25]),
    (lambda x: bce(x, [0.0]), [INF], INF, [1]),
    (lambda x: F.cross_entropy(x, [0, 1], [0, 1]), [[-INF, 0], [0, 0]], LN2, [[0, 0], [0.5, -0.5]]),
    (lambda x: F.cross_entropy(x, 1, [0, 1, 1], label_smoothing=0.3), [-INF, 0, 0], 0.9 * LN2, [0, -0.35, 0.35]),
    (lambda x: F.cross_entropy(x, 0, label_smoothing=1), [-INF, 0], INF, [-0.5, 0.5]),
    (lambda x: F.cross_entropy(x, [0.0, 1, 0]), [-INF, 0, 0], LN2, [0, -0.5, 0.5]),
    (lambda x: F.nll_loss(x, [0, 1], [0, 1]), [[-INF, 0], [0, -2]], 2, [[0, 0], [0, -1]]),
    (lambda x: F.kl_div(x, [0.0, 1], reduction="sum"), [-INF, -2], 2, [0, -1]),
    (lambda x: F.Eltwise("sum", [0, 2])(x[:1], x[1:]), [INF, 1], [2], [0, 2]),
    (lambda x: np.interp([1, 3], [0, 1, 2, 3], x), [0, 5, INF, 7], [5, 7], [0, 1, 0, 1]),
    (lambda x: np.interp(x, [0, 1], [0, 2], 5, 7), [-INF, 0.5], [5, 1], [0, 2]),
    (lambda x: 1 / (1 + 2**x), [2000], [0], [0]),
    (lambda x: np.linalg.norm(x, 0.5), [0, 4], 4, [0, 1]),
    (np.linalg.norm, [-INF, 1], INF, [-1, 0]),
    (lambda x: np.hypot(x[0], x[1]), [-INF, 1], INF, [-1, 0]),
]


@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize(("f", "x", "value", "slope"), LIMITS, ids=range(len(LIMITS)))
def test_limits(either_path, f, x, value, slope, dtype):
    x = tracked(x, dtype)
    with np.errstate(over="ignore"):
        y = f(x)
    close(y, value, 1e-6)
    close(kt.gradients(y.sum(), [x], create_graph=True)[0], slope, 1e-6)
    y.sum().backward()
    close(x.grad, slope, 1e-6)


@pytest.mark.parametrize(("f", "x", "value", "slope"), LIMITS, ids=range(len(LIMITS)))
def test_limits_hold_when_compiled_for_finite_numbers(f, x, value, slope):
    fast = kt.compile(f)
    for _ in range(3):
        gradient(fast, np.ones(np.shape(x)))
    with np.errstate(all="ignore"):
        close(fast(tracked(x)), value)
    close(gradient(fast, x), slope)


@pytest.mark.parametrize("f", [*ACTIVATIONS, lambda x: bce(x, [0.0, 1]), lambda x: F.logsumexp(x[:1])])
def test_no_curvature_at_infinity(f):
    close(kt.hessian(lambda x: f(x).sum())(np.array([-INF, INF])), np.zeros((2, 2)))


def test_dropout_drops_an_infinity():
    assert set(F.dropout(np.full(100, INF)).tolist()) == {0, INF}


def derivatives(f, arrays):
    """The result, its gradients, and a second derivative."""
    xs = [tracked(a) for a in arrays]
    loss = np.sin(y := f(*xs)).sum()
    second = kt.gradients(sum((g * g).sum() for g in kt.gradients(loss, xs, create_graph=True)), xs)
    return [y, *kt.gradients(loss, xs), *second]


@pytest.mark.parametrize("junk", [NAN, INF, -INF, 3e38])
@pytest.mark.parametrize("spoiled", ["k", "v", "kv"])
@pytest.mark.parametrize(
    "options",
    [
        dict(attn_mask=np.array([True, True, False])),
        dict(attn_mask=np.array([[0.5, 0, -INF], [-INF, -INF, -INF], [0, 1, -INF]])),
        dict(is_causal=True),
        dict(is_causal=True, dropout_p=0.3, rng=1),
    ],
)
def test_attention_ignores_what_is_masked(either_path, options, spoiled, junk):
    def attend(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, **options)[:, :, : 2 if "is_causal" in options else 3]

    arrays = {name: normal(2, 2, 3, 4, seed=seed, dtype="f") for seed, name in enumerate("qkv")}
    expected = derivatives(attend, arrays.values())
    for name in spoiled:
        arrays[name][0, :, 2] = junk
    for got, wanted in zip(derivatives(attend, arrays.values()), expected):
        close(got, wanted, 1e-4)


def test_attention_shows_what_is_not_masked():
    q, k, v = tracked(np.ones((3, 1))), np.array([[1], [1], [NAN]]), np.array([[2, 2], [INF, 4], [6, 6]])
    y = F.scaled_dot_product_attention(q, k, v, is_causal=True)
    close(y, [[2, 2], [INF, 3], [NAN, NAN]])
    y.sum().backward()
    close(q.grad, [[0], [NAN], [NAN]])


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("junk", [NAN, INF])
@pytest.mark.parametrize("kind", ["cross", "post-norm", "pre-norm", "causal"])
def test_padding_reaches_no_parameter(either_path, kind, junk):
    layer = nn.TransformerEncoderLayer(4, 2, 8, 0, "gelu", batch_first=True, norm_first=kind == "pre-norm")
    x, padding = normal(2, 3, 4, dtype="f"), np.array([[False, False, True], [False] * 3])

    def results():
        source = tracked(x)
        if kind == "cross":
            y = layer.self_attn(source[:, :2], source, source, padding)[0]
        else:
            y = (layer(source, is_causal=True) if kind == "causal" else layer(source, None, padding))[~padding]
        return y, *kt.gradients(np.sin(y).sum(), [source, *layer.parameters()])

    expected = results()
    x[padding] = junk
    for got, wanted in zip(results(), expected):
        close(got, wanted, 1e-4)


# With f(s * x) = s ** degree * f(x), the gradient at any scale follows from that at 1.
HOMOGENEOUS = [
    *[(lambda x, p=p: np.linalg.norm(x, p, 1), 1) for p in (None, 1, 3, 10, 0.5, -1, -2, INF)],
    *[(lambda x, p=p: np.linalg.norm(x, p), 1) for p in ("fro", "nuc", 2)],
    (lambda x: np.linalg.norm(x + 1j * x.T), 1),
    (lambda x: np.std(x, 0, ddof=1), 1),
    (np.nanstd, 1),
    (np.linalg.det, 2),
    (np.prod, 4),
    (lambda x: np.log(abs(x**-1)), 0),
    (lambda x: np.log(abs(x ** np.array([-1, 1], x.dtype))), 0),
    (lambda x: F.layer_norm(np.hstack([x, x / 3]), 4, eps=0)[:, 0], 0),
    (lambda x: F.batch_norm(np.vstack([x, x / 3]), None, None, training=True, eps=0)[0], 0),
    (lambda x: F.group_norm(x[None], 1, eps=0)[0, 0], 0),
    (lambda x: F.local_response_norm(x[None], 3, 1, 0.5, 0), 0),
]


@pytest.mark.parametrize(("dtype", "scale"), [("f", 1e25), ("f", 1e-25), ("d", 1e200), ("d", 1e-200)])
@pytest.mark.parametrize(("f", "degree"), HOMOGENEOUS, ids=range(len(HOMOGENEOUS)))
def test_gradients_at_any_scale(either_path, f, degree, dtype, scale):
    x, scale = np.array([[3.0, -4], [1, 2]]), scale ** (1 / max(degree - 1, 1))
    assert_allclose(gradient(f, (x * scale).astype(dtype)), gradient(f, x) * scale ** (degree - 1), rtol=2e-4)


@pytest.mark.parametrize("order", [2, 3, -2])
@pytest.mark.parametrize("scale", [1e25, 1e-25])
def test_a_norm_keeps_numpys_value_and_has_its_true_hessian(order, scale):
    x, hessian = np.float32([3, 4]), kt.hessian(lambda x: np.linalg.norm(x, order))
    with np.errstate(all="ignore"):
        assert np.linalg.norm(tracked(x * scale), order).item() == np.linalg.norm(x * scale, order)
        assert_allclose(hessian(x * scale) * scale, hessian(x), rtol=1e-4)


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (lambda x: np.hypot(x[0], x[1]), np.float32([2.4e38, 3.2e38]), [0.6, 0.8]),
        (abs, np.complex64([2.4e38 + 3.2e38j]), [0.6 + 0.8j]),
        (np.linalg.norm, np.float16([300, 400]), np.float16([0.6, 0.8])),
        (lambda x: np.linalg.norm(x, axis=1), [[0, 0], [3e-200, 4e-200], [3, 4]], [[0, 0], [0.6, 0.8], [0.6, 0.8]]),
        (lambda x: np.arctan(x) * 1e300, [1e200, 0], [1e-100, 1e300]),
        (lambda x: np.arcsinh(x).real, [1e200 + 0j], [1e-200]),
        (np.prod, [1e-200, 1e-200, 1e200, 1e200], [1e200, 1e200, 1e-200, 1e-200]),
    ],
)
def test_no_false_zero(f, x, expected):
    assert_allclose(gradient(f, x), expected, rtol=1e-3)


def test_a_mean_that_overflows_gives_std_no_false_zero():
    assert np.isnan(gradient(np.std, np.float32([3e38, 2e38]))).all()


@pytest.mark.parametrize(("dtype", "size", "order"), [("d", 1e200, 2), ("d", 1e-200, 2), ("f", 1e37, 10)])
def test_clipping_at_any_scale(dtype, size, order):
    w, norm = tracked([0, 0], dtype), (3**order + 4**order) ** (1 / order)
    w.grad = np.array([3, 4], dtype) * size
    assert_allclose(optimizers.clip_grad_norm([w], 1e-10, order), norm * size, rtol=1e-6)
    if size > 1:
        assert_allclose(w.grad, np.array([3, 4]) / norm * 1e-10, rtol=1e-6)


def test_second_derivative_with_a_constant_base_and_unused_elements():
    close(kt.hessian(lambda x: (2.0**x)[0])(np.array([0.5, 1.5])), [[2**0.5 * LN2**2, 0], [0, 0]])


@pytest.mark.parametrize("row", ROWS, ids=label)
def test_higher_derivatives_with_one_tracked_input_and_unused_elements(row):
    """Picking an element must give what weighing the others by zero does."""

    def curvature(position, first):
        xs = [kt.array(a, requires_grad=i == position) for i, a in enumerate(row.inputs)]
        ys = [y for y in evaluate(row.expression, *xs) if getattr(y, "requires_grad", False) and y.size]
        if not ys:
            return 0
        (slope,) = kt.gradients(sum(np.sin(first(y.real.ravel())) for y in ys), [xs[position]], create_graph=True)
        return kt.gradients(np.sin(slope.real).sum(), [xs[position]])[0]

    for position in range(len(row.inputs)):
        close(curvature(position, lambda y: y[0]), curvature(position, lambda y: y @ np.eye(y.size)[0]), 1e-8)
