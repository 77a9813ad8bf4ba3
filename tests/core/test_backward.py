import gc
import weakref

import numpy as np
import pytest

import kaiten as kt
from tests.helpers import close, gradient, normal, run_python, tracked


def test_broadcasting_is_summed_away():
    a, b = tracked(np.ones((3, 1))), tracked([1, 2, 3, 4])
    (a * b).sum().backward()
    close(a.grad, np.full((3, 1), 10))
    close(b.grad, np.full(4, 3))


def test_leaves_accumulate_and_held_intermediates_get_their_gradient():
    x = tracked(3)
    h = x * x
    (2 * h).backward(retain_graph=True)
    assert (x.grad, h.grad) == (12, 2)
    (5 * h).backward()
    assert x.grad == 42


def test_a_released_tape_says_what_to_do_and_changes_no_gradient():
    x, other = tracked(3), tracked(1)
    y = 2 * x * x
    y.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        (y + other).backward()
    assert (x.grad, other.grad) == (12, None)


def test_backward_releases_saved_arrays():
    h = tracked(normal(50)) * 2
    y = np.sin(h).sum()
    saved = weakref.ref(h.data)
    del h
    assert saved() is not None
    y.backward()
    assert saved() is None


def test_an_op_keeps_only_what_its_rule_reads():
    h = tracked(normal(50)) * 2
    y = np.tanh(h) + h * 3
    data = weakref.ref(h.data)
    del h
    assert data() is None
    assert y.requires_grad


@pytest.mark.parametrize(
    ("y", "grad", "error", "message"),
    [
        (lambda: kt.array(1.0), None, RuntimeError, "not on the tape"),
        (lambda: tracked([1, 2]), None, ValueError, r"shape \(2,\)"),
        (lambda: tracked([1, 2]), [1.0], ValueError, r"\(1,\).*\(2,\)"),
        (lambda: tracked(1j), None, TypeError, "complex"),
        (lambda: tracked(1), 1j, TypeError, "complex"),
    ],
)
def test_a_backward_that_makes_no_sense_is_refused(y, grad, error, message):
    with pytest.raises(error, match=message):
        y().backward(grad)


def test_gradients_share_no_memory():
    a, b, seed = tracked([1, 2]), tracked([3, 4]), np.ones(2)
    y = a + b
    y.backward(seed)
    a.grad *= 0
    y.grad += 5
    close(b.grad, [1, 1])
    close(seed, [1, 1])
    assert gradient(lambda x: x, np.ones((2, 2))).flags.writeable


def test_float32_stays_float32():
    x = tracked([1, 2], np.float32)
    y = np.mean(np.maximum(x, x * 0.5) ** 2) + np.max(x) / 3
    promoted = x * np.ones(2)
    (y + promoted.sum()).backward()
    assert (y.dtype, promoted.dtype, x.grad.dtype) == (np.float32, np.float64, np.float32)
    close(x.grad, [2, 3 + 1 / 3], 1e-6)


def test_each_call_is_visited_once():
    def doubling(y):
        for _ in range(200):
            y = 0.5 * y + 0.5 * y
        return y

    assert gradient(doubling, 1.0) == 1


@pytest.mark.slow
def test_a_million_ops_differentiate_and_free_without_the_collector():
    output = run_python("""
        import gc, kaiten as kt
        gc.disable()
        def calls():
            return sum(isinstance(o, kt.Call) for o in gc.get_objects())
        for differentiate in (True, False):
            x = y = kt.array(1.0, requires_grad=True)
            for _ in range(1_000_000):
                y = y + 1e-3
            if differentiate:
                y.backward()
            del y
            print(x.grad, calls())
    """)
    assert output.split() == ["1.0", "1", "None", "1"]


@pytest.mark.parametrize(
    "walk", [lambda y, x: None, lambda y, x: y.backward(), lambda y, x: kt.gradients(y, [x], None, True)]
)
def test_the_tape_has_no_cycles(walk):
    def program():
        x = tracked([1, 2, 3])
        h = np.exp(x * x)
        h[0] = h[1:].max()
        walk((h[::-1] * h).sum(), x)

    program()
    gc.collect()
    gc.disable()
    try:
        program()
        assert gc.collect() == 0
    finally:
        gc.enable()


def test_inputs_that_need_no_gradient_are_skipped():
    seen = []

    class Spy(kt.Function):
        def forward(self, call, a, b, c):
            return a + b + c

        def backward(self, call, grad):
            seen.append(call.needs)
            return grad, grad, grad

    a, b = tracked(1), tracked(2)
    y = Spy()(a, b, 3.0)
    kt.gradients(y, [b])
    y.backward()
    assert seen == [[False, True, False], [True, True, False]]
