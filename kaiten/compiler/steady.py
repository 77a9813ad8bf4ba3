"""Work on the weights alone, such as folding and packing them, which is done again only when they have changed."""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from ..core.access import unwrap
from ..core.kinds import Bilinear
from ..core.recording import recording
from ..core.views import Viewing
from ..guards.user_function import Checked
from ..program.steps import Step, Value, needed, unexpected
from ..support.interrupts import errstate
from ..support.trees import leaves

MOST_ELEMENTS = 4096  # in an input of an ordinary step: to compare more would cost as much as to take the step


def is_steady(step: Step, made: Container[Value]) -> bool:
    """Whether it makes constants out of what is held, and what such steps have `made`. Products are the real work."""
    if step.effects or isinstance(step.op, Checked | Bilinear) or (step.checks and step.op is not unexpected):
        return False
    largest = max((math.prod(x.shape) for x in step.inputs), default=0)
    is_whole_view = isinstance(step.op, Viewing) and math.prod(step.result.shape) == largest
    if largest > MOST_ELEMENTS and not (is_whole_view or getattr(step.op, "prepares_weights", False)):
        return False
    is_constant = all(x.held is not None or x in made for x in step.inputs) and not any(y.tracked for y in step.outputs)
    return is_constant and not any(map(callable, leaves((step.args, step.kwargs))))


def steady_steps(steps: Sequence[Step]) -> list[Step]:
    found, made = [], set[Value]()
    for step in steps:
        if is_steady(step, made):
            found.append(step)
            made.update(step.outputs)
    return found


class Steady:
    """Takes the steady ones out of `steps`, and leaves the `others`. Views stay there too, since they cost nothing."""

    def __init__(self, steps: Sequence[Step], outputs: Sequence[Value]) -> None:
        steady = steady_steps(steps)
        work = {step for step in steady if not isinstance(step.op, Viewing)}
        self.others = needed([step for step in steps if step not in work], outputs)
        made, read = {y for step in work for y in step.outputs}, [x for step in self.others for x in step.inputs]
        self.outputs = [y for y in dict.fromkeys([*read, *outputs]) if y in made]
        self.steps = needed(steady, self.outputs)
        self.held = list(
            dict.fromkeys(x.held for step in self.steps for x in step.inputs if x.held is not None and not x.fixed)
        )
        self.known: tuple[list[bytes], list[Any]] | None = None  # the numbers that were held, and what came of them

    def results(self) -> list[Any]:
        """A plain array for each of the `outputs`."""
        known, now = self.known, [*map(unwrap, self.held)]
        if known is None or not _are_equal(known[0], now):
            contents, arrays = [a.tobytes() for a in now], dict[Value, Any]()
            with recording(False), errstate(all="ignore"):
                for step in self.steps:
                    step.run(arrays)
            known = self.known = contents, [unwrap(arrays[y]).copy("K") for y in self.outputs]
        return known[1]


def _are_equal(contents: list[bytes], arrays: list[Any]) -> bool:
    try:
        return all(map(bytes.startswith, contents, arrays))  # which makes no copy
    except ValueError:  # one is not contiguous
        return contents == [*map(np.ndarray.tobytes, arrays)]
