"""A stored run as its readers see it, whoever wrote it."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from benchbase.core.machine import Machine, Software
from benchbase.store.manifest import BenchmarkRecord, JobRecord, Part, State
from benchbase.store.request import Kind, Request

_CLOCK_SKEW_S = 600


def is_in_the_future(started: float | None) -> bool:
    return started is not None and started > time.time() + _CLOCK_SKEW_S


@dataclass(kw_only=True)
class StoredJob(JobRecord):
    id: str
    data: Path
    is_worker: bool = False  # of one of milabench's jobs on several nodes


@dataclass
class StoredBenchmark(Software, BenchmarkRecord):
    @property
    def is_variant(self) -> bool:
        """It was measured by a tuner, ab or bisect."""
        return "@variant" in self.entry


@dataclass(frozen=True)
class StoredRun:
    name: str
    path: Path
    state: State
    started: float | None
    machine: Machine
    benchmarks: dict[str, StoredBenchmark]
    jobs: list[StoredJob]
    warnings: list[str] = field(default_factory=list)
    request: Request = field(default_factory=Request)
    parts: dict[str, Part] = field(default_factory=dict)
    damage: str | None = None  # why it was read without its manifest

    @property
    def is_experiment(self) -> bool:
        return self.request.kind is Kind.EXPERIMENT
