"""The layers, losses and optimizers that the workloads use, in JAX and under PyTorch's names.

Images are (N, H, W, C). Batch norm keeps no running statistics, which spares JAX a little work.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.nn import relu, sigmoid


class Module:
    def __call__(self, x):
        return self.forward(x)

    def slots(self, prefix=""):
        """The name of each parameter, with the module and the attribute that hold it."""
        for name, member in vars(self).items():
            if isinstance(member, Module):
                yield from member.slots(f"{prefix}{name}.")
            elif isinstance(member, np.ndarray | jax.Array):
                yield prefix + name, self, name

    def named_parameters(self):
        return [(path, getattr(module, name)) for path, module, name in self.slots()]

    def parameters(self):
        return dict(self.named_parameters())

    def load_state_dict(self, state, strict=True):
        for path, module, name in self.slots():
            setattr(module, name, state[path])


class Sequential(Module):
    def __init__(self, *layers):
        vars(self).update((str(i), layer) for i, layer in enumerate(layers))

    def forward(self, x):
        return functools.reduce(lambda x, layer: layer(x), vars(self).values(), x)


class _Apply(Module):
    def __init__(self, function):
        self.forward = function


class Linear(Module):
    def __init__(self, before, after):
        self.weight, self.bias = np.empty((after, before)), np.empty(after)

    def forward(self, x):
        return x @ self.weight.T + self.bias


class Embedding(Module):
    def __init__(self, words, width):
        self.weight = np.empty((words, width))

    def forward(self, x):
        return self.weight[x]


class Conv2d(Module):
    def __init__(self, before, after, size, stride=1, padding=0, groups=1, bias=True):
        self.weight, self.bias = np.empty((after, before // groups, size, size)), np.empty(after) if bias else 0
        self.settings = (stride, stride), [(padding, padding)] * 2, None, None, ("NHWC", "OHWI", "NHWC"), groups

    def forward(self, x):
        return lax.conv_general_dilated(x, self.weight, *self.settings) + self.bias


class BatchNorm2d(Module):
    def __init__(self, width, axes=(0, 1, 2)):
        self.weight, self.bias, self.axes = np.empty(width), np.empty(width), axes

    def forward(self, x):
        centred = x - x.mean(self.axes, keepdims=True)
        return centred * lax.rsqrt((centred**2).mean(self.axes, keepdims=True) + 1e-5) * self.weight + self.bias


class LSTM(Module):
    def __init__(self, before, width, batch_first):
        self.weight_ih_l0, self.weight_hh_l0 = np.empty((4 * width, before)), np.empty((4 * width, width))
        self.bias_ih_l0, self.bias_hh_l0 = np.empty((2, 4 * width))

    def forward(self, x):
        def advance(state, given):
            i, f, g, o = jnp.split(given + state[0] @ self.weight_hh_l0.T, 4, 1)
            c = sigmoid(f) * state[1] + sigmoid(i) * jnp.tanh(g)
            return (h := sigmoid(o) * jnp.tanh(c), c), h

        given = x.swapaxes(0, 1) @ self.weight_ih_l0.T + (self.bias_ih_l0 + self.bias_hh_l0)
        state, outputs = lax.scan(advance, (jnp.zeros((len(x), self.weight_hh_l0.shape[1])),) * 2, given)
        return outputs.swapaxes(0, 1), state


class _Attention(Module):
    def __init__(self, width, heads):
        self.in_proj_weight, self.in_proj_bias = np.empty((3 * width, width)), np.empty(3 * width)
        self.out_proj, self.heads = Linear(width, width), heads

    def forward(self, x):
        parts = jnp.split(x @ self.in_proj_weight.T + self.in_proj_bias, 3, -1)
        heads = [part.reshape(*x.shape[:2], self.heads, -1) for part in parts]
        return self.out_proj(jax.nn.dot_product_attention(*heads).reshape(x.shape))


class TransformerEncoderLayer(Module):
    def __init__(self, width, heads, hidden, dropout, batch_first):
        self.self_attn, self.linear1, self.linear2 = (
            _Attention(width, heads),
            Linear(width, hidden),
            Linear(hidden, width),
        )
        self.norm1, self.norm2 = BatchNorm2d(width, -1), BatchNorm2d(width, -1)

    def forward(self, x):
        x = self.norm1(x + self.self_attn(x))
        return self.norm2(x + self.linear2(relu(self.linear1(x))))


def max_pool2d(x, size, stride):
    return lax.reduce_window(x, -np.inf, lax.max, (1, size, size, 1), (1, stride, stride, 1), "VALID")


def avg_pool2d(x, size, stride):
    return lax.reduce_window(x, 0.0, lax.add, (1, size, size, 1), (1, stride, stride, 1), "VALID") / size**2


def cross_entropy(scores, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(scores), labels[:, None], 1).mean()


ReLU, Identity = functools.partial(_Apply, relu), Sequential
Flatten = functools.partial(_Apply, lambda x: x.transpose(0, 3, 1, 2).reshape(len(x), -1))


def MaxPool2d(size):
    return _Apply(lambda x: max_pool2d(x, size, size))


def AdaptiveAvgPool2d(size):
    return _Apply(lambda x: x.mean((1, 2), keepdims=True))


def SGD(parameters, lr, momentum):
    """An optimizer is the number of arrays that it keeps for each parameter, and its update."""
    return 1, lambda t, grad, p, velocity: (p - lr * (velocity := momentum * velocity + grad), velocity)


def Adam(parameters, lr):
    def update(t, grad, p, mean, square):
        mean, square = 0.9 * mean + 0.1 * grad, 0.999 * square + 0.001 * grad**2
        return p - lr * mean / (1 - 0.9**t) / (jnp.sqrt(square / (1 - 0.999**t)) + 1e-8), mean, square

    return 2, update


def trainer(loss_of, optimizer, model, input_grad):
    """The whole step is one compiled function, which updates the parameters and the state in place."""
    (slots, update), count = optimizer, jnp.zeros(())
    state = {name: (p, *(jnp.zeros_like(p) for _ in range(slots))) for name, p in model.named_parameters()}

    def loss(parameters, x, labels):
        model.load_state_dict(parameters)
        return loss_of(x, labels)

    @functools.partial(jax.jit, donate_argnums=0)
    def advance(state, t, x, labels):
        parameters = {name: arrays[0] for name, arrays in state.items()}
        value, (grads, *x_grad) = jax.value_and_grad(loss, (0, 1)[: 1 + input_grad])(parameters, x, labels)
        return {name: update(t + 1, grads[name], *arrays) for name, arrays in state.items()}, t + 1, value, x_grad

    def step(x, labels):
        nonlocal state, count
        state, count, value, _ = advance(state, count, x, labels)
        return value

    return step
