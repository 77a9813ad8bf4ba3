"""Which layers `fit` trains in eval mode. It ends in eval mode itself, so it notes on each layer what that hides."""

from ..nn import Module


class Modes:
    def __init__(self, model: Module) -> None:
        self.model = model
        root, *layers = model.modules()
        if _trains(root):
            self.frozen = [layer for layer in layers if not _trains(layer)]
        elif root._mode_in_fit is None:  # `eval()` on the whole model freezes nothing, and thaws nothing
            self.frozen = [layer for layer in layers if not layer.training and layer._mode_in_fit is False]
        else:  # a frozen part of another model, which is now to be trained by itself
            self.frozen = []

    def train(self) -> None:
        self.model.train()
        for layer in self.frozen:
            layer.training = layer._mode_in_fit = False

    def rest(self) -> None:
        frozen = set(map(id, self.frozen))
        self.model.eval()
        for layer in self.model.modules():
            layer._mode_in_fit = id(layer) not in frozen


def _trains(layer: Module) -> bool:
    return layer.training or bool(layer._mode_in_fit)
