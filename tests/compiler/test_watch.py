"""A compiled function follows eager code while the Python around it changes, or says that it runs eagerly."""

import argparse
import collections
import contextlib
import copy
import itertools
import pickle
import random
import re
import sys
import types

import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from kaiten import nn
from kaiten.compiler import compiling
from tests.compiler.scenarios import FOLLOWED, PRELUDE, REFUSED
from tests.helpers import close, run_python

X = np.array([0.5, -1.5])


@pytest.fixture
def recordings(monkeypatch):
    """It grows by one for each recording."""
    made, record = [], compiling.Compiled._record
    monkeypatch.setattr(compiling.Compiled, "_record", lambda *args: made.append(1) or record(*args))
    return made


@pytest.fixture
def script(monkeypatch, tmp_path):
    module = types.ModuleType("script")
    monkeypatch.setitem(sys.modules, "script", module)
    with contextlib.ExitStack() as stack:
        vars(module).update(patch=monkeypatch, path=tmp_path / "file", stack=stack, x=X)
        exec(PRELUDE, vars(module))
        yield module


def outcome(f):
    x = kt.array(X, requires_grad=True)
    y = f(x)
    y.sum().backward()
    return np.append(y.data, x.grad)


def follow(script, definition, change):
    exec(definition, vars(script))
    script.fast = kt.compile(script.f)
    for _ in range(3):
        close(before := outcome(script.fast), outcome(script.f), 1e-5)
    exec(change, vars(script))
    for _ in range(3):
        close(after := outcome(script.fast), outcome(script.f), 1e-5)
    assert not np.allclose(before, after)


@pytest.mark.parametrize("name", FOLLOWED)
def test_a_change_is_followed(name, script, recordings):
    follow(script, *FOLLOWED[name])
    recordings.clear()
    outcome(script.fast)
    assert not recordings


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_watched_is_named(name, script):
    definition, change, culprit = REFUSED[name]
    with pytest.warns(UserWarning, match=f"runs eagerly, because .*{re.escape(culprit)}.*frozen=True") as caught:
        follow(script, definition, change)
    assert len(caught) == 1


@pytest.mark.parametrize(
    "draw",
    [
        lambda: np.random.rand(),  # noqa: NPY002
        lambda: random.random(),
        np.random.default_rng().random,
        random.SystemRandom().random,
        lambda: np.random.default_rng().random(),
        lambda: np.random.RandomState().rand(),
        itertools.count().__next__,
    ],
)
def test_numbers_are_drawn_afresh(draw):
    fast = kt.compile(lambda x: x + draw())
    with pytest.warns(UserWarning, match="runs eagerly"):
        assert len({fast(np.zeros(1)).item() for _ in range(4)}) == 4


def test_a_setting_that_keeps_changing_is_named():
    args = argparse.Namespace()
    fast = kt.compile(lambda x: x * args.step)
    with pytest.warns(UserWarning, match=r"args\.step changes at every call"):
        for args.step in range(30):
            close(fast(X), X * args.step)


def test_what_the_code_does_not_read_may_change(recordings):
    class Net(nn.Module):
        def __init__(self):
            self.layer, self.losses, self.steps = nn.Linear(2, 2), [], 0

        def forward(self, x):
            return self.layer(x.astype(np.float32)) * args.model.gain * (args.mode == "on")

    net, args = Net(), argparse.Namespace(model=types.SimpleNamespace(gain=2), mode="on")
    fast = kt.compile(net)
    for args.epoch in range(5):
        net.losses.append(fast(X))
        net.steps += 1
    assert len(recordings) == 1


Pair = collections.namedtuple("Pair", "a b")


class Weight(float):
    pass


def test_arguments_that_are_equal_but_differ():
    fast = kt.compile(lambda x, setting: x * len(repr(setting)))
    alike = 1, 1.0, True, "1", 0.0, -0.0, {1: 0}, {1.0: 0}, {True: 0}, {(1,): 0}, {(1.0,): 0}, slice(1), slice(1.0)
    for setting in alike * 2:
        close(fast(X, setting), X * len(repr(setting)))


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("make", [argparse.Namespace, lambda: Weight(1), nn.Module])
@pytest.mark.parametrize(
    "put, take", [(lambda o: Pair(0, o), lambda p: p.b), (lambda o: {id(o): o}, lambda d: next(iter(d.values())))]
)
def test_an_argument_that_is_changed_inside(make, put, take, frozen):
    fast, setting = kt.compile(lambda x, given: x * take(given).k, frozen=frozen), make()
    for setting.k in 2, 2, 3, 3:
        close(fast(X, put(setting)), X * setting.k)


def test_an_argument_that_is_a_key():
    fast, key = kt.compile(lambda table: sum(x * key.k for key, x in table.items())), nn.Module()
    for key.k in 2, 2, 3:
        close(fast({key: X}), X * key.k)


def test_an_argument_whose_copy_would_lose_its_meaning():
    fast = kt.compile(lambda x: x.sum())
    close(fast(X), -1)
    with pytest.warns(UserWarning, match="MaskedArray"):
        close(fast(np.ma.array(X, mask=[0, 1])), 0.5)


class Scale(kt.Function):
    def __init__(self, k):
        self.k = k

    def forward(self, call, x):
        return x * np.asarray(self.k)


def closing_over(x):
    class Local(kt.Function):
        def forward(self, call, y):
            return y * np.asarray(x)

    return Local()(x)


@pytest.mark.parametrize("f", [lambda x: Scale(x)(x), closing_over])
def test_a_function_that_holds_an_array_of_the_call(f):
    fast = kt.compile(f)
    with pytest.warns(UserWarning, match="holds an array"):
        for k in 1, 2, 3:
            close(fast(X * k), (X * k) ** 2)


# frozen=True


def test_frozen_watches_only_what_is_not_promised(recordings):
    table, numbers, calls, w = np.ones(3 << 20), itertools.count(2), [], kt.array([1.0])
    model = nn.Dropout().eval()
    optimizer = kt.optimizers.SGD([nn.Parameter([1.0])], 1.0)

    def f(x):
        calls.append(1)
        return model(x) * table[0] * min(next(numbers), 1) * w.sum() * len(w) * optimizer.param_groups[0]["lr"]

    fast = kt.compile(f, frozen=True)
    for w[0] in 1, 2, 3:
        close(fast(X), X * w.data)
    assert len(calls) == len(recordings) == 1
    optimizer.param_groups[0]["lr"] = 2.0
    close(fast(X), X * 6)
    w.data = np.ones(2)
    close(fast(X), X * 8)
    model.train()
    assert not np.allclose(fast(X), X * 8)


def test_frozen_is_the_way_out_for_another_librarys_object(script, recordings):
    exec(REFUSED["a data frame"][0], vars(script))
    fast = kt.compile(script.f, frozen=True)
    for _ in range(3):
        close(outcome(fast), outcome(script.f))
    assert len(recordings) == 1


GAINS = [2.0]


def scaled(x):
    return (x * GAINS[0]).sum()


@pytest.mark.parametrize(
    "make, gain",
    [
        (lambda: kt.compile(kt.grad(scaled), frozen=True), 2),
        (lambda: kt.grad(kt.compile(kt.compile(scaled), frozen=True)), 2),
        (lambda: kt.grad(pickle.loads(pickle.dumps(kt.compile(scaled, frozen=True)))), 2),
        (lambda: kt.grad(copy.deepcopy(kt.compile(nn.Sequential(scaled), frozen=True))), 2),
        (lambda: kt.compile(kt.grad(kt.compile(scaled, frozen=True))), 3),
        (lambda: kt.grad(pickle.loads(RELEASED_PICKLE)), 3),
    ],
)
def test_the_promise_goes_where_it_was_given(make, gain, monkeypatch):
    fast = make()
    fast(X)
    monkeypatch.setitem(globals(), "GAINS", [3.0])
    close(fast(X), [gain, gain])


RELEASED_PICKLE = b"ckaiten.program.compiling\nCompiledFunction\n(c%s\nscaled\ntR." % __name__.encode()


def test_frozen_is_a_bool():
    with pytest.raises(TypeError, match="frozen"):
        kt.compile(scaled, frozen="no")


# A function that fails while it is recorded.


def test_a_second_try_on_plain_arrays_repeats_no_side_effect():
    log, state, rng, count = [], argparse.Namespace(calls=0), np.random.default_rng(0), 0

    def f(x):
        nonlocal count
        log.append(rng.random())
        state.calls, count = state.calls + 1, count + 1
        return x * x.flags.writeable

    with pytest.warns(UserWarning, match="plain arrays"):
        close(kt.compile(f)(X), X)
    assert (log, state.calls, count) == ([np.random.default_rng(0).random()], 1, 1)


def test_a_side_effect_that_cannot_be_undone_bars_a_second_try():
    total = kt.array(0.0)

    def f(x):
        total[...] += 1
        return x.flags

    with pytest.raises(AttributeError, match="flags"):
        kt.compile(f)(X)
    assert total.item() == 1


def test_a_helper_that_cannot_be_watched_runs_once_and_on_plain_arrays():
    numbers, log = itertools.count(1), []

    def helper(x):
        return next(numbers) * x.flags.writeable

    with pytest.warns(UserWarning, match="numbers"):
        close(kt.compile(lambda x: log.append("once") or x * helper(x))(X), X)
    assert log == ["once"]


def test_a_wrong_function_raises_its_own_error():
    with pytest.raises(AttributeError, match=r"numpy\.ndarray.*shpe"):
        kt.compile(lambda x: x.shpe)(X)


@pytest.mark.parametrize("broken", [None, lambda *_: None.missing])
def test_a_fault_in_the_tracer_is_not_taken_for_the_functions(broken, monkeypatch):
    monkeypatch.setattr(compiling.Tracer, "add", broken)
    with pytest.raises((AttributeError, TypeError), match="NoneType"):
        kt.compile(np.sin)(X)


def test_ctrl_c_anywhere_leaves_the_cache_sound():
    files = re.compile(r"(compiling|arguments|watch|snapshot)\.py$")

    def interrupt(frame, event, arg):
        nonlocal countdown
        if event == "line" and (countdown := countdown - 1) == 0:
            raise KeyboardInterrupt
        return interrupt if files.search(frame.f_code.co_filename) else None

    outer, gains = sys.gettrace(), [0]
    for lines in itertools.count(1, 3):
        fast, countdown = kt.compile(lambda x: F.relu(x) * gains[0]), lines
        with contextlib.suppress(KeyboardInterrupt):
            try:
                sys.settrace(interrupt)
                for gains[0] in 1, 1, 2:
                    fast(X)
            finally:
                sys.settrace(outer)
        for gains[0] in 2, 1, 3:
            close(fast(X), [gains[0] / 2, 0])
        if countdown > 0:
            break
    assert lines > 100


@pytest.mark.parametrize("start, library", [("import kaiten.scipy as sp", "sp"), ("import scipy", "scipy")])
def test_a_first_import_inside_a_recording_is_left_whole(start, library):
    code = f"""
        import warnings, numpy as np, kaiten as kt
        {start}
        f = kt.compile(lambda x: x * {library}.stats.norm.pdf(0))
        with warnings.catch_warnings(action="ignore"):
            print(*[float(kt.grad(f)(1.0)) for _ in range(3)], {library}.stats.norm.cdf(0))
        import scipy.stats
        assert "norm" in scipy.stats.__all__
    """
    close([*map(float, run_python(code).split())], [*[(2 * np.pi) ** -0.5] * 3, 0.5])
