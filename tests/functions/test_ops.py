"""The checks that every row of the op table goes through."""

import functools
import importlib
import re
import warnings

import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from kaiten.core.array import plain
from kaiten.core.function import Op
from kaiten.core.table import UFUNCS
from kaiten.core.tape import Call
from kaiten.functions.operators import dispatch
from kaiten.support import trees
from tests.functions.table import NAMES, ROWS
from tests.helpers import ROOT, close

for path in sorted(ROOT.glob("tests/functions/*_rows.py")):
    importlib.import_module(f"tests.functions.{path.stem}")


def written(a, key, value):
    a = a.copy()
    a[key] = value
    return a


def after(change, a, *args, **kwargs):
    a = a.copy()
    change(a, *args, **kwargs)
    return a


def recurrent(name, x, state, *parameters):
    torch = pytest.importorskip("torch")
    layer = getattr(torch.nn, name.upper())(x.shape[2], parameters[1].shape[1]).double()
    state = trees.map_leaves(lambda s: torch.tensor(s)[None], state)
    y, last = torch.func.functional_call(
        layer, dict(zip(layer.state_dict(), map(torch.tensor, parameters))), (torch.tensor(x), state)
    )
    return y, trees.map_leaves(lambda s: s[0], last)


NAMES.update(written=written, after=after, recurrent=recurrent)
NAMES["outer_square"] = lambda q: q @ q.conj().mT
NAMES["constant"] = lambda like, values: (
    like.new_tensor(values) if hasattr(like, "new_tensor") else np.array(values, like.dtype)
)
NAMES["labels"] = lambda like, values: like.new_tensor(values).long() if hasattr(like, "new_tensor") else values


def evaluate(expression, *inputs, **names):
    return trees.leaves(eval(f"({expression})", NAMES | names | dict(zip("abcde", inputs))))


def expected_values(row, inputs):
    if row.reference is None or not re.search(r"\bT\.", row.reference):
        return evaluate(row.reference or row.expression, *inputs)
    torch = pytest.importorskip("torch")
    with warnings.catch_warnings(action="ignore"):
        return evaluate(row.reference, *map(torch.tensor, inputs), T=torch.nn.functional)


def _track(a):
    x = kt.asarray(a)
    x.requires_grad = True
    return x


def values_and_gradients(row, arrays):
    """The results, and the gradients of a loss in which the inputs have other uses too, both before and after."""
    xs = [_track(a) for a in arrays]
    loss = sum(x[x.real > 0].real.sum() for x in xs)
    ys = evaluate(row.expression, *xs)
    loss = loss + sum(np.sin(y.real * np.arange(1, y.size + 1, dtype="f").reshape(y.shape) / y.size).sum() for y in ys)
    (loss + sum((2 * x.real).sum() for x in xs)).backward()
    for x in xs:
        assert x.grad.dtype == x.dtype
        assert x.grad.flags.writeable
    return [plain(y) for y in ys], [x.grad for x in xs]


def single(a):
    return a.astype(np.complex64 if a.dtype.kind == "c" else np.float32)


def label(row):
    shapes = ["x".join(map(str, a.shape)) + "c" * (a.dtype.kind == "c") for a in row.inputs]
    return " ".join([row.expression[:70], *shapes])


every_row = pytest.mark.parametrize("row", ROWS, ids=label)
layer_rows_only = pytest.mark.parametrize("row", [row for row in ROWS if "F." in row.expression], ids=label)


@every_row
def test_values_and_dtypes(row):
    for inputs, tolerance in [(row.inputs, 1e-10), ([single(a) for a in row.inputs], 2e-4)]:
        got = evaluate(row.expression, *map(_track, inputs))
        expected = expected_values(row, row.inputs if row.reference else inputs)
        assert len(got) == len(expected)
        for y, wanted in zip(got, expected):
            close(y, wanted, tolerance)
            assert isinstance(y, kt.NdArray) or y.dtype.kind == "i"
            assert y.dtype == wanted.dtype if row.reference is None else y.real.dtype == inputs[0].real.dtype


@every_row
def test_gradients_to_second_order_in_both_modes(row):
    inputs = row.inputs
    if any(np.isnan(a).any() for a in inputs):  # a NaN cannot be nudged, so the holes are punched inside
        holes, inputs = np.isnan(inputs[0]), [np.nan_to_num(inputs[0])]
        assert kt.gradcheck(
            lambda a: evaluate(row.expression, np.where(holes, np.nan, a)), *inputs, order=2, forward_mode=True
        )
        return
    # Inputs that the expression does not name would only cost time.
    used = max(i for i, name in enumerate("abcde") if re.search(rf"\b{name}\b", row.expression)) + 1
    assert kt.gradcheck(functools.partial(evaluate, row.expression), *inputs[:used], order=2, forward_mode=True)


LAYOUTS = {
    "fortran": lambda a: a.copy("F"),
    "reversed": lambda a: np.flip(np.flip(a).copy())[...] if a.ndim else a,
    "gaps": lambda a: np.stack([a, a], -1)[..., 0],
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder(">")),
    "read-only": lambda a: np.broadcast_to(a, a.shape),
}


def check_layouts(row):
    originals = [a.copy() for a in row.inputs]
    expected = values_and_gradients(row, row.inputs)
    np.testing.assert_equal(row.inputs, originals)
    for rearrange in LAYOUTS.values():
        for got, wanted in zip(
            trees.leaves(values_and_gradients(row, map(rearrange, row.inputs))), trees.leaves(expected)
        ):
            close(got, wanted)
    return expected


@every_row
def test_inputs_are_untouched_and_may_have_any_layout(row):
    check_layouts(row)


@layer_rows_only
def test_kernels_agree_with_the_references(row, request):
    expected = trees.leaves(values_and_gradients(row, row.inputs))
    request.getfixturevalue("kernels")
    for results, tolerance in [(check_layouts(row), 1e-10), (values_and_gradients(row, map(single, row.inputs)), 2e-4)]:
        for got, wanted in zip(trees.leaves(results), expected, strict=True):
            close(got, wanted, tolerance)


def descendants(cls):
    return {cls}.union(*map(descendants, cls.__subclasses__()))


def test_every_op_has_a_row(monkeypatch, kernels):
    applied, reached = set(), set()
    start_call, apply_rule = Call.__init__, dispatch._apply_rule
    monkeypatch.setattr(Call, "__init__", lambda call, f, parents: applied.add(f) or start_call(call, f, parents))
    monkeypatch.setattr(dispatch, "_apply_rule", lambda f, *args: reached.add(f) or apply_rule(f, *args))
    for row in ROWS:
        xs = [_track(single(a) if re.search("lstm|attention", row.expression) else a) for a in row.inputs]
        loss = sum(np.sin(y.real).sum() for y in evaluate(row.expression, *xs))
        if re.search(r"F\.|special\.|sp\.", row.expression):  # some ops appear only in another's derivative
            sum(g.real.sum() for g in kt.gradients(loss, xs, create_graph=True)).backward()

    concrete = {cls for cls in descendants(Op) if not cls.__subclasses__() and cls.__module__.startswith("kaiten")}
    # These run every row too, or are tested beside the steps that they replace.
    compiled = {cls for cls in concrete if cls.__module__.startswith(("kaiten.compiler", "kaiten.functions.fusion"))}
    followed = {cls for cls in concrete if cls.__module__.endswith(("gathering", "looping", "transforms.batching"))}
    others = concrete - compiled - followed - set(map(type, applied))  # and those, under vmap
    # One only raises, one applies others, and one needs the thousands of unknowns that `test_solvers.py` gives it.
    assert {cls.__name__ for cls in others} - {"KrylovSolve"} == {"Tip", "_Scattering"}
    assert not [rule.name for rule in UFUNCS.values() if rule not in applied]
    assert not set(dispatch.FUNCTIONS) - reached - {np.matmul}
    text = " ".join(row.expression for row in ROWS)
    assert [name for name in F.__all__ if f"F.{name}(" not in text] == ["pooling_sequence"]  # which has no gradient


@pytest.mark.skipif(not (ROOT / "../shared/spec").is_dir(), reason="needs the list of required functions")
def test_every_required_numpy_function_has_a_rule():
    names = (ROOT / "../shared/spec/numpy-functions.txt").read_text().split()
    functions = {name: functools.reduce(getattr, name.split("."), np) for name in names}
    assert not [name for name, f in functions.items() if f not in dispatch.FUNCTIONS and f not in UFUNCS]
