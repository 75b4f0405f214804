"""Writing a run that no job of ours made: a tool's own output, from some earlier day."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchbase.core.machine import Machine
from benchbase.core.records import Struct, asdict
from benchbase.core.secrets import Secrets
from benchbase.core.verdicts import JobVerdict, Word
from benchbase.store import events
from benchbase.store.manifest import BenchmarkRecord, CodeRecord, JobRecord, State, new_manifest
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


def write_import(path: Path, imported: Import, secrets: Secrets) -> None:
    manifest = new_manifest(
        path.name, Request(kind=Kind.IMPORT, imported=imported.digest), imported.machine
    )
    manifest.state = State.COMPLETE
    manifest.started = manifest.ended = imported.date
    entry = {"name": imported.benchmark, "reader": {"name": imported.reader}}
    manifest.benchmarks[imported.benchmark] = BenchmarkRecord(
        entry, [], code=CodeRecord(commit=imported.commit)
    )
    files = {f"{imported.benchmark}.0.stdout": imported.text.encode(errors="replace")}
    for number, reading in enumerate(imported.readings or [{}]):
        job = f"{imported.benchmark}.{number}"
        verdict = asdict(imported.verdict)
        manifest.jobs[job] = JobRecord(
            **verdict, benchmark=imported.benchmark, repeat=number, host=imported.machine.host
        )
        lines = {
            "config": entry,
            "start": {"time": imported.date, "reader": entry["reader"]},
            "reading": reading,
            "end": {"time": imported.date, "return_code": 0, **verdict},
        }
        files[f"{job}.data"] = b"".join(
            events.encode(kind, data) for kind, data in lines.items() if data
        )
    RunWriter.create(path, manifest, secrets, files)
