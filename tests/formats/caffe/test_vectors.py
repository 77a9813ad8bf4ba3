import json

import numpy as np
import pytest

import kaiten as kt
from kaiten.formats import caffe
from tests.formats.caffe.vectors import (
    LAYER_NETS,
    MODELS,
    OWN,
    SHARED,
    agree,
    blob_of,
    check_net,
    from_text,
    layer_net,
    needs_shared,
    published,
    section,
)

SOLVERS = json.loads((OWN / "solvers.json").read_text())
SHAPES = json.loads((SHARED / "architectures/shapes.json").read_text()) if MODELS else {}


@pytest.mark.parametrize("name", LAYER_NETS)
def test_layer_nets(name, tmp_path, either_path):
    net, arrays = layer_net(tmp_path, name)
    check_net(net, arrays, 1e-3 if name == "contrastive_loss" else 1e-4)  # Caffe's backward adds 1e-4 to a distance
    assert list(net._shapes.values())[-1] == [arrays[f"output/{top}"].shape for top in net.outputs]


def solver_for(folder, text, arrays):
    net = from_text(folder, SOLVERS["net_prototxt"], phase="train")
    for key, value in section(arrays, "init").items():
        blob_of(net, key).data = value
    (folder / "solver.prototxt").write_text(text)
    return net, caffe.solver(folder / "solver.prototxt", net)


@pytest.mark.parametrize("iter_size", [1, 2])
@pytest.mark.parametrize("name", SOLVERS["cases"])
def test_solver_runs_in_part_batches_and_through_a_checkpoint(name, iter_size, tmp_path):
    text = f"{SOLVERS['cases'][name]['solver_prototxt']} iter_size: {iter_size}"
    if "clip" in name and iter_size == 2:  # Caffe clips the sum, and not the mean
        text = text.replace("clip_gradients: 0.8", "clip_gradients: 1.6")
    with np.load(OWN / "solvers.npz") as file:
        arrays = dict(file)
    net, solver = solver_for(tmp_path, text, arrays)
    for step in range(SOLVERS["steps"]):
        losses = []
        for x, labels in zip(*(np.split(arrays[key][step], iter_size) for key in ("data", "label"))):
            solver.zero_grad()
            losses.append(net.loss(net(x, labels)))
            losses[-1].backward()
            solver.step()
            kt.save(tmp_path / "state", [net.state_dict(), solver.state_dict()])
            net, solver = solver_for(tmp_path, text, arrays)
            for part, state in zip((net, solver), kt.load(tmp_path / "state")):
                part.load_state_dict(state)
        assert np.mean([loss.item() for loss in losses]) == pytest.approx(arrays[f"{name}/loss"][step], abs=1e-5)
        for key, values in section(arrays, f"{name}/weights").items():
            np.testing.assert_allclose(blob_of(net, key).data, values[step], rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_published_models(name):
    check_net(*published(name))


@needs_shared
def test_a_published_model_in_training():
    check_net(*published("resnet20", "train.prototxt", "expected_train.npz", phase="train"))
    mean = caffe.read_mean(SHARED / "resnet20/mean.binaryproto")
    assert mean.shape == (1, 3, 32, 32)
    agree(mean.mean((0, 2, 3)), np.array([125.3069, 122.9504, 113.8654]))


@pytest.mark.parametrize("name", SHAPES)
def test_published_architectures(name):
    wanted = SHAPES[name]
    net = caffe.load(SHARED / "architectures" / name, stages=wanted["stages"], input_shapes=wanted["substituted"])
    assert (list(net.inputs), sorted(net.outputs)) == (wanted["inputs"], wanted["outputs"])
    assert [[layer.name, type(layer).__name__] for layer in net.layers.values()] == wanted["layers"]
    tops = {top: shape for key, layer in net.layers.items() for top, shape in zip(layer.tops, net._shapes[key])}
    assert {name: list(shape) for name, shape in (net.inputs | tops).items()} == wanted["blobs"]
    assert {key: [list(blob.shape) for blob in blobs] for key, blobs in net.params.items()} == wanted["params"]


@needs_shared
def test_published_forks_and_solver_files():
    for name, shape in dict(mobilenet_ssd=(1, 1, 7), se_resnet50=(1, 1000), resnext50=(1, 1000)).items():
        net = caffe.load(SHARED / f"architectures/fork_{name}.prototxt")
        with kt.no_grad():
            (y,) = net(*[np.zeros((1, *shape[1:])) for shape in net.inputs.values()]).values()
        assert y.shape[: y.ndim // 2] + y.shape[-1:] == shape
    with pytest.raises(ValueError, match="layer 'proposal': the type 'Python'"):
        caffe.load(SHARED / "architectures/fork_faster_rcnn_zf.prototxt")
    kinds = [caffe.solver(path, net).settings.type for path in sorted(SHARED.glob("solver_files/*"))]
    assert kinds == ["AdaDelta", "Nesterov", "Adam", "SGD"]
