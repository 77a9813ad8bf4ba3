"""The conversions between NdArrays and other things that would be silently wrong, and so are refused."""

from __future__ import annotations

import sys
import weakref
from types import FrameType, FunctionType
from typing import Any

from ..core.access import maker, unwrap
from ..core.array import NdArray
from ..core.gradients import history
from ..core.interpreter import mode
from ..core.recording import is_grad_enabled
from ..core.table import provides
from ..core.tape import Call
from .foreign import is_pandas_writing, is_sparse_operator

# Where a transform's tape starts, each with the run that may still walk back to it.
arguments: weakref.WeakKeyDictionary[Call, weakref.ref[Any]] = weakref.WeakKeyDictionary()
# The leaves that the user has asked to track, for as long as they or a tape that starts from them are held.
_leaves: weakref.WeakSet[Call] = weakref.WeakSet()
provides("note leaf")(_leaves.add)


def is_anything_tracked() -> bool:
    """Whether a value that a plain array cannot hold might come along."""
    if mode.get().follows_values:
        return True
    return is_grad_enabled() and (bool(_leaves) or any(run() is not None for run in [*arguments.values()]))


def is_live(x: NdArray) -> bool:
    """Whether what is computed from `x` now could be differentiated."""
    return is_grad_enabled() and (call := maker(x)) is not None and call.saved is not None


def _is_left_over(x: NdArray) -> bool:
    """Whether `x` is tracked only for the sake of transforms that have ended."""
    return all(arguments[call]() is None if call in arguments else call.parents for call in history([maker(x)], 0))


@provides("pandas priority")
def _pandas_priority(x: NdArray) -> int:
    """Above a DataFrame's, so that pandas leaves `series * x` to us, where it could only refuse."""
    return 5000 if is_live(x) and not is_pandas_writing() else 0


@provides("to plain")
def _to_plain(x: NdArray) -> Any:
    """What `np.asarray(x)` converts. None has a sparse matrix leave its operator to `x`."""
    if is_sparse_operator(caller := sys._getframe(2), x):
        return None
    check_conversion(x, "converting to a plain array", caller)
    return unwrap(x)


@provides("check conversion")
def check_conversion(x: NdArray, how: str, caller: FrameType | None = None) -> None:
    """Refuse to turn `x` into plain numbers if that would silently lose its gradient."""
    try:
        mode.get().read(x, how)
    except TypeError as error:
        _keep_message(caller or sys._getframe(2), error.args)
        raise
    if not is_live(x):
        return
    caller = caller or sys._getframe(2)
    if _module_beyond(caller, "numpy.").startswith(("matplotlib.", "mpl_toolkits.")) or _is_left_over(x):
        return  # a picture needs no gradient
    refusal = TypeError(
        no_rule(caller, "a tracked array", ".data")
        or f"{how} would drop the gradient of a tracked array. To keep it, `import kaiten.numpy as np`: its array, "
        "asarray, r_ and zeros take tracked values, and a list for a ufunc goes in its array. With plain NumPy, write "
        "kt.array([a, b]) or np.stack for np.array([a, b]), and assign into np.zeros_like(x). Write np.exp for "
        "math.exp, and `plain @ x` for plain.dot(x). For the numbers alone, use .data or .item()"
    )
    _keep_message(caller, refusal.args)
    raise refusal


def no_rule(frame: FrameType, what: str, numbers: str) -> str | None:
    """What to say if `frame` is inside SciPy, or a part of NumPy that knows only plain arrays. It names the way in."""
    entry, each = None, frame
    while (module := f"{each.f_globals.get('__name__')}.").startswith(("scipy.", "numpy.")) and each.f_back:
        if module.startswith(("scipy.", "numpy.polynomial.", "numpy.ma.", "numpy.lib._polynomial_impl.")):
            entry = each
        each = each.f_back
    if entry is None:
        return None
    name = _public_name(entry)
    advice = "If kaiten.scipy has a rule for this use, import it from there. " * name.startswith("scipy.")
    return (
        f"{name} has no derivative, and would drop the gradient of {what}. {advice}If no gradient should pass through "
        f"it, give it {numbers}; otherwise write it with other functions, or as a kt.Function"
    )


def _public_name(frame: FrameType) -> str:
    """What a user calls the function, the class or the method that runs in `frame`."""
    module, code, held = frame.f_globals["__name__"], frame.f_code, frame.f_locals
    name = code.co_qualname
    if "self" in held:
        module, kind = type(held["self"]).__module__, type(held["self"]).__name__.removesuffix("_gen")
        name = getattr(held["self"], "__name__", kind) + f".{code.co_name}" * (code.co_name[0] != "_")
    elif "<locals>" in name:  # a decorator, which holds the function
        for inner in map(held.get, code.co_freevars):
            if isinstance(inner, FunctionType) and inner.__name__.isidentifier() and inner.__name__[0] != "_":
                module, name = inner.__module__, inner.__name__
    return f"{module.partition('._')[0]}.{name}"


def _keep_message(caller: FrameType, message: tuple[Any, ...]) -> None:
    """In `plain[i] = x`, NumPy buries the refusal under "setting an array element with a sequence", and offers no hook.

    So trace the caller for one event, the arrival of that error, and put the message back. A debugger is left alone.
    """

    def restore(frame: FrameType, event: str, argument: Any) -> None:
        sys.settrace(None)
        caller.f_trace = None
        if event == "exception" and getattr(argument[1].__cause__, "args", None) is message:
            argument[1].args = message

    if sys.gettrace() is None:
        caller.f_trace = restore
        sys.settrace(lambda *_: None)


def check_stacking(items: tuple[Any, ...]) -> None:
    """Refuse to stack a tuple of results, such as a GRU's, that a layer or a function of `F` was given as an array."""
    if not any(isinstance(item, NdArray) and item.ndim for item in items):
        return
    module = _module_beyond(sys._getframe(), "kaiten.core.", "kaiten.guards.", "kaiten.functions.operators.")
    numpy_like = module.startswith(("kaiten.functions.numpy_api.", "kaiten.nn.module."))  # as in `nn.Parameter`
    if module.startswith(("kaiten.functions.", "kaiten.nn.")) and not numpy_like:
        raise TypeError(
            f"needs an array, but got a tuple of {len(items)} results. Pick one, as in `output, _ = gru(x)` or with "
            "`lambda results: results[0]` in a Sequential; to join them, use np.stack"
        )


def _module_beyond(frame: FrameType, *packages: str) -> str:
    """The name, with a closing dot, of the nearest module outside `packages` that is running."""
    while (name := f"{frame.f_globals.get('__name__')}.").startswith(packages) and frame.f_back:
        frame = frame.f_back
    return name
