"""The layers with weights, other than those for sequences."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

from ... import nn
from ...core.interpreter import EAGER, under
from ...nn.common import cast
from .._tables import reraise
from .._tensor import Tensor, box, lacks, unbox
from . import functional as F
from ._composed import linear
from ._making import PLACEMENT, Weighted, adopting, layer, parameters_of, restart, run
from ._registry import as_kind, registered
from ._respelling import parameter
from ._views import LAYERS, view
from .parameter import Parameter, is_lazy

_EVERY_SETTING = """in_channels out_channels kernel_size stride padding dilation transposed output_padding groups bias
    padding_mode device dtype"""


class _Linear(Weighted):
    def forward(self, input: Tensor) -> Any:  # written out, as the commonest of all
        weight, bias = self.weight._x, self.bias
        try:
            return box(linear(cast(unbox(input), weight), weight, None if bias is None else bias._x))
        except ValueError as error:
            reraise(error)


class _Bilinear(Weighted):
    def forward(self, input1: Tensor, input2: Tensor) -> Any:  # type: ignore[override]
        return F.bilinear(input1, input2, self.weight, self.bias)


class _ConvNd(Weighted):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """For a program's own convolution, which gives every setting, and the sizes as tuples."""
        given: dict[str, Any] = dict(device=None, dtype=None, padding_mode="zeros")
        given.update(zip(_EVERY_SETTING.split(), args), **kwargs)
        if not (transposed := given.pop("transposed")):
            del given["output_padding"]
        super().__init__()
        vars(self)["_kind"] = getattr(nn, f"Conv{'Transpose' * transposed}{len(given['kernel_size'])}d")
        self._set_up(given)

    def _complete(self) -> None:
        vars(self).setdefault("output_padding", (0,) * self._kind.rank)
        self.transposed = self._kind.transposed

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
        convolution = view(self, self._kind)
        vars(convolution).update(weight=unbox(weight), bias=unbox(bias))
        return run(convolution.forward, input)

    def forward(self, input: Tensor) -> Any:
        return self._conv_forward(input, self.weight, self.bias)


class _ConvTransposeNd(_ConvNd):
    def forward(self, input: Tensor, output_size: Any = None) -> Any:
        return run(view(self, self._kind).forward, input, output_size)


class _NormBase(Weighted):
    def reset_running_stats(self) -> None:
        view(self, self._kind).reset_running_stats()

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:
        if self.num_batches_tracked is not None:  # which older files lack
            state_dict.setdefault(f"{prefix}num_batches_tracked", self.num_batches_tracked)
        super()._load_from_state_dict(state_dict, prefix, *others)


class _AnyBatchNorm(nn.normalization._BatchNorm):
    ranks = (2, 3, 4, 5)


def _check_input_dim(self: Any, input: Tensor) -> None:
    if input.ndim not in self._kind.ranks:
        raise ValueError(f"needs an input with {' or '.join(map(str, self._kind.ranks))} axes, got {input.shape}")


class _InstanceNorm(_NormBase):
    pass


def _in_one_process(self: Any, given: dict[str, Any]) -> None:
    if given.pop("process_group") is not None:
        lacks("process groups")
    Weighted._set_up(self, given)


class _Table(Weighted):
    """An embedding. It shares the memory of a `_weight` that it is given."""

    weight: Any

    def _set_up(self, given: dict[str, Any]) -> None:
        weight, is_frozen = given.pop("_weight"), given.pop("_freeze", False)
        for name in "sparse", "mode", "include_last_offset":
            if name in given:
                setattr(self, name, given.pop(name))
        Weighted._set_up(self, given)
        if weight is not None and weight.shape != self.weight.shape:
            raise ValueError(f"{type(self).__name__}: the weight has shape {weight.shape}, not {self.weight.shape}")
        if weight is not None:
            self.weight = Parameter(weight)
        self.weight.requires_grad = not is_frozen

    @classmethod
    def from_pretrained(cls, embeddings: Tensor, freeze: bool = True, *args: Any, **kwargs: Any) -> Self:
        if embeddings.ndim != 2:
            raise ValueError(f"{cls.__name__}.from_pretrained: needs a matrix, got shape {embeddings.shape}")
        made = cls(*embeddings.shape, *args, **kwargs, _weight=embeddings)  # type: ignore[call-arg]
        return made.requires_grad_(not freeze)


class _Bags(_Table):
    def forward(self, input: Tensor, offsets: Any = None, per_sample_weights: Any = None) -> Any:
        names = "max_norm", "norm_type", "scale_grad_by_freq", "mode", "include_last_offset", "padding_idx"
        settings = {name: getattr(self, name) for name in names}
        return F.embedding_bag(input, self.weight, offsets, per_sample_weights=per_sample_weights, **settings)


class LazyModuleMixin(Weighted):
    """Turns into its `cls_to_become` at its first call, or when a `state_dict` tells it its size."""

    cls_to_become: Any

    def has_uninitialized_params(self) -> bool:
        return "_deferred" in vars(self)

    def _become(self, ordinary: Any) -> None:
        (lazy := view(self, self._kind))._become(ordinary)
        setattr(self, self._kind._size, getattr(lazy, self._kind._size))
        for _, tensor in registered(self, "parameter") + registered(self, "buffer"):
            if is_lazy(tensor):
                as_kind(tensor, Parameter if isinstance(tensor, Parameter) else Tensor)
        del self._deferred
        if type(self).__module__ == __package__:  # a subclass of a program's keeps its methods
            self.__class__ = self.cls_to_become

    def _draft_for(self, offered: Mapping[Any, Any]) -> Any:
        return view(self, self._kind)._draft_for(offered)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:
        load = self.cls_to_become._load_from_state_dict
        given = {x: state_dict[prefix + name] for name, x in self._members() if prefix + name in state_dict}
        if draft := self._draft_for({x: tuple(value.shape) for x, value in given.items()}):
            self._become(draft)
        load(self, state_dict, prefix, *others)

    def forward(self, input: Tensor) -> Any:
        ordinary = self.cls_to_become
        if self.has_uninitialized_params():
            size = run((lazy := view(self, self._kind))._size_for, input.shape)
            under(EAGER, lambda: self._become(lazy._ordinary(size)))  # no part of what a recording follows
            under(EAGER, restart, self)
        return ordinary.forward(self, input)


def _lazy(name: str) -> None:
    kind, ordinary = getattr(nn, f"Lazy{name}"), LAYERS[name]
    members = dict(_kind=kind, cls_to_become=ordinary, __doc__=LazyModuleMixin.__doc__)
    layer(kind.__name__, (LazyModuleMixin, ordinary), parameters_of(kind), **members)


adopting(nn.Linear, "in_features out_features bias", _Linear)
adopting(nn.Bilinear, "in1_features in2_features out_features bias", _Bilinear)
adopting(nn.PReLU, "num_parameters")
adopting(nn.LayerNorm, "normalized_shape! eps elementwise_affine bias")
adopting(nn.RMSNorm, "normalized_shape! eps elementwise_affine")
adopting(nn.GroupNorm, "num_groups! num_channels! eps affine bias")
_lazy("Linear")

_LOOK_UP = "num_embeddings! embedding_dim! {} max_norm? norm_type? scale_grad_by_freq? {}"
adopting(nn.Embedding, _LOOK_UP.format("padding_idx?", "sparse?"), _Table)
_OPTIONS = dict(max_norm=None, norm_type=2.0, scale_grad_by_freq=False, mode="mean", sparse=False, _weight=None)
_OPTIONS |= dict(include_last_offset=False, padding_idx=None)
layer(
    "EmbeddingBag",
    _Bags,
    [*parameters_of(nn.Embedding)[:2], *[parameter(*item) for item in _OPTIONS.items()], *PLACEMENT],
    _kind=nn.Embedding,
    _shown=_LOOK_UP.format("", "mode' padding_idx?"),
)

_WINDOW = "in_channels! out_channels! kernel_size stride padding? dilation? output_padding? groups? bias? padding_mode?"
_STATISTICS = "num_features! eps momentum affine bias track_running_stats"
_NORM = parameters_of(_AnyBatchNorm)
_BatchNorm = layer(
    "_BatchNorm", _NormBase, _NORM, _kind=_AnyBatchNorm, _shown=_STATISTICS, _check_input_dim=_check_input_dim
)
layer("SyncBatchNorm", _BatchNorm, [*_NORM[:5], parameter("process_group", None), *_NORM[5:]], _set_up=_in_one_process)
for _n in 1, 2, 3:
    adopting(getattr(nn, f"Conv{_n}d"), _WINDOW, _ConvNd)
    adopting(getattr(nn, f"ConvTranspose{_n}d"), _WINDOW, _ConvTransposeNd)
    adopting(getattr(nn, f"BatchNorm{_n}d"), _STATISTICS, _BatchNorm)
    adopting(getattr(nn, f"InstanceNorm{_n}d"), _STATISTICS, _InstanceNorm)
    _lazy(f"Conv{_n}d")
    _lazy(f"BatchNorm{_n}d")
