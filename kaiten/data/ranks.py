"""What `Batches` and `DataLoader` do when a loop over them starts, for the sake of the other ranks."""

import warnings
from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np

from ..distributed.job import Job
from ..distributed.shares import Loop
from ..support.types import Plain

T = TypeVar("T")


def start_together(job: Job, kind: str, plan: str, arrays: Iterable[Plain]) -> None:
    """Check that the ranks have one `plan` and the same `arrays`, and give them different random numbers.

    Cutting up data that was already divided among the ranks would leave most of it out.
    """
    glimpses = [a.flat[:: a.size // 61 + 1] for a in arrays if a.dtype.kind in "biufc"]
    advice = "if each rank has data of its own, pass shard=False"
    try:
        job.meet(f"starting a loop over {kind}", same=plan)
    except ValueError as error:
        raise ValueError(f"{error}; {advice}") from None
    # One array that agrees is enough, since each rank may have augmented the others.
    pairs = list(zip(glimpses, job.broadcast("comparing data", glimpses)))
    if pairs and not any(a.shape == b.shape and np.allclose(a, b, 1e-3, 1e-6, True) for a, b in pairs):
        warnings.warn(f"{kind}: rank {job.rank} holds other data than rank 0; {advice}", stacklevel=4)
    job.part_generators()


def unsharded(job: Job, batches: Iterable[T]) -> Iterator[T]:
    """While this loop lasts, an optimizer may step on one rank's gradients."""
    job.shares.whole_loops.add(loop := Loop())
    yield from batches
    del loop
