"""A stored run as its readers see it, whoever wrote it."""

import time
from pathlib import Path

from benchbase.core.machine import Machine
from benchbase.core.records import Struct, field
from benchbase.core.stored_entry import StoredEntry
from benchbase.store.manifest import BenchmarkRecord, JobRecord, Part, State
from benchbase.store.request import Kind, Request

_CLOCK_SKEW_S = 600


def is_in_the_future(started: float | None) -> bool:
    return started is not None and started > time.time() + _CLOCK_SKEW_S


class StoredJob(JobRecord, kw_only=True):
    id: str
    data: Path
    is_worker: bool = False  # of one of milabench's jobs on several nodes

    def attempt_events(self, attempt: int) -> Path:
        return self.data.parent / "attempts" / f"{self.id}.try{attempt}.jsonl"


class StoredBenchmark(BenchmarkRecord):
    """A benchmark's record, together with the software of its environment."""

    entry: StoredEntry
    python: str | None = None
    packages: dict[str, str] = {}
    image: str | None = None
    modules: dict[str, str] = {}
    tools: dict[str, str] = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        self.entry = StoredEntry(self.entry)

    @property
    def is_variant(self) -> bool:
        return self.entry.is_variant


class StoredRun(Struct, frozen=True):
    name: str
    path: Path
    state: State
    started: float | None
    machine: Machine
    benchmarks: dict[str, StoredBenchmark]
    jobs: list[StoredJob]
    warnings: list[str] = []
    request: Request = field(default_factory=Request)
    parts: dict[str, Part] = {}
    user: str | None = None
    damage: str | None = None  # why it was read without its manifest
    machines: dict[str, Machine] = {}  # by host, if it had several parts

    def machine_of(self, job: StoredJob) -> Machine:
        return self.machines.get(job.host, self.machine)

    @property
    def is_experiment(self) -> bool:
        return self.request.kind is Kind.EXPERIMENT
