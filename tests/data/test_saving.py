"""What every writer of files promises."""

import itertools
import os
import sys

import numpy as np
import pytest

import kaiten as kt
from kaiten import nn
from kaiten.data import saving
from tests.formats.caffe.test_files import NET
from tests.formats.caffe.vectors import from_text
from tests.helpers import normal

posix = pytest.mark.skipif(os.name != "posix", reason="needs pipes, and folders that can be synced")
IMAGES = normal(2, 3, 8, 8, dtype=np.float32)
WRITERS = {
    "safetensors": lambda path: kt.save(path, {"a": np.ones(1)}),
    "caffemodel": lambda path: kt.formats.caffe.save(from_text(path.parent, NET), path),
    "onnx": lambda path: kt.formats.onnx.export(np.tanh, path, IMAGES, free_axes=False),
    "kmodel": lambda path: kt.formats.kmodel.export(nn.Conv2d(3, 2, 1), path, (IMAGES * 50).clip(0).astype(np.uint8)),
    "svg": lambda path: kt.draw(nn.Parameter([1.0]) * 2).save(path),
    "html": lambda path: kt.explain(nn.Parameter(1.0) * 2).save(path),
}


@posix
@pytest.mark.parametrize("suffix", WRITERS)
def test_a_special_file_is_not_replaced(suffix, tmp_path):
    os.mkfifo(pipe := tmp_path / f"pipe.{suffix}")
    (link := tmp_path / f"link.{suffix}").symlink_to(pipe)
    for path in pipe, link:
        with pytest.raises(ValueError, match="a pipe"):
            WRITERS[suffix](path)
    assert pipe.is_fifo() and link.is_symlink()


@posix
def test_the_file_is_synced_before_it_has_its_name_and_the_folder_after(tmp_path, monkeypatch):
    path, synced = tmp_path / ("é" * 120), []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append((os.fstat(descriptor).st_ino, path.exists())))
    saving.write(path, b"new")
    assert synced == [(path.stat().st_ino, False), (tmp_path.stat().st_ino, True)]


@pytest.mark.filterwarnings("ignore")  # an interrupt may leave a file for the collector to close
def test_an_interrupt_on_any_line_leaves_one_whole_file(tmp_path):
    path, seen, before = tmp_path / "file", set(), sys.gettrace()

    def interrupt(frame, event, _):
        if event == "line" and frame.f_code.co_filename == saving.__file__ and next(lines) == moment:
            raise KeyboardInterrupt
        return interrupt

    for moment in itertools.count():  # noqa: B007
        path.write_bytes(b"old")
        lines = itertools.count()
        sys.settrace(interrupt)
        try:
            saving.write(path, b"new")
            break
        except KeyboardInterrupt:
            seen.add(path.read_bytes())
        finally:
            sys.settrace(before)
        assert os.listdir(tmp_path) == ["file"]
    assert seen == {b"old", b"new"}
