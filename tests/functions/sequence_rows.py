"""Rows for what the layers of sequences use."""

from tests.functions.table import layers

layers("F.scaled_dot_product_attention(a, b, c, enable_gqa=True)", (2, 4, 2, 2), (2, 2, 3, 2), (2, 1, 3, 1))
