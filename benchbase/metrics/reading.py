"""What a reader makes of a tool's output. A job stores it as its `reading` event."""

from itertools import pairwise
from statistics import fmean
from typing import Any

import msgspec

from benchbase.core.records import Struct, replace
from benchbase.metrics.units import Better

# Raise it when a reader or a rule makes something else of the same output. What older releases
# stored is then read again.
RULES_VERSION = 2
_MOST_JOBS = 5

Sizes = dict[str, str | int]


class Quantity(Struct, frozen=True, omit_defaults=True):
    value: float
    units: str = ""
    better: Better | None = None  # by default, what its units and name imply
    gates: bool = True
    samples: int = 1
    processes: list[float] = []  # each one's own value, where the tool ran several in turn
    # The full name of its test, which stays the same whatever other tests stand beside it.
    identity: str = ""


class Curve(Struct, frozen=True):
    along: str  # what x is, such as `message size`
    x_units: str
    units: str
    points: list[tuple[float, float]]

    def label(self, x: float) -> str:
        """Return the name of a point, such as 64KiB."""
        if self.x_units != "B":
            return f"{x:g}"
        power = next((exponent for exponent in (4, 3, 2, 1) if x and x % 1024**exponent == 0), 0)
        return f"{x / 1024**power:.0f}{('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


class Reading(Struct, frozen=True):
    metrics: dict[str, Quantity]  # the first is the headline
    curves: dict[str, Curve] = {}
    sizes: Sizes = {}  # results that differ in these are never compared
    warnings: list[str] = []
    date: float | None = None
    host: str | None = None
    cpu: str | None = None
    commit: str | None = None
    headline_is_arbitrary: bool = False  # it is merely the first of several tests
    sizes_are_partial: bool = False  # a like result may know sizes that this one lacks


def points_of(curves: dict[str, Curve]) -> dict[str, Quantity]:
    """Return every point of the curves, by names such as `busbw@1GiB`."""
    return {
        f"{name}@{curve.label(x)}": Quantity(y, curve.units)
        for name, curve in curves.items()
        for x, y in curve.points
    }


def as_named(
    metrics: dict[str, Quantity], curves: dict[str, Curve], named: set[str]
) -> dict[str, Quantity]:
    """Return the metrics, with the names that an entry uses for them.

    An entry may call a test by its full name, and a point of a curve that it names is a metric too.
    """
    metrics = {
        quantity.identity if quantity.identity in named and name not in named else name: quantity
        for name, quantity in metrics.items()
    }
    points = points_of(curves) if named else {}
    return metrics | {
        name: points[name] for name in points if name in named and name not in metrics
    }


def stored_reading(reading: Reading) -> dict[str, Any]:
    """Return a reading as its event. Each process's own value stays only in the tool's output."""
    metrics = {name: replace(quantity, processes=[]) for name, quantity in reading.metrics.items()}
    stored: dict[str, Any] = msgspec.to_builtins(replace(reading, metrics=metrics))
    return {**stored, "version": RULES_VERSION}


def as_jobs(reading: Reading) -> list[Reading]:
    """Split a reading into jobs by the tool's processes, which are repeats and give an interval.

    Rounds inside one process do not. Each job is a stretch of processes, since a process is like
    those that ran just before it.
    """
    count = min(_MOST_JOBS, *(len(quantity.processes) for quantity in reading.metrics.values()))
    if count < 2:
        return [reading]
    jobs = [replace(reading, metrics={}) for _ in range(count)]
    for name, whole in reading.metrics.items():
        edges = [len(whole.processes) * index // count for index in range(count + 1)]
        means = [fmean(whole.processes[start:end]) for start, end in pairwise(edges)]
        scale = whole.value / (fmean(means) or 1)  # unequal stretches must keep the tool's mean
        for index, job in enumerate(jobs):
            samples = whole.samples * (index + 1) // count - whole.samples * index // count
            job.metrics[name] = replace(whole, value=means[index] * scale, samples=samples)
    return jobs
