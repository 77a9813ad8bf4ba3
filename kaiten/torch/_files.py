"""`torch.save` and `torch.load`. The file is a checkpoint of kaiten's, with a note of what each value was."""

from __future__ import annotations

import contextlib
import json
import os
import pickle
import zlib
from typing import Any

from ..formats import checkpoint, files, pytorch
from ._devices import check_device, device
from ._dtypes import DTYPES
from ._kinds import Restorer, Stripper, tensor_of
from ._paths import alias
from ._tables import enter
from ._tensor import Size, lacks
from ._vouching import VOUCHING

_NOTE = "kaiten.torch"
_MAKERS = pytorch.Makers(tensor_of, DTYPES.__getitem__, device, Size)


def save(
    obj: Any, f: Any, pickle_module: Any = pickle, pickle_protocol: int = 2, _use_new_zipfile_serialization: bool = True
) -> None:
    """Write a safetensors file, which `kt.load` reads too. Nothing is pickled, so the protocol has no meaning."""
    if pickle_module is not pickle:
        lacks("another pickle_module, since it pickles nothing")
    if not isinstance(f, str | os.PathLike) and not hasattr(f, "write"):
        raise AttributeError(f"save: the path or the file comes second, as in torch.save(state, path); got {type(f)}")
    state = (stripper := Stripper()).plain(obj)
    kinds = json.dumps(stripper.kinds)
    content = checkpoint.serialized(state, {_NOTE: f"{zlib.crc32(kinds.encode())} {kinds}"})
    f.write(content) if hasattr(f, "write") else files.write(f, content)


def load(
    f: Any, map_location: Any = None, pickle_module: Any = None, *, weights_only: bool | None = None, mmap: Any = None
) -> Any:
    """Read what `save`, `kt.save` or PyTorch wrote, onto the CPU. Nothing in the file is executed."""
    if pickle_module not in (None, pickle):
        lacks("another pickle_module, since it runs nothing from a file")
    if not callable(map_location):
        for wanted in map_location.values() if isinstance(map_location, dict) else [map_location]:
            check_device(wanted)
    is_open = hasattr(f, "read")
    with (
        contextlib.nullcontext(f) if is_open else open(os.fspath(f), "rb") as file,
        files.blaming(getattr(f, "name", "the file") if is_open else f),
    ):
        state, metadata = checkpoint.read(file, _MAKERS)
        if metadata is None:
            return state
        crc, _, kinds = metadata.get(_NOTE, "").partition(" ")
        if _NOTE in metadata and crc != str(zlib.crc32(kinds.encode())):
            raise ValueError("is damaged: its note of the kinds of value does not match its checksum")
        try:
            return Restorer(json.loads(kinds or "{}"), trusts=weights_only is False).restored(state)
        except (TypeError, LookupError, AttributeError, RuntimeError, OverflowError) as error:
            raise ValueError(f"is damaged: its values are not of the kinds that it notes ({error!r})") from None


enter(save, "save", method=False)
enter(load, "load", method=False)
alias("serialization", save=save, load=load, **VOUCHING)
