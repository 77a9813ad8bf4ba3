"""`kt.vmap` gives what a loop would, or says why it cannot."""

import collections
import dataclasses
import itertools
import pickle
import threading

import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from kaiten import nn
from tests.helpers import close, normal, tracked


def loop(f, *xs):
    return np.stack([kt.asarray(f(*map(kt.array, each))).data for each in zip(*xs)])


def check(f, *xs):
    """Values, gradients taken inside and gradients taken outside, eagerly and compiled."""
    close(kt.vmap(f)(*xs), loop(f, *xs))
    compiled = kt.compile(kt.vmap(f))
    for others in xs, [x[::-1].copy() for x in xs], xs:
        close(compiled(*others), loop(f, *others))

    def loss(*xs):
        return np.sin(y := f(*xs) * 1.0).ravel() @ np.arange(y.size)

    expected = loop(kt.grad(loss), *xs)
    close(kt.vmap(kt.grad(loss))(*xs), expected)
    kt.vmap(loss)(x := tracked(xs[0]), *xs[1:]).sum().backward()
    close(x.grad, expected)


def test_axes_and_containers():
    x, w = normal(2, 3, 4), normal(4, seed=1)
    f = kt.vmap(lambda d: {"y": d["x"] @ d["w"], "w": d["w"] * 2}, ({"x": 1, "w": None},), {"y": -1, "w": None})
    result = f({"x": x, "w": w})
    close(result["y"], x @ w)
    close(result["w"], 2 * w)
    assert type(result["y"]) is np.ndarray
    close(kt.vmap(lambda a, *, b: a * b)(x, b=x), x * x)
    close(kt.vmap(lambda a: 1.5)(x), [1.5, 1.5])
    assert kt.vmap(np.sum)(np.zeros((0, 3))).shape == (0,)
    assert not np.shares_memory(kt.vmap(lambda a: a)(x), x)


def test_nested():
    a, b = normal(3, 2), normal(4, 2, seed=1)
    close(kt.vmap(lambda p: kt.vmap(lambda q: np.where(p > q, p, q).sum())(b))(a), np.maximum(a[:, None], b).sum(2))


KEYS = """i; i[0]; i[0], i[1]; slice(None), i; ..., i[1]; i, slice(1, None), i; 1, slice(None), i; None, i[:, None], i;
    slice(None), i, 0; slice(None), None, i, [0, 1]; np.array([True, False, True]), i[0]; i - 3"""


@pytest.mark.parametrize("key", [key.strip() for key in KEYS.split(";")])
def test_mapped_indices(key):
    x, indices, values = normal(4, 3, 3, 3), np.array([[0, 2], [1, 1], [2, 0], [0, 0]]), normal(4, seed=2)
    pick = eval(f"lambda i: ({key})", {"np": np})

    def assigning(x, i, v):
        y = x * 2
        y[pick(i)] = v * x[pick(i)]
        return y

    def adding(x, i, v):
        np.add.at(y := x * 2, pick(i), v * x[0, 0, 0])
        return y

    close(kt.vmap(lambda i: kt.array(x[0])[pick(i)])(indices), np.stack([x[0][pick(i)] for i in indices]))
    for f in lambda x, i, _: x[pick(i)], assigning, adding:
        check(f, x, indices, values)


def masked(x):
    y = x * 1
    y[y < 0] = 0
    y[:, x[0] > 0] = 2.0
    return y


def filled(x):
    y = np.zeros_like(x, shape=(5,))
    y[0] = x[0, 0]
    for i in range(1, 5):
        y[i] = (last := y[i - 1]) * np.sin(x[1, 1]) + 1
    y[0], y[3] = 7, 9
    return y * last


def through_views(x):
    y = np.exp(x)
    row, before = y[0], y * y
    y.T[1] *= x[:, 0]
    row += 1
    return y + row + before


@pytest.mark.parametrize(
    "f",
    [
        masked,
        filled,
        through_views,
        lambda x: x[x.sum(1).argmax()],
        lambda x: np.sort(x, 0) * np.argsort(x),
        lambda x: F.cross_entropy(x, np.where(x[:, 0] > 0, x.argmax(1), -100), reduction="sum"),
        lambda x: F.embedding((x > 0).sum(0), x.T),
        lambda x: np.where(x > 0, np.sqrt(np.where(x > 0, x, 1)), 0),
        lambda x: np.convolve(x[0], x[1]),
        lambda x: np.interp(x[0], np.arange(-3.0, 3), x.ravel()),
    ],
)
@pytest.mark.filterwarnings("ignore:compile")
def test_programs(f):
    check(f, normal(4, 2, 3))


def test_an_unused_nan_reaches_no_examples_gradient():
    with np.errstate(invalid="ignore"):
        close(kt.vmap(kt.grad(lambda x: np.where(x > 0, np.sqrt(x), 0)))(np.array([4.0, -1.0])), [0.25, 0])


class Clip(kt.Function):
    """It branches, and uses its stack."""

    def forward(self, call, x):
        call.stack.append(is_large := bool(np.abs(x).max() > 1))
        return x**2 if is_large else x**3

    def backward(self, call, grad):
        (x,) = call.inputs
        return grad * (2 * x if call.stack.pop() else 3 * x**2)


@pytest.mark.filterwarnings("ignore:compile")
def test_a_users_function_runs_in_a_loop():
    x = np.array([[0.5, 0.2], [2.0, 0.1], [0.3, -0.4]])
    check(Clip(), x)
    close(kt.vmap(kt.hessian(lambda x: Clip()(x).sum()))(x), [np.diag(d) for d in ([3, 1.2], [2, 2], [1.8, -2.4])])
    close(kt.vmap(kt.vmap(kt.grad(Clip())))(x), np.where(abs(x) > 1, 2 * x, 3 * x**2))


def test_per_sample_gradients_and_an_ensemble():
    kt.seed(0)
    model = nn.Sequential(
        nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8, 3)
    )
    model.eval()
    x, labels = normal(5, 1, 6, 6, dtype=np.float32), np.array([0, 1, 2, 1, 0])
    weights = {name: p.data for name, p in model.named_parameters()}

    def loss(weights, x, label):
        return F.cross_entropy(kt.functional_call(model, weights, (x[None],)), label[None])

    grads = kt.vmap(kt.grad(loss), (None, 0, 0))(weights, x, labels)
    for i in range(5):
        model.zero_grad()
        F.cross_entropy(model(x[i : i + 1]), labels[i : i + 1]).backward()
        for name, p in model.named_parameters():
            close(grads[name][i], p.grad, 1e-5)
    members = [{name: a * k for name, a in weights.items()} for k in (1, 2)]
    stacked = {name: np.stack([member[name] for member in members]) for name in weights}
    predict = lambda weights: kt.functional_call(model, weights, (x,))  # noqa: E731
    close(kt.vmap(predict)(stacked), np.stack([predict(member).data for member in members]), 1e-5)


RANDOM = [
    lambda x: F.dropout(x),
    lambda x: F.stochastic_pool2d(x, 2),
    lambda x: F.fractional_max_pool2d(x, 1.5),
    lambda x: F.fractional_avg_pool2d(x, 1.5),
]


@pytest.mark.parametrize("f", RANDOM)
def test_randomness(f):
    kt.seed(0)
    x = np.broadcast_to(1 + abs(normal(1, 1, 10, 10)), (6, 1, 1, 10, 10))
    with pytest.raises(ValueError, match=r"(?s)random numbers.*test_vmap.py.*randomness="):
        kt.vmap(f)(x)
    for randomness, count in ("same", 1), ("different", 6):
        values, grads = kt.vmap(kt.value_and_grad(lambda x: f(x).sum()), randomness=randomness)(x)
        assert len({g.tobytes() for g in grads}) == count
        close(values, (grads * x).sum((1, 2, 3, 4)))  # each is linear, given its draws


def writes_outside(x):
    y = kt.array(np.zeros(3))
    y[0] = x[0]


def writes_to_plain(x):
    np.zeros(3)[0] = x[0]


@pytest.mark.parametrize(
    "f, cause",
    [
        (lambda x: x if x[0] > 0 else -x, "branch.*np.where"),
        (lambda x: x[x > 0], "shape.*np.where"),
        (lambda x: np.unique(x), "shape"),
        (lambda x: x[0].item(), r"item\(\).*Keep it an NdArray"),
        (lambda x: np.arange(3.0)[x.argmax()], "kt.array"),
        (writes_outside, "written into.*np.zeros_like"),
        (writes_to_plain, "np.zeros_like"),
        (lambda x: nn.BatchNorm1d(1)(x[:, None]), "running statistics.*eval"),
    ],
)
def test_what_cannot_be_mapped_names_the_line_and_the_way_out(f, cause):
    with pytest.raises(ValueError, match=f"(?s){cause}") as caught:
        kt.vmap(f)(np.abs(normal(2, 3)).astype(np.float32))
    assert "test_vmap.py, line" in str(caught.value)


def test_a_refused_update_leaves_the_statistics_alone():
    layer = nn.BatchNorm1d(2)
    before = layer.state_dict()
    with pytest.raises(TypeError, match="running statistics"):
        kt.vmap(layer)(normal(3, 4, 2, dtype=np.float32))
    np.testing.assert_equal(layer.state_dict(), before)


def test_a_mapped_value_cannot_be_used_outside():
    kept, errors = [], []
    kt.vmap(lambda x: kept.append(x) or x)(normal(2, 3))
    with pytest.raises(TypeError, match="after its vmap"):
        kept[0] * 2

    def in_a_thread(x):
        def run():
            with pytest.raises(TypeError, match="another thread") as caught:
                x * 2
            errors.append(caught)

        (thread := threading.Thread(target=run)).start()
        thread.join()
        return x

    kt.vmap(in_a_thread)(normal(2, 3))
    assert errors


@pytest.mark.parametrize(
    "args, options, cause",
    [
        ((np.ones(2), np.ones(3)), {}, "one length"),
        ((np.ones(2), 1.0), {}, "no axis to map"),
        ((np.ones(2), np.ones(2)), {"in_axes": (0,)}, "in_axes"),
        ((np.ones(2), np.ones(2)), {"in_axes": 1}, "axis"),
        ((np.ones(2), np.ones(2)), {"out_axes": None}, "out_axes is None"),
    ],
)
def test_bad_axes(args, options, cause):
    with pytest.raises(ValueError, match=cause):
        kt.vmap(np.add, **options)(*args)


def cubes(x):
    return (x**3).sum()


@pytest.mark.parametrize("transform", [kt.vmap, kt.grad, kt.jacobian, kt.hessian, kt.value_and_grad, kt.compile])
def test_a_transformed_function_can_be_pickled(transform):
    f, x = kt.vmap(transform(cubes)), normal(2, 3)
    np.testing.assert_equal(pickle.loads(pickle.dumps(f))(x), f(x))


@dataclasses.dataclass(frozen=True)
class Line:
    slope: np.ndarray
    offset: float
    name: str = "line"


Pair = collections.namedtuple("Pair", "a b")


def test_dataclasses_and_named_tuples():
    def f(line, pair):
        return (line.slope * pair.a + line.offset * pair.b).sum()

    line, pair = kt.vmap(kt.grad(f, (0, 1)), (None, 0))(Line(np.ones(2), 3.0), Pair(np.eye(2), np.array([5.0, 7.0])))
    assert type(line) is Line and type(pair) is Pair and line.name == "line"
    close(line.slope, np.eye(2))
    close(line.offset, [10, 14])
    close(pair.b, [6, 6])


def over_two(f):
    return lambda x: kt.vmap(f)(np.stack([x, 0.5 * x]))[0]


# Each takes a function of a number to its derivative, or leaves it as it is.
STEPS = {
    "vmap": (0, over_two),
    "compile": (0, kt.compile),
    "recompute": (0, lambda f: lambda x: kt.recompute(f, x)),
    "grad": (1, kt.grad),
    "jvp": (1, lambda f: lambda x: kt.jvp(f, (x,), (1.0,))[1]),
    "rows": (
        1,
        lambda f: lambda x: kt.jacobian(lambda v: f(v[0]) * v, mode="reverse")(np.stack([x] + [1.0] * 5))[1, 0],
    ),
    "columns": (1, lambda f: lambda x: kt.jacobian(lambda v: f(v[0]), mode="forward")(np.stack([x] + [1.0] * 5))[0]),
}


@pytest.mark.filterwarnings("ignore:compile")
@pytest.mark.parametrize("names", [*itertools.product(STEPS, repeat=3)], ids="-".join)
def test_any_three_nest(names):
    def f(x):
        return np.exp(2 * x) + np.where(x > 0, x, 0.0) ** 4

    for name in names:
        f = STEPS[name][1](f)
    order = sum(STEPS[name][0] for name in names)
    for x in 0.3, -0.4, 0.7:
        close(f(np.array(x)), 2**order * np.exp(2 * x) + (x > 0) * [1, 4, 12, 24][order] * x ** (4 - order))
