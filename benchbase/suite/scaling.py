"""milabench's scaling files: each benchmark's memory and speed by batch size."""

import re
import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any

from benchbase.core.caches import once_a_command
from benchbase.core.files import read_text
from benchbase.core.records import Struct
from benchbase.suite.tree import Parser, Place, Tree, is_null


class Scaling(Struct, frozen=True):
    observations: list[tuple[int, float, float]]  # batch size, MiB and rate; 0 where it is unknown
    optimized: int | None

    def memory(self) -> dict[int, float]:
        peaks = defaultdict(list)
        for size, memory, _ in self.observations:
            peaks[size].append(memory)
        return {size: statistics.median(peaks[size]) for size in sorted(peaks)}


def mebibytes(text: str) -> float:
    """Such as `9895 MiB`, `64GB` or `64Go`. A bare number is bytes."""
    found = re.fullmatch(r"(\d+(?:\.\d*)?)\s*(?:([kmgt])(i?))?[bo]?", text.strip().lower())
    if not found:
        raise ValueError(f"'{text}' is not an amount of memory, such as 80GiB")
    factor: int = (1024 if found[3] else 1000) ** (" kmgt".index(found[2] or " "))
    return float(found[1]) * factor / 2**20


@once_a_command
def read_scaling(path: Path) -> dict[str, Scaling]:
    """In the old form or the new."""
    origin = Place(str(path), 1, path.parent)
    document = Parser().parse(read_text(path), origin)
    if not isinstance(document, Tree):
        raise origin.error("A scaling file maps each benchmark to its observations.")
    found = {}
    for name, entry in document.without("version").items():
        try:
            found[name] = _scaling(_without_nulls(entry))
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise document.places[name].error(
                f"{name}: each observation needs a batch_size and a memory ({error})."
            ) from None
    return found


def _without_nulls(mapping: Any) -> dict[str, Any]:
    return {} if is_null(mapping) else {k: v for k, v in mapping.items() if not is_null(v)}


def _scaling(entry: dict[str, Any]) -> Scaling:
    rows = [(size, memory, 0) for size, memory in entry.get("model", {}).items()]
    for seen in map(_without_nulls, entry.get("observations", ())):
        rows.append((seen["batch_size"], seen["memory"], seen.get("perf", 0)))
    observations = [
        (int(size), mebibytes(memory[0] if isinstance(memory, list) else memory), float(rate))
        for size, memory, rate in rows
    ]
    return Scaling(observations, int(entry["optimized"]) if "optimized" in entry else None)
