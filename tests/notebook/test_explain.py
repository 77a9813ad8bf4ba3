import re
import weakref

import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from kaiten import nn
from kaiten.core.access import maker
from kaiten.notebook import keeping
from tests.functions.test_ops import evaluate, every_row
from tests.helpers import close, normal, tracked
from tests.notebook.test_draw import named


def test_it_shows_each_share_and_changes_nothing():
    a, b = named([1, 5], "a"), named([3, 4], "b")
    y = (F.Eltwise("max")(a, b) * a).sum()
    text = str(kt.explain(y))
    assert "own stack\n    winners, as the number of the input = [1, 0]" in text
    assert "a gets [0, 5]\n      so that, with what it had, a.grad = [3, 10]" in text
    assert a.grad is b.grad is None
    y.backward()
    close(a.grad, [3, 10])


@pytest.mark.parametrize(
    "f, rule",
    [
        (np.tanh, "out.grad * (1 - out * out)\n      = 1 * (1 - (-0.7616) * (-0.7616))"),
        (np.exp, "out.grad * out\n      = 1 * 0.3679"),
        (np.sinh, "out.grad * cosh(y)\n      = 1 * cosh(-1)"),
        (np.floor, "0"),
    ],
)
def test_a_ufuncs_rule_is_read_from_its_definition(f, rule):
    out = f(y := tracked(-1.0))
    assert f"    y gets {rule}\n" in str(kt.explain(out)) and y.grad is None


def test_the_students_names_replace_the_rules_own_even_where_they_clash():
    a, b, t1 = tracked(2.0), tracked(3.0), None
    g = b / a
    text = str(kt.explain(g))
    assert "g = b / a\n" in text
    assert "b gets g.grad / a\n      = 1 / 2\n    a gets -g.grad * g / a\n      = -1 * 1.5 / 2" in text
    assert "u2 = -u1" in str(kt.explain(-(a * a))) and t1 is None


def test_large_arrays_fill_in_their_first_element_or_their_shapes():
    x, w = np.full((4, 5), 0.5), tracked(np.ones((5, 6)))
    text = str(kt.explain(np.log(x @ w)))
    assert "t1 gets t2.grad / t1\n      first element: 1 / 2.5" in text
    assert "w gets x.T @ t1.grad\n      shapes: (4, 5).T @ (4, 6)" in text


def small_model():
    model = nn.Sequential(nn.Linear(64, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Linear(32, 10))
    return model, F.cross_entropy(model(np.float32(normal(8, 64))), np.arange(8))


def test_a_small_tape_is_explained_alike_after_backward_and_a_step_and_stays_released():
    model, loss = small_model()
    before = str(kt.explain(loss))
    loss.backward()
    kt.optimizers.SGD(model.parameters(), lr=1).step()
    assert str(kt.explain(loss)) == before and "stack[" not in before and "model.3.weight gets" in before
    with pytest.raises(RuntimeError, match="an earlier backward"):
        loss.backward()


def test_a_step_by_hand_after_backward():
    w, large = tracked(3.0), tracked(np.ones(20))
    y, z = w * w, (large * large).sum()
    (y + z).backward()
    w.data -= 1
    large.data -= 1
    assert str(kt.explain(y)).endswith("w.grad = 6")
    assert str(kt.explain(z)).endswith("large.grad = (20,): min 2, mean 2, max 2")


@pytest.mark.parametrize("size, length, later", [(100_000, 1, 0), (1, 300, 0), (1, 1, keeping.MOST_PASSES)])
def test_a_large_or_old_tape_is_not_kept_and_says_what_to_do(size, length, later):
    y = tracked(np.ones(size))
    for _ in range(length):
        y = np.sin(y)
    (y := y.sum()).backward()
    for _ in range(later):
        np.sin(tracked(1.0)).backward()
    with pytest.raises(RuntimeError, match="call explain before backward"):
        kt.explain(y)


def test_what_is_kept_dies_with_the_tape():
    (y := np.exp(tracked(np.ones(20)))).sum().backward()
    alive = weakref.ref(maker(y).notes[4][1][-1])
    del y
    assert alive() is None


@every_row
def test_every_op_can_be_explained_and_ends_with_the_true_gradient(row):
    xs = [named(a, f"leaf{i}") for i, a in enumerate(row.inputs)]
    y = sum(np.sin(y.real).sum() for y in evaluate(row.expression, *xs))
    ending = str(kt.explain(y, max_steps=5000)).partition("In the end")[2]
    y.backward()
    if xs[0].grad is not None and xs[0].size <= 16 and xs[0].dtype.kind == "f":
        shown = re.search("leaf0.grad = (.*)", ending)[1]
        close(eval(shown, dict(nan=np.nan)) if xs[0].size else xs[0].grad, xs[0].grad, 1e-3)


def test_a_long_tape_stops_with_a_note():
    y = tracked(1.0)
    for _ in range(50):
        y = np.sin(y)
    assert "Stopped after 3 steps" in str(kt.explain(y, max_steps=3))


def test_clicking_through_two_copies_on_one_page(page, tmp_path):
    name = "<img src=x onerror='window.hacked=1'>"
    explanation = kt.explain(np.sin(named(3.0, name) * 2))
    explanation.save(tmp_path / "page.html")
    problems = []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: problems.append(request.url))
    page.set_content((tmp_path / "page.html").read_text("utf-8") + explanation._repr_html_())
    first, second = page.locator(".kaiten-explain").all()

    def after(button, view=first):
        if button:
            view.get_by_role("button", name=button).click()
        marked = view.locator("g:has(rect[style*='stroke-width:4']) text").all_text_contents()
        return view.locator("[data-step]:visible").inner_text().splitlines(), marked[:1]

    def gradients():
        return first.locator("text[visibility=visible]").all_text_contents()

    lines, marked = after("Previous")
    assert (lines[0], marked) == ("Step 1 of 2: t2 = sin(t1)", ["t2 = sin"]) and "t1 gets t2.grad * cos(t1)" in lines
    assert gradients() == [f"grad {np.cos(6):.4g}", "grad 1"]
    lines, marked = after("Next")
    assert (lines[0], marked) == (f"Step 2 of 2: t1 = {name} * 2", ["t1 = multiply"])
    assert f"{name} gets {2 * np.cos(6):.4g}" in lines and gradients()[0] == f"grad {2 * np.cos(6):.4g}"
    assert after(None, second)[0][0] == "Step 1 of 2: t2 = sin(t1)"
    assert after("Next")[0][0] == after("Next")[0][0] == "In the end"
    assert after("Previous")[1] == ["t1 = multiply"]
    assert problems == [] and page.evaluate("window.hacked") is None


@pytest.mark.parametrize("width", [700, 1000])
def test_a_two_layer_network_fits_the_page(page, width):
    page.set_viewport_size(dict(width=width, height=800))
    page.set_content(kt.explain(small_model()[1])._repr_html_())
    hidden = "[document.body, document.querySelector('svg').parentNode].map(x => x.scrollWidth - x.clientWidth)"
    assert page.evaluate(hidden) == [0, 0]
    assert page.evaluate("(x => x.scrollHeight - x.clientHeight)(document.querySelector('svg').parentNode)") == 0


def test_a_call_with_several_outputs_is_one_step():
    class Powers(kt.Function):
        def forward(self, call, x):
            return x, x**2, x**3

        def backward(self, call, grad):
            return grad[0] + 2 * call.output[0] * grad[1] + 3 * call.output[1] * grad[2]

    _, square, cube = Powers()(named(2, "x"))
    text = str(kt.explain(square * cube))
    assert re.findall("Step .*", text) == [
        "Step 1 of 2: t1 = square * cube",
        "Step 2 of 2: _, square, cube = Powers(x)",
    ]
    assert "square gets 8" in text and "arrives\n    square.grad = 8\n    cube.grad = 4\n" in text
    assert "call.output[2], here cube, = 8" in text and text.endswith("x.grad = 80")


def test_a_rule_does_not_speak_of_an_input_that_was_left_out():
    assert "bias" not in str(kt.explain(F.linear(named([[1, 2]], "x"), named([[3, 4]], "w"))))


def test_arrays_that_share_a_name_are_told_apart():
    text = str(kt.explain(named(2.0, "w") * named(3.0, "w")))
    assert "t1 = w#1 * w#2" in text and "w#1 = 2\n    w#2 = 3" in text and "w#1.grad = 3\n    w#2.grad = 2" in text
    first, second = nn.Linear(1, 1), nn.Linear(1, 1)
    assert "linear(t1, second.weight, second.bias)" in str(kt.explain(second(first(np.ones((1, 1), np.float32)))))


def test_rules_read_as_true_code_for_a_stack_of_matrices_and_for_other_bases():
    a, b = named(np.ones((2, 4, 5)), "a"), named(np.ones((2, 5, 6)), "b")
    assert "a gets t1.grad @ b.mT\n      shapes: (2, 4, 6) @ (2, 5, 6).mT" in str(kt.explain(a @ b))
    assert "= 1 / 4 / log(2)" in str(kt.explain(np.log2(named(4.0, "x"))))
