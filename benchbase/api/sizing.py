"""Memory against batch size: scaling files, and the largest batch that fits."""

import re
from pathlib import Path

import numpy as np

from benchbase.api.subject import open_benchmark
from benchbase.core.errors import BenchError, PhaseError
from benchbase.core.verdicts import Reason
from benchbase.engine.opening import Asked
from benchbase.engine.tuned import with_auto_batch
from benchbase.models import batch
from benchbase.store.base import Context
from benchbase.store.tuned import AUTO_BATCH, LARGEST_BATCH
from benchbase.suite.scaling import mebibytes, read_scaling
from benchbase.suite.words import AUTO_BATCH_CALL, render_argv
from benchbase.tuning.judging import outcome_of
from benchbase.tuning.remembering import remember
from benchbase.tuning.trials import TrialStatus


def fit_scaling(path: Path) -> batch.Lines:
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
    asked: Asked,
    names: list[str],
    run: str | None,
    stated: str | None,
    headroom: float,
    scaling_file: Path | None,
) -> batch.Largest:
    """`stated` is a capacity, such as 80GiB."""
    try:
        capacity = mebibytes(stated) if stated else None
    except ValueError as error:
        raise BenchError(f"--capacity: {error}.") from None
    benchmark, opened = open_benchmark(context, asked, names, run)
    if not (call := re.search(AUTO_BATCH_CALL, " ".join(render_argv(benchmark.argv)))):
        raise BenchError(
            f'{benchmark.name} does not use auto_batch. Write its batch size as "auto_batch(32)".'
        )
    scaling = read_scaling(scaling_file).get(benchmark.name) if scaling_file else None
    known = scaling.memory() if scaling else {}
    with opened as bench:
        gpus = [device.memory_bytes or 0 for device in bench.machine.devices]
        room = (capacity or min(gpus or [bench.machine.memory_bytes or 0]) / 2**20) * (1 - headroom)
        metric = "gpu_peak_memory" if gpus else "peak_memory"

        def peak_at(size: int) -> float | None:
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

        default = int(call[1])
        starts = (
            ()
            if len(known) > 1
            else sorted({max(1, default // 4), max(2, default // 2), max(3, default)})
        )
        seen = known | {size: peak for size in starts if (peak := peak_at(size)) is not None}
        size = batch.confirmed_batch(seen, room, peak_at)
        for scope in (AUTO_BATCH, LARGEST_BATCH):
            remember(bench, benchmark, scope, {"size": str(size)}, 1, replaces=lambda _: True)
    return batch.Largest(benchmark.name, size, room, seen)
