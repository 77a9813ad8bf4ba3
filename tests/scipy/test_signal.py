"""`scipy.signal`: its options, long signals, and what is refused."""
# ruff: noqa: B023  (each lambda is called before its loop goes on)

import numpy as np
import pytest
import scipy.signal

import kaiten as kt
from kaiten.scipy import signal
from tests.functions.table import z
from tests.helpers import close, normal, tracked
from tests.scipy.agreement import agrees, combinations

both_kinds = pytest.mark.parametrize("draw", [normal, z])
MODES = ["full", "same", "valid"]


@both_kinds
@pytest.mark.parametrize("shapes", [((5,), (2,)), ((2,), (5,)), ((4, 5), (3, 2)), ((2, 3), (4, 4)), ((3, 4), (1, 4))])
def test_convolutions(draw, shapes):
    a, b = draw(*shapes[0]), draw(*shapes[1], seed=1)
    for mode in MODES:
        for f in signal.convolve, signal.correlate, signal.fftconvolve, signal.oaconvolve:
            agrees(lambda a, b: f(a, b, mode), a, b)
        for boundary in ["fill", "wrap", "symm"] if a.ndim == 2 else []:
            agrees(lambda a, b: signal.convolve2d(a, b, mode, boundary), a, b)
            agrees(lambda a, b: signal.correlate2d(a, b, mode, boundary), a.real, b.real)
    if a.ndim == 2:
        agrees(lambda a, b, c: signal.convolve2d(a, b, fillvalue=c), a, b, np.float64(0.5))


def test_convolve_takes_the_axes_that_autograd_does():
    a, b = normal(3, 2, 5), normal(4, 3, 2)
    expected = [[sum(np.convolve(a[k, i], b[j, k], "valid") for k in range(3)) for j in range(4)] for i in range(2)]

    def f(a, b):
        return signal.convolve(a, b, mode="valid", axes=([2], [2]), dot_axes=([0], [1]))

    close(f(a, b), expected)
    agrees(f, a, b)


@both_kinds
def test_lfilter_with_every_balance_of_lengths(draw):
    for lengths in combinations(b=[1, 2, 4], a=[1, 2, 4], x=[1, 2, 7]):
        b, a, x = (draw(n, seed=i) for i, n in enumerate(lengths.values()))
        a[0] = 4
        agrees(signal.lfilter, b, a, x)
        if states := max(len(a), len(b)) - 1:
            agrees(lambda b, a, x, zi: signal.lfilter(b, a, x, zi=zi), b, a, x, draw(states))


def test_filters_both_ways():
    (b, a), sos, x = scipy.signal.butter(3, 0.3), scipy.signal.butter(3, 0.3, output="sos"), normal(20, 2)
    for padtype in "odd", "even", "constant", None:
        agrees(lambda b, a, x: signal.filtfilt(b, a, x, 0, padtype), b, a, x)
        agrees(lambda x: signal.sosfiltfilt(sos, x, 0, padtype), x)
    for options in combinations(mode=["interp", "mirror", "nearest", "wrap", "constant"], window_length=[4, 5]):
        agrees(lambda x: signal.savgol_filter(x, polyorder=2, deriv=1, delta=0.5, axis=0, **options), x)


def test_a_long_signal():
    agrees(signal.lfilter, *scipy.signal.butter(2, 0.3), normal(200_000))
    agrees(signal.convolve, normal(100_000), normal(50_000), tolerance=1e-8)


@both_kinds
def test_spectra(draw):
    x, y, sides = draw(23, 2), draw(19, 2), dict(return_onesided=draw is normal, axis=0)
    for options in combinations(nperseg=[7, 8], nfft=[None, 11], detrend=[False, "linear"]):
        options |= sides | dict(fs=3.0)
        agrees(lambda x: signal.welch(x, average="median", scaling="spectrum", **options), x)
        agrees(lambda x, y: signal.csd(x, y, noverlap=2, **options), x, y)
        agrees(lambda x: signal.stft(x, boundary="even", scaling="psd", **options), x)
        agrees(lambda x: signal.spectrogram(x, mode="complex", **options), x)
    agrees(lambda x, window: signal.welch(x, window=window, **sides), x, 2 + normal(6) / 2)
    for nfft in None, 10, 30:
        agrees(lambda x: signal.periodogram(x, nfft=nfft, **sides), x)
    for options in combinations(length=[6, 7], num=[1, 4, 5, 6, 7, 10], window=[None, "hann"]):
        agrees(lambda x: signal.resample(x, options["num"], window=options["window"]), draw(options["length"]))


def test_a_filter_design_has_a_gradient_in_the_frequencies_too():
    agrees(signal.freqz, normal(3), np.array([1, 0.3]), np.array([0.1, 2.0]))


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda x: signal.welch(x, x[0] ** 2, nperseg=4), TypeError, "fs"),
        (lambda x: signal.savgol_filter(x, 3, 1, delta=x[0]), TypeError, "`delta`"),
        (lambda x: signal.filtfilt([1, 1], 1, x, method="gust"), TypeError, "gust"),
        (lambda x: signal.butter(2, x[0] ** 2 / 99), TypeError, "drop the gradient"),
        (lambda x: signal.lfilter(1, [0, 1], x), ValueError, r"a\[0\]"),
        (lambda x: signal.lfilter([1, 1], 1, x, zi=x), ValueError, "zi"),
        (lambda x: signal.sosfilt(x[:6], x), ValueError, "ones"),
        (lambda x: signal.convolve(x, x[None]), ValueError, r"\(8,\) and \(1, 8\)"),
    ],
)
def test_refusals(f, error, message):
    with pytest.raises(error, match=message):
        f(tracked(normal(8)))


def test_many_signals_go_through_one_filter_under_vmap():
    xs, a = normal(3, 9), np.array([1, -0.5])
    slopes = kt.vmap(kt.grad(lambda x: signal.lfilter([1], a, x)[-1]))(xs)
    close(slopes, np.tile(0.5 ** np.arange(9)[::-1], (3, 1)))
