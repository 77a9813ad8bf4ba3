import pytest

from tests.nn.operator_samples import check_layer, check_operator


@pytest.mark.parametrize(
    "name",
    [
        "threshold",
        "hardtanh",
        "hardsigmoid",
        "hardswish",
        "hardshrink",
        "softshrink",
        "celu",
        "selu",
        "mish",
        "glu",
        "logsigmoid",
        "softsign",
        "tanhshrink",
        "one_hot",
        "grid_sample",
        "bilinear",
        "ctc_loss",
        "binary_cross_entropy",
        "gaussian_nll_loss",
        "poisson_nll_loss",
        "cosine_embedding_loss",
        "margin_ranking_loss",
        "triplet_margin_loss",
        "triplet_margin_with_distance_loss",
        "smooth_l1_loss",
        "cosine_similarity",
        "normalize",
        "pairwise_distance",
        "rms_norm",
        "pixel_shuffle",
        "pixel_unshuffle",
        "mse_loss",
        "l1_loss",
        "huber_loss",
        "pad:constant",
        "pad:reflect",
        "pad:replicate",
        "pad:replicate_negative",
        "pad:circular",
        "interpolate:nearest",
        "interpolate:nearest-exact",
        "interpolate:linear",
        "interpolate:bilinear",
        "interpolate:bicubic",
        "interpolate:trilinear",
        "interpolate:area",
    ],
)
def test_f(name):
    n, _, v = name.partition(":")
    check_operator("nn.functional." + n, variant=v)


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp", "unflatten"])
def test_g(name):
    check_operator(name)


@pytest.mark.parametrize(
    "name",
    [
        "CELU",
        "GLU",
        "SELU",
        "Hardshrink",
        "Hardswish",
        "Hardtanh",
        "LogSigmoid",
        "Mish",
        "Softshrink",
        "Softsign",
        "Tanhshrink",
        "Threshold",
        "Bilinear",
        "BCELoss",
        "CTCLoss",
        "CosineEmbeddingLoss",
        "GaussianNLLLoss",
        "MarginRankingLoss",
        "PoissonNLLLoss",
        "SmoothL1Loss",
        "RMSNorm",
        "ELU",
        "L1Loss",
        "HuberLoss",
        "ReLU",
        "LeakyReLU",
        "ReLU6",
        "Sigmoid",
        "SiLU",
        "LogSoftmax",
        "Softmax",
        "Softplus",
        "Tanh",
        "GELU",
        "LocalResponseNorm",
    ]
    + [f"{k}Pad{n}d" for k in ["Zero", "Constant", "Reflection", "Replication", "Circular"] for n in (1, 2, 3)],
)
def test_l(name):
    check_layer(name)
