"""What programs do with the mirror's modules, beside what PyTorch does."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest

import kaiten as kt
import kaiten.torch as torch
from kaiten.torch import nn
from tests.torch.both import both_raise, real, same

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

# `fixed` gives a model the same numbers in both libraries, and `grads` lists its gradients.
PRELUDE = """
from collections import OrderedDict

def fixed(m):
    m.load_state_dict({k: r(*v.shape).abs() / 2 if v.is_floating_point() else v for k, v in m.state_dict().items()})
    return m

def grads(m, y):
    (y * y).sum().backward()
    return y, {k: p.grad for k, p in m.named_parameters()}

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.a = nn.Linear(3, 3)
        self.scale = nn.Parameter(torch.ones(3))
        self.unseen = [nn.Linear(1, 1)]
        self.register_buffer("kept", torch.zeros(3))
        self.register_buffer("cache", torch.ones(2), persistent=False)
        self.count = nn.Buffer(torch.tensor(0))
        self.register_parameter("absent", None)
        self.b = nn.Sequential(nn.Linear(3, 3, bias=False), nn.ReLU(True), self.a)
        self.b[0].weight = self.a.weight
        self._state, self._hooks, self.plain = 1, [], torch.ones(1)

    def forward(self, x):
        return self.b(x) * self.scale + self.kept

m = fixed(Net())
"""

CASES = """
grads(m, m(r(2, 3))), m.state_dict(), repr(m), [*m._modules], [*m._parameters], [*m._buffers]

[[k for k, _ in f(remove_duplicate=d)] for f in (m.named_parameters, m.named_modules, m.named_buffers) for d in (0, 1)]

[k for k, _ in m.named_parameters("p", False)], [k for k, _ in m.named_children()], m.get_submodule("b.1")

m.get_parameter("b.2.bias") is m.a.bias, m.get_buffer("kept"), [*m.state_dict(prefix="x.")], repr(m.scale)

m.state_dict()["scale"].zero_()
m.scale, m.state_dict(keep_vars=True)["scale"] is m.scale

seen = []
m.apply(lambda each: seen.append(type(each).__name__)).eval()
seen, [each.training for each in m.modules()]

m.load_state_dict(m.state_dict()), m.load_state_dict({"scale": r(3), "b.7.x": r(1), "absent": r(1)}, False), m.scale

state = {k: v.double() for k, v in m.state_dict().items()}
m.load_state_dict(state, assign=True)
state["scale"] += 1
m.scale, m.kept

p = m.scale
m(r(2, 3)).sum().backward()
m.to("cpu").to(torch.float64)
p is m.scale, p.grad, m.state_dict(), m.plain, m.float().cpu().scale, m.type(torch.DoubleTensor).count

m(r(2, 3)).sum().backward()
m.a.zero_grad(set_to_none=False), m.b[0].requires_grad_(False)
first = m.a.bias.grad
m.zero_grad()
first, m.scale.grad, m.a.weight

for twin in copy.deepcopy(m.b), pickle.loads(pickle.dumps(m.b)):
    twin[0].weight.data.mul_(2)
twin[2].weight is twin[0].weight, grads(twin, twin(r(2, 3))), m.a.weight

w = g(3, 3)
m.b._modules["1"], m.a._parameters["weight"], m.kept = nn.Tanh(), w * 2, r(3)
del m.count, m._buffers["cache"]
m.absent = nn.Parameter(r(1))
m(r(2, 3)).sum().backward()
w.grad, [*m.state_dict()], hasattr(m, "count"), hasattr(m, "cache"), repr(m)

seen = []
m.b.register_forward_pre_hook(lambda module, args: args[0] * 2)
handle = m.b[0].register_forward_hook(lambda module, args, output: seen.append(output))
m(r(2, 3)), handle.remove(), m(r(2, 3))
count = len(m.b._forward_pre_hooks)
m.b._forward_pre_hooks = OrderedDict()
seen, count, m(r(2, 3))

seen, x = [], g(2, 3)
m.b.register_full_backward_hook(lambda module, inner, outer: seen.append((inner, outer)) or (inner[0] * 2,))
m.register_full_backward_pre_hook(lambda module, outer: (outer[0] + 1,))
m(x).sum().backward()
seen, x.grad

relu, x = nn.ReLU(), g(5)
relu.register_backward_hook(lambda module, inner, outer: (F.relu(inner[0]),))
(relu(x) * r(5)).sum().backward()
x.grad

class Wrapper(nn.DataParallel):
    def __getattr__(self, name):
        try:
            return super().__getattr__(name)
        except AttributeError:
            return getattr(self.module, name)
Wrapper(m).scale, Wrapper(m)(r(2, 3)), [*Wrapper(m).state_dict()]

s = nn.Sequential(OrderedDict(one=nn.ReLU(), two=nn.Tanh(), three=nn.ELU()))
t = nn.Sequential(*s).append(nn.GELU()).insert(1, nn.SiLU())
del t[0]
t[-1] = nn.Sigmoid()
s[1:], s.two, t, t.pop(1), t + t, t * 2, len(t), t(r(3)), nn.Sequential()

layers = nn.ModuleList([nn.Linear(2, 2) for _ in range(3)])
layers += [nn.ReLU(), None]
layers.insert(0, nn.Sequential(nn.Tanh()))
layers, layers[1:3], layers[-2], [*reversed(layers)], [*layers.state_dict()], nn.ModuleList(), layers[T(0)]

d = nn.ModuleDict(dict(z=nn.ReLU(), a=nn.Linear(1, 1)))
d["k"], d.j = nn.Tanh(), nn.ELU()
d.update([("q", nn.SiLU())])
d.pop("z"), d, [*d.keys()], [*d.values()], [*d.items()], "a" in d, "z" in d, d.k, len(d), len({d})

ps, named = nn.ParameterList([nn.Parameter(r(2, 3)), r(2)]), nn.ParameterDict(dict(b=r(1), a=nn.Parameter(r(2))))
ps.append(r(1))
named["c"] = r(3)
ps.state_dict(), [*ps], ps[-1], len(ps[1:]), ps, named, named.state_dict(), named.a, named.get("x")

class Masked(nn.Conv2d):
    def __init__(self, *args):
        super().__init__(*args, padding=1, padding_mode="circular")
        self.register_buffer("mask", (r(*self.weight.shape) > 0).float())
    def reset_parameters(self):
        nn.init.constant_(self.weight, 0.5), nn.init.zeros_(self.bias)
    def forward(self, x):
        self.weight.data *= self.mask
        return super().forward(x) + self._conv_forward(x, self.weight * 2, None)
c = Masked(2, 2, 3)
c.stride = 2, 2
grads(c, c(r(1, 2, 4, 4))), c, isinstance(c, nn.modules.conv._ConvNd)

class Own(nn.modules.conv._ConvNd):
    def forward(self, x):
        return F.conv1d(x, self.weight, self.bias, self.stride)
class Norm(nn.modules.batchnorm._BatchNorm):
    def _check_input_dim(self, x): ...
c = fixed(nn.Sequential(Own(2, 3, (2,), (1,), (0,), (1,), False, (0,), 1, True, "zeros"), Norm(3), nn.SyncBatchNorm(3)))
c(r(4, 2, 5)), c.state_dict(), c[1:]

bn = nn.BatchNorm1d(3, dtype=torch.float64)
bn.load_state_dict({k: v for k, v in bn.state_dict().items() if "num" not in k})
bn.momentum = 0.5
bn(r(4, 3).double()), copy.deepcopy(bn.state_dict()), bn.reset_running_stats(), bn.eval()(r(2, 3).double())

net, twin = (nn.Sequential(nn.LazyConv2d(2, 3), nn.LazyBatchNorm2d(), nn.Flatten(), nn.LazyLinear(2)) for _ in "ab")
p, before = net[3].weight, [repr(net), repr(net[3].weight)]
net(r(2, 1, 4, 4))
twin.load_state_dict(fixed(net).state_dict())
before, net, p is net[3].weight, type(p).__name__, type(net[0]) is nn.Conv2d, grads(twin, twin(r(2, 1, 4, 4)))

x = g(2, 4) * 1
row, layer = x[0], nn.LeakyReLU(0.2, True)
layer(x) is x, row, F.elu(x, 1.0, True) is x, F.relu_(x), torch.relu(x), x.softmax(1), torch.log_softmax(x, dim=0)

x = r(2, 3)
F.pad(x, (0, 0)).zero_(), F.interpolate(x[None], 3).zero_(), F.max_pool1d(x, 1).zero_(), x

F.softmax(r(2, 3, 4)), nn.LogSoftmax()(r(2, 3)), F.dropout(r(3), 1.0), nn.Dropout(1).eval()(r(3))

x = g(1, 2, 4, 4)
(F.max_unpool2d(*F.max_pool2d_with_indices(x, 2), 2) * r(4, 4)).sum().backward()
x.grad, torch.dropout(r(3), 0.5, False), torch.conv2d(x, r(1, 2, 2, 2)), torch.max_pool2d(x, 2), torch.selu(x)

nn.MSELoss()(g(4, 1), r(4)), F.l1_loss(g(3), T([1, 2, 3]), False), nn.NLLLoss(None, True, 1, False)(g(2, 3), T([1, 2]))

loss = nn.CrossEntropyLoss(r(3).abs(), size_average=False)
loss(input=g(2, 3), target=T([1, 2])), loss.state_dict(), isinstance(loss, nn.modules.loss._WeightedLoss)

nn.TripletMarginWithDistanceLoss(distance_function=lambda a, b: (a - b).abs().sum(dim=1))(g(2, 3), r(2, 3), r(2, 3))

x = g(6, 2, 4)
F.ctc_loss(x.log_softmax(2), T([[1, 2], [3, 3]]), T([6, 5]), T([2, 2])).backward()
x.grad

table = r(4, 2)
e, bag = nn.Embedding.from_pretrained(table, padding_idx=0), nn.EmbeddingBag.from_pretrained(table, False, mode="max")
table += 1
e(T([0, 3])), e, bag, grads(bag, bag(T([1, 2, 0, 3]), T([0, 0, 3])))

rnn, lstm = nn.utils.rnn, fixed(nn.LSTM(2, 3, 2, bidirectional=True))
packed = rnn.pack_sequence([r(2, 2), r(4, 2), r(1, 2)], enforce_sorted=False)
y, state = lstm(packed.to("cpu"))
again = rnn.pack_padded_sequence(rnn.pad_sequence([r(3), r(2)], True), [T(3), T(2)], True)
rnn.pad_packed_sequence(y, True), rnn.unpack_sequence(y), state, again[:2], lstm._flat_weights_names, lstm.all_weights

a, x = fixed(nn.MultiheadAttention(4, 2)), r(3, 2, 4)
weights = a.in_proj_weight, a.in_proj_bias, None, None, False, 0.0, a.out_proj.weight, a.out_proj.bias
grads(a, F.multi_head_attention_forward(x, x, x, 4, 2, *weights)[0]), hasattr(a, "reset_parameters")

layer = nn.TransformerEncoderLayer(4, 2, 6, 0.0, batch_first=True)
encoder, x = fixed(nn.TransformerEncoder(layer, 2, nn.LayerNorm(4))), r(2, 3, 4)
hide = dict(src_key_padding_mask=T([[False, False, True], [False] * 3]))
results = [grads(encoder, encoder(x, nn.Transformer.generate_square_subsequent_mask(3))), encoder.eval()(x, **hide)]
with torch.no_grad():
    results += [encoder(x, **hide), encoder(x, src_key_padding_mask=hide["src_key_padding_mask"].flip(1))]
results, encoder

class Block(nn.TransformerDecoderLayer):
    def _ff_block(self, x):
        return super()._ff_block(x).transpose(0, 1).flip(dims=[0]).transpose(0, 1)
b = fixed(Block(4, 2, 6, 0.0, nn.GELU(), norm_first=True))
grads(b, b(r(3, 2, 4), r(5, 2, 4))), b

results, u = [], nn.utils
for add, remove in [
    (u.weight_norm, u.remove_weight_norm),
    (u.spectral_norm, u.remove_spectral_norm),
    (u.parametrizations.weight_norm, u.parametrize.remove_parametrizations),
    (u.parametrizations.spectral_norm, u.parametrize.remove_parametrizations),
]:
    c = fixed(add(nn.Conv1d(2, 3, 2)))
    results += [grads(c, c(r(1, 2, 4))), copy.deepcopy(c.state_dict()), remove(c.eval(), "weight").state_dict()]
results

class Symmetric(nn.Module):
    def forward(self, w):
        return w.triu() + w.triu(1).transpose(-1, -2)
nn.utils.parametrize.register_parametrization(m.a, "weight", Symmetric())
with nn.utils.parametrize.cached():
    y = m.a(r(3))
grads(m.a, y), nn.utils.parametrize.is_parametrized(m.a)

vector = nn.utils.parameters_to_vector(m.parameters())
nn.utils.vector_to_parameters(vector * 2, m.parameters())
vector, m.state_dict()

w, init = nn.Parameter(r(4, 2, 3)), nn.init
init.constant_(w[1], 2), init.ones_(w.data[0]), init.eye(w[2]), init.constant(tensor=w[3], val=T(3.0))
w, init._calculate_fan_in_and_fan_out(w), init._calculate_correct_fan(w, "fan_out"), init.dirac_(r(4, 3, 3), 2)

(nn.init.sparse_(r(10, 3), 0.25) == 0).sum(0), nn.init.calculate_gain("leaky_relu", 0.2), nn.modules.utils._pair(2)

x = r(1, 4, 2, 2)
layers = nn.UpsamplingNearest2d(4), nn.UpsamplingBilinear2d(scale_factor=2), nn.ChannelShuffle(2), nn.Upsample(3)
layers += nn.Flatten(), nn.Unflatten(1, (2, 2)), nn.PixelShuffle(2), nn.PixelUnshuffle(2), nn.Unfold(2), nn.Identity(3)
layers += nn.RReLU().eval(), nn.AlphaDropout().eval(), nn.Dropout2d(0), nn.Hardsigmoid(True), nn.ReflectionPad2d(1)
layers, [layer(x.clone()) for layer in layers], nn.MaxUnpool2d(2)(*nn.MaxPool2d(2, return_indices=True)(x))

results = []
for n in 1, 2, 3:
    x, of = r(2, 2, *[4] * n), lambda name: getattr(nn, f"{name}{n}d")
    layers = of("Dropout")(1.0), of("LazyBatchNorm")(), of("Dropout")().eval()
    results += [[layer(x) for layer in layers], layers, of("MaxUnpool")(2)(*of("MaxPool")(2, return_indices=True)(x))]
results, nn.Fold(3, 2)(r(4, 4)), nn.Fold(3, 2), nn.MaxUnpool1d(2), nn.NLLLoss2d()(r(1, 2, 1, 1), T([[[1]]]))

x, y, sign = g(3, 4), r(3, 4), T([1.0, -1, 1])
nn.TripletMarginLoss(swap=True)(x, y, r(3, 4)), nn.CosineEmbeddingLoss(0.1)(x, y, sign), nn.PoissonNLLLoss()(x, y)

x = r(1, 2, 4, 4, 4)
pools = F.adaptive_max_pool1d_with_indices, F.adaptive_max_pool2d_with_indices, F.adaptive_max_pool3d_with_indices
pools += F.max_pool1d_with_indices, F.max_pool3d_with_indices
results = [pool(part, 2) for pool, part in zip(pools, [x[0, 0], x[0], x, x[0, 0], x])]
results, F.lp_pool1d(x[0, 0], 2, 2), F.lp_pool2d(x[0], 2, 3, 2, True), F.lp_pool3d(x, 4, 2), F.upsample(x, 5)

xs = [g(4) * 2 for _ in range(6)]
F.celu_(xs[0]), F.hardtanh_(xs[1]), F.leaky_relu_(xs[2], 0.2), F.rrelu_(xs[3]), F.selu_(xs[4])
F.threshold_(xs[5], 0.1, 3), xs, F.tanh(r(2)), F.dropout1d(r(2, 2), 1.0), F.affine_grid(g(1, 2, 3), (1, 1, 2, 3), True)

with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
    y = F.scaled_dot_product_attention(g(2, 3, 4), r(2, 3, 4), r(2, 3, 4), is_causal=True, scale=0.3)
y, nn.CosineSimilarity(dim=0)(r(3, 2), r(3, 2)), nn.PairwiseDistance(keepdim=True)(r(3, 2), r(3, 2))
"""

MISTAKES = """
m.scale = r(3)
m.a = 3
m.kept = [1]
m.register_buffer("plain", r(1))
m.register_parameter("a.b", None)
m.add_module("f", torch.relu)
nn.Sequential([nn.ReLU()])
m.b[3]
m.nothing
m.get_submodule("b.9")
m.load_state_dict({})
m.load_state_dict(m.state_dict() | {"scale": r(4)}, strict=False)
m.load_state_dict(m.state_dict() | {"extra": r(4)})
m.to(torch.int64)
m(r(2, 4))
nn.Conv2d(2, 2, 1)(r(1, 3, 2, 2))
nn.BatchNorm2d(2)(r(3, 2))
nn.Linear(2)
nn.ReLU(slope=1)
nn.Dropout(1.5)
F.relu(g(2), inplace=True)
F.mse_loss(r(2), r(2), average=True)
F.binary_cross_entropy(r(2, 1).sigmoid(), torch.ones(2))
F.cross_entropy(r(2, 3), T([0, 3]))
nn.Embedding(2, 2)(T([2]))
nn.Module()(1)
"""


@pytest.mark.parametrize("lines", CASES.strip().split("\n\n"), ids=lambda lines: lines[:50])
def test_as_in_pytorch(lines):
    same(PRELUDE + lines, 1e-4)


@pytest.mark.parametrize("line", MISTAKES.strip().splitlines())
def test_a_mistake_raises_what_it_does_in_pytorch(line):
    both_raise(f"{PRELUDE}{line}\nNone")


@pytest.mark.parametrize(
    "line",
    [
        *[f"nn.init.{name}(torch.empty(100, 50, 4))" for name in nn.init.__all__ if "al_" in name or "rm_" in name],
        "nn.init.kaiming_normal(torch.empty(100, 200), mode='fan_out', nonlinearity='relu')",
        "nn.init.trunc_normal_(torch.empty(20000), 1, 2, 0, 3, generator=torch.Generator().manual_seed(1))",
        "nn.Linear(200, 100).weight",
        "nn.Transformer(64, 2, 1, 1, 300).decoder.layers[0].linear1.weight",
        "nn.EmbeddingBag(200, 100).weight",
        "F.alpha_dropout(torch.randn(20000), 0.3, True)",
        "nn.FeatureAlphaDropout(0.3)(torch.randn(100, 100, 2))",
        "nn.Dropout2d(0.3)(torch.ones(100, 100, 1, 1, 2))",
        "nn.RReLU()(-torch.ones(20000))",
        "F.gumbel_softmax(torch.tensor([0.0, 1, 2]).expand(20000, 3), 0.5)[:, 2]",
        "F.gumbel_softmax(torch.tensor([[0.0], [1], [2]]).expand(3, 20000), hard=True, dim=0)[2]",
    ],
)
def test_what_is_drawn_has_pytorchs_distribution(line):
    real.manual_seed(0), torch.manual_seed(0)
    mine, theirs = (eval(line, dict(torch=t, nn=t.nn, F=t.nn.functional)).detach().numpy() for t in (torch, real))
    np.testing.assert_allclose([mine.mean(), mine.std()], [theirs.mean(), theirs.std()], atol=0.05 * theirs.std())


def test_a_hard_gumbel_softmax_has_the_soft_gradient():
    def gradient(hard):
        torch.manual_seed(0)
        x = torch.zeros(2, 3, requires_grad=True)
        nn.functional.gumbel_softmax(x, hard=hard)[:, 0].sum().backward()
        return x.grad.numpy()

    assert gradient(True).any()
    np.testing.assert_allclose(gradient(True), gradient(False))


def test_kaitens_tools_see_arrays():
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3))
    assert list(model._state()) == list(model.state_dict())
    assert all(isinstance(x, kt.NdArray) for x in model._state().values())


def test_one_of_kaitens_layers_may_be_a_child():
    model = nn.Sequential(kt.nn.BatchNorm1d(2))
    model.double().load_state_dict({key: value + 1 for key, value in model.state_dict().items()})
    assert [(p.tolist(), p.dtype) for p in model.parameters()] == [([2, 2], torch.double), ([1, 1], torch.double)]


@pytest.mark.parametrize("line", ["nn.ReLU().cuda()", "nn.ReLU().to('cuda')", "nn.Linear(1, 1, device='cuda')"])
def test_there_is_no_gpu(line):
    with pytest.raises(RuntimeError, match="only the device 'cpu'"):
        eval(line)


def test_import_paths():
    lines = """
        import kaiten.torch
        kaiten.torch.install()
        import torch.nn.functional as F, torch.nn.init, torch.nn.parallel
        from torch.nn import *
        from torch.nn.common_types import _size_2_t
        from torch.nn.modules.batchnorm import _BatchNorm
        from torch.nn.modules.module import Module
        from torch.nn.modules.utils import _pair
        from torch.nn.parallel import DistributedDataParallel
        from torch.nn.parameter import Parameter
        from torch.nn.utils.parametrizations import weight_norm
        from torch.nn.utils.rnn import pad_sequence
        from torch.nn.utils.spectral_norm import spectral_norm
        assert issubclass(BatchNorm2d, _BatchNorm) and torch.nn.utils.spectral_norm is spectral_norm
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(lines)], check=True)
