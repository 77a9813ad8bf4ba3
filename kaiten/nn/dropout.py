"""Dropout layers."""

from .. import functions as F
from ..core.random import Seed
from ..guards.arguments import drop_chance
from .common import Stateless, own_generator


class _Dropout(Stateless):
    def __init__(self, p: float = 0.5, *, rng: Seed = None) -> None:
        self.p, self.rng = drop_chance(type(self).__name__, p), own_generator(rng)


class Dropout(_Dropout, function=F.dropout, settings="p training rng"):
    pass


class Dropout1d(_Dropout, function=F.dropout1d, settings="p training rng"):
    pass


class Dropout2d(_Dropout, function=F.dropout2d, settings="p training rng"):
    pass


class Dropout3d(_Dropout, function=F.dropout3d, settings="p training rng"):
    pass
