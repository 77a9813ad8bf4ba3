"""Linear filters. Each extends its input by the boundary's rule, and convolves that."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.ndimage

from kaiten.core.array import NdArray, asarray
from kaiten.guards.arguments import axes_of, axis_of, choice, integer, number

from ...operators.dispatch import NoRuleError, implements
from ..sliding import Convolution

# NumPy's names for the boundaries.
PADDINGS = dict(reflect="symmetric", mirror="reflect", nearest="edge", wrap="wrap", constant="constant")
PADDINGS |= {"grid-mirror": "symmetric", "grid-wrap": "wrap", "grid-constant": "constant"}


def in_output_dtype(image: Any, output: Any, *others: Any) -> Any:
    """The input, in the dtype of the result: its own or `output`, and complex if one of the `others` is."""
    if isinstance(output, NdArray | np.ndarray):
        raise NoRuleError("kaiten has no derivative with an array for `output`")
    x = asarray(image)
    if (dtype := np.dtype(x.dtype if output is None else output)).kind not in "fc":
        raise NoRuleError(f"the result would be rounded to {dtype}; pass output=float, or an input of floats")
    is_complex = any(map(np.iscomplexobj, (x, *others)))
    return x.astype(np.promote_types(dtype, np.complex64) if is_complex else dtype, copy=False)


def for_each_axis(op: str, name: str, value: Any, count: int) -> list[Any]:
    if isinstance(value, str) or not (isinstance(value, list | tuple) or np.ndim(value)):
        return [value] * count
    if len(value) != count:
        raise ValueError(f"{op}: {name} must be one value or {count} of them, got {len(value)}")
    return list(value)


def _filtered(op: str, x: Any, kernel: Any, axes: Sequence[int], mode: str, cval: Any, origin: Any) -> Any:
    """A convolution, or the correlation if the op's name says so."""
    padding, widths = PADDINGS[choice(op, "mode", mode, PADDINGS)], []
    if (kernel := asarray(kernel)).ndim != len(axes) or not kernel.size:
        raise ValueError(f"{op}: needs weights with {len(axes)} axes that are not empty, got shape {kernel.shape}")
    for length, shift in zip(kernel.shape, for_each_axis(op, "origin", origin, len(axes))):
        if not 0 <= (centre := length // 2 + integer(op, "origin", shift)) < length:
            raise ValueError(f"{op}: origin {shift} is outside weights of length {length}")
        widths.append((length - 1 - centre, centre))
    if not op.startswith("convolve"):
        kernel, widths = np.flip(kernel).conj(), [width[::-1] for width in widths]
    if not (x.size and axes):
        return x * kernel.sum().astype(x.dtype)
    last, options = range(-len(axes), 0), dict(constant_values=cval) if padding == "constant" else {}
    x = np.pad(np.moveaxis(x, axes, last), [(0, 0)] * (x.ndim - len(axes)) + widths, padding, **options)  # type: ignore[call-overload]
    y: Any = Convolution(len(axes), "valid")(x, kernel.astype(x.dtype, copy=False))
    return np.moveaxis(y, last, axes)


def _whole(
    op: str,
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    x = in_output_dtype(input, output, weights)
    if list(axes := axes_of(op, axes, x.shape)) != sorted(axes):
        raise NoRuleError(f"kaiten has no derivative with `axes` that do not rise, such as {axes}")
    return _filtered(op, x, weights, axes, mode, cval, origin)


def _along(
    op: str,
    input: Any,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Any:
    x = in_output_dtype(input, output, weights)
    return _filtered(op, x, weights, [axis_of(op, axis, x.shape)], mode, cval, origin)


implements(scipy.ndimage.convolve)(functools.partial(_whole, "convolve"))
implements(scipy.ndimage.correlate)(functools.partial(_whole, "correlate"))
convolve1d = implements(scipy.ndimage.convolve1d)(functools.partial(_along, "convolve1d"))
correlate1d = implements(scipy.ndimage.correlate1d)(functools.partial(_along, "correlate1d"))


def _axes_with(op: str, x: Any, axes: Any, **settings: Any) -> list[Any]:
    """Each axis, with its share of the `settings`."""
    axes = axes_of(op, axes, x.shape)
    return list(zip(axes, *[for_each_axis(op, name, value, len(axes)) for name, value in settings.items()]))


@implements(scipy.ndimage.gaussian_filter1d)
def gaussian_filter1d(
    input: Any,
    sigma: Any,
    axis: int = -1,
    order: int = 0,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | None = None,
) -> Any:
    """The radius that `truncate` gives is a step function of sigma. Between its steps, the derivative is exact."""
    op, sigma = "gaussian_filter1d", sigma if isinstance(sigma, NdArray) else np.float64(sigma)
    if radius is None:
        radius = int(number(op, "truncate", truncate) * sigma.item() + 0.5)
    places = np.arange(-integer(op, "radius", radius, 0), radius + 1) / sigma
    bell = np.exp(-(places**2) / 2)
    earlier, weights = 0, bell / bell.sum()
    for n in range(integer(op, "order", order, 0)):  # Hermite's recurrence gives the bell's derivatives
        earlier, weights = weights, -(places * weights + n * earlier / sigma) / sigma
    return convolve1d(input, weights, axis, output, mode, cval)


@implements(scipy.ndimage.gaussian_filter)
def gaussian_filter(
    input: Any,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    *,
    radius: Any = None,
    axes: Any = None,
) -> Any:
    x = in_output_dtype(input, output).copy()
    for axis, s, n, m, r in _axes_with("gaussian_filter", x, axes, sigma=sigma, order=order, mode=mode, radius=radius):
        if s > 1e-15:
            x = gaussian_filter1d(x, s, axis, n, None, m, cval, truncate, radius=r)
    return x


def _gaussian_slopes(order: int, x: Any, sigma: Any, mode: Any, cval: Any, axes: Any, options: Any) -> list[Any]:
    """The derivative of that `order` along each axis. Each has its axis's mode on all of them."""
    axes = axes_of("gaussian_filter", axes, x.shape)
    return [
        gaussian_filter(x, sigma, [order * (k == axis) for k in axes], None, m, cval, axes=axes, **options)
        for axis, m in _axes_with("gaussian_filter", x, axes, mode=mode)
    ]


@implements(scipy.ndimage.gaussian_laplace)
def gaussian_laplace(
    input: Any,
    sigma: Any,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    *,
    axes: Any = None,
    **kwargs: Any,
) -> Any:
    x = in_output_dtype(input, output)
    return functools.reduce(np.add, _gaussian_slopes(2, x, sigma, mode, cval, axes, kwargs) or [x.copy()])


@implements(scipy.ndimage.gaussian_gradient_magnitude)
def gaussian_gradient_magnitude(
    input: Any,
    sigma: Any,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    *,
    axes: Any = None,
    **kwargs: Any,
) -> Any:
    if (x := in_output_dtype(input, output)).dtype.kind == "c":
        raise NoRuleError("kaiten has no derivative for a complex input")
    slopes = _gaussian_slopes(1, x, sigma, mode, cval, axes, kwargs)
    return np.linalg.norm(np.stack(slopes), axis=0) if slopes else x.copy()


@implements(scipy.ndimage.uniform_filter1d)
def uniform_filter1d(
    input: Any, size: int, axis: int = -1, output: Any = None, mode: str = "reflect", cval: Any = 0.0, origin: int = 0
) -> Any:
    size = integer("uniform_filter1d", "size", size, 1)
    return correlate1d(input, np.full(size, 1 / size), axis, output, mode, cval, origin)


@implements(scipy.ndimage.uniform_filter)
def uniform_filter(
    input: Any,
    size: Any = 3,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    x = in_output_dtype(input, output).copy()
    for axis, n, m, shift in _axes_with("uniform_filter", x, axes, size=size, mode=mode, origin=origin):
        x = uniform_filter1d(x, int(n), axis, None, m, cval, shift) if n > 1 else x
    return x


@implements(scipy.ndimage.laplace)
def laplace(input: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, *, axes: Any = None) -> Any:
    x = in_output_dtype(input, output)
    terms = [correlate1d(x, [1, -2, 1], axis, None, m, cval) for axis, m in _axes_with("laplace", x, axes, mode=mode)]
    return functools.reduce(np.add, terms or [x.copy()])


def _edges(op: str, input: Any, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0) -> Any:
    """A difference along `axis`, and then a smoothing along each of the others."""
    x = in_output_dtype(input, output)
    axis, smoothing = axis_of(op, axis, x.shape), [1, 2 if op == "sobel" else 1, 1]
    for k, m in sorted(_axes_with(op, x, None, mode=mode), key=lambda pair: pair[0] != axis):
        x = correlate1d(x, [-1, 0, 1] if k == axis else smoothing, k, None, m, cval)
    return x


implements(scipy.ndimage.sobel)(functools.partial(_edges, "sobel"))
implements(scipy.ndimage.prewitt)(functools.partial(_edges, "prewitt"))
