"""From real numbers to the chip's bytes."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ...core.types import Plain

FINE = 1024  # the KPU's batch norm counts in this many parts of an output step
LOWEST = -(1 << 35)


class Scale(NamedTuple):
    """A byte `q` stands for `step * q + bias`. Each is one number, or one for each channel."""

    step: Any
    bias: Any

    @staticmethod
    def covering(low: float, high: float) -> Scale:
        """The finest scale for a range, widened to hold 0 exactly."""
        low, high = min(low, 0), max(high, 0)
        step = (high - low) / 255 or 1.0
        return Scale(step, -step * round(-low / step))

    @property
    def is_uniform(self) -> bool:
        return not (np.ptp(self.step) or np.ptp(self.bias))

    @property
    def zero(self) -> Any:
        with np.errstate(all="ignore"):
            return -np.divide(self.bias, self.step)

    def then(self, factor: Any, shift: Any) -> Scale:
        return Scale(self.step * factor, self.bias * factor + shift)


def pixel_scale(images: Plain, mean: Any, scale: Any) -> Scale:
    """What the model's input is for each raw pixel."""
    if mean is not None or scale is not None:
        step = np.ravel(1.0 if scale is None else scale).astype(float)
        found = Scale(step, -step * np.ravel(0.0 if mean is None else mean))
        if len(found.bias) not in (1, images.shape[1]) or not step.all():
            raise ValueError("mean and scale must each be one number, or one for each channel, and scale not 0")
        return found
    if images.dtype == np.uint8:
        return Scale(1.0, 0.0)
    if images.min() >= 0 and images.max() <= 1:
        return Scale(1 / 255, 0.0)
    # Otherwise the values must be seen to be pixels: raw, or stretched so that the lowest is 0 and the highest 255.
    low, high = images.min((0, 2, 3)).astype(float), images.max((0, 2, 3)).astype(float)
    for found in Scale(1.0, 0.0), Scale(np.ptp([low, high]) / 255, low.min()), Scale((high - low) / 255, low):
        with np.errstate(all="ignore"):
            pixels = (images[:64].transpose(0, 2, 3, 1) - found.bias) / found.step
        if (abs(pixels - pixels.round().clip(0, 255)) < 0.01).all() and len(np.unique(pixels.round())) > 2:
            return found
    raise ValueError(
        "the chip takes raw pixels, and the calibration images do not show how the model's input comes from those. "
        "Give mean= and scale=, for an input of (pixel - mean) * scale"
    )


def registers(weight: Plain, bias: Plain, x: Scale, padding: int, y: Scale, leak: float | None) -> dict[str, Any]:
    """The fields of a convolution from bytes of scale `x`, with the byte `padding` around them, to those of scale `y`.

    `weight` is (filters, channels or 1, k, k). ReLU and ReLU6 need no segment: the range of `y` and the clamp do it.
    """
    along = (-1, 1, 1, 1) if weight.shape[1] == 1 and np.size(x.bias) > 1 else (1, -1, 1, 1)
    bias = bias + (weight * np.reshape(x.bias + x.step * padding, along)).sum((1, 2, 3))
    weight = weight * np.reshape(x.step, along)  # now it applies to `byte - padding`
    steps = np.abs(weight).max((1, 2, 3)) / 127
    factors, zero = FINE * steps / y.step, round(float(y.zero))
    shifts = np.floor(np.log2(((1 << 21) - 1) / np.maximum(factors, 1e-9))).clip(0, 15)
    segments = [(0, FINE, 20, 0)]
    if leak is not None:
        slope = round(FINE * leak)
        segments = [(round(FINE * zero - (zero << 20) / slope), slope, 20, 0), (FINE * zero, FINE, 20, zero)]
    unused = [(-LOWEST - 16 + i, 0, 0, 0) for i in range(15 - len(segments))]
    return dict(
        zip(("start", "slope", "step", "base"), np.transpose([(LOWEST, 0, 0, 0), *segments, *unused])),
        weights=(np.round(weight / np.where(steps, steps, 1)[:, None, None, None]) + 128).astype(np.uint8),
        **dict(pad_value=padding, shr_x=15, shr_w=15, arg_x=-128 << 15, arg_w=-padding << 15),
        arg_add=128 * padding * weight[0, 0].size,
        shift=shifts.astype(np.int64),
        mul=np.round(factors * 2**shifts).clip(0, 1 << 40).astype(np.int64),
        add=np.round(FINE * (bias / y.step + zero)).clip(-(1 << 40), 1 << 40).astype(np.int64),
    )
