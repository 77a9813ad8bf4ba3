"""The forms that files come in, and what is wrong with bad ones."""

import contextlib
import copy
import pickle
import struct
import warnings

import numpy as np
import pytest

import kaiten as kt
from kaiten.formats import caffe
from tests.formats.caffe.vectors import from_text
from tests.helpers import close, normal

NET = """name: "small"  # caf\xe9
input: "x" input_dim: 1 input_dim: 1 input_dim: 4 input_dim: 4
layer { name: "c" type: "Convolution" bottom: "x" top: "c"
  convolution_param { num_output: 8 kernel_size: 3 pad: 1 weight_filler { type: "xavier" } } }
layer { name: "r" type: "ReLU" bottom: "c" top: "c" }
layer { name: "p" type: "Pooling" bottom: "c" top: "p" pooling_param { kernel_size: 2 stride: 2 } }
layer { name: "f" type: "InnerProduct" bottom: "p" top: "y"
  inner_product_param { num_output: 3 weight_filler { type: "gaussian" std: 0.5 } } }
"""
HEAD = 'input: "x" input_dim: [1, 1, 4, 4]\n'
V1 = f"""{HEAD}layers {{ name: "c" type: CONVOLUTION bottom: "x" top: "c" blobs_lr: 1 blobs_lr: 2 weight_decay: 1
  convolution_param {{ num_output: 8 kernel_size: 3 pad: 1 }} }}
layers {{ name: "r" type: 18 bottom: "c" top: "c" }}
layers {{ name: "p" type: POOLING bottom: "c" top: "p" pooling_param {{ kernel_size: 2 stride: 2 }} }}
layers {{ name: "f" type: INNER_PRODUCT bottom: "p" top: "y" inner_product_param {{ num_output: 3 }} }}"""
V0 = f"""{HEAD}layers {{ layer {{ name: "pad" type: "padding" pad: 1 }} bottom: "x" top: "padded" }}
layers {{ layer {{ name: "c" type: "conv" num_output: 8 kernelsize: 3 blobs_lr: 1. }} bottom: "padded" top: "c" }}
layers {{ layer {{ name: "r" type: "relu" }} bottom: "c" top: "c" }}
layers {{ layer {{ name: "p" type: "pool" pool: MAX kernelsize: 2 stride: 2 }} bottom: "c" top: "p" }}
layers {{ layer {{ name: "f" type: "innerproduct" num_output: 3 }} bottom: "p" top: "y" }}"""
SOURCE = 'layer { name: "d" type: "Data" top: "x" top: "label" data_param { source: "a" of_a_fork: 1 } }\n'
FED = SOURCE + NET.split("\n", 2)[2] + 'layer { name: "l" type: "SoftmaxWithLoss" bottom: ["y", "label"] top: "l" }'
X = normal(2, 1, 4, 4)


@pytest.fixture
def weights(tmp_path):
    net = from_text(tmp_path, NET)
    caffe.save(net, tmp_path / "w.caffemodel")
    return net, tmp_path / "w.caffemodel"


@pytest.mark.parametrize(
    "content",
    [
        NET.encode("latin-1"),
        NET.encode("utf-8-sig"),
        NET.encode("utf-16"),
        NET.replace("\n", "\r\n").encode(),
        NET.replace("\n", "\r").encode(),
        NET.replace("{", ": <")
        .replace("}", ">;")
        .replace('"', "'")
        .replace("8", "010,")
        .replace("0.5", ".5f")
        .encode(),
        NET.replace('"Convolution"', '"Conv" "olution" relu_param { }').encode(),
        (NET + 'layer { type: "FromAFork" fork_param { a: 1 } include { phase: TRAIN } }').encode(),
        NET.replace('top: "p"', 'top: "p" transform_param { scale: 2 } python_param { } input_param { }').encode(),
        NET.replace('top: "p"', 'top: "p" engine: "MKLDNN" param { lr_mult: 0 }').encode(),
        ("mem_param { optimize_test: true } " + NET.replace("num_output", "engine: MKL2017 num_output")).encode(),
        V1.encode(),
        V0.encode(),
    ],
    ids=range(13),
)
def test_every_spelling_is_the_same_net(content, weights, tmp_path):
    (tmp_path / "other").write_bytes(content)
    close(caffe.load(tmp_path / "other", weights[1])(X)["y"], weights[0](X)["y"], 0)


@pytest.mark.parametrize(
    "old, new, message",
    [
        (
            "stride: 2",
            "stride: 2 torch_pooling: true",
            "layer 'p': line 6: the field pooling_param.torch_pooling is unk",
        ),
        ('top: "p"', 'top: "p" quantization_param { }', "layer 'p'.*quantization_param is unknown"),
        ("stride: 2", "stride: 2.0", "layer 'p': line 6: in pooling_param: .*integer: 2.0"),
        ("stride: 2", "stride: 2 stride: 2", "layer 'p'.*stride is given twice"),
        ("stride: 2", "stride: 0", "layer 'p': stride must be"),
        ("stride: 2", "stride: 2 pool: MEDIAN", "layer 'p'.*MEDIAN"),
        ("stride: 2", "stride: 2 // slower", "line 6: expected a field's name"),
        ("0.5 } } }", "0.5", "is it cut off"),
        ('layer { name: "r"', 'layers { name: "r"', "cannot be mixed"),
        ('"ReLU"', '"Python"', "layer 'r'.*never run"),
        ('bottom: "p"', 'bottom: "q"', "layer 'f': nothing makes its bottom 'q'"),
        ('top: "p"', 'top: "x"', "layer 'p': its top 'x' is made twice"),
        ('bottom: "p" top: "y"', 'bottom: "c" top: "c"', "layer 'f': it rewrites 'c' in place"),
        ('top: "p"', 'top: "p" include { } exclude { }', "layer 'p'.*not both"),
        ("kernel_size: 3", "kernel_size: 9", r"layer 'c': a blob would have shape \(1, 8, -2, -2\)"),
        ("num_output: 3", "num_output: 50000000", "layer 'f'.*parameters, which is the limit"),
        ("input_dim: 4 input_dim: 4", "input_dim: 99999 input_dim: 99999", "input 'x'.*past the limit"),
        ("stride: 2", "a {" * 100_000, "nested more than 32"),
        ('"xavier"', '"orthogonal"', "layer 'c': there is no filler 'orthogonal'"),
        ("stride: 2", "\n" * 1_000_001, "more than 1,000,000 lines"),
        ("small", "\\n" * 60_000, "line 1: a word has over 100,000 characters"),
    ],
    ids=range(21),
)
def test_a_bad_prototxt(old, new, message, tmp_path):
    with pytest.raises(ValueError, match=f"net.prototxt: .*{message}"):
        from_text(tmp_path, NET.replace(old, new))


@pytest.mark.slow
def test_bad_weights(weights, tmp_path):
    content, path = weights[1].read_bytes(), tmp_path / "bad.caffemodel"
    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n"
    for bad, message in [(pointer, "Git LFS"), (b"\n<!DOCTYPE html>", "web page"), (NET.encode(), "this is text")]:
        path.write_bytes(bad)
        with pytest.raises(ValueError, match=f"bad.caffemodel: .*{message}"):
            from_text(tmp_path, NET, path)
    for length in range(len(content)):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match=r"bad.caffemodel: .*(cut off|empty)"):
            caffe.load(tmp_path / "net.prototxt", path)
    with pytest.raises(ValueError, match=r"w.caffemodel: this is a binary file.*prototxt comes first"):
        caffe.load(weights[1], tmp_path / "net.prototxt")
    with pytest.raises(
        ValueError, match=r"layer 'f': it needs a blob of shape \(5, 32\), but .*w.caffemodel has \(3, 32"
    ):
        from_text(tmp_path, NET.replace("num_output: 3", "num_output: 5"), weights[1])
    with pytest.raises(ValueError, match="layer 'f': the file has 2 blobs, but it needs 1"):
        from_text(tmp_path, NET.replace("num_output: 3", "num_output: 3 bias_term: false"), weights[1])


def test_statistics_with_a_factor_of_zero_warn(tmp_path):
    text, path = HEAD + 'layer { name: "bn" type: "BatchNorm" bottom: "x" top: "y" }', tmp_path / "w.caffemodel"
    net = from_text(tmp_path, text)
    for blob, value in zip(net.params["bn"], (3, 4, 0)):
        blob.data = np.full(blob.shape, value, np.float32)
    caffe.save(net, path)
    with pytest.warns(UserWarning, match="'bn' have a factor of 0"):
        close(from_text(tmp_path, text, path)(X)["y"], X / 1e-5**0.5, 1e-5)
    with warnings.catch_warnings(action="error"):
        from_text(tmp_path, text, path, fresh=["bn"])
        from_text(tmp_path, text.replace("}", "batch_norm_param { use_global_stats: false } }"), path)


def test_a_new_head_must_be_asked_for(weights, tmp_path):
    text = NET.replace('name: "f"', 'name: "new"').replace("num_output: 3", "num_output: 5")
    with pytest.raises(ValueError, match=r"w.caffemodel: layer 'new': the file has no weights.*fresh=\['new'\]"):
        from_text(tmp_path, text, weights[1])
    net = from_text(tmp_path, text, weights[1], fresh=["new"])
    close(net.params["c"][0], weights[0].params["c"][0], 0)
    assert net(X)["y"].shape == (2, 5)


def field(number, content):
    def varint(n):
        return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varint(n >> 7)

    return (
        varint(number << 3) + varint(content)
        if isinstance(content, int)
        else varint(number << 3 | 2) + varint(len(content)) + content
    )


@pytest.mark.parametrize("version", [0, 1, 2])
@pytest.mark.parametrize(
    "numbers",
    [
        lambda a: field(5, a.astype("<f4").tobytes()),
        lambda a: field(8, a.astype("<f8").tobytes()),
        lambda a: b"".join(struct.pack("<Bf", 5 << 3 | 5, x) for x in a.flat),
        lambda a: field(10, 1) + field(12, a.astype("<f4").tobytes()),
    ],
)
def test_the_binary_forms_of_each_age_and_fork(version, numbers, weights, tmp_path):
    def blob(a):
        return b"".join(map(field, range(1, 5), (1,) * (4 - a.ndim) + a.shape)) + numbers(a)

    content, (name_at, blobs_at) = b"", [(1, 50), (4, 6), (1, 7)][version]
    for name, blobs in weights[0].params.items():
        layer = field(name_at, name.encode()) + b"".join(field(blobs_at, blob(b.data)) for b in blobs) + field(145, 1)
        content += field(100 if version == 2 else 2, layer if version else field(1, layer))
    weights[1].write_bytes(content)
    for text in (NET, FED):
        close(from_text(tmp_path, text, weights[1])(X, blobs=["y"])["y"], weights[0](X)["y"], 0)
    (tmp_path / "mean").write_bytes(blob(X[:1]))
    close(caffe.read_mean(tmp_path / "mean"), X[:1], 1e-6)


@pytest.mark.parametrize(
    "content, what", [(field(2, b"") * 100_001, "layers"), (field(2, field(6, b"") * 100_001), "blobs")], ids=range(2)
)
def test_a_caffemodel_of_countless_empty_entries(content, what, tmp_path):
    (tmp_path / "bad.caffemodel").write_bytes(content)
    with pytest.raises(ValueError, match=f"bad.caffemodel: .*more than 100,000 {what}"):
        from_text(tmp_path, NET, tmp_path / "bad.caffemodel")


def test_a_net_with_a_data_layer_learns_its_shapes_and_trains(tmp_path):
    net = from_text(tmp_path, FED, phase="train")
    (tmp_path / "solver").write_text('base_lr: 0.1 lr_policy: "fixed" snapshot: 5 test_state { stage: "a" }')
    solver = caffe.solver(tmp_path / "solver", net)
    with pytest.raises(ValueError, match="input_shapes"):
        net.state_dict()
    with pytest.raises(ValueError, match="the input 'label' is missing"):
        net(X)
    with pytest.raises(ValueError, match="whole number"):
        net(X, [0.5, 1])
    for _ in range(50):
        solver.zero_grad()
        (loss := net.loss(net({"x": X, "label": [2, 0]}))).backward()
        solver.step()
    assert loss.item() < 0.05 and solver.iteration == 50
    assert list(net.state_dict()) == ["c.0", "c.1", "f.0", "f.1"]
    for twin in copy.deepcopy(net), pickle.loads(pickle.dumps(net)):
        close(twin(X, blobs=["y"])["y"], net(X, blobs=["y"])["y"], 0)
    assert kt.gradcheck(lambda x: net.astype(float)(x, [2, 0])["l"], X)


@pytest.mark.parametrize(
    "rule, phase, stages, included",
    [
        ("include { phase: TRAIN } include { stage: 'a' }", "test", ["a"], True),
        ("include { phase: TRAIN stage: 'a' }", "test", ["a"], False),
        ("include { not_stage: 'a' }", "train", ["a", "b"], False),
        ("exclude { phase: TRAIN }", "test", [], True),
        ("include { min_level: 1 }", "test", [], False),
    ],
)
def test_phases_and_stages(rule, phase, stages, included, tmp_path):
    net = from_text(tmp_path, NET.replace('type: "ReLU"', f'type: "ReLU" {rule}'), None, phase, stages)
    assert ("r" in net.layers, net.training) == (included, phase == "train")


@pytest.mark.parametrize(
    "text, message",
    [
        ('base_lr: 1 lr_policy: "cosine"', "lr_policy must be one of"),
        ('base_lr: 1 lr_policy: "step"', "stepsize must be given"),
        ('base_lr: 1 lr_policy: "fixed" rampup_lr: 3', "rampup_lr is unknown"),
        ('base_lr: 1 lr_policy: "fixed" type: "AdaGrad" momentum: 0.9', "takes no momentum"),
        (NET, "this is a net"),
    ],
    ids=range(5),
)
def test_a_bad_solver_file(text, message, weights, tmp_path):
    (tmp_path / "solver").write_text(text, "utf-8")
    with pytest.raises(ValueError, match=f"solver: .*{message}"):
        caffe.solver(tmp_path / "solver", weights[0])


@pytest.mark.parametrize("filler, deviation", [("xavier", 0.1), ("msra", 0.02**0.5), ("uniform", 12**-0.5)])
def test_fillers(filler, deviation, tmp_path):
    text = NET.replace("xavier", filler).replace(
        "num_output: 8 kernel_size: 3 pad: 1", "num_output: 99 kernel_size: 10 pad: 4"
    )
    assert from_text(tmp_path, text).params["c"][0].data.std() == pytest.approx(deviation, 0.03)


def test_the_bilinear_filler(tmp_path):
    text = NET.replace("xavier", "bilinear").replace("kernel_size: 3", "kernel_size: 4")
    close(from_text(tmp_path, text).params["c"][0][0, 0], np.outer(*[[0.25, 0.75, 0.75, 0.25]] * 2))


@pytest.mark.slow
def test_mutated_files_load_or_raise_a_value_error(weights, tmp_path):
    from tests.formats.caffe.vectors import LAYER_NETS

    rng, loaded = np.random.default_rng(0), 0
    words = [
        "{",
        "}",
        '"',
        "0",
        "-1",
        "7",
        "1e99",
        "nan",
        "99999999999",
        '"x"',
        "[]",
        "axis: 9",
        'bottom: "x"',
        'top: "z"',
        "",
    ]
    for text in [NET, V0, V1, FED, *LAYER_NETS.values()]:
        for _ in range(25):
            tokens = text.split(" ")
            numbers = [i for i, token in enumerate(tokens) if token.strip("-").isdigit()] or [0]
            tokens[rng.choice(numbers) if rng.random() < 0.6 else rng.integers(len(tokens))] = rng.choice(words)
            with contextlib.suppress(ValueError):
                loaded += isinstance(from_text(tmp_path, " ".join(tokens)), caffe.Net)
    original = np.frombuffer(weights[1].read_bytes(), np.uint8)
    for _ in range(300):
        content = original.copy()
        content[rng.integers(60, size=2)] = rng.integers(256, size=2)
        weights[1].write_bytes(content)
        with contextlib.suppress(ValueError):
            from_text(tmp_path, NET, weights[1])
    assert loaded > 50


def test_a_layers_own_phase_and_a_guess_that_was_relied_on(tmp_path):
    net = from_text(tmp_path, HEAD + 'layer { type: "Dropout" phase: TEST bottom: "x" top: "y" }', phase="train")
    close(net(X)["y"], X)
    net = from_text(tmp_path, FED.replace("of_a_fork", "crop_size: 4 of_a_fork"))
    net.load_state_dict(net.state_dict())
    with pytest.raises(ValueError, match="has been saved or loaded"):
        net(X, [0, 1])
