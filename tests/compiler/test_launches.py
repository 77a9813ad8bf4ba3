"""Runs of steps that are replayed as lists of launches, and the fusions in them."""

import copy
import re
import threading
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kaiten as kt
import kaiten.functions as F
from kaiten import nn
from kaiten.compiler import cutting
from kaiten.compiler.launching import Launches
from tests.compiler.models import launches_of, random_model
from tests.compiler.test_compile import compare, fusable, parts_of
from tests.functions.test_ops import evaluate, every_row, single
from tests.helpers import close, normal, tracked
from tests.program.test_trace import other_numbers
from tests.test_random_programs import statements


@pytest.fixture
def launch_everything(monkeypatch):
    monkeypatch.setattr(cutting, "_may_be_heavy", lambda step: True)
    monkeypatch.setattr(cutting, "SMALLEST_KERNEL_COST", 0)


@every_row
@pytest.mark.filterwarnings("ignore:compile", "ignore::RuntimeWarning")
def test_every_op(row, launch_everything):
    def f(*xs):
        return evaluate(row.expression, *xs)

    others = [np.asarray(other_numbers(a)) for a in row.inputs]
    compare(f, row.inputs, others)
    compare(f, [*map(single, row.inputs)], [*map(single, others)], tolerance=2e-4)


@settings(max_examples=200)
@given(st.lists(statements | fusable, min_size=3, max_size=12), st.integers(0, 99))
@pytest.mark.slow
def test_a_random_program(launch_everything, lines, seed):
    def program(x, y):
        variables = dict(np=np, F=F, a=x * 1, b=y * 1, c=x * y)
        exec("\n".join(lines), variables)
        return variables["a"] + variables["c"] if seed % 2 else [variables[name] for name in "abc"]

    with warnings.catch_warnings():
        if re.search(r"add\.at|np\.diag|np\.pad|\.reshape\(9", " ".join(lines)):  # some writes cannot be recorded
            warnings.filterwarnings("ignore", "compile")
        compare(program, normal(2, 3, 3, seed=seed), normal(2, 3, 3, seed=seed + 100), 1 + (seed % 5 == 0), 1e-7)


def images(seed=0, shape=(4, 3, 16, 16)):
    return normal(*shape, seed=seed, dtype=np.float32)


class Block(nn.Module):
    def __init__(self):
        self.stem, self.first, self.second = (nn.Conv2d(channels, 24, 3, padding=1) for channels in (3, 24, 24))
        self.norms, self.prelu = nn.Sequential(nn.BatchNorm2d(24), nn.BatchNorm2d(24)), nn.PReLU(24)

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.stem(x)), 2)
        return F.relu(self.norms[1](self.second(self.prelu(self.norms[0](self.first(x))))) + x)


def kernels_of(fast):
    return [step.name for part in launches_of(fast) for step in part.steady.others]


def test_in_training_batch_norm_takes_in_the_sum_and_the_relu_and_pooling_goes_first():
    fast = kt.compile(Block())
    for _ in range(2):
        fast(images())
    names = kernels_of(fast)
    assert names[:3] == ["conv2d", "max_pool2d", "relu"]
    assert "rectified_batch_norm" in names
    assert "add" not in names


def test_inference_folds_and_packs_once_and_again_after_any_change():
    model = Block()
    model(images())
    fast = kt.compile(model.eval())

    @kt.no_grad
    def check(seed):
        close(fast(images(seed)), model(images(seed)), 1e-5)

    check(0), check(1)
    assert [name for name in kernels_of(fast) if name != "reshape"] == ["packed_conv2d", "max_pool2d"] + [
        "packed_conv2d"
    ] * 2
    (part,) = launches_of(fast)
    packed = part.steady.known
    check(2)
    assert part.steady.known is packed
    for a in *model.parameters(), model.norms[0].running_mean, model.norms[1].running_var:
        a.data.flat[-1] += 0.5  # behind the tape's back
        check(3)
    model.first.weight.data = np.asfortranarray(2 * model.first.weight.data)
    check(4), check(5)
    assert part.stops == 0


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("poison", [np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("where", ["input", "variance", "slope"])
def test_inference_on_numbers_that_need_care(where, poison):
    model, x = Block().eval(), images(shape=(8, 3, 32, 32))
    fast = kt.no_grad(kt.compile(model))
    fast(x), fast(x)
    if where == "input":
        x[1, 0, 5, 5] = poison
    elif where == "variance":
        model.norms[0].running_var.data[3] = poison
    else:
        model.prelu.weight.data[3], model.norms[0].bias.data[3] = 0, poison
    with kt.no_grad():
        np.testing.assert_allclose(fast(x), model(x), 1e-4, 1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_a_random_model_infers_and_has_the_same_gradients_in_eval_mode(seed):
    model, batch = random_model(seed)
    model(batch(0)[0])
    fast = kt.compile(model.eval())
    for step in range(3):
        x = batch(step)[0]
        with kt.no_grad():
            close(fast(x), model(x), 1e-4)
        for a, b in zip(*(kt.gradients(np.sin(f(x)).sum(), [*model.parameters()]) for f in (fast, model))):
            close(a, b, 1e-3)


def layers():
    return nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Conv2d(16, 16, 3), nn.Tanh()).astype(
        float
    )


def test_second_derivatives_a_second_pass_and_two_live_calls():
    model, (a, b) = layers(), map(tracked, normal(2, 4, 3, 16, 16))
    fast, wanted = kt.compile(model), [a, b, *model.parameters()]

    def derivatives(f):
        loss = (f(a) * f(b)).sum()
        first, again = kt.gradients(loss, wanted), kt.gradients(loss, wanted, create_graph=True)
        return *first, *again, *kt.gradients(sum((g**2).sum() for g in again), wanted)

    for got, expected in zip(derivatives(fast), derivatives(model), strict=True):
        close(got, expected, 1e-7)
    assert Launches in parts_of(fast)


def test_writes_after_the_call_change_no_gradient():
    model, x = layers(), normal(4, 3, 16, 16)
    fast, expected = kt.compile(model), kt.gradients(3 * model(x).sum(), [*model.parameters()])
    fast(x)
    y = fast(given := kt.array(x))
    y *= 3
    with kt.no_grad():
        given[...] = model[3].weight[...] = 0
    for a, b in zip(kt.gradients(y.sum(), [*model.parameters()]), expected):
        close(a, b)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_unused_nan_stays_out_however_often_it_comes():
    w = tracked(normal(256, 64))

    def f(x):
        y = x @ w
        return np.where(y > 0, np.sqrt(y), 0).sum()

    fast = kt.compile(f)
    for seed in range(40):
        x = normal(64, 256, seed=seed)
        close(kt.gradients(fast(x), [w])[0], kt.gradients(f(x), [w])[0], 1e-7)
    assert parts_of(fast) == [Launches]


def test_a_head_that_no_gradient_reaches_gets_none():
    trunk, head, other = nn.Linear(128, 128), nn.Linear(128, 64), nn.Linear(128, 64)

    def f(x):
        h = trunk(x)
        return np.argmax(other(h) + head(h).detach(), 1), head(h).sum()

    fast = kt.compile(f)
    for _ in range(3):
        fast(images(shape=(64, 128)))[1].backward()
    assert other.weight.grad is None
    assert trunk.weight.grad is not None


def test_a_large_table_is_not_compared_for_the_sake_of_a_few_rows():
    table, layer = kt.array(images(shape=(5000, 256))), nn.Linear(256, 64)
    fast = kt.no_grad(compiled := kt.compile(lambda x: layer(x + table[:64] * 2)))
    fast(images(shape=(64, 256))), fast(images(shape=(64, 256)))
    assert [part.steady.held for part in launches_of(compiled)] == [[]]


@pytest.mark.parametrize("wrap", [kt.compile, lambda f: f], ids=["compiled", "eager"])
def test_a_masked_convolution_hides_exactly(wrap):
    conv, x = nn.Conv2d(64, 64, 3, padding=1), tracked(images(shape=(8, 64, 16, 16)))
    conv.weight.data[:, :, 2] = conv.weight.data[:, :, 1, 1:] = 0
    f, other = wrap(conv), x.data.copy()
    other[:, :, 7:] = 5
    for _ in range(3):
        assert np.count_nonzero(kt.gradients(f(x)[0, 0, 6, 6], [x])[0].data.any((0, 1))) == 4
        with kt.no_grad():
            np.testing.assert_equal(f(x.data).data[:, :, :7], f(other).data[:, :, :7])


def test_threads_share_one_replay():
    model = Block().eval()
    fast, twin, results = kt.no_grad(kt.compile(model)), copy.deepcopy(model), {}
    fast(images()), fast(images())
    threads = [
        threading.Thread(target=lambda seed=seed: results.update({seed: [fast(images(seed)) for _ in range(20)]}))
        for seed in range(4)
    ]
    for action in "start", "join":
        for thread in threads:
            getattr(thread, action)()
    for seed in range(4):
        for y in results[seed]:
            close(y, twin(images(seed)), 1e-5)
