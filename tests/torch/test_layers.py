"""The mirror's layers beside PyTorch's: their signatures, and PyTorch's own samples of each."""

import copy
import functools
import inspect
import pickle

import pytest

import kaiten.torch as torch
from kaiten.support.trees import leaves
from kaiten.torch.nn._views import LAYERS
from tests.nn.operator_samples import databases
from tests.torch.both import agree, real
from tests.torch.samples import ALL

NAMES = [name for name in LAYERS if hasattr(real.nn, name)]


def listed(function):
    return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]


@pytest.mark.parametrize(
    "name", sorted(set(NAMES) - {"RNN", "GRU", "LSTM", "Identity", "NLLLoss2d"})
)  # PyTorch's take *args
def test_a_layer_has_pytorchs_parameters(name):
    retired = ["min_value", "max_value", "args", "kwargs"]
    theirs = [
        (key, "relu" if default is real.nn.functional.relu else default)
        for key, default in listed(getattr(real.nn, name))
    ]
    assert listed(getattr(torch.nn, name)) == [pair for pair in theirs if pair[0] not in retired]


def test_functions_have_pytorchs_parameters():
    for name in torch.nn.functional.__all__:
        theirs = getattr(real.nn.functional, name)
        if inspect.isfunction(theirs) and "pool" not in name:
            assert listed(getattr(torch.nn.functional, name)) == [p for p in listed(theirs) if p[0] != "out"], name


def mirrored(value):
    if isinstance(value, real.nn.utils.rnn.PackedSequence):
        return torch.nn.utils.rnn.PackedSequence(*map(mirrored, value))
    if isinstance(value, real.Tensor):
        return torch.tensor(value.numpy(force=True), requires_grad=value.requires_grad)
    if isinstance(value, dict):
        return {key: mirrored(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(mirrored, value))
    if value is real.nn.functional.gelu or value is real.nn.functional.relu:
        return getattr(torch.nn.functional, value.__name__)
    return getattr(torch, str(value)[6:]) if isinstance(value, real.dtype) else value


def squares(result):
    return sum((y * y).sum() for y in leaves(result) if y.requires_grad)


def compare(name, sample, training):
    made, given = sample.constructor_input, sample.forward_input
    theirs = getattr(real.nn, name)(*made.args, **made.kwargs).double().train(training)
    mine = getattr(torch.nn, name)(*mirrored(made.args), **mirrored(made.kwargs)).double().train(training)
    assert repr(mine) == repr(theirs)
    for key, value in vars(theirs).items():
        if key[0] != "_" and key not in ("use_nested_tensor", "activation_relu_or_gelu") and not callable(value):
            assert not hasattr(mine, key) or getattr(mine, key) == value, key
    args, kwargs = mirrored(given.args), mirrored(given.kwargs)
    if "Lazy" in name:
        theirs(*given.args)
    mine.load_state_dict(mirrored(theirs.state_dict()))
    mine, state = pickle.loads(pickle.dumps(copy.deepcopy(mine))) if "Loss" not in name else mine, real.get_rng_state()
    expected, got = theirs(*given.args, **given.kwargs), mine(*args, **kwargs)
    if not real.equal(state, real.get_rng_state()):
        assert [y.shape for y in leaves(got)] == [y.shape for y in leaves(expected)]
        return
    agree([got, mine.state_dict()], [expected, theirs.state_dict()], 1e-7)
    if any(y.requires_grad for y in leaves(expected)):
        squares(got).backward(), squares(expected).backward()
        agree(*[{key: p.grad for key, p in layer.named_parameters()} for layer in (mine, theirs)], 1e-6)


@functools.cache
def samplers():
    databases()
    from torch.testing._internal.common_modules import module_db

    return {info.module_cls.__name__: info for info in module_db if info.module_cls.__module__.startswith("torch.nn")}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [name for name in NAMES if name in samplers() and name != "TransformerEncoder"])
def test_pytorchs_samples_of_a_layer(name):
    info, compared = samplers()[name], 0
    for training in (True, False) if info.train_and_eval_differ else (True,):
        real.manual_seed(0)
        samples = info.module_inputs_func(info, "cpu", real.float64, False, training)
        for sample in samples if ALL else samples[:: len(samples) // 6 + 1]:
            if any(isinstance(x, real.Tensor) and not x.numel() for x in leaves(sample.forward_input.args)):
                continue
            compare(name, sample, training)
            compared += 1
    assert compared
