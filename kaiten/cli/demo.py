"""`kaiten demo`: a small CNN learns to read the bundled handwritten digits."""

from pathlib import Path

import numpy as np

import kaiten as kt
import kaiten.functions as F
from kaiten import nn, optimizers

from ..support.types import ArrayLike, Plain

EPOCHS = 15
TEST_PASSES = 12


class DigitNet(nn.Module):
    def __init__(self) -> None:
        self.left = nn.Conv2d(1, 32, 3, padding=1)
        self.right = nn.Conv2d(1, 32, 3, padding=1)
        self.larger = nn.Eltwise("max")  # the larger of two filters is a learned activation: maxout
        self.rest = nn.Sequential(
            nn.FractionalMaxPool2d(1.3, pseudo_random=True),  # 8×8 to 6×6
            nn.Conv2d(32, 64, 3, padding=1),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Flatten(),
            nn.Dropout(0.2),
            nn.Linear(64 * 3 * 3, 10),
        )

    def forward(self, x: ArrayLike) -> kt.NdArray:
        x = 2 * x - 1
        scores: kt.NdArray = self.rest(self.larger(self.left(x), self.right(x)))
        return scores


def run(seed: int, picture: Path) -> float:
    """Train, save the picture, and return the test accuracy."""
    kt.seed(seed)
    train, test = kt.data.digits()
    model = DigitNet()
    optimizer = optimizers.Adam(model.parameters(), lr=4e-3)
    schedule = optimizers.CosineAnnealingLR(optimizer, EPOCHS)
    batches = kt.data.Batches(*train, batch_size=32, shuffle=True)
    history = kt.fit(model, optimizer, batches, loss=F.cross_entropy, epochs=EPOCHS, validation=test, schedule=schedule)
    if history.interrupted:
        raise KeyboardInterrupt

    # Fractional pooling draws new windows at every call, so several passes make an ensemble for free.
    with kt.no_grad():
        guesses = np.mean([F.softmax(model(test[0])).data for _ in range(TEST_PASSES)], axis=0).argmax(1)
    _draw(history, *test, guesses, picture)
    return float(np.mean(guesses == test[1]))


def _draw(history: kt.History, images: Plain, labels: Plain, guesses: Plain, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 6), layout="constrained")
    grid = figure.add_gridspec(2, height_ratios=(5, 4))
    curves, samples = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    history.plot(curves.subplots(1, 2))
    wrong = guesses != labels
    samples.suptitle(f"Predictions on test images, mistakes first ({wrong.sum()} of {len(labels)} are wrong)")
    for ax, i in zip(samples.subplots(2, 10).flat, np.argsort(~wrong, kind="stable")):
        ax.imshow(images[i, 0], cmap="gray_r")
        ax.set(xticks=[], yticks=[])
        ax.set_title(
            f"{guesses[i]}, not {labels[i]}" if wrong[i] else str(guesses[i]),
            color="tab:red" if wrong[i] else "black",
            fontsize=10,
        )
    figure.savefig(path, dpi=110)
