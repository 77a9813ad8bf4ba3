"""L-BFGS (Liu and Nocedal)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kaiten.core.array import NdArray, plain
from kaiten.core.interpreter import composite
from kaiten.core.recording import recording
from kaiten.core.views import protect
from kaiten.guards.arguments import choice, integer
from kaiten.support.interrupts import Finally
from kaiten.support.types import Plain

from .base import Group, Optimizer, Parameters, State
from .line_search import Trial, strong_wolfe

_STATE = {"n_iter", "func_evals", "d", "t", "old_dirs", "old_stps", "prev_flat_grad"}


def _reals(a: Plain) -> Plain:
    return np.ravel(a).view(a.real.dtype)


class LBFGS(Optimizer):
    """A quasi-Newton method, for a loss that is the same each time it is computed.

    `step(closure)` makes up to `max_iter` updates. The closure clears the gradients, computes the loss, calls
    `backward` and returns the loss. It may clip the parameters first. `line_search_fn="strong_wolfe"` makes each update
    a descent.

    >>> x = nn.Parameter([3.0, -2.0])
    >>> optimizer = optimizers.LBFGS([x], line_search_fn="strong_wolfe")
    >>> def closure():
    ...     optimizer.zero_grad()
    ...     loss = ((x - 1) ** 2).sum()
    ...     loss.backward()
    ...     return loss
    >>> first_loss = optimizer.step(closure)
    >>> x.data.round(6)
    array([1., 1.])
    """

    def __init__(
        self,
        params: Parameters,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        max_eval = integer("LBFGS", "max_iter", max_iter, 0) * 5 // 4 if max_eval is None else max_eval
        tolerances = dict(tolerance_grad=tolerance_grad, tolerance_change=tolerance_change)
        counts = dict(max_iter=max_iter, max_eval=max_eval, history_size=history_size)
        super().__init__(params, dict(lr=lr, line_search_fn=line_search_fn, **counts, **tolerances))

    def add_param_group(self, group: Group) -> None:  # type: ignore[override]
        if self.param_groups:
            raise ValueError("LBFGS: takes one group of parameters, as it moves them all as one vector")
        super().add_param_group(group)

    def _check_settings(self, group: Group) -> None:
        super()._check_settings(group)
        choice("LBFGS", "line_search_fn", group["line_search_fn"], (None, "strong_wolfe"))
        for name, least in dict(max_iter=0, max_eval=0, history_size=1).items():
            group[name] = integer("LBFGS", name, group[name], least)

    def _state_names(self, group: Group) -> set[str]:
        return _STATE

    def _state_shape(self, p: NdArray) -> tuple[int, ...]:
        return self._flat(plain).shape

    def _flat(self, part: Callable[[Any], Plain]) -> Plain:
        flat = np.concatenate([_reals(part(p)) for p in self._parameters()])
        return flat.astype(np.promote_types(flat.dtype, np.float32), copy=False)

    def _place(self, flat: Plain) -> None:
        for p in self._parameters():
            data = protect(p)
            own, flat = np.split(flat, [data.size * (1 + (data.dtype.kind == "c"))])
            data[...] = own.astype(data.real.dtype).view(data.dtype).reshape(data.shape)

    @composite
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Returns the first loss. After an error or Ctrl-C, the parameters are those of the last whole update."""
        if closure is None:
            raise TypeError("LBFGS: step needs a closure that computes the gradients and returns the loss")
        (group,), first = self.param_groups, self._parameters()[0]
        state, x = dict(self.state.get(first, {})), self._flat(plain)
        losses: list[Any] = []
        counted, d = state.get("func_evals", 0), np.zeros_like(x)

        def attempt(t: float) -> Trial:
            if t:
                self._place(x + t * d)
            with recording():
                loss = closure()
            if loss is None:
                raise TypeError("LBFGS: the closure must return the loss")
            for check in Optimizer._before_step:
                check(self)
            losses.append(None if losses else loss)  # only the first is returned, so the others may be freed
            grad = self._flat(lambda p: np.zeros(p.shape, p.dtype) if p.grad is None else p.grad)
            return Trial(t, float(np.asarray(plain(loss)).item()), float(grad @ d), grad)

        with Finally(lambda: self._place(x)):
            now, small = attempt(0), group["tolerance_change"]
            x = self._flat(plain)  # a closure may move the parameters, as one that clips an image does
            for left in reversed(range(group["max_iter"])):
                if abs(now.grad).max(initial=0) <= group["tolerance_grad"]:
                    break
                d = _direction(state, now.grad, group["history_size"])
                t = group["lr"] * (1 if "d" in state else min(1, 1 / float(abs(now.grad).sum())))
                start = now = now._replace(t=0, slope=float(now.grad @ d))
                is_descent, reached = not start.slope > -small, None
                if is_descent and group["line_search_fn"]:
                    now = strong_wolfe(attempt, start, t, group["max_eval"] - len(losses), 1e-9 / float(abs(d).max()))
                    t = now.t
                elif is_descent and left:
                    now, reached = attempt(t), self._flat(plain)
                state.update(d=d, t=t, prev_flat_grad=start.grad, n_iter=state.get("n_iter", 0) + 1)
                reached = x + is_descent * t * d if reached is None else reached
                x, self.state[first] = reached, state | {"func_evals": counted + len(losses)}
                if len(losses) >= group["max_eval"] or abs(t * d).max() <= small or abs(now.loss - start.loss) < small:
                    break
        return losses[0]


def _direction(state: State, grad: Plain, history: int) -> Plain:
    """`-H grad`, where H is the inverse Hessian that the last steps `s` and the changes `y` of the gradient suggest."""
    ys, ss = state.setdefault("old_dirs", []), state.setdefault("old_stps", [])
    if "d" in state and (y := grad - state["prev_flat_grad"]) @ (s := state["t"] * state["d"]) > 1e-10:
        ys, ss = state["old_dirs"], state["old_stps"] = [*ys, y][-history:], [*ss, s][-history:]
    d, shares = -grad, []
    for y, s in zip(ys[::-1], ss[::-1]):
        shares.append((curvature := s @ y, share := s @ d / curvature))
        d -= share * y
    if ys:
        d *= shares[0][0] / (ys[-1] @ ys[-1])
    for y, s, (curvature, share) in zip(ys, ss, shares[::-1]):
        d += (share - y @ d / curvature) * s
    return d
