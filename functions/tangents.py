"""Forward-mode rules for ops whose kind does not give one. They save transposing `backward`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kaiten.core.gradients import opener
from kaiten.core.tape import Call
from kaiten.transforms.forward import Tangents, linear, tangent_rule

from .activation.softmax import LogSoftmax, Softmax, softmax_gradient
from .convolution.unfolding import Fold, Unfold
from .interpolation import Resample
from .numpy_api.fourier import Fourier
from .operators.gathering import Put, Take
from .pooling.ops import Average, Gather, Pick, Scatter

for _kind in Average, Fold, Fourier, Resample, Unfold:
    tangent_rule.register(_kind, linear)


@tangent_rule.register
def _indexed(op: Take | Put | Gather | Scatter, call: Call, inputs: Sequence[Any], tangents: Tangents) -> Any:
    count = 1 + isinstance(op, Put)
    return linear(lambda *values: op(*values, *inputs[count:]), call, inputs[:count], tangents[:count])


@tangent_rule.register
def _pick(op: Pick, call: Call, inputs: Sequence[Any], tangents: Tangents) -> Any:
    return Gather()(tangents[0], op.winners(opener(as_ops=True)(call, False))), None


@tangent_rule.register
def _softmax(op: Softmax | LogSoftmax, call: Call, inputs: Sequence[Any], tangents: Tangents) -> Any:
    y, (t,) = opener(as_ops=True)(call, False).output, tangents
    if isinstance(op, Softmax):
        return softmax_gradient(y, t, op.axis)  # its Jacobian is symmetric
    return t - (np.exp(y) * t).sum(op.axis, keepdims=True)
