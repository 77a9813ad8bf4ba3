"""`kaiten.random`, against NumPy's generator and the laws of its draws."""

import numpy as np
import pytest
from scipy import stats

import kaiten as kt
from kaiten import random
from tests.helpers import close, tracked

MEAN, COV = np.array([1.0, -2.0]), np.array([[2.0, 0.6], [0.6, 1.0]])
CHANCES = np.array([0.1, 0.2, 0.3, 0.4])
TABLE = np.arange(12.0).reshape(3, 4)

AS_NUMPYS = """
    random(); random((2, 3)); random(3, np.float32); uniform(-1, [1, 2]); standard_normal(4); normal(); normal(1, 2, 3)
    normal(MEAN, [[1], [2]]); standard_normal(2, dtype=np.float32); lognormal(1, 0.5, 3); exponential(2, (2, 1))
    laplace(1, 2, 3); logistic(1, 2, 3); gumbel(1, 2, 3); gamma(0.5, 2, 3); gamma([1, 7])
    chisquare(3, 2); beta(0.5, 2, 3)
    integers(5); integers(2, 9, (2, 2)); integers(0, [3, 30], endpoint=True); integers(9, size=3, dtype=np.uint8)
    binomial(10, CHANCES); poisson(3, 4); multinomial(9, CHANCES); multinomial([3, 9], CHANCES, (3, 2)); normal(size=0)
    permutation(6); permutation(0); permutation(TABLE); permutation(TABLE, axis=1); choice(5); choice(9, (2, 2), False)
    choice(4, 6, p=CHANCES); choice(4, 2, False, CHANCES); choice(TABLE); choice(TABLE, 2, axis=1); choice([3.0, 4.0])
"""
AS_NUMPYS = [call.strip() for line in AS_NUMPYS.strip().splitlines() for call in line.split(";")]
EVERY_CALL = [*AS_NUMPYS, "dirichlet(CHANCES, 2)", "standard_t(3, 2)", "multivariate_normal(MEAN, COV, 3)"]


def function_of(call, names=""):
    return eval(f"lambda {names}: random.{call}")


@pytest.mark.parametrize("call", AS_NUMPYS)
def test_the_numbers_are_those_of_numpys_generator(call):
    kt.seed(3)
    got, expected = function_of(call)(), np.asarray(eval(f"np.random.default_rng(3).{call}"))
    close(got, expected, 1e-12)
    assert isinstance(got, kt.NdArray)
    assert got.dtype == expected.dtype


@pytest.mark.parametrize(
    ("drawn", "law"),
    [
        (lambda n: random.standard_t(3, n), stats.t(3)),
        (lambda n: random.dirichlet([0.3, 2, 1], n)[:, 0], stats.beta(0.3, 3)),
        (lambda n: random.multivariate_normal(MEAN, COV, n).sum(1), stats.norm(MEAN.sum(), COV.sum() ** 0.5)),
    ],
)
def test_the_others_have_the_right_law(drawn, law):
    assert stats.kstest(drawn(4000).data, law.cdf).pvalue > 0.01


def test_a_dirichlet_of_tiny_concentrations_sums_to_one():
    close(random.dirichlet(np.full(3, 1e-4, np.float32), 50).sum(1), np.ones(50), 1e-6)


def test_the_state_can_be_restored():
    state, first = kt.get_rng_state(), random.normal(size=3)
    assert not np.array_equal(random.normal(size=3), first)
    kt.set_rng_state(state)
    close(random.normal(size=3), first, 0)


def test_shuffle_keeps_the_rows():
    for x in TABLE.copy(), kt.array(TABLE):
        kt.seed(0)
        random.shuffle(x)
        close(x, np.random.default_rng(0).permutation(TABLE))


def test_floats_take_the_dtype_of_the_parameters():
    single = np.ones(2, np.float32)
    for name in "normal", "laplace", "gamma", "beta", "uniform":
        assert getattr(random, name)(single, 2).dtype == getattr(random, name)(1, 2, dtype="f").dtype == np.float32
    assert random.normal(single, dtype=float).dtype == random.normal(np.arange(2)).dtype == np.float64


@pytest.mark.parametrize("call", EVERY_CALL)
def test_a_compiled_function_draws_what_eager_code_does(call):
    f = function_of(call)
    expected = [f() for _ in range(3)]
    kt.seed(0)
    fast = kt.compile(f)
    for wanted in expected:
        close(got := fast(), wanted, 1e-6)
        assert got.dtype == wanted.dtype


def test_compiled_draws_keep_their_order_and_follow_their_parameters():
    def f(x):
        counts = random.poisson(np.exp(np.sin(x.detach()) + 1))
        random.random(2)  # unused, but it moves the generator
        return (np.tanh(random.normal(x, x * x)) * counts + random.permutation(x) * random.uniform(size=3)).sum()

    results = []
    for g in f, kt.compile(f):
        kt.seed(0)
        results.append([np.append(*kt.value_and_grad(g)(np.arange(3.0) + i)) for i in range(4)])
    close(*results)


@pytest.mark.parametrize("call", EVERY_CALL)
def test_vmap_follows_its_randomness(call):
    f, rows = function_of(call, "_"), np.zeros(30)
    one = f(0)
    kt.seed(0)
    close(kt.vmap(f, randomness="same")(rows), np.broadcast_to(one.data, (30, *one.shape)))
    different = kt.vmap(f, randomness="different")(rows)
    assert (different.shape, different.dtype) == ((30, *one.shape), one.dtype)
    assert not one.size or (different != different[0]).any()
    with pytest.raises(TypeError, match="random numbers are drawn"):
        kt.vmap(f)(rows)


@pytest.mark.parametrize(
    "call",
    [
        "normal(p, p[0], (2, 4))",
        "gamma(p[0], 1, (2, 4))",
        "poisson(20 * p)",
        "integers((p * 90).astype(int))",
        "multinomial(9, p, 2)",
        "choice(4, 5, p=p)",
        "choice(p)",
        "permutation(p)",
    ],
)
def test_mapped_parameters_give_what_a_loop_does(call):
    f, rows = function_of(call, "p"), np.array([CHANCES, CHANCES[::-1], [0.7, 0.1, 0.1, 0.1]])
    expected = np.stack([f(p).data for p in rows])
    mapped = kt.vmap(f, randomness="different")
    fast, nested = kt.compile(mapped), kt.vmap(mapped, randomness="different")
    fast(rows[::-1].copy())
    for g in mapped, fast, lambda rows: nested(rows[None])[0]:
        kt.seed(0)
        close(g(rows), expected)


def test_levels_of_vmap_each_have_their_randomness():
    def nested(outer, inner):
        return kt.vmap(kt.vmap(lambda x: random.normal(x), randomness=inner), randomness=outer)(np.zeros((2, 3)))

    assert [len(set(row)) for row in nested("different", "same")] == [1, 1]
    assert [len(set(column)) for column in nested("same", "different").T] == [1, 1, 1]
    with pytest.raises(TypeError, match="random numbers are drawn"):
        nested("different", "error")
    with pytest.raises(TypeError, match="distribution depends on a mapped value"):
        kt.vmap(random.poisson, randomness="same")(np.ones(2))


@pytest.mark.parametrize(
    "call",
    [
        "normal(a, b, (3, 2))",
        "uniform(-a, b)",
        "lognormal(a, b)",
        "exponential(a * b)",
        "gumbel(a, b)",
        "gamma(2, a * b)",
        "multivariate_normal(a, COV + np.diag(b), 2)",
        "choice(a * b, 3)",
    ],
)
def test_gradients_pass_through_a_draw(call):
    def f(a, b):
        kt.seed(0)
        return function_of(call, "a, b")(a, b)

    assert kt.gradcheck(f, [0.5, 1.5], [1.2, 0.7], order=2, forward_mode=True)


@pytest.mark.parametrize(("name", "parameters"), [("gamma", [0.05]), ("gamma", [40.0]), ("beta", [0.4, 3.0])])
def test_a_gamma_or_beta_draw_keeps_its_place_in_the_cdf(name, parameters):
    xs, law = [tracked(np.full(20, p)) for p in parameters], getattr(stats, name)
    drawn = getattr(random, name)(*xs)
    places = law.cdf(drawn.data, *parameters)
    for step, slope in zip(1e-6 * np.diag(parameters), kt.gradients(drawn.sum(), xs)):
        moved = law.ppf(places, *(parameters + step)) - law.ppf(places, *(parameters - step))
        np.testing.assert_allclose(slope, moved / (2 * step.sum()), rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        ("normal(0, [1, -2])", ValueError, "normal: the scale must not be negative, got -2"),
        ("normal(MEAN, size=3)", ValueError, r"\(2,\) do not broadcast to the size \(3,\)"),
        ("normal(TABLE, size=4)", ValueError, "do not broadcast"),
        ("normal(size=-1)", ValueError, "size must be at least 0"),
        ("normal(size=2.5)", TypeError, "size must be an integer"),
        ("normal(1j)", TypeError, "not complex128"),
        ("random(dtype=int)", TypeError, "float32 or float64, not int64"),
        ("uniform(2, 1)", ValueError, "high - low"),
        ("beta(0, 1)", ValueError, "a must be positive"),
        ("dirichlet(1.0)", ValueError, "must be a vector"),
        ("multivariate_normal(MEAN, TABLE)", ValueError, "does not fit"),
        ("poisson(tracked(1.0))", TypeError, "no derivative in lam"),
        ("choice(4, p=tracked(CHANCES))", TypeError, "no derivative in p"),
        ("choice(3, p=CHANCES)", ValueError, "each of the 3 items"),
        ("choice(3, 4, replace=False)", ValueError, r"choice: .*larger sample.*got 3 and \[4\]"),
        ("choice(2, p=[0.5, 0.25])", ValueError, r"choice: .*sum to 1.*0\.25"),
        ("integers(3, 1)", ValueError, "integers: .*got 3 and 1"),
        ("binomial(3, 1.5)", ValueError, "binomial: .*got 3 and 1.5"),
        ("poisson(-2)", ValueError, "poisson: .*got -2"),
        ("multinomial(-1, [0.5, 0.5])", ValueError, "multinomial: .*got -1 and"),
        ("permutation(2.5)", TypeError, "must be an integer"),
        ("shuffle([1, 2])", TypeError, "needs an array"),
    ],
)
def test_bad_arguments_are_named(call, error, words):
    with pytest.raises(error, match=words):
        eval(f"random.{call}", globals() | {"tracked": tracked})
