"""The rows for NumPy's and SciPy's functions, and for operators, indexing and assignment."""

import numpy as np

from tests.functions.table import definite, each, positive, rows, unit, z
from tests.helpers import normal

ANALYTIC = "sin cos tan sinh cosh tanh arctan arcsinh exp exp2 expm1 square reciprocal negative positive sinc"
for x in [(2, 2), (), (0, 2), z(3)]:
    each("np.$(a)", f"{ANALYTIC} conjugate abs sign real imag angle", x)
each("np.$(a)", "cbrt fabs floor ceil trunc rint fix round deg2rad radians rad2deg degrees modf atan asinh conj", (3,))
for x in [unit(3), z(3)]:
    each("np.$(a)", "sqrt log log2 log10 log1p arcsin arccos arctanh asin acos atanh", x)
    rows("np.arccosh(a + 1); np.acosh(a + 1); a ** 2.5; a ** -1; a ** 0; a ** 2; 2 ** a; a * a; abs(a); -a; +a", x)
each("special.$(a)", "erf erfc expit logit gammaln digamma", unit(3))
rows("special.xlogy(a, b)", (3,), positive(3))
rows("np.sinc(a)", [0.0, 1e-9, 0.3, 1 / np.pi, 4.0])
rows(
    "np.around(a, 1); np.ldexp(a, [1, 2, 3]); np.angle(a * 1j, deg=True); np.real_if_close(a); a ** np.arange(3)", (3,)
)
rows("np.real_if_close(a); np.nan_to_num(a); a.real * a.imag; a.conj()", z(3))
for a, b in [((2, 1), (3,)), (z(2), (2,)), ((2,), z(2)), ((), (0,))]:
    rows("a + b; a - b; a * b; a / b; 2 - a / 3 + 1 / b; np.true_divide(a, b); np.multiply.outer(a, b)", a, b)
each(
    "np.$(a, b)",
    "maximum minimum fmax fmin arctan2 atan2 hypot logaddexp logaddexp2 copysign fmod remainder mod floor_divide "
    "divmod heaviside",
    (2, 1),
    (3,),
)
rows("a % b; a // b; 2 % b; 2 // b; divmod(a, b); np.add(a, b, dtype=a.dtype)", (3,), (3,))
for b in [(3,), z(3)]:
    rows("a ** b; np.pow(a, b); np.float_power(a, b)", positive(2, 1), b)

rows(
    "np.where(a > 0, a, b); np.where(b > 0, 1, a); np.select([a > 0, b > 0], [a, b], 2); np.choose([0, 1, 1], [a, b])",
    (2, 3),
    (3,),
)
rows("np.clip(a, -0.5, 0.5); np.clip(a, b, None); a.clip(max=0.1); np.clip(a, min=b, max=b + 1)", (2, 3), (3,))
HOLES = np.array([[1, np.nan, 3, 0.5], [np.nan, 2, -1, 4]])
for axis in ["", ", -1", ", (0, 1), keepdims=True"]:
    each(f"np.$(a{axis})", "nansum nanprod nanmean nanmax nanmin nanvar nanstd", HOLES)
    each(f"np.$(a{axis})", "sum mean prod max min amax amin var std ptp median average", (2, 3, 2))
    each(f"np.$(a{axis})", "sum mean prod var std", z(2, 3))
rows("np.nanstd(a, 1, ddof=1); np.nan_to_num(a, nan=2); np.fmax(a, 0.7); np.fmin(0.7, a)", HOLES)
each("np.$(a)", "sum mean prod max var cumsum cumprod median ravel squeeze transpose flip copy", ())
rows(
    "a.sum(0); a.prod(0); a.max(1); a.cumsum(0); a.cumprod(0); a.T; a.reshape(3, 0); a @ a.T; a.T @ a; np.sort(a); "
    "np.linalg.norm(a)",
    (0, 3),
)
rows(
    """a.sum(0, None, None, True); a.sum(where=a > 0, initial=2); a.mean(1, where=[True, False, True]);
    a.prod(initial=2); a.max(0, initial=0.1); a.min(where=a > 0, initial=9); a.var(0, ddof=1);
    np.std(a, correction=1); a.std(1, keepdims=True); np.add.reduce(a); np.multiply.reduce(a, 1);
    np.maximum.reduce(a); np.minimum.reduce(a, None); np.add.accumulate(a); np.multiply.accumulate(a, 1);
    np.cumsum(a); a.cumsum(-1); np.cumprod(a); a.cumprod(0)""",
    (2, 3),
)
rows("a.prod(); a.cumprod(); a[:3].prod()", [2.0, 0.0, 3.0, 0.0, -1.0])
rows("a.cumprod(); a.cumsum()", z(5))

rows(
    """a.reshape(-1, 2); np.reshape(a, (3, 4), order='F'); a.ravel(); a.T.flatten(); a.ravel('F'); a.T; a.mT;
    a.transpose(1, -1, 0); np.permute_dims(a, (2, 0, 1)); a.swapaxes(0, -1); np.matrix_transpose(a);
    np.linalg.matrix_transpose(a); np.moveaxis(a, (0, 1), (-1, 0)); np.rollaxis(a, 2);
    np.expand_dims(a, (0, -1)); a[:1].squeeze(0); np.atleast_1d(a[0, 0, 0]); np.atleast_2d(a[0, 0], 1.0 * a);
    np.atleast_3d(a[0]); np.broadcast_to(a[0], (2, 3, 2)); np.broadcast_arrays(a[0, 0], a[..., :1]);
    np.flip(a, (0, -1)); np.fliplr(a); np.flipud(a); np.rot90(a); np.rot90(a, 2); np.rot90(a, -1, (2, 0));
    np.copy(a); np.astype(a, np.result_type(a, 1j)); np.repeat(a, 2); a.repeat([1, 0, 2], 1);
    np.tile(a[0], (2, 1, 2)); np.roll(a, 1); np.roll(a, (1, -1), (0, 1)); np.delete(a, [0, 2], 1);
    np.delete(a, slice(1, 4)); np.resize(a, (2, 7)); np.take(a, [0, 5, 5]); a.take([[0], [-1]], 1);
    np.take(a, [7, -9], 1, mode='wrap'); np.take(a, [7, -9], 1, mode='clip');
    np.take_along_axis(a, np.argsort(a, 1)[:, :2], 1); np.compress([0, 1, 1], a, 1); np.sort(a);
    np.sort(a, None); np.sort(a, 1); np.partition(a, 1, 1); np.partition(a, [2, 7], None); np.diagonal(a);
    a.diagonal(-1, 1, 2); np.linalg.diagonal(a, offset=1); a.trace(1); np.linalg.trace(a); np.diag(a[0]);
    np.diag(a[0, 0], -1); np.diagflat(a[0], 1); np.tril(a); np.triu(a, 1); np.tril(a[0, 0]); np.split(a, 3, 1);
    np.split(a, [1, 5], -1); np.array_split(a, 2, 1); np.hsplit(a, [2]); np.vsplit(a, 2); np.dsplit(a, 2);
    np.unstack(a, axis=1); np.fft.fftshift(a); np.fft.ifftshift(a, axes=1); np.full_like(a, a[0, 0, 0]);
    a + np.zeros_like(a) * np.ones_like(a) + np.empty_like(a).size; a[1]; a[-1, ::-1, None]; a[..., 0];
    a[[1, 0, 1]]; a[[0, 0], :, [1, 1]]; a[a > 0]; a[:, [True, False, True]]; a[1, 2, 0]; a[[]]; list(a)""",
    (2, 3, 2),
)
rows(
    """np.concatenate([a, b]); np.concat([a, b], -1); np.concatenate([a, b], None); np.stack([a, b], -1);
    np.stack((a, b)); np.hstack([a, b]); np.hstack([a[0], b[0, 0]]); np.vstack([a, b[0]]); np.dstack([a, b]);
    np.column_stack([a, b[:, 0]]); np.append(a, b); np.append(a, b, 0); np.block([[a, b], [b, a]]);
    np.block([a[0], b[0, 0]]); np.insert(a, 1, b[0], 0); np.insert(a, [0, 2, 2], b[0]);
    np.insert(a, 1, b[0, 0], 1); np.meshgrid(a[0], b[:, 0]); np.meshgrid(a[0], b[0], indexing='ij', sparse=True);
    written(a, 0, b[1]); written(a, (..., [0, 0, 2]), b); written(a, a > 0, b[0, 0]);
    written(a, (0, slice(2)), b[:1, :2]); after(np.add.at, a, [0, 0], b);
    after(np.subtract.at, a, (1, [2, 2]), b[0, 0]); after(np.fill_diagonal, a, b[0, :2]);
    after(np.copyto, a, b, where=a > 0); after(np.put_along_axis, a, np.array([[0], [2]]), b[:, :1], 1);
    np.multiply(a, b, out=a.copy(), where=b > 0); np.sum(a, 0, out=b[0].copy()); np.dot(a.T, b, out=a.T @ a)""",
    (2, 3),
    (2, 3),
)
each(
    "np.pad(a, ((1, 2), (4, 0)), '$')",
    "constant edge wrap reflect symmetric maximum minimum mean median linear_ramp",
    (2, 3),
)
rows(
    """np.pad(a, 1, constant_values=((1, 2), (3, 4))); np.pad(a, (5, 4), 'reflect', reflect_type='odd');
    np.pad(a, 0); np.pad(a, 4, 'symmetric', reflect_type='odd'); np.pad(a[:1], 2, 'reflect', reflect_type='odd');
    np.pad(a, 2, 'mean', stat_length=2); np.pad(a, 2, 'linear_ramp', end_values=(1, -1))""",
    (2, 3),
)

for a, b in [
    ((3,), (3,)),
    ((2, 3), (3,)),
    ((3,), (2, 3, 2)),
    ((2, 2, 3), (3, 2)),
    ((2, 1, 2, 3), (2, 3, 1)),
    (z(2, 3), z(3, 2)),
]:
    rows("a @ b; np.dot(a, b); np.kron(a, b); np.outer(a, b)", a, b)
for a, b in [((2, 3), (2, 3)), (z(2, 3), z(2, 3, seed=1))]:
    rows(
        """np.inner(a, b); np.vdot(a, b); np.vecdot(a, b); np.linalg.vecdot(a, b, axis=0); np.tensordot(a, b);
        np.tensordot(a, b, (0, 0)); np.linalg.tensordot(a, b, axes=0); np.cross(a, b);
        np.linalg.cross(a.T, b.T, axis=0); a.dot(b[0, 0]); np.linalg.matmul(a, b.T); np.linalg.outer(a[0], b[1]);
        np.linalg.multi_dot([a[0], b.T, a, b[1]]); np.linalg.multi_dot([a, b.T, a]); np.einsum('ij,kj', a, b);
        np.einsum('ij,ij->', a, b); np.einsum('ij, kl -> lj', a, b); np.einsum('...j,...j->...', a[:, None], b);
        np.einsum('ii->i', a[:, :2]); np.einsum('ii', a[:, :2]); np.einsum('ba', a);
        np.einsum('ij,ij->ij', a, b[:1]); np.einsum('ij,kj,kl,->li', a, b, a, b[0, 0], optimize=True);
        np.einsum('i...i,i->...', a[:, :, None] * b.T, b[:, 0]); np.einsum(a, [0, 1], b, [..., 1], [..., 0]);
        np.einsum(a, [27, 1], b, [2, 1])""",
        a,
        b,
    )
if hasattr(np, "matvec"):
    rows("np.matvec(a, b); np.vecmat(b, a.T)", z(2, 3), z(3))
for a, b in [((5,), (2,)), ((4,), (5,)), (z(2), z(4))]:
    for mode in ["full", "same", "valid"]:
        each(f"np.$(a, b, '{mode}')", "convolve correlate", a, b)

rows(
    """np.average(a, 1, b); np.average(a, weights=a * a, returned=True); np.cov(a); np.cov(a, b, ddof=0);
    np.cov(a.T, rowvar=False, bias=True); np.cov(a[0], aweights=b, fweights=[1, 2, 1, 3]); np.corrcoef(a);
    np.corrcoef(a[0], b); np.quantile(a, 0.3); np.quantile(a, [0, 0.4, 1], 1);
    np.quantile(a, b[:2] / 9, -1, keepdims=True); np.percentile(a, 40, (0, 1));
    np.percentile(a, [10, 80], method='nearest'); np.quantile(a, 0.4, method='hazen'); np.diff(a); np.diff(a, 2);
    np.diff(a, axis=0, prepend=b[0], append=b[None]); np.gradient(a); np.gradient(a, b[0], axis=1, edge_order=2);
    np.gradient(a[0], b.cumsum()); np.gradient(a, b.cumsum(), axis=-1, edge_order=2); np.trapezoid(a);
    np.trapezoid(a, b); np.trapezoid(a.T, b, axis=0); np.trapezoid(a, a * a); np.trapezoid(a, dx=b[0], axis=0);
    np.linspace(a[0, 0], 2, 4); np.linspace(a[0], b, 3, False, True, axis=-1); np.linspace(0, b[0], 1);
    np.polyval(b, a); np.polyval([1, 2, 3], a); np.vander(b); np.vander(b, 3, True);
    np.interp(a * 2 + 2, b.cumsum(), b * b); np.interp(a * 3, b.cumsum(), b, b[0] * 2, 7);
    np.interp(a, b, b * b, period=1.3); np.interp(a[0, 0], [0], [3])""",
    (2, 4),
    positive(4),
)
rows("np.cov(a); np.corrcoef(a); np.diff(a); np.polyval(a[0], a[1])", z(2, 3))
rows("np.vander(a); np.polyval([1, 2, 3], a)", [0.0, 2.0, -1.0])

for options in ["", ", 5, 0, 'ortho'", ", n=2, norm='forward'"]:
    each(f"np.fft.$(a{options})", "fft ifft irfft hfft", z(2, 3))
    each(f"np.fft.$(a{options})", "fft rfft ihfft irfft", (2, 4))
for options in ["", ", (3, 3), (-1, 0), 'ortho'"]:
    each(f"np.fft.$(a{options})", "fft2 ifft2 irfft2 fftn ifftn irfftn", z(2, 1, 3))
    each(f"np.fft.$(a{options})", "rfft2 rfftn", (2, 2, 3))

# In some norms NumPy 2.1 gives a complex matrix a condition number of complex dtype. Later ones, and kaiten, do not.
COND = "np.linalg.cond(a, $)" + ".real" * np.iscomplexobj(np.linalg.cond([[1j]], 1))
for a in [(3, 3), (2, 2, 2), z(3, 3)]:
    each("np.linalg.$(a)", "inv det slogdet eig eigvals eigh eigvalsh svd qr cond", a)
    rows("np.linalg.eigh(a, 'U'); np.linalg.svd(a, hermitian=True); np.linalg.pinv(a, hermitian=True)", a)
    each("np.linalg.matrix_power(a, $)", "0 1 5 -2", a)
    each(COND, "-2 1 np.inf 'fro'", a)
for a in [definite(normal(2, 3, 3)), definite(z(3, 3))]:
    rows("np.linalg.cholesky(a); np.linalg.cholesky(a, upper=True)", a)
for a in [(4, 2), (2, 2, 3), z(3, 2), z(2, 4)]:
    rows(
        "np.linalg.svd(a, False); np.linalg.svdvals(a); np.linalg.qr(a); np.linalg.qr(a, 'r'); np.linalg.pinv(a); "
        "np.linalg.pinv(a, 0.9)",
        a,
    )
    rows(
        "outer_square(np.linalg.svd(a)[0][..., 2:]); outer_square(np.linalg.svd(a)[2].mT[..., 2:]); "
        "outer_square(np.linalg.qr(a, 'complete')[0][..., 2:])",
        a,
    )
rows("np.linalg.svd(a); np.linalg.qr(a, 'complete'); np.linalg.svd(a.T)", (3, 2))
rows("np.linalg.pinv(a @ b, 1e-5)", (3, 2), (2, 4))
for a in [
    np.zeros((2, 2)),
    np.arange(9.0).reshape(3, 3),
    np.ones((3, 3)),
    [np.eye(2), np.ones((2, 2))],
    np.ones((2, 2)) * 1j,
]:
    rows("np.linalg.det(a)", a)
for a, b in [((3, 3), (3,)), ((2, 2, 2), (2, 1)), ((2, 2), (3, 2, 2)), (z(2, 2), (2,))]:
    rows("np.linalg.solve(a, b)", a, b)
for a, b in [((4, 2), (4,)), ((2, 3), (2, 2)), (z(3, 2), z(3, 2, seed=1))]:
    rows("np.linalg.lstsq(a, b)", a, b)
rows("np.linalg.tensorinv(a, 1); np.linalg.tensorsolve(a, b); np.linalg.tensorsolve(a.T, b, (1, 0))", (4, 2, 2), (4,))
for a in [(2, 3), z(2, 3)]:
    each("np.linalg.norm(a, $)", "None 'fro' 'nuc' 1 -1 2 -2 np.inf -np.inf", a)
    each("np.linalg.norm(a, $, -1)", "None 0 1 -1 2 -2 3 0.5 np.inf -np.inf", a)
rows(
    """np.linalg.norm(a); np.linalg.norm(a, keepdims=True); np.linalg.norm(a, 1, (2, 0), True);
    np.linalg.matrix_norm(a); np.linalg.matrix_norm(a, ord=2, keepdims=True); np.linalg.vector_norm(a, ord=3);
    np.linalg.vector_norm(a, axis=(0, 2), keepdims=True)""",
    (2, 3, 2),
)
rows(
    "np.linalg.norm(a) ** 2; np.square(abs(a)); np.hypot(a[0], a[1]) ** 2; np.std(a) ** 2; abs(a * 1j) ** 2",
    np.zeros(2),
)

rows("np.nextafter(a, b); np.frexp(a); divmod(2, a); np.sort_complex(a); np.emath.logn(b, a)", (3,), positive(3))
rows("np.i0(a)", [0.0, -1e-3, 2.0, -7.5])
rows("np.log(np.i0(a))", [24.9, -25.1, 60.0])
for x in [unit(3), [-2.0, 0.5]]:
    each("np.emath.$(a)", "sqrt log log2 log10 arcsin arccos arctanh", x)
    rows("np.emath.power(a, 0.5); np.emath.power(a, [[-1], [2]])", x)
rows(
    """np.nanmedian(a); np.nanmedian(a, 1, keepdims=True); np.nanquantile(a, [0, 0.3, 1], 0); np.nanquantile(a, 0.4, 1);
    np.nanpercentile(a, 60, -1, method='hazen'); np.nanpercentile(a, [60], method='lower'); np.nancumsum(a);
    np.nancumprod(a, 1); np.fmax.reduce(a, 1); np.fmin.reduce(a, None); np.fmax.accumulate(a[0]);
    np.nanquantile(a, 0.6, 1, method='inverted_cdf', weights=[[1, 2, 3, 1]] * 2)""",
    HOLES,
)
rows(
    """np.quantile(a, [0.2, 0.7], 1, method='inverted_cdf', weights=[1, 5, 1, 2]); np.nanquantile(a, b[:2] / 9, 1);
    np.cumulative_sum(a, axis=1, include_initial=True); np.cumulative_prod(b, include_initial=True); np.ediff1d(a);
    np.ediff1d(a, b[0], b); np.unwrap(a * 5); np.unwrap(a * 3, axis=0, period=b[0]); np.logspace(a[0, 0], b, 3);
    np.logspace(0, 1, 3, False, b, axis=-1); np.geomspace(-b, -2, 3, axis=1); np.geomspace(b[0], 1j, 3, False);
    np.apply_along_axis(np.cumprod, 0, a); np.apply_along_axis(np.outer, 1, a, b[:2]);
    np.apply_over_axes(np.sum, a, [0, -1]); np.piecewise(a, [a < 0, a > 0.5], [np.sin, lambda x: x**2, 3]);
    np.piecewise(a[0, 0], a[0, 0] > 0, [np.exp, np.cos]); np.bincount([0, 3, 3, 1], b, 5);
    np.lib.stride_tricks.sliding_window_view(a, (2, 3)); np.lib.stride_tricks.sliding_window_view(a, (2, 2), (1, 1));
    np.histogram(a, 3, weights=a * a); np.histogram(a, 2, density=True); np.histogram_bin_edges(a, 2, (-b[0], 3));
    np.histogram(a[0], b.cumsum() - 2, density=True, weights=b); np.histogram2d(a[0], a[1], 2, weights=b);
    np.histogramdd(a.T, (2, 1), density=True, weights=b); a.T.flat[5]; a.T.flat[1::2]; a.flat[[[0], [-1]]];
    np.sum(a.flat); a.compress([1, 0, 1], 1); a.copy('F').reshape(-1, order='A');
    np.concatenate([a[0], b], casting='no')""",
    (2, 4),
    positive(4),
)
rows(
    """after(np.put, a, [0, 7], b[0], mode='wrap'); after(np.putmask, a, a > 0, b[0, :2]);
    after(np.place, a, a > 0, b[0, :2]); after(np.put_along_axis, a, np.array([4, 1]), b[0, 0], None);
    after(lambda x, v: x.T.flat.__setitem__(slice(1, 5), v), a, b[0]); after(np.multiply.at, a, [0, 1, 0], b[0]);
    after(np.maximum.at, a, (0, [2, 2, 1]), b[0]); after(np.sin.at, a, [1, 1]);
    after(lambda x, v: np.fill_diagonal(x.reshape(6, 1), v, wrap=True), a, b[0])""",
    (2, 3),
    (2, 3),
)
each("np.$.reduce(a, 1)", "logaddexp logaddexp2 hypot subtract divide", (2, 5))
each("np.$.accumulate(a, 1)", "logaddexp maximum subtract", (2, 5))
each("np.$.reduceat(a, [0, 3, 1, 4], 1)", "add multiply maximum logaddexp", (2, 5))
rows(
    """np.logaddexp.reduce(a, None, keepdims=True); np.hypot.reduce(a, where=a > 0, initial=1);
    np.subtract.reduce(a, where=[True, False, True], initial=a[0, 0]); np.logaddexp.accumulate(a[:0])""",
    (2, 3),
)
rows(
    """np.polyadd(a, b); np.polysub(b, a); np.polymul(a, b); np.polydiv(a, b); np.polydiv(b, a); np.polyder(a, 2);
    np.polyint(a); np.polyint(a, 2, b[:2]); np.poly(a); np.poly(a.reshape(2, 2)); np.roots(b + [4, 19, 1]);
    np.polyfit(a, a**3, 1); np.polyfit(a, np.outer(np.sin(a), b[:2]), 2, w=1 + a * a, cov=True);
    np.polyfit(np.arange(4), a, 1, cov='unscaled'); np.polyfit(a, np.exp(a), 1, full=True)[:2]""",
    (4,),
    (3,),
)
rows("np.poly(a)", np.eye(2))
rows("np.roots(a); np.poly(a)", z(3))
# The mask stands for what these have in common: the shape of the result depends on the numbers.
each("np.$(a[a > -9])", "unique unique_values unique_counts unique_inverse unique_all", (2, 2))
each("np.$(a[a > -9], np.append(a[0], b))", "union1d intersect1d setdiff1d setxor1d", (2, 2), (2,))
rows(
    """np.unique(np.tile(a[a > -9], (2, 1)), True, True, True, 0); np.trim_zeros(np.pad(a[a > -9], 1));
    np.trim_zeros(np.pad(a[a > -9], 2), 'f'); np.extract(a > 0, a[a > -9])""",
    (2, 2),
)
if np.lib.NumpyVersion(np.__version__) >= "2.5.0":
    rows("np.sort(a, descending=True); np.sort(a, None, descending=True); a[0][a[0].argsort(descending=True)]", (2, 4))
