"""A variational autoencoder lays the bundled digits out on a plane, and draws a digit for any point of it.

The loss is the negative evidence lower bound: the cost of the reconstruction, plus the KL divergence of each image's
code from the prior. A code is sampled as `mean + deviation * noise`, so that the gradient passes through the draw.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import kaiten as kt
import kaiten.functions as F
from kaiten import nn, optimizers


class VAE(nn.Module):
    def __init__(self, width=128):
        self.encoder = nn.Sequential(nn.Flatten(), *perceptron(64, width, 4))
        self.decoder = nn.Sequential(*perceptron(2, width, 64), lambda x: x.reshape(-1, 1, 8, 8))

    def encode(self, x):
        """The mean and the log of the variance of each image's code."""
        return np.split(self.encoder(x), 2, axis=1)

    def forward(self, x, rng):
        """The loss, in nats an image."""
        mean, log_variance = self.encode(x)
        code = mean + np.exp(log_variance / 2) * rng.standard_normal(mean.shape, np.float32)
        reconstruction = F.binary_cross_entropy_with_logits(self.decoder(code), x, reduction="sum")
        divergence = np.sum(mean**2 + np.exp(log_variance) - 1 - log_variance) / 2
        return (reconstruction + divergence) / len(x)


def perceptron(inputs, width, outputs):
    return nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, outputs)


@kt.no_grad()
def draw(model, x, labels, path, side=12, reach=2.4):
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4.9), layout="constrained", sharex=True, sharey=True)
    for (across, up), label in zip(model.encode(x)[0].data, labels):
        left.text(across, up, label, color=f"C{label}", ha="center", va="center", clip_on=True)
    left.set(title="Codes of the test images", aspect="equal")
    centres = np.linspace(-reach, reach, 2 * side + 1)[1::2]
    tiles = F.sigmoid(model.decoder([(across, up) for up in centres[::-1] for across in centres]))
    framed = np.pad(tiles[:, 0], [(0, 0), (1, 1), (1, 1)])
    mosaic = framed.reshape(side, side, 10, 10).swapaxes(1, 2).reshape(10 * side, 10 * side)
    right.imshow(mosaic, cmap="gray_r", extent=(-reach, reach, -reach, reach))
    right.set(title="What the decoder draws there")
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=100)
    parser.add_argument("-o", "--output", default="vae.png")
    options = parser.parse_args()

    kt.seed(0)
    rng = np.random.default_rng(0)
    (train, _), (test, labels) = ((np.round(x), labels) for x, labels in kt.data.digits())  # each pixel is a coin toss
    model = VAE()
    optimizer = optimizers.Adam(model.parameters(), lr=2e-3)
    for _ in range(options.epochs):
        for batch in np.array_split(rng.permutation(len(train)), len(train) // 64):
            loss = model(train[batch], rng)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    chance = (train.sum(0) + 1) / (len(train) + 2)
    baseline = -np.log(np.where(test, chance, 1 - chance)).sum() / len(test)
    with kt.no_grad():
        print(f"test loss: {model(test, rng):.1f} nats an image (independent pixels: {baseline:.1f})")
    draw(model, test, labels, options.output)


if __name__ == "__main__":
    main()
