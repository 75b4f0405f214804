"""Measurements to fit: from a table, from runs, or from milabench's scaling files."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from benchbase.analysis.results import BenchmarkResult, JobResult, Summary
from benchbase.core.errors import BenchError, suggest
from benchbase.core.expressions import Expression
from benchbase.core.records import Struct
from benchbase.core.tables import Table
from benchbase.core.text import counted
from benchbase.core.verdicts import Status
from benchbase.suite.sweep import as_shown

Array = Any
_GROUPING = ("benchmark", "device", "arch", "worker", "gpu", "kernel", "codelet", "hardware")
_NEVER_A_SIZE = re.compile(
    r"(run|trial|job|row|sample)?[ _]?(id|index)|run|trial|repeat|rep|seed|date|timestamp|column \d+"
)
_TIMES = ("step_time", "time", "seconds", "duration", "latency")


class Rows(Struct, frozen=True):
    """Columns of equal length. A number that is missing is NaN."""

    numbers: dict[str, Array]
    texts: dict[str, list[str]]
    target: str
    places: Sequence[object]  # where each row came from
    source: str
    units: str = ""
    unreadable: dict[str, BenchError] = {}  # raised if such a column is used
    subject: str = ""  # what the target is, in words


class Measurements(Struct, frozen=True):
    """Of one benchmark on one kind of device."""

    names: list[str]
    sizes: Array  # a row for each measurement, a column for each name
    values: Array
    others: dict[str, Array]  # what else was recorded
    expression: Expression | None = None  # the one size, where it is computed


def identifier(title: str) -> str:
    return re.sub(r"\W+", "_", title).strip("_") or title


def rows_of_table(table: Table, target: str | None) -> Rows:
    if target is None:
        raise BenchError(f"Name the column to predict with --target.{suggest('', table.header)}")
    wanted = table.find(target)
    numbers, texts, unreadable = {}, {}, {}
    for column, title in enumerate(table.header):
        if column != wanted and (not table.is_numeric(column) or title.lower() in _GROUPING):
            is_group = title.lower() in _GROUPING
            texts[identifier(title)] = table.labels(column) if is_group else table.texts(column)
            continue
        try:
            numbers[identifier(title)] = np.array(table.numbers(column), dtype=float)
        except BenchError as error:
            if column == wanted:
                raise
            unreadable[identifier(title)] = error
    places = [f"{table.path}:{line}" for line in table.lines]
    name, units = identifier(table.header[wanted]), table.stated_units(wanted)
    return Rows(
        numbers,
        texts,
        name,
        places,
        str(table.path),
        units,
        unreadable,
        table.header[wanted].removesuffix(f"({units})").strip(),
    )


def rows_of_results(results: Sequence[tuple[str, BenchmarkResult]], target: str | None) -> Rows:
    """Each good job is a row, and its options are the columns. Takes pairs of hardware and result."""
    records, places, units, metric = [], [], "", ""
    for hardware, result in results:
        settings = _options(result.stored.arguments) | result.stored.entry.env
        for job in (
            job for job in result.jobs if job.status is Status.OK and not job.tally.abandoned
        ):
            if found := _target(job, target):
                own = {identifier(name): as_shown(value) for name, value in settings.items()}
                name = result.stored.entry.name_or(result.name)
                records.append(
                    {
                        **job.tally.sizes,
                        **own,
                        "benchmark": name,
                        "device": hardware,
                        "cost": found[0],
                    }
                )
                places.append(job.stored.data)
                _, units, metric = found
    if not records:
        metrics = {name for _, result in results for name in result.metrics}
        raise BenchError(
            f"No good job has the metric '{target or 'value'}'.{suggest(target or '', metrics)}"
        )
    numbers, texts = {}, {}
    for name in dict.fromkeys(key for record in records for key in record):
        column = [record.get(name) for record in records]
        if all(value is None or type(value) in (int, float) for value in column):
            numbers[name] = np.array(column, dtype=float)
        else:
            texts[name] = list(map(str, column))
    names = set(texts.get("benchmark", ()))
    subject = f"{metric} of {names.pop()}" if len(names) == 1 else metric
    return Rows(numbers, texts, "cost", places, "these runs", units, subject=subject)


def results_of(summaries: Sequence[Summary]) -> list[tuple[str, BenchmarkResult]]:
    def hardware(summary: Summary, result: BenchmarkResult) -> str:
        devices, used = summary.stored.machine.devices, result.jobs[0].tally.config.get("devices")
        own = [device.name for device in devices if used is None or device.index in used]
        return (
            f"{len(own)} x {own[0]}".removeprefix("1 x ")
            if own
            else summary.stored.machine.cpu or "CPU"
        )

    return [
        (hardware(summary, result), result)
        for summary in summaries
        for result in summary.benchmarks.values()
    ]


def _options(words: list[str]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for word, following in zip(words, [*words[1:], "--"], strict=False):
        if word.startswith("-") and not word[1:2].isdigit():
            name, equals, value = word.partition("=")
            found[name] = value if equals else True if following.startswith("--") else following
    return found


def _target(job: JobResult, name: str | None) -> tuple[float, str, str] | None:
    """Its value, units and name. By default a time that the job gave, or else the inverse of its rate."""
    metrics, headline = job.values.metrics, job.values.value
    if not name and headline and headline.better == "higher":
        name = next((time for time in _TIMES if time in metrics), None)
        if name is None:
            inverse = f"1 / ({headline.units})", "time for a unit of work"
            return (1 / headline.value, *inverse) if headline.value > 0 else None
    name = job.values.headline if name in (None, "value") else name
    measure = metrics.get(name or "")
    return (measure.value, measure.units, name or "") if measure else None


def split(
    rows: Rows, size: str | None, in_terms: Sequence[str], by: Sequence[str] | None
) -> tuple[dict[str, Measurements], list[str]]:
    """The measurements of each group, and notes on what was left out."""
    known = [name for name in (*rows.numbers, *rows.unreadable) if name != rows.target]
    keys = (
        [_column(name, [*rows.texts, *known], rows) for name in by]
        if by
        else [n for n in rows.texts if n.lower() in _GROUPING]
    )
    known = [name for name in known if name not in keys]
    expression = None
    if size and not re.fullmatch(r"[\w\s,-]+", size):
        expression = Expression(size, known)
        names = sorted(expression.names)
    else:
        asked = size.split(",") if size else in_terms
        names = [_column(name, known, rows) for name in asked] or [
            n for n in known if not _NEVER_A_SIZE.fullmatch(n.lower())
        ]
    for name in set(names) & rows.unreadable.keys():
        raise rows.unreadable[name]
    labels = [
        rows.texts[key] if key in rows.texts else [f"{v:g}" for v in rows.numbers[key]]
        for key in keys
    ]
    labels = [column for column in labels if len(set(column)) > 1]
    members = defaultdict(list)
    for row, parts in enumerate(zip(*labels, strict=True) if labels else [()] * len(rows.places)):
        members[" on ".join(parts)].append(row)
    groups = {}
    notes: list[str] = []
    for label, chosen in members.items():
        is_named = bool(size or in_terms)
        own = [n for n in names if is_named or len(np.unique(rows.numbers[n][chosen])) > 1]
        own = own or [
            n for n in names if len(np.unique(rows.numbers[n][np.isfinite(rows.numbers[n])])) > 1
        ]
        groups[label] = _measurements(rows, np.array(chosen), own, expression, keys, notes)
    return groups, notes


def _column(name: str, known: list[str], rows: Rows) -> str:
    wanted = identifier(name)
    found = (
        [wanted]
        if wanted in known
        else [title for title in known if title.lower() == wanted.lower()]
    )
    if wanted in rows.texts and not found:
        raise BenchError(
            f"{rows.places[0]}: '{wanted}' holds text, such as '{rows.texts[wanted][0]}'. "
            "A size must be a number."
        )
    if len(found) != 1:
        raise BenchError(
            f"There is no size '{name.strip()}' in {rows.source}.{suggest(wanted, known)}"
        )
    return found[0]


def _measurements(
    rows: Rows,
    chosen: Array,
    names: list[str],
    expression: Expression | None,
    keys: list[str],
    notes: list[str],
) -> Measurements:
    if not names:
        raise BenchError(
            f"No size varies in {rows.source}. Measure several, as `bench model calibrate` does."
        )
    table = np.column_stack([rows.numbers[name][chosen] for name in (*names, rows.target)])
    whole = np.isfinite(table).all(axis=1)
    if not whole.all():
        row, column = np.argwhere(~np.isfinite(table))[0]
        notes.append(
            f"Left out {counted(int((~whole).sum()), 'row')} with no value for a size or the cost. "
            f"The first is {rows.places[chosen[row]]}, which has no {[*names, rows.target][column]}."
        )
    chosen, table = chosen[whole], table[whole]
    for row, column in np.argwhere(table <= 0)[:1]:
        raise BenchError(
            f"{rows.places[chosen[row]]}: "
            f"{[*names, rows.target][column]} is {table[row, column]:g}. Zero and negative "
            "values cannot be fitted by relative error: remove the row, or choose the sizes with --size."
        )
    sizes = table[:, :-1]
    others = {
        n: np.asarray(c)[chosen]
        for n, c in (rows.numbers | rows.texts).items()
        if n not in (rows.target, *keys)
    }
    if expression is None:
        return Measurements(
            names, sizes, table[:, -1], {n: c for n, c in others.items() if n not in names}
        )
    distinct, inverse = np.unique(sizes, axis=0, return_inverse=True)
    computed = np.array(
        [size_from(expression, dict(zip(names, row.tolist(), strict=True))) for row in distinct]
    )
    return Measurements(["size"], computed[inverse.ravel(), None], table[:, -1], others, expression)


def size_from(expression: Expression, values: dict[str, float]) -> float:
    size = expression(values)
    if not isinstance(size, int | float) or not 0 < size < math.inf:
        raise BenchError(f"'{expression.text}' is {size} at {values}. A size must be above zero.")
    return float(size)
