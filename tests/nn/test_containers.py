"""Plain functions among the layers of a container."""

import copy
import dataclasses
import functools
import pickle

import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from kaiten import nn
from tests.helpers import close, normal

X = normal(5, 4, dtype=np.float32)


def test_a_function_is_shown_wherever_a_layer_is():
    model = nn.Sequential(nn.Linear(4, 3), np.tanh, functools.partial(F.softmax, axis=0), lambda x: x @ np.ones((3, 2)))
    for name in "tanh", "softmax", "lambda":
        assert name in str(model) and name in model._repr_html_()
    rows = [row[:5] for row in kt.summary(model, X).rows[1:]]
    assert rows == [("1", "tanh", [(5, 3)], 0, 0), ("2", "softmax", [(5, 3)], 0, 0), ("3", "<lambda>", [(5, 2)], 0, 30)]
    with pytest.raises(ValueError, match=r"^Sequential.1 \(<lambda>\): "):
        nn.Sequential(np.tanh, model[3])(X)


def test_a_model_made_from_the_children_of_another_keeps_its_functions():
    model = nn.Sequential(np.tanh, linear := nn.Linear(4, 3), np.tanh)
    for twin in nn.Sequential(*model.children()), nn.Sequential(dict(model.named_children())), model[:]:
        assert list(twin) == [np.tanh, linear, np.tanh] and twin[0] is np.tanh
        assert list(twin.state_dict()) == ["1.weight", "1.bias"]
        close(twin(X), np.tanh(linear(np.tanh(X))))


def test_a_function_may_have_a_name_or_replace_a_named_layer():
    model = nn.Sequential({"first": np.sin, "second": nn.ReLU()})
    model[1] = np.exp
    close(model(X), np.exp(np.sin(X)))


def test_a_callable_that_holds_a_parameter_keeps_its_key():
    @dataclasses.dataclass
    class Gain:
        w: nn.Parameter

        def __call__(self, x):
            return x * self.w

    assert list(nn.Sequential(Gain(nn.Parameter([2.0]))).state_dict()) == ["0.w"]


def test_a_pickle_with_a_bare_function():
    model = nn.Sequential(nn.Linear(4, 3)).eval()
    vars(model)["1"] = np.tanh
    for twin in pickle.loads(pickle.dumps(model)), copy.deepcopy(model):
        assert twin[1] is np.tanh and "tanh" in str(twin)
        assert [module.training for module in twin.modules()] == [False] * 3
        close(nn.Sequential(*twin.children())(X), np.tanh(model[0](X)))
