"""Times Jacobians, Hessians and per-sample gradients beside `torch.func`, autograd and `jax.jit`."""

import argparse
import types

import numpy as np

from .report import table
from .worker import paired_ratio, race


def _kaiten(compiled=False):
    import kaiten as kt
    import kaiten.functions as F

    return types.SimpleNamespace(
        math=np, array=np.asarray, grad=kt.grad, vmap=kt.vmap, jacobian=kt.jacobian, hessian=kt.hessian,
        finish=kt.compile if compiled else lambda f: f, relu=F.relu, conv=F.conv2d, pool=lambda x: F.max_pool2d(x, 2),
        loss=F.cross_entropy,
    )  # fmt: skip


def _torch():
    import torch

    T, func = torch.nn.functional, torch.func
    return types.SimpleNamespace(
        math=torch, array=torch.from_numpy, grad=func.grad, vmap=func.vmap, jacobian=func.jacfwd, hessian=func.hessian,
        finish=lambda f: f, relu=T.relu, conv=T.conv2d, pool=lambda x: T.max_pool2d(x, 2), loss=T.cross_entropy,
    )  # fmt: skip


def _jax():
    import jax

    jax.config.update("jax_enable_x64", True)

    def conv(x, weight, bias):
        return jax.lax.conv(x, weight, (1, 1), "VALID") + bias[:, None, None]

    def pool(x):
        return jax.lax.reduce_window(x, -np.inf, jax.lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")

    def finish(f):
        compiled = jax.jit(f)
        return lambda *args: jax.block_until_ready(compiled(*args))

    return types.SimpleNamespace(
        math=jax.numpy, array=jax.numpy.asarray, grad=jax.grad, vmap=jax.vmap, jacobian=jax.jacfwd, hessian=jax.hessian,
        finish=finish, relu=jax.nn.relu, conv=conv, pool=pool, loss=lambda x, y: -jax.nn.log_softmax(x)[0, y[0]],
    )  # fmt: skip


def _autograd():
    """It has no vmap, so per-sample gradients are a loop."""
    import autograd
    import autograd.numpy as math
    from autograd.scipy.signal import convolve
    from autograd.scipy.special import logsumexp

    def vmap(f, _):
        return lambda weights, *data: [np.stack(g) for g in zip(*(f(weights, *each) for each in zip(*data)))]

    def conv(x, weight, bias):
        y = convolve(x, weight[..., ::-1, ::-1], axes=([2, 3], [2, 3]), dot_axes=([1], [1]), mode="valid")
        return y + bias[:, None, None]

    def pool(x):
        n, c, h, w = x.shape
        return math.max(x.reshape(n, c, h // 2, 2, w // 2, 2), (3, 5))

    return types.SimpleNamespace(
        math=math, array=np.asarray, grad=autograd.grad, vmap=vmap, jacobian=autograd.jacobian,
        hessian=autograd.hessian, finish=lambda f: f, relu=lambda x: math.maximum(x, 0), conv=conv, pool=pool,
        loss=lambda x, y: logsumexp(x) - x[0, y[0]],
    )  # fmt: skip


LIBRARIES = {
    "kaiten": _kaiten,
    "kt.compile": lambda: _kaiten(compiled=True),
    "torch.func": _torch,
    "autograd": _autograd,
    "jax.jit": _jax,
}


def _normal(*shape, dtype=float):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(dtype)


def jacobian(lib, scale):
    """The residuals of a fit of 25 damped waves, each with a rate and a frequency, to 1,000 points."""
    times, observed = lib.array(np.linspace(0, 1, 1000 * scale)[:, None]), lib.array(_normal(1000 * scale))

    def residuals(p):
        return (lib.math.exp(-p[:25] * times) * lib.math.sin(p[25:] * times)).sum(1) - observed

    return lib.jacobian(residuals), [lib.array(_normal(50))]


def hessian(lib, scale):
    """That of a logistic regression with 200 weights, on 500 samples."""
    x, signs = lib.array(_normal(500 * scale, 200) / 10), lib.array(np.sign(_normal(500 * scale)))

    def loss(w):
        return lib.math.log1p(lib.math.exp(-signs * (x @ w))).mean() + 0.1 * (w * w).sum()

    return lib.hessian(loss), [lib.array(_normal(200))]


def _per_sample(lib, model, shapes, inputs):
    weights = [lib.array(_normal(*shape, dtype=np.float32) / 10) for shape in shapes]
    data = _normal(*inputs, dtype=np.float32), np.arange(inputs[0]) % 10
    gradient = lib.grad(lambda weights, x, label: lib.loss(model(x[None], *weights), label[None]))
    return lib.vmap(gradient, (None, 0, 0)), [weights, *map(lib.array, data)]


def mlp(lib, scale):
    def model(x, w1, b1, w2, b2):
        return lib.relu(x @ w1 + b1) @ w2 + b2

    return _per_sample(lib, model, [(64, 64), (64,), (64, 10), (10,)], (1000 * scale, 64))


def cnn(lib, scale):
    def model(x, w1, b1, w2, b2, w3, b3):
        x = lib.pool(lib.relu(lib.conv(lib.pool(lib.relu(lib.conv(x, w1, b1))), w2, b2)))
        return x.reshape(1, -1) @ w3 + b3

    return _per_sample(
        lib, model, [(8, 1, 5, 5), (8,), (16, 8, 5, 5), (16,), (256, 10), (10,)], (64 * scale, 1, 28, 28)
    )


WORKLOADS = {
    "1,000×50 Jacobian": jacobian,
    "200-parameter Hessian": hessian,
    "1,000 per-sample gradients, MLP": mlp,
    "64 per-sample gradients, CNN": cnn,
}


def build(library, workload, scale=1):
    lib = LIBRARIES[library]()
    f, args = workload(lib, scale)
    f = lib.finish(f)

    def step():
        result = f(*args)
        return float(abs(np.asarray(result[0] if isinstance(result, list | tuple) else result)[-1]).sum())

    return step


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.transforms", description=__doc__)
    parser.add_argument("--turns", type=int, default=9)
    parser.add_argument("--without", nargs="*", default=[], choices=list(LIBRARIES)[1:])
    options = parser.parse_args()
    names, rows = [name for name in LIBRARIES if name not in options.without], []
    for title, workload in WORKLOADS.items():
        ours, *others = race([(build, name, workload) for name in names], options.turns, 0.12, True)
        small, large = race([(build, "kaiten", workload, scale) for scale in (1, 10)], options.turns, 0.12)
        ratios = [*(paired_ratio(other, ours) for other in others), paired_ratio(large, small)]
        rows.append([title, f"{ours.milliseconds:.3g}", *(f"{ratio:.3g}" for ratio in ratios)])
    print("Each time over eager kaiten's:")
    print(table(["Workload", "kaiten, ms", *names[1:], "kaiten, 10× the size"], rows))


if __name__ == "__main__":
    main()
