import numpy as np
import pytest
from PIL import Image

import kaiten as kt
from examples.transfer_learning import grad_cam
from kaiten import nn
from kaiten.vision import resnet18
from tests.helpers import close, normal


@pytest.mark.slow
def test_on_a_folder_of_two_colours(run, tmp_path):
    for i, pixels in enumerate(np.random.default_rng(0).integers(128, size=(20, 40, 50, 3), dtype=np.uint8)):
        pixels[..., i % 2] += 127
        (folder := tmp_path / "pictures" / ["red", "green"][i % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{i}.PNG")
    kt.save(tmp_path / "start", start := resnet18(zero_init_residual=True).state_dict())
    options = "--weights", "start", "--size", 32, "--epochs", 10, "--workers", 0
    assert run("transfer_learning", "pictures", *options, picture="transfer-learning.png")("accuracy") == 1
    end = resnet18(weights="transfer-learning.safetensors").state_dict()
    changed = {name for name in start if not np.array_equal(start[name], end[name])}
    assert {name.split(".")[0] for name in changed} == {"layer4", "fc"}
    assert not [name for name in changed if "running" in name]


def test_under_a_mean_and_a_linear_head_grad_cam_is_the_heads_weights():
    conv, head, x = nn.Conv2d(3, 5, 1), nn.Linear(5, 4), normal(3, 3, 6, 6, dtype=np.float32)
    scores, maps = grad_cam(nn.Sequential(conv, lambda y: y.mean((2, 3)), head), conv, x)
    expected = np.einsum("nc,nchw->nhw", head.weight.data[scores.argmax(1)], conv(x).data).clip(0)
    close(maps, expected / expected.max((1, 2), keepdims=True), 1e-5)
