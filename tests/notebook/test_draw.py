import gc
import itertools
import shutil
import subprocess
import weakref
from xml.etree import ElementTree

import matplotlib.image
import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from kaiten import nn
from kaiten.vision import resnet18
from tests.helpers import normal, tracked

SVG = "{http://www.w3.org/2000/svg}"
AWKWARD = '<b>"a"\\N &lt; $x_$\x00重み'


def named(value, name):
    x = tracked(value)
    x.name = name
    return x


def boxes(drawing):
    """The lines of text in each box, which must lie apart and inside the picture."""
    root = ElementTree.fromstring(drawing._repr_svg_())
    frames = [[float(rect.get(key)) for key in ("x", "y", "width", "height")] for rect in root.iter(f"{SVG}rect")]
    for x, y, width, height in frames:
        assert 0 <= x <= float(root.get("width")) - width and 0 <= y <= float(root.get("height")) - height
    for (x, y, width, height), (u, v, other_width, other_height) in itertools.combinations(frames, 2):
        assert x + width <= u or u + other_width <= x or y + height <= v or v + other_height <= y
    return [["".join(text.itertext()) for text in group.iter(f"{SVG}text")] for group in root.iter(f"{SVG}g")]


def test_names_values_and_gradients_outlive_the_arrays_and_the_release():
    def f(w):
        h = w * 3
        h.name = "h"
        return h**2

    w = named(2.0, "w")
    y = f(w)
    assert boxes(kt.draw(y)) == [["w", "2"], ["3"], ["h = multiply", "6"], ["2"], ["y = power", "36"]]
    y.backward()
    w.data -= 1  # the drawing shows what was computed, and not what has happened since
    expected = [["w", "2", "grad 36"], ["3"], ["h = multiply", "6", "grad 12"], ["2"], ["y = power", "36", "grad 1"]]
    assert boxes(kt.draw(y)) == expected


def test_a_complex_gradient_is_the_one_in_grad():
    z = tracked(1 + 2j)
    h = z * 1
    (y := abs(h) ** 2).backward()
    assert h.grad == pytest.approx(2 + 4j)
    assert ["h = multiply", "1+2j", "grad 2+4j"] in boxes(kt.draw(y))


def test_a_leaf_and_an_untracked_array_can_be_drawn():
    assert boxes(kt.draw(named([1, 2], "x"))) == [["x", "(2,) float64", "[1, 2]"]]
    assert "not on the tape" in str(kt.draw(np.ones(3)))


def test_a_resnet_folds_by_module():
    model = resnet18()
    loss = F.cross_entropy(model(np.float32(normal(2, 3, 32, 32))), [0, 1])
    loss.backward()
    titles = [lines[0] for lines in boxes(kt.draw(loss))]
    assert len(titles) < 25
    assert {"input", "conv1: Conv2d", "layer3.1: BasicBlock", "labels", "loss = cross_entropy"} <= set(titles)
    whole = boxes(kt.draw(loss, depth=0))[1]
    assert whole[0] == "ResNet" and "11,689,512 parameters" in whole
    assert sum(lines[0] == "conv2d" for lines in boxes(kt.draw(loss, depth=9, max_nodes=500))) == 20


def test_each_run_of_a_module_is_a_box_even_when_the_module_is_gone():
    layer = nn.Linear(2, 2)
    y, alive = layer(layer(np.ones((1, 2)))), weakref.ref(layer)
    layer.kept = y
    gc.disable()
    try:
        del layer
        assert alive() is None
    finally:
        gc.enable()
    assert [lines[0] for lines in boxes(kt.draw(y, depth=0))].count("Linear") == 2


@pytest.mark.parametrize("wide", [False, True])
def test_a_huge_tape_is_cut_down(wide):
    w = y = tracked([0.5])
    for _ in range(0 if wide else 30_000):
        y = y * w + w
    drawing = kt.draw(kt.array([w * i for i in range(5000)]) if wide else y)
    assert len(boxes(drawing)) < 70 and "Cut down" in str(drawing)


def test_a_name_stays_text_in_every_format(tmp_path):
    drawing, shown = kt.draw(np.sin(named(1.0, AWKWARD))), AWKWARD.replace("\x00", " ")
    assert boxes(drawing)[0][0] == shown
    for suffix in ("svg", "png", "dot"):
        drawing.save(tmp_path / f"tape.{suffix}")
    assert (tmp_path / "tape.svg").read_text("utf-8") == drawing._repr_svg_()
    assert matplotlib.image.imread(tmp_path / "tape.png").std() > 0
    with pytest.raises(ValueError, match=r"\.svg, \.png or \.dot"):
        drawing.save(tmp_path / "tape.jpg")
    if shutil.which("dot"):
        svg = subprocess.run(["dot", "-Tsvg", tmp_path / "tape.dot"], capture_output=True, check=True).stdout
        assert shown in [text.text for text in ElementTree.fromstring(svg).iter(f"{SVG}text")]


def test_a_frozen_input_and_each_result_of_a_module_are_shown():
    frozen = named(2.0, "frozen")
    frozen.requires_grad = False
    assert ["frozen", "2"] in boxes(kt.draw(tracked(3.0) * frozen))

    class Two(nn.Module):
        def forward(self, x):
            return x * 2, x.sum()

    a, b = Two()(tracked([1, 2]))
    assert boxes(kt.draw(a * b, depth=0))[1][2:] == ["gives a", "(2,) float64", "[2, 4]", "gives b", "3"]
    layer = nn.LSTM(3, 4)
    assert [lines[0] for lines in boxes(kt.draw(layer(np.ones((5, 2, 3)))[0]))] == ["input", "LSTM"]


def test_several_outputs_get_boxes_of_their_own_only_if_several_are_used():
    def titles(y):
        return [line.split(" | ")[0].split(" ", 1)[1].split("(")[0] for line in str(kt.draw(y)).splitlines()]

    w, v = np.linalg.eigh(named([[2, 1], [1, 3]], "a"))
    assert [title for title in titles(w.sum() + v.sum()) if "eigh" in title] == ["eigh", "eigh[0]", "eigh[1]"]
    assert [title for title in titles(v) if "eigh" in title] == ["y = eigh[1]"]
    y = F.batch_norm(named([[1], [3]], "x"), None, None, named([2], "w"), named([0], "b"), training=True)
    assert str(kt.draw(y)).splitlines()[-1] == "#4 y = batch_norm(#1, #2, #3) | (2, 1) float64 | [[-2], [2]]"


def test_arrays_go_by_the_variables_that_hold_them():
    pictures, scale, _hidden = normal(5, 8), np.array([1.0, 2.0]), tracked(np.ones((8, 2)))
    bias = kt.array([0.0, 1.0], requires_grad=True, name="given")
    titles = [lines[0] for lines in boxes(kt.draw((pictures @ _hidden + bias) * scale))]
    assert titles == ["pictures", "leaf", "matmul", "given", "add", "scale", "multiply"]


def test_a_folded_module_lists_its_layers_and_its_work_but_no_reshaping():
    layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0)
    model = nn.Sequential(layer, nn.Flatten())
    y = model(tracked(normal(5, 3, 8)))
    contents = {lines[0]: " ".join(lines[1:]) for lines in boxes(kt.draw(y, depth=1))}
    assert contents["0: TransformerEncoderLayer"].startswith("MultiheadAttention, add ×2, LayerNorm ×2, Linear ×2")
    assert contents["1: Flatten"].startswith("reshape")
    assert "reshape" not in str(kt.draw(layer(normal(5, 3, 8)), depth=1))


def test_numbers_that_would_swell_a_box_are_left_out():
    bias = tracked(normal(10))
    (y := (bias * 2).sum()).backward()
    assert boxes(kt.draw(y))[0] == ["bias", "(10,) float64", f"grad norm {2 * 10**0.5:.4g}"]


def test_a_large_constant_that_is_gone_does_not_take_the_name_of_a_newer_array():
    for _ in range(10):
        y = kt.array(np.ones(20), requires_grad=True) + np.ones(20)
        newer = np.zeros(20)
        assert "newer" not in str(kt.draw(y)) and "newer" in str(kt.draw(y + newer))
