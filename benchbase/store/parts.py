"""A run on Slurm or over ssh has several writers. Readers join the manifests of their parts."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

from benchbase.core.machine import Machine
from benchbase.core.records import replace
from benchbase.core.verdicts import Status
from benchbase.store.documents import Damaged
from benchbase.store.manifest import (
    BenchmarkRecord,
    JobRecord,
    Manifest,
    Part,
    State,
    load_manifest,
)

ON_SLURM = "slurm"
OVER_SSH = "ssh"


def folder_of(run: Path) -> Path:
    return run / (OVER_SSH if (run / OVER_SSH).is_dir() else ON_SLURM)


def part_path(run: Path, name: str) -> Path:
    return folder_of(run) / f"{name}.json"


def log_path(run: Path, name: str) -> Path:
    return folder_of(run) / f"{name}.log"


def load_part(
    run: Path, name: str, warn: Callable[[str], None] = lambda _: None
) -> Manifest | None:
    """Return a part's own manifest, or None until it has started or if that is damaged."""
    path = part_path(run, name)
    try:
        return load_manifest(path) if path.exists() else None
    except Damaged as error:
        warn(str(error))
        return None


def describe(parts: Mapping[str, Part]) -> str:
    """Count the parts by their states, as in `3 running, 1 pending (Resources)`."""
    states = Counter(
        (part.state.lower() or "submitted") + (f" ({part.reason})" if part.reason else "")
        for part in parts.values()
    )
    return ", ".join(f"{count} {state}" for state, count in states.most_common())


def joined(run: Path, manifest: Manifest, warn: Callable[[str], None]) -> Manifest:
    """Return the manifest as a single writer would have left it."""
    if not manifest.parts:
        return manifest
    environments = dict(manifest.environments)
    jobs: dict[str, JobRecord] = {}
    machines: dict[str, Machine] = {}
    states = set()
    started = []
    for name, part in manifest.parts.items():
        of_part = load_part(run, name, warn)
        states.add(_state_of(part, of_part))
        if of_part is None:
            jobs |= _pending_jobs(part)
            continue
        started.append(of_part)
        machine = of_part.machine
        # A pair's share of a node may differ from what the node's own tests had.
        if not part.peer or machine.host not in machines:
            machines[machine.host] = replace(machine, features=machine.features or part.features)
        environments |= of_part.environments
        # Slurm starts a pair's job on whichever comes first in its own order.
        peer = part.node if part.peer == machine.host else part.peer
        for job_id, job in of_part.jobs.items():
            jobs[job_id] = replace(job, cut_off_by=part.verdict, peer=peer, round=part.round)
    unfinished = (state for state in (State.RUNNING, State.INTERRUPTED) if state in states)
    return replace(
        manifest,
        state=next(unfinished, State.COMPLETE),
        machine=next(iter(machines.values()), Machine()),
        machines=machines,
        benchmarks=_joined_benchmarks(manifest, started),
        environments=environments,
        jobs=jobs,
    )


def _state_of(part: Part, of_part: Manifest | None) -> State:
    if of_part and of_part.state is State.COMPLETE:
        return State.COMPLETE
    return State.RUNNING if part.is_open else State.INTERRUPTED


def _pending_jobs(part: Part) -> dict[str, JobRecord]:
    """Return a job for each benchmark of a part that has left no manifest."""
    return {
        f"{part.prefix(label)}.0": JobRecord(
            Status.PENDING,
            benchmark=label,
            repeat=0,
            host=part.node or "",
            cut_off_by=part.verdict,
            peer=part.peer,
            round=part.round,
        )
        for label in part.benchmarks
    }


def _joined_benchmarks(manifest: Manifest, of_parts: list[Manifest]) -> dict[str, BenchmarkRecord]:
    """Return each benchmark as the last part that started it recorded it, with all of its hosts."""
    benchmarks = dict(manifest.benchmarks)
    hosts: dict[str, dict[str, str]] = defaultdict(dict)
    software = defaultdict(set)
    for of_part in of_parts:
        for label, record in of_part.benchmarks.items():
            hosts[label][of_part.machine.host] = of_part.machine.describe()
            if record.code:
                software[label].add((record.environment, record.code.hash))
                benchmarks[label] = record
    for label, kinds in software.items():
        if len(kinds) > 1:
            benchmarks[label].notes = ["its nodes ran different code, packages or Python"]
    return {label: replace(record, hosts=hosts[label]) for label, record in benchmarks.items()}
