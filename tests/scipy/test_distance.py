"""`kaiten.scipy.spatial.distance` where points coincide, lie close together or are many."""

import numpy as np
import pytest
import scipy.spatial

import kaiten as kt
from kaiten.functions.scipy_api.distance import metrics, tables
from kaiten.scipy.spatial import distance
from tests.helpers import close, gradient, normal, tracked

A, B, W = 0.2 + abs(normal(6, 3)), 0.2 + abs(normal(4, 3)), np.array([0.5, 0.0, 2.0])
UNWEIGHTED = "seuclidean", "mahalanobis", "jensenshannon"
CASES = [
    *[(name, {}) for name in metrics.METRICS],
    *[(name, dict(w=w)) for name in metrics.METRICS if name not in UNWEIGHTED for w in (W, W + 1)],
    *[("minkowski", dict(p=p, w=w)) for p in (0.5, 1, 3, np.inf) for w in (None, W)],
    ("seuclidean", dict(V=W + 1)),
    ("mahalanobis", dict(VI=np.diag(W + 1) + 0.1)),
    ("Cheb", {}),
    (lambda u, v, k: np.sum((u - v) ** k), dict(k=4)),
]


def slope_along(f, x, direction, step=1e-6):
    return (f(x + step * direction) - f(x - step * direction)).sum() / (2 * step)


@pytest.mark.parametrize("block", [tables.BLOCK, 20])
@pytest.mark.parametrize(("metric", "settings"), CASES)
def test_tables_against_scipy(metric, settings, block, monkeypatch):
    monkeypatch.setattr(tables, "BLOCK", block)
    for table in lambda x: distance.cdist(x, B, metric, **settings), lambda x: distance.pdist(x, metric, **settings):
        close(table(tracked(A)), table(A))
        close(np.vdot(gradient(table, A), normal(6, 3, seed=1)), slope_along(table, A, normal(6, 3, seed=1)), 1e-6)


@pytest.mark.parametrize(("metric", "settings"), [case for case in CASES if case[0] != "sqeuclidean"])
def test_the_diagonal_of_a_table_adds_nothing_to_the_gradient(metric, settings):
    if metric in ("seuclidean", "mahalanobis") and not settings:
        settings = dict(V=W + 1) if metric == "seuclidean" else dict(VI=np.eye(3))
    whole = gradient(lambda x: distance.cdist(x, x, metric, **settings), A)
    close(whole, 2 * gradient(lambda x: distance.pdist(x, metric, **settings), A), 1e-7)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev", "canberra", "braycurtis", "jensenshannon"])
def test_the_gradient_between_points_that_coincide_is_zero(metric):
    close(gradient(lambda u: getattr(distance, metric)(u, A[0]), A[0]), np.zeros(3))
    close(gradient(lambda x: distance.pdist(x, metric), A[[0, 0]]), np.zeros((2, 3)))


def test_a_gaussian_kernel_has_its_true_hessian_where_points_coincide():
    def kernel(squares):
        return kt.hessian(lambda x: np.exp(-squares(x)).sum())(A[[0, 0, 1]])

    expected = kernel(lambda x: ((x[:, None] - x) ** 2).sum(-1))
    close(kernel(lambda x: distance.cdist(x, x) ** 2), expected)
    close(kernel(lambda x: distance.cdist(x, x, "sqeuclidean")), expected)


def test_another_smooth_function_of_a_zero_distance_refuses_a_hessian():
    for table in distance.pdist, lambda x: distance.cdist(x[:1], x[1:]), lambda x: distance.euclidean(*x, W + 1):
        with pytest.raises(ValueError, match="tip at 0"):
            kt.hessian(lambda x: np.cos(table(x)).sum())(A[[0, 0]])  # noqa: B023


def test_a_point_is_always_at_distance_zero_from_itself_so_that_has_a_hessian():
    def energy(distances):
        return kt.hessian(lambda x: ((1 + distances(x)) * np.exp(-distances(x))).sum())(A[:3])

    close(energy(lambda x: distance.cdist(x, x)), 2 * energy(distance.pdist))


def test_the_kernel_of_a_gaussian_process_has_a_hessian_in_its_length_scale():
    def of(distances):
        return kt.hessian(lambda scale: ((1 + distances(scale)) * np.exp(-distances(scale))).sum())(0.7)

    fixed = scipy.spatial.distance.cdist(A, A)
    close(of(lambda scale: distance.cdist(A / scale, A / scale)), of(lambda scale: fixed / scale))


@pytest.mark.parametrize("gap", [1e-3, 1e-7, 1e-12])
def test_close_points_far_from_the_others_keep_their_digits(gap):
    x = np.array([[1e3, 1e3], [1e3 + gap, 1e3 - gap], [-1e3, 0]])
    direction = (x[0] - x[1]) / np.linalg.norm(x[0] - x[1])
    close(gradient(lambda x: distance.pdist(x)[0], x), [direction, -direction, [0, 0]], 1e-10)


def test_an_unused_nan_point_spoils_no_other_gradient():
    x = np.concatenate([A, np.full((1, 3), np.nan)])
    close(gradient(lambda x: distance.cdist(x, B)[:-1], x)[:-1], gradient(lambda x: distance.cdist(x, B), A))
    close(gradient(lambda b: distance.cdist(x, b)[:-1], B), gradient(lambda b: distance.cdist(A, b), B))


def test_an_empty_bin_spoils_no_other_gradient_of_jensenshannon():
    p, q = np.array([0, 0, 1, 2, 3.0]), np.array([0, 1, 0, 3, 1.0])
    slopes = gradient(lambda p: distance.jensenshannon(p, q), p)
    one_sided = (distance.jensenshannon(p + 1e-8 * np.eye(5), [q], axis=1) - distance.jensenshannon(p, q)) / 1e-8
    close(slopes, np.where([0, 1, 0, 0, 0], -np.inf, one_sided), 1e-6)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
def test_tables_with_no_pairs(metric):
    assert distance.cdist(tracked(A[:0]), B, metric).shape == (0, 4)
    close(gradient(lambda x: distance.cdist(x, B[:0], metric), A), 0 * A)
    close(gradient(lambda x: distance.pdist(x, metric), A[:1]), 0 * A[:1])


@pytest.mark.parametrize(
    ("use", "error", "message"),
    [
        (lambda x: distance.cdist(x, B, "hamming"), TypeError, "metric='hamming'"),
        (lambda x: distance.cdist(x, B, "minkowski", p=x[0, 0]), TypeError, r"\bp\b"),
        (lambda x: distance.cdist(x, B, p=3), TypeError, "no argument 'p'"),
        (lambda x: distance.cdist(x, B[:, :2]), ValueError, "as many columns"),
        (lambda x: distance.pdist(x[0]), ValueError, "X must be a matrix"),
        (lambda x: distance.pdist(x, w=-W), ValueError, "must not be negative"),
        (lambda x: distance.pdist(x[:3], "mahalanobis"), ValueError, "too few"),
        (lambda x: distance.euclidean(x[0], B[0, :1]), ValueError, "v must be a vector of 3"),
        (lambda x: distance.squareform(x[:3]), ValueError, "symmetric"),
        (lambda x: distance.squareform(x[0, :2]), ValueError, "(?i)size|length"),
    ],
)
def test_refusals(use, error, message):
    with pytest.raises(error, match=message):
        use(tracked(A))
