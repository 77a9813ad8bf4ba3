"""Gradients with respect to chosen arrays, without touching any `.grad`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from .array import NdArray, asarray, wrap
from .backward import starting_gradient, walk
from .call import Call
from .habits import advising
from .mode import recording
from .types import ArrayLike


def maker(x: NdArray) -> Call | None:
    """The call that made the present value of `x`."""
    return x._call if x.requires_grad else None


def history(roots: Iterable[Call | None], oldest: int) -> list[Call]:
    """The calls that `roots` came from, oldest first. One older than `oldest` is listed, but not followed further."""
    seen = {root for root in roots if root is not None}
    stack = list(seen)
    while stack:
        call = stack.pop()
        if call.order >= oldest:
            for parent in call.parents:
                if parent is not None and parent not in seen:
                    seen.add(parent)
                    stack.append(parent)
    return sorted(seen, key=lambda call: call.order)


class Pullback:
    """The part of the tape between `targets` and `y`, which can be walked many times."""

    def __init__(self, y: NdArray, targets: Sequence[Call], oldest: int | None = None) -> None:
        self.root, self.targets = maker(y), targets
        self.oldest = min((target.order + 1 for target in targets), default=0) if oldest is None else oldest
        self.route = set(targets)
        for call in history([self.root], self.oldest):
            if call.order >= self.oldest and not self.route.isdisjoint(call.parents):
                self.route.add(call)

    def __call__(self, seed: NdArray, record: bool) -> list[NdArray]:
        found = {}
        if self.root in self.route:
            start = seed if record else seed.data
            found = walk(
                self.root, start, targets=set(self.targets), route=self.route, oldest=self.oldest, record=record
            )
        grads = [found[t] if t in found else np.zeros(t.shape, t.dtype) for t in self.targets]
        return [grad if isinstance(grad, NdArray) else wrap(grad) for grad in grads]


@advising
def gradients(
    y: ArrayLike, xs: NdArray | Iterable[NdArray], grad: ArrayLike = None, create_graph: bool = False
) -> list[NdArray]:
    """The gradient of `y` with respect to each of `xs`. No `.grad` changes, and the tape is not released.

    With `create_graph`, the results are on the tape and can be differentiated in turn.

    >>> x = kt.array(3.0, requires_grad=True)
    >>> (slope,) = kt.gradients(x**3, [x], create_graph=True)
    >>> print(slope, kt.gradients(slope, [x])[0])
    27.0 18.0
    """
    targets = []
    for position, x in enumerate([xs] if isinstance(xs, NdArray) else xs):
        call = maker(x) if isinstance(x, NdArray) else None
        if call is None:
            raise ValueError(
                f"gradients: xs[{position}] is not tracked; make it with requires_grad=True before its use"
            )
        targets.append(x._leaf or call)
    y = asarray(y)
    if not y.requires_grad:
        raise RuntimeError("gradients: y is not on the tape. It was computed under no_grad, or from no tracked array")
    with recording(create_graph):
        grads = Pullback(y, targets)(starting_gradient(y, grad, "gradients"), create_graph)
    return [tracked(g) for g in grads] if create_graph else grads


def tracked(x: NdArray) -> NdArray:
    """`x`, on the tape even if it is a constant, so that differentiating it gives zeros and not an error."""
    if x.dtype.kind in "fc":
        x.requires_grad = True
    return x


def differentiate(f: Callable[..., NdArray], call: Call, grad: NdArray) -> tuple[NdArray | None, ...]:
    """The backward rule of a fused call for higher orders: run `f`, its equal in plain ops, and differentiate that."""
    # The copies tell apart two inputs that are the same array, or of which one was computed from the other.
    inputs = [x.copy("K") if need else x for x, need in zip(call.inputs, call.needs)]
    targets = [x._call for x, need in zip(inputs, call.needs) if need]
    grads = iter(Pullback(f(*inputs), targets)(grad, record=True))
    return tuple(next(grads) if need else None for need in call.needs)
