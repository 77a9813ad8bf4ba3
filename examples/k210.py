"""Train a small CNN on Fashion-MNIST, write it as a kmodel for the Kendryte K210, and test that in the simulator."""

import argparse

import numpy as np

import kaiten as kt
import kaiten.functions as F
from kaiten import nn, optimizers
from kaiten.formats import kmodel


def block(before, after, size=3, **options):
    """The KPU has 1×1 and 3×3 kernels, and always pads to keep the size."""
    convolution = nn.Conv2d(before, after, size, padding=size // 2, bias=False, **options)
    return convolution, nn.BatchNorm2d(after), nn.LeakyReLU(0.1)


def network():
    return nn.Sequential(
        *(*block(1, 16), nn.MaxPool2d(2), *block(16, 32)),
        *(*block(32, 32, stride=2, groups=32), *block(32, 64, 1)),
        *(nn.AvgPool2d(3, 2), nn.Flatten(), nn.Linear(64 * 3 * 3, 10)),
    )


def accuracies(train, test, epochs, path):
    """On the test images: that of the float model, and that of the file in the simulator."""
    model, batches = network(), kt.data.Batches(*train, batch_size=64, shuffle=True)
    optimizer = optimizers.Adam(model.parameters())
    schedule = optimizers.OneCycleLR(optimizer, 0.01, epochs * len(batches))
    history = kt.fit(model, optimizer, batches, loss=F.cross_entropy, epochs=epochs, validation=test, schedule=schedule)

    kmodel.export(model, path, train[0][:500])
    chip = kmodel.load(path)
    print(chip)
    guesses = [chip.run(np.round(image * 255).astype(np.uint8))[0].argmax() for image in test[0]]
    return history["val_accuracy"][-1], np.mean(guesses == test[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", help="a folder with Fashion-MNIST's IDX files")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("-o", "--output", default="fashion.kmodel")
    options = parser.parse_args()

    kt.seed(0)
    in_float, simulated = accuracies(*kt.data.fashion_mnist(options.root), options.epochs, options.output)
    print(f"test accuracy: {in_float:.2%} in float, {simulated:.2%} in the simulator")


if __name__ == "__main__":
    main()
