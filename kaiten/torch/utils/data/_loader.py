"""`DataLoader`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from .... import data
from ....data.fetching import Request
from ..._tensor import lacks, unbox
from ._collation import default_collate, default_convert
from ._samples import RandomSampler, SequentialSampler

T = TypeVar("T", covariant=True)


class DataLoader(data.DataLoader[T]):
    """Outside the workers, samplers and data sets draw from the program's own generators, as they do in PyTorch."""

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        batch_sampler: Any = None,
        num_workers: int = 0,
        collate_fn: Any = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Any = None,
        multiprocessing_context: Any = None,
        generator: Any = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,  # False allows any order, and so this one too
    ) -> None:
        if sampler is None and batch_sampler is None and not isinstance(dataset, data.IterableDataset):
            sampler = RandomSampler(dataset, generator=generator) if shuffle else SequentialSampler(dataset)
            shuffle = False
        collate_fn = collate_fn or (default_convert if batch_size is batch_sampler is None else default_collate)
        order = batch_size, bool(shuffle), sampler, batch_sampler
        workers = timeout, worker_init_fn, multiprocessing_context, unbox(generator)
        ahead: Any = dict(prefetch_factor=prefetch_factor, persistent_workers=bool(persistent_workers), shard=False)
        super().__init__(dataset, *order, num_workers, collate_fn, pin_memory, bool(drop_last), *workers, **ahead)

    def __iter__(self) -> Iterator[Any]:
        return _Iterator(self, super().__iter__() if self.num_workers else self._here())

    def _here(self) -> Iterator[Any]:
        dataset, fetch = self.dataset, getattr(self.dataset, "__getitems__", None)
        if self.batch_sampler is None:
            samples = iter(dataset) if self._is_stream else (dataset[i] for i in self.sampler)
        elif self._is_stream:
            samples = iter(self.batch_sampler)
        else:
            samples = (fetch(batch) if fetch else [dataset[i] for i in batch] for batch in self.batch_sampler)
        return map(self.collate_fn, samples)

    def _requests(self, epoch: Mapping[str, Any], part: Callable[[int], range]) -> Iterator[Request]:
        for count, drawn in enumerate(self._source()):
            indices = [drawn] if self.batch_sampler is None else list(drawn)
            yield Request(epoch["seed"], count, indices, part(len(indices)))

    def state_dict(self, *_: Any, **__: Any) -> Any:
        lacks("a DataLoader's state; kaiten.data.DataLoader has one")

    load_state_dict = state_dict


class _Iterator:
    def __init__(self, loader: DataLoader[Any], batches: Iterator[Any]) -> None:
        self._loader, self._batches = loader, batches

    def __iter__(self) -> _Iterator:
        return self

    def __next__(self) -> Any:
        return next(self._batches)

    def __len__(self) -> int:
        return len(self._loader)

    next = __next__  # as programs from before 2023 write
