"""How each kind of op is applied to a whole batch, for `kt.vmap`. The examples of a mapped input lie along axis 0.

Elementwise ops need no rule of their own, and whatever has none runs in a loop.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kaiten.core import views
from kaiten.core.array import NdArray, asarray
from kaiten.core.kinds import AlongAxis
from kaiten.transforms.batching import FUNCTION_RULES, Batch, batch_rule
from kaiten.transforms.following import private_writes
from kaiten.transforms.looping import depends_on_shape

from .activation.rectifiers import Prelu
from .activation.softmax import LogSoftmax
from .convolution.ops import Conv2d, Conv2dWeightGradient, ConvTranspose2d
from .convolution.unfolding import Fold, Unfold
from .eltwise import Eltwise
from .interpolation import Resample
from .linear import Linear
from .loss.classification import CrossEntropy
from .normalization.ops import BatchNorm, LayerNorm
from .numpy_api.complex_parts import Part
from .numpy_api.joining import Concatenate
from .numpy_api.linalg.common import Matrices
from .numpy_api.linalg.solving import Solve
from .numpy_api.picking import Diagonal
from .numpy_api.reductions import Cumsum, Reduction
from .operators.gathering import Put, Take
from .operators.indexing import GetItem, Index, Write
from .operators.matmul import MatMul
from .operators.shapes import BroadcastTo, Copy, Reshape, Stack, Transpose
from .pooling.ops import Average, Gather, Pick, Scatter, Spread

Rule = Callable[..., Any]


def rule(*kinds: type) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        for kind in kinds:
            batch_rule.register(kind, function)
        return function

    return register


def _with(op: Any, **settings: Any) -> Any:
    vars(changed := copy.copy(op)).update(settings)
    return changed


def _merged(x: Any, axis: int = 0) -> Any:
    """`x` with `axis` and the next one as one."""
    return x.reshape(*x.shape[:axis], x.shape[axis] * x.shape[axis + 1], *x.shape[axis + 2 :])


def _like_result(y: Any, batch: Batch) -> Any:
    if type(y) is tuple:
        return tuple(part.reshape(batch.size, *like.shape) for part, like in zip(y, batch.result))
    return y.reshape(batch.size, *np.shape(batch.result))


@rule(Copy, Diagonal, Part, Matrices)
def _on_the_last_axes(op: Any, batch: Batch) -> Any:
    return op(*batch.xs)


@rule(AlongAxis, Cumsum, Resample, Concatenate)
def _along_the_next_axis(op: Any, batch: Batch) -> Any:
    return _with(op, axis=op.axis + 1)(*batch.wholes())


@rule(Reduction)
def _reduction(op: Reduction, batch: Batch) -> Any:
    return _with(op, axes=tuple(axis + 1 for axis in op.axes))(*batch.xs)


@rule(Reshape)
def _reshape(op: Reshape, batch: Batch) -> Any:
    return Reshape((batch.size, *batch.result.shape))(*batch.xs)


@rule(Transpose)
def _transpose(op: Transpose, batch: Batch) -> Any:
    return Transpose([0, *(axis + 1 for axis in op.axes)])(*batch.xs)


@rule(BroadcastTo)
def _broadcast_to(op: BroadcastTo, batch: Batch) -> Any:
    return BroadcastTo((batch.size, *batch.result.shape))(*batch.aligned(batch.result.ndim))


@rule(Stack)
def _stack(op: Stack, batch: Batch) -> Any:
    return op(*batch.wholes()).swapaxes(0, 1)


@rule(Eltwise)
def _eltwise(op: Eltwise, batch: Batch) -> Any:
    return op(*batch.wholes())


def _batched_key(where: Index) -> tuple[tuple[Any, ...], bool]:
    """The key for a batch, and whether that must have its examples along the last axis, where no index moves them."""
    parts = where.key if type(where.key) is tuple else (where.key,)
    places = [i for i, part in enumerate(parts) if not (part is None or part is Ellipsis or type(part) is slice)]
    if all(type(parts[i]) is int for i in places) or places[-1] - places[0] < len(places):
        return (slice(None), *parts), False
    return (*parts, slice(None)) if any(part is Ellipsis for part in parts) else parts, True


@rule(GetItem)
def _get_item(op: GetItem, batch: Batch) -> Any:
    (x,), (key, is_last) = batch.xs, _batched_key(op.where)
    return np.moveaxis(np.moveaxis(x, 0, -1)[key], -1, 0) if is_last else x[key]


@rule(Write)
def _write(op: Write, batch: Batch) -> Any:
    (x, value), (key, is_last) = batch.xs, _batched_key(op.where)
    ndim = np.broadcast_to(False, batch.result.shape)[op.where.key].ndim
    if batch.mapped[1] or is_last:
        value = batch.whole(1)
        value = value.reshape(batch.size, *([1] * ndim + [*value.shape[1:]])[len(value.shape) - 1 :])
    private_writes.set(True)
    where = Index(key)
    where.repeats = op.where.repeats
    views.write(
        np.moveaxis(x, 0, -1) if is_last else x, type(op)(where), np.moveaxis(value, 0, -1) if is_last else value
    )
    return x


def _indices(batch: Batch, first: int) -> list[Any]:
    """The index arrays from input `first` on, after one that numbers the examples."""
    ndim = max(np.ndim(x) - is_mapped for x, is_mapped in zip(batch.xs[first:], batch.mapped[first:]))
    return [np.arange(batch.size).reshape(-1, *[1] * ndim), *batch.aligned(ndim, range(first, len(batch.xs)))]


@rule(Take)
def _take(op: Take, batch: Batch) -> Any:
    return op(batch.xs[0], *_indices(batch, 1)[not batch.mapped[0] :])


@rule(Put)
def _put(op: Put, batch: Batch) -> Any:
    return op(batch.whole(0), batch.whole(1), *_indices(batch, 2))


def _rows(x: Any) -> Any:
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


@rule(MatMul)
def _matmul(op: MatMul, batch: Batch) -> Any:
    """One large product is much faster than many small ones, so a matrix that all examples share meets them at once."""
    a, b = batch.xs
    if not batch.mapped[1] and b.ndim == 2:
        return _like_result(op(_rows(a), b), batch)
    if not batch.mapped[0] and a.ndim == 2:
        return op(_rows(b.mT), a.T).reshape(*b.shape[:-2], b.shape[-1], len(a)).mT
    a, b = batch.aligned(batch.result.ndim)
    if a.shape[-1] != 1 or b.shape[-1] >= 16:
        return op(a, b)
    return (b.mT * a.mT).mT if b.shape[-1] < a.shape[-2] else a * b  # outer products, with the longer side innermost


@rule(Linear)
def _linear(op: Linear, batch: Batch) -> Any:
    if any(batch.mapped[1:]):
        return batch.composed(lambda x, weight, *bias: sum(bias, x @ weight.T))
    return _like_result(op(_merged(batch.xs[0]), *batch.xs[1:]), batch)


@rule(Solve)
def _solve(op: Solve, batch: Batch) -> Any:
    a, b = batch.xs
    if batch.mapped[0] or a.ndim > 2:
        return op(*batch.aligned(batch.result.ndim))
    return op(a, _rows(b.mT).T).T.reshape(*b.shape[:-2], b.shape[-1], len(a)).mT  # one factorisation serves all


@rule(Pick, Gather, Scatter, Average, Spread, Unfold, Fold)
def _as_more_images(op: Any, batch: Batch) -> Any:
    return _like_result(op(*map(_merged, batch.wholes())), batch)


def _as_channels(x: Any) -> Any:
    """Images (examples, N, C, ...) as (N, examples * C, ...)."""
    return _merged(x.swapaxes(0, 1), 1)


def _from_channels(y: Any, batch: Batch) -> Any:
    return y.reshape(len(y), batch.size, y.shape[1] // batch.size, *y.shape[2:]).swapaxes(0, 1)


@rule(Conv2d, ConvTranspose2d, Conv2dWeightGradient)
def _convolution(op: Any, batch: Batch) -> Any:
    """Examples that have filters of their own are the groups of one convolution."""
    gives_images, geometry = not isinstance(op, Conv2dWeightGradient), op.geometry
    if gives_images and not any(batch.mapped[1:]):
        return _like_result(op(_merged(batch.xs[0]), *batch.xs[1:]), batch)
    if not batch.size:
        return NotImplemented
    wide = geometry._replace(
        **{name: batch.size * getattr(geometry, name) for name in ("channels", "filters", "groups")}
    )
    x, *others = batch.wholes()
    y = type(op)(wide)(_as_channels(x), *map(_merged if gives_images else _as_channels, others))
    return _from_channels(y, batch) if gives_images else _like_result(y, batch)


@rule(BatchNorm)
def _batch_norm(op: BatchNorm, batch: Batch) -> Any:
    if not batch.size:
        return NotImplemented
    x, *per_channel = batch.wholes()
    y: Any = op(_as_channels(x), *map(_merged, per_channel))
    if type(y) is not tuple:
        return _from_channels(y, batch)
    return _from_channels(y[0], batch), *(statistic.reshape(batch.size, -1) for statistic in y[1:])


@rule(LayerNorm)
def _layer_norm(op: LayerNorm, batch: Batch) -> Any:
    if not any(batch.mapped[1:]):
        return op(*batch.xs)
    ones = np.ones(batch.result.shape[-1], batch.result.dtype)
    return batch.composed(lambda x, weight, bias: op(x, ones, 0 * ones) * weight + bias)


@rule(Prelu)
def _prelu(op: Prelu, batch: Batch) -> Any:
    return batch.composed(lambda x, slopes: x * np.where(x > 0, 1, slopes)) if batch.xs[1].ndim else op(*batch.xs)


@rule(CrossEntropy)
def _cross_entropy(op: CrossEntropy, batch: Batch) -> Any:
    logs, labels = LogSoftmax(batch.xs[0].ndim - 1)(batch.xs[0]), batch.xs[1]
    examples = [np.arange(batch.size)[:, None]] * batch.mapped[0]
    return (Take()(logs, *examples, np.arange(labels.shape[-1]), labels) / -op.divisor).sum(1)


# What follows is for NumPy's functions that have no gradient, and so no op.


def function_rule(*functions: Any) -> Callable[[Rule], Any]:
    return lambda rule: FUNCTION_RULES.update(dict.fromkeys(functions, rule))


@function_rule(np.ufunc, np.isclose, np.isneginf, np.isposinf, np.isreal, np.iscomplex)
def _pointwise(batch: Batch, function: Any, with_arrays: Any) -> Any:
    args, kwargs = with_arrays(batch.aligned(np.ndim(batch.result[0] if type(batch.result) is tuple else batch.result)))
    if not all(isinstance(x, NdArray | np.ndarray | np.generic | int | float | complex) for x in args):
        return NotImplemented
    return function(*args, **kwargs)


@function_rule(np.argmax, np.argmin, np.nanargmax, np.nanargmin, np.argsort, np.any, np.all, np.count_nonzero)
def _along_axes(batch: Batch, function: Any, with_arrays: Any) -> Any:
    args, kwargs = with_arrays(batch.xs)
    if len(batch.xs) > 1 or not 0 < len(args) < 3 or args[0] is not batch.xs[0]:
        return NotImplemented
    x, axis = args[0], args[1] if len(args) > 1 else kwargs.get("axis", -1 if function is np.argsort else None)
    if axis is None or x.ndim == 1:
        x, axis = x.reshape(batch.size, math.prod(x.shape[1:])), 0
    axis = tuple(k + (k >= 0) for k in axis) if isinstance(axis, tuple) else axis + (axis >= 0)
    return _like_result(function(x, **kwargs | {"axis": axis}), batch)


def _in_one_argument(position: int) -> Any:
    def rule(batch: Batch, function: Any, with_arrays: Any) -> Any:
        args, kwargs = with_arrays(batch.xs)
        fits = sum(batch.mapped) == 1 and args[position:] and args[position] is batch.xs[batch.mapped.index(True)]
        return function(*args, **kwargs) if fits else NotImplemented

    return rule


function_rule(np.digitize, np.isin)(_in_one_argument(0))
function_rule(np.searchsorted)(_in_one_argument(1))


@function_rule(np.zeros_like, np.ones_like, np.empty_like)
def _blank(batch: Batch, function: Any, with_arrays: Any) -> Any:
    one = function(asarray(batch.xs[0]), dtype=batch.result.dtype, shape=batch.result.shape)
    return np.broadcast_to(one, (batch.size, *one.shape))


@function_rule(np.nonzero, np.flatnonzero, np.argwhere, np.unique, np.trim_zeros)
def _counting(batch: Batch, function: Any, with_arrays: Any) -> Any:
    raise depends_on_shape("a boolean index, or of nonzero" if function is np.nonzero else function.__name__)
