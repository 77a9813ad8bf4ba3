import gzip
import pickle
import struct

import numpy as np
import pytest

import kaiten as kt
import kaiten.torch as torch
from kaiten.data import sources
from kaiten.torch import vision
from kaiten.torch.vision import datasets, models
from kaiten.torch.vision import transforms as T

Image, Enhance = pytest.importorskip("PIL.Image"), pytest.importorskip("PIL.ImageEnhance")

F, v2 = T.functional, T.v2
PIXELS = np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8)
PLANES = PIXELS.transpose(2, 0, 1)
FLOATS = PLANES / np.float32(255)
SETTINGS = dict(Normalize=(0.5, 0.2), ColorJitter=(0.3, 0.3), Grayscale=(), RandomAffine=(30,), RandomRotation=(30,))


def equal(got, expected):
    assert isinstance(got, Image.Image if isinstance(expected, Image.Image) else torch.Tensor)
    np.testing.assert_allclose(np.asarray(got), np.asarray(expected), atol=1e-6, strict=True)


@pytest.mark.parametrize("name", [name for name in T.__all__ if hasattr(getattr(T, name), "_kind")])
def test_a_transform_is_kaitens_as_a_module(name):
    settings = SETTINGS.get(name, (1,) if hasattr(getattr(kt.vision.transforms, name), "p") else (3,))
    mirrored = pickle.loads(pickle.dumps(torch.nn.Sequential(getattr(T, name)(*settings))))
    own = getattr(kt.vision.transforms, name)(*settings)
    kt.seed(0)
    expected = own(FLOATS).data
    kt.seed(0)
    equal(mirrored(torch.tensor(FLOATS)), expected)
    assert repr(mirrored[0]) == repr(own)


FUNCTIONS = {
    "T.ToTensor()(picture)": "FLOATS",
    "T.ToTensor()(PIXELS / 2)": "PLANES / 2",
    "T.PILToTensor()(picture)": "PLANES",
    "T.ToPILImage()(torch.tensor(PLANES))": "picture",
    "v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])(picture)": "FLOATS",
    "T.ConvertImageDtype(torch.uint8)(x)": "PLANES",
    "F.normalize(x, torch.tensor([0, 1, 2]), [2])": "(FLOATS - np.float32([[[0]], [[1]], [[2]]])) / 2",
    "F.crop(x, -1, 2, 3, 9)": "np.pad(FLOATS, [(0, 0), (1, 0), (0, 3)])[:, :3, 2:]",
    "F.crop(x, *T.RandomCrop.get_params(x, (6, 8)))": "FLOATS",
    "F.resized_crop(picture, 1, 2, 3, 4, (5, 6))": "picture.crop((2, 1, 6, 4)).resize((6, 5), Image.BILINEAR)",
    "F.center_crop(x, 2)": "FLOATS[:, 2:4, 3:5]",
    "F.hflip(F.vflip(x)).add_(1) + x": "FLOATS[:, ::-1, ::-1] + 1 + FLOATS",
    "F.rotate(picture, 30)": "picture.rotate(30)",
    "F.to_grayscale(picture)": "picture.convert('L')",
    "F.adjust_brightness(picture, 0.5)": "Enhance.Brightness(picture).enhance(0.5)",
    "F.adjust_contrast(picture, 0.5)": "Enhance.Contrast(picture).enhance(0.5)",
    "F.adjust_saturation(picture, 0.5)": "Enhance.Color(picture).enhance(0.5)",
    "F.adjust_hue(x, 1 / 3)": "np.roll(FLOATS, 1, 0)",
    "F.gaussian_blur(x, 3)": "kt.vision.transforms.GaussianBlur(3, 0.8)(FLOATS).data",
    "vision.utils.make_grid([x, x], padding=0)": "np.concatenate([FLOATS, FLOATS], 2)",
}


@pytest.mark.parametrize("call", FUNCTIONS)
def test_a_function(call):
    names = globals() | dict(picture=Image.fromarray(PIXELS), x=torch.tensor(FLOATS))
    equal(eval(call, names), eval(FUNCTIONS[call], names))


def test_pictures_are_saved_read_and_found_in_folders(tmp_path):
    (tmp_path / "cat").mkdir()
    vision.utils.save_image(torch.tensor(FLOATS), path := tmp_path / "cat" / "1.png")
    equal(vision.io.read_image(str(path)), PLANES)
    assert vision.io.read_image(path, vision.io.image.ImageReadMode.GRAY).shape == (1, 6, 8)
    ((images, labels),) = torch.utils.data.DataLoader(datasets.ImageFolder(tmp_path, T.ToTensor()))
    equal(images, FLOATS[None])
    equal(labels, np.int64([0]))
    path.write_bytes(b"no picture")
    with pytest.raises(RuntimeError, match="cannot read"):
        vision.io.read_image(path)


@pytest.fixture
def downloads(monkeypatch, tmp_path):
    """What was asked for. Each file is made up."""
    asked = []

    def download(source, root, name):
        array = PLANES if "images" in name else np.uint8([7, 0, 9])
        header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
        root.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(gzip.compress(header + array.tobytes()))
        asked.append(root / name)

    monkeypatch.setenv("KAITEN_DATA", str(tmp_path / "cache"))
    monkeypatch.setattr(sources.Source, "download", download)
    monkeypatch.setattr(datasets.FashionMNIST, "_source", sources.FASHION_MNIST._replace(system_folder=None))
    return asked


@pytest.mark.parametrize("name", ["MNIST", "FashionMNIST"])
def test_digits_and_clothes_are_kept_where_torchvision_keeps_them(name, tmp_path, downloads):
    kind = getattr(datasets, name)
    with pytest.raises(RuntimeError, match="download=True"):
        kind(tmp_path)
    train, test = kind(tmp_path, download=True), kind(str(tmp_path), False, T.ToTensor(), lambda label: -label)
    assert [path.parent for path in downloads] == [tmp_path / name / "raw"] * 4
    equal(train.data, PLANES)
    equal(train.targets, np.int64([7, 0, 9]))
    equal(train[1][0], Image.fromarray(PLANES[1]))
    equal(test[2][0], FLOATS[2:])
    assert (test[2][1], len(test), len(test.classes)) == (-9, 3, 10)


def python_2_pickle(pixels):
    """As the published batches are written, with bytes for strings."""
    dtype = b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01K\x01M\x00\x0c\x86"
    array += dtype + b"\x89T" + struct.pack("<I", pixels.size) + pixels.tobytes() + b"tb"
    return b"\x80\x02}(U\x04data" + array + b"U\x06labels]K\x03au."


@pytest.mark.parametrize("form", ["python 2", "python 3", "binary"])
def test_cifar(form, tmp_path, downloads):
    pixels = np.random.default_rng(0).integers(256, size=(1, 3072), dtype=np.uint8)
    content = python_2_pickle(pixels) if form == "python 2" else pickle.dumps({b"data": pixels, b"labels": [3]}, 4)
    folder, ending = ("cifar-10-batches-bin", ".bin") if form == "binary" else ("cifar-10-batches-py", "")
    (tmp_path / folder).mkdir()
    for name in *(f"data_batch_{i}" for i in range(1, 6)), "test_batch":
        (tmp_path / folder / (name + ending)).write_bytes(b"\x03" + pixels.tobytes() if ending else content)
    train = datasets.CIFAR10(tmp_path, transform=T.PILToTensor(), download=True)
    assert (train.data.shape, train.targets, train.classes[3], downloads) == ((5, 32, 32, 3), [3] * 5, "cat", [])
    equal(train[4][0], pixels.reshape(3, 32, 32))
    assert len(datasets.CIFAR10(tmp_path, train=False)) == 1


@pytest.mark.parametrize(("content", "reason"), [({"data": print}, "runs nothing"), ({"data": 1}, "not a batch")])
def test_a_bad_batch_of_cifar(content, reason, tmp_path):
    (tmp_path / "cifar-10-batches-py").mkdir()
    (tmp_path / "cifar-10-batches-py" / "test_batch").write_bytes(pickle.dumps(content))
    with pytest.raises(ValueError, match=f"test_batch: .*{reason}"):
        datasets.CIFAR10(tmp_path, train=False)


def test_fake_data_depends_only_on_the_index():
    fake = datasets.FakeData(3, (1, 4, 5), 2, T.ToTensor())
    assert [(x.shape, label in (0, 1)) for x, label in fake] == [((1, 4, 5), True)] * 3
    assert fake[1][0].tolist() == fake[1][0].tolist() != fake[2][0].tolist()


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_a_resnet_is_kaitens_and_can_be_cut_up(name, tmp_path, monkeypatch):
    own, x, asked = getattr(kt.vision, name)().eval(), FLOATS[None], []
    kt.save(tmp_path / "weights", own.state_dict())
    monkeypatch.setattr(models, "download", lambda op, name, progress: asked.append(name) or tmp_path / "weights")
    model = getattr(models, name)(weights="DEFAULT").eval()
    assert asked == [{"resnet18": "timm/resnet18.tv_in1k", "resnet50": "timm/resnet50.tv2_in1k"}[name]]
    np.testing.assert_allclose(model(torch.tensor(x)).detach(), own(x).data, rtol=1e-3, atol=1e-3)
    body, model.fc = torch.nn.Sequential(*list(model.children())[:-1]), torch.nn.Identity()
    equal(body(torch.tensor(x)).flatten(1).detach(), model(torch.tensor(x)).detach().numpy())


@pytest.mark.parametrize(
    ("name", "count", "depth"), [("alexnet", 61_100_840, 13), ("vgg11_bn", 132_868_840, 29), ("vgg19", 143_667_240, 37)]
)
def test_a_stack_has_its_published_size(name, count, depth, monkeypatch):
    linear, sizes = torch.nn.Linear, []

    class Narrow(linear):
        def __init__(self, before, after):
            sizes.append((before + 1) * after)
            super().__init__(2 if before == 4096 else before, 2)

    monkeypatch.setattr(torch.nn, "Linear", Narrow)
    model = getattr(models, name)().eval()
    assert (sum(p.numel() for p in model.features.parameters()) + sum(sizes), len(model.features)) == (count, depth)
    assert model(torch.ones(1, 3, 64, 64)).shape == (1, 2)
    with pytest.raises(NotImplementedError, match="trained weights"):
        getattr(models, name)(weights=models.VGG19_Weights.DEFAULT)


def test_weights_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="replace fc"):
        models.resnet18(pretrained=True, num_classes=2)
    with pytest.raises(TypeError, match="ResNet18_Weights"):
        models.resnet18(weights=models.ResNet34_Weights.DEFAULT)
