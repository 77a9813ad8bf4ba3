"""`kaiten inspect`: what is in a file."""

import argparse
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .. import data, formats
from ..formats import checkpoint
from ..support import markup
from .models import kind_of, load_net


def run(options: argparse.Namespace) -> None:
    kinds = [kind_of(path) for path in options.files]
    if sorted(kinds) == ["caffemodel", "prototxt"]:
        print(_net(options))
        return
    for path, kind in zip(options.files, kinds):
        print(f"{path}:\n" * (len(kinds) > 1) + _describe(path, kind, options))


def _describe(path: Path, kind: str, options: argparse.Namespace) -> str:
    if kind == "prototxt":
        return _net(argparse.Namespace(**vars(options) | dict(files=[path])))
    if kind == "solver":
        with formats.files.blaming(path):
            settings = formats.caffe.solving.read_settings(path)
        shown = [name for name in vars(settings) if name in settings or name == "type"]
        return "\n".join(f"{name}: {getattr(settings, name)}" for name in shown)
    if kind == "caffemodel":
        with formats.files.blaming(path):
            layers = formats.caffe.weights.read_layers(path)
        return _arrays({name: [blob.values for blob in blobs] for name, blobs in layers.items()})
    if kind == "kmodel":
        return str(formats.kmodel.load(path))
    if kind == "safetensors":
        return _arrays(checkpoint.load(path))
    return _arrays({path.name: formats.caffe.read_mean(path) if kind == "binaryproto" else data.read_idx(path)})


def _entries(tree: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[str, Any]]:
    is_plain_list = isinstance(tree, list | tuple) and all(isinstance(item, int | float | str) for item in tree)
    if isinstance(tree, Mapping | list | tuple) and not is_plain_list:
        for key, branch in tree.items() if isinstance(tree, Mapping) else enumerate(tree):
            yield from _entries(branch, (*path, key))
    else:
        yield ".".join(map(str, path)), tree


def _arrays(tree: Any) -> str:
    rows, total = [["Name", "Type", "Shape or value", "Elements"]], 0
    for name, x in _entries(tree):
        if isinstance(x, np.ndarray):
            rows.append([name, str(x.dtype), str(x.shape), f"{x.size:,}"])
            total += x.size
        else:
            rows.append([name, type(x).__name__, text if len(text := repr(x)) <= 40 else f"{text[:39]}…", ""])
    return markup.columns([*rows, ["Total", "", "", f"{total:,}"]], "lllr")


def _net(options: argparse.Namespace) -> str:
    net = load_net(options)
    rows = [["Layer", "Type", "Bottoms", "Tops", "Weights", "Parameters"]]
    rows += [["", "Input", "", f"{name} {shape or '?'}", "", ""] for name, shape in net.inputs.items()]
    for key, layer in net.layers.items():
        shapes = net._shapes.get(key, ["?"] * len(layer.tops))
        tops = ", ".join(f"{top} {shape}" for top, shape in zip(layer.tops, shapes))
        blobs = " ".join(str(blob.shape) if blob.size else "?" for blob in layer.blobs)
        count = sum(math.prod(blob.shape) for blob in layer.blobs)
        rows.append([key, type(layer).__name__, ", ".join(layer.bottoms), tops, blobs, f"{count:,}" * bool(count)])
    blobs_once = {blob for layer in net.layers.values() for blob in layer.blobs}
    known = all(blob.size for blob in blobs_once)
    rows.append(["Total", "", "", "", "", f"{sum(blob.size for blob in blobs_once):,}" if known else "?"])
    advice = "\nA data layer does not declare its shapes; give them with --shape." * (
        len(net._shapes) < len(net.layers)
    )
    return f"{markup.columns(rows, 'lllllr')}\nOutputs: {markup.printable(', '.join(net.outputs))}{advice}"
