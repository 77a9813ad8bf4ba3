"""What TensorBoard's messages hold, as the dicts from which it builds them."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import Any

import numpy as np

from ....support.extras import require
from ....vision import make_grid
from ..._tensor import Tensor

Fields = dict[str, Any]

_POSITIVE_EDGES = np.cumprod([1e-12] + [1.1] * 773)  # TensorFlow's, which end just below 1e20


def numbers(given: Any) -> Any:
    array = given.numpy(force=True) if isinstance(given, Tensor) else np.asarray(given)
    if array.dtype.kind not in "biuf":
        raise NotImplementedError(f"TensorBoard needs a number, an array or a tensor, got {type(given).__name__}")
    return array


def _for_plugin(plugin: str, shape: tuple[int, ...], content: bytes = b"", **tensor: Any) -> Fields:
    tensor |= dict(tensor_shape=dict(dim=[dict(size=size) for size in shape])) if shape else {}
    return dict(tensor=tensor, metadata=dict(plugin_data=dict(plugin_name=plugin, content=content)))


def scalar(value: Any, new_style: bool = False, double_precision: bool = False) -> Fields:
    number = float(numbers(value).item())
    if not new_style:
        return dict(simple_value=number)
    if double_precision:
        return _for_plugin("scalars", (), dtype="DT_DOUBLE", double_val=[number])
    return _for_plugin("scalars", (), dtype="DT_FLOAT", float_val=[number])


def text(string: str) -> Fields:
    return _for_plugin("text", (1,), dtype="DT_STRING", string_val=[string.encode()])


def histogram(values: Any, bins: Any, max_bins: int | None) -> Fields:
    values = numbers(values).astype(float).ravel()
    if isinstance(bins, str) and bins == "tensorflow":
        bins = np.r_[-_POSITIVE_EDGES[::-1], 0, _POSITIVE_EDGES]
    counts, edges = np.histogram(values, bins)
    if not counts.any():
        raise ValueError(f"add_histogram: none of the {values.size} values is in a bin")
    if max_bins is not None and len(counts) > max_bins:
        starts = np.arange(0, len(counts), len(counts) // max_bins)
        counts, edges = np.add.reduceat(counts, starts), np.r_[edges[starts], edges[-1]]
    first, last = np.flatnonzero(counts)[[0, -1]]
    # Only right edges are stored, so an empty bin leads.
    bars = dict(bucket=[0, *counts[first : last + 1].tolist()], bucket_limit=edges[first : last + 2].tolist())
    sums = dict(num=values.size, sum=values.sum(), sum_squares=values @ values)
    return dict(histo=dict(min=values.min(), max=values.max(), **sums, **bars))


def picture(images: Any, axes: str, across: int = 8, least_height: int = 0) -> Any:
    """One image or a batch, with values in [0, 1] or in bytes, as one of Pillow's."""
    images, axes = numbers(images), axes.upper()
    if len(axes) != images.ndim or sorted(axes) not in map(sorted, ("HW", "CHW", "NCHW")):
        raise ValueError(f"an image of shape {images.shape} does not have dataformats={axes!r}")
    absent = "".join(axis for axis in "NC" if axis not in axes)
    images = np.einsum(f"{absent}{axes}->NCHW", np.array(images, ndmin=4))
    if images.dtype != np.uint8:
        images = (images.astype(np.float32) * 255).clip(0, 255).astype(np.uint8)
    grid = make_grid(images, across, padding=0).data.transpose(1, 2, 0)
    grid = np.pad(grid, ((0, max(least_height - len(grid), 0)), (0, 0), (0, 0)))
    return require("PIL.Image", "tensorboard").fromarray(grid)


def image(images: Any, axes: str) -> Fields:
    (whole := picture(images, axes)).save(png := io.BytesIO(), "PNG")
    size = dict(height=whole.height, width=whole.width, colorspace=len(whole.getbands()))
    return dict(image=dict(**size, encoded_image_string=png.getvalue()))


def pr_curve(labels: Any, predictions: Any, thresholds: int, weights: Any) -> Fields:
    thresholds, labels = min(thresholds, 127), numbers(labels).astype(float)
    levels, weights = np.floor(numbers(predictions) * (thresholds - 1)), 1 if weights is None else numbers(weights)
    true, false = (
        np.histogram(levels, thresholds, (0, thresholds - 1), weights=side * weights)[0][::-1].cumsum()[::-1]
        for side in (labels, 1 - labels)
    )
    precision, recall = true / np.maximum(true + false, 1e-7), true / max(true[0], 1e-7)
    rows = np.stack([true, false, false[0] - false, true[0] - true, precision, recall])
    settings = require("tensorboard.plugins.pr_curve.plugin_data_pb2", "tensorboard").PrCurvePluginData
    content = settings(num_thresholds=thresholds).SerializeToString()
    return _for_plugin("pr_curves", rows.shape, content, dtype="DT_FLOAT", float_val=rows.ravel().tolist())


def graph(outputs: list[Tensor], leaves: dict[str, Tensor]) -> Iterator[Fields]:
    """A node for each call on the tape that led to `outputs`. Those of `leaves` have their names."""
    known = {id(leaf._x): name for name, leaf in leaves.items()}
    names: dict[Any, str] = {}
    waiting: list[Any] = []

    def name(node: Any) -> str:
        if node not in names:
            leaf = getattr(node, "variable", None)
            names[node] = known.get(id(getattr(leaf, "_x", None))) or f"{kind(node)}_{len(names)}"
            waiting.append(node)
        return names[node]

    def kind(node: Any) -> str:
        return type(node).__name__.replace("AccumulateGrad", "Variable").partition("Backward")[0]

    for i, output in enumerate(outputs):
        yield dict(name=f"output/{i}", op="Output", input=[name(output.grad_fn)] if output.grad_fn else [])
    while waiting:
        node = waiting.pop()
        yield dict(name=names[node], op=kind(node), input=[name(each) for each, _ in node.next_functions if each])
