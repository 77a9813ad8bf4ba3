"""ResNet-18 with its published ImageNet weights: classify a picture, then fine-tune on Fashion-MNIST.

Needs the `examples` extra. The weights (47 MB) come from Hugging Face.
"""

import argparse
import json
from pathlib import Path

import matplotlib.cbook
import numpy as np
import PIL.Image
import PIL.ImageOps

import kaiten as kt
import kaiten.functions as F
from kaiten import nn, optimizers

MODEL = "timm/resnet18.a1_in1k"
CLASS_NAMES = "microsoft/resnet-50"  # its config.json lists ImageNet's classes
MEAN, STD = np.float32([[[0.485]], [[0.456]], [[0.406]]]), np.float32([[[0.229]], [[0.224]], [[0.225]]])


class Block(nn.Module):
    def __init__(self, before, after, stride):
        self.conv1, self.bn1 = nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after)
        self.conv2, self.bn2 = nn.Conv2d(after, after, 3, 1, 1, bias=False), nn.BatchNorm2d(after)
        self.downsample = nn.Identity()
        if stride > 1:
            self.downsample = nn.Sequential(nn.Conv2d(before, after, 1, stride, bias=False), nn.BatchNorm2d(after))

    def forward(self, x):
        y = F.relu(self.bn1(self.conv1(x)))
        return F.relu(self.bn2(self.conv2(y)) + self.downsample(x))


class ResNet18(nn.Module):
    """The attributes have the names that the published file uses, so it loads as it is."""

    def __init__(self):
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Block(before, after, stride), Block(after, after, 1))
            for before, after, stride in [(64, 64, 1), (64, 128, 2), (128, 256, 2), (256, 512, 2)]
        )
        self.fc = nn.Linear(512, 1000)

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.bn1(self.conv1(x))), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(F.flatten(F.adaptive_avg_pool2d(x, 1), 1))


def download(model, name):
    from huggingface_hub import hf_hub_download

    return hf_hub_download(model, name)


def pretrained():
    model = ResNet18()
    model.load_state_dict(kt.load(download(MODEL, "model.safetensors")))
    return model.eval()


def read_picture(path=None):
    """The middle of a picture as a batch of one. The default is a portrait that comes with matplotlib."""
    with PIL.Image.open(path or matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)) as picture:
        square = PIL.ImageOps.fit(picture.convert("RGB"), (224, 224))
    return (np.asarray(square, np.float32).transpose(2, 0, 1)[None] / 255 - MEAN) / STD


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
    model = pretrained()
    names = json.loads(Path(download(CLASS_NAMES, "config.json")).read_text())["id2label"]
    with kt.no_grad():
        chances = F.softmax(model(read_picture(options.picture))).data[0]
    for label in np.argsort(-chances)[:3]:
        print(f"{chances[label]:.1%} {names[str(label)]}")

    train, test = (tuple(a[: options.images] for a in split) for split in kt.data.fashion_mnist(options.root))
    for epoch, accuracy in enumerate(fine_tune(model, train, test, options.epochs).get("val_accuracy", []), 1):
        print(f"epoch {epoch}: test accuracy {accuracy:.3f}")


if __name__ == "__main__":
    main()
