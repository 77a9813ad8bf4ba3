"""Files as they arrive: gzipped, gzipped twice, or not what was asked for at all."""

import contextlib
import gzip
import io
import os
import zlib
from collections.abc import Iterator

GZIP = b"\x1f\x8b"
BZIP2, XZ = b"BZh", b"\xfd7zXZ"
CHUNK = 1 << 24

_SIGNATURES = {
    b"PK\x03\x04": "a zip archive, such as torch.save and np.savez write",
    GZIP: "a gzip archive; unpack it",
    b"BZh91AY&SY": "a bzip2 archive; unpack it",
    b"\xfd7zXZ": "an xz archive; unpack it",
    b"\x80": "a pickle, which kaiten never loads",
    b"\x93NUMPY": "a NumPy .npy file",
    b"\x89HDF": "an HDF5 file",
    b"version https://git-lfs": "a Git LFS pointer; run `git lfs pull`",
    **dict.fromkeys((b"<!", b"<htm", b"<HTM", b"<head", b"<body", b"<?xml"), "a web page"),
    **dict.fromkeys((b"403", b"404", b"Not Found", b"Entry not found", b'{"error'), "a server's error message"),
}


def impostor(content: bytes) -> str | None:
    """What a file is, if it is one of the things that are often downloaded in place of a model or a data set."""
    start = content[:200].removeprefix(b"\xef\xbb\xbf")
    start = start.lstrip() if start.isascii() and min(start, default=0) > 8 else start  # a net may start with 0x0a
    return next((kind for signature, kind in _SIGNATURES.items() if start.startswith(signature)), None)


@contextlib.contextmanager
def blaming(culprit: object, note: str | None = None) -> Iterator[None]:
    """Start the message of a ValueError or a MemoryError with the file, or the layer, that it is about."""
    try:
        yield
    except (ValueError, MemoryError) as error:
        if isinstance(error, ValueError):
            blamed: Exception = ValueError(f"{culprit}: {error}")
        else:
            blamed = MemoryError(f"{culprit}: {str(error) or 'there is not enough memory to read it'}")
        if note:
            blamed.add_note(note)
        raise blamed from None


@contextlib.contextmanager
def unpacked(path: str | os.PathLike[str]) -> Iterator[io.BufferedIOBase]:
    """A file's content, from within up to two layers of gzip (some servers add the second), or one of bzip2 or xz."""
    with blaming(os.path.basename(path), f"The file is {os.path.abspath(path)}"), open(path, "rb") as file:
        try:
            if file.peek(10).startswith((BZIP2, XZ)):
                yield from _otherwise_packed(file)
            elif file.peek(2)[:2] != GZIP:
                yield file
            elif (outer := gzip.GzipFile(fileobj=file)).peek(2)[:2] != GZIP:
                yield outer
            else:
                most = 2 * os.fstat(file.fileno()).st_size + (1 << 20)  # what is packed already hardly shrinks
                if len(inner := read_up_to(outer, most + 1)) > most:
                    raise ValueError("it is gzipped twice, and grows far more than real data would")
                yield gzip.GzipFile(fileobj=io.BytesIO(inner))
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"the gzip data is damaged or truncated ({error})") from None


def _otherwise_packed(file: io.BufferedReader) -> Iterator[io.BufferedIOBase]:
    import bz2  # some builds of Python lack these two
    import lzma

    try:
        with bz2.BZ2File(file) if file.peek(3).startswith(BZIP2) else lzma.LZMAFile(file) as stream:
            yield stream
    except (EOFError, OSError, lzma.LZMAError) as error:
        raise ValueError(f"the bzip2 or xz data is damaged or truncated ({error})") from None


def read_up_to(stream: io.BufferedIOBase, size: int) -> bytearray:
    """Memory grows with what is really there, and not with what a damaged header declares."""
    data = bytearray()
    while len(data) < size and (chunk := stream.read(min(CHUNK, size - len(data)))):
        data += chunk
    return data
