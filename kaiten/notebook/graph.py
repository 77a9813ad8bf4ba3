"""The boxes and arrows of a tape: folded by module, and cut down to what a page can hold."""

from __future__ import annotations

import dataclasses
import heapq
import math
import textwrap
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from ..core.access import maker
from ..core.array import NdArray, asarray
from ..core.outputs import Output
from ..core.tape import Call
from ..core.views import Viewing
from ..functions import _ops
from ..nn import Parameter
from ..support import markup
from ..support.scope import Scope
from ..support.trees import unboxed
from .naming import Names, holder
from .notes import SMALL, End, Notes, scope_of

MOST_CALLS = 20_000  # that are looked at
MOST_INPUTS = 8  # that are drawn for one box
_REARRANGING = Viewing, _ops.Copy
ROOMY = 30  # modules are opened while the drawing has no more boxes than this
WIDTH, LONGEST_NAME = 30, 44  # in characters
MOST_ROWS = 4  # of an array's numbers
FEW = 6  # numbers, which are shown even if their rows must be broken


@dataclasses.dataclass(eq=False)
class Box:
    kind: str  # "leaf", "constant", "call", "module" or "cut"
    title: str
    lines: list[tuple[str, str]]  # each with its style: "plain", "faint" or "gradient"
    inputs: list[Box] = dataclasses.field(default_factory=list)
    arrivals: dict[int, str] = dataclasses.field(default_factory=dict)  # a last line, from each step of `explain` on


def one_array(op: str, y: Any) -> NdArray:
    if isinstance(unboxed(y), NdArray | np.ndarray | np.generic | int | float | complex):
        return asarray(y)
    raise TypeError(f"{op}: needs one array, such as a loss or model(x), got {type(y).__name__}")


def is_output(call: Call) -> bool:
    """Whether this only stands for one of several outputs of its parent."""
    return type(call.function) is Output


def op_name(call: Call) -> str:
    whole: Any = call.parents[0]
    return f"{whole.function.name}[{call.function.position}]" if is_output(call) else str(call.function.name)


def _newest_calls(root: Call) -> tuple[list[Call], bool]:
    """The calls behind `root` that are not leaves, newest first, and whether that is all of them."""
    calls: list[Call] = []
    waiting, seen = [(-root.order, root)] if root.parents else [], {root}
    while waiting and len(calls) < MOST_CALLS:
        calls.append(call := heapq.heappop(waiting)[1])
        for parent in call.parents:
            if parent is not None and parent.parents and parent not in seen:
                seen.add(parent)
                heapq.heappush(waiting, (-parent.order, parent))
    return calls, not waiting


def _short(text: object) -> str:
    line = markup.printable(text).replace("\n", " ")
    return line if len(line) <= LONGEST_NAME else f"{line[: LONGEST_NAME - 1]}…"


def _norm(a: Any) -> str:
    return f"norm {markup.number(np.linalg.norm(np.ravel(a).astype(complex)))}"


def _rows(a: Any, room: int) -> list[str] | None:
    """All the numbers, if they fit in a small box."""
    if np.size(a) > SMALL:
        return None
    if len(text := markup.numbers(a)) <= room or not np.ndim(a):
        return [text]
    rows = [markup.numbers(row) for row in a.reshape(-1, a.shape[-1])]
    if len(rows) <= MOST_ROWS and max(map(len, rows)) <= room:
        return rows
    return [line for row in rows for line in textwrap.wrap(row, room, subsequent_indent=" ")] if a.size <= FEW else None


def _array_lines(a: Any, prefix: str, style: str) -> list[tuple[str, str]]:
    """Where the numbers do not fit, a gradient shows its norm, and a value nothing."""
    if a is None or not np.size(a):
        return []
    lines = _rows(a, WIDTH - len(prefix)) or ([_norm(a)] if prefix else [])
    return [((" " * len(prefix) if i else prefix) + line, style) for i, line in enumerate(lines)]


def gradient_line(a: Any) -> str:
    lines = _array_lines(a, "grad ", "gradient")
    return lines[0][0] if len(lines) == 1 else f"grad {_norm(a)}"


def _form(like: Call | End) -> list[tuple[str, str]]:
    return [(f"{like.shape} {like.dtype}", "faint")] if like.shape and type(like.dtype) is not tuple else []


class Graph:
    """Once it is built, `boxes` lists inputs before their users, and `note` says what was left out."""

    def __init__(self, y: NdArray, depth: int | None, most: int, gradients: bool = True) -> None:
        self.names, self.most, self.gradients, self.note = Names(), most, gradients, ""
        self.by_key: dict[Hashable, Box] = {}
        self.results: dict[Call, Box] = {}  # the box that shows each call's result, if one does
        self.entrances: dict[Hashable, Call] = {}
        self.only_output: dict[Call | None, Call | None] = {}  # a call shares a box with the one output that is used
        self.y, self.root = y, maker(y)
        self.calls, self.complete = _newest_calls(self.root) if self.root else ([], True)
        self.oldest = self.calls[-1].order if self.calls else 0
        for output in filter(is_output, self.calls):
            self.only_output[output.parents[0]] = None if output.parents[0] in self.only_output else output
        self.chains: dict[Scope | None, list[Scope]] = {None: []}
        for scope in dict.fromkeys(filter(None, map(scope_of, self.calls))):
            self.chains[scope] = scope.chain()
            self.names.path(scope)
        self.deepest = max(map(len, self.chains.values()))
        self.containers = {outer for chain in self.chains.values() for outer in chain[:-1]}
        self.depth = self.roomy_depth(self.calls) if depth is None else depth
        self.entrances.clear()

    def build(self) -> Graph:
        if self.root is None:
            y = self.y
            value = End(y.name, y.shape, y.dtype, y.data.tobytes() if y.size <= SMALL else None)
            self.boxes, self.note = [self.constant(value)], "This array is not on the tape."
            return self
        if not self.calls:
            self.by_key[self.root] = self.leaf(self.root, None)
        self.connect(self.calls, self.complete, self.most)
        return self

    def key(self, call: Call, depth: int | None = None) -> Hashable:
        """The call itself, or the run of a module that it folds into. Single layers open only once all else has."""
        call = self.only_output.get(call) or call
        depth, chain = self.depth if depth is None else depth, self.chains.get(scope_of(call), [])
        if not call.parents:
            return call
        if depth < len(chain):
            return chain[depth]
        return chain[-1] if depth < self.deepest and len(chain) > 1 and chain[-1] not in self.containers else call

    def box_of(self, call: Call) -> Box:
        return self.by_key.get(self.key(call), self.boxes[0])

    def sources(self, call: Call, key: Hashable) -> Iterator[Call | End]:
        """The inputs to draw. A folded module hides its parameters, and what it made or holds that has no name."""
        ends, is_folded = Notes(call).ends, isinstance(key, Scope)
        for position, parent in enumerate(call.parents):
            if parent is not None:
                if not is_folded or parent.parents or not isinstance(holder(parent), Parameter):
                    yield parent
            elif (end := ends.get(position)) is None:
                continue
            elif not is_folded or end.name or (position == 0 and end.shape and self.first_of_module(call, key)):
                yield end._replace(name=self.names.of_constant(end, call, position))

    def first_of_module(self, call: Call, key: Hashable) -> bool:
        """Whether this is the module's first call with an untracked first input, which is likely the module's own."""
        return self.entrances.setdefault(key, call) is call

    def roomy_depth(self, calls: list[Call]) -> int:
        """The deepest folding that leaves room, but one that opens the model at least."""
        for depth in range(self.deepest, 1, -1):
            keys: set[Hashable] = set()
            for call in calls:
                keys.add(key := self.key(call, depth))
                keys.update(id(x) for x in self.sources(call, key) if isinstance(x, Call) and not x.parents)
                if len(keys) > (ROOMY // 2 if depth == self.deepest else ROOMY):
                    break
            else:
                return depth
        return 0 if self.deepest == 1 and len(calls) > ROOMY else 1

    def connect(self, calls: list[Call], complete: bool, most: int) -> None:
        groups: dict[Hashable, list[Call]] = {}
        for call in calls:
            groups.setdefault(self.key(call), []).append(call)
        inputs: dict[Hashable, list[Any]] = {}
        extras: dict[Hashable, Box] = {}
        exits: dict[Hashable, dict[Call, None]] = {}  # the results that leave each folded module
        for key, members in groups.items():
            if len(inputs) + len(extras) >= most:
                break
            wanted: list[Any] = []
            for call in reversed(members):
                ends = dict(zip(call.parents, map(Notes(call).ends.get, range(len(call.parents)))))
                for x in self.sources(call, key):
                    if len(wanted) > MOST_INPUTS:
                        break
                    if isinstance(x, Call) and self.key(x) is not key:
                        exits.setdefault(self.key(x), {})[x] = None
                    if isinstance(x, End):
                        wanted.append(constant := object())
                        extras[constant] = self.constant(x)
                    elif (source := self.key(x)) is not key and (isinstance(key, Call) or source not in wanted):
                        wanted.append(source)
                        if not x.parents and x not in extras:
                            extras[x] = self.leaf(x, ends[x])
            inputs[key] = wanted
        self.by_key |= extras
        for key in reversed(inputs):
            self.by_key[key] = (
                self.module(key, groups[key], [*exits.get(key, groups[key][:1])])
                if isinstance(key, Scope)
                else self.call(groups[key][0])
            )
        hidden = len(calls) - sum(len(groups[key]) for key in inputs)
        cut = Box("cut", f"… {'' if complete else 'over '}{hidden:,} earlier calls", [])
        for key, wanted in inputs.items():
            box = self.by_key[key]
            box.inputs = [self.by_key.get(source, cut) for source in wanted[:MOST_INPUTS]]
            if len(wanted) > MOST_INPUTS:
                box.lines.append((f"only {MOST_INPUTS} of its inputs are drawn", "faint"))
        self.boxes = _reachable(next(reversed(self.by_key.values())))
        if hidden or not complete:
            self.boxes.sort(key=lambda box: box is not cut)
            self.note = "Cut down to the newest calls." + " Raise max_nodes to see more." * bool(hidden)

    def title_of(self, call: Call) -> str:
        name = self.names.of_call(call)
        if not call.parents:
            return _short(name or "leaf")
        op = op_name(call)
        if self.only_output.get(call.parents[0]) is call:
            op = op.removesuffix("[0]")  # its other outputs, such as batch norm's statistics, are of no interest
        return _short(op) if name is None else f"{_short(name)} = {_short(op)}"

    def result_lines(self, call: Call, value: Any) -> list[tuple[str, str]]:
        x, gradient = holder(call), Notes(call).gradient
        if x is not None and (gradient is None or not call.parents or x.grad is not None):
            gradient = x.grad
        elif gradient is not None:
            gradient = gradient.conj()  # as it travelled
        lines = _form(call) + _array_lines(value, "", "plain")
        return lines + _array_lines(gradient if self.gradients else None, "grad ", "gradient")

    def leaf(self, call: Call, end: End | None) -> Box:
        present = x.data if (x := holder(call)) is not None and x.size <= SMALL else None
        self.results[call] = Box("leaf", self.title_of(call), self.result_lines(call, end.value if end else present))
        return self.results[call]

    def constant(self, end: End) -> Box:
        lines = _form(end) + _array_lines(end.value, "", "plain")
        if end.name is None and not end.shape:
            return Box("constant", _short(f"{end.value:.8g}") if end.dtype is None else lines[0][0], [])
        return Box("constant", _short(end.name or "constant"), lines)

    def call(self, call: Call) -> Box:
        where = [(_short(self.names.label(scope)), "faint")] if (scope := scope_of(call)) and scope.outer else []
        self.results[call] = Box("call", self.title_of(call), where + self.result_lines(call, Notes(call).value))
        return self.results[call]

    def module(self, scope: Scope, calls: list[Call], results: list[Call]) -> Box:
        counts = Counter(map(_short, self.contents(scope, calls)))
        ops = ", ".join(name if count == 1 else f"{name}\xa0×{count}" for name, count in counts.items())
        lines = [(line.replace("\xa0", " "), "plain") for line in textwrap.wrap(ops, WIDTH, max_lines=3)]
        leaves = {p for call in calls for p in call.parents if p is not None and isinstance(holder(p), Parameter)}
        if count := sum(math.prod(leaf.shape) for leaf in leaves):
            lines.append((f"{count:,} parameters", "faint"))
        last, title = results[0], _short(self.names.label(scope))
        for number, result in enumerate(sorted(results, key=lambda call: call.order)[:3], 1):
            if (name := self.names.of_call(result)) or len(results) > 1:
                lines.append((f"gives {_short(name)}" if name else f"result {number} of {len(results)}:", "title"))
            lines += self.result_lines(result, Notes(result).value)
        self.results[last] = Box("module", title, lines)
        return self.results[last]

    def contents(self, scope: Scope, calls: list[Call]) -> list[str]:
        """The layers that a module ran, and its own ops. Those that only rearrange count if there is nothing else."""
        level, parts = len(scope.chain()), dict[Hashable, Any]()
        for call in reversed(calls):
            if inner := self.chains.get(scope_of(call), [])[level:]:
                parts[inner[0]] = inner[0].kind, False
            elif not is_output(call):
                parts[call] = call.function.name, isinstance(call.function, _REARRANGING)
        return [name for name, is_minor in parts.values() if not is_minor] or [name for name, _ in parts.values()]


def _reachable(last: Box) -> list[Box]:
    """`last` and the boxes behind it, each after its inputs."""
    ordered: list[Box] = []
    seen, stack = {last}, [(last, iter(last.inputs))]
    while stack:
        rest = stack[-1][1]
        if (source := next((x for x in rest if x not in seen), None)) is None:
            ordered.append(stack.pop()[0])
        else:
            seen.add(source)
            stack.append((source, iter(source.inputs)))
    return ordered
