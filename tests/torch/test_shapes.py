"""Views, joins and indexed writes share memory, and fail, where PyTorch's do."""

import pytest

import kaiten.torch
from tests.torch.both import both_raise, run, same

VIEWS = """
    view(-1); view(size=(4, 6)); view_as(r(6, 4)); reshape(6, -1); reshape_as(r(24)); flatten(1); unflatten(2, (2, -1))
    ravel(); unsqueeze(-1).squeeze(); transpose(0, 2); swapaxes(0, 1); swapdims(0, 1); permute(2, 0, 1); movedim(0, -1)
    mT; mH; adjoint(); select(1, -1); narrow(2, -3, 2); expand(1, -1, 3, 4); split(3, 2)[1]
    chunk(2, 1)[1]; unbind(1)[2]
    diagonal(1, 1, 2); diagonal(-1, 2, 1); select(0, 1).t(); select(0, 1).T; select(0, 1).H; contiguous(); sum().view(1)
    clone(); flip(0); roll(1); repeat(1, 1, 1); tile(1); select(0, 0).diag(); repeat_interleave(1); rot90(); fliplr()
    tensor_split(2)[0]; split_with_sizes([1, 1])[0]; gather(0, T([[[1]]])); index_select(0, T(1)); tril(); flipud()
"""


@pytest.mark.parametrize("method", VIEWS.strip().replace("\n", ";").split(";"))
def test_a_write_reaches_what_it_would_in_pytorch(method):
    same(f"x = r(2, 3, 4); y = x.{method.strip()}; y.fill_(7); x, y")
    if not method.endswith("]"):  # PyTorch records no write to one of several views
        same(f"w = g(2, 3, 4); x = w * 1; y = x.{method.strip()}; y *= 3; x.backward(r(2, 3, 4)); x, y, w.grad")


CASES = """
    x = r(2, 3); x.stride(), x.t().stride(), x[:, 1].stride(0), x[None].stride(), x[1].storage_offset(), \
        x[0].expand(2, 3).stride()
    x = r(2, 3); x.is_contiguous(), x.t().is_contiguous(), x.contiguous() is x, x.t().contiguous().stride(), \
        x.t().clone().stride()
    x = r(2, 3); x.data_ptr() == x.view(6).data_ptr(), x[1].data_ptr() - x.data_ptr(), \
        x.clone().data_ptr() == x.data_ptr()
    x = r(2, 3); s = x.t()[1].storage(); s[0] = 2; x, s, len(s), s[1], s.data_ptr() == x.data_ptr(), \
        x.untyped_storage().nbytes()
    x = r(3, 4); x.as_strided((2, 2), (1, 2), 1), x[1].as_strided((2,), (4,)), x.t().as_strided((3,), (5,)), \
        x.view(torch.int32)
    x = r(1, 3); y = x; z = x.view(3); x.squeeze_(); x.unsqueeze_(1); x.t_(); x.transpose_(0, 1); \
        x.swapaxes_(0, 1); x += 1; y, z
    w = g(3); y = w * 2; y.unsqueeze_(0); y.backward(r(1, 3)); y, w.grad
    p = nn.Parameter(r(3)); torch.no_grad()(p.unsqueeze_)(0); (p * 2).backward(r(1, 3)); p, p.grad, p.is_leaf
    x = r(2, 3); x.resize_(3, 2).clone(), x.resize_(4).clone(), \
        x.resize_as_(r(9))[:4], x.resize(3, 3).shape, x.resize_(9).zero_()
    x, y = r(2), r(3); x.set_(y); y += 1; x, r(2).set_(), x.apply_(lambda v: v * 2), y
    x = r(2, 3); x.numel(), x.nelement(), x.ndimension(), torch.numel(x), x.is_same_size(x), \
        T([1]).is_nonzero(), reversed(x)
    x = T([1, 2]); x.copy_(r(2) * 9).clone(), x.fill_(T(2.5)).clone(), x.zero_(), torch.fill(x, 3), \
        r(3, 3).fill_diagonal_(0)
    w, x = g(3), r(2, 3); x.copy_(w); x.backward(r(2, 3)); x, w.grad, r(7, 3).fill_diagonal_(5, wrap=True)
    w, p = g(3), g(2, 3); p.data[0].copy_(w); p.data[1] += w; p.data.fill_diagonal_(1); p, p.is_leaf
    w, h = g(3), r(2, 3); d = h.detach(); row = d[1]; row *= w; d.backward(r(2, 3)); h, d, row, w.grad
    torch.cat([T([]), r(2, 3), T([[1, 2, 3]])]), torch.concat((r(1), r(2).double()), axis=0), \
        torch.stack([T(1), T(2.0)], -1)
    torch.broadcast_shapes((2, 1), (3,)), torch.meshgrid([r(2), r(3)]), torch.split(r(5), \
        split_size_or_sections=2), r(5).chunk(4)
    torch.zeros(3, 4).scatter_(1, T([[1], [0], [3]]), 1), torch.zeros(2).long().scatter_add_(0, T([1, 1]), T([2, 3]))
    x = r(4); x.masked_fill_(x > 0, -np.inf), T([1, 2]).masked_fill(T([True, False]), 7.5), x.where(x > -1, 0.0)
    x = r(4); torch.where(x > 0), torch.where(x > 0, 1, 0), torch.where(x > 0, 1.0, 0), \
        x.nonzero(as_tuple=True), T(0).nonzero()
    x = r(3, 2); x.index_add_(0, T([0, 0]), r(2, 2)).index_copy_(1, T([1]), r(3, 1)).index_fill_(0, T([2]), \
        5).tril_().triu_(-1)
    x = r(3); x.index_put_((T([0, 0]),), r(2), accumulate=True).put_(T([1]), \
        r(1)).masked_scatter_(T([False, False, True]), r(2))
    x, i = r(2), T([1, 1]); x.scatter_reduce_(0, i, r(2), 'amax').index_reduce_(0, i, r(2), 'mean'), \
        torch.unravel_index(i, (2, 2))
    x, s = T([1.0, 2], requires_grad=True), T([2.0, 2, 0], requires_grad=True); \
        x.scatter_reduce(0, T([1, 1, 0]), s, 'amax').backward(r(2)); x.grad, s.grad
    x = r(2, 3)[:, [2, 0]]; y = x.view(-1); y[0] = 1; x[1] = 2; x, y
    Own = type('Own', (torch.Tensor,), {'__module__': 'own'}); x = r(2).as_subclass(Own); type(x).__name__, repr(x)
"""


@pytest.mark.parametrize("lines", CASES.strip().split("\n    "))
def test_meanings(lines):
    same(lines)


@pytest.mark.parametrize(
    "lines",
    """
    r(6).view(4); r(6).view(-1, -1); r(6).view(-2, 3); r(6).view(2.0, 3); r(2).unsqueeze(2)
    r(2).squeeze(1); r(2, 3).permute(0)
    r(2, 3).permute(0, 0); r(2, 3).expand(4, 3); r(2, 1, 1).t(); r(3).narrow(0, 2, 2)
    r(2, 3).repeat(2); r(3).split([1, 1])
    torch.cat([r(2, 3), r(2, 2)]); torch.cat([r(), r()]); torch.cat([r(2)], 1); torch.cat(r(2, 2))
    torch.stack([r(2), r(3)])
    torch.stack([]); torch.cat([]); r(3).gather(0, T([-1])); r(3).gather(0, T([3]))
    r(3).gather(0, T([0.0])); r(2, 3).gather(0, T([0]))
    r(3).scatter(0, T([0, 1]), r(1)); r(3).masked_fill(r(3), 0); r(3).masked_fill_(r(2, 3) > 0, 0)
    g(2).zero_(); g(2).unsqueeze_(0)
    r(2).copy_(r(3)); r(2).fill_(r(2)); r(1).expand(3).add_(r(3)); r(3).tril(); g(2).resize_(3); r(2, 2).flatten(1, 0)
    """.strip()
    .replace("\n", ";")
    .split(";"),
)
def test_errors(lines):
    both_raise(lines)


@pytest.mark.parametrize("view", ["t().view(-1)", "as_strided((2,), (2,))"])
def test_a_write_to_a_view_that_had_to_be_a_copy_is_refused(view):
    with pytest.raises(RuntimeError, match="would not reach the original"):
        run(kaiten.torch, f"x = r(2, 3); x.{view}.zero_()")
    with pytest.raises(RuntimeError, match="would not reach the original"):
        run(kaiten.torch, f"x = r(2, 3); y = x.{view}; x.zero_()")


@pytest.mark.parametrize(
    "lines",
    [
        "s.to_dense(), s.coalesce().indices(), s.coalesce().values(), s.coalesce()._nnz(), s.is_sparse, s.layout",
        "w = g(3, 2); (torch.sparse.mm(s, w) + torch.spmm(s.detach(), w)).backward(r(2, 2)); w.grad, v.grad",
        "x = (torch.ones(2, 3) + s).detach().tril().to_sparse(); x.indices(), x.values(), x.is_coalesced()",
        "torch.sparse.FloatTensor(T([[0], [1]]), r(1), torch.Size([2, 2])).to_dense().to_dense()",
    ],
)
def test_sparse_tensors(lines):
    same(f"v = g(3); s = torch.sparse_coo_tensor([[1, 0, 1], [2, 0, 2]], v); {lines}")


def test_assert_close():
    same("x = r(3); torch.testing.assert_close(dict(a=[x, 1]), dict(a=[x + 1e-6, 1]))")
    same("x = r(3); torch.testing.assert_close(x, x.double() + 0.01, rtol=0, atol=0.1, check_dtype=False)")
    for other in "x + 1e-3", "x.double()", "x[None]":
        both_raise(f"x = r(3); torch.testing.assert_close(x, {other})")
