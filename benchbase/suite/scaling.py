"""milabench's scaling files: each benchmark's memory and speed by batch size."""

import re
import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from benchbase.core.caches import once_a_command
from benchbase.core.files import read_text
from benchbase.core.records import Struct
from benchbase.suite.tree import Parser, Place, Tree, is_null


class Observation(NamedTuple):
    batch_size: int
    memory_mib: float
    rate: float  # 0 where it is unknown


class BatchScaling(Struct, frozen=True):
    observations: list[Observation]
    optimized: int | None  # the batch size that the file calls the best

    def memory(self) -> dict[int, float]:
        """Return the median memory in MiB at each batch size, from the smallest size up."""
        peaks = defaultdict(list)
        for observation in self.observations:
            peaks[observation.batch_size].append(observation.memory_mib)
        return {size: statistics.median(peaks[size]) for size in sorted(peaks)}


def mebibytes(text: str) -> float:
    """Read an amount of memory such as `9895 MiB`, `64GB` or `64Go`. A bare number is bytes."""
    match = re.fullmatch(r"(\d+(?:\.\d*)?)\s*(?:([kmgt])(i?))?[bo]?", text.strip().lower())
    if not match:
        raise ValueError(f"'{text}' is not an amount of memory, such as 80GiB")
    amount, prefix, is_binary = match.groups()
    power = "kmgt".index(prefix) + 1 if prefix else 0
    factor: int = (1024 if is_binary else 1000) ** power
    return float(amount) * factor / 2**20


@once_a_command
def read_scaling(path: Path) -> dict[str, BatchScaling]:
    """Return each benchmark's observations, from either of milabench's two forms of file."""
    origin = Place(str(path), 1, path.parent)
    document = Parser().parse(read_text(path), origin)
    if not isinstance(document, Tree):
        raise origin.error("A scaling file maps each benchmark to its observations.")
    by_benchmark = {}
    for name, entry in document.without("version").items():
        try:
            by_benchmark[name] = _scaling(_without_nulls(entry))
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise document.places[name].error(
                f"{name}: each observation needs a batch_size and a memory ({error})."
            ) from None
    return by_benchmark


def _without_nulls(mapping: Any) -> dict[str, Any]:
    if is_null(mapping):
        return {}
    return {key: value for key, value in mapping.items() if not is_null(value)}


def _scaling(entry: dict[str, Any]) -> BatchScaling:
    rows = [(size, memory, 0) for size, memory in entry.get("model", {}).items()]
    for seen in map(_without_nulls, entry.get("observations", ())):
        rows.append((seen["batch_size"], seen["memory"], seen.get("perf", 0)))
    observations = [
        Observation(
            int(size), mebibytes(memory[0] if isinstance(memory, list) else memory), float(rate)
        )
        for size, memory, rate in rows
    ]
    return BatchScaling(observations, int(entry["optimized"]) if "optimized" in entry else None)
