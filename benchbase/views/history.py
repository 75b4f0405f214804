"""Histories in words and as a table."""

import statistics
import time
from collections import Counter
from collections.abc import Mapping

from benchbase.analysis.history import Timeline
from benchbase.core.hostlists import fold
from benchbase.core.text import counted, listed, number, shorten
from benchbase.views.changes import gain, in_words
from benchbase.views.page import Cell, Page, Tone

FEWEST_RUNS = 6
_MOST_NODES = 20
_WEEK_S = 7 * 86400


def when(series: Timeline, index: int) -> str:
    """A run's date, or else its name."""
    if not series.times:
        return f"run {series.runs[index]}"
    return time.strftime("%Y-%m-%d", time.localtime(series.times[index]))


def latest_cell(series: Timeline, with_units: bool = False) -> Cell:
    if (value := series.values[-1]) is None:
        return Cell("failed" if _has_just_failed(series) else "no result")
    return Cell(f"{number(value)} {series.units if with_units else ''}".rstrip(), order=value)


def _has_just_failed(series: Timeline) -> bool:
    return len(series.values) - 1 in series.failed


def _tone(share: float, better: str | None, if_worse: Tone) -> Tone:
    return Tone.PLAIN if not better else if_worse if share < 0 else Tone.GOOD


def standing(series: Timeline) -> Cell:
    """How a series stands after its last run. Its order is lowest for the worst."""
    values, last, better = series.values, len(series.values) - 1, series.better
    if _has_just_failed(series):
        count = next((n for n in range(last + 1) if last - n not in series.failed), last + 1)
        runs = f"last {count} runs" if count > 1 else "last run"
        return Cell(f"failed in its {runs}", tone=Tone.BAD, order=-1e9)
    if (latest := values[last]) is None:
        return Cell("no result in the last run", tone=Tone.WARN, order=-1e8)
    step = series.changes[-1] if series.changes else None
    if last in series.unconfirmed:
        level = values[step.index if step else 0 : series.unconfirmed[0]]
        if (usual := statistics.median([v for v in level if v is not None] or [0])) > 0:
            share, words = gain(latest / usual, better), in_words(latest / usual, better)
            tone = Tone.WARN if share < 0 or not better else Tone.PLAIN
            return Cell(f"{words} in the last run, too recent to tell", tone=tone, order=share)
    if step and step.ratio is not None and step.before > 0:
        share, since = gain(step.ratio, better), when(series, step.index)
        words = f"{in_words(step.ratio, better)} since {since}"
        if series.changes[1:] and (first := series.changes[0].before) > 0:
            # A small gain must not hide the large loss before it.
            words += f", and {in_words(step.after / first, better).lstrip('▼▲ ')} than at first"
            share = min(share, gain(step.after / first, better))
        return Cell(words, tone=_tone(share, better, Tone.BAD), order=share)
    if step:
        share = gain(1 + step.after - step.before, better)
        words = f"{step.verdict or 'changed'} since {when(series, step.index)}"
        return Cell(words, tone=_tone(share, better, Tone.BAD), order=0)
    if (results := len(values) - values.count(None)) < FEWEST_RUNS:
        return Cell(f"{counted(results, 'result')}, too few to tell a change", order=0)
    return Cell(f"no lasting change in {counted(results, 'result')}", order=0)


def gravest_standing(series: Timeline) -> Cell:
    """Its headline's, unless a node or another metric that gates stands worse."""
    others = {name: one for name, one in series.metrics.items() if one.gates}
    others |= {node: series.nodes[node] for node in series.moved_nodes}
    cells = [standing(series)]
    for name, now in ((name, standing(one)) for name, one in others.items()):
        if now.tone.rank < min(Tone.PLAIN.rank, cells[0].tone.rank):
            cells.append(Cell(f"{now} ({name})", tone=now.tone, order=now.order))
    return min(cells, key=lambda cell: (cell.tone.rank, cell.order or 0))


def still_running(all_series: Mapping[str, Timeline]) -> dict[str, Timeline]:
    """Each benchmark's latest series, unless a week and five runs have gone by without it."""
    times = sorted({when for one in all_series.values() for when in one.times[-5:]})
    recent = min(times[-5:][0], times[-1] - _WEEK_S) if times else 0
    return {
        name: one
        for name, one in all_series.items()
        if (one.benchmark or name) == name and (not one.times or one.times[-1] >= recent)
    }


def worst_first(all_series: Mapping[str, Timeline]) -> dict[str, Timeline]:
    def place(name: str) -> tuple[int, float]:
        now = standing(all_series[name])
        return min(now.tone.rank, Tone.PLAIN.rank), now.order or 0

    return {name: all_series[name] for name in sorted(all_series, key=place)}


def history_answer(all_series: Mapping[str, Timeline]) -> tuple[Tone, str]:
    shown = worst_first(with_moved_metrics(still_running(all_series) or all_series))
    failing = [name for name, one in shown.items() if _has_just_failed(one)]
    moved = {
        name: standing(one)
        for name, one in shown.items()
        if name not in failing and (one.changes or one.unconfirmed or one.values[-1] is None)
    }
    clauses = [f"{listed(failing)} failed in the last run"] if failing else []
    for name, now in list(moved.items())[:1]:
        verb = "has" if shown[name].values[-1] is None else "is"
        clauses.append(f"{name} {verb} {now.lstrip('▼▲ ')}")
        clauses += [f"{len(moved) - 1:,} more series moved too"] if len(moved) > 1 else []
    if clauses:
        return standing(next(iter(shown.values()))).tone, "; ".join(clauses)
    if all(len(one.values) < FEWEST_RUNS for one in shown.values()):
        return (
            Tone.PLAIN,
            f"A lasting change shows only after {FEWEST_RUNS} runs, and no series has them",
        )
    return Tone.GOOD, f"No lasting change in {len(shown):,} series"


def remarks_on(series: Timeline, with_changes: bool = True) -> list[str]:
    def run(index: int) -> str:
        name = series.runs[index]
        return f"run {name}" if name == str(index) else f"{name} (index {index})"

    lines = []
    for step in series.changes if with_changes else ():
        size = f"{step.ratio - 1:+.1%}" if step.ratio is not None and step.before > 0 else "changed"
        verdict = f", {step.verdict}" if step.verdict else ""
        lines.append(
            f"{size} at {run(step.index)}: {number(step.before)} -> {number(step.after)}{verdict}"
        )
        lines += [f"  {difference}" for difference in step.differences[:12]]
        lines += [f"  and {len(step.differences) - 12} more"] if len(step.differences) > 12 else []
    if others := series.moved_nodes[_MOST_NODES:]:
        lines.append(f"also changed, as the JSON shows: {shorten(fold(others), 400)}")
    if settled := [index for index in series.outliers if index not in series.unconfirmed]:
        lines.append(f"outliers: {shorten(', '.join(map(run, settled)), 400)}")
    if series.failed:
        lines.append(f"failed: {shorten(', '.join(map(run, reversed(series.failed))), 400)}")
    if series.corrected:
        lines.append(
            f"{counted(len(series.corrected), 'value')} corrected for what the first release did not measure"
        )
    if series.unconfirmed:
        lines.append(
            f"too recent to tell an outlier from a change: {', '.join(map(run, series.unconfirmed))}"
        )
    return lines


def with_moved_metrics(all_series: Mapping[str, Timeline]) -> dict[str, Timeline]:
    shown = {}
    for name, series in all_series.items():
        shown[name] = series
        shown |= {f"{name}: {key}": one for key, one in series.metrics.items() if one.changes}
        shown |= {
            f"{name} on {node}": series.nodes[node] for node in series.moved_nodes[:_MOST_NODES]
        }
    return shown


def history_page(all_series: Mapping[str, Timeline]) -> Page:
    rows, remarks, series_of = [], [], Counter(one.benchmark for one in all_series.values())
    for name, series in worst_first(with_moved_metrics(all_series)).items():
        values = [value for value in series.values if value is not None]
        counts = [len(values), len(series.changes), len(series.outliers)]
        rows.append([name, latest_cell(series), series.units, *map(str, counts)])
        is_split = series_of[series.benchmark] > 1
        lines = (
            [f"on {series.hardware}; {series.arguments or 'no arguments'}"]
            if is_split and series.hardware
            else []
        )
        lines += remarks_on(series)
        remarks += [f"{name}:", *(f"  {line}" for line in lines)] if lines else []
    if short := sum(len(series.values) < FEWEST_RUNS for series in all_series.values()):
        remarks.append(
            f"A change shows only after {FEWEST_RUNS} runs; {short} of the series have fewer."
        )
    header = ["series", "latest", "units", "runs", "changes", "outliers"]
    return Page(header, rows, remarks, f"{history_answer(all_series)[1]}.")
