"""Reads a prototxt into the inputs and the layers of one phase."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

from ...support.types import Shape
from .. import files
from . import text
from .layer import SHAPE, TYPES, Layer, simplified
from .schema import Options
from .upgrade import upgraded

MOST_LAYERS = 20_000

PHASE = ("TRAIN", "TEST")
RULE = {"phase": PHASE, "min_level": 0, "max_level": 0, "stage": [""], "not_stage": [""]}
HEADER = {"name": "", "type": "", "include": [RULE], "exclude": [RULE]}
LAYER = HEADER | {
    "bottom": [""],
    "top": [""],
    "phase": PHASE,
    "loss_weight": [0.0],
    "propagate_down": [True],
    "param": [{"name": "", "share_mode": ("STRICT", "PERMISSIVE"), "lr_mult": 1.0, "decay_mult": 1.0}],
}
NET = {
    "name": "",
    "input": [""],
    "input_shape": [SHAPE],
    "input_dim": [0],
    "state": {"phase": PHASE, "level": 0, "stage": [""]},
}

# Layers that only feed the net, and all that they may say about the shapes of what they feed.
_SOURCES = {"data", "imagedata", "hdf5data", "memorydata", "windowdata", "dummydata", "annotateddata", "imagesegdata"}
_SIZES = dict(batch_size=1, crop_size=0, new_height=0, new_width=0, is_color=True, channels=0, height=0, width=0)
_SOURCE = {
    "top": [""],
    "input_param": {"shape": [SHAPE]},
    "dummy_data_param": {"shape": [SHAPE]},
    "transform_param": {"crop_size": 0, "mean_value": [0.0], "force_gray": False},
    **{f"{kind}_param": _SIZES for kind in ("data", "image_data", "memory_data", "window_data")},
}

# The blocks of layers that kaiten lacks or makes inputs of, in BVLC Caffe, SSD and the R-CNNs. A block of another fork
# stays unknown, since some, such as `quantization_param`, act on layers of any type.
_OTHER_BLOCKS = """
    transform input clip embed hdf5_output hinge_loss infogain_loss mvn parameter python recurrent spp swish
    detection_evaluate multibox_loss roi_pooling psroi_pooling smooth_l1_loss
"""


class Description(NamedTuple):
    name: str
    inputs: dict[str, Shape | None]
    layers: list[Layer]
    guessed: bool  # true if the shapes of the inputs are not all declared


def read(path: files.PathLike, phase: str, stages: Collection[str]) -> Description:
    fields = text.outline(path)
    new, old = ([field for field in fields if field.name == name] for name in ("layer", "layers"))
    if new and old:
        raise ValueError(f"line {max(new[0].line, old[0].line)}: `layer` and the older `layers` cannot be mixed")
    if not new and not old:
        solver = any(field.name == "base_lr" for field in fields)
        raise ValueError("this is a solver file, and not a net" if solver else "the file has no layers")
    if len(new or old) > MOST_LAYERS:
        raise ValueError(f"the net has {len(new or old):,} layers, and the limit is {MOST_LAYERS:,}")
    net = text.parse([field for field in fields if field.name not in ("layer", "layers")], NET)
    inputs, layers, guessed = _declared_inputs(net), [], False
    active = {*stages, *net.state.stage}
    for field in new or upgraded(old):
        name = next((part.value.strip("\"'") for part in field.fields if part.name == "name"), "")
        with files.blaming(f"layer {name!r}"):
            header = text.parse([part for part in field.fields if part.name in HEADER], HEADER)
            if not _included(header, phase.upper(), active, net.state.level):
                continue
            if (kind := simplified(header.type)) == "input" or kind in _SOURCES:
                guessed |= kind not in ("input", "memorydata")
                text.parse([part for part in field.fields if part.name == "input_param"], _SOURCE)
                for top, shape in _fed(text.parse(text.known(field.fields, _SOURCE), _SOURCE)).items():
                    if top in inputs:
                        raise ValueError(f"the blob {top!r} is made twice; do the layers need a phase or stages=?")
                    inputs[top] = shape
            else:
                layers.append(_layer(field, header))
    return Description(net.name, inputs, layers, guessed or None in inputs.values())


def _declared_inputs(net: Options) -> dict[str, Shape | None]:
    shapes: list[Any] = [tuple(shape.dim) for shape in net.input_shape]
    shapes += [tuple(net.input_dim[i : i + 4]) for i in range(0, len(net.input_dim), 4)]
    if len(net.input_dim) % 4 or len(shapes) not in (0, len(net.input)):
        raise ValueError(f"each of the {len(net.input)} inputs needs one input_shape, or four input_dim")
    return dict(zip(net.input, shapes or [None] * len(net.input)))


def _included(header: Options, phase: str, stages: set[str], level: int) -> bool:
    def holds(rule: Options) -> bool:
        return (
            ("phase" not in rule or rule.phase == phase)
            and ("min_level" not in rule or level >= rule.min_level)
            and ("max_level" not in rule or level <= rule.max_level)
            and stages.issuperset(rule.stage)
            and stages.isdisjoint(rule.not_stage)
        )

    if header.include and header.exclude:
        raise ValueError("a layer may have include rules or exclude rules, but not both")
    return any(map(holds, header.include)) if header.include else not any(map(holds, header.exclude))


def _fed(source: Options) -> dict[str, Shape | None]:
    """The tops of a source, with their shapes where it has a clue to them."""
    shapes: list[Any] = [tuple(shape.dim) for shape in source.input_param.shape or source.dummy_data_param.shape]
    if len(shapes) == 1:
        shapes *= len(source.top)
    elif shapes and len(shapes) != len(source.top):
        raise ValueError(f"it has {len(shapes)} shapes for {len(source.top)} tops")
    sizes = next((getattr(source, name) for name in _SOURCE if _SOURCE[name] is _SIZES and name in source), None)
    if sizes is not None and not shapes:
        transform = source.transform_param
        crop = transform.crop_size or sizes.crop_size
        size = crop or sizes.height or sizes.new_height, crop or sizes.width or sizes.new_width
        channels = sizes.channels or (3 if sizes.is_color and not transform.force_gray else 1)
        shapes = [(sizes.batch_size, channels, *size), (sizes.batch_size,)] if all(size) else []
    return dict(zip(source.top, shapes + [None] * len(source.top)))


def _layer(field: text.Field, header: Options) -> Layer:
    kind = TYPES.get(simplified(header.type))
    if kind is None:
        advice = "Code that a file names is never run. " if simplified(header.type) == "python" else ""
        raise ValueError(f"the type {header.type!r} is unknown. {advice}You can add one with caffe.register")
    # As in Caffe, the options of another type of layer have no effect.
    others = {block for other in TYPES.values() for block in other.settings}
    others |= {f"{name}_param" for name in _OTHER_BLOCKS.split() if simplified(name) != simplified(header.type)}
    others |= {part.name for part in field.fields if part.name.endswith("data_param")}
    fields = [part for part in field.fields if part.name in kind.settings or part.name not in others]
    return kind(text.parse(fields, LAYER | dict(kind.settings)))
