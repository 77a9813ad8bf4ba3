"""The rules for `scipy.interpolate`.

Given plain data, each class here is SciPy's own, with a `__call__` that also takes NdArrays. Given an NdArray, it makes
one of kaiten's interpolants in its place, which holds NdArrays and is written in NumPy's functions.
"""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from scipy import interpolate

from ...operators.dispatch import implements
from ..standing import has_ndarray, standing_for
from . import cubics, tables
from .splines import BasisSpline, Piecewise, interpolating_spline


def _or_tracked(name: str) -> Any:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(self._tracked() if has_ndarray((args, kwargs)) else super(_Either, self), name)(*args, **kwargs)

    method.__name__ = name
    return method


class _Either:
    """Comes before a class of SciPy's. `_make` takes that class's arguments, and `_tracked` converts an instance."""

    _make: ClassVar[Any]

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return cls._make(*args, **kwargs) if has_ndarray((args, kwargs)) else super().__new__(cls)

    __call__ = _or_tracked("__call__")


class PPoly(_Either, interpolate.PPoly):  # type: ignore[misc]
    _make: ClassVar[Any] = Piecewise.checked
    integrate = _or_tracked("integrate")

    def _tracked(self) -> Piecewise:
        return Piecewise(self.c, self.x, self.extrapolate, self.axis)


class CubicHermiteSpline(PPoly, interpolate.CubicHermiteSpline):  # type: ignore[misc]
    _make: ClassVar[Any] = cubics.hermite


class CubicSpline(CubicHermiteSpline, interpolate.CubicSpline):  # type: ignore[misc]
    _make: ClassVar[Any] = cubics.smoothest


class PchipInterpolator(CubicHermiteSpline, interpolate.PchipInterpolator):  # type: ignore[misc]
    _make: ClassVar[Any] = cubics.monotone


class Akima1DInterpolator(CubicHermiteSpline, interpolate.Akima1DInterpolator):  # type: ignore[misc]
    _make: ClassVar[Any] = cubics.akima


class BSpline(_Either, interpolate.BSpline):  # type: ignore[misc]
    _make = BasisSpline.checked
    integrate = _or_tracked("integrate")

    def _tracked(self) -> BasisSpline:
        return BasisSpline(self.t, self.c, self.k, self.extrapolate, self.axis)


class interp1d(_Either, interpolate.interp1d):  # type: ignore[misc]
    _make = tables.Table

    def __init__(self, x: Any, y: Any, kind: str | int = "linear", *args: Any, **kwargs: Any) -> None:
        super().__init__(x, y, kind, *args, **kwargs)
        self.kind = kind

    def _tracked(self) -> tables.Table:
        return tables.Table(self.x, self.y, self.kind, self.axis, False, self.bounds_error, self.fill_value, True)


class RegularGridInterpolator(_Either, interpolate.RegularGridInterpolator):  # type: ignore[misc]
    _make = tables.Grid

    def _tracked(self) -> tables.Grid:
        return tables.Grid(self.grid, self.values, self.method, self.bounds_error, self.fill_value)


def make_interp_spline(*args: Any, **kwargs: Any) -> Any:
    if has_ndarray((args, kwargs)):
        return interpolating_spline(*args, **kwargs)
    spline = interpolate.make_interp_spline(*args, **kwargs)
    return BSpline.construct_fast(*spline.tck, spline.extrapolate, spline.axis)


@implements(interpolate.interpn)
def interpn(
    points: Any, values: Any, xi: Any, method: str = "linear", bounds_error: bool = True, fill_value: Any = np.nan
) -> Any:
    return tables.Grid(points, values, method, bounds_error, fill_value)(xi)


STAND_INS = {
    thing.__name__: thing
    for thing in (
        *(PPoly, CubicHermiteSpline, CubicSpline, PchipInterpolator, Akima1DInterpolator),
        *(BSpline, standing_for(interpolate.make_interp_spline, make_interp_spline), interp1d, RegularGridInterpolator),
    )
}
