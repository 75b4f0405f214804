"""The page of one benchmark over time, and the small trends that lead to it."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from benchbase.analysis.history import Timeline
from benchbase.analysis.snapshots import Snapshot
from benchbase.analysis.standing import gravest_standing, standing_of, standings_of
from benchbase.core.text import counted
from benchbase.views.cells import Cell, Tone, amount, moment
from benchbase.views.document import (
    Answer,
    Block,
    Document,
    Figure,
    Fold,
    Notice,
    OnPage,
    Section,
    Table,
    first_rows,
)
from benchbase.views.history import (
    count_figure,
    event_lines,
    setting_of,
    standing_cell,
    trend_charts,
    when,
)
from benchbase.views.links import Links
from benchbase.views.pictures import Tile, TilePoint, Tiles, shown_range

RECENT_RUNS = 90
_RESULTS_OF_A_MEDIAN = 30
_MOST_UNFOLDED = 2


class Trend(NamedTuple):
    name: str
    series: Timeline
    standing: Cell


def gravest_cell(series: Timeline) -> Cell:
    part, standing = gravest_standing(series)
    return standing_cell(standing, part)


def trend_document(trend: Trend, notices: Sequence[Notice], links: Links) -> Document:
    name, series, standing = trend
    chart = OnPage(lambda: trend_charts(series, links))
    return Document(
        title=f"Trend of {name}",
        answer=Answer(standing.tone, f"{name}: {standing}", standing, starts_with_a_name=True),
        about=setting_of(series),
        figures=_figures(series),
        notices=notices,
        sections=[
            Section("", [chart, "Choose a point to open that run."]),
            Section("Changes, outliers and failures", event_lines(series, links)),
            Section("Other metrics, and nodes that changed", _other_series(name, series, links)),
            Section("Every run", [Fold("The newest first", first_rows(_runs(series, links)))]),
        ],
        when=series.times[-1],
        menu=links.menu(),
    )


def last_failure(name: str, run: Snapshot, links: Links) -> list[Notice]:
    """Return a notice with the reason and a link to the log, if the benchmark failed in this run."""
    measured = run.benchmarks[name]
    if not measured.status.is_failure:
        return []
    lines = [f"In {run.name}: {measured.problem}"] if measured.problem else []
    return [Notice(Tone.BAD, name, measured.status, lines, links=links.of_run(run.name, name))]


def _latest(series: Timeline) -> str:
    value = series.values[-1]
    return "no result" if value is None else amount(value, series.units)


def _figures(series: Timeline) -> list[Figure]:
    figures = [Figure(_latest(series), "in the last run")]
    earlier = [value for value in series.values[:-1] if value is not None][-_RESULTS_OF_A_MEDIAN:]
    if earlier:
        label = f"median of the {counted(len(earlier), 'result')} before"
        figures.append(Figure(amount(statistics.median(earlier), series.units), label))
    figures.append(count_figure(len(series.runs), "run"))
    return [*figures, count_figure(len(series.changes), "lasting change")]


def _other_series(name: str, series: Timeline, links: Links) -> list[Fold]:
    standings = standings_of({name: series})
    del standings[name]
    for metric, other in series.metrics.items():
        if other.gates:
            standings.setdefault(f"{name}: {metric}", standing_of(other))

    def fold(label: str, other: Timeline, is_open: bool) -> Fold:
        blocks: list[Block] = [
            OnPage(lambda: trend_charts(other, links)),
            *event_lines(other, links),
        ]
        return Fold(label, blocks, standing_cell(standings[label]), is_open=is_open)

    labels = sorted(standings, key=lambda label: standings[label].gravity)
    return [
        fold(label, standings[label].series, is_open=position < _MOST_UNFOLDED)
        for position, label in enumerate(labels)
    ]


def _runs(series: Timeline, links: Links) -> Table:
    remarks = dict.fromkeys(series.outliers, "an outlier") | dict.fromkeys(series.failed, "failed")
    rows = [
        [
            Cell(moment(series.times[index]), links.run(run)),
            amount(series.values[index], series.units),
            remarks.get(index, ""),
        ]
        for index, run in enumerate(series.runs)
    ]
    return Table(["run", "value", "remark"], rows[::-1])


def tiles_of(trends: Sequence[Trend], links: Links) -> Tiles:
    """The tiles share one list of runs, which keeps a page with many of them light."""
    started: dict[str, float] = {}
    for trend in trends:
        recent = zip(
            trend.series.runs[-RECENT_RUNS:], trend.series.times[-RECENT_RUNS:], strict=True
        )
        started.update(recent)
    positions = {run: position for position, run in enumerate(started)}
    runs = [
        (moment(time)[: len("2000-01-01 00:00")], links.run(run)) for run, time in started.items()
    ]
    return Tiles([_tile(trend, positions, links) for trend in trends], runs)


def _tile(trend: Trend, positions: dict[str, int], links: Links) -> Tile:
    series = trend.series
    recent = range(len(series.runs))[-RECENT_RUNS:]
    low, high = shown_range(
        [value for value in series.values[-RECENT_RUNS:] if value is not None] or [0]
    )
    began = series.times[recent[0]]
    span_s = series.times[-1] - began
    points, failures, line = [], [], ""
    follows_a_result = False
    for index in recent:
        x = round(100 * (series.times[index] - began) / span_s, 1) if span_s else 100
        run, value = positions[series.runs[index]], series.values[index]
        has_failed = index in series.failed
        if has_failed:
            failures.append(x)
        if value is None:
            points.append(TilePoint(x, 100.0, run, "failed" if has_failed else "no result"))
        else:
            height = (value - low) / (high - low)
            y = round(100 * (height if series.better == "lower" else 1 - height), 1)
            points.append(TilePoint(x, y, run, amount(value, series.units)))
            line += f"L{x:g} {y:g}" if follows_a_result else f"M{x:g} {y:g}h0"
        follows_a_result = value is not None
    return Tile(
        name=Cell(trend.name, links.trend(trend.name)),
        value=_latest(series),
        standing=trend.standing,
        line=line,
        failures=failures,
        points=points,
        dates=" to ".join(dict.fromkeys(when(series, index) for index in (recent[0], recent[-1]))),
    )
