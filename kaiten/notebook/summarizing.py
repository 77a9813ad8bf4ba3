"""`summary`: a model's layers, with their shapes, parameters and multiply-adds."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from .. import functions as F
from ..core.recording import no_grad
from ..guards.arguments import integer
from ..nn import Module
from ..program.steps import Program, Step, expanded, values_in
from ..program.tracer import record, stand_ins
from ..support import markup
from ..support.scope import Scope, ScopeNames

ops = F._ops


def summary(model: Module, *inputs: Any, depth: int | None = None, **keywords: Any) -> Summary:
    """Run `model(*inputs, **keywords)` once, in eval mode, and list the layers that ran, down to `depth`.

    The model is not changed.

    The multiply-adds are those of matrix products and convolutions, for the whole batch. A row includes the layers
    inside it. A parameter that layers share counts in the first, and is marked as tied in the others.

    >>> kt.summary(nn.Sequential(nn.Linear(4, 3), nn.ReLU()), np.zeros((10, 4)))
    Layer  Type        Output   Parameters  Multiply-adds
    0      Linear      (10, 3)          15            120
    1      ReLU        (10, 3)
    Total  Sequential  (10, 3)          15            120
    """
    if not isinstance(model, Module):
        raise TypeError(f"summary: needs an nn.Module, got {type(model).__name__}")
    if inputs and isinstance(inputs[0], tuple) and all(isinstance(n, int) for n in inputs[0]):
        raise TypeError(f"summary: needs an example input, and not a shape; pass np.zeros({inputs[0]})")
    depth = None if depth is None else integer("summary", "depth", depth, 0)
    with no_grad(), model._in_eval_mode():
        program, _ = record(model, *stand_ins((inputs, keywords)))
    return Summary(model, program, depth)


def _size(x: Any) -> int:
    return int(math.prod(x.shape))


def _count(parameters: Iterable[Any]) -> int:
    return sum(map(_size, parameters))


def _first(items: Sequence[object], most: int) -> str:
    return ", ".join([*map(str, items[:most]), *["…"] * (len(items) > most)])


def _recurrent(step: Step) -> int:
    given = step.arguments()
    return int(math.prod(given["x"].shape[:2])) * (_size(given["weight_ih"]) + _size(given["weight_hh"]))


def _attention(step: Step) -> int:
    y, (keys, features) = step.outputs[0], step.arguments()["key"].shape[-2:]
    return math.prod(y.shape[:-1]) * int(keys * (features + y.shape[-1]))


def _convolution(step: Step) -> int:
    given = step.arguments()
    cells = given["x"] if step.op in _TRANSPOSED else step.result
    return _size(cells) * _size(given["weight"]) // int(given["weight"].shape[0])


_TRANSPOSED = F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d
_COUNTERS: dict[Any, Any] = {
    **dict.fromkeys((F.conv1d, F.conv2d, F.conv3d, *_TRANSPOSED), _convolution),
    **dict.fromkeys((F.rnn, F.gru, F.lstm), _recurrent),
    F.scaled_dot_product_attention: _attention,
}


def _multiply_adds(step: Step) -> int:
    if isinstance(step.op, ops.Linear | ops.MatMul):
        return _size(step.result) * int(step.args[0].shape[-1])
    return int(_COUNTERS[step.op](step)) if step.op in _COUNTERS else 0


class Row(NamedTuple):
    name: str
    kind: str
    shapes: list[tuple[int, ...]]
    parameters: int
    multiply_adds: int
    depth: int = 0
    runs: int = 1
    tied: tuple[str, ...] = ()  # the names under which earlier rows count parameters that this layer uses too


class Summary:
    """A table. It has `rows`, and the totals `parameters`, `trainable` and `multiply_adds`."""

    def __init__(self, model: Module, program: Program, depth: int | None) -> None:
        work: Counter[Scope] = Counter()
        names, root = ScopeNames(), program._modules[-1][0]
        for step in expanded(program.steps, lambda step: step.op in _COUNTERS):
            for scope in step.scope.chain() if step.scope else ():
                work[scope] += _multiply_adds(step)
        self.rows: list[Row] = []
        results = dict(program._modules)
        inside: dict[Scope | None, list[Scope]] = {}
        for scope in results:
            inside.setdefault(scope.outer, []).append(scope)

        counted: dict[int, str] = {}  # the parameters in the rows that are complete

        def row(name: str, kind: str, parameters: Iterable[Any], shapes: Any, *rest: Any) -> Row:
            return Row(name, kind, shapes, _count(p for p in parameters if id(p) not in counted), *rest)

        def add_rows(runs: list[Scope], level: int) -> None:
            """For the runs of a module inside one row, and for what is in it."""
            scope = runs[0]
            module, path, start = scope.module(), names.path(scope), len(self.rows)
            own = {f"{path}.{name}".lstrip("."): p for name, p in module.named_parameters()}
            shapes = [value.shape for value in values_in(results[scope])]
            tied = tuple(counted[id(p)] for p in own.values() if id(p) in counted)
            self.rows.append(
                row(path, scope.kind, own.values(), shapes, sum(work[run] for run in runs), level, len(runs))
            )
            is_opened = depth is None or level + 1 < depth
            layers: dict[int, list[Scope]] = {}
            for inner in [inner for run in runs for inner in inside.get(run, [])] if is_opened else []:
                if inner.module() is not None:
                    layers.setdefault(id(inner.module()), []).append(inner)
            for layer in layers.values():
                add_rows(layer, level + 1)
            for name, child in module.named_children() if is_opened and scope is root else []:
                if not any(id(inner) in ran for inner in child.modules()) and _count(child.parameters()):
                    self.rows.append(row(name, child._get_name(), child.parameters(), [], 0, 0, 0))
                    counted.update({id(p): f"{name}.{last}" for last, p in child.named_parameters()} | counted)
            is_leaf = len(self.rows) == start + 1
            for name, p in own.items():
                if id(p) not in counted and not is_leaf:  # no row below has it, so they would not add up
                    self.rows.append(row(name, "Parameter", [p], [p.shape], 0, level + 1))
                counted.setdefault(id(p), name)
            self.rows[start] = self.rows[start]._replace(tied=tied * is_leaf)

        ran = {id(scope.module()) for scope in results}
        add_rows([root], -1)
        self._total = self.rows.pop(0)._replace(name="Total", depth=0)
        self.parameters, self.multiply_adds = self._total.parameters, self._total.multiply_adds
        self.trainable = _count(p for p in model.parameters() if p.requires_grad)

    def _cells(self) -> list[list[str]]:
        cells = [["Layer", "Type", "Output", "Parameters", "Multiply-adds", "Shared"]]
        for row in (*self.rows, self._total):
            name = "  " * row.depth + markup.printable(row.name) + f" (run {row.runs} times)" * (row.runs != 1)
            shapes, tied = _first(row.shapes, 3), f"tied to {_first(row.tied, 2)}" * bool(row.tied)
            cells.append([name, row.kind, shapes, *(f"{n:,}" if n else "" for n in row[3:5]), tied])
        if self.trainable < self.parameters:
            cells.append(["Trainable", "", "", f"{self.trainable:,}", "", ""])
        return cells if any(row.tied for row in self.rows) else [line[:-1] for line in cells]

    def __repr__(self) -> str:
        return markup.columns(self._cells(), "lllrrl")

    def _repr_html_(self) -> str:
        return markup.table(self._cells(), "lllrrl")
