"""Split scikit-learn's handwritten digits, and add copies of the training images moved by a pixel.

The images are the UCI optical digits of E. Alpaydin and C. Kaynak (CC BY 4.0).
"""

import os
from pathlib import Path

import numpy as np
from scipy.ndimage import shift
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

digits = load_digits()
train, test, train_labels, test_labels = train_test_split(
    digits.images / 16, digits.target, test_size=0.25, stratify=digits.target, random_state=0
)
moves = [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0)]
train = np.concatenate([shift(train, (0, *move), order=0) for move in moves])

folder = Path(os.environ["BENCHBASE_DIR_DATA"], "digits")
folder.mkdir(parents=True, exist_ok=True)
np.savez(
    folder / "digits.npz",
    train=train.reshape(-1, 64).astype("float32"),
    train_labels=np.tile(train_labels, len(moves)),
    test=test.reshape(-1, 64).astype("float32"),
    test_labels=test_labels,
)
