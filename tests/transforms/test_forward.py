"""Forward mode, and Jacobians in both modes."""

import tracemalloc

import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from kaiten.transforms import jacobians
from tests.helpers import close, normal, tracked

both_modes = pytest.mark.parametrize("mode", ["forward", "reverse", "auto"])


def peak(run):
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_does_not_grow_with_the_length_of_the_program():
    def run(steps):
        def f(x):
            for _ in range(steps):
                x = np.sin(x) * x.mean() + 1
                x[0] = x[1]
            return x

        return peak(lambda: kt.jvp(f, (np.ones(1000),), (np.ones(1000),)))

    assert run(1000) < 1.5 * run(10)


def test_nested_tangents_are_not_confused():
    def slope(f, x):
        return kt.jvp(f, (x,), (1.0,))[1]

    close(slope(lambda x: x * slope(lambda y: x + y, 1.0), 1.0), 1)
    close(slope(lambda x: x * slope(lambda y: x * y, 2.0), 3.0), 6)


def test_backward_works_through_a_tangent():
    w = tracked([1.0, 2.0])
    kt.jvp(lambda x: np.sin(w * x), (np.ones(2),), (np.ones(2),))[1].sum().backward()
    close(w.grad, np.cos(w.data) - w.data * np.sin(w.data))


class Cube(kt.Function):
    def forward(self, call, x):
        return x**3

    def jvp(self, call, t):
        return 3 * call.inputs[0] ** 2 * t


def test_a_users_jvp():
    x = normal(6)
    close(kt.jvp(Cube(), (x,), (np.ones(6),))[1], 3 * x**2)
    close(kt.jacobian(Cube(), mode="forward")(x), np.diag(3 * x**2))
    close(kt.jvp(lambda x: kt.jvp(Cube(), (x,), (np.ones(6),))[1], (x,), (np.ones(6),))[1], 6 * x)


@pytest.mark.parametrize(
    "f, x, expected",
    [
        (np.max, [2.0, 2.0, 1.0], [0.5, 0.5, 0]),
        (lambda x: np.maximum(x[0], x[1]), [1.0, 1.0], [0.5, 0.5]),
        (lambda x: F.Eltwise("max")(x[0], x[1]), [1.0, 1.0], [1, 0]),
        (lambda x: F.max_pool1d(x[None], 2).sum(), [1.0, 1.0], [1, 0]),
        (lambda x: abs(x[0]) + F.relu(x[1]) + np.linalg.norm(x), [0.0, 0.0], [0, 0]),
        (lambda x: np.where(x > 0, np.sqrt(x), 0).sum(), [4.0, -1.0, 0.0], [0.25, 0, 0]),
        (lambda x: np.sqrt(x)[0], [4.0, 0.0], [0.25, 0]),
        (lambda x: np.sqrt(x).sum(), [4.0, 0.0], [0.25, np.inf]),
    ],
)
@both_modes
def test_ties_kinks_and_unused_values(f, x, expected, mode):
    with np.errstate(all="ignore"):
        close(kt.jacobian(f, mode=mode)(np.array(x)), expected)
        close([kt.jvp(f, (np.array(x),), (v,))[1] for v in np.eye(len(x))], expected)


@both_modes
def test_complex_results(mode):
    x, z = normal(6), normal(6) + 1j * normal(6, seed=1)
    close(kt.jacobian(np.fft.fft, mode=mode)(x), np.fft.fft(np.eye(6)))
    close(kt.jacobian(np.exp, mode=mode)(z), np.diag(np.exp(z)))
    with pytest.raises(TypeError, match="holomorphic"):
        kt.jacobian(np.conj, mode=mode)(z)


@both_modes
@pytest.mark.parametrize("rows", [3, 40])
def test_chunks(mode, rows, monkeypatch):
    monkeypatch.setattr(jacobians, "CHUNK_ELEMENTS", 7 * 40)
    a, x = normal(rows, 20), normal(20, seed=1)
    close(kt.jacobian(lambda x: np.tanh(a @ x), mode=mode)(x), (1 - np.tanh(a @ x) ** 2)[:, None] * a)


def test_a_jacobians_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(jacobians, "CHUNK_ELEMENTS", 1 << 15)
    grid = normal(100, 1)
    assert peak(lambda: kt.jacobian(lambda x: np.sin(grid * x).sum(0))(np.ones(50))) < 50 * 100 * 50 * 8


def test_has_aux():
    def f(x):
        return (x**2).sum(), {"double": 2 * x, "note": "kept"}

    x = np.array([1.0, 2.0])
    results = [
        kt.grad(f, has_aux=True)(x),
        kt.jacobian(f, has_aux=True)(x),
        kt.jacobian(f, has_aux=True, mode="forward")(x),
        ((both := kt.value_and_grad(f, has_aux=True)(x))[1], both[0][1]),
        ((three := kt.vjp(f, x, has_aux=True))[1](1.0)[0], three[2]),
        ((three := kt.jvp(f, (x,), (x,), has_aux=True))[1] * x / 5, three[2]),
    ]
    for grad, aux in results:
        close(grad, 2 * x)
        assert type(aux["double"]) is np.ndarray and aux["double"].tolist() == [2, 4] and aux["note"] == "kept"
    close(kt.hessian(f, has_aux=True)(x)[0], 2 * np.eye(2))
    with pytest.raises(TypeError, match="pair"):
        kt.grad(np.sum, has_aux=True)(x)


@pytest.mark.filterwarnings("error")
def test_a_compiled_jacobian_follows_other_numbers_even_those_that_need_care():
    times = np.linspace(0, 1, 900)[:, None]

    def f(p):
        return np.where(p > 0, np.sqrt(p) * np.sin(p * times), 0).sum(1)

    compiled = kt.compile(kt.jacobian(f))
    with np.errstate(invalid="ignore"):
        for p in 1 + abs(normal(40)), 2 + abs(normal(40)), normal(40), 3 + abs(normal(40)):
            expected = np.sin(p * times) / 2 / np.sqrt(p) + np.sqrt(p) * times * np.cos(p * times)
            close(compiled(p), np.where(p > 0, expected, 0))
