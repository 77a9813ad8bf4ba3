"""Pickles name classes by module. These were made by the version that their folder names, and are never rewritten."""

import importlib
import pickle

import pytest

import kaiten as kt
from kaiten import distributed, optimizers
from kaiten.released_paths import MOVED
from tests.helpers import ROOT


def test_a_pickle_of_what_training_uses():
    held = pickle.loads((ROOT / "tests/released/7f6e45c/training.pickle").read_bytes())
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
    assert {name: getattr(module, name) for name in defined} == defined
    assert not hasattr(module, "missing")
