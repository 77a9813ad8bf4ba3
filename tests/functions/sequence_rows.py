"""Rows for what the layers of sequences use."""

from kaiten import nn
from tests.functions.table import NAMES, layers, rows

layers("F.scaled_dot_product_attention(a, b, c, enable_gqa=True)", (2, 4, 2, 2), (2, 2, 3, 2), (2, 1, 3, 1))


def with_a_backward_hook(a, b):
    module = nn.Identity()
    module.register_full_backward_pre_hook(lambda module, grads: None)
    return module(a * b)


NAMES.update(with_a_backward_hook=with_a_backward_hook)
rows("with_a_backward_hook(a, b)", (2, 3), (3,), reference="a * b")
