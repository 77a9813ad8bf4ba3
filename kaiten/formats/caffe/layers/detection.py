"""SSD's head: default boxes, and the detections that are decoded against them. Neither has a gradient."""

import functools
import math
from typing import Any

import numpy as np

from ....core.array import NdArray, array, wrap
from ....core.interpreter import composite
from ....support.types import Plain, Shape
from ..layer import Layer, images, positive, register
from ..schema import Enum, Options


@register("PriorBox")
class PriorBox(Layer):
    settings = {
        "prior_box_param": {
            **{name: [0.0] for name in ("min_size", "max_size", "aspect_ratio", "variance")},
            **dict(flip=True, clip=False, offset=0.5, img_size=0, img_h=0, img_w=0, step=0.0, step_h=0.0, step_w=0.0),
        }
    }
    bottom_counts, top_counts = (2,), (1,)

    @functools.cached_property
    def sizes(self) -> Plain:
        """The width and height of each of a cell's boxes."""
        options, ratios = self.options, [1.0]
        numbers = options.min_size + options.max_size + options.aspect_ratio
        if not options.min_size or len(options.max_size) not in (0, len(options.min_size)) or not min(numbers) > 0:
            raise ValueError("it needs positive sizes and ratios, and one max_size for each min_size or none")
        if len(options.variance) not in (0, 1, 4) or len(numbers) > 200:
            raise ValueError("it takes one variance or four, and at most 200 sizes and ratios")
        for ratio in options.aspect_ratio:
            if all(abs(ratio - other) >= 1e-6 for other in ratios):
                ratios += [ratio, 1 / ratio][: 1 + options.flip]
        sizes = []
        for i, side in enumerate(options.min_size):
            sizes += [(side, side), *[(math.sqrt(side * larger),) * 2 for larger in options.max_size[i : i + 1]]]
            sizes += [(side * math.sqrt(ratio), side / math.sqrt(ratio)) for ratio in ratios[1:]]
        return np.array(sizes)

    def top_shapes(self, *bottoms: Shape) -> list[Shape]:
        return [(1, 2, 4 * len(self.sizes) * math.prod(images(bottoms[0])[2:]))]

    def forward(self, features: NdArray, image: NdArray) -> NdArray:
        options, (rows, columns), (height, width) = self.options, images(features.shape)[2:], images(image.shape)[2:]
        extent = np.array([options.img_w or options.img_size or width, options.img_h or options.img_size or height])
        steps = (
            options.step_w or options.step or extent[0] / columns,
            options.step_h or options.step or extent[1] / rows,
        )
        centres = (np.stack(np.meshgrid(range(columns), range(rows)), -1).reshape(-1, 1, 2) + options.offset) * steps
        corners = np.concatenate([(centres + sign * self.sizes / 2) / extent for sign in (-1, 1)], -1).reshape(-1, 4)
        variances = np.broadcast_to(options.variance or 0.1, corners.shape)
        return array(np.reshape([corners.clip(0, 1) if options.clip else corners, variances], (1, 2, -1)), image.dtype)


@register("DetectionOutput")
class DetectionOutput(Layer):
    settings = {
        "detection_output_param": dict(
            num_classes=0,
            share_location=True,
            background_label_id=0,
            nms_param=dict(nms_threshold=0.3, top_k=-1, eta=1.0),
            code_type=Enum(dict(CORNER=1, CENTER_SIZE=2, CORNER_SIZE=3), "CORNER"),
            variance_encoded_in_target=False,
            keep_top_k=-1,
            confidence_threshold=-math.inf,
        )
    }
    bottom_counts, top_counts = (3, 4), (1,)  # a fourth is the picture to draw on

    def top_shapes(self, *bottoms: Shape) -> list[Shape]:
        (locations, scores, priors), classes = bottoms[:3], positive(self.options, "num_classes")
        boxes, places = priors[-1] // 4 if len(priors) == 3 else 0, 1 if self.options.share_location else classes
        lengths = math.prod(locations[1:]), math.prod(scores[1:])
        if (
            not boxes
            or priors[1] != 2
            or locations[:1] != scores[:1]
            or lengths != (4 * boxes * places, boxes * classes)
        ):
            raise ValueError(f"locations {locations}, scores {scores} and priors {priors} do not fit {classes} classes")
        return [(1, 1, 1, 7)]

    def forward(self, *bottoms: NdArray) -> NdArray:
        self.top_shapes(*[x.shape for x in bottoms])
        return _detection_output(*bottoms[:3], options=self.options)


@composite
def _detection_output(locations: NdArray, scores: NdArray, priors: NdArray, *, options: Options) -> NdArray:
    """Rows `[image, class, score, left, top, right, bottom]`, best first; with none, a row of -1 for each image."""
    corners, variances = priors.data[0].reshape(2, -1, 4)
    offsets = locations.data.reshape(len(locations), len(corners), -1, 4).swapaxes(1, 2)
    boxes = _decoded(offsets if options.variance_encoded_in_target else offsets * variances, corners, options.code_type)
    rows: list[Any] = []
    for image, chances in enumerate(scores.data.reshape(len(scores), len(corners), -1)):
        found = [
            (image, label, chances[i, label], *own[i])
            for label in range(options.num_classes)
            if label != options.background_label_id
            for own in [boxes[image, 0 if options.share_location else label]]
            for i in _survivors(own, chances[:, label], options)
        ]
        rows += sorted(found, key=lambda row: -row[2])[: options.keep_top_k if options.keep_top_k >= 0 else None]
    rows = rows or [(image, *[-1] * 6) for image in range(len(scores))]
    return wrap(np.array(rows, scores.dtype).reshape(1, 1, -1, 7))


def _decoded(offsets: Plain, corners: Plain, code: str) -> Any:
    sizes = corners[:, 2:] - corners[:, :2]
    if code != "CENTER_SIZE":
        return corners + offsets * (1 if code == "CORNER" else np.tile(sizes, 2))
    centres = (corners[:, :2] + corners[:, 2:]) / 2 + offsets[..., :2] * sizes
    halves = np.exp(offsets[..., 2:]) * sizes / 2
    return np.concatenate([centres - halves, centres + halves], -1)


def _survivors(boxes: Plain, chances: Plain, options: Options) -> list[int]:
    """Greedy suppression: a box stays unless it overlaps a better one that stayed."""
    nms, limit = options.nms_param, options.nms_param.nms_threshold
    candidates = np.flatnonzero(chances > options.confidence_threshold)
    candidates = candidates[np.argsort(-chances[candidates], stable=True)][: nms.top_k if nms.top_k >= 0 else None]
    lows, highs = boxes[candidates, :2], boxes[candidates, 2:]
    areas, worst, kept = (highs - lows).clip(0).prod(1), np.zeros(len(candidates)), []
    for i, candidate in enumerate(candidates):
        if worst[i] <= limit:
            kept.append(int(candidate))
            shared = (np.minimum(highs, highs[i]) - np.maximum(lows, lows[i])).clip(0).prod(1)
            worst = np.maximum(worst, shared / np.where(shared > 0, areas + areas[i] - shared, 1))
            limit *= nms.eta if limit > 0.5 else 1
    return kept
