"""What of TorchScript keeps its meaning when the code just runs as Python. Nothing can be saved or loaded."""

from __future__ import annotations

from typing import Any, Final

from ._paths import missing
from .nn import Module

__all__ = [
    "Final", "ScriptModule", "annotate", "export", "ignore", "is_scripting", "is_tracing", "script", "script_method",
    "trace", "unused",
]  # fmt: skip
__getattr__ = missing(__name__)


class ScriptModule(Module):
    """A base for a program's own. `script` returns a module as it is, and so as none of these."""


def script(obj: Any) -> Any:
    return obj


export = script_method = unused = script


def ignore(drop: Any = False) -> Any:
    return drop if callable(drop) else script


def trace(func: Any, example_inputs: Any, *, check_trace: bool = True, strict: bool = True) -> Any:
    """`func`, once it has run on the examples. Unlike a trace, it goes on following its branches and its mode.

    So there is nothing for the two checks to find.
    """
    func(*(example_inputs if isinstance(example_inputs, tuple | list) else [example_inputs]))
    return func


def annotate(the_type: Any, the_value: Any) -> Any:
    return the_value


def is_scripting() -> bool:
    return False


is_tracing = is_scripting
