"""Sequences, images and volumes, as the images that the pooling ops take."""

from collections.abc import Sequence
from typing import Any

from kaiten.core.array import NdArray
from kaiten.guards.arguments import Size, choice, real, sizes
from kaiten.support.types import ArrayLike

from . import windows
from .ops import Average, Gather, Pick
from .windows import Windows


class Images:
    """The input of a pooling over `rank` axes as (N, C, H, W) images, and the way back to its own axes.

    A sequence is an image of one row. A volume is pooled twice: first within its planes, laid one below the other, and
    then across them, with each plane as one row. Neither needs a copy, and the first of equal cells still wins.
    """

    def __init__(self, op: str, x: ArrayLike, rank: int = 2, unbatched: bool = True) -> None:
        x = real(op, x)
        if x.ndim != rank + 2 and not (unbatched and x.ndim == rank + 1):
            axes = ("C, L", "C, H, W", "C, D, H, W")[rank - 1]
            raise ValueError(f"{op}: needs an input shaped (N, {axes}){f' or ({axes})' * unbatched}, got {x.shape}")
        if 0 in x.shape[-rank:]:
            raise ValueError(f"{op}: there is nothing to pool in an input of shape {x.shape}")
        self.op, self.rank, self.size = op, rank, x.shape[-rank:]
        added = x.ndim == rank + 1, False, rank == 1
        self.added_axes = tuple(0 if new else slice(None) for new in added) if any(added) else ()
        self.x: NdArray = x[tuple(None if new else slice(None) for new in added)] if any(added) else x

    def restore(self, y: NdArray) -> NdArray:
        return y[self.added_axes] if self.added_axes else y

    def strides(self, stride: Size | None, kernels: tuple[int, ...]) -> tuple[int, ...]:
        """Without a stride, which PyTorch also spells as an empty one, the windows lie side by side."""
        if stride is None or (isinstance(stride, tuple | list) and not stride):
            return kernels
        return sizes(self.op, "stride", stride, 1, self.rank)

    def sliding_windows(
        self,
        kernel_size: Size,
        stride: Size | None,
        padding: Size | str,
        dilation: Size,
        ceil_mode: bool,
        count_padding: bool = False,
    ) -> list[Windows]:
        op, rank = self.op, self.rank
        kernels, dilations = sizes(op, "kernel_size", kernel_size, 1, rank), sizes(op, "dilation", dilation, 1, rank)
        strides = self.strides(stride, kernels)
        spans = tuple((k - 1) * d + 1 for k, d in zip(kernels, dilations))
        if isinstance(padding, str) and choice(op, "padding", padding, ("same", "valid")) == "same":
            counts = [-(-n // s) for n, s in zip(self.size, strides)]
            pads = tuple(
                max((m - 1) * s + span - n, 0) // 2 for m, s, span, n in zip(counts, strides, spans, self.size)
            )
            count_padding = False
        else:
            pads = sizes(op, "padding", 0 if isinstance(padding, str) else padding, 0, rank)
            ceil_mode = ceil_mode and not isinstance(padding, str)
            counts = [windows.count_windows(*axis, ceil_mode) for axis in zip(self.size, spans, strides, pads)]
        if any(p >= span for p, span in zip(pads, spans)):
            raise ValueError(f"{op}: padding {pads} must be smaller than the window {spans}")
        if min(counts) < 1:
            raise ValueError(
                f"{op}: window {spans} is larger than input {self.size}{f' with padding {pads}' * any(pads)}"
            )
        axes = [
            windows.sliding(*axis, bool(count_padding))
            for axis in zip(self.size, kernels, strides, pads, dilations, counts)
        ]
        if max(dilations) > 1 and any((axis.starts >= axis.stops).any() for axis in axes):
            raise ValueError(
                f"{op}: with dilation {dilations} and padding {pads}, a window misses the input {self.size}"
            )
        return axes

    def _in_planes(self, axes: Sequence[Windows]) -> tuple[NdArray, Windows, Windows]:
        """The input, and the rows and columns of the first pooling."""
        if self.rank < 3:
            return self.x, axes[0] if self.rank == 2 else windows.adaptive(1, 1), axes[-1]
        depth, height, width = self.size
        return self.x.reshape(*self.x.shape[:2], depth * height, width), axes[1].repeated(depth), axes[2]

    def _across_planes(self, y: NdArray, planes: Windows) -> tuple[NdArray, Windows, Windows]:
        """The same for the second."""
        cells = y.shape[2] // planes.length * y.shape[3]
        return y.reshape(*y.shape[:2], planes.length, cells), planes, windows.adaptive(cells, cells)

    def _result(self, y: NdArray, axes: Sequence[Windows]) -> NdArray:
        return self.restore(y.reshape(*y.shape[:2], *[len(axis.starts) for axis in axes]) if self.rank == 3 else y)

    def average(self, axes: Sequence[Windows]) -> NdArray:
        x, rows, columns = self._in_planes(axes)
        y = Average(self.op, rows, columns)(x)
        if self.rank == 3:
            x, rows, columns = self._across_planes(y, axes[0])
            y = Average(self.op, rows, columns)(x)
        return self._result(y, axes)

    def pick(self, axes: Sequence[Windows], return_indices: bool, *draws: ArrayLike) -> Any:
        def picked(x: NdArray, rows: Windows, columns: Windows) -> Any:
            result = Pick(self.op, rows, columns, bool(return_indices))(x, *draws)
            return result if return_indices else (result, None)

        y, winners = picked(*self._in_planes(axes))
        if self.rank == 3:
            y, finalists = picked(*self._across_planes(y, axes[0]))
            winners = Gather()(winners, finalists) if return_indices else None
        return (self._result(y, axes), self._result(winners, axes)) if return_indices else self._result(y, axes)
