"""What passes through each layer of a model, forward and backward."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.array import NdArray, asarray
from ..core.interpreter import Interpreter, running
from ..core.recording import no_grad
from ..core.views import protect
from ..guards.arguments import integer
from ..nn import Module
from ..support.interrupts import Finally
from ..support.trees import leaves
from ..support.types import Plain
from .figures import axes, literal, span

if TYPE_CHECKING:
    from matplotlib.axes import Axes


MOST_LAYERS = 40


def _label(name: str, module: Module) -> str:
    return f"{name}: {module._get_name()}".removeprefix(": ")


def gradient_flow(model: Module, *, ax: Axes | None = None) -> Axes:
    """The root mean square of each layer's gradient after backward, on a log scale, from the first layer down.

    A layer whose gradient is missing, zero or not finite says so in place of its bar.
    """
    if not isinstance(model, Module):
        raise TypeError(f"gradient_flow: needs an nn.Module, got {type(model).__name__}")
    layers: dict[str, list[Any]] = {}
    labels = {name: _label(name, module) for name, module in model.named_modules() if name}
    for name, parameter in model.named_parameters():
        layers.setdefault(labels.get(name.rpartition(".")[0], name), []).append(asarray(parameter).grad)
    if all(grad is None for grads in layers.values() for grad in grads):
        raise ValueError("gradient_flow: no parameter has a gradient; call it after backward and before zero_grad")
    ax = axes(ax, 6, 1.1 + 0.2 * max(len(layers), 5))
    sizes = np.zeros(len(layers))
    for row, grads in enumerate(layers.values()):
        parts = [np.abs(grad).astype(float).ravel() for grad in grads if grad is not None]
        size = np.hypot.reduce(joined) / joined.size**0.5 if parts and (joined := np.concatenate(parts)).size else None
        if size is not None and 0 < size < np.inf:
            sizes[row] = size
        else:
            note = "no gradient" if size is None else "zero" if size == 0 else "not finite"
            ax.text(0.01, row, note, color="tab:red", va="center", transform=ax.get_yaxis_transform())
    low, high = (sizes[sizes > 0].min(), sizes.max()) if sizes.any() else (1, 1)
    ax.set(xscale="log", xlim=(low / 10, high * 3), ylim=(len(layers) - 0.4, -0.6))
    ax.barh(np.arange(len(layers)), sizes)
    ax.set_yticks(range(len(layers)), [literal(name) for name in layers], fontsize=9)
    ax.set(xlabel="root mean square of the gradient", ylabel="layer")
    ax.set_axisbelow(True)
    ax.grid(axis="x", alpha=0.3)
    return ax


def activation_histograms(
    model: Module, *inputs: Any, layers: Any = None, bins: int = 60, ax: Axes | None = None, **keywords: Any
) -> Axes:
    """A histogram of the output of each layer in `model(*inputs, **keywords)`, with its spread and its share of zeros.

    `layers` is a class or a tuple of them, such as `nn.Tanh`. By default it is every layer that runs no other. The
    model runs in the mode that it is in, and its running statistics are left as they were.
    """
    op = "activation_histograms"
    if not isinstance(model, Module):
        raise TypeError(f"{op}: needs an nn.Module, got {type(model).__name__}")
    kinds = tuple(layers) if isinstance(layers, list | tuple) else (layers,)
    if layers is not None and not all(isinstance(kind, type) for kind in kinds):
        raise TypeError(f"{op}: layers must be a class, such as nn.Tanh, or several, got {layers!r}")
    bins, found = integer(op, "bins", bins, 1), _outputs(model, inputs, keywords, None if layers is None else kinds)
    if not 0 < len(found) <= MOST_LAYERS:
        advice = "choose some with layers=, as in layers=nn.ReLU" if found else "none of those asked for gave floats"
        raise ValueError(f"{op}: it can show 1 to {MOST_LAYERS} layers, and has {len(found)}; {advice}")
    finite = [y[np.isfinite(y)] for y in found.values()]
    ends = np.array([np.quantile(y, [0.002, 0.998]) for y in finite if y.size] or [np.array([-1, 1])])
    edges = span(ends, bins + 1)
    ax = axes(ax, 6.6, 0.8 + 0.45 * max(len(found), 3))
    for row, (y, usable) in enumerate(zip(found.values(), finite)):
        counts = np.histogram(usable, edges)[0] ** 0.5  # or a ReLU's zeros would flatten all else
        ax.stairs(row + 0.4 - 0.85 * counts / (counts.max() or 1), edges, baseline=row + 0.4, fill=True, color="C0")
        notes = [f"std {usable.std():.2g}"] if usable.size else []
        notes += [f"{np.mean(y == 0):.0%} zero"] * bool(np.mean(y == 0) >= 0.005)
        notes += [f"{y.size - usable.size:,} not finite"] * (usable.size < y.size)
        ax.text(1.01, row, "\n".join(notes), va="center", fontsize=8, transform=ax.get_yaxis_transform())
    ax.set_yticks(range(len(found)), [literal(name) for name in found], fontsize=9)
    ax.set(xlim=edges[[0, -1]], ylim=(len(found) - 0.5, -0.55), xlabel="output (heights are square roots of counts)")
    ax.set_axisbelow(True)
    ax.grid(axis="x", alpha=0.3)
    return ax


def _outputs(model: Module, inputs: Any, keywords: Any, kinds: Any) -> dict[str, Plain]:
    """The first float output of each layer, over all its runs, in the order in which they first ended."""
    labels = {id(module): _label(name, module) for name, module in model.named_modules()}
    found: dict[str, list[Plain]] = {}

    class Watcher(Interpreter):
        runs = 0

        def call(self, function: Any, run: Any, args: Any, kwargs: Any) -> Any:
            before = self.runs = self.runs + (id(function) in labels)
            result = self.below.call(function, run, args, kwargs)
            if id(function) in labels and (self.runs == before if kinds is None else isinstance(function, kinds)):
                arrays = [asarray(y).data for y in leaves(result) if isinstance(y, NdArray | np.ndarray)]
                for y in [y for y in arrays if y.dtype.kind == "f" and y.size][:1]:
                    found.setdefault(labels[id(function)], []).append(y.astype(float).ravel())
            return result

    buffers = [(x := asarray(buffer), x.data.copy()) for buffer in model.buffers()]

    def restore() -> None:
        for x, before in buffers:
            protect(x)[...] = before

    with Finally(restore), no_grad(), running(Watcher()):
        model(*inputs, **keywords)
    return {label: np.concatenate(runs) for label, runs in found.items()}
