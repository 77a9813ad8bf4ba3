"""Rarer lines of published programs, beside what PyTorch does with them."""

import copy
import io

import pytest

import kaiten.torch as torch
from tests.torch.both import same

START = "D, x, w, y = torch.distributions, r(3, 4), g(3, 4), T([0, 2, 1])\na = x[:, :3].relu().to_sparse()\n"
LINES = """
m = nn.BatchNorm1d(4); m.share_memory() is m, m.weight.is_shared(), m.running_mean.is_shared(), m(x), m.running_mean
w.sum().backward(); v = g(3, 4); v._grad = w.grad; v._grad, v.grad
nn.utils.stateless.functional_call(nn.Linear(4, 3, bias=False), {"weight": w}, x)
torch.typename(x), torch.typename(y), torch.typename(1), torch.typename(nn.ReLU).endswith("ReLU")
e = torch.quasirandom.SobolEngine(5); e.draw(3), e.fast_forward(2).draw(dtype=torch.double), e.reset().draw_base2(2)
(torch.quasirandom.SobolEngine(2, True, 1).draw(8) * 8).long().sort(0).values
torch.jit.trace(nn.ReLU(), x, check_trace=False, strict=False)(x)
C = D.constraints; [c.check(y) for c in (C.greater_than(1), C.greater_than_eq(1), C.less_than(1))]
U = D.utils; U.logits_to_probs(w), U.logits_to_probs(w, True), U.probs_to_logits(y / 2), U.probs_to_logits(y / 2, True)
D.utils._standard_normal((2,), torch.double, x.device) * 0 == 0
torch.autograd.grad((w * w).cumsum(0), [w], r(2, 3, 4), is_grads_batched=True)
torch.autograd.grad([w.sin(), w.sum()], [w, g(2)], [r(2, 3, 4), r(2)], allow_unused=True, is_grads_batched=True)
[(b.is_sparse, b.coalesce().indices(), b.coalesce().values()) for b in (a.t(), a.transpose(0, 1), a.double())]
[(b.is_sparse, b.indices(), b.values()) for b in (a * 2, 2 * a, a / 2, -a, a.clone(), a.detach(), a.to(torch.double))]
torch.sparse.sum(a), torch.sparse.sum(a, 1).to_dense(), torch.sparse.sum(a, dim=[0]).values(), a.to_sparse_coo() @ w
torch.sparse.addmm(w, a, w, alpha=2), a.sparse_dim(), a.dense_dim()
torch.sparse_coo_tensor([[0], [1]], [1.0], (2, 2), check_invariants=True, is_coalesced=True).to_dense()
torch.lu_unpack(*w.lu()), torch.lu_unpack(*torch.lu(r(2, 4, 3))), torch.lu_unpack(*x.lu(), False), x.lu(get_infos=True)
torch.autograd.grad((torch.lu_unpack(*w.lu()).U * x).sum(), w)
[nn.modules.module._addindent(text, 2) for text in (repr(nn.Sequential(nn.ReLU())), "a")]
m = nn.ParameterList([nn.ParameterList([x]), x[0], nn.ReLU()]); m.append(x); m[0][0], len(m), m.state_dict(), repr(m)
m = nn.ParameterDict(dict(a=nn.PReLU(), b=x, c=x)); del m["c"]; [*m], m["a"](x), m.copy().state_dict(), repr(m)
isinstance(nn.ReLU(), torch.jit.ScriptModule), torch._C._LinAlgError is torch.linalg.LinAlgError
isinstance(nn.ReLU().register_forward_hook(print), torch.utils.hooks.RemovableHandle)
[(v._is_view(), v._base, v._base is v._base) for v in (w, w[0], w.t()[1:], w.detach(), (w * 2).view(-1), w.sum())]
F.linear(x, w, r(1, 3)), F.linear(x, w, r(3, 1)), F.linear(x, w, T(2.0)), F.linear(x, w[0]), F.linear(x[0], w[0])
m = nn.Linear(4, 3); m.weight.data, m.bias.data = x, r(1, 3); (h := m(w)).square().sum().backward(); h, m.bias.grad
torch.cuda.amp.custom_fwd(torch.sin)(w), torch.amp.custom_fwd(device_type="cuda", cast_inputs=torch.half)(torch.sin)(w)
"""


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("line", LINES.strip().splitlines())
def test_as_in_pytorch(line):
    same(START + line)


def test_a_module_is_compiled_in_place():
    model, x = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Tanh()), torch.ones(2)
    eager = copy.deepcopy(model)
    model.compile()
    for each in model, eager, model, eager, model, eager:
        each(x).sum().backward()
        torch.optim.SGD(each.parameters(), 0.1).step()
    torch.save(model, file := io.BytesIO())
    for each in model, copy.deepcopy(model), torch.load(io.BytesIO(file.getvalue())):
        torch.testing.assert_close((each(x), each.state_dict()), (eager(x), eager.state_dict()))


def test_a_function_gets_back_the_sparse_tensor_that_it_saved():
    same("""
        class Spread(torch.autograd.Function):
            @staticmethod
            def forward(ctx, places, values):
                ctx.save_for_backward(a := torch.sparse_coo_tensor(places, values, (3, 3)))
                return a @ torch.ones(3, 2)
            @staticmethod
            def backward(ctx, grad):
                return None, grad.sum(1)[ctx.saved_tensors[0]._indices()[0]]
        (Spread.apply(T([[0, 2], [1, 1]]), v := g(2)) * r(3, 2)).sum().backward()
        v.grad
    """)
