"""Errors for PyTorch's spellings, which point to `kaiten.torch`. Nothing here makes such a spelling work."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any, NoReturn, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type)


_MIRROR = "for PyTorch's spellings, `import kaiten.torch as torch`"


def _table(pointed: str, **spellings: str) -> dict[str, str]:
    """Names that are only `pointed` to the mirror, and those whose nearest namesake here would mislead."""
    return dict.fromkeys(pointed.split(), _MIRROR) | {name: f"{text} or, {_MIRROR}" for name, text in spellings.items()}


ARRAY = _table(
    "add_ clamp clone contiguous cpu cuda dim exp float grad_fn log long masked_fill pow requires_grad_ t to unsqueeze",
    numpy="write x.data",
    permute="write x.transpose(axes)",
    split="write np.split(x, count, axis), which takes the number of pieces and not their size,",
    view="write x.reshape(shape)",
)
MODULE = _table("cpu cuda double float register_parameter to")
NN = _table("", functional="write `import kaiten.functions as F`")
PACKAGE = _table(
    "Tensor arange autograd cat cuda device float32 from_numpy manual_seed ones optim rand randn stack zeros",
    tensor="use kt.array",
)
_ARGUMENTS = _table(
    "allow_unused device end_dim grad_outputs gradient inplace retain_graph size_average start_dim",
    create_graph="write kt.gradients(y, xs, create_graph=True)",
    dim="write axis for dim",
    keepdim="write keepdims for keepdim",
    unbiased="write ddof=1 for unbiased=True, since the default is ddof=0,",
)


def advise(error: Exception) -> None:
    """If `error` is Python's complaint about one of PyTorch's keyword arguments, add what to write."""
    found = re.search(r"unexpected keyword argument '(\w+)'(?=$|\. Did you mean)", str(error))
    if found and found[1] in _ARGUMENTS:
        error.args = (f"{found.string[: found.end()]}; {_ARGUMENTS[found[1]]}",)


def advising(function: F) -> F:
    """`function`, with `advise` applied to its errors. This costs a call, so the hottest paths go without."""

    @functools.wraps(function)
    def advised(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except TypeError as error:
            advise(error)
            raise

    return cast(F, advised)


_TAKING_AXES = "all any argmax argmin argsort clip cumprod cumsum max mean min prod squeeze std sum var"


def advise_on_arrays(cls: type) -> None:
    """Give the class of arrays its advice: on the methods that it lacks, and on the arguments of those that it has."""

    def advised(name: str, method: Callable[..., Any]) -> Any:
        @functools.wraps(method)
        def run(x: Any, *args: Any, **kwargs: Any) -> Any:
            try:
                return method(x, *args, **kwargs)
            except TypeError as error:
                advise(error)
                if name in ("sum", "mean", "prod", "max", "min") and len(args) == 2 and isinstance(args[1], bool):
                    error.args = (f"{name}: pass keepdims={args[1]} by name, as in NumPy",)
                elif name == "flatten" and args and isinstance(args[0], int):
                    error.args = (f"flatten: NumPy's method merges every axis; write F.flatten(x, {args[0]})",)
                raise

        return run

    lacking(ARRAY)(cls)
    for name in [*_TAKING_AXES.split(), "flatten", "backward"]:
        setattr(cls, name, advised(name, getattr(cls, name)))


def module_getattr(module: str, advice: Mapping[str, str]) -> Callable[[str], NoReturn]:
    """A `__getattr__` for a Python module. Hide it from type checkers, which would take every name to exist."""

    def missing(name: str) -> NoReturn:
        message = f"module {module!r} has no attribute {name!r}"
        raise AttributeError(f"{message}; {advice[name]}" if name in advice else message)

    return missing


class _Missing:
    """An attribute that is not there. An object or a subclass may still define one of the same name."""

    def __init__(self, name: str, advice: str) -> None:
        self.name, self.advice = name, advice

    def __get__(self, instance: object, owner: type) -> NoReturn:
        raise AttributeError(f"{owner.__name__!r} object has no attribute {self.name!r}; {self.advice}")

    def __repr__(self) -> str:  # for `help`
        return f"<not available: {self.advice}>"


def _present(self: object) -> list[str]:
    """`dir` without the missing attributes, so that completion does not offer them."""
    return [name for name in object.__dir__(self) if not isinstance(inspect.getattr_static(self, name, None), _Missing)]


def lacking(advice: Mapping[str, str]) -> Callable[[C], C]:
    """A class decorator that explains missing attributes. A `__getattr__` would slow every look-up that succeeds."""

    def decorate(cls: C) -> C:
        for name, text in advice.items():
            setattr(cls, name, _Missing(name, text))
        cls.__dir__ = _present  # type: ignore[method-assign, assignment]
        return cls

    return decorate
