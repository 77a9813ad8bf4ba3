"""Hooks on a Module. One that has any is run by `run`, in place of its bare `forward`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.array import NdArray
from ..core.recording import is_grad_enabled
from ..support.trees import Box, leaves, map_leaves
from ..transforms.hooks import Bundle, GradientHook, RemovableHandle, notes

if TYPE_CHECKING:
    from .module import Module


class ModuleHook(RemovableHandle):
    """It puts itself in the module's list. `kind` is the middle of the name of the method that registers it."""

    def __init__(
        self,
        module: Module,
        kind: str,
        function: Callable[..., Any],
        prepend: bool,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> None:
        if not callable(function):
            raise TypeError(f"register_{kind}_hook: needs a function, got {function!r}")
        self.kind, self.function, self.with_kwargs, self.always_call = kind, function, with_kwargs, always_call
        _, module = next(module._walk())  # a compiled module stands for another
        self.siblings: list[ModuleHook] = vars(module).setdefault("_registered_module_hooks", [])
        self.siblings.insert(0 if prepend else len(self.siblings), self)

    def remove(self) -> None:
        self.siblings[:] = [hook for hook in self.siblings if hook is not self]


def _of_kind(module: Module, kind: str) -> list[ModuleHook]:
    return [hook for hook in module._registered_module_hooks if hook.kind == kind]


def run(module: Module, /, *args: Any, **kwargs: Any) -> Any:
    backward = _Backward(module)
    waiting, result = None, None
    try:
        for hook in _of_kind(module, "forward_pre"):
            args, kwargs = _before(hook, module, args, kwargs)
        args = backward.enter(args)
        result = module.forward(*args, **kwargs)
        waiting = _of_kind(module, "forward")
        while waiting:
            result = _after(waiting.pop(0), module, args, kwargs, result)
    except Exception:
        for hook in _of_kind(module, "forward") if waiting is None else waiting:
            if hook.always_call:
                _after(hook, module, args, kwargs, result)
        raise
    return backward.leave(result)


def _before(hook: ModuleHook, module: Module, args: Any, kwargs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    changed = hook.function(module, args, *[kwargs] * hook.with_kwargs)
    if changed is None:
        return args, kwargs
    if not hook.with_kwargs:
        return changed if isinstance(changed, tuple) else (changed,), kwargs
    if not (isinstance(changed, tuple) and len(changed) == 2 and isinstance(changed[1], dict)):
        raise TypeError(f"a pre-hook with with_kwargs must return None or (args, kwargs), got {type(changed).__name__}")
    return changed


def _after(hook: ModuleHook, module: Module, args: Any, kwargs: Any, result: Any) -> Any:
    changed = hook.function(module, args, *[kwargs] * hook.with_kwargs, result)
    return result if changed is None else changed


def _inside(x: Any) -> Any:
    return x._x if isinstance(x, Box) else x


def _is_tracked(x: Any) -> bool:
    return isinstance(x := _inside(x), NdArray) and x.requires_grad


class _Places:
    """Where the tracked arrays are among a call's arguments, or among its results."""

    def __init__(self, values: Sequence[Any] = ()) -> None:
        self.count = len(values)
        self.tracked = [i for i, x in enumerate(values) if _is_tracked(x)]

    def spread(self, items: Sequence[Any], others: Sequence[Any] | None = None) -> tuple[Any, ...]:
        """`items` in those places, and `others` or None in the rest."""
        given = dict(zip(self.tracked, items))
        return tuple(given.get(i, others and others[i]) for i in range(self.count))


def _hooked(arrays: Sequence[Any], function: Callable[[Any], Any]) -> tuple[list[Any], int]:
    """Copies whose gradients `function` gets, and by how many vmaps those are mapped."""
    copies: Any = Bundle()(*map(_inside, arrays)) if arrays else ()
    alike = [x._around(copy) if isinstance(x, Box) else copy for x, copy in zip(arrays, copies)]
    return alike, GradientHook(copies, function).depth if arrays else 0


class _Backward:
    """The backward hooks of one call of a module. Its outputs' gradients are kept until those of its inputs come."""

    def __init__(self, module: Module) -> None:
        self.module, self.before, self.after = (
            module,
            _of_kind(module, "full_backward_pre"),
            _of_kind(module, "full_backward"),
        )
        self.is_needed = bool(self.before or self.after) and is_grad_enabled()

    def enter(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        if self.is_needed:
            self.inputs = _Places(args)
            copies, self.input_depth = _hooked([args[i] for i in self.inputs.tracked], self.at_inputs)
            args = self.inputs.spread(copies, args)
        return args

    def leave(self, result: Any) -> Any:
        if not self.is_needed:
            return result
        if not isinstance(result, NdArray | Box | tuple | np.ndarray | np.generic | Number | None):
            raise TypeError(f"a backward hook needs an array or a tuple for a result, got a {type(result).__name__}")
        results = result if isinstance(result, tuple) else (result,)
        self.outputs = _Places(results)
        # An array that lies deeper, as an LSTM's state does, is not shown to the hooks, but its gradient calls them.
        deeper = [x for y in results if not _is_tracked(y) for x in leaves(y) if _is_tracked(x)]
        copies, self.output_depth = _hooked([*[results[i] for i in self.outputs.tracked], *deeper], self.at_outputs)
        rest = iter(copies[len(self.outputs.tracked) :])

        def renewed(y: Any) -> Any:
            is_holder = not _is_tracked(y) and any(map(_is_tracked, leaves(y)))
            return map_leaves(lambda x: next(rest) if _is_tracked(x) else x, y) if is_holder else y

        results = self.outputs.spread(copies, [*map(renewed, results)])
        return tuple.__new__(type(result), results) if isinstance(result, tuple) else results[0]

    def at_outputs(self, grads: Sequence[Any]) -> Any:
        grad_output = self.through(self.before, self.outputs, grads)
        if self.inputs.tracked:
            notes(self).append(grad_output)
        else:  # no gradient will come to the inputs
            self.through(self.after, self.inputs, (), grad_output)
        return [*[grad_output[i] for i in self.outputs.tracked], *grads[len(self.outputs.tracked) :]]

    def at_inputs(self, grads: Sequence[Any]) -> Any:
        if not (kept := notes(self)):  # the gradient has come by another way than through the outputs
            return None
        if len(kept) > 1 and self.input_depth < self.output_depth:
            raise ValueError(
                f"{self.module._get_name()}: under vmap, a backward hook needs the gradient of each example's input, "
                "but they share one input; take the gradient inside the mapped function, or map that input too"
            )
        grad_input = self.through(self.after, self.inputs, grads, kept.pop(0))
        return [grad_input[i] for i in self.inputs.tracked]

    def through(self, hooks: list[ModuleHook], places: _Places, grads: Sequence[Any], *others: Any) -> tuple[Any, ...]:
        """`grads`, in their places, once each hook has had its turn to replace them."""
        present = places.spread(grads)
        for hook in hooks:
            if (changed := hook.function(self.module, present, *others)) is None:
                continue
            is_whole = isinstance(changed, tuple | list) and len(changed) == places.count
            if not is_whole or any((g is None) != (old is None) for g, old in zip(changed, present)):
                wanted = ", ".join("None" if g is None else f"an array {g.shape}" for g in present)
                raise TypeError(f"{self.module._get_name()}: a backward hook must return None or a tuple of ({wanted})")
            present = tuple(changed)
        return present
