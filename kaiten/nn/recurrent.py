"""Recurrent layers: stacked, and in one direction or both."""

from typing import Any

import numpy as np

from .. import functions as F
from ..core.array import NdArray, asarray
from ..guards.arguments import choice, drop_chance, integer
from ..support.types import ArrayLike
from .common import cast, uniform_parameter
from .module import Module

KINDS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


class _Recurrent(Module):
    gates: int
    state_parts = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
    ) -> None:
        op = type(self).__name__
        self.input_size, self.hidden_size = (
            integer(op, "input_size", input_size, 1),
            integer(op, "hidden_size", hidden_size, 1),
        )
        self.num_layers, self.dropout = integer(op, "num_layers", num_layers, 1), drop_chance(op, dropout)
        self.bias, self.batch_first, self.bidirectional = bool(bias), batch_first, bidirectional
        rows = self.gates * hidden_size
        for layer in range(num_layers):
            features = hidden_size * len(self._directions) if layer else input_size
            for direction in self._directions:
                for kind, shape in zip(KINDS, [(rows, features), (rows, hidden_size)] + [(rows,)] * 2 * self.bias):
                    setattr(self, f"{kind}_l{layer}{direction}", uniform_parameter(shape, hidden_size))

    @property
    def _directions(self) -> tuple[str, ...]:
        return ("", "_reverse") if self.bidirectional else ("",)

    def _run(self, x: NdArray, state: Any, *parameters: Any) -> tuple[NdArray, Any]:
        raise NotImplementedError

    def _first_states(self, hx: Any, x: NdArray, batch: tuple[int, ...]) -> list[Any]:
        """The starting state of each layer and direction."""
        shape = self.num_layers * len(self._directions), *batch, self.hidden_size
        if hx is None:
            return [None] * shape[0]
        if self.state_parts == 2 and not (isinstance(hx, tuple | list) and len(hx) == 2):
            raise TypeError(f"the state must be a pair (h, c), got {type(hx).__name__}")
        parts = [cast(part, x) for part in (hx if self.state_parts == 2 else [hx])]
        for part in parts:
            if part.shape != shape:
                raise ValueError(f"this input needs a state of shape {shape}, got {part.shape}")
        rows = [list(part if batch else part[:, None]) for part in parts]
        return list(zip(*rows)) if self.state_parts == 2 else rows[0]

    def forward(self, x: ArrayLike, hx: Any = None) -> tuple[NdArray, Any]:
        x = cast(x, vars(self)["weight_ih_l0"])
        if x.ndim not in (2, 3) or x.shape[-1] != self.input_size:
            axes = "N, T" if self.batch_first else "T, N"
            raise ValueError(
                f"needs an input shaped ({axes}, {self.input_size}) or (T, {self.input_size}), got {x.shape}"
            )
        batched = x.ndim == 3
        x = x[:, None] if not batched else x.swapaxes(0, 1) if self.batch_first else x
        first_states, last_states = iter(self._first_states(hx, x, x.shape[1:2] * batched)), []
        for layer in range(self.num_layers):
            x, outputs = F.dropout(x, self.dropout, self.training and layer > 0), []
            for reverse in self._directions:
                parameters = [getattr(self, f"{kind}_l{layer}{reverse}", None) for kind in KINDS]
                y, state = self._run(x[::-1] if reverse else x, next(first_states), *parameters)
                outputs.append(y[::-1] if reverse else y)
                last_states.append(state if self.state_parts == 2 else (state,))
            x = np.concatenate(outputs, 2) if self.bidirectional else outputs[0]
        parts = tuple(asarray([*part]) if batched else asarray([*part])[:, 0] for part in zip(*last_states))
        y = x[:, 0] if not batched else x.swapaxes(0, 1) if self.batch_first else x
        return y, parts if self.state_parts == 2 else parts[0]


class RNN(_Recurrent):
    """Layers of `F.rnn`. Takes (T, N, features) and an optional state, and returns the outputs and the last state.

    A state is (layers * directions, N, hidden_size). `batch_first` swaps T and N in the input and the outputs only.
    """

    gates = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
    ) -> None:
        super().__init__(input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional)
        self.nonlinearity = choice("RNN", "nonlinearity", nonlinearity, ("tanh", "relu"))

    def _run(self, x: NdArray, state: Any, *parameters: Any) -> tuple[NdArray, Any]:
        return F.rnn(x, state, **dict(zip(KINDS, parameters)), nonlinearity=self.nonlinearity)


class GRU(_Recurrent):
    """Layers of `F.gru`, used as `RNN` is."""

    gates = 3

    def _run(self, x: NdArray, state: Any, *parameters: Any) -> tuple[NdArray, Any]:
        return F.gru(x, state, *parameters)


class LSTM(_Recurrent):
    """Layers of `F.lstm`, used as `RNN` is, with a pair `(h, c)` for a state.

    >>> outputs, (h, c) = nn.LSTM(3, 5, num_layers=2, bidirectional=True)(np.zeros((7, 1, 3)))
    >>> outputs.shape, h.shape
    ((7, 1, 10), (4, 1, 5))
    """

    gates = 4
    state_parts = 2

    def _run(self, x: NdArray, state: Any, *parameters: Any) -> tuple[NdArray, Any]:
        return F.lstm(x, state, *parameters)
