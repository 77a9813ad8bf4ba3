"""The layers that BVLC's Caffe lacks, against OpenCV or their formulas, and what `save` writes."""

import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from kaiten.formats import caffe
from tests.formats.caffe.vectors import agree, from_text
from tests.helpers import close, normal


def net_text(layers, **shapes):
    inputs = [f'input: "{name}" input_shape {{ dim: {list(shape)} }}' for name, shape in shapes.items()]
    return "\n".join([*inputs, *(f"layer {{ {layer} }}" for layer in layers)])


def one_layer(kind, options, **shapes):
    bottoms = " ".join(f'bottom: "{name}"' for name in shapes)
    return net_text([f'name: "l" type: "{kind}" {bottoms} top: "y" {options}'], **shapes)


X = dict(x=(2, 4, 5, 6))
RANDOM = '{ type: "gaussian" }'
CONVOLUTION = f"num_output: 4 kernel_size: 3 weight_filler {RANDOM} bias_filler {RANDOM}"
PRIORS = "min_size: 4 max_size: 9 aspect_ratio: [2, 3] variance: [0.1, 0.1, 0.2, 0.2]"
FOR_OPENCV = [
    one_layer("Permute", "permute_param { order: [0, 2, 3, 1] }", **X),
    one_layer("Normalize", f"norm_param {{ across_spatial: false channel_shared: false scale_filler {RANDOM} }}", **X),
    one_layer("PriorBox", f"prior_box_param {{ {PRIORS} clip: false }}", **X, image=(2, 3, 20, 30)),
    one_layer("PriorBox", f"prior_box_param {{ {PRIORS} clip: true flip: false step: 3 }}", **X, image=(2, 3, 20, 30)),
    one_layer("ShuffleChannel", "shuffle_channel_param { group: 2 }", x=(2, 6, 2, 2)),
    one_layer("ReLU6", "", **X),
    one_layer("Pooling", "pooling_param { kernel_size: 2 stride: 2 ceil_mode: false }", **X),
    one_layer("Convolution", f"convolution_param {{ {CONVOLUTION} group: 2 }}", **X),
    one_layer("ConvolutionDepthwise", f"convolution_param {{ {CONVOLUTION} }}", **X),
    one_layer("InnerProduct", f"inner_product_param {{ num_output: 3 weight_filler {RANDOM} }}", **X),
]


def inputs_for(net):
    return {name: 4 * normal(*shape, seed=i, dtype=np.float32) for i, (name, shape) in enumerate(net.inputs.items())}


def in_opencv(folder, net, inputs):
    dnn = pytest.importorskip("cv2").dnn
    caffe.save(net, folder / "net.caffemodel")
    peer = dnn.readNetFromCaffe(str(folder / "net.prototxt"), str(folder / "net.caffemodel"))
    for name, x in inputs.items():
        peer.setInput(x, name)
    return peer.forward()


@pytest.mark.parametrize("text", FOR_OPENCV, ids=lambda text: text.split('type: "')[1].split('"')[0])
def test_opencv_reads_what_was_saved_and_agrees(text, tmp_path):
    net = from_text(tmp_path, text)
    inputs = inputs_for(net)
    y = net(inputs)["y"]
    agree(y, in_opencv(tmp_path, net, inputs))
    close(caffe.load(tmp_path / "net.prototxt", tmp_path / "net.caffemodel")(inputs)["y"], y, 0)


@pytest.mark.parametrize("code", ["CENTER_SIZE", "CORNER"])
@pytest.mark.parametrize("shared", [True, False])
def test_detections_agree_with_opencv(code, shared, tmp_path):
    options = f"""num_classes: 3 share_location: {str(shared).lower()} background_label_id: 0 code_type: {code}
        nms_param {{ nms_threshold: 0.3 top_k: 30 }} keep_top_k: 20 confidence_threshold: 0.2"""
    layers = [
        f'name: "p" type: "PriorBox" bottom: "x" bottom: "image" top: "p" prior_box_param {{ {PRIORS} clip: false }}',
        f'name: "d" type: "DetectionOutput" bottom: ["a", "b", "p"] top: "y" detection_output_param {{ {options} }}',
    ]
    shapes = dict(x=(1, 1, 3, 3), image=(1, 1, 20, 20), a=(1, 54 * (4 if shared else 12)), b=(1, 54 * 3))
    net = from_text(tmp_path, net_text(layers, **shapes))
    inputs = inputs_for(net)
    inputs["a"], inputs["b"] = inputs["a"] / 20, F.sigmoid(inputs["b"] / 4).data
    rows = in_opencv(tmp_path, net, inputs)[0, 0]
    agree(net(inputs)["y"][0, 0], rows[rows[:, 2] > 0])
    close(net(inputs | dict(b=0 * inputs["b"]))["y"], [[[[0, *[-1] * 6]]]])


def resized(x, height, width):
    """Bilinear, with the corners in place."""
    for axis, count in (2, height), (3, width):
        places = np.linspace(0, x.shape[axis] - 1, count)
        x = np.apply_along_axis(lambda row, places=places: np.interp(places, range(len(row)), row), axis, x)
    return x


@pytest.mark.parametrize(
    "kind, options, formula",
    [
        ("Interp", "interp_param { zoom_factor: 2 }", lambda x: resized(x, 9, 11)),
        ("Interp", "interp_param { shrink_factor: 2 zoom_factor: 3 }", lambda x: resized(x, 7, 7)),
        ("Interp", "interp_param { height: 3 width: 8 pad_beg: -1 }", lambda x: resized(x[..., 1:, 1:], 3, 8)),
        ("Normalize", "", lambda x: x / np.sqrt((x * x).sum((1, 2, 3), keepdims=True))),
        ("Upsample", "upsample_param { scale: 3 }", lambda x: x.repeat(3, 2).repeat(3, 3)),
        ("Pooling", "pooling_param { kernel_size: 1 stride: 4 round_mode: FLOOR }", lambda x: x[..., ::4, ::4]),
        ("Dropout", "dropout_param { dropout_ratio: 0.25 scale_train: false }", lambda x: 0.75 * x),
        ("Transpose", "transpose_param { dim: [3, 0, 1, 2] }", lambda x: x.transpose(3, 0, 1, 2)),
        ("EltWise", 'bottom: "x" eltwise_param { operation: SUB coeff: [3, 1] }', lambda x: 2 * x),
        ("EltWise", 'bottom: "x" eltwise_param { operation: DIV }', lambda x: x / x),
        ("EltWise", 'bottom: "x" eltwise_param { operation: MIN }', lambda x: x),
        ("FractionalPooling", "fractional_pooling_param { ratio: [1, 6] }", lambda x: x.max(3, keepdims=True)),
    ],
)
def test_formulas(kind, options, formula, tmp_path):
    net = from_text(tmp_path, one_layer(kind, options, **X))
    x = inputs_for(net)["x"]
    agree(net(x)["y"], formula(x))
    assert net._shapes["l"] == [formula(x).shape]


def test_axpy_a_coefficient_blob_and_stochastic_pooling(tmp_path):
    axpy = from_text(tmp_path, one_layer("Axpy", "", a=(1, 1), x=(1, 1, 1, 2), z=(1, 1, 1, 2)))
    close(axpy([[2]], [[[[1, 3]]]], [[[[10, 20]]]])["y"], [[[[12, 26]]]])  # OpenCV would scale the third bottom
    text = one_layer("Eltwise", "eltwise_param { operation: SUB coeff_blob: True }", a=(1, 1), b=(1, 1), c=(2, 1))
    close(from_text(tmp_path, text)([[1]], [[10]], [[2], [3]])["y"], [[-28]])
    net = from_text(tmp_path, one_layer("Pooling", "pooling_param { pool: STOCHASTIC global_pooling: true }", **X))
    close(net([[[[1, 3]]]])["y"], [[[[2.5]]]])
    assert {net.train()([[[[1, 3]]]])["y"].item() for _ in range(40)} == {1, 3}


def test_a_layer_of_ones_own(tmp_path, monkeypatch):
    monkeypatch.setattr(caffe.layer, "TYPES", types := dict(caffe.layer.TYPES))
    monkeypatch.setattr(caffe.prototxt, "TYPES", types)
    text = one_layer("Gain", "gain_param { start: 3 repeat: [1, 2] }", x=(1, 2))
    with pytest.raises(ValueError, match=r"layer 'l': the type 'Gain' is unknown.*caffe\.register"):
        from_text(tmp_path, text)

    @caffe.register("Gain")
    class Gain(caffe.Layer):
        settings = {"gain_param": {"start": 1.0, "repeat": [0]}}  # noqa: RUF012

        def fillers(self):
            return [self.options.start]

        def blob_shapes(self, bottom):
            return [bottom[1:]]

        def forward(self, x):
            return np.tile(x * self.blobs[0], self.options.repeat)

    net = from_text(tmp_path, text)
    y = net(kt.array([[1, 2]]))["y"]
    y.sum().backward()
    close(y, [[3, 6, 3, 6]])
    close(net.params["l"][0].grad, [2, 4])
