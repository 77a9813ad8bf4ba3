"""`Symbol` stands in for a plain array in an op's own `forward` and `backward`, and turns them into instructions.

A Symbol knows only the position of each of its elements. Moving elements about therefore costs nothing: NumPy moves the
positions, and they are gathered when some arithmetic needs them side by side.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ..guards.arguments import axes_of
from ..support.types import Plain, Shape
from . import instructions as i
from .instructions import Listing, Refused

MOST_ONE_AT_A_TIME = 256  # beyond this, NumPy's own vector code wins back its overhead
MOST_MULTIPLY_ADDS = 1 << 21  # beyond this, threads pay
MOST_MATRICES = 16  # in a stack, since each takes instructions of its own
MOST_TO_ELIMINATE = 1 << 16  # multiply-adds, beyond which LAPACK wins back its overhead
PANEL_COLUMNS = 32  # the widest panel that a product packs
BOOL = np.dtype(bool)
LABELS = np.dtype(
    np.uint64
)  # marks an integer input, which may be too large for a float, so that only indexing takes it

_NAMES = """
    add subtract multiply divide less less_equal equal maximum minimum absolute sqrt exp tanh log log1p expm1 sin cos
    tan arctan sinh cosh floor power
"""
_CODES = {getattr(np, name): getattr(i, name.upper()) for name in _NAMES.split()}
_COMPOSED: dict[Any, Callable[..., Any]] = {
    np.negative: lambda x: x * -1,
    np.positive: lambda x: x,
    np.conjugate: lambda x: x,
    np.fabs: abs,
    np.square: lambda x: x * x,
    np.reciprocal: lambda x: 1 / x,
    np.greater: lambda a, b: np.less(b, a),
    np.greater_equal: lambda a, b: np.less_equal(b, a),
    np.not_equal: lambda a, b: ~(a == b),
    np.isnan: lambda x: x != x,
    np.isinf: lambda x: abs(x) == math.inf,
    np.isfinite: lambda x: abs(x) < math.inf,
    np.sign: lambda x: np.where(x > 0, 1, np.where(x < 0, -1, x + 0)),
}
_LOGIC = {np.bitwise_and: i.MINIMUM, np.logical_and: i.MINIMUM, np.bitwise_or: i.MAXIMUM, np.logical_or: i.MAXIMUM}
_POWERS = {1: np.positive, 2: np.square, 0.5: np.sqrt, -1: np.reciprocal}


class Symbol(NDArrayOperatorsMixin):
    """Its elements are either all from `start` on, or where `positions` says."""

    def __init__(self, listing: Listing, where: Any, dtype: np.dtype[Any], shape: Shape | None = None) -> None:
        self.listing, self.dtype = listing, dtype
        self.start: int | None = None
        if shape is None:
            self.positions = np.asarray(where)
            shape = self.positions.shape
            self.start = int(where) if not shape else None
        else:
            self.start = where
        self.shape, self.ndim, self.size = shape, len(shape), math.prod(shape)
        if not 0 < self.size <= i.MOST_ELEMENTS:
            raise Refused

    @functools.cached_property
    def positions(self) -> Plain:
        assert self.start is not None
        return np.arange(self.start, self.start + self.size).reshape(self.shape)

    def of(self, x: Any) -> Symbol:
        """`x` as a Symbol of the same listing."""
        if isinstance(x, Symbol):
            return x
        x = np.asarray(x)
        if x.size > 1 and not any(x.strides):
            return self.moved(np.broadcast_to(self.listing.constant(x.flat[0]), x.shape), x.dtype)
        return Symbol(self.listing, self.listing.constant(x), x.dtype, x.shape)

    def moved(self, positions: Any, dtype: np.dtype[Any] | None = None) -> Symbol:
        return Symbol(self.listing, positions, self.dtype if dtype is None else dtype)

    def dense(self) -> int:
        """The position from which the elements lie side by side."""
        if self.start is None:
            flat = self.positions.ravel()
            breaks = np.flatnonzero(np.diff(flat) != 1) + 1
            if not breaks.size:
                self.start = int(flat[0])
            else:
                run = run if (run := int(np.gcd.reduce([flat.size, *breaks]))) >= 8 else 1
                self.start = self.listing.emit(i.GATHER, flat.size, (), run, positions=flat[::run].copy())
        return self.start

    def check(self) -> None:
        """Stop the loop unless every element is finite."""
        self.listing.emit(i.CHECK, 1, [self.dense()], self.size)

    def elementwise(self, code: int, dtype: np.dtype[Any], *operands: Any) -> Symbol:
        xs = [self.of(x) for x in operands]
        shape = xs[0].shape if len({x.shape for x in xs}) == 1 else np.broadcast_shapes(*[x.shape for x in xs])
        size, sources, flags = math.prod(shape), [], 0
        if code > (i.TANH if self.listing.dtype == np.float32 else i.COPY) and size > MOST_ONE_AT_A_TIME:
            raise Refused
        for place, x in enumerate(xs + xs * (len(xs) == 1)):
            if x.size == 1 or (x.start is None and not any(x.positions.strides)):
                sources.append(int(x.positions.flat[0]) if x.start is None else x.start)
                flags |= 1 << place
            else:
                sources.append((x if x.size == size else self.moved(np.broadcast_to(x.positions, shape))).dense())
        return Symbol(self.listing, self.listing.emit(code, size, sources, flags), dtype, shape)

    def result_type(self, *operands: Any) -> np.dtype[Any]:
        """NumPy's, which must be the frame's if it is a float."""
        dtypes = [x.dtype if isinstance(x, Symbol) else x for x in operands]
        dtype = np.result_type(*dtypes)
        if any(x is LABELS for x in dtypes) or (dtype.kind not in "biu" and dtype != self.listing.dtype):
            raise Refused
        return dtype

    def __array_ufunc__(self, ufunc: Any, method: str, *xs: Any, out: Any = None, **options: Any) -> Any:
        if method == "at" and ufunc is np.add:
            return self.add_at(*xs[1:])
        if method != "__call__" or options:
            raise Refused
        y = _matmul(*map(self.of, xs)) if ufunc is np.matmul else self.apply(ufunc, *xs)
        if out is None:
            return y
        vars(out[0]).clear()  # in the ops' code, nothing else looks into an array that is written to
        vars(out[0]).update(vars(y))
        return out[0]

    def apply(self, ufunc: Any, *xs: Any) -> Any:
        dtype = self.result_type(*xs)
        if ufunc is np.power and isinstance(xs[1], int | float) and xs[1] in _POWERS:
            return _POWERS[xs[1]](xs[0])
        if dtype == BOOL and ufunc in (np.invert, np.logical_not):
            return self.elementwise(i.EQUAL, BOOL, xs[0], 0)
        if dtype == BOOL and ufunc in _LOGIC:
            return self.elementwise(_LOGIC[ufunc], BOOL, *xs)
        if ufunc in _COMPOSED:
            return _COMPOSED[ufunc](*xs)
        code = _CODES.get(ufunc)
        if code is None or (
            dtype.kind != "f" and code not in (i.LESS, i.LESS_EQUAL, i.EQUAL) and (code, dtype.kind) != (i.ADD, "i")
        ):
            raise Refused
        return self.elementwise(code, BOOL if i.LESS <= code <= i.EQUAL else dtype, *xs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is np.where:
            condition = args[0] if isinstance(args[0], Symbol) else np.asarray(args[0]) != 0
            return self.elementwise(i.WHERE, self.result_type(*args[1:]), condition, *args[1:])
        if function in (np.concatenate, np.stack):
            positions = function([self.of(x).positions for x in args[0]], *args[1:], **kwargs)
            return self.moved(positions, self.result_type(*args[0]))
        if function is np.broadcast_to:
            return self.moved(np.broadcast_to(self.positions, *args[1:], **kwargs))
        if function is np.zeros_like:
            dtype = np.dtype((*args, self.dtype)[1])
            return self.of(np.broadcast_to(dtype.type(0), kwargs.get("shape", self.shape)))
        if function is np.linalg.solve and args[1].ndim > 1:
            return _factorised(i.SOLVE, *map(self.of, args))
        if function is np.linalg.inv:
            return np.linalg.solve(args[0], np.eye(self.shape[-1], dtype=self.dtype))
        if function is np.linalg.cholesky and not kwargs:
            return _factorised(i.CHOLESKY, self)
        if function in (np.linalg.slogdet, np.linalg.det):
            found = _factorised(i.DETERMINANT, self)
            return found[..., 2] if function is np.linalg.det else (found[..., 0], found[..., 1])
        if function is np.clip:
            return np.minimum(np.maximum(args[0], args[1]), args[2])
        if function in (np.sum, np.mean, np.max, np.min, np.any):
            return getattr(args[0], function.__name__)(*args[1:], **kwargs)
        raise Refused

    def reduce(self, code: int, axis: Any, keepdims: bool, dtype: np.dtype[Any]) -> Symbol:
        axes = sorted(axes_of("", axis, self.shape))
        kept = [k for k in range(self.ndim) if k not in axes]
        count = math.prod(self.shape[k] for k in kept)
        if code == i.SUM_ROWS and kept and kept[-1] == self.ndim - 1 and count > 1:
            code = i.SUM_COLUMNS
        source = self.transpose(axes + kept if code == i.SUM_COLUMNS else kept + axes).dense()
        shape = tuple(1 if k in axes else n for k, n in enumerate(self.shape) if keepdims or k in kept)
        return Symbol(self.listing, self.listing.emit(code, count, [source], self.size // count), dtype, shape)

    def sum(self, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Symbol:
        return self.reduce(i.SUM_ROWS, axis, keepdims, self.result_type(self, 1))

    def mean(self, axis: Any = None, keepdims: bool = False) -> Any:
        total = self.sum(axis, keepdims=keepdims)
        return total / (self.size // total.size)

    def max(self, axis: Any = None, keepdims: bool = False, initial: float = -math.inf) -> Symbol:
        return self.reduce(i.MAX_ROWS, axis, keepdims, self.result_type(self))

    def min(self, axis: Any = None, keepdims: bool = False) -> Any:
        return -(-self).max(axis, keepdims)

    def any(self) -> bool:
        """The ops ask this only to skip work that would change nothing, so yes is always a safe answer."""
        return True

    def all(self) -> bool:
        """The ops ask this to take their usual way. The loop stops where the answer would be no."""
        self.elementwise(i.DIVIDE, self.listing.dtype, 1, self).check()
        return True

    def reshape(self, *shape: Any) -> Symbol:
        y = self.moved(self.positions.reshape(*shape))
        y.start = self.start if self.start is not None else y.start
        return y

    def transpose(self, axes: Sequence[int]) -> Symbol:
        return self if list(axes) == sorted(axes) else self.moved(self.positions.transpose(axes))

    def diagonal(self, *offset_and_axes: int) -> Symbol:
        return self.moved(self.positions.diagonal(*offset_and_axes))

    @property
    def mT(self) -> Symbol:
        return self.moved(self.positions.mT)

    @property
    def T(self) -> Symbol:
        return self.moved(self.positions.T)

    def astype(self, dtype: Any, order: Any = None) -> Any:
        if np.dtype(dtype) == BOOL and self.dtype != BOOL:
            return self != 0
        if self.dtype is LABELS or not (dtype == self.dtype or np.dtype(dtype).kind == "f"):
            raise Refused
        return self.moved(self.positions, np.dtype(dtype))

    def copy(self, order: Any = None) -> Symbol:
        return self.reshape(self.shape)

    conj, real = copy, property(copy)

    def __len__(self) -> int:
        return self.shape[0]

    def label_mask(self, key: Any) -> Symbol | None:
        """For a key `[np.arange(n), labels]`, where it points. The loop stops if a label is out of range."""
        if not (isinstance(key, tuple) and key and isinstance(labels := key[-1], Symbol)):
            return None
        mask = self.elementwise(i.EQUAL, BOOL, labels[:, None], np.arange(self.shape[1]))
        mask.sum(1).all()
        return mask

    def __getitem__(self, key: Any) -> Any:
        if (mask := self.label_mask(key)) is not None:
            return np.where(mask, self, 0).sum(1)
        return self.moved(self.positions[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        if (mask := self.label_mask(key)) is not None:
            self.positions = self.elementwise(i.WHERE, self.dtype, mask, value[:, None], self).positions
        else:
            self.positions = self.positions.copy()
            self.positions[key] = self.of(value).positions
        self.start = None

    def add_at(self, key: Any, values: Symbol) -> None:
        """`np.add.at`. Where this still holds the constant 0, that takes no instruction."""
        flat, values, zero = self.reshape(-1), values.reshape(-1), self.listing.constant(0)
        places = np.arange(self.size).reshape(self.shape)[key].ravel()
        left = np.arange(places.size)
        while left.size:  # each round takes one term of every element that still has some
            targets, firsts = np.unique(places[left], return_index=True)
            if len(firsts) * 16 < left.size:
                raise Refused
            terms, left = values[left[firsts]], np.delete(left, firsts)
            flat[targets] = terms if (flat.positions[targets] == zero).all() else flat[targets] + terms
        self.positions, self.start = flat.positions.reshape(self.shape), None

    def __getattr__(self, name: str) -> Any:
        raise Refused if hasattr(np.ndarray, name) and not name.startswith("_") else AttributeError(name)

    def __bool__(self) -> bool:
        raise Refused

    def __array__(self, *args: Any, **kwargs: Any) -> Plain:
        raise Refused


def _strided(matrix: Symbol) -> tuple[int, int, int]:
    """Where a matrix starts, and the steps between its rows and its columns, one of which is 1."""
    flipped = matrix.positions.T.ravel()
    if matrix.start is None and (np.diff(flipped) == 1).all():
        return int(flipped[0]), 1, matrix.shape[0]
    return matrix.dense(), matrix.shape[1], 1


def _for_each_matrix(function: Callable[..., Symbol], *stacks: Symbol) -> Any:
    batch = np.broadcast_shapes(*[x.shape[:-2] for x in stacks])
    if math.prod(batch) > MOST_MATRICES:
        raise Refused
    full = [x.moved(np.broadcast_to(x.positions, batch + x.shape[-2:])) for x in stacks]
    ys: Any = [function(*[x[at] for x in full]) for at in np.ndindex(batch)]
    return np.stack(ys).reshape(batch + ys[0].shape)


def _factorised(code: int, *xs: Symbol) -> Any:
    """A system's solution, a Cholesky factor, or a determinant's sign, logarithm and value."""
    a, n, dtype = xs[0], xs[0].shape[-1], xs[0].result_type(*xs)
    if dtype.kind != "f" or n * sum(x.size for x in xs) > MOST_TO_ELIMINATE:
        raise Refused
    if any(x.ndim > 2 for x in xs):
        return _for_each_matrix(functools.partial(_factorised, code), *xs)
    shape = (3,) if code == i.DETERMINANT else xs[-1].shape
    rows: Any = np.concatenate(xs, 1)
    sources = [rows.dense(), a.listing.buffer(rows.size * 8 // dtype.itemsize)]  # room to work in float64
    return Symbol(a.listing, a.listing.emit(code, math.prod(shape), sources, n), dtype, shape)


def _matmul(a: Symbol, b: Symbol) -> Any:
    dtype, (height, depth), width = a.result_type(a, b), a.shape[-2:], b.shape[-1]
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    if dtype.kind != "f" or math.prod(batch) * height * depth * width > MOST_MULTIPLY_ADDS:
        raise Refused
    if batch:
        return _for_each_matrix(_matmul, a, b)
    (left, *left_steps), (right, *right_steps) = _strided(a), _strided(b)
    sources, numbers = [left, right, a.listing.buffer((depth + 1) * PANEL_COLUMNS)], [height, depth, width]
    y = a.listing.emit(i.PRODUCT, height * width, sources, numbers=numbers + left_steps + right_steps)
    return Symbol(a.listing, y, dtype, (height, width))
