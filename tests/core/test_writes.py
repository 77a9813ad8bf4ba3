"""Assignment, in-place operators and views."""

import tracemalloc

import numpy as np
import pytest

import kaiten as kt
from kaiten.runtime import backend
from tests.helpers import close, gradient, normal, tracked

PROGRAMS = """
v = y[:2]; v *= 3
v = y[:2]; y[0] = y[1] * y[2]; y = v * v
y[1] = y[0] * x[1]; y[2] = y[1] * x[2]
y[0][1] = x[2, 2] ** 2; y.T[0][::-1] += y[1]
y.reshape(-1)[[0, 4, 0]] = x[0] ** 2; y.ravel()[3:5] *= x[1, :2]
y[1:] = y[:-1]; y[::-1] *= y
y[[0, 0, 1]] += x; y[y > 0] **= 2; y[:, 0] = 5
y = np.exp(y); y += 1; y /= x; y -= y[0]; y @= x; y %= 7
row = y[1]; d = np.diagonal(y); y *= y; y = y + row * d
z = np.zeros_like(x); row = z[0]; z[0] = x[1]; y = row * x
a = y.sum(); b = a; b += 1; s = y[0, 0]; s *= 2; y = y * a * b * s
s = y.sum(); v = s.reshape(1); v *= 2; t = s.copy(); u = t; u += 1; y = y * s * v * t
v = y[0, 0, ...]; v += x[1, 1]; y[None][0, 2] = x[None, 0]
for row in y: row *= row
y.sort(0); y[0].fill(x[1, 1]); np.sin(y, out=y); np.add.at(y[1], [0, 0], x[0, :2])
x[0] = 0; x *= x; y = x + y
z = y * (1 + 2j); part = z.imag; z *= z; y = part * z.real
""".strip().splitlines()


def execute(source, x):
    names = {"np": np, "x": x, "y": x * 1}
    exec(source, names)
    return names["y"]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("source", PROGRAMS)
def test_numpys_values_and_the_right_gradients(source, order):
    x = normal(3, 3).copy(order)
    close(execute(source, tracked(x)), execute(source, x.copy(order)))
    close(execute(source, kt.array(x)), execute(source, x.copy(order)))
    assert kt.gradcheck(lambda x: execute(source, x), x, order=2, forward_mode=True)


def test_a_leafs_gradient_is_that_of_the_values_it_started_with():
    x = tracked([1, 2])
    x *= 3
    (x * x).sum().backward()
    close(x.grad, [18, 36])


def test_a_held_intermediate_gets_the_gradient_of_its_latest_value():
    y = tracked([1, 2]) * 1
    y *= 3
    (y * y).sum().backward()
    close(y.grad, [6, 12])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("y.detach()[0] = x[0]", "detached"),
        ("(y * 1j).real[0] = 1", r"\.real or \.imag"),
        ("np.broadcast_to(y, (2, 3))[0] = 1", "read-only"),
        ("np.zeros_like(y, int)[0] = x[0]", "dtype=float"),
        ("y += 1j", "complex128"),
        ("y += np.ones((2, 3))", r"\(2, 3\)"),
        ("np.add.at(np.zeros(3), [0], x[0])", "plain array"),
        ("np.float_power.at(y, [0], 2)", "np.float_power.at"),
    ],
)
def test_refusals(source, message):
    with pytest.raises((TypeError, ValueError), match=message):
        execute(source, tracked([1, 2, 3]))


def test_a_failed_write_leaves_the_tape_whole():
    def f(x):
        y = np.exp(x)
        with pytest.raises(IndexError):
            y[5] = x[0]
        return y

    close(gradient(f, [0, 1]), np.exp([0, 1]))


def recurrence(W, X):
    Y = np.zeros_like(X)
    for t in range(1, len(X)):
        Y[t] = np.tanh(Y[t - 1] @ W + X[t])
    return Y


def test_the_recurrence_to_second_order():
    close(recurrence(tracked(normal(2, 2)), tracked(normal(5, 2))), recurrence(normal(2, 2), normal(5, 2)))
    assert kt.gradcheck(recurrence, normal(2, 2), normal(5, 2), order=2, forward_mode=True)


def scan(x):
    y = np.zeros_like(x)
    for t in range(1, len(x)):
        y[t] = np.sin(y[t - 1]) * x[t]
        y[t][:1] += x[t - 1, 1]
    return (y * y).sum()


@pytest.mark.parametrize(
    "differentiate", [lambda x: kt.grad(scan)(x), lambda x: kt.hvp(scan, x, x), lambda x: kt.jvp(scan, (x,), (x,))]
)
def test_filling_row_by_row_copies_the_whole_array_a_fixed_number_of_times(differentiate, monkeypatch):
    def full_size_work(steps):
        x, events = normal(steps, 500), []
        monkeypatch.setattr(backend, "SMALLEST_KERNEL_COST", x.size / 8)  # so each whole copy asks for a kernel
        with monkeypatch.context() as patch:
            patch.setattr(backend, "kernel_of", lambda f: lambda *a: events.append((y := f(*a)).size) or y)
            for module, name in [(np, "zeros"), (np, "empty_like")]:
                original = getattr(module, name)
                patch.setattr(module, name, lambda *a, f=original, **k: events.append((y := f(*a, **k)).size) or y)
            tracemalloc.start()
            differentiate(x)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        return sum(size >= x.size for size in events), peak

    (copies, memory), (more_copies, more_memory) = full_size_work(30), full_size_work(120)
    assert more_copies == copies
    assert more_memory < 6 * memory


def test_one_number_is_added_at_repeated_rows():
    v, y = kt.array(2.0, requires_grad=True), kt.array(np.zeros((2, 3)))
    np.add.at(y, np.array([1, 1]), v)
    y.sum().backward()
    assert y.tolist() == [[0, 0, 0], [4, 4, 4]] and v.grad == 6
