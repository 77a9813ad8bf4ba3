"""Roots and fixed points. A bracket, a first guess or a user's Jacobian does not change where a root is."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from kaiten.core.array import asarray
from kaiten.core.peeking import rarely

from .changes import moved, refused
from .implicit import Map, NoDerivative, root_near
from .running import Arguments, Solved, stand_in, with_args

UNCONVERGED = "it did not converge"


def solution(solved: Solved, x: Any, converged: Any, derive: Map) -> Any:
    """SciPy's answer `x`, with the derivatives of `derive(x)`, which takes it as a vector."""
    try:
        if rarely(np.logical_not(converged)):
            raise NoDerivative(UNCONVERGED)
        return moved(x, derive(np.ravel(x) * 1.0))
    except NoDerivative as reason:
        return refused(solved, x, str(reason))


def _root(solved: Solved, f: Map, x: Any, converged: Any = True) -> Any:
    def residual(flat: Any) -> Any:
        return asarray(f(flat.reshape(np.shape(x))[()])).ravel()

    return solution(solved, x, converged, lambda flat: root_near(solved.name, residual, flat))


def value_of(f: Callable[..., Any], args: Any, gives_derivatives: Any) -> Map:
    """With `jac=True` or its like, SciPy's `f` returns its derivatives too. kaiten takes its own."""
    f = with_args(f, args)
    return (lambda x: f(x)[0]) if gives_derivatives and isinstance(gives_derivatives, bool | np.bool_) else f


def _scalar(solved: Solved, result: Any, given: Arguments) -> Any:
    f = with_args(given.get("f") or given["func"], given["args"])
    if not given["full_output"]:  # the check of the root itself catches a failure that `disp=False` has hidden
        return _root(solved, f, result)
    if hasattr(result, "_replace"):  # from `newton` on an array
        return result._replace(root=_root(solved, f, result.root, result.converged))
    x, report = result
    report.root = _root(solved, f, x, report.converged)
    return report.root, report


def _root_scalar(solved: Solved, result: Any, given: Arguments) -> Any:
    f = value_of(given["f"], given["args"], given["fprime"] is True or given["fprime2"] is True)
    result.root = _root(solved, f, result.root, result.converged)
    return result


def _system(solved: Solved, result: Any, given: Arguments) -> Any:
    result.x = _root(solved, value_of(given["fun"], given["args"], given["jac"]), result.x, result.success)
    return result


def _fsolve(solved: Solved, result: Any, given: Arguments) -> Any:
    f = with_args(given["func"], given["args"])
    return (
        (_root(solved, f, result[0], result[2] == 1), *result[1:]) if given["full_output"] else _root(solved, f, result)
    )


def _fixed_point(solved: Solved, result: Any, given: Arguments) -> Any:
    f = with_args(given["func"], given["args"])
    return _root(solved, lambda x: -x + asarray(f(x)), result)


RULES = dict.fromkeys(["bisect", "brenth", "brentq", "newton", "ridder", "toms748"], _scalar)
RULES |= dict(root_scalar=_root_scalar, root=_system, fsolve=_fsolve, fixed_point=_fixed_point)
STAND_INS = {name: stand_in(getattr(optimize, name), rule) for name, rule in RULES.items()}
