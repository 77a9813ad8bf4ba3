"""Copies, ufuncs and reductions of arrays in any layout, as launches.

A ufunc runs NumPy's own inner loop, by its address. So it needs no compile, and gives NumPy's very numbers.
"""

import ctypes
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.backend import BACKENDS
from ..support.types import Plain
from . import buffers, kernels, strided
from .planning import Declined, address, constant, empty, empty_like, in_place_of, launch, listing, planned, table

TRANSPOSED_BYTES = 512 << 10  # how much of a matrix is transposed at a time
FLAGS = {"divide": 1, "over": 2, "under": 4, "invalid": 8}
TAKE_FLAGS = 28  # the place of PyUFunc_getfperr in NumPy's C interface
CHEAP = {np.add, np.subtract, np.multiply, np.negative, np.maximum, np.minimum, np.square, np.absolute}


def _contents(capsule: Any, name: bytes | None) -> Any:
    kind = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return ctypes.cast(
        kind(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name), ctypes.POINTER(ctypes.c_ssize_t)
    )


@functools.cache
def _inner_loop(ufunc: Any, dtypes: tuple[Any, ...]) -> tuple[tuple[int, ...], Any]:
    """The addresses that `strided.run_loop` needs, and what keeps them valid."""
    can_raise = ufunc is np.power and dtypes[-1].kind in "iu"
    if can_raise or ufunc not in [getattr(np, ufunc.__name__, None)] or any(d.kind not in "biufc" for d in dtypes):
        raise Declined
    try:
        _, capsule = ufunc._resolve_dtypes_and_context(dtypes)
        ufunc._get_strided_loop(capsule)
        *loop, marks = _contents(capsule, b"numpy_1.24_ufunc_call_info")[:4]
        take_flags = _contents(np._core._multiarray_umath._UFUNC_API, None)[TAKE_FLAGS]  # type: ignore[attr-defined]
    except (AttributeError, ValueError):  # NumPy offers these to compilers, but may change them
        raise Declined from None
    if marks & 0xFF:  # it needs the GIL
        raise Declined
    return (*loop, take_flags), capsule


def _walk(arrays: Sequence[Plain], order: Sequence[int]) -> tuple[Any, tuple[Any, ...]]:
    """The table and the addresses of two or three arrays of one shape. Axes that are one run of memory are joined."""
    arrays, columns = [*arrays, arrays[-1]][:3], list[list[int]]()
    for axis in reversed(order):
        length, strides = arrays[0].shape[axis], [a.strides[axis] for a in arrays]
        if length > 1 and columns and strides == [columns[-1][0] * stride for stride in columns[-1][1:]]:
            columns[-1][0] *= length
        elif length > 1:
            columns.append([length, *strides])
    columns += [[1, 0, 0, 0]] * (2 - len(columns))
    return table(np.array(columns, np.int64).T), tuple(map(address, arrays))


def _as_transposed(a: Plain) -> Plain | None:
    """The contiguous stack of matrices whose transposes make up `a`, if there is one, as for images."""
    for batch in range(min(a.ndim - 1, 2)):
        for split in range(batch + 1, a.ndim):
            source = a.transpose(*range(batch), *range(split, a.ndim), *range(batch, split))
            if source.flags.c_contiguous and 1 not in (
                sides := (math.prod(a.shape[split:]), math.prod(a.shape[batch:split]))
            ):
                return source.reshape(-1, *sides)
    return None


def assign(target: Plain, source: Plain) -> Plain:
    """`target[...] = source`, for stand-ins that do not overlap."""
    order, pair = buffers.memory_order(target), (source.dtype, target.dtype)
    source = np.broadcast_to(source, target.shape)
    if not target.size:
        return target
    is_plain = pair[0] == pair[1] and target.dtype.char in "fd" and buffers.is_dense(target)
    if is_plain and (matrices := _as_transposed(source.transpose(order))) is not None:
        block = max(TRANSPOSED_BYTES // (matrices.shape[1] * target.itemsize) // 16, 1) * 16
        flat, count = target.transpose(order).reshape(-1), len(matrices) * -(-matrices.shape[2] // block)
        launch(kernels.transpose, count, target.size, matrices, flat, block)
        return target
    if pair[0] == pair[1] and target.itemsize <= 8:
        pair = (np.dtype(f"u{target.itemsize}"),) * 2
    elif target.dtype == bool:
        return apply_loop(np.not_equal, 0, target, source, constant(0, source.dtype))
    elif source.dtype == bool:
        return assign(target, source.view(np.uint8))
    elif any(dtype.char not in "bBhHiIlLqQfd" for dtype in pair) or (pair[0].kind == "f" and pair[1].kind in "iu"):
        raise Declined
    if any(stride % a.itemsize for a in (source, target) for stride in a.strides):
        raise Declined
    likes = [np.empty(0, dtype) for dtype in pair]
    launch(strided.copy, target.size, target.size / 2, *_walk([source, target], order), *likes)
    return target


def zeros(shape: Sequence[int], dtype: Any) -> Plain:
    return assign(empty(shape, dtype), constant(0, dtype))


@planned
def copy(a: Plain) -> Plain:
    """In the same layout."""
    return assign(empty_like(a), a)


def converted(a: Plain, dtype: Any) -> Plain:
    return a if a.dtype == dtype else assign(empty_like(a, dtype), a)


def _layout_of(arrays: Sequence[Plain], shape: tuple[int, ...]) -> list[int]:
    """The order in memory that NumPy would give the result of a ufunc."""
    if not math.prod(shape) or all(a.flags.c_contiguous for a in arrays):
        return list(range(len(shape)))
    walker = np.nditer([*arrays, None], op_dtypes=[*[a.dtype for a in arrays], bool])
    return buffers.memory_order(walker.operands[-1])


@planned
def apply_loop(ufunc: np.ufunc, errors: int, out: Plain | None, *operands: Plain) -> Plain:
    """`ufunc(*operands, out=out)`. Each operand is `out` itself, or does not overlap it."""
    if ufunc.signature or ufunc.nout > 1 or ufunc.nin > 2:
        raise Declined
    dtypes = ufunc.resolve_dtypes((*[a.dtype for a in operands], None))
    loop, shape = _inner_loop(ufunc, dtypes)[0], np.broadcast_shapes(*[a.shape for a in operands])
    if out is None:
        order = _layout_of(operands, shape)
        out = buffers.undo_order(empty([shape[axis] for axis in order], dtypes[-1]), order)
    elif out.dtype != dtypes[-1]:
        raise Declined
    arrays = [*(np.broadcast_to(converted(a, dtype), out.shape) for a, dtype in zip(operands, dtypes)), out]
    cost = out.size * (0.5 if ufunc in CHEAP or out.dtype == bool else 3)
    launch(strided.run_loop, out.size, cost, 1, *_walk(arrays, buffers.memory_order(out)), loop, errors)
    return in_place_of(out, *arrays[:-1])


def typed(ufunc: np.ufunc, operands: Sequence[Any]) -> list[Any]:
    """The operands, with each number as an array of the dtype that it would take."""
    kinds = [type(x) if type(x) in (int, float, complex) else np.result_type(getattr(x, "dtype", x)) for x in operands]
    try:
        dtypes = ufunc.resolve_dtypes((*kinds, *[None] * ufunc.nout))
        make = np.array if listing.get() is None else constant
        return [x if type(x) in BACKENDS else make(x, dtype) for x, dtype in zip(operands, dtypes)]
    except (TypeError, OverflowError):
        raise Declined from None


def watched_errors() -> int:
    """The flags at which NumPy would now warn or raise. A loop that raises one declines, and leaves that to NumPy."""
    return 0 if listing.get() else sum(FLAGS[kind] for kind, action in np.geterr().items() if action != "ignore")


def apply_ufunc(ufunc: np.ufunc, *operands: Any) -> Any:
    is_typed = all(type(x) is np.ndarray for x in operands)
    try:
        return apply_loop(ufunc, watched_errors(), None, *(operands if is_typed else typed(ufunc, operands)))
    except (TypeError, ValueError):  # the operands do not fit, and NumPy says how
        raise Declined from None


@planned
def reduce_loop(ufunc: np.ufunc, errors: int, x: Plain, axes: tuple[int, ...], keepdims: bool) -> Plain:
    """`ufunc.reduce` in the dtype of `x`. Each part takes a range of the outermost axis in memory, if that stays."""
    if not x.size or (ufunc.identity is None and x.dtype.kind != "f"):
        raise Declined
    first = {np.maximum: -np.inf, np.minimum: np.inf}.get(ufunc, ufunc.identity)  # type: ignore[call-overload]
    order = [axis for axis in buffers.memory_order(x) if x.shape[axis] > 1]
    y = empty_like(x[*(slice(1) if axis in axes else slice(None) for axis in range(x.ndim)), ...])
    totals = np.broadcast_to(assign(y, constant(first, x.dtype)), x.shape)
    count = x.shape[order[0]] if order and order[0] not in axes else 1
    loop = _inner_loop(ufunc, (x.dtype,) * 3)[0]
    launch(strided.run_loop, count, x.size / 2, x.size // count, *_walk([totals, x, totals], order), loop, errors)
    return y if keepdims else y.squeeze(axes)
