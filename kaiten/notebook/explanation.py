"""`explain`: the backward pass, one call at a time."""

from __future__ import annotations

import contextlib
import os
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.access import last_maker
from ..core.array import NdArray, asarray, plain
from ..core.function import OUTPUT
from ..core.gradients import run_any_rule
from ..core.interpreter import mode
from ..core.recording import for_rules
from ..core.saved import Released
from ..core.sums import Part, accumulate, conjugate, starting_gradient
from ..core.tape import Call, RunRule, walk
from ..data.saving import write
from ..guards.arguments import integer
from ..support import markup
from ..support.trees import leaves
from ..support.types import ArrayLike, Plain, Value
from .drawing import Drawing
from .graph import Graph, is_output, one_array, op_name
from .notes import SMALL, scope_of
from .rules import Rule

MOST_ITEMS = 8  # inputs, stack entries or leaves in one step
_CONJUGATES = "for complex numbers, the slope that multiplies g is conjugated"
BUTTON = "font:inherit;color:inherit;background:#8882;border:1px solid #888;border-radius:4px;padding:2px 12px"

# It stands in attributes and uses no ids, so that it works however a notebook inserts it, and however many times.
TURN = """
const root = this.closest('.kaiten-explain'), slider = root.querySelector('input');
const steps = [...root.querySelectorAll('[data-step]')], pane = root.querySelector('svg').parentNode;
const at = slider.value = Math.max(0, Math.min(steps.length - 1, +slider.value + %d));
const frame = step => root.querySelector('[data-box=\\'' + step.dataset.step + '\\'] rect');
steps.forEach((step, i) => {
  step.hidden = i != at;
  frame(step)?.setAttribute('style', '');
});
steps.slice(0, at + 1).forEach((step, i) => frame(step)?.setAttribute('style', i < at ? '%s' : '%s'));
const here = frame(steps[at])?.getBoundingClientRect(), view = pane.getBoundingClientRect();
if (here) pane.scrollBy(here.x + here.width / 2 - view.x - view.width / 2, here.y - view.y - view.height / 2);
"""
DONE, CURRENT = "stroke:#2e9e4f;stroke-width:2.5", "stroke:#f26b0f;stroke-width:4"


def explain(y: ArrayLike, grad: ArrayLike = None, *, max_steps: int = 200) -> Explanation:
    """Walk back from `y`, and show what each call does with its gradient. No `.grad` changes, and nothing is released.

    `grad` is the gradient of `y` itself, and defaults to ones.

    >>> t = kt.array(3.0, requires_grad=True)
    >>> t.name = "t"
    >>> print(kt.explain(np.log(t)))
    Step 1 of 1: log
      The gradient that arrives
        g = 1
      The rule
        for y = log(x):
        x gets g / x
      Saved for it
        x = 3
      What the inputs get
        x, here t, gets 0.3333
    In the end
      The gradients of the leaves
        t = 0.3333
    """
    y = one_array("explain", y)
    if not y.requires_grad:
        raise RuntimeError("explain: y is not on the tape. It was computed under no_grad, or from no tracked array")
    seed = starting_gradient(y, asarray(np.ones(y.shape, y.dtype) if grad is None else grad), "explain")
    return Explanation(y, seed.data, integer("explain", "max_steps", max_steps, 1))


class _Item(NamedTuple):
    text: str
    html: str


class _Step(NamedTuple):
    title: str
    box: int
    sections: dict[str, list[_Item]]


def _shown(label: str, value: Any, verb: str = "=") -> _Item:
    a = plain(value)
    if not (isinstance(a, np.ndarray | np.generic) and a.dtype.kind in "biufc"):
        text = f"{label} {verb} {textwrap.shorten(markup.printable(repr(a)), 200)}"
    elif a.size <= SMALL:
        text = f"{label} {verb} {markup.numbers(a)}"
    else:
        text = f"{label} {verb} {a.shape}: {markup.statistics(a)}"
        return _Item(text, _folded(text, a, opened=a.size <= 64))
    if isinstance(a, np.ndarray) and a.ndim > 1 and a.dtype.kind in "biufc":
        return _Item(text, f"<div>{markup.escape(f'{label} {verb}')}</div>{markup.grid(a)}")
    return _Item(text, f"<div>{markup.escape(text)}</div>")


def _folded(text: str, a: Any, opened: bool) -> str:
    corner = markup.grid(a, planes=4 if opened else 1, side=8)
    summary = f'<summary style="cursor:pointer;display:list-item">{markup.escape(text)}</summary>'
    return f"<details{' open' * opened}>{summary}{corner}</details>"


def _words(text: str) -> _Item:
    return _Item(text, f'<div style="white-space:pre-wrap">{markup.escape(text)}</div>')


def _some(items: Sequence[Any], show: Any) -> list[_Item]:
    shown = [item for each in items[:MOST_ITEMS] for item in show(*each)]
    return shown + [_words(f"… and {len(items) - MOST_ITEMS:,} more")] * (len(items) > MOST_ITEMS)


def _each(name: str, value: Any) -> list[tuple[str, Any]]:
    return [(f"{name}[{i}]", part) for i, part in enumerate(value)] if type(value) is tuple else [(name, value)]


class _Narrator:
    """Watches a backward walk, and keeps sums of its own."""

    def __init__(self, graph: Graph, drawing: Drawing, run_rule: RunRule) -> None:
        self.graph, self.drawing, self.run_rule = graph, drawing, run_rule
        self.steps: list[_Step] = []
        self.totals: dict[Call, Plain] = {}
        self.reached: dict[Call | None, list[int]] = {}  # which outputs of a call with several have got a gradient

    def __call__(self, call: Call, copy: Call, grad: Value) -> Sequence[Value]:
        if not copy.parents:
            return ()
        if is_output(call):  # it only passes its gradient on, which the next step shows
            self.reached.setdefault(call.parents[0], []).append(call.function.position)
            self.totals.pop(call, None)
            return self.run_rule(call, copy, grad)
        arrived = [np.array(part.conj()) for part in leaves(grad)]  # the rule may overwrite it
        rule, received = Rule(call), []
        kept = _each(rule.name_of(OUTPUT), copy.output) + [(rule.name_of(i), x) for i, x in enumerate(copy.inputs)]
        grads = self.run_rule(call, copy, grad)
        self.totals.pop(call, None)
        notes = [_CONJUGATES] * any(d.kind == "c" for x in (call, *call.parents) if x for d in leaves(x.dtype))
        for position, (parent, given) in enumerate(zip(call.parents, grads)):
            if parent is not None and given is not None:
                part, before = accumulate(parent, None, given, False, arrived[0])[1], self.totals.get(parent)
                if not isinstance(given, Part) and given.shape != parent.shape:
                    notes.append(f"{rule.name_of(position)} was broadcast, so what it gets is summed down to its shape")
                part = np.array(part.conj())
                self.totals[parent] = total = part if before is None else before + part
                received.append((rule.name_of(position), parent, part, None if before is None else total))
        used = sorted(self.reached.pop(call, [0]))
        labels = ["g"] if used == [0] and (rule.inputs or type(grad) is not tuple) else [f"g[{i}]" for i in used]
        sections = {
            "The gradient that arrives": [_shown(label, arrived[i]) for label, i in zip(labels, used)],
            "The rule": [_words(text) for text in (rule.text, *notes[:MOST_ITEMS])],
            "Saved for it": _some([pair for pair in kept if pair[1] is not None], lambda name, x: [_shown(name, x)]),
            "On the call's stack": _some([*enumerate(call.stack)], lambda i, x: [_shown(rule.name_on_stack(i), x)]),
            "What the inputs get": _some(received, self.receipt),
        }
        where = f", in {self.graph.names.label(scope)}" if (scope := scope_of(call)) else ""
        box = self.drawing._numbers.get(self.graph.box_of(call), 0)
        self.steps.append(_Step(self.graph.title_of(self.graph.only_output.get(call) or call) + where, box, sections))
        return grads

    def receipt(self, role: str, parent: Call, part: Plain, total: Plain | None) -> Iterator[_Item]:
        name = self.graph.name_of(parent)
        which = f"{role}, here {name}," if name else f"{role}, from {op_name(parent)}," if parent.parents else role
        yield _shown(which, part, "gets")
        if total is not None:
            yield _shown("  which makes its sum so far", total, "=")

    def ending(self) -> _Step:
        leaves = [(self.graph.title_of(call), total) for call, total in self.totals.items() if not call.parents]
        items = _some(leaves[::-1], lambda name, total: [_shown(name, total)])
        return _Step("In the end", -1, {"The gradients of the leaves": items})


class Explanation:
    """A notebook shows it with buttons, and a terminal as text. It holds none of the tape's arrays."""

    def __init__(self, y: NdArray, seed: Plain, most: int) -> None:
        graph, root = Graph(y, None, 60, gradients=False), last_maker(y)
        self._drawing = Drawing(graph)
        seeds = [(root, conjugate(seed))]

        def narrate() -> tuple[_Narrator, _Step]:
            narrator = _Narrator(graph, self._drawing, mode.get().rules(run_any_rule, seeds))
            narrator.totals[root] = seed
            for call, *_ in walk(seeds, narrator, sums=mode.get().sums):
                if call.parents and len(narrator.steps) == most:
                    advice = [_words("Raise max_steps to go on, or explain a smaller part of the tape.")]
                    return narrator, _Step(f"Stopped after {most:,} steps", -1, {"The tape is longer": advice})
            return narrator, narrator.ending()

        with _blaming_release():
            narrator, ending = for_rules(narrate, record=False)
        self._steps = [
            step._replace(title=f"Step {number} of {len(narrator.steps)}: {step.title}")
            for number, step in enumerate(narrator.steps, 1)
        ] + [ending]

    def __repr__(self) -> str:
        lines = []
        for step in self._steps:
            lines.append(markup.printable(step.title))
            for heading, items in step.sections.items():
                lines += [f"  {heading}", *(textwrap.indent(item.text, "    ") for item in items)] if items else []
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        def turn(by: int) -> str:
            return " ".join((TURN % (by, DONE, CURRENT)).split()).replace("<", "&lt;").replace(">", "&gt;")

        pages = []
        for number, step in enumerate(self._steps):
            sections = "".join(
                f'<div style="font:bold 12px sans-serif;opacity:.7;margin:9px 0 2px">{heading}</div>'
                + "".join(item.html for item in items)
                for heading, items in step.sections.items()
                if items
            )
            title = f'<div style="font:bold 14px sans-serif">{markup.escape(step.title)}</div>'
            pages.append(f'<div data-step="{step.box}"{" hidden" * bool(number)}>{title}{sections}</div>')
        first = f'<g data-box="{self._steps[0].box}"><rect'
        svg = self._drawing._repr_svg_().replace(first, f'{first} style="{CURRENT}"')
        svg = svg.replace("<svg ", '<svg style="flex:none;max-width:none" ', 1)
        return (
            '<div class="kaiten-explain" style="font:13px monospace">'
            '<div style="display:flex;gap:8px;align-items:center;margin-bottom:8px;font-family:sans-serif">'
            f'<button type="button" style="{BUTTON}" onclick="{turn(-1)}">Previous</button>'
            f'<button type="button" style="{BUTTON}" onclick="{turn(1)}">Next</button>'
            f'<input type="range" aria-label="Step" min="0" max="{len(pages) - 1}" value="0" oninput="{turn(0)}"></div>'
            '<div style="display:flex;gap:20px;align-items:flex-start">'
            # A reversed column starts scrolled to its end, where backward starts.
            '<div style="max-height:540px;max-width:50%;overflow:auto;display:flex;flex-direction:column-reverse">'
            f"{svg}</div>"
            f'<div style="flex:1 1 0;min-width:0;overflow-x:auto">{"".join(pages)}</div></div></div>'
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a web page that needs no other file."""
        head = '<!doctype html><meta charset="utf-8"><meta name="color-scheme" content="light dark">'
        write(path, f"{head}<title>Backward, step by step</title>{self._repr_html_()}".encode())


@contextlib.contextmanager
def _blaming_release() -> Iterator[None]:
    try:
        yield
    except Released:
        raise RuntimeError(
            "explain: backward has already released what this tape had saved. Call explain before backward, or pass "
            "retain_graph=True to backward"
        ) from None
