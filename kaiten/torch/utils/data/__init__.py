"""`kaiten.data` with Tensors for batches, and PyTorch's generators."""

from ....data import ConcatDataset, Dataset, IterableDataset, get_worker_info
from ..._paths import alias as _alias
from ..._paths import missing as _missing
from ._collation import default_collate, default_convert
from ._loader import DataLoader
from ._samples import (
    BatchSampler,
    ChainDataset,
    DistributedSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    Subset,
    SubsetRandomSampler,
    TensorDataset,
    WeightedRandomSampler,
    random_split,
)

__all__ = [
    "BatchSampler",
    "ChainDataset",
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
    "default_collate",
    "default_convert",
    "get_worker_info",
    "random_split",
]
__getattr__ = _missing(__name__)
_PATHS = "dataloader", "dataset", "sampler", "distributed", "_utils", "_utils.collate"
_alias(" ".join(f"utils.data.{path}" for path in _PATHS), __name__)
