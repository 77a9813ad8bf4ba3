"""The rows for `kaiten.functions`."""

import numpy as np

from tests.functions.table import layers, positive, rows, unit

for x in [(2, 3), (0, 3)]:
    layers(
        """F.relu(a); F.relu6(a * 5); F.leaky_relu(a, 0.2); F.elu(a, 0.7); F.gelu(a); F.gelu(a, approximate='tanh');
        F.silu(a); F.sigmoid(a); F.tanh(a); F.softplus(a); F.softplus(a, 2.0, 1.0); F.softmax(a, axis=-1);
        F.softmax(a, axis=0); F.log_softmax(a, axis=1)""",
        x,
    )
layers("F.prelu(a, b); F.prelu(a, b[:1])", (2, 3, 2), (3,))
rows("F.bnll(a)", (3,), reference="np.log(1 + np.exp(a))")
rows("F.power(a, 3, 2, 1)", (3,), reference="(1 + 2 * a) ** 3")
rows("F.threshold(a, 0.1) * a", (3,), reference="(a > 0.1) * a")
rows("F.logsumexp(a)", (2, 3), reference="np.log(np.exp(a).sum())")
rows("F.logsumexp(a, -1, True)", (2, 3), reference="np.log(np.exp(a).sum(-1, keepdims=True))")
rows("F.dropout(a, 0.4, rng=0)", (9,), reference="a * (np.random.default_rng(0).random(9, np.float32) >= 0.4) / 0.6")
rows(
    "F.dropout2d(a, rng=0)",
    (2, 3, 1, 2),
    reference="a * (np.random.default_rng(0).random((2, 3, 1, 1), np.float32) >= 0.5) * 2",
)
rows("F.flatten(a, 1)", (2, 3, 2), reference="a.reshape(2, 6)")
rows("F.transpose(a, [1, 0])", (2, 3, 1), reference="a[..., 0].T")

for x in [(2, 3), (3,), (2, 1, 3), (0, 3)]:
    layers("F.linear(a, b, c); F.linear(a, b)", x, (2, 3), (2,))
rows("F.inner_product(a, b, c, transpose=True)", (2, 2, 2), (4, 3), (3,), reference="a.reshape(2, 4) @ b + c")
rows("F.embedding([[0, 2], [2, 2]], a)", (3, 2), reference="a[[[0, 2], [2, 2]]]")
for x in [(2, 2, 4, 3), (2, 4, 3), (0, 2, 4, 3)]:
    layers(
        "F.conv2d(a, b, c, (2, 1), 1); F.conv2d(a, b[:, :1], None, 1, 1, (2, 1), 2); F.conv_transpose2d(a, b, c, 2, "
        "1, 1)",
        x,
        (2, 2, 2, 2),
        (2,),
    )
    layers(
        "F.max_pool2d(a, 2, 1, 1); F.avg_pool2d(a, 2, 2, 1); F.adaptive_avg_pool2d(a, (3, 2)); "
        "F.adaptive_avg_pool2d(a, (None, 4))",
        x,
    )
layers(
    "F.conv_transpose2d(a, b, None, (2, 1), 0, 0, 2, 2); F.conv_transpose2d(a, b, None, 1, 1, 1, 1, 2)",
    (1, 2, 2, 3),
    (2, 2, 2, 2),
)
for x in [(2, 2, 5), (2, 5)]:
    layers(
        "F.conv1d(a, b, c, 2, 1); F.max_pool1d(a, 2, ceil_mode=True); F.avg_pool1d(a, 3, 2, 1, "
        "count_include_pad=False)",
        x,
        (3, 2, 2),
        (3,),
    )
layers("F.max_unpool2d(*F.max_pool2d(a, 2, return_indices=True), 2, output_size=(5, 4))", (1, 2, 5, 4))
rows(
    "F.stochastic_pool2d(a, 2, training=False)",
    positive(1, 2, 2, 2),
    reference="(a * a).sum((2, 3), keepdims=True) / a.sum((2, 3), keepdims=True)",
)
rows(
    "F.stochastic_pool2d(a, (1, 2), rng=0)",
    positive(2, 3, 1, 2),
    reference="np.where(np.random.default_rng(0).random((2, 3, 1, 1)) * a.sum(3, keepdims=True) "
    "< a[..., :1], a[..., :1], a[..., 1:])",
)
for kind, reducer in [("max", "max"), ("avg", "mean")]:
    rows(
        f"F.fractional_{kind}_pool2d(a, (2, 2.5), overlapping=True, sequences=([0, 2], [0, 2, 5]))",
        (1, 2, 2, 5),
        reference=f"np.concatenate([a[..., s].{reducer}((2, 3), keepdims=True) for s in (slice(3), slice(2, 5))], 3)",
    )
layers(
    """F.interpolate(a, scale_factor=2); F.interpolate(a, (5, 2)); F.interpolate(a, scale_factor=(1.7, 0.7));
    F.interpolate(a, (5, 2), mode='bilinear'); F.interpolate(a, scale_factor=1.5, mode='bilinear');
    F.interpolate(a, (4, 1), mode='bilinear', align_corners=True); F.interpolate(a[0], 5, mode='linear')""",
    (1, 2, 2, 3),
)

for operation, reference in dict(
    sum="a + b + c",
    sub="a - b - c",
    prod="a * b * c",
    div="a / b / c",
    max="np.max([a, b, c], 0)",
    min="np.min([a, b, c], 0)",
).items():
    rows(f"F.Eltwise('{operation}')(a, b, c)", (2, 2), (2, 2), (2, 2), reference=reference)
rows("F.Eltwise('prod', stable_prod_grad=False)(a, b)", (2,), (2,), reference="a * b")
rows(
    "F.Eltwise('sub', [2, 3], True)(a, b, c)",
    (3, 2),
    (3, 2),
    (2, 3),
    reference="2 * c[0, :, None] * a - 3 * c[1, :, None] * b",
)

for x in [(3, 2), (2, 2, 3), (2, 2, 2, 2), (0, 2, 2)]:
    layers(
        "F.batch_norm(a, None, None, b, c, True); F.batch_norm(a, constant(b, [1, 2]), constant(b, [3, 4]), b, c)",
        x,
        (2,),
        (2,),
    )
for x in [(2, 2, 3), (2, 3), (0, 2, 3)]:
    layers(
        "F.layer_norm(a, (2, 3), b, c); F.layer_norm(a, (3,), b[0]); F.layer_norm(a, (3,), eps=0.1)", x, (2, 3), (2, 3)
    )
layers(
    "F.group_norm(a, 2, b, c); F.group_norm(a, 1); F.local_response_norm(a, 3, 0.5); F.local_response_norm(a, 2, "
    "0.5, 0.6, 2.0)",
    (2, 4, 2),
    (4,),
    (4,),
)
layers("F.scaled_dot_product_attention(a, b, c)", (2, 2, 2, 2), (2, 2, 3, 2), (2, 2, 3, 1))
layers(
    """F.scaled_dot_product_attention(a, b, c); F.scaled_dot_product_attention(a, b, c, is_causal=True, scale=0.3);
    F.scaled_dot_product_attention(a, b, c, d);
    F.scaled_dot_product_attention(a, b, c, constant(a, [[1, 0, 1], [0, 0, 0]]) > 0)""",
    (2, 2, 2),
    (2, 3, 2),
    (2, 3, 1),
    (2, 3),
)
for name, gates, state in [("rnn", 1, "b"), ("gru", 3, "b"), ("lstm", 4, "(b, b * b)")]:
    reference = f"recurrent('{name}', a, {state}, c, d, e, e * e)"
    rows(
        f"F.{name}(a, {state}, c, d, e, e * e)",
        (3, 2, 1),
        (2, 2),
        (2 * gates, 1),
        (2 * gates, 2),
        (2 * gates,),
        reference=reference,
    )

for reduction in ["mean", "sum", "none"]:
    layers(
        """F.mse_loss(a, b, $); F.l1_loss(a, b, $); F.huber_loss(a, b, $, delta=0.8); F.kl_div(a, b, $);
        F.kl_div(a, b, $, log_target=True); F.binary_cross_entropy_with_logits(a, b, $);
        F.binary_cross_entropy_with_logits(a, b, c, $, pos_weight=c * 2);
        F.cross_entropy(a, labels(a, [2, 0]), $); F.cross_entropy(a[0], labels(a, 1), $);
        F.cross_entropy(a, b, c, $, label_smoothing=0.2);
        F.cross_entropy(a, labels(a, [2, 1]), c, $, ignore_index=1, label_smoothing=0.1);
        F.nll_loss(a, labels(a, [1, -100]), c, $); F.cross_entropy(a.T[None], labels(a, [[2, -100]]), $)""".replace(
            "$", f"reduction='{reduction}'"
        ),
        (2, 3),
        unit(2, 3),
        positive(3),
    )
layers("F.kl_div(a, b * constant(a, [0, 1, 1]), reduction='batchmean')", (2, 3), unit(2, 3))
rows("F.euclidean_loss(a, b)", (2, 3), (2, 3, 1), reference="((a - b[..., 0]) ** 2).sum() / 4")
rows(
    "F.softmax_loss(a, [[1, 9]], 1, 9, 'full')",
    (1, 3, 2),
    reference="(np.log(np.exp(a[0, :, 0]).sum()) - a[0, 1, 0]) / 2",
)
rows(
    "kt.recompute(lambda a: (np.sin(a) * b, a.sum()), a)",
    np.array([1 + 1j, 2]),
    (2,),
    reference="np.sin(a) * b, a.sum()",
)
