"""The little of a run that comparisons and histories need, and a cache of it."""

import json
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from benchbase.analysis.results import BenchmarkResult, Summary
from benchbase.analysis.summary import summarize
from benchbase.core.errors import BenchError
from benchbase.core.files import digest, replace_file
from benchbase.core.version import VERSION

# Raise it when a change to reading or judging runs could alter a snapshot.
_CACHE_FORMAT = 2
RECHECK = ".recheck"  # ends the name of a nightly's second look
_COMPARED_SETTINGS = ("env", "plan", "voir", "container", "num_machines", "install_variant")


@dataclass(frozen=True)
class Measured:
    status: str
    problem: str | None
    values: list[float]  # one for each good job
    total: float | None
    jobs_at_once: int
    wall_s: float | None
    better: str
    weight: float
    workload: dict[str, Any]  # runs that differ in this measured different things
    context: dict[str, Any]  # what could explain a change: code and settings
    software: str  # a key of Snapshot.software

    @property
    def value(self) -> float | None:
        return sum(self.values) / len(self.values) if self.values else None

    @property
    def units(self) -> str:
        return str(self.workload["units"])


@dataclass(frozen=True)
class Snapshot:
    name: str
    path: str
    started: float
    complete: bool
    hardware: str
    system: dict[str, Any]
    score: float | None
    software: dict[str, dict[str, Any]]
    benchmarks: dict[str, Measured]
    warnings: list[str]
    is_reproduction: bool = False  # of old software, so no part of a series
    overridden: Sequence[str] = ()  # the keys that its command line set

    @property
    def is_recheck(self) -> bool:
        return self.name.endswith(RECHECK)

    def circumstances(self, name: str) -> dict[str, Any]:
        """All that is known to bear on one benchmark's speed."""
        measured = self.benchmarks[name]
        return {
            "hardware": self.hardware,
            **self.system,
            **self.software[measured.software],
            **measured.context,
        }

    def series_key(self, name: str) -> str:
        """Equal for runs whose values belong in one series."""
        measured = self.benchmarks[name]
        return repr((name, self.hardware, measured.workload, measured.jobs_at_once))


def snapshot_of(summary: Summary) -> Snapshot:
    run = summary.stored
    software: dict[str, dict[str, Any]] = {}
    return Snapshot(
        name=run.name,
        path=str(run.path),
        started=run.started or run.path.stat().st_mtime,
        complete=summary.complete,
        hardware=run.machine.describe(),
        system={
            "host": run.machine.host,
            "system": run.machine.system,
            "driver": run.machine.driver,
        },
        score=summary.score,
        benchmarks={
            name: _measured(result, software)
            for name, result in summary.benchmarks.items()
            if "@variant" not in result.stored.entry
        },
        software=software,
        warnings=summary.warnings,
        is_reproduction=bool(run.request.get("reproduces")),
        overridden=[text.partition("=")[0] for text in run.request.get("override") or ()],
    )


def _measured(result: BenchmarkResult, software: dict[str, dict[str, Any]]) -> Measured:
    stored, estimate, first = result.stored, result.estimate, result.jobs[0].stored
    installed: dict[str, Any] = {
        "python": stored.python,
        "packages": stored.packages,
        "image": stored.image,
    }
    installed |= {"builds": stored.builds} if stored.builds else {}
    software[key := digest(installed)] = installed
    problems = [f"{job.stored.id} {job.message}" for job in result.failures] + result.missed
    return Measured(
        status=result.status,
        problem=next(iter(problems), None),
        values=result.values if estimate else [],
        total=result.total,
        jobs_at_once=sum(
            (j.stored.repeat, j.stored.host) == (first.repeat, first.host) for j in result.jobs
        ),
        wall_s=result.metrics["wall_time"].value if "wall_time" in result.metrics else None,
        better=(estimate.better if estimate else None) or "higher",
        weight=result.weight,
        workload={
            "arguments": in_a_fixed_order(stored.arguments),
            "sizes": dict(sorted(result.sizes.items())),
            "metric": result.headline,
            "units": estimate.units if estimate else "",
        },
        context={
            "code": {key: stored.code.get(key) for key in ("hash", "commit")},
            "settings": {
                key: stored.entry[key] for key in _COMPARED_SETTINGS if key in stored.entry
            },
            "tuned": stored.entry.get("tuned"),
        },
        software=key,
    )


def in_a_fixed_order(arguments: list[str]) -> list[str]:
    """Reordering the options of an entry does not make it another workload."""
    groups: list[list[str]] = [[]]
    for word in arguments:
        if word.startswith("--") and groups[-1][:1] != ["--"]:
            groups.append([])
        groups[-1].append(word)
    options = sorted(groups[1:], key=lambda group: (group[0] == "--", group[0].partition("=")[0]))
    return [word for group in [groups[0], *options] for word in group]


def load_snapshots(paths: Iterable[Path], cache: Path) -> list[Snapshot]:
    """`cache` is used only where its parent, the base, exists; it can always be deleted."""
    return [_load(path, cache) for path in paths]


def readable_snapshots(
    paths: Iterable[Path], cache: Path, warn: Callable[[str], None]
) -> list[Snapshot]:
    """For a series, which one unreadable run must not spoil."""
    found = []
    for path in paths:
        try:
            found.append(_load(path, cache))
        except (BenchError, OSError) as error:
            warn(f"Left out {path.name}: {error}")
    return [run for run in found if not run.is_reproduction]


def _load(path: Path, cache: Path) -> Snapshot:
    files = (entry for entry in os.scandir(path) if entry.name.endswith((".data", ".json")))
    versions = sorted((entry.name, (s := entry.stat()).st_size, s.st_mtime_ns) for entry in files)
    key = digest([_CACHE_FORMAT, VERSION, versions])
    file = cache / "summaries" / f"{digest(str(path))}.json"
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        cached = from_json(file.read_bytes())
        if cached.pop("key") == key:
            benchmarks = {name: Measured(**fields) for name, fields in cached["benchmarks"].items()}
            return Snapshot(**{**cached, "benchmarks": benchmarks})
    summary = summarize(path)
    snapshot = snapshot_of(summary)
    if cache.parent.is_dir() and summary.stored.state != "running":
        with suppress(OSError):
            replace_file(file, json.dumps({"key": key, **vars(snapshot)}, default=vars))
    return snapshot
