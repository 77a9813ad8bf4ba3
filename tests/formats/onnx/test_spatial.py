"""Sequences and volumes in ONNX Runtime, at sizes other than the traced ones."""

import numpy as np
import pytest

import kaiten.functions as F
from kaiten import nn
from tests.formats.onnx.runtime import Exported
from tests.helpers import normal

LAYERS = """
    Conv$d(2, 4, 3, 2, 1, groups=2); Conv$d(2, 3, 2, padding='same', padding_mode='reflect');
    ConvTranspose$d(2, 3, 3, 2, 1, 1); MaxPool$d(3, 2, 1, 1, True, True); AvgPool$d(3, 2, 1, True);
    AdaptiveAvgPool$d(1); AdaptiveAvgPool$d(3); AdaptiveMaxPool$d(1); AdaptiveMaxPool$d(3);
    InstanceNorm$d(2, affine=True); InstanceNorm$d(2, track_running_stats=True)
"""


@pytest.mark.parametrize("source", [each.strip().replace("$", rank) for each in LAYERS.split(";") for rank in "13"])
def test_layers(source, tmp_path):
    rank, layer = int(source.split("d(")[0][-1]), eval(source, vars(nn)).eval()
    for batch, other in [((2,), (3,)), ((), ())]:
        exported = Exported(tmp_path, layer, normal(*batch, 2, *(5, 7, 6)[:rank], dtype=np.float32))
        # Four axes are taken for images, whose second is never free.
        exported.check(normal(*other, 2, *(5 if rank == 3 and not batch else 8, 4, 9)[:rank], dtype=np.float32))


def test_an_empty_batch_is_unfolded_and_unpooled(tmp_path):
    def model(x):
        return F.unfold(x, 2), F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2)

    for traced in 0, 2:
        Exported(tmp_path, model, normal(traced, 3, 4, 6, dtype=np.float32)).check(np.zeros((0, 3, 4, 6), np.float32))
