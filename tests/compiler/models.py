"""Seeded random models, large enough for the kernels."""

import numpy as np

import kaiten as kt
import kaiten.functions as F
from kaiten import nn
from kaiten.compiler.launching import Launches

CLASSES = 5


class Residual(nn.Module):
    def __init__(self, body, shortcut, join):
        self.body, self.shortcut, self.join = body, shortcut, join

    def forward(self, x):
        return self.join(self.body(x), self.shortcut(x))


class Apply(nn.Module):
    def __init__(self, function):
        self.function = function

    def forward(self, x):
        return self.function(x)


def _activation(pick):
    return pick([nn.ReLU, nn.ReLU, nn.ReLU6, nn.Tanh, nn.GELU, nn.LeakyReLU, nn.PReLU, nn.Sigmoid, nn.Identity])()


def _images(pick):
    shape = pick([1, 3, 8]), pick([12, 15, 24]), pick([12, 17, 24])
    layers, channels = [], shape[0]

    def convolution(before, after):
        size, groups = pick([1, 3, 3, 5]), before if before == after and pick([0, 0, 1]) else 1
        conv = nn.Conv2d(before, after, size, padding=size // 2, groups=groups, bias=pick([True, False]))
        return nn.Sequential(conv, pick([nn.BatchNorm2d, nn.Identity])(after))

    for _ in range(pick([1, 2, 3])):
        before, channels = channels, pick([8, 16, 21, 32])
        body = convolution(before, channels)
        if join := pick([None, np.add, F.Eltwise("sum"), F.Eltwise("max")]):
            body = Residual(body, nn.Identity() if before == channels else convolution(before, channels), join)
        after = nn.MaxPool2d(2, ceil_mode=True), nn.AvgPool2d(3, 2, 1), nn.Dropout2d(0.2), nn.Identity()
        layers += body, _activation(pick), pick(after)
    return shape, [*layers, nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(4 * channels, CLASSES)]


def _rows(pick):
    layers, shape = [], (width := pick([400, 512]),)
    for _ in range(pick([1, 2, 3])):
        before, width = width, pick([64, 130, 200])
        norm = pick([nn.BatchNorm1d, nn.LayerNorm, nn.Identity])(width)
        layers += nn.Linear(before, width), norm, _activation(pick), nn.Dropout(pick([0, 0.3]))
    return shape, [*layers, nn.Linear(width, CLASSES)]


def _sequences(pick):
    if kind := pick([nn.LSTM, nn.GRU, nn.RNN, None, None]):
        layers = kind(32, 32, pick([1, 2]), batch_first=True), Apply(lambda result: result[0][:, -1])
    else:
        encoder = nn.TransformerEncoderLayer(32, 4, 64, dropout=pick([0, 0.1]), batch_first=True)
        layers = encoder, Apply(lambda y: y.mean(1))
    return (pick([7, 20]),), [nn.Embedding(50, 32), *layers, nn.Linear(32, CLASSES)]


def random_model(seed):
    """A classifier, and a function that gives the inputs and the labels of a step."""
    rng = np.random.default_rng(seed)
    kt.seed(seed)
    family = [_images, _images, _rows, _sequences][seed % 4]
    shape, layers = family(lambda choices: choices[rng.integers(len(choices))])

    def batch(step, size=24):
        rng = np.random.default_rng(step)
        x = rng.integers(50, size=(size, *shape)) if family is _sequences else rng.standard_normal((size, *shape), "f")
        return x, rng.integers(CLASSES, size=size)

    return nn.Sequential(*layers), batch


def launches_of(fast):
    parts = [
        part
        for variants in fast._recordings.values()
        for _, replay in variants
        for part in (replay and replay.parts) or ()
    ]
    return [part for part in (getattr(part, "launches", part) for part in parts) if isinstance(part, Launches)]
