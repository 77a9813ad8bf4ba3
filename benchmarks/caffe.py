"""Inference of Caffe models beside OpenCV 4's `dnn` and ONNX Runtime: `python -m benchmarks.caffe FOLDER:N,C,H,W ...`.

Each folder holds `model.prototxt` and `model.caffemodel`. Each library has a process of its own, and they take turns.
ONNX Runtime gets kaiten's export of the model, if there can be one.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from .report import table
from .worker import paired_ratio, race


def files(folder):
    return [str(Path(folder, name)) for name in ("model.prototxt", "model.caffemodel")]


def on_kaiten(folder, x, frozen=None):
    import kaiten as kt

    net = kt.formats.caffe.load(*files(folder))
    run = net if frozen is None else kt.compile(net, frozen=frozen)
    return kt.no_grad(lambda: run(x)[net.outputs[-1]].data.sum())


def on_onnx_runtime(path, x):
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    feeds = {session.get_inputs()[0].name: x}
    return lambda: session.run(None, feeds)[-1].sum()


def export(folder, x, path):
    import kaiten as kt

    try:
        kt.formats.onnx.export(kt.formats.caffe.load(*files(folder)), path, x, free_axes=False)
    except (ValueError, NotImplementedError) as refusal:
        print(f"{folder}: {refusal}")
        return False
    return True


def on_opencv(folder, x):
    import cv2

    net = cv2.dnn.readNetFromCaffe(*files(folder))
    outputs = net.getUnconnectedOutLayersNames()

    def step():
        net.setInput(x)
        return net.forward(outputs)[-1].sum()

    return step


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.caffe", description=__doc__)
    parser.add_argument("models", nargs="+", metavar="FOLDER:N,C,H,W")
    rows = []
    for folder, _, shape in (model.rpartition(":") for model in parser.parse_args().models):
        x = np.random.default_rng(0).standard_normal([*map(int, shape.split(","))], np.float32)
        jobs = [(on_opencv, folder, x), *((on_kaiten, folder, x, frozen) for frozen in (None, False, True))]
        with tempfile.TemporaryDirectory() as scratch:
            jobs += [(on_onnx_runtime, path, x)] if export(folder, x, path := f"{scratch}/model.onnx") else []
            opencv, *others = race(jobs, 12, 0.1, same_losses=True)
        ratios = [*(f"{paired_ratio(opencv, other):.2f}" for other in others), ""][:4]
        rows.append([Path(folder).name, shape.replace(",", "×"), f"{opencv.milliseconds:.2f}", *ratios])
    print(table(["Model", "Input", "OpenCV, ms", "Eager", "Compiled", "Frozen", "ONNX Runtime"], rows))


if __name__ == "__main__":
    main()
