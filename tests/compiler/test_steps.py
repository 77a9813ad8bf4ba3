"""Whole training steps."""

import copy

import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from kaiten import nn, optimizers
from kaiten.compiler.round_trip import RoundTrip
from tests.compiler.models import launches_of, random_model
from tests.compiler.test_compile import parts_of
from tests.helpers import close, normal, tracked


def usual(model, optimizer, schedule):
    def step(x, labels):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        return loss

    return step


def clipped_and_scheduled(model, optimizer, schedule):
    def step(x, labels):
        loss = F.cross_entropy(model(x), labels)
        model.zero_grad()
        loss.backward()
        norm = optimizers.clip_grad_norm(model.parameters(), 0.5)
        optimizer.step()
        schedule.step()
        return loss.detach(), norm

    return step


def with_scores(model, optimizer, schedule):
    def step(x, labels):
        scores = model(x)
        loss = F.cross_entropy(scores, labels, label_smoothing=0.1)
        loss.backward()
        optimizers.clip_grad_value(model.parameters(), 0.05)
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)
        return {"loss": loss, "scores": scores, "accuracy": (scores.argmax(1) == labels).mean()}

    return step


def in_two_halves(model, optimizer, schedule):
    def step(x, labels):
        optimizer.zero_grad()
        for half in slice(0, None, 2), slice(1, None, 2):
            (F.cross_entropy(model(x[half]), labels[half]) / 2).backward()
        optimizer.step()

    return step


def twice(model, optimizer, schedule):
    once = usual(model, optimizer, schedule)
    return lambda x, labels: once(x, labels).detach() - once(x, labels).detach()


def never_cleared(model, optimizer, schedule):
    def step(x, labels):
        loss = F.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        return loss

    return step


STYLES = usual, clipped_and_scheduled, with_scores, in_two_halves, twice, never_cleared
OPTIMIZERS = [
    lambda ps: optimizers.SGD(ps, 0.02, momentum=0.9, weight_decay=0.01),
    lambda ps: optimizers.Adam(ps, 0.003, eps=1e-2),  # so that rounding in a gradient of 0 is not blown up
    lambda ps: optimizers.RMSprop(ps, 0.003, eps=1e-2),
    lambda ps: kt.distributed.DataParallel(optimizers.SGD(ps, 0.02)),
    lambda ps: optimizers.AdamW(ps, 0.003, eps=1e-2),
]


def trainer(model, style, make_optimizer=OPTIMIZERS[0]):
    optimizer = make_optimizer(model.parameters())
    schedule = optimizers.ExponentialLR(optimizer, 0.9)
    return style(model, optimizer, schedule), optimizer, schedule


def same_state(model, twin, tolerance):
    for a, b in zip(model.state_dict().values(), twin.state_dict().values(), strict=True):
        close(a, b, tolerance)


@pytest.mark.parametrize("seed", range(48))
def test_compiled_and_eager_steps_are_equal_on_a_random_model(seed):
    model, batch = random_model(seed)
    is_double = seed % 5 < 2
    twin = copy.deepcopy(model.astype(float) if is_double else model)
    tolerance, style, make = 1e-8 if is_double else 5e-4, STYLES[seed // 4 % 6], OPTIMIZERS[seed % 5]
    (slow, _, schedule), (step, _, twins_schedule) = (trainer(net, style, make) for net in (model, twin))
    fast = kt.compile(step, frozen=seed % 7 == 0)
    for number, size in enumerate([24, 24, 24, 10, 24, 10]):
        results = []
        for f in fast, slow:
            kt.seed(number)
            results.append(kt.support.trees.leaves(f(*batch(number, size))))
        for got, expected in zip(*results, strict=True):
            close(got, expected, tolerance)
            if getattr(expected, "requires_grad", False):
                close(got.grad, expected.grad, tolerance)
        for a, b in zip(twin.parameters(), model.parameters()):
            close(a.grad, b.grad, tolerance)
        schedule.step(), twins_schedule.step()
    same_state(twin, model, tolerance)
    assert [len(variants) for variants in fast._recordings.values()] == [1, 1]
    assert launches_of(fast)
    assert not any(part.stops for part in launches_of(fast))


@pytest.fixture(params=[4, 256], ids=["in the loop", "in launches"])
def net(request):
    model = nn.Sequential(nn.Linear(request.param, 64), nn.BatchNorm1d(64), nn.ReLU(), nn.Dropout(), nn.Linear(64, 5))
    return model, normal(3 if request.param == 4 else 64, request.param, dtype=np.float32)


@pytest.mark.parametrize("label", [5, -1, 2**40])
def test_a_label_out_of_range_is_an_error_and_moves_no_parameter(net, label):
    model, x = net
    step, optimizer, _ = trainer(model, usual, OPTIMIZERS[1])
    fast, labels = kt.compile(step), np.arange(len(x)) % 5
    fast(x, labels), fast(x, labels)
    before, state = [p.data.copy() for p in model.parameters()], optimizer.state_dict()
    with pytest.raises(IndexError, match=f"label {label} at .* outside the range"):
        fast(x, np.where(labels == 1, label, labels))
    np.testing.assert_equal([p.data for p in model.parameters()], before)
    np.testing.assert_equal(optimizer.state_dict(), state)
    assert np.isfinite(fast(x, labels).item())


@pytest.mark.parametrize("style", [usual, twice])
def test_ignored_labels_a_checkpoint_and_a_frozen_layer(net, style, tmp_path):
    model, x = net

    def history(model, wrap):
        kt.seed(0)
        step, optimizer, _ = trainer(model, style, OPTIMIZERS[1])
        step, labels = wrap(step), np.arange(len(x)) % 5
        losses = [step(x, labels), step(x, labels), step(x, np.where(labels == 1, -100, labels))]
        kt.save(tmp_path / "saved.npz", {"model": model.state_dict(), "optimizer": optimizer.state_dict()})
        losses += step(x, labels), step(x, labels)
        model.load_state_dict((saved := kt.load(tmp_path / "saved.npz"))["model"])
        optimizer.load_state_dict(saved["optimizer"])
        losses += step(x, labels), step(x, labels)
        model[0].weight.requires_grad, optimizer.param_groups[0]["lr"] = False, 0.01
        return [loss.item() for loss in (*losses, step(x, labels), step(x, labels))]

    twin = copy.deepcopy(model)
    close(history(twin, kt.compile), history(model, lambda f: f), 1e-4)
    same_state(twin, model, 1e-4)


def test_forward_and_backward_are_one_list_and_the_loss_is_spent():
    model, batch = random_model(2)
    fast = kt.compile(trainer(model, usual)[0])
    first, second, third = (fast(*batch(number)) for number in range(3))
    assert RoundTrip in parts_of(fast)
    assert len({first.item(), second.item(), third.item()}) == 3
    with pytest.raises(RuntimeError, match="earlier backward"):
        third.backward()


def test_the_gradient_of_an_argument_goes_on_to_where_that_came_from():
    w, layer = tracked(normal(64, 256)), nn.Linear(256, 64).astype(float)

    def step(x):
        (layer(x) ** 2).sum().backward()

    fast = kt.compile(step)
    step(w * 3), step(w)
    expected, w.grad = w.grad, None
    for _ in range(3):
        fast(w * 3), fast(w)
    close(w.grad, 3 * expected)


STEPS = {
    "both steps a schedule": "update(x); schedule.step(); return x * optimizer.param_groups[0]['lr']",
    "steps a schedule and": "update(x); schedule.step(); return x * schedule.get_last_lr()[0]",
    "uses the optimizer's settings": "update(x); schedule.step(); return x * group['lr']",
    "has computed": "h = w * x; (h * h).sum().backward(); return x * optimizers.clip_grad_norm([h], 1e9)",
    "what follows backward": "update(x); return x if w.sum() > 0 else -x",
    "view of a parameter": "view = w[::-1]; update(x); return view * x",
    "an optimizer is made": "(w * x).sum().backward(); optimizers.Adam([w], 0.1).step(); return x",
    "a schedule is made": "update(x); optimizers.ExponentialLR(optimizer, 0.5).step(); return x",
    "step is called": "optimizer.step(lambda: (w * x).sum().backward()); return x",
    ".grad takes numbers": "update(x); return x * w.grad",
    ".grad is assigned": "w.grad = None; update(x); return x",
    "changes a variable": "group = optimizer.param_groups[0]; group['lr'] *= 4; update(x); group['lr'] /= 4; return x",
}


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize(("cause", "body"), STEPS.items(), ids=STEPS)
def test_a_step_that_cannot_be_replayed_runs_eagerly(cause, body, frozen):
    def history(wrap):
        w = tracked([1.0, 0.5])
        optimizer = optimizers.SGD([w], 0.25)
        names = dict(w=w, optimizer=optimizer, schedule=optimizers.StepLR(optimizer, 3), optimizers=optimizers)
        names["group"] = optimizer.param_groups[0]
        exec("def update(x): optimizer.zero_grad(); (w * x).sum().backward(); optimizer.step()", names)
        exec(f"def step(x): {body}", names)
        step = wrap(names["step"])
        return [[*step(np.array([1.0, number])).tolist(), *w.data] for number in range(7)]

    with pytest.warns(UserWarning, match=f"runs eagerly.*{cause}"):
        got = history(lambda f: kt.compile(f, frozen=frozen))
    close(np.array(got, float), np.array(history(lambda f: f), float))


def test_a_rate_that_the_step_reads_is_followed():
    w = tracked([1.0])
    optimizer = optimizers.SGD([w], 1.0)
    schedule = optimizers.ExponentialLR(optimizer, 0.5)
    wrapped = kt.distributed.DataParallel(optimizer)
    readers = [lambda x: x * schedule.get_last_lr()[0], lambda x: x * wrapped.param_groups[0]["lr"]]
    group = optimizer.param_groups[0]
    readers.append(lambda x: x * group["lr"])
    compiled = [kt.compile(f, frozen=frozen) for f in readers for frozen in (False, True)]
    for rate in 1, 0.5, 0.25:
        assert [fast(np.ones(1)).item() for fast in compiled * 2] == [rate] * 12
        schedule.step()


@pytest.mark.filterwarnings("ignore:compile.*grad")
@pytest.mark.parametrize(
    "body",
    [
        "optimizer.zero_grad(); (w * w).sum().backward(); optimizers.clip_grad_norm([w], 0.1); optimizer.step()",
        "(w * w).sum().backward(); optimizers.clip_grad_value([w], 2.5); optimizer.step()",
        "(w * w).sum().backward(); optimizer.step(); w.grad = None",
        "w.grad = None; (w * w).sum().backward(); w.grad *= 2; optimizer.step()",
    ],
)
def test_a_parameter_may_be_an_argument(body):
    def history(wrap):
        w = tracked([1.0, 0.5])
        w.grad, names = [1.0, 1.0], dict(optimizer=optimizers.SGD([w], 0.25), optimizers=optimizers)
        exec(f"def step(w, same): {body}; return w.detach() + same", names)
        step = wrap(names["step"])
        return [[*step(w, w.detach()).tolist(), *w.data] for _ in range(4)]

    close(history(kt.compile), history(lambda f: f))


def test_the_terms_of_a_loss_can_be_returned_from_one_list():
    def history(wrap):
        model, batch = random_model(2)
        optimizer = OPTIMIZERS[0](model.parameters())

        @wrap
        def step(x, labels):
            fit, size = F.cross_entropy(scores := model(x), labels), (scores[:, 1:] ** 2).mean()
            optimizer.zero_grad()
            (loss := fit + 0.5 * size).backward()
            norm = optimizers.clip_grad_norm(model.parameters(), 1.0)
            optimizer.step()
            return loss, fit, size, scores, loss.detach() / norm

        return step, [step(*batch(number)) for number in range(3)]

    (fast, got), (_, expected) = history(kt.compile), history(lambda f: f)
    assert [len(part.spent) for part in launches_of(fast)] == [3]
    for a, b in zip(*map(kt.support.trees.leaves, (got, expected)), strict=True):
        close(a, b, 1e-4)
        assert (a.dtype, a.requires_grad) == (b.dtype, b.requires_grad)
        if b.requires_grad:
            close(a.grad, b.grad, 1e-4)


def test_two_optimizers_in_turn():
    def history(wrap):
        kt.seed(0)
        maker, judge = (
            nn.Sequential(nn.Linear(64, 128), nn.Tanh()),
            nn.Sequential(nn.Linear(128, 128), nn.Linear(128, 1)),
        )
        makers, judges = (optimizers.SGD(net.parameters(), 0.05) for net in (maker, judge))

        @wrap
        def step(noise, real):
            fake = maker(noise)
            judges.zero_grad()
            judged = F.softplus(-judge(real)).mean() + F.softplus(judge(fake.detach())).mean()
            judged.backward()
            judges.step()
            makers.zero_grad()
            fooled = F.softplus(-judge(fake)).mean()
            fooled.backward()
            makers.step()
            return judged, fooled

        batches = ([normal(128, width, seed=seed, dtype=np.float32) for width in (64, 128)] for seed in range(4))
        return [[loss.item() for loss in step(*batch)] for batch in batches]

    close(history(kt.compile), history(lambda f: f), 1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_fit_compiles(seed, monkeypatch):
    model, batch = random_model(seed)
    twin, histories, replays = copy.deepcopy(model), [], []
    replay = kt.compiler.replaying.Replay.__call__
    monkeypatch.setattr(kt.compiler.replaying.Replay, "__call__", lambda *args: replays.append(1) or replay(*args))
    for net, compile in (model, False), (twin, True):
        kt.seed(0)
        optimizer = OPTIMIZERS[0](net.parameters())
        train, validation = (kt.data.Batches(*batch(number, 58), batch_size=24) for number in (0, 1))
        options = dict(validation=validation, schedule=optimizers.StepLR(optimizer, 1), progress=False, compile=compile)
        histories.append(kt.fit(net, optimizer, train, loss=F.cross_entropy, epochs=2, **options))
    for name, values in histories[0].items():
        close(histories[1][name], values, 1e-4)
    same_state(twin, model, 1e-4)
    assert len(replays) == 2 * 6 - 4
