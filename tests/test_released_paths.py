"""Pickles name classes by module. These were made by the version that their folder names, and are never rewritten."""

import functools
import importlib
import pickle
import shutil

import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from kaiten import distributed, nn, optimizers
from kaiten.support.released_paths import MOVED
from kaiten.support.trees import leaves
from tests.helpers import ROOT, close, gradient

RELEASED = ROOT / "tests/released/7f6e45c"
IMAGES = np.linspace(0, 1, 128, dtype="f").reshape(2, 1, 8, 8)


def unpickled(name):
    return pickle.loads((RELEASED / f"{name}.pickle").read_bytes())


def test_models_arrays_and_optimizers_go_on_as_they_did_in_that_version():
    (model, adam, x, layers), expected = unpickled("objects"), unpickled("functions")
    close(gradient(lambda w: w * x, [3.0]), [1])
    close(x.grad, [3])
    for layer, output in zip(layers, expected["outputs"], strict=True):
        close(leaves(layer.eval()(np.linspace(-1, 1, 64, dtype="f").reshape(1, 8, 8)))[0], output, 1e-5)
    adam.zero_grad()
    F.cross_entropy(model.train()(IMAGES), [1, 2]).backward()
    adam.step()
    for name, value in model.state_dict().items():
        close(value, expected["stepped"][name], 1e-5)


def test_every_public_name_and_what_is_made_of_functions():
    held, x = unpickled("functions"), np.array([1.0, 2.0, 3.0])
    for name, thing in held["names"].items():
        assert thing is functools.reduce(getattr, name.split(".")[1:], kt), name
    close(held["gradient"](0.5), np.cos(0.5))
    close(gradient(lambda x: held["eltwise"](x, 4 - x), x), [-1, 1, 1])
    close(held["compiled"](x), np.tanh(x))
    close(held["program"](x), 1 + (2 + 4 * 2) + (3 + 9 * 2))


def test_a_checkpoint_of_fit_is_resumed(tmp_path):
    path, saved = shutil.copy(RELEASED / "adam.safetensors", tmp_path), kt.load(RELEASED / "adam.safetensors")
    model = nn.Sequential(
        nn.Conv2d(1, 3, 3, bias=False), nn.BatchNorm2d(3), nn.Tanh(), nn.AvgPool2d(2), nn.Flatten(), nn.Linear(27, 10)
    )
    adam = optimizers.Adam(model.parameters(), **saved["setup"]["settings"])
    options = dict(schedule=optimizers.CosineAnnealingLR(adam, saved["schedule"]["T_max"]), progress=False)
    history = kt.fit(model, adam, [(IMAGES, [1, 2])], loss=F.cross_entropy, epochs=2, checkpoint=path, **options)
    assert history == saved["history"]
    np.testing.assert_equal(
        (model.state_dict(), adam.state_dict()["state"]), (saved["model"], saved["optimizer"]["state"])
    )


def test_the_base_classes_that_its_manual_showed():
    kinds = importlib.import_module("kaiten.core.primitive")

    class Double(kinds.Elementwise):
        def forward(self, call, x):
            return 2 * x

        def backward(self, call, grad):
            return 2 * grad

    assert all(issubclass(kind, kinds.Primitive) for kind in (Double, kinds.Routing, kinds.AlongAxis))
    close(gradient(lambda x: Double()(importlib.import_module("kaiten.core.arguments").real("double", x)), [1]), [2])


def test_a_pickle_of_what_training_uses():
    held = unpickled("training")
    history, schedule = held["history"], held["schedule"]
    assert (type(history), history.interrupted) == (kt.History, True)
    assert history == {"loss": [1.0, 0.5], "accuracy": [0.25, 0.75]}
    assert held["names"] == [kt.fit, kt.History, distributed.DataParallel, distributed.rank, distributed.size]
    assert [x.tolist() for (x,) in held["batches"]] == [[1, 2], [3]]
    fresh = optimizers.OneCycleLR(optimizers.SGD([kt.nn.Parameter(1.0)], 0.5), 0.1, 10)
    for each in (schedule, fresh, fresh):
        each.step()
    assert schedule.state_dict() == fresh.state_dict()


@pytest.mark.parametrize(("old", "new"), [(old, new) for old, homes in MOVED.items() for new in homes])
def test_an_old_path_finds_what_its_new_modules_define(old, new):
    module = importlib.import_module(old)
    defined = {name: x for name, x in vars(importlib.import_module(new)).items() if getattr(x, "__module__", "") == new}
    assert defined
    assert all(getattr(module, name) is x for name, x in defined.items() if name not in vars(module))
    assert not hasattr(module, "missing")
