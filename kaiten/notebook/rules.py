"""A call's backward rule and what it reads, in a form that a student can read. The op itself says what they are."""

from __future__ import annotations

import inspect
import textwrap

from ..core.function import OUTPUT
from ..core.tape import Call


class Rule:
    """`text` calls the arriving gradient g and the output y, unless it is the source of a `backward`."""

    def __init__(self, call: Call) -> None:
        op = call.function
        self.text = textwrap.dedent(op.rule or inspect.getsource(op.backward)).strip()
        self.pushes, self.inputs = op.pushes, list[str]()
        if op.rule and not self.text.startswith("def "):
            parameters = [*inspect.signature(op.forward).parameters.values()][1:]
            self.inputs = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD][: len(call.parents)]
            self.inputs = ["x"] if self.inputs == ["a"] else self.inputs
        constants = tuple(f"{name} gets " for name, need in zip(self.inputs, call.needs) if not need)
        if self.inputs:
            constants += tuple(f"{p.name} gets " for p in parameters[len(call.parents) :])  # left out, as a bias may be
            lines = [line for line in self.text.splitlines() if not line.startswith(constants)]
            self.text = "\n".join([f"for y = {op.name}({', '.join(self.inputs)}):", *lines])

    def name_of(self, position: int) -> str:
        if position == OUTPUT:
            return "y" if self.inputs else "output"
        return self.inputs[position] if position < len(self.inputs) else f"input {position}"

    def name_on_stack(self, position: int) -> str:
        return f"stack[{position}]" + (f": {self.pushes[position]}" if position < len(self.pushes) else "")
