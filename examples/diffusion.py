"""A diffusion model learns to draw any digit that it is asked for, starting from pure noise.

An image is mixed with noise as `cos(angle) * image + sin(angle) * noise`, and the network learns the velocity of that
mixture as the angle grows. To draw, start with noise at a right angle, and turn back to 0 in small steps.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import kaiten as kt
import kaiten.functions as F
from kaiten import nn, optimizers, random


class Denoiser(nn.Module):
    def __init__(self, width=128, depth=3):
        self.first = nn.Linear(64, width)
        self.context = nn.Sequential(nn.Linear(8 + 10, width), nn.Mish(), nn.Linear(width, width))
        self.blocks = [
            nn.Sequential(nn.RMSNorm(width), nn.Linear(width, 2 * width), nn.GLU(), nn.Linear(width, width))
            for _ in range(depth)
        ]
        self.last = nn.Linear(width, 64)

    def forward(self, x, angle, labels):
        waves = np.cos(angle * np.arange(1, 16, 2, dtype=np.float32))
        context = self.context(np.concatenate([waves, F.one_hot(labels, 10).astype(np.float32)], axis=1))
        h = self.first(x)
        for block in self.blocks:
            h = h + block(h + context)
        return self.last(h)


def turn(x, velocity, angle):
    """Both, after moving round their circle by `angle`."""
    return np.cos(angle) * x + np.sin(angle) * velocity, np.cos(angle) * velocity - np.sin(angle) * x


def train(model, images, labels, steps, batch=128):
    optimizer = optimizers.Adam(model.parameters(), lr=3e-3)
    schedule = optimizers.CosineAnnealingLR(optimizer, steps)

    @kt.compile  # each replay draws afresh
    def step(images, labels):
        chosen = random.integers(len(images), size=batch)
        angle = random.uniform(0, np.pi / 2, (batch, 1), np.float32)
        mixture, velocity = turn(images[chosen], random.standard_normal((batch, 64), np.float32), angle)
        loss = F.mse_loss(model(mixture, angle, labels[chosen]), velocity)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        return loss

    for _ in range(steps):
        step(images, labels)


@kt.no_grad()
def sample(model, labels, steps=32):
    """The images at every step, from noise to digits."""
    path, stride = [random.standard_normal((len(labels), 64), np.float32)], np.pi / 2 / steps
    for left in range(steps, 0, -1):
        velocity = model(path[-1], np.full((len(labels), 1), left * stride, np.float32), labels)
        path.append(turn(path[-1], velocity, -stride)[0])
    return np.stack(path).data.clip(-1, 1)


def nearest(queries, images):
    """For each query, which image is the nearest, and how far off that is."""
    distances = np.array([np.linalg.norm(images - query, axis=1) for query in queries])
    return distances.argmin(1), distances.min(1)


def draw(path, output):
    figure, axes = plt.subplots(1, 2, figsize=(9, 4.7), layout="constrained", width_ratios=(9, 12))
    panels = {"From noise to a digit": path[::4, :10], "Twelve samples of each": path[-1].reshape(-1, 10, 64)[:12]}
    for ax, (title, columns) in zip(axes, panels.items()):
        tiles = F.pad(columns.reshape(-1, 10, 8, 8), (1, 1, 1, 1), value=-1).data
        ax.imshow(tiles.transpose(1, 2, 0, 3).reshape(100, -1), cmap="gray_r")
        ax.set(title=title, xticks=[], yticks=[])
    figure.savefig(output, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("-o", "--output", default="diffusion.png")
    options = parser.parse_args()

    kt.seed(0)
    (images, labels), (test, _) = ((2 * x.reshape(-1, 64) - 1, labels) for x, labels in kt.data.digits())
    model = Denoiser()
    train(model, images, labels, options.steps)

    wanted = np.arange(500) % 10
    path = sample(model, wanted)
    neighbours, distances = nearest(path[-1], images)
    print(f"samples whose nearest training image is the digit asked for: {np.mean(labels[neighbours] == wanted):.1%}")
    print(f"distance to that image: {distances.mean():.2f} (from a test image: {nearest(test, images)[1].mean():.2f})")
    draw(path, options.output)


if __name__ == "__main__":
    main()
