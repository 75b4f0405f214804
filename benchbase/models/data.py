"""Measurements to fit: from a table, from runs, or from milabench's scaling files."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from benchbase.analysis.results import BenchmarkResult, JobResult, Summary
from benchbase.core.errors import BenchError, suggest
from benchbase.core.expressions import Expression
from benchbase.core.records import Struct
from benchbase.core.tables import CsvTable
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
    """The sizes and costs of one benchmark on one kind of device."""

    names: list[str]
    sizes: Array  # a row for each measurement, a column for each name
    values: Array
    others: dict[str, Array]  # what else was recorded
    expression: Expression | None = None  # the one size, where it is computed


class _Cost(NamedTuple):
    value: float
    units: str
    metric: str


def identifier(title: str) -> str:
    return re.sub(r"\W+", "_", title).strip("_") or title


def rows_of_table(table: CsvTable, target: str | None) -> Rows:
    if target is None:
        raise BenchError(f"Name the column to predict with --target.{suggest('', table.header)}")
    wanted = table.find(target)
    numbers, texts, unreadable = {}, {}, {}
    for column, title in enumerate(table.header):
        is_group = title.lower() in _GROUPING
        if column != wanted and (not table.is_numeric(column) or is_group):
            texts[identifier(title)] = table.labels(column) if is_group else table.texts(column)
            continue
        try:
            numbers[identifier(title)] = np.array(table.numbers(column), dtype=float)
        except BenchError as error:
            if column == wanted:
                raise
            unreadable[identifier(title)] = error
    units = table.stated_units(wanted)
    return Rows(
        numbers,
        texts,
        target=identifier(table.header[wanted]),
        places=[f"{table.path}:{line}" for line in table.lines],
        source=str(table.path),
        units=units,
        unreadable=unreadable,
        subject=table.header[wanted].removesuffix(f"({units})").strip(),
    )


def rows_of_results(results: Sequence[tuple[str, BenchmarkResult]], target: str | None) -> Rows:
    """Return a row for each good job, with its options as columns.

    `results` has pairs of a name for the hardware and a result.
    """
    records = []
    places = []
    units = metric = ""
    for hardware, result in results:
        settings = _options(result.stored.arguments) | result.stored.entry.env
        options = {identifier(name): as_shown(value) for name, value in settings.items()}
        labels = {"benchmark": result.stored.entry.name_or(result.name), "device": hardware}
        for job in result.jobs:
            if job.status is not Status.OK or job.tally.abandoned:
                continue
            if cost := _target(job, target):
                records.append({**job.tally.sizes, **options, **labels, "cost": cost.value})
                places.append(job.stored.data)
                units, metric = cost.units, cost.metric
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
    """Return each result of these runs, with a name for the hardware that it ran on."""

    def hardware(summary: Summary, result: BenchmarkResult) -> str:
        machine = summary.stored.machine
        used = result.jobs[0].tally.config.get("devices")
        names = [device.name for device in machine.devices if used is None or device.index in used]
        if not names:
            return machine.cpu or "CPU"
        return names[0] if len(names) == 1 else f"{len(names)} x {names[0]}"

    return [
        (hardware(summary, result), result)
        for summary in summaries
        for result in summary.benchmarks.values()
    ]


def _options(words: list[str]) -> dict[str, Any]:
    """Return the options among a job's words. One without a value is True."""
    options: dict[str, Any] = {}
    for word, following in zip(words, [*words[1:], "--"], strict=False):
        if not word.startswith("-") or word[1:2].isdigit():
            continue
        name, equals, value = word.partition("=")
        if equals:
            options[name] = value
        else:
            options[name] = True if following.startswith("--") else following
    return options


def _target(job: JobResult, name: str | None) -> _Cost | None:
    """Return a job's cost: by default a time that it gave, or else the inverse of its rate."""
    metrics = job.values.metrics
    headline = job.values.value
    if not name and headline and headline.better == "higher":
        name = next((time for time in _TIMES if time in metrics), None)
        if name is None:
            if headline.value > 0:
                return _Cost(
                    1 / headline.value, f"1 / ({headline.units})", "time for a unit of work"
                )
            return None
    name = job.values.headline if name in (None, "value") else name
    measure = metrics.get(name or "")
    return _Cost(measure.value, measure.units, name or "") if measure else None


def split(
    rows: Rows, size: str | None, in_terms: Sequence[str], by: Sequence[str] | None
) -> tuple[dict[str, Measurements], list[str]]:
    """Return the measurements of each group, and notes on what was left out."""
    known = [name for name in (*rows.numbers, *rows.unreadable) if name != rows.target]
    if by:
        keys = [_column(name, [*rows.texts, *known], rows) for name in by]
    else:
        keys = [name for name in rows.texts if name.lower() in _GROUPING]
    known = [name for name in known if name not in keys]
    names, expression = _size_columns(rows, known, size, in_terms)
    groups = {}
    notes: list[str] = []
    for label, chosen in _rows_by_group(rows, keys).items():
        sizes = names if size or in_terms else _varying(rows, names, chosen)
        groups[label] = _measurements(
            rows, np.array(chosen), sizes, expression, keys=keys, notes=notes
        )
    return groups, notes


def _size_columns(
    rows: Rows, known: list[str], size: str | None, in_terms: Sequence[str]
) -> tuple[list[str], Expression | None]:
    """Return the columns that may be sizes, and the expression if --size is one."""
    expression = None
    if size and not re.fullmatch(r"[\w\s,-]+", size):
        expression = Expression(size, known)
        names = sorted(expression.names)
    elif asked := size.split(",") if size else in_terms:
        names = [_column(name, known, rows) for name in asked]
    else:
        names = [name for name in known if not _NEVER_A_SIZE.fullmatch(name.lower())]
    for name in names:
        if name in rows.unreadable:
            raise rows.unreadable[name]
    return names, expression


def _rows_by_group(rows: Rows, keys: list[str]) -> dict[str, list[int]]:
    """Return the rows of each group, which is named after those of the keys that vary."""
    columns = [
        rows.texts[key] if key in rows.texts else [f"{number:g}" for number in rows.numbers[key]]
        for key in keys
    ]
    varying = [column for column in columns if len(set(column)) > 1]
    members = defaultdict(list)
    for row in range(len(rows.places)):
        members[" on ".join([column[row] for column in varying])].append(row)
    return members


def _varying(rows: Rows, names: list[str], chosen: list[int]) -> list[str]:
    """Return the columns that vary among the chosen rows, or else among all rows."""
    columns = {name: rows.numbers[name] for name in names}
    if in_group := [name for name in names if len(np.unique(columns[name][chosen])) > 1]:
        return in_group
    return [
        name for name, column in columns.items() if len(np.unique(column[np.isfinite(column)])) > 1
    ]


def _column(name: str, known: list[str], rows: Rows) -> str:
    """Return the known column that a name means, in whatever case it is written."""
    wanted = identifier(name)
    if wanted in known:
        return wanted
    matches = [title for title in known if title.lower() == wanted.lower()]
    if wanted in rows.texts and not matches:
        raise BenchError(
            f"{rows.places[0]}: '{wanted}' holds text, such as '{rows.texts[wanted][0]}'. "
            "A size must be a number."
        )
    if len(matches) != 1:
        raise BenchError(
            f"There is no size '{name.strip()}' in {rows.source}.{suggest(wanted, known)}"
        )
    return matches[0]


def _measurements(
    rows: Rows,
    chosen: Array,
    names: list[str],
    expression: Expression | None,
    *,
    keys: list[str],
    notes: list[str],
) -> Measurements:
    """Return the chosen rows as measurements, and add to `notes` if any was left out."""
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
    if (table <= 0).any():
        row, column = np.argwhere(table <= 0)[0]
        raise BenchError(
            f"{rows.places[chosen[row]]}: "
            f"{[*names, rows.target][column]} is {table[row, column]:g}. Zero and negative "
            "values cannot be fitted by relative error: remove the row, or choose the sizes with --size."
        )
    sizes = table[:, :-1]
    others = {
        name: np.asarray(values)[chosen]
        for name, values in (rows.numbers | rows.texts).items()
        if name not in (rows.target, *keys)
    }
    if expression is None:
        others = {name: values for name, values in others.items() if name not in names}
        return Measurements(names, sizes, table[:, -1], others)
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
