"""A traced model as the writer sees it: its steps, their ranges, and which can be folded into others."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ... import functions as F
from ...core.array import asarray, plain
from ...guards.arguments import sizes
from ...program.steps import Program, Step, Value, expanded, fill, needed
from ...support.types import Plain
from .convolution import POOLS

ops = F._ops
POOLINGS = F.max_pool2d, F.avg_pool2d, F.adaptive_avg_pool2d
WHOLE = {F.conv2d, F.conv1d, F.conv_transpose2d, F.batch_norm, F.layer_norm, F.leaky_relu, F.prelu, F.interpolate}
WHOLE |= {F.local_response_norm, F.stochastic_pool2d, F.lstm, F.gru, F.rnn, *POOLINGS}
LOWEST_EXPONENT = -87  # below this, exp underflows in float32


class Analysis:
    def __init__(self, program: Program, images: Plain) -> None:
        self.program = program
        self.constants: dict[Value, Any] = {}
        self.steps: list[Step] = []
        for step in needed(
            list(expanded(program.steps, lambda step: step.op in WHOLE)), program.outputs, effects=False
        ):
            if step.effects or step.name == "branch":
                raise ValueError(f"{step.name} {step.place}: the chip cannot draw, branch or keep statistics")
            if any(map(self.varies, step.inputs)):
                self.steps.append(step)
            else:
                step.run(self.constants)
        self.readers: dict[Value, list[Step | None]] = {y: [None] for y in program.outputs}
        for step in self.steps:
            for x in step.inputs:
                self.readers.setdefault(x, []).append(step)
        self.limits = self.calibrate(images)

    def varies(self, x: Any) -> bool:
        return isinstance(x, Value) and x.held is None and x not in self.constants

    def fixed(self, x: Any) -> Any:
        if self.varies(x):
            raise ValueError("its weights depend on the input")
        return None if x is None else np.asarray(plain(fill(x, self.constants)), float)

    def calibrate(self, images: Plain) -> dict[Value, tuple[float, float]]:
        limits: dict[Value, tuple[float, float]] = {}
        for image in images:
            arrays = self.constants | {self.program.inputs[0]: asarray(image[None])}
            for step in self.steps:
                step.run(arrays)
                if isinstance(step.op, ops.Softmax) and (top := arrays[step.inputs[0]].data.max()) < LOWEST_EXPONENT:
                    raise ValueError(
                        f"{step.name} {step.place}: the chip's softmax underflows when all logits are below "
                        f"{LOWEST_EXPONENT}, and one image's highest is {top:.4g}. End the model before it"
                    )
            for value in arrays.keys() - self.constants.keys():
                y, (low, high) = arrays[value].data, limits.get(value, (0, 0))
                limits[value] = np.minimum(low, y.min(initial=0)).item(), np.maximum(high, y.max(initial=0)).item()
        return limits

    def only_reader(self, step: Step) -> Step | None:
        readers = self.readers[step.outputs[0]]
        return readers[0] if len(readers) == 1 else None

    def affine(self, step: Step | None) -> tuple[Any, Any] | None:
        """The factor and the shift, if the step applies one of each to each channel."""
        if step is None or sum(map(self.varies, step.inputs)) != 1:
            return None
        if step.op is F.batch_norm and not (given := step.arguments())["training"]:
            mean, variance, weight, bias = (
                self.fixed(given[k]) for k in ("running_mean", "running_var", "weight", "bias")
            )
            factor = (1 if weight is None else weight) / np.sqrt(variance + given["eps"])
            return factor, (0 if bias is None else bias) - mean * factor
        shape = step.outputs[0].shape if step.outputs else ()
        if not isinstance(step.op, ops.Ufunc) or step.name not in ("add", "subtract", "multiply", "divide", "negative"):
            return (1, 0) if isinstance(step.op, ops.Copy) and step.outputs[0].dtype.kind == "f" else None
        if step.name == "negative":
            return -1, 0
        is_first = self.varies(step.args[0])
        other = np.broadcast_to(self.fixed(step.args[is_first]), shape).reshape(math.prod(shape[:2]), -1)
        if (
            np.ptp(other, axis=1).any()
            or step.args[not is_first].shape != shape
            or (step.name == "divide" and not is_first)
        ):
            return None
        c, sign = other[:, 0], 1 if is_first else -1
        return (
            (1 / c, 0)
            if step.name == "divide"
            else dict(add=(1, c), subtract=(sign, -sign * c), multiply=(c, 0))[step.name]
        )

    def slope(self, step: Step | None) -> float | None:
        """The slope below zero, if the step is a ReLU of some kind."""
        if step is not None and step.op in (F.leaky_relu, F.prelu):
            slopes = self.fixed([*step.arguments().values()][1])
            return None if np.ptp(slopes) else float(slopes.flat[0])
        return 0.0 if step is not None and isinstance(step.op, ops.Relu) else None

    def is_pointwise(self, step: Step | None) -> bool:
        if step is None or step.op is not F.conv2d or min(step.outputs[0].shape[2:]) < 4:
            return False
        given = step.arguments()
        return given["weight"].shape[2:] == (1, 1) and (given["groups"], *sizes("", "", given["stride"], 1)) == (
            1,
            1,
            1,
        )

    def kpu_pool(self, step: Step) -> int:
        """The number of the KPU's pooling that does this step, or 0."""
        if step.op is F.max_pool2d and len(step.outputs) == 1 and min(size := step.outputs[0].shape[2:]) >= 4:
            for side in (2, 4):
                tiles = tuple(n // side for n in step.inputs[0].shape[2:]) == size
                if tiles and window_of(step) == ((side,) * 2, (side,) * 2, (0, 0)):
                    return POOLS.index(("max", side, side))
        return 0


def window_of(step: Step) -> tuple[Any, Any, Any]:
    """A pooling's kernel, stride and leading padding."""
    given = step.arguments()
    if sizes("", "", given.get("dilation", 1), 1) != (1, 1):
        raise ValueError("the chip's pooling has no dilation")
    kernel = sizes("", "", given["kernel_size"], 1)
    stride = kernel if given["stride"] is None else sizes("", "", given["stride"], 1)
    if given["padding"] != "same":
        return kernel, stride, sizes("", "", 0 if given["padding"] == "valid" else given["padding"], 0)
    axes = zip(step.inputs[0].shape[2:], step.outputs[0].shape[2:], kernel, stride)
    return kernel, stride, tuple(max((m - 1) * s + k - n, 0) // 2 for n, m, k, s in axes)
