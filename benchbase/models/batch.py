"""Memory against batch size, and the largest batch that fits."""

from collections.abc import Callable, Mapping

import numpy as np

from benchbase.core.errors import BenchError, PhaseError
from benchbase.core.records import Struct

Observations = Mapping[int, float]  # MiB by batch size
_MOST_TRIES = 8
_BACK_OFF = 0.75


class Line(Struct, frozen=True):
    sizes: int
    fixed_mib: float
    mib_per_sample: float
    error: float | None


class Lines(Struct, frozen=True):
    benchmarks: dict[str, Line]
    error: float  # the median
    error_p90: float


class Largest(Struct, frozen=True):
    benchmark: str
    batch_size: int
    room_mib: float
    memory_mib: Observations


def memory_line(seen: Observations) -> tuple[float, float]:
    """Return the MiB at batch 0 and for each further sample, from the larger batches.

    Small batches hide in the allocator's first blocks.
    """
    sizes = sorted(seen)[-max(3, len(seen) // 2) :]
    slope, intercept = np.polyfit(sizes, [seen[size] for size in sizes], 1)
    return float(intercept), float(slope)


def error_at_largest(seen: Observations) -> float | None:
    """Return the relative error in the largest batch's memory, as predicted from the rest."""
    if len(seen) < 3:
        return None
    largest = max(seen)
    intercept, slope = memory_line(
        {size: memory for size, memory in seen.items() if size != largest}
    )
    return abs((intercept + slope * largest) / seen[largest] - 1)


def largest_batch(seen: Observations, room_mib: float) -> int:
    if len(seen) < 2:
        raise BenchError(
            "Memory is known at fewer than two batch sizes, which is too few for a line."
        )
    intercept, slope = memory_line(seen)
    if slope * max(seen) < 0.01 * max(seen.values()):
        raise PhaseError("Memory does not grow with the batch size, so there is no largest batch.")
    return _rounded((room_mib - intercept) / slope)


def _rounded(size: float) -> int:
    return max(1, int(size) // 8 * 8 if size >= 16 else int(size))


def confirmed_batch(
    seen: dict[int, float], room_mib: float, peak_at: Callable[[int], float | None]
) -> int:
    """Try the prediction, and back off until one fits. `peak_at` is None where memory ran out."""
    size = largest_batch(seen, room_mib)
    for _ in range(_MOST_TRIES):
        peak = peak_at(size)
        if peak is not None:
            seen[size] = peak
            if peak <= room_mib:
                return size
        if size == 1:
            break
        if peak is None:
            size = _rounded(size * _BACK_OFF)
        else:
            size = _rounded(min(0.97 * size, largest_batch(seen, room_mib)))
    fitting = [
        size for size, peak in seen.items() if peak <= room_mib and peak_at(size) is not None
    ]
    if fitting:
        return fitting[-1]
    raise PhaseError(f"No batch size fits in {room_mib:,.0f} MiB.")
