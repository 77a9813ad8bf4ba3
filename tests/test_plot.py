import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.patches import Circle, Rectangle

import kaiten.functions as F
from kaiten import nn, plot
from tests.helpers import close, normal


@pytest.fixture
def ax():
    figure, ax = plt.subplots()
    yield ax
    figure.canvas.draw()  # with warnings as errors
    plt.close("all")


def test_curves(ax):
    assert plot.curves({"loss": [3, 2], "val_loss": [4, 1]}, ax=ax) is ax
    assert [line.get_xydata().tolist() for line in ax.lines] == [[[1, 3], [2, 2]], [[1, 4], [2, 1]]]
    with pytest.raises(ValueError, match="metric must be one of 'loss'"):
        plot.curves({"loss": [1]}, "accuracy")


def test_gradient_flow(ax):
    model = nn.ModuleDict({name: nn.Linear(1, 1) for name in ("$a_$", "b", "c", "d")})
    with pytest.raises(ValueError, match="after backward"):
        plot.gradient_flow(model)
    for layer, (weight, bias) in zip(model.values(), [(1, 7), (0, 0), (np.nan, 1)]):
        layer.weight.grad, layer.bias.grad = [[weight]], [bias]
    assert plot.gradient_flow(model, ax=ax) is ax
    close([bar.get_width() for bar in ax.patches], [5, 0, 0, 0])
    assert [text.get_text() for text in ax.texts] == ["zero", "not finite", "no gradient"]


def test_filters_and_feature_maps(ax):
    weight = normal(5, 2, 3, 3)
    assert plot.filters(weight, channel=1, ax=ax) is ax
    close([image.get_array() for image in ax.images], weight[:, 1])
    assert plot.filters(nn.Conv2d(3, 70, 3)).images[63].get_array().shape == (3, 3, 3)
    maps = [image.get_array() for image in plot.feature_maps(weight, sample=4).images]
    close(maps, [channel / abs(channel).max() for channel in weight[4]])


def test_decision_boundary(ax):
    points = np.array([[-1.0, 5], [1, 6]])
    plot.decision_boundary(lambda p: p[:, 0], points, [0, 1], ax=ax)
    for picture, dots in zip(np.split(ax.images[0].get_array(), 2, axis=1), ax.collections):
        assert (picture == dots.get_facecolor()).all()
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3))
    plot.decision_boundary(model, points, [0, 2])
    assert model.training and not model[1].running_mean.any()


def test_confusion_matrix(ax):
    plot.confusion_matrix(np.eye(3)[[0, 1, 1, 1]], [0, 0, 0, 1], names=["$_$", "cat", "dog"], ax=ax)
    close(ax.images[0].get_array(), [[1, 2, 0], [0, 1, 0], [0, 0, 0]])
    with pytest.raises(ValueError, match="do not fit"):
        plot.confusion_matrix([0, 1], [0])


def test_optimizer_paths(ax):
    path = [[2.0, 1.0], [1.0, 0.5], [np.nan, np.inf]]
    plot.optimizer_paths(lambda p: (p**2).sum(), {"_mine": path}, ax=ax)
    close(ax.lines[0].get_xydata(), path)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_mine"]


@pytest.mark.parametrize(
    "pool",
    [
        lambda x: F.max_pool2d(x, 3, 2, 1),
        lambda x: F.stochastic_pool2d(x, 2, rng=1),
        lambda x: F.fractional_max_pool2d(x, 1.5, rng=1),
    ],
)
def test_pooling_regions_ring_the_cells_that_were_taken(pool, ax):
    image = abs(normal(6, 7))
    plot.pooling_regions(pool, image, ax=ax)
    windows, rings = ([patch for patch in ax.patches if type(patch) is kind] for kind in (Rectangle, Circle))
    close([image[ring.center[::-1]] for ring in rings], pool(image[None, None]).ravel())
    assert all(window.get_bbox().contains(*ring.center) for window, ring in zip(windows, rings, strict=True))
    with pytest.raises(ValueError, match="takes one cell"):
        plot.pooling_regions(nn.AvgPool2d(2), image)


def test_divergence_shows_without_hiding_the_rest():
    assert plot.curves({"loss": [2, 1, np.nan, np.inf]}).get_xlim()[1] >= 4
    paths = {"stays": [[1.0, 1.0], [0.0, 0.0]], "flies": [[1.0, 1.0], [1e6, -1e6]]}
    assert plot.optimizer_paths(lambda p: (p**2).sum(), paths).get_xlim()[1] < 2
    close(plot.confusion_matrix([[0.2], [0.7]], [0, 1]).images[0].get_array(), np.eye(2))
    plt.close("all")


def test_gradient_flow_says_what_each_layer_is(ax):
    model = nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.LayerNorm(2))
    model.scale = nn.Parameter(1.0)
    (model(normal(3, 2))[:, 0] * model.scale).sum().backward()
    labels = {label.get_text() for label in plot.gradient_flow(model, ax=ax).get_yticklabels()}
    assert labels == {"0: Linear", "2: LayerNorm", "scale"}


def test_image_grid(ax):
    images = np.array([[[-1.0, 0]], [[3, np.nan]], [[1, 1]]])
    assert plot.image_grid(images, np.array([7, 8, 9]), most=2, ax=ax) is ax
    close([image.get_array()[0] for image in ax.images], [[[0] * 3, [0.25] * 3], [[1] * 3, [1, 0, 1]]])
    assert [text.get_text() for text in ax.texts] == ["7", "8"] and ax.get_title() == "The first 2 of 3 images"
    close(plot.image_grid(np.uint8([[[[255]], [[51]], [[0]]]])).images[0].get_array(), [[[1, 0.2, 0]]])
    with pytest.raises(ValueError, match=r"\(N, 3, H, W\), got \(2, 8, 8, 3\)"):
        plot.image_grid(np.zeros((2, 8, 8, 3)))
    with pytest.raises(ValueError, match="3 images and 1 titles"):
        plot.image_grid(images, ["a"])


def test_attention_map(ax):
    weights = F.softmax(normal(2, 3, 3), -1)
    assert plot.attention_map(weights, ["a", "$b", "\n"], ax=ax) is ax
    close([image.get_array() for image in ax.images], weights)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["a", r"\$b", "↵"] * 2
    with pytest.raises(ValueError, match="need 3 keys, got 2"):
        plot.attention_map(weights, keys="ab")
    with pytest.raises(ValueError, match="one sample's weights"):
        plot.attention_map(weights[None])


def test_activation_histograms_leave_the_model_alone(ax):
    model, x = nn.Sequential(nn.BatchNorm1d(1), nn.Sequential(nn.ReLU())), np.float32([[1], [1], [1], [5]])
    before = model.state_dict()
    assert plot.activation_histograms(model, x, ax=ax) is ax
    np.testing.assert_equal(model.state_dict(), before)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["0: BatchNorm1d", "1.0: ReLU"]
    assert [text.get_text() for text in ax.texts] == ["std 1", "std 0.75\n75% zero"]
    heights = 1.4 - ax.patches[1].get_data().values
    assert heights.max() == pytest.approx(0.85) and np.count_nonzero(heights.round(9)) <= 2
    assert len(plot.activation_histograms(model, x, layers=nn.ReLU).patches) == 1
    with pytest.raises(ValueError, match="none of those asked for"):
        plot.activation_histograms(model, x, layers=nn.Tanh)


def test_scores_below_zero_keep_their_colours_in_an_attention_map():
    assert plot.attention_map([[-3, -np.inf], [-1, 2]]).images[0].get_clim() == (-3, 2)


def test_titles_that_are_arrays_are_written_briefly():
    for titles, texts in (np.float32([0.1, 2]), ["0.1", "2"]), (np.eye(2, dtype=int), ["1, 0", "0, 1"]):
        assert [text.get_text() for text in plot.image_grid(np.ones((2, 4, 4)), titles).texts] == texts


def test_histograms_take_a_list_of_classes_and_nothing_else():
    model, x = nn.Sequential(nn.Linear(3, 3), nn.Tanh()), np.ones((2, 3), np.float32)
    assert len(plot.activation_histograms(model, x, layers=[nn.Tanh]).get_yticks()) == 1
    with pytest.raises(TypeError, match="layers must be a class"):
        plot.activation_histograms(model, x, layers=model[1])
