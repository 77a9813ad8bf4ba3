"""Ctrl-C before every instruction of kaiten's in turn."""

import contextlib
import contextvars
import itertools
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

import kaiten as kt
from kaiten import nn, optimizers
from kaiten.core import interpreter, mode
from kaiten.nn import module
from kaiten.support import scope
from kaiten.support.interrupts import errstate
from kaiten.transforms import recomputation


def throw():
    raise KeyboardInterrupt


def interrupt(work, position, press):
    """Run `work`, and `press` before that instruction. Returns the exception, or None if `work` was shorter."""
    count = itertools.count()

    def trace(frame, event, _):
        name = frame.f_globals.get("__name__", "")
        if not name.startswith(("kaiten", "contextlib", __name__)):
            return None
        frame.f_trace_opcodes = True
        if event == "opcode" and next(count) == position:
            press()
        return trace

    previous, hook = sys.gettrace(), sys.unraisablehook
    sys.unraisablehook = lambda lost: lost.exc_type is KeyboardInterrupt or hook(lost)  # as in a generator's cleanup
    sys._getframe().f_trace_opcodes = True  # Python 3.12 wants one such frame before `settrace`
    try:
        sys.settrace(trace)
        work()
    except KeyboardInterrupt as error:
        return error
    finally:
        sys.settrace(previous)
        sys.unraisablehook = hook
    return KeyboardInterrupt() if next(count) > position else None


def switches():
    variables = mode.paused, recomputation._second_run, interpreter.mode, scope.current_scope
    others = np.geterr(), signal.getsignal(signal.SIGINT), module._switching.get()
    return [variable.get() for variable in variables], others


def check_everywhere(case, press=throw, stride=1):
    """`case()` gives some work, and a function that reads what the work must change wholly or not at all."""
    work, read = case()
    before, settings = read(), switches()
    work, read = case()
    work()
    after = read()
    for position in itertools.count(0, stride):
        work, read = case()
        error = interrupt(work, position, press)  # kept alive, with its frames, as a notebook keeps it
        assert switches() == settings, position
        assert read() in (before, after), position
        if error is None:
            assert position > 20
            return


def in_no_grad():
    with kt.no_grad(), kt.no_grad():
        pass


def in_debug():
    with kt.debug():
        pass


def in_errstate():
    with errstate(divide="raise"):
        pass


def through_a_generator():
    list(kt.no_grad(lambda: (yield))())


def through_a_layer():
    nn.Sequential(nn.Tanh())(np.ones(1))


def through_grad():
    kt.grad(np.sin)(1.0)


@pytest.mark.parametrize("outer", [contextlib.nullcontext, kt.no_grad])
@pytest.mark.parametrize("work", [in_no_grad, in_debug, in_errstate, through_a_generator, through_a_layer])
def test_blocks_leave_no_mark(work, outer):
    with outer():
        contextvars.copy_context().run(check_everywhere, lambda: (work, list))


@pytest.mark.parametrize("work", [through_grad, lambda: kt.trace(np.sin, np.ones(1))])
@pytest.mark.slow
def test_transforms_leave_no_mark(work):
    contextvars.copy_context().run(check_everywhere, lambda: (work, list), stride=3)


def test_a_traceback_that_is_dropped_later_changes_nothing():
    def run():
        for position in range(200):
            with kt.no_grad():
                error = interrupt(in_no_grad, position, throw)
            del error
            assert kt.is_grad_enabled()

    contextvars.copy_context().run(run)


def tracked():
    return kt.array([1.0, 2.0], requires_grad=True)


def described(model):
    arrays = [(p.data.tolist(), p.dtype, p.requires_grad, repr(p.grad)) for p in model.parameters()]
    return arrays, [layer.training for layer in model.modules()], kt.get_rng_state()


def small_model():
    kt.seed(0)
    model = nn.Sequential(nn.Linear(1, 1))
    model(np.ones((1, 1))).backward()
    return model


def storing_gradients():
    a, b = tracked(), tracked()
    a.grad = np.ones(2)
    return (a @ b).backward, lambda: repr((a.grad, b.grad))


def writing(write):
    def case():
        x = tracked()
        y = x * 1
        view = y[::-1]
        earlier = y * y + view * view

        def read():
            numbers, (slope,) = y.tolist(), kt.gradients((y * view).sum(), [x])
            y[...] = 7  # what was saved must still be protected
            return numbers, slope.tolist(), kt.gradients(earlier.sum(), [x])[0].tolist()

        return lambda: write(view, x), read

    return case


def assigning_data():
    x = tracked() * 2
    return lambda: setattr(x, "data", np.ones(3)), lambda: repr(x)


def starting_to_track():
    x = kt.array([1.0, 2.0])
    view = x[:1]
    return lambda: setattr(x, "requires_grad", True), lambda: (x.requires_grad, view.requires_grad)


def changing_a_model(change):
    def case():
        model = small_model()
        return lambda: change(model), lambda: described(model)

    return case


def evaluating(model):
    with model._in_eval_mode():
        kt.seed(1)


def recomputing():
    kt.seed(0)
    y = kt.recompute(kt.functions.dropout, tracked()).sum()
    kt.seed(1)
    return y.backward, kt.get_rng_state


def loading_an_optimizer():
    optimizer, other = (optimizers.SGD(small_model().parameters(), lr, momentum=0.5) for lr in (1, 2))
    other.step()
    state = other.state_dict()
    return lambda: optimizer.load_state_dict(state), lambda: repr(optimizer.state_dict())


CHANGES = {
    "backward": (storing_gradients, 3),
    "assign": (writing(lambda view, x: view.__setitem__(0, x[0])), 3),
    "add.at": (writing(lambda view, x: np.add.at(view, [0, 0], x)), 3),
    ".data": (assigning_data, 1),
    "requires_grad": (starting_to_track, 1),
    "load": (changing_a_model(lambda model: model.load_state_dict({"0.weight": [[5.0]], "0.bias": [6.0]})), 5),
    "astype": (changing_a_model(lambda model: model.astype(float)), 5),
    "eval": (changing_a_model(nn.Module.eval), 3),
    "eval mode": (changing_a_model(evaluating), 2),
    "recompute": (recomputing, 13),
    "optimizer": (loading_an_optimizer, 3),
}


@pytest.mark.parametrize("name", CHANGES)
@pytest.mark.slow
def test_a_change_is_made_wholly_or_not_at_all(name):
    case, stride = CHANGES[name]
    contextvars.copy_context().run(check_everywhere, case, stride=stride)


@pytest.fixture
def ctrl_c():
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("only the main thread hears signals")
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, previous)


def test_a_step_is_made_wholly_or_not_at_all(ctrl_c):
    def case():
        model = small_model()
        optimizer = optimizers.Adam(model.parameters())
        return optimizer.step, lambda: (described(model), repr(optimizer.state_dict()))

    check_everywhere(case, ctrl_c)


@pytest.mark.parametrize(("presses", "expected"), [(1, [0, 1]), (2, [1, 2])])
def test_one_ctrl_c_waits_for_the_step_and_a_second_does_not(ctrl_c, presses, expected):
    class Pressing(optimizers.Optimizer):
        def update(self, p, grad, state, group):
            for _ in range(presses):
                ctrl_c()
            p -= grad

    x = tracked()
    x.grad = np.ones(2)
    with pytest.raises(KeyboardInterrupt):
        Pressing([x], {}).step()
    assert_array_equal(x.data, expected)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_step_runs_on_another_thread():
    x = tracked()
    x.grad = np.ones(2)
    with ThreadPoolExecutor() as pool:
        pool.submit(optimizers.SGD([x], lr=1).step).result()
    assert_array_equal(x.data, [0, 1])


def test_blocks_still_serve_exit_stacks_and_decorate():
    with contextlib.ExitStack() as stack:
        stack.enter_context(kt.no_grad())
        assert not kt.is_grad_enabled()
    assert kt.is_grad_enabled()
    log = kt.debug()(np.log)
    for _ in range(2):
        with pytest.raises(FloatingPointError):
            log(kt.array(-1.0))


def test_errstate_nests_with_numpys():
    for outer in "raise", "ignore":
        with np.errstate(over=outer):
            with np.errstate(divide="ignore"):
                expected = np.geterr()
            with errstate(divide="ignore"):
                assert_equal(np.geterr(), expected)
