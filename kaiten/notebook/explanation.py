"""`explain`: the backward pass, one call at a time."""

from __future__ import annotations

import html
import os
import textwrap

import numpy as np

from ..core.access import last_maker
from ..core.array import NdArray, asarray
from ..core.sums import starting_gradient
from ..data.saving import write
from ..guards.arguments import integer
from ..support import markup
from ..support.types import ArrayLike, Plain
from .drawing import Drawing
from .graph import Graph, one_array
from .narration import Narration

TALLEST = 720  # pixels
SMALLEST_SCALE = 0.65  # a graph that would have to shrink further to fit scrolls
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
root.querySelectorAll('[data-from]').forEach(text => text.setAttribute(
  'visibility', +text.dataset.from <= at && at < +text.dataset.until ? 'visible' : 'hidden'));
const here = frame(steps[at])?.getBoundingClientRect(), view = pane.getBoundingClientRect();
if (here) pane.scrollBy(here.x + here.width / 2 - view.x - view.width / 2, here.y - view.y - view.height / 2);
"""
DONE, CURRENT = "stroke:#2e9e4f;stroke-width:2.5", "stroke:#f26b0f;stroke-width:4"


def explain(y: ArrayLike, grad: ArrayLike = None, *, max_steps: int = 200) -> Explanation:
    """Walk back from `y`, and show what each call does with its gradient. No `.grad` changes, and nothing is released.

    `grad` is the gradient of `y` itself, and defaults to ones. Arrays are named as in `draw`, or else t1, t2 and so on.
    After `backward`, only a small tape can still be explained.

    >>> x = kt.array(4.0, requires_grad=True, name="x")
    >>> print(kt.explain(np.log(x)))
    Step 1 of 1: t1 = log(x)
      The gradient that arrives
        t1.grad = 1
      The rule
        x gets t1.grad / x
          = 1 / 4
      What the inputs get
        x gets 0.25
      Saved by the forward pass for this
        x = 4
    In the end
      The gradients of the leaves
        x.grad = 0.25
    """
    y = one_array("explain", y)
    if not y.requires_grad:
        raise RuntimeError("explain: y is not on the tape. It was computed under no_grad, or from no tracked array")
    seed = starting_gradient(y, asarray(np.ones(y.shape, y.dtype) if grad is None else grad), "explain")
    return Explanation(y, seed.data, integer("explain", "max_steps", max_steps, 1))


class Explanation:
    """A notebook shows it with buttons, and a terminal as text. It holds none of the tape's arrays."""

    def __init__(self, y: NdArray, seed: Plain, most: int) -> None:
        graph = Graph(y, None, 60, gradients=False)
        told = Narration(graph, last_maker(y), seed, most)
        self._drawing = Drawing(graph)
        self._steps = [
            step._replace(title=f"Step {number} of {len(told.steps)}: {step.title}")
            for number, step in enumerate(told.steps, 1)
        ] + [told.ending]

    def __repr__(self) -> str:
        lines = []
        for step in self._steps:
            lines.append(markup.printable(step.title))
            for heading, items in step.sections.items():
                lines += [f"  {heading}", *(textwrap.indent(item.text, "    ") for item in items)] if items else []
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        def turn(by: int) -> str:
            return html.escape(" ".join((TURN % (by, DONE, CURRENT)).split()))

        pages, boxes = [], [self._drawing._numbers.get(step.box, 0) if step.box else -1 for step in self._steps]
        for number, step in enumerate(self._steps):
            sections = "".join(
                f'<div style="font:bold 12px sans-serif;opacity:.7;margin:9px 0 2px">{heading}</div>'
                + "".join(item.html for item in items)
                for heading, items in step.sections.items()
                if items
            )
            title = f'<div style="font:bold 14px sans-serif">{markup.escape(step.title)}</div>'
            pages.append(f'<div data-step="{boxes[number]}"{" hidden" * bool(number)}>{title}{sections}</div>')
        first = f'<g data-box="{boxes[0]}"><rect'
        svg = self._drawing._repr_svg_().replace(first, f'{first} style="{CURRENT}"')
        layout = self._drawing._layout
        least = SMALLEST_SCALE * layout.width
        most = max(least, layout.width * min((TALLEST - 2) / layout.height, 1))
        svg = svg.replace(' style="', f' style="flex:none;width:{most:.0f}px;min-width:{least:.0f}px;', 1)
        return (
            '<div class="kaiten-explain" style="font:13px monospace">'
            '<div style="display:flex;gap:8px;align-items:center;margin-bottom:8px;font-family:sans-serif">'
            f'<button type="button" style="{BUTTON}" onclick="{turn(-1)}">Previous</button>'
            f'<button type="button" style="{BUTTON}" onclick="{turn(1)}">Next</button>'
            f'<input type="range" aria-label="Step" min="0" max="{len(pages) - 1}" value="0" oninput="{turn(0)}"></div>'
            '<div style="display:flex;flex-wrap:wrap;gap:12px 16px;align-items:flex-start">'
            # A reversed column starts scrolled to its end, where backward starts.
            f'<div style="flex:2 1 {least:.0f}px;max-width:min({most + 16:.0f}px,100%);'
            f'max-height:{TALLEST}px;overflow:auto;display:flex;flex-direction:column-reverse">{svg}</div>'
            f'<div style="flex:1 1 280px;min-width:0;overflow-x:auto">{"".join(pages)}</div></div></div>'
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a web page that needs no other file."""
        head = '<!doctype html><meta charset="utf-8"><meta name="color-scheme" content="light dark">'
        write(path, f"{head}<title>Backward, step by step</title>{self._repr_html_()}".encode())
