"""What a reader makes of a tool's output. A job stores it as its `reading` event."""

from typing import Any

import msgspec

from benchbase.core.records import Struct, replace
from benchbase.metrics.units import Better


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
        """Such as 64KiB."""
        if self.x_units != "B":
            return f"{x:g}"
        power = next((n for n in (4, 3, 2, 1) if x and x % 1024**n == 0), 0)
        return f"{x / 1024**power:.0f}{('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


class Reading(Struct, frozen=True):
    metrics: dict[str, Quantity]  # the first is the headline
    curves: dict[str, Curve] = {}
    sizes: dict[str, str | int] = {}  # results that differ in these are never compared
    warnings: list[str] = []
    date: float | None = None
    host: str | None = None
    cpu: str | None = None
    commit: str | None = None
    headline_is_arbitrary: bool = False  # it is merely the first of several tests
    sizes_are_partial: bool = False  # a like result may know sizes that this one lacks


def points_of(curves: dict[str, Curve]) -> dict[str, Quantity]:
    """By names such as `busbw@1GiB`."""
    return {
        f"{name}@{curve.label(x)}": Quantity(y, curve.units)
        for name, curve in curves.items()
        for x, y in curve.points
    }


def stored_reading(reading: Reading) -> dict[str, Any]:
    """Each process's own value stays in the tool's output, which the run keeps."""
    metrics = {name: replace(one, processes=[]) for name, one in reading.metrics.items()}
    stored: dict[str, Any] = msgspec.to_builtins(replace(reading, metrics=metrics))
    return stored
