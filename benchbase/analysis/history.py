"""Series of results over runs, and the changes in them."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from benchbase.analysis.alignment import aligned
from benchbase.analysis.differences import changed_circumstances, changed_values
from benchbase.analysis.peers import fallen_behind
from benchbase.analysis.snapshots import Snapshot
from benchbase.core.errors import BenchError
from benchbase.core.hostlists import natural_order
from benchbase.core.records import Struct, replace
from benchbase.core.tables import Table
from benchbase.core.verdicts import Verdict
from benchbase.metrics.units import direction_of, parse_unit
from benchbase.stats.changes import Shift, find_changes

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
    corrected: list[int] = []  # for what the first release did not measure
    metrics: "dict[str, Timeline]" = {}  # others that have a direction
    nodes: "dict[str, Timeline]" = {}  # with --each-node: the headline of each one's slowest GPU
    moved_nodes: list[str] = []  # that changed more than their peers did, the most first


def history_of_runs(runs: Sequence[Snapshot], min_effect: float) -> dict[str, Timeline]:
    """One series for each benchmark, hardware and workload. The latest has the plain name."""
    members: dict[str, list[Snapshot]] = defaultdict(list)
    benchmark_of: dict[str, str] = {}
    latest: dict[tuple[str, str, str], str] = {}
    never_passed: dict[str, list[Snapshot]] = {}  # with what it was last run with
    for run in aligned([run for run in runs if not run.request.is_a_second_look]):
        for name, measured in run.benchmarks.items():
            setting = (name, run.hardware, repr(measured.workload["arguments"]))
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
    first = runs[0].benchmarks[name]
    others = dict.fromkeys(key for run in runs for key in run.benchmarks[name].other_metrics)
    sizes = [f"{key}={value}" for key, value in first.workload["sizes"].items()]
    at_once = [f"({first.jobs_at_once} jobs at once)"] if first.jobs_at_once > 1 else []
    if first.values:
        headline = _of_metric(name, first.workload["metric"], runs, min_effect, 1)
    else:
        headline = _timeline(name, runs, [None] * len(runs), "", None, min_effect, 1)
    nodes = _of_nodes(name, runs, min_effect)
    return replace(
        headline,
        benchmark=name,
        failed=[at for at, run in enumerate(runs) if run.benchmarks[name].status.is_failure],
        hardware=runs[0].hardware,
        arguments=" ".join([*first.workload["arguments"], *sizes, *at_once]),
        metrics={key: _of_metric(name, key, runs, min_effect, len(others)) for key in others},
        nodes=nodes,
        moved_nodes=_moved_nodes(nodes),
    )


def _of_nodes(name: str, runs: list[Snapshot], min_effect: float) -> dict[str, Timeline]:
    """Also from runs in which another node failed."""
    found = [
        (at, column)
        for at, run in enumerate(runs)
        for column in run.benchmarks[name].columns
        if run.request.each_node
        and column.own_name == run.benchmarks[name].workload["metric"]
        and not column.is_of_pairs
    ]
    if not found:
        return {}
    last = found[-1][1]
    slowest = min if last.better == "higher" else max
    values: dict[str, list[float | None]] = defaultdict(lambda: [None] * len(runs))
    for at, column in found:
        for sample in column.samples if column.units == last.units else ():
            own = values[sample.node]
            own[at] = slowest(level for level in (own[at], sample.level) if level is not None)
    return {
        node: _timeline(name, runs, values[node], last.units, last.better, min_effect, len(values))
        for node in sorted(values, key=natural_order)
    }


def _moved_nodes(nodes: dict[str, Timeline]) -> list[str]:
    """Hold each node that changed, or whose last runs stand out, to how its peers moved then."""
    moving_at = defaultdict(set)
    for node, series in nodes.items():
        for index in (*(change.index for change in series.changes), *series.unconfirmed):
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
    """`family` series share one chance of a false change."""
    metrics = [run.benchmarks[name].metrics.get(key) for run in runs]
    last = next(metric for metric in reversed(metrics) if metric)
    values = [m.value if m and m.units == last.units else None for m in metrics]
    least = last.least_change(min_effect)
    return replace(
        _timeline(name, runs, values, last.units, last.better, least, family),
        gates=last.gates,
        corrected=[at for at, metric in enumerate(metrics) if metric and metric.correction != 1],
    )


def _timeline(
    name: str,
    runs: list[Snapshot],
    values: list[float | None],
    units: str,
    better: str | None,
    least_change: float,
    family: int,
) -> Timeline:
    found = find_changes(values, least_change, family)
    steps = []
    for change in found.changes:
        previous = next(
            i
            for i in reversed(range(change.index))
            if values[i] is not None and i not in found.outliers
        )
        around = (runs[i].circumstances(name) for i in (previous, change.index))
        steps.append(
            LastingChange(
                change.index,
                runs[change.index].name,
                change.after / change.before if change.before else None,
                change.before,
                change.after,
                _verdict(change, better),
                changed_circumstances(*around),
            )
        )
    return Timeline(
        [run.name for run in runs],
        values,
        steps,
        found.outliers,
        found.unconfirmed,
        units,
        better=better,
        times=[run.started for run in runs],
    )


def _verdict(change: Shift, better: str | None) -> Verdict | None:
    is_better = (change.after > change.before) == (better == "higher")
    return None if better is None else Verdict.BETTER if is_better else Verdict.WORSE


def _times(names: Sequence[str]) -> list[float]:
    """Of runs that are named by their dates, if just one way to read those puts them in order."""
    readings = set()
    for spelling in _DATES:
        with suppress(ValueError):
            times = [_time(name, spelling) for name in names]
            readings |= {tuple(times)} if times == sorted(times) else set()
    return list(readings.pop()) if len(readings) == 1 else []


def _time(name: str, spelling: str) -> float:
    if spelling == _DATES[0] and name[4:5] == "-":  # which may go on with a time of day
        return datetime.fromisoformat(name.replace("Z", "+00:00")).timestamp()
    return datetime.strptime(name, spelling).timestamp()


def history_of_table(table: Table, min_effect: float) -> tuple[dict[str, Timeline], list[str]]:
    """The first column names the runs. Also returns the columns left out for holding text."""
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
    series = {}
    for column in numeric:
        values = table.numbers(column)
        found, units = find_changes(values, min_effect), table.stated_units(column)
        units = units if parse_unit(units).nature else ""  # as in `latency (p99)`
        better = direction_of(table.header[column], units) if units else None
        steps = []
        for change in found.changes:
            rows = table.rows[change.index - 1 : change.index + 1]
            around = ({table.header[note]: row[note] for note in notes} for row in rows)
            ratio = change.after / change.before if change.before else None
            steps.append(
                LastingChange(
                    change.index,
                    names[change.index],
                    ratio,
                    change.before,
                    change.after,
                    _verdict(change, better),
                    changed_values(*around),
                )
            )
        series[table.header[column]] = Timeline(
            names,
            values,
            steps,
            found.outliers,
            found.unconfirmed,
            units,
            better=better,
            times=times,
        )
    return series, [table.header[column] for column in notes]
