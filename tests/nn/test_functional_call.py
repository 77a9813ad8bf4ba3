import collections
import contextvars
import dataclasses
import types

import numpy as np
import pytest

import kaiten as kt
from kaiten import nn
from tests.helpers import close, normal, tracked
from tests.test_interrupts import check_everywhere

Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass(frozen=True)
class Box:
    item: object


def parameter():
    return nn.Parameter(np.ones(2))


class Everywhere(nn.Module):
    in_class = parameter()
    listed_in_class = [(parameter(),)]  # noqa: RUF012

    def __init__(self):
        self.listed, self.nested = [1, parameter()], ({"key": (parameter(), "text")},)
        self.pair, self.queue = Pair(None, parameter()), collections.deque([parameter()])
        self.box, self.space = Box(parameter()), types.SimpleNamespace(item=parameter())
        self.objects = np.array([nn.PReLU(2), None])
        self.table = nn.ModuleDict({"layer": nn.PReLU(2)})
        self.chain = nn.Sequential(nn.PReLU(2), lambda x: x * self.listed[1])
        self.listed += [self.listed, self]

    def forward(self, x):
        held = [self.in_class, type(self).listed_in_class[0][0], self.nested[0]["key"][0], self.pair.second]
        held += [self.queue[0], self.box.item, self.space.item, self.objects[0].weight, self.table.layer.weight]
        return np.stack([*held, self.chain(x)]).prod(0).sum() + sum((p**2).sum() for p in self.parameters())


def test_every_place_that_holds_a_parameter():
    model, x = Everywhere(), -np.ones((2,))
    model.chain[0].weight = nn.Parameter([0.25])
    attributes, parameters, before = dict(vars(model)), list(model.parameters()), model.state_dict()
    arrays = {name: normal(*a.shape, seed=k) for k, (name, a) in enumerate(before.items())}
    assert len(arrays) == 11
    value, grads = kt.value_and_grad(lambda arrays: kt.functional_call(model, arrays, x))(arrays)
    product = -np.prod(np.broadcast_arrays(*arrays.values()), 0)
    close(value, product.sum() + sum((a**2).sum() for a in arrays.values()))
    for name, a in arrays.items():
        close(grads[name], (product / a).reshape(a.size, -1).sum(1) + 2 * a)
    assert vars(model).keys() == attributes.keys() and all(vars(model)[k] is v for k, v in attributes.items())
    for (name, p), old in zip(model.named_parameters(), parameters, strict=True):
        assert p is old and p.grad is None and np.array_equal(p.data, before[name])


def network(nn):
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Tanh(), nn.Linear(3, 3))
    model[3].weight = model[0].weight
    return model


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("names", [["0.weight", "0.bias", "1.weight", "1.bias", "3.bias"], ["3.weight"]])
def test_against_pytorch(names, training):
    torch = pytest.importorskip("torch")
    ours, theirs = network(nn).astype(float).train(training), network(torch.nn).double().train(training)
    theirs.load_state_dict({name: torch.tensor(a) for name, a in ours.state_dict().items()})
    arrays = {name: normal(*ours.state_dict()[name].shape, seed=k) for k, name in enumerate(names)}
    x, mean = normal(5, 3), normal(3)
    tensors = {name: torch.tensor(a, requires_grad=True) for name, a in arrays.items()}
    their_mean = torch.tensor(mean)
    expected = torch.func.functional_call(theirs, tensors | {"1.running_mean": their_mean}, torch.tensor(x))
    y, pullback = kt.vjp(lambda arrays: kt.functional_call(ours, arrays | {"1.running_mean": mean}, x), arrays)
    close(y, expected.detach())
    expected.backward(torch.tensor(x))
    for name, grad in pullback(x)[0].items():
        close(grad, tensors[name].grad)
    close(mean, their_mean)
    for name, a in ours.state_dict().items():
        close(a, theirs.state_dict()[name])


def test_jacobian_hessian_and_backward():
    layer, x = nn.Linear(3, 1), normal(4, 3)
    arrays = {"weight": normal(1, 3), "bias": normal(1)}
    jacobian = kt.jacobian(lambda arrays: kt.functional_call(layer, arrays, (x,)))(arrays)
    close(jacobian["weight"].reshape(4, 3), x)
    hessian = kt.hessian(lambda w: (kt.functional_call(layer, {"weight": w}, x) ** 2).sum())(arrays["weight"])
    close(hessian.reshape(3, 3), 2 * x.T @ x)
    weight = tracked(arrays["weight"])
    kt.functional_call(layer, {"weight": weight}, kwargs={"x": x}).sum().backward()
    close(weight.grad[0], x.sum(0))
    assert type(weight) is kt.NdArray and layer.weight.grad is None and layer.bias.grad == 4


def test_tied_weights():
    model, x = network(nn).eval(), normal(5, 3)
    state = model.state_dict()
    for arrays in state, {name: kt.array(a) for name, a in state.items()}:
        close(kt.functional_call(model, arrays, x), model(x))
    model(x).sum().backward()
    both = kt.grad(lambda w: kt.functional_call(model, {"0.weight": w, "3.weight": w}, x).sum())
    close(both(state["0.weight"]), model[0].weight.grad, 1e-6)
    for make in tracked, lambda a: a + np.random.default_rng().random():
        with pytest.raises(ValueError, match=r"0\.weight and 3\.weight are tied"):
            kt.functional_call(model, {name: make(state[name]) for name in ("0.weight", "3.weight")}, x)


class Counter(nn.Module):
    def __init__(self):
        self.gain = nn.Parameter(2.0)
        self.register_buffer("total", 0.0, persistent=False)

    def forward(self, x):
        self.total = self.total + x
        self.gain = self.gain * 3
        return self.gain * self.total


def test_what_forward_assigns_does_not_stay_in_the_module():
    model, arrays = Counter(), {"gain": 5, "total": 1.0}
    assert kt.functional_call(model, arrays, 0.5) == 22.5
    assert arrays["total"] == 1.5 and model.total == 0 and model.state_dict() == {"gain": 2}


def test_a_call_inside_a_call():
    class Twice(nn.Linear):
        def forward(self, x, again=True):
            doubled = {name: 2 * p for name, p in self.named_parameters()}
            return kt.functional_call(self, doubled, (x, False)) + self.bias if again else super().forward(x)

    arrays = {"weight": [[1, 2]], "bias": [10]}  # integers must not make the layer round its input
    assert kt.functional_call(Twice(2, 1), arrays, np.array([0.5, 0.25])) == 32


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("where", ["module", "part", "outside"])
def test_with_compile(where, frozen):
    model, x = nn.Sequential(nn.Linear(3, 2), np.tanh).astype(float), normal(4, 3)
    expected = np.tanh(x @ model[0].weight.data.T + model[0].bias.data)
    bias = model[0].bias.data
    model = kt.compile(model, frozen=frozen) if where == "module" else model
    if where == "part":
        model[0] = kt.compile(model[0], frozen=frozen)

    def loss(w):
        return kt.functional_call(model, {"0.weight": w}, x).sum()

    f = kt.value_and_grad(kt.compile(loss, frozen=frozen) if where == "outside" else loss)
    for w in normal(30, 2, 3):
        close(model(x), expected)
        y, (value, grad) = np.tanh(x @ w.T + bias), f(w)
        close(value, y.sum())
        close(grad, (1 - y**2).T @ x)


def test_recompute_goes_outside():
    class Forgetful(nn.Linear):
        def forward(self, x):
            return kt.recompute(super().forward, x)

    x, w = normal(4, 3), normal(1, 3)
    layer = nn.Linear(3, 1)
    grad = kt.grad(lambda w: kt.recompute(lambda w: kt.functional_call(layer, {"weight": w}, x), w).sum())(w)
    close(grad[0], x.sum(0))
    with pytest.raises(RuntimeError, match="recompute"):
        kt.grad(lambda w: kt.functional_call(Forgetful(3, 1), {"weight": w}, x).sum())(w)


@pytest.mark.parametrize(
    ("arrays", "columns", "error", "message"),
    [
        ({"weights": np.ones((1, 2))}, 2, ValueError, "no 'weights'; it has 'weight', 'bias'"),
        ({"bias": [1.0], "weight": np.ones(2)}, 2, ValueError, r"weight has shape \(2,\), but .* \(1, 2\)"),
        ([np.ones((1, 2))], 2, TypeError, "a dict of arrays, got Linear and list"),
        ({"bias": [1.0]}, 5, ValueError, "5 features"),
    ],
)
def test_an_error_leaves_the_module_as_it_was(arrays, columns, error, message):
    layer = nn.Linear(2, 1)
    before = dict(vars(layer))
    with pytest.raises(error, match=message):
        kt.functional_call(layer, arrays, np.ones(columns))
    assert all(vars(layer)[name] is value for name, value in before.items())


@pytest.mark.slow
def test_ctrl_c_leaves_the_module_as_it_was():
    model = nn.Identity()
    model.first, model.others = parameter(), [(parameter(),)]
    arrays, own = model.state_dict(), [id(p) for p in model.parameters()]

    def unchanged():
        assert [id(p) for p in model.parameters()] == own

    contextvars.copy_context().run(check_everywhere, lambda: (lambda: kt.functional_call(model, arrays, 1), unchanged))
