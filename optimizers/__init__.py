"""Optimizers, schedules, weight averaging and gradient clipping, with PyTorch's arguments and formulas."""

if __name__ != "kaiten.optimizers":  # under a second name, its kernels would spoil Numba's cache for the first
    raise ImportError("import this package as kaiten.optimizers")

from .adadelta import Adadelta
from .adagrad import Adagrad
from .adam import Adam, AdamW
from .adam_relatives import Adamax, NAdam, RAdam
from .asgd import ASGD
from .averaging import AveragedModel, get_ema_avg_fn, update_bn
from .base import Optimizer
from .clipping import clip_grad_norm, clip_grad_value
from .combining import ChainedScheduler, SequentialLR
from .cyclic import CyclicLR
from .lbfgs import LBFGS
from .muon import Muon
from .phases import SWALR, ConstantLR, CosineAnnealingWarmRestarts, LambdaLR, LinearLR, MultiplicativeLR, PolynomialLR
from .rmsprop import RMSprop
from .rprop import Rprop
from .schedules import CosineAnnealingLR, ExponentialLR, LRScheduler, MultiStepLR, OneCycleLR, ReduceLROnPlateau, StepLR
from .sgd import SGD

__all__ = [
    "ASGD",
    "LBFGS",
    "SGD",
    "SWALR",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "AveragedModel",
    "ChainedScheduler",
    "ConstantLR",
    "CosineAnnealingLR",
    "CosineAnnealingWarmRestarts",
    "CyclicLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "MultiplicativeLR",
    "Muon",
    "NAdam",
    "OneCycleLR",
    "Optimizer",
    "PolynomialLR",
    "RAdam",
    "RMSprop",
    "ReduceLROnPlateau",
    "Rprop",
    "SequentialLR",
    "StepLR",
    "clip_grad_norm",
    "clip_grad_value",
    "get_ema_avg_fn",
    "update_bn",
]
