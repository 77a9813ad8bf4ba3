"""Spectra, and what else goes through the Fourier transform. Frequencies and times are plain arrays."""

import functools
import warnings
from typing import Any

import numpy as np
import scipy.signal

from kaiten.core.array import asarray
from kaiten.guards.arguments import axis_of, choice, inexact, integer, number

from ...numpy_api.elementwise import squared_magnitude
from ...operators.dispatch import NoRuleError, implements
from ..stacks import padded
from .filters import EXTENSIONS
from .filters import detrend as without_trend


def _last(op: str, x: Any, axis: int) -> Any:
    x = inexact(x)
    return np.moveaxis(x, axis_of(op, axis, x.shape), -1)


def _with_mirror_images(count: int, size: int) -> Any:
    """How many frequencies each of the first `count` stands for, if the negative ones are left out."""
    return np.where(2 * np.arange(count) % size, 2, 1).astype(np.int8)


@implements(scipy.signal.hilbert)
def hilbert(x: Any, N: int | None = None, axis: int = -1) -> Any:
    if (x := _last("hilbert", x, axis)).dtype.kind == "c":
        raise ValueError(f"hilbert: x must be real, got {x.dtype}")
    size = integer("hilbert", "N", x.shape[-1] if N is None else N, 1)
    return np.moveaxis(np.fft.ifft(np.fft.rfft(x, size) * _with_mirror_images(size // 2 + 1, size), size), -1, axis)


@implements(scipy.signal.resample)
def resample(x: Any, num: int, t: Any = None, axis: int = 0, window: Any = None, domain: str = "time") -> Any:
    x, num = _last("resample", x, axis), integer("resample", "num", num, 1)
    is_time, length = choice("resample", "domain", domain, ("time", "freq")) == "time", x.shape[-1]
    spectrum = np.fft.fft(x) if is_time else x
    if callable(window):
        window = window(np.fft.fftfreq(length))
    elif window is not None and not hasattr(window, "shape"):
        window = np.fft.fftshift(scipy.signal.get_window(window, length))
    if window is not None:
        if window.shape != (length,):
            raise ValueError(f"resample: the window has shape {window.shape}, but there are {length} frequencies")
        spectrum = (spectrum * window).astype(spectrum.dtype)
    # These frequencies are kept. The highest of an even length is both positive and negative, and so may be split.
    half = min(num, length) // 2
    shares = np.where((2 * abs(np.arange(-half, half + 1)) == length), 0.5, 1) * (num / length)
    kept = spectrum[..., np.arange(-half, half + 1)] * shares.astype(np.finfo(x.dtype).dtype)
    y: Any = np.fft.ifft(padded(kept[..., half:], 0, num - half - 1) + padded(kept[..., :half], num - half, 0))
    y = np.moveaxis(y.real if is_time and x.dtype.kind != "c" else y, -1, axis)
    return y if t is None else (y, t[0] + (t[1] - t[0]) * (length / num) * np.arange(num))


@implements(scipy.signal.freqz)
def freqz(
    b: Any,
    a: Any = 1,
    worN: Any = 512,
    whole: bool = False,
    plot: Any = None,
    fs: float = 2 * np.pi,
    include_nyquist: bool = False,
) -> Any:
    if plot is not None:
        raise NoRuleError("kaiten has no derivative with `plot`")
    fs, (b, a) = number("freqz", "fs", fs), np.atleast_1d(inexact(b), inexact(a))
    real_dtype = np.finfo(np.result_type(b.dtype, a.dtype)).dtype
    if worN is None or isinstance(worN, int | np.integer):
        worN = scipy.signal.freqz(1, 1, worN, whole, fs=fs, include_nyquist=include_nyquist)[0]
    w = np.atleast_1d(worN)
    delay = np.exp(-2j * np.pi / fs * w).astype(np.promote_types(real_dtype, np.complex64))
    top, bottom = (functools.reduce(lambda total, c: total * delay + c, x[::-1], 0) for x in (b, a))
    return w.astype(real_dtype), top / bottom


class _Segments:
    """How signals of some `length` are cut into windows and transformed. `overlap` is the default, as a divisor."""

    def __init__(
        self, op: str, length: int, fs: Any, window: Any, nperseg: Any, noverlap: Any, nfft: Any, overlap: int = 2
    ) -> None:
        if isinstance(window, str | tuple):
            if (nperseg := integer(op, "nperseg", 256 if nperseg is None else int(nperseg), 1)) > length:
                warnings.warn(f"{op}: nperseg={nperseg} is cut to the signal's length, {length}", stacklevel=2)
            window = scipy.signal.get_window(window, min(nperseg, length))
        elif (window := inexact(window)).ndim != 1 or nperseg not in (None, len(window)) or len(window) > length:
            raise ValueError(
                f"{op}: a window of shape {window.shape} does not fit nperseg={nperseg} and {length} samples"
            )
        self.op, self.fs, self.window, self.width = op, number(op, "fs", fs), window, len(window)
        self.size = integer(op, "nfft", self.width if nfft is None else int(nfft), self.width)
        self.hop = self.width - (self.width // overlap if noverlap is None else int(noverlap))
        if self.hop < 1:
            raise ValueError(f"{op}: noverlap must be less than nperseg, which is {self.width}; got {noverlap}")

    def transform(self, x: Any, detrend: Any, is_onesided: bool, scaling: str) -> tuple[Any, Any, Any]:
        """The frequencies, the times, and the scaled spectra, whose last axes are time and frequency."""
        starts = np.arange(0, x.shape[-1] - self.width + 1, self.hop)
        pieces = x[..., starts[:, None] + np.arange(self.width)]
        pieces = detrend(pieces) if callable(detrend) else without_trend(pieces, type=detrend) if detrend else pieces
        is_density = choice(self.op, "scaling", scaling, ("density", "spectrum")) == "density"
        unit = np.sqrt(self.fs * (abs(self.window) ** 2).sum()) if is_density else abs(self.window.sum())
        spectra = (np.fft.rfft if is_onesided else np.fft.fft)(pieces * (self.window / unit).astype(x.dtype), self.size)
        frequencies = (np.fft.rfftfreq if is_onesided else np.fft.fftfreq)(self.size, 1 / self.fs)
        return frequencies, (starts + self.width / 2) / self.fs, spectra

    def folded(self, power: Any, is_onesided: bool) -> Any:
        return power * _with_mirror_images(power.shape[-1], self.size) if is_onesided else power


def _median(power: Any) -> Any:
    """Of the segments, and without its bias as an estimate of their mean."""
    if power.dtype.kind == "c":
        return _median(power.real) + 1j * _median(power.imag)
    evens = np.arange(2, power.shape[-2], 2)
    return np.median(power, -2) / float(1 + np.sum(1 / (evens + 1) - 1 / evens))


@implements(scipy.signal.csd)
def csd(
    x: Any,
    y: Any,
    fs: float = 1.0,
    window: Any = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    average: str = "mean",
) -> Any:
    signals = [_last("csd", each, axis) for each in ([x] if y is x else [x, y])]
    length = max(each.shape[-1] for each in signals)
    segments = _Segments("csd", length, fs, window, nperseg, noverlap, nfft)
    is_onesided = return_onesided and all(each.dtype.kind != "c" for each in signals)
    (frequencies, _, first), *others = (
        segments.transform(padded(each, 0, length - each.shape[-1]), detrend, is_onesided, scaling) for each in signals
    )
    power = segments.folded(first.conj() * others[0][2] if others else squared_magnitude(first), is_onesided)
    power = power.mean(-2) if choice("csd", "average", average, ("mean", "median")) == "mean" else _median(power)
    return frequencies, np.moveaxis(power, -1, axis)


@implements(scipy.signal.welch)
def welch(x: Any, *args: Any, **kwargs: Any) -> Any:
    return csd(x, x, *args, **kwargs)


@implements(scipy.signal.coherence)
def coherence(
    x: Any,
    y: Any,
    fs: float = 1.0,
    window: Any = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = "constant",
    axis: int = -1,
) -> Any:
    between = functools.partial(csd, fs=fs, window=window, nperseg=nperseg, noverlap=noverlap, nfft=nfft, axis=axis)
    (frequencies, cross), (_, first), (_, second) = (between(*p, detrend=detrend) for p in [(x, y), (x, x), (y, y)])
    return frequencies, squared_magnitude(cross) / first / second


@implements(scipy.signal.periodogram)
def periodogram(
    x: Any,
    fs: float = 1.0,
    window: Any = "boxcar",
    nfft: int | None = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
) -> Any:
    x = np.moveaxis(_last("periodogram", x, axis)[..., :nfft], -1, axis)
    window = "boxcar" if window is None else window
    return csd(x, x, fs, window, x.shape[axis], 0, nfft, detrend, return_onesided, scaling, axis)


def _is_onesided(op: str, x: Any, asked: bool) -> bool:
    if asked and x.dtype.kind == "c":
        warnings.warn(f"{op}: x is complex, so the spectrum has both sides", stacklevel=2)
    return asked and x.dtype.kind != "c"


@implements(scipy.signal.spectrogram)
def spectrogram(
    x: Any,
    fs: float = 1.0,
    window: Any = ("tukey", 0.25),
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    mode: str = "psd",
) -> Any:
    x = _last("spectrogram", x, axis)
    segments = _Segments("spectrogram", x.shape[-1], fs, window, nperseg, noverlap, nfft, overlap=8)
    is_onesided = _is_onesided("spectrogram", x, return_onesided)
    frequencies, times, y = segments.transform(x, detrend, is_onesided, scaling)
    if is_onesided:  # these are real, and a rounding error in the imaginary part would decide between -pi and pi
        y = np.where(_with_mirror_images(len(frequencies), segments.size) == 1, y.real, y)
    views: dict[str, Any] = dict(complex=asarray, magnitude=abs, angle=np.angle, phase=lambda y: np.unwrap(np.angle(y)))
    views["psd"] = lambda y: segments.folded(squared_magnitude(y), is_onesided)
    return frequencies, times, np.moveaxis(views[choice("spectrogram", "mode", mode, views)](y), -1, axis % x.ndim)


@implements(scipy.signal.stft)
def stft(
    x: Any,
    fs: float = 1.0,
    window: Any = "hann",
    nperseg: int | None = 256,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = False,
    return_onesided: bool = True,
    boundary: str | None = "zeros",
    padded: bool = True,
    axis: int = -1,
    scaling: str = "spectrum",
) -> Any:
    x, scaling = (
        _last("stft", x, axis),
        choice("stft", "scaling", scaling, ("spectrum", "psd")).replace("psd", "density"),
    )
    segments = _Segments("stft", x.shape[-1], fs, window, nperseg, noverlap, nfft)
    others, width = [(0, 0)] * (x.ndim - 1), segments.width
    if choice("stft", "boundary", boundary, (*EXTENSIONS, None)):
        x = np.pad(x, [*others, (width // 2,) * 2], **EXTENSIONS[str(boundary)])
    if padded:
        x = np.pad(x, [*others, (0, (width - x.shape[-1]) % segments.hop % width)])
    frequencies, times, y = segments.transform(x, detrend, _is_onesided("stft", x, return_onesided), scaling)
    return frequencies, times - bool(boundary) * width / 2 / segments.fs, np.moveaxis(y, -1, axis % x.ndim)
