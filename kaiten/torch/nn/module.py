"""`Module`: one of kaiten's, with PyTorch's rules for what it holds, and Tensors in all that it hands out."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar

import numpy as np

from ... import nn
from ...compiler.compiling import Compiled
from ...core.array import NdArray
from ...core.recording import no_grad
from ...nn.module import _join, _once
from .._devices import check_device
from .._dtypes import DTYPES
from .._tensor import Tensor, box, unbox
from ._registry import Hooks, Members, check_kind, live, register, register_new, registered, unregister
from ._states import Saving
from .parameter import Buffer, Parameter, is_lazy

M = TypeVar("M", bound="Module")


class Module(Saving):
    """Only what is registered counts: a Parameter, Buffer or Module that is assigned, and not a list of them."""

    _member_roles: dict[str, str] = {}  # noqa: RUF012  (never changed in place)
    _parameters, _buffers, _modules = (live(Members, role) for role in ("parameter", "buffer", "module"))
    _forward_hooks, _forward_pre_hooks = live(Hooks, "forward"), live(Hooks, "forward_pre")
    _backward_hooks, _backward_pre_hooks = live(Hooks, "full_backward"), live(Hooks, "full_backward_pre")

    def __init__(self) -> None:
        self.training = True

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Parameter):
            register(self, name, value, "parameter")
        elif (role := self._member_roles.get(name)) == "parameter":
            check_kind(self, name, value, role)
            vars(self)[name] = value
        elif isinstance(value, nn.Module):
            register(self, name, value, "module")
        elif isinstance(value, Buffer) and role != "module":
            vars(self).pop(name, None)
            self.register_buffer(name, value, value.persistent)
        else:
            if role:
                check_kind(self, name, value, role)
            object.__setattr__(self, name, value)

    def __getattr__(self, name: str) -> Any:
        if name in self._member_roles:  # asked by a program's own `__getattr__`
            return vars(self)[name]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}", name=name, obj=self)

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        unregister(self, name)

    def __getstate__(self) -> dict[str, Any]:
        """A copy of a module that was compiled in place is not compiled."""
        is_compiled = isinstance(getattr(vars(self).get("forward"), "__func__", None), Compiled)
        return {name: value for name, value in vars(self).items() if not (is_compiled and name == "forward")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        register_new(self, name, param, "parameter")

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        register_new(self, name, tensor, "buffer")
        self._buffer_names = {**self._buffer_names, name: persistent}

    def add_module(self, name: str, module: nn.Module | None) -> None:
        register_new(self, name, module, "module")

    register_module = add_module

    # What kaiten's own tools read. They see the NdArrays inside the Tensors.

    def _members(self) -> Iterator[tuple[str, Any]]:
        yield from self._own_parameters()
        yield from self._own_buffers()
        yield from registered(self, "module")

    def _own_parameters(self) -> Iterator[tuple[str, Any]]:
        return ((name, tensor._x) for name, tensor in registered(self, "parameter"))

    def _own_buffers(self) -> Iterator[tuple[str, NdArray]]:
        return ((name, tensor._x) for name, tensor in registered(self, "buffer"))

    # What a program reads.

    def named_modules(self, memo: Any = None, prefix: str = "", remove_duplicate: bool = True) -> Any:
        return _below(self, prefix, set() if memo is None else {*map(id, memo)}, remove_duplicate)

    def named_children(self) -> Any:
        return _once(iter(registered(self, "module")))

    def named_parameters(self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True) -> Any:
        return _tensors(self, "parameter", prefix, recurse, remove_duplicate)

    def named_buffers(self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True) -> Any:
        return _tensors(self, "buffer", prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Any:
        return (p for _, p in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Any:
        return (b for _, b in self.named_buffers(recurse=recurse))

    def get_submodule(self, target: str) -> Any:
        return _at(self, target, nn.Module) if target else self

    def get_parameter(self, target: str) -> Any:
        return _at(self, target, Parameter)

    def get_buffer(self, target: str) -> Any:
        return _at(self, target, Tensor)

    def set_submodule(self, target: str, module: nn.Module, strict: bool = False) -> None:
        if strict:
            self.get_submodule(target)
        path, _, name = target.rpartition(".")
        self.get_submodule(path).add_module(name, module)

    def apply(self, fn: Callable[[Any], object]) -> Self:
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        if set_to_none:
            return super().zero_grad()
        for p in self.parameters():
            if p.grad is not None:
                p.grad.detach().zero_()

    # Hooks. Those of the forward pass are kaiten's, which hand on whatever they are given.

    def register_full_backward_pre_hook(self, hook: Callable[..., Any], prepend: bool = False) -> Any:
        return super().register_full_backward_pre_hook(_WithTensors(hook), prepend)

    def register_full_backward_hook(self, hook: Callable[..., Any], prepend: bool = False) -> Any:
        return super().register_full_backward_hook(_WithTensors(hook), prepend)

    def register_backward_hook(self, hook: Callable[..., Any]) -> Any:
        """The full hook. PyTorch's older one shows the inputs of the module's last op in place of the module's own."""
        return self.register_full_backward_hook(hook)

    # Conversions.

    def _apply(self, fn: Callable[[Any], Any], recurse: bool = True) -> Self:
        """Convert each tensor. A parameter stays the same object, so that optimizers go on working."""
        for child in self.children() if recurse else ():
            kind: Any = type(child) if isinstance(child, Module) else Module
            kind._apply(child, fn)
        for name, tensor in registered(self, "parameter") + registered(self, "buffer"):
            if is_lazy(tensor):
                tensor._x.data = fn(box(np.empty(0, tensor._x.dtype)))._x
            elif isinstance(self, Module) and name in self._buffer_names:
                vars(self)[name] = fn(tensor)
            else:
                with no_grad():
                    if (new := fn(tensor)) is not tensor:
                        tensor._x.data, tensor.grad = new._x, None if tensor.grad is None else fn(tensor.grad)
        return self

    def to(self, *args: Any, **kwargs: Any) -> Self:
        probe: Any = Tensor()
        if not (dtype := probe.to(*args, **kwargs).dtype).is_floating_point and not dtype.is_complex:
            raise TypeError(f"Module.to: needs a floating-point or complex dtype, got {dtype}")
        return self._apply(lambda t: t.to(*args, **kwargs) if t._x.dtype.kind in "fc" else t)

    def astype(self, dtype: Any) -> Self:
        return self.to(box(np.dtype(unbox(dtype))))

    def type(self, dst_type: Any) -> Self:
        return self._apply(lambda t: t.type(dst_type))

    def float(self) -> Self:
        return _floats_as(self, "float32")

    def double(self) -> Self:
        return _floats_as(self, "float64")

    def half(self) -> Self:
        return _floats_as(self, "float16")

    def bfloat16(self) -> Self:
        return _floats_as(self, "bfloat16")

    def share_memory(self) -> Self:
        return self._apply(lambda t: t.share_memory_())

    def cpu(self) -> Self:
        return self

    def cuda(self, device: Any = None) -> None:
        check_device("cuda")

    # Printing.

    def extra_repr(self) -> str:
        return ""

    def __repr__(self) -> str:
        return outline(self, [f"({name}): {child!r}" for name, child in self._modules.items()])


def outline(module: Module, entries: list[str]) -> str:
    """A module's name, with its settings and then `entries` in brackets."""
    lines = module.extra_repr().splitlines() + entries
    if not entries and len(lines) < 2:
        return f"{module._get_name()}({''.join(lines)})"
    return "\n".join([f"{module._get_name()}(", *lines]).replace("\n", "\n  ") + "\n)"


def _floats_as(module: M, name: str) -> M:
    return module._apply(lambda t: t.to(DTYPES[name]) if t.dtype.is_floating_point else t)


class _WithTensors:
    def __init__(self, hook: Callable[..., Any]) -> None:
        self.hook = hook

    def __call__(self, module: Module, *grads: Any) -> Any:
        return unbox(self.hook(module, *box(grads)))


def _below(module: Any, path: str, seen: set[int], once: bool) -> Iterator[tuple[str, Any]]:
    if not isinstance(module, Module):
        _, module = next(module._walk())  # a compiled module stands for another
    if id(module) not in seen:
        seen.update([id(module)] * once)
        yield path, module
        for name, child in registered(module, "module"):
            yield from _below(child, _join(path, name), seen, once)


def _tensors(top: Module, role: str, prefix: str, recurse: bool, once: bool) -> Iterator[tuple[str, Any]]:
    modules = _below(top, prefix, set(), once) if recurse else [(prefix, top)]
    found = ((_join(path, name), tensor) for path, module in modules for name, tensor in registered(module, role))
    return _once(found) if once else found


def _at(module: Module, target: str, kind: Any) -> Any:
    if not isinstance(found := functools.reduce(getattr, target.split("."), module), kind):
        raise AttributeError(f"{module._get_name()}.{target} is not a {kind.__name__}")
    return found
