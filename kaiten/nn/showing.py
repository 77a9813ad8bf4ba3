"""A Module as text, and as HTML for a notebook."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING

from ..core.access import unwrap
from ..core.array import NdArray
from ..support import markup

if TYPE_CHECKING:
    from .module import Module


def settings(model: Module) -> str:
    shown = []
    for name, argument in inspect.signature(type(model)).parameters.items():
        value = getattr(model, name, argument.default)
        value = value is not None if name == "bias" and not isinstance(value, bool) else value
        if isinstance(value, int | float | str | tuple) and value not in (
            argument.default,
            (argument.default,) * 2,
        ):
            shown.append(f"{name}={value!r}")
    return ", ".join(shown)


def tree(model: Module) -> str:
    lines, first = [], {id(module): path for path, module in model.named_modules()}
    for path, module in model._walk():
        label = f"{'  ' * path.count('.')}  {path}: " if path else ""
        again = f", the same as {first[id(module)]}" * (first[id(module)] != path)
        lines.append(f"{label}{module._get_name()}({module.extra_repr()}){again}")
    return "\n".join(lines)


def outline(model: Module, name: str, seen: set[int]) -> str:
    """`model` as a list item that opens to show what it holds."""
    from .module import Parameter  # that module imports this one

    title = markup.escape(f"{name}{': ' * bool(name)}{model._get_name()}({model.extra_repr()})")
    if id(model) in seen:
        return f'<div style="margin-left:1.1em">{title} <span style="opacity:.65">as above</span></div>'
    seen.add(id(model))
    items = [
        outline(member, key, seen)
        if not isinstance(member, NdArray)
        else f'<div style="margin-left:1.1em;opacity:.8">{markup.escape(key)}: {member.shape} {member.dtype}'
        f"{', frozen' * (isinstance(member, Parameter) and not member.requires_grad)}</div>"
        for key, member in model._members()
    ]
    if not items:
        return f'<div style="margin-left:1.1em">{title}</div>'
    count = sum({id(x): unwrap(x).size for _, x in model._named_arrays() if isinstance(x, Parameter)}.values())
    return (
        f'<details{" open" * (not name)}><summary style="cursor:pointer;display:list-item">{title} '
        f'<span style="opacity:.65;white-space:nowrap">{count:,} parameters</span></summary>'
        f'<div style="margin-left:1.2em">{"".join(items)}</div></details>'
    )
