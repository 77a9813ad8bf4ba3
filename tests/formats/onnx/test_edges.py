"""Exports at the edges: of a dtype's range, of an axis, and of a mask."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kaiten as kt
import kaiten.functions as F
from kaiten import nn
from tests.formats.onnx.runtime import Exported
from tests.helpers import normal

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
SIZES = np.float32([0, 1e-30, 0.1, 1, 3, 1e8, 1e25, 3e38, np.inf])
PAIRS = [x.ravel() for x in np.meshgrid(*[np.float32([*SIZES, *-SIZES, np.nan])] * 2)]


def floats(*shape):
    return normal(*shape, dtype=np.float32)


@pytest.mark.parametrize(
    "f",
    [
        np.hypot,
        np.arctan2,
        np.logaddexp,
        np.floor_divide,
        np.remainder,
        lambda a, b: F.logsumexp(np.stack([a, b]), 0) + 2,
        lambda a, b: F.Eltwise("sum", [0, 2])(a, b),
        lambda a, b: F.prelu(a, np.float32([0])),
        lambda a, b: F.gelu(a),
        lambda a, b: F.nll_loss(np.stack([a, b], 1), np.arange(len(a)) % 2, np.float32([0, 1]), reduction="none"),
    ],
)
def test_extreme_numbers(f, tmp_path):
    (got,) = Exported(tmp_path, f, *PAIRS).run(*PAIRS)
    assert_allclose(got, kt.array(f(*PAIRS)).data, rtol=1e-5, atol=1e-37)


def test_every_slice_at_every_length(tmp_path):
    bounds = None, 0, 2, -1, -3, 100, -100, 2**31 - 1, 10**30
    keys = [slice(*key) for key in itertools.product(bounds, bounds, (2, -1, -2))]
    exported = Exported(tmp_path, lambda x: np.concatenate([x[key] for key in keys]), floats(4))
    for length in 1, 2, 4, 7:
        exported.check(floats(length), tolerance=0)
    Exported(tmp_path, lambda x: x[len(x) - 2 : len(x) - 5 : -1], floats(9)).check(floats(14))


@pytest.mark.parametrize("factor", [0.7, 0.5, 1 / 3, 1.1, 1.5, 2, (2.3, 0.9)])
@pytest.mark.parametrize("mode, corners", [("nearest", None), ("bilinear", False), ("bilinear", True)])
def test_resizing_rounds_as_the_model_does(factor, mode, corners, tmp_path):
    exported = Exported(tmp_path, lambda x: F.interpolate(x, None, factor, mode, corners), floats(1, 1, 4, 90))
    for size in (4, 90), (3, 10), (9, 170), (50, 33), (100, 5):
        exported.check(floats(2, 1, *size))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: F.adaptive_avg_pool2d(x, (3, 2)),
        lambda x: F.interpolate(x, scale_factor=(1, 0.7), mode="bilinear"),
        lambda x: F.scaled_dot_product_attention(floats(6, 6), x, x, is_causal=True),
        lambda x: F.scaled_dot_product_attention(floats(6, 6), floats(6, 6), x, is_causal=True),
        lambda x: F.scaled_dot_product_attention(floats(6, 6), x, x, np.arange(6) < 4),
        lambda x: F.scaled_dot_product_attention(floats(6, 6), x, x, np.where(np.tri(6, k=-1), 0.5, -np.inf)),
    ],
)
def test_a_nan_or_an_infinity_reaches_only_what_it_should(f, tmp_path):
    x = floats(1, 1, 6, 6)
    exported = Exported(tmp_path, f, x)
    x[..., 4, 4], x[..., 5, 5] = np.nan, np.inf
    wanted = f(x).data
    assert np.isfinite(wanted).any()
    assert_allclose(exported.run(x)[0], wanted, atol=1e-5)


@pytest.mark.parametrize("batch_first", [True, False])
@pytest.mark.parametrize("example", [(2, 3), (1, 4), (4, 4)])
def test_attention_with_masks_among_its_inputs_has_a_free_length(batch_first, example, tmp_path):
    layer = nn.MultiheadAttention(4, 2, batch_first=batch_first).eval()

    def inputs(batch, length):
        x = floats(*(batch, length)[:: 1 if batch_first else -1], 4)
        return x, floats(batch, length) > 0.5, floats(length, length)

    exported = Exported(tmp_path, lambda x, padding, mask: layer(x, x, x, padding, attn_mask=mask), *inputs(*example))
    exported.check(*inputs(3, 7))


@pytest.mark.parametrize("mask", [lambda n: ~np.tri(n, dtype=bool), lambda n: np.triu(np.full((n, n), -np.inf), 1)])
def test_attention_that_makes_its_own_causal_mask_has_a_free_length(mask, tmp_path):
    layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True).eval()
    Exported(tmp_path, lambda x: layer(x, mask(x.shape[1])), floats(2, 3, 4)).check(floats(3, 7, 4))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x[:512].sum(0) * np.ones(x.shape, "f"),
        lambda x: x[-512:].reshape(-1, 1, 2) / len(x),
        lambda x: x[512:].reshape(-1, 1),
    ],
)
def test_a_slice_that_clamps_only_at_a_great_length(f, tmp_path):
    exported = Exported(tmp_path, f, floats(3, 2))
    exported.check(floats(700 if exported.shapes["x"][0] == "batch" else 3, 2))


@pytest.mark.parametrize(
    "view",
    [
        lambda y: y.T,
        lambda y: y.swapaxes(0, 1)[1:],
        lambda y: np.expand_dims(y, 1),
        lambda y: y.reshape(len(y), -1)[:, 1::2],
        lambda y: y[::-1][:, 1],
    ],
)
def test_a_write_through_a_view_leaves_the_batch_free(view, tmp_path):
    def model(x):
        y = x * 2
        part = view(y)
        part *= part
        return y

    x = np.random.default_rng(0).normal(size=(7, 3, 2)).astype(np.float32)
    exported = Exported(tmp_path, model, x[:2])
    exported.check(x)
    exported.check(x[:3])
