"""Turns each step of a model into records."""

from __future__ import annotations

import dataclasses
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ... import functions as F
from ...guards.arguments import sizes
from ...program.steps import Program, Step, Value
from ...support import trees
from ...support.types import Plain, Shape
from .. import files
from . import records
from .analysis import POOLINGS, Analysis, ops, window_of
from .building import Block, Builder, Bytes, Tensor, kpu_block
from .convolution import POOLS
from .quantising import Scale, has_segment


class Lowering(Analysis):
    def __init__(self, program: Program, images: Plain) -> None:
        super().__init__(program, images)
        self.b = Builder()
        self.tensors: dict[Value, Tensor] = {}
        self.put_off: dict[Value, Tensor] = {}  # a strided depthwise result, as it is before the stride

    def run(self, pixels: Callable[[], Scale], given: Scale | None) -> bytes:
        """The file. Its input has the scale `pixels()` if that goes to the KPU, and `given` if to a dense layer."""
        (x,) = self.program.inputs
        first = self.tensors[x] = Tensor(x.shape[1:], self.limits[x])
        if any(step.op is F.conv2d for step in self.steps) and len(x.shape) == 4:
            with files.blaming("the input"):
                first.quantised, first.scale = Bytes(kpu=kpu_block(first.shape)), pixels()
        else:
            first.floats = Block("main", 4 * first.size)
            first.pending = given and Scale(*_by_element(given, first.shape))
        for step in self.steps:
            if step.outputs[0] not in self.tensors:  # or else an earlier layer took it in
                self.b.layer = f"{step.name} {step.place}"
                with files.blaming(self.b.layer):
                    if any(y.shape[:1] != (1,) or y.dtype.kind != "f" or len(step.outputs) > 1 for y in step.outputs):
                        raise ValueError("the chip has no such operation, which would have to keep one batch of floats")
                    if not np.isfinite(self.limits[step.outputs[0]]).all():
                        raise ValueError("its result is not finite on the calibration images")
                    self.convert(step)
        if not (outputs := trees.leaves(self.program.result)) or not all(map(self.varies, outputs)):
            raise ValueError("each output must be an array that depends on the input")
        return self.b.finish([self.tensors[y] for y in outputs])

    def result(self, step: Step, **forms: Any) -> Tensor:
        y = step.outputs[0]
        self.tensors[y] = tensor = Tensor(y.shape[1:], self.limits[y], **forms)
        return tensor

    def take_affine(self, step: Step, weight: Plain, bias: Any) -> tuple[Step, Plain, Plain]:
        """Fold what follows `step` into its weights. Returns the last step taken in."""
        bias = np.zeros(len(weight)) if bias is None else bias
        while (found := self.affine(reader := self.only_reader(step))) and reader:
            weight, bias = (weight.T * found[0]).T, bias * found[0] + found[1]
            step = self.skip(step, reader)
        return step, weight, bias

    def skip(self, step: Step, reader: Step) -> Step:
        self.tensors[step.outputs[0]] = Tensor((), (0, 0))  # it is never made
        return reader

    def convert(self, step: Step) -> None:
        b, op = self.b, step.op
        xs = [self.tensors[x] for x in step.inputs if self.varies(x)]
        x, shape = xs[0], step.outputs[0].shape[1:]
        if op is F.conv2d:
            self.convolution(step, x)
        elif isinstance(op, ops.Linear | ops.MatMul) and len(x.shape) == 1:
            self.dense(step, x, self.fixed(step.args[1]).T if isinstance(op, ops.MatMul) else self.fixed(step.args[1]))
        elif isinstance(op, ops.Copy | ops.Reshape):
            if isinstance(op, ops.Copy) or shape == x.shape:
                self.tensors[step.outputs[0]] = x
            else:
                self.result(step, floats=x.floats or b.floats(x), pending=x.pending)
        elif found := self.affine(step):
            if x.quantised is None and not b.records:  # the file has to start with a dense layer, which takes this in
                pending = (x.pending or Scale(1, 0)).then(*_by_element(found, shape))
                self.result(step, floats=x.floats, pending=pending)
            else:
                b.make_quantised(x)
                self.result(step, quantised=x.quantised, scale=x.scale.then(*found))
        elif self.slope(step) is not None or isinstance(op, ops.Bnll | ops.Gelu) or step.name == "tanh":
            self.activation(step, x)
        elif op is F.prelu:
            raise ValueError("the chip needs one slope for all channels, and this PReLU has one for each")
        elif isinstance(op, ops.Sigmoid) or (isinstance(op, ops.Softmax) and (1, *shape)[op.axis] == x.size):
            kind = records.Logistic if isinstance(op, ops.Sigmoid) else records.Softmax
            self.result(step, floats=b.add(kind, 4 * x.size, source=b.floats(x), n=x.size))
        elif op in POOLINGS or (isinstance(op, ops.Mean) and op.axes == (2, 3)):
            self.pooling(step, x)
        elif step.name in ("add", "subtract", "Eltwise(sum)") and [t.shape for t in xs] == [shape] * len(step.args):
            coeffs = (1, -1) if step.name == "subtract" else getattr(op, "coeffs", ()) or [1] * len(xs)
            terms = [t if c == 1 else self.scaled(t, c) for t, c in zip(xs, coeffs)]
            total = b.floats(terms[0])
            for term in terms[1:]:
                total = b.add(records.Add, 4 * x.size, a=total, b=b.floats(term), n=x.size)
            self.result(step, floats=total)
        elif isinstance(op, ops.Concatenate) and op.axis == 1 and len(xs) == len(step.args):
            parts = [b.floats(part) for part in xs]
            self.result(step, floats=b.add(records.Concat, 4 * math.prod(shape), count=len(parts), parts=parts))
        elif isinstance(op, ops.Transpose) and op.axes == (0, 2, 3, 1):
            self.result(
                step, floats=b.add(records.Flatten, 4 * x.size, source=b.floats(x), **dict(zip("chw", x.shape)))
            )
        elif op is F.interpolate and step.arguments()["mode"] == "nearest" and len(shape) == 3:
            if (factors := step.arguments()["scale_factor"]) is not None and np.any(np.mod(factors, 1)):
                raise ValueError("the chip resizes by whole factors, or to a size")
            fields = dict(zip("chw", x.shape), oh=shape[1], ow=shape[2], align_corners=0, source=b.in_main(x))
            self.result(
                step, quantised=Bytes(b.add(records.QuantisedResize, math.prod(shape), **fields)), scale=x.scale
            )
        else:
            raise ValueError("the chip has no such operation, for these shapes and settings")

    def scaled(self, x: Tensor, factor: float) -> Tensor:
        self.b.in_main(x)
        return dataclasses.replace(x, floats=None, scale=x.scale.then(factor, 0))

    def convolution(self, step: Step, x: Tensor) -> None:
        given = step.arguments()
        weight, groups, strides = self.fixed(given["weight"]), given["groups"], sizes("", "", given["stride"], 1)
        side, padding = (
            weight.shape[2],
            {"same": weight.shape[2] // 2, "valid": 0}.get(str(given["padding"]), given["padding"]),
        )
        if weight.shape[2:] not in ((1, 1), (3, 3)) or (side > 1 and sizes("", "", given["dilation"], 1) != (1, 1)):
            found = f"{side}×{weight.shape[3]} with dilation {given['dilation']}"
            raise ValueError(f"the KPU has 1×1 and 3×3 kernels and no dilation, and this is {found}")
        if sizes("", "", padding, 0) != (side // 2,) * 2 or len(x.shape) != 3:
            raise ValueError(
                f"the KPU always pads a {side}×{side} kernel by {side // 2}, and this has padding {padding}"
            )
        if groups > 1 and not groups == x.shape[0] == len(weight):
            raise ValueError(
                f"the KPU has dense and depthwise convolutions with one filter a channel, but not {groups} groups"
            )
        if x.shape[1:] == (1, 1) and groups == 1:
            return self.dense(step, x, weight[:, :, side // 2, side // 2])
        if (whole := self.put_off.get(given["x"])) is not None:
            x, strides = whole, (2, 2)
        last, weight, bias = self.take_affine(step, weight, self.fixed(given["bias"]))
        leak = self.slope(reader := self.only_reader(last))
        if reader and leak is not None and has_segment(leak):  # any other slope goes through a table
            last = self.skip(last, reader)
        else:
            leak = None

        pool, rest = 0, strides  # `rest` is the stride that is left for the CPU
        if groups == 1 and min(x.shape[1:]) >= 8 and strides == (2, 2) and not any(n % 2 for n in x.shape[1:]):
            pool, rest = POOLS.index(("top left", 2, 2)), (1, 1)
        elif (
            groups == 1 and strides == (1, 1) and (reader := self.only_reader(last)) and (pool := self.kpu_pool(reader))
        ):
            last = self.skip(last, reader)
        low, high = self.limits[last.outputs[0]]
        scale = Scale.covering(low, max(high, -1.01 * low) if leak else high)  # real files keep a base below 128
        x, pad_value = self.paddable(x, side)
        made = self.b.convolve(x, weight, bias, groups > 1, pad_value, scale, leak or None, pool)
        y = self.result(last, quantised=made, scale=scale)
        if rest != (1, 1):
            before = dataclasses.replace(y, shape=(len(weight), *x.shape[1:]))
            if rest == (2, 2) and self.is_pointwise(self.only_reader(last)):
                self.put_off[last.outputs[0]] = before
            else:
                fields = _pool_fields(before, y.shape, (1, 1), rest, (0, 0))
                y.quantised = Bytes(
                    self.b.add(records.QuantisedMaxPool, y.size, source=self.b.in_main(before), **fields)
                )

    def paddable(self, x: Tensor, side: int) -> tuple[Tensor, int]:
        """`x` with one byte that stands for 0 in every channel, and that byte."""
        self.b.make_quantised(x)
        zero = x.scale.zero
        nearest = round(float(np.nan_to_num(np.mean(zero)).clip(0, 255)))
        if side == 1 or np.abs(zero - nearest).max() <= 0.501:
            return x, nearest
        if self.b.records or not np.abs(zero - nearest).max() < 32:
            return self.paddable(self.b.quantise(x, x.limits), side)
        message = f"export: the KPU pads every channel with {nearest} and not {np.round(zero, 1)}, so the edges differ"
        warnings.warn(message, stacklevel=6)
        return x, nearest

    def dense(self, step: Step, x: Tensor, weight: Plain) -> None:
        bias = self.fixed(step.arguments()["bias"] if step.op is F.conv2d else (*step.args, None)[2])
        (last, weight, bias), activation = self.take_affine(step, weight, bias), 0
        if (first := x.pending) is not None:
            x, weight, bias = dataclasses.replace(x, pending=None), weight * first.step, bias + weight @ first.bias
        if (reader := self.only_reader(last)) and self.slope(reader) == 0:
            last, activation = self.skip(last, reader), 2 if getattr(reader.op, "high", 0) == 6 else 1
        fields = dict(source=self.b.floats(x, first=True), inputs=x.size, n=len(weight), weight=weight, bias=bias)
        self.result(last, floats=self.b.add(records.Dense, 4 * len(weight), activation=activation, **fields))

    def activation(self, step: Step, x: Tensor) -> None:
        limits = self.limits[step.outputs[0]]
        if self.slope(step) == 0:  # quantising for the result's range clamps just as the ReLU does
            self.tensors[step.outputs[0]] = self.b.quantise(x, limits)
            return
        x = x if x.quantised is not None and x.scale.is_uniform else self.b.quantise(x, x.limits)
        levels = np.arange(256) * np.ravel(x.scale.step)[0] + np.ravel(x.scale.bias)[0]
        slope, scale = self.slope(step), Scale.covering(*limits)
        values = (step.op(levels) if slope is None else F.leaky_relu(levels, slope)).data
        table = np.round((values - scale.bias) / scale.step).clip(0, 255)
        block = self.b.add(records.Requantise, x.size, source=self.b.in_main(x), n=x.size, table=table)
        self.result(step, quantised=Bytes(block), scale=scale)

    def pooling(self, step: Step, x: Tensor) -> None:
        b, shape = self.b, step.outputs[0].shape[1:]
        given = step.arguments() if step.op in POOLINGS else {}
        if len(x.shape) != 3:
            raise ValueError(f"the chip pools only images (C, H, W), and this is {x.shape}")
        if step.op is F.max_pool2d:
            x = x if x.quantised is not None and np.min(x.scale.step) > 0 else b.quantise(x, x.limits)
            fields = _pool_fields(x, shape, *window_of(step))
            self.result(
                step,
                quantised=Bytes(b.add(records.QuantisedMaxPool, math.prod(shape), source=b.in_main(x), **fields)),
                scale=x.scale,
            )
            return
        if step.op is F.avg_pool2d:
            window = window_of(step)
            if given["divisor_override"] or (
                given["count_include_pad"] and given["padding"] != "same" and any(window[2])
            ):
                raise ValueError("the chip's average divides by the cells inside the image, and never counts padding")
        elif any(n % m for n, m in zip(x.shape[1:], (*shape, 1, 1)[1:3])):
            raise ValueError(
                f"the chip's windows are all of one size, and {x.shape[1:]} does not divide into {shape[1:]}"
            )
        else:
            kernel = tuple(n // m for n, m in zip(x.shape[1:], (*shape, 1, 1)[1:3]))
            window = kernel, kernel, (0, 0)
        if window == (x.shape[1:], window[1], (0, 0)) and math.prod(shape) == shape[0]:
            block = b.add(
                records.GlobalAverage, 4 * shape[0], source=b.floats(x), plane=x.size // shape[0], channels=shape[0]
            )
        else:
            block = b.add(
                records.AveragePool,
                4 * math.prod(shape),
                source=b.floats(x),
                activation=0,
                **_pool_fields(x, shape, *window),
            )
        y = self.result(step, floats=block)
        if given.get("activation") not in (None, "linear"):  # in a record of its own: runtimes ignore the pool's field
            self.tensors[step.outputs[0]] = b.quantise(y, y.limits)


def _by_element(parts: Any, shape: Shape) -> list[Plain]:
    """Numbers that are one for all or one for each channel, as one for each element."""
    return [np.repeat(np.broadcast_to(part, shape[0]), math.prod(shape[1:])) for part in parts]


def _pool_fields(x: Tensor, shape: Any, kernel: Any, stride: Any, padding: Any) -> dict[str, int]:
    names = "ic ih iw oc oh ow kh kw sh sw ph pw"
    return dict(zip(names.split(), (*x.shape, *shape, *kernel, *stride, *padding), strict=True))
