"""Train on the bundled digits with each sample's gradient clipped before the mean, as differential privacy needs.

A fifth of the training labels are scrambled. Those samples have the largest gradients, so clipping also mutes them.
No noise is added here, so the model is not private.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import kaiten as kt
import kaiten.functions as F
from kaiten import nn, optimizers


def train(x, labels, test, limit, epochs):
    """The test accuracy after each epoch, and the norm of each sample's gradient at the end."""
    kt.seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
    optimizer, parameters = optimizers.Adam(model.parameters(), lr=0.01), dict(model.named_parameters())

    def loss(weights, image, label):  # of one sample
        return F.cross_entropy(kt.functional_call(model, weights, (image[None],)), label[None])

    def gradients(batch):
        weights = {name: p.data for name, p in parameters.items()}
        grads = kt.vmap(kt.grad(loss), in_axes=(None, 0, 0))(weights, x[batch], labels[batch])
        return grads, np.sqrt(sum((g.reshape(len(g), -1) ** 2).sum(1) for g in grads.values()))

    accuracies, rng = [], np.random.default_rng(0)
    for _ in range(epochs):
        for batch in np.array_split(rng.permutation(len(x)), len(x) // 100):
            grads, norms = gradients(batch)
            shares = 1 / np.maximum(norms / limit, 1) / len(batch)
            for name, p in parameters.items():
                p.grad = np.tensordot(shares, grads[name], 1)
            optimizer.step()
        accuracies.append(np.mean(model(test[0]).argmax(1) == test[1]))
    return accuracies, gradients(slice(None))[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit", type=float, default=1.0, help="the largest norm that one sample's gradient may have")
    parser.add_argument("--epochs", type=int, default=40)
    parser.add_argument("-o", "--output", default="clipped-gradients.png")
    options = parser.parse_args()
    (x, labels), test = kt.data.digits()
    rng = np.random.default_rng(1)
    wrong = rng.random(len(x)) < 0.2
    labels = np.where(wrong, (labels + rng.integers(1, 10, len(x))) % 10, labels)

    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
    for name, limit in [("plain", np.inf), ("clipped", options.limit)]:
        accuracies, norms = train(x, labels, test, limit, options.epochs)
        print(f"{name} test accuracy: {accuracies[-1]:.3f}")
        left.plot(range(1, options.epochs + 1), accuracies, label=name)
    left.set(xlabel="epoch", ylabel="test accuracy")
    left.legend()
    bins = np.logspace(-4, 2.5, 40)
    right.hist(
        [norms[~wrong].clip(1e-4), norms[wrong]],
        bins,
        stacked=True,
        color=["gray", "tab:red"],
        label=["true label", "wrong label"],
    )
    right.axvline(options.limit, color="black", linestyle="--", label="limit")
    right.set(xscale="log", xlabel="norm of a sample's gradient, after clipped training", ylabel="samples")
    right.legend()
    figure.savefig(options.output, dpi=110)


if __name__ == "__main__":
    main()
