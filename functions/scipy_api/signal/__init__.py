"""The rules for `scipy.signal`."""

from . import filters, spectra
from .convolution import STAND_INS

__all__ = ["STAND_INS", "filters", "spectra"]
