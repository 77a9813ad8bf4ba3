"""The rows for `scipy.signal` and `scipy.ndimage`."""

import numpy as np

from tests.functions.table import NAMES, rows, z

NAMES["sections"] = lambda a: np.concatenate([a[:, :3], np.ones((len(a), 1), a.dtype), a[:, 3:] / 4], 1)
POLES = np.array([2.0, -0.6, 0.3])


def signal(expressions, *inputs):
    rows(expressions.replace("$", "sp.signal."), *inputs)


def ndimage(expressions, *inputs):
    rows(expressions.replace("$", "sp.ndimage."), *inputs)


signal("$convolve(a, b); $correlate(b, a, 'same'); $oaconvolve(b, a, 'valid')", z(4), z(2))
signal(
    """$convolve(a, b, 'valid', 'fft'); $fftconvolve(a, b[:1], 'same', axes=1); $convolve2d(a, b, 'same', 'symm');
    $correlate2d(a, b, 'full', 'wrap')""",
    (3, 3),
    (2, 2),
)
signal("$lfilter(b, a, c, 0, d)", POLES, (2,), (4, 2), (2, 2))
signal("$lfilter(b, a, c, zi=d)", POLES[:2] + 0.2j, z(4), z(2), z(3))
signal("$filtfilt(b, a, c, padlen=2); $lfilter(b, 2, c).astype(c.dtype)", POLES, (2,), (4,))
signal("$lfilter_zi(b, a); $freqz(b, a, 3)[1]", POLES, (2,))
signal("$sosfilt(sections(a), b); $sosfilt_zi(sections(a)); $sosfiltfilt(sections(a[:1]), b, padlen=1)", (2, 5), (3,))
signal(
    """$detrend(a, bp=3); $savgol_filter(a, 5, 2, 1); $hilbert(a); $resample(a, 4); $periodogram(a)[1];
    $welch(a, nperseg=4)[1]; $spectrogram(a, nperseg=3)[2]; $stft(a, nperseg=4)[2]""",
    (6,),
)
signal("$csd(a, b, nperseg=4)[1]; $coherence(a, b, nperseg=3)[1]", (6,), (6,))

ndimage("$convolve(a, b); $correlate(a, b, mode='constant', cval=1.0, origin=(-1, 0))", (2, 3), (2, 2))
ndimage("$convolve1d(a, b, 0, mode='wrap'); $correlate1d(a, b, mode='mirror')", z(2, 2), z(3))
ndimage(
    """$gaussian_filter(a, 0.8); $gaussian_filter1d(a, 1, order=1); $gaussian_laplace(a, 0.5); $uniform_filter(a, 2);
    $gaussian_gradient_magnitude(a, 0.5); $uniform_filter1d(a, 3, mode='nearest'); $laplace(a); $sobel(a);
    $prewitt(a, 0); $spline_filter(a); $zoom(a, 1.5, mode='nearest')""",
    (2, 3),
)
ndimage("$gaussian_filter1d(a, b, order=2, radius=3)", (4,), 0.9)
ndimage("$spline_filter1d(np.tile(a, 25))", (2,))
ndimage(
    "$map_coordinates(a, b); $map_coordinates(a, b, order=1, mode='reflect'); $shift(a, b[:, 0], order=2, mode='wrap')",
    (3, 3),
    np.array([[0.3, 1.35, -0.7], [1.2, 0.6, 0.4]]),
)
ndimage("$affine_transform(a, b, 0.3, mode='grid-constant')", (2, 2), np.array([[0.9, 0.2], [-0.1, 1.1]]))
ndimage("$rotate(a, b, reshape=False, mode='mirror')", (2, 3), 20.0)
