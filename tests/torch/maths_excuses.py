"""Where the mirror's mathematics differs from PyTorch's on its samples, and why."""

from tests.torch.excuses import compared_by, differs, gradient_differs, refused, within


def _has_ties(x, *args, **kwargs):
    return x.detach().unique().numel() < x.numel()


def _through_indices(torch, result, x, k=None, dim=-1, *args, **kwargs):
    indices = result[1] if result[1].ndim == x.ndim else result[1].unsqueeze(dim)
    return result[0].detach(), x.detach().gather(dim, indices)


def _through_order(torch, result, x, dim=-1, *args, **kwargs):
    indices = result[1] if isinstance(result, tuple) else result
    return _through_indices(torch, (x.gather(dim, indices), indices), x, None, dim)


def _sizes(torch, result, *args, **kwargs):
    return [y.abs() for y in result]


def _leading_sizes(torch, result, *args, **kwargs):
    (u, s, v), count = result, result.S.shape[-1]
    return _sizes(torch, [u[..., :count], s, (v if hasattr(result, "V") else v.mT)[..., :count]])


TIES = "PyTorch leaves open which of equal elements it picks"

EXCUSES = {
    "topk kthvalue": [compared_by(TIES, _through_indices, _has_ties)],
    "mode": [
        compared_by(TIES, lambda torch, y, x, *args, **kw: _through_indices(torch, y, x, 0, *args, **kw), _has_ties)
    ],
    "sort argsort": [compared_by(TIES, _through_order, lambda x, *_, stable=False, **__: not stable and _has_ties(x))],
    "addbmm": [refused("in place, PyTorch's resizes a tensor that is too small", "does not fit a tensor")],
    "cov": [
        within("PyTorch sums float32 weights as they are", 1e-4, lambda x, aweights=None, **_: aweights is not None)
    ],
    "linalg.eigh linalg.eig": [compared_by("a vector's sign is arbitrary", _sizes)],
    "linalg.svd svd": [compared_by("so is a singular vector's, and the basis of what is left over", _leading_sizes)],
    "svd_lowrank pca_lowrank": [differs("PyTorch's is a random approximation; test_maths.py has the exact case")],
    "linalg.slogdet": [compared_by("a real sign has no gradient", lambda torch, y, x: (y[0].detach(), y[1]))],
    "linalg.lstsq": [
        compared_by(
            "empty residuals have no gradient", lambda torch, y, *_, **__: [x if x.numel() else x.detach() for x in y]
        )
    ],
    "linalg.norm.subgradients_at_zero": [
        gradient_differs(
            "at a matrix of zeros PyTorch takes an arbitrary basis, and kaiten gives 0",
            lambda x, ord=None, *_, **__: ord in ("nuc", 2, -2) and x.ndim > 1,
        )
    ],
    "linalg.pinv.hermitian": [
        gradient_differs("the matrix is not Hermitian, as it claims", lambda x, **_: not x.allclose(x.mH))
    ],
    "special.bessel_j0 special.bessel_j1 special.bessel_y0 special.bessel_y1": [
        within("PyTorch's have only six or seven digits", 1e-5)
    ],
}
