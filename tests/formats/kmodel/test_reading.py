import contextlib
import struct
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
    ],
    ids=range(12),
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
