"""How far a base's runs have come."""

from collections import Counter

from benchbase.analysis.results import Summary
from benchbase.core.records import Struct
from benchbase.core.verdicts import Status, Word
from benchbase.store.ledger import Ledger
from benchbase.store.manifest import Part, State


class Stage(Word):
    RUNNING = "running"
    COMPLETE = "complete"
    INCOMPLETE = "incomplete"


class RunStatus(Struct, frozen=True):
    name: str
    state: Stage
    jobs: Counter[str]  # by their status, or as `unfinished`
    slurm: dict[str, Part]


class BaseStatus(Struct, frozen=True):
    runs: list[RunStatus]
    scheduled: dict[str, str] | None  # the state of each Slurm job of a scheduled nightly
    ledger: Ledger | None


def run_status(summary: Summary) -> RunStatus:
    run = summary.stored
    stage = Stage.COMPLETE if summary.complete else Stage.INCOMPLETE
    if run.state is State.RUNNING:
        stage = Stage.RUNNING
    jobs: Counter[str] = Counter()
    for result in summary.benchmarks.values():
        for job in result.jobs:
            # A job that has not ended yet reads as one that was interrupted.
            is_unfinished = stage is Stage.RUNNING and job.status is Status.INTERRUPTED
            jobs["unfinished" if is_unfinished else job.status] += 1
    return RunStatus(run.name, stage, jobs, {} if run.request.on == "ssh" else run.parts)
