"""Results for spreadsheets, with every value in full."""

import csv
import io
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from benchbase.analysis.results import Summary
from benchbase.core.text import percent, printable
from benchbase.views.gates import reason_lines

if TYPE_CHECKING:  # they import SciPy, which a report does without
    from benchbase.analysis.compare import Comparison
    from benchbase.analysis.fleet.verdicts import Judged
    from benchbase.tuning.parameters import Tuning

Value = str | float | None
Row = dict[str, Value]

_REPORT_COLUMNS = (
    "benchmark status jobs failed samples value ci_low ci_high total units weight run score "
    "milabench_perf milabench_score"
)
_COMPARISON_COLUMNS = (
    "base_run new_run benchmark base new units ratio ci_low ci_high verdict reason "
    "metrics_that_moved stops_the_gate"
)
_REASON_COLUMNS = "kind benchmark metric device peer value reference units shortfall message"


def as_csv(header: Sequence[str], rows: Sequence[Sequence[Value]]) -> str:
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerows(map(_inert, row) for row in [header, *rows])
    return buffer.getvalue()


def _inert(value: Value) -> Value:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if not isinstance(value, str):
        return value
    # A formula may also follow a separator that the spreadsheet's locale splits on.
    return re.sub(r"(^|[;\t\n])(?=\s*[=+@-])", r"\1'", printable(value))


def with_units(name: str, units: str) -> str:
    return f"{name} ({units})" if units else name


def report_csv(summaries: Sequence[Summary]) -> str:
    results = [(summary, result) for summary in summaries for result in summary.benchmarks.values()]
    other_metrics = sorted(
        {
            (name, metric.units)
            for _, result in results
            for name, metric in result.metrics.items()
            if name != "rate"
        }
    )
    has_peaks = any(result.of_peak for _, result in results)
    rows = []
    for summary, result in results:
        estimate = result.estimate
        low, high = estimate.ci if estimate and estimate.ci else (None, None)
        row: list[Value] = [
            result.name,
            result.status,
            len(result.counted_jobs),
            len(result.failures),
            result.samples,
            result.value,
            low,
            high,
            result.total,
            estimate.units if estimate else None,
            result.weight,
            summary.stored.name,
            summary.score,
            result.milabench["perf"],
            result.milabench["score"],
        ]
        values = {(name, metric.units): metric.value for name, metric in result.metrics.items()}
        row += [values.get(metric) for metric in other_metrics]
        if has_peaks:
            row.append(result.peak_share)
        rows.append(row)
    header = [*_REPORT_COLUMNS.split(), *(with_units(*metric) for metric in other_metrics)]
    return as_csv([*header, "of_peak"] if has_peaks else header, rows)


def comparisons_csv(comparisons: "Sequence[Comparison]") -> str:
    rows: list[list[Value]] = []
    for comparison in comparisons:
        for name, change in comparison.benchmarks.items():
            low, high = change.ci or (None, None)
            moved = [
                f"{metric} {percent(other.ratio)} {other.verdict}"
                for metric, other in change.metrics.items()
                if other.has_moved
            ]
            reasons = [
                reason for reason in comparison.gate.reasons if reason.benchmark in (name, None)
            ]
            rows.append(
                [
                    comparison.base.name,
                    comparison.new.name,
                    name,
                    change.base,
                    change.new,
                    change.units,
                    change.ratio,
                    low,
                    high,
                    change.verdict,
                    change.reason,
                    "; ".join(moved),
                    "; ".join(reason_lines(reasons)),
                ]
            )
    return as_csv(_COMPARISON_COLUMNS.split(), rows)


def nodes_csv(judged: "Judged") -> str:
    """Return a row for each reason, and one for each node that has none."""
    columns = _REASON_COLUMNS.split()
    rows: list[list[Value]] = []
    for name, node in judged.nodes.items():
        reasons = [[getattr(reason, column) for column in columns] for reason in node.reasons]
        for cells in reasons or [[None] * len(columns)]:
            rows.append([name, node.verdict, node.hardware, *cells])
    return as_csv(["node", "verdict", "hardware", *columns], rows)


def trials_csv(tuning: "Tuning") -> str:
    names = list(dict.fromkeys(name for trial in tuning.trials for name in trial.parameters))
    rows: list[list[Value]] = []
    for position, trial in enumerate(tuning.trials, start=1):
        settings = [_setting(trial.parameters.get(name)) for name in names]
        rows.append([position, *settings, trial.value, trial.units, trial.status, trial.reason])
    # A title that began with a dash would be taken for a formula.
    titles = [name.lstrip("-") for name in names]
    return as_csv(["trial", *titles, "value", "units", "status", "reason"], rows)


def _setting(value: str | bool | None) -> Value:
    from benchbase.suite.sweep import as_shown

    shown: Value = as_shown(value)
    return str(shown).lower() if isinstance(shown, bool) else shown
