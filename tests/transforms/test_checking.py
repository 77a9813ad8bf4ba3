import numpy as np
import pytest

import kaiten as kt
from tests.helpers import normal


class Square(kt.Function):
    def __init__(self, slope):
        self.slope = slope

    def forward(self, call, x):
        return x * x

    def backward(self, call, grad):
        return grad * self.slope(call.inputs[0])


def test_the_worst_element_is_named():
    with pytest.raises(AssertionError, match=r"order 1 is wrong at element \(2,\) of argument 0"):
        kt.gradcheck(Square(lambda x: x * [2, 2.001, 2.1]), [1.0, 2.0, 3.0])


def test_one_wrong_element_among_thousands_is_found():
    slopes = np.full(5000, 2.0)
    slopes[1234] = 3
    with pytest.raises(AssertionError):
        kt.gradcheck(Square(lambda x: x * slopes), 1 + normal(5000) ** 2)


def test_a_rule_that_is_wrong_only_at_second_order():
    frozen = Square(lambda x: 2 * (x.data if isinstance(x, kt.NdArray) else x))
    assert kt.gradcheck(frozen, [1.0, 2.0])
    with pytest.raises(AssertionError, match="order 2"):
        kt.gradcheck(frozen, [1.0, 2.0], order=2)


def test_a_nan_is_no_pass():
    with pytest.raises(AssertionError, match="nan"):
        kt.gradcheck(Square(lambda x: x * np.nan), [1.0])


@pytest.mark.parametrize(
    ("f", "x"), [(np.sin, np.float32([1])), (lambda x: x.astype(np.float32), [1.0]), (np.sin, [1])]
)
def test_anything_but_double_precision_is_refused(f, x):
    with pytest.raises(TypeError, match="astype"):
        kt.gradcheck(f, x)


def test_containers_and_integer_arguments():
    assert kt.gradcheck(lambda p, i: p["a"][i] * p["b"], {"a": normal(3), "b": 2.0}, np.array([0, 0, 2]), order=2)
