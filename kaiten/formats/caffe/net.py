"""`Net`: Caffe layers wired together by the names of their blobs."""

from __future__ import annotations

import contextlib
import math
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ...core.array import NdArray, asarray
from ...core.interpreter import EAGER, running
from ...guards.arguments import choice
from ...nn import Module
from ...support import trees
from ...support.types import ArrayLike, Shape
from .. import files
from . import prototxt, weights
from .fillers import fill
from .layer import Layer
from .layers.learned import BatchNorm

MOST_ELEMENTS = (1 << 31) - 1  # in one blob, as in Caffe
MOST_AXES = 32
MOST_PARAMETERS = 1 << 29  # as many as a caffemodel can hold


def load(
    prototxt: files.PathLike,
    caffemodel: files.PathLike | None = None,
    phase: str = "test",
    stages: Collection[str] = (),
    *,
    fresh: Collection[str] = (),
    input_shapes: Mapping[str, Sequence[int]] | None = None,
) -> Net:
    """The net that `prototxt` describes for this `phase` and these `stages`, with the weights in `caffemodel`.

    Without a caffemodel, the weights come from the fillers. With one, only the layers named in `fresh` may, as a new
    head does in fine-tuning. `input_shapes` gives the shapes that a data layer does not declare; otherwise the net
    learns them from its first input.
    """
    phase = choice("load", "phase", str(phase).lower(), ("train", "test"))
    stages, fresh = ({names} if isinstance(names, str) else set(names) for names in (stages, fresh))
    with files.blaming(prototxt):
        net = Net(prototxt, phase, stages)
        if unknown := (fresh - {layer.name for layer in net.layers.values()}) | (
            {*(input_shapes or ())} - {*net.inputs}
        ):
            raise ValueError(f"the net has no layer or input called {unknown.pop()!r}")
    if caffemodel is not None:
        with files.blaming(caffemodel):
            net._take(weights.read_layers(caffemodel), fresh, caffemodel)
        norms = {key: layer for key, layer in net.layers.items() if isinstance(layer, BatchNorm)}
        if empty := [key for key, layer in norms.items() if layer.name not in fresh and layer._lacks_statistics()]:
            warnings.warn(
                f"{caffemodel}: the statistics of {', '.join(map(repr, empty))} have a factor of 0, so as in Caffe the "
                "mean and the variance count as 0. Was the net never trained, or converted without its third blobs?",
                stacklevel=2,
            )
    net.inputs |= {name: tuple(shape) for name, shape in (input_shapes or {}).items()}
    if not net._guessed or input_shapes or caffemodel is None:
        net._settle(net.inputs)
    else:
        with contextlib.suppress(ValueError):  # it may be the guess that is wrong, which the first input will show
            net._settle(net.inputs)
    return net.train(phase == "train")


def save(net: Net, caffemodel: files.PathLike) -> None:
    """Write the net's weights, as float32, for Caffe or OpenCV to read beside the same prototxt."""
    if not isinstance(net, Net):
        raise TypeError(f"save: the net comes first, as in caffe.save(net, path); got {type(net).__name__}")
    net._state()
    by_name: dict[str, Layer] = {}
    for layer in net.layers.values():
        if by_name.setdefault(layer.name, layer) is not layer and layer.blobs:
            raise ValueError(f"save: two layers are called {layer.name!r}, so Caffe could not tell their weights apart")
    weights.write_layers(caffemodel, net.name, by_name.values())


class Net(Module):
    """What `load` returns.

    `net(x)`, `net(x, labels)` and `net({"data": x})` give a dict of the outputs. With `blobs=[...]` they give those
    blobs, and run only the layers that lead to them. `inputs` maps names to the declared shapes, `outputs` lists names,
    and `layers` and `params` go by a layer's name.
    """

    def __init__(self, path: files.PathLike, phase: str, stages: Collection[str]) -> None:
        self.name, self.inputs, layers, self._guessed = prototxt.read(path, phase, stages)
        self.layers: dict[str, Layer] = {}
        for layer in layers:
            key, count = layer.name or layer.description.type, len(self.layers)
            self.layers[f"{key}#{count}" if key in self.layers else key] = layer
        self.outputs = self._wire()
        self._share()
        self._path = str(path)
        self._loaded: dict[NdArray, tuple[weights.Blob, str]] = {}  # until their shapes are checked
        self._pinned = False  # true once weights of a guessed shape may have been replaced or relied on
        self._unsettled = set(self.layers)
        self._shapes: dict[str, list[Shape]] = {}  # of each layer's tops, at the sizes that settled it

    def _members(self) -> Iterator[tuple[str, Any]]:
        return iter(self.layers.items())

    @property
    def params(self) -> dict[str, list[NdArray]]:
        """The blobs of each layer that has any, in Caffe's order."""
        return {key: layer.blobs for key, layer in self.layers.items() if layer.blobs}

    def _wire(self) -> list[str]:
        """Check the connections, and return the blobs that nothing reads."""
        readers = dict.fromkeys(self.inputs, 0)
        for key, layer in self.layers.items():
            for bottom in layer.bottoms:
                if bottom not in readers:
                    raise ValueError(
                        f"layer {key!r}: nothing makes its bottom {bottom!r}; does it need a phase or stages=?"
                    )
                readers[bottom] += 1
            for position, top in enumerate(layer.tops):
                if top in readers and layer.bottoms[position : position + 1] != [top]:
                    raise ValueError(f"layer {key!r}: its top {top!r} is made twice, and not in place")
                if readers.pop(top, 0) > layer.bottoms.count(top):
                    raise ValueError(f"layer {key!r}: it rewrites {top!r} in place after another layer has read that")
                readers[top] = 0
        return [name for name, count in readers.items() if not count]

    def _share(self) -> None:
        owners: dict[str, NdArray] = {}
        for layer in self.layers.values():
            for index, (param, blob) in enumerate(zip(layer.description.param, layer.blobs)):
                if param.name:
                    setattr(layer, str(index), owners.setdefault(param.name, blob))

    def _take(self, stored: dict[str, list[weights.Blob]], fresh: set[str], path: files.PathLike) -> None:
        for key, layer in self.layers.items():
            if key in stored and key not in fresh:
                if len(stored[key]) != len(layer.blobs):
                    raise ValueError(
                        f"layer {key!r}: the file has {len(stored[key])} blobs, but it needs {len(layer.blobs)}"
                    )
                for blob, found in zip(layer.blobs, stored[key]):
                    ones = next((i for i, n in enumerate(found.values.shape) if n > 1), 3) if found.legacy else 0
                    blob.data = found.values.reshape(found.values.shape[ones:])
                    self._loaded[blob] = found._replace(values=np.broadcast_to(0, found.values.shape)), str(path)
        for key, layer in self.layers.items():
            if layer.name not in fresh and any(blob not in self._loaded for blob in layer.blobs):
                raise ValueError(
                    f"layer {key!r}: the file has no weights for it. Is it cut off, or for another net? To start this "
                    f"layer from its fillers, pass fresh=[{layer.name!r}]"
                )

    def _settle(self, inputs: Mapping[str, Shape | None], keys: Iterable[str] | None = None) -> None:
        """Work out the shapes from those of the inputs. Check the weights that were loaded, and fill the others."""
        shapes = {name: shape for name, shape in inputs.items() if shape is not None}
        for name, shape in shapes.items():
            with files.blaming(f"{self._path}: input {name!r}"):
                _check_size(shape)
        wanted: dict[NdArray, tuple[Shape, str, Any]] = {}
        settled, total = [], 0
        for key in self.layers if keys is None else keys:
            layer = self.layers[key]
            if any(bottom not in shapes for bottom in layer.bottoms):
                continue
            bottoms = [shapes[bottom] for bottom in layer.bottoms]
            with files.blaming(f"{self._path}: layer {key!r}"):
                for blob, shape, filler in zip(layer.blobs, layer.blob_shapes(*bottoms), layer.fillers(), strict=True):
                    if key in self._unsettled:
                        total += 0 if blob in wanted else _check_size(shape)
                        self._check_blob(blob, shape, wanted.setdefault(blob, (shape, key, filler))[0], total)
                if type(layer).top_shapes is Layer.top_shapes:  # it is about to be run
                    self._fill({blob: wanted[blob] for blob in layer.blobs if blob in wanted})
                self._shapes[key] = layer.top_shapes(*bottoms)
                for top, shape in zip(layer.tops, self._shapes[key]):
                    _check_size(shape)
                    shapes[top] = shape
            settled.append(key)
        self._fill(wanted)
        if keys is not None or not self._guessed:
            self._unsettled.difference_update(settled)

    def _check_blob(self, blob: NdArray, shape: Shape, shared_shape: Shape, total: int) -> None:
        if total > MOST_PARAMETERS:
            raise ValueError(f"the net would have over {MOST_PARAMETERS:,} parameters, which is the limit")
        if shape != shared_shape:
            raise ValueError(
                f"it needs shape {shape} of a blob that it shares, which has {shared_shape}, in any share_mode"
            )
        if self._pinned and blob.size and blob.shape != shape:
            raise ValueError(f"it needs a blob of shape {shape}, but has been saved or loaded with {blob.shape}")
        if blob in self._loaded and not (found := self._loaded[blob])[0].fits(shape):
            raise ValueError(f"it needs a blob of shape {shape}, but {found[1]} has {found[0].values.shape}")

    def _fill(self, wanted: dict[NdArray, tuple[Shape, str, Any]]) -> None:
        for blob, (shape, key, filler) in wanted.items():
            if blob.shape != shape:
                with files.blaming(f"{self._path}: layer {key!r}"):
                    values = blob.data.reshape(shape) if blob in self._loaded else fill(filler, shape)
                blob.data = values.astype(blob.dtype, copy=False)

    def _state(self) -> dict[str, NdArray]:
        state = super()._state()
        if any(not blob.size for blob in state.values()):
            raise ValueError(
                "the net does not know the shapes of its weights yet; call it once, or load it with input_shapes="
            )
        self._pinned = not self._loaded
        return state

    def _plan(self, blobs: Collection[str]) -> tuple[list[str], list[str]]:
        """The layers and the inputs that lead to `blobs`."""
        live, keys = set(blobs), []
        for key, layer in reversed(self.layers.items()):
            if not live.isdisjoint(layer.tops):
                live.difference_update(layer.tops)
                live.update(layer.bottoms)
                keys.append(key)
        if unknown := live - set(self.inputs):
            raise ValueError(f"there is no blob called {unknown.pop()!r}")
        return keys[::-1], [name for name in self.inputs if name in live]

    def forward(self, *inputs: Any, blobs: Collection[str] | None = None) -> dict[str, NdArray]:
        names = self.outputs if blobs is None else [blobs] if isinstance(blobs, str) else list(blobs)
        keys, needed = self._plan(names)
        arrays = self._bind(inputs, needed)
        if not self._unsettled.isdisjoint(keys):
            with running(EAGER):
                self._settle({name: x.shape for name, x in arrays.items()}, keys)
        last_use = {bottom: key for key in keys for bottom in self.layers[key].bottoms if bottom not in names}
        for key in keys:
            layer = self.layers[key]
            bottoms = [arrays[name] for name in layer.bottoms]
            if flags := layer.description.propagate_down:
                bottoms = [x if flag else x.detach() for x, flag in zip(bottoms, flags)]
            tops = trees.leaves(layer(*bottoms))
            if len(tops) != len(layer.tops):
                raise ValueError(f"layer {key!r} returned {len(tops)} arrays for the tops {layer.tops}")
            for name in layer.bottoms:
                if last_use.get(name) == key:
                    arrays.pop(name, None)
            arrays.update(zip(layer.tops, map(asarray, tops)))
        return {name: arrays[name] for name in names}

    def _bind(self, inputs: Sequence[ArrayLike], needed: list[str]) -> dict[str, NdArray]:
        given = inputs[0] if len(inputs) == 1 and isinstance(inputs[0], Mapping) else dict(zip(self.inputs, inputs))
        if len(inputs) > max(len(self.inputs), 1) or set(given) - set(self.inputs):
            raise ValueError(
                f"the inputs are {list(self.inputs)}, but it was given {list(given)} in {len(inputs)} arguments"
            )
        if missing := [name for name in needed if name not in given]:
            raise ValueError(
                f"the input {missing[0]!r} is missing. Pass it, or ask for blobs=[...] that do not need it"
            )
        first = next((layer.blobs[0] for layer in self.layers.values() if layer.blobs), None)
        arrays = {name: asarray(given[name]) for name in needed}
        dtypes = {
            name: first.dtype if first is not None else np.result_type(x.dtype, np.float32)
            for name, x in arrays.items()
        }
        return {name: x if x.dtype.kind == "c" else asarray(x, dtypes[name]) for name, x in arrays.items()}

    def loss(self, blobs: Mapping[str, NdArray]) -> NdArray:
        """What Caffe would minimise: the sum of these blobs, each times its `loss_weight`."""
        terms = []
        for layer in self.layers.values():
            for top, weight in zip(layer.tops, layer.description.loss_weight or [1.0] * layer._is_loss):
                if weight and top not in blobs:
                    raise ValueError(
                        f"loss: the blob {top!r} has a loss_weight, so ask the net for it too, with blobs="
                    )
                terms += [blobs[top].sum() * weight] if weight else []
        if not terms:
            raise ValueError("loss: this net has no loss layer; apply a loss of your own to its outputs")
        return sum(terms[1:], terms[0])  # type: ignore[no-any-return]


def _check_size(shape: Shape) -> int:
    if len(shape) > MOST_AXES or math.prod(shape) > MOST_ELEMENTS:
        raise ValueError(f"shape {shape[:40]} is past the limit of {MOST_AXES} axes and {MOST_ELEMENTS:,} elements")
    if min(shape, default=1) < 1:
        raise ValueError(f"a blob would have shape {shape}")
    return math.prod(shape)
