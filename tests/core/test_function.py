"""Functions that users write."""

import numpy as np
import pytest

import kaiten as kt
from tests.helpers import close, gradient, tracked


def function(forward, backward, **attributes):
    methods = {"forward": lambda _, *a: forward(*a), "backward": lambda _, *a: backward(*a)}
    return type("Mine", (kt.Function,), methods | attributes)()


cube = function(lambda call, x: x**3, lambda call, g: 3 * call.inputs[0] ** 2 * g)


def pushing(call, x):
    call.stack.append(2 * x)
    return x * x


def test_one_rule_serves_every_order_and_complex_numbers():
    assert kt.grad(kt.grad(kt.grad(cube)))(2.0) == 6
    assert kt.gradcheck(cube, [1 + 2j, 0.5j], order=3, forward_mode=True)


def test_rules_see_plain_arrays_unless_the_gradient_is_recorded():
    kinds = []

    def backward(call, g):
        kinds.append({type(a) for a in (*call.inputs, call.output, g)})
        return g, g

    x = tracked(1)
    y = function(lambda call, a, b: a + b, backward)(x, 2.0)
    kt.gradients(y, [x], create_graph=True)
    y.backward()
    assert kinds == [{kt.NdArray}, {np.ndarray}]


def test_each_backward_gets_a_fresh_stack():
    x = tracked(3)
    y = function(pushing, lambda call, g: g * call.stack.pop())(x)
    y.backward(retain_graph=True)
    y.backward()
    assert x.grad == 12


def test_floats_on_the_stack_block_higher_orders_unless_declared_constant():
    with pytest.raises(RuntimeError, match="constant_stack"):
        kt.grad(kt.grad(function(pushing, lambda call, g: g * call.stack.pop())))(3.0)

    def double(call, x):
        call.stack.append(np.full_like(x, 2))
        return 2 * x

    doubled = function(double, lambda call, g: g * call.stack.pop(), constant_stack=True)
    assert kt.grad(kt.grad(lambda x: doubled(x) ** 2))(3.0) == 8


def test_an_input_on_the_stack_is_safe_from_later_writes():
    def forward(call, x):
        call.stack.append(x)
        return x * x

    x = tracked([3])
    y = function(forward, lambda call, g: 2 * g * call.stack.pop())(x)
    x.data -= 1
    with pytest.raises(RuntimeError, match="changed in place"):
        y.backward()
    y = function(forward, lambda call, g: 2 * g * call.stack.pop(), keeps_inputs=False)(x)
    x.data -= 1
    y.backward()
    close(x.grad, [4])


def test_a_rule_may_overwrite_its_gradient_but_not_its_input():
    def clipped(call, g):
        g[0] = 0
        return g

    close(gradient(lambda x: (x + function(lambda call, a: a, clipped)(x)) * 2, [1, 1]), [2, 4])
    with pytest.raises(ValueError, match="read-only"):
        function(lambda call, a: np.negative(a, out=a), None)(tracked([1]))


def test_a_result_shares_no_memory_with_the_input():
    x = tracked([1, 2])
    y = function(lambda call, a: a[::-1], lambda call, g: g[::-1])(x)
    y[0] = 9
    close(x, [1, 2])


@pytest.mark.parametrize(
    ("backward", "message"),
    [
        (lambda call, g: (g, g), "2 gradients for 1 inputs"),
        (lambda call, g: g[:2], r"shape \(2,\) for input 0, which has shape \(3,\)"),
        (lambda call, g: g.sum(), r"shape \(\)"),
        (lambda call, g: None, "returned nothing"),
    ],
)
def test_a_bad_rule_is_named(backward, message):
    with pytest.raises((ValueError, TypeError), match=f"Mine.backward.*{message}"):
        gradient(function(lambda call, x: x, backward), [1, 2, 3])


def test_a_rule_that_leaves_the_tape_cannot_be_differentiated_again():
    leaky = function(lambda call, x: 2 * x, lambda call, g: 2 * (g.data if isinstance(g, kt.NdArray) else g))
    assert kt.grad(leaky)(1.0) == 2
    with pytest.raises(RuntimeError, match="left the tape"):
        kt.grad(kt.grad(lambda x: leaky(x) ** 2))(1.0)


class Polar(kt.Function):
    def forward(self, call, x, y):
        return np.hypot(x, y), np.arctan2(y, x), x > 0

    def backward(self, call, grad):
        (x, y), (r, _, _), (r_grad, angle_grad, _) = call.inputs, call.output, grad
        return (r_grad * x - angle_grad * y / r) / r, (r_grad * y + angle_grad * x / r) / r


@pytest.mark.parametrize("pick", [lambda r, a, _: r, lambda r, a, _: a, lambda r, a, _: (r * a, r)])
def test_several_outputs_used_or_not_to_every_order(pick):
    assert kt.gradcheck(lambda x, y: pick(*Polar()(x, y)), [3.0, -1.0], [4.0, 2.0], order=3, forward_mode=True)


def test_each_output_has_a_gradient_of_its_own_and_may_be_written_to():
    x, y = tracked(3), tracked(4)
    r, angle, right = Polar()(x, y)
    assert (r.item(), right.item(), right.requires_grad) == (5, True, False)
    (2 * r).backward(retain_graph=True)
    assert (r.grad, angle.grad) == (2, None)
    close([x.grad, y.grad], [1.2, 1.6])
    r[...] = 0
    close(kt.gradients(angle, [x])[0], -4 / 25)
    with kt.debug():
        assert "_, t1 = Polar(x, y)" in str(kt.explain(Polar()(x, y)[1])) and "Polar" in kt.draw(angle)._repr_svg_()


@pytest.mark.parametrize("result", [(), ((1.0,),), (1.0, None)])
def test_outputs_must_be_arrays(result):
    with pytest.raises(TypeError, match=r"Mine\.forward must return"):
        function(lambda call, x: result, None)(tracked(1))


def test_a_tracked_array_must_come_in_as_an_input():
    weight = tracked(2)
    with pytest.raises(TypeError, match="pass that array as an input"):
        function(lambda call, x: x * weight, None)(tracked(1))
