"""Writing a run that no job of ours made: a tool's own output, from some earlier day."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchbase.core.machine import Machine
from benchbase.core.records import Struct, asdict
from benchbase.core.secrets import Secrets
from benchbase.core.verdicts import JobVerdict, Word
from benchbase.store import events
from benchbase.store.manifest import BenchmarkRecord, Code, JobRecord, State, new_manifest
from benchbase.store.request import Kind, Request
from benchbase.store.writer import RunWriter


class Fate(Word):
    IMPORTED = "imported"
    FAILED = "failed"  # by the tool's own account, and stored as such
    KNOWN = "known"
    REFUSED = "refused"


class ImportedResult(Struct, frozen=True):
    """What became of one result in a file."""

    file: str
    outcome: Fate
    run: str | None = None
    date: float | None = None
    message: str | None = None
    result: int | None = None  # its place, from 1, in a file that holds several


class Import(Struct, frozen=True):
    benchmark: str
    reader: str
    digest: str
    text: str
    date: float
    machine: Machine
    commit: str | None
    verdict: JobVerdict
    readings: Sequence[dict[str, Any]]  # one for each job; none if the tool failed


def write_import(path: Path, one: Import, secrets: Secrets) -> None:
    manifest = new_manifest(path.name, Request(kind=Kind.IMPORT, imported=one.digest), one.machine)
    manifest.state, manifest.started, manifest.ended = State.COMPLETE, one.date, one.date
    entry = {"name": one.benchmark, "reader": {"name": one.reader}}
    manifest.benchmarks[one.benchmark] = BenchmarkRecord(entry, [], code=Code(commit=one.commit))
    files = {f"{one.benchmark}.0.stdout": one.text.encode(errors="replace")}
    for number, reading in enumerate(one.readings or [{}]):
        job, verdict = f"{one.benchmark}.{number}", asdict(one.verdict)
        manifest.jobs[job] = JobRecord(
            **verdict, benchmark=one.benchmark, repeat=number, host=one.machine.host
        )
        lines = {
            "config": entry,
            "start": {"time": one.date, "reader": entry["reader"]},
            "reading": reading,
            "end": {"time": one.date, "return_code": 0, **verdict},
        }
        files[f"{job}.data"] = b"".join(events.encode(*line) for line in lines.items() if line[1])
    RunWriter.create(path, manifest, secrets, files)
