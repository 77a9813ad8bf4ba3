import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from kaiten import nn
from tests.helpers import close, normal, tracked


def test_the_op_that_made_it_is_named_forward():
    x = tracked([-1, 2])
    with (
        pytest.raises(
            FloatingPointError,
            match=r"(?s)log made nan in the forward pass, at element \(0,\).*test_debugging.*np.log\(x\) \* 2",
        ),
        kt.debug(),
    ):
        (np.log(x) * 2) ** 2


@pytest.mark.parametrize("create_graph", [False, True])
def test_the_op_that_made_it_is_named_backward(create_graph):
    x = tracked([2, 0])
    with kt.debug():
        y = np.sqrt(x * x).sum()
        with pytest.raises(
            FloatingPointError, match=r"(?s)sqrt made inf in the backward pass, at element \(1,\).*y = np.sqrt"
        ):
            kt.gradients(y, [x], None, True) if create_graph else y.backward()


def test_what_came_in_with_the_data_is_not_blamed_on_an_op():
    x = tracked([1, 1])
    with kt.debug():
        np.nansum(x * [np.nan, 2]).backward()
        with pytest.raises(FloatingPointError, match=r"exp made inf .*\(1,\)"):
            np.exp(x * [np.inf, 1000])
    close(x.grad, [0, 2])


def test_a_healthy_model_with_masks_passes():
    layer = nn.TransformerEncoderLayer(4, 2, 8)
    with kt.debug():
        y = layer(normal(5, 2, 4), np.tri(5) == 0, is_causal=True)
        F.kl_div(F.log_softmax(y), np.broadcast_to([1.0, 0, 0, 0], y.shape)).backward()
    assert np.isfinite(layer.linear1.weight.grad).all()


@pytest.mark.parametrize("which", [0, 1])
def test_a_change_to_any_one_saved_element_is_noticed(which):
    w, k = tracked(normal(50_000)), normal(50_000)
    with kt.debug():
        y = (w * w * k).sum()
    [w.data, k][which][12_345] += 1
    with pytest.raises(RuntimeError, match="changed in place"):
        y.backward()


@pytest.mark.parametrize(
    "f", [lambda x: x * 40000 + x * 40000, lambda x: x * np.full(4, 30000, np.float16), lambda x: x * np.array([1e100])]
)
def test_an_overflow_between_the_rules_is_caught(f):
    with pytest.raises(FloatingPointError, match=r"input of multiply became inf.*added up in float16"), kt.debug():
        f(tracked([1e-4], np.float16)).sum().backward()


def test_a_nan_in_the_data_is_called_that_and_a_layer_is_named():
    model = nn.Sequential(nn.Linear(2, 2))
    with pytest.raises(FloatingPointError, match="look at the data"), kt.debug():
        F.cross_entropy(model(np.array([[1, np.nan]])), [0]).backward()
    model[0].weight.data[...] = 1
    with pytest.raises(FloatingPointError, match=r"linear made inf.*in 0: Linear"), kt.debug():
        model(np.float32([[3e38, 3e38]]))


def test_a_step_that_overflows_is_caught():
    p = tracked([1], np.float32)
    p.grad = [1e30]
    with pytest.raises(FloatingPointError, match=r"SGD\.step made -inf"), kt.debug():
        kt.optimizers.SGD([p], lr=1e30).step()


def test_a_nan_that_was_in_grad_already_is_not_blamed_on_this_pass():
    x = kt.array([1.0, 1.0], requires_grad=True)
    x.grad = np.array([np.nan, 1.0])
    with kt.debug():
        (x * 2).sum().backward()
    np.testing.assert_array_equal(x.grad, [np.nan, 3])
