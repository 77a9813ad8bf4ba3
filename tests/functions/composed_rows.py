"""The rows for the rarer activations and losses, and for norms, padding, grids and resizing."""

import numpy as np

from tests.functions.table import layers, positive, rows, unit

layers(
    """F.hardtanh(a, -0.5, 0.7); F.hardswish(a * 3); F.hardshrink(a); F.softshrink(a, 0.3); F.threshold(a, 0.1, 2);
    F.celu(a, 0.7); F.selu(a); F.mish(a); F.glu(a, axis=0); F.logsigmoid(a); F.softsign(a); F.tanhshrink(a);
    F.hardsigmoid(a * 3); F.normalize(a); F.normalize(a, 3, 0); F.rms_norm(a, (2, 3), eps=0.1)""",
    (2, 3),
)
for x in [(2, 3), (0, 3)]:
    layers("F.rms_norm(a, (3,), b, 1e-3)", x, (3,))
    layers("F.cosine_similarity(a, b); F.pairwise_distance(a, b, 3)", x, (1, 3))
    layers("F.bilinear(a, b, c, d)", x, (x[0], 2), (2, 3, 2), (2,))
rows("np.where(F.one_hot(a.argmax(1), 3), a, 0)", (2, 3), reference="a * (a == a.max(1, keepdims=True))")

rows("F.unflatten(a, 0, (2, -1))", (4, 2), reference="a.reshape(2, 2, 2)")
layers("F.pixel_shuffle(a, 2)", (1, 4, 1, 2))
layers("F.pixel_unshuffle(a, 2)", (1, 2, 4))
layers(
    """F.pad(a, (1, 2), value=3); F.pad(a, (-1, 1, 1, 0, 1, 0)); F.pad(a, (2, 1, 1, 0), 'reflect');
    F.pad(a, (2, -1), 'replicate'); F.pad(a, (1, 2, 0, 1), 'circular')""",
    (1, 2, 3),
)

layers(
    """F.interpolate(a, (5, 2), mode='nearest-exact'); F.interpolate(a, (2, 3), mode='area');
    F.interpolate(a, (4, 3), mode='bicubic'); F.interpolate(a, (2, 5), mode='bicubic', align_corners=True);
    F.interpolate(a, (2, 5), mode='bilinear', antialias=True); F.interpolate(a, 2, mode='bicubic', antialias=True);
    F.interpolate(a, (4, 2), mode='lanczos', antialias=True);
    F.interpolate(a[None], None, 1.5, 'trilinear', recompute_scale_factor=True)""",
    (1, 1, 3, 4),
)
layers(
    """F.grid_sample(a, b, align_corners=False); F.grid_sample(a, b, 'nearest', 'border', False);
    F.grid_sample(a, b, 'bilinear', 'reflection', True); F.grid_sample(a, b, 'bicubic', 'border', False)""",
    (2, 1, 2, 3),
    (2, 1, 2, 2),
)
layers("F.grid_sample(a, b / 2, align_corners=True)", (1, 2, 2, 2, 2), (1, 1, 1, 2, 3))
layers("F.affine_grid(a, (1, 1, 2, 3), False)", (1, 2, 3))
layers("F.affine_grid(a, (1, 1, 2, 2, 2), True)", (1, 3, 4))

layers("F.binary_cross_entropy(a, b, reduction='none')", unit(2, 3), 1 - unit(2, 3)[::-1])
layers(
    """F.smooth_l1_loss(a, b, beta=0.7); F.gaussian_nll_loss(a, b, c, True); F.poisson_nll_loss(a, c, full=True);
    F.poisson_nll_loss(c, b, False); F.mse_loss(a, b, weight=c); F.margin_ranking_loss(a, b, c, 0.3)""",
    (2, 3),
    (2, 3),
    positive(2, 3),
)
layers(
    """F.triplet_margin_loss(a, b, c, 2, swap=True); F.cosine_embedding_loss(a, b, constant(a, [1, -1]), -0.9);
    F.triplet_margin_with_distance_loss(a, b, c, distance_function=F.cosine_similarity)""",
    (2, 3),
    (2, 3),
    (2, 3),
)
layers(
    "F.ctc_loss(a, labels(a, [[1, 1], [2, 0]]), (4, 2), (2, 1)); F.ctc_loss(a[:, 0], labels(a, [0, 1]), (4,), (2,), 2)",
    -np.log(1 + positive(4, 2, 3)),
)
