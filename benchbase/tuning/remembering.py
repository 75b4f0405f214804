"""What every kind of tuning shares: its effort, and the way into the store."""

import time
from collections.abc import Callable
from typing import Any

from benchbase.core.records import Struct, replace
from benchbase.engine.tuned import code_key, context_of
from benchbase.engine.workspace import Workspace
from benchbase.experiments.bench import Bench
from benchbase.store.tuned import LARGEST_BATCH, PARAMETERS, Tuned, TunedStore
from benchbase.suite.model import Benchmark
from benchbase.tuning.trials import TrialOutcome


class Effort(Struct, frozen=True):
    seed: int
    budget_s: float | None
    rounds: int
    min_effect: float
    elsewhere: list[TrialOutcome] | None = None  # None: those of this base


def on_bench(bench: Bench) -> Workspace:
    """Return the workspace with the trials' hardware, which under Slurm is not this machine's."""
    return replace(
        bench.workspace, hardware=replace(bench.workspace.hardware, machine=bench.machine)
    )


def remember(
    bench: Bench,
    benchmark: Benchmark,
    scope: str,
    settings: dict[str, Any],
    gain: float,
    *,
    replaces: Callable[[Tuned], bool],
) -> bool:
    """Offer settings to the store, and tell whether it took them.

    `replaces` says whether an entry that is there already may give way.
    """
    workspace = on_bench(bench)
    varied = settings if scope in (PARAMETERS, LARGEST_BATCH) else ()
    context = context_of(workspace, benchmark, varied)
    identity = (benchmark.name, scope, bench.machine.describe(), code_key(workspace, benchmark))
    entry = Tuned(*identity, context, settings, gain, bench.path.name, time.time())
    return TunedStore(workspace).offer(entry, replaces)
