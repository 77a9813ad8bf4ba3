"""Turning a request into a batch, which is done in the same way in a worker and in the program itself."""

from __future__ import annotations

import contextlib
import dataclasses
import reprlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from .collation import emptied
from .samplers import BatchSampler
from .seeding import Copies, bits, seed_globals, seed_kaiten


class WorkerInfo(NamedTuple):
    id: int
    num_workers: int
    seed: int
    dataset: Any


_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """In a `DataLoader`'s worker: its `id`, `num_workers`, `seed`, and its copy of the `dataset`. Elsewhere None."""
    return _info


class Request(NamedTuple):
    """For the `part` of batch `number` of the epoch with this `seed`. A stream has no `indices`."""

    seed: int
    number: int
    indices: Any = None
    part: range = range(0)

    def describe(self) -> str:
        shown = "" if self.indices is None else f" (samples {reprlib.repr([self.indices[i] for i in self.part])})"
        return f"batch {self.number}{shown}"


class End:
    """The answer once a stream has run out."""


@dataclasses.dataclass
class Fetcher:
    dataset: Any
    collate: Callable[[Any], Any]
    batch_size: int | None  # None if each sample stands alone
    drop_last: bool

    def batch(self, request: Request) -> Any:
        seed, number, indices, part = request
        seed_globals(seed, number, part.start)
        if self.batch_size is None:
            return self.collate(self.sample(request, 0))
        if not part and len(indices):  # a rank with no share needs a sample to see what form a batch has
            return emptied(self.batch(request._replace(part=range(1))))
        if getattr(type(self.dataset), "__getitems__", None) is None:
            samples = [self.sample(request, place) for place in part]
        else:
            with _blaming(lambda: f"loading {request.describe()}"):
                samples = self.dataset.__getitems__([indices[i] for i in part])
        with _blaming(lambda: f"collating {request.describe()}"):
            return self.collate(samples)

    def sample(self, request: Request, place: int) -> Any:
        seed_kaiten(request.seed, request.number, place)
        try:  # which costs nothing, where a `with` for each sample would
            return self.dataset[request.indices[place]]
        except Exception as error:
            _blame(error, f"loading sample {request.indices[place]}")
            raise

    def stream(self) -> Iterator[Any]:
        items = self._counted()
        for each in items if self.batch_size is None else BatchSampler(items, self.batch_size, self.drop_last):
            yield self.collate(each)

    def _counted(self) -> Iterator[Any]:
        count = 0
        with _blaming(lambda: f"loading sample {count} of the stream"):
            for sample in self.dataset:
                yield sample
                count += 1


@dataclasses.dataclass
class Worker:
    """What one worker does with each request."""

    fetcher: Fetcher
    id: int
    num_workers: int
    init: Callable[[int], object] | None
    copies: Copies | None = None

    def __call__(self, message: tuple[Request, bool]) -> Any:
        global _info
        request, starts_epoch = message
        if starts_epoch:
            _info = WorkerInfo(self.id, self.num_workers, bits(request.seed, self.id) >> 65, self.fetcher.dataset)
            seed_globals(request.seed, "worker", self.id)
            self.batches = self.fetcher.stream()
        if self.copies is None:
            if self.init is not None:
                self.init(self.id)
            self.copies = Copies()
        if request.indices is None:
            return next(self.batches, End)
        self.copies.seed(request.seed, request.number, request.part.start)
        return self.fetcher.batch(request)


@contextlib.contextmanager
def _blaming(doing: Callable[[], str]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        _blame(error, doing())
        raise


def _blame(error: Exception, doing: str) -> None:
    if len(error.args) == 1 and isinstance(error.args[0], str) and str(error) == error.args[0]:
        error.args = (f"{error} (while {doing})",)
    else:  # its text is not simply its argument, as with a KeyError or an OSError
        error.add_note(f"while {doing}")
