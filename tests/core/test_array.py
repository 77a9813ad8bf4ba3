import copy
import math
import pickle
import re

import numpy as np
import pytest
from matplotlib.figure import Figure

import kaiten as kt
from kaiten import nn
from tests.helpers import close, gradient, normal, tracked


def test_array_copies_and_asarray_does_not():
    data = np.arange(3.0)
    assert not np.shares_memory(kt.array(data).data, data)
    assert kt.asarray(data).data is data
    assert [kt.array(v).dtype for v in ([1], [1.0], True, np.float32(1))] == [np.int64, np.float64, bool, np.float32]


def test_nested_lists_stay_on_the_tape():
    close(gradient(lambda x: x * kt.array([x[1], x[0]]), [2, 3]), [6, 4])
    close(gradient(lambda x: kt.array([[x[0], 1], (2.0, x[0] * x[1])]), [2, 3]), [4, 2])
    close(gradient(lambda x: x * [x[1], 1.0], [2, 3]), [3, 3])


@pytest.mark.parametrize("data", ["text", [None], {"a": 1}, np.ma.array([1.0], mask=[True])])
def test_only_numbers_are_held(data):
    with pytest.raises(TypeError, match=r"numbers|mask"):
        kt.array(data)


def test_integers_have_no_gradient():
    with pytest.raises(TypeError, match="dtype=float"):
        kt.array([1, 2], requires_grad=True)
    assert not tracked([1.5]).astype(int).requires_grad
    close(kt.grad(lambda x: (x * 0.5).sum())(np.array([1, 2])), [0.5, 0.5])


def assign_element(x):
    np.zeros(2)[0] = x[0]


def assign_slice(x):
    np.zeros(2)[:] = x


def add_in_place(x):
    plain = np.zeros(2)
    plain += x


@pytest.mark.parametrize(
    "escape",
    [
        np.asarray,
        lambda x: np.array([x[0], x[1]]),
        lambda x: float(x[0]),
        lambda x: complex(x[0]),
        lambda x: math.exp(x[0]),
        lambda x: np.float64(x[0]),
        lambda x: np.ones(2).dot(x),
        lambda x: np.sum([x[0], x[1]]),
        lambda x: np.ma.array([1.0, 2.0]) * x,
        assign_element,
        assign_slice,
        add_in_place,
    ],
)
def test_no_value_leaves_the_tape_unnoticed(escape):
    x = tracked([2, 3])
    with pytest.raises((TypeError, ValueError)) as caught:
        escape(x)
    assert re.search(r"kt\.array|MaskedArray has no derivative", str(caught.value.__cause__ or caught.value))
    with kt.no_grad():
        escape(x)
    escape(x.detach())


def test_a_released_result_converts_freely():
    loss = (tracked([2, 3]) ** 2).sum()
    assert (loss.item(), f"{loss:.1f}", str(loss), int(loss), bool(loss)) == (13, "13.0", "13.0", 13, True)
    loss.backward()
    assert float(loss) == np.asarray(loss) == 13


def test_matplotlib_draws_tracked_arrays():
    x, ax = tracked(normal(4, 4)), Figure().subplots()
    (line,) = ax.plot(x[0], x[1])
    ax.scatter(x[0], x[1], c=x[2])
    ax.hist(x[0])
    ax.contourf(x)
    ax.plot([x[0, 0], x[0, 1]])
    close(ax.imshow(x).get_array(), x)
    close(line.get_ydata(), x.data[1])
    ax.figure.draw_without_rendering()


def test_repr():
    x = tracked([[1, 2], [3, 4]], np.float32)
    assert repr(x) == "NdArray([[1., 2.],\n         [3., 4.]], dtype=float32, requires_grad=True)"
    assert repr(x.sum()) == "NdArray(10., dtype=float32, op=sum)"


def test_grad_is_checked_when_assigned():
    x = tracked([1, 2], np.float32)
    x.grad = [3, 4]
    assert x.grad.dtype == np.float32
    with pytest.raises(ValueError, match=r"\(2,\).*\(3,\)"):
        x.grad = np.ones(3)


def test_freezing_and_detaching():
    a, b = tracked(2), tracked(3)
    b.requires_grad = False
    (a * b * a.detach()).backward()
    assert (a.grad, b.grad) == (6, None)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_independent(duplicate):
    model = nn.Linear(2, 2)
    model.last = model(normal(3, 2))
    twin = duplicate(model)
    assert type(twin.weight) is nn.Parameter
    for name in ("weight", "last"):
        close(getattr(twin, name), getattr(model, name))
        assert not np.shares_memory(getattr(twin, name).data, getattr(model, name).data)
    twin(normal(3, 2)).sum().backward()
    assert twin.weight.grad is not None
    assert model.weight.grad is None


def test_copying_inside_a_function_keeps_the_gradient():
    assert kt.grad(lambda x: copy.deepcopy({"x": x})["x"] * copy.copy(x))(3.0) == 6
