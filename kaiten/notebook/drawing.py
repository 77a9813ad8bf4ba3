"""`draw`: the tape as SVG, PNG, DOT or text."""

from __future__ import annotations

import functools
import html
import io
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..data.saving import write
from ..guards.arguments import integer
from ..support.types import ArrayLike
from .graph import Box, Graph, one_array
from .layout import FONT_SIZE, LINE, MARGIN, PADDING, Layout, Place, Point, text_width

# Text stands only on opaque boxes, and the arrows are a middle grey, so one set of colours suits every theme.
FILLS = {"leaf": "#d6e8ff", "constant": "#ececec", "call": "#fff3d6", "module": "#dcf2dc", "cut": "#ffffff"}
INKS = {"title": "#111111", "plain": "#111111", "faint": "#555555", "gradient": "#b3261e"}
GREY = "#858b93"
FONTS = "'DejaVu Sans Mono',Menlo,Consolas,monospace"


def draw(y: ArrayLike, *, depth: int | None = None, max_nodes: int = 60) -> Drawing:
    """The tape behind `y`, before or after backward, with the values and gradients of small arrays.

    An array goes by its `.name`, its place in a model, or a variable that holds it where `draw` is called.

    The calls of a module that lies `depth` levels inside the model fold into one box. By default modules are opened as
    far as there is room. Of a longer tape, about the newest `max_nodes` boxes are drawn.

    >>> x = kt.array(3.0, requires_grad=True, name="x")
    >>> (y := 2 * x).backward()
    >>> print(kt.draw(y))
    #1 2
    #2 x | 3 | grad 2
    #3 multiply(#1, #2) | 6 | grad 1
    """
    depth = None if depth is None else integer("draw", "depth", depth, 0)
    return Drawing(Graph(one_array("draw", y), depth, integer("draw", "max_nodes", max_nodes, 1)).build())


class Drawing:
    """A picture of a tape as it was at one moment. It holds none of the tape's arrays."""

    def __init__(self, graph: Graph) -> None:
        self._boxes, self._note = graph.boxes, graph.note
        self._numbers = {box: number for number, box in enumerate(graph.boxes, 1)}

    @functools.cached_property
    def _layout(self) -> Layout:
        layout = Layout(self._boxes, text_width(self._note) + 2 * PADDING)
        if self._note:
            note = Layout.measure(box := Box("cut", self._note, []))
            note.x, note.y = layout.width / 2, layout.height + MARGIN + note.height / 2
            layout.places[box], layout.height = note, layout.height + note.height + 2 * MARGIN
        return layout

    def __repr__(self) -> str:
        lines = []
        for box, number in self._numbers.items():
            inputs = f"({', '.join(f'#{self._numbers[source]}' for source in box.inputs)})" * bool(box.inputs)
            lines.append(" | ".join([f"#{number} {box.title}{inputs}", *(text.strip() for text, _ in box.lines)]))
        return "\n".join([*lines, self._note]).rstrip()

    def _repr_svg_(self) -> str:
        layout, parts = self._layout, []
        for points, pointed in layout.arrows():
            start, *rest = [f"{x:.1f},{y:.1f}" for x, y in points]
            parts.append(f'<path d="M{start}C{" ".join(rest)}" fill="none" stroke="{GREY}" stroke-width="1.4"/>')
            if pointed:
                corners = " ".join(f"{x:.1f},{y:.1f}" for x, y in _arrowhead(points[-1]))
                parts.append(f'<polygon points="{corners}" fill="{GREY}"/>')
        for box, place in layout.places.items():
            parts.append(
                f'<g data-box="{self._numbers.get(box, 0)}"><rect x="{place.x - place.width / 2:.1f}" '
                f'y="{place.y - place.height / 2:.1f}" width="{place.width:.1f}" height="{place.height:.1f}" rx="5" '
                f'fill="{FILLS[box.kind]}" stroke="{GREY}"/>'
            )
            for (x, y), text, style in _texts(box, place):
                indent = text_width(text) - text_width(text.lstrip())
                bold = ' font-weight="bold"' * (style == "title")
                content = html.escape(text.lstrip()).replace("$", "<tspan>$</tspan>")  # or a notebook typesets it
                parts.append(f'<text x="{x + indent:.1f}" y="{y:.1f}" fill="{INKS[style]}"{bold}>{content}</text>')
            x, y = place.x - place.width / 2 + PADDING, place.y + place.height / 2 - PADDING
            for (since, text), until in zip(box.arrivals.items(), [*box.arrivals, 10**9][1:]):
                when = f'data-from="{since}" data-until="{until}" visibility="{"hidden" if since else "visible"}"'
                parts.append(f'<text x="{x:.1f}" y="{y:.1f}" fill="{INKS["gradient"]}" {when}>{text}</text>')
            parts.append("</g>")
        width, height = f"{layout.width:.0f}", f"{layout.height:.0f}"
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
            f'style="max-width:100%;height:auto" font-family="{FONTS}" font-size="{FONT_SIZE}">{"".join(parts)}</svg>'
        )

    def to_dot(self) -> str:
        """The graph in Graphviz's language."""

        def quoted(*lines: str) -> str:
            escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
            return '"' + "".join(f"{line.translate(escapes)}\\l" for line in lines) + '"'

        lines = ["digraph tape {", '  node [shape=box, style="rounded,filled", fontname=monospace, fontsize=10];']
        lines += [f"  label={quoted(self._note)};"] if self._note else []
        for box, number in self._numbers.items():
            label = quoted(box.title, *(text for text, _ in box.lines))
            lines.append(f'  n{number} [label={label}, fillcolor="{FILLS[box.kind]}"];')
            lines += [f"  n{self._numbers[source]} -> n{number};" for source in box.inputs]
        return "\n".join([*lines, "}\n"])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file of the kind that its name ends in: .svg, .png or .dot."""
        suffix = Path(path).suffix.lower()
        if suffix == ".png":
            write(path, self._png())
        elif suffix in (".svg", ".dot", ".gv"):
            write(path, (self._repr_svg_() if suffix == ".svg" else self.to_dot()).encode())
        else:
            raise ValueError(f"save: the name must end in .svg, .png or .dot, got {os.fspath(path)!r}")

    def _png(self) -> bytes:
        from matplotlib import patches
        from matplotlib.figure import Figure
        from matplotlib.path import Path as Curve

        layout = self._layout
        figure = Figure(figsize=(layout.width / 72, layout.height / 72))  # so that one unit is one point
        ax = figure.add_axes((0, 0, 1, 1), xlim=(0, layout.width), ylim=(layout.height, 0))
        ax.set_axis_off()
        for points, pointed in layout.arrows():
            curve = Curve(points, [Curve.MOVETO] + [Curve.CURVE4] * (len(points) - 1))
            ax.add_patch(patches.PathPatch(curve, fill=False, color=GREY, linewidth=1.4))
            if pointed:
                ax.add_patch(patches.Polygon(_arrowhead(points[-1]), color=GREY, linewidth=0))
        font: dict[str, Any] = dict(family="DejaVu Sans Mono", size=FONT_SIZE, parse_math=False, usetex=False)
        for box, place in layout.places.items():
            corner = place.x - place.width / 2, place.y - place.height / 2
            outline = "round,pad=0,rounding_size=5"
            ax.add_patch(
                patches.FancyBboxPatch(corner, place.width, place.height, outline, fc=FILLS[box.kind], ec=GREY)
            )
            for point, text, style in _texts(box, place):
                ax.text(*point, text, color=INKS[style], weight="bold" if style == "title" else "normal", **font)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            dpi = min(144, 72 * 30_000 / max(layout.width, layout.height))
            figure.savefig(file := io.BytesIO(), format="png", dpi=dpi, facecolor="white")
        return file.getvalue()


def _arrowhead(end: Point) -> list[Point]:
    x, y = end
    return [(x - 3.5, y - 2), (x + 3.5, y - 2), (x, y + 5)]


def _texts(box: Box, place: Place) -> Iterator[tuple[Point, str, str]]:
    """Where each line of a box starts, its text and its style."""
    for i, (text, style) in enumerate([(box.title, "title"), *box.lines]):
        yield (place.x - place.width / 2 + PADDING, place.y - place.height / 2 + (i + 1) * LINE), text, style
