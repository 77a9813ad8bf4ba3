"""Gradients, Functions and transforms, against PyTorch."""

import pytest

import kaiten.torch as torch
from tests.torch.both import both_raise, same

X = "x, w = g(3), g(3); A = torch.autograd\n"


@pytest.mark.parametrize(
    "lines",
    [
        "with torch.no_grad(): y = x * 2, torch.is_grad_enabled()\ny",
        "with torch.inference_mode(): y = x * 2\ny, torch.inference_mode()(torch.sin)(x)",
        "with torch.no_grad(), torch.enable_grad(): y = x * 2\ny",
        "with torch.set_grad_enabled(False): y = x * 2\ny, x * 2",
        "(x * x).backward(r(3)); x.grad",
        "y = (x * x).sum(); y.backward(retain_graph=True); y.backward(); x.grad",
        "(x * w).sum().backward(inputs=[w]); x.grad, w.grad",
        "h = x * w; (h * h).sum().backward(inputs=[h]); h.grad, x.grad",
        "(x**3).sum().backward(create_graph=True); s = x.grad; x.grad = None; s.sum().backward(); s, x.grad",
        "(x**3).sum().backward(create_graph=True); (x**2).sum().backward(create_graph=True); x.grad",
        "A.backward([x * w, (x * x).sum()], [r(3), None]); x.grad, w.grad",
        "A.grad([x * w, (x * x).sum()], [x, w], [r(3), None]), x.grad",
        "A.grad(x.sum(), [x, w], allow_unused=True), A.grad(x.sum(), [x, w], materialize_grads=True)",
        "h = x * w; A.grad((h * h).sum(), [h, x, x])",
        "(s,) = A.grad(x.sin().sum(), x, create_graph=True); s, A.grad(s.sum(), x)",
        "(s,) = A.grad((x.relu() * w).sum(), x, create_graph=True); A.grad(s.sum(), x)",
        "z = g(2).to(torch.complex64) * 1j; A.grad((z * z).real.sum(), z)",
        # What saved nothing can be gone through again.
        "h = torch.cat([x[:2].view(2, 1), x[:, None].clone() + 1]).t().double()\n"
        "for _ in 1, 2: (h * h).sum().backward()\nx.grad",
        "y = torch.stack([x, -w]).mean(); y.backward(); y.backward(); x.grad",
        "h = x * 2; h.retain_grad(); (h * h).sum().backward(); h.grad, h.retains_grad, h.is_leaf",
        "h = x * 2; h.sum().backward(retain_graph=True); h.retain_grad(); h.sum().backward(); h.grad",
        "seen = []; x.register_hook(seen.append); x.register_hook(lambda s: s * 2); x.sin().sum().backward()\n"
        "seen, x.grad",
        "h = x * 2; h.register_hook(lambda s: s * 0).remove(); h.sum().backward(); x.grad",
        "h = x * 2; h.detach_(), h.grad_fn, w.detach_()",
        "v = A.Variable(r(2), requires_grad=True); v, A.Variable(x * 2), isinstance(x, A.Variable)",
        "x.sum().backward(); s = x.grad; n = s.numpy(); (x * x).sum().backward(); s, n, s is x.grad",
        "x.sum().backward(); s = x.grad; x.grad = None; (x * x).sum().backward(); s, x.grad",
        "m = g(3, 2); (r(4, 2) @ m.t()).sum().backward(); m.grad.view(-1)[1] = 5; m.grad",
        "x.grad = t = r(3); t += 1; (x * x).sum().backward(); t, x.grad is t",
        "x.sum().backward(); x.grad.data.zero_(); (x * x).sum().backward(); x.grad",
        "x.sum().backward(); x.grad *= 2; x.grad.mul_(2); x.grad.data += 1; x.grad[0] = 0; x.grad",
        "x.sum().backward(); x.grad.data = r(3); x.sum().backward(); x.grad",
        "x.sum().backward(); x.data = x.data - x.grad; x.data -= 1; (x * x).sum().backward(); x, x.grad",
        "[type(y.grad_fn).__name__ for y in (x + w, x * w, x - w, x / w, x**2, x.sum(), x.tanh(), x.relu(), x.exp())]",
        "y = x * r(3); (a, i), (b, _) = y.grad_fn.next_functions; a.variable, a.name(), i, b, y.grad_fn is y.grad_fn",
        "with A.detect_anomaly(): on = torch.is_anomaly_enabled(); x.exp().sum().backward()\n"
        "on, torch.is_anomaly_enabled(), x.grad",
    ],
)
def test_gradients(lines):
    same(X + lines)


@pytest.mark.parametrize(
    "lines",
    [
        "(x * 2).backward()",
        "r(1).backward()",
        "(x * 2).backward(r(2))",
        "y = (x * x).sum(); y.backward(); y.backward()",
        "y = (x * x).sum(); A.grad(y, x); A.grad(y, x)",
        "A.grad(x.sum(), w)",
        "A.grad(x.sum(), r(3))",
        "A.grad(x * 2, x)",
        "A.grad(x.sum(), [])",
        "x.grad = r(2); 0",
        "x.grad = r(3).double(); 0",
        "r(3).register_hook(print)",
        "with A.set_detect_anomaly(True): (x * 0).sqrt().sum().backward()\n0",
    ],
)
def test_errors(lines):
    both_raise(X + lines)


def test_the_gradient_of_an_intermediate_is_not_kept():
    h = torch.ones(1, requires_grad=True) * 2
    h.backward()
    with pytest.warns(UserWarning, match="retain_grad"):
        assert h.grad is None


def function(forward, backward, use, mark="staticmethod"):
    return f"""{X}
class Mine(A.Function):
    @staticmethod
    def forward(ctx, x, w=None, n=None): {forward}
    @staticmethod
    @{mark}
    def backward(ctx, s, *more): {backward}
f = Mine.apply
{use}"""


POWER = (
    "ctx.save_for_backward(x, w); ctx.n = n; return x**n * w",
    "x, w = ctx.saved_tensors; return s * w * ctx.n * x ** (ctx.n - 1), s * x**ctx.n, None",
)
EXP = "y = x.exp(); ctx.save_for_backward(y); return y", "return s * ctx.saved_tensors[0]"
TWICE = "(s,) = A.grad(y.sum(), x, create_graph=True); (s * s).sum().backward(); y, s, x.grad"
ONCE = "y.backward(r(3)); y, x.grad, w.grad"


@pytest.mark.parametrize(
    "parts",
    [
        (*POWER, "y = f(x, w, 3);" + ONCE),
        (*POWER, "y = f(x, w, 3);" + TWICE),
        (*POWER, "y = f(x, g(1), 3); type(y.grad_fn).__name__, f(r(3), r(3), 2)"),
        (*POWER, "A.gradcheck(f, (x.double(), w.double(), 3), eps=1e-6, atol=1e-4)"),
        (*POWER, "A.gradgradcheck(f, (x.double(), w.double(), 3))"),
        (*POWER, "A.functional.jacobian(lambda x: f(x, r(6), 3), r(6))"),
        (*EXP, "y = f(x);" + TWICE),
        (*EXP, "y = f(x);" + ONCE, "A.function.once_differentiable"),
        ("return x", "return -s", "y = f(x);" + ONCE),
        ("return x.view_as(x)", "return s.neg_()", "y = f(x);" + ONCE),
        ("return x", "return -s", "A.gradcheck(f, x.double(), raise_exception=False)"),
        ("ctx.m = x > 0; return x.sign()", "s = s.clone(); s[ctx.m] = 0; return s", "y = f(x);" + ONCE),
        ("return x + w", "return s * ctx.needs_input_grad[0], None, None", "y = f(x, r(3));" + ONCE),
        ("return x * 2, x * 3, 'a'", "return s * 2 + more[0] * 3", "_, y, _ = f(x);" + ONCE),
        (
            "v, i = x.sort(); m = x * 2; ctx.mark_non_differentiable(i, m); return v, i, m",
            "return s + more[1]",
            "y, i, m = f(x); y.sum().backward(); y, i, m, x.grad",
        ),
        ("ctx.mark_dirty(x); return x.mul_(2)", "return s * 5", "y = x * w; assert f(y) is y;" + ONCE),
        ("return torch.from_numpy(np.sin(x.numpy()))", "return torch.from_numpy(s.numpy() * 2)", "y = f(x);" + ONCE),
        (
            "ctx.save_for_backward(x); return x * x",
            "x = ctx.saved_tensors[0].detach().requires_grad_(ctx.saved_tensors[0].requires_grad);"
            "torch.enable_grad()(lambda: (x * x * w).backward(s))(); return x.grad",
            "y = f(x);" + ONCE,
        ),
    ],
)
def test_functions(parts):
    same(function(*parts))


@pytest.mark.parametrize(
    "parts",
    [
        ("return x + w", "return s", "f(x, w).sum().backward()"),
        ("return x + w", "return s, s", "f(x, 2).sum().backward()"),
        ("return x * 2", "return s[:2]", "f(x).sum().backward()"),
        ("ctx.save_for_backward(2); return x * 2", "return s", "f(x)"),
        ("return x * 2", "return s", "A.gradcheck(f, x.double())"),
        ("return x * 2", "return s", "Mine()(x)"),
        (*EXP, "y = f(x) * w;" + TWICE, "A.function.once_differentiable"),
    ],
)
def test_faulty_functions(parts):
    both_raise(function(*parts))


CUBE = """
class Cube(A.Function):
    generate_vmap_rule = True
    @staticmethod
    def forward(x, n=5): return x**3
    @staticmethod
    def setup_context(ctx, inputs, output): ctx.save_for_backward(inputs[0], inputs[0] * inputs[1])
    @staticmethod
    def backward(ctx, s): return s * ctx.saved_tensors[1], None
"""
F = """
U, D, a, b = torch.func, A.functional, r(3), r(3)
f, h = lambda x, w: (x * w).sin() * x[0], lambda x, w: f(x, w).sum()
"""
MODEL = """
m = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2)); own = m[0].weight
p = {name: r(*x.shape) for name, x in m.named_parameters()}
"""


@pytest.mark.parametrize(
    "lines",
    [
        "U.grad(h)(a, b), U.grad(h, (0, 1))(a, b), U.grad(h)(x, b), U.grad(h)(a, w=w)",
        "U.grad_and_value(h)(a, b), U.grad_and_value(lambda x: (x.sum(), x * 2), has_aux=True)(a)",
        "U.grad(U.grad(torch.sin))(r()), U.grad(lambda d: d['a'].max(0).values)({'a': a})",
        "U.jacrev(f)(a, b), U.jacfwd(f, (0, 1))(a, b), U.hessian(h)(a, b)",
        "U.jvp(f, (a, b), (b, a))",
        "y, back = U.vjp(f, a, b); y, back(a)",
        "torch.vmap(f)(r(4, 3), g(4, 3)), U.vmap(f, (1, None), 1)(r(3, 4), a), torch.vmap(f)(r(2, 3), w=a)",
        "U.vmap(U.grad(h), in_dims=(None, 0))(a, r(4, 3)), torch.vmap(torch.dot)(r(2, 3), r(2, 3))",
        "D.jacobian(f, (x, w)), D.jacobian(torch.exp, x, create_graph=True), D.hessian(h, (x, w))",
        "D.vjp(f, (x, w), a), D.vjp(torch.sum, x), D.jvp(f, (x, w), (a, b)), D.jvp(torch.exp, x, a)",
        "D.vhp(h, (x, w), (a, b)), D.hvp(lambda x: h(x, w), x, a, create_graph=True)",
        CUBE + "c = lambda x: Cube.apply(x).sum()\nU.grad(c)(a), U.vmap(U.grad(c))(r(4, 3)), U.jacrev(Cube.apply)(a)",
        CUBE + "z = g(4, 3); U.vmap(Cube.apply)(z).sum().backward(); z.grad",
        MODEL + "s = {name: x.clone() for name, x in m.named_buffers()}\n"
        "U.functional_call(m, (p, s), r(4, 3)), s, m[1].running_mean, m[0].weight is own",
        MODEL
        + "m.eval(); U.vmap(U.grad(lambda p, x: U.functional_call(m, p, (x[None],)).sum()), (None, 0))(p, r(4, 3))",
        "ms = [nn.Linear(3, 2, bias=False) for _ in 'ab']\nfor m in ms: m.weight.data = r(2, 3)\n"
        "p, s = U.stack_module_state(ms); p, s, U.vmap(lambda p: U.functional_call(m, p, a))(p)",
        "C = __import__(torch.__name__ + '.utils.checkpoint', fromlist='*')\n"
        "y = C.checkpoint(lambda x, k: f(x, w).view(1, 3) * k, x, k=2, use_reentrant=False)\n"
        "C.checkpoint_sequential([torch.sin] * 5, 2, y, use_reentrant=False).sum().backward(); y, x.grad, w.grad",
        "torch.jit.trace(nn.Tanh(), a)(b), torch.jit.is_scripting(), torch.jit.script(nn.ReLU())(a)",
    ],
)
def test_transforms(lines):
    same(X + F + lines, 1e-5)


def test_forward_mode_follows_a_functions_own_rule():
    class Reversal(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, grad: -grad)

    assert torch.func.jvp(Reversal.apply, (torch.ones(1),), (torch.ones(1),))[1].item() == -1
