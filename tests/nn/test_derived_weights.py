"""Weight norm, spectral norm and containers of parameters, against PyTorch."""

import copy
import pickle

import numpy as np
import pytest

import kaiten as kt
from kaiten import nn, optimizers
from tests.helpers import close, normal
from tests.nn.test_against_pytorch import compare, twins

pytestmark = pytest.mark.filterwarnings("ignore:.*weight_norm. is deprecated")

FORMS = [f"utils.{where}{kind}_norm" for where in ("", "parametrizations.") for kind in ("weight", "spectral")]
X = normal(3, 4)


def built(form):
    kt.seed(1)
    return eval(f"{form}(Linear(4, 3))", vars(nn))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("arguments", "shape"),
    [
        ("Linear(4, 3)", (2, 4)),
        ("Conv2d(2, 3, 2)", (1, 2, 3, 3)),
        ("ConvTranspose2d(2, 3, 2, bias=False)", (1, 2, 3, 3)),
        ("GRUCell(4, 3), 'weight_ih'", (2, 4)),
    ],
)
def test_training_and_removal(torch, form, arguments, shape):
    ours, theirs = twins(torch, f"{form}({arguments})")
    for seed, training in enumerate([True, True, False]):
        compare(torch, ours.train(training), theirs.train(training), normal(*shape, seed=seed))
    name = "weight_ih" if "Cell" in arguments else "weight"
    removal = "utils.parametrize.remove_parametrizations" if "param" in form else form.replace(".", ".remove_")
    for library, layer in (nn, ours), (torch.nn, theirs):
        eval(removal, vars(library))(layer, name).zero_grad()
    assert list(ours.state_dict()) == list(theirs.state_dict()) and type(ours) is getattr(nn, type(theirs).__name__)
    compare(torch, ours, theirs, normal(*shape))


@pytest.mark.parametrize(
    "source",
    [
        "utils.weight_norm(Linear(4, 3), 'weight', None)",
        "utils.weight_norm(Linear(4, 3), 'weight', 1)",
        "utils.weight_norm(Linear(4, 3), 'weight', -1)",
        "utils.weight_norm(utils.spectral_norm(Linear(4, 3), 'weight', 3, 1e-9, 1), 'bias')",
        "utils.parametrizations.spectral_norm(utils.parametrizations.weight_norm(Linear(4, 3)))",
        "utils.parametrizations.spectral_norm(Linear(4, 3), 'bias')",
        "utils.parametrize.register_parametrization(Linear(4, 3), 'weight', Softplus())",
        "utils.parametrizations.weight_norm(LSTM(4, 3), 'weight_ih_l0')",
    ],
)
def test_other_settings(torch, source):
    compare(torch, *twins(torch, source), X)


def test_the_start():
    kt.seed(1)
    plain = nn.Linear(4, 3)
    close(built(FORMS[0])(X), plain(X), 1e-6)
    close(built(FORMS[2])(X), plain(X), 1e-6)
    close(np.linalg.norm(built(FORMS[3]).weight, 2), 1, 1e-3)
    nn.init.ones_((layer := built(FORMS[1])).weight)
    assert (layer.weight_orig.data == 1).all()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("how", ["model", "step", "recompute"])
def test_compiled_or_recomputed_training(form, how):
    def trained(how):
        layer = built(form)
        optimizer = optimizers.SGD(layer.parameters(), 0.1)
        forward = {"model": kt.compile(layer), "recompute": lambda x: kt.recompute(layer, x)}.get(how, layer)

        def step(x):
            optimizer.zero_grad()
            (forward(x) ** 2).mean().backward()
            optimizer.step()

        step = kt.compile(step) if how == "step" else step
        for _ in range(5):
            step(X)
        return layer.state_dict().values()

    for ours, expected in zip(trained(how), trained(None)):
        close(ours, expected, 1e-5)


@pytest.mark.parametrize("form", FORMS)
def test_copies_and_transforms(form):
    layer = built(form).astype(float)
    close(kt.vmap(copy.deepcopy(layer))(X), pickle.loads(pickle.dumps(layer))(X))
    assert kt.summary(layer, X).parameters == sum(p.size for p in layer.parameters())
    names, values = zip(*[(name, p.data) for name, p in layer.eval().named_parameters()])
    assert kt.gradcheck(
        lambda *a: kt.functional_call(layer, dict(zip(names, a)), X), *values, order=2, forward_mode=True
    )


def test_mistakes():
    with pytest.raises(ValueError, match=r"Linear\.weight is already computed"):
        nn.utils.spectral_norm(built(FORMS[0]))
    with pytest.raises(ValueError, match="ReLU has no parameter named 'weight'"):
        nn.utils.weight_norm(nn.ReLU())
    with pytest.raises(ValueError, match="first call the model"):
        nn.utils.weight_norm(nn.LazyLinear(2))
    with pytest.raises(ValueError, match=r"use nn\.utils\.parametrize\.remove_parametrizations"):
        nn.utils.remove_weight_norm(built(FORMS[2]))
    with pytest.raises(TypeError, match=r"Linear\.weight is computed"):
        built(FORMS[0]).weight = nn.Parameter(X)
    with pytest.raises(ValueError, match=r"parametrization gives \(12,\)"):
        nn.utils.parametrize.register_parametrization(nn.Linear(4, 3), "weight", nn.Flatten(0))


def test_containers_of_parameters(torch):
    found = []
    for library, array in (nn, np.array), (torch.nn, torch.tensor):
        model, (a, b, c) = library.Module(), (array(row) for row in X)
        model.items, model.table = library.ParameterList([a]), library.ParameterDict({"z": a, "b": b})
        model.items.append(library.Parameter(b)).extend([c, a])
        model.items[-1], model.table["c"] = b, c
        del model.table["b"]
        assert model.table.z is model.table["z"] and model.items[1:][0] is model.items[1] and "c" in model.table
        found.append([(name, p.tolist(), p.requires_grad) for name, p in model.named_parameters()])
    assert found[0] == found[1]


@pytest.mark.parametrize("name", ["weight_norm", "spectral_norm"])
def test_pytorchs_spellings_get_advice(name):
    for home in nn.utils, nn.utils.parametrizations:
        with pytest.raises(TypeError, match="write axis for dim"):
            getattr(home, name)(nn.Linear(2, 2), dim=0)
    with pytest.raises(AttributeError, match=r"use optimizers\.clip_grad_norm$"):
        _ = nn.utils.clip_grad_norm_
