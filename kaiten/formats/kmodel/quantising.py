"""From real numbers to the chip's bytes."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ...support.interrupts import errstate
from ...support.types import Plain

FINE = 1024  # the KPU's batch norm counts in this many parts of an output step
LOWEST = -(1 << 35)
OVERSHOOT = 16  # how far outside 0 to 255 resampling may have put a pixel


class Scale(NamedTuple):
    """A byte `q` stands for `step * q + bias`. Each is one number, or one for each channel."""

    step: Any
    bias: Any

    @staticmethod
    def covering(low: float, high: float) -> Scale:
        """The finest scale for a range, widened to hold 0 exactly. A range of only 0 gets ReLU6's, so as to clamp."""
        low, high = min(low, 0), max(high, 0)
        step = (high - low or 6) / 255
        return Scale(step, -step * round(-low / step))

    @property
    def is_uniform(self) -> bool:
        return not (np.ptp(self.step) or np.ptp(self.bias))

    @property
    def zero(self) -> Any:
        with errstate(all="ignore"):
            return -np.divide(self.bias, self.step)

    def then(self, factor: Any, shift: Any) -> Scale:
        return Scale(self.step * factor, self.bias * factor + shift)


def given_scale(mean: Any, scale: Any, channels: int) -> Scale | None:
    """`(pixel - mean) * scale`, if either is given."""
    if mean is None and scale is None:
        return None
    means, steps = (np.ravel(usual if x is None else x).astype(float) for x, usual in ((mean, 0), (scale, 1)))
    for name, values in ("mean", means), ("scale", steps):
        if len(values) not in (1, channels):
            raise ValueError(f"{name} must be one number, or one for each of {channels} channels; got {len(values)}")
        if not np.isfinite(values).all() or (name == "scale" and not values.all()):
            raise ValueError(f"{name} must be finite{' and not 0' * (name == 'scale')}, got {values.tolist()}")
    return Scale(steps, -steps * means)


def _check_pixels(images: Plain, given: Scale) -> None:
    """Refuse images and a scale that cannot be about the same pixels, of 0 to 255."""
    ends = np.array([images.min((0, 2, 3)), images.max((0, 2, 3))], float)
    if images.dtype.kind in "iu":
        if ends.min() < 0 or ends.max() > 255:
            raise ValueError(
                f"calibration images of integers are raw pixels, from 0 to 255, but these run from {ends.min():g} to "
                f"{ends.max():g}. Give the model's own inputs as floats"
            )
        is_for_fractions = ends.max() > 2 and np.all((given.zero > 0) & (given.zero < 1) & (given.step >= 1))
    else:
        pixels = (ends - given.bias) / given.step
        if pixels.min() < -OVERSHOOT or pixels.max() > 255 + OVERSHOOT:
            raise ValueError(
                "calibration images of floats are the model's own inputs, (pixel - mean) * scale, so these stand for "
                f"pixels from {pixels.min():.4g} to {pixels.max():.4g} and not 0 to 255. Give raw pixels as uint8"
            )
        is_for_fractions = pixels.max() <= 2 and np.ptp(pixels) > 0.01
    if is_for_fractions:
        raise ValueError(
            "mean and scale seem to be for pixels from 0 to 1, and the chip's run from 0 to 255. "
            "Multiply the mean by 255, and divide the scale by 255"
        )


def pixel_scale(images: Plain, given: Scale | None) -> Scale:
    """What the model's input is for each raw pixel. `images` are raw if integers, and otherwise the model's inputs."""
    if given is not None or images.dtype.kind in "iu":
        _check_pixels(images, found := given or Scale(1.0, 0.0))
        return found
    if images.min() >= 0 and images.max() <= 1:
        return Scale(1 / 255, 0.0)
    # Otherwise the values must be seen to be pixels: raw, or stretched so that the lowest is 0 and the highest 255.
    low, high = images.min((0, 2, 3)).astype(float), images.max((0, 2, 3)).astype(float)
    for found in Scale(1.0, 0.0), Scale(np.ptp([low, high]) / 255, low.min()), Scale((high - low) / 255, low):
        with errstate(all="ignore"):
            pixels = (images[:64].transpose(0, 2, 3, 1) - found.bias) / found.step
        if (abs(pixels - pixels.round().clip(0, 255)) < 0.01).all() and len(np.unique(pixels.round())) > 2:
            return found
    raise ValueError(
        "the chip takes raw pixels, and the calibration images do not show how the model's input comes from those. "
        "Give mean= and scale=, for an input of (pixel - mean) * scale"
    )


def has_segment(leak: float) -> bool:
    """Whether the KPU's activation, whose slopes count in 1024ths, comes within 3% of this slope below zero."""
    return 0 <= leak <= 1 and abs(round(FINE * leak) - FINE * leak) <= 0.03 * FINE * leak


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
    mul, add = np.round(factors * 2**shifts), np.round(FINE * (bias / y.step + zero))
    for what, values, bits in ("weights", mul, 24), ("a bias", add, 32):
        if not abs(values[worst := np.argmax(abs(values))]) < 1 << (bits - 1):
            raise ValueError(
                f"filter {worst} has {what} too large for the KPU's {bits} bits, beside the layer's output range of "
                f"{255 * y.step:.3g}. If that channel is dead, set its weights and bias to 0"
            )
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
        mul=mul.astype(np.int64),
        add=add.astype(np.int64),
    )
