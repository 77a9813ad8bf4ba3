"""Where `nn.functional` is excused from PyTorch's samples. `test_modules.py` covers what these leave out."""

import numpy as np

from tests.torch.excuses import differs, gradient_differs, refused, within


def repeats(x, indices, *args, output_size=None, **kwargs):
    """Whether an index may come twice in a channel: the windows overlap."""
    kernel, stride = (np.asarray(kwargs[name]) for name in ("kernel_size", "stride"))
    return bool(kwargs["stride"] is not None and (stride < kernel).any())


EXCUSES = {
    "group_norm layer_norm rms_norm": [refused("a negative eps", "eps must be in")],
    "local_response_norm": [
        differs("PyTorch rounds its means of integers", lambda x, *_, **__: not x.is_floating_point())
    ],
    "max_unpool1d max_unpool3d": [
        gradient_differs(
            "PyTorch gives a gradient even to a value that another has overwritten",
            repeats,
        )
    ],
    "silu.complex batch_norm.without_cudnn": [differs("these samples are complex, or for a GPU")],
    "batch_norm": [refused("an input with no channels", "needs an input shaped")],
    "embedding_bag": [refused("it is not offered", "scale_grad_by_freq")],
    "hardsigmoid": [within("PyTorch's slope is a sixth in float32", 1e-7)],
    "max_unpool2d": [gradient_differs("the windows overlap in nearly every sample")],
    "triplet_margin_with_distance_loss": [differs("the distance is one of PyTorch's own layers")],
    "multi_head_attention_forward": [gradient_differs("every sample drops at random")],
    "ctc_loss": [gradient_differs("PyTorch's is off by a term that the log_softmax before it cancels")],
}
EXCUSES = {" ".join(f"nn.functional.{name}" for name in key.split()): value for key, value in EXCUSES.items()}
