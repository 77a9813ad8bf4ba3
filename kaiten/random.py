"""Random arrays from kaiten's generator, named and called as the methods of a NumPy `Generator` are.

`kt.seed` makes them repeatable. A compiled function draws afresh at each call, and `kt.vmap` follows its `randomness`.
Floats are float64, unless `dtype` or the parameters are float32. A continuous draw is a function of its parameters and
of noise that does not depend on them, so a gradient passes through it. A discrete one refuses a tracked parameter.

>>> kt.seed(0)
>>> scale = kt.array(2.0, requires_grad=True)
>>> x = kt.random.normal(0, scale)
>>> x.backward()
>>> print(x.data.round(4), scale.grad.round(4))
0.2515 0.1257
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from .core.array import NdArray, asarray, wrap
from .core.peeking import constant
from .core.random import draw
from .core.recording import is_grad_enabled
from .functions import log_softmax
from .functions.densities import refuse
from .functions.quantiles import Quantile
from .guards.arguments import axis_of, integer, real
from .support.types import ArrayLike, Plain, Shape

# mypy: disable-error-code="no-any-return"
__all__ = [
    "beta",
    "binomial",
    "chisquare",
    "choice",
    "dirichlet",
    "exponential",
    "gamma",
    "gumbel",
    "integers",
    "laplace",
    "logistic",
    "lognormal",
    "multinomial",
    "multivariate_normal",
    "normal",
    "permutation",
    "poisson",
    "random",
    "shuffle",
    "standard_normal",
    "standard_t",
    "uniform",
]

Size: TypeAlias = int | Sequence[int] | None
Floats: TypeAlias = "DTypeLike | None"


def random(size: Size = None, dtype: Floats = None) -> NdArray:
    """Uniform in [0, 1)."""
    return _noise("random", *_floats("random", size, dtype))


def uniform(low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None, dtype: Floats = None) -> NdArray:
    """Uniform in [low, high)."""
    shape, dtype, low, high = _floats("uniform", size, dtype, low, high)
    _not_negative("uniform", "high - low", width := high - low)
    return low + width * _noise("random", shape, dtype)


def standard_normal(size: Size = None, dtype: Floats = None) -> NdArray:
    """Normal, with mean 0 and variance 1."""
    return _noise("standard_normal", *_floats("standard_normal", size, dtype))


def normal(loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None, dtype: Floats = None) -> NdArray:
    """Normal, with mean `loc` and standard deviation `scale`."""
    return _shifted("normal", "standard_normal", loc, scale, size, dtype)


def lognormal(mean: ArrayLike = 0.0, sigma: ArrayLike = 1.0, size: Size = None, dtype: Floats = None) -> NdArray:
    """The exponential of `normal(mean, sigma)`."""
    return np.exp(_shifted("lognormal", "standard_normal", mean, sigma, size, dtype))  # type: ignore[return-value]


def exponential(scale: ArrayLike = 1.0, size: Size = None, dtype: Floats = None) -> NdArray:
    """Exponential, with mean `scale`."""
    return _shifted("exponential", "standard_exponential", 0, scale, size, dtype)


def laplace(loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None, dtype: Floats = None) -> NdArray:
    """With a density that falls as `exp(-|x - loc| / scale)`."""
    return _shifted("laplace", "laplace", loc, scale, size, dtype)


def logistic(loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None, dtype: Floats = None) -> NdArray:
    """With the cdf `sigmoid((x - loc) / scale)`."""
    return _shifted("logistic", "logistic", loc, scale, size, dtype)


def gumbel(loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None, dtype: Floats = None) -> NdArray:
    """With the cdf `exp(-exp(-(x - loc) / scale))`."""
    return _shifted("gumbel", "gumbel", loc, scale, size, dtype)


def gamma(shape: ArrayLike, scale: ArrayLike = 1.0, size: Size = None, dtype: Floats = None) -> NdArray:
    """With a density that goes as `x ** (shape - 1) * exp(-x / scale)`. The gradient in `shape` needs SciPy."""
    size, dtype, shape, scale = _floats("gamma", size, dtype, shape, scale)
    _not_negative("gamma", "shape", shape)
    _not_negative("gamma", "scale", scale)
    return scale * _standard_gamma(size, dtype, shape)


def chisquare(df: ArrayLike, size: Size = None, dtype: Floats = None) -> NdArray:
    """The sum of the squares of `df` standard normals, which is `gamma(df / 2, 2)`."""
    shape, dtype, df = _floats("chisquare", size, dtype, df)
    return 2 * _standard_gamma(shape, dtype, _positive("chisquare", "df", df) / 2)


def standard_t(df: ArrayLike, size: Size = None, dtype: Floats = None) -> NdArray:
    """Student's t, with `df` degrees of freedom."""
    shape, dtype, df = _floats("standard_t", size, dtype, df)
    half = _positive("standard_t", "df", df) / 2
    return _noise("standard_normal", shape, dtype) * (half / _standard_gamma(shape, dtype, half)) ** 0.5


def beta(a: ArrayLike, b: ArrayLike, size: Size = None, dtype: Floats = None) -> NdArray:
    """With a density that goes as `x ** (a - 1) * (1 - x) ** (b - 1)`. Its gradients need SciPy."""
    shape, dtype, a, b = _floats("beta", size, dtype, a, b)
    drawn = _noise("beta", shape, dtype, _positive("beta", "a", a), _positive("beta", "b", b))
    return Quantile("beta")(drawn, a, b)


def dirichlet(alpha: ArrayLike, size: Size = None, dtype: Floats = None) -> NdArray:
    """Vectors that sum to 1, along a new last axis. `alpha` may be a stack of vectors. Its gradient needs SciPy."""
    _, dtype, alpha = _floats("dirichlet", None, dtype, _vectors("dirichlet", "alpha", alpha))
    shape = *_shape("dirichlet", size, alpha.shape[:-1]), alpha.shape[-1]
    _positive("dirichlet", "alpha", alpha)
    # The logarithms of gamma(alpha) draws. For a small alpha the draws themselves could all underflow to 0.
    logs = np.log(_standard_gamma(shape, dtype, alpha + 1)) - _noise("standard_exponential", shape, dtype) / alpha
    return np.exp(log_softmax(logs, -1))  # type: ignore[return-value]


def multivariate_normal(mean: ArrayLike, cov: ArrayLike, size: Size = None, dtype: Floats = None) -> NdArray:
    """Normal vectors, along a new last axis. `cov` must be positive definite. Either parameter may be a stack."""
    op = "multivariate_normal"
    mean, cov = _vectors(op, "mean", mean), asarray(cov)
    if cov.shape[-2:] != mean.shape[-1:] * 2:
        raise ValueError(f"{op}: a mean of shape {mean.shape} does not fit a cov of shape {cov.shape}")
    _, dtype, _, cov = _floats(op, None, dtype, np.zeros((), mean.dtype), cov)
    shape = *_shape(op, size, mean.shape[:-1], cov.shape[:-2]), mean.shape[-1], 1
    return asarray(mean, dtype) + (np.linalg.cholesky(cov) @ _noise("standard_normal", shape, dtype))[..., 0]


def integers(
    low: ArrayLike, high: ArrayLike = None, size: Size = None, dtype: DTypeLike = np.int64, endpoint: bool = False
) -> NdArray:
    """Integers in [low, high), or in [0, low) if there is no `high`. With `endpoint`, the upper bound is included."""
    bounds = [_no_gradient("integers", "a bound", x) for x in ((0, low) if high is None else (low, high))]
    return _drawn(_shape("integers", size, *map(np.shape, bounds)), dtype, _integers, *bounds, endpoint)


def binomial(n: ArrayLike, p: ArrayLike, size: Size = None, dtype: DTypeLike = np.int64) -> NdArray:
    """The number of successes in `n` trials, each with the chance `p`."""
    n, p = _no_gradient("binomial", "n", n), _no_gradient("binomial", "p", p)
    return _noise("binomial", _shape("binomial", size, np.shape(n), np.shape(p)), dtype, n, p)


def poisson(lam: ArrayLike = 1.0, size: Size = None, dtype: DTypeLike = np.int64) -> NdArray:
    """Counts with the mean `lam`."""
    lam = _no_gradient("poisson", "lam", lam)
    return _noise("poisson", _shape("poisson", size, np.shape(lam)), dtype, lam)


def multinomial(n: ArrayLike, pvals: ArrayLike, size: Size = None, dtype: DTypeLike = np.int64) -> NdArray:
    """How often each outcome comes up in `n` trials, along a new last axis."""
    n = asarray(_no_gradient("multinomial", "n", n))
    pvals = _no_gradient("multinomial", "pvals", _vectors("multinomial", "pvals", pvals))
    shape = *_shape("multinomial", size, n.shape, pvals.shape[:-1]), pvals.shape[-1]
    return _drawn(shape, dtype, _multinomial, n[..., None], pvals)


def permutation(x: ArrayLike, axis: int = 0) -> NdArray:
    """`x` in a random order along `axis`, or for an integer, `arange(x)` in one."""
    count, items = _population("permutation", x, axis)
    order = _drawn((count,), np.int64, _orders)
    return order if items is None else np.take(items, order, axis)  # type: ignore[return-value]


def shuffle(x: NdArray | Plain, axis: int = 0) -> None:
    """`permutation`, in place."""
    if not isinstance(x, NdArray | np.ndarray) or not x.ndim:
        raise TypeError(f"shuffle: needs an array with at least one axis, got {x!r}; for a list, use permutation")
    x[...] = permutation(x, axis)


def choice(a: ArrayLike, size: Size = None, replace: bool = True, p: ArrayLike = None, axis: int = 0) -> NdArray:
    """Slices of `a` along `axis`, or for an integer, elements of `arange(a)`. `p` gives the chance of each."""
    (count, items), shape = _population("choice", a, axis), _shape("choice", size)
    if p is not None:
        if (p := _no_gradient("choice", "p", real("choice", p))).shape != (count,):
            raise ValueError(f"choice: p must hold one chance for each of the {count} items, got shape {p.shape}")
        p = p.reshape((1,) * len(shape) + (count,))  # as many axes as the draw, so that a batch of them lines up
    picks = _drawn((*shape, 1), np.int64, _choices, count, shape, bool(replace), p)[..., 0][()]
    return picks if items is None else np.take(items, picks, axis)  # type: ignore[return-value]


# Samplers, as `draw` takes them.


@contextlib.contextmanager
def _naming(op: str, *arguments: Any) -> Iterator[None]:
    """NumPy's complaints give neither the function nor the values."""
    try:
        yield
    except ValueError as error:
        shown = " and ".join(np.array2string(np.asarray(x), threshold=8) for x in arguments if x is not None)
        raise ValueError(f"{op}: {error}; got {shown}") from None


def _method(name: str, source: np.random.Generator, shape: Shape, dtype: Any, *parameters: Any) -> Any:
    has_dtype = name in ("random", "standard_normal", "standard_exponential", "standard_gamma")
    with _naming(name, *parameters):
        drawn = getattr(source, name)(*parameters, size=shape, **{"dtype": dtype} if has_dtype else {})
    return drawn.astype(dtype, copy=False)


def _integers(source: np.random.Generator, shape: Shape, dtype: Any, low: Any, high: Any, endpoint: bool) -> Any:
    with _naming("integers", low, high):
        return source.integers(low, high, shape, dtype, endpoint)


def _multinomial(source: np.random.Generator, shape: Shape, dtype: Any, n: Plain, pvals: Plain) -> Any:
    with _naming("multinomial", n[..., 0], pvals):
        return source.multinomial(n[..., 0], pvals, shape[:-1]).astype(dtype, copy=False)


def _orders(source: np.random.Generator, shape: Shape, dtype: Any) -> Any:
    return source.permuted(np.broadcast_to(np.arange(shape[-1], dtype=dtype), shape).copy(), axis=-1)


def _choices(source: np.random.Generator, shape: Shape, dtype: Any, n: int, size: Shape, replace: bool, p: Any) -> Any:
    picks, batch = np.empty(shape[:-1], dtype), shape[: -len(size) - 1]
    chances: Any = p if p is None else np.broadcast_to(p, (*batch, *(1,) * len(size), n))
    for example in np.ndindex(batch):
        own = None if p is None else chances[example].ravel()
        with _naming("choice", n, size or None, own):
            picks[example] = source.choice(n, size, replace, own)
    return picks[..., None]


def _drawn(shape: Shape, dtype: Any, sampler: Any, *parameters: Any) -> NdArray:
    drawn = draw(None, shape, np.dtype(dtype), sampler, *map(constant, parameters))
    return drawn if isinstance(drawn, NdArray) else wrap(drawn[()])


def _noise(method: str, shape: Shape, dtype: Any, *parameters: Any) -> Any:
    """What that method of the generator draws. It is off the tape."""
    return _drawn(shape, dtype, functools.partial(_method, method), *parameters)


def _standard_gamma(shape: Shape, dtype: Any, a: Any) -> Any:
    return Quantile("gamma")(_noise("standard_gamma", shape, dtype, a), a)


def _shifted(op: str, method: str, loc: ArrayLike, scale: ArrayLike, size: Size, dtype: Any) -> NdArray:
    shape, dtype, loc, scale = _floats(op, size, dtype, loc, scale)
    return loc + _not_negative(op, "the scale", scale) * _noise(method, shape, dtype)


# Arguments.


def _shape(op: str, size: Any, *shapes: Shape) -> Shape:
    """The shape of a draw: `size` if there is one, to which the `shapes` of the parameters must broadcast."""
    sizes = [] if size is None else [tuple(integer(op, "size", n, 0) for n in (size if np.ndim(size) else [size]))]
    try:
        if (shape := np.broadcast_shapes(*shapes, *sizes)) in sizes or not sizes:
            return shape
    except ValueError:
        pass
    target = f"to the size {sizes[0]}" if sizes else "together"
    raise ValueError(f"{op}: parameters shaped {' and '.join(map(str, shapes))} do not broadcast {target}")


def _floats(op: str, size: Size, dtype: Any, *parameters: ArrayLike) -> Any:
    """The shape and dtype of a draw, and then its parameters in that dtype. A Python number stays one."""
    given: Any = [x if type(x) in (int, float) else asarray(x) for x in parameters]
    arrays = [x for x in given if isinstance(x, NdArray)]
    if dtype is None:
        dtype = np.promote_types(np.result_type(*[x.dtype for x in arrays], 1.0), np.float32)
    if (dtype := np.dtype(dtype)) not in (np.float32, np.float64):
        raise TypeError(f"{op}: draws float32 or float64, not {dtype}")
    given = [asarray(real(op, x), dtype) if isinstance(x, NdArray) else x for x in given]
    return _shape(op, size, *[x.shape for x in arrays]), dtype, *given


def _vectors(op: str, name: str, x: ArrayLike) -> Any:
    if (x := asarray(x)).shape[-1:] in ((), (0,)):
        raise ValueError(f"{op}: {name} must be a vector that is not empty, or a stack of them, got shape {x.shape}")
    return x


def _population(op: str, x: ArrayLike, axis: int) -> tuple[int, NdArray | None]:
    if not np.ndim(x := x if type(x) is int else asarray(x)):
        return integer(op, "a population that is no array", x, 0), None
    return x.shape[axis_of(op, axis, x.shape)], x


def _not_negative(op: str, name: str, x: Any) -> Any:
    refuse(x < 0, f"{op}: {name} must not be negative", x)
    return x


def _positive(op: str, name: str, x: Any) -> Any:
    refuse(x <= 0, f"{op}: {name} must be positive", x)
    return x


def _no_gradient(op: str, name: str, x: ArrayLike) -> Any:
    x = x if type(x) in (int, float) else asarray(x)
    if isinstance(x, NdArray) and x.requires_grad and is_grad_enabled():
        raise TypeError(f"{op}: a discrete draw has no derivative in {name}, which is tracked; detach it")
    return x
