import argparse
import dataclasses
import functools
import io
import json
import pathlib
import zlib

import numpy as np
import pytest

import kaiten as kt
import kaiten.torch as torch
from kaiten.formats import checkpoint
from kaiten.torch import nn
from tests.torch.both import agree, both_raise, real, run, same

STATES = [
    "r(2, 3).t()",
    "[T(1), g(2), nn.Parameter(r(2)), T([True]), r(2).half(), T([1j]), torch.zeros(0, 3)]",
    "{'epoch': 3, 'loss': np.float64(0.5), 'name': None, 1: (2.0, 'x'), 'a': np.arange(3), 'k': {(1, 2): 3, 0.5: 1}}",
    "[torch.Size([2]), torch.float64, torch.device('cpu'), {1}, b'x', argparse.Namespace(lr=0.1)]",
    "[collections.OrderedDict(b=1, a=2), collections.Counter('aab')]",
    "w = g(2); o = torch.optim.SGD([w], 0.1, 0.9); w.sum().backward(); o.step(); o.state_dict()['state']",
]


@pytest.mark.parametrize("lines", STATES)
def test_a_state_comes_back_from_either_librarys_file(lines):
    lines = f"import argparse, collections; {lines}"
    for library in torch, real:
        library.save(state := run(library, lines), file := io.BytesIO())
        file.seek(0)
        agree(loaded := torch.load(file, map_location="cpu"), run(real, lines))
        if isinstance(state, list):
            assert [type(x).__name__ for x in loaded] == [type(x).__name__ for x in state]


def test_kaiten_and_the_mirror_read_each_others_files(tmp_path):
    model, path = nn.Linear(2, 3), tmp_path / "model.pt"
    torch.save(model.state_dict(), path)
    (own := kt.nn.Linear(2, 3)).load_state_dict(kt.load(path))
    for state in own.state_dict(), model.state_dict():
        kt.save(path, state)
        assert torch.load(str(path))["weight"].tolist() == model.weight.tolist()


def test_training_resumes():
    same("""
        import io
        def start():
            w = nn.Parameter(torch.ones(3))
            return w, (o := torch.optim.Adam([w], 0.1)), torch.optim.lr_scheduler.MultiStepLR(o, [1, 3])
        def step(w, o, s):
            o.zero_grad(); (w * w).sum().backward(); o.step(); s.step()
        w, o, s = start()
        step(w, o, s); step(w, o, s)
        torch.save([w, o.state_dict(), s.state_dict()], file := io.BytesIO()); file.seek(0)
        (w, o, s), saved = start(), torch.load(file, weights_only=True)
        w.data = saved[0].data; o.load_state_dict(saved[1]); s.load_state_dict(saved[2])
        step(w, o, s); step(w, o, s)
        w, s.get_last_lr()
    """)


@dataclasses.dataclass
class Settings:
    width: int = 4


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.rnn, self.head = nn.Embedding(5, 4), nn.LSTM(4, 4), nn.Linear(4, 5)
        self.mix = nn.Sequential(nn.TransformerEncoderLayer(4, 2, 8), nn.Conv1d(2, 2, 1), nn.BatchNorm1d(2), nn.GELU())
        self.head.weight, self.activation = self.embed.weight, nn.functional.relu

    def forward(self, x):
        return self.head(self.activation(self.mix(self.rnn(self.embed(x))[0])))


def test_a_whole_model_comes_back_with_its_ties(tmp_path):
    model, x = Model().eval(), torch.tensor([[1, 2], [3, 4]])
    torch.save([model, torch.optim.Adam(model.parameters())], tmp_path / "m")
    loaded, optimizer = torch.load(tmp_path / "m")
    assert loaded(x).tolist() == model(x).tolist()
    assert loaded.head.weight is loaded.embed.weight is optimizer.param_groups[0]["params"][0]
    loaded(x).sum().backward()
    optimizer.step()
    assert loaded(x).tolist() != model(x).tolist()


class Doubled(torch.autograd.Function):
    forward = backward = staticmethod(lambda ctx, x: 2 * x)


class Flow(nn.Module):
    def __init__(self):
        super().__init__()
        D = torch.distributions
        base = D.Independent(D.Normal(torch.zeros(2), 2.0), 1)
        self.priors = [D.MultivariateNormal(torch.ones(2), torch.eye(2)), base]
        self.priors.append(D.TransformedDistribution(base, [D.AffineTransform(1, 3)]))
        self.steps = [Doubled.apply, self.shifted, functools.partial(nn.functional.elu, alpha=2.0), torch.cos]
        self.shift = nn.Parameter(torch.ones(2))

    def shifted(self, x):
        return x + self.shift

    def forward(self, x):
        x = functools.reduce(lambda x, step: step(x), self.steps, x)
        return sum(prior.log_prob(x) for prior in self.priors)


def test_a_model_comes_back_with_its_distributions_and_bound_functions(tmp_path):
    torch.save(model := Flow(), tmp_path / "m")
    loaded, x = torch.load(tmp_path / "m", weights_only=False), torch.tensor([-3.0, 1.0])
    for each in model, loaded:
        each(x).backward()
    assert (loaded(x).item(), loaded.shift.grad.tolist()) == (model(x).item(), model.shift.grad.tolist())
    with pytest.raises(ValueError, match="weights_only=False"):
        torch.load(forged([1, 2], {0: "method"}))
    with pytest.raises(TypeError, match="would lose its ties"):
        torch.save(torch.distributions.Normal(model.shift, 1), tmp_path / "m")
    for value in json.JSONDecoder().decode, functools.partial(json.dumps, 1), model.shift.numpy:
        with pytest.raises(TypeError, match="save state_dict"):
            torch.save(value, tmp_path / "m")


def test_a_tensor_that_is_saved_twice_comes_back_once(tmp_path):
    weight = nn.Parameter(torch.ones(2))
    torch.save([weight, weight, torch.optim.SGD([weight], 0.1)], tmp_path / "m")
    first, second, optimizer = torch.load(tmp_path / "m")
    assert first is second is optimizer.param_groups[0]["params"][0]
    assert kt.load(tmp_path / "m")[1].tolist() == [1, 1]


class Waking(nn.Module):
    def __setstate__(self, state):
        self.has_woken = True


def test_the_programs_code_runs_only_for_a_trusted_file(tmp_path):
    torch.save(Waking(), tmp_path / "m")
    assert torch.load(tmp_path / "m", weights_only=False).has_woken
    for state in Waking(), torch.utils.data.TensorDataset:
        torch.save(state, tmp_path / "m")
        with pytest.raises(ValueError, match="weights_only=False"):
            torch.load(tmp_path / "m")


def test_safe_globals_trust_only_what_they_list_and_only_meanwhile(tmp_path):
    torch.save([Waking(), Settings(7)], tmp_path / "m")
    with torch.serialization.safe_globals([Waking, nn.Linear]):
        with torch.serialization.safe_globals([Waking, (Settings, "a.Settings")]):
            model, settings = torch.load(tmp_path / "m")
        assert (model.has_woken, settings) == (True, Settings(7))
        assert torch.serialization.get_safe_globals() == [Waking, nn.Linear]
        with pytest.raises(ValueError, match="Settings"):
            torch.load(tmp_path / "m")
    torch.serialization.add_safe_globals([json.dumps])
    with pytest.raises(ValueError, match="a library's"):
        torch.load(forged("json:dumps", {0: "named"}))
    torch.serialization.clear_safe_globals()
    assert torch.serialization.get_safe_globals() == []


class Noted(nn.Module):
    calls = 0

    def __init__(self):
        Noted.calls += 1

    def __getitem__(self, index):
        Noted.calls += 1
        raise IndexError


def forged(state, kinds):
    kinds = json.dumps(kinds)
    return io.BytesIO(checkpoint.serialized(state, {"kaiten.torch": f"{zlib.crc32(kinds.encode())} {kinds}"}))


def test_restoring_calls_nothing_that_the_file_names():
    adam, noted = "object kaiten.torch.optim:Adam", f"{__name__}:Noted"
    for owner, method in (adam, "_hide"), ("object kaiten.nn.containers:Sequential", "_layers"):
        with pytest.raises(ValueError, match="replaces a method"):
            torch.load(forged({method: noted}, {0: owner, 1: "named"}))
    torch.load(forged({"state": {"items": noted}}, {0: adam, 1: "Namespace", 2: "named"}))
    assert not Noted.calls


@pytest.mark.parametrize("kind", ["pairs", "OrderedDict", "Counter", "defaultdict int"])
def test_only_plain_containers_are_walked(kind):
    for item, its_kind in ([0, 2**60, 1], "range"), ({}, f"object {__name__}:Noted"):
        with pytest.raises(ValueError, match="damaged"):
            torch.load(forged([item], {0: kind, 1: its_kind}))
    assert not Noted.calls


def test_a_data_set_comes_back(tmp_path):
    torch.save(torch.utils.data.Subset(torch.utils.data.TensorDataset(torch.arange(3)), [2]), tmp_path / "m")
    assert [x.item() for (x,) in torch.load(tmp_path / "m")] == [2]


def test_the_programs_other_objects_need_trust(tmp_path):
    torch.save({"settings": Settings(7), "path": pathlib.Path("a"), "args": argparse.Namespace()}, tmp_path / "m")
    assert torch.load(tmp_path / "m", weights_only=False)["settings"] == Settings(7)
    with pytest.raises(ValueError, match="weights_only=False"):
        torch.load(tmp_path / "m")


@pytest.mark.parametrize("value", [lambda x: x, io.BytesIO(), json.dumps, json.JSONDecoder()])
def test_what_could_not_come_back_is_not_saved(value, tmp_path):
    with pytest.raises(TypeError, match="save state_dict"):
        torch.save([value], tmp_path / "m")
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize(
    ("state", "kind", "reason"),
    [
        ({}, "object json:JSONDecoder", "a library's"),
        ("json:dumps", "named", "a library's"),
        ({}, "object absent:Model", "import that first"),
        ("save", "named", "damaged"),
        (1, "OrderedDict", "damaged"),
        (np.arange(2), "tensor tracked", "damaged"),
    ],
)
def test_a_file_cannot_name_what_it_likes(state, kind, reason):
    with pytest.raises(ValueError, match=reason):
        torch.load(forged(state, {0: kind}), weights_only=False)


def test_a_damaged_note_is_noticed():
    torch.save([np.ones(1), torch.ones(1)], file := io.BytesIO())
    with pytest.raises(ValueError, match="checksum"):
        torch.load(io.BytesIO(file.getvalue().replace(b'1\\": ', b'2\\": ')))


@pytest.mark.parametrize("lines", ["torch.load('no such file.pt')", "torch.save('a.pt', {})"])
def test_bad_arguments(lines):
    both_raise(lines)


def test_a_download_by_address_is_refused_with_the_way_out():
    for fetch in torch.hub.load_state_dict_from_url, torch.utils.model_zoo.load_url:
        with pytest.raises(NotImplementedError, match=r"fetch weights\.pth yourself"):
            fetch("weights.pth", progress=False)
