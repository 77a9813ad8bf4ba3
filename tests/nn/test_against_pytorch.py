"""Each layer is built from the same source in both libraries, and must agree in keys, initialisation and numbers."""

import inspect
import warnings

import numpy as np
import pytest

import kaiten as kt
from kaiten import nn
from kaiten.support import trees
from tests.helpers import close, normal

IMAGES, SEQUENCES, ROWS = (
    [(3, 4, 7, 6), (4, 7, 6), (0, 4, 7, 6)],
    [(3, 4, 7), (4, 7), (0, 4, 7)],
    [(3, 4), (4,), (0, 4)],
)
TOKENS = [(5, 3, 4), (5, 4)]
LAYERS = {
    """Linear(4, 5); Linear(4, 2, bias=False); Identity(3, a=1); ReLU(); ReLU6(); LeakyReLU(0.2); ELU(); GELU();
    SiLU(); Sigmoid(); Tanh(); Softplus(2); PReLU(); LayerNorm(4)""": ROWS,
    """Conv2d(4, 6, 3, 2, 1, groups=2); Conv2d(4, 4, (3, 2), padding='same', groups=4, bias=False);
    ConvTranspose2d(4, 6, 3, 2, 1, 1, 2); Conv2d(4, 2, 3, padding=(1, 2), padding_mode='reflect');
    Conv2d(4, 2, 2, padding='same', padding_mode='circular'); MaxPool2d(3, 2, 1, 1, False, True);
    MaxPool2d(2, return_indices=True); AvgPool2d(3, 2, 1, True, False); AdaptiveAvgPool2d((3, 4))""": IMAGES,
    """Conv1d(4, 3, 2, dilation=2); Conv1d(4, 3, 3, padding=1, padding_mode='replicate');
    MaxPool1d(2, return_indices=True); AvgPool1d(3, 1, 1)""": SEQUENCES,
    """BatchNorm2d(4); BatchNorm2d(4, momentum=None, affine=False); BatchNorm2d(4, track_running_stats=False);
    GroupNorm(2, 4); PReLU(4); Flatten(); LayerNorm((7, 6), bias=False); LayerNorm(6, elementwise_affine=False);
    LocalResponseNorm(3); Upsample(scale_factor=2.3); Upsample((9, 4), mode='bilinear')""": IMAGES[::2],
    "BatchNorm1d(4, 1e-3, 0.3)": [(3, 4), (3, 4, 7)],
    """RNN(4, 3); RNN(4, 3, 2, 'relu', False, True); GRU(4, 3, 2, bidirectional=True); LSTM(4, 3);
    LSTM(4, 19, 2, batch_first=True, bidirectional=True); LSTM(4, 3, bias=False)""": [*TOKENS, (13, 29, 4)],
    "LSTM(4, 3); GRU(4, 3)": [(5, 0, 4)],
    "TransformerEncoderLayer(4, 2, 6, 0)": TOKENS,
    "TransformerEncoderLayer(4, 1, 6, 0, 'gelu', batch_first=True, norm_first=True, bias=False)": TOKENS,
}
CASES = [
    (source.strip(), shape) for sources, shapes in LAYERS.items() for source in sources.split(";") for shape in shapes
]


def twins(torch, source, dtype="float64"):
    ours, theirs = eval(source, vars(nn)).astype(dtype), eval(source, vars(torch.nn)).to(getattr(torch, dtype))
    assert list(ours.state_dict()) == list(theirs.state_dict())
    with torch.no_grad():
        for i, p in enumerate(theirs.parameters()):
            p += torch.tensor(normal(*p.shape, seed=i)) / 5
    ours.load_state_dict({name: value.numpy() for name, value in theirs.state_dict().items()})
    return ours, theirs


def compare(torch, ours, theirs, *inputs, tolerance=1e-9, **options):
    my_inputs = trees.map_leaves(lambda a: kt.array(a, requires_grad=a.dtype.kind == "f"), inputs)
    their_inputs = trees.map_leaves(lambda a: torch.tensor(a, requires_grad=a.dtype.kind == "f"), inputs)
    their_options = {k: torch.tensor(v) if isinstance(v, np.ndarray) else v for k, v in options.items()}
    with warnings.catch_warnings(action="ignore"):
        outputs = trees.leaves(ours(*my_inputs, **options)), trees.leaves(theirs(*their_inputs, **their_options))
    for y, expected in zip(*outputs, strict=True):
        close(y, expected.detach(), tolerance)
    for ys in outputs:
        sum(((y + 1) ** 2).sum() for y in ys).backward()
    mine, others = (
        [*trees.leaves(xs), *layer.parameters()] for xs, layer in [(my_inputs, ours), (their_inputs, theirs)]
    )
    for x, other in zip(mine, others, strict=True):
        if other.grad is not None:
            close(x.grad / (scale := 1 + other.grad.abs().sum().item() / max(x.size, 1)), other.grad / scale, tolerance)
    for name, value in theirs.state_dict().items():
        close(ours.state_dict()[name], value, tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-9), ("float32", 1e-4)])
@pytest.mark.parametrize(("source", "shape"), CASES)
def test_layers(torch, either_path, source, shape, dtype, tolerance):
    ours, theirs = twins(torch, source, dtype)
    for seed, training in enumerate([True, True, False]):
        compare(
            torch,
            ours.train(training),
            theirs.train(training),
            normal(*shape, seed=seed, dtype=dtype),
            tolerance=tolerance,
        )


@pytest.mark.parametrize("batch", [(3,), ()])
def test_recurrent_layers_with_a_state(torch, batch):
    x, h = normal(5, *batch, 4), normal(4, *batch, 3)
    compare(torch, *twins(torch, "GRU(4, 3, 2, bidirectional=True)"), x, h)
    compare(torch, *twins(torch, "LSTM(4, 3, 2, bidirectional=True)"), x, (h, h * h))


def test_the_fused_lstm_differentiates_twice(kernels):
    def penalty_gradient(dtype):
        kt.seed(0)
        layer = nn.LSTM(2, 3).astype(dtype)
        (kt.grad(lambda x: (layer(x)[0] ** 2).sum())(normal(4, 2, 2)) ** 2).sum().backward()
        return layer.weight_hh_l0.grad

    close(penalty_gradient(np.float32), penalty_gradient(np.float64), 1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {},
        dict(need_weights=False, attn_mask=np.tri(5, 6) == 0),
        dict(attn_mask=normal(6, 5, 6), average_attn_weights=False),
        dict(key_padding_mask=np.tri(3, 6, 2) == 0, attn_mask=np.tri(5, 6) == 0, is_causal=True),
    ],
)
def test_multihead_attention(torch, options):
    compare(
        torch,
        *twins(torch, "MultiheadAttention(4, 2)"),
        normal(5, 3, 4),
        normal(6, 3, 4),
        normal(6, 3, 4, seed=1),
        **options,
    )
    other = twins(torch, "MultiheadAttention(4, 2, bias=False, kdim=3, vdim=2, batch_first=True)")
    compare(torch, *other, normal(3, 5, 4), normal(3, 6, 3), normal(3, 6, 2), **options)


def test_embedding_and_unpooling(torch):
    compare(torch, *twins(torch, "Embedding(5, 3, padding_idx=-2)"), np.array([[0, 3, 3], [4, 0, 0]]))
    compare(torch, *twins(torch, "MaxUnpool2d(2)"), normal(1, 1, 2), np.array([[[5, 2]]]))


@pytest.mark.parametrize(
    "source",
    [
        "MSELoss()",
        "L1Loss(reduction='sum')",
        "HuberLoss('none', 0.5)",
        "KLDivLoss(reduction='batchmean')",
        "BCEWithLogitsLoss()",
        "CrossEntropyLoss(label_smoothing=0.1)",
    ],
)
def test_losses(torch, source):
    compare(torch, *twins(torch, source), normal(3, 4), np.abs(normal(3, 4, seed=1)) / 4)
    compare(torch, *twins(torch, "NLLLoss(ignore_index=2)"), normal(3, 4), np.array([0, 2, 3]))


@pytest.mark.parametrize(
    "source",
    [
        "Linear(90, 900)",
        "Conv2d(30, 600, 3, groups=3)",
        "ConvTranspose2d(20, 900, 2, groups=2)",
        "Embedding(90, 90, 0)",
        "LSTM(9, 300)",
        "BatchNorm2d(3)",
        "PReLU(2)",
        "TransformerEncoderLayer(600, 2, 700)",
        "MultiheadAttention(80, 2, kdim=30)",
    ],
)
def test_initialisation(torch, source):
    torch.manual_seed(0)
    theirs = eval(source, vars(torch.nn)).state_dict()
    for name, mine in eval(source, vars(nn)).state_dict().items():
        check_same_distribution(mine, theirs[name].numpy())


def check_same_distribution(mine, theirs):
    assert (mine.dtype, mine.shape) == (theirs.dtype, theirs.shape)
    shares = [0.02, 0.25, 0.5, 0.75, 0.98]
    np.testing.assert_allclose(
        np.quantile(mine, shares), np.quantile(theirs, shares), atol=10 * theirs.std() / mine.size**0.5
    )


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("uniform_", (-1, 3)),
        ("normal_", (1, 2)),
        ("trunc_normal_", (1, 2, 0, 5)),
        ("constant_", (3,)),
        ("zeros_", ()),
        ("ones_", ()),
        ("xavier_uniform_", (2,)),
        ("xavier_normal_", ()),
        ("kaiming_uniform_", (1,)),
        ("kaiming_normal_", (0, "fan_out", "tanh")),
        ("orthogonal_", (2,)),
    ],
)
def test_initialisers(torch, name, args):
    torch.manual_seed(0)
    mine = getattr(nn.init, name)(nn.Parameter(np.zeros((60, 40, 3, 3), np.float32)), *args)
    check_same_distribution(mine.data, getattr(torch.nn.init, name)(torch.empty(60, 40, 3, 3), *args).numpy())


def test_arguments_come_in_pytorchs_order_with_its_defaults(torch):
    different_by_design = {
        "Threshold",
        "FractionalMaxPool2d",
        "Softmax",
        "LogSoftmax",
        "Parameter",
        "Sequential",
        "ModuleList",
        "ModuleDict",
        "Module",
        "Identity",
        "Transformer",  # these three name their activation by a string
        "TransformerDecoderLayer",
        "TransformerEncoderLayer",
        "RNN",
        "GRU",
        "LSTM",
    }
    for name in set(nn.__all__) & set(dir(torch.nn)) - different_by_design - {"init"}:
        mine, theirs = (inspect.signature(getattr(module, name).__init__).parameters for module in (nn, torch.nn))
        positional = [
            p.name.replace("axis", "dim").replace("keepdims", "keepdim")
            for p in mine.values()
            if p.kind == p.POSITIONAL_OR_KEYWORD
        ]
        assert positional == list(theirs)[: len(positional)], name
        assert all(p.default == theirs[p.name].default for p in mine.values() if p.name in theirs), name
