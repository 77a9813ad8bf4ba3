"""Conversions that would be silently wrong."""

import contextlib
import math
import sys

import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from kaiten import nn

ONES = np.ones(2)


def logging(log, scale=1):
    def f(x):
        log.append(np.sum(x) * scale)  # which the result does not use
        log.append(np.sum(x * x * scale))
        return log[-1]

    return f


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: kt.grad(f)(ONES),
        lambda f: kt.value_and_grad(f)(ONES),
        lambda f: kt.jacobian(f)(ONES),
        lambda f: kt.hessian(f)(ONES),
        lambda f: kt.hvp(f, ONES, ONES),
        lambda f: kt.jvp(f, (ONES,), (ONES,)),
        lambda f: kt.vjp(f, ONES),
    ],
)
def test_a_logged_value_converts_once_the_transform_has_ended(transform):
    transform(logging(log := []))
    assert float(log[0]) == float(log[1]) == float(sum(log) / 2) == np.mean(log) == 2


def test_a_logged_value_does_not_convert_while_its_gradient_is_wanted():
    def refused(x):
        with pytest.raises(TypeError, match="drop the gradient"):
            float(x)
        return x

    log = []
    kt.grad(logging(log, kt.array(1.0, requires_grad=True)))(ONES)
    refused(log[-1])
    kt.grad(lambda x: kt.grad(logging(log))(x).sum() + refused(log[-1]))(ONES)
    kt.grad(refused)(log[-1])  # left over from one run, and the argument of another
    _, pullback = kt.vjp(logging(log), ONES)
    refused(log[-1])
    del pullback
    assert math.sqrt(log[-1]) == 2**0.5


@pytest.mark.skipif(sys.gettrace() is not None, reason="a debugger or a coverage tool is left alone")
@pytest.mark.parametrize("dtype", [np.float32, float, complex])
@pytest.mark.parametrize("key", [0, slice(None), [0], ...])
def test_assigning_into_a_plain_array_ends_in_advice(key, dtype):
    with pytest.raises((TypeError, ValueError), match="zeros_like"):
        np.zeros(2, dtype)[key] = kt.array(1.0, requires_grad=True)
    assert sys.gettrace() is None


@pytest.mark.parametrize("mode", [contextlib.nullcontext, kt.no_grad])
@pytest.mark.parametrize("length", [1, 5])  # with one step, the two results have the same shape
@pytest.mark.parametrize(
    "layer",
    [
        nn.Linear(3, 1),
        nn.LayerNorm(3),
        nn.ReLU(),
        nn.Tanh(),
        nn.Flatten(),
        nn.Dropout(),
        nn.Dropout().eval(),
        nn.GRU(3, 3),
        F.softmax,
        F.gelu,
        lambda y: F.mse_loss(y, y),
    ],
)
def test_a_tuple_of_results_is_refused(layer, length, mode):
    with mode():
        results = nn.GRU(4, 3)(np.ones((length, 5, 4), np.float32))
        with pytest.raises(TypeError, match="tuple"):
            layer(results)


def test_other_tuples_are_still_stacked():
    a = kt.array([1.0, 2.0], requires_grad=True)
    for stacked in (
        kt.array((a, a)),
        kt.asarray((a, a)),
        np.stack((a, a)),
        np.where(True, (a, a), a),
        nn.Parameter((a, a)),
    ):
        assert stacked.tolist() == [[1, 2], [1, 2]]
    assert (a * (a, a)).shape == F.relu([a, a]).shape == (2, 2)
    assert F.relu((-1.0, 2.0)).tolist() == F.relu((-a[0], a[1])).tolist() == [0, 2]
