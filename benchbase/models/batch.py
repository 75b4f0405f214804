"""Memory against batch size, and the largest batch that fits."""

import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from benchbase.core.errors import BenchError, PhaseError
from benchbase.core.files import read_text
from benchbase.suite.tree import Parser, Place, Tree

Observations = Mapping[int, float]  # MiB by batch size
_MOST_TRIES = 8
_BACK_OFF = 0.75


def mebibytes(text: str) -> float:
    """Such as `9895 MiB`, `64GB` or `64Go`. A bare number is bytes."""
    found = re.fullmatch(r"(\d+(?:\.\d*)?) *(?:([kmgt])(i?))?[bo]?", text.strip().lower())
    if not found:
        raise ValueError(f"'{text}' is not an amount of memory, such as 80GiB")
    factor: int = (1024 if found[3] else 1000) ** (" kmgt".index(found[2] or " "))
    return float(found[1]) * factor / 2**20


def read_scaling(path: Path) -> dict[str, dict[int, float]]:
    """milabench's scaling file, in its old or new form."""
    origin = Place(str(path), 1, path.parent)
    document = Parser().parse(read_text(path), origin)
    if not isinstance(document, Tree):
        raise origin.error("A scaling file maps each benchmark to its observations.")
    found = {}
    for name, entry in document.without("version").items():
        try:
            pairs: list[tuple[Any, Any]] = list((entry.get("model") or {}).items()) if entry else []
            pairs += [
                (seen["batch_size"], seen["memory"])
                for seen in (entry or {}).get("observations") or ()
            ]
            peaks = defaultdict(list)
            for size, memory in pairs:
                peaks[int(size)].append(
                    mebibytes(memory[0] if isinstance(memory, list) else memory)
                )
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise document.places[name].error(
                f"{name}: each observation needs a batch_size and a memory ({error})."
            ) from None
        found[name] = {size: statistics.median(peaks[size]) for size in sorted(peaks)}
    return found


def memory_line(seen: Observations) -> tuple[float, float]:
    """MiB at batch 0, and for each further sample. Small batches hide in the allocator's first blocks."""
    sizes = sorted(seen)[-max(3, len(seen) // 2) :]
    slope, intercept = np.polyfit(sizes, [seen[size] for size in sizes], 1)
    return float(intercept), float(slope)


def error_at_largest(seen: Observations) -> float | None:
    """In the memory of the largest batch, predicted from the rest."""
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
        size = _rounded(
            size * _BACK_OFF if peak is None else min(0.97 * size, largest_batch(seen, room_mib))
        )
    if fitting := [
        size for size, peak in seen.items() if peak <= room_mib and peak_at(size) is not None
    ][-1:]:
        return fitting[0]
    raise PhaseError(f"No batch size fits in {room_mib:,.0f} MiB.")
