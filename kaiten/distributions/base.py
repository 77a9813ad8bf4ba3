"""`Distribution`, and `Independent`, which regroups the axes of one."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from ..core.array import NdArray, asarray
from ..core.peeking import constant
from ..core.recording import no_grad
from ..functions.densities import refuse
from ..guards.arguments import integer, real
from ..support.types import ArrayLike, Shape
from . import constraints
from .constraints import Constraint

# mypy: disable-error-code="no-any-return"


class derived:
    """A parameter that is worked out from the given one. It is not kept, since backward releases what made it."""

    def __init__(self, formula: Callable[[Any], Any]) -> None:
        self.formula, self.__doc__ = formula, formula.__doc__

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else self.formula(instance)


def of_a_chance(method: Callable[[Any, Any], Any]) -> Callable[[Any, ArrayLike], NdArray]:
    """Hand a method's argument on as an array of floats. `Normal(0, 1)` leaves float32 as it is, as 0 and 1 would."""

    @functools.wraps(method)
    def converted(self: Distribution, value: ArrayLike) -> NdArray:
        x = self._as_floats(value)
        return asarray(method(self, x), x.dtype if self._dtype is None else None)

    return converted


def of_a_value(method: Callable[[Any, Any], Any]) -> Callable[[Any, ArrayLike], NdArray]:
    """The same, once the argument has been checked against the support."""

    @functools.wraps(method)
    def checked(self: Distribution, x: NdArray) -> Any:
        if self._validate_args:
            self._validate_sample(x)
        return method(self, x)

    return of_a_chance(checked)


def broadcast_shapes(op: str, **shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        listed = " and ".join(f"{shape} of {name}" for name, shape in shapes.items())
        raise ValueError(f"{op}: the batch shapes {listed} do not broadcast") from None


def _has_float_dtype(x: ArrayLike) -> bool:
    return type(x) is not float and asarray(x).dtype.kind not in "biu"


def spread(x: Any, shape: Shape) -> Any:
    return x if x.shape == shape else np.broadcast_to(x, shape)


def inside(x: Any, most: float = np.inf) -> Any:
    """A draw that has rounded to an end of its support is moved just inside, where its density is finite."""
    kind = np.finfo(x.dtype)
    return np.clip(x, kind.tiny, most * (1 - kind.epsneg))


class Distribution:
    """A batch of distributions, shaped `batch_shape`, each of arrays shaped `event_shape`.

    A draw is shaped `sample_shape + batch_shape + event_shape`, and its `log_prob` lacks the last part. Unless
    `validate_args` is False, a parameter outside its `arg_constraints` or a value outside the `support` is an error.
    """

    has_rsample = False
    has_enumerate_support = False
    arg_constraints: ClassVar[dict[str, Constraint]] = {}
    support: Any = None
    _validate_args = True
    _dtype: Any = None  # of the parameters; None if they were all integers or Python's floats

    def __init__(
        self, batch_shape: Sequence[int] = (), event_shape: Sequence[int] = (), validate_args: bool | None = None
    ) -> None:
        self._batch_shape, self._event_shape = tuple(batch_shape), tuple(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        for name, x in self._parameters().items() if self._validate_args else ():
            self._check(name, self.arg_constraints[name], asarray(x))

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Say whether distributions check their parameters and values, where `validate_args` does not."""
        if not isinstance(value, bool):
            raise ValueError(f"set_default_validate_args: needs True or False, got {value!r}")
        Distribution._validate_args = value

    @property
    def batch_shape(self) -> Shape:
        return self._batch_shape

    @property
    def event_shape(self) -> Shape:
        return self._event_shape

    @property
    def mean(self) -> NdArray:
        raise self._lacks("mean")

    @property
    def mode(self) -> NdArray:
        raise self._lacks("mode")

    @property
    def variance(self) -> NdArray:
        raise self._lacks("variance")

    @property
    def stddev(self) -> NdArray:
        return self.variance**0.5

    def sample(self, sample_shape: Sequence[int] = ()) -> NdArray:
        """Draws from kaiten's generator, with no gradient."""
        with no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> NdArray:
        """Draws through which a gradient passes to the parameters, if the distribution `has_rsample`."""
        raise self._lacks("rsample")

    def log_prob(self, value: ArrayLike) -> NdArray:
        """The logarithm of the density or the mass."""
        raise self._lacks("log_prob")

    def cdf(self, value: ArrayLike) -> NdArray:
        raise self._lacks("cdf")

    def icdf(self, value: ArrayLike) -> NdArray:
        raise self._lacks("icdf")

    def entropy(self) -> NdArray:
        raise self._lacks("entropy")

    def perplexity(self) -> NdArray:
        return np.exp(self.entropy())  # type: ignore[return-value]

    def enumerate_support(self, expand: bool = True) -> NdArray:
        """Every possible value, along a new first axis. Without `expand`, the batch's axes have length 1."""
        raise self._lacks("enumerate_support")

    def expand(self, batch_shape: Sequence[int]) -> Self:
        """The same distribution with its batch broadcast to a larger one, which shares its parameters' memory."""
        new = copy.copy(self)
        new._batch_shape = shape = self._sizes("batch_shape", batch_shape)
        if broadcast_shapes(self._title, old=self.batch_shape, new=shape) != shape:
            raise ValueError(f"{self._title}: cannot expand a batch of shape {self.batch_shape} to {shape}")
        new._spread_parameters()
        return new

    def __repr__(self) -> str:
        shown = (f"{name}: {x if np.size(x) == 1 else np.shape(x)}" for name, x in self._parameters().items())
        return f"{self._title}({', '.join(shown)})"

    # For subclasses.

    @property
    def _title(self) -> str:
        return type(self).__name__

    def _lacks(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{self._title} has no {name}")

    def _parameters(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in self.arg_constraints if name in vars(self)}

    def _one_of(self, **given: ArrayLike) -> dict[str, ArrayLike]:
        if len(chosen := {name: x for name, x in given.items() if x is not None}) != 1:
            raise ValueError(f"{self._title}: needs exactly one of {', '.join(given)}, got {len(chosen)}")
        return chosen

    def _hold(self, validate_args: bool | None, **given: ArrayLike) -> None:
        """Keep the parameters in one dtype, check them, and broadcast them. The first gives the shape of an event."""
        arrays = {name: real(self._title, x) for name, x in given.items()}
        dtypes = [arrays[name].dtype for name, x in given.items() if _has_float_dtype(x)]
        self._dtype = np.result_type(*dtypes, np.float32) if dtypes else None
        batches, events = {}, []
        for name, x in arrays.items():
            split = x.ndim - self.arg_constraints[name].event_dim
            events.append(x.shape[max(split, 0) :])
            if split < 0 or 0 in events[-1] or len({*events[0], *events[-1]}) > 1:
                needs = (
                    f"{events[0][0]} by {events[0][0]} matrices" if len(events) > 1 else "vectors that are not empty"
                )
                raise ValueError(f"{self._title}: {name} must hold {needs}, got shape {x.shape}")
            batches[name] = x.shape[:split]
            setattr(self, name, asarray(x, self._dtype))
        self._prepare()
        Distribution.__init__(self, broadcast_shapes(self._title, **batches), events[0], validate_args)
        self._spread_parameters()

    def _prepare(self) -> None:
        """Change the parameters, if need be, before they are checked."""

    def _spread_parameters(self) -> None:
        for name, x in self._parameters().items():
            event = (x := asarray(x)).shape[x.ndim - self.arg_constraints[name].event_dim :]
            setattr(self, name, spread(x, self.batch_shape + event))

    def _check(self, name: str, constraint: Constraint, x: NdArray) -> None:
        refuse(~constraint.check(constant(x)), f"{self._title}: {name} must be {constraint.what}", x)

    def _validate_sample(self, value: ArrayLike) -> None:
        x = asarray(value)
        if (split := x.ndim - len(self.event_shape)) < 0 or x.shape[split:] != self.event_shape:
            raise ValueError(f"{self._title}: a value's shape must end in {self.event_shape}, got {x.shape}")
        broadcast_shapes(self._title, value=x.shape[:split], parameters=self.batch_shape)
        if self.support is not None:
            self._check("a value", self.support, x)

    def _sizes(self, name: str, shape: Sequence[int]) -> Shape:
        if not isinstance(shape, Sequence):
            raise TypeError(f"{self._title}: {name} must be a tuple, such as (10,), got {shape!r}")
        return tuple(integer(self._title, name, size, 0) for size in shape)

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Shape:
        return self._sizes("sample_shape", sample_shape) + self.batch_shape + self.event_shape

    def _as_floats(self, value: ArrayLike) -> NdArray:
        return real(self._title, value) if _has_float_dtype(value) else asarray(value, self._dtype or np.float64)


def sum_of_last(count: int, x: Any) -> NdArray:
    return x.sum(tuple(range(-count, 0)))


class Independent(Distribution):
    """`base_distribution`, with the last axes of its batch taken as those of an event. `log_prob` sums over them.

    >>> from kaiten.distributions import Normal
    >>> diagonal = Independent(Normal(np.zeros((5, 3)), 1), 1)
    >>> diagonal.batch_shape, diagonal.event_shape
    ((5,), (3,))
    """

    def __init__(
        self, base_distribution: Distribution, reinterpreted_batch_ndims: int, validate_args: bool | None = None
    ) -> None:
        base, count = (
            base_distribution,
            integer("Independent", "reinterpreted_batch_ndims", reinterpreted_batch_ndims, 0),
        )
        if (split := len(base.batch_shape) - count) < 0:
            raise ValueError(f"Independent: cannot take {count} axes from a batch of shape {base.batch_shape}")
        self.base_dist, self.reinterpreted_batch_ndims = base, count
        self.has_rsample, self._dtype = base.has_rsample, base._dtype
        self.has_enumerate_support = base.has_enumerate_support and not count
        super().__init__(base.batch_shape[:split], base.batch_shape[split:] + base.event_shape, validate_args)

    @property
    def support(self) -> Any:
        inner = self.base_dist.support
        return inner and constraints.independent(inner, self.reinterpreted_batch_ndims)

    @property
    def mean(self) -> NdArray:
        return self.base_dist.mean

    @property
    def mode(self) -> NdArray:
        return self.base_dist.mode

    @property
    def variance(self) -> NdArray:
        return self.base_dist.variance

    def sample(self, sample_shape: Sequence[int] = ()) -> NdArray:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> NdArray:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: ArrayLike) -> NdArray:
        return sum_of_last(self.reinterpreted_batch_ndims, self.base_dist.log_prob(value))

    def entropy(self) -> NdArray:
        return sum_of_last(self.reinterpreted_batch_ndims, self.base_dist.entropy())

    def enumerate_support(self, expand: bool = True) -> NdArray:
        if self.reinterpreted_batch_ndims:
            raise self._lacks("enumerate_support")
        return self.base_dist.enumerate_support(expand)

    def expand(self, batch_shape: Sequence[int]) -> Self:
        new, count = super().expand(batch_shape), self.reinterpreted_batch_ndims
        new.base_dist = self.base_dist.expand(new.batch_shape + self.event_shape[:count])
        return new

    def __repr__(self) -> str:
        return f"{self._title}({self.base_dist}, {self.reinterpreted_batch_ndims})"
