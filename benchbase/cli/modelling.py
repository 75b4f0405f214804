"""What `bench model` does, apart from its options."""

from argparse import Namespace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from benchbase.analysis.summary import summarize
from benchbase.cli.output import base_of, format_of, show
from benchbase.cli.sizing import fit_scaling, largest_batch
from benchbase.core.errors import BenchError, PhaseError
from benchbase.core.tables import read_table
from benchbase.models import data
from benchbase.models.model import Model, build_model
from benchbase.models.predictions import crossovers, predict
from benchbase.models.terms import names_in, parse_terms
from benchbase.store.reader import find_run, latest_run, runs_in
from benchbase.views.html import Section, as_html
from benchbase.views.image import save_image
from benchbase.views.models import model_charts, models_document, models_pages


def execute(arguments: Namespace) -> int:
    if Path(arguments.output or "").suffix.lower() in (".png", ".svg"):
        arguments.image, arguments.output = Path(arguments.output), None
    if arguments.image and arguments.image.suffix.lower() not in (".png", ".svg"):
        raise BenchError(f"--image writes .png or .svg, not {arguments.image}.")
    format_of(arguments)
    if arguments.action == "predict" and not arguments.at:
        raise BenchError("Say where to predict, such as --at M=12,N=8.")
    if arguments.action == "batch":
        return largest_batch(arguments)
    if arguments.scaling:
        return fit_scaling(arguments)
    is_live = arguments.action == "calibrate"
    rows, failed = _calibrate(arguments) if is_live else (_stored_rows(arguments), 0)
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
    return 1 if failed else 0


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


def _calibrate(arguments: Namespace) -> tuple[data.Rows, int]:
    """The measurements, and how many failed."""
    from benchbase.cli.subject import open_benchmark
    from benchbase.models.calibrate import Results, calibrate

    grid = dict(arguments.sizes or ())
    if not 4 <= np.prod([len(set(values)) for values in grid.values()], dtype=float) <= 10_000:
        raise BenchError("Give from 4 to 10,000 sizes, such as --sizes size=256,512,1024,2048.")
    benchmark, opened = open_benchmark(arguments)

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
        arguments.progress.warn(
            f"The fit had not settled by pass {arguments.passes}. Raise --passes."
        )
    arguments.progress.note(f"Use it again with: bench model predict {bench.path.name} --at ...")
    return data.rows_of_results(results, arguments.target), failed
