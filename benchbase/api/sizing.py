"""Memory against batch size: scaling files, and the largest batch that fits."""

import re
from pathlib import Path

import numpy as np

from benchbase.api.subject import open_benchmark
from benchbase.core.errors import BenchError, PhaseError
from benchbase.core.verdicts import Reason
from benchbase.engine.tuned import with_auto_batch
from benchbase.models import batch
from benchbase.store.base import Context
from benchbase.store.request import RunOptions
from benchbase.store.tuned import AUTO_BATCH, LARGEST_BATCH
from benchbase.suite.scaling import mebibytes, read_scaling
from benchbase.suite.words import AUTO_BATCH_CALL, render_argv
from benchbase.tuning.judging import outcome_of
from benchbase.tuning.remembering import remember
from benchbase.tuning.trials import TrialStatus


def fit_scaling(path: Path) -> batch.Lines:
    """Fit a line of memory against batch size to each benchmark of a scaling file."""
    memories = {name: scaling.memory() for name, scaling in read_scaling(path).items()}
    lines = {
        name: batch.Line(len(seen), *batch.memory_line(seen), batch.error_at_largest(seen))
        for name, seen in memories.items()
        if len(seen) > 1
    }
    if not (errors := [line.error for line in lines.values() if line.error is not None]):
        raise BenchError(f"Too few sizes: no benchmark of {path} has three.")
    return batch.Lines(lines, *np.quantile(errors, [0.5, 0.9]).tolist())


def largest_batch(
    context: Context,
    options: RunOptions,
    names: list[str],
    *,
    run_name: str | None,
    capacity: str | None,
    headroom: float,
    scaling_file: Path | None,
) -> batch.Largest:
    """Find and store the largest batch that fits. `capacity` is written like 80GiB."""
    try:
        capacity_mib = mebibytes(capacity) if capacity else None
    except ValueError as error:
        raise BenchError(f"--capacity: {error}.") from None
    benchmark, opened = open_benchmark(context, options, names, run_name)
    if not (call := re.search(AUTO_BATCH_CALL, " ".join(render_argv(benchmark.argv)))):
        raise BenchError(
            f'{benchmark.name} does not use auto_batch. Write its batch size as "auto_batch(32)".'
        )
    scaling = read_scaling(scaling_file).get(benchmark.name) if scaling_file else None
    known = scaling.memory() if scaling else {}
    with opened as bench:
        gpus = [device.memory_bytes or 0 for device in bench.machine.devices]
        memory_bytes = min(gpus) if gpus else bench.machine.memory_bytes or 0
        room_mib = (capacity_mib or memory_bytes / 2**20) * (1 - headroom)
        metric = "gpu_peak_memory" if gpus else "peak_memory"

        def peak_at(size: int) -> float | None:
            """Return the peak memory of a trial at this batch size, or None if it ran out."""
            [result] = bench.measure(
                [with_auto_batch(benchmark, size).as_variant(f"b{size}")], f"batch {size}"
            )
            outcome = outcome_of(result, {}, {}, float("inf"))
            # The kernel kills a process that runs the host out of memory, and leaves no message.
            was_killed = any(job.verdict.reason_code is Reason.KILLED for job in result.jobs)
            if outcome.status is TrialStatus.OUT_OF_MEMORY or was_killed:
                return None
            if outcome.value is None or metric not in result.metrics:
                raise PhaseError(
                    f"{benchmark.name} at batch {size} {outcome.reason or f'gave no {metric}'}."
                )
            return result.metrics[metric].value

        seen = dict(known)
        if len(known) < 2:  # a line needs two points
            default = int(call[1])
            for size in sorted({max(1, default // 4), max(2, default // 2), max(3, default)}):
                peak = peak_at(size)
                if peak is not None:
                    seen[size] = peak
        size = batch.confirmed_batch(seen, room_mib, peak_at)
        for scope in (AUTO_BATCH, LARGEST_BATCH):
            remember(bench, benchmark, scope, {"size": str(size)}, 1, replaces=lambda _: True)
    return batch.Largest(benchmark.name, size, room_mib, seen)
