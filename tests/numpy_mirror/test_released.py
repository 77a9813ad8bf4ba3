"""Functions that were released with no rule still give plain results where no gradient is at stake."""

import json

import numpy as np
import pytest

import kaiten as kt
from kaiten.support.trees import leaves
from tests.helpers import close, tracked

DATA = np.array([3.0, 1.0, 3.0, 2.0])
CALLS = [
    np.unique, np.histogram, np.nanmedian, np.frexp, np.emath.sqrt, np.logaddexp.reduce,
    lambda x: np.polyfit([0, 1, 2, 3], x, 1), lambda x: np.bincount([0, 1, 1, 0], x),
]  # fmt: skip


@pytest.mark.parametrize("f", CALLS)
def test_plain_unless_tracked_or_transformed(f):
    with kt.no_grad():
        results = f(kt.array(DATA)), f(tracked(DATA))
    for result in (f(kt.array(DATA)), *results):
        for got, wanted in zip(leaves(result), leaves(f(DATA)), strict=True):
            assert type(got) is type(wanted)
            close(got, wanted)
    assert any(getattr(y, "requires_grad", False) for y in leaves(f(tracked(DATA))))


def test_programs_that_count_on_it():
    x = kt.array(DATA)
    assert set(np.unique(x)) == {1, 2, 3}
    assert json.dumps(np.nanmedian(x)) == "2.5"
    assert isinstance(np.median(x), kt.NdArray)
    assert isinstance(x.__array_namespace__().unique_values(x), kt.NdArray)
    close(kt.vmap(np.nanmedian)(np.stack([DATA, 2 * DATA])), [2.5, 5])
