"""Optional libraries."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import `module`, or say which of kaiten's extras brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {module}, which comes with kaiten's `{extra}` extra. In a clone of kaiten, run: "
            f'pip install ".[{extra}]"',
            name=error.name,
        ) from error
