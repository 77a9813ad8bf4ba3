"""`jacobian` and `hessian`: a pass for each row or column, batched, and in chunks so that memory stays bounded."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core import interpreter
from ..core.array import NdArray, asarray
from ..core.peeking import constant, rarely
from ..core.random import get_rng_state
from ..core.recording import recording
from ..guards.arguments import choice
from ..guards.unused import has_nan
from .containers import leaves, rebuild
from .derivatives import Argnums, Pushed, Run, check_callable, chosen, converted, finished, taping
from .forward import NeedsTape
from .hooks import any_hooked
from .mapping import mapped
from .recomputation import repeating

CHUNK_ELEMENTS = 1 << 21  # in the largest array of a batched pass
FEWEST_BATCHED = 5  # fewer passes are faster one by one


def jacobian(
    f: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False, *, mode: str = "auto"
) -> Callable[..., Any]:
    """The function that gives every partial derivative of `f(...)`, with shape `y.shape + x.shape`.

    The "reverse" `mode` makes a backward pass for each element of the result, and "forward" carries a tangent for each
    element of the arguments. "auto" takes the way with fewer. Where the result is a container, each of its arrays is
    replaced by a container like the argument. With `has_aux`, `f` returns `(result, aux)`, and so does this.

    A complex result of a complex argument must be holomorphic in it.

    >>> kt.jacobian(lambda x: x * x[0])(np.array([2.0, 3.0]))
    array([[4., 0.],
           [3., 2.]])
    """
    check_callable("jacobian", f)
    mode = choice("jacobian", "mode", mode, ("auto", "forward", "reverse"))
    return functools.partial(jacobian_of, f, argnums, has_aux, mode)


def hessian(f: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """The function that gives every second derivative of `f(...)`, with shape `y.shape + x.shape + x.shape`."""
    return jacobian(jacobian(f, argnums, has_aux), argnums, has_aux)


def jacobian_of(f: Callable[..., Any], argnums: Argnums, has_aux: bool, mode: str, /, *args: Any, **kwargs: Any) -> Any:
    """What the function that `jacobian` returns does."""
    partial, xs = chosen("jacobian", f, argnums, args, kwargs)
    state, found = get_rng_state(), None
    if mode == "forward":
        found = _by_tangents(partial, xs, has_aux, state)
    if found is None:
        with repeating(state) if mode == "forward" else contextlib.nullcontext():
            run = Run("jacobian", partial, xs, has_aux)
        is_tall = mode == "auto" and _count(run.targets) < _count(run.outputs)
        is_tall = mode == "forward" or (is_tall and not any_hooked(run.calls))  # only reverse mode runs hooks
        if is_tall and mode == "auto" and run.users_functions:  # whose `backward` may have no derivative
            with repeating(state):
                found = (
                    _by_tangents(partial, xs, has_aux, state) if all(op.has_jvp for op in run.users_functions) else None
                )
            is_tall = False
        found = found or _on_the_tape(run, is_tall)
    run, record, blocks = found
    rows = [rebuild(tuple(xs), [finished(block, record, not block.ndim) for block in row]) for row in blocks]
    result = rebuild(run.y, rows if isinstance(argnums, Sequence) else [row[0] for row in rows])
    return (result, run.auxiliary()) if has_aux else result


def _on_the_tape(run: Run, is_tall: bool) -> tuple[Any, bool, list[list[Any]]]:
    """The tape is there already, so in forward mode it is transposed, and `f` need not run again for each chunk."""
    record = run.records()
    with taping():
        route = (run.pushforward if is_tall else run.pullback).route
        largest = max((math.prod(call.shape) for call in route if type(call.dtype) is not tuple), default=1)
        passing = functools.partial(run.push if is_tall else run.pull, record=record)
        return run, record, _blocks(passing, run.targets, run.outputs, is_tall, largest, record)


def _by_tangents(f: Any, xs: Sequence[Any], has_aux: bool, state: Any) -> tuple[Any, bool, list[list[Any]]] | None:
    """True forward mode, which keeps no tape. None at a point where only a tape can tell the derivative."""

    def passing(directions: Sequence[Any]) -> list[NdArray]:
        with repeating(state):
            pushed = Pushed("jacobian", f, xs, [*map(asarray, directions)], has_aux)
        if has_nan(pushed.tangents):
            raise NeedsTape
        if any(rarely((constant(a) != constant(b)) & (a == a)) for a, b in zip(pushed.outputs, first.outputs)):
            raise ValueError(
                'jacobian: mode="forward" runs f several times, and its result has changed; draw its random numbers '
                'outside it, or use mode="auto"'
            )
        return [asarray(t) for t in pushed.finished_tangents()]

    given = [converted("jacobian", x, "an argument") for x in leaves(tuple(xs))]
    with contextlib.suppress(NeedsTape):
        first = Pushed("jacobian", f, xs, [None] * len(given), has_aux)  # it gives the shapes
        record = any(map(first.records, first.outputs))
        return first, record, _blocks(passing, given, first.outputs, True, first.forward.largest, record)
    return None


def _dtype(x: Any) -> np.dtype[Any]:
    return x.dtype if x.dtype.kind in "fc" else np.dtype(float)


def _units(x: Any) -> tuple[complex, ...]:
    return (1, 1j) if x.dtype.kind == "c" else (1,)


def _count(arrays: Sequence[Any]) -> int:
    return sum(math.prod(x.shape) * len(_units(x)) for x in arrays)


def _blocks(passing: Any, xs: Sequence[Any], ys: Sequence[Any], is_forward: bool, largest: int, record: bool) -> Any:
    """For each result and each argument, their Jacobian. `passing` maps a direction of one side to the other."""
    seeded, others = (xs, ys) if is_forward else (ys, xs)
    starts = [0, *itertools.accumulate(_count([x]) for x in seeded)]
    total, chunk = starts[-1], max(CHUNK_ELEMENTS // max(largest, 1), 1)

    def basis(first: int, count: int) -> list[Any]:
        """The directions with these numbers. The real parts of an array come before its imaginary parts."""
        return [
            sum(
                np.eye(count, size, first - start - k * size, _dtype(x)) * unit for k, unit in enumerate(_units(x))
            ).reshape(count, *x.shape)  # type: ignore[union-attr]
            for x, start in zip(seeded, starts)
            for size in [math.prod(x.shape)]
        ]

    with recording(record):
        if min(chunk, total) < (2 if interpreter.mode.get().follows_values else FEWEST_BATCHED):
            results = [passing([seed[0, ...] for seed in basis(i, 1)]) for i in range(total)]
            stacks = [asarray([row[k] for row in results] or np.empty((0, *y.shape))) for k, y in enumerate(others)]
        else:
            chunks = (basis(i, min(chunk, total - i)) for i in range(0, total, chunk))
            results = [mapped(passing, 0, 0, "same", seeds) for seeds in chunks]
            stacks = [asarray(np.concatenate(parts) if len(parts) > 1 else parts[0]) for parts in zip(*results)]

        def block(i: int, k: int) -> Any:
            """For the result `i` and the argument `k`."""
            (s, o), x, y = (k, i) if is_forward else (i, k), xs[k], ys[i]
            rows: Any = stacks[o] if len(seeded) == 1 else stacks[o][starts[s] : starts[s + 1]]
            if len(_units(seeded[s])) > 1:
                real, imaginary = rows[: len(rows) // 2], rows[len(rows) // 2 :]
                if len(_units(others[o])) == 1:
                    rows = real + 1j * imaginary
                else:
                    _check_holomorphic(constant(real), constant(imaginary), is_forward)
                    rows = real if is_forward else real.conj()
            rows = np.moveaxis(rows, 0, -1) if is_forward and rows.ndim > 1 else rows
            dtype = np.result_type(_dtype(x), 1j) if y.dtype.kind == "c" else _dtype(x)
            return rows.reshape(y.shape + x.shape).astype(dtype, copy=False)

        return [[block(i, k) for k in range(len(xs))] for i in range(len(ys))]


def _check_holomorphic(real: Any, imaginary: Any, is_forward: bool) -> None:
    """The Cauchy-Riemann equations, for the passes with the units 1 and 1j. Each result has a scale of its own."""
    if not real.size:
        return
    eps, scales = np.finfo(real.dtype).eps, abs(real).max(0 if is_forward else (*range(1, real.ndim),), keepdims=True)
    if rarely(abs(imaginary - 1j * real) > math.sqrt(eps) * scales + 64 * eps * scales.max()):
        raise TypeError(
            "jacobian: a complex result is not holomorphic in a complex argument, so no one complex number is its "
            "derivative; return its .real and .imag"
        )
