"""The innermost loop of convolution and of the LSTM: a small tile of a matrix product, held in vector registers.

It is written as LLVM instructions, because that is the only way to have the whole tile stay in registers. Tables say
where the rows and columns of the left matrix lie, so the matrix is never built: a row is an output pixel and a column a
cell of its window or, for the weight gradient, the other way round.
"""

import functools
from typing import Any

from . import jit  # noqa: F401  (it must be the one to import Numba)

# isort: split
from numba.core import cgutils, types
from numba.extending import intrinsic

from . import vectors
from .vectors import INT64, REGISTERS, VECTOR_BYTES

# Tile shapes as {vectors wide: rows high}. Beside the sums there must be registers for one row of the right matrix and
# one broadcast number, and every row takes a general register for its address.
SHAPES = {4: 6, 3: 8, 2: 8, 1: 10} if REGISTERS == 32 else {3: 4, 2: 6, 1: 10}
ADJACENT_SHAPES = {4: 6, 3: 8, 2: 12, 1: 16} if REGISTERS == 32 else {3: 4, 2: 6, 1: 12}
RELATIVE_SPEED = {4: 1.0, 3: 1.0, 2: 0.93, 1: 0.7}  # a narrow tile has to load more for each multiply-add


@functools.lru_cache(maxsize=1024)
def choose_shape(columns: int, itemsize: int) -> tuple[int, int, int]:
    """The rows, the vectors and the columns of the tile that covers `columns` in the least time."""
    lanes = VECTOR_BYTES // itemsize
    width = min(SHAPES, key=lambda width: -(-columns // (width * lanes)) * width / RELATIVE_SPEED[width])
    return SHAPES[width], width, width * lanes


def time_per_step(columns: int, itemsize: int) -> float:
    """What one step of one row costs across `columns`, in vector multiply-adds."""
    _, width, covered = choose_shape(columns, itemsize)
    return -(-columns // covered) * width / RELATIVE_SPEED[width]


def _tile(
    _: Any, height: Any, width: Any, adjacent: Any, left: Any, rows: Any, steps: Any, right: Any, result: Any
) -> Any:
    """Multiply one tile. With `left = (a, a_start)`, `rows = (a_rows, first, last)`, `steps = (table, begin, end)`,
    `right = (b, b_start, initial)` and `result = (c, c_start, c_rows, count)`:

        sums[r, j] = Σ a[a_start + a_rows[r] + table[k]] * b[b_start + k * columns + j]    for k in range(begin, end)
        c[c_start + c_rows[r] + j] = sums[r, j] + (b[initial + j] if initial >= 0 else its old value)

    for `j < count`, and `height` values of `r` from `first` on. Rows past `last` repeat it, to no effect. `adjacent`
    promises that the tile's rows are all there and that their `a_rows` go up by one, so one address serves them all.
    """
    if not all(isinstance(constant, types.Literal) for constant in (height, width, adjacent)):
        return None
    lanes = vectors.vector_of(left[0]).count
    parts = [INT64(v * lanes) for v in range(width.literal_value)]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def unpack(position: int) -> list[Any]:
            fields = zip(signature.args[position], cgutils.unpack_tuple(builder, args[position]))
            return [context.make_array(t)(context, builder, v) if isinstance(t, types.Array) else v for t, v in fields]

        def address(array: Any, offset: Any, count: Any = INT64(1)) -> Any:  # noqa: B008
            return vectors.emit_address(context, builder, array, offset, count, lanes)

        def b_row(offset: Any) -> list[Any]:
            return [vectors.emit_load(builder, address(b, add(offset, part), INT64(lanes)), vector) for part in parts]

        (a, a_start), (a_rows, first, last), (table, begin, end) = unpack(3), unpack(4), unpack(5)
        (b, b_start, initial), (c, c_start, c_rows, count) = unpack(6), unpack(7)
        add, vector = builder.add, context.get_value_type(vectors.vector_of(left[0]))
        numbers = [add(first, INT64(r)) for r in range(height.literal_value)]
        numbers = [builder.select(builder.icmp_signed("<", r, last), r, last) for r in numbers]
        starts = [add(a_start, builder.load(address(a_rows, r))) for r in numbers]
        if adjacent.literal_value:
            starts = [add(starts[0], INT64(r)) for r in range(len(starts))]
        pointers = [builder.gep(a.data, [start]) for start in starts]  # outside `a`, perhaps, until a step is added
        sums = [[cgutils.alloca_once_value(builder, vector(None)) for _ in parts] for _ in numbers]

        with cgutils.for_range(builder, end, start=begin) as k:
            step = builder.load(address(table, k.index))
            factors = b_row(add(b_start, builder.mul(k.index, INT64(lanes * len(parts)))))
            shared = builder.gep(pointers[0], [step])
            for r, (start, pointer, row_sums) in enumerate(zip(starts, pointers, sums)):
                address(a, add(start, step))  # only for its bounds check, when those are on
                place = builder.gep(shared, [INT64(r)]) if adjacent.literal_value else builder.gep(pointer, [step])
                number = vectors.emit_splat(builder, builder.load(place), lanes)
                for factor, total in zip(factors, row_sums):
                    product = vectors.emit_llvm(builder, "fmuladd", vector, vector, number, factor, builder.load(total))
                    builder.store(product, total)

        # The count is the same for every row, so each vector's lanes are worked out once.
        counts = [builder.sub(count, part) for part in parts]
        origins = [add(c_start, builder.load(address(c_rows, r))) for r in numbers]
        places = [[address(c, add(origin, part), n) for part, n in zip(parts, counts)] for origin in origins]

        def finish(whole: bool) -> None:
            masks = [None if whole else vectors.emit_mask(builder, n, lanes) for n in counts]

            def store_sums(addends: list[list[Any]]) -> None:
                for row in zip(sums, addends, places):
                    for total, addend, place, mask in zip(*row, masks):
                        vectors.emit_store(builder, place, builder.fadd(builder.load(total), addend), mask)

            with builder.if_else(builder.icmp_signed(">=", initial, INT64(0))) as (fresh, continued):
                with fresh:
                    store_sums([b_row(initial)] * len(sums))
                with continued:  # every load comes before any store, since a row may be repeated
                    store_sums(
                        [[vectors.emit_load(builder, p, vector, m) for p, m in zip(row, masks)] for row in places]
                    )

        with builder.if_else(builder.icmp_signed("==", count, INT64(lanes * len(parts)))) as (whole, ragged):
            with whole:
                finish(True)
            with ragged:
                finish(False)
        return context.get_dummy_value()

    operands = [
        types.BaseTuple.from_types([types.unliteral(t) for t in group]) for group in (left, rows, steps, right, result)
    ]
    return types.void(height, width, adjacent, *operands), emit


tile = intrinsic(prefer_literal=True)(_tile)
