import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from kaiten import nn
from kaiten.cli import main
from kaiten.formats import kmodel
from kaiten.formats.kmodel.building import Block, Builder, Bytes, Tensor
from kaiten.nn import Conv2d as Conv
from kaiten.nn import Sequential as Chain
from kaiten.support import trees
from tests.formats.caffe.test_files import NET
from tests.formats.caffe.vectors import from_text
from tests.helpers import normal


def pixels(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def norm(channels):
    layer = nn.BatchNorm2d(channels)
    layer.weight.data, layer.bias.data, layer.running_mean.data = np.float32(normal(3, channels) * [[1], [0.2], [0.2]])
    return layer


def compare(folder, model, raw, inputs, **options):
    """Export, and check that the simulator is within a few of 255 steps. Returns the kinds of the records."""
    kmodel.export(model, folder / "model.kmodel", options.pop("calibration", inputs), **options)
    chip = kmodel.load(folder / "model.kmodel")
    expected = trees.leaves((model.eval() if isinstance(model, nn.Module) else model)(kt.array(inputs, np.float32)))
    for got, wanted in zip(zip(*map(chip.run, raw)), expected, strict=True):
        errors = np.array(got) - wanted.data.reshape(len(raw), -1)
        assert np.abs(errors).max() < 0.03 * np.ptp([*wanted.data.flat, 0])
        assert errors.std() < 0.05 * wanted.data.std()
    return " ".join(type(layer).__name__ + str(getattr(layer, "pool", "") or "") for layer in chip.layers)


class Branches(nn.Module):
    def __init__(self):
        self.a, self.b, self.c = Conv(3, 4, 3, padding=1), Conv(3, 4, 1), Conv(8, 2, 3, padding="same")

    def forward(self, x):
        a, b = self.a(x), self.b(2 * x - 1)
        y = F.relu(a + b)
        joined = np.concatenate([F.interpolate(F.max_pool2d(y, 2), scale_factor=2), F.Eltwise("sum", [1, -2])(a, b)], 1)
        return {"map": F.sigmoid(4 * self.c(joined)).transpose(0, 2, 3, 1), "pooled": F.max_pool2d(x, 3, 2, 1)}


MODELS = {
    "Convolution1 Convolution5 Dequantise Dense Dense Softmax": lambda: Chain(
        *(Conv(3, 8, 3, padding=1), norm(8), nn.ReLU(), nn.MaxPool2d(2), Conv(8, 8, 3, 2, 1), nn.LeakyReLU(0.1)),
        *(nn.Flatten(), nn.Linear(8 * 4 * 9, 16), nn.BatchNorm1d(16), nn.ReLU6(), nn.Dropout(), nn.Linear(16, 3)),
        lambda x: F.softmax(20 * x),
    ),
    "Convolution Convolution5 Dequantise": lambda: Chain(Conv(3, 3, 3, 2, 1, groups=3), nn.ReLU6(), Conv(3, 5, 1)),
    "Convolution QuantisedMaxPool Dequantise": lambda: Chain(Conv(3, 4, 3, 3, 1)),
    "Convolution3 Dequantise GlobalAverage Dense": lambda: Chain(
        Conv(3, 6, 1), nn.MaxPool2d(4), nn.AdaptiveAvgPool2d(1), Conv(6, 9, 1)
    ),
    "Convolution Dequantise AveragePool Quantise Dequantise": lambda: Chain(
        Conv(3, 4, 1), lambda x: F.avg_pool2d(30 * x, 3, 2, "same", activation="relu6")
    ),
    "Convolution Requantise DequantiseChannels Quantise Upload Convolution Dequantise": lambda: Chain(
        Conv(3, 4, 1), nn.Tanh(), norm(4), Conv(4, 2, 3, padding=1)
    ),
}


@pytest.mark.parametrize("records", MODELS)
def test_layers_fold_into_these_records(records, tmp_path):
    raw = pixels(12, 3, 16, 36)
    assert compare(tmp_path, MODELS[records](), raw, raw / 255) == records


def test_branches_and_several_outputs(tmp_path):
    raw = pixels(6, 3, 10, 70)
    assert {"Add", "Concat", "Flatten", "QuantisedResize"} <= {*compare(tmp_path, Branches(), raw, raw / 255).split()}


@pytest.mark.parametrize("size", [(7, 9), (6, 6), (8, 8)])
def test_strides_on_odd_and_small_maps(size, tmp_path):
    raw = pixels(8, 1, *size)
    compare(tmp_path, Chain(Conv(1, 4, 3, 2, 1), nn.ReLU(), nn.MaxPool2d(2, ceil_mode=True)), raw, raw / 255)


def test_each_way_to_say_what_a_pixel_is(tmp_path):
    raw, model = pixels(8, 3, 8, 8), Chain(Conv(3, 4, 3, padding=1))
    compare(tmp_path, model, raw, raw)
    compare(tmp_path, model, raw, raw / 127.5 - 1)
    compare(tmp_path, model, raw, (raw - 100.0) / 50, mean=100, scale=0.02)
    compare(tmp_path, model, raw, (raw - 100.0) / 50, mean=100, scale=0.02, calibration=raw)
    means = np.array([118.0, 120, 122])
    with pytest.warns(UserWarning, match="pads every channel with 120"):
        compare(tmp_path, model, raw, raw - means[:, None, None], mean=means)
    with pytest.raises(ValueError, match="Give mean= and scale="):
        kmodel.export(model, tmp_path / "model.kmodel", normal(8, 3, 8, 8))


RAW = pixels(8, 3, 8, 8)


@pytest.mark.parametrize("dtype", [np.int16, np.uint16, np.int64])
def test_integers_of_any_width_are_raw_pixels(dtype, tmp_path):
    model = Chain(Conv(3, 8, 3, padding=1))
    compare(tmp_path, model, RAW, (RAW - 128.0) / 128, mean=128, scale=1 / 128, calibration=RAW.astype(dtype))
    compare(tmp_path, model, RAW % 2, (RAW % 2).astype(dtype))


@pytest.mark.parametrize(
    "images, options, message",
    [
        (np.float32(RAW), dict(mean=128, scale=1 / 128), "Give raw pixels as uint8"),
        (np.float32(RAW), dict(mean=104), "pixels from 104 to 359"),
        (np.int64(RAW) - 128, dict(mean=128), "integers are raw pixels.* -128 to 127"),
        ((RAW / 255 - 0.45) / 0.22, dict(mean=0.45, scale=1 / 0.22), "Multiply the mean by 255"),
        (RAW, dict(mean=0.45, scale=1 / 0.22), "Multiply the mean by 255"),
        (RAW, dict(mean=np.nan), "mean must be finite"),
        (RAW, dict(scale=0), "scale must be finite and not 0"),
        (RAW, dict(mean=[1, 2], scale=[1, 2, 3]), "mean must be one number, or one for each of 3 channels; got 2"),
    ],
)
def test_images_that_do_not_fit_their_mean_and_scale(images, options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        kmodel.export(Conv(3, 8, 3, padding=1), tmp_path / "model.kmodel", images, **options)


def test_a_dense_model_takes_in_the_mean_and_scale(tmp_path):
    model, means = Chain(nn.Flatten(), lambda x: 2 * x + 1, nn.Linear(192, 4)), np.array([100.0, 120, 140])
    inputs = (RAW - means[:, None, None]) / 128
    for images in RAW, inputs:
        assert compare(tmp_path, model, RAW, inputs, mean=means, scale=1 / 128, calibration=images) == "Dense"
    layer = nn.Linear(5, 5)
    with pytest.raises(ValueError, match="only a dense layer can take that scaling in"):
        kmodel.export(lambda x: layer(x) + x, tmp_path / "model.kmodel", normal(9, 5), mean=1)


def test_a_window_as_large_as_the_map_need_not_be_a_global_average(tmp_path):
    model = Chain(Conv(3, 8, 3, padding=1), nn.MaxPool2d(4), lambda x: F.avg_pool2d(x, 2, 1, "same"))
    assert compare(tmp_path, model, RAW, RAW / 255).endswith("AveragePool")


def test_an_output_must_fill_its_block():
    with pytest.raises(ValueError, match=r"output 0 has shape \(8, 2, 2\), but its record writes 8 numbers"):
        Builder().finish([Tensor((8, 2, 2), (0, 1), Block("main", 32), quantised=Bytes())])


@pytest.mark.parametrize("slope, by_table", [(0.0007, True), (0.0014, True), (0.01, False), (0.1, False)])
def test_a_slope_that_the_kpu_would_round_goes_through_a_table(slope, by_table, tmp_path):
    model = Chain(Conv(3, 8, 3, padding=1), lambda x: F.leaky_relu(4 * x - 6, slope))
    assert ("Requantise" in compare(tmp_path, model, RAW, RAW / 255)) == by_table


@pytest.mark.parametrize(
    "clamp",
    [F.relu6, lambda x: F.max_pool2d(F.relu6(x), 2)],
    ids=["alone", "pooled"],
)
def test_relu6_clamps_though_calibration_saw_only_zeros(clamp, tmp_path):
    layer = Conv(3, 2, 1)
    layer.weight.data[:], layer.bias.data[:] = 10, -1
    kmodel.export(Chain(layer, clamp), tmp_path / "model.kmodel", np.zeros((1, 3, 8, 8)))
    (y,) = kmodel.load(tmp_path / "model.kmodel").run(np.full((3, 8, 8), 255))
    np.testing.assert_allclose(y, 6, 1e-6)


def test_a_difference_of_two_maps(tmp_path):
    a, b = Conv(3, 8, 3, padding=1), Conv(3, 8, 1)
    assert compare(tmp_path, lambda x: a(x) - b(x), RAW, RAW / 255).endswith("Add")


@pytest.mark.parametrize("weight, bias, message", [(1, -1e5, "a bias"), (-1e9, -1, "weights")])
def test_a_dead_channel_that_overflows_is_named(weight, bias, message, tmp_path):
    layer = Conv(3, 8, 3, padding=1)
    layer.weight.data[5], layer.bias.data[5] = weight, bias
    with pytest.raises(ValueError, match=f"filter 5 has {message} too large.*dead"):
        kmodel.export(Chain(layer, nn.ReLU()), tmp_path / "model.kmodel", RAW / 255)


def test_the_largest_output_plane(tmp_path):
    kmodel.export(Conv(1, 1, 1), tmp_path / "model.kmodel", pixels(1, 1, 256, 256))
    with pytest.raises(ValueError, match=r"up to 65,536 pixels a channel.*240×320"):
        kmodel.export(Conv(1, 1, 1), tmp_path / "model.kmodel", pixels(1, 1, 240, 320))


def test_a_dense_model_takes_floats_and_loses_nothing(tmp_path):
    model, x = Chain(lambda x: (x - 1) / 2, nn.Flatten(), nn.Linear(6, 5), nn.ReLU(), nn.Linear(5, 2)), normal(9, 2, 3)
    assert compare(tmp_path, model, x, x) == "Dense Dense"
    np.testing.assert_allclose(kmodel.load(tmp_path / "model.kmodel").run(x[0])[0], model(x).data[0], atol=1e-6)


@pytest.mark.parametrize(
    "layer, shape, message",
    [
        (lambda: Conv(4, 4, 5, padding=2), (8, 8), "1×1 and 3×3"),
        (lambda: Conv(4, 4, 3, padding=2, dilation=2), (8, 8), "no dilation"),
        (lambda: Conv(4, 4, 3), (8, 8), "pads a 3×3 kernel by 1"),
        (lambda: Conv(4, 4, 1, groups=2), (8, 8), "not 2 groups"),
        (lambda: Conv(4, 1025, 1), (4, 4), "up to 1024 channels"),
        (lambda: Chain(nn.MaxPool2d(2), Conv(4, 4, 1)), (6, 6), "4×4"),
        (lambda: Conv(4, 64, 1), (200, 200), "KPU memory, and the chip has 32,768"),
        (lambda: Chain(nn.Flatten(), nn.Linear(4096, 400)), (32, 32), "the chip has 6,291,456"),
        (lambda: Chain(Conv(4, 512, 1), Conv(512, 512, 3, padding=1)), (4, 4), "64 loads of 30,720 bytes.*384 filters"),
        (lambda: Chain(lambda x: F.prelu(x, np.float32([0.1, 0.2, 0.3, 0.4]))), (8, 8), "one slope for all channels"),
        (lambda: Chain(lambda x: F.softmax(x.mean((2, 3)) - 2000)), (8, 8), "softmax underflows"),
        (lambda: nn.AvgPool2d(3, 1, 1), (8, 8), "never counts padding"),
        (lambda: nn.LocalResponseNorm(3), (8, 8), "no such operation"),
        (lambda: nn.FractionalMaxPool2d(1.5), (8, 8), "cannot draw"),
    ],
)
def test_what_the_chip_cannot_run_is_refused_by_layer(layer, shape, message, tmp_path):
    with pytest.raises(ValueError, match=message) as refusal:
        kmodel.export(Chain(Conv(1, 4, 1), layer()), tmp_path / "model.kmodel", pixels(1, 1, *shape))
    assert "in layer 1" in str(refusal.value) and not list(tmp_path.iterdir())


def test_convert_reaches_it_for_a_caffe_model(tmp_path):
    net, raw = from_text(tmp_path, NET), pixels(30, 1, 4, 4)
    kt.formats.caffe.save(net, tmp_path / "net.caffemodel")
    np.save(tmp_path / "images.npy", raw)
    names = [str(tmp_path / name) for name in ("net.prototxt", "net.caffemodel", "net.kmodel", "images.npy")]
    main(["convert", *names[:2], "-o", names[2], "--calibration", names[3], "--mean", "128", "--scale", "0.01"])
    expected = net((raw - 128.0) * 0.01)["y"].data
    np.testing.assert_allclose(kmodel.load(names[2]).run(raw[0])[0], expected[0], atol=0.02 * np.ptp(expected))
