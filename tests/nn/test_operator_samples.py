"""Activations, losses, norms, padding and resizing on the samples from PyTorch's own test suite."""

import numpy as np
import pytest

import kaiten.functions as F
from kaiten import nn
from tests.nn.operator_samples import check_layer, check_operator

FUNCTIONS = """
    threshold hardtanh hardswish hardshrink softshrink celu selu mish glu logsigmoid softsign tanhshrink grid_sample
    bilinear binary_cross_entropy poisson_nll_loss cosine_embedding_loss margin_ranking_loss triplet_margin_loss
    smooth_l1_loss cosine_similarity normalize pairwise_distance pixel_shuffle pixel_unshuffle mse_loss l1_loss
    huber_loss pad:constant pad:reflect pad:replicate pad:replicate_negative pad:circular interpolate:nearest
    interpolate:nearest-exact interpolate:linear interpolate:bilinear interpolate:bicubic interpolate:trilinear
    interpolate:area
"""
LAYERS = """
    CELU GLU SELU Hardshrink Hardswish Hardtanh LogSigmoid Mish Softshrink Softsign Tanhshrink Threshold Bilinear
    BCELoss CosineEmbeddingLoss GaussianNLLLoss MarginRankingLoss PoissonNLLLoss SmoothL1Loss RMSNorm ELU L1Loss ReLU
    LeakyReLU ReLU6 Sigmoid SiLU LogSoftmax Softmax Softplus Tanh GELU LocalResponseNorm
"""
PADS = [f"{kind}Pad{n}d" for kind in ("Zero", "Constant", "Reflection", "Replication", "Circular") for n in (1, 2, 3)]


@pytest.mark.parametrize("name", FUNCTIONS.split())
def test_functions(name):
    name, _, variant = name.partition(":")
    check_operator(f"nn.functional.{name}", variant=variant)


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp", "unflatten"])
def test_functions_that_are_also_methods_in_pytorch(name):
    check_operator(name)


@pytest.mark.parametrize("name", LAYERS.split() + PADS)
def test_layers(name):
    check_layer(name)


def test_hardsigmoid(torch):
    """PyTorch's own rounds the slope, 1 / 6, to float32."""
    check_operator("nn.functional.hardsigmoid", reference=lambda x: torch.nn.functional.relu6(x + 3) / 6)


def test_one_hot(torch):
    check_operator(
        "nn.functional.one_hot",
        lambda x, **options: F.one_hot(x.astype(np.int64), **options),
        reference=lambda x, **options: torch.nn.functional.one_hot(x.long(), **options),
    )


def test_ctc_loss(torch):
    """PyTorch's gradient is the true one only once it has passed through a `log_softmax`."""
    T = torch.nn.functional
    check_operator(
        "nn.functional.ctc_loss",
        lambda x, *args, **options: F.ctc_loss(F.log_softmax(x), *args, **options),
        reference=lambda x, *args, **options: T.ctc_loss(x.log_softmax(-1), *args, **options),
    )


def test_gaussian_nll_loss():
    check_operator("nn.functional.gaussian_nll_loss", refused={"target has shape": "a target never gains an axis"})


def test_rms_norm():
    check_operator("nn.functional.rms_norm", refused={"eps must be": "a negative eps can make a root imaginary"})


def test_triplet_loss_with_a_distance(torch):
    def loss(*triplet, distance_function=None, **options):
        if isinstance(distance_function, torch.nn.PairwiseDistance):
            distance_function = nn.PairwiseDistance()
        return F.triplet_margin_with_distance_loss(*triplet, distance_function=distance_function, **options)

    check_operator("nn.functional.triplet_margin_with_distance_loss", loss)


def test_huber_loss():
    check_layer("HuberLoss", accepted={"delta must be a float": "a setting is checked at the first call"})
