"""The HTML views of arrays and modules, and `summary`."""

import numpy as np
import pytest

import kaiten as kt
from kaiten import nn
from kaiten.vision import resnet18


@pytest.mark.parametrize("shape", [(), (0, 3), (3,), (40, 40), (300, 300, 2, 2)])
@pytest.mark.parametrize("fill", [True, 7, np.nan, -np.inf, 1e308, 1j])
def test_any_array_has_a_short_view(shape, fill):
    x = kt.array(np.full(shape, fill))
    x.name = "<i>"
    view = x._repr_html_()
    assert str(shape) in view and "&lt;i&gt;" in view and len(view) < 15_000
    assert "name='<i>'" in repr(x)


def test_a_module_view_counts_shared_parameters_once_and_escapes_names():
    layer = nn.Linear(3, 3)
    view = nn.ModuleDict({"<i>": layer, "again": layer})._repr_html_()
    assert view.count("12 parameters") == 2 and "weight: (3, 3) float32" in view and "<i>" not in view


def test_resnet18_has_its_published_size():
    table = kt.summary(resnet18(), np.zeros((1, 3, 224, 224), np.float32))
    assert (table.parameters, round(table.multiply_adds / 1e9, 3)) == (11_689_512, 1.814)
    assert table.rows[0][:5] == ("conv1", "Conv2d", [(1, 64, 112, 112)], 64 * 147, 64 * 147 * 112**2)
    assert "layer4.1.bn2" in str(table) and "1,814,073,344" in table._repr_html_()


@pytest.mark.parametrize(
    "layer, shape, expected",
    [
        (lambda: nn.Conv2d(4, 6, 3, groups=2), (2, 4, 5, 5), 2 * 6 * 9 * 2 * 9),
        (lambda: nn.ConvTranspose2d(4, 6, 3, 2), (2, 4, 5, 5), 2 * 4 * 25 * 6 * 9),
        (lambda: nn.LSTM(3, 5), (7, 2, 3), 14 * 20 * (3 + 5)),
        (lambda: nn.TransformerEncoderLayer(8, 2, 16), (5, 3, 8), 15 * 8 * (4 * 8 + 2 * 5 + 2 * 16)),
    ],
)
def test_multiply_adds(layer, shape, expected):
    assert kt.summary(layer(), np.zeros(shape)).multiply_adds == expected


def test_a_summary_leaves_no_mark():
    shared = nn.Conv2d(2, 2, 1).requires_grad_(False)
    model = nn.Sequential(shared, nn.BatchNorm2d(2), nn.FractionalMaxPool2d(1.5), shared, lambda x: x * x.sum().item())
    before = model.state_dict(), kt.get_rng_state()
    table = kt.summary(model, np.ones((1, 2, 6, 6)))
    np.testing.assert_equal((model.state_dict(), kt.get_rng_state()), before)
    assert all(module.training for module in model.modules())
    assert (table.parameters, table.trainable, table.multiply_adds) == (10, 4, 4 * (36 + 16))
    assert "0 (run 2 times)" in str(table)


@pytest.mark.parametrize("depth", [None, 1])
def test_the_rows_add_up_with_tied_weights_and_loose_parameters(depth):
    class Model(nn.Module):
        def __init__(self):
            self.places, self.words = nn.Parameter(np.zeros((3, 4))), nn.Embedding(10, 4)
            self.rest, self.unused = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 10)), nn.Linear(1, 1)
            self.rest[1].weight = self.words.weight

        def forward(self, x):
            return self.rest(self.words(x) + self.places)

    table = kt.summary(Model(), np.arange(3), depth=depth)
    counts = {row.name: row.parameters for row in table.rows}
    inner = {} if depth else {"rest.0": 20, "rest.1": 10}
    assert counts == dict(words=40, rest=30, unused=2, places=12) | inner and table.parameters == 84
    assert [row.name for row in table.rows if row.tied] == ["rest" if depth else "rest.1"]
    assert "tied to words.weight" in str(table) and "tied to words.weight" in table._repr_html_()


def test_a_layer_that_runs_in_several_modules_has_a_row_under_each():
    layer = nn.Linear(3, 3)
    table = kt.summary(nn.Sequential(nn.Sequential(layer, layer), nn.Sequential(layer), layer), np.ones((2, 3)))
    rows = [(row.depth, row.runs, row.parameters, row.multiply_adds, bool(row.tied)) for row in table.rows]
    assert rows[:2] == [(0, 1, 12, 36, False), (1, 2, 12, 36, False)]
    assert rows[2:] == [(0, 1, 0, 18, False), (1, 1, 0, 18, True), (0, 1, 0, 18, True)]
    assert (table.parameters, table.multiply_adds) == (12, 72)
