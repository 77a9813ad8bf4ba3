import re

import matplotlib.image
import numpy as np
import pytest

import kaiten as kt
from kaiten import cli
from kaiten.cli import main
from tests.formats.caffe.test_files import FED, NET
from tests.formats.caffe.vectors import from_text
from tests.helpers import normal, run_python


@pytest.mark.parametrize("seed", ["0", "-7"])
def test_the_demo_learns_the_digits(seed, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert cli.main(["demo", "--seed", seed]) == 0
    accuracy = re.fullmatch(r"test accuracy: (\d\.\d{3})", capsys.readouterr().out.splitlines()[-1])
    assert float(accuracy[1]) >= 0.97
    assert matplotlib.image.imread(tmp_path / "kaiten-demo.png").std() > 0.1


def test_a_bad_picture_path_is_reported_before_training(tmp_path, capsys):
    with pytest.raises(SystemExit, match="1"):
        cli.main(["demo", "-o", str(tmp_path / "nowhere/demo.png")])
    assert "there is no folder" in capsys.readouterr().err


@pytest.fixture
def caffe_files(tmp_path):
    net = from_text(tmp_path, NET)
    kt.formats.caffe.save(net, tmp_path / "net.caffemodel")
    return net, [str(tmp_path / f"net.{suffix}") for suffix in ("prototxt", "caffemodel")]


def test_inspect_and_convert(caffe_files, tmp_path, capsys):
    net, files = caffe_files
    main(["convert", *files, "-o", str(tmp_path / "net.onnx")])
    assert "checked in ONNX Runtime" in capsys.readouterr().out
    main(["convert", *files[::-1], "-o", str(tmp_path / "net.safetensors")])
    np.testing.assert_equal(kt.load(tmp_path / "net.safetensors"), net.state_dict())
    for given in files, files[:1], files[1:], [str(tmp_path / "net.safetensors")]:
        main(["inspect", *given])
        assert re.search(r"(?s)\(8, 1, 3, 3\).*Total +179", capsys.readouterr().out)
    main(["inspect", *files, "--shape", "5,1,3,4"])
    assert "c (5, 8, 3, 4)" in capsys.readouterr().out


@pytest.mark.parametrize(
    "command, message",
    [
        ("convert net.prototxt -o net.onnx", "caffemodel too"),
        ("convert net.prototxt net.caffemodel -o net.tflite", "must end in"),
        ("convert fed.prototxt net.caffemodel -o net.onnx", "--shape"),
        ("inspect missing.prototxt", "No such file"),
        ("inspect model.bin", "Git LFS"),
        ("inspect nothing", "nothing: is empty"),
        ("convert lrn.prototxt net.caffemodel -o net.kmodel --calibration x.npy", "no such operation.*--blobs c"),
        ("convert net.prototxt net.caffemodel -o net.kmodel --calibration normal.npy", "Give --mean and --scale"),
        ("convert net.prototxt net.caffemodel -o net.kmodel --calibration cut.npy", "cut.npy: the file is cut off"),
        ("convert net.prototxt net.caffemodel -o net.kmodel --calibration model.bin", "model.bin: .*Git LFS"),
    ],
)
def test_mistakes_get_one_line(command, message, caffe_files, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fed.prototxt").write_text(FED)
    (tmp_path / "model.bin").write_text("version https://git-lfs.github.com/spec/v1")
    (tmp_path / "nothing").touch()
    (tmp_path / "lrn.prototxt").write_text(
        NET.replace('bottom: "c" top: "p"', 'bottom: "n" top: "p"').replace(
            'layer { name: "p"', 'layer { name: "n" type: "LRN" bottom: "c" top: "n" } layer { name: "p"'
        ),
        "utf-8",
    )
    np.save("x.npy", np.zeros((1, 1, 4, 4), np.uint8))
    np.save("normal.npy", normal(2, 1, 4, 4))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-1])
    with pytest.raises(SystemExit):
        main(command.split())
    assert re.fullmatch(f"kaiten: .*{message}.*\n", capsys.readouterr().err)


def test_a_missing_extra_is_named(caffe_files):
    code = f"""
        import sys
        sys.modules["onnx"], sys.stderr = None, sys.stdout
        from kaiten.cli import main
        try:
            main(["convert", *{caffe_files[1]}, "-o", "never.onnx"])
        except SystemExit:
            pass
    """
    assert 'pip install ".[onnx]"' in run_python(code)


@pytest.mark.parametrize("name", ["labels.idx1-ubyte", "train-images-idx3-ubyte.gz", "a.IDX", "a-idx2-int"])
def test_text_with_an_idx_name_is_called_not_idx(name, tmp_path, capsys):
    (tmp_path / name).write_text("0000,0801,0000,0002,0305\n")
    with pytest.raises(SystemExit, match="1"):
        main(["inspect", str(tmp_path / name)])
    assert "not an IDX file" in capsys.readouterr().err
