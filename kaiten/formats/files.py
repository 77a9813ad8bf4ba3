"""What the readers and writers of all formats share."""

import os
from typing import TypeAlias

from ..data.saving import write as write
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
