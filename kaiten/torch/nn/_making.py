"""The two kinds of layer that the tables make: one that calls a function, and one that runs a layer of kaiten's."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from .._devices import check_device
from .._dtypes import default_float
from .._tables import reraise
from .._tensor import Tensor, box, unbox
from ._respelling import LEGACY, parameter, reduction_from
from ._views import LAYERS, adopt, view
from .module import Module


class Layer(Module):
    """`_shown` lists the attributes that `repr` gives.

    One with a `!` goes without its name, one with a `'` is quoted, and one with a `?` is left out at its default.
    """

    _signature: ClassVar[inspect.Signature]
    _shown: ClassVar[str] = ""

    def extra_repr(self) -> str:
        parts = []
        for entry in self._shown.split():
            value = getattr(self, name := entry.rstrip("!?'"))
            value = value is not None if name == "bias" and not isinstance(value, bool) else value
            own = self._signature.parameters.get(name)
            if "?" not in entry or {*(value if isinstance(value, tuple) else [value])} != {own.default if own else 0}:
                text = repr(value) if "'" in entry else str(value)
                parts.append(text if "!" in entry else f"{name}={text}")
        return ", ".join(parts)


def layer(name: str, base: Any, parameters: Iterable[inspect.Parameter], **members: Any) -> Any:
    """A new class in `LAYERS`, whose constructor hands all its arguments by name to `_set_up`."""
    signature = inspect.Signature(list(parameters))

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{name}() {error}") from None
        bound.apply_defaults()
        Module.__init__(self)
        kind._set_up(self, bound.arguments)

    __init__.__signature__ = signature.replace(  # type: ignore[attr-defined]
        parameters=[parameter("self"), *signature.parameters.values()]
    )
    members |= dict(__init__=__init__, __module__=__package__, _signature=signature)
    kind: Any = type(name, base if isinstance(base, tuple) else (base,), members)
    LAYERS[name] = kind
    return kind


class Calling(Layer):
    """Calls `_function` on its inputs, with the attributes that `_settings` names."""

    _function: ClassVar[Any]
    _settings: ClassVar[tuple[str, ...]]

    def _set_up(self, given: dict[str, Any]) -> None:
        if "reduce" in given:
            given["reduction"] = reduction_from(given.pop("size_average"), given.pop("reduce"), given["reduction"])
        for name, value in given.items():
            if name.endswith("weight"):
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)

    def forward(self, *inputs: Any, **named: Any) -> Any:
        return self._function(*inputs, **named, **{name: getattr(self, name) for name in self._settings})


def calling(name: str, function: Any, order: str, shown: str = "", base: Any = Calling, **defaults: Any) -> Any:
    """The layer of a function, with those of its parameters that `order` lists. It gives its mode as `training`."""
    own = inspect.signature(function).parameters
    listed = [parameter(key, defaults[key] if key in defaults else own[key].default) for key in order.split()]
    settings = [key for key in [*order.split(), "training"] if key in own and key not in LEGACY]
    members = dict(_function=staticmethod(function), _settings=tuple(settings), _shown=shown)
    return layer(name, base, listed, **members, __doc__=f"`F.{function.__name__}` as a layer.")


class Adopting(Layer):
    """Has the attributes of a new layer of kaiten's `_kind`, and runs that class's code on them."""

    _kind: ClassVar[Any]

    def _set_up(self, given: dict[str, Any]) -> None:
        check_device(given.pop("device"))
        dtype = unbox(given.pop("dtype")) or default_float()
        adopt(self, self._kind(**unbox(given)))
        if dtype != "float32":
            self.astype(dtype)
        self._complete()
        if "_deferred" not in vars(self):
            restart(self)

    def _complete(self) -> None:
        """Add what only PyTorch's layer has."""


class Weighted(Adopting):
    def reset_parameters(self) -> None:
        view(self, self._kind).reset_parameters()

    def forward(self, input: Tensor) -> Any:
        return run(view(self, self._kind).forward, input)


def restart(module: Any) -> None:
    """Call a program's own way to draw the weights, if it has one, as PyTorch's constructors do."""
    name = "reset_parameters" if isinstance(module, Weighted) else "_reset_parameters"
    if not str(getattr(getattr(module, name), "__module__", None)).startswith(__package__):
        getattr(module, name)()


def run(method: Callable[..., Any], *args: Any) -> Any:
    """A method of one of kaiten's layers, on Tensors."""
    try:
        return box(method(*map(unbox, args)))
    except ValueError as error:
        reraise(error)


PLACEMENT = [parameter("device", None), parameter("dtype", None)]


def parameters_of(kind: Any) -> list[inspect.Parameter]:
    """Those of a class of kaiten's, with `device` and `dtype` after the ones that may go by position."""
    own = [p.replace(annotation=p.empty) for p in inspect.signature(kind).parameters.values()]
    return sorted(own + PLACEMENT, key=lambda p: p.kind)


def adopting(kind: Any, shown: str = "", base: Any = Weighted) -> Any:
    return layer(kind.__name__, base, parameters_of(kind), _kind=kind, _shown=shown, __doc__=kind.__doc__)
