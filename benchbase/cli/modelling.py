"""What `bench model` does, apart from its options."""

import re
from argparse import Namespace
from contextlib import AbstractContextManager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from benchbase.analysis.summary import summarize
from benchbase.cli.output import base_of, format_of, show
from benchbase.core.errors import BenchError, PhaseError
from benchbase.core.tables import read_table
from benchbase.core.text import number
from benchbase.models import batch, data
from benchbase.models.model import Model, build_model
from benchbase.models.predictions import crossovers, predict
from benchbase.models.terms import names_in, parse_terms
from benchbase.store.reader import find_run, latest_run, runs_in
from benchbase.suite.scaling import mebibytes, read_scaling
from benchbase.views.html import Section, as_html
from benchbase.views.image import save_image
from benchbase.views.models import model_charts, models_document, models_pages
from benchbase.views.page import Page

if TYPE_CHECKING:
    from benchbase.suite.model import Benchmark
    from benchbase.workflows.variants import Bench


def execute(arguments: Namespace) -> int:
    if Path(arguments.output or "").suffix.lower() in (".png", ".svg"):
        arguments.image, arguments.output = Path(arguments.output), None
    if arguments.image and arguments.image.suffix.lower() not in (".png", ".svg"):
        raise BenchError(f"--image writes .png or .svg, not {arguments.image}.")
    format_of(arguments)
    if arguments.action == "predict" and not arguments.at:
        raise BenchError("Say where to predict, such as --at M=12,N=8.")
    if arguments.action == "batch":
        return _largest_batch(arguments)
    if arguments.scaling:
        return _scaling(arguments)
    rows = _calibrate(arguments) if arguments.action == "calibrate" else _stored_rows(arguments)
    models = _fit(arguments, rows)
    predictions = {
        label: predict(model, arguments.at) for label, model in models.items() if arguments.at
    }
    crossings = list(crossovers(models, arguments.at)) if arguments.at else []
    document = models_document(models, rows.units, predictions, crossings)
    charts = model_charts(models, f"{rows.target}, {rows.units}" if rows.units else rows.target)
    pages = models_pages(document)
    show(
        arguments,
        lambda: pages,
        lambda: document,
        html=lambda: as_html("Performance model", [Section("", pages, charts)]),
    )
    if arguments.image:
        save_image(charts, arguments.image)
        arguments.progress.note(f"Wrote {arguments.image}")
    return 0


def _stored_rows(arguments: Namespace) -> data.Rows:
    if arguments.csv:
        return data.rows_of_table(read_table(arguments.csv, arguments.decimal), arguments.target)
    runs = base_of(arguments).runs
    paths = [find_run(runs, name) for name in arguments.subjects] + (
        runs_in(arguments.runs) if arguments.runs else []
    )
    paths = paths or [latest_run(runs)]
    paths += [
        nested for path in paths for nested in sorted(path.glob("batches/*"))
    ]  # trials on Slurm
    results = data.results_of([summarize(path) for path in paths])

    def is_among(name: str, patterns: list[str]) -> bool:
        return any(fnmatchcase(name.partition("@")[0], pattern) for pattern in patterns)

    kept = [
        p
        for p in results
        if is_among(p[1].name, arguments.select or ["*"])
        and not is_among(p[1].name, arguments.exclude or [])
    ]
    return data.rows_of_results(kept, arguments.target)


def _fit(arguments: Namespace, rows: data.Rows) -> dict[str, Model]:
    groups, notes = data.split(rows, arguments.size, names_in(arguments.terms or ""), arguments.by)
    models, refusals = {}, {}
    for label, measurements in groups.items():
        terms = parse_terms(arguments.terms, measurements.names) if arguments.terms else None
        try:
            models[label] = build_model(measurements, arguments.kind, terms)
        except BenchError as error:
            refusals[label] = error
    if not models:
        raise BenchError(f"{rows.source}: {next(iter(refusals.values()))}")
    for note in [*notes, *(f"{label} has no model. {error}" for label, error in refusals.items())]:
        arguments.progress.warn(note)
    return models


def _open(arguments: Namespace) -> "tuple[Benchmark, AbstractContextManager[Bench]]":
    from benchbase.cli.context import request_of
    from benchbase.cli.tuning import the_benchmark
    from benchbase.store.writer import new_run_path, refuse_existing
    from benchbase.workflows.variants import open_bench

    if len(arguments.subjects) > 1:
        raise BenchError("Name one benchmark.")
    arguments.benchmark = next(iter(arguments.subjects), None)
    workspace, benchmark, request = the_benchmark(arguments, request_of(arguments))
    refuse_existing(path := new_run_path(workspace.base.runs, arguments.run))
    return benchmark, open_bench(workspace, path, request)


def _calibrate(arguments: Namespace) -> data.Rows:
    from benchbase.models.calibrate import Results, calibrate

    grid = dict(arguments.sizes or ())
    if not 4 <= np.prod([len(set(values)) for values in grid.values()], dtype=float) <= 10_000:
        raise BenchError("Give from 4 to 10,000 sizes, such as --sizes size=256,512,1024,2048.")
    benchmark, opened = _open(arguments)

    def fit(results: Results) -> dict[str, Model]:
        try:
            return _fit(arguments, data.rows_of_results(results, arguments.target))
        except BenchError as error:
            raise PhaseError(str(error)) from None

    with opened as bench:
        machine = bench.machine
        devices = {device.name: (device,) for device in reversed(machine.devices)}
        kinds = {
            **devices,
            **({machine.cpu: ()} if not devices or "cpu" in (arguments.device or ()) else {}),
        }
        results, is_stable = calibrate(
            bench,
            benchmark,
            grid,
            kinds,
            fit,
            arguments.passes,
            arguments.tolerance,
            arguments.seed,
        )
    if failed := sum(result.status != "ok" for _, result in results):
        arguments.progress.warn(
            f"{failed} of {len(results)} measurements failed, and are left out."
        )
    if not is_stable:
        arguments.progress.warn(f"The fit was still moving after {arguments.passes} passes.")
    arguments.progress.note(f"Use it again with: bench model predict {bench.path.name} --at ...")
    return data.rows_of_results(results, arguments.target)


def _scaling(arguments: Namespace) -> int:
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
        html=lambda: as_html("Memory by batch size", [Section("", [page])]),
    )
    return 0


def _largest_batch(arguments: Namespace) -> int:
    from benchbase.dispatch.tuned import with_auto_batch
    from benchbase.store.tuned import AUTO_BATCH, LARGEST_BATCH
    from benchbase.suite.words import AUTO_BATCH_CALL, render_argv
    from benchbase.tuning.judging import outcome_of
    from benchbase.tuning.remembering import remember
    from benchbase.workflows.variants import variant

    try:
        capacity = mebibytes(arguments.capacity) if arguments.capacity else None
    except ValueError as error:
        raise BenchError(f"--capacity: {error}.") from None
    benchmark, opened = _open(arguments)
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
            remember(bench, benchmark, scope, {"size": str(size)}, size, always=True)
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
        html=lambda: as_html("Largest batch", [Section("", [page])]),
    )
    return 0
