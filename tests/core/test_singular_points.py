"""Where the textbook formula divides by zero or meets an infinity."""

import numpy as np
import pytest
from scipy import special

import kaiten as kt
import kaiten.functions as F
from tests.helpers import close, gradient, normal

INF, NAN = np.inf, np.nan
MISSING = np.array([1.0, NAN, 3.0])


def rebuilt(a):
    u, s, vh = np.linalg.svd(a)
    return (u * s) @ vh


CASES = [
    # A value that is not used.
    (lambda x: np.where(x > 0, np.sqrt(x), 2 * x), [-4, 0, 9], [2, 2, 1 / 6]),
    (lambda x: np.log(x)[x > 0], [0, 2], [0, 0.5]),
    (lambda x: np.concatenate([np.log(x), x]).reshape(2, 2).T[1], [0, 2], [0, 1.5]),
    (lambda x: np.where(np.isnan(MISSING), 0, (x - MISSING) ** 2), 0, -8),
    (lambda x: np.nansum(x * MISSING), 2, 4),
    (lambda x: np.maximum(np.log(x), -1), [0, 1], [0, 1]),
    (lambda x: np.sqrt(np.maximum(x, 0)), [-1, 4], [0, 0.25]),
    (lambda x: np.sqrt(F.relu(x)), [-1, 4], [0, 0.25]),
    (lambda x: np.max(np.log(x)), [0, 2], [0, 0.5]),
    (lambda x: np.where(x > 100, x, np.log1p(np.exp(x))), [0, 1000], [0.5, 1]),
    (lambda w: (MISSING[:, None] @ w)[[0, 2]], [[1]], [[4]]),
    (lambda w: F.linear(MISSING[:, None], w)[[0, 2]], [[1]], [[4]]),
    (lambda w: F.conv1d(MISSING[None], w)[0, [0, 2]], [[[1]]], [[[4]]]),
    (lambda x: F.conv1d(np.sqrt(x), [[[1.0]]])[1], [[[0]], [[4]]], [[[0]], [[0.25]]]),
    (lambda w: F.layer_norm([[0, 2], [NAN, 1]], 2, w, eps=3)[0], [1, 1], [-0.5, 0.5]),
    (lambda x: F.softmax(x)[0, 0], [[0, 0], [-INF, -INF]], [[0.25, -0.25], [0, 0]]),
    (lambda x: F.cross_entropy(x, [0, -100]), [[0, 0], [NAN, 0]], [[-0.5, 0.5], [0, 0]]),
    # A value that is used keeps its infinity, and a zero that meets one is never passed off as a gradient of 0.
    (np.sqrt, [0, 4], [INF, 0.25]),
    (lambda x: (np.cbrt(x) ** 3)[0], [0, 0], [NAN, 0]),
    (lambda x: np.cbrt(x)[:1] ** 3, [0, 0], [NAN, 0]),
    (lambda x: np.sqrt(x) ** 2, [0, 4], [1, 1]),
    # The tips of cones.
    (np.linalg.norm, [0, 0], [0, 0]),
    (lambda x: np.linalg.norm(x, 3), [0, 0], [0, 0]),
    (lambda x: np.linalg.norm(x, "nuc") + np.linalg.norm(x, 2), np.zeros((2, 2)), np.zeros((2, 2))),
    (lambda x: np.hypot(x[0], x[1]) + np.arctan2(x[0], x[1]), [0, 0], [0, 0]),
    (np.std, [3, 3, 3], [0, 0, 0]),
    (np.abs, [0, 0j], [0, 0]),
    # Ties.
    (np.max, [7, 7, 1], [0.5, 0.5, 0]),
    (lambda x: np.max(x, axis=0), [7, 7, 1], [0.5, 0.5, 0]),
    (lambda x: np.maximum(x, x), [7], [1]),
    (lambda x: np.clip(x, 0, 1), [0, 0.5, 2], [0.5, 1, 0]),
    # Zeros and extremes in a formula.
    (np.prod, [0, 2, 3], [6, 0, 0]),
    (np.cumprod, [2, 0, 3], [1, 8, 0]),
    (lambda x: x ** np.arange(3), 0, 1),
    (lambda x: 0.0**x, 2, 0),
    (lambda x: special.xlogy(0, x), 0, 0),
    (lambda x: np.logaddexp(x, x[::-1]), [-INF, 0], [0, 2]),
    (lambda x: np.logaddexp(x, 1e300), 1e300, 0.5),
    (lambda x: np.arcsinh(x) * 1e200, 1e200, 1),
    (lambda x: np.arctan2(x, 1e-200) * 1e-200, 1e-200, 0.5),
    (lambda x: np.expm1(x) * np.exp(50), -50, 1),
    (F.softplus, [-1000, 1000], [0, 1]),
    (lambda x: F.gelu(x, "tanh") + F.gelu(x) + F.silu(x) + F.elu(x), [-1e200, 1e200], [0, 4]),
    (lambda x: F.cross_entropy(x, 1), [1000, 0], [1, -1]),
    (np.median, [1, 2, INF], [0, 1, 0]),
    (np.linalg.det, [[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
    (lambda x: np.linalg.det(x) / 1e9, np.diag([1e9, 1, 1, 0]), np.diag([0, 0, 0, 1])),
    (lambda x: 1 / (1 + np.exp(-x)) + np.tanh(np.exp(x)), [-800, 800], [0, 0]),
    (lambda k: np.nansum(np.convolve([1, 2, 3, NAN], k, "valid")), [1, 1], [5, 3]),
    (lambda x: np.clip(x, 0, 0), 0, 0),
    (lambda y: np.gradient(y, np.uint8([4, 2, 0]))[1], [0, 0, 0], [0.25, 0, -0.25]),
    (lambda a: rebuilt(a)[1, 1], np.diag([1, 0]), [[0, 0], [0, 1]]),
    # Repeated eigenvalues and singular values.
    (lambda x: np.linalg.eigvalsh(x) ** 2, np.eye(2), 2 * np.eye(2)),
    (lambda x: np.linalg.eigvals(x).real ** 2, np.eye(2), 2 * np.eye(2)),
    (lambda x: np.linalg.eigh(x)[1][0, 2], np.diag([1, 1, 3]), [[0, 0, 0], [0, 0, 0], [0.5, 0, 0]]),
    (lambda x: np.matmul(*np.linalg.svd(x)[::2])[0, 1], np.eye(2), [[0, 0.5], [-0.5, 0]]),
    # Complex numbers, and a read that repeats an index.
    (lambda z: abs(z) ** 2, [1 + 2j], [2 + 4j]),
    (lambda x: np.real(np.exp(1j * x)), [0.5], [-np.sin(0.5)]),
    (lambda x: x[[2, 0, 2, 2]], [1, 2, 3], [1, 0, 3]),
]


@pytest.mark.parametrize(("f", "x", "expected"), CASES, ids=range(len(CASES)))
def test_the_true_gradient(f, x, expected):
    close(gradient(f, x), expected)


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (lambda x: np.where(x > 0, np.sqrt(x), 0), [-1, 0, 4], [0, 0, -1 / 32]),
        (lambda x: np.where(x > 0, x**1.5, 0), [0, 4], [0, 3 / 8]),
        (lambda x: np.linalg.norm(x) ** 2, [0, 0], [2, 2]),
        (lambda x: x ** np.arange(3), [0, 0, 0], [0, 0, 2]),
        (lambda x: abs(x) ** 3 + abs(x), [0, 1], [0, 6]),
        (np.sinc, [0], [-(np.pi**2) / 3]),
    ],
)
def test_the_true_hessian(f, x, expected):
    with np.errstate(invalid="ignore"):
        close(kt.hessian(lambda x: f(x).sum())(np.array(x, float)), np.diag(expected))


def test_an_infinite_slope_stays_in_its_own_place_in_a_jacobian():
    x = np.array([0.0, 4.0])
    close(kt.jacobian(np.sqrt)(x), [[INF, 0], [0, 0.25]])
    close(kt.jvp(np.sqrt, (x,), (np.array([0.0, 1]),))[1], [0, 0.25])


def square_root(a):
    w, v = np.linalg.eigh(a)
    return (v * np.sqrt(w)) @ v.T


@pytest.mark.parametrize(
    ("f", "x", "message"),
    [
        (square_root, np.eye(2), "repeated"),
        (lambda a: square_root(a)[1, 0], np.eye(2), "repeated"),
        (lambda a: rebuilt(a)[1, 0], np.eye(2), "repeated"),
        (
            lambda t: kt.grad(lambda t: (np.linalg.eigvalsh([[1, 0], [0, 1]] + t * np.eye(2)[::-1]) ** 2).sum())(t),
            0,
            "repeated",
        ),
        (kt.grad(lambda x: np.cos(np.linalg.norm(x))), [0, 0], "tip"),
        (kt.grad(lambda x: (abs(x) * abs(x)).sum()), [0, 1], "tip"),
        (lambda a: np.linalg.eigh(a)[1][0, 1], np.eye(2), "repeated"),
        (lambda a: np.linalg.eigvals(a).real, [[1, 1], [0, 1]], "defective"),
        (lambda a: np.linalg.qr(a)[0], np.ones((3, 2)), "dependent"),
        (lambda a: np.linalg.svd(a)[0][:, 2], normal(4, 2), "extra columns"),
    ],
)
def test_what_has_no_derivative_is_refused(f, x, message):
    with pytest.raises(ValueError, match=message):
        gradient(f, x)


def test_a_badly_scaled_determinant_in_forward_mode():
    close(kt.jvp(np.linalg.det, (np.diag([1e9, 1, 1, 1]),), (np.diag([1.0, 0, 0, 0]),))[1], 1)


def test_a_use_of_one_factor_is_no_use_of_the_other():
    x, a = kt.array([-1.0, 4], requires_grad=True), kt.array([1.0, 1], requires_grad=True)
    with np.errstate(invalid="ignore"):
        root, other = np.sqrt(x), np.sin(a)
    ((a * root)[1] + other.sum()).backward()
    assert x.grad.tolist() == [0, 0.25]
