"""Kaiten's transforms as Modules, which they are in torchvision."""

from __future__ import annotations

from typing import Any

from ....vision import transforms as own
from ....vision.transforms.base import Transform, extent, place
from ..._tensor import unbox
from ...nn import Module
from . import functional


class _Mirrored(Module):
    """Its attributes are those of one of kaiten's transforms, which is made around them for each use."""

    _kind: Any

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        vars(self).update(vars(self._kind(*unbox(args), **unbox(kwargs))))

    def _inner(self) -> Any:
        inner = object.__new__(self._kind)
        inner.__dict__ = vars(self)
        return inner

    def forward(self, img: Any) -> Any:
        return functional.apply(self._inner(), img)

    def __repr__(self) -> str:
        return repr(self._inner())


TRANSFORMS: dict[str, Any] = {
    name: type(name, (_Mirrored,), dict(_kind=kind, __module__=__package__))
    for name in own.__all__
    if issubclass(kind := getattr(own, name), Transform)
}


def _window(img: Any, output_size: tuple[int, int]) -> tuple[int, ...]:
    return *place(extent(img), output_size), *output_size


TRANSFORMS["RandomCrop"].get_params = staticmethod(_window)
TRANSFORMS["RandomResizedCrop"].get_params = staticmethod(
    lambda img, scale, ratio: own.RandomResizedCrop(1, scale, ratio)._window(*extent(img))
)


class ToTensor(own.ToTensor):
    def __call__(self, pic: Any) -> Any:
        return functional.to_tensor(pic)


class PILToTensor(own.PILToTensor):
    def __call__(self, pic: Any) -> Any:
        return functional.pil_to_tensor(pic)


class ToPILImage(own.ToPILImage):
    def __call__(self, pic: Any) -> Any:
        return functional.to_pil_image(pic, self.mode)


class ToImage(Module):
    def forward(self, img: Any) -> Any:
        return functional.to_image(img)


class ToDtype(Module):
    def __init__(self, dtype: Any, scale: bool = False) -> None:
        super().__init__()
        self.dtype, self.scale = dtype, scale

    def forward(self, img: Any) -> Any:
        return functional.to_dtype(img, self.dtype, self.scale)


class ConvertImageDtype(ToDtype):
    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype, True)
