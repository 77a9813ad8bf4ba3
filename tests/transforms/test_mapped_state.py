"""What a loop would keep apart for each example, or would share, is so under the transforms too."""

import dataclasses
import functools

import numpy as np
import pytest

import kaiten as kt
from tests.helpers import close, normal


def double_the_pivot_row(y, i):
    row = y[i]
    row *= 2


def set_one_element(y, i):
    y[i][0] = 7


def see_a_later_write(y, i):
    row = y[i]
    y *= y
    y += row


def add_to_a_row(y, i):
    y[i] += y[0]


def write_through_more_views(y, i):
    np.add.at(y.T[:, i][::-1], [0, 0], y[1, 1])


@pytest.mark.parametrize(
    "change", [double_the_pivot_row, set_one_element, see_a_later_write, add_to_a_row, write_through_more_views]
)
def test_a_row_at_a_computed_index_is_a_view(change):
    def f(x):
        y = x.copy()
        change(y, np.argmax(x[:, 0]))
        return np.sum(np.sin(y))

    xs = normal(5, 3, 2)
    values, grads = map(np.stack, zip(*map(kt.value_and_grad(f), xs)))
    close(values, [f(x) for x in xs])
    close(kt.vmap(f)(xs), values)
    close(kt.vmap(kt.grad(f))(xs), grads)
    close(kt.grad(lambda xs: kt.vmap(f)(xs).sum())(xs), grads)
    close(kt.vmap(lambda x: kt.jvp(f, (x,), (x,))[1])(xs), (grads * xs).sum((1, 2)))
    fast = kt.value_and_grad(kt.compile(f))
    for x, value, grad in zip(xs, values, grads):
        close(fast(x)[0], value)
        close(fast(x)[1], grad)


def test_what_a_function_keeps_on_itself_is_kept_for_each_example():
    class Rectify(kt.Function):
        def forward(self, call, x):
            self.mask = x > 0
            return x * self.mask

        def backward(self, call, grad):
            return grad * self.mask

    xs = np.array([[1.0, -1.0], [-1.0, 1.0]])
    close(kt.vmap(kt.grad(lambda x: Rectify()(x).sum()))(xs), np.eye(2))
    close(kt.grad(lambda xs: kt.vmap(lambda x: Rectify()(x))(xs).sum())(xs), np.eye(2))


@dataclasses.dataclass
class Weights:
    w: np.ndarray

    @functools.cached_property
    def square(self):
        return self.w**2


def test_a_cached_property_is_computed_afresh():
    weights = Weights(np.array([1.0, 2.0]))
    close(weights.square, [1, 4])
    close(kt.grad(lambda q: q.square.sum())(weights).w, [2, 4])


def test_an_array_that_is_no_field_is_refused():
    weights = Weights(np.array([1.0, 2.0]))
    weights.twice = 2 * weights.w
    with pytest.raises(TypeError, match=r"Weights\.twice is no field"):
        kt.grad(lambda q: q.twice.sum())(weights)


def test_forward_mode_refuses_to_mix_the_draws_of_several_runs():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="its result has changed"):
        kt.jacobian(lambda x: x * rng.normal(size=3), mode="forward")(np.ones(3))


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_a_large_result_does_not_hide_one_that_is_not_holomorphic(mode):
    with pytest.raises(TypeError, match="not holomorphic"):
        kt.jacobian(lambda z: np.stack([1e4 * z[0], z[1].conj()]), mode=mode)(np.ones(2, np.complex64))
