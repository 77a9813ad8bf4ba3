"""Transforms of a Pillow image, or of an array (..., C, H, W). The random ones draw from kaiten's generator."""

from .affine import RandomAffine, RandomRotation
from .colour import ColorJitter, GaussianBlur, Grayscale, Normalize, RandomGrayscale
from .composing import Compose, Lambda, RandomApply, RandomChoice
from .converting import PILToTensor, ToPILImage, ToTensor
from .cropping import CenterCrop, Pad, RandomCrop, RandomErasing, RandomHorizontalFlip, RandomVerticalFlip
from .resizing import InterpolationMode, RandomResizedCrop, Resize

__all__ = [
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "GaussianBlur",
    "Grayscale",
    "InterpolationMode",
    "Lambda",
    "Normalize",
    "PILToTensor",
    "Pad",
    "RandomAffine",
    "RandomApply",
    "RandomChoice",
    "RandomCrop",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomVerticalFlip",
    "Resize",
    "ToPILImage",
    "ToTensor",
]
