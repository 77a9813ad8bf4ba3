"""`torch.fft`, and `torch.stft` with its inverse."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.array import asarray
from ..support.types import Value
from ._dtypes import as_float, default_float
from ._pointwise import view_as_real
from ._tables import FUNCTIONS, mirror, missing, offer
from ._tensor import box

__all__ = ["fftfreq", "rfftfreq"]
__getattr__: Any = missing(__name__)

_OPPOSITES: Any = {None: "forward", "backward": "forward", "forward": "backward"}


def _give(name: str, function: Callable[..., Any]) -> None:
    globals()[name] = mirror(function, name)
    globals()[name].__module__ = __name__
    __all__.append(name)


def _transforms(name: str, whole: Callable[..., Any]) -> None:
    """Along one axis, two, or any number."""

    def several(input: Value, s: Any = None, dim: Any = None, norm: str | None = None) -> Any:
        x = as_float(input)
        dims = range(-(x.ndim if s is None else len(s)), 0) if dim is None else [dim] if isinstance(dim, int) else dim
        if len({axis % max(x.ndim, 1) for axis in dims}) < max(len(dims), 1):
            raise ValueError(f"{name}: needs one or more different axes, got {dim} for shape {x.shape}")
        return whole(x, s, tuple(dims), norm)

    _give(name, lambda input, n=None, dim=-1, norm=None: several(input, None if n is None else [n], dim, norm))
    _give(f"{name}2", lambda input, s=None, dim=(-2, -1), norm=None: several(input, s, dim, norm))
    _give(f"{name}n", several)


for _name in "fft", "ifft", "rfft", "irfft":
    _transforms(_name, getattr(np.fft, f"{_name}n"))
_transforms("hfft", lambda x, s, axes, norm: np.fft.irfftn(x.conj(), s, axes, _OPPOSITES.get(norm, norm)))
_transforms("ihfft", lambda x, s, axes, norm: np.fft.rfftn(x, s, axes, _OPPOSITES.get(norm, norm)).conj())
_give("fftshift", lambda input, dim=None: np.fft.fftshift(input, dim) if input.ndim else input.copy())
_give("ifftshift", lambda input, dim=None: np.fft.ifftshift(input, dim) if input.ndim else input.copy())


def fftfreq(n: int, d: float = 1.0, *, dtype: Any = None, **options: Any) -> Any:
    return FUNCTIONS["tensor"](np.fft.fftfreq(n, float(d)), dtype=dtype or box(default_float()), **options)


def rfftfreq(n: int, d: float = 1.0, *, dtype: Any = None, **options: Any) -> Any:
    return FUNCTIONS["tensor"](np.fft.rfftfreq(n, float(d)), dtype=dtype or box(default_float()), **options)


def _framing(name: str, n_fft: int, hop: int | None, length: int | None, window: Value, dtype: Any) -> tuple[int, Any]:
    """The step between frames, and the window in the middle of one."""
    hop, length = n_fft // 4 if hop is None else hop, n_fft if length is None else length
    window = np.ones(length, np.finfo(dtype).dtype) if window is None else window
    if hop < 1 or not 0 < length <= n_fft or window.shape != (length,):
        raise ValueError(
            f"{name}: needs hop_length > 0 and a window of win_length <= n_fft numbers; got {hop}, {window.shape}, "
            f"{length} and {n_fft}"
        )
    return hop, np.pad(window, ((n_fft - length) // 2, (n_fft - length + 1) // 2))


@offer()
def _stft(
    input: Value,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Value = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
) -> Any:
    hop, window = _framing("stft", n_fft, hop_length, win_length, window, input.dtype)
    is_complex = "c" in (input.dtype.kind, window.dtype.kind)
    if return_complex is None and not is_complex:
        raise RuntimeError("stft: a real input needs return_complex=True or False")
    if center:
        mode: Any = dict(replicate="edge", circular="wrap").get(pad_mode, pad_mode)
        input = np.pad(input, [(0, 0)] * (input.ndim - 1) + [(n_fft // 2,) * 2], mode)
    frames = np.lib.stride_tricks.sliding_window_view(input, n_fft, -1)[..., ::hop, :] * window
    transform = np.fft.rfft if onesided or (onesided is None and not is_complex) else np.fft.fft
    y = transform(frames, norm="ortho" if normalized else None).mT
    return view_as_real(y) if return_complex is False else y


@offer()
def _istft(
    input: Value,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Value = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Any:
    hop, window = _framing("istft", n_fft, hop_length, win_length, window, input.dtype)
    onesided = input.shape[-2] != n_fft if onesided is None else onesided
    if (
        input.dtype.kind != "c"
        or input.shape[-2] != (n_fft // 2 + 1 if onesided else n_fft)
        or onesided & return_complex
    ):
        raise ValueError(f"istft: {input.dtype} of shape {input.shape} is not such a transform with n_fft={n_fft}")
    transform = np.fft.ifft if return_complex else np.fft.irfft
    frames = transform(input.mT, n_fft, norm="ortho" if normalized else None) * window
    places = hop * np.arange(input.shape[-1])[:, None] + np.arange(n_fft)
    start, size = n_fft // 2 * center, places.max() + 1

    def overlapped(parts: Value) -> Any:
        total = np.zeros_like(asarray(parts), shape=(*parts.shape[:-2], size))
        np.add.at(total, (..., places), parts)  # type: ignore[arg-type]
        return total[..., start : size - start if length is None else start + length]

    envelope = overlapped(np.broadcast_to(window * window, places.shape))
    if (abs(envelope) < 1e-11).any():
        raise RuntimeError("istft: the overlapping windows add up to 0 somewhere, so the signal is lost there")
    y = overlapped(frames) / envelope
    return y if length is None else np.pad(y, [(0, 0)] * (y.ndim - 1) + [(0, length - y.shape[-1])])
