"""Every op that exports, in ONNX Runtime, at sizes other than the traced ones."""

import itertools
import re

import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from kaiten.formats.onnx import converting
from tests.formats.onnx.runtime import Exported
from tests.functions.test_ops import ROWS, evaluate, label, single
from tests.helpers import normal
from tests.program.test_trace import other_numbers

# Each must export with a free batch, height and width. `a` and `b` are images (N, 4, H, W), and `w` is (4, 4, 3, 3).
EXPRESSIONS = """
    a + b; a - 2; a * b; 1 / a; abs(a) ** b; -a; +a; a // 0.3; a % -0.7; np.fmod(a, 0.7); np.fabs(a); np.square(a)
    np.reciprocal(a); np.sqrt(a * a); np.exp(a); np.exp2(a); np.expm1(a); np.log(a * a); np.log2(a * a); np.log10(a * a)
    np.log1p(a * a); np.sin(a); np.cos(a); np.tan(a / 4); np.arcsin(a / 9); np.arccos(a / 9); np.arctan(a); np.sinh(a)
    np.cosh(a); np.tanh(a); np.arcsinh(a); np.arccosh(2 + a * a); np.arctanh(a / 9); np.arctan2(a, b); np.hypot(a, b)
    np.logaddexp(a, b); np.floor(a); np.ceil(a); np.rint(a); np.trunc(a); np.round(a, 1); np.sign(a); np.conjugate(a)
    np.maximum(a, b); np.minimum(a, 0); np.clip(a, -1, b); np.deg2rad(a); np.radians(a); np.rad2deg(a); np.degrees(a)
    special.erf(a); special.expit(a); np.isnan(a); np.isinf(a); np.isfinite(a); a.detach(); a.astype(np.int32) * 2
    np.where((a > 0) & ~(b <= 1) | (a == b) ^ (a >= 2), a, 0); np.where(a != b, a < b, False)
    np.logical_and(a > 0, np.logical_not(b > 0)); np.logical_or(a > 0, np.logical_xor(b > 0, a > 1))
    a.sum(1); a.mean((2, 3)); a.max(-1); a.min(); a.prod(1); a.var(0); a.std((2, 3), ddof=1); a.sum() / a.size
    np.linalg.norm(a, axis=1); a.cumsum(2); a.argmax(1); a.argmin(); (a > 2).any(1); (a > -2).all(); np.sort(a, 2)
    np.argsort(a, 1); a @ b.mT; np.einsum('nchw,nchw->nh', a, b); np.tensordot(a, w[..., 0, 0], (1, 1))
    a.reshape(len(a), -1); a.reshape(-1, 2, 2, *a.shape[2:]); a.ravel().reshape(a.shape); a.transpose(3, 0, 2, 1)
    np.broadcast_to(w[0, :, :1, :1], a.shape) * a; np.stack([a, b], 2); np.concatenate([a, b], -1); np.split(a, 2, 1)
    np.zeros_like(a); np.ones_like(a); np.full_like(a, 2); written(np.empty_like(a), np.s_[:], a)
    a + np.zeros(a.shape, 'f')
    a * np.arange(a.shape[3], dtype='f'); np.pad(a, 1); np.pad(a, [(0, 0), (0, 0), (1, 2), (2, 1)], 'reflect')
    np.pad(a, 1, 'edge'); np.tile(a, (2, 1)); a.repeat(2, 2); np.roll(a, -2, 3); np.flip(a, 2); np.take(a, [2, 0], 1)
    np.take_along_axis(a, np.argsort(b, 1), 1); a[:, 1, None, 2:-1, ::2]; a[..., : a.shape[3] // 2]; a[:, [0, 2], :, 1]
    a[:, :, [0, 1], [[2], [0]]]; a[np.arange(len(a)), b[:, :, 0, 0].argmax(1)]; a[:, [True, False, False, True]]
    written(a, np.s_[:, 1:3], b[:, :1]); written(a, b > 0, 0)
    F.relu(a); F.relu6(4 * a); F.leaky_relu(a, 0.1); F.prelu(a, w[0, :, 0, 0]); F.sigmoid(a); F.gelu(a); F.elu(a)
    F.gelu(a, 'tanh'); F.silu(a); F.bnll(a); F.softplus(a); F.threshold(a); F.power(a, 2, 3, 1); F.softmax(a, 1)
    F.log_softmax(a); F.logsumexp(a, (1, 2)); F.linear(a.swapaxes(1, 3), w[..., 0, 0], w[0, :, 0, 0]); F.flatten(a, 1)
    F.conv2d(a, w, w[0, :, 0, 0], 2, 1); F.conv2d(a, w[:, :2, :2], padding='same', dilation=(1, 2), groups=2)
    F.conv1d(a.sum(2), w[..., 0], stride=2); F.conv_transpose2d(a, w, None, 2, 1, 1, 2); F.dropout(a, training=False)
    F.batch_norm(a, w[0, :, 0, 0], w[1, :, 0, 0] ** 2); F.batch_norm(a, None, None, training=True); F.group_norm(a, 2)
    F.layer_norm(a.swapaxes(1, 3), 4, w[0, :, 0, 0]); F.local_response_norm(a, 3, 0.5); F.local_response_norm(a, 2, 0.5)
    F.max_pool2d(a, 3, 2, 1, return_indices=True); F.max_pool2d(a, 2, 2, 2, 3, True); F.max_pool2d(a, a.shape[2:])
    F.max_pool1d(a.sum(2), 2); F.avg_pool1d(a.sum(2), 3, 2, 1, True); F.avg_pool2d(a, a.shape[2:])
    F.avg_pool2d(a, 3, 2, 1, True, divisor_override=2, activation='relu6'); F.stochastic_pool2d(F.relu(a), 3, 2, False)
    F.max_pool2d(a, 3, 2, 'same'); F.avg_pool2d(a, (2, 3), 2, 'same'); F.adaptive_avg_pool2d(a, 1)
    F.adaptive_avg_pool2d(a, (3, 5)); F.interpolate(a, scale_factor=2); F.interpolate(a, scale_factor=1.7)
    F.interpolate(a, (21, 5)); F.interpolate(a, scale_factor=1.5, mode='bilinear')
    F.interpolate(a, [2 * n - 1 for n in a.shape[2:]], mode='bilinear', align_corners=True)
    F.Eltwise('sub', [2, 3])(a, b); F.Eltwise('max')(a, b, -a); F.Eltwise('div')(a, b)
    F.embedding(a.argmax(1), w[..., 0, 0])
    F.scaled_dot_product_attention(*[x.swapaxes(1, 3) for x in (a, b, b)], is_causal=True)
    F.scaled_dot_product_attention(*[x.swapaxes(1, 3) for x in (a, b, b)], a.swapaxes(1, 3)[..., :1] > 0)
    F.lstm(a.sum(3).transpose(2, 0, 1), None, w.reshape(-1, 4)[:12], w.reshape(-1, 3)[:12], w.ravel()[:12])
    F.gru(a.sum(3).transpose(2, 0, 1), b[:, :3, 0, 0], w.reshape(-1, 4)[:9], w.reshape(-1, 3)[:9], None, w.ravel()[:9])
    F.rnn(a.sum(3).transpose(2, 0, 1), None, w[..., 0, 0], w[..., 1, 1] / 4, nonlinearity='relu')
    F.cross_entropy(a, b.argmax(1), ignore_index=1); F.nll_loss(a, b.argmax(1)); F.mse_loss(a, b); F.huber_loss(a, b)
    F.softmax_loss(a, b.argmax(1), 1, 2, 'full', True); F.euclidean_loss(a, b); F.l1_loss(a, b); F.kl_div(a, b * b)
    F.binary_cross_entropy_with_logits(a, F.sigmoid(b))
    F.hardtanh(a, -0.5, 1); F.hardsigmoid(3 * a); F.hardswish(3 * a); F.mish(a); F.selu(a); F.celu(a, 0.7); F.glu(a, 1)
    F.softsign(a); F.logsigmoid(a); F.hardshrink(a); F.softshrink(a); F.tanhshrink(a); F.threshold(a, 0.1, 5)
    F.pad(a, (1, 2, 0, 3), value=4); F.pad(a, (1, 2, 2, 0), 'reflect'); F.pad(a, (1, 0, 2, 3), 'replicate')
    F.pad(a, (1, 2, 2, 0), 'circular'); F.pad(a, (2, -1, -1, 1), 'reflect'); F.pixel_shuffle(a, 2)
    F.pixel_unshuffle(F.pixel_shuffle(a, 2), 2); F.unflatten(a, 1, (2, -1)); F.one_hot(a.argmax(1), 5)
    F.rms_norm(a.swapaxes(1, 3), 4, w[0, :, 0, 0]); F.normalize(a); F.normalize(a, 1, -1); F.cosine_similarity(a, b)
    F.pairwise_distance(a, b); F.bilinear(a.swapaxes(1, 3), b.swapaxes(1, 3)[..., :3], w[..., 0], w[0, :, 0, 0])
    F.grid_sample(a, F.affine_grid(b[:, :2, :3, 0], a.shape)); F.interpolate(a, (9, 3), mode='area')
    F.interpolate(a, (9, 3), mode='bicubic', antialias=True); F.binary_cross_entropy(F.sigmoid(a), F.sigmoid(b))
    F.interpolate((a * b).mean((2, 3)).reshape(-1, 1, 2, 2), (3, 5), mode='lanczos', antialias=True)
    F.smooth_l1_loss(a, b); F.gaussian_nll_loss(a, b, 1 + b * b); F.poisson_nll_loss(a, b * b, full=True)
    F.margin_ranking_loss(a, b, np.sign(a)); F.triplet_margin_loss(a, b, a * b, swap=True)
    F.cosine_embedding_loss(a.sum((2, 3)), b.sum((2, 3)), np.sign(a.sum((1, 2, 3))))
    F.conv3d(a[:, :, None], w[:, :, None], None, 2, 1); F.conv_transpose3d(a[:, :, None], w[..., None], stride=2)
    F.conv_transpose1d(a.sum(2), w[..., 0], w[0, :, 0, 0], 2, 1, 1); F.instance_norm(a, weight=w[0, :, 0, 0])
    F.unfold(a, (2, 3), (2, 1), (1, 0), (1, 2)); F.fold(F.unfold(a, 3, 1, 1, 2), a.shape[2:], 3, 1, 1, 2)
    F.max_pool3d(a, 2, 1); F.avg_pool3d(a, 2, 2, 1); F.adaptive_avg_pool1d(a.sum(2), 3); F.adaptive_avg_pool3d(a, 3)
    F.adaptive_max_pool1d(a.sum(2), 3); F.adaptive_max_pool2d(a, (3, None)); F.adaptive_max_pool3d(a, (2, 1, 3))
    F.max_unpool1d(*F.max_pool1d(a.sum(2), 2, return_indices=True), 2)
    F.max_unpool2d(*F.max_pool2d(a, 2, return_indices=True), 2, output_size=a.shape)
    F.max_unpool3d(*F.max_pool3d(a[:, None], 2, return_indices=True), 2, output_size=a.shape[1:])
"""
EXPRESSIONS = [text.strip() for text in re.split("[;\n]", EXPRESSIONS) if text.strip()]


def images(*shape):
    return [normal(*shape, seed=seed, dtype=np.float32) for seed in (0, 1)]


def function_of(expression):
    return lambda a, b: evaluate(expression, a, b, w=normal(4, 4, 3, 3, dtype=np.float32))


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_at_other_sizes(expression, tmp_path):
    exported = Exported(tmp_path, function_of(expression), *images(2, 4, 7, 6))
    assert exported.shapes["a"] == ["batch", 4, "height", "width"]
    for shape in (5, 4, 10, 15), (3, 4, 5, 4):
        exported.check(*images(*shape))


def test_every_converter_has_an_expression():
    reached = set()
    for expression in EXPRESSIONS:
        steps = list(kt.trace(function_of(expression), *images(2, 4, 7, 6)).steps)
        for step in steps:
            steps += step.parts or []
            reached |= {converting.key_of(step), step.name}
    assert [op.__name__ for op in converting.CONVERTERS if op not in reached] == ["branch"]


@pytest.mark.parametrize("kernel, stride, padding", [(3, 2, 0), (3, 2, 1), (2, 2, 1), (3, 3, 2), (1, 3, 0), (4, 3, 1)])
def test_pooling_keeps_its_convention_at_every_size(kernel, stride, padding, tmp_path):
    def poolings(x):
        settings = list(itertools.product([False, True], repeat=2))
        averages = [F.avg_pool2d(x, kernel, stride, padding, ceil, counts) for ceil, counts in settings]
        return averages + [F.max_pool2d(x, kernel, stride, padding, ceil_mode=ceil) for ceil in (False, True)]

    exported = Exported(tmp_path, poolings, images(1, 2, 6, 6)[0])
    for side in range(4, 11):
        exported.check(images(2, 2, side, 14 - side)[0])


@pytest.mark.parametrize("row", [row for row in ROWS if all(a.dtype.kind == "f" for a in row.inputs)], ids=label)
def test_any_op_is_right_or_is_refused(row, tmp_path):
    inputs = [single(a) for a in row.inputs]
    try:
        exported = Exported(tmp_path, lambda *xs: evaluate(row.expression, *xs), *inputs)
    except ValueError as error:
        assert re.search("has no ONNX form|for the example alone", str(error))
    else:
        with np.errstate(all="ignore"):
            exported.check(*[np.asarray(other_numbers(a)) for a in inputs])
