"""`export`: trace a model, find which axes are free, and write the file."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import onnx
from onnx import helper

from ... import __version__
from ... import functions as F
from ...core.array import asarray
from ...nn import Module
from ...program.steps import Program, is_array
from ...program.tracer import trace_for_export
from ...support import trees
from .. import files
from . import activations, arithmetic, layers, pooling, resizing, shapes  # noqa: F401  (they fill the table)
from .converting import Conversion
from .graph import Size, Tensor, Unsupported, Varies, element_type

ops = F._ops
OPSET, IR_VERSION = 18, 8
MOST_BYTES = (1 << 31) - (1 << 20)  # protobuf's limit, less room for the nodes

# An axis is free if the model runs when it is longer by each number of one of these sets. A net may take only multiples
# of 32, or only sizes up to some limit. At every length at which it does run, it must take the same steps.
BATCH_GROWTHS, OTHER_GROWTHS = [(1, 2)], [(32, 96), (1, 6, 11, 20)]
FAR_GROWTHS, FAR_ELEMENTS = (11, 37, 258), 2_000_000  # these are tried too while the inputs stay this small
FARTHEST_BOUND = 2048  # and so is a length past each slice's bound up to this, where the slice starts to clamp
MOST_SUBSETS = 120  # of the axes of one length, which is all of them for seven axes

Axes = list[tuple[int, int]]  # each the number of an input, and one of its axes


def export(model: Callable[..., Any], path: files.PathLike, *examples: Any, free_axes: bool = True) -> None:
    """Write what `model(*examples)` computes as an ONNX file. A Module is exported in eval mode, and is not changed.

    The axes of the inputs are free wherever the model allows, unless `free_axes` is false. Dicts among the examples,
    and a dict result, give the inputs and the outputs their names.
    """
    if not callable(model) or not any(map(is_array, trees.leaves(examples))):
        raise TypeError("export: needs a model, a path and example arrays, as in onnx.export(model, 'model.onnx', x)")
    arrays = [asarray(x).data for x in trees.leaves(examples) if is_array(x)]
    names = _unique(_input_names(model, examples), set())
    held = {id(x): name for name, x in model._named_arrays() if name not in names} if isinstance(model, Module) else {}

    def traced(arrays: Sequence[Any]) -> Program:
        remaining = iter(arrays)
        return trace_for_export(model, *trees.map_leaves(lambda x: next(remaining) if is_array(x) else x, examples))

    with files.blaming("export"):
        programs = [traced(arrays), traced(arrays)]
        try:
            conversion = Conversion(programs, names, held)
            _ = [element_type(x.dtype) for x in (*conversion.inputs, *conversion.outputs)]
        except Unsupported as reason:
            raise ValueError(f"an array {reason} has no ONNX form") from None
        except Varies:
            raise ValueError(
                "the model did something else the second time; does it draw from NumPy's generator?"
            ) from None

        free: set[tuple[int, int]] = set()
        for axes in _candidates(arrays, free) if free_axes else ():
            with contextlib.suppress(Varies, ValueError):
                if more := _at_other_lengths(traced, arrays, axes):
                    conversion = Conversion(programs + more, names, held)
                    programs += more
                    free.update(axes)
        files.write(path, _serialized(conversion, programs[0].result, type(model).__name__))


def _candidates(arrays: Sequence[Any], free: set[tuple[int, int]]) -> Iterator[Axes]:
    """Each axis but channels, and then sets of axes of one length that are not yet `free`, and may be so together.

    Those in one place, such as all the batches, come first. The length of a sequence and of its mask are in two.
    """
    by_length: dict[int, Axes] = {}
    by_place: dict[tuple[int, int], Axes] = {}
    for number, x in enumerate(arrays):
        for axis, length in enumerate(x.shape):
            if length and (x.ndim, axis) != (4, 1):
                by_length.setdefault(length, []).append((number, axis))
                by_place.setdefault((axis and axis - x.ndim, length), []).append((number, axis))
    tried: list[Axes] = []

    def untried(groups: Iterable[Sequence[tuple[int, int]]]) -> Iterator[Axes]:
        for group in groups:
            if (bound := [axis for axis in group if axis not in free]) and bound not in tried:
                tried.append(bound)
                yield bound

    for group in by_place.values():
        yield from untried([*zip(group), group])
    for group in by_length.values():
        bound = [axis for axis in group if axis not in free]
        subsets = (subset for size in range(2, len(bound)) for subset in itertools.combinations(bound, size))
        yield from untried([*itertools.islice(subsets, MOST_SUBSETS), bound])


def _at_other_lengths(traced: Callable[[Sequence[Any]], Program], arrays: Sequence[Any], axes: Axes) -> list[Program]:
    """The programs for other lengths of `axes`, or none if the model does not take them."""
    programs, length = [], arrays[axes[0][0]].shape[axes[0][1]]

    def runs(new_length: int) -> bool:
        resized = list(arrays)
        for number, axis in axes:  # repeating the example keeps labels and indices valid
            resized[number] = resized[number].take(range(new_length), axis, mode="wrap")
        try:
            with warnings.catch_warnings(action="ignore"):
                programs.append(traced(resized))
        except Exception:
            return False
        return True

    sets = OTHER_GROWTHS if any(axis for _, axis in axes) else BATCH_GROWTHS
    if not [growths for growths in sets if all(runs(length + growth) for growth in growths)]:
        return []
    elements = sum(x.size for x in arrays) / length
    far = [length + growth for growth in FAR_GROWTHS]
    far += [bound + 7 for bound in _slice_bounds(programs[0]) if max(far) <= bound <= FARTHEST_BOUND]
    far = [new_length for new_length in far if elements * new_length <= FAR_ELEMENTS]
    for new_length in sorted({1, (length + 1) // 2, *far} - {length}):
        runs(new_length)
    return programs


def _slice_bounds(program: Program) -> set[int]:
    keys = [step.op.where.key if isinstance(step.op, ops.GetItem) else step.args for step in program.steps]
    slices = [part for part in trees.leaves(keys) if isinstance(part, slice)]
    return {abs(bound) for part in slices for bound in (part.start, part.stop) if isinstance(bound, int)}


def _leaf_names(tree: Any, name: str) -> Iterator[str]:
    if isinstance(tree, Mapping):
        for key, branch in tree.items():
            yield from _leaf_names(branch, str(key))
    elif isinstance(tree, list | tuple):
        for index, branch in enumerate(tree):
            yield from _leaf_names(branch, f"{name}{index}")
    elif tree is not None:
        yield name


def _input_names(model: Any, examples: Sequence[Any]) -> list[str]:
    declared = list(inputs) if isinstance(inputs := getattr(model, "inputs", None), dict) else []  # a Caffe net's
    with contextlib.suppress(ValueError, TypeError):
        parameters = inspect.signature(getattr(model, "forward", model)).parameters.values()
        declared = declared or [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    names = [
        name for tree, stem in zip(examples, declared + ["input"] * len(examples)) for name in _leaf_names(tree, stem)
    ]
    return [name for name, x in zip(names, trees.leaves(examples)) if is_array(x)]


def _unique(names: Sequence[str], taken: set[str]) -> list[str]:
    result = []
    for name in names:
        while not name or name in taken:
            name += "_"
        taken.add(name)
        result.append(name)
    return result


def _serialized(conversion: Conversion, result: Any, title: str) -> bytes:
    g, labels = conversion.g, dict[Size, str]()
    for x in conversion.inputs:
        roles = ["batch", "", "height", "width"] if x.ndim == 4 else ["batch", *(f"axis{i}" for i in range(1, x.ndim))]
        for size, role in zip(x.shape, roles):
            if isinstance(size, Size) and size not in labels:
                (labels[size],) = _unique([role], set(labels.values()))

    def described(name: str, x: Tensor) -> Any:
        shape = [labels.get(size) if isinstance(size, Size) else size for size in x.shape]
        return helper.make_tensor_value_info(name, element_type(x.dtype), shape)

    names = _unique([*_leaf_names(result, "output")], {x.name for x in conversion.inputs} | set(g.constants))
    if not names:
        raise ValueError("the model returned no array")
    g.nodes += [helper.make_node("Identity", [y.name], [name]) for name, y in zip(names, conversion.outputs)]
    if sum(array.nbytes for array in g.constants.values()) > MOST_BYTES:
        raise ValueError("the weights take more than the 2 GB that one ONNX file can hold")
    graph = g.finish(
        title, [described(x.name, x) for x in conversion.inputs], [*map(described, names, conversion.outputs)]
    )
    maker = dict(producer_name="kaiten", producer_version=__version__, ir_version=IR_VERSION)
    content: bytes = helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", OPSET)], **maker
    ).SerializeToString()
    try:
        onnx.checker.check_model(content, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise ValueError(f"ONNX refuses the graph: {str(error).strip()}") from None
    return content
