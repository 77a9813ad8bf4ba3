"""A compiled function and its eager twin, while the Python around them changes."""

import argparse
import collections
import dataclasses

import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from kaiten import nn
from tests.helpers import close, normal, tracked


@dataclasses.dataclass(slots=True)
class Slotted:
    k: float


class Indirect:
    def __init__(self, k):
        self.k = k

    @property
    def gain(self):
        return self.k

    def __getitem__(self, _):
        return self.k


@pytest.mark.parametrize(
    "make, read",
    [
        (Slotted, lambda o: o.k),
        (Indirect, lambda o: o.gain),
        (Indirect, lambda o: o[0]),
        (Slotted, lambda o: getattr(o, "k", 0)),
        (lambda k: argparse.Namespace(k=k), lambda o: o.k),
    ],
)
def test_an_attribute_is_watched_however_it_is_read(make, read):
    holder = make(1.0)
    fast = kt.compile(lambda x: x * read(holder))
    for k in 1.0, 1.0, 2.0, 2.0, 3.0:
        holder.k = k
        assert fast(np.ones(1)).item() == k


def test_a_wrapped_plain_array_and_a_returned_one():
    w = kt.asarray(np.ones(2))
    fast = kt.compile(lambda x: (x * w * 2, np.arange(2.0)))
    for k in 1, 1, 5, 5:
        w[...] = k
        y, steps = fast(np.ones(2))
        close(y, [2 * k] * 2)
        close(steps, [0, 1])
        steps *= 10


class Stateful(nn.Module):
    def __init__(self, how):
        self.how, self.count, self.rng = how, 0, np.random.default_rng(0)

    def forward(self, x, cache):
        return self.how(self, x, cache)


def counting(self, x, _):
    self.count += 1
    return x * self.count


def storing(self, x, _):
    y = x + getattr(self, "last", 0)
    self.last = x * 2
    return y


def appending(_, x, cache):
    cache["all"].append(x * 2)
    return sum(cache["all"])


def catching(_, x, cache):
    try:
        return np.linalg.cholesky(x)
    except np.linalg.LinAlgError:
        return x * 0


@pytest.mark.parametrize(
    "how, cause",
    [
        (counting, "changes a variable"),
        (storing, "stores an array"),
        (appending, "changes a list"),
        (catching, "LinAlgError is caught"),
        (lambda self, x, _: F.dropout(x, rng=self.rng) + self.rng.normal(), "random generator"),
    ],
)
def test_state_that_a_replay_would_miss(how, cause):
    fast, eager, caches = kt.compile(Stateful(how)), Stateful(how), [{"all": []}, {"all": []}]
    with pytest.warns(UserWarning, match=cause):
        for k in -1.0, 4.0, 9.0, 16.0:
            close(fast(np.full((1, 1), k), caches[0]), eager(np.full((1, 1), k), caches[1]))


def test_an_iterator_and_a_defaultdict():
    numbers = iter(range(9))
    with pytest.warns(UserWarning, match="iterator"):
        fast = kt.compile(lambda x: x * next(numbers))
        assert [fast(np.ones(1)).item() for _ in range(3)] == [0, 1, 2]
    with pytest.warns(UserWarning, match="defaultdict"):
        assert kt.compile(lambda table: table["new"])(collections.defaultdict(int)) == 0


def test_a_first_call_that_sets_things_up():
    state = {"first": True}

    def f(x):
        gain, state["first"] = 0 if state["first"] else 2, False
        return x * gain

    fast = kt.compile(f)
    assert [fast(np.ones(1)).item() for _ in range(4)] == [0, 2, 2, 2]


def test_several_results_stay_apart():
    x, used, unused = map(tracked, normal(3, 4))

    @kt.compile
    def f(x):
        hidden = np.tanh(x * used + 1)
        return hidden, (hidden * hidden * 2).sum(), np.tanh(x * unused + 1)

    for _ in range(3):
        hidden, loss, _ = f(x)
        close(kt.gradients(loss, [hidden])[0], 4 * hidden.data)
        loss.backward()
        assert unused.grad is None


def test_a_write_is_seen_through_another_argument():
    def f(a, b):
        a += 1
        return a * b

    x = np.arange(3.0)
    with pytest.warns(UserWarning, match="written to"):
        close(kt.compile(f)(x, x[::-1]), [3, 4, 3])
    close(x, [1, 2, 3])
