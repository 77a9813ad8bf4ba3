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
    images: bool  # whether channels-last memory applies
    large: bool  # whether its time goes into arithmetic, and not into Python
    size: int  # 1 or 2 for the two sets of nine, each of which has a geometric mean; 0 for the others


WORKLOADS = {}


def workload(name, first, second, images=False, large=True, averaged=True):
    """Register a model at two sizes, each given by the arguments that follow the multiplier."""

    def register(build):
        for size, (label, arguments) in enumerate([(name, first), (f"{name}, size 2", second)], 1):
            WORKLOADS[label] = Workload(functools.partial(build, **arguments), images, large, size * averaged)
        return build

    return register


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def training_step(lib, model, x, classes, make_optimizer, input_grad=False, label_axes=1):
    """A step towards random labels."""
    labels = np.random.default_rng(1).integers(classes, size=x.shape[:label_axes]).ravel()
    return fitting_step(lib, model, x, labels, lib.F.cross_entropy, make_optimizer, input_grad)


def fitting_step(lib, model, x, target, loss, make_optimizer, input_grad=False):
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
    target, x = lib.array(target), lib.array(x, input_grad)
    train = lib.trainer(lambda x, target: loss(model(x), target), optimizer, model)

    def step():
        lib.forget_gradient(x)
        return train(x, target).item()

    return step


def adam(lib):
    # The same batch comes at every step. A low rate keeps the loss, and so the gradients, from sinking to nothing.
    return lambda parameters: lib.optimizers.Adam(parameters, lr=1e-5)


def momentum(lib):
    return lambda parameters: lib.optimizers.SGD(parameters, lr=1e-4, momentum=0.9)


@workload("tiny ops", dict(width=16, rounds=300), dict(width=50, rounds=200), large=False)
def tiny_ops(lib, scale, width, rounds):
    w, x = (lib.array(normal(width, seed=seed) / 2, requires_grad=True) for seed in (0, 1))

    def step():
        w.grad = x.grad = None
        y = x
        for _ in range(round(rounds * scale)):
            y = lib.math.tanh(y * w + x)
        loss = y.sum()
        loss.backward()
        return loss.item() + w.grad[0].item()

    return step


@workload("MLP", dict(batch=128, widths=(784, 512, 512, 10)), dict(batch=100, widths=(600, 400, 400, 10)))
@workload("small MLP", dict(batch=32, widths=(64, 128, 10)), dict(batch=20, widths=(50, 100, 7)), large=False)
def mlp(lib, scale, batch, widths):
    layers = [layer for pair in itertools.pairwise(widths) for layer in (lib.nn.Linear(*pair), lib.nn.ReLU())]
    model = lib.nn.Sequential(*layers[:-1])
    return training_step(lib, model, normal(round(batch * scale), widths[0]), widths[-1], adam(lib))


@workload("LeNet", dict(batch=64, widths=(20, 50, 500)), dict(batch=100, widths=(12, 36, 300)), images=True)
def lenet(lib, scale, batch, widths):
    nn, (first, second, hidden) = lib.nn, widths
    model = nn.Sequential(
        *(nn.Conv2d(1, first, 5), nn.MaxPool2d(2), nn.Conv2d(first, second, 5), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(16 * second, hidden), nn.ReLU(), nn.Linear(hidden, 10)),
    )
    return training_step(lib, model, normal(round(batch * scale), 1, 28, 28), 10, momentum(lib))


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


@workload("ResNet-20", dict(batch=64, width=16, side=32), dict(batch=40, width=24, side=28), images=True)
def resnet20(lib, scale, batch, width, side):
    nn, blocks = lib.nn, []
    widths = [width] * 4 + [2 * width] * 3 + [4 * width] * 3
    for before, after in itertools.pairwise(widths):
        stride = after // before
        body = nn.Sequential(*convolution(lib, before, after, 3, stride), nn.ReLU(), *convolution(lib, after, after, 3))
        shortcut = nn.Sequential(*convolution(lib, before, after, 1, stride)) if stride > 1 else nn.Identity()
        blocks.append(residual(lib, body, shortcut, lib.F.relu))
    model = nn.Sequential(*convolution(lib, 3, width, 3), nn.ReLU(), *blocks, *classifier(lib, 4 * width))
    return training_step(lib, model, normal(round(batch * scale), 3, side, side), 10, momentum(lib))


@workload("MobileNet block", dict(batch=16, width=64, side=56), dict(batch=24, width=88, side=30), images=True)
def mobilenet_block(lib, scale, batch, width, side):
    nn = lib.nn
    model = nn.Sequential(
        *(*convolution(lib, width, width, 3, groups=width), nn.ReLU()),
        *(*convolution(lib, width, width, 1), nn.ReLU()),
        *classifier(lib, width),
    )
    # Its input needs a gradient, as it would inside a network.
    return training_step(
        lib, model, normal(round(batch * scale), width, side, side), 10, momentum(lib), input_grad=True
    )


def sequence_model(lib, body, summarise, head):
    class Model(lib.nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.head = body, head

        def forward(self, x):
            return self.head(summarise(self.body(x)))

    return Model()


@workload("LSTM", dict(batch=32, length=32, width=128, words=0), dict(batch=24, length=40, width=96, words=200))
def lstm(lib, scale, batch, length, width, words):
    """With `words`, it starts from an embedding and has a loss at each step."""
    nn, shape = lib.nn, (round(batch * scale), length)
    body = nn.LSTM(width, width, batch_first=True)
    if not words:
        model = sequence_model(lib, body, lambda result: result[0][:, -1], nn.Linear(width, 10))
        return training_step(lib, model, normal(*shape, width), 10, adam(lib))
    body = nn.Sequential(nn.Embedding(words, width), body)
    model = sequence_model(lib, body, lambda result: result[0].reshape(-1, width), nn.Linear(width, words))
    return training_step(
        lib, model, np.random.default_rng(0).integers(words, size=shape), words, adam(lib), label_axes=2
    )


@workload("transformer", dict(batch=16, length=64, width=128), dict(batch=12, length=48, width=96))
def transformer(lib, scale, batch, length, width):
    layers = [lib.nn.TransformerEncoderLayer(width, 4, 4 * width, dropout=0, batch_first=True) for _ in range(2)]
    model = sequence_model(lib, lib.nn.Sequential(*layers), lambda y: y.mean(1), lib.nn.Linear(width, 10))
    return training_step(lib, model, normal(round(batch * scale), length, width), 10, adam(lib))


@workload("pooling", dict(batch=32, channels=64, side=56), dict(batch=48, channels=21, side=47), images=True)
def pooling(lib, scale, batch, channels, side):
    x = lib.array(normal(round(batch * scale), channels, side, side), requires_grad=True)
    arriving = lib.array(normal(len(x), channels, (side - 1) // 2, (side - 1) // 2, seed=1))
    pools = [lib.both_ways(lambda x, pool=pool: pool(x, 3, 2)) for pool in (lib.F.max_pool2d, lib.F.avg_pool2d)]

    def step():
        return sum(
            abs(a[-1, 0, 0, 0].item()) + abs(a[-1, -1, -1, -1].item()) for pool in pools for a in pool(x, arriving)
        )

    return step


@workload(
    "3-D CNN",
    dict(batch=4, width=16, shape=(1, 32, 32, 32)),
    dict(batch=6, width=12, shape=(3, 12, 28, 36)),
    images=True,
    averaged=False,
)
def cnn3d(lib, scale, batch, width, shape):
    nn, layers = lib.nn, []
    for before, after in itertools.pairwise([shape[0], width, 2 * width, 4 * width]):
        layers += nn.Conv3d(before, after, 3, padding=1, bias=False), nn.BatchNorm3d(after), nn.ReLU(), nn.MaxPool3d(2)
    model = nn.Sequential(*layers[:-1], nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(4 * width, 10))
    return training_step(lib, model, normal(round(batch * scale), *shape), 10, momentum(lib))


@workload(
    "image decoder",
    dict(batch=32, width=32, side=4, colours=3),
    dict(batch=20, width=24, side=7, colours=1),
    images=True,
    averaged=False,
)
def image_decoder(lib, scale, batch, width, side, colours):
    """A code of 64 numbers becomes a small image, which is doubled in size three times."""
    nn, batch = lib.nn, round(batch * scale)
    layers = [nn.ConvTranspose2d(64, 4 * width, side)]
    for before, after in itertools.pairwise([4 * width, 2 * width, width, colours]):
        layers += nn.BatchNorm2d(before), nn.ReLU(), nn.ConvTranspose2d(before, after, 4, 2, 1)
    codes, pictures = normal(batch, 64, 1, 1), np.tanh(normal(batch, colours, 8 * side, 8 * side, seed=1))
    # The codes need a gradient, as they would after an encoder.
    model = nn.Sequential(*layers, nn.Tanh())
    return fitting_step(lib, model, codes, pictures, lib.F.mse_loss, adam(lib), input_grad=True)


@workload(
    "text decoder",
    dict(batch=16, length=32, source=48, width=128, words=500),
    dict(batch=12, length=40, source=28, width=96, words=300),
    averaged=False,
)
def text_decoder(lib, scale, batch, length, source, width, words):
    """Each token attends to those before it, and to an encoder's `source` outputs."""
    nn, batch = lib.nn, round(batch * scale)
    memory = lib.array(normal(batch, source, width))
    mask = lib.array(np.triu(np.full((length, length), -np.inf, np.float32), 1))

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            layer = nn.TransformerDecoderLayer(width, 4, 4 * width, dropout=0, batch_first=True)
            self.embedding, self.body = nn.Embedding(words, width), nn.TransformerDecoder(layer, 2)
            self.head = nn.Linear(width, words)

        def forward(self, x):
            return self.head(self.body(self.embedding(x), memory, mask, tgt_is_causal=True)).reshape(-1, words)

    tokens = np.random.default_rng(0).integers(words, size=(batch, length))
    return training_step(lib, Model(), tokens, words, adam(lib), label_axes=2)


def cnn(lib, scale, first, second):
    nn = lib.nn
    model = nn.Sequential(
        *(nn.Conv2d(1, first, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(first, second, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(second * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10)),
    )
    return training_step(lib, model, normal(round(64 * scale), 1, 28, 28), 10, adam(lib))


for first, second in [(32, 64), (24, 40)]:
    build = functools.partial(cnn, first=first, second=second)
    WORKLOADS[f"CNN, {first} and {second} filters"] = Workload(build, images=True, large=True, size=0)
