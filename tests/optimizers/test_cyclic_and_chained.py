import numpy as np
import pytest

import kaiten as kt
from kaiten import nn, optimizers

SCHEDULES = [
    *("PolynomialLR(o, 9, 0.5)", "MultiplicativeLR(o, lambda t: 1 - 1 / (t + 1))"),
    *("CyclicLR(o, 0.01, 0.3, 3, 2)", "CyclicLR(o, 0.01, 0.3, 2, mode='triangular2')"),
    "CyclicLR(o, 0.01, 0.3, 2, scale_fn=lambda t: 0.9**t, scale_mode='iterations')",
    "SequentialLR(o, [ExponentialLR(o, 0.7), MultiplicativeLR(o, lambda t: 0.9)], [3])",
    "ChainedScheduler([LinearLR(o, 0.1, 1, 8), StepLR(o, 3, 0.5)])",
]


def start(schedule):
    o = optimizers.Adam([nn.Parameter(0.0)], 0.1)
    return o, eval(schedule, vars(optimizers) | {"o": o})


def follow(optimizer, schedule, steps):
    group = optimizer.param_groups[0]
    return [((group["lr"], group["betas"][0]), optimizer.step(), schedule.step())[0] for _ in range(steps)]


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_it_follows_pytorchs_across_a_checkpoint(schedule, tmp_path):
    torch = pytest.importorskip("torch")
    o = torch.optim.Adam([torch.zeros(1, requires_grad=True)], 0.1)
    expected = follow(o, eval(schedule, vars(torch.optim.lr_scheduler) | {"o": o}), 12)
    got = follow(*(first := start(schedule)), 5)
    kt.save(tmp_path / "state", first[1].state_dict())
    (second := start(schedule))[1].load_state_dict(kt.load(tmp_path / "state"))
    np.testing.assert_allclose(got + follow(*second, 7), expected, atol=1e-12)


@pytest.mark.parametrize(
    "schedule",
    [
        *(
            "PolynomialLR(o, 0)",
            "MultiplicativeLR(o, 0.5)",
            "CyclicLR(o, 0, 1, mode='round')",
            "CyclicLR(o, 0, [1, 2])",
        ),
        *("ChainedScheduler([])", "ChainedScheduler([ReduceLROnPlateau(o)])"),
    ],
)
def test_bad_settings_are_refused_by_name(schedule):
    with pytest.raises(ValueError, match=schedule.partition("(")[0]):
        start(schedule)
