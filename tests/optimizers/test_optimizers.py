import numpy as np
import pytest

import kaiten as kt
from kaiten import nn, optimizers
from tests.helpers import close, normal, tracked

OPTIMIZERS = [
    *["SGD(p, 0.01)", "SGD(p, 0.01, 0.9, 0.2, 0.1)", "SGD(p, 0.01, 0.8, nesterov=True, weight_decay=0.1)", "Adam(p)"],
    *[
        "Adam(p, 0.1, (0.8, 0.9), 1e-3, 0.1)",
        "Adam(p, 0.1, (0.8, 0.5), amsgrad=True)",
        "AdamW(p)",
        "AdamW(p, 0.1, weight_decay=0.3, amsgrad=True)",
    ],
    *["Adagrad(p)", "Adagrad(p, 0.1, 0.1, 0.1, 0.5)", "Adadelta(p)", "Adadelta(p, 0.5, 0.7, 1e-3, 0.1)", "RMSprop(p)"],
    "RMSprop(p, 0.01, 0.9, 1e-3, 0.1, 0.5, True)",
    *[
        "NAdam(p)",
        "NAdam(p, 0.1, (0.8, 0.9), 1e-3, 0.1, 0.1)",
        "NAdam(p, weight_decay=0.5, decoupled_weight_decay=True)",
    ],
    *[
        "RAdam(p)",
        "RAdam(p, 0.1, (0.8, 0.9), 1e-3, 0.1)",
        "RAdam(p, 0.1, weight_decay=0.5, decoupled_weight_decay=True)",
    ],
    *["Rprop(p)", "Rprop(p, 0.5, (0.3, 1.5), (0.1, 0.6))"],
    *["Adamax(p)", "Adamax(p, 0.1, (0.8, 0.9), 1e-3, 0.1)"],
]
SCHEDULES = [
    *["StepLR(o, 4, 0.5)", "MultiStepLR(o, [9, 3, 3], 0.5)", "ExponentialLR(o, 0.9)", "CosineAnnealingLR(o, 7, 0.001)"],
    "OneCycleLR(o, [0.1, 0.2], 30)",
    *["LambdaLR(o, lambda t: 1 / (1 + t))", "LambdaLR(o, [lambda t: min(t / 5, 1), lambda t: 0.9**t])"],
    *["LinearLR(o)", "LinearLR(o, 1.0, 0.0, 20)", "ConstantLR(o)", "ConstantLR(o, 0.1, 15)"],
    *["CosineAnnealingWarmRestarts(o, 4)", "CosineAnnealingWarmRestarts(o, 3, 2, 0.001)"],
    "SequentialLR(o, [LinearLR(o, 0.1, 1, 4), ConstantLR(o, 0.5, 3), CosineAnnealingLR(o, 20)], [4, 9])",
    "SequentialLR(o, [ExponentialLR(o, 0.9), LambdaLR(o, lambda t: 2 / (1 + t))], [14])",
    "OneCycleLR(o, 0.1, epochs=3, steps_per_epoch=10, pct_start=0.25, anneal_strategy='linear', three_phase=True)",
    "ReduceLROnPlateau(o, patience=1, cooldown=2, factor=0.5, min_lr=[0.002, 0])",
    "ReduceLROnPlateau(o, 'max', patience=0, threshold=0.5, threshold_mode='abs')",
]


def groups(make):
    return [{"params": [make(normal(5, 7)), make(normal())]}, {"params": [make(normal(2) + 1j)], "lr": 0.02}]


def parameters(optimizer):
    return [p for group in optimizer.param_groups for p in group["params"]]


def descend(optimizer, steps, start=0):
    for step in range(start, start + steps):
        optimizer.zero_grad()
        sum((abs(p - step % 3) ** 3).sum() for p in parameters(optimizer)[step % 4 == 3 :]).backward()
        optimizer.step()


@pytest.fixture
def double_precision(torch):
    """PyTorch keeps NAdam's product of momenta in its default dtype."""
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("source", OPTIMIZERS)
def test_pytorchs_trajectory(torch, double_precision, either_path, source):
    ours = eval(source, vars(optimizers), {"p": groups(tracked)})
    theirs = eval(source, vars(torch.optim), {"p": groups(lambda a: torch.tensor(a, requires_grad=True))})
    for start in range(0, 30, 10):
        descend(ours, 10, start)
        descend(theirs, 10, start)
        for mine, other in zip(parameters(ours), parameters(theirs)):
            close(mine, other.detach())


@pytest.mark.parametrize("source", OPTIMIZERS)
def test_a_saved_optimizer_goes_on_exactly(source, tmp_path):
    first, second = (eval(source, vars(optimizers), {"p": groups(tracked)}) for _ in range(2))
    descend(first, 5)
    kt.save(tmp_path / "state", first.state_dict())
    second.load_state_dict(kt.load(tmp_path / "state"))
    for p, q in zip(parameters(first), parameters(second)):
        q.data = p.data
    for optimizer in (first, second):
        descend(optimizer, 5)
    np.testing.assert_equal(*([p.data for p in parameters(optimizer)] for optimizer in (first, second)))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_adams_first_step_is_the_rate_and_leaves_the_gradient(either_path, dtype):
    p = tracked([1, 1, 1], dtype)
    p.grad = [5, -0.01, 0]
    optimizers.Adam([p], lr=0.1).step()
    close(p, np.array([0.9, 1.1, 1], dtype), 1e-6)
    close(p.grad, np.array([5, -0.01, 0], dtype))


@pytest.mark.parametrize("kind", ["SGD(p, 0.01, 0.9)", "Adam(p)"])
@pytest.mark.parametrize("source", SCHEDULES)
def test_pytorchs_rates_across_a_save(torch, source, kind, tmp_path):
    def build(module, schedules, make):
        optimizer = eval(kind, vars(module), {"p": groups(make)})
        return optimizer, eval(source, vars(schedules), {"o": optimizer})

    ours, theirs = build(optimizers, optimizers, tracked), build(torch.optim, torch.optim.lr_scheduler, torch.tensor)
    for step, metric in enumerate(normal(30)):
        if step == 11:
            kt.save(tmp_path / "state", [part.state_dict() for part in ours])
            ours = build(optimizers, optimizers, tracked)
            for part, state in zip(ours, kt.load(tmp_path / "state")):
                part.load_state_dict(state)
        for optimizer, schedule in (ours, theirs):
            optimizer.step()
            schedule.step(*[metric] * ("Plateau" in source))
        for mine, other in zip(ours[0].param_groups, theirs[0].param_groups):
            for setting in {"lr", "momentum", "betas"} & set(mine):
                close(mine[setting], other[setting], 1e-12)


def scheduled(source, groups=2):
    optimizer = optimizers.SGD([{"params": [nn.Parameter(1.0)]} for _ in range(groups)], 0.01, 0.9)
    return eval(source, vars(optimizers), {"o": optimizer})


def settings_along(schedule, steps):
    seen = []
    for _ in range(steps):
        seen.append([(group["lr"], group["momentum"]) for group in schedule.optimizer.param_groups])
        schedule.step(*[1.0] * isinstance(schedule, optimizers.ReduceLROnPlateau))
    return seen


@pytest.mark.parametrize("source", SCHEDULES)
def test_loading_a_schedule_alone_sets_the_rates(source):
    first, second = scheduled(source), scheduled(source)
    settings_along(first, 11)
    second.load_state_dict(first.state_dict())
    assert settings_along(second, 9) == settings_along(first, 9)


@pytest.mark.parametrize("source", SCHEDULES)
def test_a_state_without_rates_leaves_those_of_the_optimizer(source):
    first, second = scheduled(source), scheduled(source)
    settings_along(first, 11)
    second.optimizer.load_state_dict(first.optimizer.state_dict())
    second.load_state_dict({name: value for name, value in first.state_dict().items() if name != "group_lrs"})
    assert settings_along(second, 9) == settings_along(first, 9)


@pytest.mark.parametrize("source", [source for source in SCHEDULES if "[0." not in source and "[lambda" not in source])
def test_a_group_added_later_is_scheduled_like_the_others(source):
    late = scheduled(source, 1)
    late.optimizer.add_param_group({"params": [nn.Parameter(1.0)]})
    assert settings_along(late, 20)[1:] == settings_along(scheduled(source), 20)[1:]


def test_groups_that_a_schedule_cannot_serve_are_reported():
    class First(optimizers.LRScheduler):
        def get_lr(self):
            return [0.5]

    schedule = scheduled("OneCycleLR(o, [0.1, 0.2], 30)")
    with pytest.raises(ValueError, match="saved with 2 parameter groups"):
        scheduled("OneCycleLR(o, 0.1, 30)", 1).load_state_dict(schedule.state_dict())
    schedule.optimizer.add_param_group({"params": [nn.Parameter(1.0)]})
    with pytest.raises(ValueError, match="gained a parameter group"):
        schedule.step()
    with pytest.warns(UserWarning, match="1 rates for 3 groups"):
        First(schedule.optimizer).step()


@pytest.mark.parametrize("order", [1, 2, 3.5, np.inf])
def test_clipping(torch, order):
    ours, theirs = [tracked(np.zeros(shape)) for shape in [(3, 2), (4,)]], []
    for p in ours:
        p.grad = normal(*p.shape)
        theirs.append(torch.zeros(p.shape, dtype=torch.float64))
        theirs[-1].grad = torch.tensor(p.grad)
    close(optimizers.clip_grad_norm(iter(ours), 0.7, order), torch.nn.utils.clip_grad_norm_(theirs, 0.7, order))
    optimizers.clip_grad_value(ours, 0.2)
    for mine, other in zip(ours, theirs):
        close(mine.grad, other.grad.clamp(-0.2, 0.2))


def test_clipping_gradients_whose_squares_overflow():
    p = tracked([0, 0], np.float32)
    p.grad = [3e30, 4e30]
    optimizers.clip_grad_norm(p, 1)
    close(p.grad, [0.6, 0.8], 1e-6)


P = nn.Parameter([1.0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: optimizers.SGD([]), "no parameters"),
        (lambda: optimizers.SGD(P), "must be a list"),
        (lambda: optimizers.SGD(nn.Linear(1, 1)), r"model.parameters\(\)"),
        (lambda: optimizers.SGD([np.ones(1)]), "got ndarray"),
        (lambda: optimizers.SGD([P * 2]), "result of multiply"),
        (lambda: optimizers.SGD([P, P]), "more than once"),
        (lambda: optimizers.SGD([P], lr=-1), "lr must be"),
        (lambda: optimizers.SGD([P], nesterov=True), "needs a momentum"),
        (lambda: optimizers.SGD([{"params": [P], "rate": 1}]), "unknown settings"),
        (lambda: optimizers.Adam([P], betas=(0.9, 1)), "betas"),
        (lambda: optimizers.Adam([P]).load_state_dict(optimizers.SGD([P]).state_dict()), "another kind"),
        (lambda: (o := optimizers.Adam([P])).load_state_dict(o.state_dict() | {"state": {0: {"step": 1}}}), "lacks"),
        (lambda: optimizers.OneCycleLR(optimizers.Adagrad([P]), 1, 10), "no momentum"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
