import textwrap

import numpy as np
import pytest

import kaiten.torch as torch
from tests.torch.both import both_raise, same

START = """
import collections, random
D = torch.utils.data
pairs = D.TensorDataset(r(7, 2), torch.arange(7))
Point = collections.namedtuple("Point", "x y")
class Stream(D.IterableDataset):
    def __iter__(self):
        return iter(range(5))
"""


@pytest.mark.parametrize(
    "lines",
    [
        "list(D.DataLoader(pairs, 3)), len(D.DataLoader(pairs, 3, drop_last=True)), pairs[1:3], pairs.tensors",
        "list(D.DataLoader(pairs, 3, num_workers=2, pin_memory=True))",
        "list(D.DataLoader(pairs, batch_sampler=[[0, 3], [2]])), list(D.DataLoader(pairs, 2, sampler=T([4, 1, 0])))",
        "list(D.DataLoader([(np.ones(2), 'a', {'k': np.float32(1)}, 2)], batch_size=None))",
        "list(D.DataLoader(Stream(), 2)), list(D.DataLoader(D.ChainDataset([Stream(), Stream()]), None))",
        "list(D.DataLoader(r(5, 2), 2)), list(D.DataLoader(np.eye(3), 2, collate_fn=len))",
        "list(D.DataLoader(D.Subset(pairs, T([5, 1])) + D.Subset(pairs, range(2)), 4))",
        "D.default_collate([(1, 2.5, True, 'a', np.float32(1), np.ones(2, np.int32), [1, 2], np.float64(2))] * 2)",
        "D.default_collate([{'p': Point(T(1.), 2), 'name': 'a'}] * 3), D.default_collate([1, 2.5])",
        "D.default_collate([g(2), g(2)]), D.default_convert([np.ones(2), (1, 'a')])",
        "[len(part) for part in D.random_split(pairs, [0.5, 0.5], torch.Generator().manual_seed(0))]",
        "sorted(D.SubsetRandomSampler([4, 2])), sorted(D.RandomSampler(pairs)), list(D.SequentialSampler(pairs))",
        "list(D.WeightedRandomSampler(T([0., 1., 0.]), 3)), list(D.BatchSampler(range(3), 2, False))",
        "list(D.distributed.DistributedSampler(pairs, 2, 1, shuffle=False)), D.get_worker_info()",
        "len(iter(D.dataloader.DataLoader(pairs, 2))), isinstance(D.RandomSampler(pairs), D.sampler.Sampler)",
        """
        class Drawn(D.Dataset):
            def __len__(self): return 4
            def __getitem__(self, i): return np.random.rand(), random.random()
        np.random.seed(0); random.seed(0)
        list(D.DataLoader(Drawn(), 2)), np.random.rand()
        """,
    ],
)
def test_as_in_pytorch(lines):
    same(START + textwrap.dedent(lines))


@pytest.mark.parametrize(
    "lines",
    [
        *("D.default_collate([r(2), r(3)])", "D.default_collate([[1], [1, 2]])", "D.default_collate([None])"),
        *("D.default_collate([np.ones(2), np.ones(3)])", "D.default_collate([np.array(['a'])])"),
        *("D.TensorDataset(r(2), r(3))", "D.DataLoader(pairs, shuffle=True, sampler=[0])", "D.DataLoader(pairs, 0)"),
        *("D.random_split(pairs, [3, 3])", "D.DataLoader(Stream(), shuffle=True)"),
    ],
)
def test_bad_arguments(lines):
    both_raise(START + lines)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_generator_decides_the_order(workers):
    def epochs(seed):
        generator = torch.Generator().manual_seed(seed)
        loader = torch.utils.data.DataLoader(range(20), 20, True, generator=generator, num_workers=workers)
        return [iter(loader).next().tolist() for _ in range(2)]

    first, second = epochs(0)
    assert [first, second] == epochs(0) != epochs(1)
    assert first != second
    np.testing.assert_array_equal(sorted(first), range(20))
