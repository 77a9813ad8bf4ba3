"""The ways in which an operator may be excused from one of PyTorch's samples. Each takes its reason first.

Every `*_excuses.py` beside this file has a dict, `EXCUSES`, from operators' names to lists of these. A key may hold
several names, and a variant is named as `max.binary`. `when` is given the arguments of PyTorch's operator.
"""

import dataclasses
import functools
import importlib
from collections.abc import Callable
from pathlib import Path


@dataclasses.dataclass(frozen=True, eq=False)
class Excuse:
    reason: str
    kind: str
    detail: object = None
    when: Callable | None = None


def refused(reason, pattern):
    """The mirror raises an error whose text has `pattern`."""
    return Excuse(reason, "refused", pattern)


def differs(reason, when=None):
    """The sample is left out. With no `when`, the whole operator is."""
    return Excuse(reason, "differs", None, when)


def gradient_differs(reason, when=None):
    """Only values and dtypes are compared."""
    return Excuse(reason, "gradient", None, when)


def compared_by(reason, function, when=None):
    """`function(torch, result, *args, **kwargs)` is compared in place of a result that is not unique."""
    return Excuse(reason, "compared", function, when)


def within(reason, tolerance, when=None):
    return Excuse(reason, "within", tolerance, when)


@functools.cache
def _all():
    files = sorted(Path(__file__).parent.glob("*_excuses.py"))
    return [item for file in files for item in importlib.import_module(f"tests.torch.{file.stem}").EXCUSES.items()]


def excuses_for(*names):
    return [excuse for key, excuses in _all() if set(names) & set(key.split()) for excuse in excuses]
