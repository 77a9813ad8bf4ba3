"""What PyTorch's samples leave out, for the rarer activations and losses, and norms, padding, grids and resizing."""

import inspect
import itertools

import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from kaiten import nn, optimizers
from tests.functions.test_fused_kernels import check as check_kernels
from tests.helpers import close, gradient, normal
from tests.nn.test_against_pytorch import check_same_distribution, compare, twins

X, IMAGES = normal(3, 4), normal(2, 4, 4, 6)
TRIPLET = [normal(3, 4, seed=seed) for seed in range(3)]
LAYERS = {
    "Unflatten(1, (2, -1))": [IMAGES],
    "PixelShuffle(2)": [IMAGES],
    "PixelUnshuffle(2)": [IMAGES],
    "Upsample(None, 1.7, 'bicubic', False, True)": [IMAGES],
    "RMSNorm((4, 6))": [IMAGES],
    "RMSNorm(4, 0.1, False)": [X],
    "Bilinear(4, 4, 2, False)": TRIPLET[:2],
    "Hardsigmoid()": [3 * X],
    "CosineSimilarity(0, 0.1)": TRIPLET[:2],
    "PairwiseDistance(1, 0.1, True)": TRIPLET[:2],
    "TripletMarginLoss(2, 3, 0.1, True, reduction='none')": TRIPLET,
    "TripletMarginWithDistanceLoss(distance_function=CosineSimilarity(), swap=True)": TRIPLET,
}


@pytest.mark.parametrize("source", LAYERS)
def test_layers(torch, either_path, source):
    compare(torch, *twins(torch, source), *LAYERS[source], tolerance=1e-7 if "Hard" in source else 1e-9)


@pytest.mark.parametrize("source", ["Bilinear(9, 40, 900)", "RMSNorm((2, 3))"])
def test_initialisation(torch, source):
    torch.manual_seed(0)
    ours, theirs = (eval(source, vars(module)) for module in (nn, torch.nn))
    for _ in range(2):
        for name, value in theirs.state_dict().items():
            check_same_distribution(ours.state_dict()[name], value.numpy())
        for p in ours.parameters():
            nn.init.zeros_(p)
        ours.reset_parameters()


FUNCTIONS = """
    hardtanh celu glu normalize rms_norm pad interpolate grid_sample affine_grid ctc_loss binary_cross_entropy
    smooth_l1_loss gaussian_nll_loss poisson_nll_loss margin_ranking_loss triplet_margin_loss cosine_embedding_loss
    triplet_margin_with_distance_loss
"""


@pytest.mark.parametrize("name", FUNCTIONS.split())
def test_functions_have_pytorchs_order_and_defaults(torch, name):
    mine, theirs = (inspect.signature(getattr(module, name)).parameters for module in (F, torch.nn.functional))
    spelt = {"axis": "dim", "x": "input", "x1": "input1", "x2": "input2"}
    positional = [spelt.get(p.name, p.name) for p in mine.values() if p.kind == p.POSITIONAL_OR_KEYWORD]
    assert positional == list(theirs)[: len(positional)]
    assert all(p.default == theirs[spelt.get(p.name, p.name)].default for p in mine.values())


@pytest.mark.parametrize(
    "options",
    [
        *[dict(mode=mode) for mode in ("nearest", "nearest-exact", "area")],
        *[dict(mode="bilinear", align_corners=a, antialias=b) for a, b in itertools.product([False, True], repeat=2)],
        *[dict(mode="bicubic", align_corners=a, antialias=b) for a, b in itertools.product([False, True], repeat=2)],
        dict(mode="lanczos", antialias=True),
    ],
    ids=str,
)
def test_resizing_by_awkward_factors(torch, options):
    """For "nearest", PyTorch's two kernels disagree on a factor that leaves a length as it was, or doubles it."""
    factors = 0.3, 0.5, 0.7, 1, 1.5, 2.1, 3.3, *[1.1] * (options["mode"] != "nearest")
    for side, factor, recompute in itertools.product([1, 4, 7, 10, 23], factors, [None, True]):
        if side * factor >= 1:
            x, scale = normal(1, 2, side, 99), dict(scale_factor=(factor, 1.4), recompute_scale_factor=recompute)
            expected = torch.nn.functional.interpolate(torch.tensor(x), **scale, **options).numpy()
            np.testing.assert_allclose(F.interpolate(x, **scale, **options).data, expected, 0, 1e-9, err_msg=str(scale))


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_reading_far_outside_and_from_a_single_row(torch, mode, padding):
    for shape, corners in itertools.product([(2, 2, 1, 3), (2, 2, 4, 5)], [False, True]):
        ours, theirs = (Calling(f.grid_sample, mode, padding, corners) for f in (F, torch.nn.functional))
        compare(torch, ours, theirs, normal(*shape), 3 * normal(2, 5, 6, 2))


class Calling:
    """A function and its settings, as a layer with no state."""

    parameters, state_dict = list, dict

    def __init__(self, function, *settings):
        self.function, self.settings = function, settings

    def __call__(self, *inputs):
        return self.function(*inputs, *self.settings)


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_ctc_loss_with_repeats_and_targets_that_are_empty_or_do_not_fit(torch, either_path, reduction):
    x, targets = normal(6, 5, 4), np.array([[1, 1, 0], [0, 0, 0], [2, 2, 2], [1, 2, 1], [0, 1, 0]])
    times, lengths = (6, 3, 4, 3, 5), (3, 0, 3, 3, 1)
    theirs = torch.tensor(x, requires_grad=True)
    expected = torch.nn.CTCLoss(3, reduction, True)(theirs.log_softmax(2), torch.tensor(targets), times, lengths)
    expected.sum().backward()
    for given in targets, np.concatenate([row[:n] for row, n in zip(targets, lengths)]):

        def loss(x, given=given):
            return nn.CTCLoss(3, reduction, True)(F.log_softmax(x), given, times, lengths)

        close(loss(x), expected.detach())
        close(gradient(loss, x), theirs.grad)
    assert F.ctc_loss(x, targets, times, lengths, 3, "none")[2] == np.inf


@pytest.mark.parametrize("rows, columns", [(1, 1), (3, 7), (5, 16), (2, 33), (70, 131)])
def test_kernels(kernels, rows, columns):
    check_kernels(lambda x: F.hardtanh(x, -0.1, 0.7), normal(rows, columns))
    check_kernels(lambda x, w: F.rms_norm(x, columns, w, 0.01), normal(rows, columns), normal(columns))
    check_kernels(lambda x: F.interpolate(x, (9, 20), mode="bicubic"), normal(2, 3, rows, columns))
    targets, lengths = np.random.default_rng(0).integers(1, 5, (rows, columns // 3)), np.full(rows, columns)
    check_kernels(lambda x: F.ctc_loss(x, targets, lengths, lengths // 3), normal(columns, rows, 5))


@pytest.mark.parametrize("size", [1e-25, 1e25])
def test_rms_norm_of_numbers_whose_squares_do_not_fit(either_path, size):
    def first(x):
        return F.rms_norm(x, 2, eps=0)[0]

    x = np.float32([1, -7])
    close(first(size * x), 0.2, 1e-6)
    close(gradient(first, size * x) * size, [0.196, 0.028], 1e-6)


@pytest.mark.parametrize(
    "f, values, slopes",
    [
        (F.mish, [0, np.inf], [0, 1]),
        (F.hardswish, [0, np.inf], [0, 1]),
        (F.hardsigmoid, [0, 1], [0, 0]),
        (F.celu, [-1, np.inf], [0, 1]),
        (F.softsign, [-1, 1], [0, 0]),
        (F.logsigmoid, [-np.inf, 0], [1, 0]),
    ],
)
def test_limits(f, values, slopes):
    close(f([-np.inf, np.inf, np.nan]), [*values, np.nan])
    close(gradient(f, [-np.inf, np.inf]), slopes)


def test_slopes_at_the_kinks(either_path):
    close(gradient(F.hardswish, [-3, 3]), [0, 1])
    close(gradient(F.hardsigmoid, [-3, 3]), [0, 0])
    close(gradient(lambda x: F.smooth_l1_loss(x, np.zeros(3), reduction="sum"), [-1, 1, np.inf]), [-1, 1, 1])


def test_padding_with_a_large_integer():
    for value in 2**63 - 1, -(2**63):
        assert F.pad([1], (0, 1), value=value).tolist() == [1, value]


LOGS = np.log(np.full((3, 1, 4), 0.25))
MISTAKES = {
    "nn.RMSNorm(5)(X)": r"RMSNorm.*\(3, 4\).*\(5,\)",
    "nn.Bilinear(4, 3, 2)(X, X)": r"Bilinear.*\(3, 4\), \(3, 4\) and \(2, 4, 3\)",
    "nn.Unflatten(1, (3, -1))(X)": r"Unflatten.*\(3, -1\).*\(3, 4\)",
    "nn.ZeroPad2d((1, 2))": r"ZeroPad2d.*\(1, 2\)",
    "nn.ReflectionPad1d(4)(X)": r"ReflectionPad1d.*\(3, 4\).*\(4, 4\)",
    "nn.PixelShuffle(3)(IMAGES)": r"PixelShuffle.*3.*\(2, 4, 4, 6\)",
    "nn.PixelUnshuffle(4)(IMAGES)": r"PixelUnshuffle.*4.*\(2, 4, 4, 6\)",
    "nn.GLU(0)(X)": r"GLU.*axis 0.*\(3, 4\)",
    "nn.CELU(0)(X)": "CELU.*alpha.*0",
    "nn.Hardtanh(2, 1)(X)": "Hardtanh.*max_val.*2.*1",
    "nn.Mish(inplace=True)": "Mish.*inplace",
    "nn.Upsample(3, mode='trilinear')(IMAGES)": r"Upsample.*trilinear.*\(2, 4, 4, 6\)",
    "nn.BCELoss()([0.5, 1.5], [0, 1])": r"BCELoss.*input.*1.5 at \(1,\)",
    "nn.SmoothL1Loss(beta=-1)(X, X)": "SmoothL1Loss.*beta.*-1",
    "nn.GaussianNLLLoss()(X, X, -2.0)": "GaussianNLLLoss.*var.*-2",
    "nn.PoissonNLLLoss()(X, X[0])": r"PoissonNLLLoss.*\(3, 4\).*\(4,\)",
    "nn.MarginRankingLoss()(X[0], X[0], X[:1].T)": r"MarginRankingLoss.*\(4,\), \(4,\), \(4, 1\)",
    "nn.TripletMarginLoss(0)(X, X, X)": "TripletMarginLoss.*margin.*0",
    "nn.CosineEmbeddingLoss()(X, X, [1, 1])": r"CosineEmbeddingLoss.*\(3, 4\).*\(2,\)",
    "nn.CTCLoss()(LOGS, [[4]], [3], [1])": "CTCLoss.*0 to 3.*got 4",
    "nn.CTCLoss()(LOGS, [[1]], [9], [1])": "CTCLoss.*input_lengths.*3, got 9",
    "nn.CTCLoss()(LOGS, [[1]], [3], [2])": "CTCLoss.*target_lengths.*1, got 2",
    "F.pad(X, (1, 1, 1))": r"pad.*\(3, 4\).*\(1, 1, 1\)",
    "F.pad(X, (1, 1), 'edge')": "pad.*mode.*edge",
    "F.pad(np.uint8([1]), (1, 1), value=-1)": "pad.*uint8.*-1",
    "F.one_hot([0, 3], 3)": "one_hot.*3.*0 to 2",
    "F.one_hot([0.5])": "one_hot.*float64",
    "F.normalize(X, axis=2)": r"normalize.*2.*\(3, 4\)",
    "F.cosine_similarity(X, X.T)": r"cosine_similarity.*\(3, 4\) and \(4, 3\)",
    "F.grid_sample(IMAGES, IMAGES)": r"grid_sample.*\(2, 4, 4, 6\)",
    "F.affine_grid(X, (1, 1, 2, 2))": r"affine_grid.*\(3, 4\) and \(1, 1, 2, 2\)",
}


@pytest.mark.parametrize("source", MISTAKES)
def test_errors_name_the_layer_and_the_values(source):
    with pytest.raises((ValueError, TypeError, IndexError), match=MISTAKES[source]):
        eval(source)


LABELS = np.array([[1, 2], [3, 3]]), np.array([[2, 0], [1, 3]])
LOSSES = {
    "F.ctc_loss(F.log_softmax(x[0]).swapaxes(0, 1)[:, :2], y, np.maximum(y[:, 0] + 1, 3), (y > 0).sum(1))": "got 9",
    "F.ctc_loss(F.log_softmax(x[0, :, :2]), [1, 2, 3], (4, 4), y[0, :1] * [1, -1] + [0, 3])": None,
    "F.binary_cross_entropy(F.sigmoid(x[:, 0, 0, :2]), y / 3)": "probabilities",
    "F.gaussian_nll_loss(x[:, 0, 0, :2], y, 4.0 - y)": "negative",
    "(F.one_hot(y, 4) * x[..., 0, 0][:, None]).sum()": "outside the range",
    "F.grid_sample(x, F.affine_grid(x[:, 0, :2, :3], (2, 1, 3, 3)), 'bicubic').var()": None,
    "F.mish(F.rms_norm(F.interpolate(F.pad(x, (1, 0, 0, 1), 'reflect'), 5, mode='bicubic'), 5)).mean()": None,
}


@pytest.mark.parametrize("source", LOSSES)
def test_a_compiled_step_follows_its_labels_and_still_checks_them(source):
    def trained(wrap):
        x = nn.Parameter(IMAGES.copy())
        optimizer = optimizers.SGD([x], lr=0.5)

        @wrap
        def step(y):
            optimizer.zero_grad()
            eval(source, dict(np=np, F=F, x=x, y=y)).backward()
            optimizer.step()

        for labels in LABELS * 2:
            step(labels)
        if LOSSES[source]:
            with pytest.raises((ValueError, IndexError), match=LOSSES[source]):
                step(np.array([[1, 9], [1, 1]]))
        return x

    close(trained(kt.compile), trained(lambda f: f))


def test_labels_and_lengths_may_be_mapped():
    def losses(x, targets, time, length):
        return F.ctc_loss(x, targets[None], time[None], length[None]), F.one_hot(targets, 4)

    batch = normal(2, 5, 1, 4), LABELS[1], np.array([5, 3]), np.array([1, 2])
    for got, expected in zip(kt.vmap(losses)(*batch), zip(*map(losses, *batch))):
        close(got, np.stack(expected))
