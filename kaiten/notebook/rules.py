"""A call's backward rule, in the student's own names and with the numbers filled in. The op itself says what it is."""

from __future__ import annotations

import ast
import inspect
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..core.kinds import Elementwise
from ..core.tape import Call
from ..support import markup
from .naming import parameters_of

MOST_FILLED_IN = 4  # elements of an array that is written out inside a formula
_WORD = re.compile(r"(?<![\w.'])[A-Za-z_]\w*(?![\w(])")
_SIGNS = dict(add="+", subtract="-", multiply="*", divide="/", power="**", mat_mul="@", remainder="%")


def equation(op: str, inputs: Sequence[str]) -> str:
    """How the call would be written."""
    if op in _SIGNS and len(inputs) == 2:
        return f" {_SIGNS[op]} ".join(map(_enclosed, inputs))
    shown = inputs if len(inputs) <= 4 else [*inputs[:3], "…"]
    return f"-{inputs[0]}" if op == "negative" else f"{op}({', '.join(shown)})"


def _enclosed(text: str) -> str:
    return f"({text})" if re.match(r"-|[\d.e]+[-+].*j", text) else text


def _respelled(text: str, words: Mapping[str, str]) -> str:
    def replace(word: re.Match[str]) -> str:
        new, is_alone = words.get(word[0], word[0]), text[word.start() - 1 : word.end() + 1] == f"({word[0]})"
        return new if is_alone else _enclosed(new)

    return _WORD.sub(replace, text)


def _is_known(x: Any) -> bool:
    return isinstance(x, np.ndarray | np.generic | int | float | complex) and bool(np.size(x))


class Rule:
    """An op's own text calls the arriving gradient g, the output y, and the inputs as its `forward` does.

    `names` has what they are called here: the `inputs`, and `output`. A rule that is only source code stays as it is.
    """

    def __init__(self, call: Call, inputs: Sequence[str], output: str) -> None:
        op = call.function
        self.call, self.text = call, textwrap.dedent(op.rule or inspect.getsource(op.backward)).strip()
        self.is_source = not op.rule or self.text.startswith(("def ", "(", "@"))
        if not self.is_source and type(call.dtype) is not tuple and len(call.shape) > 2:
            self.text = re.sub(r"\.T\b", ".mT", self.text)  # in a stack of matrices, each is transposed
        listed = parameters_of(op)
        self.roles = ["x"] if listed[: len(inputs)] == ["a"] else listed[: len(inputs)]
        self.names = dict(g=f"{output}.grad", y=output) | dict(zip(self.roles, inputs))
        # Constants get nothing, and nor does what was left out, as a bias may be.
        self.idle = [role for role, need in zip(self.roles, call.needs) if not need] + listed[len(inputs) :]

    def lines(self, values: Mapping[str, Any]) -> list[str]:
        """`values` are by the op's own names, where they are known."""
        if self.is_source:
            return [self.text]
        lines = []
        for line in self.text.splitlines():
            role, gets, formula = line.partition(" gets ")
            if role not in self.idle:
                lines.append(_respelled(line, self.names))
                lines += self.filled_in(formula, values) if gets else []
        return lines

    def filled_in(self, formula: str, values: Mapping[str, Any]) -> list[str]:
        """Large arrays give their first element where each is treated alone, and their shapes in a matrix product."""
        try:
            ast.parse(formula, mode="eval")
        except SyntaxError:  # it is in words
            return []
        used: dict[str, Any] = {word: values.get(word) for word in _WORD.findall(formula) if word in self.names}
        if formula.isidentifier() or not used or not all(map(_is_known, used.values())):
            return []
        if all(np.size(x) <= MOST_FILLED_IN for x in used.values()):
            lead, texts = "=", {word: markup.numbers(x) for word, x in used.items()}
        elif isinstance(self.call.function, Elementwise):
            lead, texts = "first element:", {word: markup.numbers(np.ravel(x)[0]) for word, x in used.items()}
        elif "@" in formula:
            lead, texts = "shapes:", {word: str(np.shape(x)) for word, x in used.items()}
        else:
            return []
        return [f"  {lead} {_respelled(formula, texts)}"]
