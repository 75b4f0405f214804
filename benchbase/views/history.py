"""Series of results over time, with their lasting changes."""

import itertools
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

from benchbase.analysis.history import Timeline
from benchbase.analysis.standing import (
    FEWEST_RUNS,
    MOST_MOVED_NODES,
    Course,
    Standing,
    standings_of,
    still_running,
)
from benchbase.core.hostlists import fold
from benchbase.core.text import counted, listed, number, shorten
from benchbase.views.cells import Cell, Tone, date_of, number_cell, readable_units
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
)
from benchbase.views.links import NO_LINKS, Links, slug
from benchbase.views.percentages import change_in_words, with_arrow
from benchbase.views.pictures import BLUE, GREY, ORANGE, RED, Chart, Charts, Style, Trace

_MOST_DIFFERENCES = 12
_MOST_UNFOLDED = 6


def history_document(all_series: Mapping[str, Timeline]) -> Document:
    standings = standings_of(all_series)
    notices = _notices(all_series, standings)
    remarks: list[Block] = [notice for notice in notices if not _is_grave(notice.tone)]
    if short := sum(len(series.values) < FEWEST_RUNS for series in all_series.values()):
        remarks.append(
            f"A change shows only after {FEWEST_RUNS} runs; {short} of the series have fewer."
        )
    return Document(
        title="History",
        answer=_answer(all_series),
        figures=_figures([standing.series for standing in standings.values()]),
        notices=[notice for notice in notices if _is_grave(notice.tone)],
        sections=[
            Section("Every series, worst first", [_table(standings)]),
            Section("Other changes and outliers", remarks),
            over_time_section(standings, NO_LINKS),
        ],
    )


def when(series: Timeline, index: int) -> str:
    """Return a run's date, or else its name."""
    return date_of(series.times[index]) if series.times else f"run {series.runs[index]}"


def tone_of_standing(standing: Standing) -> Tone:
    if standing.is_bad:
        return Tone.BAD
    if standing.is_doubtful:
        return Tone.WARN
    has_improved = standing.course is Course.CHANGED and standing.gain > 0
    return Tone.GOOD if has_improved and standing.series.better else Tone.PLAIN


def _is_grave(tone: Tone) -> bool:
    return tone in (Tone.BAD, Tone.WARN)


def standing_in_words(standing: Standing) -> str:
    series = standing.series
    match standing.course:
        case Course.FAILING:
            return f"failed in its last {f'{standing.runs} runs' if standing.runs > 1 else 'run'}"
        case Course.NO_RESULT:
            return "no result in the last run"
        case Course.TOO_SHORT:
            return f"{counted(standing.runs, 'result')}, too few to tell a change"
        case Course.STEADY:
            return f"no lasting change in {counted(standing.runs, 'result')}"
        case Course.UNCONFIRMED:
            size = change_in_words(standing.ratio or 0, series.better)
            return f"{size} in the last run, too recent to tell"
        case Course.CHANGED:
            last = series.changes[-1]
            size = last.verdict or "changed"
            if standing.ratio is not None:
                size = change_in_words(standing.ratio, series.better)
            words = f"{size} since {when(series, last.index)}"
            if standing.ratio_to_first is not None:
                overall = change_in_words(standing.ratio_to_first, series.better)
                words += f", and {overall} than at first"
            return words if series.gates else f"{words}, which fails no gate"


def standing_cell(standing: Standing, part: str | None = None) -> Cell:
    """`part` names the node or metric that the standing is of, if that is not the headline."""
    words = standing_in_words(standing) + (f" ({part})" if part else "")
    tone = tone_of_standing(standing)
    if standing.ratio is not None and standing.series.better:
        return with_arrow(words, standing.gain, tone)
    return Cell(words, tone=tone, is_verdict=True)


def _answer(all_series: Mapping[str, Timeline]) -> Answer:
    """It leads with what gates: a failure, and then the largest lasting loss."""
    standings = standings_of(still_running(all_series) or all_series)
    failing = [name for name in standings if standings[name].course is Course.FAILING]
    moved = [name for name in standings if standings[name].has_moved]
    clauses = [f"{listed(failing)} failed in the last run"] if failing else []
    if moved:
        standing = standings[moved[0]]
        verb = "has" if standing.course is Course.NO_RESULT else "is"
        clauses.append(f"{moved[0]} {verb} {standing_in_words(standing)}")
    if len(moved) > 1:
        clauses.append(f"{len(moved) - 1:,} more series moved too")
    if clauses:
        tone = tone_of_standing(standings[(failing + moved)[0]])
        return Answer(tone, "; ".join(clauses), clauses[0], starts_with_a_name=True)
    if all(len(standing.series.values) < FEWEST_RUNS for standing in standings.values()):
        text = f"A lasting change shows only after {FEWEST_RUNS} runs, and no series has them"
        return Answer(Tone.PLAIN, text, "Too few runs")
    text = f"No lasting change in {len(standings):,} series"
    return Answer(Tone.GOOD, text, text)


def count_figure(count: int, noun: str) -> Figure:
    return Figure(f"{count:,}", noun if count == 1 else f"{noun}s")


def _figures(shown: Sequence[Timeline]) -> list[Figure]:
    return [
        Figure(f"{len(shown):,}", "series"),
        Figure(f"{max((len(series.runs) for series in shown), default=0):,}", "runs at most"),
        count_figure(sum(len(series.changes) for series in shown), "lasting change"),
        count_figure(sum(len(series.outliers) for series in shown), "outlier"),
    ]


def _table(standings: Mapping[str, Standing]) -> Table:
    rows = []
    for name, standing in standings.items():
        series = standing.series
        factor, units = readable_units(series.values[-1], series.units)
        latest = number_cell(series.values[-1], factor)
        if series.values[-1] is None:
            word = "failed" if standing.course is Course.FAILING else "no result"
            latest = Cell(word, tone=tone_of_standing(standing), is_verdict=True)
        results = len(series.values) - series.values.count(None)
        counts = [str(results), str(len(series.changes)), str(len(series.outliers))]
        rows.append([Cell(name, f"#s-{slug(name)}"), latest, units, *counts])
    return Table(["series", "latest", "units", "runs", "changes", "outliers"], rows)


def _notices(all_series: Mapping[str, Timeline], standings: Mapping[str, Standing]) -> list[Notice]:
    series_of_benchmark = Counter(series.benchmark for series in all_series.values())
    notices = []
    for name, standing in standings.items():
        series = standing.series
        lines = event_lines(series, NO_LINKS)
        if series_of_benchmark[series.benchmark] > 1 and series.hardware:
            lines.insert(0, f"on {series.hardware}; {series.arguments or 'no arguments'}")
        if lines:
            cell = standing_cell(standing)
            notices.append(Notice(cell.tone, Cell(name, f"#s-{slug(name)}"), cell, details=lines))
    return notices


def event_lines(series: Timeline, links: Links) -> list[str]:
    """Tell a series' lasting changes with what changed then, its outliers and its failures."""

    def runs_at(indexes: Sequence[int]) -> str:
        names = [
            f"run {index}"
            if series.runs[index] == str(index)
            else f"{series.runs[index]} (index {index})"
            for index in indexes
        ]
        return shorten(", ".join(names), 400)

    lines: list[str] = []
    for change in series.changes:
        has_size = change.ratio is not None and change.before > 0
        size = f"{(change.ratio or 0) - 1:+.1%}" if has_size else "changed"
        line = f"{size} at {runs_at([change.index])}: "
        line += f"{number(change.before)} -> {number(change.after)}"
        if change.verdict:
            line += f", {change.verdict}"
        lines.append(Cell(line, links.comparison(change.run)))
        lines += [f"  {difference}" for difference in change.differences[:_MOST_DIFFERENCES]]
        if len(change.differences) > _MOST_DIFFERENCES:
            lines.append(f"  and {len(change.differences) - _MOST_DIFFERENCES} more")
    if other_nodes := series.moved_nodes[MOST_MOVED_NODES:]:
        lines.append(f"also changed: {shorten(fold(other_nodes), 400)}")
    if settled := [index for index in series.outliers if index not in series.unconfirmed]:
        lines.append(f"outliers: {runs_at(settled)}")
    if series.failed:
        lines.append(f"failed: {runs_at(series.failed[::-1])}")
    if series.unconfirmed:
        lines.append(f"too recent to tell an outlier from a change: {runs_at(series.unconfirmed)}")
    return lines


def setting_of(series: Timeline) -> str:
    return " · ".join(filter(None, [series.hardware, series.arguments]))


def over_time_section(standings: Mapping[str, Standing], links: Links) -> Section:
    """Return a chart of each series, for a page."""
    folds = [
        Fold(
            name,
            [setting_of(standing.series), OnPage(partial(trend_charts, standing.series, links))],
            standing_cell(standing),
            f"s-{slug(name)}",
            is_open=position < _MOST_UNFOLDED,
        )
        for position, (name, standing) in enumerate(standings.items())
    ]
    return Section("Over time", [OnPage(lambda: folds)])


def trend_charts(series: Timeline, links: Links) -> list[Charts]:
    count, values = len(series.values), series.values
    x: Sequence[float] = series.times or range(count)

    def points(name: str, indexes: Sequence[int], style: Style, colour: int) -> Trace:
        reports = [links.run(series.runs[index]) for index in indexes]
        return Trace(
            name,
            [x[index] for index in indexes],
            [values[index] for index in indexes],
            style,
            labels=[when(series, index) for index in indexes],
            colour=colour,
            links=reports if any(reports) else (),
        )

    outliers, failed = set(series.outliers), set(series.failed)
    measured = {index for index in range(count) if values[index] is not None}
    traces = []  # the levels come first, or they would take the clicks on the points
    for start, end in itertools.pairwise([0, *(change.index for change in series.changes), count]):
        stretch = [value for value in values[start:end] if value is not None]
        if stretch and len(measured) >= FEWEST_RUNS:
            level = statistics.median(stretch)
            ends = [x[start], x[end - 1]]
            traces.append(Trace("its level", ends, [level, level], "lines", colour=GREY))
    traces += [
        points("a run", sorted(measured - outliers - failed), "markers", BLUE),
        points("an outlier", sorted(outliers - failed), "rings", ORANGE),
        points("failed", sorted(failed - measured), "gaps", RED),
        points("failed", sorted(failed & measured), "crosses", RED),
    ]
    chart = Chart(
        traces=traces,
        x_title="date" if series.times else "run, in order",
        y_title="" if series.units else "result",
        marks=[(x[change.index - 1] + x[change.index]) / 2 for change in series.changes],
        wide=True,
        from_zero=False,
        x_ticks=range(count) if count < 8 and not series.times else (),
        dated=bool(series.times),
        better=series.better,
        units=series.units,
    )
    return [Charts([chart])]
