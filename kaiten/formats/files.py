"""What the readers and writers of all formats share."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]

_SIGNATURES = {
    b"PK\x03\x04": "a zip archive, such as torch.save and np.savez write",
    b"\x1f\x8b": "a gzip archive; unpack it",
    b"\x80": "a pickle, which kaiten never loads",
    b"\x93NUMPY": "a NumPy .npy file",
    b"\x89HDF": "an HDF5 file",
    b"version https://git-lfs": "a Git LFS pointer; run `git lfs pull`",
    **dict.fromkeys((b"<!", b"<htm", b"<HTM", b"<?xml"), "a web page"),
}


def impostor(content: bytes) -> str | None:
    """What a file is, if it is one of the things that are often downloaded in place of a model."""
    start = content[:200].removeprefix(b"\xef\xbb\xbf")
    start = start.lstrip() if start.isascii() and min(start, default=0) > 8 else start  # a net may start with 0x0a
    return next((kind for signature, kind in _SIGNATURES.items() if start.startswith(signature)), None)


def read(path: PathLike, most: int) -> bytes:
    with open(os.fspath(path), "rb") as file:
        content = b"" if (size := os.fstat(file.fileno()).st_size) > most else file.read(size or min(most, 1 << 24))
    if size > most:
        raise ValueError(f"the file has {size:,} bytes, and the limit is {most:,}")
    if not content:
        raise ValueError("the file is empty")
    return content


@contextlib.contextmanager
def blaming(culprit: object) -> Iterator[None]:
    """Start the message of a ValueError with the file, or the layer, that it is about."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{culprit}: {error}") from None


def write(path: PathLike, content: bytes) -> None:
    """The new file replaces an old one only once it is whole and on disk."""
    path = Path(path).resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path.name}: there is no folder {path.parent}")
    partial = path.with_name(f".{path.name[:100]}.{os.urandom(4).hex()}.partial")
    try:
        with open(partial, "xb") as file:
            if path.exists():
                partial.chmod(path.stat().st_mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)
