import argparse
import collections
import io
import pickle
import zipfile

import numpy as np
import pytest

import kaiten as kt

torch = pytest.importorskip("torch")


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "file.pt").write_bytes(content)
        return kt.load(tmp_path / "file.pt")

    return load


def saved(state, **how):
    torch.save(state, file := io.BytesIO(), **how)
    return file.getvalue()


def zipped(members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(f"archive/{name}", content)
    return file.getvalue()


def members_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def declaring(start=0, shape=(4,), strides=(1,), count=4):
    """The pickle of one tensor, which says what it likes about its storage."""

    class Declared:
        def __reduce__(self):
            return torch._utils._rebuild_tensor_v2, (..., start, shape, strides, False, None)

    class Pickler(pickle.Pickler):
        def persistent_id(self, value):
            return ("storage", torch.FloatStorage, "0", "cuda:0", count) if value is ... else None

    Pickler(file := io.BytesIO(), 2).dump(Declared())
    return {"data.pkl": file.getvalue(), "data/0": np.arange(4, dtype="<f4").tobytes()}


DTYPES = "bool uint8 int8 int16 int32 int64 uint16 uint64 float16 bfloat16 float32 float64 complex64 complex128"


@pytest.mark.parametrize("protocol", [2, 4])
def test_tensors_of_every_dtype_and_layout(load, protocol):
    base = torch.arange(24.0).view(2, 3, 4) / 2
    state = {name: base.to(getattr(torch, name)) for name in DTYPES.split()}
    state |= dict(turned=base.permute(2, 0, 1), part=base[1, :, 1::2], one=base[1, 1, 1], none=base[:, 3:])
    state |= dict(spread=base[:1].expand(5, 3, 4), conj=(base * 1j).conj(), parameter=torch.nn.Parameter(base))
    loaded = load(saved(state, pickle_protocol=protocol))
    for name, x in state.items():
        np.testing.assert_array_equal(
            loaded[name], (x.float() if name == "bfloat16" else x).numpy(force=True), strict=True
        )
    loaded["float32"][1, 1, 1] = -1
    assert loaded["one"] == loaded["part"][1, 0] == -1


def test_a_models_state_loads_into_kaitens(load):
    theirs = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4))
    theirs(x := torch.randn(5, 3))
    mine = kt.nn.Sequential(kt.nn.Linear(3, 4), kt.nn.BatchNorm1d(4))
    mine.load_state_dict(load(saved(theirs.state_dict())))
    np.testing.assert_allclose(mine.eval()(x.numpy()).data, theirs.eval()(x).detach().numpy(), atol=1e-5)


@pytest.mark.parametrize("protocol", [2, 4])
def test_plain_values(load, protocol):
    state = dict(a=[1, -(2**70), 2.5, None, True, "é", b"\xff", b"", 1j, {3}], b={(1, "x"): ()}, c=np.float32(0.5))
    state |= dict(args=argparse.Namespace(lr=0.1), counts=collections.Counter([1, 1]), e=collections.OrderedDict(x=1))
    assert repr(load(saved(state, pickle_protocol=protocol))) == repr(state)
    array = np.asfortranarray(np.arange(6.0).reshape(2, 3))
    np.testing.assert_array_equal(load(saved(array, pickle_protocol=protocol)), array, strict=True)
    assert load(saved([torch.Size([2]), torch.int64, torch.device("cuda", 1)])) == [(2,), "int64", "cuda:1"]


def test_files_from_a_gpu_a_big_endian_machine_or_a_packer(load):
    assert load(zipped(declaring(), zipfile.ZIP_DEFLATED)).tolist() == [0, 1, 2, 3]
    swapped = {"data/0": np.arange(4, dtype=">f4").tobytes(), "byteorder": b"big"}
    assert load(zipped(declaring() | swapped)).tolist() == [0, 1, 2, 3]


def test_nothing_is_executed(load, tmp_path):
    class Maker:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    with pytest.raises(ValueError, match=r"it needs '\w+\.open'"):
        load(saved({"x": Maker()}))
    assert not (tmp_path / "made").exists()


def doubling(levels):
    value = []
    for _ in range(levels):
        value = [value, value]
    return pickle.dumps(value, 2)


BAD = {
    "state_dict": lambda: saved(torch.nn.Linear(1, 1)),
    "dense": lambda: saved(torch.eye(2).to_sparse()),
    "only numbers": lambda: saved(np.array([None])),
    "before 1.6": lambda: saved(torch.ones(1), _use_new_zipfile_serialization=False),
    "TorchScript": lambda: zipped(declaring() | {"constants.pkl": b""}),
    "not one that torch.save": lambda: zipped({"a.npy": b""}),
    "truncated": lambda: saved(torch.ones(9))[:-30],
    "CRC": lambda: saved(torch.ones(9)).replace(np.ones(9, "<f4").tobytes(), bytes(36)),
    "reaches past": lambda: zipped(declaring(start=1)),
    "strides .2,. reaches past": lambda: zipped(declaring(strides=(2,))),
    "0 or more": lambda: zipped(declaring(start=3, strides=(-1,))),
    "storage has only 4": lambda: zipped(declaring(shape=(2**40,), strides=(0,))),
    "should have": lambda: zipped(declaring(count=2**50)),
    "declares 16 bytes": lambda: zipped(declaring(count=2)),
    "lacks its member": lambda: zipped({"data.pkl": declaring()["data.pkl"]}),
    "too many": lambda: zipped(declaring(count=5 << 20) | {"data/0": bytes(20 << 20)}, zipfile.ZIP_DEFLATED),
    "packed in a way": lambda: zipped(declaring(), zipfile.ZIP_BZIP2),
    "nested over": lambda: zipped({"data.pkl": b"\x80\x02)" + b"\x85" * 100_000 + b"."}),
    "holds itself": lambda: zipped({"data.pkl": b"\x80\x02]q\x00h\x00a."}),
    "beyond reason": lambda: zipped({"data.pkl": doubling(60)}),
    "as a key": lambda: zipped({"data.pkl": b"\x80\x02})" + b"\x85" * 100_000 + b"Ns."}),
    "step BUILD": lambda: zipped({"data.pkl": b"\x80\x02ccollections\nOrderedDict\n}b."}),
    "pickle is damaged": lambda: zipped({"data.pkl": b"\x80\x04\x8e" + b"\xff" * 7 + b"\x0f."}),
}


@pytest.mark.parametrize("reason", BAD)
def test_a_bad_file_is_refused_with_the_reason(load, reason):
    with pytest.raises(ValueError, match=rf"file\.pt: .*{reason}"):
        load(BAD[reason]())


def test_any_damage_gives_a_value_or_a_value_error(load):
    state = dict(w=torch.nn.Parameter(torch.ones(2, 3)), s=np.float64(1), n=argparse.Namespace(a={1}), d=torch.int8)
    members, rng, refused = members_of(whole := saved(state)), np.random.default_rng(0), 0
    for trial in range(1000):
        content = bytearray(whole if trial % 4 == 0 else members["data.pkl"])
        content[rng.integers(len(content))] = content[rng.integers(len(content))]
        try:
            load(content if trial % 4 == 0 else zipped(members | {"data.pkl": content}))
        except ValueError:
            refused += 1
    assert 500 < refused < 1000
