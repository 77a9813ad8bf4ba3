"""`DataLoader`."""

from __future__ import annotations

import contextlib
import copy
import itertools
import operator
import reprlib
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from typing import Any, Generic, TypeVar

import numpy as np

from ..core.array import plain
from ..core.random import Seed, generator
from ..distributed.job import Job, current
from ..guards.arguments import choice, integer, number, unsupported
from ..support.interrupts import Finally
from ..support.types import Plain
from .collation import default_collate
from .fetching import End, Fetcher, Request, Worker
from .indexed import IterableDataset, Subset, TensorDataset
from .ranks import start_together, unsharded
from .samplers import BatchSampler, DistributedSampler, RandomSampler, SequentialSampler
from .seeding import apart, held_generators, own_generator
from .workers import Workers, start_context

T = TypeVar("T", covariant=True)

_FIXED = "dataset", "batch_size", "sampler", "batch_sampler", "drop_last"  # each is built into the others


class DataLoader(Generic[T]):
    """Takes samples from `dataset` and collates them into batches. Each loop over it is one epoch.

    The arguments are PyTorch's. With `num_workers`, that many processes load batches ahead. Each epoch draws one seed,
    from `generator` or else from kaiten's own, and that seed decides the order and all that the data set draws from
    kaiten, `np.random` or `random`. So the batches are the same for any number of workers.

    In a program that uses `kaiten.distributed`, each rank loads its part of every batch, as with `Batches`.

    >>> list(kt.data.DataLoader([(1, 4.0), (2, 5.0), (3, 6.0)], batch_size=2))
    [[array([1, 2]), array([4., 5.])], [array([3]), array([6.])]]
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        multiprocessing_context: Any = None,
        generator: Seed = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        shard: bool = True,
    ) -> None:
        op = "DataLoader"
        unsupported(op, pin_memory_device=pin_memory_device or None)
        choice(op, "in_order", in_order, [True])
        self.num_workers, self.timeout = integer(op, "num_workers", num_workers, 0), number(op, "timeout", timeout, 0)
        if not num_workers:
            _exclude("num_workers=0", timeout=timeout or None, multiprocessing_context=multiprocessing_context)
            _exclude("num_workers=0", prefetch_factor=prefetch_factor, persistent_workers=persistent_workers)
        if sys.platform == "emscripten":  # a browser has no processes, and the batches do not depend on them
            self.num_workers = 0
        self._is_stream = isinstance(dataset, IterableDataset)
        if self._is_stream:
            _exclude("an IterableDataset", shuffle=shuffle, sampler=sampler, batch_sampler=batch_sampler)
        elif not hasattr(dataset, "__getitem__"):
            kind = type(dataset).__name__
            raise TypeError(f"{op}: needs a data set with __getitem__, or an IterableDataset, got a {kind}")
        if sampler is not None:
            _exclude("a sampler", shuffle=shuffle)
        if batch_sampler is not None:
            size = batch_size != 1 and batch_size
            _exclude("a batch_sampler", batch_size=size, shuffle=shuffle, sampler=sampler, drop_last=drop_last)
            batch_size = None
        elif batch_size is None:
            _exclude("batch_size=None", drop_last=drop_last)
        else:
            batch_size = integer(op, "batch_size", batch_size, 1)
        if sampler is None and not self._is_stream:
            sampler = RandomSampler(dataset) if shuffle else SequentialSampler(dataset)
        if batch_size is not None:
            batch_sampler = BatchSampler(dataset if sampler is None else sampler, batch_size, bool(drop_last))
        self.sampler: Any = sampler
        self.batch_sampler: Any = batch_sampler
        self.dataset, self.batch_size, self.drop_last = dataset, batch_size, bool(drop_last)
        self.collate_fn = collate_fn or (_as_it_is if batch_sampler is None else default_collate)
        self.generator, self.shard, self.pin_memory = own_generator(op, generator), shard, pin_memory
        self.prefetch_factor = None if prefetch_factor is None else integer(op, "prefetch_factor", prefetch_factor, 1)
        self.multiprocessing_context = multiprocessing_context and start_context(multiprocessing_context)
        self.worker_init_fn, self.persistent_workers = worker_init_fn, persistent_workers
        self._epoch: dict[str, Any] | None = None  # the latest one, while it is unfinished
        self._resumes = False
        self._idle: list[Workers] = []

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and name in vars(self):
            raise ValueError(f"DataLoader: {name} cannot be changed; make a new loader")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle": []}

    def __len__(self) -> int:
        return len(self._source())

    def __iter__(self) -> Iterator[Any]:
        if not self._resumes or self._epoch is None:
            seed = int(generator(self.generator).integers(2**63))
            marks = {name: each.epoch for name, each in self._epoch_samplers() if hasattr(each, "epoch")}
            self._epoch = dict(seed=seed, done=0, generators=_states(self._order_generators()), marks=marks)
        self._resumes, job = False, current()
        is_cut = any(isinstance(each, DistributedSampler) for _, each in self._epoch_samplers())
        if job.size > 1 and self.shard and self.batch_sampler is not None and not self._is_stream and not is_cut:
            return self._counted(self._parts(job, self._epoch), self._epoch)
        return self._counted(unsharded(job, self._whole(self._epoch)), self._epoch)

    def state_dict(self) -> dict[str, Any]:
        """Where the latest loop stands, and the generators that later ones draw from, in a form for `kt.save`."""
        return dict(plan=self._plan(), epoch=copy.deepcopy(self._epoch), generators=_states(self._all_generators()))

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Let the next loop give the rest of the saved epoch. With no `generator` of its own, this sets kaiten's."""
        if not isinstance(state_dict, Mapping) or set(state_dict) != {"plan", "epoch", "generators"}:
            raise ValueError(f"load_state_dict: needs a DataLoader's state_dict, got {reprlib.repr(state_dict)}")
        if state_dict["plan"] != self._plan():
            raise ValueError(f"load_state_dict: the state is for {state_dict['plan']}, but this has {self._plan()}")
        _set_states(self._all_generators(), state_dict["generators"])
        self._epoch, self._resumes = copy.deepcopy(state_dict["epoch"]), True

    def _source(self) -> Any:
        """What an epoch's order comes from."""
        return next(each for each in (self.batch_sampler, self.sampler, self.dataset) if each is not None)

    def _epoch_samplers(self) -> list[tuple[str, Any]]:
        """Those parts that want to be told the number of each epoch."""
        parts = dict(outer=self._source(), inner=getattr(self._source(), "sampler", None))
        return [(name, each) for name, each in parts.items() if hasattr(each, "set_epoch")]

    def _order_generators(self) -> dict[str, np.random.Generator]:
        found = held_generators("order", self._source())
        theirs = [] if self._is_stream else [rng for _, rng in held_generators("", self.dataset)]
        return {name: rng for name, rng in found if rng not in theirs}

    def _all_generators(self) -> dict[str, np.random.Generator]:
        held = dict(held_generators("dataset", self.dataset))
        return held | self._order_generators() | {"seeds": generator(self.generator)}

    def _plan(self) -> str:
        samples, batches = (operator.length_hint(each) or "?" for each in (self.dataset, self))
        kind = f"{max(self.num_workers, 1)} streams" if self._is_stream else type(self.sampler).__name__
        return f"{samples} samples in {batches} batches of {self.batch_size or '?'} from {kind}"

    def _counted(self, batches: Any, epoch: dict[str, Any]) -> Iterator[Any]:
        with contextlib.closing(batches):
            for batch in batches:
                epoch["done"] += 1
                yield batch
        if self._epoch is epoch:
            self._epoch = None

    def _rewind(self, epoch: Mapping[str, Any]) -> None:
        """An epoch is resumed by going through its order again from the start, and skipping what was done."""
        _set_states(self._order_generators(), epoch["generators"])
        for name, each in self._epoch_samplers():
            if name in epoch["marks"]:
                each.set_epoch(epoch["marks"][name])

    def _requests(self, epoch: Mapping[str, Any], part: Callable[[int], range]) -> Iterator[Request]:
        order = apart(itertools.islice(enumerate(self._source()), epoch["done"], None), epoch["seed"], "order")
        for count, drawn in order:
            indices = [drawn] if self.batch_sampler is None else list(drawn)
            yield Request(epoch["seed"], count, indices, part(len(indices)))

    def _whole(self, epoch: Mapping[str, Any]) -> Iterator[Any]:
        if epoch["done"]:
            self._rewind(epoch)
        if self._is_stream:
            requests = (Request(epoch["seed"], count) for count in itertools.count())
            with contextlib.closing(self._load(requests, epoch["seed"])) as batches:
                yield from itertools.islice(batches, epoch["done"], None)
        else:
            yield from self._load(self._requests(epoch, range), epoch["seed"])

    def _parts(self, job: Job, epoch: dict[str, Any]) -> Iterator[Any]:
        start_together(job, "DataLoader", self._plan(), _telltales(self.dataset))
        epoch |= job.broadcast("shuffling", epoch)
        self._rewind(epoch)
        ahead, behind, sample = itertools.tee(self._requests(epoch, job.shares.part), 3)
        first = next(sample, Request(0, 0, [])).indices
        del sample
        start_together(job, "DataLoader", f"a first batch of the samples {first}", [])
        with contextlib.closing(self._load(ahead, epoch["seed"])) as batches:
            for _ in job.shares.deal((0, len(request.indices)) for request in behind):
                yield next(batches)
            yield from batches  # there are none, but the workers have yet to learn that

    def _load(self, requests: Iterator[Request], seed: int) -> Generator[Any, None, None]:
        size = None if self.batch_sampler is None else self.batch_size or 1
        fetcher = Fetcher(self.dataset, self.collate_fn, size, self.drop_last)
        if not self.num_workers:
            batches = fetcher.stream() if self._is_stream else (fetcher.batch(request) for request in requests)
            yield from apart(batches, seed, "worker", 0)
            return
        workers = self._idle.pop() if self._idle else Workers()
        with Finally(lambda: None if workers in self._idle else workers.stop()):
            for i in range(len(workers.members), self.num_workers):
                worker = Worker(fetcher, i, self.num_workers, self.worker_init_fn)
                workers.start(start_context(self.multiprocessing_context), worker)
            yield from self._in_turns(workers, requests)
            if self.persistent_workers and not self._idle:
                self._idle.append(workers)

    def _in_turns(self, workers: Workers, requests: Iterator[Request]) -> Iterator[Any]:
        """A worker gets a new request for each batch that it delivers, until the requests or its stream run out."""
        waiting: deque[tuple[int, Request]] = deque()

        def ask(worker: int, starts_epoch: bool = False) -> None:
            if (request := next(requests, None)) is not None:
                workers.ask(worker, (request, starts_epoch))
                waiting.append((worker, request))

        for turn in range(self.prefetch_factor or 2):
            for worker in range(self.num_workers):
                ask(worker, not turn)
        while waiting:
            worker, request = waiting.popleft()
            if (batch := workers.receive(worker, self.timeout, request.describe)) is not End:
                ask(worker)
                yield batch


def _exclude(given: str, **others: Any) -> None:
    if names := [name for name, value in others.items() if value is not None and value is not False]:
        raise ValueError(f"DataLoader: {' and '.join(names)} cannot be used with {given}")


def _as_it_is(sample: Any) -> Any:
    return sample


def _states(generators: Mapping[str, np.random.Generator]) -> dict[str, Any]:
    return {name: rng.bit_generator.state for name, rng in generators.items()}


def _set_states(generators: Mapping[str, np.random.Generator], states: Mapping[str, Any]) -> None:
    if set(generators) != set(states):
        raise ValueError(f"DataLoader: the state has the generators {sorted(states)}, but this {sorted(generators)}")
    for name, rng in generators.items():
        rng.bit_generator.state = states[name]


def _telltales(dataset: Any) -> list[Plain]:
    """Arrays that differ if the ranks hold different data, and that can be had without loading a sample."""
    if isinstance(dataset, Subset):
        return [np.asarray(dataset.indices)]
    return [plain(a) for a in dataset.tensors] if isinstance(dataset, TensorDataset) else []
