"""Stochastic gradient descent."""

from kaiten.support.types import Plain

from .base import Group, Optimizer, Parameters, State, decayed, slot


class SGD(Optimizer):
    """`p -= lr * v`, where `v = momentum * v + (1 - dampening) * grad` starts as the first gradient.

    With `nesterov` the step looks ahead: `p -= lr * (grad + momentum * v)`.
    """

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
    ) -> None:
        super().__init__(
            params, dict(lr=lr, momentum=momentum, dampening=dampening, weight_decay=weight_decay, nesterov=nesterov)
        )

    def _check_settings(self, group: Group) -> None:
        super()._check_settings(group)
        if group["nesterov"] and (not group["momentum"] or group["dampening"]):
            raise ValueError("SGD: nesterov needs a momentum, and no dampening")

    def update(self, p: Plain, grad: Plain, state: State, group: Group) -> None:
        momentum, dampening = group["momentum"], group["dampening"] if "momentum_buffer" in state else 0
        grad = decayed(grad, p, group)
        if momentum:
            v = slot(state, "momentum_buffer", p)
            v *= momentum
            v += (1 - dampening) * grad if dampening else grad
            grad = grad + momentum * v if group["nesterov"] else v
        p -= group["lr"] * grad
