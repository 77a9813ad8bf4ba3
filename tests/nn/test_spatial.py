"""Convolution, pooling and norm layers in one, two and three dimensions, beside PyTorch's."""

import copy
import pickle

import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from kaiten import nn, optimizers
from kaiten.support.trees import leaves
from tests.helpers import close, gradient, normal
from tests.nn.test_against_pytorch import compare, twins

SIZES = {1: (7,), 2: (7, 6), 3: (5, 7, 6)}
LAYERS = """
    Conv$d(4, 6, 3, 2, 1, groups=2); Conv$d(4, 4, 2, padding='same', dilation=3, groups=4, bias=False);
    Conv$d(4, 2, 3, padding=2, padding_mode='reflect'); Conv$d(4, 2, 2, padding='same', padding_mode='circular');
    Conv$d(4, 1, 3, 1, 1, padding_mode='replicate'); ConvTranspose$d(4, 6, 3, 2, 1, 1, 2);
    ConvTranspose$d(4, 1, 2, 1, 1, 1, dilation=2); MaxPool$d(3, 2, 1, 1, True, True); MaxPool$d(2, 1, 1, 2);
    AvgPool$d(3, 2, 1, True, False); AvgPool$d(2, 3, 1, True); AdaptiveAvgPool$d(3); AdaptiveAvgPool$d(9);
    AdaptiveMaxPool$d(4, True); InstanceNorm$d(4); InstanceNorm$d(4, 1e-3, 0.3, True, True);
    InstanceNorm$d(4, momentum=None, track_running_stats=True)
"""
CASES = [(source.strip().replace("$", str(rank)), rank) for source in LAYERS.split(";") for rank in SIZES]
CASES += [
    ("Conv3d(4, 3, (1, 2, 3), (1, 2, 3), (2, 1, 0), (1, 2, 1))", 3),
    ("MaxPool3d((1, 2, 3), (2, 1, 2), (0, 1, 1), (1, 2, 1), True)", 3),
    ("AvgPool3d((2, 3, 1), (1, 2, 2), (1, 1, 0), True, divisor_override=5)", 3),
    ("AdaptiveMaxPool3d((2, None, 4), True)", 3),
    ("Unfold((2, 3), (2, 1), 1, (1, 2))", 2),
    ("Sequential(Unfold(3, 1, 1, 2), Fold((7, 6), 3, 1, 1, 2))", 2),
]


@pytest.mark.parametrize(("source", "rank"), CASES)
def test_layers(torch, either_path, source, rank):
    ours, theirs = twins(torch, source, "float32")
    for training, batch in (True, (3,)), (True, ()), (False, (2,)):
        x = normal(*batch, 4, *SIZES[rank], dtype=np.float32)
        compare(torch, ours.train(training), theirs.train(training), x, tolerance=1e-4)


@pytest.mark.parametrize("source", [source for source, rank in CASES if rank == 3])
def test_per_sample_gradients_are_those_of_a_loop(source):
    layer, xs = eval(source, vars(nn)).astype(float).eval(), normal(3, 4, *SIZES[3])
    arrays = {name: p.data for name, p in layer.named_parameters()}
    grad = kt.grad(lambda arrays, x: (leaves(kt.functional_call(layer, arrays, x))[0] ** 3).sum(), (0, 1))
    looped = zip(*[leaves(grad(arrays, x)) for x in xs])
    for got, expected in zip(leaves(kt.vmap(grad, (None, 0))(arrays, xs)), looped, strict=True):
        close(got, np.stack(expected))


@pytest.mark.parametrize("source", ["BatchNorm3d(4)", "BatchNorm3d(4, momentum=None, affine=False)"])
def test_batch_norm_of_volumes(torch, either_path, source):
    ours, theirs = twins(torch, source)
    for seed, training in enumerate([True, True, False]):
        compare(torch, ours.train(training), theirs.train(training), normal(2, 4, 3, 2, 5, seed=seed))


@pytest.mark.parametrize("rank", SIZES)
def test_output_size(torch, rank):
    x, size = normal(2, 4, *SIZES[rank]), [2 * n - i % 2 for i, n in enumerate(SIZES[rank])]
    layers = twins(torch, f"ConvTranspose{rank}d(4, 3, 3, 2, 1)")
    compare(torch, *layers, x, output_size=size)
    compare(torch, *layers, x[0], output_size=[3, *size])
    y, indices = getattr(nn, f"MaxPool{rank}d")(2, return_indices=True)(x)
    compare(torch, *twins(torch, f"MaxUnpool{rank}d(2)"), y.data, indices.data, output_size=x.shape)


def test_the_first_of_equal_cells_of_a_volume_wins(torch, either_path):
    x = np.random.default_rng(0).choice([-np.inf, 0, 1], (2, 3, 6, 6, 24))
    compare(torch, *twins(torch, "MaxPool3d(3, 2, 1, return_indices=True)"), np.maximum(x, -1))
    expected = torch.nn.functional.max_pool3d(torch.tensor(x), 2, return_indices=True)
    np.testing.assert_equal([y.data for y in F.max_pool3d(x, 2, return_indices=True)], [y.numpy() for y in expected])


def test_an_unused_nan_stays_out_of_the_gradient():
    x = np.ones((1, 1, 3, 1, 3))
    x[0, 0, 1] = -1
    for pool in F.avg_pool3d, F.max_pool3d, lambda x, *window: F.unfold(x[..., 0, :], 1, stride=2):
        assert np.isfinite(gradient(lambda x, pool=pool: pool(np.sqrt(x), 1, 2), x)).all()


@pytest.mark.parametrize(
    "source", ["Conv3d(4, 60, 2)", "ConvTranspose1d(30, 60, 3, groups=2)", "InstanceNorm2d(3, 1, 0.1, True, True)"]
)
def test_initialisation_is_pytorchs_and_can_be_repeated(torch, source):
    ours, theirs = eval(source, vars(nn)), eval(source, vars(torch.nn))
    first = ours.state_dict()
    for name, value in theirs.state_dict().items():
        np.testing.assert_allclose(abs(first[name]).max(), value.abs().max(), 0.15)
    ours.load_state_dict({name: value + 2 for name, value in first.items()})
    kt.seed(0)
    ours.reset_parameters()
    np.testing.assert_equal(ours.state_dict(), first)


@pytest.mark.parametrize("layer", [nn.BatchNorm1d(3), nn.LayerNorm(3), nn.GroupNorm(1, 3, bias=False)])
def test_norms_are_reset(layer):
    first = layer.state_dict()
    layer.load_state_dict({name: value + 2 for name, value in first.items()})
    layer.reset_parameters()
    np.testing.assert_equal(layer.state_dict(), first)


@pytest.mark.parametrize("rank", SIZES)
def test_lazy_layers_become_the_ordinary_ones(rank):
    lazy = eval(f"Sequential(LazyConv{rank}d(6, 2, groups=2), LazyBatchNorm{rank}d(momentum=0.5))", vars(nn))
    ordinary = eval(f"Sequential(Conv{rank}d(4, 6, 2, groups=2), BatchNorm{rank}d(6, momentum=0.5))", vars(nn))
    loaded, x = pickle.loads(pickle.dumps(lazy)), normal(2, 4, *SIZES[rank])
    sgd = optimizers.SGD(lazy.parameters(), 0.1)
    for layer in lazy:
        layer.reset_parameters()
    loaded.load_state_dict(ordinary.state_dict())
    kt.seed(0)
    for model in lazy, loaded:
        (y := model(x)).std().backward()
        close(y, copy.deepcopy(ordinary)(x), 1e-6)
        assert repr(model) == repr(ordinary)
    sgd.step()
    assert (lazy[1].weight != 1).all()


def volumetric():
    return nn.Sequential(
        *(nn.Conv3d(2, 8, 3, padding=1), nn.BatchNorm3d(8), nn.ReLU(), nn.MaxPool3d(2), nn.Conv3d(8, 8, 2), nn.ReLU()),
        *(nn.ConvTranspose3d(8, 3, 2, 2), nn.InstanceNorm3d(3, 1e-3, 0.2, True, True), nn.AvgPool3d(2, 1)),
        *(nn.AdaptiveMaxPool3d((1, 2, 2)), nn.Flatten(1, 2), nn.Unfold(2, padding=1), nn.Fold(2, 2, padding=1)),
    )


def test_a_compiled_network_of_volumes_trains_and_predicts_as_it_does_eagerly(kernels):
    def run(wrap):
        kt.seed(0)
        model = volumetric()
        sgd = optimizers.SGD(model.parameters(), 0.1)

        @wrap
        def step(x):
            sgd.zero_grad()
            (loss := (model(x) ** 2).mean()).backward()
            sgd.step()
            return loss

        batches = [normal(3, 2, 6, 6, 8, seed=seed, dtype=np.float32) for seed in range(4)]
        losses, predict = [step(x).item() for x in batches], wrap(model.eval())
        with kt.no_grad():
            return losses, *model.state_dict().values(), *map(predict, batches)

    for got, expected in zip(run(kt.compile), run(lambda f: f), strict=True):
        close(got, expected, 1e-4)


def test_an_op_is_named_for_its_rank():
    for rank in 2, 3:
        program = kt.trace(getattr(nn, f"Conv{rank}d")(1, 1, 1), np.ones((1,) * (rank + 2), np.float32))
        assert program.steps[-1].parts[-1].name == f"conv{rank}d"


def test_multiply_adds_are_counted():
    rows = kt.summary(nn.Sequential(nn.Conv3d(2, 3, 2), nn.ConvTranspose3d(3, 5, 2)), np.zeros((1, 2, 3, 3, 3))).rows
    assert [row[4] for row in rows] == [8 * 2 * 3 * 8, 8 * 3 * 5 * 8]


def test_whole_channels_are_dropped():
    for layer, shape in (nn.Dropout1d(), (8, 9, 5)), (nn.Dropout3d(), (8, 9, 2, 3, 2)):
        for x in np.ones(shape), np.ones((72, *shape[2:])):
            assert {tuple(np.unique(channel)) for channel in layer(x).data.reshape(72, -1)} == {(0,), (2,)}
            close(copy.copy(layer).eval()(x), x)


def test_an_instance_norm_with_no_state_only_warns_of_other_channels():
    with pytest.warns(UserWarning, match=r"InstanceNorm1d: input \(2, 3, 4\) has 3 channels, but num_features is 5"):
        close(nn.InstanceNorm1d(5)(x := normal(2, 3, 4)), F.instance_norm(x))


@pytest.mark.parametrize(
    ("source", "shape", "message"),
    [
        ("Conv3d(2, 3, 3)(x)", (1, 2, 2, 4, 4), r"window \(3, 3, 3\) is larger than input \(2, 4, 4\)"),
        ("Conv3d(2, 3, 3)(x)", (1, 3, 4, 4, 4), r"\(1, 3, 4, 4, 4\) has 3 channels"),
        ("Conv3d(2, 3, (3, 3))", (), r"kernel_size must be one integer or 3 of them, got \(3, 3\)"),
        ("Conv3d(2, 3, 3, 2, 'same')", (), "padding must be one of 'valid'"),
        ("Conv3d(2, 3, 3, padding=1, padding_mode='reflect')(x)", (4, 4), r"5 axes.*\(4, 4\)"),
        ("ConvTranspose1d(2, 3, 3, padding_mode='reflect')", (), "padding_mode must be one of 'zeros'"),
        ("ConvTranspose1d(2, 3, 3, 2, 0, 2)(x)", (2, 4), r"output_padding \(2,\) must be less than stride"),
        ("ConvTranspose1d(2, 3, 3, 2)(x, [11])", (2, 4), r"output_size from \(9,\) to \(10,\), got \[11\]"),
        ("ConvTranspose3d(2, 3, 3)(x, [4, 4])", (2, 2, 2, 2), r"as many or 3.*\[4, 4\]"),
        ("LazyConv2d(4, 3)(x)", (5, 5), r"4 axes.*\(5, 5\)"),
        ("LazyConv2d(4, 3, groups=0)", (), "groups must be at least 1"),
        ("MaxPool3d(3)(x)", (1, 1, 2, 4, 4), r"window \(3, 3, 3\) is larger than input \(2, 4, 4\)"),
        ("AvgPool3d(2)(x)", (1, 4, 4), r"\(N, C, D, H, W\) or \(C, D, H, W\), got \(1, 4, 4\)"),
        ("AdaptiveMaxPool3d((2, 2))(x)", (1, 4, 4, 4), "output_size must be one integer or 3"),
        ("MaxUnpool1d(2)(x, [[0, 4]])", (1, 2), r"index 4 at \(0, 1\) is outside the range 0 to 3"),
        ("BatchNorm3d(2)(x)", (3, 2, 4, 4), r"5 axes.*\(3, 2, 4, 4\)"),
        ("InstanceNorm2d(2)(x)", (3, 2, 1, 1), r"more than one value.*\(3, 2, 1, 1\)"),
        ("InstanceNorm2d(2, affine=True)(x)", (3, 4, 4), "3 channels, but num_features is 2"),
        ("Dropout3d()(x)", (3, 4, 4), r"\(N, C, D, H, W\) or \(C, D, H, W\), got \(3, 4, 4\)"),
        ("Unfold(3)(x)", (1, 2, 4), r"window \(3, 3\) is larger than input \(2, 4\)"),
        ("Fold(4, 2)(x)", (1, 8, 8), r"\(N, C \* 4, 9\).*got \(1, 8, 8\)"),
    ],
)
def test_refusals(source, shape, message):
    with pytest.raises(ValueError, match=f"^{source.split('(')[0]}: .*{message}"):
        eval(source, vars(nn) | {"x": np.ones(shape)})


@pytest.mark.filterwarnings("error")
def test_a_batch_norm_of_plain_means_compiles_in_eval_mode():
    norm, x = nn.BatchNorm1d(1, eps=0, momentum=None), np.float32([[1], [3], [5]])
    norm(x)
    compiled = kt.compile(norm.eval())
    for _ in range(3):
        assert compiled(x).tolist() == [[-1], [0], [1]]
