import copy
import inspect
import textwrap

import numpy as np
import pytest

import kaiten as kt
import kaiten.torch as torch
from tests.torch.both import agree, both_raise, real, same

START = """
w, b = g(3, 4, dtype=torch.float64), g(2, 3, dtype=torch.float64)
O, S = torch.optim, torch.optim.lr_scheduler
def train(o, steps=4, w=w, b=b):
    def closure():
        o.zero_grad()
        loss = ((w - 1) ** 2 * (w * w + 1)).sum() + (b * b * b * b).sum()
        loss.backward()
        return loss
    return [o.step(closure).detach() for _ in range(steps)]
"""


def check(lines, tolerance=1e-9):
    same(START + textwrap.dedent(lines), tolerance)


OPTIMIZERS = [
    "SGD(P, 0.01)",
    "SGD(P, lr=0.01, momentum=0.9, nesterov=True, weight_decay=0.1, foreach=True)",
    "SGD(P, 1e-4, 0.5, 0.1, maximize=True)",
    "Adam(P, 0.1, [0.8, 0.9], amsgrad=True)",
    "Adam(P, weight_decay=0.1, decoupled_weight_decay=True, maximize=True)",
    "Adam(P + P[:1], 0.1)",
    "AdamW([{'params': w, 'lr': 0.2, 'mine': 'x'}, {'params': [b], 'weight_decay': 0}], fused=False)",
    "AdamW([('w', w), ('b', b)])",
    *(f"{name}(P, weight_decay=0.1)" for name in ("Adadelta", "Adagrad", "Adamax", "NAdam", "RAdam", "RMSprop")),
    *("Rprop(P)", "Rprop(P, 0.5, (0.3, 1.5), (0.1, 0.6), maximize=True)", "ASGD(P)", "ASGD(P, 0.01, 0.5, 0.6, 1, 0.1)"),
    "LBFGS(P, 0.1, max_iter=3)",
]


@pytest.mark.filterwarnings("ignore:.*twice")
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_an_optimizer_steps_prints_and_resumes_as_pytorchs_does(optimizer):
    lines = f"""
        P = [w, b]
        o = O.{optimizer}
        losses = train(o)
        again = O.{optimizer}
        again.load_state_dict(o.state_dict())
        losses += train(again, 2)
        len(again.state)
        losses + train(again, 2), w, b, w.grad, repr(o), again.param_groups[0]["params"][0] is w
    """
    check(lines, 1e-6 if optimizer.startswith(("NAdam", "ASGD")) else 1e-9)  # PyTorch keeps their factors in float32


def test_steps_are_fast_again_once_a_checkpoint_is_dropped():
    (w := torch.ones(2, requires_grad=True)).sum().backward()
    (optimizer := torch.optim.Adam([w])).step()
    optimizer.state_dict()
    optimizer.step()
    assert optimizer._shown is None


def test_asgd_keeps_the_mean_of_its_later_steps():
    check('o = O.ASGD([w, b], t0=1); train(o, 6); o.state[w]["ax"], w', 1e-6)


def test_muon_is_kaitens():
    w, x = torch.nn.Parameter(torch.eye(3)), kt.nn.Parameter(np.eye(3, dtype=np.float32))
    w.grad, x.grad = torch.arange(9.0).view(3, 3), np.arange(9.0).reshape(3, 3)
    torch.optim.Muon([w], 0.1).step()
    kt.optimizers.Muon([x], 0.1).step()
    np.testing.assert_array_equal(w.detach().numpy(), x.data)


@pytest.mark.parametrize(
    "lines",
    [
        "train(o); o.param_groups[0]['lr'] = T(0.25).double(); train(o), w",
        "train(o); o.state[w]['exp_avg'].zero_(); o.state[w]['step'].zero_(); train(o), w, o.state[w]['step']",
        "train(o); m = o.state[w]['exp_avg']; train(o); m, sorted(o.state[w])",
        "train(o); del o.state[w]; train(o), w",
        "train(o); s = o.state_dict()['state'][0]; train(o); s['step'], s['exp_avg']",
        "train(o); o.state_dict()['state'][0]['step'].zero_(); train(o), o.state_dict()['state'][0]['step']",
        "train(o); held = w.grad; o.zero_grad(set_to_none=False); (w * 3).sum().backward(); held, held is w.grad",
        "h = T(0.5).double(); train(O.Adam([w], 0.1, (h, h), h, h)), train(O.SGD([w], 0.01, h, weight_decay=h)), w",
        "train(O.AdamW([dict(params=[w], decoupled_weight_decay=False)], 0.1, weight_decay=0.5)), w",
        "u, v = g(2), g(2); u.grad = v.grad = r(2); O.SGD([u, v], 0.5, maximize=True).step(); u, v",
        "train(o); o.state = __import__('collections').defaultdict(dict); train(o), w",
        "train(o); o.add_param_group({'params': b, 'lr': 0.5}); train(o), b",
        "train(o); o.zero_grad(set_to_none=False); w.grad",
        "train(o); c = pickle.loads(pickle.dumps(o)); v, = c.param_groups[0]['params']; train(c, 2, v), v, w",
        "train(o); c = copy.deepcopy(o); v, = c.param_groups[0]['params']; train(c, 2, v), v, w",
        "o.state[w].update(step=T(3.), exp_avg=w.detach() * 2, exp_avg_sq=w.detach() ** 2); train(o), w",
    ],
)
def test_groups_and_state_are_live(lines):
    check(f"o = O.Adam([w], 0.1); {lines}")


@pytest.mark.parametrize("base", ["Optimizer", "Adam"])
def test_a_subclass_writes_its_own_step(base):
    check(f"""
        class Mine(O.{base}):
            def __init__(self, params):
                super().__init__(params, {"dict(lr=0.1)" if base == "Optimizer" else "lr=0.1"})
            @torch.no_grad()
            def step(self, closure):
                with torch.enable_grad():
                    loss = closure()
                for group in self.param_groups:
                    for p in group["params"]:
                        state = self.state[p]
                        if not state:
                            state.update(step=0, m=torch.zeros_like(p))
                        state["step"] += 1
                        state["m"].mul_(0.5).add_(p.grad)
                        p.data -= group["lr"] * state["m"] / (10 + state["step"])
                return loss
        o, again = Mine([w, b]), Mine([w, b])
        schedule = S.StepLR(o, 1)
        train(o)
        schedule.step()
        again.load_state_dict(o.state_dict())
        train(again), w, again.state[b]["m"]
    """)


@pytest.mark.parametrize(
    "lines",
    [
        *("O.SGD(w, 0.1)", "O.SGD([], 0.1)", "O.SGD([w * 2], 0.1)", "O.SGD([1], 0.1)", "O.SGD([w], -1)"),
        *("O.Adam([w], momentum=0.1)", "O.Adam([w], betas=(1, 0))", "O.SGD([{'params': w}, {'params': w}])"),
        *("O.SGD([w]).load_state_dict(O.SGD([w, b]).state_dict())", "O.LBFGS([{'params': w}, {'params': b}])"),
        "S.StepLR(w, 1)",
    ],
)
def test_bad_arguments(lines):
    both_raise(START + lines)


def test_signatures_name_what_programs_look_for():
    assert "fused" in inspect.signature(torch.optim.AdamW).parameters
    with pytest.raises(NotImplementedError, match="differentiable"):
        torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], differentiable=True)


SCHEDULES = [
    *("StepLR(o, 1.0, gamma=0.9)", "StepLR(o, 3)", "MultiStepLR(o, [2.0, 4.5, 6, 6])", "ExponentialLR(o, 0.9)"),
    *("CosineAnnealingLR(o, 7.5, 0.01)", "ConstantLR(o)", "LinearLR(o, 0.1)", "PolynomialLR(o, 8, 2)"),
    *("LambdaLR(o, lambda t: 1 / (t + 1))", "MultiplicativeLR(o, [lambda t: 0.9, lambda t: 1 / t])"),
    *("CosineAnnealingWarmRestarts(o, 2, 2)", "OneCycleLR(o, 1.0, 20)"),
    *("CyclicLR(o, 0.01, [1, 2], 2, 3, 'triangular2')", "CyclicLR(o, 0.01, 1, 3, mode='exp_range', gamma=0.9)"),
    "CyclicLR(o, 0.1, 1, 2, scale_fn=lambda n: 1 / n, cycle_momentum=False)",
    "SequentialLR(o, [S.LinearLR(o, 0.1, total_iters=3), S.CosineAnnealingLR(o, 9)], [3])",
    "ChainedScheduler([S.ConstantLR(o, 0.5, 7), S.ExponentialLR(o, 0.9)])",
]
TWO_GROUPS = "O.SGD([{'params': w}, {'params': b, 'lr': 0.5}], 0.1, 0.9)"


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_schedule_follows_pytorchs_and_resumes(schedule):
    check(f"""
        seen, saved = [], None
        for _ in range(2):
            o = {TWO_GROUPS}
            s = S.{schedule}
            if saved:
                o.load_state_dict(saved[0])
                s.load_state_dict(saved[1])
            for _ in range(5):
                seen.append([float(x) for x in (*s.get_last_lr(), o.param_groups[1]["momentum"])])
                s.step()
            saved = copy.deepcopy((o.state_dict(), s.state_dict()))
        seen, isinstance(s, S.LRScheduler)
    """)


@pytest.mark.parametrize("schedule", SCHEDULES[:9] + SCHEDULES[10:13])
def test_a_schedule_jumps_to_an_epoch(schedule):
    check(f"o = {TWO_GROUPS}; s = S.{schedule}; [s.step(t) or float(o.param_groups[0]['lr']) for t in (0, 7, 2, 6)]")


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_real_pytorchs_states_are_taken(schedule):
    def start(torch):
        w, b = (torch.ones(2, requires_grad=True) for _ in "wb")
        names = dict(w=w, b=b, O=torch.optim, S=torch.optim.lr_scheduler)
        names["o"] = o = eval(TWO_GROUPS, names)
        return w, o, eval(f"S.{schedule}", names)

    def go(w, o, s):
        for _ in range(4):
            w.grad = w.detach() * 0 + 0.25
            o.step()
            s.step()
        return [float(rate) for rate in s.get_last_lr()], w

    go(*(theirs := start(real)))
    state = copy.deepcopy(theirs[1].state_dict())
    state["state"][0]["momentum_buffer"] = torch.tensor(state["state"][0]["momentum_buffer"].numpy())
    w, o, s = start(torch)
    w.data = torch.tensor(theirs[0].tolist())
    o.load_state_dict(state)
    s.load_state_dict(theirs[2].state_dict())
    agree(go(w, o, s), go(*theirs))


def test_schedules_are_subclassed():
    check("""
        class Warm(S._LRScheduler):
            def __init__(self, optimizer, steps):
                self.steps = steps
                super().__init__(optimizer)
            def get_lr(self):
                return [base * min(self._step_count / self.steps, 1) for base in self.base_lrs]
        class Own(S._LRScheduler):
            def step(self, epoch=None):
                self.last_epoch += 1
                self.optimizer.param_groups[0]["lr"] = 1 / (self.last_epoch + 2)
        class Line(S.LambdaLR):
            def __init__(self, optimizer):
                super().__init__(optimizer, self.factor, last_epoch=-1)
            def factor(self, step):
                return step / 4
        seen = []
        for make in lambda o: Warm(o, 3), Own, Line:
            s = make(o := O.Adam([w]))
            seen += [(o.param_groups[0]["lr"], s.step(), s.last_epoch) for _ in range(4)]
        seen
    """)


def test_a_plateau_is_told_by_tensors(capsys):
    check("""
        s = S.ReduceLROnPlateau(o := O.SGD([w], 1.0), "min", 0.5, patience=1)
        [s.step(T(x)) or s._last_lr for x in (3., 2., [2.], 2., 1., 1., 1.)]
    """)
    optimizer = torch.optim.SGD([torch.ones(1, requires_grad=True)], 1.0)
    schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=0, verbose=True)
    schedule.step(1.0)
    schedule.step(1.0)
    assert capsys.readouterr().out == "Step 2: the learning rate of group 0 is now 1.0000e-01.\n"


@pytest.mark.parametrize(
    "call",
    ["norm_([w, b], 0.5)", "norm_(iter([w]), 1e9, 'inf')", "norm_(b, T(1), 1)", "value_([w, b], 0.1)", "norm_([], 1)"],
)
def test_clipping(call):
    check(f"train(O.SGD([w, b]), 1); nn.utils.clip_grad_{call}, w.grad, b.grad")


def test_clipping_refuses_a_norm_that_is_not_finite():
    both_raise(START + "w.grad = w.detach() / 0; nn.utils.clip_grad_norm_(w, 1, error_if_nonfinite=True)")


@pytest.mark.parametrize(
    "how",
    [
        *("", "avg_fn=A.get_ema_avg_fn(0.5)", "avg_fn=A.get_swa_avg_fn()", "multi_avg_fn=A.get_swa_multi_avg_fn()"),
        "multi_avg_fn=A.get_ema_multi_avg_fn(0.9), use_buffers=True",
    ],
)
def test_weights_are_averaged(how):
    lines = f"""
        A, model = O.swa_utils, nn.BatchNorm1d(3)
        averaged, s = A.AveragedModel(model, {how}), A.SWALR(o := O.SGD(model.parameters(), 0.1), 0.01, 2)
        for _ in range(3):
            (model(r(4, 3)) ** 3).sum().backward()
            o.step(), s.step(), averaged.update_parameters(model)
        A.update_bn([(r(4, 3), 0), (r(4, 3), 0)], averaged)
        dict(averaged.state_dict()), averaged.eval()(r(2, 3))
    """
    check(lines, 1e-5)


@pytest.mark.filterwarnings("error")
def test_a_whole_step_is_compiled():
    def losses(wrap):
        torch.manual_seed(0)
        model = torch.nn.Linear(3, 2)
        optimizer = torch.optim.AdamW(model.parameters(), 0.1)
        schedule = torch.optim.lr_scheduler.StepLR(optimizer, 2)

        @wrap
        def step(x):
            optimizer.zero_grad()
            (loss := (model(x) ** 2).mean()).backward()
            norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()
            return loss, norm

        return [schedule.step() or [float(y.detach()) for y in step(torch.randn(4, 3))] for _ in range(6)]

    np.testing.assert_allclose(losses(lambda f: kt.compile(f, frozen=True)), losses(lambda f: f), rtol=1e-4)
