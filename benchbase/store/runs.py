"""A stored run as its readers see it, whoever wrote it."""

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchbase.core.machine import Machine

_CLOCK_SKEW_S = 600


def is_in_the_future(started: float | None) -> bool:
    return started is not None and started > time.time() + _CLOCK_SKEW_S


@dataclass(frozen=True)
class StoredJob:
    id: str
    benchmark: str
    repeat: int
    data: Path
    device: int | str | None = None
    host: str = ""
    record: dict[str, Any] = field(default_factory=dict)  # what the manifest says of it


@dataclass(frozen=True)
class StoredBenchmark:
    entry: dict[str, Any]
    arguments: list[str]  # before placeholders are filled, so that paths do not count
    code: dict[str, Any] = field(default_factory=dict)
    python: str | None = None
    packages: dict[str, str] = field(default_factory=dict)
    image: str | None = None
    dataset: dict[str, Any] | None = None
    notes: list[str] = field(default_factory=list)
    index_options: list[str] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)  # of packages not from an index
    builds: dict[str, str] = field(default_factory=dict)  # digests of those packages' files


@dataclass(frozen=True)
class StoredRun:
    name: str
    path: Path
    state: str  # running, complete or interrupted; unknown without a manifest
    started: float | None
    machine: Machine
    benchmarks: dict[str, StoredBenchmark]
    jobs: list[StoredJob]
    warnings: list[str] = field(default_factory=list)
    request: dict[str, Any] = field(default_factory=dict)

    @property
    def holds_variants(self) -> bool:
        """Or has yet to: it was made by a tuner, ab or bisect."""
        return all("@variant" in benchmark.entry for benchmark in self.benchmarks.values())

    @property
    def is_experiment(self) -> bool:
        return self.holds_variants or bool(self.request.get("reproduces"))
