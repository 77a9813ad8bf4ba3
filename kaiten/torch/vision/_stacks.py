"""AlexNet and the VGGs, which are plain stacks of layers. They come untrained."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any

from .. import nn
from .._tensor import lacks

_HOME = f"{__package__}.models"


class _Stack(nn.Module):
    features: Any
    avgpool: Any
    classifier: Any

    def forward(self, x: Any) -> Any:
        return self.classifier(self.avgpool(self.features(x)).flatten(1))


class AlexNet(_Stack):
    def __init__(self, num_classes: int = 1000, dropout: float = 0.5) -> None:
        super().__init__()
        self.features, self.avgpool = nn.Sequential(), nn.AdaptiveAvgPool2d((6, 6))
        self.classifier, before = nn.Sequential(), 3
        for i, (after, size) in enumerate([(64, 11), (192, 5), (384, 3), (256, 3), (256, 3)]):
            convolution = nn.Conv2d(before, before := after, size, 1 if i else 4, 2 if i < 2 else 1)
            self.features.extend([convolution, nn.ReLU(True), *[nn.MaxPool2d(3, 2)] * (i in (0, 1, 4))])
        for width in 256 * 6 * 6, 4096:
            self.classifier.extend([nn.Dropout(dropout), nn.Linear(width, 4096), nn.ReLU(True)])
        self.classifier.append(nn.Linear(4096, num_classes))


class VGG(_Stack):
    def __init__(self, features: Any, num_classes: int = 1000, init_weights: bool = True, dropout: float = 0.5) -> None:
        super().__init__()
        self.features, self.avgpool, self.classifier = features, nn.AdaptiveAvgPool2d((7, 7)), nn.Sequential()
        for width in 512 * 7 * 7, 4096:
            self.classifier.extend([nn.Linear(width, 4096), nn.ReLU(True), nn.Dropout(dropout)])
        self.classifier.append(nn.Linear(4096, num_classes))
        for layer in self.modules() if init_weights else ():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
            elif isinstance(layer, nn.Linear):
                nn.init.normal_(layer.weight, 0, 0.01)
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                nn.init.zeros_(layer.bias)


def make_layers(cfg: list[Any], batch_norm: bool = False) -> Any:
    """A number is a convolution of that width, and "M" a max pooling."""
    layers, before = nn.Sequential(), 3
    for width in cfg:
        if width == "M":
            layers.append(nn.MaxPool2d(2, 2))
        else:
            norm = [nn.BatchNorm2d(width)] if batch_norm else []
            layers.extend([nn.Conv2d(before, before := width, 3, padding=1), *norm, nn.ReLU(True)])
    return layers


def _offer(title: str, make: Callable[..., Any]) -> dict[str, Any]:
    def build(pretrained: bool = False, progress: bool = True, *, weights: Any = None, **kwargs: Any) -> Any:
        return lacks(f"trained weights for {title}; the ResNets have them") if weights or pretrained else make(**kwargs)

    build.__name__ = build.__qualname__ = title.lower()
    kinds = enum.Enum(f"{title}_Weights", dict(IMAGENET1K_V1=1, DEFAULT=1), module=_HOME)  # type: ignore[misc]
    return {build.__name__: build, kinds.__name__: kinds}


def _vgg(counts: tuple[int, ...], batch_norm: bool) -> Callable[..., VGG]:
    cfg = [each for count, width in zip(counts, (64, 128, 256, 512, 512)) for each in [*[width] * count, "M"]]
    return lambda **kwargs: VGG(make_layers(cfg, batch_norm), **kwargs)


STACKS: dict[str, Any] = dict(AlexNet=AlexNet, VGG=VGG) | _offer("AlexNet", AlexNet)
for _counts in (1, 1, 2, 2, 2), (2, 2, 2, 2, 2), (2, 2, 3, 3, 3), (2, 2, 4, 4, 4):
    for _suffix in "", "_BN":
        STACKS |= _offer(f"VGG{sum(_counts) + 3}{_suffix}", _vgg(_counts, bool(_suffix)))
