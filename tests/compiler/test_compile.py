import copy
import re
import threading
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

import kaiten as kt
import kaiten.functions as F
from kaiten import nn
from kaiten.compiler import compiling, cutting
from kaiten.compiler.fusing import Blocks, Stretch
from kaiten.compiler.launching import Launches
from kaiten.core.access import maker
from kaiten.core.gradients import history
from kaiten.support import trees
from tests.functions.test_ops import evaluate, every_row, single
from tests.helpers import close, normal, tracked
from tests.program.test_trace import filling, other_numbers, paused, through_a_view, two_names
from tests.test_random_programs import statements


def outcome(f, arrays, order=1):
    """The results, and the derivatives of a loss of them."""
    kt.seed(1)
    xs = [tracked(a) for a in arrays]
    ys = [kt.asarray(y) for y in trees.leaves(f(*xs))]
    loss = sum(np.sin(y.real + 1).sum() for y in ys) + 0 * xs[0].real.sum()
    grads = kt.gradients(loss, xs, create_graph=order > 1)
    return ys + grads + (kt.gradients(sum((g * g).real.sum() for g in grads), xs) if order > 1 else [])


def compare(f, examples, others, order=1, tolerance=1e-9):
    fast = kt.compile(f)
    for arrays in examples, others, examples:
        for got, expected in zip(outcome(fast, arrays, order), outcome(f, arrays, order), strict=True):
            close(got, expected, tolerance)
            assert got.dtype == expected.dtype
    return fast


def parts_of(fast):
    return [type(part) for variants in fast._recordings.values() for part in variants[0].replay.parts or ()]


@pytest.fixture
def fuse_everything(monkeypatch):
    monkeypatch.setattr(cutting, "FEWEST_STEPS", -100)


@every_row
@pytest.mark.filterwarnings("ignore:compile", "ignore::RuntimeWarning")
def test_every_op(row, fuse_everything):
    def f(*xs):
        return evaluate(row.expression, *xs)

    others = [np.asarray(other_numbers(a)) for a in row.inputs]
    compare(f, row.inputs, others)
    compare(f, [*map(single, row.inputs)], [*map(single, others)], tolerance=2e-4)


FUSABLE = """
    C = np.maximum(A, B) - abs(A); C = np.where(A > B, np.exp(-A * A), B); C = F.softmax(A @ B.T, 0); C = F.relu(A) + 1;
    C = A / (1 + B.max(1, keepdims=True) ** 2); C = F.sigmoid(A * B[::-1]); C = F.dropout(A); C = F.log_softmax(A);
    C = A * F.cross_entropy(B, [2, 0, 1]); C = np.sort(A, 0); C = A + np.linalg.norm(B, axis=0); C = A * B.detach()
"""
names = st.sampled_from("abc")
fusable = st.builds(
    lambda text, *abc: re.sub(r"\b[ABC]\b", lambda match: abc["ABC".index(match[0])], text.strip()),
    *(st.sampled_from(FUSABLE.split(";")), names, names, names),
)


@settings(max_examples=250)
@given(st.lists(statements | fusable, min_size=3, max_size=12), st.integers(0, 99))
@pytest.mark.slow
def test_a_random_program(lines, seed):
    def program(x, y):
        variables = dict(np=np, F=F, a=x * 1, b=y * 1, c=x * y)
        exec("\n".join(lines), variables)
        return variables["a"] + variables["c"] if seed % 2 else [variables[name] for name in "abc"]

    with warnings.catch_warnings():
        if re.search(r"add\.at|np\.diag|np\.pad|\.reshape\(9", " ".join(lines)):  # some writes cannot be recorded
            warnings.filterwarnings("ignore", "compile")
        compare(program, normal(2, 3, 3, seed=seed), normal(2, 3, 3, seed=seed + 100), 1 + (seed % 5 == 0), 1e-7)


@pytest.mark.parametrize("f", [through_a_view, filling, two_names, paused])
def test_writes_and_no_grad(f):
    compare(f, [normal(2, 3)], [normal(2, 3, seed=1)], order=2)


def chain(w, x):
    y = x
    for _ in range(20):
        y = np.tanh(y * w + x)
    return y.sum()


@pytest.mark.parametrize("size", [1, 16, 37])
def test_it_is_one_entry_on_the_tape_and_two_calls_keep_their_values(size):
    fast, (w, a, b) = kt.compile(chain), map(tracked, normal(3, size))
    for _ in range(2):
        first, second = fast(w, a), fast(w, b)
        assert len(history([maker(first)], 0)) == 3
        for got, expected in zip(*(kt.gradients(y, [w, a, b]) for y in (first * second, chain(w, a) * chain(w, b)))):
            close(got, expected)
    assert parts_of(fast) == [Stretch]
    assert kt.gradcheck(fast, w.data, a.data, order=2, forward_mode=True)


@pytest.mark.parametrize("layout", ["C", "F"])
def test_large_arrays_go_in_blocks(layout):
    def f(x, y):
        return F.relu(x * y - 0.5) / (1 + np.exp(-x)) + np.float32(2) * y

    arrays = [np.asarray(a, order=layout) for a in normal(2, 301, 203, dtype=np.float32)]
    assert parts_of(compare(f, arrays, [arrays[1], arrays[0].copy()], tolerance=1e-5)) == [Blocks]
    compare(f, arrays, arrays[::-1], order=2, tolerance=1e-3)


@pytest.mark.parametrize("sizes", [(32, 64, 128, 10), (1, 3, 1, 2), (7, 50, 33, 5)])
def test_training_sees_updates_and_labels(sizes):
    batch, features, hidden, classes = sizes
    model = nn.Sequential(nn.Linear(features, hidden), nn.ReLU(), nn.Linear(hidden, classes))
    twin = copy.deepcopy(model)
    losses = [lambda x, y, net=net: F.cross_entropy(net(x), y) for net in (model, twin)]
    losses[1] = fast = kt.compile(losses[1])
    optimizers = [kt.optimizers.SGD(net.parameters(), 0.1) for net in (model, twin)]
    for step in range(5):
        x, labels = normal(batch, features, seed=step, dtype=np.float32), (np.arange(batch) + step) % classes
        labels[1:2] = -100 if step == 3 else 0
        for loss, optimizer in zip(losses, optimizers):
            optimizer.zero_grad()
            loss(x, labels).backward()
            optimizer.step()
    for a, b in zip(model.parameters(), twin.parameters()):
        close(a, b, 1e-5)
    assert parts_of(fast) == [Launches if features > 60 else Stretch]
    with pytest.raises(IndexError, match="outside the range"):
        fast(x, labels + 1000)


class Cube(kt.Function):
    def forward(self, call, x):
        return x**3

    def backward(self, call, grad):
        return 3 * call.inputs[0] ** 2 * grad


def test_a_module_draws_afresh_counts_once_and_follows_its_mode():
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), Cube(), nn.Dropout(), nn.FractionalMaxPool2d(1.5))
    fast = copy.deepcopy(kt.compile(model))
    for step, training in enumerate([True, True, False, False, True, False]):
        x = normal(2, 1, 7, 7, seed=step, dtype=np.float32)
        for got, expected in zip(*(outcome(net.train(training), [x]) for net in (fast, model))):
            close(got, expected, 1e-5)
        np.testing.assert_equal(fast.state_dict(), model.state_dict())
    assert [len(variants) for variants in fast._recordings.values()] == [2]
    x, labels = kt.data.digits()[1]
    fast = kt.compile(nn.Sequential(nn.Flatten(), nn.Linear(64, 10)))
    optimizer = kt.optimizers.Adam(fast.parameters(), 0.05)
    assert kt.fit(fast, optimizer, (x, labels), loss=F.cross_entropy, epochs=5, progress=False)["accuracy"][-1] > 0.8


GAIN = 2.0


def test_it_never_goes_stale(monkeypatch):
    class Model(nn.Module):
        def __init__(self):
            self.layer, self.temperature, self.unread = nn.Linear(2, 2), 1.0, 0

        def forward(self, x):
            return self.helper(self.layer(x)) + table * 2 + options["shift"] + scale

        def helper(self, y):
            return GAIN * y / self.temperature

    table, options, scale = np.ones(2), dict(shift=0), 1.0
    model = Model()
    fast, x = kt.compile(model), np.ones((1, 2), np.float32)

    def check():
        for _ in range(3):
            got = fast(x)
        close(got, model(x), 1e-6)
        assert got.requires_grad == model(x).requires_grad

    changes = [
        lambda: model.layer.weight.data.fill(3),
        lambda: setattr(model.layer.bias, "data", np.float32([5, 6])),
        lambda: setattr(model, "layer", nn.Linear(2, 2)),
        lambda: setattr(model, "temperature", 4.0),
        lambda: table.fill(7),
        lambda: options.update(shift=9),
        lambda: monkeypatch.setitem(globals(), "GAIN", 11.0),
        lambda: model.requires_grad_(False),
        lambda: model.astype(np.float64),
    ]
    for change in [check, *changes]:
        change()
        check()
    scale = 13.0
    check()
    for _ in range(4):
        model.unread += 1
        fast(x)
        assert not fast._misses


def test_a_branch_is_guarded_and_what_came_before_it_happens_once():
    norm = nn.BatchNorm1d(1)

    def f(x):
        y = F.dropout(norm(x), 0.1)
        return y if x.sum() > 0 else -y

    fast, x = kt.compile(f), np.float32([[1], [2], [4]])
    fast(x), fast(x)
    with pytest.warns(UserWarning, match=r"runs eagerly, because a branch.*test_compile.py, line \d+: return y if"):
        close(outcome(lambda _: fast(-x), [x])[0], outcome(f, [-x])[0])
    fast(x)  # with no second warning
    assert norm.num_batches_tracked == 5


class Remembering(nn.Module):
    def __init__(self):
        self.state = kt.array(0.0)

    def forward(self, x):
        self.state = self.state + kt.asarray(x.sum()).detach()
        return x * self.state


def overwriting(x):
    x += 1
    return x * 2


@pytest.mark.parametrize(
    "make, cause",
    [
        (lambda: lambda x: x * x.max().item(), r"\.item\(\).*line"),
        (lambda: lambda x: x[x > 0], "depends on the data.*line"),
        (lambda: lambda x: x * len(np.flatnonzero(x > 0)), "depends on the data"),
        (lambda rng=None: (lambda rng: lambda x: x * rng.random())(np.random.default_rng(0)), "random generator"),
        (Remembering, "stores an array"),
        (lambda: overwriting, "argument is written to.*x \\+= 1"),
        (lambda: lambda x: x * x.flags.writeable, "plain arrays"),
        (lambda: lambda x: kt.gradients(((y := kt.array(x, None, True)) * y).sum(), [y])[0], "a gradient is taken"),
    ],
)
def test_what_cannot_be_replayed_runs_eagerly_with_one_warning(make, cause):
    fast, f = kt.compile(make()), make()
    with pytest.warns(UserWarning, match=f"runs eagerly, because .*{cause}") as caught:
        for values in [1.0, 2.0], [3.0, -1.0], [-2.0, -5.0]:
            mine, theirs = np.array(values), np.array(values)
            close(fast(mine), f(theirs))
            close(mine, theirs)
    assert len(caught) == 1


@pytest.mark.parametrize(
    "outer",
    [
        lambda g, x: g(lambda x: np.where(x > 0, np.sqrt(x * 1), 0) * 2)(x),
        lambda g, x: np.where(x > 0, g(lambda x: np.sqrt(x * 1) * 2)(x), 0),
        lambda g, x: g(lambda y: (y * 1)[2:] * 2)(np.sqrt(x)),
        lambda g, x: g(lambda x: np.sqrt(x * x) * 2)(x),
        lambda g, x: g(lambda x: np.sqrt(abs(x) * 1) ** 2)(x),
        lambda g, x: g(lambda y: np.sort(y * 1)[:1])(np.sqrt(x + 0.5)),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_nans_are_kept_in_or_out_just_as_on_the_tape(outer):
    compiled = {}
    x = np.array([-1.0, 0.0, 4.0])
    expected = kt.grad(lambda x: outer(lambda f: f, x).sum())(x)
    for _ in range(2):
        got = kt.grad(lambda x: outer(lambda f: compiled.setdefault(f.__code__, kt.compile(f)), x).sum())(x)
        close(got, expected)


@pytest.mark.parametrize(
    "wrap", [lambda f: kt.value_and_grad(kt.compile(f)), lambda f: kt.compile(kt.value_and_grad(f))]
)
def test_with_scipy(wrap):
    def rosenbrock(p):
        return np.sum(100 * (p[1:] - p[:-1] ** 2) ** 2 + (1 - p[:-1]) ** 2)

    close(minimize(wrap(rosenbrock), np.zeros(4), jac=True).x, np.ones(4), 1e-5)


def test_the_cache_is_bounded_and_a_changing_number_is_reported():
    fast = kt.compile(lambda x, k: x * k)
    with pytest.warns(UserWarning, match="changes at every call"):
        assert [fast(np.ones(1), k).item() for k in range(60)] == list(range(60))
    assert len(fast._recordings) <= compiling.MOST_SIGNATURES


def test_threads_recompute_and_debug():
    fast, results = kt.compile(chain), {}

    def work(seed):
        arrays = normal(2, 5, seed=seed)
        results[seed] = all(np.allclose(kt.grad(fast)(*arrays), kt.grad(chain)(*arrays)) for _ in range(20))

    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(4)]
    for action in ("start", "join"):
        [getattr(thread, action)() for thread in threads]
    assert [*results.values()] == [True] * 4
    close(kt.grad(lambda w: kt.recompute(fast, w, w))(np.ones(3)), kt.grad(lambda w: chain(w, w))(np.ones(3)))
    with pytest.raises(FloatingPointError, match="log made nan"), kt.debug():
        kt.compile(np.log)(kt.array(-1.0))


@pytest.mark.parametrize("x", [normal(5), normal(2, 3, dtype=np.float32), np.array(0.5), np.array([-1.0, 4.0])])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_value_and_grad_gives_the_same_types_and_keeps_nans_out(x):
    def f(k, x):
        return np.sum(np.where(x > 0, np.sqrt(x * k), x * x))

    fast = kt.value_and_grad(kt.compile(f), 1)
    results = [(fast(np.float32(k), x), kt.value_and_grad(f, 1)(np.float32(k), x)) for k in (1, 2, 3, 4)]
    for got, expected in results:
        for a, b in zip(got, expected, strict=True):
            close(a, b, 1e-6)
            assert (type(a), a.dtype) == (type(b), b.dtype)


def test_backward_releases_what_the_calls_inside_had_saved():
    fast, x = kt.compile(lambda x: Cube()(x).sum()), tracked(normal(3))
    for _ in range(2):
        y = fast(x)
        y.backward(retain_graph=True)
        y.backward()
        with pytest.raises(RuntimeError, match="released"):
            y.backward()
    close(x.grad, 12 * x.data**2)
