"""Losses as layers."""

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
