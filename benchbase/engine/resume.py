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
from benchbase.store.manifest import Manifest
from benchbase.store.request import Request

_MAY_CHANGE = ("@scaling", "of_peak", "may_skip", "optional_indexes")


def finished_trials(summary: Summary) -> tuple[set[tuple[str, int]], dict[str, list[float]]]:
    """The trials whose jobs all succeeded, and their values by benchmark."""
    trials: dict[tuple[str, int], list[JobResult]] = defaultdict(list)
    for name, benchmark in summary.benchmarks.items():
        for job in benchmark.jobs:
            trials[name, job.stored.repeat].append(job)
    finished = {key for key, jobs in trials.items() if all(job.status is Status.OK for job in jobs)}
    values: dict[str, list[float]] = defaultdict(list)
    for key in finished:
        values[key[0]] += [job.value for job in trials[key] if job.value is not None]
    return finished, values


def refuse_changes(
    candidates: Sequence[Candidate],
    request: Request,
    manifest: Manifest,
    partly_done: Collection[str] = (),
    machine: Machine | None = None,
) -> None:
    """The hardware has to be the same only where `machine` is given."""
    stored, names = manifest.benchmarks, [one.benchmark.name for one in candidates]
    changes = [f"{name} is no longer selected" for name in stored if name not in names]
    for name, one in zip(names, candidates, strict=True):
        if name not in stored:
            changes.append(f"{name} is new")
            continue
        records = stored[name], one.workspace.secrets.hide(record_of(one))
        inputs = (
            {key: getattr(r, key) for key in ("requirements", "constraints", "pins")}
            for r in records
        )
        entries = ({**record.entry, **dict.fromkeys(_MAY_CHANGE)} for record in records)
        found = changed_values(*entries) + changed_values(*inputs)
        changes += [f"{name}: {change}" for change in found]
        code, kept = one.workspace.code(one.benchmark), stored[name].code
        if code and kept and name in partly_done:
            edited = {file for file, _ in kept.files.items() ^ code.source_digests().items()}
            changes += [
                f"{name}: {file} changed after its first jobs ran" for file in sorted(edited)
            ]
    keys = ("repeat", "mode", "use_current_env")
    changes += changed_values(
        *({k: getattr(r, k) for k in keys} for r in (manifest.request, request))
    )
    if machine:
        changes += changed_values(manifest.machine.describe(), machine.describe(), path="hardware")
    if changes:
        listed = "".join(f"\n  {change}" for change in changes[:20])
        raise BenchError(
            f"Cannot resume {manifest.run}: this has changed since it began.{listed}\n"
            "Put it back, or start a new run."
        )
