"""How long benchmarks will take, going by their latest runs."""

import statistics
from collections.abc import Sequence

from benchbase.analysis.snapshots import in_a_fixed_order, readable_snapshots
from benchbase.engine.stored_plan import stored_arguments
from benchbase.engine.workspace import Workspace
from benchbase.store.reader import list_runs
from benchbase.suite.model import Benchmark

_RECENT_RUNS = 30


def seconds_per_trial(
    workspace: Workspace, benchmarks: Sequence[Benchmark], hardware: str | None
) -> dict[str, float]:
    """By label, for those that have run with the same arguments. Without `hardware`, on the slowest."""
    base = workspace.base
    runs = readable_snapshots(list_runs(base.runs)[-_RECENT_RUNS:], base.cache, warn=lambda _: None)
    estimates = {}
    for benchmark in benchmarks:
        arguments = in_a_fixed_order(stored_arguments(workspace, benchmark))
        times = [
            measured.wall_s
            for run in runs
            if (measured := run.benchmarks.get(benchmark.name))
            and measured.status == "ok"
            and measured.wall_s
            if measured.workload["arguments"] == arguments and hardware in (None, run.hardware)
        ]
        if times:
            estimates[benchmark.label] = statistics.median(times) if hardware else max(times)
    return estimates
