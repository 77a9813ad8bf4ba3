"""Converters for operations that move elements."""

import operator
from typing import Any

import numpy as np

from ... import functions as F
from ...core.views import Detach
from ...program.steps import branch
from .converting import Site, converts, converts_by_name
from .graph import Graph, Size, Tensor, Unsupported

ops = F._ops
FAR = np.iinfo(np.int64).max


@converts(branch)
def _branch(s: Site, condition: Tensor, taken: bool, line: Any) -> Any:
    raise ValueError(
        f"a branch depends on a value, so the file would hold only the way that the example took, at {line}\n"
        "Write it with np.where"
    )


@converts(ops.Copy, Detach)
def _copy(s: Site, x: Tensor) -> Any:
    return s.g.cast(x, s.dtype)


@converts(ops.unless)
def _unchecked(s: Site, bad: Any, x: Tensor, complaint: str) -> Any:
    """A graph cannot raise."""
    return x


@converts(ops.indicators)
def _one_hot(s: Site, labels: Tensor, classes: Any) -> Any:
    """ONNX's own `OneHot` would count a negative label from the end. Here one that is out of range marks nothing."""
    g, numbers = s.g, s.g.Range(*[s.g.cast(n, np.int64) for n in (0, classes, 1)])
    matches = g.Equal(g.Unsqueeze(g.cast(labels, np.int64), g.integers([-1])), numbers)
    return g.cast(Tensor(matches, s.shape, np.dtype(bool)), s.dtype)


@converts(ops.Reshape)
def _reshape(s: Site, x: Tensor) -> Any:
    return s.g.reshape(x, s.shape)


@converts(ops.Transpose)
def _transpose(s: Site, x: Tensor) -> Any:
    return s.g.Transpose(x, perm=s.op.axes) if x.ndim else x


@converts(ops.BroadcastTo)
def _broadcast(s: Site, x: Tensor) -> Any:
    if 0 in s.shape:  # ONNX Runtime would not expand a length of 1 to 0
        return s.g.cast(Tensor(s.g.ConstantOfShape(s.g.integers(s.shape)), s.shape, np.dtype(np.float32)), s.dtype)
    return s.g.Expand(x, s.g.integers(s.shape))


@converts(np.zeros_like, np.ones_like, np.empty_like, np.full_like)
def _filled(s: Site, like: Tensor, *args: Any, **options: Any) -> Any:
    value = (*args, options.get("fill_value"))[0] if s.op is np.full_like else int(s.op is np.ones_like)
    return _broadcast(s, s.g.cast(value, s.dtype))


@converts(ops.Stack)
def _stack(s: Site, *xs: Tensor) -> Any:
    return s.g.Concat(*[s.g.Unsqueeze(s.g.cast(x, s.dtype), s.g.integers([0])) for x in xs], axis=0)


@converts(ops.Concatenate)
def _concatenate(s: Site, *xs: Tensor) -> Any:
    return s.g.Concat(*[s.g.cast(x, s.dtype) for x in xs], axis=s.op.axis)


@converts(np.pad)
def _pad(s: Site, x: Tensor, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Any:
    widths = np.asarray(pad_width.value if isinstance(pad_width, Tensor) else pad_width)
    if mode not in ("constant", "edge", "reflect") or widths.dtype.kind != "i" or np.ndim(constant_values):
        return NotImplemented
    widths = np.broadcast_to(widths, (x.ndim, 2))
    lengths = [n.samples[0] if isinstance(n, Size) else n for n in x.shape]
    if mode == "reflect" and (widths.max(1) >= lengths).any():
        return NotImplemented
    return s.g.Pad(x, s.g.integers(widths.T.ravel().tolist()), s.g.cast(constant_values, s.dtype), mode=mode)


@converts_by_name(F.pad)
def _pad_from_the_last_axis(s: Site, a: Any) -> Any:
    g, widths = s.g, list(a.pad)
    if a.mode == "circular" or isinstance(a.value, Tensor) or any(isinstance(n, Size) or n < 0 for n in widths):
        return NotImplemented
    widths = [0] * (2 * a.x.ndim - len(widths)) + widths[::-1]
    mode, value = a.mode.replace("replicate", "edge"), g.cast(a.value or 0, s.dtype)
    return (
        g.Pad(a.x, g.integers(widths[1::2] + widths[::2]), value, mode=mode) if s.dtype.kind == "f" else NotImplemented
    )


@converts_by_name(F.pixel_shuffle)
def _pixel_shuffle(s: Site, a: Any) -> Any:
    if a.x.ndim != 4 or s.dtype != np.float32:
        return NotImplemented
    return s.g.DepthToSpace(a.x, blocksize=a.upscale_factor, mode="CRD")


@converts(np.tile)
def _tile(s: Site, x: Tensor, reps: Any) -> Any:
    counts = [1] * len(s.shape) + (list(reps) if isinstance(reps, tuple | list) else [reps])
    padded = s.g.reshape(x, (1,) * (len(s.shape) - x.ndim) + x.shape)
    return s.g.Tile(padded, s.g.integers(counts[-len(s.shape) :]))


@converts(np.repeat)
def _repeat(s: Site, x: Tensor, repeats: Any, axis: int | None = None) -> Any:
    if not isinstance(repeats, int | Size):
        return NotImplemented
    after = x.ndim if axis is None else axis % x.ndim + 1
    counts = s.g.integers([1] * after + [repeats] + [1] * (x.ndim - after))
    return s.g.reshape(s.g.Tile(s.g.Unsqueeze(x, s.g.integers([after])), counts), s.shape)


@converts(np.roll)
def _roll(s: Site, x: Any, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return NotImplemented
    g, shape = s.g, x.shape
    for by, along in np.broadcast(shift, axis):
        length = g.cast(shape[along], np.int64)
        numbers = g.Range(g.cast(0, np.int64), length, g.cast(1, np.int64))
        x = g.Gather(
            x, g.Mod(g.Sub(numbers, g.cast(by, np.int64)), g.Max(length, g.cast(1, np.int64))), axis=int(along)
        )
    return x


@converts(np.take)
def _take(s: Site, x: Any, indices: Any, axis: int | None = None) -> Any:
    x = s.g.cast(x, s.dtype)
    return s.g.Gather(s.g.reshape(x, [-1]) if axis is None else x, s.g.cast(indices, np.int64), axis=axis or 0)


@converts(np.take_along_axis)
def _take_along_axis(s: Site, x: Tensor, indices: Any, axis: int | None = -1) -> Any:
    if axis is None:
        return NotImplemented
    g, lengths = s.g, [1 if k == axis % x.ndim else n for k, n in enumerate(s.shape)]
    places = g.Expand(g.cast(indices, np.int64), g.integers(s.shape))
    return g.GatherElements(g.Expand(x, g.integers(lengths)), places, axis=axis)


def _slice(g: Graph, x: Any, axis: int, start: Any, stop: Any, step: int) -> Any:
    def cut(x: Any, *bounds: Any) -> Any:
        start, stop, step = (g.integers([n if isinstance(n, Size) else max(-FAR, min(n, FAR))]) for n in bounds)
        return g.Slice(x, start, stop, g.integers([axis]), step)

    if (
        step < 0
    ):  # going backwards, ONNX clamps the bounds otherwise than Python, so go forwards through the mirror image
        x, step = cut(x, -1, -FAR, -1), -step
        start, stop = (n if n is None else ~(n if isinstance(n, Size) else int(n)) for n in (start, stop))
    return cut(x, 0 if start is None else start, FAR if stop is None else stop, step)


def _index(g: Graph, x: Any, ndim: int, key: Any) -> Any:
    """`x[key]`, as NumPy has it."""
    parts: list[Any] = []
    for part in key if isinstance(key, tuple) else [key]:
        part = g.constant(part) if isinstance(part, list | tuple | range | bool | np.bool_) else part
        if isinstance(part, Tensor) and part.dtype.kind == "b":
            if part.value is None or not part.ndim:
                raise Unsupported("with a mask, whose result has a shape that depends on the data,")
            parts += map(g.constant, part.value.nonzero())
        else:
            parts.append(part)
    rest = ndim - sum(part is not None and part is not Ellipsis for part in parts)
    gap = next((i for i, part in enumerate(parts) if part is Ellipsis), len(parts))
    picks = [i for i, part in enumerate(parts) if not (part is None or part is Ellipsis or isinstance(part, slice))]
    together = not picks or picks[-1] - picks[0] == len(picks) - 1
    parts[gap : gap + 1] = [slice(None)] * rest
    if new_axes := [axis for axis, part in enumerate(parts) if part is None]:
        x = g.Unsqueeze(x, g.integers(new_axes))
    for axis, part in enumerate(parts):
        if isinstance(part, slice) and part != slice(None):
            x = _slice(g, x, axis, part.start, part.stop, operator.index(1 if part.step is None else part.step))
    indices = {i: g.cast(p, np.int64) for i, p in enumerate(parts) if not (p is None or isinstance(p, slice))}
    rank = max((index.ndim for index in indices.values()), default=0)
    if not rank or len(indices) == 1:
        for axis, index in reversed(indices.items()):
            x = g.Gather(x, index, axis=axis)
        return x
    shape = g.Shape(g.Max(*indices.values()))  # that of them all, broadcast together
    places = g.Concat(*[g.Unsqueeze(g.Expand(index, shape), g.integers([-1])) for index in indices.values()], axis=-1)
    others = [axis for axis in range(len(parts)) if axis not in indices]
    x = g.GatherND(g.Transpose(x, perm=[*indices, *others]), places)
    before = min(indices) if together else 0
    return g.Transpose(x, perm=[*range(rank, rank + before), *range(rank), *range(rank + before, rank + len(others))])


@converts(ops.GetItem, operator.getitem)
def _get_item(s: Site, x: Tensor, *key: Any) -> Any:
    return _index(s.g, x, x.ndim, key[0] if key else s.setting(lambda op: op.where.key))


@converts(ops.assigned)
def _assigned(s: Site, x: Tensor, key: Any, value: Any) -> Any:
    g, value = s.g, s.g.cast(value, s.dtype)
    if isinstance(key, Tensor) and key.dtype.kind == "b" and key.ndim == x.ndim and not value.ndim:
        return g.Where(key, value, x)
    numbers = g.Reshape(g.Range(g.cast(0, np.int64), g.Size(x), g.cast(1, np.int64)), g.Shape(x))
    places = _index(g, numbers, x.ndim, key)
    flat = [g.reshape(a, [-1]) for a in (x, places, g.Expand(value, g.Shape(places)))]
    return g.Reshape(g.ScatterElements(*flat), g.Shape(x))
