"""What the readers and writers of all formats share."""

import os
from pathlib import Path
from typing import TypeAlias

from ..data.unpacking import blaming as blaming
from ..data.unpacking import impostor as impostor

PathLike: TypeAlias = str | os.PathLike[str]


def read(path: PathLike, most: int) -> bytes:
    with open(os.fspath(path), "rb") as file:
        content = b"" if (size := os.fstat(file.fileno()).st_size) > most else file.read(size or min(most, 1 << 24))
    if size > most:
        raise ValueError(f"the file has {size:,} bytes, and the limit is {most:,}")
    if not content:
        raise ValueError("the file is empty")
    return content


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
