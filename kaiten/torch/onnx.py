"""`torch.onnx.export`, over kaiten's exporter."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from .. import formats, nn
from ..support import trees
from ._paths import missing
from ._tensor import lacks

__getattr__ = missing(__name__)


class _Named(nn.Module):
    """A model whose inputs and outputs are in dicts, from which the exporter takes their names."""

    def __init__(self, model: Any, given: Any, outputs: Sequence[str]) -> None:
        self.model, self.given, self.outputs = model, given, outputs

    def _walk(self, path: str = "", above: Any = ()) -> Iterator[tuple[str, nn.Module]]:
        return self.model._walk(path, above) if isinstance(self.model, nn.Module) else iter(())

    def forward(self, inputs: dict[str, Any]) -> dict[str, Any]:
        arrays = iter(inputs.values())
        args, kwargs = trees.map_leaves(lambda x: next(arrays) if hasattr(x, "shape") else x, self.given)
        return _by_name(self.outputs, "output", trees.leaves(self.model(*args, **kwargs)))


def _by_name(names: Sequence[str], stem: str, arrays: list[Any]) -> dict[str, Any]:
    if len(set(names)) != len(names) or len(names) > len(arrays):
        raise RuntimeError(f"export: the model has {len(arrays)} {stem}s, and cannot give them the names {names}")
    return dict(zip([*names, *(f"{stem}_{i}" for i in range(len(names), len(arrays)))], arrays))


def export(
    model: Any,
    args: Any = (),
    f: Any = None,
    *,
    kwargs: Any = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    opset_version: int | None = None,
    dynamic_axes: Any = None,
    export_params: bool = True,
    do_constant_folding: bool = True,
    dynamo: bool = True,
    verbose: bool | None = None,
) -> None:
    """With `dynamic_axes`, every axis is free that the model allows to be. The last three change no result."""
    import onnx

    if not isinstance(f, str | os.PathLike) or not export_params:
        lacks("an ONNX export to anything but a path" if export_params else "export_params=False")
    given = args if isinstance(args, tuple) else (args,), kwargs or {}
    inputs = _by_name(input_names or (), "input", [x for x in trees.leaves(given) if hasattr(x, "shape")])
    formats.onnx.export(_Named(model, given, output_names or ()), f, inputs, free_axes=bool(dynamic_axes))
    for given_input in onnx.load(f).graph.input if dynamic_axes else ():
        dims = given_input.type.tensor_type.shape.dim
        if fixed := [axis for axis in dynamic_axes.get(given_input.name, ()) if not dims[axis].dim_param]:
            warnings.warn(f"export: the axes {fixed} of {given_input.name} keep the example's length", stacklevel=2)
    if opset_version is not None:
        try:
            onnx.save(onnx.version_converter.convert_version(onnx.load(f), opset_version), f)
        except (RuntimeError, onnx.version_converter.ConvertError):
            os.remove(f)
            lacks(f"a form of this model in opset {opset_version}; leave opset_version out")
