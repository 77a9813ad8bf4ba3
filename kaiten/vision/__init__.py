"""Folders of pictures, their transforms, and the ResNets, with torchvision's names and arguments."""

from . import transforms
from .folders import ImageFolder
from .grids import make_grid, save_image
from .pictures import default_loader
from .resnets import resnet18, resnet34, resnet50

__all__ = ["ImageFolder", "default_loader", "make_grid", "resnet18", "resnet34", "resnet50", "save_image", "transforms"]
