"""An ONNX graph under construction, whose sizes may be free.

A program holds plain numbers for sizes. To learn which are free, the model is traced at several input sizes, and the
programs are read side by side. A size that differs among them is a `Size`, and the graph computes it from the shape of
an earlier tensor that differs in the same way.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from ...support.types import Plain


class Varies(Exception):
    """Something depends on the size of an input, in a way that the graph cannot follow."""


class Unsupported(Exception):
    """ONNX has no form for this use of an op."""


@dataclasses.dataclass(frozen=True)
class Size:
    """An integer with one value for each trace."""

    samples: tuple[int, ...]

    def __index__(self) -> int:
        raise Varies

    def _needs_a_number(self, other: object) -> Any:
        raise Varies

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __floordiv__ = __mod__ = _needs_a_number

    def __invert__(self) -> Size:
        return Size(tuple(~n for n in self.samples))

    def __bool__(self) -> bool:
        if len(set(map(bool, self.samples))) > 1:
            raise Varies
        return bool(self.samples[0])


def size_of(samples: Sequence[int]) -> Any:
    return int(samples[0]) if len(set(samples)) == 1 else Size(tuple(map(int, samples)))


@dataclasses.dataclass(eq=False)
class Tensor:
    name: str
    shape: tuple[Any, ...]
    dtype: np.dtype[Any]
    value: Plain | None = None  # of a constant

    @property
    def ndim(self) -> int:
        return len(self.shape)


def element_type(dtype: Any) -> int:
    if np.dtype(dtype).kind == "c" or np.dtype(dtype).itemsize > 8:
        raise Unsupported(f"of {np.dtype(dtype)}")
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class Graph:
    """`graph.Add(a, b)` adds a node, and returns the name of its result. An input is a name, a Tensor or None."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: dict[str, Plain] = {}
        self.sources: dict[Size, tuple[str, int]] = {}  # for each size the latest tensor and axis to have it, last
        self.count = itertools.count().__next__

    def __getattr__(self, op: str) -> Callable[..., Any]:
        def add(*inputs: Any, outputs: int = 1, **attributes: Any) -> Any:
            if any(isinstance(item, Size) for value in attributes.values() for item in np.ravel(value)):
                raise Varies
            names = [f"/{op}_{self.count()}" for _ in range(outputs)]
            sources = [x.name if isinstance(x, Tensor) else x or "" for x in inputs]
            self.nodes.append(helper.make_node(op, sources, names, names[0], **attributes))
            return names[0] if outputs == 1 else names

        return add

    def constant(self, value: Any, dtype: Any = None, name: str = "") -> Tensor:
        array = np.asarray(value, dtype)
        element_type(array.dtype)
        name = name if name and name not in self.constants else f"/constant_{self.count()}"
        self.constants[name] = array
        return Tensor(name, array.shape, array.dtype, array)

    def tensor(self, name: str, shape: Sequence[Any], dtype: Any) -> Tensor:
        for axis, size in enumerate(shape):
            if isinstance(size, Size):
                self.sources.pop(size, None)
                self.sources[size] = name, axis
        return Tensor(name, tuple(shape), np.dtype(dtype))

    def cast(self, x: Any, dtype: Any) -> Tensor:
        """`x`, which is a Tensor, a Size or numbers, as a Tensor of `dtype`."""
        if isinstance(x, Size):
            x = Tensor(self.Squeeze(self.integers([x])), (), np.dtype(np.int64))
        if not isinstance(x, Tensor):
            return self.constant(np.asarray(x).astype(dtype))
        if x.dtype == dtype:
            return x
        if x.value is not None:
            return self.constant(x.value.astype(dtype))
        return Tensor(self.Cast(x, to=element_type(dtype)), x.shape, np.dtype(dtype))

    def integers(self, values: Sequence[Any]) -> Any:
        """A vector of int64."""
        if not any(isinstance(value, Size) for value in values):
            return self.constant(values, np.int64)
        return self.Concat(*[self.size(v) if isinstance(v, Size) else self.integers([v]) for v in values], axis=0)

    def reshape(self, x: Any, shape: Sequence[Any]) -> Any:
        free = [size for size in shape if isinstance(size, Size)]
        if len(free) == 1 and 0 not in shape:
            shape = [-1 if isinstance(size, Size) else size for size in shape]
        return self.Reshape(x, self.integers(shape), **({"allowzero": 1} if 0 in shape else {}))

    def size(self, size: Size) -> Any:
        for factors, times, plus, over in self.formulas(np.array(size.samples)):
            lengths = [self.Shape(name, start=axis, end=axis + 1) for name, axis in map(self.sources.get, factors)]  # type: ignore[misc]
            result = lengths[0]
            for other in lengths[1:]:
                result = self.Mul(result, other)
            for op, number, neutral in (self.Mul, times, 1), (self.Add, plus, 0), (self.Div, over, 1):
                result = result if number == neutral else op(result, self.integers([number]))
            return result
        raise Varies

    def formulas(self, wanted: Plain) -> Iterator[tuple[Sequence[Size], int, int, int]]:
        """Ways to get `wanted` as `(product of known sizes * times + plus) // over`, the simplest first."""
        known = [(size, np.array(size.samples)) for size in reversed(self.sources)]
        yield from (([size], 1, 0, 1) for size, samples in known if (samples == wanted).all())
        moved = np.argmax(wanted != wanted[0])
        for count in (1, 2, 3):
            for chosen in itertools.combinations_with_replacement(known[:12], count):
                product = np.prod([samples for _, samples in chosen], axis=0)
                times = int(wanted[moved] - wanted[0]) // (int(product[moved] - product[0]) or 1)
                if not np.ptp(plus := wanted - times * product):
                    yield [size for size, _ in chosen], times, int(plus[0]), 1
        for over, (size, samples) in itertools.product(range(2, 9), known):
            fits = [plus for plus in range(-over, over) if ((samples + plus) // over == wanted).all()]
            if len(fits) == 1:  # with more, the samples do not settle where it rounds
                yield [size], 1, fits[0], over

    def finish(self, name: str, inputs: list[Any], outputs: list[Any]) -> Any:
        """The graph, without what no output needs."""
        live, nodes = {output.name for output in outputs}, []
        for node in reversed(self.nodes):
            if not live.isdisjoint(node.output):
                live.update(node.input)
                nodes.append(node)
        constants = [numpy_helper.from_array(array, key) for key, array in self.constants.items() if key in live]
        return helper.make_graph(nodes[::-1], name, inputs, outputs, constants)
