"""`scipy.fft`. The Fourier transforms come down to NumPy's, and the real ones to one op along one axis.

`overwrite_x` and `workers` only permit something, so the rules take them and need neither.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import fft

from kaiten.core.array import NdArray
from kaiten.core.kinds import AlongAxis
from kaiten.core.tape import Call
from kaiten.guards.arguments import axes_of, axis_of, choice, inexact, integer, number
from kaiten.support.types import ArrayLike, Plain, Value
from kaiten.transforms.batching import Batch, batch_rule
from kaiten.transforms.forward import linear, tangent_rule

from ..numpy_api.fourier import OPPOSITE_NORM
from ..numpy_api.joining import along
from ..operators.dispatch import NoRuleError, implements

TRANSPOSED_TYPE = {1: 1, 2: 3, 3: 2, 4: 4}


class Trigonometric(AlongAxis):
    """A cosine or sine transform. Each is an orthogonal one, apart from a scale and a factor of √2 at its ends."""

    axis: int

    def __init__(self, transform: Any, kind: int, axis: int, norm: str | None, orthogonalize: bool) -> None:
        self.transform, self.kind, self.axis, self.norm, self.orthogonalize = transform, kind, axis, norm, orthogonalize

    @property
    def name(self) -> str:
        return f"{self.transform.__name__} of type {self.kind}"

    def forward(self, call: Call, x: Plain) -> Any:
        return self.transform(x, self.kind, axis=self.axis, norm=self.norm, orthogonalize=self.orthogonalize)

    def backward(self, call: Call, grad: Value) -> Value:
        """x gets the transposed transform of g: types 2 and 3 change places"""
        transposed = Trigonometric(self.transform, TRANSPOSED_TYPE[self.kind], self.axis, self.norm, self.orthogonalize)
        is_cosine = self.transform is fft.dct
        if self.orthogonalize or self.kind == 4 or (self.kind == 1 and not is_cosine):
            return transposed(grad)
        # The plain sums count an end point once, and the others twice.
        counts = np.ones((grad.shape[self.axis], *[1] * (grad.ndim - self.axis - 1)), grad.real.dtype)
        counts[[0, -1] if self.kind == 1 else 0 if is_cosine else -1] = 0.5
        y = transposed(grad if self.kind == 3 else grad / counts)
        return y if self.kind == 2 else y * counts


class Hankel(AlongAxis):
    """The fast Hankel transform or its inverse. Its matrix is symmetric, so it is its own derivative."""

    def __init__(self, transform: Any, *settings: float) -> None:
        self.transform, self.settings, self.axis = transform, settings, -1

    def forward(self, call: Call, x: Plain) -> Any:
        return self.transform(x, *self.settings).copy()

    def backward(self, call: Call, grad: Value) -> Value:
        return self(grad)


tangent_rule.register(Trigonometric | Hankel, linear)


@batch_rule.register
def _on_the_last_axis(op: Hankel, batch: Batch) -> Any:
    return op(*batch.xs)


def _input(x: ArrayLike, plan: None = None) -> Any:
    if plan is not None:
        raise NoRuleError("kaiten has no derivative with plan=")
    array = inexact(x)
    return array.astype(np.float32) if array.dtype == np.float16 else array


def _lengths(name: str, x: NdArray, s: Any, axes: Any) -> tuple[list[Any], tuple[int, ...]]:
    """A length or None for each axis to be transformed, and those axes."""
    s = s if s is None else list(s) if np.ndim(s) else [s]
    axes = axes_of(name, tuple(range(-len(s), 0)) if axes is None and s is not None else axes, x.shape)
    if s is not None and len(s) != len(axes):
        raise ValueError(f"{name}: s={s} and axes={axes} differ in length")
    return [None] * len(axes) if s is None else [x.shape[k] if n == -1 else n for n, k in zip(s, axes)], axes


def _fourier(name: str) -> None:
    """Enter a transform along one axis, two and many. Only on its last axis is it other than the complex one."""
    last = getattr(np.fft, name)
    others: Any = np.fft.ifft if name.startswith("i") else np.fft.fft

    def one(
        x: ArrayLike,
        n: int | None = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: None = None,
    ) -> Any:
        array = _input(x, plan)
        return last(array, n, axis_of(name, axis, array.shape), norm)

    def many(default_axes: Sequence[int] | None) -> Callable[..., Any]:
        def rule(
            x: ArrayLike,
            s: Any = None,
            axes: Any = default_axes,
            norm: str | None = None,
            overwrite_x: bool = False,
            workers: int | None = None,
            *,
            plan: None = None,
        ) -> Any:
            y = _input(x, plan)
            s, axes = _lengths(name, y, s, axes)
            if not axes and last is not others:
                raise ValueError(f"{name}n: needs at least one axis to transform")
            steps = list(zip([others] * (len(axes) - 1) + [last], s, axes))
            for step, n, axis in steps if name in ("irfft", "hfft") else steps[::-1]:  # the real end meets real numbers
                y = step(y, n, axis, norm)
            return y

        return rule

    implements(getattr(fft, name))(one)
    implements(getattr(fft, f"{name}2"))(many((-2, -1)))
    implements(getattr(fft, f"{name}n"))(many(None))


def _trigonometric(name: str) -> None:
    transform = getattr(fft, name.removeprefix("i"))

    @implements(getattr(fft, name))
    def one(
        x: ArrayLike,
        type: int = 2,
        n: int | None = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        orthogonalize: bool | None = None,
    ) -> NdArray:
        array, kind = _input(x), choice(name, "type", type, TRANSPOSED_TYPE)
        axis, norm = axis_of(name, axis, array.shape), choice(name, "norm", norm, OPPOSITE_NORM)
        is_orthogonal = norm == "ortho" if orthogonalize is None else bool(orthogonalize)
        if array.dtype.kind == "c" and is_orthogonal != (norm == "ortho"):
            raise NoRuleError("kaiten has no derivative with orthogonalize= for a complex `x`, where SciPy ignores it")
        least = 2 if kind == 1 and transform is fft.dct else 1
        n = integer(name, "the number of points", array.shape[axis] if n is None else n, least)
        if (missing := n - array.shape[axis]) > 0:
            array = np.pad(array, [(0, missing * (k == axis)) for k in range(array.ndim)])
        elif missing:
            array = array[along(axis, slice(n))]
        if name.startswith("i"):
            kind, norm = TRANSPOSED_TYPE[kind], OPPOSITE_NORM[norm]
        return Trigonometric(transform, kind, axis, norm, is_orthogonal)(array)

    @implements(getattr(fft, f"{name}n"))
    def many(
        x: ArrayLike,
        type: int = 2,
        s: Any = None,
        axes: Any = None,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        orthogonalize: bool | None = None,
    ) -> Any:
        y = _input(x)
        for n, axis in zip(*_lengths(name, y, s, axes)):
            y = one(y, type, n, axis, norm, orthogonalize=orthogonalize)
        return y


def _hankel(transform: Any) -> None:
    @implements(transform)
    def rule(a: ArrayLike, dln: float, mu: float, offset: float = 0.0, bias: float = 0.0) -> NdArray:
        settings = dict(dln=dln, mu=mu, offset=offset, bias=bias)
        return Hankel(transform, *[number(transform.__name__, *setting) for setting in settings.items()])(_input(a))


for _name in "fft", "ifft", "rfft", "irfft", "hfft", "ihfft":
    _fourier(_name)
for _name in "dct", "idct", "dst", "idst":
    _trigonometric(_name)
_hankel(fft.fht)
_hankel(fft.ifht)

implements(fft.fftshift)(lambda x, axes=None: np.fft.fftshift(x, axes))
implements(fft.ifftshift)(lambda x, axes=None: np.fft.ifftshift(x, axes))
implements(fft.fftfreq)(lambda n, d=1.0: np.divide(fft.fftfreq(n), d))
implements(fft.rfftfreq)(lambda n, d=1.0: np.divide(fft.rfftfreq(n), d))
