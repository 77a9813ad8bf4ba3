"""Data sets, and batches of them."""

from .batches import Batches
from .collation import default_collate
from .datasets import cifar10, digits, fashion_mnist, mnist
from .fetching import get_worker_info
from .idx import read_idx
from .indexed import ConcatDataset, Dataset, IterableDataset, Subset, TensorDataset, random_split
from .loader import DataLoader
from .samplers import (
    BatchSampler,
    DistributedSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

__all__ = [
    "BatchSampler",
    "Batches",
    "ConcatDataset",
    "DataLoader",
    "Dataset",
    "DistributedSampler",
    "IterableDataset",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "cifar10",
    "default_collate",
    "digits",
    "fashion_mnist",
    "get_worker_info",
    "mnist",
    "random_split",
    "read_idx",
]
