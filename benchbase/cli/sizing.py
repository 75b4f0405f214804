"""`bench model` on memory: scaling files, and the largest batch that fits."""

import re
from argparse import Namespace

import numpy as np

from benchbase.cli.output import show
from benchbase.core.errors import BenchError, PhaseError
from benchbase.core.text import number
from benchbase.models import batch
from benchbase.suite.scaling import mebibytes, read_scaling
from benchbase.views.page import Page


def fit_scaling(arguments: Namespace) -> int:
    lines = {}
    for name, scaling in read_scaling(arguments.scaling).items():
        if len(seen := scaling.memory()) > 1:
            intercept, slope = batch.memory_line(seen)
            lines[name] = {
                "sizes": len(seen),
                "fixed_mib": intercept,
                "mib_per_sample": slope,
                "error": batch.error_at_largest(seen),
            }
    errors = [error for line in lines.values() if (error := line["error"]) is not None]
    if not errors:
        raise BenchError(f"Too few sizes: no benchmark of {arguments.scaling} has three.")
    median, tail = np.quantile(errors, [0.5, 0.9])
    rows = [
        [
            name,
            str(line["sizes"]),
            number(line["fixed_mib"]),
            number(line["mib_per_sample"]),
            "-" if line["error"] is None else f"{line['error']:.1%}",
        ]
        for name, line in lines.items()
    ]
    remark = (
        f"Error in each largest batch's memory, predicted from the rest: median {median:.1%}, "
        f"90th percentile {tail:.1%}"
    )
    page = Page(["benchmark", "sizes", "fixed, MiB", "a sample, MiB", "error"], rows, [remark])
    document = {"benchmarks": lines, "error": median, "error_p90": tail}
    show(
        arguments,
        lambda: [page],
        lambda: document,
        title="Memory by batch size",
    )
    return 0


def largest_batch(arguments: Namespace) -> int:
    from benchbase.cli.subject import open_benchmark
    from benchbase.engine.tuned import with_auto_batch
    from benchbase.experiments.bench import variant
    from benchbase.store.tuned import AUTO_BATCH, LARGEST_BATCH
    from benchbase.suite.words import AUTO_BATCH_CALL, render_argv
    from benchbase.tuning.judging import outcome_of
    from benchbase.tuning.remembering import remember

    try:
        capacity = mebibytes(arguments.capacity) if arguments.capacity else None
    except ValueError as error:
        raise BenchError(f"--capacity: {error}.") from None
    benchmark, opened = open_benchmark(arguments)
    if not (call := re.search(AUTO_BATCH_CALL, " ".join(render_argv(benchmark.argv)))):
        raise BenchError(
            f'{benchmark.name} does not use auto_batch. Write its batch size as "auto_batch(32)".'
        )
    scaling = read_scaling(arguments.scaling).get(benchmark.name) if arguments.scaling else None
    known = scaling.memory() if scaling else {}
    with opened as bench:
        gpus = [device.memory_bytes or 0 for device in bench.machine.devices]
        room = (capacity or min(gpus or [bench.machine.memory_bytes or 0]) / 2**20) * (
            1 - arguments.headroom
        )
        metric = "gpu_peak_memory" if gpus else "peak_memory"

        def peak_at(size: int) -> float | None:
            [result] = bench.measure(
                [variant(with_auto_batch(benchmark, size), f"b{size}")], f"batch {size}"
            )
            outcome = outcome_of(result, {}, {}, float("inf"))
            # The kernel kills a process that runs the host out of memory, and leaves no message.
            if outcome.status == "out-of-memory" or "SIGKILL" in (outcome.reason or ""):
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
            remember(bench, benchmark, scope, {"size": str(size)}, 1, lambda _: True)
    page = Page(
        ["batch", "peak memory, MiB"],
        [[str(n), number(seen[n])] for n in sorted(seen)],
        [
            f"{size} fits in {room:,.0f} MiB. On this hardware, "
            f"auto_batch now gives {benchmark.name} that size."
        ],
    )
    document = {
        "benchmark": benchmark.name,
        "batch_size": size,
        "room_mib": room,
        "memory_mib": seen,
    }
    show(
        arguments,
        lambda: [page],
        lambda: document,
        title="Largest batch",
    )
    return 0
