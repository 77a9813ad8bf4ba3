"""Numbers and users' text, made fit to show in a terminal or a page."""

import html
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .interrupts import errstate

# Colours are translucent or inherited, so that they suit light and dark themes alike.
TABLE = "border-collapse:collapse;font:12px monospace;color:inherit;margin:2px 0;width:auto"
CELL = "padding:2px 8px;border:1px solid #8884;white-space:pre"
SIDE = 10  # the most rows and columns that a grid shows
MOST_PLANES = 4


def printable(text: object) -> str:
    """`text` without the control characters that XML forbids and that terminals obey."""
    return re.sub("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", " ", str(text))


def escape(text: object) -> str:
    # A notebook would typeset what stands between two dollar signs.
    return html.escape(printable(text)).replace("$", "<span>$</span>")


def number(value: Any) -> str:
    if isinstance(value, bool | int | np.bool_ | np.integer):
        return str(int(value))
    digits = 4 if not 1e4 <= abs(value) < 1e9 else len(str(int(abs(value))))  # 123456 is shorter than 1.235e+05
    return f"{value + 0:.{digits}g}"  # adding 0 turns -0 into 0


def numbers(a: Any) -> str:
    """A small array on one line."""
    return f"[{', '.join(map(numbers, a))}]" if np.ndim(a) else number(np.asarray(a)[()])


def statistics(a: Any) -> str:
    """A large array on one line."""
    sizes = np.abs(a) if a.dtype.kind == "c" else a.astype(float)
    finite = sizes[np.isfinite(sizes)]
    with errstate(over="ignore", invalid="ignore"):
        parts = [f"{f.__name__} {number(f(finite))}" for f in (np.min, np.mean, np.max) if finite.size]
    counts = {"NaN": np.isnan(sizes).sum(), "infinite": np.isinf(sizes).sum()}
    return ", ".join(parts + [f"{count:,} {kind}" for kind, count in counts.items() if count])


def columns(rows: Sequence[Sequence[str]], alignments: str) -> str:
    """`table` for a terminal."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows)]
    pads = [str.ljust if letter == "l" else str.rjust for letter in alignments]
    return "\n".join("  ".join(pad(cell, n) for pad, cell, n in zip(pads, row, widths)).rstrip() for row in rows)


def table(rows: Iterable[Sequence[object]], alignments: str) -> str:
    """An HTML table whose first row is its header. `alignments` has an "l" or an "r" for each column."""
    sides = [{"l": "left", "r": "right"}[letter] for letter in alignments]
    lines = [
        "".join(
            f'<{tag} style="{CELL};text-align:{side}">{escape(cell)}</{tag}>'
            for tag in ["td" if index else "th"]
            for cell, side in zip(row, sides)
        )
        for index, row in enumerate(rows)
    ]
    return f'<table style="{TABLE}">{"".join(f"<tr>{line}</tr>" for line in lines)}</table>'


def grid(a: Any, planes: int = MOST_PLANES, side: int = SIDE) -> str:
    """The first planes of an array as HTML tables, with each cell shaded by its value."""
    if not a.size:
        return ""
    a = np.atleast_2d(a)
    count = int(np.prod(a.shape[:-2]))
    indices = [np.unravel_index(i, a.shape[:-2]) for i in range(min(count, planes))]
    corners = [a[index][:side, :side] for index in indices]
    sizes = np.abs(np.real(corners).astype(float))
    largest = sizes[np.isfinite(sizes)].max(initial=0) or 1

    def cell(value: Any) -> str:
        share = min(abs(float(value.real)) / largest, 1) * 0.45
        colour = f"#{'e66e1e' if value.real < 0 else '3282e6'}{round(255 * share):02x}" if share == share else ""
        shade = colour if np.isfinite(value) else "#e22;color:#fff"
        return f'<td style="padding:2px 4px;background:{shade}">{number(value)}</td>'

    more_columns, more_rows = "<td>…</td>" * (a.shape[-1] > side), a.shape[-2] > side
    parts = []
    for index, plane in zip(indices, corners):
        rows = [f"<tr>{''.join(map(cell, row))}{more_columns}</tr>" for row in plane]
        body = "".join(rows) + '<tr><td style="text-align:center">⋮</td></tr>' * more_rows
        caption = f"[{', '.join(map(str, index))}]" if index else ""
        parts.append(f'<div>{caption}<table style="{TABLE};text-align:right;white-space:pre">{body}</table></div>')
    if count > planes:
        parts.append(f"<div>… and {count - planes:,} more</div>")
    return f'<div style="display:flex;flex-wrap:wrap;gap:2px 14px;font:12px monospace">{"".join(parts)}</div>'


def array_view(title: str, a: Any) -> str:
    """A heading and a grid, with statistics if the grid cannot show everything."""
    cut = max(a.shape[-2:], default=0) > SIDE or np.prod(a.shape[:-2]) > MOST_PLANES
    heading = escape(title) + (f' <span style="opacity:.7">{statistics(a)}</span>' if cut and a.size else "")
    return f'<div style="font:13px monospace;margin-top:4px">{heading}</div>{grid(a)}'
