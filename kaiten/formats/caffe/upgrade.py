"""Rewrites a layer of the old V1 and V0 formats in today's."""

from collections.abc import Iterator

from .text import Field

# Where the names of V0 differ from those of today.
_V0_BLOCKS = {"conv": "convolution", "innerproduct": "inner_product", "pool": "pooling", "images": "image_data"}
_V0_FIELDS = {"kernelsize": "kernel_size", "biasterm": "bias_term", "batchsize": "batch_size", "cropsize": "crop_size"}
_V0_TYPES = {"conv": "Convolution", "pool": "Pooling", "images": "ImageData"}
_V1_TYPES = """
    NONE ACCURACY BNLL CONCAT CONVOLUTION DATA DROPOUT EUCLIDEAN_LOSS FLATTEN HDF5_DATA HDF5_OUTPUT IM2COL
    IMAGE_DATA INFOGAIN_LOSS INNER_PRODUCT LRN MULTINOMIAL_LOGISTIC_LOSS POOLING RELU SIGMOID SOFTMAX SOFTMAX_LOSS
    SPLIT TANH WINDOW_DATA ELTWISE POWER SIGMOID_CROSS_ENTROPY_LOSS HINGE_LOSS MEMORY_DATA ARGMAX THRESHOLD
    DUMMY_DATA SLICE MVN ABSVAL SILENCE CONTRASTIVE_LOSS EXP DECONVOLUTION
"""  # by number


def _named(fields: tuple[Field, ...], name: str) -> list[Field]:
    return [field for field in fields if field.name == name]


def _word(fields: tuple[Field, ...], name: str) -> str:
    return next((field.value.strip("\"'") for field in _named(fields, name)), "")


def upgraded(old_layers: list[Field]) -> Iterator[Field]:
    paddings: dict[str, tuple[Field, ...]] = {}
    for layer in old_layers:
        fields = layer.fields
        if inner := _named(fields, "layer"):
            fields = (*(field for field in fields if field.name != "layer"), *inner[0].fields)
            if _word(fields, "type") == "padding":
                paddings[_word(fields, "top")] = fields
                continue
            fields = _from_v0(fields, paddings.get(_word(fields, "bottom")), layer.line)
        yield layer._replace(fields=_from_v1(fields, layer.line))


def _from_v0(fields: tuple[Field, ...], padding: tuple[Field, ...] | None, line: int) -> tuple[Field, ...]:
    kind = _word(fields, "type")
    if padding is not None:  # a padding layer folds into the one after it
        if kind not in ("conv", "pool"):
            raise ValueError(f"line {line}: a padding layer must feed a convolution or a pooling, and not {kind!r}")
        others = [field for field in fields if field.name not in ("bottom", "pad")]
        fields = (*others, *_named(padding, "bottom"), *_named(padding, "pad"))
    common = ("name", "bottom", "top", "blobs_lr", "weight_decay")
    own = [f._replace(name=_V0_FIELDS.get(f.name, f.name)) for f in fields if f.name not in (*common, "type")]
    block = [Field(f"{_V0_BLOCKS.get(kind, kind)}_param", line, "", tuple(own))] if own else []
    return *(f for f in fields if f.name in common), Field("type", line, _V0_TYPES.get(kind, kind) or '""'), *block


def _from_v1(fields: tuple[Field, ...], line: int) -> tuple[Field, ...]:
    """The type is an enum, which differs from today's name only in case and underscores, and the lists are parallel."""
    renamed = {"param": "name", "blobs_lr": "lr_mult", "weight_decay": "decay_mult", "blob_share_mode": "share_mode"}
    lists = [[field._replace(name=new) for field in _named(fields, old)] for old, new in renamed.items()]
    params = [
        Field("param", line, "", tuple(items[i] for items in lists if i < len(items)))
        for i in range(max(map(len, lists)))
    ]
    kind = _word(fields, "type").upper()
    kind = {str(number): name for number, name in enumerate(_V1_TYPES.split())}.get(kind, kind).replace(
        "SOFTMAX_LOSS", "SOFTMAX_WITH_LOSS"
    )
    rest = [field for field in fields if field.name not in (*renamed, "type")]
    return *rest, Field("type", line, f'"{kind}"'), *params
