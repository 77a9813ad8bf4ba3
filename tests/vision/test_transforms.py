"""The transforms, against Pillow, PyTorch's functions and the mathematics."""

import colorsys
import pickle

import numpy as np
import pytest
from PIL import Image, ImageEnhance

import kaiten as kt
from kaiten.vision import transforms as T
from tests.helpers import close, tracked

RGB = np.random.default_rng(0).integers(256, size=(10, 15, 3), dtype=np.uint8)
PICTURE, X = Image.fromarray(RGB), RGB.transpose(2, 0, 1) / 255
same = np.testing.assert_array_equal


def padded(rows, columns, mode="constant", **options):
    return np.pad(RGB, (rows, columns, (0, 0)), mode, **options)


def test_conversions():
    for given in (PICTURE, RGB):
        same(T.ToTensor()(given).data, np.float32(X), strict=True)
    same(T.ToTensor()(RGB / 255), X)
    close(T.ToTensor()(Image.fromarray((RGB[..., 0] * np.uint16(257)).astype(">u2"))), X[:1], 1e-7)
    same(T.ToTensor()(Image.fromarray(RGB[..., 0] > 99)), X[:1] > 99 / 255)
    same(T.PILToTensor()(PICTURE).data, RGB.transpose(2, 0, 1), strict=True)
    for given in (RGB, T.ToTensor()(PICTURE), T.PILToTensor()(PICTURE)):
        same(T.ToPILImage()(given), RGB)
    same(T.ToPILImage()(kt.array([[[-1, 0.5, 2]]])), [[0, 127, 255]])
    same(T.ToPILImage("F")(kt.array([[-1, 0.5]])), [[-1, 0.5]])
    assert T.ToPILImage("HSV")(RGB).mode == "HSV"


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (T.CenterCrop(4), RGB[3:7, 6:10]),
        (T.CenterCrop((5, 15)), RGB[2:7]),
        (T.CenterCrop((13, 3)), padded((1, 2), (0, 0))[:, 6:9]),
        (T.Pad(2), padded((2, 2), (2, 2))),
        (T.Pad((1, 2), 9), padded((2, 2), (1, 1), constant_values=9)),
        (T.Pad((1, 0, 0, 0), (1, 2, 3)), np.hstack([[[[1, 2, 3]]] * 10, RGB])),
        *((T.Pad((1, 2, 3, 4), 0, mode), padded((2, 4), (1, 3), mode)) for mode in ("edge", "reflect", "symmetric")),
        (T.RandomCrop((12, 17), 1, padding_mode="edge"), padded((1, 1), (1, 1), "edge")),
        (T.RandomHorizontalFlip(1), RGB[:, ::-1]),
        (T.RandomVerticalFlip(1), RGB[::-1]),
        (T.RandomHorizontalFlip(0), RGB),
        (T.RandomResizedCrop((10, 12), (2, 3), (1, 1.2)), RGB[:, 1:13]),
        (T.RandomResizedCrop((5, 15), (2, 3), (3, 4)), RGB[2:7]),
        (T.Resize(20, "nearest"), RGB.repeat(2, 0).repeat(2, 1)),
        (T.RandomRotation((90, 90), expand=True), np.rot90(RGB)),
        (T.RandomRotation((180, 180), center=(7, 5), fill=9), padded((0, 0), (1, 0), constant_values=9)[::-1, 14::-1]),
        (T.RandomAffine(0), RGB),
        (T.RandomAffine((90, 90), center=(5, 5)), np.pad(np.rot90(RGB[:, :10], -1), [(0, 0), (0, 5), (0, 0)])),
        (T.RandomAffine(0, scale=(2, 2), center=(0, 0)), RGB.repeat(2, 0).repeat(2, 1)[:10, :15]),
        (T.Compose([T.RandomApply([T.CenterCrop(2)], 0), T.RandomApply([T.RandomVerticalFlip(1)], 1)]), RGB[::-1]),
        (T.RandomChoice([T.CenterCrop(2), T.RandomVerticalFlip(1)], [0, 3]), RGB[::-1]),
    ],
    ids=lambda value: "" if isinstance(value, np.ndarray) else type(value).__name__,
)
def test_geometry_of_pictures_arrays_and_batches(transform, expected):
    transform, first = pickle.loads(pickle.dumps(transform)), np.moveaxis(np.uint8(expected), 2, 0)
    same(transform(PICTURE), expected)
    same(transform(T.PILToTensor()(PICTURE)).data, first, strict=True)
    same(transform(np.float32([RGB.transpose(2, 0, 1)] * 2)).data, np.float32([first] * 2), strict=True)


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGBA", "I", "F"])
def test_padding_keeps_a_mask_as_it_is(mode):
    mask = PICTURE.convert(mode)
    for how in ("constant", "reflect"):
        result = T.Pad(2, padding_mode=how)(mask)
        assert (result.mode, result.getpalette()) == (mode, mask.getpalette())
        same(result, np.pad(mask, [(2, 2), (2, 2), (0, 0)][: np.ndim(mask)], how))


@pytest.mark.parametrize(
    ("options", "size"), [(dict(size=7), (7, 10)), (dict(size=[7], max_size=8), (5, 8)), (dict(size=(12, 4)), (12, 4))]
)
def test_resize(torch, options, size):
    same(T.Resize(**options)(PICTURE), PICTURE.resize(size[::-1], Image.BILINEAR))
    same(T.Resize(**options, interpolation=Image.BICUBIC)(PICTURE), PICTURE.resize(size[::-1], Image.BICUBIC))
    for smooth in (False, True):
        expected = torch.nn.functional.interpolate(torch.tensor(X[None]), size, mode="bilinear", antialias=smooth)
        close(T.Resize(**options, antialias=smooth)(X), expected[0].numpy())
    assert T.Resize(7)(X.swapaxes(1, 2)).shape == (3, 10, 7)


def test_random_windows_reach_every_place_and_keep_their_bounds():
    places = np.arange(12.0).reshape(1, 3, 4)
    assert {T.RandomCrop(2)(places)[0, 0, 0].item() for _ in range(80)} == {0, 1, 2, 4, 5, 6}
    assert {T.RandomCrop((1, 3), pad_if_needed=True)(np.ones((1, 1))).data.argmax() for _ in range(40)} == {0, 1, 2}
    ramps, crop = np.float32(np.mgrid[:100, :100]), T.RandomResizedCrop(100, (0.1, 0.3), (2, 3), "nearest")
    heights, widths = np.transpose([np.ptp(crop(ramps).data, (1, 2)) + 1 for _ in range(40)])
    for values, low, high in [(heights * widths / 1e4, 0.1, 0.3), (widths / heights, 2, 3)]:
        assert 0.95 * low < values.min() < 1.3 * low and 0.8 * high < values.max() < 1.05 * high
    assert 70 < sum(T.RandomHorizontalFlip()(PICTURE) is PICTURE for _ in range(200)) < 130


def test_shears_and_shifts():
    dot = np.zeros((21, 21))
    dot[14, 12] = 1  # 2 to the right of the middle, and 4 below it

    def moved(**options):
        return tuple(np.argwhere(T.RandomAffine(0, **options)(dot).data)[0][::-1] - 10)

    assert moved(shear=(45, 45)) == (-2, 4) and moved(shear=(0, 0, 45, 45)) == (2, 2)
    assert {moved(translate=(0.1, 0)) for _ in range(60)} == {(x, 4) for x in range(5)}


def test_erasing():
    x = np.ones((3, 40, 40))
    for value in ((4, 5, 6), "random"):
        erased = T.RandomErasing(1, (0.09, 0.09), (4, 4), value)(x).data
        top, left = np.argwhere(erased[0] != 1)[0]
        patch = erased[:, top : top + 24, left : left + 6]
        assert (erased != 1).sum() == (patch != 1).sum() == 3 * 24 * 6 and x.min() == x.max()
        assert 0.8 < patch.std() < 1.2 if value == "random" else (value == patch.T).all()
    T.RandomErasing(1, inplace=True)(x)
    assert x.min() == 0


@pytest.mark.parametrize("name", ["brightness", "contrast", "saturation"])
def test_jitter(name):
    expected = getattr(ImageEnhance, "Color" if name == "saturation" else name.title())(PICTURE).enhance(1.4)
    jitter = T.ColorJitter(**{name: (1.4, 1.4)})
    same(jitter(PICTURE), expected)
    for x, white in [(X, 1), (T.PILToTensor()(PICTURE), 255)]:
        np.testing.assert_allclose(jitter(x).data / white, T.ToTensor()(expected).data, atol=1.5 / 255)
    assert getattr(T.ColorJitter(**{name: 1.5}), name) == (0, 2.5)


def test_hue_grey_and_normalize():
    def turn(rgb):
        hue, *others = colorsys.rgb_to_hsv(*rgb)
        return colorsys.hsv_to_rgb((hue - 0.2) % 1, *others)

    jitter, expected = T.ColorJitter(hue=(-0.2, -0.2)), np.apply_along_axis(turn, 0, X)
    close(jitter(X), expected)
    np.testing.assert_allclose(T.ToTensor()(jitter(PICTURE)).data, expected, atol=0.03)  # a hue has 256 steps
    assert jitter(PICTURE.convert("RGBA")).mode == "RGBA"
    same(T.Grayscale()(PICTURE), grey := np.asarray(PICTURE.convert("L")))
    same(T.RandomGrayscale(1)(PICTURE), np.dstack([grey] * 3))
    np.testing.assert_allclose(T.Grayscale(3)(X).data * 255, [grey] * 3, atol=0.53)
    close(T.Normalize((1, 2, 3), [2])(X), expected := (X - [[[1]], [[2]], [[3]]]) / 2)
    T.Normalize((1, 2, 3), 2, inplace=True)(x := X.copy())
    close(x, expected)


def test_blur(torch):
    y, x = np.mgrid[-2:3, -1:2]
    kernel = np.exp(-(x**2 + y**2) / (2 * 1.3**2))
    wide = torch.nn.functional.pad(torch.tensor(X[:, None]), (1, 1, 2, 2), "reflect")
    expected = torch.conv2d(wide, torch.tensor(kernel / kernel.sum())[None, None])[:, 0].numpy()
    close(T.GaussianBlur((3, 5), 1.3)(X), expected)
    np.testing.assert_allclose(T.GaussianBlur((3, 5), 1.3)(PICTURE), expected.transpose(1, 2, 0) * 255, atol=0.501)


def test_gradients_flow_through_arrays():
    steps = [T.RandomCrop(4, 1), T.RandomResizedCrop(5), T.RandomVerticalFlip(1), T.ColorJitter(0.2, 0.2, 0.2)]
    transform = T.Compose([*steps, T.GaussianBlur(3), T.RandomErasing(1), T.Normalize(0.5, 2), T.Grayscale()])

    def f(x):
        kt.seed(1)
        return transform(x)

    assert kt.gradcheck(f, X[:, :4, :4] / 2 + 0.1)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: T.Compose([T.ToTensor]), r"write ToTensor\(\)"),
        (lambda: T.Compose(T.ToTensor()), "needs a list of transforms"),
        (lambda: T.Resize(4)("cat.jpg"), "Resize: needs a Pillow image or an array, got a str"),
        (lambda: T.Resize(4)(RGB), r"got \(10, 15, 3\); ToTensor\(\) puts the channels first"),
        (lambda: T.Resize(0), "size must be at least 1"),
        (lambda: T.Resize(224, 224), "interpolation must be one of"),
        (lambda: T.Resize((4, 4), max_size=9), "max_size needs one number"),
        (lambda: T.Resize(4, antialias=False)(PICTURE), "Pillow always smooths"),
        (lambda: T.Pad((1, 2, 3)), "1, 2 or 4 integers"),
        (lambda: T.Pad(1, (1, 2))(PICTURE), "each of 3 channels"),
        (lambda: T.RandomHorizontalFlip(2), r"p must be in \[0, 1\]"),
        (lambda: T.RandomRotation((9, 1)), r"degrees must be \(low, high\)"),
        (lambda: T.RandomRotation(9)(tracked(X)), "no gradient"),
        (lambda: T.ColorJitter(hue=0.6), "hue must be in"),
        (lambda: T.ColorJitter(hue=0.1)(tracked(X)), "no gradient"),
        (lambda: T.ColorJitter(0.1)(X * 2 - 1), "before Normalize"),
        (lambda: T.GaussianBlur(4), "must be odd"),
        (lambda: T.GaussianBlur(3)(PICTURE.convert("P")), "mode P"),
        (lambda: T.Normalize(0, 0), "std not 0"),
        (lambda: T.Normalize(0, 1)(PICTURE), "after ToTensor"),
        (lambda: T.Normalize((0, 0, 0), 1)(X[:1]), r"3 means .* \(1, 10, 15\)"),
        (lambda: T.RandomErasing(0)(PICTURE), "after ToTensor"),
        (lambda: T.ToTensor()(kt.array(X)), "needs a Pillow image or an ndarray"),
        (lambda: T.ToPILImage()(X), r"got an ndarray of shape \(3, 10, 15\)"),
        (lambda: T.ToPILImage("L")(RGB), "does not fit 3 channels"),
    ],
)
def test_refusals(action, message):
    with pytest.raises((ValueError, TypeError), match=message):
        action()
