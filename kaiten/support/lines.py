"""Finding the line of the user's code that is running, for messages."""

import linecache
import sys
from types import FrameType
from typing import NamedTuple


class Line(NamedTuple):
    path: str
    number: int

    def __str__(self) -> str:
        place = _cell_name(self.path) or self.path
        return f"{place}, line {self.number}: {linecache.getline(self.path, self.number).strip()}"


def _cell_name(path: str) -> str | None:
    """A notebook runs each cell from a temporary file, whose name would mean nothing to the user."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    number = getattr(getattr(shell, "compile", None), "_filename_map", {}).get(path)
    return None if number is None else f"cell [{number}]"


def users_frame() -> FrameType:
    """The innermost frame that is running outside kaiten and NumPy."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("kaiten", "numpy", "contextlib"):
        frame = frame.f_back
    return frame


def users_line() -> Line:
    frame = users_frame()
    return Line(frame.f_code.co_filename, frame.f_lineno)
