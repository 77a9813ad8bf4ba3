"""ResNet-18 with its published ImageNet weights: classify a picture, then fine-tune on Fashion-MNIST.

Needs the `examples` extra. The weights (47 MB) come from Hugging Face.
"""

import argparse
import json
from pathlib import Path

import matplotlib.cbook
import numpy as np

import kaiten as kt
import kaiten.functions as F
from kaiten import nn, optimizers, vision
from kaiten.vision import transforms as T

MODEL = "timm/resnet18.a1_in1k"
CLASS_NAMES = "microsoft/resnet-50"  # its config.json lists ImageNet's classes
MEAN, STD = np.float32([[[0.485]], [[0.456]], [[0.406]]]), np.float32([[[0.229]], [[0.224]], [[0.225]]])


def class_names():
    from huggingface_hub import hf_hub_download

    return json.loads(Path(hf_hub_download(CLASS_NAMES, "config.json")).read_text())["id2label"]


def read_picture(path=None):
    """The middle of a picture as a batch of one. The default is a portrait that comes with matplotlib."""
    picture = vision.default_loader(path or matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    return T.Compose([T.Resize(224), T.CenterCrop(224), T.ToTensor(), T.Normalize(MEAN, STD)])(picture)[None]


def fine_tune(model, train, test, epochs):
    """Train every layer, under a new head of ten classes, on grey images enlarged to 64×64."""
    model.fc = nn.Linear(512, 10)
    whole = nn.Sequential(nn.Upsample(64, mode="bilinear"), lambda x: (x - MEAN) / STD, model.train())
    batches = kt.data.Batches(*train, batch_size=32, shuffle=True)
    optimizer = optimizers.AdamW(whole.parameters())
    schedule = optimizers.OneCycleLR(optimizer, 2e-3, epochs * len(batches))
    return kt.fit(whole, optimizer, batches, loss=F.cross_entropy, epochs=epochs, validation=test, schedule=schedule)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", help="to classify")
    parser.add_argument("--root", help="a folder with Fashion-MNIST's IDX files")
    parser.add_argument("--images", type=int, default=2000, help="how many to fine-tune on, and to test on")
    parser.add_argument("--epochs", type=int, default=2)
    options = parser.parse_args()

    kt.seed(0)
    model, names = vision.resnet18(weights=MODEL).eval(), class_names()
    with kt.no_grad():
        chances = F.softmax(model(read_picture(options.picture))).data[0]
    for label in np.argsort(-chances)[:3]:
        print(f"{chances[label]:.1%} {names[str(label)]}")

    train, test = (tuple(a[: options.images] for a in split) for split in kt.data.fashion_mnist(options.root))
    for epoch, accuracy in enumerate(fine_tune(model, train, test, options.epochs).get("val_accuracy", []), 1):
        print(f"epoch {epoch}: test accuracy {accuracy:.3f}")


if __name__ == "__main__":
    main()
