"""Lasting changes in a series, told apart from single outliers."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from benchbase.core.records import Struct

Floats = NDArray[np.float64]
SHORTEST_LEVEL = 3
_OUTLIER_SIGMAS = 4.0
_ALPHA = 0.02
_NEARBY = 40


class LevelChange(Struct, frozen=True):
    index: int  # of the first value after it
    before: float
    after: float


class Changes(Struct, frozen=True):
    changes: list[LevelChange]
    outliers: list[int]
    unconfirmed: list[int]  # outliers at the very end, which may be the start of a change


def find_changes(values: Sequence[float | None], min_effect: float, family: int = 1) -> Changes:
    """Find the lasting changes and the outliers in a series.

    None stands for a run without a result, and keeps its place in the numbering. `family` is the
    number of series that share one chance of a false change.
    """
    places = np.array([i for i, value in enumerate(values) if value is not None], dtype=int)
    raw = np.array([value for value in values if value is not None], dtype=float)
    if len(raw) < SHORTEST_LEVEL + 2:
        return Changes([], [], [])
    # A zero among positive values is a failed run, which must not stop the rest being relative.
    typical = float(np.median(np.abs(raw))) or 1.0
    relative = (raw >= 0).all() and (raw > 0).mean() > 0.9
    series = np.log(np.maximum(raw, typical * 1e-9)) if relative else raw / typical
    sigma = _noise(series)
    odd = _outliers(series, max(_OUTLIER_SIGMAS * sigma * (1 + 6 / len(series)), min_effect))
    kept = np.flatnonzero(~odd)
    edges = _edges(series[kept], sigma, min_effect, _ALPHA / family)
    levels = [float(np.median(raw[kept[start:end]])) for start, end in itertools.pairwise(edges)]
    changes = [
        LevelChange(int(places[kept[edge]]), before, after)
        for edge, before, after in zip(edges[1:-1], levels, levels[1:], strict=False)
    ]
    outliers = places[odd].tolist()
    last_normal = places[kept[-1]] if len(kept) else -1
    return Changes(changes, outliers, [index for index in outliers if index > last_normal])


def _noise(series: Floats) -> float:
    """Estimate the standard deviation from successive differences, of which a change spoils one."""
    steps = np.abs(np.diff(series))
    # A stretch stuck at one value, such as zero, says nothing of the noise elsewhere.
    moving = steps[steps > 0]
    steps = moving if len(moving) >= max(4, len(steps) / 4) else steps
    rough = 1.4826 * float(np.median(steps))
    ordinary = steps[steps <= 4 * rough]
    return max(math.sqrt(float(np.mean(ordinary**2)) / 2), 1e-4)


def _outliers(series: Floats, threshold: float) -> NDArray[np.bool_]:
    """Mark the points that are far from both the level before them and the level after."""
    width = 2 * SHORTEST_LEVEL - 1
    padded = np.concatenate([series[:width][::-1], series, series[-width:][::-1]])
    windows = np.lib.stride_tricks.sliding_window_view(padded, width)
    # A median of five follows a step exactly, and ignores one or two stray points.
    level = np.median(windows[width - 2 : width - 2 + len(series)], axis=1)
    # At each end there is no other side to ask, so the nearest full window answers.
    level[:2], level[-2:] = np.median(series[:width]), np.median(series[-width:])
    return np.abs(series - level) > threshold  # type: ignore[no-any-return]


def _edges(series: Floats, sigma: float, min_effect: float, alpha: float) -> list[int]:
    """Return where each level begins, and where the last one ends.

    ruptures proposes generously, and each proposal must then hold against the noise around it.
    """
    if len(series) < 2 * SHORTEST_LEVEL or np.ptp(series) < math.log1p(min_effect):
        return [0, len(series)] if len(series) else []
    import ruptures  # it takes most of a second

    search = ruptures.KernelCPD(kernel="linear", min_size=SHORTEST_LEVEL)
    scaled = (series - np.median(series)) / sigma
    edges = [0, *map(int, search.fit(scaled).predict(pen=2.5 * math.log(len(series))))]
    strengths = [_strength(series, edges, i, min_effect, alpha) for i in range(1, len(edges) - 1)]
    while strengths and min(strengths) < 1:
        weakest = strengths.index(min(strengths))
        del strengths[weakest], edges[weakest + 1]
        for neighbour in range(max(1, weakest - 1), min(weakest + 3, len(edges) - 1)):
            strengths[neighbour - 1] = _strength(series, edges, neighbour, min_effect, alpha)
    return edges


def _strength(
    series: Floats, edges: list[int], position: int, min_effect: float, alpha: float
) -> float:
    """Return a number that is above 1 if the step at this edge is both real and large enough."""
    start, edge, end = edges[position - 1 : position + 2]
    before, after = series[start:edge], series[edge:end]
    step = abs(float(np.median(after) - np.median(before)))
    # Short levels borrow the scatter of the levels beside them.
    around = edges[max(0, position - 2) : position + 3]
    pieces = [series[a:b] - series[a:b].mean() for a, b in itertools.pairwise(around)]
    low = max(around[0], min(start, edge - _NEARBY))
    high = min(around[-1], max(end, edge + _NEARBY))
    residuals = np.concatenate(pieces)[low - around[0] : high - around[0]]
    degrees = len(residuals) - len(pieces)
    variance = max(float(residuals @ residuals) / degrees, 1e-12)
    # Nights that resemble their neighbours count for fewer than their number.
    likeness = float(residuals[1:] @ residuals[:-1]) / degrees / variance
    likeness = min(0.8, max(0.0, likeness))
    variance *= (1 + likeness) / (1 - likeness)
    error = math.sqrt(variance * (1 / len(before) + 1 / len(after)))
    needed = float(stdtrit(degrees, 1 - alpha / len(series) / 2))  # any place could be picked
    shift = abs(float(after.mean() - before.mean()))
    return min(shift / error / needed, step / math.log1p(min_effect) if min_effect else math.inf)
