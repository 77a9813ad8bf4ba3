"""Layers that learn their size from their first input."""

import copy
import pickle

import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from kaiten import nn, optimizers
from tests.helpers import close, normal

X, LABELS = normal(8, 5), np.arange(8) % 2


def lazy():
    return nn.Sequential(nn.LazyLinear(3), nn.Tanh(), nn.LazyLinear(2, bias=False))


def ordinary():
    return nn.Sequential(nn.Linear(5, 3), nn.Tanh(), nn.Linear(3, 2, bias=False))


def same_state(a, b):
    assert list(a.state_dict()) == list(b.state_dict())
    for name, value in a.state_dict().items():
        close(value, b.state_dict()[name], 1e-5)


def test_it_becomes_what_pytorchs_does(torch):
    ours, theirs = nn.LazyLinear(3).astype(float), torch.nn.LazyLinear(3).double()
    assert (ours.in_features, list(ours.state_dict())) == (theirs.in_features, list(theirs.state_dict()))
    expected = theirs(torch.tensor(X))
    ours.load_state_dict({name: value.numpy() for name, value in theirs.state_dict().items()})
    close(ours(X), expected.detach())
    assert (type(ours), type(ours.weight), ours.in_features) == (nn.Linear, nn.Parameter, 5)


@pytest.mark.parametrize("compile", [False, True])
def test_an_optimizer_made_before_the_first_call(compile):
    trained = []
    for make in lazy, ordinary:
        kt.seed(1)
        trained.append(model := make())
        optimizer = optimizers.Adam(model.parameters(), 0.1)
        kt.fit(model, optimizer, [(X, LABELS)], loss=F.cross_entropy, epochs=4, progress=False, compile=compile)
    same_state(*trained)


@pytest.mark.parametrize("frozen", [False, True])
def test_a_compiled_step(frozen):
    trained = []
    for make in lazy, ordinary:
        kt.seed(1)
        trained.append(model := make())
        optimizer = optimizers.SGD(model.parameters(), 0.1)

        def step(x, model=model, optimizer=optimizer):
            optimizer.zero_grad()
            F.cross_entropy(model(x), LABELS).backward()
            optimizer.step()

        step = kt.compile(step, frozen=frozen) if make is lazy else step
        for _ in range(4):
            step(X)
    same_state(*trained)


def test_fit_resumes(tmp_path):
    def train(epochs, path):
        kt.seed(1)
        optimizer = optimizers.Adam((model := lazy()).parameters(), 0.1)
        kt.fit(model, optimizer, (X, LABELS), loss=F.cross_entropy, epochs=epochs, progress=False, checkpoint=path)
        return model

    train(1, tmp_path / "run")
    same_state(train(3, tmp_path / "run"), train(3, None))


@pytest.mark.parametrize("transform", [kt.vmap, kt.jacobian, lambda f: lambda x: kt.jvp(f, (x,), (x,))[1]])
def test_a_first_call_under_a_transform(transform):
    model = lazy()
    close(transform(model)(X), transform(model)(X))


def test_summaries_leave_two_models_different():
    a, b = lazy(), lazy()
    assert kt.summary(a, X).parameters == kt.summary(b, X).parameters == 24
    assert not np.array_equal(a[0].weight.data, b[0].weight.data)


def test_copies_are_lazy_too():
    model = lazy()
    model[0].requires_grad_(False)
    assert "LazyLinear(out_features=3)" in repr(model) and "0 parameters" in model._repr_html_()
    for other in copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        other.load_state_dict(model.state_dict())
        other(X)
        assert (other[0].weight.shape, other[0].weight.requires_grad, model[0].in_features) == ((3, 5), False, 0)


def test_a_wrong_state_changes_nothing():
    model, state = lazy(), ordinary().state_dict()
    with pytest.raises(ValueError, match=r"2.weight has shape \(7, 3\), but the model needs \(2, 3\)"):
        model.load_state_dict(state | {"2.weight": np.zeros((7, 3))})
    assert type(model[0]) is nn.LazyLinear
    model.load_state_dict({"0.weight": state["0.weight"]}, strict=False)
    assert (model[0].bias.shape, type(model[2])) == ((3,), nn.LazyLinear)


@pytest.mark.parametrize(
    "use",
    [
        lambda layer: nn.init.normal_(layer.weight),
        lambda layer: nn.init.xavier_uniform_(layer.weight),
        lambda layer: layer.weight.data,
        lambda layer: sum(p.size for p in layer.parameters()),
        lambda layer: kt.functional_call(layer, layer.state_dict(), X),
    ],
)
def test_weights_that_are_not_there_yet(use):
    with pytest.raises(ValueError, match="first call the model on a batch"):
        use(nn.LazyLinear(2))


def test_a_subclass_keeps_its_methods():
    class Doubled(nn.LazyLinear):
        def forward(self, x):
            return 2 * super().forward(x)

    layer = Doubled(2)
    for _ in range(2):
        close(layer(X), 2 * (X @ layer.weight.data.T + layer.bias.data), 1e-5)
