"""The key-metrics sheet: each benchmark's metrics beside its dataset and largest batch size."""

from collections.abc import Sequence

from benchbase.analysis.results import Summary
from benchbase.core.text import number
from benchbase.views.document import Document, Table, first_few, listing
from benchbase.views.exports.csv import Value, as_csv, with_units
from benchbase.views.remarks import remarks_on
from benchbase.views.run_notices import MOST_LINES
from benchbase.views.shapes.report import key_metrics_of

_FIRST = ("benchmark", "status")
_FACTS = ("dataset_bytes", "dataset_files", "bytes_per_sample", "max_batch_size")


def _sheet(summaries: Sequence[Summary]) -> tuple[list[str], list[list[Value]]]:
    rows = []
    for summary in summaries:
        for name, result in summary.benchmarks.items():
            entry = key_metrics_of(result)
            row: dict[str, Value] = {
                with_units(metric, measure["units"]): measure["value"]
                for metric, measure in entry["metrics"].items()
                if measure
            }
            row |= {"benchmark": name, "status": entry["status"], "run": summary.stored.name}
            rows.append(row | {fact: entry[fact] for fact in _FACTS})
    fixed = (*_FIRST, *_FACTS, "run")
    metrics = dict.fromkeys(title for row in rows for title in row if title not in fixed)
    header = [*_FIRST, *metrics, *_FACTS, "run"]
    return header, [[row.get(title) for title in header] for row in rows]


def _shown(value: Value) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,}" if isinstance(value, int) else number(value)


def sheet_document(summaries: Sequence[Summary]) -> Document:
    header, rows = _sheet(summaries)
    remarks = []
    for summary in summaries:
        for name, result in summary.benchmarks.items():
            remarks += first_few([f"{name}: {line}" for line in remarks_on(result)], MOST_LINES)
    table = Table(header, [list(map(_shown, row)) for row in rows])
    return listing("Key metrics", table, *remarks)


def sheet_csv(summaries: Sequence[Summary]) -> str:
    return as_csv(*_sheet(summaries))
