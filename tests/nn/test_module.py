import copy
import types

import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from kaiten import nn, optimizers
from tests.helpers import close, normal, tracked


class Net(nn.Module):
    def __init__(self):
        self.scale = nn.Parameter(np.float32(2))
        self.blocks = [nn.Sequential(nn.Linear(3, 4), np.tanh), {"head": nn.Linear(5, 2, bias=False)}]
        self.extras = types.SimpleNamespace(norm=nn.BatchNorm1d(4, affine=False))
        self.blocks[0].owner = [self]
        self.again = self.blocks[1]["head"]

    def forward(self, x):
        return self.blocks[1]["head"](self.blocks[0](x))


def test_parameters_are_found_in_any_container_once():
    net = Net()
    assert list(dict(net.named_parameters())) == [
        "scale",
        "blocks.0.0.weight",
        "blocks.0.0.bias",
        "blocks.1.head.weight",
    ]
    assert list(net.state_dict())[4:] == [
        *(f"extras.norm.{k}" for k in ("running_mean", "running_var", "num_batches_tracked")),
        "again.weight",
    ]
    assert not any(module.training for module in net.eval().modules())


def test_parameters_never_go_missing_in_silence():
    layer = nn.Linear(2, 2)
    weight = layer.weight
    layer.weight = weight * 2
    layer(np.ones(2)).sum().backward()
    close(weight.grad, np.full((2, 2), 2))
    with pytest.raises(TypeError, match=r"Linear\.weight was replaced"):
        layer.state_dict()
    layer.weight, layer.gain = weight, tracked(1)
    with pytest.warns(UserWarning, match="Linear.gain"):
        list(layer.parameters())
    layer.gain = {nn.ReLU()}
    with pytest.raises(TypeError, match="gain is a set"):
        list(layer.parameters())


def test_an_error_names_the_layers_path_and_both_shapes():
    with pytest.raises(ValueError, match=r"^Net.blocks.1.head \(Linear\): linear: input \(6, 4\).*weight \(2, 5\)"):
        Net()(normal(6, 3))
    with pytest.raises(ValueError, match=r"^Sequential.0.1 \(BatchNorm2d\): .*\(N, 3, ...\), got \(1, 2, 1, 1\)"):
        nn.Sequential(nn.Sequential(nn.ReLU(), nn.BatchNorm2d(3)))(np.ones((1, 2, 1, 1)))


def test_layers_cast_their_input_and_astype_converts_in_place():
    layer = nn.Linear(3, 2)
    optimizer = optimizers.Adam(layer.parameters())
    for dtype in (np.float32, np.float64):
        assert layer.astype(dtype) is layer
        y = layer([[1, 2, 3]])
        y.sum().backward()
        optimizer.step()
        assert y.dtype == layer.weight.dtype == layer.weight.grad.dtype == dtype


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("bias"), "missing keys 'bias'"),
        (lambda state: state.update(extra=1), "unexpected keys 'extra'"),
        (lambda state: state.update(bias=np.ones(1)), r"bias has shape \(1,\), but the model needs \(2,\)"),
        (lambda state: state.update(bias=np.ones(2) * 1j), "bias holds complex128"),
    ],
)
def test_a_bad_state_changes_nothing(change, message):
    layer, state = nn.Linear(3, 2), nn.Linear(3, 2).state_dict()
    before = layer.state_dict()
    change(state)
    with pytest.raises(ValueError, match=message):
        layer.load_state_dict(state)
    np.testing.assert_equal(layer.state_dict(), before)


def test_state_dicts_hold_copies_and_may_load_in_part():
    layer = nn.Linear(1, 1)
    state = layer.state_dict()
    assert layer.load_state_dict({"bias": [7], "x": 0}, strict=False) == (["weight"], ["x"])
    assert layer.bias.item() == 7 != state["bias"]


def test_a_parameter_changes_in_place_only_off_the_tape():
    p = nn.Parameter([1.0])
    with pytest.raises(ValueError, match="no_grad"):
        p -= 1
    with kt.no_grad():
        p -= 1
    assert (p.item(), p.requires_grad) == (0, True)


def test_containers():
    model = nn.Sequential(nn.Linear(1, 1), nn.ReLU(), nn.Linear(1, 2))
    assert list(model[1:].state_dict()) == ["2.weight", "2.bias"]
    del model[0]
    model.insert(0, nn.Tanh())
    model += [np.exp]
    assert (
        repr(model) == "Sequential()\n  0: Tanh()\n  1: ReLU()\n  2: Linear(in_features=1, out_features=2)\n  3: exp()"
    )
    assert list(nn.ModuleList([nn.ReLU(), nn.PReLU()])[1:].state_dict()) == ["0.weight"]
    named = copy.deepcopy(nn.ModuleDict({"a": nn.ReLU()}))
    named.a = nn.PReLU()
    assert (named["a"] is named.a, list(named.state_dict())) == (True, ["a.weight"])
    for bad in ([nn.ReLU], [[nn.ReLU()]], [{"training": nn.ReLU()}]):
        with pytest.raises(TypeError):
            nn.Sequential(*bad)


@pytest.mark.parametrize(
    "build",
    [
        lambda: nn.ReLU(inplace=True),
        lambda: nn.GRU(2, 2, proj_size=1),
        lambda: nn.Embedding(2, 2, sparse=True),
    ],
)
def test_unsupported_pytorch_arguments_are_refused(build):
    with pytest.raises((TypeError, ValueError), match=r"inplace|proj_size|sparse"):
        build()


X = np.abs(normal(2, 3, 4, 4))


@pytest.mark.parametrize(
    ("layer", "function"),
    [
        (nn.Power(2, 3, 1), lambda: F.power(X, 2, 3, 1)),
        (nn.Softmax(1), lambda: F.softmax(X, 1)),
        (nn.LogSoftmax(-1), lambda: F.log_softmax(X)),
        (nn.BNLL(), lambda: F.bnll(X)),
        (nn.TanH(), lambda: np.tanh(X)),
        (nn.Threshold(0.5), lambda: X > 0.5),
        (nn.Transpose([0, 2, 3, 1]), lambda: X.transpose(0, 2, 3, 1)),
        (nn.Dropout(0.3, rng=1), lambda: F.dropout(X, 0.3, rng=1)),
        (nn.Dropout2d(rng=1), lambda: F.dropout2d(X, rng=1)),
        (nn.FractionalMaxPool2d(1.3, True, True, rng=1), lambda: F.fractional_max_pool2d(X, 1.3, True, True, rng=1)),
        (lambda x: nn.Eltwise("sub", [2, 1])(x, x), lambda: X),
        (lambda x: nn.EuclideanLoss()(x, 0 * x), lambda: (X * X).sum() / 4),
        (lambda x: nn.SoftmaxWithLoss(-1, return_probabilities=True)(x, x.argmax(-1))[1], lambda: F.softmax(X)),
    ],
)
def test_classic_layers_are_their_functions(layer, function):
    close(layer(X), function())


def test_inner_product_and_orthogonal_weights():
    layer = nn.InnerProduct(16, 5, axis=2, transpose=True)
    weight = nn.init.orthogonal_(layer.weight).data
    close(weight.T @ weight, np.eye(5), 1e-6)
    close(layer(X), X.reshape(2, 3, 16) @ weight + layer.bias.data, 1e-5)
