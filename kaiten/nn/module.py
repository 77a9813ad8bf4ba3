"""`Module` and `Parameter`."""

from __future__ import annotations

import functools
import warnings
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import is_dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from ..core import interpreter
from ..core.access import leaf_of
from ..core.array import NdArray, array, asarray, plain
from ..core.random import get_rng_state, set_rng_state
from ..core.views import protect
from ..support import torch_hints
from ..support.interrupts import Finally, Setting, finish, guarded
from ..support.scope import Scope, current_scope
from ..support.types import ArrayLike, Plain
from ..transforms.hooks import RemovableHandle
from . import blaming, hooks, showing


class Parameter(NdArray):
    """A tracked array that a Module trains and saves. It holds a copy of `data`, and keeps its float dtype."""

    __slots__ = ()

    def __init__(self, data: ArrayLike, requires_grad: bool = True) -> None:
        values = asarray(data).data
        super().__init__(
            values.astype(values.dtype if values.dtype.kind in "fc" else np.float32, "C"), None, requires_grad
        )

    def _check_recorded_write(self) -> None:
        raise ValueError("a Parameter can be changed in place only under `with kt.no_grad():`, or through its .data")


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


@torch_hints.lacking(torch_hints.MODULE)
class Module:
    """A model, or a part of one: a plain object with a `forward` method.

    Parameters and sub-modules are found by looking through its attributes, and through lists, tuples and dicts in them.

    >>> class Scale(nn.Module):
    ...     def __init__(self):
    ...         self.gains = [nn.Parameter([2.0])]
    ...     def forward(self, x):
    ...         return x * self.gains[0]
    >>> Scale().state_dict()
    {'gains.0': array([2.])}
    """

    training = True
    _mode_in_fit: bool | None = None  # `kt.fit` leaves all in eval mode, and here the mode that it trained this in
    _buffer_names: Mapping[str, bool] = {}  # each with whether it is saved
    _registered_module_hooks: Sequence[hooks.ModuleHook] = ()  # programs keep a `_hooks` of their own

    _displaced: frozenset[str] = frozenset()  # names that held a Parameter, and now hold some other array

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("kaiten.nn.") and "__init__" in vars(cls):
            cls.__init__ = blaming.constructor(cls.__init__)  # type: ignore[method-assign]

    def __setattr__(self, name: str, value: Any) -> None:
        # A tracked stand-in for a parameter is fine in a forward pass, which is how `kt.grad` can reach one.
        if isinstance(value, NdArray | np.ndarray) and not isinstance(value, Parameter):
            if isinstance(vars(self).get(name), Parameter):
                self._displaced |= {name}
        elif name in self._displaced:
            self._displaced -= {name}
        super().__setattr__(name, value)

    def add_module(self, name: str, module: Module) -> None:
        if hasattr(type(self), name) or not isinstance(module, Module):
            raise TypeError(f"add_module: needs a Module and a name that is free, got {module!r} for {name!r}")
        setattr(self, name, module)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no forward method")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        outer = current_scope.get()
        try:
            current_scope.set(Scope(weakref.ref(self), self._get_name(), outer))
            run = functools.partial(hooks.run, self) if self._registered_module_hooks else self.forward
            result = interpreter.mode.get().call(self, run, args, kwargs)
            current_scope.set(outer)  # not in a `finally`, which Ctrl-C could cut short
            return result
        except BaseException as error:
            current_scope.set(outer)
            if isinstance(error, ValueError | TypeError | IndexError):
                blaming.name_the_layer(error, self)
            raise

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)` before each `forward`, and go on with the arguments that it returns, if any.

        With `with_kwargs` it is `hook(module, args, kwargs)`, and may return that pair.
        """
        return hooks.ModuleHook(self, "forward_pre", hook, prepend, with_kwargs)

    def register_forward_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args, output)` after each `forward`, and go on with what it returns, unless that is None.

        With `with_kwargs` it is `hook(module, args, kwargs, output)`. With `always_call` it runs after an error too.

        >>> model, seen = nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 1)), []
        >>> with model[0].register_forward_hook(lambda module, args, output: seen.append(output)):
        ...     model(np.ones(4)).backward()
        >>> seen[0].shape, seen[0].grad.shape
        ((3,), (3,))
        """
        return hooks.ModuleHook(self, "forward", hook, prepend, with_kwargs, always_call)

    def register_full_backward_pre_hook(self, hook: Callable[..., Any], prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_output)` before a gradient goes through this module. It may return a new tuple."""
        return hooks.ModuleHook(self, "full_backward_pre", hook, prepend)

    def register_full_backward_hook(self, hook: Callable[..., Any], prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_input, grad_output)` once a gradient has gone through. It may return a `grad_input`.

        The tuples have an item for each positional argument and each result, which is None if that is not tracked.
        A result that was not used has zeros.
        """
        return hooks.ModuleHook(self, "full_backward", hook, prepend)

    def register_buffer(self, name: str, value: ArrayLike, persistent: bool = True) -> None:
        """Keep a copy of `value` as the attribute `name`: state that is saved (if `persistent`) but not trained."""
        self._buffer_names = {**self._buffer_names, name: persistent}
        setattr(self, name, None if value is None else array(asarray(value).data))

    def _members(self) -> Iterator[tuple[str, Any]]:
        """The modules and NdArrays that this module holds, directly or in containers."""
        in_class = {k: v for cls in type(self).__mro__[::-1] if cls not in Module.__mro__ for k, v in vars(cls).items()}
        for name, value in (in_class | vars(self)).items():
            yield from _search(name, value, ())

    def _walk(self, path: str = "", above: tuple[Module, ...] = ()) -> Iterator[tuple[str, Module]]:
        """Every module under every one of its names. A link back to a module above is not followed."""
        yield path, self
        above = (*above, self)
        for name, member in self._members():
            if isinstance(member, Module) and not any(member is module for module in above):
                yield from member._walk(_join(path, name), above)

    def _named_arrays(self) -> Iterator[tuple[str, NdArray]]:
        """Every NdArray in or below this module, whatever its role."""
        for path, module in self._walk():
            yield from ((_join(path, name), x) for name, x in module._members() if isinstance(x, NdArray))

    def _lazy_modules(self) -> list[Any]:
        """Those in or below this module that have yet to learn their size. See `lazy.py`."""
        return [module for module in self.modules() if "_deferred" in vars(module) and hasattr(module, "_draft_for")]

    def _own_parameters(self) -> Iterator[tuple[str, Parameter]]:
        for name in self._displaced & set(vars(self)):
            raise TypeError(
                f"{type(self).__name__}.{name} was replaced by an array that would be neither trained nor saved; "
                f"wrap it "
                f"in nn.Parameter, or assign to {name}.data"
            )
        for name, member in self._members():
            if isinstance(member, Parameter):
                yield name, member
            elif isinstance(member, NdArray) and leaf_of(member) is not None and member.requires_grad:
                message = f"{type(self).__name__}.{name} is tracked, but only an nn.Parameter is trained and saved"
                warnings.warn(message, stacklevel=2)

    def _own_buffers(self) -> Iterator[tuple[str, NdArray]]:
        for name in self._buffer_names:
            if (value := getattr(self, name, None)) is not None:
                if not isinstance(value, NdArray):
                    setattr(self, name, array(value))
                yield name, getattr(self, name)

    def named_modules(self) -> Iterator[tuple[str, Module]]:
        """This module, named "", and each module inside it, once."""
        return _once(self._walk())

    def named_children(self) -> Iterator[tuple[str, Module]]:
        return _once((name, member) for name, member in self._members() if isinstance(member, Module))

    def named_parameters(self) -> Iterator[tuple[str, Parameter]]:
        """Each parameter once, with its dotted path, in the order of definition."""
        return _once((_join(path, name), p) for path, module in self._walk() for name, p in module._own_parameters())

    def named_buffers(self) -> Iterator[tuple[str, NdArray]]:
        return _once((_join(path, name), b) for path, module in self._walk() for name, b in module._own_buffers())

    def modules(self) -> Iterator[Module]:
        return (module for _, module in self.named_modules())

    def children(self) -> Iterator[Module]:
        return (module for _, module in self.named_children())

    def parameters(self) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.named_parameters())

    def buffers(self) -> Iterator[NdArray]:
        return (buffer for _, buffer in self.named_buffers())

    def train(self, mode: bool = True) -> Self:
        """Put this module, and those inside it, in training mode or out of it."""
        above = _switching.get()

        def switch() -> None:
            self.training = bool(mode)
            if mode or self._mode_in_fit:
                vars(self).pop("_mode_in_fit", None)
            with Setting(_switching, (*above, id(self))):
                for child in self.children():
                    if id(child) not in above:  # a child may link back to its parent
                        child.train(mode)

        if above:
            switch()
        else:
            finish(switch)
        return self

    def eval(self) -> Self:
        """Leave training mode: dropout stops, and batch norm uses its running statistics."""
        return self.train(False)

    @guarded
    def _in_eval_mode(self) -> Generator[None, None, None]:
        """For a run that must leave no mark, on the modes or on what training will draw."""
        modes, random_state = [(module, module.training) for module in self.modules()], get_rng_state()
        is_lazy = bool(self._lazy_modules())

        def restore() -> None:
            for module, training in modes:
                module.training = training
            if not is_lazy:  # or the next model would draw the same weights
                set_rng_state(random_state)

        with Finally(restore):
            for module, _ in modes:
                module.training = False
            yield

    def apply(self, function: Callable[[Module], object]) -> Self:
        """Call `function` on each module, those inside before the one that holds them."""
        for _, module in sorted(self.named_modules(), key=lambda item: -len(item[0].split(".")) - bool(item[0])):
            function(module)
        return self

    @interpreter.composite
    def zero_grad(self, set_to_none: bool = True) -> None:
        for p in self.parameters():
            p.grad = None if set_to_none or p.grad is None else np.zeros_like(p.grad)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or unfreeze every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def astype(self, dtype: DTypeLike) -> Self:
        """Convert the float parameters and buffers in place. Optimizers that hold them go on working."""
        if np.dtype(dtype).kind != "f":
            raise TypeError(f"astype: a model needs a float dtype, got {np.dtype(dtype)}")
        arrays = (*self.parameters(), *self.buffers())
        grads = {x: x.grad for x in arrays if x.dtype.kind == "f" and x.dtype != dtype}

        def convert() -> None:
            for x, grad in grads.items():
                x.data = plain(x).astype(dtype)
                x.grad = grad

        finish(convert)
        return self

    def _state(self) -> dict[str, NdArray]:
        state: dict[str, NdArray] = {}
        for path, module in self._walk():
            buffers = [(name, b) for name, b in module._own_buffers() if module._buffer_names[name]]
            for name, x in (*module._own_parameters(), *buffers):
                if state.setdefault(_join(path, name), x) is not x:
                    raise ValueError(f"state_dict: two arrays would both be named {_join(path, name)!r}")
        return state

    def state_dict(self) -> dict[str, Plain]:
        """Copies of the parameters and buffers, by name."""
        return {name: plain(x).copy() for name, x in self._state().items()}

    def load_state_dict(self, state_dict: Mapping[str, ArrayLike], strict: bool = True) -> IncompatibleKeys:
        """Copy values in by name.

        If anything is wrong, nothing is changed. Unless `strict`, names may be missing or extra.
        """
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"load_state_dict: needs a dict of arrays, got {type(state_dict).__name__}")
        state = self._state()
        if isinstance(state_dict.get("model"), Mapping):
            raise ValueError('load_state_dict: this is a whole checkpoint; pass its ["model"]')
        given = {x for name, x in state.items() if name in state_dict}  # a shared array needs only one of its names
        keys = IncompatibleKeys([k for k in state if state[k] not in given], [k for k in state_dict if k not in state])
        problems = [f"{kind} keys {_some(k)}" for kind, k in zip(("missing", "unexpected"), keys) if k and strict]
        values = {name: np.asarray(plain(state_dict[name])) for name in state if name in state_dict}
        offered = {state[name]: value.shape for name, value in values.items()}
        drafts = [(module, draft) for module in self._lazy_modules() if (draft := module._draft_for(offered))]
        shapes = {x: x.shape for x in state.values()}
        shapes |= {x: getattr(draft, name).shape for module, draft in drafts for name, x in module._waiting().items()}
        for name, value in values.items():
            if value.shape != shapes[state[name]]:
                problems.append(f"{name} has shape {value.shape}, but the model needs {shapes[state[name]]}")
            elif not np.can_cast(value.dtype, state[name].dtype, "same_kind"):
                problems.append(f"{name} holds {value.dtype}, but the model needs {state[name].dtype}")
        if problems:
            raise ValueError(f"load_state_dict: {'; '.join(problems)}")
        for module, draft in drafts:
            module._become(draft)
        targets = [protect(state[name]) for name in values]
        finish(lambda: list(map(np.copyto, targets, values.values())))
        return keys

    def _get_name(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        """The settings that `repr` shows: the constructor's arguments that are attributes and not at their default."""
        return showing.settings(self)

    def __repr__(self) -> str:
        return showing.tree(self)

    def _repr_html_(self) -> str:
        return f'<div style="font:13px/1.5 monospace">{showing.outline(self, "", set())}</div>'


_switching: ContextVar[tuple[int, ...]] = ContextVar("switching", default=())


def _search(path: str, value: Any, inside: tuple[int, ...]) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Module | NdArray):
        yield path, value
    elif isinstance(value, list | tuple | deque | dict) and id(value) not in inside:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if not isinstance(item, int | float):
                yield from _search(_join(path, key), item, (*inside, id(value)))
    elif isinstance(value, SimpleNamespace) or (is_dataclass(value) and hasattr(value, "__dict__")):
        yield from _search(path, vars(value), inside)
    elif isinstance(value, np.ndarray) and value.dtype == object:
        yield from _search(path, value.tolist(), inside)
    elif isinstance(value, set | frozenset) and any(isinstance(item, Module | Parameter) for item in value):
        raise TypeError(f"{path} is a set, whose layers have no fixed order or names; use a list or a dict")


def _join(path: str, name: object) -> str:
    return f"{path}.{name}" if path else str(name)


def _once(items: Iterator[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    seen = set()
    for name, item in items:
        if id(item) not in seen:
            seen.add(id(item))
            yield name, item


def _some(keys: list[str]) -> str:
    return ", ".join(map(repr, keys[:8])) + (f" and {len(keys) - 8} more" if len(keys) > 8 else "")
