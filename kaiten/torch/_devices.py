"""Devices, of which only the CPU is there."""

from __future__ import annotations

from typing import Any, Self

_KINDS = "cpu", "cuda", "meta", "mps", "xla", "xpu"


class device:
    """Any device may be named. Putting a tensor on another than the CPU is an error."""

    def __init__(self, type: Any, index: int | None = None) -> None:
        kind, _, number = (f"cuda:{type}" if isinstance(type, int) else str(type)).partition(":")
        if kind not in _KINDS or not (number or "0").isdecimal():
            raise RuntimeError(f"device: needs one of {', '.join(_KINDS)}, perhaps with an index; got {type!r}")
        self.type, self.index = kind, int(number) if number else index

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        return f"device(type={self.type!r}{'' if self.index is None else f', index={self.index}'})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __enter__(self) -> Self:
        check_device(self)
        return self

    def __exit__(self, *_: object) -> None:
        pass


CPU = device("cpu")


def check_device(wanted: Any) -> None:
    if (
        wanted is not None
        and wanted != "cpu"
        and (wanted if isinstance(wanted, device) else device(wanted)).type != "cpu"
    ):
        raise RuntimeError(f"kaiten.torch has only the device 'cpu', and not '{device(wanted)}'")


class Named(str):
    """A layout or a memory format, which prints as PyTorch's does."""

    __slots__ = ()
    __repr__ = str.__str__


LAYOUTS = {
    name: Named(f"torch.{name}")
    for name in ("strided", "sparse_coo", "contiguous_format", "preserve_format", "channels_last", "channels_last_3d")
}


def check_layout(wanted: Any) -> None:
    if wanted not in (None, "torch.strided"):
        raise NotImplementedError(f"kaiten.torch has only the layout torch.strided, and not {wanted}")
