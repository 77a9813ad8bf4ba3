"""A tensor's text, laid out as PyTorch's is, so that what a program prints can be compared with its book."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ._dtypes import default_float, dtype_of
from ._tables import enter
from ._tensor import Tensor

_PROFILES: dict[str, dict[str, Any]] = dict(
    default=dict(precision=4, threshold=1000, edgeitems=3, linewidth=80),
    short=dict(precision=2, threshold=1000, edgeitems=2, linewidth=80),
    full=dict(precision=4, threshold=math.inf, edgeitems=3, linewidth=80),
)
_options: dict[str, Any] = dict(_PROFILES["default"], sci_mode=None)


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    given = dict(precision=precision, threshold=threshold, edgeitems=edgeitems, linewidth=linewidth)
    _options.update(_PROFILES[profile] if profile else {}, sci_mode=sci_mode)
    _options.update({key: value for key, value in given.items() if value is not None})


def _style(shown: Any) -> tuple[Callable[[Any], str], int]:
    """How to spell each of these numbers so that they line up, and how wide that makes them."""
    if shown.dtype.kind == "c":
        (real, left), (imag, right) = _style(shown.real), _style(shown.imag)
        return lambda z: f"{real(z.real)}+{imag(z.imag).strip()}j".replace("+-", "-"), left + right + 1
    spec, telling = "", shown
    if shown.dtype.kind == "f":
        magnitudes = np.abs(telling := shown[np.isfinite(shown) & (shown != 0)].astype(float))
        least, most = (float(magnitudes.min()), float(magnitudes.max())) if telling.size else (1, 1)
        if (is_scientific := _options["sci_mode"]) is None or not telling.size:
            is_scientific = most / least > 1000 or most > 1e8 or least < 1e-4
        is_whole = not is_scientific and (telling % 1 == 0).all()
        spec = "#.0f" if is_whole else f".{_options['precision']}{'e' if is_scientific else 'f'}"
    width = max((len(format(number, spec)) for number in telling.ravel().tolist()), default=1)
    return lambda number: format(number, spec).rjust(width), width


def _body(values: Any, indent: int) -> str:
    edge = _options["edgeitems"]
    is_cut = [values.size > _options["threshold"] and n > 2 * edge for n in values.shape]
    kept = [np.r_[:edge, n - edge : n] if cut else np.arange(n) for n, cut in zip(values.shape, is_cut)]
    shown = np.asarray(values[np.ix_(*kept)])
    spell, width = _style(shown)

    def text(items: Any, depth: int) -> str:
        if not (below := values.ndim - depth):
            return spell(items)
        parts = [text(item, depth + 1) for item in items]
        if is_cut[depth]:
            parts.insert(edge, " ..." if below == 1 and edge else "...")
        if below == 1:
            count = max(1, (_options["linewidth"] - indent - depth) // (width + 2))
            parts = [", ".join(parts[i : i + count]) for i in range(0, len(parts), count)]
        return "[" + ("," + "\n" * max(below - 1, 1) + " " * (indent + depth + 1)).join(parts) + "]"

    return text(shown.tolist(), 0)


def __repr__(self: Any) -> str:
    values, notes = self.numpy(force=True), []
    opening = "tensor(" if type(self).__module__.startswith(__package__) else f"{type(self).__name__}("
    if not values.size and values.ndim != 1:
        notes.append(f"size={values.shape}")
    if values.dtype != default_float() and (not values.size or values.dtype not in (bool, np.int64, dtype_of(1j))):
        notes.append(f"dtype={self.dtype}")
    if self.requires_grad:
        notes.append("requires_grad=True" if self.is_leaf else f"grad_fn=<{self.grad_fn.name()}>")
    text = opening + (_body(values, len(opening)) if values.size else "[]")
    used = len(text) - text.rfind("\n") + 1
    for note in notes:
        fits = (used := used + len(note) + 2) <= _options["linewidth"]
        text += f", {note}" if fits else f",\n{' ' * len(opening)}{note}"
        used = used if fits else len(opening) + len(note)
    return text + ")"


def typename(obj: Any, /) -> str:
    if isinstance(obj, Tensor):
        return obj.type()  # type: ignore[no-any-return]
    named = obj if hasattr(obj, "__qualname__") else type(obj)
    return f"{named.__module__}.{named.__qualname__}".removeprefix("builtins.")


enter(typename, "typename", method=False)
enter(__repr__, "__repr__", function=False)
enter(set_printoptions, "set_printoptions", method=False)
