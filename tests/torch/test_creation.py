"""Tensors are made, converted and printed as PyTorch's are."""

import numpy as np
import pytest

import kaiten as kt
import kaiten.torch as torch
from tests.torch.both import both_raise, real, same

CASES = """
    T([[1, 2], [3, 4.5]]), T([[], []]), T(range(3)), T([range(2), (3, 4)]), T([1j, 2]), T(True), T([True, 2])
    T([np.zeros(2, 'f4'), np.ones(2, 'f4')]), T([np.int32(1), np.int32(2)]), T(np.float64(2)), T([T([1.0]), T([2.0])])
    T([1.7, -1.7], dtype=torch.long), T([0, 2], dtype=bool), T([1], dtype=float), T(np.arange(3), dtype=torch.float)
    import collections; T(collections.deque([1.5, 2])), T([[g(), 1.0]]), T(np.ones((2, 3)).T).is_floating_point()
    a = np.zeros(2); xs = torch.from_numpy(a), torch.as_tensor(a), torch.asarray(a), T(a); a += 1; xs[0][0] = 5; xs, a
    x = g(2); torch.as_tensor(x) is x, torch.as_tensor(x, dtype=torch.double), torch.as_tensor([1, 2], device='cpu')
    x = r(2); y = torch.asarray(x, copy=True); y += 1; x, torch.from_dlpack(x), np.from_dlpack(x)
    torch.frombuffer(bytearray(b'abcd'), dtype=torch.uint8, offset=1)
    torch.zeros(2, 3), torch.ones((2,), dtype=torch.long), torch.zeros(()), torch.ones(size=[1], requires_grad=True)
    torch.zeros(T(2), np.int64(1)), torch.empty(2, 0), torch.ones(r(2).shape, layout=torch.strided, device='cpu')
    out = T([1]); torch.ones(1, out=out), out, torch.zeros_like(g(2)), torch.ones_like(T([1]), dtype=torch.half)
    torch.empty_like(r(0, 2)), r(1).new_empty(0), T([1]).new_zeros(2, 1), T([1]).new_ones((2,), dtype=torch.float)
    torch.full((2,), 1), torch.full([2], 1.0), torch.full((), True), torch.full((2,), T(3.0)), torch.scalar_tensor(1)
    torch.full_like(T([1]), 2.7), r(1).new_full((2,), 3), r(1).new_tensor([1]), T([1]).new([1.5]), r(1).new(2, 0)
    torch.arange(3), torch.arange(3.0), torch.arange(1, 0, -0.3), torch.arange(T(3)), torch.arange(0, 6, 2, dtype=float)
    torch.arange(end=2), torch.arange(start=1, end=1), torch.arange(0, 4, step=2), torch.range(1, 3), torch.eye(2, 3)
    torch.linspace(0, 1, 5), torch.linspace(T(0), r(), steps=1), torch.logspace(-1, 2, 4), torch.eye(2, dtype=bool)
    torch.tril_indices(3, 4, 1), torch.triu_indices(3, 2, offset=-1), torch.hamming_window(5, False, 0.6, 0.4)
    [f(n, p) for f in (torch.hann_window, torch.hamming_window) for n in (0, 1, 6) for p in (True, False)]
    torch.bartlett_window(5), torch.blackman_window(4, periodic=False, dtype=torch.double), \
        torch.kaiser_window(4, True, 3)
    torch.FloatTensor([1]), torch.LongTensor(np.ones(2)), torch.ByteTensor(2, 0), torch.BoolTensor([0, 1]), \
        torch.Tensor()
    torch.DoubleTensor([[1]]), torch.IntTensor(range(2)), torch.HalfTensor([1]), torch.Tensor(np.ones(2)), \
        torch.Tensor((2, 3))
    torch.CharTensor([1]), torch.ShortTensor([1]), torch.Tensor(torch.Size([2, 0])), torch.FloatTensor([r(), r()])
    [isinstance(r(1), \
        kind) for kind in (torch.FloatTensor, torch.LongTensor, torch.cuda.FloatTensor)], torch.FloatTensor
    x = g(3) * 3; x.long(), x.int(), x.short(), x.char(), abs(x).byte(), x.bool(), x.half(), x.double(), x.float() is x
    x = r(2); x.cfloat(), x.cdouble(), x.cfloat().float(), x.type(), x.long().type(), x.type_as(T(1)), x.cpu() is x
    x = r(2); x.type(torch.LongTensor), x.type('torch.DoubleTensor'), x.type(torch.int), \
        x.type(torch.Tensor), x.type(x.type())
    x = r(2); x.to('cpu') is x, x.to(x.device, torch.double), x.to(T(1)), x.to(int), x.to(copy=True) is x, x.to(None)
    x = r(2); x.to('cpu', non_blocking=True), \
        x.to(torch.float, False, True) is x, x.to(memory_format=torch.preserve_format)
    x = g(2); x.double().backward(r(2).double()); x.grad, x.element_size(), \
        x.nbytes, x.itemsize, x.get_device(), x.layout
    x = r(2); x.is_complex(), x.is_signed(), x.is_pinned(), torch.is_tensor(x), torch.is_tensor(1), torch.is_storage(x)
    [torch.finfo(k) for k in (torch.half, torch.float, torch.double, torch.bfloat16, torch.cfloat)], torch.finfo().bits
    torch.iinfo(torch.int8), torch.iinfo(torch.long).max, torch.finfo(torch.float).min, torch.get_default_device()
    torch.result_type(T([1]), 1.0), torch.promote_types(torch.long, torch.half), torch.can_cast(torch.float, torch.int)
    w = g(2); (torch.normal(w, 1.0) + torch.bernoulli(w * 0) + torch.poisson(w * 0)).backward(r(2)); w.grad
    x = r(1); x.is_cpu, x.is_cuda, x.is_meta, x.is_mps, x.is_nested, x.is_quantized, x.is_xpu, x.is_sparse
    torch.channels_last_3d, torch.contiguous_format, torch.sparse_coo, torch.int16, torch.kaiser_window(6)
    torch.manual_seed(1) is torch.default_generator, issubclass(torch.OutOfMemoryError, RuntimeError)
    torch.pi, torch.e, torch.inf, torch.nan, torch.newaxis, torch.channels_last, torch.get_default_dtype()
"""


@pytest.mark.parametrize("lines", CASES.strip().split("\n    "))
def test_meanings(lines):
    same(lines)


@pytest.mark.parametrize("setting", ["set_default_dtype(torch.double)", "set_default_tensor_type(torch.DoubleTensor)"])
def test_the_default_dtype(setting):
    same(f"""
        torch.{setting}
        try:
            made = T(1.0), torch.ones(1), torch.Tensor([1]), torch.arange(2) / 2, torch.rand(1).dtype, repr(r(1))
        finally:
            torch.set_default_dtype(torch.float)
        made
    """)


@pytest.mark.parametrize(
    "lines",
    """
    T([[1], [1, 2]]); T([r(2), r(2)]); T(np.array(['a'])); torch.zeros(2.0); torch.zeros(-1); torch.zeros()
    torch.from_numpy([1]); torch.arange(0, 1, -1); torch.Tensor(1.5); torch.finfo(torch.long); torch.iinfo(torch.float)
    torch.zeros(1, dtype=torch.long, requires_grad=True); torch.ones(1, colour=2); r(1).to('gpu')
    torch.randint(2, 2, (1,))
    torch.multinomial(T([0.0, 0]), 1); torch.multinomial(T([1.0, -1]), 1); torch.multinomial(T([1.0]), 2)
    torch.bernoulli(T(1.5)); r(2).normal_(0, -1); r(2).uniform_(1, 0); g(2).normal_(); torch.randn(2, dtype=torch.long)
    """.strip()
    .replace("\n", ";")
    .split(";"),
)
def test_errors(lines):
    both_raise(lines)


@pytest.mark.parametrize(
    "draw",
    """
    torch.rand(n); torch.randn(n); torch.rand_like(x.half()); torch.randn_like(x.double()); torch.randint(5, (n,))
    torch.randn(n, dtype=torch.cfloat).abs(); torch.randint(-2, high=3, size=(n,)); torch.randint_like(x, 2, 6)
    torch.randperm(n); torch.normal(2, 3, (n,)); torch.normal(x + 1, 2); torch.normal(1, x + 2)
    torch.bernoulli(x + 0.3)
    torch.poisson(x + 3); torch.binomial(x + 9, x + 0.2); x.uniform_(-1, 3); x.normal_(1, std=2); x.log_normal_(0, 0.5)
    x.exponential_(4); x.cauchy_(1, 2); x.geometric_(0.3); x.bernoulli_(); x.bool().bernoulli_(x + 0.8); x.random_(5)
    x.random_(2, 4); x.byte().random_(); torch.multinomial(w, n, True); w.expand(n, 4).multinomial(1)
    w.expand(n, 4).multinomial(3)[:, 1]; torch.multinomial(w.expand(2, 4), n // 2, replacement=True)
    """.strip()
    .replace("\n", ";")
    .split(";"),
)
def test_draws_have_pytorchs_distributions(draw):
    n, drawn = 20_000, []
    for each in torch, real:
        each.manual_seed(0)
        drawn.append(eval(draw.strip(), dict(torch=each, n=n, x=each.zeros(n), w=each.tensor([1.0, 0, 5, 2]))).numpy())
    assert (drawn[0].shape, drawn[0].dtype) == (drawn[1].shape, drawn[1].dtype)
    mine, theirs = (np.sort(each, None) for each in drawn)
    gap = np.abs(mine.searchsorted(theirs) - theirs.searchsorted(theirs)).max() / n
    assert gap < 1.95 * (2 / n) ** 0.5  # Kolmogorov and Smirnov's bound, at a level of 0.001


def test_generators():
    same("""
        own = torch.Generator().manual_seed(3)
        a = torch.rand(2, generator=own); state = own.get_state(); b = torch.randint(99, (3,), generator=own)
        default = torch.manual_seed(-1); saved = torch.get_rng_state(); c = torch.randn(2)
        torch.set_rng_state(saved); own.set_state(state); twin = pickle.loads(pickle.dumps(own))
        with torch.random.fork_rng():
            torch.seed(); torch.rand(5)
        pairs = (b, torch.randint(99, (3,), generator=twin)), (a, torch.rand(2, generator=own.manual_seed(3)))
        pairs += (c, torch.randn(2)), (c, torch.randn(2))
        [x.tolist() == y.tolist() for x, y in pairs], own.initial_seed(), torch.initial_seed(), state.dtype, own.device
    """)
    torch.manual_seed(4)
    first = torch.rand(3).tolist()
    kt.seed(4)
    assert kt.random.random(3, np.float32).tolist() == first


def noisy(x):
    y = torch.zeros_like(x).uniform_() + torch.randn(3) + torch.multinomial(x, 2, True)[0] + torch.bernoulli(x)
    return y[torch.randperm(3)]


def test_a_compiled_function_draws_afresh():
    compiled, x = kt.compile(lambda x: noisy(torch.as_tensor(x))._x, frozen=True), np.full(3, 0.5, np.float32)
    torch.manual_seed(0)
    got = [compiled(x).tolist() for _ in range(4)]
    torch.manual_seed(0)
    np.testing.assert_allclose(got, [noisy(torch.tensor(x)).tolist() for _ in range(4)], atol=1e-6)


def test_each_example_of_a_batch_draws_by_its_own_weights():
    def pick(w):
        return torch.multinomial(torch.as_tensor(w), 4, True)._x

    assert kt.vmap(pick, randomness="different")(np.eye(3)).tolist() == [[0] * 4, [1] * 4, [2] * 4]


PRINTED = """
    r(3), r(), r(2, 3, 4), r(30), r(40, 40), r(7, 2, 80), r(2000), r(2) * 1e-5, r(3) * 1e9, r(2, 2).double(), \
        g(2), g(7),
    T([1.0, 20]), T([0.0, -0.0]), T([1.0, 1e4]), T([0.5, np.nan, -np.inf]), T([np.inf, 1]), T([0, 1e-5]), T([100.5, 0]),
    T([True, False]), T(3), torch.arange(-5, 40).int(), T([]), T([]).long(), r(0, 2), T([1 + 2j, -0.5j]), r(8).half(),
    r(12).cdouble() * (1 - 2j), r(2, 1, 2, 2)
"""


@pytest.mark.parametrize(
    "options", ["", "precision=2, linewidth=40", "sci_mode=False", "sci_mode=True", "threshold=5, edgeitems=1"]
)
def test_printing(options):
    same(f"""
        torch.set_printoptions({options})
        try:
            texts = [str(x) for x in ({" ".join(PRINTED.split())})]
        finally:
            torch.set_printoptions(profile="default")
        texts, f"{{r(2)}}"
    """)
