"""Muon (Jordan and others)."""

import math

import numpy as np

from kaiten.guards.arguments import choice, integer, number
from kaiten.support.types import Plain

from .base import Group, Optimizer, Parameters, State, slot


class Muon(Optimizer):
    """Momentum for matrices, with the singular values of each step brought near to 1 by Newton and Schulz's iteration.

    Give biases and other parameters to another optimizer. PyTorch iterates in bfloat16, and kaiten in the parameter's
    own precision, so their steps differ by a few percent.
    """

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        iteration = dict(ns_coefficients=ns_coefficients, eps=eps, ns_steps=ns_steps, adjust_lr_fn=adjust_lr_fn)
        super().__init__(
            params, dict(lr=lr, weight_decay=weight_decay, momentum=momentum, nesterov=nesterov, **iteration)
        )

    def add_param_group(self, group: Group) -> None:  # type: ignore[override]
        super().add_param_group(group)
        if odd := [p for p in self.param_groups[-1]["params"] if p.ndim != 2 or p.dtype.kind != "f"]:
            self.param_groups.pop()
            raise ValueError(
                f"Muon: trains only real matrices, but a parameter is {odd[0].dtype} of shape {odd[0].shape}; give "
                "that to another optimizer, such as AdamW"
            )

    def _check_settings(self, group: Group) -> None:
        super()._check_settings(group)
        choice("Muon", "adjust_lr_fn", group["adjust_lr_fn"], (None, "original", "match_rms_adamw"))
        group["ns_steps"] = integer("Muon", "ns_steps", group["ns_steps"], 0)
        if np.shape(group["ns_coefficients"]) != (3,):
            raise ValueError(f"Muon: ns_coefficients must be three numbers, got {group['ns_coefficients']}")
        group["ns_coefficients"] = tuple(number("Muon", "ns_coefficients", c) for c in group["ns_coefficients"])

    def update(self, p: Plain, grad: Plain, state: State, group: Group) -> None:
        m, (rows, columns), (a, b, c) = slot(state, "momentum_buffer", p), p.shape, group["ns_coefficients"]
        m += (1 - group["momentum"]) * (grad - m)
        x = grad + group["momentum"] * (m - grad) if group["nesterov"] else m
        x = (x.T if rows > columns else x) / max(float(np.linalg.norm(x)), group["eps"])
        for _ in range(group["ns_steps"]):  # each singular value s becomes a s + b s³ + c s⁵
            gram = x @ x.T
            x = a * x + (b * gram + c * gram @ gram) @ x
        like_adamw = group["adjust_lr_fn"] == "match_rms_adamw"
        gain = 0.2 * math.sqrt(max(rows, columns)) if like_adamw else math.sqrt(max(rows / max(columns, 1), 1))
        p *= 1 - group["lr"] * group["weight_decay"]
        p -= group["lr"] * gain * (x.T if rows > columns else x)
