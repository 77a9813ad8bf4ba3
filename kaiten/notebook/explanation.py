"""`explain`: the backward pass, one call at a time."""

from __future__ import annotations

import contextlib
import os
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import markup
from ..core.arguments import integer
from ..core.array import NdArray, plain
from ..core.backward import Released, starting_gradient, walk
from ..core.call import SMALL, Call
from ..core.pending import Patch, Pending
from ..core.types import ArrayLike, Plain, Value
from ..data.saving import write
from .drawing import Drawing
from .graph import Graph, one_array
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
    seed = starting_gradient(y, np.ones(y.shape, y.dtype) if grad is None else grad, "explain")
    return Explanation(y, seed.data, integer("explain", "max_steps", max_steps, 1))


class _Item(NamedTuple):
    text: str
    html: str


class _Step(NamedTuple):
    title: str
    box: int
    sections: dict[str, list[_Item]]


class _Enough(Exception):
    pass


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


class _Narrator:
    """Watches a backward walk, and keeps sums of its own."""

    def __init__(self, graph: Graph, drawing: Drawing, most: int) -> None:
        self.graph, self.drawing, self.most = graph, drawing, most
        self.steps: list[_Step] = []
        self.totals: dict[Call, Plain] = {}

    def __call__(self, call: Call, arrived: Plain, grads: Sequence[Value]) -> None:
        if len(self.steps) == self.most:
            raise _Enough
        self.totals.pop(call, None)
        rule, saved = Rule(call), sorted((call.saved or {}).items())
        received, notes = [], [_CONJUGATES] * any(x is not None and x.dtype.kind == "c" for x in (call, *call.parents))
        for position, (parent, grad) in enumerate(zip(call.parents, grads)):
            if parent is not None and grad is not None:
                part, before = _fitted(parent, grad), self.totals.get(parent)
                if type(grad) is not Patch and grad.shape != parent.shape:
                    notes.append(f"{rule.name_of(position)} was broadcast, so what it gets is summed down to its shape")
                self.totals[parent] = total = part if before is None else before + part
                received.append((rule.name_of(position), parent, part, None if before is None else total))
        sections = {
            "The gradient that arrives": [_shown("g", arrived.conj())],
            "The rule": [_words(text) for text in (rule.text, *notes[:MOST_ITEMS])],
            "Saved for it": _some(saved, lambda position, kept: [_shown(rule.name_of(position), kept.array)]),
            "On the call's stack": _some([*enumerate(call.stack)], lambda i, x: [_shown(rule.name_on_stack(i), x)]),
            "What the inputs get": _some(received, self.receipt),
        }
        where = f", in {self.graph.names.label(call.scope)}" if call.scope else ""
        box = self.drawing._numbers.get(self.graph.box_of(call), 0)
        self.steps.append(_Step(self.graph.title_of(call) + where, box, sections))

    def receipt(self, role: str, parent: Call, part: Plain, total: Plain | None) -> Iterator[_Item]:
        name = self.graph.name_of(parent)
        which = f"{role}, here {name}," if name else f"{role}, from {parent.function.name}," if parent.parents else role
        yield _shown(which, part, "gets")
        if total is not None:
            yield _shown("  which makes its sum so far", total, "=")

    def ending(self) -> _Step:
        leaves = [(self.graph.title_of(call), total) for call, total in self.totals.items() if not call.parents]
        items = _some(leaves[::-1], lambda name, total: [_shown(name, total)])
        return _Step("In the end", -1, {"The gradients of the leaves": items})


def _fitted(parent: Call, grad: Value) -> Plain:
    """What the walk makes of one of a rule's results, in memory of its own."""
    pending = Pending(record=False)
    if type(grad) is Patch:
        pending.patch(parent, grad)
    else:
        pending.add(parent, grad, owned=False)
    return np.array(np.conjugate(next(iter(pending))[1]))


class Explanation:
    """A notebook shows it with buttons, and a terminal as text. It holds none of the tape's arrays."""

    def __init__(self, y: NdArray, seed: Plain, most: int) -> None:
        assert y._call is not None
        graph = Graph(y, None, 60, gradients=False)
        self._drawing = Drawing(graph)
        narrator = _Narrator(graph, self._drawing, most)
        narrator.totals[y._call] = seed
        advice = [_words("Raise max_steps to go on, or explain a smaller part of the tape.")]
        ending = _Step(f"Stopped after {most:,} steps", -1, {"The tape is longer": advice})
        with contextlib.suppress(_Enough), _blaming_release():
            walk(y._call, seed, targets=(), watch=narrator)
            ending = narrator.ending()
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
