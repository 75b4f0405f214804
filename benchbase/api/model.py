"""Fitting cost to size, from stored measurements or new ones."""

import math
from pathlib import Path

from benchbase.analysis.summary import summarize
from benchbase.api.reading import summaries
from benchbase.api.subject import open_benchmark
from benchbase.core.errors import BenchError, PhaseError
from benchbase.core.records import Struct
from benchbase.core.selection import Names
from benchbase.core.tables import read_table
from benchbase.core.verdicts import Status
from benchbase.engine.opening import Asked
from benchbase.models import data
from benchbase.models.calibrate import Results, calibrate
from benchbase.models.model import Model, build_model
from benchbase.models.predictions import Fitted, crossovers, predict
from benchbase.models.terms import names_in, parse_terms
from benchbase.store.base import Context


class ModelFlags(Struct, frozen=True):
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


def model(context: Context, asked: Asked, flags: ModelFlags) -> Fitted:
    if flags.action == "predict" and not flags.at:
        raise BenchError("Say where to predict, such as --at M=12,N=8.")
    if flags.action == "calibrate":
        rows, failed = _calibrate(context, asked, flags)
    else:
        rows, failed = _stored_rows(context, asked, flags), 0
    models, at = _fit(context, flags, rows), flags.at
    predictions = {label: predict(one, at) for label, one in models.items() if at}
    crossings = list(crossovers(models, at)) if at else []
    return Fitted(models, rows, predictions, crossings, failed, at or {})


def _stored_rows(context: Context, asked: Asked, flags: ModelFlags) -> data.Rows:
    if flags.csv:
        return data.rows_of_table(read_table(flags.csv, flags.decimal), flags.target)
    runs = summaries(context, flags.subjects, [flags.runs] if flags.runs else [])
    batches = [path for run in runs for path in sorted(run.stored.path.glob("batches/*"))]
    results = data.results_of([*runs, *map(summarize, batches)])
    words = {one.name: [one.stored.entry.name_or(one.name)] for _, one in results}
    names = Names(words, "benchmark of these runs")
    unwanted = list(filter(names.matching, names.patterns(asked.get("exclude", ()))))
    kept = set(names.chosen(asked.get("select", ()), unwanted))
    return data.rows_of_results([pair for pair in results if pair[1].name in kept], flags.target)


def _fit(context: Context, flags: ModelFlags, rows: data.Rows) -> dict[str, Model]:
    groups, notes = data.split(rows, flags.size, names_in(flags.terms or ""), flags.by)
    models, refusals = {}, {}
    for label, measurements in groups.items():
        terms = parse_terms(flags.terms, measurements.names) if flags.terms else None
        try:
            models[label] = build_model(measurements, flags.kind, terms)
        except BenchError as error:
            refusals[label] = error
    if not models:
        raise BenchError(f"{rows.source}: {next(iter(refusals.values()))}")
    for note in [*notes, *(f"{label} has no model. {error}" for label, error in refusals.items())]:
        context.progress.warn(note)
    return models


def _calibrate(context: Context, asked: Asked, flags: ModelFlags) -> tuple[data.Rows, int]:
    """The measurements, and how many failed."""

    grid = dict(flags.sizes or ())
    if not 4 <= math.prod(len(set(values)) for values in grid.values()) <= 10_000:
        raise BenchError("Give from 4 to 10,000 sizes, such as --sizes size=256,512,1024,2048.")
    benchmark, opened = open_benchmark(context, asked, flags.subjects, flags.run)

    def fit(results: Results) -> dict[str, Model]:
        try:
            return _fit(context, flags, data.rows_of_results(results, flags.target))
        except BenchError as error:
            raise PhaseError(str(error)) from None

    with opened as bench:
        machine = bench.machine
        devices = {device.name: (device,) for device in reversed(machine.devices)}
        kinds = {
            **devices,
            **({machine.cpu: ()} if not devices or "cpu" in asked.get("device", ()) else {}),
        }
        results, is_stable = calibrate(
            bench, benchmark, grid, kinds, fit, flags.passes, flags.tolerance, flags.seed
        )
    if failed := sum(result.status is not Status.OK for _, result in results):
        context.progress.warn(f"{failed} of {len(results)} measurements failed, and are left out.")
    if not is_stable:
        context.progress.warn(f"The fit had not settled by pass {flags.passes}. Raise --passes.")
    context.progress.note(f"Use it again with: bench model predict {bench.path.name} --at ...")
    return data.rows_of_results(results, flags.target), failed
