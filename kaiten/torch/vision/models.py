"""The ResNets, of the mirror's own layers, so that a program can cut them up and build on their blocks."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any

from ...vision.resnets import download
from .. import nn
from .._files import load
from .._paths import alias, missing
from .._tensor import lacks
from . import transforms
from ._stacks import STACKS, make_layers


def conv3x3(in_planes: int, out_planes: int, stride: int = 1, groups: int = 1, dilation: int = 1) -> Any:
    return nn.Conv2d(in_planes, out_planes, 3, stride, dilation, dilation, groups, bias=False)


def conv1x1(in_planes: int, out_planes: int, stride: int = 1) -> Any:
    return nn.Conv2d(in_planes, out_planes, 1, stride, bias=False)


class _Block(nn.Module):
    """Convolutions `conv1`, `conv2`..., each with its norm `bn1`, `bn2`..., whose result is added to their input."""

    expansion: int
    _depth: int

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: Any = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: Any = None,
    ) -> None:
        super().__init__()
        if self._depth == 3:
            width = planes * base_width // 64 * groups
            middle = conv3x3(width, width, stride, groups, dilation)
            layers = [conv1x1(inplanes, width), middle, conv1x1(width, planes * self.expansion)]
        elif (groups, base_width, dilation) == (1, 64, 1):
            layers = [conv3x3(inplanes, planes, stride), conv3x3(planes, planes)]
        else:
            raise ValueError("BasicBlock: only a Bottleneck takes groups, another base_width or a dilation")
        for i, layer in enumerate(layers, 1):
            self.add_module(f"conv{i}", layer)
            self.add_module(f"bn{i}", (norm_layer or nn.BatchNorm2d)(layer.out_channels))
            if i == (3 if self._depth == 3 else 1):  # its place among torchvision's children
                self.relu = nn.ReLU(inplace=True)
        self.downsample, self.stride = downsample, stride

    def forward(self, x: Any) -> Any:
        y = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        if self._depth == 3:
            y = self.bn3(self.conv3(self.relu(y)))
        return self.relu(y + (x if self.downsample is None else self.downsample(x)))


class BasicBlock(_Block):
    expansion, _depth = 1, 2


class Bottleneck(_Block):
    expansion, _depth = 4, 3


class ResNet(nn.Module):
    def __init__(
        self,
        block: Any,
        layers: Sequence[int],
        num_classes: int = 1000,
        zero_init_residual: bool = False,
        groups: int = 1,
        width_per_group: int = 64,
        replace_stride_with_dilation: Sequence[bool] | None = None,
        norm_layer: Any = None,
    ) -> None:
        super().__init__()
        self._norm_layer, self.groups, self.base_width = norm_layer or nn.BatchNorm2d, groups, width_per_group
        self.inplanes, self.dilation = 64, 1
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), self._norm_layer(64)
        self.relu, self.maxpool = nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
        dilated = [False, *(replace_stride_with_dilation or [False] * 3)]
        for i, (count, dilate) in enumerate(zip(layers, dilated, strict=True)):
            self.add_module(f"layer{i + 1}", self._make_layer(block, 64 << i, count, 2 if i else 1, dilate))
        self.avgpool, self.fc = nn.AdaptiveAvgPool2d((1, 1)), nn.Linear(512 * block.expansion, num_classes)
        for each in self.modules():
            if isinstance(each, nn.Conv2d):
                nn.init.kaiming_normal_(each.weight, mode="fan_out", nonlinearity="relu")
            elif zero_init_residual and isinstance(each, _Block):
                nn.init.zeros_(getattr(each, f"bn{each._depth}").weight)

    def _make_layer(self, block: Any, planes: int, blocks: int, stride: int = 1, dilate: bool = False) -> Any:
        before, after, norm, first_dilation = self.inplanes, planes * block.expansion, self._norm_layer, self.dilation
        if dilate:
            self.dilation, stride = self.dilation * stride, 1
        shortcut = (
            None if (before, stride) == (after, 1) else nn.Sequential(conv1x1(before, after, stride), norm(after))
        )
        self.inplanes, widths = after, (self.groups, self.base_width)
        first = block(before, planes, stride, shortcut, *widths, first_dilation, norm)
        return nn.Sequential(
            first, *[block(after, planes, 1, None, *widths, self.dilation, norm) for _ in range(1, blocks)]
        )

    def _forward_impl(self, x: Any) -> Any:
        for name in "conv1", "bn1", "relu", "maxpool", "layer1", "layer2", "layer3", "layer4", "avgpool":
            x = getattr(self, name)(x)
        return self.fc(x.flatten(1))

    def forward(self, x: Any) -> Any:
        return self._forward_impl(x)


class _Weights(enum.Enum):
    """Each value is the name on Hugging Face under which timm publishes these weights of torchvision's."""

    def transforms(self) -> Any:
        side = 232 if self.name.endswith("V2") else 256
        steps = [transforms.Resize(side), transforms.CenterCrop(224), transforms.functional.to_image]
        scaling = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
        return transforms.Compose([*steps, transforms.functional.convert_image_dtype, scaling])

    def get_state_dict(self, progress: bool = True) -> Any:
        return load(download(type(self).__name__, self.value, progress))

    @property
    def meta(self) -> Any:
        lacks("the `meta` of weights, such as the names of ImageNet's classes")


def _offer(depth: int, block: Any, layers: Sequence[int]) -> dict[str, Any]:
    name, versions = f"resnet{depth}", ["tv", "tv2"] if block is Bottleneck else ["tv"]
    named = {f"IMAGENET1K_V{i}": f"timm/{name}.{version}_in1k" for i, version in enumerate(versions, 1)}
    kinds: Any = _Weights(f"ResNet{depth}_Weights", named | {"DEFAULT": [*named.values()][-1]}, module=__name__)  # type: ignore[call-arg]

    def build(pretrained: bool = False, progress: bool = True, *, weights: Any = None, **kwargs: Any) -> ResNet:
        weights = weights or pretrained
        if not weights:
            return ResNet(block, layers, **kwargs)
        key = "IMAGENET1K_V1" if weights is True else weights.rpartition(".")[2] if isinstance(weights, str) else None
        if not isinstance(weights := kinds[key] if key else weights, kinds):
            raise TypeError(f"{name}: weights must be one of {kinds.__name__}, got {weights!r}")
        if kwargs.get("num_classes", 1000) != 1000:
            raise ValueError(f"{name}: the weights have 1000 classes; leave num_classes out, and then replace fc")
        model = ResNet(block, layers, **kwargs)
        model.load_state_dict(weights.get_state_dict(progress))
        return model

    build.__name__ = build.__qualname__ = name
    return {name: build, kinds.__name__: kinds}


_MODELS = _offer(18, BasicBlock, (2, 2, 2, 2)) | _offer(34, BasicBlock, (3, 4, 6, 3))
_MODELS |= _offer(50, Bottleneck, (3, 4, 6, 3)) | _offer(101, Bottleneck, (3, 4, 23, 3))
_MODELS |= _offer(152, Bottleneck, (3, 8, 36, 3)) | STACKS
globals().update(_MODELS)

__all__ = ["ResNet", *_MODELS]
__getattr__ = missing(__name__)
__path__: list[str] = []  # so that the paths below can be imported
alias("vision.models.resnet vision.models.alexnet", __name__)
alias("vision.models.vgg", __name__, make_layers=make_layers)
