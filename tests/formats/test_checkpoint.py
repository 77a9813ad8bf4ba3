import gzip
import json
import os
import pickle
import subprocess
import sys
import time

import numpy as np
import pytest
import safetensors.numpy

import kaiten as kt
import kaiten.functions as F
from kaiten import cli, nn, optimizers
from kaiten.formats import checkpoint as reader
from tests.helpers import ROOT, close, normal

STATE = {
    "arrays": [normal(2, 3).T, normal(4, dtype=">f4")[::2], np.zeros((0, 2), np.int8), np.array(True), normal(2) * 1j],
    "a.b": np.float16([1]),
    "a": {"b": np.uint64([2**63]), 7: (1, 2.5, "é\n", None, True, 2**100, -np.inf, 1j, np.float32(0.1))},
    "__metadata__": np.ones(1),
    "empty": {},
}


def test_a_round_trip_keeps_values_and_types(tmp_path):
    kt.save(tmp_path / "s", STATE | {"tracked": nn.Parameter([3.0])})
    loaded = kt.load(tmp_path / "s")
    np.testing.assert_equal(loaded, STATE | {"tracked": np.array([3.0])})
    assert list(map(type, loaded["a"][7])) == list(map(type, STATE["a"][7]))
    assert [(a.dtype.name, a.shape) for a in loaded["arrays"]] == [(a.dtype.name, a.shape) for a in STATE["arrays"]]
    assert all(a.flags.writeable for a in loaded["arrays"])


def test_a_state_dict_is_a_plain_safetensors_file_to_others(tmp_path):
    state = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3)).state_dict()
    kt.save(tmp_path / "s", state)
    np.testing.assert_equal(safetensors.numpy.load_file(tmp_path / "s"), state)


def foreign(dtype, data, shape):
    header = json.dumps({"w": {"dtype": dtype, "shape": shape, "data_offsets": [0, len(data)]}}).encode()
    return len(header).to_bytes(8, "little") + header + data


@pytest.mark.parametrize(
    ("dtype", "data", "result"), [("BF16", b"\xc0\x3f\x20\xc1", np.float32), ("F16", b"\x00\x3e\x00\xc9", np.float16)]
)
def test_half_precision_files_from_elsewhere(tmp_path, dtype, data, result):
    (tmp_path / "s").write_bytes(foreign(dtype, data, [1, 2]))
    np.testing.assert_array_equal(kt.load(tmp_path / "s")["w"], np.array([[1.5, -10]], result), strict=True)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: b"", "empty"),
        (lambda content: content[:5], "truncated"),
        (lambda content: content[:40], "truncated"),
        (lambda content: content[:-1], "truncated"),
        (lambda content: content[:-1] + b"\x55", "checksum"),
        (lambda content: content.replace(b"2.5", b"3.5"), "checksum"),
        (lambda content: content.replace(b'version":"1"', b'version":"2"'), "format version 2"),
        (lambda content: pickle.dumps({"a": list(range(9))}), "pickle"),
        (lambda content: b"PK\x03\x04" + bytes(30), "torch.save"),
        (lambda content: b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        (lambda content: foreign("F8_E4M3", b"\0", [1]), "F8_E4M3"),
        (lambda content: foreign("U8", b"\0", [1] * 99), "w has a shape that NumPy cannot hold"),
        (lambda content: foreign("U8", b"", [1 << 40]), "damaged"),
        (lambda content: content + b"\0", "bytes, and its header declares"),
        (lambda content: b"Entry not found", "a server's error message"),
        (lambda content: gzip.compress(content), "gzip"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, spoil, message):
    path = tmp_path / "model.bin"
    kt.save(path, STATE)
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(ValueError, match=f"model.bin: .*{message}"):
        kt.load(path)


def test_a_mutated_file_loads_unchanged_or_is_named(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "s"
    kt.save(path, STATE)
    original = path.read_bytes()
    for _ in range(600):
        content = bytearray(original)
        content[rng.integers(len(content))] = rng.choice([*b'019[]{}",-', rng.integers(256)])
        path.write_bytes(content)
        try:
            np.testing.assert_equal(kt.load(path), STATE)
        except ValueError as error:
            assert str(error).startswith(str(path))


def test_any_state_with_a_right_checksum_loads_or_is_named(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "s"
    tensors = {"a": np.zeros((2, 0), np.float32), "b": np.ones((), np.int8), "c": np.ones((3, 2))}
    leaves = [*tensors, "", None, True, 0, 10**400, [], {}]
    tags = ["tuple"], ["dict"], ["real", "imag"], ["tensor", "complex", "scalar"]

    def node(depth):
        if not depth or rng.random() < 0.5:
            return leaves[rng.integers(len(leaves))]
        if rng.random() < 0.3:
            return [node(depth - 1), node(depth - 1)]
        return {key: node(depth - 1) for key in tags[rng.integers(len(tags))]}

    for text in ["[" * 100_000, *(json.dumps(node(3)) for _ in range(1500))]:
        metadata = {"kaiten.version": "1", "kaiten.state": text, "kaiten.crc32": reader._checksum(text, tensors)}
        path.write_bytes(safetensors.numpy.save(tensors, metadata))
        try:
            kt.load(path)
        except ValueError as error:
            assert str(error).startswith(f"{path}: is damaged: its state cannot be read")


def test_a_failed_save_leaves_the_earlier_file_and_nothing_else(tmp_path, monkeypatch):
    kt.save(tmp_path / "s", {"a": 1})
    with pytest.raises(TypeError, match=r"model is a Linear.*state_dict"):
        kt.save(tmp_path / "s", {"model": nn.Linear(1, 1)})
    monkeypatch.setattr(os, "fsync", lambda _: os.stat(tmp_path / "the disk is full"))
    with pytest.raises(OSError, match="disk is full"):
        kt.save(tmp_path / "s", {"a": 2})
    assert (os.listdir(tmp_path), kt.load(tmp_path / "s")) == (["s"], {"a": 1})


def test_a_process_killed_while_saving_leaves_a_whole_file(tmp_path):
    path = tmp_path / "s"
    kt.save(path, {"w": np.zeros(3)})
    code = f"""
import os, time, numpy as np, kaiten as kt
os.fsync = lambda _: time.sleep(600)
kt.save({str(path)!r}, {{"w": np.ones(20_000_000)}})
"""
    with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT) as process:
        while process.poll() is None and not any(p != path and p.stat().st_size for p in tmp_path.iterdir()):
            time.sleep(0.001)
        process.kill()
    assert process.returncode != 0
    close(kt.load(path)["w"], np.zeros(3))


def fixture_training(checkpoint, epochs):
    """The training whose first two epochs are in `version-1.safetensors`."""
    kt.seed(1)
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3), nn.Dropout(0.2), nn.Linear(3, 2))
    optimizer = optimizers.AdamW(model.parameters(), 0.1, eps=1e-2)
    x = np.sin(np.arange(32.0)).reshape(16, 2)
    batches = kt.data.Batches(x, (x[:, 0] > 0).astype(int), batch_size=4, shuffle=True)
    schedule = optimizers.StepLR(optimizer, 1, 0.5)
    return model, kt.fit(
        model,
        optimizer,
        batches,
        loss=F.cross_entropy,
        epochs=epochs,
        checkpoint=checkpoint,
        schedule=schedule,
        progress=False,
    )


def test_format_version_1_still_opens_and_resumes(tmp_path):
    """The fixture must never be written again: it stands for the files that users have."""
    path = tmp_path / "s"
    path.write_bytes((ROOT / "tests/formats/version-1.safetensors").read_bytes())
    saved = kt.load(path)
    assert (saved["optimizer"]["param_groups"][0]["lr"], saved["optimizer"]["state"][0]["step"]) == (0.025, 8)
    np.testing.assert_equal(saved["model"]["0.weight"], safetensors.numpy.load_file(path)["model.0.weight"])
    (resumed, history), (straight, _) = fixture_training(path, 3), fixture_training(None, 3)
    assert history["loss"][:2] == saved["history"]["loss"]
    for name, value in straight.state_dict().items():
        close(resumed.state_dict()[name], value, 1e-4)


def test_weights_name_a_framework_that_hugging_face_knows(tmp_path):
    kt.save(tmp_path / "s.json", {"w": np.ones(2)})
    with safetensors.safe_open(tmp_path / "s.json", "np") as file:
        assert file.metadata()["format"] == "pt"
    close(kt.load(tmp_path / "s.json")["w"], np.ones(2))


@pytest.fixture
def sharded(tmp_path):
    """A model as Hugging Face's own code shards it."""
    hub, torch = pytest.importorskip("huggingface_hub"), pytest.importorskip("torch")
    state = {name: normal(4, seed=seed) for seed, name in enumerate("abc")}
    (tmp_path / "model").mkdir()
    hub.save_torch_state_dict({k: torch.tensor(x) for k, x in state.items()}, tmp_path / "model", max_shard_size=64)
    return tmp_path / "model/model.safetensors.index.json", state


def test_a_sharded_model_by_its_index_its_folder_or_links_to_them(sharded, tmp_path, capsys):
    index, state = sharded
    (tmp_path / "snapshot").mkdir()
    for path in index.parent.iterdir():
        (tmp_path / "snapshot" / path.name).symlink_to(path)
    for path in index, str(index.parent), tmp_path / "snapshot":
        np.testing.assert_equal(kt.load(path), state)
        cli.main(["inspect", str(path)])
        assert capsys.readouterr().out.split()[-2:] == ["Total", "12"]
    with pytest.raises(IsADirectoryError, match=r"holds no model\.safetensors"):
        kt.load(tmp_path)


FIRST = "model-00001-of-00002.safetensors"


@pytest.mark.parametrize(
    ("weight_map", "message"),
    [
        ({"a": f"../model/{FIRST}"}, "outside the folder"),
        ({"a": f"..\\model\\{FIRST}"}, "outside the folder"),
        ({"a": f"/{FIRST}"}, "outside the folder"),
        ({"a": "gone.safetensors"}, "gone.safetensors is missing"),
        ({"a": "model.safetensors.index.json"}, "shard model.safetensors.index.json: not a safetensors file"),
        (dict.fromkeys("abc", FIRST), f"shard {FIRST}: it lacks 'c'"),
        ({"a": FIRST}, "it holds 'b'"),
        ({}, "empty"),
        ({"a": 1}, "not an index"),
        (None, "not an index"),
    ],
)
def test_a_bad_index(weight_map, message, sharded):
    sharded[0].write_text(json.dumps({"weight_map": weight_map}))
    with pytest.raises(ValueError, match=f"index.json: .*{message}"):
        kt.load(sharded[0])
