"""The few things that are spelled differently in kaiten and PyTorch, so that one model source serves both."""

import functools
import importlib

import numpy as np


def _iterate(math, advance, state, count):
    return math.stack([state := advance(state) for _ in range(count)])


def _step(loss_of, zero_grad, update):
    def step(*batch):
        zero_grad()
        loss = loss_of(*batch)
        loss.backward()
        update()
        return loss

    return step


class _Taped:
    def forget_gradient(self, x):
        x.grad = None

    def both_ways(self, f):
        """A function of `x` and an arriving gradient, which gives `f(x)` and the gradient of `x`."""
        f = self.compile(f)

        def both(x, arriving):
            x.grad = None
            (y := f(x)).backward(arriving)
            return y, x.grad

        return both


class Kaiten(_Taped):
    def __init__(self, channels_last=False, compiled=False):
        import kaiten

        self.kt, self.nn, self.F, self.optimizers = kaiten, kaiten.nn, kaiten.functions, kaiten.optimizers
        self.math, self.channels_last = np, channels_last
        self.compile = kaiten.compile if compiled else lambda f: f

    def trainer(self, loss_of, optimizer, model):
        return self.compile(_step(loss_of, optimizer.zero_grad, optimizer.step))

    def value_and_grad(self, f, scans=False):
        return self.kt.value_and_grad(self.compile(f))

    def scan(self, advance, state, count):
        return _iterate(np, advance, state, count)

    def fold(self, update, state, rows):
        return functools.reduce(update, rows, state)

    def array(self, data, requires_grad=False):
        if self.channels_last and data.ndim > 3:
            data = np.moveaxis(np.moveaxis(data, 1, -1).copy(), -1, 1)
        return self.kt.array(data, requires_grad=requires_grad)

    def place(self, model):
        return model


class Torch(_Taped):
    def __init__(self, channels_last=False, compiled=False, module="torch"):
        torch = importlib.import_module(module)
        self.torch, self.nn, self.F, self.optimizers = torch, torch.nn, torch.nn.functional, torch.optim
        self.math, self.channels_last = torch, channels_last
        self.compile = torch.compile if compiled else lambda f: f

    def trainer(self, loss_of, optimizer, model):
        return _step(self.compile(loss_of), optimizer.zero_grad, self.compile(optimizer.step))

    def scan(self, advance, state, count):
        return _iterate(self.torch, self.compile(advance), state, count)

    def fold(self, update, state, rows):
        return functools.reduce(self.compile(update), rows, state)

    def value_and_grad(self, f, scans=False):
        f = f if scans else self.compile(f)  # of a long loop, only the body is compiled

        def both(x):
            loss = f(x := x.detach().requires_grad_())
            return loss.detach(), self.torch.autograd.grad(loss, x)[0]

        return both

    def array(self, data, requires_grad=False):
        tensor = self.torch.tensor(data)
        if self.channels_last and tensor.ndim > 3:
            tensor = tensor.contiguous(memory_format=self._format(tensor.ndim))
        return tensor.requires_grad_(requires_grad)

    def place(self, model):
        ndim = max(p.ndim for p in model.parameters())
        return model.to(memory_format=self._format(ndim)) if self.channels_last else model

    def _format(self, ndim):
        return self.torch.channels_last_3d if ndim == 5 else self.torch.channels_last


class Jax:
    """Images lie channels-last, as JAX's own libraries have them."""

    def __init__(self, double=False):
        import jax

        from . import jax_layers

        jax.config.update("jax_enable_x64", double)
        self.jax, self.math = jax, jax.numpy
        self.nn = self.F = self.optimizers = jax_layers

    def array(self, data, requires_grad=False):
        x = self.math.asarray(data.transpose(0, 2, 3, 1) if data.ndim == 4 else data)
        self.tracked = x if requires_grad else None
        return x

    def place(self, model):
        return model

    def forget_gradient(self, x):
        pass

    def trainer(self, loss_of, optimizer, model):
        return self.nn.trainer(loss_of, optimizer, model, input_grad=self.tracked is not None)

    def both_ways(self, f):
        def both(x, arriving):
            y, pull = self.jax.vjp(f, x)
            return y, pull(arriving)[0]

        jitted = self.jax.jit(both)
        return lambda *arrays: [np.asarray(a).transpose(0, 3, 1, 2) for a in jitted(*arrays)]

    def scan(self, advance, state, count):
        """Unrolled, the Runge-Kutta loop takes minutes to compile, and runs far more slowly."""
        return self.jax.lax.scan(lambda state, _: (advance(state),) * 2, state, length=count)[1]

    def fold(self, update, state, rows):
        return self.jax.lax.scan(lambda state, row: (update(state, row), None), state, rows)[0]

    def value_and_grad(self, f, scans=False):
        return self.jax.jit(self.jax.value_and_grad(f))


FRAMEWORKS = {
    "kaiten": Kaiten,
    "torch": Torch,
    "kaiten-cl": lambda: Kaiten(channels_last=True),
    "torch-cl": lambda: Torch(channels_last=True),
    "kt.compile": lambda: Kaiten(compiled=True),
    "torch.compile": lambda: Torch(compiled=True),
    "kaiten.torch": lambda: Torch(module="kaiten.torch"),
    "jax.jit": Jax,
}
