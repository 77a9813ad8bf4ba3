"""The operators on the runtime's kernels. Each function has the signature of its namesake, the NumPy reference."""

import math

from kaiten.runtime.elementwise import apply_ufunc, assign, converted
from kaiten.runtime.gemm import matmul as multiply
from kaiten.runtime.layout import contiguous, sum_rows
from kaiten.runtime.planning import Declined, empty, launch, planned
from kaiten.support.types import Plain

from . import kernels

__all__ = ["add_rows", "apply_ufunc", "in_c_order", "multiply", "sum_rows", "take_rows"]


@planned
def in_c_order(x: Plain) -> Plain:
    return assign(empty(x.shape, x.dtype), x)


def _checked(rows: Plain, length: int) -> Plain:
    if rows.dtype.kind != "i":
        raise Declined
    rows = contiguous(converted(rows, "int64")).reshape(-1)
    launch(kernels.is_any_outside, rows.size, rows.size, rows, length)
    return rows


@planned
def take_rows(x: Plain, rows: Plain) -> Plain:
    y, flat, width = empty(rows.shape + x.shape[1:], x.dtype), _checked(rows, len(x)), math.prod(x.shape[1:])
    launch(kernels.take_rows, flat.size, y.size, contiguous(x).reshape(len(x), width), flat, y.reshape(-1))
    return y


@planned
def add_rows(total: Plain, rows: Plain, values: Plain) -> None:
    if not total.flags.c_contiguous or values.shape != rows.shape + total.shape[1:] or values.dtype != total.dtype:
        raise Declined
    matrix, flat = total.reshape(len(total), math.prod(total.shape[1:])), _checked(rows, len(total))
    launch(kernels.add_rows, len(total), values.size, matrix, flat, contiguous(values).reshape(-1))
