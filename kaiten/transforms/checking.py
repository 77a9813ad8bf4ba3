"""`gradcheck`: derivatives against finite differences."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..core.array import asarray, plain
from ..core.recording import recording
from ..support.types import Plain
from . import containers
from .derivatives import jvp, vjp

STEP = 1e-6
RTOL, ATOL = 1e-5, 1e-7
MOST_ELEMENTS = 256  # each costs two runs of `f`


def gradcheck(f: Callable[..., Any], *xs: Any, order: int = 1, forward_mode: bool = False) -> bool:
    """Check the derivatives of `f` at `xs`, up to `order`, against central differences. Returns True or raises.

    Every element of a float or complex argument is checked; of one with over 256 elements, a sample and one random
    direction through them all. Integer arrays are passed on as they are. `forward_mode` checks `kt.jvp` too. The
    AssertionError names the worst element.

    >>> kt.gradcheck(lambda x, y: np.sin(x) * y, [1.0, 2.0], 3.0, order=2)
    True
    """
    if order < 1:
        raise ValueError(f"gradcheck: order must be at least 1, got {order}")
    with recording(False):
        arguments = tuple(asarray(x) if _is_numbers(x) else x for x in xs)
        given = containers.leaves(arguments)
        varies = [np.asarray(plain(x)).dtype.kind in "fc" for x in given]
        if not any(varies):
            raise TypeError("gradcheck: there is no float argument to vary; convert one with .astype(np.float64)")

        def flat(*values: Any) -> list[Any]:
            remaining = iter(values)
            mixed = [next(remaining) if vary else x for x, vary in zip(given, varies)]
            return [
                y
                for y in map(asarray, containers.leaves(f(*containers.rebuild(arguments, mixed))))
                if y.dtype.kind in "fc"
            ]

        points = [np.array(plain(x)) for x, vary in zip(given, varies) if vary]
        names = [f"argument {i}" for i, vary in enumerate(varies) if vary]
        for name, x in zip(names, points):
            _require_double(x, name)
        rng = np.random.default_rng(0)
        for level in range(1, order + 1):
            weights = _check(flat, points, names, level, forward_mode, rng)
            # The next order is the first order of the pullback, as a function of the point and of the weights.
            flat, points = _pullback_of(flat, len(points)), points + weights
            names = names + ["the arriving gradient"] * len(weights)
    return True


def _is_numbers(x: Any) -> bool:
    return isinstance(x, list) and all(isinstance(leaf, int | float | complex) for leaf in containers.leaves(x))


def _require_double(x: Plain, name: str) -> None:
    if np.finfo(x.dtype).bits < 64:
        raise TypeError(
            f"gradcheck: {name} is {x.dtype}, which is too coarse for finite differences; convert the inputs, and any "
            "model, with .astype(np.float64)"
        )


def _pullback_of(f: Callable[..., Any], count: int) -> Callable[..., Any]:
    return lambda *values: list(vjp(f, *values[:count])[1](list(values[count:])))


def _random_like(x: Plain, rng: np.random.Generator) -> Plain:
    # Magnitudes stay away from zero, so that no element's error is hidden by its weight.
    values = rng.uniform(0.5, 1.5, x.shape) * rng.choice([-1, 1], x.shape)
    return np.asarray(values * np.exp(1j * rng.uniform(0, 7, x.shape)) if x.dtype.kind == "c" else values)


def _inner(xs: Sequence[Plain], ys: Sequence[Plain]) -> float:
    return float(sum(np.vdot(x, y).real for x, y in zip(xs, ys)))


def _probes(x: Plain, rng: np.random.Generator) -> Iterator[tuple[str, Plain]]:
    """Directions in which to move `x`, each with its name."""
    if x.size > MOST_ELEMENTS:
        yield "a random direction", _random_like(x, rng)
    for position in rng.permutation(x.size)[:MOST_ELEMENTS]:
        index = tuple(map(int, np.unravel_index(position, x.shape)))
        for unit, part in [(1, ""), (1j, "the imaginary part of ")][: 1 + (x.dtype.kind == "c")]:
            direction = np.zeros_like(x)
            direction[index] = unit * max(1, abs(x[index]) / 100)  # a step must survive being added to a large number
            yield f"{part}element {index}", direction


def _check(
    f: Callable[..., Any], xs: list[Plain], names: list[str], order: int, forward_mode: bool, rng: np.random.Generator
) -> list[Plain]:
    """Check the gradient of a randomly weighted sum of `f`'s results, and return the weights."""
    ys, pullback = vjp(f, *xs)
    if not ys:
        raise TypeError("gradcheck: f returned no float array")
    for y in ys:
        _require_double(y, "the result")
    weights = [_random_like(y, rng) for y in ys]
    grads = pullback(weights)
    rounding = 10 * np.finfo(float).eps * sum(np.abs(y).sum() for y in ys) / STEP

    def slope(k: int, direction: Plain) -> float:
        def at(step: float) -> list[Plain]:
            return [plain(y) for y in f(*[asarray(x + step * direction if i == k else x) for i, x in enumerate(xs)])]

        return _inner(weights, [after - before for after, before in zip(at(STEP), at(-STEP))]) / (2 * STEP)

    findings = [
        (
            f"{where} of {names[k]}",
            "backward",
            _inner([grads[k]], [direction]),
            "finite differences",
            slope(k, direction),
        )
        for k, x in enumerate(xs)
        for where, direction in _probes(x, rng)
    ]
    if forward_mode:
        directions = [_random_like(x, rng) for x in xs]
        pushed = _inner(weights, jvp(f, xs, directions)[1])
        findings.append(("a random direction", "forward mode", pushed, "backward", _inner(grads, directions)))

    def badness(finding: tuple[str, str, float, str, float]) -> float:
        *_, got, _, expected = finding
        excess = abs(got - expected) / (ATOL + rounding + RTOL * abs(expected))
        return np.inf if np.isnan(excess) else float(excess)

    if findings and badness(worst := max(findings, key=badness)) > 1:
        raise AssertionError(
            f"gradcheck: order {order} is wrong at {{}}: {{}} gives {{:.9g}}, {{}} {{:.9g}}".format(*worst)
        )
    return weights
