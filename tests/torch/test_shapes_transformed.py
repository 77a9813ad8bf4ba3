"""The mirror's shape functions stay on the tape, so kaiten's transforms can follow them."""

import numpy as np
import pytest

import kaiten as kt
import kaiten.torch as torch
from tests.helpers import normal

EXPRESSIONS = """
    x.t().contiguous().view(-1); x.t().view(2, 6); x[:, None].expand(3, 2, 4); x.repeat(2, 1, 2); x.roll(1, 1).flip(0)
    torch.cat([x, x.new_ones(1, 4), torch.zeros(1, 4)]); torch.stack(x.unbind(1)); x.chunk(2, 1)[1]; x.unfold(1, 2, 2)
    x.gather(1, i[:, None]); x.index_select(1, i); x[torch.arange(3), i]; x[:, i[0]]; x[1, i]; x.masked_fill(x > 0, -1)
    x.scatter(1, i[:, None], 5.0); x.scatter_add(1, i[:, None], x); x.index_add(1, i, x[:, :3]); x.index_fill(1, i, 0)
    x.scatter_reduce(1, i[:, None], x, "mean"); torch.where(x > 0, x, 0.0)
    x.diagonal(1); x[0].diag(); x.tril(); torch.zeros_like(x).copy_(x); x.clone().unsqueeze_(0); x.double().take(i)
    x.repeat_interleave(2, 1); torch.block_diag(x, x); torch.tensor([x[0, 0], 1.0]) * x[0, :2]
    x.clone().fill_diagonal_(0)
    torch.full((2,), x[0, 0].detach()) * x[0, :2]; x.new_zeros(3, 4).scatter_(1, i[:, None], x)
    x.as_strided((2,), (3,))
"""


@pytest.mark.parametrize("expression", EXPRESSIONS.strip().replace("\n", ";").split(";"))
def test_compiled_and_mapped(expression):
    code = compile(expression.strip(), "<expression>", "eval")

    def f(x, i):
        return eval(code, dict(torch=torch, x=torch.as_tensor(x), i=torch.as_tensor(i)))._x

    xs, indices = normal(3, 3, 4).astype(np.float32), np.array([[0, 1, 3], [2, 2, 0], [3, 0, 1]])
    compiled = kt.compile(f, frozen=True)
    slope = kt.grad(lambda x, i: (f(x, i) ** 2).sum())
    for each, transformed in [(f, lambda *args: [*map(compiled, *args)]), (f, kt.vmap(f)), (slope, kt.vmap(slope))]:
        expected = [np.asarray(each(x.copy(), i)) for x, i in zip(xs, indices)]
        np.testing.assert_allclose([np.asarray(y) for y in transformed(xs, indices)], expected, rtol=1e-6)
