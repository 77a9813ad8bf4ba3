"""The paths under `torch.nn` from which programs import its classes, and the small things that live there."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .._paths import alias
from ._sequences import _get_clones
from ._stateless import _DropoutNd, _Loss, _WeightedLoss
from ._states import IncompatibleKeys
from ._weighted import LazyModuleMixin, _BatchNorm, _ConvNd, _ConvTransposeNd, _InstanceNorm, _NormBase
from .containers import DataParallel
from .module import Module

SDPBackend = enum.Enum("SDPBackend", "MATH FLASH_ATTENTION EFFICIENT_ATTENTION CUDNN_ATTENTION", start=0)


@contextlib.contextmanager
def sdpa_kernel(backends: Any, set_priority: bool = False) -> Iterator[None]:
    """Nothing: it chooses among a GPU's kernels for one result."""
    yield


class DistributedDataParallel(Module):
    """Here so that programs can import it and test for it."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError("kaiten.torch does not have DistributedDataParallel; see kaiten.distributed")


def _ntuple(n: int) -> Callable[[Any], tuple[Any, ...]]:
    return lambda x: tuple(x) if isinstance(x, Iterable) else (x,) * n


def _addindent(text: str, count: int, /) -> str:
    return text.replace("\n", "\n" + " " * count)


def make() -> None:
    nn = __package__
    files = "activation container distance flatten fold linear normalization padding pixelshuffle pooling rnn sparse"
    alias(" ".join(["nn.modules", *[f"nn.modules.{name}" for name in [*files.split(), "upsampling"]]]), nn)
    for name, classes in dict(
        batchnorm=[_BatchNorm, _NormBase],
        conv=[_ConvNd, _ConvTransposeNd],
        dropout=[_DropoutNd],
        instancenorm=[_InstanceNorm],
        lazy=[LazyModuleMixin],
        loss=[_Loss, _WeightedLoss],
        transformer=[_get_clones],
    ).items():
        alias(f"nn.modules.{name}", nn, **{each.__name__: each for each in classes})
    alias("nn.modules.module", nn, _IncompatibleKeys=IncompatibleKeys, _addindent=_addindent)
    tuples = {name: _ntuple(n) for n, name in enumerate(["_single", "_pair", "_triple", "_quadruple"], 1)}
    alias("nn.modules.utils", _ntuple=_ntuple, **tuples)
    alias("nn.attention", SDPBackend=SDPBackend, sdpa_kernel=sdpa_kernel)
    wrappers = dict(DataParallel=DataParallel, DistributedDataParallel=DistributedDataParallel)
    alias("nn.parallel nn.parallel.distributed nn.parallel.data_parallel", **wrappers)
    kinds = [f"_{kind}_{n}_{end}" for kind in ("size", "ratio") for n in ["any", *"123456"] for end in ("t", "opt_t")]
    alias("nn.common_types", **dict.fromkeys(kinds, Any))
