"""Losses as layers."""

from typing import Any

from .. import functions as F
from ..support.types import ArrayLike
from .common import Stateless


class _Reduced(Stateless):
    def __init__(self, *, reduction: str = "mean") -> None:
        self.reduction = reduction


class MSELoss(_Reduced, function=F.mse_loss, settings="reduction"):
    pass


class L1Loss(_Reduced, function=F.l1_loss, settings="reduction"):
    pass


class HuberLoss(Stateless, function=F.huber_loss, settings="reduction delta"):
    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        self.reduction, self.delta = reduction, delta


class KLDivLoss(Stateless, function=F.kl_div, settings="reduction log_target"):
    def __init__(self, *, reduction: str = "mean", log_target: bool = False) -> None:
        self.reduction, self.log_target = reduction, log_target


class BCEWithLogitsLoss(Stateless, function=F.binary_cross_entropy_with_logits, settings="weight reduction pos_weight"):
    def __init__(self, weight: ArrayLike = None, *, reduction: str = "mean", pos_weight: ArrayLike = None) -> None:
        self.register_buffer("weight", weight)
        self.register_buffer("pos_weight", pos_weight)
        self.reduction = reduction


class NLLLoss(Stateless, function=F.nll_loss, settings="weight ignore_index reduction"):
    def __init__(self, weight: ArrayLike = None, *, ignore_index: int = -100, reduction: str = "mean") -> None:
        self.register_buffer("weight", weight)
        self.ignore_index, self.reduction = ignore_index, reduction


class CrossEntropyLoss(Stateless, function=F.cross_entropy, settings="weight ignore_index reduction label_smoothing"):
    def __init__(
        self,
        weight: ArrayLike = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        self.register_buffer("weight", weight)
        self.ignore_index, self.reduction, self.label_smoothing = ignore_index, reduction, label_smoothing


class SmoothL1Loss(Stateless, function=F.smooth_l1_loss, settings="reduction beta"):
    def __init__(self, *, reduction: str = "mean", beta: float = 1.0) -> None:
        self.reduction, self.beta = reduction, beta


class BCELoss(Stateless, function=F.binary_cross_entropy, settings="weight reduction"):
    def __init__(self, weight: ArrayLike = None, *, reduction: str = "mean") -> None:
        self.register_buffer("weight", weight)
        self.reduction = reduction


class GaussianNLLLoss(Stateless, function=F.gaussian_nll_loss, settings="full eps reduction"):
    def __init__(self, *, full: bool = False, eps: float = 1e-6, reduction: str = "mean") -> None:
        self.full, self.eps, self.reduction = full, eps, reduction


class PoissonNLLLoss(Stateless, function=F.poisson_nll_loss, settings="log_input full eps reduction"):
    def __init__(
        self, log_input: bool = True, full: bool = False, *, eps: float = 1e-8, reduction: str = "mean"
    ) -> None:
        self.log_input, self.full, self.eps = log_input, full, eps
        self.reduction = reduction


class MarginRankingLoss(Stateless, function=F.margin_ranking_loss, settings="margin reduction"):
    def __init__(self, margin: float = 0.0, *, reduction: str = "mean") -> None:
        self.margin, self.reduction = margin, reduction


class CosineEmbeddingLoss(Stateless, function=F.cosine_embedding_loss, settings="margin reduction"):
    def __init__(self, margin: float = 0.0, *, reduction: str = "mean") -> None:
        self.margin, self.reduction = margin, reduction


class TripletMarginLoss(Stateless, function=F.triplet_margin_loss, settings="margin p eps swap reduction"):
    def __init__(
        self, margin: float = 1.0, p: float = 2.0, eps: float = 1e-6, swap: bool = False, *, reduction: str = "mean"
    ) -> None:
        self.margin, self.p, self.eps = margin, p, eps
        self.swap, self.reduction = swap, reduction


class TripletMarginWithDistanceLoss(
    Stateless, function=F.triplet_margin_with_distance_loss, settings="distance_function margin swap reduction"
):
    def __init__(
        self, *, distance_function: Any = None, margin: float = 1.0, swap: bool = False, reduction: str = "mean"
    ) -> None:
        self.distance_function, self.margin, self.swap = distance_function, margin, swap
        self.reduction = reduction


class CTCLoss(Stateless, function=F.ctc_loss, settings="blank reduction zero_infinity"):
    def __init__(self, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False) -> None:
        self.blank, self.reduction, self.zero_infinity = blank, reduction, zero_infinity


class SoftmaxWithLoss(
    Stateless, function=F.softmax_loss, settings="axis ignore_label normalization return_probabilities"
):
    def __init__(
        self,
        axis: int = 1,
        ignore_label: int | None = None,
        normalization: str = "valid",
        return_probabilities: bool = False,
    ) -> None:
        self.axis, self.ignore_label = axis, ignore_label
        self.normalization, self.return_probabilities = normalization, return_probabilities


class EuclideanLoss(Stateless, function=F.euclidean_loss):
    pass
