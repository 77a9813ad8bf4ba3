"""What PyTorch's operator samples leave out: ties, bounds, infinities, old spellings, errors and transforms."""

import subprocess
import sys

import numpy as np
import pytest

import kaiten as kt
import kaiten.torch as torch
from tests.helpers import ROOT
from tests.torch.both import both_raise, same

UNARY = """
    abs acos acosh angle asin asinh atan atanh ceil cos cosh deg2rad digamma erf erfc erfinv exp exp2 expm1 floor frac
    isfinite isinf isnan lgamma log log10 log1p log2 logical_not logit nan_to_num neg reciprocal relu round rsqrt
    sigmoid sign signbit sin sinh sqrt square tan tanh trunc
"""
BINARY = """
    add atan2 copysign div eq floor_divide fmax fmin fmod ge heaviside hypot isclose logaddexp logical_and max maximum
    min mul pow remainder sub xlogy clamp_min clamp_max
"""
AWKWARD = "T([-np.inf, -2.5, -1, -0.5, 0, 0.5, 1, 2.5, np.inf, np.nan])"


@pytest.mark.parametrize("name", UNARY.split())
def test_one_awkward_value(name):
    same(f"x = {AWKWARD}; torch.{name}(x), x.{name}()")


@pytest.mark.parametrize("name", BINARY.split())
def test_two_awkward_values(name):
    same(f"x = {AWKWARD}; torch.{name}(x[:, None], x)")


@pytest.mark.parametrize(
    "call",
    """
    clamp(0, 1); clamp(min=0); clamp(max=1); clamp(1, 1); clamp(2, 0); clamp_min(0); clamp_max(1); clip(y, y + 1)
    clamp(min=y); clamp(max=y); clamp(y + 1, y); clamp_min(y); clamp_max(y); abs(); relu(); sign(); max(); min()
    max(1)[0]; min(0)[0]; amax(1); amin(); max(y); minimum(y); fmax(y); fmin(y); median(); median(1)[0]; nanmedian()
    cummax(1)[0]; cummin(0)[0]; sort(descending=True)[0]; mode()[0]; prod(1); cumprod(1); quantile(0.3); norm(1)
    norm(np.inf); mul(0).norm(); mul(0).norm(3); mul(0).norm(dim=1); mul(0).std(); mul(0).var(1); dist(x); pow(2)
    pow(0); abs().pow(y.abs()); lerp(y, 0.5); lerp(y, y); renorm(2, 0, 1); hypot(y + 5); logit(0.25)
    abs().xlogy(y.abs() + 1); copysign(y); nan_to_num(); logsumexp(1); logcumsumexp(1)
    """.strip()
    .replace("\n", ";")
    .split(";"),
)
def test_gradients_at_ties_and_bounds(call):
    same(f"""
        x = T([[0.0, 1, 1, -1], [0, 2, 0, 2], [1, 1, -1, 2]], requires_grad=True)
        y = T([0.0, 1, -1, 2], requires_grad=True)
        z = x.{call.strip()}
        (z + 0 * y.sum()).backward(r(*z.shape))
        z, x.grad, y.grad
    """)


@pytest.mark.parametrize(
    "lines",
    [
        "x = r(3); x.add_(-0.1, r(3)); x.addcmul_(0.5, r(3), r(3)); x.addcdiv_(-2, r(3), r(3)); x, torch.add(x, 2, x)",
        "x = r(3, 3); x.addmm_(1, -2, r(3, 2), r(2, 3)); x, torch.addmm(r(3), mat1=x, mat2=x, beta=0, alpha=2)",
        "x = r(3); x.add_(r(3), alpha=T(0.5)).mul_(T(2)).div_(3).clamp_(-1, 1).sub_(1).pow_(2).sqrt_().lerp_(r(3), 1)",
        "w = g(3); y = w * 2; y.tanh_(); y = y.mul(3).add_(w).relu_(); y.sum().backward(); y, w.grad",
        "x = T([1, 2]); x.add(0.5), x.mul(True), x.div(2), x.div(-2, rounding_mode='trunc'), x.pow(0.5), x.clamp(0.5)",
        "torch.pow(10, T([1, 2]) / 4), torch.pow(2, T([1, 2])), torch.mul(2, r(2)), torch.add(1, 2), "
        "torch.div(r(2), 0)",
        "x = T([200, 100], dtype=torch.uint8); "
        "x.sum(), x.cumsum(0), x.max(), x.any(), x.clamp(0, 255), x.eq(200).sum()",
        "x = r(2, 3); x.sum(axis=1, keepdims=True), x.mean([0, 1]), x.sum(()), x.argmax(axis=1), x.max(axis=0).values",
        "x = r(2, 3); x.std(), x.std(False), x.var(0, False, True), x.var(1, unbiased=False), x.std(1, correction=0)",
        "r(1).std(), r(0).mean(), r(0).sum(), r(0, 2).sum(0), r(0).median(), r(0, 3).max(1), r(0, 3).argmax(1)",
        "x = r(2, 3); x.norm(), x.norm(2, 1, True), x.norm(p=1, dim=-1), torch.norm(x, p='fro'), x.norm(dim=[0, 1])",
        "x = r(2, 3); x.max(np.int64(1)), x.sum(T(1)), x.topk(np.int64(2)), x.topk(T(2), 1, True, True), x.argmax()",
        "x = r(2, 3); x.max(1, keepdim=True)[1], x.max(T(0.0)), torch.min(x, other=-x), x.softmax(dim=-1)",
        "x = T([[1.0, np.nan, 0], [2, 2, 1]]); "
        "x.max(1), x.min(1), x.median(1), x.sort(1, True), x.cummax(1), x.argmin(1)",
        "x = T([True, False, True]); x.max(0), x.sum(), x.float().mean(), x.sort(), x.all(), x.cumsum(0), x.mode()",
        "repr(T([[1, 2], [4, 3]]).max(1)), isinstance(r(2).max(0), torch.return_types.max)",
        "x = r(2, 3); y = x.max(1); z = pickle.loads(pickle.dumps(y)); z.values, z.indices",
        "w = g(2, 3); v, i = w.max(1); i.eq(0).sum().item(), v.sum().backward(), w.grad",
        "x = r(4); v, i = x.sort(); v += 1; i += 1; m = x.max(); m += 1; a = x.argmax(); a += 1; x, v, i, m, a",
        "x = r(1); [y.add_(1) for y in (x.sum(0), x.max(0)[0], x.median(), x.cumsum(0), x.clamp(-9), x.prod(), "
        "x.real * 1)], x",
        "x = T([1, 2]); [y.add_(1) for y in (x.floor(), x.round(), x.abs(), x.pow(1), x.mul(1), x.diff(0), "
        "x.unique())], x",
        "x, y = r(2, 2), r(2, 2); torch.mm(x, x, out=y); torch.exp(y, out=y); torch.add(y, x, out=x); x, y",
        "v, i = r(0), T([]).long(); torch.max(r(2, 3), 1, out=(v, i)); v, i",
        "x = r(3); x.equal(x), x.equal(x[:2]), x.allclose(x + 1e-9), torch.allclose(x, x + 1, atol=2), "
        "torch.isin(x, x[1:])",
        "torch.einsum('i j, j k -> i k', [r(2, 3), r(3, 4)]), torch.einsum('...i->i', r(2, 3)), "
        "torch.einsum('ii', r(2, 2))",
        "torch.einsum(r(2, 3), [0, 1], r(3), [1]), torch.einsum('bi,bi->b', (r(1, 3), r(2, 3)))",
        "x = g(30, 2); d = torch.cdist(x, r(4, 2) + 9); d.sum().backward(); d, x.grad",
        "x = g(3, 2); d = torch.cdist(x, x); d.sum().backward(); d, x.grad",
        "x = T([3, 1, 1, 3]); x.unique(return_counts=True), torch.unique(x, True, True), "
        "x.unique_consecutive(), x.bincount()",
        "torch.histc(r(50), 5), torch.histc(r(50), 4, -1, 1), torch.histogram(r(50), 5, density=True), "
        "torch.histc(T([1.0]), 3)",
        "torch.searchsorted(T([1, 3]), 2.5), torch.bucketize(T([0.1, 0.3]), T([0.1, 0.3])), "
        "torch.bucketize(0.1, T([0.1]))",
        "z = torch.complex(r(2), r(2)); z.real, z.imag, z.abs(), z.angle(), z.conj(), z.sgn(), torch.polar(r(2), r(2))",
        "w = g(3, 2); z = torch.view_as_complex(w) * 1j; y = torch.view_as_real(z); y.backward(r(3, 2)); y, w.grad",
        "z = torch.complex(r(2), r(2)); z.real = r(2); z.imag[0] = 3; z",
        "torch.complex(T([1.0]), T([np.inf])).real",
        "a = g(3, 3); s = a @ a.T + torch.eye(3); torch.linalg.pinv(s, hermitian=True).backward(r(3, 3)); a.grad",
        "a = r(9, 3).double(); [(u * s) @ v.T for u, s, v in (torch.pca_lowrank(a), torch.svd_lowrank(a, 3))]",
        "x = r(2, 300); x[0, 7] = np.nan; x.topk(5), x.topk(3, largest=False), x.T.topk(1, 0), x.kthvalue(4)",
        "a = r(3, 3); a.inverse(), a.det(), a.slogdet().sign, torch.svd(a).S, a.pinverse(), "
        "torch.linalg.matrix_rank(a)",
        "torch.fft.fftfreq(5), torch.fft.rfftfreq(4, 0.5, dtype=torch.float64), torch.special.expit(r(2))",
        "w = torch.hann_window(16); s = torch.stft(r(2, 64), 16, window=w, return_complex=True); "
        "s, s.istft(16, window=w)",
        "torch.vander(r(3)), torch.vander(T([1, 2]), 3, True), torch.chain_matmul(r(2, 3), r(3, 2), r(2, 2)), "
        "r(3).polygamma(1)",
        "x = torch.full((5000, 2), 0.1, dtype=torch.float16); x.sum(0), x.mean(0), x.sum()",
    ],
)
def test_meanings(lines):
    same(lines)


@pytest.mark.parametrize(
    "lines",
    """
    T([1, 2]).mean(); T([True]).mean(); T([1, 2]).std(); T([1, 2]).norm(); r(2).sum(1); r(2).max(1); r().sum(1)
    r(0).max(); r(2, 3).sum((0, 0)); r(2).topk(3); r(2).kthvalue(0); r(2).clamp(); torch.exp(1.0); torch.sum([1, 2])
    torch.max(r(2), 0.0); r(2, 2).dot(r(2, 2)); r(2).dot(r(3)); r(2).mm(r(2, 2)); r(2, 3).mm(r(2, 3))
    r(1, 2, 2).bmm(r(3, 2, 2)); T([1]).div_(2); T([1]).add(1, alpha=0.5); T([1]).remainder(0); g(2).exp_()
    r(2).div(2, rounding_mode='up'); r(2).imag; torch.zeros(2, 2).inverse(); torch.linalg.cholesky(-torch.eye(2))
    r(2, 3).det(); r(2).softmax(1); r(2).sort(1); torch.einsum('ij,jk', r(2, 3), r(2, 3)); r(2).cumsum(1)
    r(2).sum(bogus=1); r(2).argmax(1); r(2).mean(1); r(2, 3).matmul(2.0); torch.mean([1.0]); torch.tanh([1.0])
    r(2).quantile(1.5); r(2).std(1); r(2).logsumexp(1)
    """.strip()
    .replace("\n", ";")
    .split(";"),
)
def test_errors(lines):
    both_raise(lines.strip())


@pytest.mark.parametrize(
    "call",
    """
    tanh().clamp(-0.2, 0.5); max(1).values; argmax(1); topk(2).values; sort(1, True).indices; median(); mode()[1]
    cummax(1)[1]; gt(0).sum(); gt(0).any(1); std(0); softmax(1); norm(dim=1); erf()
    mm(x.T).add(torch.eye(3)).cholesky(); isnan(); sign()
    """.strip()
    .replace("\n", ";")
    .split(";"),
)
def test_a_recording_and_a_batch_serve_other_numbers(call):
    def function(x):
        return eval(f"x.{call.strip()}", dict(torch=torch, x=torch.Tensor(x)))._x

    examples, compiled = kt.array(np.random.default_rng(0).normal(size=(4, 3, 5))), kt.compile(function, frozen=True)
    expected = np.stack([function(x).data for x in examples])
    np.testing.assert_allclose(np.stack([np.asarray(compiled(x)) for x in examples]), expected, 1e-9)
    np.testing.assert_allclose(np.asarray(kt.vmap(function)(examples)), expected, 1e-9)


def test_erf_needs_no_scipy():
    lines = """if True:
        import math, sys
        sys.modules["scipy"] = None
        import kaiten.torch as torch
        x = torch.tensor(0.5, dtype=torch.float64, requires_grad=True)
        (y := x.erf()).backward()
        assert math.isclose(y.item(), math.erf(0.5))
        assert math.isclose(x.grad.item(), 2 / math.sqrt(math.pi * math.exp(0.5)))
    """
    subprocess.run([sys.executable, "-c", lines], cwd=ROOT, check=True)
