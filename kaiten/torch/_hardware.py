"""The lines with which programs ask for accelerators. They get the answers that PyTorch gives where there is none."""

from __future__ import annotations

import contextlib
import re
import types
from collections.abc import Callable
from typing import Any, NoReturn, Self

from ..runtime import threads
from ._conversions import tensor_types
from ._devices import device
from ._dtypes import DTYPES
from ._paths import alias
from ._tables import enter
from ._tensor import lacks


class Version(str):
    """A version, which compares with texts and tuples by its numbers."""

    __slots__ = ()
    __hash__ = str.__hash__

    def _order(self, other: Any) -> int:
        texts = self, ".".join(map(str, other)) if isinstance(other, tuple) else str(other)
        a, b = ([*map(int, re.findall(r"\d+", text.partition("+")[0])), 0, 0, 0][:3] for text in texts)
        return (a > b) - (a < b)

    def __lt__(self, other: Any) -> bool:
        return self._order(other) < 0

    def __le__(self, other: Any) -> bool:
        return self._order(other) <= 0

    def __gt__(self, other: Any) -> bool:
        return self._order(other) > 0

    def __ge__(self, other: Any) -> bool:
        return self._order(other) >= 0


VERSION = Version("2.13.0+kaiten")  # the release whose meanings are followed


def _answering(answer: Any, names: str) -> dict[str, Callable[..., Any]]:
    return dict.fromkeys(names.split(), lambda *args, **kwargs: answer)


def _refusing(why: str, names: str) -> dict[str, Callable[..., Any]]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise RuntimeError(why)

    return dict.fromkeys(names.split(), refuse)


class autocast(contextlib.ContextDecorator):
    """Off, as PyTorch's is for a device that is not there."""

    def __init__(self, device_type: str, dtype: Any = None, enabled: bool = True, cache_enabled: Any = None) -> None:
        if enabled and device(device_type).type == "cpu" and dtype in (None, DTYPES["bfloat16"], DTYPES["half"]):
            lacks("mixed precision on the CPU; pass enabled=False to autocast")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass


class GradScaler:
    """Off, as PyTorch's is for a device that is not there."""

    def __init__(
        self,
        device: Any = "cuda",
        init_scale: float = 65536.0,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if enabled and str(device) == "cpu":
            lacks("gradient scaling on the CPU; pass enabled=False to GradScaler")

    def scale(self, outputs: Any) -> Any:
        return outputs

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        return optimizer.step(*args, **kwargs)

    def state_dict(self) -> dict[str, Any]:
        return {}

    def is_enabled(self) -> bool:
        return False

    def get_scale(self) -> float:
        return 1.0

    def update(self, new_scale: Any = None) -> None:
        pass

    def unscale_(self, optimizer: Any) -> None:
        pass

    def load_state_dict(self, state_dict: Any) -> None:
        pass


def _without_autocast(function: Any = None, *, device_type: str = "cuda", cast_inputs: Any = None) -> Any:
    """`custom_fwd` and `custom_bwd`, which act only where autocast is on."""
    return _without_autocast if function is None else function


class _CudaAutocast(autocast):
    def __init__(self, enabled: bool = True, dtype: Any = None, cache_enabled: Any = None) -> None:
        pass


class _CudaGradScaler(GradScaler):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("cuda", *args, **kwargs)


class OutOfMemoryError(RuntimeError):
    """For `except` clauses. Only an accelerator would raise it."""


def _setting(setter: str, getter: str, value: Any) -> None:
    """A switch that a CPU does not need, and that can be read back."""

    def change(mode: Any, *, warn_only: bool = False) -> None:
        nonlocal value
        value = mode

    enter(change, setter, method=False)
    enter(lambda: value, getter, method=False)


_setting("use_deterministic_algorithms", "are_deterministic_algorithms_enabled", False)
_setting("set_float32_matmul_precision", "get_float32_matmul_precision", "highest")
_setting("set_num_interop_threads", "get_num_interop_threads", 1)
for _name, _member in dict(
    autocast=autocast,
    GradScaler=GradScaler,
    OutOfMemoryError=OutOfMemoryError,
    set_num_threads=lambda n: threads.set_num_threads(n),
    get_num_threads=lambda: threads.get_num_threads(),
    **_answering(False, "is_autocast_enabled set_flush_denormal"),
).items():
    enter(_member, _name, method=False)

_ONLY_CPU = "kaiten.torch has only the device 'cpu'"
_ABSENT = _answering(False, "is_available is_built is_initialized is_bf16_supported")
_ACCELERATOR = _ABSENT | _answering(0, "device_count memory_allocated max_memory_allocated memory_reserved")
_ACCELERATOR |= _answering(0, "max_memory_reserved")
_ACCELERATOR |= _answering(None, "manual_seed manual_seed_all seed seed_all empty_cache synchronize ipc_collect")
_ACCELERATOR |= _answering(None, "reset_peak_memory_stats reset_max_memory_allocated set_rng_state_all")
_ACCELERATOR |= _refusing(_ONLY_CPU, "current_device get_device_name get_device_properties get_device_capability")
_ACCELERATOR |= _refusing(_ONLY_CPU, "set_device device get_rng_state set_rng_state Event Stream")
_ANY_KERNEL = _answering(contextlib.nullcontext(), "flags sdp_kernel")

alias("version", __version__=VERSION, cuda=None, hip=None)
alias("xpu mps", **_ACCELERATOR)
alias("accelerator", **_ACCELERATOR, **_answering(None, "current_accelerator"))
alias("cuda", **_ACCELERATOR, **tensor_types("torch.cuda"), get_rng_state_all=list, OutOfMemoryError=OutOfMemoryError)
alias("cpu", is_available=lambda: True, device_count=lambda: 1, **_answering(None, "synchronize"))
_CUSTOM = dict.fromkeys(["custom_fwd", "custom_bwd"], _without_autocast)
alias("amp amp.autocast_mode amp.grad_scaler", autocast=autocast, GradScaler=GradScaler, **_CUSTOM)
alias(
    "cuda.amp cuda.amp.autocast_mode cuda.amp.grad_scaler",
    autocast=_CudaAutocast,
    GradScaler=_CudaGradScaler,
    **_CUSTOM,
)
alias("backends")
alias("backends.mps backends.mkl backends.mkldnn backends.openmp", **_ABSENT)
alias(
    "backends.cudnn",
    **_ABSENT | _ANY_KERNEL | _answering(None, "version"),
    **dict(enabled=True, benchmark=False, deterministic=False, allow_tf32=True),
)
alias(
    "backends.cuda",
    **_ABSENT | _ANY_KERNEL | _answering(None, "enable_flash_sdp enable_mem_efficient_sdp enable_math_sdp"),
    matmul=types.SimpleNamespace(allow_tf32=False),
)
alias(
    "distributed",
    **_answering(False, "is_available is_initialized is_nccl_available is_gloo_available is_mpi_available"),
    **_refusing(
        "kaiten.torch has no process groups; kaiten.distributed trains on several processes",
        "init_process_group destroy_process_group get_rank get_world_size barrier all_reduce all_gather broadcast",
    ),
)
