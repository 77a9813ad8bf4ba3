"""The source of a lambda, which `inspect` can give only as whole lines."""

import ast
import functools
import linecache
from typing import Any


@functools.cache
def body_of(function: Any) -> str:
    code = function.__code__
    line, _, column, _ = max((p for p in code.co_positions() if None not in p), key=lambda p: p[2], default=[0] * 4)
    for node in ast.walk(ast.parse("".join(linecache.getlines(code.co_filename)))):
        if (
            isinstance(node, ast.Lambda)
            and node.lineno == line
            and column in range(node.col_offset, node.end_col_offset or 0)
        ):
            return ast.unparse(node.body)
    return "what its rule says, whose source is not at hand"
