"""The derivative of an ODE's solution, by a Runge-Kutta method on the tape.

If y is SciPy's solution, a nearby one is y + d, where d' = f(t, y + d) - f(t, y). The value of d is 0 throughout, and
its derivatives are those of the solution. It is integrated by Dormand and Prince's method, or if stiff by Radau's.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.integrate import RK45, Radau

from kaiten.core.array import asarray
from kaiten.core.peeking import constant
from kaiten.support.types import Plain

from .changes import ORDER, change, remainder, up_to
from .implicit import NoDerivative, following
from .probing import Probe
from .running import Example, Solved, numbers

Slope = Callable[[Any, Any], Any]

# Radau's method fits a cubic through the start and these three points of a step.
RADAU_NODES = np.array([4 - 6**0.5, 4 + 6**0.5, 10]) / 10
_POWERS = RADAU_NODES[:, None] ** np.arange(1, 4)
_RADAU_WEIGHTS = (_POWERS / np.arange(1, 4)) @ np.linalg.inv(_POWERS / RADAU_NODES[:, None])


def shifted(name: str, f: Slope, t: Any, y: Any, by: Any) -> Any:
    """The solution through `(t, y)`, at a time that is later `by` a change. Kutta's step is exact to third order."""
    first = f(t, y)
    second = f(t + by / 2, y + by / 2 * first)
    third = f(t + by, y + by * (2 * second - first))
    return y + by / 6 * (first + 4 * second + third) + remainder(name, by)


def _steps(example: Example, f: Slope, dense: Any, is_stiff: bool, options: dict[str, Any]) -> Any:
    """The times for one example, as fractions of the whole span, and the highest derivative that it has."""
    times, options = dense.ts, numbers(options)
    if times[0] == times[-1]:
        return np.array([0.0, 1.0]), ORDER
    probe = Probe(example, lambda t, nudge: f(t, dense(t) + nudge), times[0])
    scale = np.maximum(np.abs(states := dense(times)).max(1), np.where(states.any(1), 0, 1))
    v = first = example.direction(scale).astype(states.dtype)
    probe.check_jumps(times, v, "end the span there, or at an event, and start again")

    def slope(t: float, v: Plain) -> Plain:  # Radau's method takes only real numbers
        v = np.ascontiguousarray(v).view(states.dtype)
        return probe.slope(t, v, (abs(v) / scale).max()).astype(states.dtype).view(float)

    rtol = max(np.min(options.get("rtol", 1e-3)), probe.noise)
    atol = np.repeat(np.minimum(options.get("atol", 1e-6), rtol * scale) + probe.noise * scale, v.itemsize // 8)
    mesh, v, size = [times[0]], v.view(float), np.inf
    for end in [*times[5:-1:5], times[-1]]:  # so that no pulse which SciPy has found is stepped over
        limits = dict(first_step=min(size, abs(end - mesh[-1])), max_step=options.get("max_step", np.inf))
        solver = (Radau if is_stiff else RK45)(slope, mesh[-1], v, end, rtol=rtol, atol=atol, **limits)
        while solver.status == "running" and len(mesh) < 100 * len(times) + 100_000:
            with np.errstate(all="ignore"):
                solver.step()
            mesh.append(solver.t)
        if solver.status != "finished":
            raise NoDerivative(f"the equation for its derivative did not converge near t = {mesh[-1]:.6g}")
        v, size = solver.y, solver.h_abs
    return (np.array(mesh) - times[0]) / (times[-1] - times[0]), probe.smoothness(mesh, first)


def _finest(meshes: Sequence[Plain]) -> Plain:
    """One mesh that is nowhere coarser than any of these."""
    points = np.unique(np.concatenate(meshes))
    allowed = np.min([np.diff(mesh)[np.searchsorted(mesh, points[:-1], "right") - 1] for mesh in meshes], 0)
    kept, longest = [0.0], np.inf
    for start, end, size in zip(points, points[1:], allowed):
        if end - kept[-1] > (longest := min(longest, size)):
            kept, longest = [*kept, start], size
    return np.array([*kept, 1.0])


class Variation:
    """The deviation d, as a polynomial in each step. `dense` holds SciPy's solution for each example."""

    def __init__(
        self, solved: Solved, f: Slope, start: tuple[Any, Any], dense: list[Any], is_stiff: bool, options: Any
    ) -> None:
        self.solved, self.name, self.f, self.dense = solved, solved.name, f, dense
        meshes, orders = zip(*solved.each(lambda example, own: _steps(example, f, own, is_stiff, options), dense))
        self.mesh = _finest(meshes)
        self.t0, self.span = solved.joined([(own.ts[0], own.ts[-1] - own.ts[0]) for own in dense])
        nodes = RADAU_NODES if is_stiff else np.append(RK45.C, 1)
        places = self.mesh[:-1, None] + np.diff(self.mesh)[:, None] * nodes
        times = [own.ts[0] + places * (own.ts[-1] - own.ts[0]) for own in dense]
        states = [own(t.ravel()).T.reshape(*t.shape, -1) for own, t in zip(dense, times)]
        times, states = solved.joined(times), solved.joined(states)

        t0, y0 = map(asarray, start)
        y0 = y0.astype(states.dtype)
        d = change(shifted(self.name, f, t0, y0, -change(t0)) if t0.requires_grad else y0)
        pieces, slope = [], None
        for k, width in enumerate(np.diff(self.mesh)):
            if is_stiff:
                piece = self._implicit(times[k], states[k], width * self.span, d)
            else:
                piece, slope = self._explicit(times[k], states[k], width * self.span, d, slope)
            pieces.append(np.concatenate([d[None], piece]))
            d = pieces[-1].sum(0)
        # The coefficients of 1, s, s², ..., where s runs from 0 to 1 in a step.
        self.pieces = up_to(solved, np.stack(pieces), min(orders))

    def _explicit(self, times: Any, states: Any, h: Any, d: Any, first: Any) -> tuple[Any, Any]:
        slopes = [change(self.f(times[0], states[0] + d)) if first is None else first]
        for i, weights in enumerate([*RK45.A[1:], RK45.B], 1):
            slopes.append(change(self.f(times[i], states[i] + d + (h * weights[:i]) @ np.stack(slopes))))
        return (h * RK45.P.T) @ np.stack(slopes), slopes[-1]  # the last slope is the next step's first

    def _implicit(self, times: Any, states: Any, h: Any, d: Any) -> Any:
        def residual(flat: Any) -> Any:
            rises = flat.reshape(states.shape)
            slopes = np.stack([self.f(times[i], states[i] + d + rises[i]) for i in range(3)])
            return (rises - (h * _RADAU_WEIGHTS) @ slopes).ravel()

        rises = following(self.name, residual, np.zeros(states.size, states.dtype))
        return np.linalg.inv(_POWERS) @ asarray(rises).reshape(states.shape)

    def at(self, times: Any, values: Any) -> Any:
        """SciPy's `values`, a row for each of `times`, on the tape. A time may be tracked."""
        fixed = constant(asarray(times))
        places = (fixed - self.t0) / np.where(self.span == 0, 1, self.span)
        steps = np.clip(np.searchsorted(self.mesh, places, "right") - 1, 0, len(self.mesh) - 2)
        within = (places - asarray(self.mesh)[steps]) / asarray(np.diff(self.mesh))[steps]
        powers = within[:, None, None] ** np.arange(self.pieces.shape[1])[:, None]
        ys = values + (powers * self.pieces[steps]).sum(1)
        if not any(getattr(t, "requires_grad", False) for t in times):
            return ys
        return np.stack([self.later(fixed[i], ys[i], t) for i, t in enumerate(times)])

    def later(self, t: Any, y: Any, tracked: Any) -> Any:
        return shifted(self.name, self.f, t, y, change(tracked)) if getattr(tracked, "requires_grad", False) else y
