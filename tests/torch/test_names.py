"""No operator is offered untested. Those for which PyTorch has no samples are compared with it here."""

import functools
import re
from pathlib import Path

import pytest

import kaiten.torch as torch
from tests.torch.both import same
from tests.torch.samples import offered


@pytest.mark.parametrize("sign", ["+", "-", "*", "/", "//", "%", "**", "&", "|", "^", "<<", ">>"])
def test_a_sign_its_reflection_and_its_form_in_place(sign):
    if sign != "/":
        same(f"x, y = T([-7, 6]), T([2, 3]); z = x.clone(); w = z; z {sign}= y; x {sign} y, x {sign} 2, 5 {sign} y, w")
    if sign[0] not in "&|^<>":
        same(f"""
            a, b = g(3), g(3)
            x, y = a.exp(), b.exp()
            w = z = x * 1
            z {sign}= 1.5
            results = x {sign} y, x {sign} 0.7, 2.5 {sign} (y.detach() if {sign == "%"} else y), w
            results if {sign == "//"} else (results, torch.autograd.grad(sum(results).sum(), [a, b]))
        """)


@pytest.mark.parametrize(
    "call",
    [
        "-x, +x, abs(x), x[0, 0] @ x[1, 1], reversed(x)",
        "torch.prelu(x, r(4)), x.prelu(r(1)), torch.hardshrink(x, 0.3), x.hardshrink(lambd=0.7)",
        "torch.celu(x, 0.5), torch.rrelu(x, 0.1, 0.3), torch.feature_alpha_dropout(x, 0.5, False)",
        "torch.avg_pool1d(x[0], 2, 1, 1), torch.adaptive_avg_pool1d(x[0], 3), torch.max_pool3d(x, 2)",
        "torch.cosine_similarity(x, x.exp(), 2), torch.pairwise_distance(x, x.exp(), 3), torch.pdist(x[0, 0], 1)",
        "torch.pixel_shuffle(x, 2), torch.pixel_unshuffle(x, 2), torch.channel_shuffle(x, 2)",
        "torch.bilinear(x, x, r(3, 4, 4), r(3)), F.fold(x[0], (3, 3), 2), F.fold(x[0], 4, 2, stride=2)",
        "torch.special.gammainc(r(4).exp(), x.exp()), torch.special.gammaincc(r(4).exp(), x.exp())",
    ],
)
def test_values_and_gradients(call):
    same(f"x = g(2, 4, 4, 4); ys = {call}; ys, [torch.autograd.grad(y, x, r(*y.shape)) for y in ys]", 1e-4)


SPACES = {"": torch, "nn.functional.": torch.nn.functional}
SPACES |= {f"{name}.": getattr(torch, name) for name in ("linalg", "fft", "special")}


@functools.cache
def mentioned():
    return {word for path in Path(__file__).parent.glob("test_*.py") for word in re.findall(r"\w+", path.read_text())}


@pytest.mark.parametrize(("prefix", "space"), [*SPACES.items(), ("", torch.Tensor)])
def test_each_function_has_samples_or_is_named_in_a_test(prefix, space):
    sampled = {f"{each.name}{end}" for op in offered() for each in (op, *op.aliases) for end in ("", "_")}
    members = {name: getattr(space, name) for name in getattr(space, "__all__", dir(space)) if name[0] != "_"}
    tested = [member for name, member in members.items() if prefix + name in sampled or name in mentioned()]
    functions = {name: member for name, member in members.items() if callable(member) and not isinstance(member, type)}
    assert not [name for name, member in functions.items() if not any(member is other for other in tested)]
