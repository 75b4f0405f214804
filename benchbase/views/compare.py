"""Comparisons as tables and documents."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from benchbase.analysis.compare import Change, Comparison
from benchbase.core.text import number, shorten
from benchbase.views.charts import Chart, Trace
from benchbase.views.html import Section, as_html
from benchbase.views.page import Page, as_csv


def _ratio(change: Change) -> str:
    return "-" if change.ratio is None else f"{change.ratio:.3f}"


def comparison_page(comparison: Comparison) -> Page:
    rows = [
        [
            name,
            number(change.base),
            number(change.new),
            change.units,
            _ratio(change),
            f"{change.ci[0]:.3f} to {change.ci[1]:.3f}"
            if change.ci and change.ci[1] < 1000
            else "-",
            change.verdict,
        ]
        for name, change in comparison.benchmarks.items()
    ]
    remarks = [
        f"{name}: {change.reason}"
        for name, change in comparison.benchmarks.items()
        if change.reason
    ]
    remarks += [""] if remarks else []
    if comparison.overall is None:
        remarks.append("Overall: no benchmark can be compared.")
    else:
        remarks.append(
            f"Overall: {comparison.overall:.3f} times the base's speed (weighted geometric mean)"
        )
        if comparison.left_out:
            remarks.append(f"Left out of that: {shorten(', '.join(comparison.left_out), 1000)}")
    if comparison.differences:
        remarks += ["What differs:", *(f"  {line}" for line in comparison.differences)]
    else:
        other = "other " * any(
            c.verdict == "not-comparable" for c in comparison.benchmarks.values()
        )
        remarks.append(
            f"No {other}difference is recorded in hardware, driver, packages, code or settings."
        )
    header = ["benchmark", "base", "new", "units", "ratio", "interval", "verdict"]
    return Page(header, rows, remarks, f"{comparison.new.name} against {comparison.base.name}")


def side_by_side_page(comparisons: Sequence[Comparison]) -> Page:
    """Every run against the first."""
    base = comparisons[0].base
    runs = [base, *(comparison.new for comparison in comparisons)]
    rows = []
    for name in dict.fromkeys(name for run in runs for name in run.benchmarks):
        found = [run.benchmarks.get(name) for run in runs]
        cells = [
            "-" if m is None else number(m.value) if m.status == "ok" else m.status for m in found
        ]
        for column, comparison in enumerate(comparisons, start=1):
            change = comparison.benchmarks.get(name)
            if change and change.new is not None and change.base is not None:
                cells[column] += (
                    f" ({f'{_ratio(change)}, ' if change.ratio else ''}{change.verdict})"
                )
        rows.append([name, next((m.units for m in found if m and m.values), ""), *cells])
    overall = ["-" if c.overall is None else f"{c.overall:.3f}" for c in comparisons]
    rows += [
        ["overall ratio", "", "1.000", *overall],
        ["score", "", *(number(run.score) for run in runs)],
    ]
    remarks = [f"{run.name}: {run.hardware}" for run in runs]
    title = f"Value of one job, with its ratio to {base.name}"
    return Page(["benchmark", "units", *(run.name for run in runs)], rows, remarks, title)


def pages(comparisons: Sequence[Comparison]) -> list[Page]:
    return [side_by_side_page(comparisons) if comparisons[1:] else comparison_page(comparisons[0])]


def comparison_document(comparison: Comparison) -> dict[str, Any]:
    return {
        "base": comparison.base.name,
        "new": comparison.new.name,
        "benchmarks": {name: asdict(change) for name, change in comparison.benchmarks.items()},
        "overall": {"ratio": comparison.overall, "left_out": comparison.left_out},
        "regressions": comparison.regressions,
        "differences": comparison.differences,
    }


def document(comparisons: Sequence[Comparison]) -> dict[str, Any]:
    if not comparisons[1:]:
        return comparison_document(comparisons[0])
    runs = [comparisons[0].base, *(comparison.new for comparison in comparisons)]
    names = dict.fromkeys(name for run in runs for name in run.benchmarks)
    return {
        "runs": [{"run": run.name, "hardware": run.hardware, "score": run.score} for run in runs],
        "benchmarks": {
            name: {"values": [m.value if (m := run.benchmarks.get(name)) else None for run in runs]}
            for name in names
        },
        "comparisons": list(map(comparison_document, comparisons)),
    }


def comparisons_csv(comparisons: Sequence[Comparison]) -> str:
    header = [
        "base_run",
        "new_run",
        "benchmark",
        "base",
        "new",
        "units",
        "ratio",
        "ci_low",
        "ci_high",
    ]
    rows: list[list[str | float | None]] = [
        [
            c.base.name,
            c.new.name,
            name,
            x.base,
            x.new,
            x.units,
            x.ratio,
            *(x.ci or (None, None)),
            x.verdict,
            x.reason,
        ]
        for c in comparisons
        for name, x in c.benchmarks.items()
    ]
    return as_csv([*header, "verdict", "reason"], rows)


def comparisons_html(comparisons: Sequence[Comparison]) -> str:
    traces = []
    for comparison in comparisons:
        known = {name: change for name, change in comparison.benchmarks.items() if change.ratio}
        ratios = [change.ratio for change in known.values()]
        intervals = [c.ci if c.ci and c.ci[1] < 10 * c.ci[0] else None for c in known.values()]
        traces.append(
            Trace(comparison.new.name, list(known), ratios, "markers", intervals=intervals)
        )
    chart = Chart(
        "Ratio to the base run", "", "new / base", traces, level=1, wide=True, from_zero=False
    )
    return as_html("Comparison", [Section("", pages(comparisons), [chart])])
