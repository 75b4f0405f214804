"""Histories as tables, documents and charts."""

import itertools
import statistics
from collections import Counter

from benchbase.analysis.history import Timeline
from benchbase.core.hostlists import fold
from benchbase.core.records import replace
from benchbase.core.text import counted, number, shorten
from benchbase.views.charts import Chart, Trace
from benchbase.views.html import Section, as_html
from benchbase.views.page import Page

_FEWEST_RUNS = 6
_MOST_NODES = 20


def _remarks(series: Timeline) -> list[str]:
    def run(index: int) -> str:
        name = series.runs[index]
        return f"run {name}" if name == str(index) else f"{name} (index {index})"

    lines = []
    for step in series.changes:
        size = f"{step.ratio - 1:+.1%}" if step.ratio is not None and step.before > 0 else "changed"
        verdict = f", {step.verdict}" if step.verdict else ""
        lines.append(
            f"{size} at {run(step.index)}: {number(step.before)} -> {number(step.after)}{verdict}"
        )
        lines += [f"  {difference}" for difference in step.differences[:12]]
        lines += [f"  and {len(step.differences) - 12} more"] if len(step.differences) > 12 else []
    if others := _moved_nodes(series)[_MOST_NODES:]:
        lines.append(f"also changed, as the JSON shows: {shorten(fold(others), 400)}")
    if settled := [index for index in series.outliers if index not in series.unconfirmed]:
        lines.append(f"outliers: {shorten(', '.join(map(run, settled)), 400)}")
    if series.corrected:
        lines.append(
            f"{counted(len(series.corrected), 'value')} corrected for what the first release did not measure"
        )
    if series.unconfirmed:
        lines.append(
            f"too recent to tell an outlier from a change: {', '.join(map(run, series.unconfirmed))}"
        )
    return lines


def _with_moved_metrics(all_series: dict[str, Timeline]) -> dict[str, Timeline]:
    shown = {}
    for name, series in all_series.items():
        shown[name] = series
        shown |= {f"{name}: {key}": one for key, one in series.metrics.items() if one.changes}
        shown |= {
            f"{name} on {node}": series.nodes[node] for node in _moved_nodes(series)[:_MOST_NODES]
        }
    return shown


def _moved_nodes(series: Timeline) -> list[str]:
    """Those that changed, or whose last runs stand out, by more than the fleet did. Largest first."""

    def moves(one: Timeline) -> dict[int, float]:
        values = [value for value in one.values if value is not None]
        usual = statistics.median(values) if values else 0
        recent = {at: abs((one.values[at] or 0) / usual - 1) for at in one.unconfirmed if usual}
        return recent | {step.index: abs((step.ratio or 0) - 1) for step in one.changes}

    of_all, sizes = moves(series), {}
    for node, one in series.nodes.items():
        if own := [size for at, size in moves(one).items() if size > 1.5 * of_all.get(at, 0)]:
            sizes[node] = max(own)
    return sorted(sizes, key=lambda node: -sizes[node])


def history_page(all_series: dict[str, Timeline]) -> Page:
    rows, remarks, series_of = [], [], Counter(one.benchmark for one in all_series.values())
    for name, series in _with_moved_metrics(all_series).items():
        values = [value for value in series.values if value is not None]
        counts = [len(values), len(series.changes), len(series.outliers)]
        rows.append([name, number(values[-1]), series.units, *map(str, counts)])
        is_split = series_of[series.benchmark] > 1
        lines = (
            [f"on {series.hardware}; {series.arguments or 'no arguments'}"]
            if is_split and series.hardware
            else []
        )
        lines += _remarks(series)
        remarks += [f"{name}:", *(f"  {line}" for line in lines)] if lines else []
    if short := sum(len(series.values) < _FEWEST_RUNS for series in all_series.values()):
        remarks.append(
            f"A change shows only after {_FEWEST_RUNS} runs; {short} of the series have fewer."
        )
    return Page(["series", "latest", "units", "runs", "changes", "outliers"], rows, remarks)


def _chart(series: Timeline) -> Chart:
    positions = list(range(len(series.values)))
    level_x: list[int | None] = []
    level_y: list[float | None] = []
    for start, end in itertools.pairwise(
        [0, *(step.index for step in series.changes), len(positions)]
    ):
        level = statistics.median(value for value in series.values[start:end] if value is not None)
        level_x += [start, end - 1, None]
        level_y += [level, level, None]
    odd = series.outliers
    traces = [
        Trace("runs", positions, series.values, "markers", labels=series.runs),
        Trace("level", level_x, level_y, "lines"),
        Trace(
            "outliers",
            odd,
            [series.values[i] for i in odd],
            "crosses",
            labels=[series.runs[i] for i in odd],
        ),
    ]
    marks = [step.index - 0.5 for step in series.changes]
    return Chart("", "run", series.units, traces, marks=marks, wide=True, from_zero=False)


def history_html(all_series: dict[str, Timeline], first: list[Section] | None = None) -> str:
    sections = list(first or [])
    sections += [Section("", [replace(history_page(all_series), remarks=[])])] if all_series else []
    for name, series in _with_moved_metrics(all_series).items():
        about = "; ".join(filter(None, [series.hardware, series.arguments]))
        remarks = _remarks(series) or [f"No change in {counted(len(series.values), 'run')}."]
        sections.append(Section(name, [Page([], [], remarks, about)], [_chart(series)]))
    return as_html("History", sections)
