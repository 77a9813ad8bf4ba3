"""Where factories, conversions and views cannot be held to PyTorch's samples."""

import math

from tests.torch.excuses import differs, gradient_differs

EXCUSES = {
    "bfloat16": [differs("NumPy has no such dtype")],
    "to_sparse sparse.mm": [differs("the samples are in layouts that NumPy cannot read; see test_shapes.py")],
    "normal bernoulli": [gradient_differs("the numbers are random; test_creation.py has the gradient")],
    "empty empty_like new_empty": [differs("PyTorch leaves the numbers to chance; test_creation.py has the shapes")],
    "resize_ resize_as_": [differs("new elements are left to chance", lambda x, to, **_: x.numel() < _count(to))],
}


def _count(size):
    return size.numel() if hasattr(size, "numel") else math.prod(size)
