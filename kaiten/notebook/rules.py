"""The backward rules, and what is on the stacks, in a form that a student can read."""

from __future__ import annotations

import ast
import functools
import inspect
import linecache
import re
import textwrap
from typing import Any

from ..core.arithmetic import Ufunc
from ..core.call import Call
from ..core.function import OUTPUT

# For those of kaiten's Functions whose code is more about speed than about the mathematics: by class, the names of
# the inputs, the rule, and the names of what is on the stack.
_BUILT_IN = {
    "Linear": ("x weight bias", "x gets g @ weight\nweight gets g.T @ x\nbias gets g.sum(0)", ""),
    "MatMul": ("a b", "a gets g @ b.T\nb gets a.T @ g", ""),
    "Conv2d": (
        "x weight bias",
        "x gets each element of g times its filter, added up where the filter lay\n"
        "weight gets each element of g times its window of x, added up\nbias gets g.sum((0, 2, 3))",
        "",
    ),
    "ConvTranspose2d": (
        "x weight",
        "x gets conv2d(g, weight)\nweight gets each element of x times its window of g",
        "",
    ),
    "Relu": ("x", "x gets g where it passed unchanged, and 0 where it was clipped", ""),
    "Sigmoid": ("x", "x gets g * y * (1 - y)", ""),
    "Bnll": ("x", "x gets g * sigmoid(x)", ""),
    "Gelu": ("x", "x gets g * (Φ(x) + x * φ(x)), with the normal distribution Φ and its density φ", ""),
    "Softmax": ("x", "x gets y * (g - sum(g * y)), summed along the axis", ""),
    "LogSoftmax": ("x", "x gets g - exp(y) * sum(g), summed along the axis", ""),
    "CrossEntropy": ("x labels", "x gets g * (softmax(x) - one_hot(labels)) / divisor", "log_softmax(x)"),
    "Dropout": ("x keep", "x gets g / (1 - p) where it was kept, and 0 where it was dropped", "keep"),
    "Pick": ("x draws", "the winning cell of each window gets its g", "winners, as row * width + column"),
    "Average": ("x", "each cell gets g / divisor from each window that holds it", ""),
    "Normalize": (
        "x weight bias",
        "with n = (x - mean) / std and h = g * weight:\nx gets (h - mean(h) - n * mean(h * n)) / std, or just h / std "
        "if the statistics are fixed\nweight gets sum(g * n)\nbias gets sum(g)",
        "mean;variance",
    ),
    "Sum": ("x", "each element of x gets the g of its sum", ""),
    "Mean": ("x", "each element of x gets the g of its mean, over the number of elements in that", ""),
    "Extreme": ("x", "the extreme element gets g, and equal ones share it", ""),
    "Radius": ("x", "x gets g * x / (divisor * y), and 0 where y is 0", ""),
    "Prod": ("x", "each element of x gets g times the product of the others", ""),
    "Where": ("condition a b", "a gets g where the condition holds\nb gets g where it does not", "condition"),
    "Reshape": ("x", "x gets g, in its own shape", ""),
    "Transpose": ("x", "x gets g, with the axes put back", ""),
    "BroadcastTo": ("x", "x gets g, summed over its copies", ""),
    "Copy": ("x", "x gets g", ""),
    "GetItem": ("x", "the elements that were picked get g, and the others 0", ""),
    "SetItem": ("x value", "x gets g, with 0 where it was overwritten\nvalue gets g where it was written", ""),
    "Stack": ("", "each input gets its own row of g", ""),
    "Concatenate": ("", "each input gets its own part of g", "where the parts start"),
    "Lstm": (
        "inputs h c weight",
        "g goes back through the gates, from the last step",
        "gates;cell states;hidden states",
    ),
    "Attention": ("q k v mask", "g goes back through y = softmax(q @ k.T * scale + mask) @ v", "weights"),
}
_ELTWISE = {
    "sum": "each input gets g times its coefficient",
    "sub": "each input gets g times its coefficient, and all but the first with a minus",
    "prod": "each input gets g times the product of the others",
    "div": "the first input gets g over the others, and each other x gets -g * y / x",
    "max": "the input that won gets g, and the others 0",
    "min": "the input that won gets g, and the others 0",
}
_UFUNCS = {
    "power": ["g * b * a ** (b - 1)", "g * y * log(a)"],
    "absolute": ["g * sign(x)"],
    "sign": ["0, for a real number"],
    "arcsinh": ["g / sqrt(1 + x * x)"],
    "arctan2": ["g * b / (a * a + b * b)", "-g * a / (a * a + b * b)"],
    "hypot": ["g * a / y", "g * b / y"],
    "logaddexp": ["g * exp(a - y)", "g * exp(b - y)"],
    "logaddexp2": ["g * exp2(a - y)", "g * exp2(b - y)"],
    **{name: ["g where it won, and g / 2 at a tie"] * 2 for name in ("maximum", "minimum", "fmax", "fmin")},
}


class Rule:
    """`text` calls the arriving gradient g and the output y. It is the source of `backward` for a user's Function."""

    def __init__(self, call: Call) -> None:
        function: Any = call.function
        kind, inputs, stack = type(function).__name__ if function._trusted else "", "", ""
        if isinstance(function, Ufunc):
            inputs = "x" if len(function.rules) == 1 else "a b"
            formulas = _UFUNCS.get(function.name) or [_formula(rule.__code__) for rule, _ in function.rules]
            pairs = zip(inputs.split(), formulas, call.needs)
            self.text = "\n".join(f"{name} gets {formula}" for name, formula, need in pairs if need)
        elif kind == "Eltwise":
            self.text, stack = _ELTWISE[function.operation], "winners, as the number of the input"
        elif kind in _BUILT_IN:
            inputs, self.text, stack = _BUILT_IN[kind]
        else:
            self.text = _source(function.backward)
        self.inputs, self.stack = inputs.split(), stack.split(";") if stack else []
        if self.inputs:
            self.text = f"for y = {function.name}({', '.join(self.inputs[: len(call.parents)])}):\n{self.text}"

    def name_of(self, position: int) -> str:
        if position == OUTPUT:
            return "y" if self.inputs else "output"
        return self.inputs[position] if position < len(self.inputs) else f"input {position}"

    def name_on_stack(self, position: int) -> str:
        return f"stack[{position}]" + (f": {self.stack[position]}" if position < len(self.stack) else "")


def _source(function: Any) -> str:
    try:
        return textwrap.dedent(inspect.getsource(function)).strip()
    except (OSError, TypeError):
        return "(its source is not at hand)"


@functools.cache
def _formula(code: Any) -> str:
    """The body of the lambda that `code` is the code of."""
    line, _, column, _ = max((p for p in code.co_positions() if None not in p), key=lambda p: p[2], default=[0] * 4)
    for node in ast.walk(ast.parse("".join(linecache.getlines(code.co_filename)))):
        if (
            isinstance(node, ast.Lambda)
            and node.lineno == line
            and node.col_offset <= column < (node.end_col_offset or 0)
        ):
            text = re.sub(r"^_steep\(g, (.*?\)?)\)", r"g * \1", ast.unparse(node.body))
            text = re.sub(r"plain\((\w+)\)", r"\1", text).replace("np.zeros_like(g)", "0")
            return text.replace("np.", "")
    return "0" if code.co_name == "_flat" else _source(code)
