"""What is left of an earlier run, and whether it is still the same experiment."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from benchbase.analysis.differences import changed_values
from benchbase.analysis.results import JobResult, Summary
from benchbase.core.errors import BenchError
from benchbase.core.machine import Machine
from benchbase.core.verdicts import Status
from benchbase.engine.stored_plan import record_of
from benchbase.engine.workspace import Candidate
from benchbase.store.manifest import BenchmarkRecord, Manifest
from benchbase.store.request import Request

_MAY_CHANGE = ("@scaling", "of_peak", "may_skip", "optional_indexes")


def finished_trials(summary: Summary) -> tuple[set[tuple[str, int]], dict[str, list[float]]]:
    """Return the trials whose jobs all succeeded, and their values by benchmark."""
    trials: dict[tuple[str, int], list[JobResult]] = defaultdict(list)
    for name, benchmark in summary.benchmarks.items():
        for job in benchmark.jobs:
            trials[name, job.stored.repeat].append(job)
    finished = {key for key, jobs in trials.items() if all(job.status is Status.OK for job in jobs)}
    values: dict[str, list[float]] = defaultdict(list)
    for name, repeat in finished:
        values[name] += [job.value for job in trials[name, repeat] if job.value is not None]
    return finished, values


def refuse_changes(
    candidates: Sequence[Candidate],
    request: Request,
    manifest: Manifest,
    partly_done: Collection[str] = (),
    machine: Machine | None = None,
) -> None:
    """Raise if the run would no longer measure what it began to measure.

    The code has to be the same only for the benchmarks that are `partly_done`, and the hardware
    only if `machine` is given.
    """
    names = [candidate.benchmark.name for candidate in candidates]
    changes = [f"{name} is no longer selected" for name in manifest.benchmarks if name not in names]
    for candidate in candidates:
        name = candidate.benchmark.name
        stored = manifest.benchmarks.get(name)
        if stored is None:
            changes.append(f"{name} is new")
            continue
        changes += [f"{name}: {change}" for change in _changed_settings(candidate, stored)]
        if name in partly_done:
            edited = _edited_files(candidate, stored)
            changes += [f"{name}: {file} changed after its first jobs ran" for file in edited]
    changes += changed_values(_options_of(manifest.request), _options_of(request))
    if machine:
        changes += changed_values(manifest.machine.describe(), machine.describe(), path="hardware")
    if changes:
        listed = "".join(f"\n  {change}" for change in changes[:20])
        raise BenchError(
            f"Cannot resume {manifest.run}: this has changed since it began.{listed}\n"
            "Put it back, or start a new run."
        )


def _changed_settings(candidate: Candidate, stored: BenchmarkRecord) -> list[str]:
    current = candidate.workspace.secrets.hide(record_of(candidate))
    ignored = dict.fromkeys(_MAY_CHANGE)
    changes = changed_values({**stored.entry, **ignored}, {**current.entry, **ignored})
    return changes + changed_values(_packages_of(stored), _packages_of(current))


def _packages_of(record: BenchmarkRecord) -> dict[str, object]:
    return {
        "requirements": record.requirements,
        "constraints": record.constraints,
        "pins": record.pins,
    }


def _options_of(request: Request) -> dict[str, object]:
    return {
        "repeat": request.repeat,
        "mode": request.mode,
        "use_current_env": request.use_current_env,
    }


def _edited_files(candidate: Candidate, stored: BenchmarkRecord) -> list[str]:
    code = candidate.workspace.code(candidate.benchmark)
    if not code or not stored.code:
        return []
    differing = stored.code.files.items() ^ code.source_digests().items()
    return sorted({file for file, _ in differing})
