"""Random draws. The distributions are PyTorch's, and the numbers kaiten's."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.array import NdArray, asarray, wrap
from ..core.peeking import constant
from ..core.random import draw
from ..core.views import must_record
from ..functions.densities import refuse
from ..random import _method, _orders
from ._creation import factory, shape_of
from ._dtypes import default_float, result_type
from ._sizes import sizes
from ._tables import enter, mirror, offer
from ._tensor import Tensor
from ._writing import assign

Shape = tuple[int, ...]


def _drawn(generator: Any, shape: Shape, dtype: Any, sampler: Any, *parameters: Any) -> Any:
    """`sampler` may be the name of a method of NumPy's generators."""
    sampler = functools.partial(_method, sampler) if isinstance(sampler, str) else sampler
    drawn = draw(generator, shape, np.dtype(dtype), sampler, *map(constant, parameters))
    return drawn if isinstance(drawn, NdArray) else wrap(np.asarray(drawn))


def _noise(method: str, generator: Any, shape: Shape, dtype: Any) -> Any:
    if (dtype := np.dtype(dtype)).kind == "c":
        parts = _noise(method, generator, (2, *shape), np.finfo(dtype).dtype)
        return (parts[0] + 1j * parts[1]) * (0.5**0.5 if method == "standard_normal" else 1)
    if dtype.kind != "f":
        raise NotImplementedError(f"a continuous random draw needs a floating-point dtype, got {dtype}")
    if dtype != np.float16:
        return _drawn(generator, shape, dtype, method)
    x = _drawn(generator, shape, np.float32, method)
    return (np.floor(x * 2048) / 2048 if method == "random" else x).astype(dtype)  # rounding could reach 1


def _tied(x: Any, *parameters: Any) -> Any:
    """PyTorch leaves a draw on the tape, and gives its parameters a gradient of 0."""
    for each in parameters:
        x = np.where(False, asarray(each, x.dtype), x) if must_record(x, each) else x
    return x


def _floats(name: str, method: str) -> None:
    def sized(*shape: Any, size: Any = None, generator: Any = None, dtype: Any = None) -> Any:
        return _noise(method, generator, shape_of(shape, size), dtype or default_float())

    def like(input: NdArray, *, generator: Any = None, dtype: Any = None) -> Any:
        return _noise(method, generator, input.shape, dtype or input.dtype)

    factory(sized, name)
    factory(like, f"{name}_like")


_floats("rand", "random")
_floats("randn", "standard_normal")


@factory
def _randint(*args: Any, generator: Any = None, dtype: Any = None, **named: Any) -> Any:
    def bind(low: Any, high: Any, size: Any) -> Any:
        return _drawn(generator, sizes(size), dtype or np.int64, "integers", *sizes(low, high))

    return bind(*args, **named) if len(args) + len(named) > 2 else bind(0, *args, **named)


@factory
def _randint_like(input: NdArray, *args: Any, dtype: Any = None, **named: Any) -> Any:
    return _randint(*args, size=input.shape, dtype=dtype or input.dtype, **named)


@factory
def _randperm(n: int, *, generator: Any = None, dtype: Any = None) -> Any:
    return _drawn(generator, sizes(n), dtype or np.int64, _orders)


@factory
def _normal(mean: Any = 0.0, std: Any = 1.0, size: Any = None, *, generator: Any = None, dtype: Any = None) -> Any:
    refuse(std < 0, "normal: std must not be negative", std)
    shape = np.broadcast_shapes(np.shape(mean), np.shape(std)) if size is None else sizes(size)
    x = _noise("standard_normal", generator, shape, dtype or result_type(mean, std, 0.0))
    return _tied((x * constant(std) + constant(mean)).astype(x.dtype, copy=False), mean, std)


def _coins(input: NdArray, p: Any = 0.5, *, generator: Any = None) -> Any:
    refuse((p < 0) | (p > 1) | (p != p), "bernoulli: p must be from 0 to 1", p)
    noise = _noise("random", generator, input.shape, np.float64 if input.dtype == np.float64 else np.float32)
    return (noise < p).astype(input.dtype)


@offer()
def _bernoulli(input: NdArray, p: Any = None, *, generator: Any = None) -> Any:
    return _tied(_coins(input, input if p is None else p, generator=generator), input)


@offer(method=False)
def _poisson(input: NdArray, generator: Any = None) -> Any:
    return _tied(_drawn(generator, input.shape, input.dtype, "poisson", input), input)


@offer(method=False)
def _binomial(count: NdArray, prob: NdArray, generator: Any = None) -> Any:
    shape = np.broadcast_shapes(count.shape, prob.shape)
    return _drawn(generator, shape, count.dtype, "binomial", count.astype(np.int64), prob)


def _choices(source: np.random.Generator, shape: Shape, dtype: Any, weights: Any, replace: bool) -> Any:
    if weights.min(initial=0) < 0 or not (np.isfinite(totals := weights.sum(-1, float)) & (totals > 0)).all():
        raise RuntimeError("multinomial: the weights must be finite and not negative, and each row must have some")
    weights, picks = np.broadcast_to(weights, (*shape[:-1], weights.shape[-1])), np.empty(shape, dtype)
    if not replace:  # the order in which exponential clocks with these rates ring
        return np.argsort(source.standard_exponential(weights.shape) / weights, -1)[..., : shape[-1]].astype(dtype)
    edges, spots = weights.cumsum(-1, float), source.random(shape)
    if shape[-1] == 1:
        return (edges <= spots * edges[..., -1:]).sum(-1, dtype, keepdims=True)
    for row in np.ndindex(shape[:-1]):
        picks[row] = edges[row].searchsorted(spots[row] * edges[row][-1], "right")
    return picks


@offer()
def _multinomial(input: NdArray, num_samples: int, replacement: bool = False, *, generator: Any = None) -> Any:
    if input.ndim not in (1, 2) or num_samples < 1 or (not replacement and num_samples > input.shape[-1]):
        raise RuntimeError(f"multinomial: cannot draw {num_samples} from weights of shape {input.shape}")
    shape = *input.shape[:-1], *sizes(num_samples)
    return _drawn(generator, shape, np.int64, _choices, input, bool(replacement or num_samples == 1))


def _refill(name: str, sample: Callable[..., Any]) -> None:
    """Offer the method that overwrites a tensor with `sample(tensor, ...)`."""
    mirrored = mirror(sample, name)

    def refill(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return assign(self, ..., mirrored(self, *args, **kwargs)._x, name)

    refill.__name__ = name
    enter(refill, name, function=False)


def _uniform(input: NdArray, low: Any = 0.0, /, to: Any = 1.0, *, generator: Any = None, **named: Any) -> Any:
    low = named.pop("from", low)
    if named:
        raise TypeError(f"uniform_: takes no argument {next(iter(named))!r}")
    refuse(to < low, "uniform_: the upper bound must not be below the lower", to)
    return _noise("random", generator, input.shape, input.dtype) * constant(to - low) + constant(low)


def _gaussian(input: NdArray, mean: Any = 0.0, std: Any = 1.0, *, generator: Any = None) -> Any:
    return _normal(constant(mean), constant(std), input.shape, generator=generator, dtype=input.dtype)


def _log_normal(input: NdArray, mean: float = 1.0, std: float = 2.0, *, generator: Any = None) -> Any:
    return np.exp(_gaussian(input, mean, std, generator=generator))


def _exponential(input: NdArray, lambd: float = 1.0, *, generator: Any = None) -> Any:
    refuse(lambd <= 0, "exponential_: lambd must be positive", lambd)
    return _noise("standard_exponential", generator, input.shape, input.dtype) / lambd


def _cauchy(input: NdArray, median: float = 0.0, sigma: float = 1.0, *, generator: Any = None) -> Any:
    refuse(sigma <= 0, "cauchy_: sigma must be positive", sigma)
    return _noise("standard_cauchy", generator, input.shape, input.dtype) * sigma + median


def _geometric(input: NdArray, p: float, *, generator: Any = None) -> Any:
    return _drawn(generator, input.shape, input.dtype, "geometric", p)


def _whole(input: NdArray, low: int | None = None, to: int | None = None, *, generator: Any = None) -> Any:
    low, to = (0, low) if to is None else (low or 0, to)
    if to is None:  # all that the dtype holds exactly
        kind = input.dtype.kind
        to = 1 + (1 if kind == "b" else np.iinfo(input.dtype).max if kind in "iu" else 2 << np.finfo(input.dtype).nmant)
    return _randint(low, to, input.shape, generator=generator, dtype=input.dtype)


_REFILLS: dict[str, Any] = dict(
    uniform_=_uniform,
    normal_=_gaussian,
    log_normal_=_log_normal,
    exponential_=_exponential,
    cauchy_=_cauchy,
    geometric_=_geometric,
    bernoulli_=_coins,
    random_=_whole,
)
for _name, _sample in _REFILLS.items():
    _refill(_name, _sample)
