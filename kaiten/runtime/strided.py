"""The kernels that walk arrays of any strides, a run of the innermost axis at a time.

A `walk` is a table with a column for each axis, innermost first: its length, and then each array's stride in bytes.
A kernel takes a range of the elements, in units of `unit`.
"""

from typing import Any

from .jit import helper, kernel
from .native import WORD, call, pointer, poke, words


@helper
def _offsets(walk: Any, position: int) -> tuple[int, int, int]:
    a = b = c = 0
    for axis in range(walk.shape[1]):
        if position:
            position, index = divmod(position, walk[0, axis])
            a, b, c = a + index * walk[1, axis], b + index * walk[2, axis], c + index * walk[3, axis]
    return a, b, c


@helper
def _rows(walk: Any, at: int, stop: int) -> tuple[int, int]:
    """How many runs, and of what length, can be taken from `at` by steps along the second axis alone."""
    row, column = divmod(at, walk[0, 0])
    if column or stop - at < walk[0, 0]:
        return 1, min(walk[0, 0] - column, stop - at)
    return min(walk[0, 1] - row % walk[0, 1], (stop - at) // walk[0, 0]), walk[0, 0]


@kernel
def run_loop(start: int, stop: int, unit: int, walk: Any, addresses: Any, loop: Any, errors: int) -> bool:
    """Run a ufunc's own inner loop. Declines if that raises one of the floating-point flags in `errors`."""
    function, context, extra, take_flags = loop
    data = words(7)
    steps, length, at = data + 3 * WORD, data + 6 * WORD, start * unit
    for k in range(3):
        poke(steps, k, walk[k + 1, 0])
    if errors:
        call(take_flags, ())
    while at < stop * unit:
        offsets, (rows, count) = _offsets(walk, at), _rows(walk, at, stop * unit)
        for row in range(rows):
            for k in range(3):
                poke(data, k, addresses[k] + offsets[k] + row * walk[k + 1, 1])
            poke(length, 0, count)
            call(function, (context, data, length, steps, extra))
        at += rows * count
    return bool(errors and call(take_flags, ()) & errors)


@kernel
def copy(start: int, stop: int, walk: Any, addresses: Any, like_source: Any, like_target: Any) -> None:
    """It converts as NumPy does between the dtypes of the two empty arrays."""
    step, target_step = walk[1, 0] // like_source.itemsize, walk[2, 0] // like_target.itemsize
    while start < stop:
        offsets, (rows, count) = _offsets(walk, start), _rows(walk, start, stop)
        for row in range(rows):
            source = pointer(like_source, addresses[0] + offsets[0] + row * walk[1, 1])
            target = pointer(like_target, addresses[1] + offsets[1] + row * walk[2, 1])
            if step == 1 == target_step:
                for i in range(count):
                    target[i] = source[i]
            elif step == 0 and target_step == 1:
                value = source[0]
                for i in range(count):
                    target[i] = value
            else:
                for i in range(count):
                    target[i * target_step] = source[i * step]
        start += rows * count
