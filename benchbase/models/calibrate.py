"""Measure a benchmark over sizes: in random order, on every kind of device, until the fit is stable."""

import itertools
import random
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from benchbase.analysis.results import BenchmarkResult
from benchbase.core.machine import Device
from benchbase.engine.tuned import with_parameters
from benchbase.experiments.bench import Bench
from benchbase.models.model import Model
from benchbase.suite.model import Benchmark

Results = list[tuple[str, BenchmarkResult]]


def calibrate(
    bench: Bench,
    benchmark: Benchmark,
    grid: Mapping[str, Sequence[str]],
    devices: Mapping[str, tuple[Device, ...]],
    fit: Callable[[Results], dict[str, Model]],
    *,
    most_passes: int,
    tolerance: float,
    seed: int,
) -> tuple[Results, bool]:
    """Return the results, and whether a further pass had stopped moving the predictions."""
    chance = random.Random(seed)
    sizes = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    cases = list(enumerate(itertools.product(sizes, devices)))
    results: Results = []
    previous: dict[str, Model] = {}
    for number in range(1, most_passes + 1):
        # No model has a say in what is measured, or it would confirm its own mistakes.
        for case, (size, device) in chance.sample(cases, len(cases)):
            sized = with_parameters(benchmark, size).as_variant(f"s{case}")
            shown = " ".join(f"{name}={value}" for name, value in size.items())
            title = f"pass {number}: {shown} on {device}"
            [result] = bench.measure([sized], title, [devices[device]])
            results.append((device, result))
        models = fit(results)
        if previous.keys() == models.keys() and all(
            _moved(previous[label], models[label]) <= tolerance for label in models
        ):
            return results, True
        previous = models
    return results, False


def _moved(old: Model, new: Model) -> float:
    """Return the largest relative change between two models' predictions."""
    if old.fit and new.fit:
        ratios = new.fit(new.table.sizes) / old.fit(new.table.sizes)
    elif len(old.table.sizes) == len(new.table.sizes):
        ratios = new.table.typical / old.table.typical
    else:
        return 1
    return float(np.abs(ratios - 1).max())
