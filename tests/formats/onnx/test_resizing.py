"""Every mode of resizing and of reading a grid, in ONNX Runtime."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kaiten.functions as F
from kaiten.formats import onnx
from tests.formats.onnx.runtime import Exported
from tests.helpers import normal


def floats(*shape):
    return normal(*shape, dtype=np.float32)


TARGETS = [
    dict(size=(5, 11)),
    dict(size=(1, 2)),
    dict(scale_factor=(2, 3)),
    dict(scale_factor=(0.5, 1.5)),
    dict(scale_factor=(0.7, 1.1)),
    dict(scale_factor=(0.5, 1.5), recompute_scale_factor=True),
]


@pytest.mark.parametrize(
    "options",
    [
        *[dict(mode=mode) for mode in ("nearest", "nearest-exact", "bilinear", "bicubic")],
        *[dict(mode=mode, align_corners=True) for mode in ("bilinear", "bicubic")],
    ],
    ids=str,
)
def test_resizing_at_any_size(options, tmp_path):
    exported = Exported(tmp_path, lambda x: [F.interpolate(x, **to, **options) for to in TARGETS], floats(1, 2, 8, 6))
    for size in (8, 6), (3, 2), (21, 37):
        exported.check(floats(2, 2, *size))


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_antialiasing_at_any_size(mode, tmp_path):
    def resized(x):
        return [F.interpolate(x, **to, mode=mode, antialias=True) for to in TARGETS[:4]]

    exported = Exported(tmp_path, resized, floats(1, 2, 8, 6))
    for size in (8, 6), (3, 2), (5, 11), (21, 37):
        exported.check(floats(2, 2, *size))


@pytest.mark.parametrize(
    "options",
    [
        dict(mode="area"),
        dict(mode="lanczos", antialias=True),
        dict(mode="bilinear", antialias=True),
        dict(mode="bicubic", antialias=True, align_corners=True),
    ],
    ids=str,
)
def test_resizing_that_fixes_the_size(options, tmp_path):
    exported = Exported(tmp_path, lambda x: [F.interpolate(x, **to, **options) for to in TARGETS], floats(1, 2, 9, 7))
    assert exported.shapes["x"][0] == "batch"
    exported.check(floats(3, 2, 9, 7))


@pytest.mark.parametrize(
    "mode, rank", [("linear", 1), ("trilinear", 3), ("area", 1), ("area", 3), ("nearest-exact", 3)]
)
def test_sequences_and_volumes(mode, rank, tmp_path):
    def resized(x):
        return F.interpolate(x, 3, mode=mode), F.interpolate(x, scale_factor=2, mode=mode)

    Exported(tmp_path, resized, floats(1, 2, *(4, 5, 6)[:rank])).check(floats(3, 2, *(7, 2, 3)[:rank]))


@pytest.mark.parametrize(
    "mode, rank", [("bilinear", 2), ("nearest", 2), ("bicubic", 2), ("bilinear", 3), ("nearest", 3)]
)
def test_grid_sample(mode, rank, tmp_path):
    def read(x, grid):
        paddings = "zeros", "border", "reflection"
        return [F.grid_sample(x, grid, mode, padding, corners) for padding in paddings for corners in (False, True)]

    inputs = floats(2, 3, *(4, 5, 6)[:rank]), 2 * floats(2, *(7, 8, 9)[:rank], rank)
    Exported(tmp_path, read, *inputs, free_axes=False).check(*inputs)


@pytest.mark.parametrize("f", [F.hardtanh, F.hardsigmoid, F.hardswish, F.mish, F.selu, F.celu, F.softsign])
def test_activations_by_name_keep_their_limits(f, tmp_path):
    x = np.float32([np.nan, *np.outer([-1, 1], [0, 1e-3, 1, 3, 20, 100, 1e30, np.inf]).ravel()])
    assert_allclose(Exported(tmp_path, f, x).run(x)[0], f(x).data, rtol=1e-5, atol=2e-7)


def test_ctc_loss_is_refused(tmp_path):
    with pytest.raises(ValueError, match="ctc_loss has no ONNX form"):
        onnx.export(lambda x: F.ctc_loss(x, [[1]], [3], [1]), tmp_path / "model.onnx", floats(3, 1, 2))
