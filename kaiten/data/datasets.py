"""Image data sets. Each is `(x_train, y_train), (x_test, y_test)`: float32 (N, C, H, W) in [0, 1], and int64 labels."""

import io
import itertools
import tarfile
from pathlib import Path

import numpy as np

from ..support.types import Plain
from . import sources
from .idx import read_idx
from .sources import Root, Source
from .unpacking import blaming, impostor, unpacked

Split = tuple[Plain, Plain]

CLASSES = 10
CIFAR_FILES = [*(f"data_batch_{i}.bin" for i in range(1, 6)), "test_batch.bin"]
CIFAR_RECORD = 1 + 3 * 32 * 32  # a label, then the red, green and blue planes
CIFAR_FILE_BYTES = 10_000 * CIFAR_RECORD
CIFAR_ARCHIVE_BYTES, CIFAR_MEMBERS = 200 << 20, 1000  # the six batches take 176 MiB


def _split(images: Plain, labels: Plain, white: int, origin: object) -> Split:
    if labels.size and labels.max() >= CLASSES:
        raise ValueError(f"{origin}: has the label {labels.max()}, but there are only {CLASSES} classes")
    return np.divide(images, white, dtype=np.float32), labels.astype(np.int64)


def digits() -> tuple[Split, Split]:
    """The 1,797 handwritten 8×8 digits of Alpaydin and Kaynak, which come with kaiten. Every fifth is a test image.

    >>> (x_train, y_train), (x_test, y_test) = kt.data.digits()
    >>> x_train.shape, x_test.shape
    ((1437, 1, 8, 8), (360, 1, 8, 8))
    """
    table = read_idx(Path(__file__).with_name("digits.idx.gz"))  # a row is 64 pixels from 0 to 16, and the label
    images, labels = _split(table[:, :64].reshape(-1, 1, 8, 8), table[:, 64], 16, "digits")
    test = np.arange(len(table)) % 5 == 0
    return (images[~test], labels[~test]), (images[test], labels[test])


def mnist(root: Root = None) -> tuple[Split, Split]:
    """MNIST (LeCun, Cortes and Burges): 70,000 handwritten 28×28 digits.

    The four IDX files, gzipped or not, are read from `root` or else from the cache, and downloaded there if missing.
    """
    return _idx_split(sources.MNIST, root, "train"), _idx_split(sources.MNIST, root, "t10k")


def fashion_mnist(root: Root = None) -> tuple[Split, Split]:
    """Fashion-MNIST (Xiao, Rasul and Vollgraf): 70,000 28×28 pictures of clothes.

    Its files are found as those of `mnist` are, or where Debian's package `dataset-fashion-mnist` puts them.
    """
    return _idx_split(sources.FASHION_MNIST, root, "train"), _idx_split(sources.FASHION_MNIST, root, "t10k")


def idx_names(part: str, kind: str, axes: int) -> list[str]:
    return [f"{part}-{kind}{joint}idx{axes}-ubyte{ending}" for joint in "-." for ending in (".gz", "")]


def _idx_split(source: Source, root: Root, part: str) -> Split:
    images, labels, origin = idx_pair(source, root, part)
    return _split(images[:, None], labels, 255, origin)


def idx_pair(source: Source, root: Root, part: str) -> tuple[Plain, Plain, Path]:
    """The images and the labels as they are stored, and the file of the labels."""

    def read(kind: str, axes: int) -> tuple[Path, Plain]:
        names = idx_names(part, kind, axes)
        path = source.find(root, *names) or source.download(root, names[0])
        array = read_idx(path)
        if array.ndim != axes or array.dtype != np.uint8:
            raise ValueError(f"{path}: {kind} must be bytes with {axes} axes, got {array.dtype} of shape {array.shape}")
        return path, array

    (images_path, images), (labels_path, labels) = read("images", 3), read("labels", 1)
    if len(images) != len(labels):
        raise ValueError(f"{images_path} has {len(images)} images, but {labels_path} has {len(labels)} labels")
    return images, labels, labels_path


def cifar10(root: Root = None) -> tuple[Split, Split]:
    """CIFAR-10 (Krizhevsky): 60,000 colour 32×32 pictures.

    It reads the binary version, unpacked or as `cifar-10-binary.tar.gz`, and never the pickled one.
    """
    *train, test = cifar_batches(root)
    return _cifar_split(np.concatenate(train)), _cifar_split(test)


def cifar_batches(root: Root) -> list[Plain]:
    """The records of the five training batches, and then of the test batch."""
    source = sources.CIFAR10
    paths = [path for name in CIFAR_FILES if (path := source.find(root, name))]
    if len(paths) == len(CIFAR_FILES):
        return [_cifar_file(path) for path in paths]
    (name,) = source.checksums
    return _cifar_archive(source.find(root, name, name.removesuffix(".gz")) or source.download(root, name))


def _cifar_split(records: Plain) -> Split:
    return _split(records[:, 1:].reshape(-1, 3, 32, 32), records[:, 0], 255, "cifar10")


def _cifar_file(path: Path) -> Plain:
    with unpacked(path) as stream:
        return _cifar_batch(stream.read(CIFAR_FILE_BYTES + 1))


def _cifar_batch(data: bytes) -> Plain:
    if not data:
        raise ValueError("the file is empty")
    if data[0] >= CLASSES and (kind := impostor(data)):
        raise ValueError(f"not a batch of CIFAR-10's binary version, but {kind}")
    if len(data) > CIFAR_FILE_BYTES:
        raise ValueError(f"it is larger than the {CIFAR_FILE_BYTES:,} bytes of a CIFAR-10 batch")
    if len(data) % CIFAR_RECORD:
        raise ValueError(f"is truncated or not CIFAR-10: {len(data)} bytes are no whole number of records")
    records = np.frombuffer(data, np.uint8).reshape(-1, CIFAR_RECORD)
    if (label := records[:, 0].max()) >= CLASSES:
        raise ValueError(f"has the label {label}, but there are only {CLASSES} classes")
    return records


def _cifar_archive(path: Path) -> list[Plain]:
    with unpacked(path) as stream:
        # Unpacking it all first bounds what tarfile can be made to read, and reaches gzip's checksum at the end.
        content = stream.read(CIFAR_ARCHIVE_BYTES + 1)
        if len(content) > CIFAR_ARCHIVE_BYTES:
            raise ValueError(f"it unpacks to over {CIFAR_ARCHIVE_BYTES >> 20} MiB, which is more than CIFAR-10 has")
        if not content or (content[257:262] != b"ustar" and impostor(content)):
            raise ValueError(f"not a tar archive, but {impostor(content)}" if content else "the file is empty")
        found, batches = _cifar_members(content), []
        if missing := [name for name in CIFAR_FILES if name not in found]:
            raise ValueError(f"lacks {', '.join(missing)}; it is truncated, or not the binary version of CIFAR-10")
        for name in CIFAR_FILES:
            with blaming(name):
                batches.append(_cifar_batch(found[name]))
        return batches


def _cifar_members(content: bytes) -> dict[str, bytes]:
    """Nothing is ever extracted to disk."""
    found = {}
    try:
        with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
            for member in itertools.islice(archive, CIFAR_MEMBERS):
                name = member.name.rpartition("/")[2]
                is_wanted = name in CIFAR_FILES and name not in found and member.isfile()
                if is_wanted and (file := archive.extractfile(member)):
                    found[name] = file.read(CIFAR_FILE_BYTES + 1)
    except (tarfile.TarError, ValueError, IndexError, OverflowError, RecursionError) as error:
        raise ValueError(f"the archive is damaged or truncated ({error})") from None
    return found
