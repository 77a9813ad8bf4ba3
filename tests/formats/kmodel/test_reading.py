import contextlib
import struct
import tracemalloc
import zipfile
import zlib

import numpy as np
import pytest

from kaiten.cli import main
from kaiten.formats import kmodel
from kaiten.formats.kmodel.convolution import Convolution
from kaiten.formats.kmodel.model import parse
from kaiten.formats.kmodel.records import TYPES, AveragePool
from tests.helpers import ROOT

OWN, SHARED = ROOT / "tests/vectors/kmodel", ROOT / "../shared/vectors/kmodel"
FOLDERS = [OWN, *sorted(path.parent for path in SHARED.glob("*/expected.npz") if path.parent.name != "synthetic")]
CONTENT = (OWN / "model.kmodel").read_bytes()
every_model = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


def check(model, folder):
    with np.load(folder / "expected.npz") as file:
        expected = dict(file)
    for sample, x in enumerate(expected["input"]):
        outputs = model.run(x)
        assert len(outputs) == sum(key.startswith("output") for key in expected)
        for index, y in enumerate(outputs):
            np.testing.assert_allclose(y, expected[f"output{index}"][sample], 1e-5, 1e-5, strict=True)
    results = zip(model.layers, model.intermediates(expected["input"][0]))
    checksums = [zlib.crc32(y) for layer, y in results if isinstance(layer, Convolution)]
    assert checksums == expected["conv_crc32"].tolist()


@every_model
def test_outputs_and_checksums_match_the_vendors_reference(folder):
    check(kmodel.load(folder / "model.kmodel"), folder)


@every_model
def test_writing_rebuilds_the_registers_that_only_the_chip_reads(folder):
    content = (folder / "model.kmodel").read_bytes()
    model = parse(content)
    for layer in model.layers if folder != OWN else ():
        if isinstance(layer, Convolution):
            assert layer.registers() == content[layer.registers_at :][:96]
    rewritten = model._to_bytes()
    assert folder == OWN or rewritten[: len(content)] == content
    check(parse(rewritten), folder)


def test_the_synthetic_model_has_every_record_and_pool():
    layers = parse(CONTENT).layers
    assert {type(layer) for layer in layers} == set(TYPES.values())
    assert {layer.pool for layer in layers if isinstance(layer, Convolution)} == set(range(10))


def test_an_average_pools_activation_is_read_and_not_applied():
    model = parse(CONTENT)
    for layer in model.layers:
        if isinstance(layer, AveragePool):
            layer.activation = 2
    again = parse(model._to_bytes())
    assert "activation 2 (not applied)" in str(again)
    check(again, OWN)


def test_a_package_and_inspect(tmp_path, capsys):
    with zipfile.ZipFile(tmp_path / "a.kfpkg", "w", zipfile.ZIP_DEFLATED) as package:
        package.writestr("flash-list.json", "{}")
        package.writestr("model.bin", CONTENT)
    check(kmodel.load(tmp_path / "a.kfpkg"), OWN)
    main(["inspect", str(tmp_path / "a.kfpkg")])
    text = capsys.readouterr().out
    assert "u8 3×17×70 at KPU" in text and "AveragePool" in text and "Main memory" in text
    (tmp_path / "b.kfpkg").write_bytes((tmp_path / "a.kfpkg").read_bytes()[:-30])
    with pytest.raises(ValueError, match="package is cut off"):
        kmodel.load(tmp_path / "b.kfpkg")


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_package_that_cannot_be_unpacked_within_bounds_is_never_opened(method, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.kfpkg", "w", method) as package:
        package.writestr("model.bin", CONTENT)
    monkeypatch.delattr(zipfile.ZipFile, "open")
    with pytest.raises(ValueError, match=r"a.kfpkg: 'model.bin' is neither stored nor deflated"):
        kmodel.load(tmp_path / "a.kfpkg")


def words(*values):
    return struct.pack(f"<{len(values)}I", *values)


def made_of(*records, output=(0, 4)):
    """A file of a dense layer with one weight, and then these pairs of a type and a body."""
    records = (18, words(0, 0, 8, 1, 1, 0, 0, 0)), *records
    table = b"".join(words(number, len(body)) for number, body in records)
    return words(3, 1, 0, len(records), 0, 6 << 20, 1, *output) + table + b"".join(body for _, body in records)


def test_turning_a_row_into_a_column_takes_little_memory():
    model = parse(made_of((23, words(0, 0, 0, 10_000, 1, 1, 1, 10_000, 0))))
    tracemalloc.start()
    model.run([1.0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 << 20


@pytest.mark.parametrize("top, expected", [(200, [0.731059, 0.268941]), (-50, [0.731059, 0.268941]), (-200, np.nan)])
def test_softmax_underflows_as_the_runtimes_does(top, expected):
    logits = 18, words(0, 0, 16, 1, 2, 0, 0, 0) + struct.pack("<2f", top, top - 1)
    (y,) = parse(made_of(logits, (15, words(0, 16, 32, 2)), output=(32, 8))).run([1.0])
    np.testing.assert_allclose(y, expected, 1e-5)


def with_word(offset, value):
    return CONTENT[:offset] + struct.pack("<I", value) + CONTENT[offset + 4 :]


@pytest.mark.parametrize(
    "content, message",
    [
        (with_word(0, 1), "version 1"),
        (b"LDMK\4\0\0\0", "version 4"),
        (b"LDMK\5\0\0\0", "version 5"),
        (np.frombuffer(CONTENT, "<u4").byteswap().tobytes(), "byte-swapped"),
        (b"version https://git-lfs", "Git LFS"),
        (with_word(12, 1 << 31), "cut off"),
        (with_word(20, 1 << 31), "bytes of main memory, and the chip has"),
        (with_word(20, 64), r"layer \d+ .*outside the 64 bytes"),
        (with_word(28, 1 << 30), "the outputs: .*outside"),
        (with_word(28 + 8 * 31, 7), "layer 0: .*no record of type 7"),
        (with_word(parse(CONTENT).layers[0].registers_at + 8, 32767), "outside the 32,768 lines"),
        (with_word(parse(CONTENT).layers[0].registers_at, 2), "ram_flag"),
        (b"LDMK" + words(3), "only versions from 4 on start with LDMK"),
        (made_of(output=(0, 7)), "output 0 has 7 bytes"),
        (made_of(*[(16, words(0, 0, 6000) + words(0, 1) * 6000)] * 2), "more than 10,000 parts in all"),
        (made_of((23, words(0, 0, 0, 1, 1, 1, 6 << 20, 1, 0))), "side of 6,291,456"),
        (made_of((8, words(0, 0, 0, 1, 1, 1, 10**6, 1, 1, 10**7, 1, 1, 1, 10**6, 0))), "side of 1,000,000"),
    ],
    ids=range(17),
)
def test_bad_files(content, message, tmp_path):
    (tmp_path / "bad.kmodel").write_bytes(content)
    with pytest.raises(ValueError, match=f"bad.kmodel: .*{message}"):
        kmodel.load(tmp_path / "bad.kmodel")


def test_truncation_anywhere():
    for length in [*range(4, 60), *range(60, len(CONTENT) - 4, 97), len(CONTENT) - 5]:
        with pytest.raises(ValueError, match="cut off"):
            parse(CONTENT[:length])


@pytest.mark.parametrize(
    "x, message", [(np.zeros((17, 70, 3), np.uint8), "shape"), (np.full((3, 17, 70), 0.5), "raw pixels")]
)
def test_a_wrong_input(x, message):
    with pytest.raises(ValueError, match=message):
        parse(CONTENT).run(x)


@pytest.mark.slow
def test_a_mutated_file_runs_or_is_refused_as_it_loads():
    rng, original, ran = np.random.default_rng(0), np.frombuffer(CONTENT, "<u4"), 0
    # Sizes and addresses are small numbers, and so those are the words to change, with the registers.
    registers = [
        r.registers_at // 4 + i for r in parse(CONTENT).layers if isinstance(r, Convolution) for i in range(24)
    ]
    places = [*np.flatnonzero((original > 0) & (original < 1 << 17)), *registers]
    for _ in range(400):
        words, model = original.copy(), None
        for place in rng.choice(places, rng.integers(1, 3)):
            words[place] = rng.choice([0, 1, 2**31, 2**32 - 1, words[place] ^ (1 << int(rng.integers(32)))])
        with contextlib.suppress(ValueError):
            model = parse(words.tobytes())
        if model is not None:
            ran += len(model.run(np.zeros(model.input_shape, np.uint8))) > 0
    assert ran > 50
