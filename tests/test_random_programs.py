"""Random programs of NumPy's functions, views and writes: NumPy's values, and the gradients of finite differences."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kaiten as kt
from tests.helpers import close, normal, tracked

# Each takes 3×3 arrays to one of moderate size, smoothly, so that finite differences can be trusted.
EXPRESSIONS = """
A + B; A - B[0]; np.sin(A * B); A / (2 + np.cos(B)); np.tanh(A @ B); np.sqrt(1 + A * A); np.log(2 + np.sin(A));
np.arctan(A) ** 3; np.logaddexp(A, B); A - A.mean(); A * 0 + B.sum(0) / 3; A - np.var(np.sin(B), 1, keepdims=True);
np.cumsum(A, 1) / 2; np.cumprod(np.cos(A), 0); A + np.prod(np.sin(B), 1); A.T; A[::-1]; A[:, ::-1];
A.reshape(9)[::-1].reshape(3, 3); A[[0, 0, 2]]; np.roll(A, 1); np.rot90(A); np.tril(A); np.diag(np.diagonal(A));
np.where(np.eye(3) > 0, A, B); np.stack([A[0], B[1], A[:, 2]]); np.hstack([A, B])[:, 2:5];
np.pad(A, 1, 'reflect')[:3, 2:]; np.outer(np.sin(A[0]), B[1]); np.einsum('ij,kj->ki', np.sin(A), B) / 2;
np.cross(np.sin(A), B); np.kron(np.sin(A), B)[::3, 1::3]; np.linalg.inv(np.sin(A) + 4 * np.eye(3));
A * np.linalg.det(np.sin(B)) / 3; np.linalg.solve(np.sin(A) + 4 * np.eye(3), B);
np.linalg.cholesky(A @ A.T + np.eye(3)); A / np.linalg.norm(2 + np.sin(B)); np.fft.fft2(A).imag / 3;
np.fft.irfft(np.fft.rfft(A) * np.exp(1j * B[:, :2]), 3); np.gradient(A, axis=0); np.cov(np.sin(A)); np.sinc(A)
"""
WRITES = """
A[0] = B[1]; A[1, 2] = B.mean(); A[:, 0] *= np.cos(B[2]); A += np.sin(B); A[[0, 0]] = B[1:]; A.T[1][:2] -= B[0, 1:];
A[1:] = B[:-1]; A[np.eye(3) > 0] = 0.5; np.add.at(A, [2, 2], np.sin(B[:2]))
"""
names = st.sampled_from("abc")
templates = [f"C = {e.strip()}" for e in EXPRESSIONS.split(";")] + [w.strip() for w in WRITES.split(";")] * 2
statements = st.builds(
    lambda t, *abc: t.translate(str.maketrans(dict(zip("ABC", abc)))), st.sampled_from(templates), names, names, names
)


@settings(max_examples=200)
@given(st.lists(statements, min_size=3, max_size=9), st.integers(0, 99))
@pytest.mark.slow
def test_a_random_program(lines, seed):
    def program(x, y):
        variables = dict(np=np, a=x * 1, b=y * 1, c=x * y)
        exec("\n".join(lines), variables)
        return np.stack([variables[name] for name in "abc"])

    x, y = normal(2, 3, 3, seed=seed)
    held = tracked(x), tracked(y)
    result = program(*held)
    close(result, program(x, y))
    result.sum().backward()
    close(
        [np.zeros((3, 3)) if a.grad is None else a.grad for a in held],
        kt.grad(lambda x, y: program(x, y).sum(), (0, 1))(x, y),
    )
    assert kt.gradcheck(program, x, y, order=1 + (seed % 4 == 0), forward_mode=True)


def _differenced(f):
    return lambda x, h=1e-3: (
        sum(w * f(x + k * h * DIRECTION) for k, w in [(-2, 1), (-1, -8), (1, 8), (2, -1)]) / (12 * h)
    )


# Each takes a function between 3×3 arrays to another: itself, or its derivative along DIRECTION.
DIRECTION = normal(3, 3, seed=5) / 3
SAME = {
    "vmap": lambda f: lambda x: kt.vmap(f, 1, 2)(np.stack([np.cos(x), x], 1))[..., 1],
    "compile": kt.compile,
    "recompute": lambda f: lambda x: kt.recompute(f, x),
}
DERIVATIVES = {
    "jvp": lambda f: lambda x: kt.jvp(f, (x,), (DIRECTION,))[1],
    "reverse": lambda f: lambda x: (kt.jacobian(f, mode="reverse")(x) * DIRECTION).sum((2, 3)),
    "forward": lambda f: lambda x: (kt.jacobian(f, mode="forward")(x) * DIRECTION).sum((2, 3)),
    "grad": lambda f: lambda x: kt.grad(lambda u: (kt.vjp(f, x)[1](u)[0] * DIRECTION).sum())(np.ones((3, 3))),
}
orders = st.lists(st.sampled_from([*SAME, *DERIVATIVES]), min_size=1, max_size=3)


@pytest.mark.filterwarnings("ignore:compile")
@settings(max_examples=100)
@given(
    st.lists(statements, min_size=2, max_size=5), orders.filter(lambda names: len({*names} & {*SAME}) >= len(names) - 2)
)
def test_transforms_composed_at_random(lines, names):
    code = "\n    ".join(
        ["def program(x):", "a, b, c = x * 1, np.cos(x), x * x / 2", *lines, "return a + b * np.sin(c)"]
    )
    exec(code, variables := {"np": np})
    f = expected = variables["program"]
    for name in names:
        f = (SAME | DERIVATIVES)[name](f)
        expected = expected if name in SAME else _differenced(expected)
    for seed in range(3):
        close(f(x := normal(3, 3, seed=seed) / 2), expected(x), 1e-5)
