"""Real Caffe's answers, and how to hold a net to them."""

import json

import numpy as np
import pytest

import kaiten as kt
from kaiten.formats import caffe
from tests.helpers import ROOT

OWN, SHARED = ROOT / "tests/vectors/caffe", ROOT / "../shared/vectors/caffe"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the published models")
MODELS = sorted(path.parent.name for path in SHARED.glob("*/model.caffemodel"))
LAYER_NETS = json.loads((OWN / "layers.json").read_text()) | json.loads((OWN / "variants.json").read_text())


def section(arrays, kind):
    return {key.removeprefix(f"{kind}/"): arrays[key] for key in arrays if key.startswith(f"{kind}/")}


def blob_of(net, key):
    layer, _, index = key.rpartition("/")
    return net.params[layer][int(index)]


def agree(got, wanted, tolerance=1e-4):
    got = got.data if isinstance(got, kt.NdArray) else got
    assert got.shape == wanted.shape
    assert np.abs(got - wanted).max() <= tolerance * np.abs(wanted).max()


def from_text(folder, text, *args, **kwargs):
    (folder / "net.prototxt").write_text(text, "utf-8")
    return caffe.load(folder / "net.prototxt", *args, **kwargs)


def layer_net(folder, name):
    with np.load(OWN / "layers.npz") as some, np.load(OWN / "variants.npz") as others:
        arrays = section(some, name) | section(others, name)
    net = from_text(folder, LAYER_NETS[name])
    for key, value in section(arrays, "param").items():
        blob_of(net, key).data[...] = value
    return net, arrays


def published(name, prototxt="model.prototxt", expected="expected.npz", **options):
    with np.load(SHARED / name / expected) as arrays:
        return caffe.load(SHARED / name / prototxt, SHARED / name / "model.caffemodel", **options), dict(arrays)


def check_net(net, arrays, gradient_tolerance=1e-4):
    inputs = {name: kt.array(x, requires_grad=True) for name, x in section(arrays, "input").items()}
    wanted = section(arrays, "output") | section(arrays, "blob")
    assert set(net.outputs) == set(section(arrays, "output"))
    blobs = net(inputs, blobs=wanted)
    for name, value in wanted.items():
        agree(blobs[name], value)
    if seeds := section(arrays, "top_grad"):
        sum((blobs[name] * seed).sum() for name, seed in seeds.items()).backward()
    for name, value in section(arrays, "input_grad").items():
        agree(inputs[name].grad, value, gradient_tolerance)
    for key, value in section(arrays, "param_grad").items():
        agree(blob_of(net, key).grad, value, gradient_tolerance)
    for key, value in section(arrays, "param_after").items():
        agree(blob_of(net, key), value)
