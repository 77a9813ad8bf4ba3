"""Reads the programs of one model side by side, and turns each step into nodes through the table of converters."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...core.array import NdArray
from ...core.function import Function
from ...functions import _ops as ops
from ...program.steps import Program, Step, Value, needed
from ...support import trees
from .graph import Graph, Size, Tensor, Unsupported, Varies, size_of

F = TypeVar("F", bound=Callable[..., Any])

# By a Function's class, a function, a ufunc, or the name of one of SciPy's. A converter takes a `Site` and the step's
# arguments, and returns the name of each result, or NotImplemented to have the step's parts converted instead.
CONVERTERS: dict[Any, Callable[..., Any]] = {}
_BY_NAME: set[Any] = set()


def converts(*ops: Any) -> Callable[[F], F]:
    def register(converter: F) -> F:
        CONVERTERS.update(dict.fromkeys(ops, converter))
        return converter

    return register


def converts_by_name(*functions: Any) -> Callable[[F], F]:
    """For a converter that takes the arguments as one object, with the function's own names and defaults."""
    _BY_NAME.update(functions)
    return converts(*functions)


def key_of(step: Step) -> Any:
    return (
        step.op.ufunc if isinstance(step.op, ops.Ufunc) else type(step.op) if isinstance(step.op, Function) else step.op
    )


class Site(NamedTuple):
    """The step that is being converted."""

    g: Graph
    op: Any
    shape: tuple[Any, ...]  # of its first result
    dtype: np.dtype[Any]
    setting: Callable[[Callable[[Any], Any]], Any]  # reads something from the op of each trace, and merges that


class Conversion:
    def __init__(self, programs: Sequence[Program], input_names: Sequence[str], held_names: dict[int, str]) -> None:
        self.g, self.held_names = Graph(), held_names
        self.tensors: dict[Value, Tensor] = {}  # by the value in the first trace
        self.constants: list[dict[Value, Any]] = [{} for _ in programs]
        for name, values in zip(input_names, zip(*(program.inputs for program in programs))):
            self.tensors[values[0]] = self.g.tensor(name, _shape(values), values[0].dtype)
        self.inputs = list(self.tensors.values())
        self.run([needed(program.steps, program.outputs, effects=False) for program in programs])
        outputs = self.merge([trees.leaves(program.result) for program in programs])
        self.outputs = [y if isinstance(y, Tensor) else self.g.cast(y, np.result_type(y)) for y in outputs]

    def run(self, traces: Sequence[Sequence[Step]]) -> None:
        if len({tuple(map(key_of, steps)) for steps in traces}) > 1:
            raise Varies
        for steps in zip(*traces):
            try:
                self.convert(steps)
            except Unsupported as reason:
                first = steps[0]
                raise ValueError(f"{first.name} {reason}".strip() + f" has no ONNX form, {first.place}") from None

    def is_constant(self, value: Value) -> bool:
        return value.held is not None or value in self.constants[0]

    def convert(self, steps: Sequence[Step]) -> None:
        first, results = steps[0], list(zip(*(step.outputs for step in steps)))
        if first.effects:
            raise Unsupported("that draws random numbers or updates statistics, as in training,")
        converter = CONVERTERS.get(key := key_of(first)) or (
            CONVERTERS.get(first.name) if type(key) is np.ufunc else None
        )
        keeps_shape = all(len({value.shape for value in values}) == 1 for values in results)
        if all(map(self.is_constant, first.inputs)) and (keeps_shape or not (converter or first.parts)):
            for step, constants in zip(steps, self.constants):
                step.run(constants)
            return
        names: Any = NotImplemented
        if converter is not None:
            if key in _BY_NAME:
                args, kwargs = [SimpleNamespace(**self.merge([step.arguments() for step in steps]))], {}
            else:
                args, kwargs = self.merge([(step.args, step.kwargs) for step in steps])
            shape, dtype = (_shape(results[0]), results[0][0].dtype) if results else ((), np.dtype(bool))
            site = Site(self.g, first.op, shape, dtype, lambda read: self.merge([read(step.op) for step in steps]))
            try:
                inspect.signature(converter).bind(site, *args, **kwargs)
            except TypeError:
                if first.parts is None:
                    raise Unsupported("with these arguments") from None
            else:
                names = converter(site, *args, **kwargs)
        if names is not NotImplemented:
            for name, values in zip(trees.leaves(names), results):
                name = name.name if isinstance(name, Tensor) else name
                self.tensors[values[0]] = self.g.tensor(name, _shape(values), values[0].dtype)
        elif first.parts is None:
            raise Unsupported("" if converter is None else "with these arguments")
        else:
            self.run([step.parts or [] for step in steps])

    def merge(self, items: Sequence[Any]) -> Any:
        """One argument from its form in each trace: with Tensors for arrays, and Sizes for integers that differ."""
        first = items[0]
        if len({type(item) for item in items}) > 1:
            raise Varies
        if isinstance(first, Value):
            if first not in self.tensors:
                arrays = [(known.get(v, v.held)) for v, known in zip(items, self.constants)]
                self.tensors[first] = self.array([x.data for x in arrays], self.held_names.get(id(first.held), ""))
            return self.tensors[first]
        if isinstance(first, np.ndarray | NdArray):
            return self.array([np.asarray(item) for item in items])
        if isinstance(first, slice):
            return slice(*self.merge([(item.start, item.stop, item.step) for item in items]))
        if isinstance(first, dict | list | tuple):
            if len({tuple(item) if isinstance(first, dict) else len(item) for item in items}) > 1:
                raise Varies
            if isinstance(first, dict):
                return {key: self.merge([item[key] for item in items]) for key in first}
            return (list if isinstance(first, list) else tuple)(map(self.merge, zip(*items)))
        if all(item is first or item == first or repr(item) == repr(first) for item in items):
            return first
        if isinstance(first, int | float | np.integer | np.floating) and all(item % 1 == 0 for item in items):
            return size_of(items)
        raise Varies

    def array(self, arrays: Sequence[Any], name: str = "") -> Tensor:
        """A constant or, if it follows a size, an array that repeats along that axis, counts, or is a causal mask."""
        g, first, shape = self.g, arrays[0], _shape(arrays)
        if all(a is first or np.array_equal(a, first, equal_nan=True) for a in arrays):
            return g.constant(first, name=name)
        core = first[tuple(slice(1 if isinstance(n, Size) else None) for n in shape)]
        if all(a.size and (a == a.flat[0]).all() for a in arrays):
            core = g.cast(self.merge([a.flat[0] for a in arrays]), first.dtype)
        if isinstance(core, Tensor) or (first.size and all((a == core).all() for a in arrays)):
            return Tensor(g.Expand(g.cast(core, first.dtype), g.integers(shape)), shape, first.dtype)
        if all(np.array_equal(a.ravel(), np.arange(a.size)) for a in arrays):
            numbers = g.Range(*[g.cast(n, np.int64) for n in (0, size_of([a.size for a in arrays]), 1)])
            return g.cast(Tensor(g.reshape(numbers, shape), shape, np.dtype(np.int64)), first.dtype)
        largest = max(arrays, key=np.size)
        for k in (0, 1) if first.ndim > 1 and largest.size else ():
            above, below = largest[..., 0, -1].flat[0], largest[..., -1, 0].flat[0]
            if all((a == np.where(np.tri(a.shape[-2], a.shape[-1], k - 1), below, above)).all() for a in arrays):
                upper = g.Trilu(g.Expand(g.cast(1, np.int64), g.integers(shape)), g.cast(k, np.int64))
                return Tensor(g.Gather(g.constant([below, above], first.dtype), upper), shape, first.dtype)
        if first.dtype.kind == "i" and all(a.size for a in arrays):
            return g.cast(self.ramp(arrays, shape), first.dtype)
        raise Varies

    def ramp(self, arrays: Sequence[Any], shape: tuple[Any, ...]) -> Tensor:
        """Integers that take even steps along each free axis, as the indices of a write through a view do."""
        g, rests = self.g, [a.astype(np.int64) - a.flat[0] for a in arrays]
        total = g.cast(self.merge([int(a.flat[0]) for a in arrays]), np.int64).name
        for axis in (axis for axis, length in enumerate(shape) if isinstance(length, Size)):
            step = int(max(rests, key=lambda a: a.shape[axis]).take(1, axis).flat[0])
            column = [-1] + [1] * (len(shape) - 1 - axis)
            if any((a - step * np.arange(a.shape[axis]).reshape(column) != a.take([0], axis)).any() for a in rests):
                raise Varies
            rests = [a.take([0], axis) for a in rests]
            counts = g.Range(*[g.cast(n, np.int64) for n in (0, shape[axis], 1)])
            total = g.Add(total, g.Mul(g.reshape(counts, column), g.cast(step, np.int64)))
        if not all(np.array_equal(a, rests[0]) for a in rests):
            raise Varies
        return Tensor(g.Add(total, g.constant(rests[0])), shape, np.dtype(np.int64))


def _shape(arrays: Sequence[Any]) -> tuple[Any, ...]:
    if len({(len(a.shape), a.dtype) for a in arrays}) > 1:
        raise Varies
    return tuple(map(size_of, zip(*(a.shape for a in arrays))))
