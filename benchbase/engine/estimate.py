"""How long benchmarks will take, going by their latest runs."""

import statistics
from collections.abc import Sequence

from benchbase.analysis.snapshots import in_a_fixed_order, ordinary_snapshots
from benchbase.core.verdicts import Status
from benchbase.engine.stored_plan import stored_arguments
from benchbase.engine.workspace import Candidate
from benchbase.store.reader import list_runs

_RECENT_RUNS = 30


def seconds_per_trial(candidates: Sequence[Candidate], hardware: str | None) -> dict[str, float]:
    """Return the time of a trial by label, for those that have run with the same arguments.

    Without `hardware`, that is the longest time on any hardware.
    """
    base = candidates[0].workspace.base
    runs = ordinary_snapshots(list_runs(base.runs)[-_RECENT_RUNS:], base.cache, warn=lambda _: None)
    estimates = {}
    for candidate in candidates:
        benchmark = candidate.benchmark
        arguments = in_a_fixed_order(stored_arguments(candidate))
        times = [
            measured.wall_s
            for run in runs
            if (measured := run.benchmarks.get(benchmark.name))
            and measured.status is Status.OK
            and measured.wall_s
            if measured.workload.arguments == arguments and hardware in (None, run.hardware)
        ]
        if times:
            estimates[benchmark.label] = statistics.median(times) if hardware else max(times)
    return estimates
