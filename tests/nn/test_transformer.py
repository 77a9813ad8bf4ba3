"""Transformers and grouped queries, against PyTorch."""

import pickle

import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from kaiten import nn
from tests.helpers import close, normal, tracked
from tests.nn.test_against_pytorch import check_same_distribution, compare, twins

SOURCE, TARGET = np.tri(3, 6, 3) == 0, np.tri(3, 5, 2) == 0  # the padding of three samples
MASKS = [
    {},
    dict(tgt_mask=np.tri(5) == 0, tgt_is_causal=True, src_key_padding_mask=SOURCE, memory_key_padding_mask=SOURCE),
    dict(tgt_mask=np.tri(5) == 0, tgt_key_padding_mask=TARGET, src_mask=normal(6, 6), memory_mask=normal(6, 5, 6)),
]


@pytest.mark.parametrize("masks", MASKS)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-9), ("float32", 1e-4)])
def test_transformer(torch, either_path, masks, dtype, tolerance):
    masks = {k: v.astype(dtype) if np.asarray(v).dtype == float else v for k, v in masks.items()}
    src, tgt = normal(6, 3, 4, dtype=dtype), normal(5, 3, 4, dtype=dtype)
    with pytest.warns(UserWarning, match="nested"):  # PyTorch's own
        plain = twins(torch, "Transformer(4, 2, 2, 2, 6, 0)", dtype)
        other = twins(torch, "Transformer(4, 2, 1, 1, 6, 0, 'gelu', None, None, 1e-3, True, True, False)", dtype)
    compare(torch, *plain, src, tgt, tolerance=tolerance, **masks)
    compare(torch, *other, src.swapaxes(0, 1), tgt.swapaxes(0, 1), tolerance=tolerance, **masks)


def test_stacks_without_a_batch(torch):
    encoder = "TransformerEncoder(TransformerEncoderLayer(4, 2, 6, 0, PReLU()), 2, enable_nested_tensor=False)"
    compare(torch, *twins(torch, encoder), normal(6, 4), src_key_padding_mask=SOURCE[0])
    decoder = "TransformerDecoder(TransformerDecoderLayer(4, 2, 6, 0), 2, LayerNorm(4))"
    compare(torch, *twins(torch, decoder), normal(5, 4), normal(6, 4), memory_key_padding_mask=SOURCE[0])


def test_is_causal_needs_no_mask(torch):
    mask = nn.Transformer.generate_square_subsequent_mask(5)
    close(mask, torch.nn.Transformer.generate_square_subsequent_mask(5))
    model, src, tgt = nn.Transformer(4, 2, 1, 1, 6).eval(), normal(5, 3, 4, seed=1), normal(5, 3, 4)
    flagged = model(src, tgt, src_is_causal=True, tgt_is_causal=True, memory_is_causal=True)
    close(flagged, model(src, tgt, mask, mask, mask), 1e-6)


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize("source", ["Transformer(120, 2, 2, 1, 200)", "MultiheadAttention(400, 2, add_bias_kv=True)"])
def test_initialisation(torch, source):
    torch.manual_seed(0)
    ours, theirs = eval(source, vars(nn)), eval(source, vars(torch.nn))
    assert [name for name, _ in ours.named_modules()] == [name for name, _ in theirs.named_modules()]
    for _ in range(2):
        for name, mine in ours.state_dict().items():
            check_same_distribution(mine, theirs.state_dict()[name].numpy())
        ours.reset_parameters()


@pytest.mark.parametrize("extras", ["add_bias_kv=True", "add_zero_attn=True", "add_bias_kv=True, add_zero_attn=True"])
@pytest.mark.parametrize(
    "masks", [{}, dict(key_padding_mask=SOURCE), dict(attn_mask=np.tri(5, 6) == 0, is_causal=True)]
)
def test_added_keys(torch, extras, masks):
    layers = twins(torch, f"MultiheadAttention(4, 2, {extras})")
    compare(torch, *layers, normal(5, 3, 4), normal(6, 3, 4), normal(6, 3, 4, seed=1), **masks)


@pytest.mark.parametrize(("batch", "key_heads", "value_heads"), [((2,), 2, 2), ((2,), 1, 3), ((), 3, 6), ((0,), 2, 2)])
def test_grouped_queries(torch, either_path, batch, key_heads, value_heads):
    arrays = [normal(*batch, *shape, dtype="f") for shape in [(6, 4, 3), (key_heads, 5, 3), (value_heads, 5, 2)]]
    mine, theirs = [*map(tracked, arrays)], [torch.tensor(a, requires_grad=True) for a in arrays]
    ys = [
        library.scaled_dot_product_attention(*xs, is_causal=True, enable_gqa=True)
        for library, xs in [(F, mine), (torch.nn.functional, theirs)]
    ]
    close(ys[0], ys[1].detach(), 1e-5)
    for y in ys:
        (y**2).sum().backward()
    for x, other in zip(mine, theirs):
        close(x.grad, other.grad, 1e-5)


def test_heads_that_do_not_fit():
    q, k = np.zeros((6, 2, 2)), np.zeros((4, 2, 2))
    with pytest.raises(ValueError, match=r"\(4, 2, 2\) must divide those of query \(6, 2, 2\)"):
        F.scaled_dot_product_attention(q, k, k, enable_gqa=True)
    with pytest.raises(ValueError, match="pass enable_gqa=True"):
        F.scaled_dot_product_attention(q, k, k)


def test_a_decoder_is_fused_and_compiles(kernels):
    model = nn.TransformerDecoder(nn.TransformerDecoderLayer(4, 2, 6, 0), 1)
    fast, memory = kt.compile(pickle.loads(pickle.dumps(model))), normal(6, 3, 4, dtype="f")
    assert repr(kt.explain(model(memory, memory, tgt_is_causal=True).sum())).count("attention") >= 2
    for seed in range(3):
        tgt, masks = normal(5, 3, 4, seed=seed, dtype="f"), dict(memory_key_padding_mask=np.roll(SOURCE, seed, 0))
        close(fast(tgt, memory, tgt_is_causal=True, **masks), model(tgt, memory, tgt_is_causal=True, **masks), 1e-5)
