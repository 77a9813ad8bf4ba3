"""Filters along one axis."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.signal

from kaiten.core.array import asarray, plain
from kaiten.core.function import Op
from kaiten.core.tape import Call
from kaiten.guards.arguments import axis_of, choice, inexact, integer
from kaiten.support.types import Plain, Value
from kaiten.transforms.batching import Batch, batch_rule

from ...operators.dispatch import NoRuleError, fixed, implements
from ..ndimage.filters import convolve1d
from ..sliding import Convolution
from ..stacks import Validate, floats, padded

EXTENSIONS: dict[str, Any] = dict(
    odd=dict(mode="reflect", reflect_type="odd"), even=dict(mode="reflect"), constant=dict(mode="edge"), zeros={}
)


def _correlated(long: Value, short: Value) -> Value:
    """The sum of `long[n + k] * short[k]` over k, for each n at which all of it fits."""
    return Convolution(1, "valid")(long, short[..., ::-1])


class Lfilter(Op):
    """Filters the last axis, with `a[0] = 1`. It gives the result and the last state.

    With * for the full convolution, `b * x - a * y + zi` is zero as far as the signal goes, and beyond that is the last
    state. The rule solves the transpose of those equations, which is the recursion backwards in time.
    """

    keeps_inputs = keeps_output = True

    def forward(self, call: Call, b: Plain, a: Plain, x: Plain, zi: Plain) -> Any:
        if not x.size:
            return x.copy(), zi.copy()
        return tuple(scipy.signal.lfilter(np.asarray(b), np.asarray(a), np.asarray(x), zi=np.asarray(zi)))

    def backward(self, call: Call, grad: Value) -> Any:
        """h is g, filtered by 1 / a from the end to the start
        b, a, x and zi get the correlations of h with x, -y and b, and its first elements
        """
        (b, a, x, zi), y, (y_grad, state_grad) = call.inputs, call.output[0], grad
        length = x.shape[-1]
        if not length:
            return None, None, y_grad, state_grad
        start = max(length - len(a) + 1, 0)  # from here on, y reaches into the last state
        reach = (
            _correlated(padded(state_grad[..., : len(a) - 1], length - start, 0), a)
            if start < length
            else y_grad[..., :0]
        )
        rest = np.zeros((*x.shape[:-1], len(a) - 1), x.dtype)
        h: Any = self(np.ones(1, x.dtype), a, (y_grad - padded(reach, start, 0))[..., ::-1], rest)[0][..., ::-1]
        h = np.concatenate([h, state_grad], -1)
        return (
            call.parents[0] and _correlated(h[..., : length + len(b) - 1], x),
            call.parents[1] and -_correlated(h[..., : length + len(a) - 1], y),
            call.parents[2] and _correlated(h[..., : length + len(b) - 1], b),
            h[..., : zi.shape[-1]],
        )


@batch_rule.register
def _lfilter(op: Lfilter, batch: Batch) -> Any:
    return NotImplemented if any(batch.mapped[:2]) else op(*batch.xs[:2], batch.whole(2), batch.whole(3))


def _check_leading(first: Plain) -> None:
    if not np.asarray(first).all():
        raise ValueError("the filter's a[0] must not be zero")


def _normalised(op: str, b: Any, a: Any) -> tuple[Any, Any]:
    b, a = np.atleast_1d(b, a)
    if b.ndim > 1 or a.ndim > 1 or not (b.size and a.size):
        raise ValueError(f"{op}: b and a must be vectors that are not empty, got shapes {b.shape} and {a.shape}")
    first = Validate(_check_leading)(a[0])
    return b / first, a / first


@implements(scipy.signal.lfilter)
def lfilter(b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    b, a, x, *given = floats(b, a, x, *[zi] * (zi is not None))
    (b, a), x = _normalised("lfilter", b, a), np.moveaxis(x, axis_of("lfilter", axis, x.shape), -1)
    shape = *x.shape[:-1], max(len(b), len(a)) - 1
    if given and (given[0].ndim != x.ndim or given[0].shape[axis] != shape[-1]):
        raise ValueError(f"lfilter: zi needs the axes of x, with {shape[-1]} along axis {axis}; got {given[0].shape}")
    state = np.broadcast_to(np.moveaxis(given[0], axis, -1), shape) if given else np.zeros(shape, x.dtype)
    results: Any = Lfilter()(b, a, x, state)
    y, state = (np.moveaxis(part, -1, axis) for part in results)
    return (y, state) if given else y


@implements(scipy.signal.lfilter_zi)
def lfilter_zi(b: Any, a: Any) -> Any:
    b, a = _normalised("lfilter_zi", *floats(b, a))
    b, a = (padded(x, 0, max(len(b), len(a)) - len(x)) for x in (b, a))
    return np.cumsum((b - b.sum() / a.sum() * a)[:0:-1])[::-1]  # for a steady input of 1, the output is that ratio


def _check_ones(firsts: Plain) -> None:
    if (np.asarray(firsts) != 1).any():
        raise ValueError("sos[:, 3] must be all ones")


def _sections(op: str, sos: Any) -> list[tuple[Any, Any]]:
    """The b and a of each. The ones that lead each a may not vary, so their gradient is 0."""
    if (sos := np.atleast_2d(sos)).ndim != 2 or sos.shape[1] != 6 or not len(sos):
        raise ValueError(f"{op}: sos must have shape (sections, 6), got {sos.shape}")
    return list(zip(sos[:, :3], np.concatenate([Validate(_check_ones)(sos[:, 3:4].detach()), sos[:, 4:]], 1)))


@implements(scipy.signal.sosfilt)
def sosfilt(sos: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    sos, x, *given = floats(sos, x, *[zi] * (zi is not None))
    sections, states, axis = _sections("sosfilt", sos), [], axis_of("sosfilt", axis, x.shape)
    shape = len(sections), *x.shape[:axis], 2, *x.shape[axis + 1 :]
    if given and given[0].shape != shape:
        raise ValueError(f"sosfilt: zi must have shape {shape}, got {given[0].shape}")
    for (b, a), state in zip(sections, given[0] if given else np.zeros(shape, x.dtype)):
        x, state = lfilter(b, a, x, axis, state)
        states.append(state)
    return (x, np.stack(states)) if given else x


@implements(scipy.signal.sosfilt_zi)
def sosfilt_zi(sos: Any) -> Any:
    states, gain = [], 1
    for b, a in _sections("sosfilt_zi", *floats(sos)):
        states.append(gain * lfilter_zi(b, a))
        gain = gain * b.sum() / a.sum()
    return np.stack(states)


def _both_ways(op: str, run: Callable[[Any], Any], x: Any, axis: int, padtype: str | None, padlen: int) -> Any:
    """`run` filters the last axis, from the steady state for its first sample."""
    x = np.moveaxis(x, axis_of(op, axis, x.shape), -1)
    edge = 0 if choice(op, "padtype", padtype, ("odd", "even", "constant", None)) is None else padlen
    if x.shape[-1] <= integer(op, "padlen", edge, 0):
        raise ValueError(f"{op}: x has {x.shape[-1]} samples, and needs more than padlen, which is {edge}")
    y = run(run(padded(x, edge, edge, **EXTENSIONS[padtype or "zeros"]))[..., ::-1])[..., ::-1]
    return np.moveaxis(y[..., edge : edge + x.shape[-1]], -1, axis)


@implements(scipy.signal.filtfilt)
def filtfilt(
    b: Any,
    a: Any,
    x: Any,
    axis: int = -1,
    padtype: str | None = "odd",
    padlen: int | None = None,
    method: str = "pad",
    irlen: int | None = None,
) -> Any:
    if choice("filtfilt", "method", method, ("pad", "gust")) == "gust":
        raise NoRuleError("kaiten has no derivative for method 'gust'")
    steady = lfilter_zi(b, a)
    padlen = 3 * (len(steady) + 1) if padlen is None else padlen
    return _both_ways(
        "filtfilt", lambda x: lfilter(b, a, x, zi=steady * x[..., :1])[0], asarray(x), axis, padtype, padlen
    )


@implements(scipy.signal.sosfiltfilt)
def sosfiltfilt(sos: Any, x: Any, axis: int = -1, padtype: str | None = "odd", padlen: int | None = None) -> Any:
    x = asarray(x)
    steady = sosfilt_zi(sos).reshape(-1, *[1] * (x.ndim - 1), 2)
    if padlen is None:  # three times the filter's length, to which a section of the first order adds only one
        padlen = 3 * (2 * len(steady) + 1 - (np.atleast_2d(plain(asarray(sos)))[:, [2, 5]] == 0).sum(0).min())
    return _both_ways("sosfiltfilt", lambda x: sosfilt(sos, x, zi=steady * x[..., :1])[0], x, axis, padtype, padlen)


@implements(scipy.signal.detrend)
def detrend(data: Any, axis: int = -1, type: str = "linear", bp: Any = 0, overwrite_data: bool = False) -> Any:
    x = inexact(data)
    if choice("detrend", "type", type, ("linear", "l", "constant", "c")).startswith("c"):
        return x - x.mean(axis, keepdims=True)
    x, pieces = np.moveaxis(x, axis_of("detrend", axis, x.shape), -1), []
    ends = np.unique(np.r_[0, fixed("bp", bp), x.shape[-1]]).tolist()
    if ends[0] < 0 or ends[-1] > x.shape[-1]:
        raise ValueError(f"detrend: the breakpoints {bp} must be between 0 and the length, {x.shape[-1]}")
    for start, stop in itertools.pairwise(ends):
        ramp = np.linspace(-1, 1, stop - start)  # it is orthogonal to a constant, so each is taken out by itself
        ramp, piece = (
            (ramp / np.linalg.norm(ramp)).astype(np.finfo(x.dtype).dtype),
            detrend(x[..., start:stop], type="c"),
        )
        pieces.append(piece - (piece * ramp).sum(-1, keepdims=True) * ramp)
    return np.moveaxis(np.concatenate(pieces or [x], -1), -1, axis)


@implements(scipy.signal.savgol_filter)
def savgol_filter(
    x: Any,
    window_length: int,
    polyorder: int,
    deriv: int = 0,
    delta: Any = 1.0,
    axis: int = -1,
    mode: str = "interp",
    cval: Any = 0.0,
) -> Any:
    choice("savgol_filter", "mode", mode, ("mirror", "constant", "nearest", "wrap", "interp"))
    x, settings = inexact(x), (window_length, polyorder, deriv, fixed("delta", delta))
    y = convolve1d(x, scipy.signal.savgol_coeffs(*settings), axis, mode=mode.replace("interp", "constant"), cval=cval)
    if mode != "interp":
        return y
    if (length := x.shape[axis]) < window_length:
        raise ValueError(f"savgol_filter: window_length is {window_length}, but x has only {length} samples")
    x, y, half = np.moveaxis(x, axis, -1), np.moveaxis(y, axis, -1), window_length // 2
    fit = scipy.signal.savgol_filter(np.eye(window_length), *settings).astype(x.dtype)  # each end has one polynomial
    first, last = x[..., :window_length] @ fit[:, :half], x[..., -window_length:] @ fit[:, window_length - half :]
    return np.moveaxis(np.concatenate([first, y[..., half : length - half], last], -1), -1, axis)
