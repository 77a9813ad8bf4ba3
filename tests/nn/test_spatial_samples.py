"""Convolution, pooling and normalisation on the samples from PyTorch's own test suite."""

import numpy as np
import pytest

from tests.nn.operator_samples import check_layer, check_operator


def ranks(templates):
    return [template.replace("$", rank) for template in templates.split() for rank in "123"]


FUNCTIONS = ranks("conv$d conv_transpose$d max_pool$d avg_pool$d adaptive_avg_pool$d adaptive_max_pool$d max_unpool$d")
FUNCTIONS += ["batch_norm", "instance_norm", "layer_norm", "group_norm", "local_response_norm", "unfold"]
LAYERS = ranks(
    "Conv$d ConvTranspose$d MaxPool$d AvgPool$d AdaptiveAvgPool$d AdaptiveMaxPool$d BatchNorm$d InstanceNorm$d"
)
LAYERS += ["LayerNorm", "GroupNorm", "LocalResponseNorm"]


def names_a_cell_twice(rank):
    def test(x, indices, *_, **__):
        ordered = np.sort(indices.data.reshape(*indices.shape[:-rank], -1))
        return (np.diff(ordered) == 0).any()

    return test


WIDE_PADDING = {"pad should be at most half": "Caffe pads by up to a whole window"}
NEGATIVE_EPS = {"eps must be in": "it would make a NaN of a constant input"}
EXCEPTIONS = {
    **{key: dict(accepted={"should be the same": "dtypes are promoted, as in NumPy"}) for key in ranks("conv$d")},
    "max_pool1d": dict(accepted=WIDE_PADDING | {"optional 0 dim batch size": "there may be no channels"}),
    "max_pool2d": dict(accepted=WIDE_PADDING),
    "max_pool3d": dict(accepted=WIDE_PADDING | {"non-batch dimensions": "there may be no channels"}),
    **{
        f"max_unpool{rank}d": dict(skipped={"PyTorch gives overwritten values a gradient": names_a_cell_twice(rank)})
        for rank in (1, 2, 3)
    },
    "batch_norm": dict(refused={r"got \(0,\)": "it has no axis of channels"}),
    **{key: dict(refused=NEGATIVE_EPS) for key in ["layer_norm", "group_norm"]},
    **{key: dict(accepted={"eps must be positive": "0 gives the textbook's formula"}) for key in ranks("BatchNorm$d")},
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions(name):
    check_operator(f"nn.functional.{name}", **EXCEPTIONS.get(name, {}))


@pytest.mark.parametrize("name", LAYERS)
def test_layers(name):
    for training in [True, False][: 1 + ("Norm" in name)]:
        check_layer(name, training=training, **EXCEPTIONS.get(name, {}))
