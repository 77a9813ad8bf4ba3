import pickle

import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from kaiten import nn, optimizers
from tests.helpers import close, normal, tracked
from tests.optimizers.test_optimizers import descend, parameters

MUONS = ["Muon(p)", "Muon(p, 0.1, 0, 0.5, False, ns_steps=3)", "Muon(p, 0.02, adjust_lr_fn='match_rms_adamw')"]


def muons(torch, source):
    for module, make in (optimizers, tracked), (torch.optim, lambda a: torch.tensor(a, requires_grad=True)):
        yield eval(source, vars(module), {"p": [make(normal(3, 7)), make(normal(6, 2))]})


@pytest.mark.parametrize("source", MUONS)
def test_muon_follows_pytorchs_in_full_precision(torch, source, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "bfloat16", torch.Tensor.clone)
    pair = list(muons(torch, source))
    for optimizer in pair:
        descend(optimizer, 12)
    for ours, theirs in zip(*map(parameters, pair)):
        close(ours, theirs.detach())
    pair[0].load_state_dict(pair[0].state_dict())


def test_muons_step_is_within_bfloat16s_error_of_pytorchs(torch):
    pair = list(muons(torch, "Muon(p, 1.0, 0)"))
    for optimizer in pair:
        descend(optimizer, 1)
    for ours, theirs in zip(*map(parameters, pair)):
        assert np.linalg.norm(ours.data - theirs.detach().numpy()) < 0.08 * np.linalg.norm(
            ours.data - normal(*ours.shape)
        )


def test_muon_names_what_is_no_matrix():
    with pytest.raises(ValueError, match=r"only real matrices.*\(3,\)"):
        optimizers.Muon(nn.Linear(2, 3).parameters())


@pytest.mark.parametrize("options", ["", "use_buffers=True", "avg_fn=get_ema_avg_fn(0.8)"])
def test_averages_are_pytorchs(torch, options):
    ours, theirs = (lib.Sequential(lib.Linear(3, 4), lib.BatchNorm1d(4, momentum=0.3)) for lib in (nn, torch.nn))
    averaged = eval(f"AveragedModel(model, {options})", vars(optimizers), {"model": ours})
    expected = eval(f"AveragedModel(model, {options})", vars(torch.optim.swa_utils), {"model": theirs})
    batches = [normal(5, 3, seed=i, dtype="f") for i in range(4)]

    def compare():
        assert list(averaged.state_dict()) == list(expected.state_dict())
        for name, value in averaged.state_dict().items():
            close(value, expected.state_dict()[name], 1e-6)

    optimizer = optimizers.SGD(ours.parameters(), 0.5)
    for x in batches:
        optimizer.zero_grad()
        F.mse_loss(ours(x), np.ones((5, 4), "f")).backward()
        optimizer.step()
        theirs.load_state_dict({name: torch.tensor(value) for name, value in ours.state_dict().items()})
        averaged.update_parameters(ours)
        expected.update_parameters(theirs)
    compare()
    averaged = pickle.loads(pickle.dumps(averaged)).eval()
    optimizers.update_bn([(x, None) for x in batches], averaged)
    torch.optim.swa_utils.update_bn(map(torch.tensor, batches), expected)
    compare()
    assert (averaged.module[1].momentum, averaged.module[1].training) == (0.3, False)
    with pytest.raises(ValueError, match="not those that it averages"):
        averaged.update_parameters(nn.Linear(3, 4))


@pytest.mark.parametrize(
    ("source", "arguments"),
    [
        ("SWALR(o, 0.05, 4)", [()] * 7),
        ("SWALR(o, 0.05, 3, 'linear')", [()] * 7),
        ("SWALR(o, 0.05, 0)", [()] * 2),
        ("CosineAnnealingWarmRestarts(o, 2, 3)", [(0.5,), (1.75,), (2,), (7.9,), (), (9,)]),
        ("(StepLR(o, 2), StepLR(o, 2, 0.5, last_epoch=3))[1]", [()] * 4),
        ("(StepLR(o, 2), LambdaLR(o, lambda t: 1 / (t + 1), last_epoch=3))[1]", [()] * 4),
    ],
)
def test_pytorchs_rates(torch, source, arguments):
    ours, theirs = optimizers.SGD([tracked(1.0)], 0.3), torch.optim.SGD([torch.ones(1)], 0.3)
    names = vars(torch.optim.lr_scheduler) | vars(torch.optim.swa_utils)
    schedules = eval(source, vars(optimizers), {"o": ours}), eval(source, names, {"o": theirs})
    for step in arguments:
        theirs.step()
        for schedule in schedules:
            schedule.step(*step)
        close(ours.param_groups[0]["lr"], theirs.param_groups[0]["lr"], 1e-12)


def test_fit_resumes_a_sequence_of_schedules(tmp_path):
    def train(epochs, **options):
        kt.seed(0)
        model = nn.Linear(3, 1)
        o = optimizers.NAdam(model.parameters(), 0.1)
        phases = [optimizers.LinearLR(o, total_iters=2), optimizers.LambdaLR(o, lambda t: 0.5**t)]
        schedule = optimizers.SequentialLR(o, phases, [2])
        data = normal(8, 3, dtype="f"), normal(8, 1, dtype="f")
        kt.fit(model, o, data, loss=F.mse_loss, epochs=epochs, schedule=schedule, progress=False, **options)
        return model.state_dict()

    train(3, checkpoint=tmp_path / "state")
    np.testing.assert_equal(train(5, checkpoint=tmp_path / "state"), train(5))
