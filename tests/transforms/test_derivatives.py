import collections
import itertools
import weakref

import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from kaiten import nn
from tests.helpers import close, normal, tracked

DERIVATIVES = {
    "grad": kt.grad,
    "value_and_grad": lambda f: lambda x: kt.value_and_grad(f)(x)[1],
    "vjp": lambda f: lambda x: kt.vjp(f, x)[1](1.0)[0],
    "jvp": lambda f: lambda x: kt.jvp(f, (x,), (1.0,))[1],
    "jacobian": kt.jacobian,
    "recompute": lambda f: kt.grad(lambda x: kt.recompute(f, x)),
}


@pytest.mark.parametrize("names", list(itertools.product(DERIVATIVES, repeat=3)), ids="-".join)
def test_any_three_nest(names):
    def f(x):
        return x**4 + np.exp(2 * x)

    for name in names:
        f = DERIVATIVES[name](f)
    result = f(0.5)
    assert isinstance(result, float)
    close(result, 24 * 0.5 + 8 * np.e)


@pytest.mark.parametrize(("outer", "inner"), list(itertools.product(DERIVATIVES.values(), repeat=2)))
def test_a_closure_is_not_confused_with_the_argument(outer, inner):
    assert outer(lambda x: x * inner(lambda y: x + y)(x))(3.0) == 1
    assert outer(lambda x: x * inner(lambda y: x * y * y)(x))(3.0) == 54


def test_derivatives_run_out_into_zeros():
    f, values = (lambda x: x**2), []
    for _ in range(5):
        values.append((f := kt.grad(f))(3.0))
    assert values == [6, 2, 0, 0, 0]
    assert kt.grad(lambda x: 1.0)(2.0) == 0


def test_containers_argnums_and_keywords():
    Pair = collections.namedtuple("Pair", "a b")

    def f(p, k, x, *, scale):
        return scale * k * (p["w"] @ x + p["pair"].a * p["pair"].b[0])

    p = {"w": np.float32([1, 2]), "pair": Pair(3.0, [4, None])}
    by_p, by_x = kt.grad(f, (0, -1))(p, 2, np.ones(2), scale=5)
    np.testing.assert_equal((by_p, by_x), ({"w": [10, 10], "pair": (40, [30, None])}, [10, 20]))
    assert (by_p["w"].dtype, type(by_p["pair"])) == (np.float32, Pair)
    assert kt.jvp(lambda d: {"y": d["a"] * d["b"]}, ({"a": 2.0, "b": 3.0},), ({"b": 1.0, "a": 0.0},)) == (
        {"y": 6},
        {"y": 2},
    )


def test_hessians():
    a, x, v = normal(3, 3), normal(3), normal(3, seed=1)
    close(kt.hessian(lambda x: x @ a @ x)(x), a + a.T)
    close(kt.hvp(lambda x: x @ a @ x, x, v), (a + a.T) @ v)
    close(kt.grad(lambda v: kt.hvp(lambda x: x @ a @ x, x, v)[0])(v), (a + a.T)[0])
    assert kt.hessian(lambda x, y: x * x * y, (0, 1))(2.0, 3.0) == ((6, 4), (4, 0))


def test_a_result_is_on_the_tape_only_if_it_depends_on_it():
    w, x = tracked([1, 2]), np.array([3.0, 4.0])
    slope = kt.grad(lambda x: (w * x * x).sum())
    assert type(kt.grad(np.sum)(x)) is np.ndarray
    with kt.no_grad():
        assert type(slope(x)) is np.ndarray
        close(slope(w), [2, 8])
    penalty = (slope(x) ** 2).sum()
    assert w.grad is None
    penalty.backward()
    close(w.grad, 8 * w.data * x * x)


def test_the_callers_arrays_are_left_alone():
    def f(x):
        x *= x
        return x.sum()

    x = np.array([1.0, 2.0])
    close([kt.grad(f)(x), x], [[2, 4], [1, 2]])


def test_gradients_follows_every_path_and_touches_nothing():
    x, unused = tracked(3), tracked([1, 1])
    h = x * x
    y = h * x
    np.testing.assert_equal([g.data for g in kt.gradients(y, [h, x, unused], 2.0)], [6, 54, [0, 0]])
    assert x.grad is h.grad is None
    y.backward()
    assert x.grad == 27


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kt.grad(np.sin)(np.ones(2)), r"one number, not shape \(2,\)"),
        (lambda: kt.grad(lambda x: (x, x))(1.0), "not tuple"),
        (lambda: kt.grad(lambda x: x * 1j)(1.0), "complex"),
        (lambda: kt.grad(np.sin, 1)(1.0), "argnums"),
        (lambda: kt.grad(len)("text"), "str"),
        (lambda: kt.jvp(np.sin, np.ones(2), np.ones(2)), "tuples"),
        (lambda: kt.jvp(np.sin, (np.ones(2),), (np.ones(3),)), r"\(3,\).*\(2,\)"),
        (lambda: kt.vjp(lambda x: {"a": x}, 1.0)[1]({"b": 1.0}), "keys"),
        (lambda: kt.gradients(tracked(1), [kt.array(1.0)]), r"xs\[0\] is not tracked"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_recompute_drops_what_is_inside():
    inside = []

    def f(x):
        h = np.sin(x)
        inside.append(weakref.ref(h.data))
        return h * h

    y = kt.recompute(f, tracked(normal(9)))
    assert inside[0]() is None
    assert y.requires_grad


def test_recompute_trains_a_block_exactly_as_without():
    def outcome(apply):
        kt.seed(0)
        block = nn.Sequential(nn.Conv2d(1, 3, 3), nn.BatchNorm2d(3), nn.Dropout(), nn.FractionalMaxPool2d(1.5))
        shared = block[0].weight * 2
        y = apply(lambda x, power: block(x) ** power * shared.sum(), normal(2, 1, 7, 7), 2)
        F.dropout(y).sum().backward()
        return [*(p.grad for p in block.parameters()), *block.state_dict().values(), F.dropout(np.ones(20))]

    for got, expected in zip(outcome(kt.recompute), outcome(lambda f, *xs: f(*xs)), strict=True):
        close(got, expected, 1e-4)


def test_recompute_refuses_a_function_that_has_changed():
    w = tracked(2)
    y = kt.recompute(lambda x: x * w * w, tracked(3))
    w.data -= 1
    with pytest.raises(RuntimeError, match="something else the second time"):
        y.backward()


def test_recompute_notices_a_change_that_leaves_the_result_alone():
    y = tracked(0)
    for k in (2.0, 3.0):
        y = kt.recompute(lambda y: y * k, y)  # noqa: B023  (the mistake under test)
    with pytest.raises(RuntimeError, match="something else the second time"):
        y.backward()


def test_a_work_buffer_does_not_put_later_results_on_the_tape():
    buffer = kt.array(np.zeros(2))

    def f(x):
        buffer[0], buffer[1] = x * x
        return buffer.sum()

    for _ in range(3):
        np.testing.assert_array_equal(kt.grad(f)(np.array([1.0, 2])), np.array([2.0, 4]), strict=True)


def test_a_batched_jacobian_through_recompute():
    x = np.arange(12.0).reshape(1, 12)
    jacobian = kt.jacobian(lambda x: kt.recompute(lambda x: kt.functions.max_pool1d(x, 2), x))(x)
    np.testing.assert_array_equal(jacobian[0, :, 0], np.eye(12)[1::2])
