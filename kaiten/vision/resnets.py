"""The residual networks of He, Zhang, Ren and Sun (2015), with the attributes and keys of torchvision's."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from .. import functions as F
from .. import nn
from ..formats.checkpoint import load
from ..formats.files import PathLike, blaming
from ..guards.arguments import integer
from ..support.extras import require
from ..support.interrupts import Finally
from ..support.types import ArrayLike

Norm: TypeAlias = Callable[[int], nn.Module]


def _conv(before: int, after: int, size: int, stride: int = 1) -> nn.Conv2d:
    layer = nn.Conv2d(before, after, size, stride, size // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return layer


def _shortcut(before: int, after: int, stride: int, norm: Norm) -> nn.Module | None:
    return None if (before, stride) == (after, 1) else nn.Sequential(_conv(before, after, 1, stride), norm(after))


class BasicBlock(nn.Module):
    """Two 3×3 convolutions, added to their input."""

    expansion, last_norm = 1, "bn2"

    def __init__(self, before: int, width: int, stride: int, norm: Norm) -> None:
        self.conv1, self.bn1, self.relu = _conv(before, width, 3, stride), norm(width), nn.ReLU()
        self.conv2, self.bn2 = _conv(width, width, 3), norm(width)
        self.downsample = _shortcut(before, width, stride, norm)

    def forward(self, x: ArrayLike) -> Any:
        y = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        return self.relu(y + (x if self.downsample is None else self.downsample(x)))


class Bottleneck(nn.Module):
    """A narrow 3×3 convolution, which has the stride, between two 1×1 ones, added to their input."""

    expansion, last_norm = 4, "bn3"

    def __init__(self, before: int, width: int, stride: int, norm: Norm) -> None:
        after = width * self.expansion
        self.conv1, self.bn1 = _conv(before, width, 1), norm(width)
        self.conv2, self.bn2 = _conv(width, width, 3, stride), norm(width)
        self.conv3, self.bn3, self.relu = _conv(width, after, 1), norm(after), nn.ReLU()
        self.downsample = _shortcut(before, after, stride, norm)

    def forward(self, x: ArrayLike) -> Any:
        y = self.relu(self.bn1(self.conv1(x)))
        y = self.bn3(self.conv3(self.relu(self.bn2(self.conv2(y)))))
        return self.relu(y + (x if self.downsample is None else self.downsample(x)))


class ResNet(nn.Module):
    """A stem, four stages with these numbers of blocks, and a linear head, `fc`."""

    def __init__(
        self,
        block: type[BasicBlock | Bottleneck],
        layers: Sequence[int],
        num_classes: int = 1000,
        zero_init_residual: bool = False,
        *,
        norm_layer: Norm | None = None,
    ) -> None:
        norm, channels, stages = norm_layer or nn.BatchNorm2d, 64, []
        self.conv1, self.bn1, self.relu = _conv(3, channels, 7, 2), norm(channels), nn.ReLU()
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        for stage, count in enumerate(layers):
            blocks = []
            for i in range(count):
                blocks.append(block(channels, 64 << stage, 2 if stage and not i else 1, norm))
                channels = (64 << stage) * block.expansion
                if zero_init_residual:
                    nn.init.zeros_(getattr(blocks[-1], block.last_norm).weight)
            stages.append(nn.Sequential(*blocks))
        self.layer1, self.layer2, self.layer3, self.layer4 = stages
        self.avgpool = nn.AdaptiveAvgPool2d((1, 1))
        self.fc = nn.Linear(channels, integer("ResNet", "num_classes", num_classes, 1))

    def forward(self, x: ArrayLike) -> Any:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(F.flatten(self.avgpool(x), 1))


def resnet18(*, weights: PathLike | None = None, progress: bool = True, **kwargs: Any) -> ResNet:
    """ResNet-18, in training mode. The keywords are `num_classes`, `zero_init_residual` and `norm_layer`.

    `weights` is a path that `kt.load` reads, or a name on Hugging Face such as "timm/resnet18.a1_in1k", which is
    downloaded once, with a bar if `progress`. The head then has as many classes as those weights.
    """
    return _build("resnet18", BasicBlock, (2, 2, 2, 2), weights, progress, kwargs)


def resnet34(*, weights: PathLike | None = None, progress: bool = True, **kwargs: Any) -> ResNet:
    """ResNet-34, with the arguments of `resnet18`."""
    return _build("resnet34", BasicBlock, (3, 4, 6, 3), weights, progress, kwargs)


def resnet50(*, weights: PathLike | None = None, progress: bool = True, **kwargs: Any) -> ResNet:
    """ResNet-50, with the arguments of `resnet18`."""
    return _build("resnet50", Bottleneck, (3, 4, 6, 3), weights, progress, kwargs)


def _build(
    op: str, block: Any, layers: Sequence[int], weights: Any, progress: bool, options: Mapping[str, Any]
) -> ResNet:
    example = f'such as weights="timm/{op}.a1_in1k"'
    if unknown := sorted(set(options) - {"num_classes", "zero_init_residual", "norm_layer"}):
        advice = f"; name the weights, {example}" * (unknown[0] == "pretrained")
        raise TypeError(f"{op}: the argument {unknown[0]} is not supported{advice}")
    if weights is None:
        return ResNet(block, layers, **options)
    if not isinstance(weights, str | os.PathLike):
        raise TypeError(f"{op}: weights must be a path or a name on Hugging Face, {example}, got {type(weights)}")
    if not os.path.exists(path := os.path.expanduser(weights)):
        if not isinstance(weights, str) or not re.fullmatch(r"\w[\w.-]*/[\w.-]+(?<!\.safetensors)", weights):
            raise ValueError(f"{op}: {path} is neither a file nor a name on Hugging Face, {example}")
        path = download(op, weights, progress)
    state = load(path)
    with blaming(f"{op}: {weights}"):
        state = state.get("model", state) if isinstance(state, dict) else state  # a checkpoint of `kt.fit`
        if not isinstance(state, dict) or "fc.bias" not in state:
            raise ValueError("it holds no fc.bias, so these are not the weights of a ResNet under torchvision's keys")
        if options.get("num_classes", classes := len(state["fc.bias"])) != classes:
            raise ValueError(f"it has {classes} classes; leave num_classes out, and then replace the model's fc")
        model = ResNet(block, layers, **{**options, "num_classes": classes})
        counters = {name: x for name, x in model.named_buffers() if name.endswith(".num_batches_tracked")}
        model.load_state_dict(counters | state)  # older files lack those
    return model


def download(op: str, name: str, progress: bool) -> Any:
    hub, bars = require("huggingface_hub", "vision"), require("huggingface_hub.utils", "vision")
    silenced = not progress and not bars.are_progress_bars_disabled()
    with Finally(lambda: silenced and bars.enable_progress_bars()):
        if silenced:
            bars.disable_progress_bars()
        try:
            return hub.hf_hub_download(name, "model.safetensors")
        except Exception as error:
            error.add_note(f"{op}: {name} is no path here, and its model.safetensors could not be downloaded")
            raise
