"""Fine-tune a Caffe classifier that you name, under a new head, on the bundled digits or on a folder of pictures.

Needs the `caffe` extra. It writes the new weights, and the prototxt that goes with them.
"""

import argparse
import re
from pathlib import Path

import numpy as np
import PIL.Image

import kaiten as kt
import kaiten.functions as F
from kaiten import nn, optimizers
from kaiten.formats import caffe


def read_folder(folder, channels, size):
    """A folder for each class. As in Caffe, colours are in BGR order. Every fifth picture is held out."""
    classes = sorted(path for path in Path(folder).iterdir() if path.is_dir())
    images, labels = [], []
    for label, place in enumerate(classes):
        for path in sorted(place.glob("[!.]*")):
            with PIL.Image.open(path) as picture:
                pixels = np.atleast_3d(picture.convert("RGB" if channels == 3 else "L").resize(size[::-1]))
            images.append(pixels[..., ::-1].transpose(2, 0, 1) / np.float32(255))
            labels.append(label)
    held_out = np.arange(len(labels)) % 5 == 0
    return [(np.array(images)[part], np.array(labels)[part]) for part in (~held_out, held_out)]


def digits(channels, size):
    return [(F.interpolate(x, size, mode="bilinear").data.repeat(channels, 1), y) for x, y in kt.data.digits()]


def with_new_head(text, head, classes):
    """The prototxt with another `num_output` in the layer called `head`, and with another name for that."""
    name = re.search(rf"""name\s*:\s*["']{re.escape(head)}(?=["'])""", text)
    rest = re.sub(r"num_output\s*:\s*\d+", f"num_output: {classes}", text[name.end() :], count=1)
    return f"{text[: name.end()]}_new{rest}"


class Classifier(nn.Module):
    def __init__(self, net, blob, mean, scale):
        self.net, self.blob, self.mean, self.scale = net, blob, mean, scale

    def forward(self, x):
        scores = self.net((x * 255 - self.mean) * self.scale, blobs=[self.blob])[self.blob]
        return scores if scores.ndim == 2 else scores.mean((2, 3))


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prototxt", type=Path)
    parser.add_argument("caffemodel", type=Path)
    parser.add_argument("--pictures", help="a folder with a folder for each class (default: the bundled digits)")
    parser.add_argument("--shape", type=int, nargs=3, metavar=("C", "H", "W"), help="if the net does not declare it")
    parser.add_argument("--mean", type=float, default=0, help="the net takes (pixel - mean) * scale")
    parser.add_argument("--scale", type=float, default=1 / 256)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("-o", "--output", type=Path, default=Path("finetuned"), help="the new files, less the suffix")
    options = parser.parse_args(arguments)

    kt.seed(0)
    old = caffe.load(options.prototxt, options.caffemodel)
    head = [layer for layer in old.layers.values() if getattr(layer.options, "num_output", 0)][-1]
    channels, *size = options.shape or (next(iter(old.inputs.values())) or parser.error("give --shape"))[1:]
    train, test = read_folder(options.pictures, channels, size) if options.pictures else digits(channels, size)

    prototxt = Path(f"{options.output}.prototxt")
    text = options.prototxt.read_text("utf-8-sig", "replace")
    prototxt.write_text(with_new_head(text, head.name, train[1].max() + 1), "utf-8")
    net = caffe.load(prototxt, options.caffemodel, fresh=[f"{head.name}_new"]).train()

    new = net.params[f"{head.name}_new"]
    body = [p for p in net.parameters() if not any(p is blob for blob in new)]
    optimizer = optimizers.Adam([{"params": body, "lr": 3e-4}, {"params": new, "lr": 3e-3}])
    model = Classifier(net, head.tops[0], options.mean, options.scale)
    history = kt.fit(model, optimizer, train, loss=F.cross_entropy, epochs=options.epochs, validation=test)
    caffe.save(net, f"{options.output}.caffemodel")
    print(f"wrote {prototxt} and {options.output}.caffemodel")
    print(f"test accuracy: {history['val_accuracy'][-1]:.3f}")


if __name__ == "__main__":
    main()
