"""Teach a published ResNet-18 your own classes, and see with Grad-CAM where it looks.

The folder has a folder of pictures for each class, as in cat/01.jpg, or `train` and `val` folders that have.
Needs the `vision` extra. The weights (47 MB) come from Hugging Face.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import kaiten as kt
import kaiten.functions as F
from kaiten import nn, optimizers
from kaiten.data import DataLoader, Subset, random_split
from kaiten.vision import ImageFolder, resnet18
from kaiten.vision import transforms as T

NORMALIZE = T.Normalize(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))  # as in the weights' training


def read(root, size):
    """The classes, the pictures to train on, and those held out: `val`, or else a random fifth."""
    varied = T.Compose([T.RandomResizedCrop(size, (0.3, 1)), T.RandomHorizontalFlip(), T.ToTensor(), NORMALIZE])
    plain = T.Compose([T.Resize(size), T.CenterCrop(size), T.ToTensor(), NORMALIZE])
    if (root / "train").is_dir() and (root / "val").is_dir():
        train, held_out = ImageFolder(root / "train", varied), ImageFolder(root / "val", plain)
        if train.classes != held_out.classes:
            raise SystemExit(f"train has the classes {train.classes}, but val has {held_out.classes}")
        return train.classes, train, held_out
    whole = ImageFolder(root, varied)
    train, rest = random_split(whole, [0.8, 0.2])
    return whole.classes, train, Subset(ImageFolder(root, plain), rest.indices)


def fine_tune(model, classes, train, held_out, epochs):
    """Train a new head and, far more gently, the last stage."""
    model.fc = nn.Linear(model.fc.in_features, len(classes))
    model.requires_grad_(False)
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.eval()  # ImageNet's statistics are steadier than those of a few small batches
    groups = [{"params": list(part.requires_grad_().parameters())} for part in (model.layer4, model.fc)]
    optimizer = optimizers.AdamW(groups)
    schedule = optimizers.OneCycleLR(optimizer, [2e-4, 1e-2], epochs * len(train))
    return kt.fit(model, optimizer, train, loss=F.cross_entropy, epochs=epochs, validation=held_out, schedule=schedule)


def grad_cam(model, layer, x):
    """Each image's class scores, and a map of what in the output of `layer` speaks for the highest.

    The map sums the channels, each weighted by the mean gradient of that score (Selvaraju et al., 2017).
    """
    seen = {}

    def watch(module, inputs, output):
        seen["features"] = output.data
        output.register_hook(lambda grad: seen.update(grad=np.asarray(grad)))

    with layer.register_forward_hook(watch):
        scores = model(x)
    scores.max(axis=1).sum().backward()
    heat = (seen["grad"].mean((2, 3), keepdims=True) * seen["features"]).sum(1).clip(0)
    return scores.data, heat / (heat.max((1, 2), keepdims=True) + 1e-12)


def draw(model, classes, x, labels):
    scores, maps = grad_cam(model, model.layer4, x)
    maps = F.interpolate(maps[:, None], x.shape[2:], mode="bicubic").data[:, 0].clip(0, 1)
    pictures = (x.data.transpose(0, 2, 3, 1) * NORMALIZE.std + NORMALIZE.mean).clip(0, 1)
    figure, axes = plt.subplots(2, len(x), figsize=(2 * len(x), 4.6), squeeze=False, layout="constrained")
    for (above, below), picture, heat, label, chances in zip(axes.T, pictures, maps, labels, F.softmax(scores).data):
        above.imshow(picture)
        below.imshow(picture.mean(2), cmap="gray")
        below.imshow(heat, cmap="inferno", alpha=0.6, vmin=0, vmax=1)
        above.set(title=classes[label], xticks=[], yticks=[])
        below.set(title=f"{chances.max():.0%} {classes[chances.argmax()]}", xticks=[], yticks=[])
    axes[0, 0].set_ylabel("held out")
    axes[1, 0].set_ylabel("Grad-CAM")
    figure.savefig("transfer-learning.png")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--weights", default="timm/resnet18.a1_in1k", help="a name on Hugging Face, or a path")
    parser.add_argument("--size", type=int, default=224, help="the side of the pictures that the model sees")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--workers", type=int, default=2, help="processes that load pictures")
    options = parser.parse_args()

    kt.seed(0)
    classes, train, held_out = read(options.folder, options.size)
    print(f"{len(train)} pictures to train on and {len(held_out)} held out, of {', '.join(classes)}")
    model = resnet18(weights=options.weights)
    loaders = (DataLoader(part, 16, shuffle=part is train, num_workers=options.workers) for part in (train, held_out))
    history = fine_tune(model, classes, *loaders, options.epochs)
    print(f"held-out accuracy {history['val_accuracy'][-1]:.3f}")

    kt.save("transfer-learning.safetensors", {"model": model.state_dict(), "classes": classes})
    draw(model, classes, *next(iter(DataLoader(held_out, 6, shuffle=True))))
    print("wrote transfer-learning.safetensors and transfer-learning.png")


if __name__ == "__main__":
    main()
