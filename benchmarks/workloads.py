"""The workloads.

Each takes a framework and a multiplier for its batch (or its length), and returns a function that makes one step.
"""

import functools
import itertools
import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Workload(NamedTuple):
    build: Callable
    multiply_adds: float  # in the matrix products and convolutions of one forward pass
    images: bool  # whether channels-last memory applies
    core: bool  # whether it counts towards the geometric mean


WORKLOADS = {}


def workload(name, multiply_adds=0, images=False, core=True):
    def register(build):
        WORKLOADS[name] = Workload(build, multiply_adds, images, core)
        return build

    return register


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def training_step(lib, model, x, classes, make_optimizer, input_grad=False):
    """Forward, backward and update, from weights that depend only on their names."""
    weights = {
        name: lib.array(normal(*w.shape, seed=zlib.crc32(name.encode())) * (np.prod(w.shape[1:]) ** -0.5).astype("f"))
        if w.ndim > 1
        else lib.array(np.full(tuple(w.shape), name.endswith("weight"), np.float32))
        for name, w in model.named_parameters()
    }
    model.load_state_dict(weights, strict=False)
    model = lib.place(model)
    optimizer = make_optimizer(model.parameters())
    labels = lib.array(np.random.default_rng(1).integers(classes, size=len(x)))
    x = lib.array(x, input_grad)
    train = lib.trainer(lambda x, labels: lib.F.cross_entropy(model(x), labels), optimizer)

    def step():
        x.grad = None
        return train(x, labels).item()

    return step


def adam(lib):
    # The same batch comes at every step. A low rate keeps the loss, and so the gradients, from sinking to nothing.
    return lambda parameters: lib.optimizers.Adam(parameters, lr=1e-5)


def momentum(lib):
    return lambda parameters: lib.optimizers.SGD(parameters, lr=1e-4, momentum=0.9)


@workload("tiny ops")
def tiny_ops(lib, scale):
    w, x = (lib.array(normal(16, seed=seed) / 2, requires_grad=True) for seed in (0, 1))

    def step():
        w.grad = x.grad = None
        y = x
        for _ in range(round(300 * scale)):
            y = lib.math.tanh(y * w + x)
        loss = y.sum()
        loss.backward()
        return loss.item() + w.grad[0].item()

    return step


@workload("small MLP", 32 * (64 * 128 + 128 * 10))
def small_mlp(lib, scale):
    model = lib.nn.Sequential(lib.nn.Linear(64, 128), lib.nn.ReLU(), lib.nn.Linear(128, 10))
    return training_step(lib, model, normal(round(32 * scale), 64), 10, adam(lib))


@workload("MLP", 128 * 512 * (784 + 512 + 10))
def mlp(lib, scale):
    nn = lib.nn
    model = nn.Sequential(nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 10))
    return training_step(lib, model, normal(round(128 * scale), 784), 10, adam(lib))


@workload("LeNet", 64 * (24**2 * 20 * 25 + 8**2 * 50 * 500 + 800 * 500 + 500 * 10), images=True)
def lenet(lib, scale):
    nn = lib.nn
    model = nn.Sequential(
        *(nn.Conv2d(1, 20, 5), nn.MaxPool2d(2), nn.Conv2d(20, 50, 5), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(800, 500), nn.ReLU(), nn.Linear(500, 10)),
    )
    return training_step(lib, model, normal(round(64 * scale), 1, 28, 28), 10, momentum(lib))


def residual(lib, body, shortcut, activation):
    class Residual(lib.nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.shortcut = body, shortcut

        def forward(self, x):
            return activation(self.body(x) + self.shortcut(x))

    return Residual()


def convolution(lib, before, after, size, stride=1, groups=1):
    return lib.nn.Conv2d(before, after, size, stride, size // 2, groups=groups, bias=False), lib.nn.BatchNorm2d(after)


def classifier(lib, channels):
    return lib.nn.AdaptiveAvgPool2d(1), lib.nn.Flatten(), lib.nn.Linear(channels, 10)


@workload("ResNet-20", 64 * 32**2 * 16 * (27 + 17 * 144 + 2 * 8), images=True)
def resnet20(lib, scale):
    nn, blocks = lib.nn, []
    widths = [16] * 4 + [32] * 3 + [64] * 3
    for before, after in itertools.pairwise(widths):
        stride = after // before
        body = nn.Sequential(*convolution(lib, before, after, 3, stride), nn.ReLU(), *convolution(lib, after, after, 3))
        shortcut = nn.Sequential(*convolution(lib, before, after, 1, stride)) if stride > 1 else nn.Identity()
        blocks.append(residual(lib, body, shortcut, lib.F.relu))
    model = nn.Sequential(*convolution(lib, 3, 16, 3), nn.ReLU(), *blocks, *classifier(lib, 64))
    return training_step(lib, model, normal(round(64 * scale), 3, 32, 32), 10, momentum(lib))


@workload("MobileNet block", 16 * 56**2 * 64 * (9 + 64), images=True)
def mobilenet_block(lib, scale):
    nn = lib.nn
    model = nn.Sequential(
        *(*convolution(lib, 64, 64, 3, groups=64), nn.ReLU()),
        *(*convolution(lib, 64, 64, 1), nn.ReLU()),
        *classifier(lib, 64),
    )
    # Its input needs a gradient, as it would inside a network.
    return training_step(lib, model, normal(round(16 * scale), 64, 56, 56), 10, momentum(lib), input_grad=True)


def sequence_classifier(lib, body, summarise):
    class Classifier(lib.nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.head = body, lib.nn.Linear(128, 10)

        def forward(self, x):
            return self.head(summarise(self.body(x)))

    return Classifier()


@workload("LSTM", 32 * 32 * 512 * (128 + 128))
def lstm(lib, scale):
    model = sequence_classifier(lib, lib.nn.LSTM(128, 128, batch_first=True), lambda result: result[0][:, -1])
    return training_step(lib, model, normal(round(32 * scale), 32, 128), 10, adam(lib))


@workload("transformer", 2 * 16 * 64 * 128 * (4 * 128 + 2 * 64 + 2 * 512))
def transformer(lib, scale):
    layers = [lib.nn.TransformerEncoderLayer(128, 4, 512, dropout=0, batch_first=True) for _ in range(2)]
    model = sequence_classifier(lib, lib.nn.Sequential(*layers), lambda y: y.mean(1))
    return training_step(lib, model, normal(round(16 * scale), 64, 128), 10, adam(lib))


def pooling(lib, batch, channels):
    x = lib.array(normal(batch, channels, 56, 56), requires_grad=True)
    arriving = lib.array(normal(batch, channels, 27, 27, seed=1))

    pools = [lib.compile(lambda x, pool=pool: pool(x, 3, 2)) for pool in (lib.F.max_pool2d, lib.F.avg_pool2d)]

    def step():
        corners = 0.0
        for pool in pools:
            x.grad = None
            y = pool(x)
            y.backward(arriving)
            corners += y[-1, -1].sum().item() + abs(x.grad[-1, -1]).sum().item()
        return corners

    return step


workload("pooling", images=True)(lambda lib, scale: pooling(lib, round(32 * scale), 64))
workload("pooling, 21 channels", images=True, core=False)(lambda lib, scale: pooling(lib, round(32 * scale), 21))


def cnn(lib, scale, first, second):
    nn = lib.nn
    model = nn.Sequential(
        *(nn.Conv2d(1, first, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(first, second, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(second * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10)),
    )
    return training_step(lib, model, normal(round(64 * scale), 1, 28, 28), 10, adam(lib))


for first, second in [(32, 64), (23, 41)]:
    work = 64 * (28**2 * 9 * first + 14**2 * 9 * first * second + 49 * second * 128)
    build = functools.partial(cnn, first=first, second=second)
    workload(f"CNN, {first} and {second} filters", work, images=True, core=False)(build)
