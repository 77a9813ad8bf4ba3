import re
import shutil

import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from tests.functions.test_ops import evaluate, every_row
from tests.helpers import close, tracked
from tests.notebook.test_draw import named

QUIET = "gpu quic background-networking component-update sync"


def test_it_shows_each_share_and_changes_nothing():
    a, b = named([1, 5], "a"), named([3, 4], "b")
    y = (F.Eltwise("max")(a, b) * a).sum()
    text = str(kt.explain(y))
    assert "stack[0]: winners, as the number of the input = [1, 0]" in text
    assert "input 0, here a, gets [0, 5]\n      which makes its sum so far = [3, 10]" in text
    assert a.grad is b.grad is None
    y.backward()
    close(a.grad, [3, 10])
    with pytest.raises(RuntimeError, match="Call explain before backward"):
        kt.explain(y)


@pytest.mark.parametrize(
    "f, rule", [(np.tanh, "g * (1 - y * y)"), (np.exp, "g * y"), (np.sinh, "g * cosh(x)"), (np.floor, "0")]
)
def test_a_ufuncs_rule_is_read_from_its_definition(f, rule):
    assert f"    x gets {rule}\n" in str(kt.explain(f(tracked(1.0))))


def test_the_two_rules_on_one_line_are_told_apart():
    assert "a gets g / b\n    b gets -g * y / b" in str(kt.explain(tracked(1.0) / tracked(2.0)))


@every_row
def test_every_op_can_be_explained_and_ends_with_the_true_gradient(row):
    xs = [named(a, f"leaf{i}") for i, a in enumerate(row.inputs)]
    y = sum(np.sin(y.real).sum() for y in evaluate(row.expression, *xs))
    ending = str(kt.explain(y, max_steps=5000)).partition("In the end")[2]
    y.backward()
    if xs[0].grad is not None and xs[0].size <= 16 and xs[0].dtype.kind == "f":
        shown = re.search("leaf0 = (.*)", ending)[1]
        close(eval(shown, dict(nan=np.nan)) if xs[0].size else xs[0].grad, xs[0].grad, 1e-3)


def test_a_long_tape_stops_with_a_note():
    y = tracked(1.0)
    for _ in range(50):
        y = np.sin(y)
    assert "Stopped after 3 steps" in str(kt.explain(y, max_steps=3))


@pytest.fixture
def page():
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{feature}" for feature in QUIET.split())]
        yield playwright.chromium.launch(executable_path=browser, args=flags).new_page()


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

    lines, marked = after("Previous")
    assert (lines[0], marked) == ("Step 1 of 2: sin", ["sin"]) and "x gets g * cos(x)" in lines
    lines, marked = after("Next")
    assert (lines[0], marked) == ("Step 2 of 2: multiply", ["multiply"])
    assert f"a, here {name}, gets {2 * np.cos(6):.4g}" in lines
    assert after(None, second)[0][0] == "Step 1 of 2: sin"
    assert after("Next")[0][0] == after("Next")[0][0] == "In the end"
    assert after("Previous")[1] == ["multiply"]
    assert problems == [] and page.evaluate("window.hacked") is None


def test_a_call_with_several_outputs_is_one_step():
    class Powers(kt.Function):
        def forward(self, call, x):
            return x, x**2, x**3

        def backward(self, call, grad):
            return grad[0] + 2 * call.output[0] * grad[1] + 3 * call.output[1] * grad[2]

    _, square, cube = Powers()(named(2, "x"))
    text = str(kt.explain(square * cube))
    assert re.findall("Step .*", text) == ["Step 1 of 2: multiply", "Step 2 of 2: Powers"]
    assert "a, from Powers[1], gets 8" in text and "arrives\n    g[1] = 8\n    g[2] = 4\n" in text
    assert "output[2] = 8" in text and text.endswith("x = 80")


def test_a_rule_does_not_speak_of_an_input_that_was_left_out():
    assert "bias" not in str(kt.explain(F.linear(named([[1, 2]], "x"), named([[3, 4]], "w"))))
