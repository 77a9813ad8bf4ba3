"""Data sets, samplers, collation and `DataLoader`, beside PyTorch's. `test_workers.py` has the processes' fates."""

import collections
import copy
import inspect
import itertools
import random
import sys

import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from kaiten import data, nn, optimizers
from kaiten.data import DataLoader, TensorDataset
from tests.helpers import close, normal, tracked

X = normal(23, 4, dtype=np.float32)
Y = X[:, :3].argmax(1)
Pair = collections.namedtuple("Pair", "left right")
WORKERS = [0, pytest.param(2, marks=pytest.mark.skipif(sys.platform != "linux", reason="forks"))]
forks = pytest.mark.skipif(sys.platform != "linux", reason="forks")


def same(got, expected):
    """The same containers, and for each tensor an ndarray of its dtype and values."""
    if hasattr(expected, "numpy"):
        np.testing.assert_array_equal(got, expected.numpy(), strict=True)
        return
    assert type(got) is type(expected)
    if isinstance(expected, dict):
        same(list(got.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        assert len(got) == len(expected)
        for pair in zip(got, expected):
            same(*pair)
    else:
        np.testing.assert_equal(got, expected)


class Noisy(data.Dataset):
    """Draws from each of the three global generators."""

    def __len__(self):
        return len(X)

    def __getitem__(self, i):
        noise = [kt.random.random().item(), np.random.rand(), random.random(), 0]  # noqa: NPY002
        return X[i] + np.float32(noise), Y[i]


def stream(library, noisy=False):
    class Stream(library.IterableDataset):
        def __iter__(self):
            info = library.get_worker_info()
            for i in range(info.id**2, 17, info.num_workers) if info else range(17):
                yield i + noisy * (kt.random.random().item() + random.random())

    return Stream()


@pytest.mark.parametrize("name", [name for name in data.__all__ if "Sampler" in name[1:]] + ["DataLoader", "Subset"])
def test_the_arguments_are_pytorchs(torch, name):
    ours, theirs = (inspect.signature(getattr(library, name)).parameters for library in (data, torch.utils.data))
    assert [(p.name, p.kind, p.default) for p in ours.values() if p.name != "shard"] == [
        (p.name, p.kind, p.default) for p in theirs.values()
    ]


@pytest.mark.parametrize(
    "sample",
    [
        lambda i: i,
        lambda i: (i / 2, i > 0, np.float32(i), np.uint8(i), np.array(i)),
        lambda i: [X[i], f"name {i}", b"raw"],
        lambda i: {"x": X[:2] * i, "more": {"y": Y[i], "names": ["a", "b"]}},
        lambda i: Pair(X[i], Pair(i, [i, i])),
        lambda i: collections.OrderedDict(b=i, a=X[:0]),
        lambda i: "text",
    ],
)
def test_collation(torch, sample):
    batch = [sample(i) for i in range(3)]
    same(data.default_collate(batch), torch.utils.data.default_collate(batch))


def test_a_batch_is_a_copy_and_tracked_samples_keep_their_gradient():
    x = X.copy()
    next(iter(DataLoader(TensorDataset(x))))[0][...] = 0
    close(x, X, 0)
    w = tracked(X)
    sum((batch**2).sum() for (batch,) in DataLoader(TensorDataset(w), 5, shuffle=True)).backward()
    close(w.grad, 2 * X)


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        dict(batch_size=5),
        dict(batch_size=5, drop_last=True),
        dict(batch_size=30, drop_last=True),
        dict(batch_size=2, sampler=[4, 4, -1]),
        dict(batch_sampler=[[3], [1, 2, 1]]),
        dict(batch_size=4, collate_fn=len),
        dict(batch_size=None, collate_fn=lambda sample: int(sample[1])),
    ],
)
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_batches_are_pytorchs(torch, options, workers):
    samples = list(zip(X, Y.tolist()))
    ours, theirs = DataLoader(samples, num_workers=workers, **options), torch.utils.data.DataLoader(samples, **options)
    same(list(ours), list(theirs))
    assert (len(ours), ours.batch_size) == (len(theirs), theirs.batch_size)


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("options", [dict(batch_size=4), dict(batch_size=4, drop_last=True), dict(batch_size=None)])
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_streams_are_pytorchs(torch, options, workers):
    ours, theirs = (each.DataLoader(stream(each), num_workers=workers, **options) for each in (data, torch.utils.data))
    same(list(ours), list(theirs))


def test_data_sets_of_data_sets(torch):
    ours, theirs = (each.ConcatDataset([[1, 2], [], each.Subset("abcd", [3, 0])]) for each in (data, torch.utils.data))
    assert [ours[i] for i in range(-4, 4)] == [theirs[i] for i in range(-4, 4)]
    assert list(ours + ours) == [1, 2, "d", "a"] * 2
    same(data.Subset(TensorDataset(X), [5, 7, 9])[[0, 2]], (X[[5, 9]],))


def test_a_data_set_may_fetch_a_batch_at_once():
    class Bulk(list):
        def __getitems__(self, indices):
            return [(i, len(indices)) for i in indices]

    assert [sizes.tolist() for _, sizes in DataLoader(Bulk("abc"), 2)] == [[2, 2], [1]]


@pytest.mark.parametrize("lengths", [[3, 20], [0, 23], [0.5, 0.5], [0.3, 0.3, 0.4], [0.1] * 10, [1]])
def test_random_split(torch, lengths):
    parts = data.random_split(range(23), lengths, 5)
    assert [len(part) for part in parts] == [len(part) for part in torch.utils.data.random_split(range(23), lengths)]
    assert list(itertools.chain(*parts)) == np.random.default_rng(5).permutation(23).tolist()


@pytest.mark.parametrize(("count", "ranks", "drop_last"), [*itertools.product([1, 6, 7], [1, 3, 4], [False, True])])
def test_distributed_sampler(torch, count, ranks, drop_last):
    for rank in range(ranks):
        ours, theirs = (
            e.DistributedSampler(range(count), ranks, rank, False, 0, drop_last) for e in (data, torch.utils.data)
        )
        assert (list(ours), len(ours)) == (list(theirs), len(theirs))
    samplers = [data.DistributedSampler(range(12), ranks, rank) for rank in range(ranks)]
    first = list(itertools.chain(*samplers))
    for sampler in samplers:
        sampler.set_epoch(1)
    assert sorted(first) == sorted(second := list(itertools.chain(*samplers))) == list(range(12))
    assert first != second


def test_random_samplers():
    drawn = list(data.RandomSampler(range(5), num_samples=12))
    assert sorted(drawn[:5]) == sorted(drawn[5:10]) == list(range(5)) and len(set(drawn[10:])) == 2
    close(np.bincount(list(data.RandomSampler(range(4), True, 5000))) / 5000, np.full(4, 0.25), 0.02)
    close(np.bincount(list(data.WeightedRandomSampler([1, 0, 3], 5000))) / 5000, [0.25, 0, 0.75], 0.02)
    assert sorted(data.WeightedRandomSampler([1, 0, 3], 2, replacement=False)) == [0, 2]
    assert sorted(drawn := list(data.SubsetRandomSampler(range(5, 25)))) == list(range(5, 25)) != drawn
    endless = data.RandomSampler(range(4), replacement=True, num_samples=10**15)
    assert next(iter(DataLoader(range(4), 3, sampler=endless))).shape == (3,)


@forks
def test_one_seed_gives_the_same_bits_for_any_number_of_workers():
    def run(seed=1, **options):
        kt.seed(seed)
        loader = DataLoader(Noisy(), 4, shuffle=True, **options)
        return [(x, y, kt.random.random().item()) for _ in range(2) for x, y in loader]

    alone = run()
    same(run(num_workers=1), alone)
    same(run(num_workers=3, prefetch_factor=1, persistent_workers=True), alone)
    assert not np.array_equal(run(2)[0][0], alone[0][0])


@pytest.mark.parametrize("workers", WORKERS)
def test_no_draw_is_repeated_and_the_programs_generators_are_left_alone(workers):
    rng = np.random.default_rng(0)

    class Draws(Noisy):
        def __getitem__(self, i):
            return np.array([kt.random.random().item(), np.random.rand(), random.random(), rng.random()])  # noqa: NPY002

    def states():
        return kt.get_rng_state(), np.random.get_state(), random.getstate()  # noqa: NPY002

    before, loader = states(), DataLoader(Draws(), 4, num_workers=workers, generator=0)
    assert len(np.unique(np.concatenate([*loader, *loader]))) == 2 * 23 * 4
    np.testing.assert_equal(states(), before)


class Lazy:
    """A user's sampler, which draws as it goes."""

    epoch = 0

    def __init__(self):
        self.rng = np.random.default_rng()

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        return ((random.randrange(23) + int(self.rng.integers(23)) + self.epoch) % 23 for _ in range(23))


LOADERS = {
    "shuffled": lambda **options: DataLoader(Noisy(), 4, shuffle=True, **options),
    "own generator": lambda **options: DataLoader(Noisy(), 4, True, generator=np.random.default_rng(), **options),
    "weighted": lambda **options: DataLoader(
        Noisy(), 4, sampler=data.WeightedRandomSampler(np.arange(23), 23, True, np.random.default_rng()), **options
    ),
    "lazy": lambda **options: DataLoader(Noisy(), 4, sampler=Lazy(), **options),
    "stream": lambda **options: DataLoader(stream(data, noisy=True), 3, **options),
}


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("name", LOADERS)
@pytest.mark.slow
def test_resuming_from_any_point(name, workers, tmp_path):
    loader, batches, states = LOADERS[name](num_workers=workers), [], []
    getattr(loader.sampler, "set_epoch", abs)(3)
    for batch in loader:
        batches.append(batch)
        states.append(loader.state_dict())
    between, second = loader.state_dict(), list(loader)
    for done in (1, 4, len(batches)):
        kt.save(tmp_path / "state", states[done - 1])
        kt.seed(done)
        fresh = LOADERS[name](num_workers=workers if name == "stream" or done == 4 else 0)
        fresh.load_state_dict(kt.load(tmp_path / "state"))
        same([*fresh, *fresh], batches[done:] + second)
    fresh.load_state_dict(between)
    same(list(fresh), second)


def test_a_loop_that_was_left_is_saved_but_not_continued():
    loader = DataLoader(range(6), 2)
    next(iter(loader))
    state, twin = loader.state_dict(), copy.deepcopy(loader)
    assert len(list(loader)) == len(list(twin)) == 3
    loader.load_state_dict(state)
    assert np.concatenate(list(loader)).tolist() == [2, 3, 4, 5]
    with pytest.raises(ValueError, match=r"is for 6 samples in 3 batches of 2 .*, but this has 6 samples in 2 batches"):
        DataLoader(range(6), 3).load_state_dict(state)


def fitted(train, epochs, **options):
    kt.seed(0)
    model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.3), nn.Linear(8, 3))
    optimizer = optimizers.Adam(model.parameters(), 0.1)
    history = kt.fit(model, optimizer, train, loss=F.cross_entropy, epochs=epochs, progress=False, **options)
    return model.state_dict(), dict(history)


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize(
    "options",
    [
        lambda: dict(shuffle=True),
        lambda: dict(shuffle=True, generator=3),
        lambda: dict(sampler=data.SubsetRandomSampler(range(20), 3)),
        lambda: dict(sampler=data.DistributedSampler(range(23), 2, 1)),
    ],
)
def test_fit_resumes_to_the_same_bits(options, workers, tmp_path):
    for epochs in (1, 3):
        loader = DataLoader(Noisy(), 6, num_workers=workers, **options())
        resumed = fitted(loader, epochs, validation=Noisy(), checkpoint=tmp_path / "run")
    same(resumed, fitted(DataLoader(Noisy(), 6, **options()), 3, validation=Noisy()))
    assert getattr(loader.sampler, "epoch", 2) == 2


def test_fit_takes_a_data_set_and_a_loader_with_no_length():
    class Samples(data.IterableDataset):
        def __iter__(self):
            return zip(X, Y)

    assert fitted(DataLoader(Samples(), 23), 9)[1]["accuracy"][-1] > 0.6
    assert fitted(TensorDataset(X, Y), 9)[1]["accuracy"][-1] > 0.6
    with pytest.raises(TypeError, match="train is a stream; pass DataLoader"):
        fitted(Samples(), 1)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: DataLoader(X, 0), "DataLoader: batch_size must be at least 1"),
        (lambda: DataLoader(X, shuffle=True, sampler=[0]), "shuffle cannot be used with a sampler"),
        (lambda: DataLoader(X, 2, batch_sampler=[[0]]), "batch_size cannot be used with a batch_sampler"),
        (lambda: DataLoader(X, None, drop_last=True), "drop_last cannot be used with batch_size=None"),
        (lambda: DataLoader(X, persistent_workers=True), "persistent_workers cannot be used with num_workers=0"),
        (lambda: DataLoader(stream(data), shuffle=True), "shuffle cannot be used with an IterableDataset"),
        (lambda: DataLoader(iter(X)), "needs a data set with __getitem__"),
        (lambda: DataLoader(X, in_order=False), "in_order"),
        (lambda: DataLoader(X, generator="cpu"), "generator must be a NumPy Generator"),
        (lambda: DataLoader([], shuffle=True), "the data set is empty"),
        (lambda: setattr(DataLoader(X), "batch_size", 2), "batch_size cannot be changed"),
        (lambda: DataLoader(X).load_state_dict({}), "needs a DataLoader's state_dict"),
        (lambda: list(DataLoader([(X,), (X[1:],)], 2)), r"sample\[0\] has the shape \(23, 4\) .*samples \[0, 1\]"),
        (lambda: data.default_collate([[1], [1, 2]]), "length 1 in one sample and 2"),
        (lambda: data.default_collate([{"a": 1}, {"a": 1, "b": 2}]), r"keys \['a'\] in one sample and \['a', 'b'\]"),
        (lambda: data.default_collate([{"a": 1}, {"a": None}]), r"sample\['a'\] is a NoneType"),
        (lambda: data.default_collate([1, "a"]), "an array in one sample and a string in another"),
        (lambda: TensorDataset(X, Y[1:]), r"one length, got shapes \[\(23, 4\), \(22,\)\]"),
        (lambda: data.Subset(X, Y > 0), "got a mask"),
        (lambda: data.random_split(X, [20, 2]), "must add up to the 23 samples"),
        (lambda: data.random_split(X, [24, -1]), "each length must be in"),
        (lambda: data.WeightedRandomSampler([1, -1], 2), "none negative"),
        (lambda: data.WeightedRandomSampler([1, 0], 2, False), "cannot draw 2 without replacement from 1"),
        (lambda: data.DistributedSampler(X, 2, 2), "rank must be below"),
    ],
)
def test_refusals(action, message):
    with pytest.raises((ValueError, TypeError), match=message):
        action()
