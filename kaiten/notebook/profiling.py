"""`profile`: where the time and the memory of a block go, by op and by layer."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Callable, Generator, Sequence
from time import perf_counter
from typing import Any

import numpy as np

from ..core.access import last_maker
from ..core.function import Op
from ..core.interpreter import Interpreter, running
from ..core.tape import Call, RunRule, Seeds
from ..guards.debugging import numbers_in
from ..nn import Parameter
from ..optimizers import Optimizer
from ..support import markup
from ..support.interrupts import Finally, guarded
from ..support.scope import Scope, ScopeNames, current_scope
from ..support.trees import leaves
from ..support.types import Value
from .graph import is_output
from .notes import scope_of

NO_LAYER = "(in no layer)"
MOST_ROWS = 30


@guarded
def profile() -> Generator[Profile, None, None]:
    """Measure a `with` block. The result shows as two tables, by op and by layer.

    Run the code once beforehand, so that no kernel is compiled in the block. A compiled function runs uncompiled.

    >>> model = nn.Sequential(nn.Linear(4, 3), nn.Tanh())
    >>> with kt.profile() as measured:
    ...     model(np.ones((10, 4), np.float32)).sum().backward()
    >>> measured.by_op["tanh"].calls, measured.by_layer["1: Tanh"].forward_bytes
    (1, 120)
    """
    meter, start = _Meter(result := Profile()), perf_counter()

    def stop() -> None:
        result.seconds = perf_counter() - start - meter.own_seconds

    with Finally(stop), running(meter):
        yield result


@dataclasses.dataclass
class Cost:
    calls: int = 0
    forward_seconds: float = 0
    backward_seconds: float = 0
    forward_bytes: int = 0  # of new results
    saved_bytes: int = 0  # kept for backward, other than parameters. An array counts for the first call that keeps it
    backward_bytes: int = 0  # of new gradients

    @property
    def seconds(self) -> float:
        return self.forward_seconds + self.backward_seconds


def _arrays(values: Any) -> list[Any]:
    return [x for x in numbers_in(values) if isinstance(x, np.ndarray | np.generic)]


def _new_bytes(results: Any, sources: Any) -> int:
    """Views take no memory."""
    old = _arrays(sources)
    return sum(y.nbytes for y in _arrays(results) if not any(np.may_share_memory(y, x) for x in old))


class _Meter(Interpreter):
    """What an op, a rule or an optimizer does inside is charged to it as a whole."""

    def __init__(self, into: Profile) -> None:
        super().__init__()
        self.into, self.names, self.is_busy = into, ScopeNames(), False
        self.saved: weakref.WeakSet[Any] = weakref.WeakSet()
        self.own_seconds = 0.0

    def timed(self, function: Callable[..., Any], *args: Any) -> tuple[Any, float, float]:
        with Finally(lambda: setattr(self, "is_busy", False)):
            self.is_busy, start = True, perf_counter()
            return function(*args), start, perf_counter()

    def charge(self, name: str, scope: Scope | None, since: float, **amounts: float) -> None:
        layer = self.names.label(scope) if scope else NO_LAYER
        for cost in self.into.by_op.setdefault(name, Cost()), self.into.by_layer.setdefault(layer, Cost()):
            for field, amount in amounts.items():
                setattr(cost, field, getattr(cost, field) + amount)
        self.own_seconds += perf_counter() - since

    def apply(self, op: Op, inputs: Sequence[Any]) -> Any:
        if self.is_busy:
            return self.below.apply(op, inputs)
        result, start, end = self.timed(self.below.apply, op, inputs)
        amounts = dict(forward_bytes=_new_bytes(result, inputs), saved_bytes=self.newly_saved(result, inputs))
        self.charge(op.name, current_scope.get(), end, calls=1, forward_seconds=end - start, **amounts)
        return result

    def newly_saved(self, result: Any, inputs: Sequence[Any]) -> int:
        if (call := next(filter(None, map(last_maker, leaves(result))), None)) is None:
            return 0
        call = call.parents[0] if is_output(call) else call
        weights, arrays = [x for x in inputs if isinstance(x, Parameter)], [*call.stack]
        for saved in filter(None, call.saved or ()):
            for part in getattr(saved, "parts", [saved]):
                arrays += [part.array] * (part not in self.saved)
                self.saved.add(part)
        return _new_bytes(arrays, weights)

    def call(self, function: Any, run: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self.is_busy or not (args and isinstance(args[0], Optimizer)) or any(map(callable, leaves([args, kwargs]))):
            return self.below.call(function, run, args, kwargs)  # the ops of a closure count for themselves
        result, start, end = self.timed(self.below.call, function, run, args, kwargs)
        self.charge(f"{type(args[0]).__name__}.{function.__name__}", None, end, calls=1, forward_seconds=end - start)
        return result

    def rules(self, run_rule: RunRule, used: Seeds) -> RunRule:
        run = self.below.rules(run_rule, used)

        def measured(call: Call, copy: Call, grad: Value) -> Any:
            if self.is_busy or not copy.parents or is_output(call):
                return run(call, copy, grad)
            grads, start, end = self.timed(run, call, copy, grad)
            size = _new_bytes([part for parent, part in zip(copy.parents, grads) if parent], grad)
            self.charge(call.function.name, scope_of(call), end, backward_seconds=end - start, backward_bytes=size)
            return grads

        return measured


def _memory(count: int) -> str:
    power = min((len(str(count)) - 1) // 3, 3)
    return f"{count / 1000**power:.{1 if power else 0}f} {('B', 'kB', 'MB', 'GB')[power]}" if count else ""


def _milliseconds(seconds: float) -> str:
    return f"{1e3 * seconds:,.{2 if seconds < 0.01 else 1 if seconds < 0.1 else 0}f} ms" if seconds else ""


class Profile:
    """`by_op` and `by_layer` give the `Cost` under each name, and `seconds` is the whole block's, less the measuring.

    An op counts for the innermost layer that it ran in, so the rows of either table add up.
    """

    def __init__(self) -> None:
        self.by_op: dict[str, Cost] = {}
        self.by_layer: dict[str, Cost] = {}
        self.seconds = 0.0

    def _cells(self, heading: str, costs: dict[str, Cost]) -> list[list[str]]:
        def row(name: str, parts: Sequence[Cost]) -> list[str]:
            cost = Cost(*map(sum, zip(*map(dataclasses.astuple, parts))))
            times = map(_milliseconds, (cost.forward_seconds, cost.backward_seconds))
            sizes = map(_memory, (cost.forward_bytes, cost.saved_bytes, cost.backward_bytes))
            return [name, f"{cost.calls:,}" * bool(cost.calls), *times, f"{cost.seconds / whole:.0%}", *sizes]

        ranked = sorted(costs, key=lambda name: -costs[name].seconds)
        whole = max(self.seconds, sum(cost.seconds for cost in costs.values()), 1e-12)
        shown = ranked[:MOST_ROWS] if costs is self.by_op else [name for name in costs if name in ranked[:MOST_ROWS]]
        cells = [[heading, "Ops", "Forward", "Backward", "Time", "Results", "Saved", "Grads"]]
        cells += [row(name, [costs[name]]) for name in shown]
        if rest := ranked[MOST_ROWS:]:
            cells.append(row(f"({len(rest):,} others)", [costs[name] for name in rest]))
        return [*cells, row("Total", [*costs.values()])]

    def _tables(self) -> list[list[list[str]]]:
        has_layers = set(self.by_layer) - {NO_LAYER}
        return [self._cells("Op", self.by_op), *([self._cells("Layer", self.by_layer)] if has_layers else [])]

    def _footnote(self) -> str:
        return f"The block took {1e3 * self.seconds:,.1f} ms. What is in no row went on the Python between the ops."

    def __repr__(self) -> str:
        return "\n\n".join([*(markup.columns(cells, "lrrrrrrr") for cells in self._tables()), self._footnote()])

    def _repr_html_(self) -> str:
        tables = [f'<div style="overflow-x:auto">{markup.table(cells, "lrrrrrrr")}</div>' for cells in self._tables()]
        return f'<div style="display:grid;gap:8px;font:12px sans-serif">{"".join(tables)}{self._footnote()}</div>'
