import dataclasses
import itertools

import numpy as np
import pytest

import kaiten as kt
from kaiten import nn
from kaiten.core.interpreter import EAGER, mode
from kaiten.notebook import profiling
from tests.helpers import close, normal, tracked


def test_memory_is_counted_by_op_and_by_layer_and_adds_up():
    model = nn.Sequential(nn.Linear(4, 3), nn.Tanh(), nn.Linear(3, 2), nn.Flatten(0))
    optimizer, x = kt.optimizers.SGD(model.parameters()), np.float32(normal(10, 4))
    with kt.profile() as measured:
        model(x).sum().backward()
        optimizer.step()
    sizes = {name: dataclasses.astuple(cost)[3:] for name, cost in measured.by_layer.items()}
    assert sizes["0: Linear"] == (4 * 30, 4 * 40, 4 * 15)  # its result, its input, and its parameters' gradients
    assert sizes["1: Tanh"] == (4 * 30, 4 * 30, 4 * 30)
    assert sizes["2: Linear"] == (4 * 20, 0, 4 * (30 + 8))  # Tanh has kept its input already
    assert sizes["3: Flatten"][0] == 0
    assert {name: cost.calls for name, cost in measured.by_op.items()} == {
        "linear": 2, "tanh": 1, "reshape": 1, "sum": 1, "SGD.step": 1,
    }  # fmt: skip
    totals = [np.sum([*map(dataclasses.astuple, by.values())], 0) for by in (measured.by_op, measured.by_layer)]
    close(*totals)
    assert "2: Linear" in str(measured) and measured._repr_html_().count("<table") == 2


def test_time_goes_to_the_op_and_the_direction_that_spent_it(monkeypatch):
    now = [0]
    monkeypatch.setattr(profiling, "perf_counter", lambda: now[0])

    class Slow(kt.Function):
        def forward(self, call, x):
            now[0] += 2
            return x

        def backward(self, call, grad):
            now[0] += 5
            return np.sin(grad)

    with kt.profile() as measured:
        kt.gradients(Slow()(x := tracked(1.0)), [x], create_graph=True)
        now[0] += 3
    slow = measured.by_op["Slow"]
    assert (slow.forward_seconds, slow.backward_seconds, measured.seconds) == (2, 5, 10)
    assert "sin" not in measured.by_op and "70%" in str(measured) and "Layer" not in str(measured)


def test_it_changes_no_result_and_ends_with_an_error():
    f = kt.compile(lambda x: np.linalg.eigh(x @ x.T)[0].sum())
    with pytest.raises(ZeroDivisionError), kt.profile() as measured:
        close(kt.vmap(kt.grad(f))(x := normal(3, 2, 2)), 2 * x)
        raise ZeroDivisionError
    assert mode.get() is EAGER and measured.by_op["eigh"].calls == 1


def test_a_long_table_is_cut_down():
    model = nn.Sequential(*itertools.starmap(nn.Linear, [(1, 1)] * 40))
    with kt.profile() as measured:
        model(np.ones((1, 1)))
    assert "(10 others)" in str(measured)


def test_a_misspelled_row_is_not_made_up():
    with kt.profile() as measured:
        np.tanh(tracked(1.0))
    with pytest.raises(KeyError):
        measured.by_op["tahn"]
