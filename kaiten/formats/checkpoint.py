"""`kt.save` and `kt.load`: nested dicts of arrays and plain values, in a safetensors file.

Each array is a tensor named by its dotted path. The metadata holds the format's version and, as JSON, everything else.
`docs/checkpoints.md` describes the format.
"""

import io
import json
import os
import zlib
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any, BinaryIO

import numpy as np

from ..core.array import NdArray
from ..support.trees import Box
from ..support.types import Plain
from . import files, pytorch

FORMAT_VERSION = 1
MOST_DEPTH = 100
MOST_HEADER_BYTES = 100_000_000  # safetensors' own limit
VERSION_KEY, STATE_KEY, CHECKSUM_KEY = "kaiten.version", "kaiten.state", "kaiten.crc32"
NAMES_IN_A_FOLDER = "model.safetensors", "model.safetensors.index.json"  # in the order that transformers tries

DTYPES = {
    "BOOL": "?",
    **{f"{kind.upper()}{8 * size}": f"<{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)},
    **{f"F{8 * size}": f"<f{size}" for size in (2, 4, 8)},
    "C64": "<c8",
}


def save(path: str | os.PathLike[str], state: Any) -> None:
    """Write `state`: dicts, lists and tuples of arrays, numbers, strings and None. Nothing is pickled.

    The new file replaces the old one only once it is whole and on disk, so a crash leaves one or the other.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"save: the path comes first, as in kt.save(path, state); got {type(path).__name__}")
    files.write(path, serialized(state, {}))


def serialized(state: Any, notes: dict[str, str]) -> bytes:
    """The content of a file. `notes` are further metadata, which `load` passes over."""
    import safetensors.numpy

    tensors: dict[str, Plain] = {}
    text = json.dumps(_encode(state, (), tensors))
    metadata = {VERSION_KEY: str(FORMAT_VERSION), STATE_KEY: text, CHECKSUM_KEY: _checksum(text, tensors)}
    # transformers refuses a file whose metadata names no framework that it knows, and kaiten's layouts are PyTorch's.
    return safetensors.numpy.save(tensors, notes | metadata | {"format": "pt"})


def _checksum(text: str, tensors: Mapping[str, Plain]) -> str:
    crc = zlib.crc32(text.encode())
    for name, tensor in sorted(tensors.items()):
        crc = zlib.crc32(f"{name} {tensor.dtype.name} {list(tensor.shape)}".encode(), crc)
        crc = zlib.crc32(tensor.reshape(-1).view(np.uint8).data, crc)
    return f"{crc:08x}"


def _encode(value: Any, path: tuple[Any, ...], tensors: dict[str, Plain]) -> Any:
    """`value` as JSON. An object in it is always a tag, such as `{"tuple": [...]}`."""
    name = ".".join(map(str, path)) or "state"
    if len(path) > MOST_DEPTH:
        raise ValueError(f"save: the state holds itself, or is nested over {MOST_DEPTH} deep, at {name[:60]}...")
    value = value._x if isinstance(value, Box) else value
    if isinstance(value, NdArray | np.ndarray | np.generic) and not isinstance(value, str):
        array = np.asarray(value.data if isinstance(value, NdArray) else value)
        if array.dtype.kind not in "biufc" or array.real.itemsize > 8 or hasattr(value, "_mask"):
            raise TypeError(f"save: {name} is a {type(value).__name__} of {array.dtype}, which safetensors cannot hold")
        while name in tensors or name == "__metadata__":
            name += "'"
        stored = np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array
        tensors[name] = stored.astype(stored.dtype.newbyteorder("<"), "C", copy=False)
        return {"tensor": name, "complex": array.dtype.kind == "c", "scalar": isinstance(value, np.generic)}
    if isinstance(value, Mapping):
        if bad := [key for key in value if not isinstance(key, str | int)]:
            raise TypeError(f"save: {name} has the key {bad[0]!r}; keys must be strings or integers")
        return {"dict": [[key, _encode(item, (*path, key), tensors)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        items = [_encode(item, (*path, i), tensors) for i, item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, complex):
        return {"real": value.real, "imag": value.imag}
    if value is None or isinstance(value, str | int | float):
        return value
    advice = "; save its .state_dict()" if hasattr(value, "state_dict") else ""
    raise TypeError(f"save: {name} is a {type(value).__name__}, which is no array or plain value{advice}")


def _decode(node: Any, tensors: Mapping[str, Plain]) -> Any:
    match node:
        case list():
            return [_decode(item, tensors) for item in node]
        case {"tuple": list(items)}:
            return tuple(_decode(items, tensors))
        case {"dict": list(pairs)}:
            return {key: _decode(item, tensors) for key, item in pairs}
        case {"real": real, "imag": imag}:
            return complex(real, imag)
        case {"tensor": name, "complex": is_complex, "scalar": is_scalar}:
            array = tensors[name].view(f"<c{2 * tensors[name].itemsize}")[..., 0] if is_complex else tensors[name]
            return array[()] if is_scalar else array
        case dict():
            raise ValueError(f"unknown tag {list(node)}")
    return node


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote, with ndarrays for arrays.

    A safetensors file from elsewhere gives a flat dict of its tensors. NumPy has no bfloat16, so that becomes float32.
    It also reads the tensors and plain values in a file of PyTorch's `torch.save`, and executes nothing from it.
    `path` may also be the `.index.json` of a sharded model, or a folder that holds a model under Hugging Face's names.
    """
    if (folder := Path(path)).is_dir():
        if not (found := [folder / name for name in NAMES_IN_A_FOLDER if (folder / name).is_file()]):
            raise IsADirectoryError(f"{path} is a folder, and holds no {' or '.join(NAMES_IN_A_FOLDER)}")
        path = found[0]
    with files.blaming(path):
        # Text has no zero bytes, and the length at the start of a safetensors file has, whatever the file is called.
        if Path(path).suffix.lower() == ".json" and b"\0" not in (text := Path(path).read_bytes())[:8]:
            return _read_shards(Path(path).parent, text)
        return _read(path)


def _read(path: str | os.PathLike[str]) -> Any:
    with open(path, "rb", buffering=0) as file:
        return read(file)[0]


def read(file: BinaryIO, makers: pytorch.Makers | None = None) -> tuple[Any, dict[str, str] | None]:
    """The state in the rest of an open file, and its metadata, which is None if PyTorch wrote it."""
    if not file.seekable() or file.tell():
        file = io.BytesIO(file.read())
    start = file.read(32)
    file.seek(0)
    if start.startswith(b"PK\x03\x04") and start[8:9] != b"{":
        return pytorch.read(file, makers), None
    if pytorch.is_legacy(start):
        raise ValueError(
            "it is a pickle in the format of PyTorch before 1.6, which kaiten does not read; load it in a later "
            "PyTorch, and save it again"
        )
    _check_length(file)
    file.seek(0)
    content = file.read()
    return _parse(content), _metadata(content)


def _metadata(content: bytes) -> dict[str, str]:
    return json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")]).get("__metadata__") or {}


def _read_shards(folder: Path, index: bytes) -> dict[str, Plain]:
    try:
        places = {name: PureWindowsPath(shard) for name, shard in json.loads(index)["weight_map"].items()}
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        kind = files.impostor(index)
        reason = f", but {kind}" if kind else ", which is JSON with a weight_map from tensors to files"
        raise ValueError(f"not an index of safetensors shards{reason}") from None
    if not places:
        raise ValueError("its weight_map is empty")
    shards = dict.fromkeys(places.values())
    for shard in shards:
        # Judged by the name, with either kind of slash, since in Hugging Face's cache each file links to elsewhere.
        if shard.anchor or ".." in shard.parts:
            raise ValueError(f"the shard {shard.as_posix()} is outside the folder of the index")
        if not (folder / shard.as_posix()).is_file():
            raise ValueError(f"the shard {shard.as_posix()} is missing; download every shard to the index's folder")
    tensors: dict[str, Plain] = {}
    for shard in shards:
        with files.blaming(f"shard {shard.as_posix()}"):
            held, listed = _read(folder / shard.as_posix()), {name for name in places if places[name] == shard}
            if not isinstance(held, dict) or not all(isinstance(x, np.ndarray) for x in held.values()):
                raise ValueError("it is a checkpoint, and not a flat dict of tensors")
            if odd := sorted(listed - set(held)) or sorted(set(held) - listed, key=str):
                what = "lacks" if odd[0] in listed else "holds"
                raise ValueError(f"it {what} {odd[0]!r}, against what the index says; are they from different saves?")
            tensors |= held
    return {name: tensors[name] for name in places}


def _check_length(file: BinaryIO) -> None:
    """Refuse a file by its header, before reading what may be gigabytes of half a download or of something else."""
    if not 2 <= (length := int.from_bytes((start := file.read(200))[:8], "little")) <= MOST_HEADER_BYTES:
        raise ValueError(_diagnose(start))
    file.seek(8)
    try:
        entries = (entry for name, entry in json.loads(file.read(length)).items() if name != "__metadata__")
        declared = 8 + length + max((entry["data_offsets"][1] for entry in entries), default=0)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise ValueError(f"{_diagnose(start)} (its header cannot be read)") from None
    if declared != (size := file.seek(0, os.SEEK_END)):
        raise ValueError(f"{_diagnose(start)} (it has {size:,} bytes, and its header declares {declared:,})")


def _parse(content: bytes) -> Any:
    import safetensors

    try:
        entries = safetensors.deserialize(content)  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        raise ValueError(f"{_diagnose(content)} ({error})") from None
    metadata = _metadata(content)
    tensors = {name: _tensor(name, entry) for name, entry in sorted(entries, key=lambda entry: entry[0])}
    if not any(key in metadata for key in (VERSION_KEY, STATE_KEY, CHECKSUM_KEY)):
        return tensors
    if metadata.get(VERSION_KEY) != str(FORMAT_VERSION):
        raise ValueError(
            f"has format version {metadata.get(VERSION_KEY)}, and this kaiten reads version {FORMAT_VERSION}; "
            "it is damaged, or needs a newer kaiten"
        )
    text = metadata.get(STATE_KEY, "")
    if metadata.get(CHECKSUM_KEY) != _checksum(text, tensors):
        raise ValueError("is damaged: its content does not match its checksum")
    try:
        return _decode(json.loads(text), tensors)
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise ValueError(f"is damaged: its state cannot be read ({error!r})") from None


def _tensor(name: str, entry: Mapping[str, Any]) -> Plain:
    if entry["dtype"] == "BF16":  # the upper half of a float32
        flat = (np.frombuffer(entry["data"], "<u2").astype(np.uint32) << 16).view(np.float32)
    elif entry["dtype"] in DTYPES:
        flat = np.require(np.frombuffer(entry["data"], DTYPES[entry["dtype"]]), requirements=["A", "W"])
    else:
        raise ValueError(f"{name} has the dtype {entry['dtype']}, which NumPy lacks")
    with files.blaming(f"{name} has a shape that NumPy cannot hold"):
        return flat.reshape(entry["shape"])


def _diagnose(content: bytes) -> str:
    if content[8:9] == b"{":
        return "the safetensors file is truncated or damaged"
    kind = files.impostor(content)
    if kind is None and len(content) <= 8:
        return f"the file is {'truncated' if content else 'empty'}"
    return "not a safetensors file" + (f", but {kind}" if kind else "")
