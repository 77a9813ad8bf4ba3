"""Train a CNN on Fashion-MNIST's 60,000 images and, where PyTorch is installed, the same model there for comparison."""

import argparse
import importlib.util
import time

import kaiten as kt
import kaiten.functions as F
from kaiten import nn, optimizers

BATCH_SIZE = 64
RATE, DECAY = 2e-3, 0.6  # the learning rate, and the factor that it shrinks by after each epoch


def make_model(nn):
    """Written once: given `kaiten.nn` or `torch.nn`, it builds that library's model."""
    return nn.Sequential(
        nn.Conv2d(1, 32, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(32, 64, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(64 * 7 * 7, 128),
        nn.ReLU(),
        nn.Linear(128, 10),
    )


def with_kaiten(train, test, epochs, seed):
    kt.seed(seed)
    model = make_model(nn)
    optimizer = optimizers.Adam(model.parameters(), lr=RATE)
    history = kt.fit(
        model,
        optimizer,
        kt.data.Batches(*train, batch_size=BATCH_SIZE, shuffle=True),
        loss=F.cross_entropy,
        epochs=epochs,
        validation=kt.data.Batches(*test, batch_size=250),
        schedule=optimizers.ExponentialLR(optimizer, DECAY),
        compile=True,
    )
    if history.interrupted:
        raise SystemExit("interrupted")
    return history["val_accuracy"][-1]


def with_pytorch(train, test, epochs, seed):
    import torch

    torch.manual_seed(seed)
    model = make_model(torch.nn)
    optimizer = torch.optim.Adam(model.parameters(), lr=RATE)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, DECAY)
    x, y, x_test, y_test = map(torch.from_numpy, (*train, *test))
    for _ in range(epochs):
        for rows in torch.randperm(len(x)).split(BATCH_SIZE):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
            optimizer.step()
        schedule.step()
        with torch.no_grad():
            guesses = torch.cat([model(batch).argmax(1) for batch in x_test.split(250)])
    return (guesses == y_test).float().mean().item()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", help="a folder with the IDX files (default: the cache, Debian's copy, or a download)")
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--images", type=int, help="train on only this many")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-pytorch", action="store_true", help="skip the comparison")
    options = parser.parse_args()

    (x, y), test = kt.data.fashion_mnist(options.root)
    runs = {"kaiten": with_kaiten}
    if importlib.util.find_spec("torch") and not options.no_pytorch:
        importlib.import_module("torch")  # so that its import is not timed
        runs["PyTorch"] = with_pytorch
    for name, run in runs.items():
        start = time.perf_counter()
        accuracy = run((x[: options.images], y[: options.images]), test, options.epochs, options.seed)
        print(f"{name}: test accuracy {accuracy:.4f} in {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
