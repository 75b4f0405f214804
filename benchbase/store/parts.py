"""A run on Slurm or over ssh has several writers. Readers join the manifests of their parts."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from benchbase.core.machine import Machine
from benchbase.core.records import replace
from benchbase.core.verdicts import Status
from benchbase.store.documents import Damaged
from benchbase.store.manifest import JobRecord, Manifest, Part, State, load_manifest

ON_SLURM, OVER_SSH = "slurm", "ssh"


def folder_of(run: Path) -> Path:
    return run / (OVER_SSH if (run / OVER_SSH).is_dir() else ON_SLURM)


def part_path(run: Path, name: str) -> Path:
    return folder_of(run) / f"{name}.json"


def log_path(run: Path, name: str) -> Path:
    return folder_of(run) / f"{name}.log"


def load_part(
    run: Path, name: str, warn: Callable[[str], None] = lambda _: None
) -> Manifest | None:
    """None until it has started, or if its record is lost."""
    try:
        return load_manifest(path) if (path := part_path(run, name)).exists() else None
    except Damaged as error:
        warn(str(error))
        return None


def describe(parts: Mapping[str, Part]) -> str:
    """Such as `3 running, 1 pending (Resources)`."""
    states = Counter(
        (part.state.lower() or "submitted") + (f" ({part.reason})" if part.reason else "")
        for part in parts.values()
    )
    return ", ".join(f"{count} {state}" for state, count in states.most_common())


def joined(run: Path, manifest: Manifest, warn: Callable[[str], None]) -> Manifest:
    """The manifest as a single writer would have left it."""
    if not manifest.parts:
        return manifest
    benchmarks, environments = dict(manifest.benchmarks), dict(manifest.environments)
    jobs, machines, states, software = {}, {}, set(), defaultdict(set)
    hosts: dict[str, dict[str, str]] = defaultdict(dict)
    for name, part in manifest.parts.items():
        own = load_part(run, name, warn)
        unfinished = State.RUNNING if part.is_open else State.INTERRUPTED
        states.add(State.COMPLETE if own and own.state is State.COMPLETE else unfinished)
        if own is None:
            for label in part.benchmarks:
                jobs[f"{part.prefix(label)}.0"] = JobRecord(
                    Status.PENDING,
                    benchmark=label,
                    repeat=0,
                    host=part.node or "",
                    cut_off_by=part.verdict,
                    peer=part.peer,
                    round=part.round,
                )
            continue
        # A pair's share of a node may differ from what the node's own tests had.
        if not part.peer or own.machine.host not in machines:
            features = own.machine.features or part.features
            machines[own.machine.host] = replace(own.machine, features=features)
        environments |= own.environments
        # Slurm starts a pair's job on whichever comes first in its own order.
        peer = part.node if part.peer == own.machine.host else part.peer
        ending: dict[str, Any] = {"cut_off_by": part.verdict, "peer": peer, "round": part.round}
        jobs |= {key: replace(job, **ending) for key, job in own.jobs.items()}
        for label, record in own.benchmarks.items():
            hosts[label][own.machine.host] = own.machine.describe()
            if record.code:
                software[label].add((record.environment, record.code.hash))
                benchmarks[label] = record
    for label in (label for label, kinds in software.items() if len(kinds) > 1):
        benchmarks[label].notes = ["its nodes ran different code, packages or Python"]
    return replace(
        manifest,
        state=next((s for s in (State.RUNNING, State.INTERRUPTED) if s in states), State.COMPLETE),
        machine=next(iter(machines.values()), Machine()),
        machines=machines,
        benchmarks={name: replace(one, hosts=hosts[name]) for name, one in benchmarks.items()},
        environments=environments,
        jobs=jobs,
    )
