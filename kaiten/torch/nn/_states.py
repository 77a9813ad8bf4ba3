"""A Module's state, as it is saved and loaded."""

from __future__ import annotations

import functools
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ... import nn
from ...core.recording import no_grad
from .._tensor import Tensor, box, unbox
from .._writing import assign
from ._registry import registered
from .parameter import Parameter, is_lazy


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not any(self):
            return "<All keys matched successfully>"
        return f"_IncompatibleKeys(missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys})"


def _saved(module: Any) -> list[tuple[str, Any]]:
    buffers = [(name, buffer) for name, buffer in registered(module, "buffer") if module._buffer_names[name]]
    return registered(module, "parameter") + buffers


def _method(module: Any, name: str) -> Any:
    """A method of `Saving`, which a program may have overridden, and which one of kaiten's own modules lacks."""
    if not isinstance(module, Saving):
        _, module = next(module._walk())  # a compiled module stands for another
    return getattr(module, name) if isinstance(module, Saving) else functools.partial(getattr(Saving, name), module)


class Saving(nn.Module):
    """The part of `Module` that saves and loads."""

    def state_dict(self, destination: Any = None, prefix: str = "", keep_vars: bool = False) -> Any:
        """The parameters and buffers by name, in their own memory."""
        destination = OrderedDict() if destination is None else destination
        _method(self, "_save_to_state_dict")(destination, prefix, keep_vars)
        for name, child in registered(self, "module"):
            _method(child, "state_dict")(destination=destination, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        return destination

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        for name, tensor in _saved(self):
            destination[prefix + name] = tensor if keep_vars or is_lazy(tensor) else box(tensor._x.detach())
        if hasattr(self, "get_extra_state"):
            destination[f"{prefix}_extra_state"] = self.get_extra_state()

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        """Copy values in by name, or with `assign` take the tensors themselves."""
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"load_state_dict: needs a dict of tensors, got {type(state_dict).__name__}")
        keys, problems = IncompatibleKeys([], []), list[str]()

        def load(module: Any, given: dict[str, Any], prefix: str) -> None:
            notes = {"assign_to_params_buffers": assign}
            _method(module, "_load_from_state_dict")(given, prefix, notes, True, *keys, problems)
            for name, child in registered(module, "module"):
                inner = f"{prefix}{name}."
                load(child, {key: value for key, value in given.items() if key.startswith(inner)}, inner)

        load(self, dict(state_dict), "")
        listed = zip(("Missing", "Unexpected"), (", ".join(f'"{key}"' for key in some) for some in keys))
        problems[:0] = [f"{kind} key(s) in state_dict: {some}." for kind, some in listed if some and strict]
        if problems:
            raise RuntimeError("\n\t".join([f"Error(s) in loading state_dict for {self._get_name()}:", *problems]))
        return keys

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: Mapping[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        own = dict(_saved(self)) | ({"_extra_state": None} if hasattr(self, "set_extra_state") else {})
        for name, tensor in own.items():
            if (key := prefix + name) not in state_dict:
                missing_keys += [key] * strict
            elif tensor is None:
                self.set_extra_state(state_dict[key])  # type: ignore[attr-defined]
            elif problem := _load(self, name, tensor, state_dict[key], local_metadata.get("assign_to_params_buffers")):
                error_msgs.append(problem.format(key))
        children = dict(registered(self, "module"))
        for name in (key.removeprefix(prefix) for key in state_dict if strict and key.startswith(prefix)):
            first, dot, _ = name.partition(".")
            if first not in (children if dot else own):
                unexpected_keys.append(prefix + name)


def _load(module: Any, name: str, tensor: Any, value: Any, takes: Any) -> str | None:
    """Load one tensor, or say what is wrong, with a place for its key."""
    if not isinstance(value := box(value) if isinstance(value, np.ndarray) else value, Tensor):
        return f"{{}} must be a tensor, got {type(value).__name__}."
    if is_lazy(value):
        return None if is_lazy(tensor) else "{} has not been initialised in the state_dict."
    if not tensor.ndim and value.shape == (1,):  # as the oldest files have a scalar
        value = box(value._x[0])
    if value.shape != tensor.shape:
        return f"size mismatch for {{}}: the state_dict has {value.shape}, but the model has {tensor.shape}."
    if takes:
        setattr(module, name, Parameter(value, tensor.requires_grad) if isinstance(tensor, Parameter) else value)
    else:
        with no_grad():
            assign(tensor, ..., unbox(value), "load_state_dict")
    return None
