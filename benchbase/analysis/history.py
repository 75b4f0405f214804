"""Series of results over runs, and the changes in them."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime

from benchbase.analysis.alignment import aligned
from benchbase.analysis.differences import changed_values
from benchbase.analysis.peers import fallen_behind
from benchbase.analysis.snapshots import Measured, Snapshot
from benchbase.core.direction import is_a_gain, worst_of
from benchbase.core.errors import BenchError
from benchbase.core.hostlists import natural_order
from benchbase.core.records import Struct, replace
from benchbase.core.tables import CsvTable
from benchbase.core.verdicts import Verdict
from benchbase.metrics.units import direction_of, parse_unit
from benchbase.stats.changes import Changes, LevelChange, find_changes

_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y")
_AROUND_A_STEP = 5  # runs on each side


class LastingChange(Struct, frozen=True):
    index: int  # of the first run after it
    run: str
    ratio: float | None
    before: float
    after: float
    verdict: Verdict | None  # where the direction is known
    differences: list[str]


class Timeline(Struct, frozen=True):
    runs: list[str]
    values: list[float | None]
    changes: list[LastingChange]
    outliers: list[int]
    unconfirmed: list[int]
    units: str = ""
    benchmark: str = ""
    hardware: str = ""
    arguments: str = ""
    better: str | None = None  # where the direction is known
    gates: bool = True
    times: list[float] = []  # of the runs, if all have one
    failed: list[int] = []  # runs in which a job failed, which may have a value all the same
    metrics: "dict[str, Timeline]" = {}  # others that have a direction
    nodes: "dict[str, Timeline]" = {}  # with --each-node: the headline of each one's slowest GPU
    moved_nodes: list[str] = []  # that changed more than their peers did, the most first


def history_of_runs(runs: Sequence[Snapshot], min_effect: float) -> dict[str, Timeline]:
    """Return a series for each benchmark, hardware and workload. The latest has the plain name."""
    members: dict[str, list[Snapshot]] = defaultdict(list)
    benchmark_of: dict[str, str] = {}
    latest: dict[tuple[str, str, str], str] = {}
    never_passed: dict[str, list[Snapshot]] = {}  # with what it was last run with
    for run in aligned([run for run in runs if not run.request.is_a_second_look]):
        for name, measured in run.benchmarks.items():
            setting = (name, run.hardware, repr(measured.workload.arguments))
            if measured.values:
                latest[setting] = run.series_key(name)
                benchmark_of[latest[setting]] = name
            if setting in latest:  # a failed run is a gap in the series that it would have joined
                members[latest[setting]].append(run)
                never_passed.pop(name, None)
            elif measured.status.is_failure:
                never_passed.setdefault(name, []).append(run)
    members |= never_passed
    benchmark_of |= {name: name for name in never_passed}
    series = {}
    seen: Counter[str] = Counter()
    for key in sorted(members, key=lambda key: -members[key][-1].started):
        name = benchmark_of[key]
        seen[name] += 1
        label = name if seen[name] == 1 else f"{name} #{seen[name]}"
        series[label] = _series(name, members[key], min_effect)
    return dict(sorted(series.items()))


def _series(name: str, runs: list[Snapshot], min_effect: float) -> Timeline:
    results = [run.benchmarks[name] for run in runs]
    if results[0].values:
        headline = _of_metric(name, results[0].workload.metric, runs, min_effect, family=1)
    else:
        headline = _timeline(name, runs, [None] * len(runs), least_change=min_effect)
    others = dict.fromkeys(key for measured in results for key in measured.other_metrics)
    nodes = _of_nodes(name, runs, min_effect)
    return replace(
        headline,
        benchmark=name,
        failed=[index for index, measured in enumerate(results) if measured.status.is_failure],
        hardware=runs[0].hardware,
        arguments=_workload_in_words(results[0]),
        metrics={key: _of_metric(name, key, runs, min_effect, len(others)) for key in others},
        nodes=nodes,
        moved_nodes=_moved_nodes(nodes),
    )


def _workload_in_words(measured: Measured) -> str:
    words = list(measured.workload.arguments)
    words += [f"{key}={value}" for key, value in measured.workload.sizes.items()]
    if measured.jobs_at_once > 1:
        words.append(f"({measured.jobs_at_once} jobs at once)")
    return " ".join(words)


def _of_nodes(name: str, runs: list[Snapshot], min_effect: float) -> dict[str, Timeline]:
    """Return the headline of each node's slowest GPU, also from runs in which another node failed."""
    columns = []
    for index, run in enumerate(runs):
        measured = run.benchmarks[name]
        for column in measured.columns:
            is_the_headline = column.own_name == measured.workload.metric
            if run.request.each_node and is_the_headline and not column.is_of_pairs:
                columns.append((index, column))
    if not columns:
        return {}
    _, last = columns[-1]
    by_node: dict[str, list[float | None]] = defaultdict(lambda: [None] * len(runs))
    for index, column in columns:
        if column.units != last.units:
            continue
        for sample in column.samples:
            values = by_node[sample.node]
            levels = (level for level in (values[index], sample.level) if level is not None)
            values[index] = worst_of(levels, last.better)
    return {
        node: _timeline(
            name,
            runs,
            by_node[node],
            units=last.units,
            better=last.better,
            least_change=min_effect,
            family=len(by_node),
        )
        for node in sorted(by_node, key=natural_order)
    }


def _moved_nodes(nodes: dict[str, Timeline]) -> list[str]:
    """Hold each node that changed, or whose last runs stand out, to how its peers moved then."""
    moving_at = defaultdict(set)
    for node, series in nodes.items():
        for index in [change.index for change in series.changes] + series.unconfirmed:
            moving_at[index].add(node)
    sizes: dict[str, float] = {}
    for index, moving in moving_at.items():
        steps = {node: step for node, series in nodes.items() if (step := _step_at(series, index))}
        for power in (1, -1):  # a repair is worth showing too
            multiples = {node: [step**power] for node, step in steps.items()}
            for fall in fallen_behind(multiples, tests=len(steps), least_loss=0):
                if fall.place in moving:
                    sizes[fall.place] = max(sizes.get(fall.place, 0), 1 - fall.speed)
    return sorted(sizes, key=lambda node: -sizes[node])


def _step_at(series: Timeline, index: int) -> float | None:
    """Return the ratio of the runs from this one on to the runs just before it."""
    before = [value for value in series.values[:index] if value][-_AROUND_A_STEP:]
    end = index + 1 if index in series.unconfirmed else index + _AROUND_A_STEP
    after = [value for value in series.values[index:end] if value]
    if not before or not after or min(before + after) <= 0:
        return None
    return statistics.median(after) / statistics.median(before)


def _of_metric(
    name: str, key: str, runs: list[Snapshot], min_effect: float, family: int
) -> Timeline:
    """Return one metric's series. It is one of `family` that share the chance of a false change."""
    metrics = [run.benchmarks[name].metrics.get(key) for run in runs]
    last = next(metric for metric in reversed(metrics) if metric)
    values = [metric.value if metric and metric.units == last.units else None for metric in metrics]
    timeline = _timeline(
        name,
        runs,
        values,
        units=last.units,
        better=last.better,
        least_change=last.least_change(min_effect),
        family=family,
    )
    return replace(timeline, gates=last.gates)


def _timeline(
    name: str,
    runs: list[Snapshot],
    values: list[float | None],
    *,
    least_change: float,
    units: str = "",
    better: str | None = None,
    family: int = 1,
) -> Timeline:
    detected = find_changes(values, least_change, family)

    def differences_at(index: int) -> list[str]:
        previous = index - 1
        while values[previous] is None or previous in detected.outliers:
            previous -= 1
        return runs[index].differences_from(runs[previous], name)

    names = [run.name for run in runs]
    return Timeline(
        runs=names,
        values=values,
        changes=_lasting_changes(detected, names, better, differences_at),
        outliers=detected.outliers,
        unconfirmed=detected.unconfirmed,
        units=units,
        better=better,
        times=[run.started for run in runs],
    )


def _lasting_changes(
    detected: Changes,
    runs: list[str],
    better: str | None,
    differences_at: Callable[[int], list[str]],
) -> list[LastingChange]:
    return [
        LastingChange(
            index=change.index,
            run=runs[change.index],
            ratio=change.after / change.before if change.before else None,
            before=change.before,
            after=change.after,
            verdict=_verdict(change, better),
            differences=differences_at(change.index),
        )
        for change in detected.changes
    ]


def _verdict(change: LevelChange, better: str | None) -> Verdict | None:
    if better is None:
        return None
    return Verdict.BETTER if is_a_gain(change.after - change.before, better) else Verdict.WORSE


def _times(names: Sequence[str]) -> list[float]:
    """Return the times of runs named by their dates, if just one reading puts those in order."""
    readings = set()
    for spelling in _DATES:
        with suppress(ValueError):
            times = [_time(name, spelling) for name in names]
            if times == sorted(times):
                readings.add(tuple(times))
    return list(readings.pop()) if len(readings) == 1 else []


def _time(name: str, spelling: str) -> float:
    if spelling == _DATES[0] and name[4:5] == "-":  # which may go on with a time of day
        return datetime.fromisoformat(name.replace("Z", "+00:00")).timestamp()
    return datetime.strptime(name, spelling).timestamp()


def history_of_table(table: CsvTable, min_effect: float) -> tuple[dict[str, Timeline], list[str]]:
    """Return a series for each column of numbers, and the titles of the columns that hold text.

    The first column names the runs.
    """
    columns = range(1, len(table.header))
    numeric = [column for column in columns if table.is_numeric(column)]
    if not numeric:
        for column in columns:
            table.numbers(column)  # names the first cell that is not a number
        raise BenchError(
            f"{table.path} has no column of numbers after the first, which names the runs. "
            "Separate the columns with commas, semicolons or tabs."
        )
    names = table.texts(0)
    times = _times(names)
    notes = [column for column in columns if column not in numeric]

    def notes_in(row: int) -> dict[str, str]:
        return {table.header[column]: table.rows[row][column] for column in notes}

    def differences_at(row: int) -> list[str]:
        return changed_values(notes_in(row - 1), notes_in(row))

    series = {}
    for column in numeric:
        values = table.numbers(column)
        detected = find_changes(values, min_effect)
        units = table.stated_units(column)
        if not parse_unit(units).nature:  # as in `latency (p99)`
            units = ""
        better = direction_of(table.header[column], units) if units else None
        series[table.header[column]] = Timeline(
            runs=names,
            values=values,
            changes=_lasting_changes(detected, names, better, differences_at),
            outliers=detected.outliers,
            unconfirmed=detected.unconfirmed,
            units=units,
            better=better,
            times=times,
        )
    return series, [table.header[column] for column in notes]
