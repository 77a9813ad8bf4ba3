"""A Tensor's operators, subscripts, writes and gradients mean what PyTorch's do."""

import itertools
import subprocess
import sys

import pytest

import kaiten.torch as torch
from tests.helpers import ROOT
from tests.torch.both import both_raise, same

KINDS = "bool", "uint8", "int32", "int64", "float16", "float32", "float64", "complex64"
OPERANDS = [f"T({numbers}, dtype=torch.{kind})" for kind in KINDS for numbers in ("[1, 3]", "2")]


@pytest.mark.parametrize("operator", ["*", "/", "=="])
def test_promotion(operator):
    pairs = [*itertools.product(OPERANDS, [*OPERANDS, "True", "2", "2.5", "1j", "np.float64(2)", "np.int8(2)"])]
    pairs = [pair for pair in pairs if not ("float16" in str(pair) and ("complex" in str(pair) or "1j" in pair))]
    same(f"[{', '.join(f'{a} {operator} {b}, {b} {operator} {a}' for a, b in pairs)}]")


@pytest.mark.parametrize(
    "key",
    """
    0; -1, 1, 2; ..., None, 1; 1:, ::2; T(1); [1, 0]; []; T([0, 1]), T([2, 1]); 0, :, [1, 2]; [1, 0], :, T(2)
    None, 0, ..., [1, 2]; [[0, 1], [1, 2]]; x > 0; 0, x[0] > 0; x[:, :, 0] > 0, 1; :, range(2); :, np.array([2, 0])
    T(0):T(1); np.int64(1); [T(0), T(1)]; :, [[0], [2]], [1, 3]; True
    """.strip()
    .replace("\n", ";")
    .split(";"),
)
def test_subscripts(key):
    same(f"x = g(2, 3, 4); y = x[{key}]; y.backward(r(*y.shape)); y, x.grad")
    same(f"x, v = r(2, 3, 4), g(); x[{key}] = v; x.backward(r(2, 3, 4)); x, v.grad")


@pytest.mark.parametrize(
    "lines",
    [
        "x = r(3); y = x; y += 1; first = x[0]; x *= 2; x, first",
        "total = T(0.0); alias = total; total += g(); alias",
        "w = g(3); y = w * 2; z = y; y *= w; y += 1; z.backward(r(3)); z, w.grad",
        "w = g(3); y = w * 2; part = y[1:]; y *= w; part.backward(r(2)); part, w.grad",
        "w = g(3); y = w * 2; y[0] += w[1]; y.backward(r(3)); y, w.grad",
        "w, h = g(3), r(3); d = h.detach(); d += w * w; d.backward(r(3)); h, d, w.grad",
        "w = g(3); (w * w).backward(r(3)); w.data -= 0.1 * w.grad; w.grad *= 2; w.grad[0] = 0; w, w.grad",
        "w, v = g(3), r(3); w.data = v; v += 1; (w * w).backward(r(3)); w, w.grad",
        "w = g(3); y = w * w; y.data = r(3); (y * y).backward(r(3)); y, w.grad",
        "w = g(2); y, z = w * 2, w * 3; z.retain_grad(); (y * z).backward(r(2)); z.grad, y.is_leaf, w.is_leaf",
        "x = r(3); x.numpy()[0] = 5; np.asarray(x)[1] = 6; x, np.exp(x), np.float64(2) * x",
        "x = T([1, 2]); x[0] = 2.7; x *= 2; x, x.shape, x.shape[1:], x.size(-1), len(x), [*x], 4 in x, x.dtype",
        "T([1, 2.5]), T([True]), T([]), T(np.zeros(1)), T([np.float64(1), 2]), T([T(1), T(2)]), T(g(2))",
        "x = g(2); x.tag = 1; [(y, y.tag) for y in (copy.deepcopy(x), pickle.loads(pickle.dumps(x)))]",
        "T(1.0) / 0, T([-1.0]) ** 0.5, T([-7]) // 2, T([-7]) % 2, ~T([True]), -T(1), f'{T(1.5):.2f}', [1, 2][T(1)]",
        "s = r(2, 3).shape; (1,) + s, s + (1,), s * 2, T([2, -1]) ** T([-1, -3])",
        "r(2, 3)[T([1, 0], dtype=torch.uint8)]",
        "x, p = g(2), nn.Parameter(r(2)); (x * p).sum().backward(); [y.grad for y in copy.deepcopy([x, p])], p.grad",
        "x = g(2); x.sum().backward(); y = copy.copy(x); y.data[0] = 1; x, y, y.grad",
        "x = g(2); x.sum().backward(); pickle.loads(pickle.dumps(x)).grad",
        "x = r(2); copy.copy(x).requires_grad_(); (+x).mul_(2); x",
        "x = r(2); p = nn.Parameter(x); x += 1; p, p.is_leaf, type(p * 2).__name__, torch.Tensor([1, 2])",
    ],
)
def test_meanings(lines):
    same(lines)


@pytest.mark.parametrize(
    "result",
    [
        "x[:, [0, 2]]",
        "x.index_select(1, T([0, 2]))",
        "x.repeat_interleave(T([1, 2, 1]), 1)",
        "torch.cat([x.t(), x.t()])",
        "x.diag_embed(0, 0, 1)",
    ],
)
def test_a_write_through_a_flattened_result_arrives(result):
    same(f"x = r(4, 3); y = {result}; y.flatten()[1] = 7; y")


@pytest.mark.parametrize(
    "lines",
    [
        "x = g(2); x += 1; x",
        "x = T([1]); x += 0.5; x",
        "x = r(2); x += r(2, 2); x",
        "r(2) + r(3)",
        "r(2, 3) @ r(2, 3)",
        "r(2)[2]",
        "r(2).item()",
        "bool(r(2))",
        "len(r())",
        "g(2).numpy()",
        "T([1], requires_grad=True)",
        "r(2) + 'a'",
        "T([5]) // 0",
    ],
)
def test_errors(lines):
    both_raise(lines)


def test_what_is_lacking_says_so():
    with pytest.raises(AttributeError, match=r"kaiten\.torch has no 'quantize_per_tensor'"):
        _ = torch.quantize_per_tensor
    with pytest.raises(AttributeError, match=r"kaiten\.torch's Tensor has no attribute 'dequantize'"):
        torch.tensor(1.0).dequantize()
    with pytest.raises(RuntimeError, match="only the device 'cpu'"):
        torch.tensor(1.0, device="cuda:0")
    with pytest.raises(NotImplementedError, match="bfloat16"):
        torch.tensor(1.0, dtype=torch.bfloat16)


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], cwd=ROOT, capture_output=True, text=True)


def test_a_script_runs_as_it_would_by_itself(tmp_path):
    (tmp_path / "beside.py").write_text("from torch.nn import Parameter")
    (tmp_path / "train.py").write_text(
        "import sys, torch, torch.nn as nn, beside, kaiten.torch\n"
        "print(__name__, sys.argv[1:], torch is kaiten.torch, nn.Parameter is beside.Parameter)\n"
        "import torch.fx"
    )
    done = python("-m", "kaiten.torch", tmp_path / "train.py", "--epochs", 2)
    assert done.stdout == "__main__ ['--epochs', '2'] True True\n"
    assert "kaiten.torch has no module 'torch.fx'" in done.stderr


def test_the_real_pytorch_is_never_shadowed_unasked():
    assert sys.modules["torch"] is not torch
    with pytest.raises(RuntimeError, match="real torch is already imported"):
        torch.install()
