"""What is left of an earlier run, and whether it is still the same experiment."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from benchbase.analysis.differences import changed_values
from benchbase.analysis.results import JobResult, Summary
from benchbase.core.errors import BenchError
from benchbase.core.machine import Machine
from benchbase.engine.stored_plan import describe_benchmark
from benchbase.engine.workspace import Workspace
from benchbase.store.request import Request
from benchbase.suite.model import Benchmark


def finished_trials(summary: Summary) -> tuple[set[tuple[str, int]], dict[str, list[float]]]:
    """The trials whose jobs all succeeded, and their values by benchmark."""
    trials: dict[tuple[str, int], list[JobResult]] = defaultdict(list)
    for name, benchmark in summary.benchmarks.items():
        for job in benchmark.jobs:
            trials[name, job.stored.repeat].append(job)
    finished = {key for key, jobs in trials.items() if all(job.status == "ok" for job in jobs)}
    values: dict[str, list[float]] = defaultdict(list)
    for key in finished:
        values[key[0]] += [job.value for job in trials[key] if job.value is not None]
    return finished, values


def refuse_changes(
    workspace: Workspace,
    benchmarks: Sequence[Benchmark],
    request: Request,
    manifest: dict[str, Any],
    partly_done: Collection[str],
    same_hardware: bool = True,
) -> None:
    stored, names = manifest["benchmarks"], [benchmark.name for benchmark in benchmarks]
    changes = [f"{name} is no longer selected" for name in stored if name not in names]
    for benchmark in benchmarks:
        if benchmark.name not in stored:
            changes.append(f"{benchmark.name} is new")
            continue
        now = workspace.secrets.hide(describe_benchmark(workspace, benchmark))
        del now["arguments"]  # follows from the entry
        then = {key: stored[benchmark.name].get(key) for key in now}
        changes += [
            f"{benchmark.name}: {change.removeprefix('entry.')}"
            for change in changed_values(then, now)
        ]
        code = workspace.code(benchmark)
        if code and benchmark.name in partly_done:
            old, new = stored[benchmark.name].get("code", {}).get("files"), code.source_digests()
            edited = (
                []
                if old is None
                else [name for name in old | new if old.get(name) != new.get(name)]
            )
            changes += [
                f"{benchmark.name}: {name} changed after its first jobs ran" for name in edited
            ]
    asked = ("repeat", "mode", "use_current_env")
    before = {key: manifest["request"].get(key) for key in asked}
    changes += changed_values(before, {key: getattr(request, key) for key in asked})
    if same_hardware:
        hardware = Machine.from_json(manifest["machine"]).describe()
        changes += changed_values(hardware, workspace.hardware.machine.describe(), path="hardware")
    if changes:
        listed = "".join(f"\n  {change}" for change in changes[:20])
        raise BenchError(
            f"Cannot resume {manifest['run']}: this has changed since it began.{listed}\n"
            "Put it back, or start a new run."
        )
