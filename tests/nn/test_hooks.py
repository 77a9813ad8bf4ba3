"""Hooks on modules and on gradients. The same programs run in PyTorch, where they can."""

import copy
import gc
import pickle
import types
import weakref

import numpy as np
import pytest

import kaiten as kt
from kaiten import nn, optimizers
from kaiten.core.interpreter import EAGER
from kaiten.support import trees
from tests.helpers import close, normal, tracked

X = normal(3, 4)


def in_both(torch, program):
    """Run `program(nn, track, log)` in each library, and compare what it logs."""
    logs = [], []
    for library, track, log in zip((nn, torch.nn), (tracked, lambda a: torch.tensor(a, requires_grad=True)), logs):
        program(library, track, lambda *items, log=log: log.append(trees.map_leaves(numbers, items)))
    assert logs[0] and trees.map_leaves(np.shape, logs[0]) == trees.map_leaves(np.shape, logs[1])
    for ours, theirs in zip(*map(trees.leaves, logs)):
        close(ours, theirs)


def numbers(x):
    return np.array(x.tolist() if hasattr(x, "tolist") else x)


def mixer(library):
    class Mixer(library.Module):
        def forward(self, a, gain, b, shift=0):
            return a * b * gain + shift, 7, (a**2).sum()

    return Mixer()


def test_hooks_on_arrays(torch):
    def program(library, track, log):
        x = track(X)
        h = x * x
        loss = (h * x).sum() + h.sum()
        h.retain_grad()
        h.register_hook(log)  # after its uses, and before the next hook
        h.register_hook(lambda g: g.clip(0, 1))
        handle = x.register_hook(lambda g: g * g)
        loss.register_hook(lambda g: 3 * g)
        for _ in range(2):
            loss.backward(retain_graph=True)
            log(x.grad, h.grad)
            handle.remove()

    in_both(torch, program)


def test_complex_gradients_and_later_writes(torch):
    def program(library, track, log):
        z = track(X + 1j * X[::-1])
        h = z * z
        h.register_hook(lambda g: log(g) or g * (1 + 2j))
        h *= 3j
        h.real.sum().backward()
        log(z.grad)

    in_both(torch, program)


def test_gradients_of_any_order(torch):
    def program(library, track, log):
        gradients = kt.gradients if library is nn else torch.autograd.grad
        x = track(X)
        h = x**3
        x.register_hook(lambda g: 2 * g)
        h.register_hook(lambda g: g * g)
        (slope,) = gradients((h * x).sum(), [x], create_graph=True)
        log(slope, *gradients(slope.sum(), [x]))

    in_both(torch, program)


def test_hooks_on_modules(torch):
    def program(library, track, log):
        module, a, b = mixer(library), track(X), track(X[0])
        module.register_forward_pre_hook(lambda m, args: log(1, args) or (args[0] * 2, *args[1:]))
        module.register_forward_pre_hook(
            lambda m, args, kw: log(2) or (args, {"shift": 1}), with_kwargs=True, prepend=True
        )
        module.register_forward_hook(lambda m, args, kw, y: log(3, args, kw, y), with_kwargs=True)
        handle = module.register_forward_hook(lambda m, args, y: (y[0] ** 2, *y[1:]))
        module.register_full_backward_pre_hook(lambda m, out: log(4, out) or (out[0] + 1, *out[1:]))
        module.register_full_backward_hook(lambda m, into, out: log(5, into, out))
        module.register_full_backward_hook(lambda m, into, out: (into[0].clip(0, 1), *into[1:]), prepend=True)
        for _ in range(2):
            y, _, total = module(a, 3, b)
            y, _, more = module(y, 2, b)
            (y.sum() * total + more / 100 + a.sum()).backward()
            log(a.grad, b.grad)
            handle.remove()

    in_both(torch, program)


@pytest.mark.filterwarnings("ignore:Full backward hook is firing")
def test_a_backward_hook_on_a_first_layer(torch):
    def program(library, track, log):
        layer = library.Embedding(3, 2)
        layer.register_full_backward_hook(lambda m, into, out: log(into, out))
        (2 * layer(np.arange(2) if library is nn else torch.arange(2))).sum().backward()

    in_both(torch, program)


def test_a_hook_that_is_always_called():
    layer, seen = nn.Linear(2, 2), []
    layer.register_forward_hook(lambda *_: seen.append("usual"))
    layer.register_forward_hook(lambda m, args, y: seen.append(y), always_call=True)
    with pytest.raises(ValueError, match="Linear: linear"):
        layer(X)
    assert seen == [None]


def clipped(x):
    h = np.sin(x)
    h.register_hook(lambda g: g / np.linalg.norm(g))
    return (h**3).sum()


def guided():
    model = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 1)).astype(float)
    model[1].register_full_backward_hook(lambda m, into, out: (into[0] / np.linalg.norm(out[0] + 1),))
    return lambda x: (model(x) ** 2).sum()


@pytest.mark.parametrize("make", [lambda: clipped, guided])
def test_vmap_gives_what_a_loop_would(make):
    f = make()
    expected = np.stack([kt.asarray(kt.grad(f)(x)).data for x in X])
    close(kt.vmap(kt.grad(f))(X), expected)
    close(kt.grad(lambda x: kt.vmap(f)(x).sum())(X), expected)
    kt.vmap(kt.vmap(f))(x := tracked([X, X])).sum().backward()
    close(x.grad[1], expected)
    kt.vmap(f)(x := tracked(X[:0])).sum().backward()
    assert x.grad.shape == (0, 4)


def test_a_shared_input_under_vmap_is_refused():
    layer, x = nn.Linear(4, 1), tracked(X)
    layer.register_full_backward_hook(lambda *_: None)
    y = kt.vmap(lambda w: kt.functional_call(layer, {"weight": w}, x))(normal(2, 1, 4))
    with pytest.raises(ValueError, match="share one input"):
        y.sum().backward()


def test_forward_mode_runs_no_hooks():
    w, seen = tracked(normal(4, 4)), []
    w.register_hook(seen.append)
    close(
        kt.jvp(lambda x: clipped(np.linalg.solve(w, x)), (X[0],), (X[1],))[1],
        kt.jvp(lambda x: (np.sin(np.linalg.solve(w, x)) ** 3).sum(), (X[0],), (X[1],))[1],
    )
    assert not seen


def test_only_a_choice_of_forward_mode_leaves_hooks_out():
    def tall(x):
        (h := 2 * x).register_hook(lambda g: g.clip(0, 0.5))
        return np.tile(h, 9)

    def on_a_tape(x):  # a backward pass inside makes forward mode keep the whole tape
        tracked(1.0).backward()
        return tall(x)

    close(kt.jacobian(tall)(X[0]), np.tile(np.eye(4), (9, 1)))
    for f in tall, on_a_tape:
        close(kt.jacobian(f, mode="forward")(X[0]), np.tile(2 * np.eye(4), (9, 1)))
        close(kt.jvp(f, (X[0],), (X[1],))[1], np.tile(2 * X[1], 9))


@pytest.mark.parametrize("loss", [lambda y, state: y.data.sum(), lambda y, state: state[1].sum()])
def test_a_gradient_that_comes_through_a_nested_result_calls_the_hook(loss):
    def gradient():
        loss(*layer(nn.utils.rnn.pack_sequence([x := tracked(X)]))).backward()
        return x.grad

    layer, seen = nn.LSTM(4, 2), []
    expected = gradient()
    layer.register_full_backward_hook(lambda m, into, out: seen.append((into, out)))
    close(gradient(), expected)
    assert seen == [((None,), (None, None))]


def test_a_state_alone_brings_a_backward_hook_the_gradient_of_the_input():
    layer, seen, x = nn.LSTM(4, 2).astype(float), [], tracked(X)
    layer.register_full_backward_hook(lambda m, into, out: seen.append(into[0]) or (2 * into[0],))
    layer(x)[1][0].sum().backward()
    close(x.grad, 2 * seen[0])


def test_a_result_whose_arrays_cannot_be_found_is_refused():
    model = nn.Sequential(lambda x: types.SimpleNamespace(y=x))
    model.register_full_backward_hook(print)
    with pytest.raises(TypeError, match="got a SimpleNamespace"):
        model(tracked(X))


@pytest.mark.parametrize("is_frozen", [False, True])
@pytest.mark.parametrize("data", [X[1], X[1].astype("f"), X])
def test_a_hook_outlasts_new_data(data, is_frozen):
    handle = (w := nn.Parameter(X[0])).register_hook(lambda g: g / g.sum())
    w.requires_grad = not is_frozen
    w.data = data
    assert w.requires_grad != is_frozen
    w.requires_grad = True
    w.sum().backward()
    handle.remove()
    w.sum().backward()
    close(w.grad, np.full(data.shape, 1 + 1 / data.size), 1e-6)


def debugged(f):
    def run(x):
        with kt.debug():
            return f(x)

    return run


@pytest.mark.parametrize("wrap", [kt.compile, lambda f: lambda x: kt.recompute(f, x), debugged])
def test_a_parameters_hook_sees_its_whole_gradient_once(wrap):
    w, seen = nn.Parameter(X[0]), []
    f = wrap(lambda x: (np.tanh(x * w) * w).sum())
    expected = kt.grad(lambda w: (np.tanh(X * w) * w).sum() + w.sum())(X[0])
    w.register_hook(lambda g: seen.append(g) or g**2)
    for count in 1, 2, 3:
        w.grad = None
        (f(X) + w.sum()).backward()
        close(w.grad, expected**2)
        assert len(seen) == count


def test_hooks_inside_recompute():
    kt.recompute(clipped, x := tracked(X)).backward()
    close(x.grad, kt.grad(clipped)(X))


@pytest.mark.parametrize("as_argument", [False, True])
def test_a_compiled_step_runs_a_parameters_hook(either_path, as_argument):
    layer = nn.Linear(4, 2)
    optimizer = kt.distributed.DataParallel(optimizers.SGD(layer.parameters(), 0.5))
    before = layer.weight.data.copy()

    @kt.compile
    def step(x, *weight):
        optimizer.zero_grad()
        kt.functions.linear(x, *weight or [layer.weight]).sum().backward()
        optimizer.step()

    layer.weight.register_hook(np.ones_like)
    for _ in range(4):
        step(X.astype("f"), *[layer.weight] * as_argument)
    close(layer.weight, before - 2, 1e-6)


class Net(nn.Module):
    def __init__(self):
        self.layer = nn.Linear(4, 2)

    def forward(self, x):
        return self.layer(x)


@pytest.mark.parametrize("pick", [lambda fast, model: fast, lambda fast, model: model, lambda fast, model: model.layer])
def test_a_replay_follows_forward_hooks(pick):
    fast = kt.compile(model := Net())
    plain = [fast(X) for _ in range(2)][1]
    with pick(fast, model).register_forward_hook(doubled):
        for _ in range(2):
            close(fast(X), 2 * plain, 1e-6)
    close(fast(X), plain, 1e-6)


def test_a_model_may_keep_its_own_list_of_hooks():
    model = Net()
    plain, model._deferred = model(X), []
    model._hooks = [model.register_forward_hook(doubled)]
    model.load_state_dict(model.state_dict())
    close(model(X), 2 * plain)


def test_hooks_that_a_replay_would_skip_run_eagerly():
    model, seen = Net(), []
    for register in model.register_forward_hook, model.layer.register_full_backward_hook:
        fast = kt.compile(model)
        fast(tracked(X))
        with register(lambda *_: seen.append(1)), pytest.warns(UserWarning, match="runs eagerly"):
            for _ in range(4):
                fast(tracked(X)).sum().backward()
    assert len(seen) == 8
    fast = kt.compile(clipped)
    with pytest.warns(UserWarning, match="a hook is put on a gradient"):
        for _ in range(3):
            close(kt.grad(fast)(X), kt.grad(clipped)(X))


def doubled(module, args, y):
    return 2 * y


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_hooks_of_its_own(duplicate):
    plain = (model := Net())(X)
    other, handle = duplicate((model, model.layer.register_forward_hook(doubled)))
    close(other(X), 2 * plain)
    handle.remove()
    close(other(X), plain)
    close(model(X), 2 * plain)
    assert list(other.state_dict()) == ["layer.weight", "layer.bias"]


def test_hooks_outlast_astype_and_show_in_explain():
    model = Net()
    model.layer.bias.register_hook(lambda g: 0 * g + 5)
    (loss := model.astype(float)(X).sum()).register_hook(lambda g: 123 * g)
    assert "123" in repr(kt.explain(loss))
    loss.backward()
    assert model.layer.bias.grad.tolist() == [5, 5]


def test_a_hook_dies_with_its_tape_and_then_costs_nothing():
    def hooked():
        h = tracked(X) * 2
        h.register_hook(lambda g: g * h)
        return weakref.ref(h)

    reference = hooked()
    gc.collect()
    assert reference() is None and type(EAGER.sums()) is dict


def test_bad_hooks():
    with pytest.raises(RuntimeError, match="not on the tape"):
        kt.array(X).register_hook(print)
    with pytest.raises(TypeError, match="register_forward_hook: needs a function"):
        Net().register_forward_hook(None)
    (x := tracked(X)).register_hook(lambda g: g[0])
    with pytest.raises(ValueError, match=r"returned shape \(4,\) for a gradient of shape \(3, 4\)"):
        x.sum().backward()
    assert x.grad is None
    (layer := nn.Tanh()).register_full_backward_hook(lambda m, into, out: into[0])
    with pytest.raises(TypeError, match=r"Tanh: a backward hook must return None or a tuple of \(an array \(3, 4\)\)"):
        layer(tracked(X)).sum().backward()


def test_switching_recording(torch):
    def program(library, track, log):
        top = kt if library is nn else torch
        switched = top.set_grad_enabled(False)(lambda: log(top.is_grad_enabled()))
        log(top.is_grad_enabled())
        switched()
        with top.no_grad():
            with top.enable_grad():
                log((track(X) * 2).requires_grad)
            log(top.is_grad_enabled(), top.enable_grad()(top.is_grad_enabled)())
        top.set_grad_enabled(False)
        with top.no_grad():
            top.set_grad_enabled(True)
        log(top.is_grad_enabled())
        with top.set_grad_enabled(True):
            log(top.is_grad_enabled())
        log(top.is_grad_enabled())
        top.set_grad_enabled(True)

    in_both(torch, program)


def test_switching_recording_under_compile():
    def block(x, on):
        with kt.set_grad_enabled(on):
            return x * 2

    def for_good(x):
        kt.set_grad_enabled(False)
        return x * 2

    fast, x = kt.compile(block), tracked(X)
    assert [fast(x, on).requires_grad for on in [True, False] * 2] == [True, False] * 2
    with kt.no_grad(), pytest.warns(UserWarning, match="recording is turned back on"):
        assert all(fast(x, True).requires_grad for _ in range(3))
    fast = kt.compile(for_good)
    with pytest.warns(UserWarning, match="outside a with statement"):
        for _ in range(3):
            with kt.enable_grad():
                fast(x)
                assert not kt.is_grad_enabled()
