"""Recurrent layers: stacked, in one direction or both, over padded or packed sequences; and their single steps."""

from typing import Any

import numpy as np

from .. import functions as F
from ..core.array import NdArray, asarray
from ..guards.arguments import choice, drop_chance, integer
from ..support.types import ArrayLike, Plain, Shape
from .common import cast, redraw, uniform_parameter
from .module import Module
from .utils.rnn import PackedSequence, orders, real_steps, row_numbers, with_row

KINDS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


class _Gated(Module):
    """What a layer and a cell share. Here a state is a tuple: `(h,)`, or an LSTM's `(h, c)`."""

    gates: int
    state_parts = 1

    def _set_sizes(self, input_size: int, hidden_size: int, bias: bool) -> None:
        self.input_size = integer(type(self).__name__, "input_size", input_size, 1)
        self.hidden_size, self.bias = integer(type(self).__name__, "hidden_size", hidden_size, 1), bool(bias)

    def _add_weights(self, suffix: str, features: int, fed_back: int) -> None:
        rows = self.gates * self.hidden_size
        for kind, shape in zip(KINDS, [(rows, features), (rows, fed_back)] + [(rows,)] * 2 * self.bias):
            setattr(self, kind + suffix, uniform_parameter(shape, self.hidden_size))

    def _weights(self, suffix: str) -> list[Any]:
        return [getattr(self, kind + suffix, None) for kind in KINDS]

    def reset_parameters(self) -> None:
        redraw(self.hidden_size, *self.parameters())

    def _state_from(self, hx: Any, x: NdArray, *shapes: Shape) -> list[NdArray]:
        if self.state_parts == 2 and not (isinstance(hx, tuple | list) and len(hx) == 2):
            raise TypeError(f"the state must be a pair (h, c), got {type(hx).__name__}")
        parts = [cast(part, x) for part in (hx if self.state_parts == 2 else [hx])]
        for part, shape in zip(parts, shapes):
            if part.shape != shape:
                raise ValueError(f"this input needs a state of shape {shape}, got {part.shape}")
        return parts

    def _run(self, x: NdArray, state: Any, *weights: Any) -> tuple[NdArray, tuple[NdArray, ...]]:
        """The outputs for (T, N, features), and the last state."""
        if self.state_parts == 2:
            return F.lstm(x, state, *weights)
        options = {"nonlinearity": vars(self)["nonlinearity"]} if self.gates == 1 else {}
        y, h = (F.rnn if options else F.gru)(x, state and state[0], *weights, **options)
        return y, (h,)


def _with_inputs(x: Any, weight: Any, more: Any, their_weight: Any) -> tuple[Any, Any]:
    """An input and its weight, with `more` features."""
    return np.concatenate([x, more], 2), np.concatenate([weight, their_weight], 1)


class _Padding:
    """Where the sequences of a batch end. All start at the first step, so their padding comes too late to matter."""

    def __init__(self, real: Plain) -> None:
        steps, samples = np.arange(len(real))[:, None], np.arange(real.shape[1])
        lengths = real.sum(0)
        self.real, self.last = real, (lengths - 1, samples)
        self.mirror = np.where(real, lengths - 1 - steps, steps) * real.shape[1] + samples

    def reversed(self, x: NdArray) -> NdArray:
        """Each sequence backwards, and still ahead of its padding."""
        return x.reshape(self.real.size, x.shape[2])[self.mirror]


class _Recurrent(_Gated):
    proj_size = 0
    _resting: tuple[int, ...] = ()  # for each gate, the end to which padding drives it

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
        self._set_sizes(input_size, hidden_size, bias)
        self.num_layers, self.dropout = integer(op, "num_layers", num_layers, 1), drop_chance(op, dropout)
        self.batch_first, self.bidirectional, width = batch_first, bidirectional, self.proj_size or hidden_size
        for layer in range(num_layers):
            for direction in self._directions:
                self._add_weights(
                    f"_l{layer}{direction}", width * len(self._directions) if layer else input_size, width
                )
                if self.proj_size:
                    setattr(
                        self, f"weight_hr_l{layer}{direction}", uniform_parameter((width, hidden_size), hidden_size)
                    )

    @property
    def _directions(self) -> tuple[str, ...]:
        return ("", "_reverse") if self.bidirectional else ("",)

    def flatten_parameters(self) -> None:
        """Nothing: it arranges the weights for a GPU in PyTorch."""

    def _first_states(self, hx: Any, x: NdArray, batch: Shape, order: Any) -> list[Any]:
        """The starting state of each layer and direction, with its samples indexed by `order`."""
        count = self.num_layers * len(self._directions)
        if hx is None:
            return [None] * count
        shapes = [(count, *batch, width) for width in (self.proj_size or self.hidden_size, self.hidden_size)]
        return list(zip(*[part[:, order] for part in self._state_from(hx, x, *shapes)]))

    def _one_way(self, x: NdArray, state: Any, suffix: str, padding: _Padding | None) -> tuple[Any, tuple[Any, ...]]:
        """One layer in one direction. What the plain recurrence lacks is given to it as more inputs."""
        w_ih, w_hh, *biases = self._weights(suffix)
        if padding is not None and self._resting:
            push = np.repeat(self._resting, self.hidden_size) * max(float(np.finfo(x.dtype).max) ** 0.25, 1e4)
            x, w_ih = _with_inputs(x, w_ih, ~padding.real[..., None], push[:, None].astype(x.dtype))
        if self.proj_size:  # the recurrence runs on what is yet to be projected, and its weight does the projecting
            w_hr = getattr(self, f"weight_hr{suffix}")
            if state is not None:
                first = np.concatenate([state[0][None], np.zeros((len(x) - 1, *state[0].shape), x.dtype)])
                (x, w_ih), state = _with_inputs(x, w_ih, first, w_hh), (None, state[1])
            w_hh = w_hh @ w_hr
        y, (h, *others) = self._run(x, state, w_ih, w_hh, *biases)
        h = h if padding is None else y[padding.last]
        return (F.linear(y, w_hr), (F.linear(h, w_hr), *others)) if self.proj_size else (y, (h, *others))

    def _layers(self, x: Any, first_states: list[Any], padding: _Padding | None = None) -> tuple[Any, list[NdArray]]:
        """The outputs for (T, N, features), and the parts of the last state."""
        turn, last_states = (lambda x: x[::-1]) if padding is None else padding.reversed, []  # type: ignore[var-annotated]
        for layer in range(self.num_layers):
            x, outputs = F.dropout(x, self.dropout, self.training and layer > 0), []
            for reverse in self._directions:
                state = first_states[len(last_states)]
                y, state = self._one_way(turn(x) if reverse else x, state, f"_l{layer}{reverse}", padding)
                outputs.append(turn(y) if reverse else y)
                last_states.append(state)
            x = np.concatenate(outputs, 2) if self.bidirectional else outputs[0]
        return x, [asarray([*part]) for part in zip(*last_states)]

    def _packed(self, sequence: PackedSequence, hx: Any) -> tuple[PackedSequence, list[NdArray]]:
        data, real, (order, back) = cast(sequence.data, self._weights("_l0")[0]), real_steps(sequence), orders(sequence)
        if data.shape[1:] != (self.input_size,):
            raise ValueError(f"needs packed data shaped (steps, {self.input_size}), got {data.shape}")
        x = with_row(data, 0)[row_numbers(real)]
        y, parts = self._layers(x, self._first_states(hx, x, real.shape[1:], order), _Padding(real))
        rows = y.reshape(real.size, y.shape[2])[np.flatnonzero(real)]
        return sequence._replace(data=rows), [part[:, back] for part in parts]

    def _padded(self, x: NdArray, hx: Any) -> tuple[NdArray, list[NdArray]]:
        if x.ndim not in (2, 3) or x.shape[-1] != self.input_size:
            axes = "N, T" if self.batch_first else "T, N"
            raise ValueError(
                f"needs an input shaped ({axes}, {self.input_size}) or (T, {self.input_size}), got {x.shape}"
            )
        if x.ndim == 2:
            y, parts = self._layers(x[:, None], self._first_states(hx, x, (), None))
            return y[:, 0], [part[:, 0] for part in parts]
        x = x.swapaxes(0, 1) if self.batch_first else x
        y, parts = self._layers(x, self._first_states(hx, x, x.shape[1:2], slice(None)))
        return y.swapaxes(0, 1) if self.batch_first else y, parts

    def forward(self, x: ArrayLike, hx: Any = None) -> tuple[Any, Any]:
        is_packed = isinstance(x, PackedSequence)
        y, parts = self._packed(x, hx) if is_packed else self._padded(cast(x, self._weights("_l0")[0]), hx)
        return y, tuple(parts) if self.state_parts == 2 else parts[0]


class RNN(_Recurrent):
    """Layers of `F.rnn`. Takes (T, N, features) and an optional state, and returns the outputs and the last state.

    A state is (layers * directions, N, hidden_size). `batch_first` swaps T and N in the input and the outputs only.
    Given a `PackedSequence` it returns one, and each sequence's state is that after its own last step.
    """

    gates = 1
    _resting = (-1,)  # so that a ReLU cannot overflow there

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


class GRU(_Recurrent):
    """Layers of `F.gru`, used as `RNN` is."""

    gates = 3


class LSTM(_Recurrent):
    """Layers of `F.lstm`, used as `RNN` is, with a pair `(h, c)` for a state.

    With a `proj_size`, each `h` is projected to that many features before it is output or fed back.

    >>> outputs, (h, c) = nn.LSTM(3, 5, num_layers=2, bidirectional=True)(np.zeros((7, 1, 3)))
    >>> outputs.shape, h.shape
    ((7, 1, 10), (4, 1, 5))
    """

    gates = 4
    state_parts = 2
    _resting = -1, 1, 0, 0  # with nothing let in and nothing forgotten, the cell state stays as it was

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
    ) -> None:
        self.proj_size = integer("LSTM", "proj_size", proj_size, 0)
        if proj_size >= integer("LSTM", "hidden_size", hidden_size, 1):
            raise ValueError(f"LSTM: proj_size {proj_size} must be less than hidden_size {hidden_size}")
        super().__init__(input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional)


class _Cell(_Gated):
    def __init__(self, input_size: int, hidden_size: int, bias: bool = True) -> None:
        self._set_sizes(input_size, hidden_size, bias)
        self._add_weights("", input_size, hidden_size)
        if not bias:
            self.bias_ih = self.bias_hh = None

    def forward(self, x: ArrayLike, hx: Any = None) -> Any:
        weights = self._weights("")
        x = cast(x, weights[0])
        if x.ndim not in (1, 2) or x.shape[-1] != self.input_size:
            raise ValueError(f"needs an input shaped (N, {self.input_size}) or ({self.input_size},), got {x.shape}")
        state = None if hx is None else self._state_from(hx, x, *[(*x.shape[:-1], self.hidden_size)] * 2)
        if x.ndim == 2:
            _, parts = self._run(x[None], state, *weights)
        else:
            _, parts = self._run(x[None, None], state and [part[None] for part in state], *weights)
            parts = tuple(part[0] for part in parts)
        return parts if self.state_parts == 2 else parts[0]


class RNNCell(_Cell):
    """One step of an `RNN`. Takes (N, features) or (features,), and an optional state, and returns the next state."""

    gates = 1

    def __init__(self, input_size: int, hidden_size: int, bias: bool = True, nonlinearity: str = "tanh") -> None:
        super().__init__(input_size, hidden_size, bias)
        self.nonlinearity = choice("RNNCell", "nonlinearity", nonlinearity, ("tanh", "relu"))


class GRUCell(_Cell):
    """One step of a `GRU`, used as `RNNCell` is."""

    gates = 3


class LSTMCell(_Cell):
    """One step of an `LSTM`, used as `RNNCell` is, with a pair `(h, c)` for a state.

    >>> h, c = nn.LSTMCell(3, 5)(np.zeros((2, 3)))
    >>> h.shape
    (2, 5)
    """

    gates = 4
    state_parts = 2
