"""Whether to use a kernel, and the memory layouts that kernels want.

Shapes are always (N, C, H, W), but image kernels read and write memory in the order (N, H, W, C), where the channels of
a pixel fill a vector. They return transposed views of it, so a chain of kernels never has to copy.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import buffers
from .threads import parallel

# Below this cost, in elementwise operations, the NumPy reference runs: textbook-sized work never waits for a compile.
SMALLEST_KERNEL_COST = 8192
TRANSPOSED_BYTES = 512 << 10  # how much of a matrix is transposed at a time


def wants_kernel(cost: float, dtype: np.dtype[Any], only: str | None = "fd") -> bool:
    """Whether work of this cost and dtype goes to a kernel rather than to its NumPy reference.

    `only` lists the codes of the dtypes that the kernel takes, if not all.
    """
    return cost >= SMALLEST_KERNEL_COST and (only is None or dtype.char in only)


def contiguous(a: NDArray[Any]) -> NDArray[Any]:
    """`a`, or a copy of it, as the one kind of array that kernels are compiled for."""
    if a.flags.carray:  # C-contiguous, aligned and writable
        return a
    result = buffers.empty(a.shape, a.dtype)
    if a.size and wants_kernel(a.size / 4, a.dtype) and (matrices := _as_transposed(a)) is not None:
        from . import kernels

        block = max(TRANSPOSED_BYTES // (matrices.shape[1] * a.itemsize) // 16, 1) * 16
        parallel(
            kernels.transpose,
            len(matrices) * -(-matrices.shape[2] // block),
            a.size,
            matrices,
            result.reshape(-1),
            block,
        )
    elif a.ndim:
        parallel(buffers.copy_rows, len(a), a.size, a, result)
    else:
        result[...] = a
    return result


def _as_transposed(a: NDArray[Any]) -> NDArray[Any] | None:
    """The contiguous stack of matrices whose transposes make up `a`, if there is one.

    Images in the other layout are so.
    """
    for batch in range(min(a.ndim - 1, 2)):
        for split in range(batch + 1, a.ndim):
            source = a.transpose(*range(batch), *range(split, a.ndim), *range(batch, split))
            if source.flags.carray:
                return source.reshape(-1, math.prod(a.shape[split:]), math.prod(a.shape[batch:split]))
    return None


def channels_last(images: NDArray[Any]) -> NDArray[Any]:
    """A contiguous (N, H, W, C) array of (N, C, H, W) images."""
    return contiguous(images.transpose(0, 2, 3, 1))


def channels_first(images: NDArray[Any]) -> NDArray[Any]:
    """An (N, C, H, W) view of (N, H, W, C) images."""
    return images.transpose(0, 3, 1, 2)


def map_elements(
    kernel: Callable[..., Any], arrays: list[NDArray[Any]], *args: Any, cost: float = 1, reuse: bool = False
) -> NDArray[Any]:
    """Run `kernel(start, stop, y, *arrays, *args)` on flat memory, and return `y` laid out as the first array.

    With `reuse`, the last array may be overwritten.
    """
    first = arrays[0]
    order = list(range(first.ndim)) if first.flags.c_contiguous else buffers.memory_order(first)
    flat = [contiguous(a.transpose(order)).reshape(-1) for a in arrays]
    shape = [first.shape[axis] for axis in order]
    y = flat[-1].reshape(shape) if reuse else buffers.empty(shape, first.dtype)
    parallel(kernel, y.size, y.size * cost, y.reshape(-1), *flat, *args)
    return buffers.undo_order(y, order)


def map_rows(kernel: Callable[..., Any], *arrays: NDArray[Any]) -> NDArray[Any]:
    """Run `kernel(start, stop, *arrays, y)` on matrices whose rows lie along the last axis, and return `y`."""
    y = buffers.empty(arrays[0].shape, arrays[0].dtype)
    matrices = [contiguous(a).reshape(-1, y.shape[-1]) for a in (*arrays, y)]
    parallel(kernel, len(matrices[0]), 2 * y.size, *matrices)
    return y


def apply_ufunc(ufunc: np.ufunc, *operands: Any, out: NDArray[Any] | None = None) -> Any:
    """`ufunc(*operands)` into recycled memory and on all threads, if it can be."""
    arrays = [a for a in (*operands, out) if isinstance(a, np.ndarray)]
    first = arrays[0]
    order = buffers.memory_order(first)
    alike = all((a.shape, a.strides, a.dtype) == (first.shape, first.strides, first.dtype) for a in arrays)
    if not (alike and first.transpose(order).flags.c_contiguous):
        return _in_slabs(ufunc, operands) if out is None else ufunc(*operands, out=out)
    flat = [a.transpose(order).reshape(-1) if isinstance(a, np.ndarray) else a for a in operands]

    def part(start: int, stop: int) -> list[Any]:
        return [a[start:stop] if isinstance(a, np.ndarray) else a for a in flat]

    shape = [first.shape[axis] for axis in order]
    y = buffers.empty(shape, ufunc(*part(0, 0)).dtype) if out is None else out.transpose(order)

    def some_elements(start: int, stop: int) -> None:
        ufunc(*part(start, stop), out=y.reshape(-1)[start:stop])

    parallel(some_elements, y.size, y.size / 2)
    return buffers.undo_order(y, order)


def _in_slabs(ufunc: np.ufunc, operands: Sequence[Any]) -> Any:
    """For operands that differ in shape or layout. Each thread takes a range of the outermost axis in memory."""
    arrays = [a for a in operands if isinstance(a, np.ndarray)]
    shape, whole = np.broadcast(*arrays).shape, [a for a in arrays if all(a.strides)]
    orders = [buffers.memory_order(a) for a in whole if a.shape == shape]
    is_plain = not orders and all(a.flags.c_contiguous for a in whole)
    if not math.prod(shape) or not shape or not (is_plain or (orders and orders[0] == orders[-1])):
        return ufunc(*operands)  # NumPy has its own way to choose the layout
    order = orders[0] if orders else list(range(len(shape)))
    spread = [np.broadcast_to(a, shape).transpose(order) if isinstance(a, np.ndarray) else a for a in operands]

    def part(start: int, stop: int) -> list[Any]:
        return [a[start:stop] if isinstance(a, np.ndarray) else a for a in spread]

    y = buffers.empty([shape[axis] for axis in order], ufunc(*part(0, 0)).dtype)
    parallel(lambda start, stop: ufunc(*part(start, stop), out=y[start:stop]), len(y), y.size / 2)
    return buffers.undo_order(y, order)


def reduce_axes(reducer: Callable[..., Any], x: NDArray[Any], axes: tuple[int, ...], keepdims: bool) -> Any:
    """`reducer(x, axes)`, where each thread takes a range of the first axis, if that stays and is outermost."""
    if 0 in axes or reducer is not np.sum or abs(x.strides[0]) < max(map(abs, x.strides)):
        return reducer(x, axes, keepdims=keepdims)
    parts = parallel(lambda start, stop: reducer(x[start:stop], axes, keepdims=keepdims), len(x), x.size / 2)
    return np.concatenate(parts) if len(parts) > 1 else parts[0]


def sum_rows(matrix: NDArray[Any]) -> Any:
    """`matrix.sum(0)`, as the gradient of a bias is."""
    if not matrix.flags.carray:
        return matrix.sum(0)
    from . import kernels

    def some_rows(start: int, stop: int) -> NDArray[Any]:
        total = np.zeros(matrix.shape[1], matrix.dtype)
        kernels.sum_rows(matrix[start:stop], total)
        return total

    return functools.reduce(np.add, parallel(some_rows, len(matrix), matrix.size / 2))
