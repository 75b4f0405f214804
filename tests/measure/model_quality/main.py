"""How well `bench model` predicts sizes that it has not seen, beside Extra-P if that is installed.

Takes a CSV of measurements and its target column. Prints a Markdown table.
"""

import argparse
import importlib.util
import itertools
import json
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchbase.core.tables import read_table
from benchbase.models import data
from benchbase.models.data import Measurements
from benchbase.models.model import build_model, by_size

Predictor = Callable[[np.ndarray], float]
GRID = np.array(list(itertools.product([2, 4, 8, 16, 32, 64], repeat=2)), dtype=float)
FOLDS, SEEDS = 6, 10


def ours(rows: Measurements) -> Predictor:
    model = build_model(rows)
    return lambda size: model.predict(size)[0]


def extra_p(rows: Measurements) -> Predictor:
    from extrap.fileio.file_reader.json_file_reader import JsonFileReader
    from extrap.modelers.model_generator import ModelGenerator

    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for size, value in zip(rows.sizes.tolist(), rows.values.tolist(), strict=True):
            point = dict(zip(rows.names, size, strict=True))
            print(json.dumps({"params": point, "value": value}), file=file, flush=True)
        generator = ModelGenerator(JsonFileReader().read_experiment(file.name))
        generator.model_all()
    [model] = generator.models.values()
    return lambda size: float(model.hypothesis.function.evaluate(size.tolist()))


def true_cost(sizes: np.ndarray) -> np.ndarray:
    m, n = sizes.T
    return 0.001 * m**2 * n + 0.01 * m * n + 0.3


def generated(sizes: np.ndarray, seed: int) -> Measurements:
    noise = np.exp(np.random.default_rng(seed).normal(0, 0.03, len(sizes)))
    return Measurements(["M", "N"], sizes, true_cost(sizes) * noise, {})


def errors_left_out(fit: Callable[[Measurements], Predictor], rows: Measurements) -> np.ndarray:
    """Return the median error on sizes left out, against their means and against their medians."""
    table = by_size(rows)
    errors = []
    folds = np.random.default_rng(1).permutation(len(table.sizes)) % FOLDS
    for fold in range(FOLDS):
        kept = folds[table.of_row] != fold
        predict = fit(Measurements(rows.names, rows.sizes[kept], rows.values[kept], {}))
        for position in np.flatnonzero(folds == fold):
            values = rows.values[table.of_row == position]
            measured = np.array([values.mean(), np.median(values)])
            errors.append(abs(predict(table.sizes[position]) / measured - 1))
    return np.median(errors, axis=0)


def error_far_out(fit: Callable[[Measurements], Predictor]) -> float:
    far, sizes = 4 * GRID.max(axis=0), np.repeat(GRID, 5, axis=0)
    predictions = np.array([fit(generated(sizes, seed))(far) for seed in range(SEEDS)])
    return float(np.median(np.abs(predictions / true_cost(far) - 1)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path)
    parser.add_argument("target")
    args = parser.parse_args()
    groups, _ = data.split(data.rows_of_table(read_table(args.csv), args.target), None, [], None)
    [rows] = groups.values()
    fits = {"benchbase": ours}
    if importlib.util.find_spec("extrap"):
        fits["Extra-P"] = extra_p
    print("| Median error | Left-out means | Left-out medians | Generated, at 4 times the size |")
    print("|---|---|---|---|")
    for name, fit in fits.items():
        errors = [*errors_left_out(fit, rows), error_far_out(fit)]
        print(f"| {name} |", *(f"{error:.1%} |" for error in errors), flush=True)
    many = generated(np.random.default_rng(0).integers(1, 1000, (100_000, 2)).astype(float), 0)
    began = time.perf_counter()
    build_model(many)
    print(f"\n100,000 rows, nearly all of distinct sizes: {time.perf_counter() - began:.1f} s")


if __name__ == "__main__":
    main()
