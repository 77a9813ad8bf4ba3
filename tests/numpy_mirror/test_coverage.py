"""No function of NumPy's is forgotten."""

import numpy as np
import pytest

import kaiten as kt
from docs.list_numpy_functions import REFUSED, functions, kinds

CHECKED_UP_TO = "2.6.0.dev0"
WITH_NO_RULE = " ".join(REFUSED.values()).split()


def test_each_function_is_supported_constant_or_refused_for_a_reason():
    names = [*WITH_NO_RULE, *[name for names in kinds().values() for name in names]]
    assert len(names) == len(set(names))
    unlisted = sorted(functions().keys() - names - {"in1d", "trapz"})  # which NumPy dropped in 2.4
    if unlisted and np.lib.NumpyVersion(np.__version__) >= CHECKED_UP_TO:
        pytest.xfail(f"new in this NumPy, and so refused: {unlisted}")
    assert unlisted == []


@pytest.mark.parametrize("name", ["bitwise_and", "gcd", "ix_", "require", "lib.stride_tricks.as_strided"])
def test_a_function_with_no_rule_does_not_drop_a_gradient(name):
    x = kt.array([1.0, 2.0], requires_grad=True)
    with pytest.raises(TypeError, match=r"no derivative|drop the gradient"):
        functions()[name](*[x] * getattr(functions()[name], "nin", 1))
