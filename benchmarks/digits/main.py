"""Train a small neural network on handwritten digits, then check it on images it has not seen."""

import argparse
import os
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import voir
from giving import give
from sklearn.neural_network import MLPClassifier

LOWEST_ACCURACY = 0.95


def epochs_for(seconds: float, epochs: int) -> Iterator[int]:
    """Number the epochs of whole trainings. One alone is over too soon to give a steady rate."""
    deadline = time.perf_counter() + seconds
    yield from range(epochs)
    while time.perf_counter() < deadline:
        yield from range(epochs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--seconds", type=float, default=3, help="it trains afresh until they pass")
    args = parser.parse_args()

    data = dict(np.load(Path(os.environ["BENCHBASE_DIR_DATA"], "digits", "digits.npz")))
    images = len(data["train"])
    epochs = epochs_for(args.seconds, args.epochs)
    for epoch in voir.iterate("train", epochs, report_batch=True, batch_size=images):
        if epoch == 0:
            model = MLPClassifier((256, 128), batch_size=args.batch_size, random_state=0)
        model.partial_fit(data["train"], data["train_labels"], classes=range(10))
        give(loss=model.loss_)

    accuracy = model.score(data["test"], data["test_labels"])
    give(accuracy=accuracy)
    if accuracy < LOWEST_ACCURACY:
        raise SystemExit(
            f"The accuracy is {accuracy:.3f}, below {LOWEST_ACCURACY}: it did not learn."
        )


if __name__ == "__main__":
    main()
