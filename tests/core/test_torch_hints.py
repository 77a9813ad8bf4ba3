"""PyTorch's spellings fail with advice, and the advice is true."""

import copy
import inspect
import pickle
import re

import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from kaiten import nn, optimizers
from kaiten.support import torch_hints
from tests.helpers import normal

NAMES = dict(np=np, kt=kt, F=F, nn=nn, optimizers=optimizers)

MISTAKES = {
    "x.view(2, -1)": (AttributeError, "'NdArray' object has no attribute 'view'; write x.reshape"),
    "x.exp()": (AttributeError, "kaiten.torch"),
    "nn.ReLU().to('cpu')": (AttributeError, "'ReLU' object has no attribute 'to'; for PyTorch's spellings"),
    "nn.functional": (AttributeError, "import kaiten.functions as F"),
    "x.flatten(1)": (TypeError, "F.flatten(x, 1)"),
    "x.flatten(start_dim=1)": (TypeError, "kaiten.torch"),
    "x.transpose(1, 2)": (ValueError, "x.swapaxes(1, 2)"),
    "x.sum(dim=1)": (TypeError, "write axis"),
    "x.argmax(dim=1)": (TypeError, "write axis"),
    "x.squeeze(dim=1)": (TypeError, "write axis"),
    "x.mean(1, keepdim=True)": (TypeError, "write keepdims"),
    "x.mean(1, True)": (TypeError, "keepdims=True by name"),
    "x.max(1, True)": (TypeError, "keepdims=True by name"),
    "np.max(x, 1, True)": (TypeError, "out must be an array, got True"),
    "np.min(x, x)": (TypeError, "np.minimum"),
    "x.std(unbiased=True)": (TypeError, "ddof=1"),
    "F.softmax(x, dim=1)": (TypeError, "write axis"),
    "F.logsumexp(x, 1, keepdim=True)": (TypeError, "write keepdims"),
    "nn.Sequential(lambda x: np.concatenate([x, x], dim=1))(x)": (TypeError, "write axis"),
    "nn.Sequential(lambda x: F.relu(x, inplace=True))(x)": (TypeError, "kaiten.torch"),
    "x.sum().backward(create_graph=True)": (TypeError, "kt.gradients"),
    "kt.gradients(x, [x], grad_outputs=x)": (TypeError, "kaiten.torch"),
    "nn.ReLU(True)": (TypeError, "ReLU() takes no arguments by position, but got 1; there is no inplace"),
    "nn.LeakyReLU(0.2, True)": (TypeError, "LeakyReLU() takes only negative_slope by position, but got 2; there is no"),
    "nn.ReLU(inplace=True)": (TypeError, "ReLU() got an unexpected keyword argument 'inplace'; for PyTorch's"),
    "nn.Softmax(dim=1)": (TypeError, "Softmax() got an unexpected keyword argument 'dim'; write axis"),
    "nn.Linear(2, 3, device='cpu')": (TypeError, "kaiten.torch"),
    "nn.MSELoss(x, x)": (TypeError, "MSELoss() takes no arguments by position, but got 2"),
    "nn.Sequential([nn.ReLU()])": (TypeError, "unpack a list with *"),
}


@pytest.mark.parametrize("code", MISTAKES)
def test_the_error_says_what_to_write(code):
    kind, words = MISTAKES[code]
    with pytest.raises(kind) as caught:
        eval(code, NAMES | {"x": kt.array(normal(2, 3, 4), requires_grad=True)})
    assert str(caught.value).count(words) == 1


@pytest.mark.parametrize(
    ("owner", "table"),
    [(kt.array(1.0), "ARRAY"), (nn.Module(), "MODULE"), (nn, "NN"), (kt, "PACKAGE")],
)
def test_advice_is_about_what_is_missing_and_names_what_exists(owner, table):
    for name, advice in getattr(torch_hints, table).items():
        assert not hasattr(owner, name) and name not in dir(owner)
        for dotted in re.findall(r"\b(?:np|kt|F|nn|optimizers)(?:\.\w+)+", advice):
            eval(dotted, NAMES)


def test_the_mirror_has_what_the_advice_points_to():
    import kaiten.torch as torch

    for owner, table in (torch.Tensor, "ARRAY"), (torch.nn.Module, "MODULE"), (torch.nn, "NN"), (torch, "PACKAGE"):
        assert all(hasattr(owner, name) for name in getattr(torch_hints, table))


def test_no_advice_hides_a_method():
    source = "".join(map(inspect.getsource, kt.NdArray.__mro__[:-1]))
    assert not set(re.findall(r"def (\w+)", source)) & set(torch_hints.ARRAY)
    assert not set(re.findall(r"def (\w+)", inspect.getsource(nn.Module))) & set(torch_hints.MODULE)


def test_a_model_may_use_the_names_itself():
    class Model(nn.Module):
        def __init__(self):
            self.to = nn.Linear(1, 1)
            self.add_module("float", nn.ModuleDict({"cpu": nn.ReLU()}))

        def double(self):
            return 2

    model = copy.deepcopy(Model())
    assert list(model.state_dict()) == ["to.weight", "to.bias"] and {"to", "double"} <= set(dir(model))
    assert model.double() == 2 and isinstance(model.float.cpu, nn.ReLU)
    assert pickle.loads(pickle.dumps(model.to)).in_features == 1


def test_a_users_own_function_gets_no_advice():
    def mine(x):
        return x

    with pytest.raises(TypeError, match=r"'dim'$"):
        nn.Sequential(lambda x: mine(x, dim=1))(1.0)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("x.std()", "x.std(ddof=1)"),
        ("x[0].repeat(2, 1)", "np.tile(x[0], (2, 1))"),
        ("x[0].split(2)[1]", "np.split(x[0], range(2, 3, 2))[1]"),
    ],
)
def test_the_suggested_formulas_are_pytorchs(torch, theirs, ours):
    x = normal(2, 3, 4)
    expected = eval(theirs, {"x": torch.tensor(x)})
    np.testing.assert_allclose(eval(ours, NAMES | {"x": kt.array(x)}).data, expected.numpy())


def test_the_package_names_its_own_spelling():
    with pytest.raises(AttributeError, match=r"kt\.array"):
        kt.tensor([1.0])
    with pytest.raises(TypeError, match=r"kt\.gradients"):
        kt.grad(kt.array(1.0), kt.array(1.0))
