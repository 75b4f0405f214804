"""Fitting cost to size, from stored measurements or new ones."""

import math
from pathlib import Path

from benchbase.analysis.summary import summarize
from benchbase.api.reading import summaries
from benchbase.api.subject import open_benchmark
from benchbase.core.errors import BenchError, PhaseError
from benchbase.core.machine import Device
from benchbase.core.records import Struct
from benchbase.core.selection import Names
from benchbase.core.tables import read_table
from benchbase.core.verdicts import Status
from benchbase.models import data
from benchbase.models.calibrate import Results, calibrate
from benchbase.models.model import Model, build_model
from benchbase.models.predictions import Fitted, crossovers, predict
from benchbase.models.terms import names_in, parse_terms
from benchbase.store.base import Context
from benchbase.store.request import RunOptions


class ModelOptions(Struct, frozen=True):
    action: str
    subjects: list[str]
    run: str | None
    runs: Path | None
    csv: Path | None
    decimal: str | None
    target: str | None
    size: str | None
    terms: str | None
    kind: str | None
    by: list[str] | None
    at: dict[str, float] | None
    sizes: list[tuple[str, list[str]]] | None
    passes: int
    tolerance: float
    seed: int


def model(context: Context, options: RunOptions, modelling: ModelOptions) -> Fitted:
    """Fit models to stored or new measurements, and predict at a size if one is given."""
    if modelling.action == "predict" and not modelling.at:
        raise BenchError("Say where to predict, such as --at M=12,N=8.")
    failed = 0
    if modelling.action == "calibrate":
        rows, failed = _calibrate(context, options, modelling)
    else:
        rows = _stored_rows(context, options, modelling)
    models = _fit(context, modelling, rows)
    predictions, crossings = {}, []
    if modelling.at:
        predictions = {label: predict(fitted, modelling.at) for label, fitted in models.items()}
        crossings = list(crossovers(models, modelling.at))
    return Fitted(models, rows, predictions, crossings, failed, modelling.at or {})


def _stored_rows(context: Context, options: RunOptions, modelling: ModelOptions) -> data.Rows:
    if modelling.csv:
        return data.rows_of_table(read_table(modelling.csv, modelling.decimal), modelling.target)
    runs = summaries(context, modelling.subjects, [modelling.runs] if modelling.runs else [])
    batches = [path for run in runs for path in sorted(run.stored.path.glob("batches/*"))]
    results = data.results_of([*runs, *map(summarize, batches)])
    words = {result.name: [result.stored.entry.name_or(result.name)] for _, result in results}
    names = Names(words, "benchmark of these runs")
    unwanted = list(filter(names.matching, names.patterns(options.exclude or ())))
    kept = set(names.chosen(options.select or (), unwanted))
    return data.rows_of_results(
        [pair for pair in results if pair[1].name in kept], modelling.target
    )


def _fit(context: Context, modelling: ModelOptions, rows: data.Rows) -> dict[str, Model]:
    """Fit a model to each group of rows. A group that has none is a warning, unless all are."""
    groups, notes = data.split(rows, modelling.size, names_in(modelling.terms or ""), modelling.by)
    models, refusals = {}, {}
    for label, measurements in groups.items():
        terms = parse_terms(modelling.terms, measurements.names) if modelling.terms else None
        try:
            models[label] = build_model(measurements, modelling.kind, terms)
        except BenchError as error:
            refusals[label] = error
    if not models:
        raise BenchError(f"{rows.source}: {next(iter(refusals.values()))}")
    for note in [*notes, *(f"{label} has no model. {error}" for label, error in refusals.items())]:
        context.progress.warn(note)
    return models


def _calibrate(
    context: Context, options: RunOptions, modelling: ModelOptions
) -> tuple[data.Rows, int]:
    """Measure the benchmark at every size. Return the rows, and how many measurements failed."""

    grid = dict(modelling.sizes or ())
    if not 4 <= math.prod(len(set(values)) for values in grid.values()) <= 10_000:
        raise BenchError("Give from 4 to 10,000 sizes, such as --sizes size=256,512,1024,2048.")
    benchmark, opened = open_benchmark(context, options, modelling.subjects, modelling.run)

    def fit(results: Results) -> dict[str, Model]:
        try:
            return _fit(context, modelling, data.rows_of_results(results, modelling.target))
        except BenchError as error:
            raise PhaseError(str(error)) from None

    with opened as bench:
        machine = bench.machine
        kinds: dict[str, tuple[Device, ...]] = {
            device.name: (device,) for device in reversed(machine.devices)
        }
        if not kinds or "cpu" in (options.device or ()):
            kinds[machine.cpu] = ()
        results, is_stable = calibrate(
            bench,
            benchmark,
            grid,
            kinds,
            fit,
            most_passes=modelling.passes,
            tolerance=modelling.tolerance,
            seed=modelling.seed,
        )
    if failed := sum(result.status is not Status.OK for _, result in results):
        context.progress.warn(f"{failed} of {len(results)} measurements failed, and are left out.")
    if not is_stable:
        context.progress.warn(
            f"The fit had not settled by pass {modelling.passes}. Raise --passes."
        )
    context.progress.note(f"Use it again with: bench model predict {bench.path.name} --at ...")
    return data.rows_of_results(results, modelling.target), failed
