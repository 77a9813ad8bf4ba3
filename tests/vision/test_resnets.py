"""The ResNets, against the same weights in PyTorch's own ops."""

import functools
import re

import matplotlib.cbook
import numpy as np
import pytest

import kaiten as kt
from kaiten import nn, vision
from kaiten.vision import transforms as T
from tests.examples.running import published
from tests.helpers import normal


def in_pytorch(torch, state, x):
    G, w = torch.nn.functional, {name: torch.tensor(value) for name, value in state.items()}

    def unit(x, conv, norm, stride=1):
        x = G.conv2d(x, w[f"{conv}.weight"], None, stride, w[f"{conv}.weight"].shape[-1] // 2)
        return G.batch_norm(x, *(w[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")))

    x, depth = G.max_pool2d(unit(torch.tensor(x), "conv1", "bn1", 2).relu(), 3, 2, 1), 2 + ("layer1.0.bn3.bias" in w)
    for block in sorted({name[:9] for name in w if name.startswith("layer")}):
        y, stride = x, 2 if re.match(r"layer[234]\.0", block) else 1
        for i in range(1, depth + 1):
            y = unit(y.relu(), f"{block}conv{i}", f"{block}bn{i}", stride if i == depth - 1 else 1)
        if f"{block}downsample.0.weight" in w:
            x = unit(x, f"{block}downsample.0", f"{block}downsample.1", stride)
        x = (x + y).relu()
    return G.linear(x.mean((2, 3)), w["fc.weight"], w["fc.bias"]).numpy()


@pytest.mark.parametrize(
    ("depth", "size", "keys"), [(18, 11_689_512, 122), (34, 21_797_672, 218), (50, 25_557_032, 320)]
)
def test_architecture(torch, depth, size, keys):
    model, x = getattr(vision, f"resnet{depth}")().eval(), normal(2, 3, 40, 40, dtype=np.float32)
    state = model.state_dict()
    assert (sum(p.size for p in model.parameters()), len(state)) == (size, keys)
    assert state["conv1.weight"].std() == pytest.approx((2 / (64 * 49)) ** 0.5, rel=0.03)
    expected = in_pytorch(torch, state, x)
    for whole in (model, nn.Sequential(*list(model.children())[:-1], nn.Flatten(), model.fc)):
        np.testing.assert_allclose(whole(x).data, expected, atol=1e-5 * abs(expected).max())


def test_weights_from_a_path(tmp_path):
    state = vision.resnet18(num_classes=3, zero_init_residual=True).state_dict()
    assert state["layer4.1.bn1.weight"].all() and not state["layer4.1.bn2.weight"].any()
    kt.save(path := tmp_path / "model.safetensors", {"model": {k: v for k, v in state.items() if "tracked" not in k}})
    np.testing.assert_equal(vision.resnet18(weights=str(tmp_path)).state_dict(), state)
    with pytest.raises(ValueError, match=r"model.safetensors: it has 3 classes"):
        vision.resnet18(weights=path, num_classes=5)
    with pytest.raises(ValueError, match=r"resnet18: .*model.safetensors: .*unexpected keys"):
        vision.resnet18(weights=path, norm_layer=functools.partial(nn.GroupNorm, 2))
    kt.save(path, [1])
    with pytest.raises(ValueError, match="not the weights of a ResNet"):
        vision.resnet18(weights=path)


@pytest.mark.parametrize(
    "options",
    [dict(weights="DEFAULT"), dict(weights="runs/best.safetensors"), dict(weights=True), dict(pretrained=True)],
)
def test_a_refusal_names_weights_that_exist(options):
    with pytest.raises((ValueError, TypeError), match=r'resnet50: .*"timm/resnet50.a1_in1k"'):
        vision.resnet50(**options)


@published
@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_published_weights(torch, name):
    pytest.importorskip("huggingface_hub")
    try:
        model = getattr(vision, name)(weights=f"timm/{name}.a1_in1k", progress=False).eval()
    except OSError as error:
        pytest.skip(f"Hugging Face is out of reach: {error}")
    steps = [T.Resize(256), T.CenterCrop(224), T.ToTensor(), T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]
    x = T.Compose(steps)(vision.default_loader(matplotlib.cbook.get_sample_data("grace_hopper.jpg", False))).data[None]
    np.testing.assert_allclose(logits := model(x).data, in_pytorch(torch, model.state_dict(), x), atol=1e-3, rtol=0)
    assert logits.argmax() in (457, 652, 834)  # a bow tie, a military uniform or a suit
