"""The base of all Caffe layers, and the table of their types."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np

from ...core.array import NdArray, asarray
from ...core.recording import no_grad
from ...nn import Module, Parameter
from ...support import trees
from ...support.interrupts import errstate
from ...support.types import Shape
from .schema import Options, Schema

SHAPE = {"dim": [0]}
MANY = range(1, 1 << 20)

TYPES: dict[str, type[Layer]] = {}
L = TypeVar("L", bound="type[Layer]")


def simplified(kind: str) -> str:
    """V1 and MyCaffe spell the types with other capitals and underscores."""
    return kind.lower().replace("_", "")


def register(*kinds: str) -> Callable[[L], L]:
    """Have `load` use the decorated subclass of `Layer` for layers of these types.

    >>> from kaiten.formats import caffe
    >>> @caffe.register("Swish")
    ... class Swish(caffe.Layer):
    ...     settings = {"swish_param": {"beta": 1.0}}
    ...     def forward(self, x):
    ...         return x * F.sigmoid(self.options.beta * x)
    """
    if not kinds or not all(isinstance(kind, str) for kind in kinds):
        raise TypeError('register: needs the names of types, as in @caffe.register("Swish")')

    def enter(layer: L) -> L:
        if not (isinstance(layer, type) and issubclass(layer, Layer)):
            raise TypeError(f"register: needs a subclass of caffe.Layer, got {layer!r}")
        TYPES.update(dict.fromkeys(map(simplified, kinds), layer))
        return layer

    return enter


class Layer(Module):
    """One layer of a net. `forward` takes its bottoms, and returns its top or a list of them.

    A subclass declares the blocks that it reads in `settings`, each as a dict from a field to its default. A list
    stands for a repeated field, a tuple of names for an enum, and a dict for a nested block. `options` holds the values
    of the first block, and `description` those of the whole layer.
    """

    settings: ClassVar[Schema] = {}
    bottom_counts: ClassVar[Sequence[int]] = MANY
    top_counts: ClassVar[Sequence[int]] = range(1 << 20)
    _learns = True
    _is_loss = False

    def __init__(self, description: Options) -> None:
        self.description = description
        self.options: Any = getattr(description, next(iter(self.settings), ""), None)
        self.name: str = description.name
        self.bottoms: list[str] = description.bottom
        self.tops: list[str] = description.top or [f"({self.name})"] * self._is_loss
        for role, counts, names in ("bottom", self.bottom_counts, self.bottoms), ("top", self.top_counts, self.tops):
            if len(names) not in counts:
                allowed = f"at least {counts[0]}" if len(counts) > 3 else " or ".join(map(str, counts))
                raise ValueError(f"it has {len(names)} {role}s, but {description.type} takes {allowed}")
        for field, names in ("loss_weight", self.tops), ("propagate_down", self.bottoms):
            if len(getattr(description, field)) not in (0, len(names)):
                raise ValueError(f"it needs one {field} for each of {names}")
        self._count = len(self.fillers())
        for index in range(self._count):  # they get their shapes once those of the bottoms are known
            if self._learns:
                setattr(self, str(index), Parameter(np.zeros(0, np.float32)))
            else:
                self.register_buffer(str(index), np.zeros(0, np.float32))

    @property
    def blobs(self) -> list[NdArray]:
        """The weights, in Caffe's order."""
        return [getattr(self, str(index)) for index in range(self._count)]

    @property
    def in_training(self) -> bool:
        """The net's mode, unless the layer has a `phase` of its own."""
        return bool(self.description.phase == "TRAIN") if "phase" in self.description else self.training

    def fillers(self) -> list[Any]:
        """The starting value of each blob. There are as many blobs as this has entries."""
        return []

    def blob_shapes(self, *bottoms: Shape) -> list[Shape]:
        """The shape of each blob, given those of the bottoms."""
        return []

    def top_shapes(self, *bottoms: Shape) -> list[Shape]:
        """The shape of each top. By default they are found by running the layer on zeros."""
        with no_grad(), errstate(all="ignore"):
            tops = self.forward(*[asarray(np.broadcast_to(np.float32(0), shape)) for shape in bottoms])
        return [top.shape for top in trees.leaves(tops)]

    def extra_repr(self) -> str:
        given = {} if self.options is None else {k: v for k, v in vars(self.options).items() if k in self.options}
        return ", ".join(f"{key}={value}" for key, value in given.items() if "Options(" not in repr(value))


class Simple(Layer):
    """A layer with one bottom and one top."""

    bottom_counts: ClassVar[Sequence[int]] = (1,)
    top_counts: ClassVar[Sequence[int]] = (1,)


class SameShape(Simple):
    """A layer whose top is shaped like its first bottom."""

    def top_shapes(self, *bottoms: Shape) -> list[Shape]:
        return [bottoms[0]]


def images(shape: Shape) -> Shape:
    if len(shape) != 4:
        raise ValueError(f"it needs a bottom shaped (N, C, H, W), got {shape}")
    return shape


def positive(options: Options, name: str) -> int:
    if (value := int(getattr(options, name))) < 1:
        raise ValueError(f"{name} must be at least 1, got {value}")
    return value


def pair(options: Options, name: str, default: int | None, least: int) -> tuple[int, int]:
    """A size for the height and the width: from one value, from two, or from `name_h` and `name_w`."""
    stem = name.removesuffix("_size")
    values = np.ravel(getattr(options, name)).tolist() if name in options else []
    if f"{stem}_h" in options or f"{stem}_w" in options:
        if values:
            raise ValueError(f"give {name}, or {stem}_h and {stem}_w, but not both")
        values = [getattr(options, f"{stem}_h"), getattr(options, f"{stem}_w")]
    if not values and default is None:
        raise ValueError(f"{name} is missing")
    values = values or [default]
    if len(values) > 2 or not least <= min(values) <= max(values) < 1 << 16:
        raise ValueError(f"{name} must be one or two numbers from {least} to 65535, got {values}")
    return values[0], values[-1]
