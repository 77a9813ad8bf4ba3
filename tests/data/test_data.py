import functools
import gzip
import hashlib
import http.server
import io
import os
import struct
import tarfile
import threading

import numpy as np
import pytest

from kaiten import data
from kaiten.data import datasets, sources
from tests.helpers import close

IMAGES, LABELS = np.arange(5 * 28 * 28).reshape(5, 28, 28).astype(np.uint8), np.uint8([3, 1, 4, 1, 9])


def idx(array, code=0x08):
    header = bytes([0, 0, code, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape)
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def write_mnist(folder, gzipped=True, labels=LABELS):
    folder.mkdir(parents=True, exist_ok=True)
    for part in ("train", "t10k"):
        for name, content in [("images-idx3", idx(IMAGES)), ("labels-idx1", idx(labels))]:
            (folder / f"{part}-{name}-ubyte{'.gz' * gzipped}").write_bytes(
                gzip.compress(content) if gzipped else content
            )


def check_mnist(splits):
    for x, y in splits:
        assert (x.dtype, y.dtype) == (np.float32, np.int64)
        close(x, IMAGES[:, None] / 255, 1e-7)
        close(y, LABELS)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves a tiny MNIST on the loopback address, in place of the real one. Gives the folder that is served."""

    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *args):
            pass

    folder = tmp_path / "served"
    write_mnist(folder)
    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=folder)) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        checksums = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.iterdir()}
        monkeypatch.setattr(
            sources,
            "MNIST",
            sources.MNIST._replace(url=f"http://127.0.0.1:{running.server_port}/", checksums=checksums),
        )
        monkeypatch.setenv("KAITEN_DATA", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder
        running.shutdown()


def test_digits():
    (x_train, y_train), (x_test, y_test) = data.digits()
    assert (x_train.dtype, y_train.dtype, x_train.min(), x_train.max()) == (np.float32, np.int64, 0, 1)
    # The class counts that the UCI repository gives for this part.
    assert np.bincount([*y_train, *y_test]).tolist() == [178, 182, 177, 183, 181, 182, 181, 179, 174, 180]
    close(x_test[0, 0, 0] * 16, [0, 0, 5, 13, 9, 1, 0, 0])


@pytest.mark.parametrize(("subfolder", "gzipped"), [("", True), ("", False), ("MNIST/raw", False)])
def test_mnist_from_a_root(server, tmp_path, subfolder, gzipped):
    for path in server.iterdir():
        path.unlink()
    write_mnist(tmp_path / "root" / subfolder, gzipped)
    check_mnist(data.mnist(root=tmp_path / "root"))


def test_a_download_is_cached(server):
    check_mnist(data.mnist())
    for path in server.iterdir():
        path.unlink()
    check_mnist(data.mnist())


@pytest.mark.skipif(os.name != "posix", reason="needs pipes, and folders that can be synced")
def test_a_download_is_synced_and_replaces_no_special_file(server, tmp_path, monkeypatch):
    (first, second, *_), synced = sources.MNIST.checksums, []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    path = sources.MNIST.download(tmp_path, first)
    assert synced == [path.stat().st_ino, tmp_path.stat().st_ino]
    os.mkfifo(tmp_path / second)
    with pytest.raises(ValueError, match="a pipe"):
        sources.MNIST.download(tmp_path, second)


def test_a_failed_download_says_why_and_leaves_nothing(server, tmp_path):
    (server / "train-images-idx3-ubyte.gz").write_bytes(b"<html>")
    with pytest.raises(ValueError, match="checksum"):
        data.mnist()
    (server / "train-images-idx3-ubyte.gz").unlink()
    with pytest.raises(FileNotFoundError, match="root="):
        data.mnist()
    assert not list((tmp_path / "cache/mnist").iterdir())


@pytest.mark.parametrize(
    ("labels", "message"), [(LABELS[:4], "5 images.*4 labels"), (LABELS + 5, "label 14"), (IMAGES, "1 axes")]
)
def test_files_that_do_not_belong_together(tmp_path, labels, message):
    write_mnist(tmp_path, labels=labels)
    with pytest.raises(ValueError, match=message):
        data.fashion_mnist(root=tmp_path)


@pytest.mark.skipif(not sources.FASHION_MNIST.system_folder.is_dir(), reason="needs Debian's dataset-fashion-mnist")
def test_debians_fashion_mnist(tmp_path, monkeypatch):
    monkeypatch.setenv("KAITEN_DATA", str(tmp_path))
    (x_train, y_train), (x_test, _) = data.fashion_mnist()
    assert (x_train.shape, x_test.shape) == ((60_000, 1, 28, 28), (10_000, 1, 28, 28))
    assert np.bincount(y_train).tolist() == [6000] * 10


@pytest.mark.parametrize(("code", "dtype"), [(8, "u1"), (9, "i1"), (11, "i2"), (12, "i4"), (13, "f4"), (14, "f8")])
def test_every_idx_dtype(tmp_path, code, dtype):
    array = np.arange(6, dtype=dtype).reshape(2, 3)
    (tmp_path / "a").write_bytes(gzip.compress(idx(array, code)))
    np.testing.assert_array_equal(data.read_idx(tmp_path / "a"), array, strict=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"<!DOCTYPE html>", "not an IDX file, but a web page"),
        (b"404: Not Found", "a server's error message"),
        (gzip.compress(b"version https://git-lfs.github.com/spec/v1"), "Git LFS"),
        (gzip.compress(b"\0\0\x08\x01\xf0\0\0\0" + bytes(1 << 20)), "decompression bomb"),
        (gzip.compress(gzip.compress(b"") * 100_000), "gzipped twice, and grows"),
        (gzip.compress(gzip.compress(gzip.compress(idx(IMAGES)))), "a gzip archive"),
        (idx(IMAGES)[:9], "truncated: the header"),
        (idx(IMAGES)[:-1], r"truncated: shape \(5, 28, 28\)"),
        (idx(IMAGES) + b"\0", "more data"),
        (b"\0\0\x08\x01\xff\xff\xff\xff", "truncated(?!.*unpack)"),
        (b"\0\0\x08\x01" + struct.pack("<I", 10_000) + bytes(10_000), r"not an IDX file.*\(10000,\).*little-endian"),
        (b"\0\0\x08\x03" + b"\xff" * 12, "over the limit"),
        (gzip.compress(idx(IMAGES))[:-9], "gzip"),
        (gzip.compress(idx(IMAGES))[:-8] + bytes(8), "gzip"),
    ],
    ids=range(15),
)
def test_damaged_idx_files(tmp_path, content, message):
    (tmp_path / "bad.idx").write_bytes(content)
    with pytest.raises(ValueError, match=f"bad.idx: .*{message}"):
        data.read_idx(tmp_path / "bad.idx")


def test_cifar10_packed_unpacked_and_truncated(tmp_path):
    record = bytes([7]) + bytes([255] * 1024 + [0] * 1024 + [51] * 1024)
    path = tmp_path / "cifar-10-binary.tar.gz"
    (tmp_path / "loose").mkdir()
    with tarfile.open(path, "w:gz") as archive:
        for name in [*(f"data_batch_{i}.bin" for i in range(1, 6)), "test_batch.bin"]:
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}")
            member.size = 2 * len(record)
            archive.addfile(member, io.BytesIO(2 * record))
            (tmp_path / "loose" / name).write_bytes(2 * record)
    for root in (tmp_path, tmp_path / "loose"):
        (x_train, y_train), (x_test, _) = data.cifar10(root=root)
        assert (x_train.shape, x_test.shape, y_train.tolist()) == ((10, 3, 32, 32), (2, 3, 32, 32), [7] * 10)
        close(x_train[3, :, 5, 5], [1, 0, 0.2], 1e-7)
    path.write_bytes(path.read_bytes()[:150])
    with pytest.raises(ValueError, match=r"truncated|lacks"):
        data.cifar10(root=tmp_path)


BATCH = (bytes([7]) + bytes(range(256)) * 12) * 2


def tar(batch=BATCH, first=()):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for name in *first, *datasets.CIFAR_FILES:
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}")
            member.size = len(batch)
            archive.addfile(member, io.BytesIO(batch))
    return content.getvalue()


@pytest.fixture
def offline(monkeypatch):
    monkeypatch.setattr(sources.Source, "download", lambda *_: pytest.fail("the file is there"))


@pytest.mark.parametrize("times, ending", [(0, ""), (0, ".gz"), (2, ".gz")])
def test_files_gzipped_twice_or_not_at_all(times, ending, tmp_path, offline):
    for name, content in ("cifar-10-binary.tar", tar(first=["._test_batch.bin"])), ("a.idx", idx(IMAGES)):
        for _ in range(times):
            content = gzip.compress(content)
        (tmp_path / (name + ending)).write_bytes(content)
    assert data.cifar10(tmp_path)[0][1].tolist() == [7] * 10
    close(data.read_idx(tmp_path / f"a.idx{ending}"), IMAGES)


def test_folders_where_files_should_be_and_the_reverse(server, tmp_path):
    for path in server.iterdir():
        (tmp_path / "root" / path.name).mkdir(parents=True)
    with pytest.raises(IsADirectoryError, match=r"ubyte\.gz is a folder"):
        data.mnist(tmp_path / "root")
    for path in server.iterdir():
        moved = path.rename(tmp_path / "root" / path.name / path.name)
    check_mnist(data.mnist(tmp_path / "root"))
    with pytest.raises(NotADirectoryError, match="root must be the folder"):
        data.mnist(moved)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"<html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        (tar()[:-20_000], "truncated"),
        (gzip.compress(tar())[:-8] + bytes(8), "gzip data is damaged"),
        (gzip.compress(tar() + bytes(4 << 20)), "unpacks to over 4 MiB"),
        (tar(b"", first=map(str, range(1000))), "lacks data_batch_1.bin"),
        (tar(b"\x0a" + BATCH[1:]), "data_batch_1.bin: has the label 10"),
    ],
    ids=range(8),
)
def test_damaged_cifar_archives(content, message, tmp_path, offline, monkeypatch):
    monkeypatch.setattr(datasets, "CIFAR_ARCHIVE_BYTES", 4 << 20)
    (tmp_path / "cifar-10-binary.tar.gz").write_bytes(content)
    with pytest.raises(ValueError, match=f"binary.tar.gz: .*{message}"):
        data.cifar10(tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "empty"), (b"\x80\x02}", "pickle"), (BATCH[:-1], "truncated"), (gzip.compress(bytes(1 << 25), 1), "larger")],
    ids=range(4),
)
def test_damaged_cifar_batches(content, message, tmp_path, offline):
    for name in datasets.CIFAR_FILES:
        (tmp_path / name).write_bytes(content if name == "data_batch_3.bin" else BATCH)
    with pytest.raises(ValueError, match=f"data_batch_3.bin: .*{message}"):
        data.cifar10(tmp_path)


@pytest.mark.parametrize(
    ("name", "original", "reach"),
    [("a.idx", idx(IMAGES), 20), ("cifar-10-binary.tar.gz", tar(), 600)],
    ids=["idx", "cifar"],
)
@pytest.mark.parametrize("gzipped", [False, True])
def test_a_mutated_file_is_read_or_named(name, original, reach, gzipped, tmp_path, offline):
    rng, path = np.random.default_rng(0), tmp_path / name
    read = data.read_idx if name == "a.idx" else lambda _: data.cifar10(tmp_path)[1][0]
    path.write_bytes(original)
    expected, original = read(path), gzip.compress(original, mtime=0) if gzipped else original
    for _ in range(300):
        content = bytearray(original)
        content[rng.integers(len(content) if gzipped else reach)] = rng.choice([0, 1, 255, rng.integers(256)])
        path.write_bytes(content[: rng.integers(len(content))] if rng.random() < 0.2 else content)
        try:
            got = read(path)
        except ValueError as error:
            assert str(error).startswith(f"{name}: ")
            assert error.__notes__ == [f"The file is {path}"]
        else:
            assert not gzipped or np.array_equal(got, expected)  # gzip has a checksum


def test_batches_cover_the_data_in_step_and_reshuffle():
    batches = data.Batches(np.arange(10), np.arange(10) * 2, batch_size=4, shuffle=True)
    first, second = ([np.concatenate(column) for column in zip(*batches)] for _ in range(2))
    assert [len(x) for x, _ in batches] == [4, 4, 2]
    assert sorted(first[0]) == list(range(10))
    close(first[1], first[0] * 2)
    assert (first[0] != second[0]).any()
    assert len(data.Batches(np.arange(10), batch_size=4, drop_last=True)) == 2
    with pytest.raises(ValueError, match=r"\(3,\), \(2,\)"):
        data.Batches([1, 2, 3], [1, 2], batch_size=1)
