"""Cells, packed sequences, projections and embeddings, against PyTorch."""

import numpy as np
import pytest

import kaiten as kt
from kaiten import nn
from kaiten.nn.utils import rnn
from kaiten.support import trees
from tests.helpers import close, normal
from tests.nn.test_against_pytorch import check_same_distribution, compare, twins

LENGTHS = [2, 6, 1, 5, 6]
DTYPES = pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-9), ("float32", 1e-4)])


@pytest.mark.parametrize("source", ["RNNCell(4, 3)", "RNNCell(4, 3, False, 'relu')", "GRUCell(4, 3)", "LSTMCell(4, 3)"])
@pytest.mark.parametrize("batch", [(2,), (), (0,)])
def test_cells(torch, source, batch):
    x, h = normal(*batch, 4), normal(*batch, 3)
    compare(torch, *twins(torch, source), x)
    compare(torch, *twins(torch, source), x, (h, h * h) if "LSTM" in source else h)


@DTYPES
@pytest.mark.parametrize("batch", [(3,), ()])
def test_projections(torch, either_path, batch, dtype, tolerance):
    source, x = "LSTM(4, 5, 2, bidirectional=True, proj_size=2)", normal(6, *batch, 4, dtype=dtype)
    state = normal(4, *batch, 2, dtype=dtype), normal(4, *batch, 5, dtype=dtype)
    compare(torch, *twins(torch, source, dtype), x, tolerance=tolerance)
    compare(torch, *twins(torch, source, dtype), x, state, tolerance=tolerance)


def packing(library, layer, lengths=LENGTHS, **options):
    """A module of either library that runs `layer` on a padded batch, packed."""

    class Packing(library.Module):
        def __init__(self):
            super().__init__()
            self.layer = layer

        def forward(self, x, state=None):
            tools = library.utils.rnn
            y, state = self.layer(tools.pack_padded_sequence(x, lengths, **options), state)
            return tools.pad_packed_sequence(y, options.get("batch_first", False), 0.5, 8)[0], state

    return Packing()


@DTYPES
@pytest.mark.parametrize(
    "source",
    [
        "LSTM(4, 3, 2, bidirectional=True)",
        "LSTM(4, 5, 2, False, bidirectional=True, proj_size=3)",
        "GRU(4, 3, 2, bidirectional=True)",
        "RNN(4, 3, 2, bidirectional=True)",
        "RNN(4, 3, 4, 'relu', batch_first=True)",
    ],
)
def test_packed_sequences(torch, either_path, source, dtype, tolerance):
    x, h = normal(7, 5, 4, dtype=dtype), normal(4, 5, 3, dtype=dtype)
    state = (h, normal(4, 5, 5 if "proj" in source else 3, seed=1, dtype=dtype)) if "LSTM" in source else h
    for inputs, options in [
        ((x, state), dict(enforce_sorted=False)),
        ((x.swapaxes(0, 1),), dict(lengths=sorted(LENGTHS)[::-1], batch_first=True)),
    ]:
        pair = [packing(*each, **options) for each in zip((nn, torch.nn), twins(torch, source, dtype))]
        compare(torch, *pair, *inputs, tolerance=tolerance)


def test_padding_may_hold_anything(kernels):
    layer = nn.RNN(1, 1, nonlinearity="relu", bidirectional=True)
    nn.init.constant_(layer.weight_hh_l0, 100)  # which would overflow in a long padding
    nn.init.ones_(layer.bias_hh_l0)
    x = np.full((40, 2, 1), np.nan, np.float32)
    x[:, 0], x[:2, 1] = -1e3 * np.sign(layer.weight_ih_l0.item()), 0
    y, h = layer(rnn.pack_padded_sequence(x, [40, 2]))
    close(h[:, 1], layer(x[:2, 1])[1], 1e-5)
    y.data.sum().backward()
    assert np.isfinite(layer.weight_hh_l0.grad).all()


def test_packed_sequences_stay_on_the_tuned_path_and_under_transforms(kernels):
    model, x = packing(nn, nn.LSTM(4, 3, bidirectional=True), enforce_sorted=False), normal(7, 5, 4, dtype="f")
    assert "sigmoid" not in repr(kt.explain(model(x)[0].sum())) and "lstm" in repr(kt.explain(model(x)[0].sum()))
    fast, batches = kt.compile(model), np.stack([x, 2 * x, -x])
    for each, cells in zip(batches, kt.vmap(lambda x: model(x)[1][1])(batches)):
        close(cells, model(each)[1][1], 1e-5)
        close(fast(each)[1][1], cells, 1e-5)
    small = packing(nn, nn.LSTM(1, 1, bidirectional=True).astype(float), [3, 1])
    assert kt.gradcheck(lambda x: small(x)[1][1], normal(3, 2, 1), order=2, forward_mode=True)


def test_a_compiled_layer_follows_new_lengths():
    layer, x = nn.GRU(4, 3), normal(3, 2, 4)
    fast = kt.compile(lambda x, lengths: layer(rnn.pack_padded_sequence(x, lengths))[1])
    with pytest.warns(UserWarning, match="runs eagerly"):
        for lengths in [3, 1], [2, 2], [3, 2]:
            close(fast(x, np.array(lengths)), layer(rnn.pack_padded_sequence(x, lengths))[1])


@pytest.mark.parametrize(
    "call",
    [
        "pad_sequence(xs)",
        "pad_sequence(xs, True, -1, 'left')",
        "pad_sequence([x[:, 0] > 0 for x in xs], True)",
        "pad_sequence([xs[0][:0], xs[1]])",
        "pack_sequence(xs, enforce_sorted=False)",
        "pack_sequence([xs[1], xs[0]])",
        "pad_packed_sequence(pack_sequence(xs, False), True, 7, 5)",
    ],
)
def test_packing_and_padding(torch, call):
    xs = [(9 * normal(n, 2)).astype(int) for n in (2, 4, 1)]
    ours = eval(call, vars(rnn) | {"xs": xs})
    theirs = eval(call, vars(torch.nn.utils.rnn) | {"xs": [*map(torch.tensor, xs)]})
    for a, b in zip(trees.leaves(ours), trees.leaves(theirs), strict=True):
        assert a.dtype == b.numpy().dtype and a.tolist() == b.tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("rnn.pack_padded_sequence(x, [1, 3])", "pass enforce_sorted=False"),
        ("rnn.pack_padded_sequence(x, [4, 1])", r"from 1 to 3, got \[4 1\]"),
        ("rnn.pack_padded_sequence(x, [1, 0])", "from 1 to 3"),
        ("rnn.pack_padded_sequence(x, [3, 2, 1])", r"got \(3, 2, 4\) and \(3,\)"),
        ("rnn.pad_packed_sequence(rnn.pack_sequence(x), total_length=1)", "total_length must be at least 2"),
        ("rnn.pad_sequence([x, x[0]])", "differ only in the first axis"),
        ("nn.GRU(4, 3)(rnn.PackedSequence(x[0], np.array([2, 1])))", "add up to the rows"),
        ("nn.GRU(5, 3)(rnn.pack_sequence(x))", r"GRU: needs packed data shaped \(steps, 5\)"),
        ("nn.GRUCell(4, 3)(x)", r"GRUCell: needs an input shaped \(N, 4\)"),
        ("nn.LSTMCell(4, 3)(x[0], (x[0], x[0]))", r"state of shape \(2, 3\), got \(2, 4\)"),
        ("nn.LSTM(4, 3, proj_size=3)", "less than hidden_size 3"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        eval(call, globals() | {"x": normal(3, 2, 4)})


@pytest.mark.parametrize(
    "options", ["max_norm=1.5", "max_norm=2, norm_type=1, padding_idx=-2", "scale_grad_by_freq=True"]
)
def test_embedding_options(torch, options):
    indices = np.array([[0, 3, 3], [4, 0, 0]])
    compare(torch, *twins(torch, f"Embedding(6, 3, {options})"), indices)
    ours, theirs = twins(torch, f"Embedding(6, 3, {options})")
    fast = kt.compile(ours)
    for shift in range(3):
        compare(torch, fast, theirs, (indices + shift) % 6)


def test_a_pretrained_embedding():
    layer = nn.Embedding.from_pretrained(table := normal(4, 2), padding_idx=0)
    close(layer([0, 3]), table[[0, 3]])
    assert not layer.weight.requires_grad and nn.Embedding.from_pretrained(table, False).weight.requires_grad


@pytest.mark.parametrize(
    "source", ["GRUCell(9, 300)", "LSTM(9, 300, proj_size=20)", "Linear(90, 900)", "Embedding(90, 90, 0)"]
)
def test_initialisation_and_reset(torch, source):
    torch.manual_seed(0)
    ours, theirs = eval(source, vars(nn)), eval(source, vars(torch.nn)).state_dict()
    for _ in range(2):
        for name, mine in ours.state_dict().items():
            check_same_distribution(mine, theirs[name].numpy())
        for p in ours.parameters():
            nn.init.constant_(p, 9)
        ours.reset_parameters()
