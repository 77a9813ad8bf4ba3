"""Train on the digits across processes: `mpiexec -n 2 python examples/data_parallel.py`. It also runs alone."""

import argparse

import kaiten as kt
import kaiten.functions as F
from kaiten import distributed, nn, optimizers


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--checkpoint", help="a file to save to after each epoch, and to resume from")
    options = parser.parse_args()

    kt.seed(0)
    train, test = kt.data.digits()
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 96), nn.ReLU(), nn.Dropout(0.1), nn.Linear(96, 10))
    optimizer = distributed.DataParallel(optimizers.Adam(model.parameters(), lr=0.01))
    history = kt.fit(
        model,
        optimizer,
        kt.data.Batches(*train, batch_size=64, shuffle=True),  # 64 in all, whatever the number of ranks
        loss=F.cross_entropy,
        epochs=options.epochs,
        validation=test,
        checkpoint=options.checkpoint,
    )
    if distributed.rank() == 0 and history:
        print(f"test accuracy on {distributed.size()} ranks: {history['val_accuracy'][-1]:.3f}")


if __name__ == "__main__":
    main()
