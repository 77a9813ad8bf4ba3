"""The rows for `scipy.interpolate`. `a` holds the knots, `b` the values, and `c` the points that are asked about."""

import numpy as np

from tests.functions.table import each, rows

_DATA = np.array([-0.2, 0.9, 1.6, 2.9]), (4,), np.array([0.3, 2.2])
each("sp.interpolate.$(np.sort(a), b)(c)", "CubicSpline PchipInterpolator make_interp_spline", *_DATA)
rows(
    """sp.interpolate.CubicSpline(np.sort(a), b, bc_type=((2, c[0]), 'clamped')).integrate(c[0], c[1]);
    sp.interpolate.CubicSpline(np.sort(a), b[[0, 1, 2, 0]], bc_type='periodic')(2 * c, 1);
    sp.interpolate.CubicHermiteSpline(np.sort(a), b, b * b).derivative()(c);
    sp.interpolate.Akima1DInterpolator(np.sort(a), b, method='makima', extrapolate=True)(c);
    sp.interpolate.PPoly(b.reshape(2, 2), np.sort(a)[:3]).antiderivative()(c);
    sp.interpolate.BSpline(np.sort(a)[[0, 0, 1, 2, 3, 3]], b, 1).integrate(c[0], c[1]);
    sp.interpolate.make_interp_spline([0, 1, 2, 4], b + 1j * a, 2)(c);
    sp.interpolate.interp1d(a, b, fill_value='extrapolate')(c);
    sp.interpolate.RegularGridInterpolator([np.sort(a)], b, bounds_error=False)(c);
    sp.interpolate.interpn([np.sort(a)[:2], [0, 3]], b.reshape(2, 2), c, bounds_error=False, fill_value=None)""",
    *_DATA,
)
