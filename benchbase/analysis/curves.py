"""Curves as things to judge. A curve regresses if a stretch of it does.

A single point is often noisy, and the mean of a whole curve hides a loss in a part of it. So
neighbouring points are judged together, by their geometric mean.
"""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping

from benchbase.core.direction import sign_of
from benchbase.core.records import Struct, replace
from benchbase.metrics.reading import Curve
from benchbase.metrics.units import Better, direction_of

_POINTS_IN_A_STRETCH = 3
# Tools print rates with two decimals, so under this a step of the last digit is a large change.
_COARSEST_RATE = 0.5


class Point(Struct, frozen=True):
    """A place on a curve."""

    curve: str
    x: float
    label: str  # such as 64KiB

    @property
    def name(self) -> str:
        return f"{self.curve}@{self.label}"


class PointValue(Struct, frozen=True):
    value: float
    units: str
    better: Better


def points_to_judge(curves: Mapping[str, Curve]) -> dict[Point, PointValue]:
    """Return the points of those curves in which higher or lower is known to be better."""
    points = {}
    for name, curve in curves.items():
        better = direction_of("", curve.units) or direction_of(name, curve.units)
        if better is None or not curve.points:
            continue
        floor = _floor_of_rates(curve) if sign_of(better) > 0 else 0.0
        for x, y in curve.points:
            if max(y, floor) > 0:
                value = PointValue(max(y, floor), curve.units, better)
                points[Point(name, x, curve.label(x))] = value
    return points


def _floor_of_rates(curve: Curve) -> float:
    """Return the least rate that a curve tells truly, which is zero unless it was rounded."""
    rates = [y for _, y in curve.points]
    if all(rate == round(rate, 2) for rate in rates):
        return min(_COARSEST_RATE, max(rates) / 4)
    return 0.0


def stretches_of(points: Iterable[Point]) -> dict[str, list[Point]]:
    """Group neighbouring points, under names such as `busbw@1KiB..4KiB`."""
    by_curve = defaultdict(list)
    for point in sorted(points, key=lambda point: (point.curve, point.x)):
        by_curve[point.curve].append(point)
    stretches = {}
    for on_curve in by_curve.values():
        # Each point of a short curve is a setting of its own, such as a batch size.
        length = _POINTS_IN_A_STRETCH if len(on_curve) >= 2 * _POINTS_IN_A_STRETCH else 1
        for start in range(0, len(on_curve), length):
            stretch = on_curve[start : start + length]
            name = stretch[0].name
            if len(stretch) > 1:
                name += f"..{stretch[-1].label}"
            stretches[name] = stretch
    return stretches


def stretch_values(curves: Mapping[str, Curve]) -> dict[str, PointValue]:
    """Return the value of each stretch of one job's curves."""
    points = points_to_judge(curves)
    values = {}
    for name, stretch in stretches_of(points).items():
        mean = statistics.geometric_mean(points[point].value for point in stretch)
        values[name] = replace(points[stretch[0]], value=mean)
    return values
