import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from kaiten import nn
from kaiten.formats import onnx
from kaiten.vision import resnet18
from tests.formats.caffe.vectors import LAYER_NETS, MODELS, agree, layer_net, published, section
from tests.formats.onnx.runtime import Exported
from tests.helpers import normal

RNG = np.random.default_rng(0)


def floats(*shape):
    return normal(*shape, dtype=np.float32)


@pytest.mark.slow
def test_resnet18_is_exported_in_eval_mode_and_left_alone(tmp_path):
    model = resnet18()
    exported = Exported(tmp_path, model, floats(1, 3, 32, 32))
    assert model.training and model.bn1.num_batches_tracked == 0
    assert exported.shapes == {"x": ["batch", 3, "height", "width"]}
    model.eval()
    exported.check(floats(3, 3, 45, 70))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
@pytest.mark.parametrize("batch_first", [False, True])
def test_recurrent_layers_take_any_batch_and_length(kind, batch_first, tmp_path):
    layer = kind(3, 4, 2, batch_first=batch_first, bidirectional=True)
    Exported(tmp_path, layer, floats(5, 2, 3)).check(floats(8, 7, 3))


def test_a_transformer_with_a_limited_length(tmp_path):
    class Model(nn.Module):
        def __init__(self):
            self.words, self.places = nn.Embedding(9, 8), nn.Parameter(floats(30, 8))
            self.layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)

        def forward(self, tokens):
            x = self.words(tokens) + self.places[: tokens.shape[1]]
            return {"states": self.layer(x, src_key_padding_mask=tokens == 0), "tokens": tokens}

    exported = Exported(tmp_path, Model().eval(), np.ones((1, 4), np.int64))
    assert exported.outputs == ["states", "tokens_"]
    exported.check(np.arange(33).reshape(3, 11) % 9)


def test_an_axis_is_fixed_where_the_model_fixes_it(tmp_path):
    x = floats(1, 1, 8, 8)
    dense = nn.Sequential(nn.MaxPool2d(2), nn.Flatten(), nn.Linear(16, 2))
    assert Exported(tmp_path, dense, x).shapes == {"x": ["batch", 1, 8, 8]}
    assert Exported(tmp_path, lambda x: x / x.shape[3] ** 0.5, x).shapes == {"x": ["batch", 1, "height", 8]}
    assert Exported(tmp_path, lambda x: sum(x), x).shapes == {"x": [1, 1, "height", "width"]}
    skip = Exported(tmp_path, lambda x: x + F.interpolate(F.max_pool2d(x, 8), scale_factor=8), x)
    skip.check(floats(2, 1, 24, 16))


class Cube(kt.Function):
    def forward(self, call, x):
        return x**3


@pytest.mark.parametrize(
    "model, message",
    [
        (lambda x: Cube()(x), "Cube has no ONNX form, at .*test_models.py"),
        (nn.Sequential(nn.FractionalMaxPool2d(1.5)), "fractional_max_pool2d that draws.*in layer 0: Fractional"),
        (lambda x: x[x > 0], "shape that depends on the data"),
        (lambda x: x if x.sum() > 0 else -x, "a branch depends on a value.*test_models.py"),
        (lambda x: x / x.max().item(), r"\.item\(\) takes numbers out.*test_models.py"),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(model, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        onnx.export(model, tmp_path / "model.onnx", floats(1, 1, 4, 4))
    assert not list(tmp_path.iterdir())


def test_a_branch_on_a_weight_is_no_obstacle(tmp_path):
    gain = nn.Parameter([2.0])
    Exported(tmp_path, lambda x: x * gain.item() if gain > 0 else x, floats(2)).check(floats(3))


def check_caffe(net, arrays, folder):
    inputs = section(arrays, "input")
    exported = Exported(folder, net, inputs)
    assert exported.outputs == net.outputs
    for name, y in zip(net.outputs, exported.run(inputs)):
        agree(y, arrays[f"output/{name}"])
    return exported, inputs


@pytest.mark.parametrize("name", [name for name in LAYER_NETS if name != "batchnorm_batch_statistics"])
def test_caffe_layers(name, tmp_path):
    check_caffe(*layer_net(tmp_path, name), tmp_path)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "wechat_detect"])
def test_published_caffe_models(name, tmp_path):
    exported, inputs = check_caffe(*published(name), tmp_path)
    larger = {key: np.concatenate([x, x[:1]]) for key, x in inputs.items()}
    for got, wanted in zip(exported.run(larger), exported.model(larger).values(), strict=True):
        agree(got, wanted.data)


def with_a_changing_mask(x):
    mask, ys = np.ones(3, bool), []
    for i in range(3):
        mask[i] = False
        ys.append(np.where(mask, x, 0))
    return ys


@pytest.mark.parametrize(
    "model, other",
    [
        (with_a_changing_mask, 5),
        (lambda x: np.concatenate([x[:4], x[4:] * 2]), 8),
        (lambda x: np.concatenate([np.sin(x[i : i + 8]) for i in range(0, len(x), 8)]), 20),
        (lambda x: x[: len(x) // 4 + 1], 9),
        (lambda x: x - x.mean(0) if len(x) > 1 else x, 1),
    ],
)
def test_a_batch_is_either_fixed_or_right(model, other, tmp_path):
    exported = Exported(tmp_path, model, floats(2, 3))
    exported.check(floats(other if exported.shapes["x"][0] == "batch" else 2, 3))


def test_inputs_of_one_length_are_not_tied_without_need(tmp_path):
    def attend(q, k):
        return F.scaled_dot_product_attention(q, k, k, is_causal=True)

    Exported(tmp_path, attend, floats(1, 5, 4), floats(1, 5, 4)).check(floats(2, 1, 4), floats(2, 7, 4))
    onnx.export(attend, tmp_path / "fixed.onnx", floats(1, 5, 4), floats(1, 5, 4), free_axes=False)
    assert b"batch" not in (tmp_path / "fixed.onnx").read_bytes()


@pytest.mark.parametrize(
    "model",
    [
        lambda x: x[x > 0].sum(),
        lambda x: x * x[x > 0].size,
        lambda x: x * len(np.unique(x)),
        lambda x: x + RNG.random(3),
    ],
)
def test_what_would_be_frozen_by_mistake_is_refused(model, tmp_path):
    with pytest.raises(ValueError, match=r"no ONNX form|something else the second time"):
        onnx.export(model, tmp_path / "model.onnx", np.zeros(3, np.float32))
