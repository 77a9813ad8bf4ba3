"""Walks back from an array, and writes down what each call does with its gradient."""

from __future__ import annotations

import itertools
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.array import plain
from ..core.gradients import history, run_any_rule
from ..core.interpreter import mode
from ..core.recording import for_rules
from ..core.saved import Released
from ..core.sums import Part, accumulate, conjugate
from ..core.tape import Call, walk
from ..support import markup
from ..support.interrupts import Finally
from ..support.trees import leaves
from ..support.types import Plain, Value
from . import keeping
from .graph import Box, Graph, gradient_line, is_output
from .notes import SMALL, Notes, scope_of
from .rules import Rule, equation

MOST_ITEMS = 8  # inputs, stack entries or leaves in one step
_CONJUGATES = "for complex numbers, the slope that multiplies the gradient is conjugated"


class Item(NamedTuple):
    text: str
    html: str


class Step(NamedTuple):
    title: str
    box: Box | None
    sections: dict[str, list[Item]]


def _shown(label: str, value: Any, verb: str = "=") -> Item:
    a = plain(value)
    if not (isinstance(a, np.ndarray | np.generic) and a.dtype.kind in "biufc"):
        text = f"{label} {verb} {textwrap.shorten(markup.printable(repr(a)), 200)}"
    elif a.size <= SMALL:
        text = f"{label} {verb} {markup.numbers(a)}"
    else:
        text = f"{label} {verb} {a.shape}: {markup.statistics(a)}"
        summary = f'<summary style="cursor:pointer;display:list-item">{markup.escape(text)}</summary>'
        return Item(text, f"<details>{summary}{markup.grid(a, planes=1, side=8)}</details>")
    if isinstance(a, np.ndarray) and a.ndim > 1 and a.size > a.shape[-1] and a.dtype.kind in "biufc":
        return Item(text, f"<div>{markup.escape(f'{label} {verb}')}</div>{markup.grid(a)}")
    return _words(text)


def _words(text: str) -> Item:
    return Item(markup.printable(text), f'<div style="white-space:pre-wrap">{markup.escape(text)}</div>')


def _some(items: Sequence[Any], show: Any = lambda name, x: [_shown(name, x)]) -> list[Item]:
    shown = [item for each in items[:MOST_ITEMS] for item in show(*each)]
    return shown + [_words(f"… and {len(items) - MOST_ITEMS:,} more")] * (len(items) > MOST_ITEMS)


def _receipt(name: str, part: Plain, total: Plain | None) -> Iterator[Item]:
    yield _shown(name, part, "gets")
    if total is not None:
        yield _shown(f"  so that, with what it had, {name}.grad", total)


def _name_the_rest(graph: Graph, calls: Sequence[Call]) -> None:
    """Give t1, t2 and so on to the arrays that have no name, with a letter that the student does not use so."""
    taken = " ".join(map(str, [*graph.names.taken, *filter(None, map(graph.names.of_call, calls))]))
    stem = next((stem for stem in "tuvr" if not re.search(rf"\b{stem}\d+\b", taken)), "unnamed")
    numbers = itertools.count(1)
    for call in calls:
        if type(call.dtype) is not tuple and not graph.names.of_call(call):
            graph.names.variables[call] = f"{stem}{next(numbers)}"


class Narration:
    """It watches a backward walk, and keeps sums of its own. The boxes of `graph` are told what arrives, and when."""

    def __init__(self, graph: Graph, root: Call, seed: Plain, most: int) -> None:
        calls = history([root], graph.oldest)
        _name_the_rest(graph, calls)
        graph.names.tell_apart(calls)
        graph.build()
        self.graph, self.seeds = graph, [(root, conjugate(seed))]
        self.steps: list[Step] = []
        self.totals: dict[Call, Plain] = {}
        self.reached: dict[Call | None, list[Call]] = {}  # the outputs of a call with several that have got a gradient
        self.arrive(root, seed, 0)
        released = [call for call in calls if call.saved is None and keeping.is_kept(call)]
        try:
            with Finally(lambda: _release(released)):
                for call in released:
                    keeping.restore(call)
                self.ending = for_rules(lambda: self.walk(most), record=False)
        except Released:
            raise RuntimeError(
                "explain: backward has released what this tape had saved, and only the latest few small tapes are "
                "kept. Compute the result again and call explain before backward, or pass retain_graph=True to backward"
            ) from None

    def walk(self, most: int) -> Step:
        self.run_rule = mode.get().rules(run_any_rule, self.seeds)
        for call, *_ in walk(self.seeds, self.watch, sums=mode.get().sums):
            if call.parents and len(self.steps) == most:
                advice = [_words("Raise max_steps to go on, or explain a smaller part of the tape.")]
                return Step(f"Stopped after {most:,} steps", None, {"The tape is longer": advice})
        ends = sorted((call for call in self.totals if not call.parents), key=lambda call: call.order)
        found = [(f"{self.name_of(call)}.grad", self.totals[call]) for call in ends]
        return Step("In the end", None, {"The gradients of the leaves": _some(found)})

    def name_of(self, call: Call) -> str:
        return markup.printable(self.graph.names.of_call(call) or "an earlier result")

    def arrive(self, call: Call, total: Plain, step: int) -> None:
        self.totals[call] = total
        if box := self.graph.results.get(call):
            box.arrivals[step] = gradient_line(total)

    def inputs_of(self, call: Call) -> list[str]:
        ends, names = Notes(call).ends, []
        for position, parent in enumerate(call.parents):
            if parent is not None or (end := ends.get(position)) is None:
                names.append(self.name_of(parent) if parent else "constant")
            else:
                name = self.graph.names.of_constant(end, call, position)
                names.append(markup.printable(name or ("constant" if end.shape else markup.numbers(end.value))))
        return names

    def watch(self, call: Call, copy: Call, grad: Value) -> Sequence[Value]:
        if not copy.parents:
            return ()
        self.totals.pop(call, None)
        if is_output(call):  # it only passes its gradient on, which the next step shows
            self.reached.setdefault(call.parents[0], []).append(call)
            return self.run_rule(call, copy, grad)
        arrived = [np.array(part.conj()) for part in leaves(grad)]  # the rule may overwrite it
        outputs = {out.function.position: out for out in self.reached.pop(call, [])} or {0: call}
        made, inputs = {i: self.name_of(outputs[i]) for i in sorted(outputs)}, self.inputs_of(call)
        rule, values = Rule(call, inputs, made[min(made)]), dict(g=arrived[min(made)], y=copy.output)
        lines = rule.lines(values | dict(zip(rule.roles, copy.inputs)))
        saved, stack = _saved(copy, inputs, made, rule.is_source), [*zip(_pushed(call), call.stack)]
        grads, received = self.run_rule(call, copy, grad), []
        notes = [_CONJUGATES] * any(d.kind == "c" for x in (call, *call.parents) if x for d in leaves(x.dtype))
        for name, parent, given in zip(inputs, call.parents, grads):
            if parent is not None and given is not None:
                part, before = accumulate(parent, None, given, False, arrived[0])[1], self.totals.get(parent)
                if not isinstance(given, Part) and given.shape != parent.shape:
                    notes.append(f"{name} was broadcast, so what it gets is summed down to its shape")
                part = np.array(part.conj())
                self.arrive(parent, total := part if before is None else before + part, len(self.steps))
                received.append((name, part, None if before is None else total))
        label = "grad, here {}.grad," if rule.is_source and type(grad) is not tuple else "{}.grad"
        sections = {
            "The gradient that arrives": [_shown(label.format(name), arrived[i]) for i, name in made.items()],
            "The rule": [_words(text) for text in (*lines, *notes[:MOST_ITEMS])],
            "What the inputs get": _some(received, _receipt),
            "Saved by the forward pass for this": _some(saved),
            "Pushed by the forward pass on this call's own stack": _some(stack),
        }
        where = f", in {self.graph.names.label(scope)}" if (scope := scope_of(call)) else ""
        results = ", ".join(made.get(i, "_") for i in range(max(made) + 1))
        title = f"{results} = {equation(str(call.function.name), inputs)}{where}"
        self.steps.append(Step(title, self.graph.box_of(call), sections))
        return grads


def _saved(copy: Call, inputs: Sequence[str], made: dict[int, str], is_source: bool) -> list[tuple[str, Value]]:
    """The arrays that the rule may read. Source code has its own names for them."""
    places = [(f"call.inputs[{i}]", name, x) for i, (name, x) in enumerate(zip(inputs, copy.inputs))]
    for i, y in enumerate(leaves([copy.output])):
        places.append((f"call.output[{i}]" if type(copy.output) is tuple else "call.output", made.get(i, ""), y))
    named = {(f"{place}, here {name}," if is_source else name) if name else place: x for place, name, x in places}
    return [(name, x) for name, x in named.items() if isinstance(x, np.ndarray)]


def _pushed(call: Call) -> Iterator[str]:
    """What the entries of its stack are: in words for one of kaiten's ops, and otherwise as its rule reads them."""
    words = call.function.pushes
    return itertools.chain(words, map("call.stack[{}]".format, itertools.count(len(words))))


def _release(calls: Iterable[Call]) -> None:
    for call in calls:
        call.saved, call.stack = None, []
