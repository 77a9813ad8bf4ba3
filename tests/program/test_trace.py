import weakref

import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from kaiten import nn
from kaiten.core.access import unwrap
from kaiten.support import trees
from tests.functions.test_ops import evaluate, every_row
from tests.helpers import close, normal, tracked


def other_numbers(a):
    """As valid an input as `a`, with its signs and its order changed where the op allows."""
    is_special = (a.real > 0).all() or (a.ndim > 1 and a.shape[-1] == a.shape[-2])
    return a * 0.9 if is_special else -np.flip(a) * 0.9


def results_and_gradients(f, arrays):
    kt.seed(1)
    xs = [tracked(a) for a in arrays]
    ys = [kt.asarray(y) for y in trees.leaves(f(*xs))]
    loss = sum(np.sin(y.real).sum() for y in ys if y.requires_grad)
    return ys + kt.gradients(loss, xs)


@every_row
def test_a_program_follows_other_numbers_or_says_that_it_cannot(row):
    def f(*xs):
        return evaluate(row.expression, *xs)

    program = kt.trace(f, *map(tracked, row.inputs))
    others = [other_numbers(a) for a in row.inputs]
    with np.errstate(all="ignore"):
        expected = results_and_gradients(f, others)
        try:
            got = results_and_gradients(program, others)
        except ValueError as error:
            assert "depends on the data" in str(error) or "cannot be run" in str(error)
            assert "F." not in row.expression
            return
    for a, b in zip(got, expected, strict=True):
        close(a, b)


def through_a_view(x):
    y = x * 2
    row, columns = y[0], y.T
    y[0, 1] = x[1, 1]
    columns[2] += row[:2]
    y.reshape(-1)[3] *= row[1]
    return y, row, columns


def filling(x):
    y = np.zeros_like(x)
    for i in range(2):
        y[i] = y[i - 1] + np.sin(x[i])
    y[y < 0] = 0
    z = kt.array(np.zeros(3))
    z += y[1]
    return z


def two_names(x):
    y = x + 1
    z = y.copy()
    y *= 3
    z[...] = y
    y += 1
    return y, z


def paused(x):
    with kt.no_grad():
        scale = abs(x).max()
    return x / scale + x.detach() * x


@pytest.mark.parametrize(
    "f",
    [
        through_a_view,
        filling,
        two_names,
        paused,
        lambda x: x[np.arange(2), x.argmax(1)] * ((x > 0) & ~(x > 1)).sum(),
        lambda x: F.dropout(x) + F.dropout(x),
        lambda x: np.sqrt(abs(x)) ** 2 + kt.array([x[1], x[0]]),
        lambda x: x * np.isfinite(x).all() + np.logspace(0, 1, 3),
    ],
)
def test_writes_masks_and_draws_are_replayed(f):
    program = kt.trace(f, tracked(normal(2, 3)))
    for seed in range(1, 4):
        x = [normal(2, 3, seed=seed)]
        for got, expected in zip(results_and_gradients(program, x), results_and_gradients(f, x), strict=True):
            close(got, expected)


@pytest.mark.parametrize(
    "f, cause",
    [
        (lambda x: x * x[0].item(), r"\.item\(\)"),
        (lambda x: x * x.data, r"\.data"),
        (lambda x: x * float(x[0]), "float"),
        (lambda x: x * np.asarray(x > 0), "plain array"),
        (lambda x: [x, -x][x.argmax()], "indexing a list"),
        (lambda x: kt.array(x, requires_grad=True), "requires_grad"),
    ],
)
def test_what_a_program_cannot_repeat_is_reported_with_its_line(f, cause):
    program = kt.trace(f, np.ones(2))
    with pytest.raises(ValueError, match=f"{cause}.*test_trace.py, line .*lambda x"):
        program(np.ones(2))


def test_a_branch_is_checked():
    program = kt.trace(lambda x: x if x.sum() > 0 else -x, np.ones(2))
    close(program(np.array([3.0, 4.0])), [3, 4])
    with pytest.raises(ValueError, match="a branch depends on a value"):
        program(-np.ones(2))
    with pytest.raises(ValueError, match=r"traced for float64\(2,\), but was given float64\(3,\)"):
        program(np.ones(3))


def test_parameters_and_running_statistics_are_live_and_dead_steps_are_dropped():
    norm = nn.BatchNorm1d(1, momentum=0.5)
    x = np.float32([[1], [3]])
    program = kt.trace(lambda x: (np.exp(x), norm(x))[1], x)
    norm.bias.data += 10
    close(program(x), [[9], [11]], 1e-4)
    assert (norm.running_mean.item(), norm.num_batches_tracked.item()) == (1.5, 2)
    assert [step.name for step in program.steps] == ["batch_norm", "count_batch"]


def test_an_error_ends_the_tracing():
    with pytest.raises(ZeroDivisionError):
        kt.trace(lambda x: 1 // 0, np.ones(2))
    assert type(kt.array([1.0]) > 0) is np.ndarray


def test_arguments_are_matched_by_key_and_settings_and_shapes_are_checked():
    program = kt.trace(lambda d, k: k * (d["a"] - d["b"][d["b"] > 0].size), dict(a=np.ones(1), b=np.ones(1)), 2)
    close(program(dict(b=[5.0], a=[4.0]), 2), [6])
    for arguments, message in [((dict(a=[1.0], b=[1.0]), 3), "setting"), ((dict(a=[1.0], b=[0.0]), 2), "on the data")]:
        with pytest.raises(ValueError, match=message):
            program(*arguments)


def _halved_off_the_tape(x):
    y = x * x
    y.detach()[...] *= 0.5
    return y


def _halved_under_no_grad(x):
    y = x * x
    with kt.no_grad():
        y *= 0.5
    return y


@pytest.mark.parametrize("f", [_halved_off_the_tape, _halved_under_no_grad, kt.grad(lambda x: np.sum(x**3))])
def test_a_program_traced_on_plain_arrays_gives_no_wrong_gradient(f):
    program = kt.trace(f, np.ones(2))
    close(program(np.array([1.0, 2.0])), f(kt.array([1.0, 2.0])))
    with pytest.raises(ValueError, match="traced for untracked arrays"):
        program(tracked([1.0, 2.0]))


def test_no_grad_holds_in_a_program_traced_on_plain_arrays():
    x = tracked([1.0, 2.0])
    kt.trace(lambda x: np.sum(x * kt.no_grad(lambda: 2 * x)()), np.ones(2))(x).backward()
    close(x.grad, [2, 4])


def test_a_trace_lets_go_of_what_the_function_has_dropped():
    def f(x):
        y = x * 2
        memory = weakref.ref(unwrap(y))
        y = y + 1
        assert memory() is None
        return y

    close(kt.trace(f, np.ones(2))(np.array([1.0, 2.0])), [3, 5])


def test_a_write_reaches_a_view_whose_base_is_gone():
    def f(x):
        first, second = (y := x * x)[:2], y[1:]
        del y
        first *= 3
        return second

    x = tracked([1.0, 2.0, 3.0])
    y = kt.trace(f, tracked(np.ones(3)))(x)
    y.sum().backward()
    close(y, [12, 9])
    close(x.grad, [0, 12, 6])
