"""Folders as people keep them, and grids."""

import io
import re
import sys

import numpy as np
import pytest
from PIL import Image

import kaiten as kt
from kaiten.vision import ImageFolder, default_loader, make_grid, save_image
from kaiten.vision import transforms as T
from tests.helpers import close, normal, run_python, tracked

RGB = np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8)
GREY = RGB[..., :1].repeat(3, 2)


def fill(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(RGB).save(root / name, "PNG")
    return root


def test_what_counts_as_a_class_and_as_a_picture(tmp_path):
    kept = ["cat/2.png", "cat/z.JPG", "cat/more/1.Jpeg", "dög/a b.TIF"]
    strays = ["top.png", "cat/notes.txt", "cat/._2.png", "cat/Thumbs.db", "cat/@eaDir/2.png/small.jpg"]
    fill(tmp_path, *kept, *strays, ".ipynb_checkpoints/1.png", "__MACOSX/cat/2.png", "dög/.trash/1.png")
    (tmp_path / "cat/album.png").mkdir()
    if sys.platform != "win32":
        (tmp_path / "cat/up").symlink_to(tmp_path)
    folder = ImageFolder(tmp_path, np.asarray, str)
    assert folder.classes == ["cat", "dög"] and folder.class_to_idx == {"cat": 0, "dög": 1}
    assert folder.samples == [(str(tmp_path / name), int(name[0] == "d")) for name in kept]
    assert folder.targets == [0, 0, 0, 1]
    np.testing.assert_equal(folder[-1], (RGB, "1"))
    texts = ImageFolder(tmp_path, loader=len, is_valid_file=lambda path: path.endswith("txt"), allow_empty=True)
    assert list(texts) == [(len(str(tmp_path / "cat/notes.txt")), 0)]


def test_what_is_missing_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no folder .*nowhere"):
        ImageFolder(tmp_path / "nowhere")
    with pytest.raises(ValueError, match="a folder for each class"):
        ImageFolder(fill(tmp_path, "1.png"))
    with pytest.raises(FileNotFoundError, match=r"classes \['labels'\] .* allow_empty"):
        ImageFolder(fill(tmp_path, "cat/1.png", "labels/1.txt"))
    with pytest.warns(UserWarning, match=r"left out 1 pictures, such as .*2\.HEIC"):
        assert len(ImageFolder(fill(tmp_path, "cat/2.HEIC"), allow_empty=True)) == 1
    with pytest.raises(ValueError, match=r"(?s)exceeds the image's \(6, 8\).*1\.png"):
        ImageFolder(tmp_path, T.RandomCrop(7), is_valid_file=bool)[0]


def kinds():
    grey, alpha, palette = RGB[..., 0], RGB[..., 1:2], Image.fromarray(RGB).quantize(256)
    deep = grey.astype(np.uint16) * 257
    yield "grey.png", Image.fromarray(grey), {}, GREY
    yield "bits.png", Image.fromarray(grey > 99), {}, (GREY > 99) * 255
    yield "palette.gif", palette, {}, RGB
    yield "hole.png", palette, dict(transparency=0), np.where(np.asarray(palette)[..., None], RGB, 255)
    yield "rgba.png", Image.fromarray(np.dstack([RGB, alpha])), {}, 255 - (255 - RGB) * (alpha / 255)
    yield "la.png", Image.fromarray(np.dstack([grey, alpha])), {}, 255 - (255 - GREY) * (alpha / 255)
    yield "cmyk.tif", Image.fromarray(RGB).convert("CMYK"), {}, RGB
    yield "cmyk.jpg", Image.new("CMYK", (8, 6), (255, 0, 55, 0)), dict(quality=100), 0 * RGB + [0, 255, 200]
    yield from ((f"deep.{kind}", Image.fromarray(deep), {}, GREY) for kind in ("png", "tif"))
    yield "deep.pgm", Image.fromarray(deep.astype(np.int32)), {}, GREY
    yield "big-endian.tif", Image.fromarray(deep.astype(">u2")), {}, GREY
    yield "float.tif", Image.fromarray(grey / np.float32(255)), {}, GREY
    yield "bad-tags.png", Image.fromarray(RGB), dict(exif=b"Exif\0\0nonsense"), RGB


@pytest.mark.parametrize(("name", "picture", "options", "expected"), [*kinds()], ids=[name for name, *_ in kinds()])
def test_every_kind_of_picture_becomes_rgb(name, picture, options, expected, tmp_path):
    picture.save(tmp_path / name, **options)
    loaded = default_loader(tmp_path / name)
    assert loaded.mode == "RGB"
    np.testing.assert_allclose(np.asarray(loaded, float), expected, atol=0.51)


@pytest.mark.parametrize("kind", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize(("orientation", "upright"), [(2, np.fliplr), (6, lambda x: np.rot90(x, -1)), (8, np.rot90)])
def test_exif_orientation(kind, orientation, upright, tmp_path):
    (exif := Image.Exif())[0x0112] = orientation
    Image.fromarray(RGB).save(plain := tmp_path / f"plain.{kind}")
    Image.fromarray(RGB).save(tagged := tmp_path / f"tagged.{kind}", exif=exif)
    np.testing.assert_array_equal(default_loader(tagged), upright(np.asarray(default_loader(plain))))


@pytest.mark.parametrize(("length", "reason"), [(0, "it is empty"), (2, "no format"), (-30, "truncated")])
def test_a_broken_picture_is_named(length, reason, tmp_path):
    Image.fromarray(RGB).save(path := fill(tmp_path, "cat/1.png") / "cat/2.jpg")
    path.write_bytes(path.read_bytes()[:length])
    loader = kt.data.DataLoader(ImageFolder(tmp_path, T.ToTensor()), 2, num_workers=int(sys.platform == "linux"))
    with pytest.raises(ValueError, match=f"{re.escape(str(path))}: .*{reason}"):
        list(loader)


def test_values_with_no_known_white_are_refused(tmp_path):
    Image.fromarray(np.float32([[-3, 900]])).save(tmp_path / "heights.tif")
    with pytest.raises(ValueError, match=r"heights.tif: its values run from -3.0 to 900.0"):
        default_loader(tmp_path / "heights.tif")


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_augmentation_follows_the_loaders_seed(tmp_path):
    steps = [T.RandomResizedCrop(4), T.ColorJitter(0.5), T.ToTensor(), T.RandomHorizontalFlip(), T.RandomErasing()]
    folder = ImageFolder(fill(tmp_path, *(f"{i % 2}/{i}.png" for i in range(5))), T.Compose(steps))

    def epochs(workers):
        kt.seed(3)
        loader = kt.data.DataLoader(folder, 2, shuffle=True, num_workers=workers)
        return np.concatenate([x.data for _ in range(2) for x, _ in loader])

    np.testing.assert_array_equal(x := epochs(0), epochs(2))
    assert x.dtype == np.float32 and np.unique(x, axis=0).shape == (10, 3, 4, 4)


def test_the_libraries_are_imported_late():
    assert run_python("import sys, kaiten.vision; print({'PIL', 'huggingface_hub'} & set(sys.modules))").split() == [
        "set()"
    ]


def test_make_grid():
    x = normal(5, 1, 2, 3)
    cells = np.pad(x, [(0, 1), (0, 0), (1, 0), (1, 0)], constant_values=7)[:, 0]
    expected = np.pad(np.block([list(cells[:3]), list(cells[3:])]), (0, 1), constant_values=7)
    for given in (x, tracked(x), list(x), list(kt.array(x[:, 0]))):
        close(make_grid(given, 3, 1, pad_value=7), [expected] * 3, 0)
    close(make_grid(x[0, 0]), x[0].repeat(3, 0), 0)
    row, scaled = np.hstack(x[:, 0]), [(each - each.min()) / np.ptp(each) for each in x[:, 0]]
    close(make_grid(x, padding=0, normalize=True)[0], (row - row.min()) / np.ptp(row))
    close(make_grid(x, padding=0, normalize=True, scale_each=True)[0], np.hstack(scaled))
    close(make_grid(x, padding=0, normalize=True, value_range=(-1, 1))[0], row.clip(-1, 1) / 2 + 0.5)
    with pytest.raises(ValueError, match="one shape"):
        make_grid([x[0], x[0, :, 1:]])


def test_save_image(tmp_path):
    for x in (RGB.transpose(2, 0, 1), RGB.transpose(2, 0, 1) / 255):
        save_image([x, x], tmp_path / "grid.png", padding=0)
        np.testing.assert_array_equal(default_loader(tmp_path / "grid.png"), np.hstack([RGB, RGB]))
    save_image(np.array([[-1, 0.5, 9]]), file := io.BytesIO(), "png")
    assert np.asarray(Image.open(file))[0, :, 0].tolist() == [0, 128, 255]
    with pytest.raises(ValueError, match="at most 4 channels"):
        save_image(RGB, tmp_path / "grid.png")
    with pytest.raises(ValueError, match="NaN"):
        save_image(np.full((2, 2), np.nan), tmp_path / "grid.png")
