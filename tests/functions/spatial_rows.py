"""The rows for sequences and volumes, for instance norm, and for unfolding."""

from tests.functions.table import layers, rows

for x in [(2, 2, 3, 2, 3), (2, 3, 2, 3), (0, 2, 3, 2, 3)]:
    layers(
        "F.conv3d(a, b, c, (2, 1, 1), (1, 0, 1)); F.conv_transpose3d(a, b, c, (2, 1, 1), 0, (1, 0, 0))",
        x,
        (2, 2, 2, 2, 1),
        (2,),
    )
    layers(
        """F.max_pool3d(a, 2, (1, 1, 2), (0, 0, 1)); F.avg_pool3d(a, 2, 2, (1, 0, 0), True);
        F.adaptive_avg_pool3d(a, (2, None, 2)); F.adaptive_max_pool3d(a, (2, 1, 2))""",
        x,
    )
layers("F.conv3d(a, b, None, 1, 'same', (2, 1, 1), 2)", (1, 2, 3, 2, 2), (2, 1, 2, 1, 2))
layers("F.max_unpool3d(*F.max_pool3d(a, 2, return_indices=True), 2, output_size=(4, 3, 2))", (1, 2, 4, 3, 2))
for x in [(2, 2, 5), (2, 5)]:
    layers(
        """F.conv_transpose1d(a, b, c, 2, 1, 1); F.adaptive_avg_pool1d(a, 3); F.adaptive_max_pool1d(a, 3);
        F.max_unpool1d(*F.max_pool1d(a, 2, return_indices=True), 2)""",
        x,
        (2, 3, 2),
        (3,),
    )
for x in [(2, 2, 4, 3), (2, 4, 3), (0, 2, 4, 3)]:
    layers("F.unfold(a, 2, (2, 1), (1, 0), (3, 1)); F.adaptive_max_pool2d(a, (3, 2))", x)
for x in [(2, 8, 4), (8, 4), (0, 8, 4)]:
    layers("F.fold(a, (4, 3), 2, (2, 1), (1, 0), (3, 1))", x)
for x in [(2, 2, 3), (2, 2, 2, 1, 2)]:
    layers(
        """F.instance_norm(a); F.instance_norm(a, None, None, b, c, eps=0.1);
        F.instance_norm(a, constant(b, [1, 2]), constant(b, [3, 4]), b, c, False)""",
        x,
        (2,),
        (2,),
    )
for rank, x, mask in [(1, (2, 3, 2), (2, 3, 1)), (3, (3, 2, 1, 2), (3, 1, 1, 1))]:
    reference = f"a * (np.random.default_rng(0).random({mask}, np.float32) >= 0.5) * 2"
    rows(f"F.dropout{rank}d(a, rng=0)", x, reference=reference)
