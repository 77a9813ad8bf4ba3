"""`solve_ivp` and `odeint`: their arguments and results. `variations` has the derivative."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import integrate

from kaiten.core.array import NdArray, asarray, plain
from kaiten.core.peeking import rarely

from .changes import moved, refused
from .implicit import NoDerivative, following
from .running import Arguments, Example, Solved, for_scipy, numbers, stand_in, with_args
from .variations import Slope, Variation

_ODEINT_TOLERANCE = 1.49012e-8


def _slope(f: Callable[..., Any]) -> Slope:
    def slope(t: Any, y: Any) -> Any:
        dy = asarray(f(t, y.copy()))
        return dy if dy.shape == y.shape else np.broadcast_to(dy.ravel(), y.shape)

    return slope


def _variation(solved: Solved, f: Slope, start: Any, runs: list[Any], method: Any, options: Arguments) -> Variation:
    if not all(run.success for run in runs):
        raise NoDerivative("it did not converge")
    # LSODA asks for Jacobians only once it has found the problem stiff.
    is_stiff = getattr(method, "__name__", method) in ("Radau", "BDF") or any(run.njev for run in runs)
    tolerances = {name: options[name] for name in ("rtol", "atol", "max_step") if name in options}
    return Variation(solved, f, start, [run.sol for run in runs], is_stiff, tolerances)


class DenseSolution:
    """`solve_ivp(...).sol`, on the tape."""

    def __init__(self, solved: Solved, dense: list[Any], at: Callable[[Any, Any], Any]) -> None:
        self._solved, self._dense, self._at = solved, dense, at
        self.t_min, self.t_max = solved.joined([(own.t_min, own.t_max) for own in dense])

    def __call__(self, t: Any) -> Any:
        times = asarray(t, float).ravel()
        ys = self._at(times, self._solved.joined([own(plain(times)).T for own in self._dense]))
        return ys.T if np.ndim(t) else ys[0]


def _event(variation: Variation, event: Slope, t: Any, y: Any) -> tuple[Any, Any]:
    """The time at which `event` is 0, and the state then."""
    y = variation.at([t], y[None])[0]

    def residual(time: Any) -> Any:
        return asarray(event(time[0], variation.later(t, y, time[0]))).ravel()

    try:
        time = moved(t, following(variation.name, residual, np.ravel(t)))
    except NoDerivative:
        time = refused(variation.solved, t, "the solution only touches an event")
    return time, variation.later(t, y, time)


def _solve_ivp(solved: Solved, result: Any, given: Arguments) -> Any:
    args = None if given["args"] is None else tuple(given["args"])
    fun, (t0, t1) = with_args(given["fun"], args), given["t_span"]
    f = _slope((lambda t, y: fun(t, y[:, None])) if given["vectorized"] else fun)

    def densely(_: Example, run: Any) -> Any:
        again = for_scipy(given | {"dense_output": True})
        return run if run.sol is not None else integrate.solve_ivp(**again.pop("options"), **again)

    runs = solved.each(densely, solved.results)
    try:
        variation = _variation(solved, f, (t0, given["y0"]), runs, given["method"], given["options"])
    except NoDerivative as error:
        reason = str(error)
        result.y = refused(solved, result.y, reason)
        for name in ("t_events", "y_events") if given["events"] is not None else ():
            result[name] = [refused(solved, x, reason) for x in result[name]]
        if given["dense_output"]:
            result.sol = DenseSolution(solved, [run.sol for run in runs], lambda _, ys: refused(solved, ys, reason))
        return result

    end = None if rarely(result.status == 1) else t1
    events = [given["events"]] if callable(given["events"]) else given["events"] or ()
    for i, event in enumerate(events):
        found = [_event(variation, with_args(event, args), *at) for at in zip(result.t_events[i], result.y_events[i])]
        if found:
            if end is None and not rarely(
                result.t_events[i][-1] != variation.solved.joined([r.sol.ts[-1] for r in runs])
            ):
                end = found[-1][0]
            result.t_events[i], result.y_events[i] = map(np.stack, zip(*found))
    times = list(result.t)
    if given["t_eval"] is not None:
        times = [*map(moved, times, given["t_eval"])] if _is_tracked(given["t_eval"]) else times
    elif end is None:
        raise ValueError("solve_ivp: under vmap, the examples must end at the same event")
    else:
        times[0], times[-1] = moved(times[0], t0), moved(times[-1], end)
    if times:
        result.y = variation.at(times, result.y.T).T
        result.t = asarray(times) if _is_tracked(times) else result.t
    if given["dense_output"]:
        result.sol = DenseSolution(solved, variation.dense, variation.at)
    return result


def _is_tracked(times: Any) -> bool:
    return any(
        isinstance(t, NdArray) and t.requires_grad for t in (times if isinstance(times, list | tuple) else [times])
    )


def _odeint(solved: Solved, result: Any, given: Arguments) -> Any:
    func, times = with_args(given["func"], given["args"]), asarray(given["t"], float)
    f, y0 = _slope(func if given["tfirst"] else lambda t, y: func(y, t)), asarray(given["y0"]).ravel()
    options = {name: _ODEINT_TOLERANCE if given[name] is None else given[name] for name in ("rtol", "atol")}
    options["max_step"] = given["hmax"] or np.inf

    def densely(_: Example, own: Any) -> Any:
        """`odeint` keeps no steps, so its method runs again. The two differ if the first gave up, and only warned."""
        own_times, settings = numbers(times), numbers(options)
        with warnings.catch_warnings(action="ignore"):
            run = integrate.solve_ivp(
                for_scipy(f), own_times[[0, -1]], numbers(y0), "LSODA", dense_output=True, **settings
            )
            quiet = for_scipy(given | {"full_output": True, "printmessg": False})
            run.success &= (own if given["full_output"] else integrate.odeint(**quiet))[1]["message"] in _FINE
        return run

    ys = result[0] if given["full_output"] else result
    try:
        runs = solved.each(densely, solved.results)
        ys = _variation(solved, f, (times[0], y0), runs, "LSODA", options).at(times, ys)
    except NoDerivative as reason:
        ys = refused(solved, ys, str(reason))
    return (ys, result[1]) if given["full_output"] else ys


_FINE = "Integration successful.", "Nothing was done; the integration time was 0."

STAND_INS = dict(solve_ivp=stand_in(integrate.solve_ivp, _solve_ivp), odeint=stand_in(integrate.odeint, _odeint))
