"""Inference time of Caffe models beside OpenCV 4's `dnn`: `python -m benchmarks.caffe FOLDER:N,C,H,W ...`.

Each folder holds `model.prototxt` and `model.caffemodel`. Each library has a process of its own, and they take turns.
"""

import argparse
from pathlib import Path

import numpy as np

from .report import table
from .worker import paired_ratio, race


def files(folder):
    return [str(Path(folder, name)) for name in ("model.prototxt", "model.caffemodel")]


def on_kaiten(folder, x):
    import kaiten as kt

    net = kt.formats.caffe.load(*files(folder))
    return kt.no_grad(lambda: net(x)[net.outputs[-1]].data.mean())


def on_opencv(folder, x):
    import cv2

    net = cv2.dnn.readNetFromCaffe(*files(folder))
    outputs = net.getUnconnectedOutLayersNames()

    def step():
        net.setInput(x)
        return net.forward(outputs)[-1].mean()

    return step


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.caffe", description=__doc__)
    parser.add_argument("models", nargs="+", metavar="FOLDER:N,C,H,W")
    rows = []
    for folder, _, shape in (model.rpartition(":") for model in parser.parse_args().models):
        x = np.random.default_rng(0).standard_normal([*map(int, shape.split(","))], np.float32)
        ours, theirs = race([(on_kaiten, folder, x), (on_opencv, folder, x)], 12, 0.1, same_losses=True)
        times = f"{ours.milliseconds:.2f}", f"{theirs.milliseconds:.2f}", f"{paired_ratio(theirs, ours):.2f}"
        rows.append([Path(folder).name, shape.replace(",", "×"), *times])
    print(table(["Model", "Input", "kaiten, ms", "OpenCV, ms", "Ratio"], rows))


if __name__ == "__main__":
    main()
