"""Errors that give kaiten's spelling for one of PyTorch's. Nothing here makes the PyTorch spelling work."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any, NoReturn, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type)


def _table(advice: Mapping[str, str]) -> dict[str, str]:
    """Each key lists the names that share a piece of advice, in which `{}` stands for the name."""
    return {name: text.replace("{}", name) for names, text in advice.items() for name in names.split()}


_NO_DEVICES = "everything runs on the CPU, so leave it out"
_SAME_IN_NUMPY = "abs cos einsum exp expm1 log log1p log2 matmul maximum minimum sign sin sqrt square tanh tril triu"

_OPERATIONS = {
    f"{_SAME_IN_NUMPY} isfinite isinf isnan roll flip": "use np.{}, which works on an NdArray",
    "relu sigmoid softmax log_softmax logsumexp": "use F.{}, from kaiten.functions",
    "bmm mm": "write a @ b",
    "chunk": "write np.array_split(x, count, axis)",
    "clamp clamp_min clamp_max": "write x.clip(min, max)",
    "clone": "write x.copy()",
    "eq": "write a == b",
    "gather": "write np.take_along_axis(x, indices, axis)",
    "masked_fill": "write np.where(mask, value, x)",
    "multinomial": "for a vector of probabilities write kt.random.choice(len(p), p=p)",
    "norm": "write np.linalg.norm(x, axis=axis)",
    "numel": "write x.size",
    "permute": "write x.transpose(axes)",
    "pow": "write x ** exponent",
    "repeat_interleave": "write x.repeat(count, axis)",
    "split": "write np.split(x, count, axis), which takes the number of pieces and not their size",
    "topk": "np.argsort(-x, axis) ranks the indices, and np.take_along_axis picks the values",
    "unbind": "write list(np.moveaxis(x, axis, 0))",
    "unsqueeze": "write np.expand_dims(x, axis), or index with None",
}

ARRAY = _table(
    _OPERATIONS
    | {
        "add_ sub_ mul_ div_": "use +=, -=, *= or /=, under kt.no_grad() for a parameter",
        "bool": "write x.astype(bool)",
        "clamp_": "write x[...] = x.clip(min, max), under kt.no_grad() for a parameter",
        "contiguous": "any layout will do, so leave it out",
        "copy_ fill_ zero_": "write x[...] = value, under kt.no_grad() for a parameter",
        "cpu cuda": _NO_DEVICES,
        "dim": "write x.ndim",
        "double": "write x.astype(np.float64)",
        "expand expand_as": "write np.broadcast_to(x, shape)",
        "float": "write x.astype(np.float32)",
        "grad_fn": "kt.draw(x) and kt.explain(x) show what made an array",
        "int long": "write x.astype(int)",
        "masked_fill_": "write x[mask] = value",
        "new_ones new_zeros": "write kt.array(np.zeros(shape, x.dtype)), or the same with np.ones",
        "normal_ uniform_": "use nn.init.{}",
        "numpy": "write x.data",
        "requires_grad_": "write x.requires_grad = True",
        "t": "write x.T",
        "to type_as": "there are no devices, and x.astype(dtype) changes the dtype",
        "view view_as": "write x.reshape(shape)",
    }
)

MODULE = _table(
    {
        "cpu cuda": _NO_DEVICES,
        "double": "write model.astype(np.float64)",
        "float": "write model.astype(np.float32)",
        "register_parameter": "assign an nn.Parameter to an attribute",
        "to": "there are no devices, and model.astype(dtype) changes the dtype",
    }
)

NN = {"functional": "write `import kaiten.functions as F`"}

PACKAGE = _table(
    _OPERATIONS
    | {
        "arange empty eye full linspace ones zeros": "use np.{}; a plain array goes wherever an NdArray does",
        "argmax mean max min ones_like stack sum where zeros_like": "use np.{}, which works on an NdArray",
        "as_tensor from_numpy": "use kt.asarray; a plain array also goes wherever an NdArray does",
        "autograd": "use kt.gradients for autograd.grad, and kt.Function for autograd.Function",
        "cat": "use np.concatenate, which works on an NdArray",
        "cuda device": _NO_DEVICES,
        "float32 float64 int64": "use np.{}",
        "inference_mode": "use kt.no_grad",
        "manual_seed": "use kt.seed",
        "optim": "use kaiten.optimizers",
        "rand randint randn randn_like randperm": "use kaiten.random",
        "Tensor": "the class is kt.NdArray, and kt.array makes one",
        "tensor": "use kt.array",
    }
)

_ARGUMENTS = _table(
    {
        "device": _NO_DEVICES,
        "dim": "write axis for dim",
        "end_dim start_dim": "write start_axis and end_axis, in F.flatten or nn.Flatten",
        "inplace": "layers never change their input, so leave it out",
        "keepdim": "write keepdims for keepdim",
        "reduce size_average": 'use reduction="mean", "sum" or "none"',
        "unbiased": "write ddof=1 for unbiased=True; the default is ddof=0",
    }
)


# These are common words, which deserve advice only where a gradient is asked for.
_GRADIENT_ARGUMENTS = _table(
    {
        "allow_unused": "an unused array gets zeros anyway, so leave it out",
        "create_graph inputs outputs": "write kt.gradients(y, xs, grad=None, create_graph=False)",
        "grad_outputs gradient": "write grad for {}",
        "only_inputs retain_graph": "kt.gradients keeps the tape and touches no .grad, so leave it out",
    }
)


def advise(error: Exception) -> None:
    """If `error` is Python's complaint about one of PyTorch's keyword arguments, add what to write."""
    found = re.search(r"unexpected keyword argument '(\w+)'(?=$|\. Did you mean)", str(error))
    advice = _GRADIENT_ARGUMENTS if str(error).startswith(("gradients(", "NdArray.backward(")) else _ARGUMENTS
    if found and found[1] in advice:
        error.args = (f"{found.string[: found.end()]}; {advice[found[1]]}",)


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
