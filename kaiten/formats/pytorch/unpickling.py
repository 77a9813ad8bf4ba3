"""Reads a pickle as data.

Python's own unpickler is not safe even with a list of allowed names: a few bytes can make it allocate gigabytes, set
attributes on what is allowed, or overflow the stack while it hashes a key. This one has only the steps that data need.
"""

import argparse
import dataclasses
import pickletools
from collections.abc import Callable, Mapping
from typing import Any

MOST_DEPTH = 100
MOST_REPEATS = 1_000_000  # values that stand in the result only because a container is in it more than once

_LITERALS = {
    *("BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8"),
    *("BINBYTES", "SHORT_BINBYTES", "BINBYTES8", "BINSTRING", "SHORT_BINSTRING", "NONE"),
}
_NEW: dict[str, Callable[[], Any]] = dict(EMPTY_LIST=list, EMPTY_DICT=dict, EMPTY_TUPLE=tuple, EMPTY_SET=set)
_NEW |= dict(NEWTRUE=lambda: True, NEWFALSE=lambda: False)
_COUNTS = dict(TUPLE1=1, TUPLE2=2, TUPLE3=3, APPEND=1, SETITEM=2)
_ATOMS = str, bytes, int, float, type(None)


@dataclasses.dataclass(frozen=True)
class Name:
    """A class or a function that the file names. It is never looked up."""

    text: str


@dataclasses.dataclass
class Unbuilt:
    """An object whose state is still to come."""

    build: Callable[[Any], Any]
    value: Any = None


def key(value: Any) -> Any:
    """`value`, if it is quick and safe to hash."""
    parts = value if type(value) is tuple and len(value) <= MOST_DEPTH else [value]
    if not all(isinstance(part, _ATOMS) for part in parts):
        raise ValueError(f"it has a {type(value).__name__} as a key or in a set, where plain values are allowed")
    return value


def unpickle(content: bytes, allowed: Mapping[str, Any], persistent: Callable[[Any], Any]) -> Any:
    """`allowed` has, for each name, what stands for it: a function to call in its place, or a value."""
    try:
        return _Finisher(len(content) + MOST_REPEATS).finished(_follow(content, allowed, persistent), 0)
    except (TypeError, LookupError, AttributeError, OverflowError) as error:
        raise ValueError(f"its pickle is damaged ({type(error).__name__}: {str(error)[:100]})") from None


def _follow(content: bytes, allowed: Mapping[str, Any], persistent: Callable[[Any], Any]) -> Any:
    stack: list[Any] = []
    below: list[list[Any]] = []  # the stack is cut at each mark
    memo: dict[Any, Any] = {}
    for op, argument in _steps(content):
        if op in _COUNTS:
            items = [stack.pop() for _ in range(_COUNTS[op])][::-1]
        elif op in ("TUPLE", "APPENDS", "SETITEMS", "ADDITEMS", "FROZENSET"):
            items, stack = stack, below.pop()
        if op in _LITERALS or op in _NEW:
            stack.append(_NEW[op]() if op in _NEW else argument)
        elif op in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif op in ("BINGET", "LONG_BINGET"):
            stack.append(memo[argument])
        elif op == "MARK":
            below.append(stack)
            stack = []
        elif op.startswith("TUPLE") or op == "FROZENSET":
            stack.append(frozenset(map(key, items)) if op == "FROZENSET" else tuple(items))
        elif op.startswith("APPEND"):
            list.extend(stack[-1], items)
        elif op.startswith("SETITEM") and isinstance(stack[-1], dict):
            for name, value in zip(items[::2], items[1::2], strict=True):
                stack[-1][key(name)] = value
        elif op == "ADDITEMS":
            set.update(stack[-1], map(key, items))
        elif op in ("GLOBAL", "STACK_GLOBAL"):
            name = ".".join(argument.split(" ") if op == "GLOBAL" else [stack.pop(), stack.pop()][::-1])
            stack.append(Name(name) if callable(found := _look_up(allowed, name)) else found)
        elif op in ("REDUCE", "NEWOBJ") and type(stack[-1]) is tuple and type(stack[-2]) is Name:
            arguments, named = stack.pop(), stack.pop()
            stack.append(allowed[named.text](*arguments))
        elif op == "BUILD" and isinstance(stack[-2], Unbuilt | dict):
            state = stack.pop()  # that of a dict is the versions of a state_dict's layers
            if isinstance(stack[-1], Unbuilt):
                stack[-1].value = stack[-1].build(state)
        elif op == "BINPERSID":
            stack[-1] = persistent(stack[-1])
        elif op not in ("PROTO", "FRAME", "STOP"):
            raise ValueError(f"its pickle has a step {op} that tensors and plain values do not need")
    return stack.pop()


def _steps(content: bytes) -> Any:
    try:
        yield from ((op.name, argument) for op, argument, _ in pickletools.genops(content))
    except ValueError as error:
        raise ValueError(f"its pickle is damaged ({str(error)[:100]})") from None


def _look_up(allowed: Mapping[str, Any], name: str) -> Any:
    if name not in allowed:
        raise ValueError(
            f"it needs {name[:100]!r}, and kaiten reads only dense tensors and plain values, and runs nothing from a "
            "file. If it is a whole model, load it in PyTorch and save its state_dict()"
        )
    return allowed[name]


class _Finisher:
    """Makes a tree of what may be any graph, so that whoever walks it later comes to an end."""

    def __init__(self, budget: int) -> None:
        self.budget = budget

    def finished(self, value: Any, depth: int) -> Any:
        self.budget -= len(value) if isinstance(value, set | frozenset) else 1
        if depth > MOST_DEPTH or self.budget < 0:
            raise ValueError(f"it holds itself, is nested over {MOST_DEPTH} deep, or repeats its parts beyond reason")
        if isinstance(value, Name):
            raise ValueError(f"it holds {value.text} itself, which is no tensor or plain value")
        if isinstance(value, Unbuilt):
            return self.finished(value.value, depth + 1)
        if isinstance(value, argparse.Namespace):
            vars(copy := argparse.Namespace()).update(self.finished(vars(value), depth + 1))
            return copy
        if isinstance(value, dict):
            return type(value)({name: self.finished(item, depth + 1) for name, item in value.items()})
        return type(value)([self.finished(x, depth + 1) for x in value]) if type(value) in (list, tuple) else value
