"""Runs put on one footing, so that only what the benchmarks did can differ between them."""

from collections import defaultdict
from collections.abc import Sequence

from benchbase.analysis.joining import joined
from benchbase.analysis.metrics import Metric
from benchbase.analysis.snapshots import Measured, Snapshot
from benchbase.core.records import replace
from benchbase.metrics.units import converted


def aligned(runs: Sequence[Snapshot]) -> list[Snapshot]:
    """Return the runs joined, and with each metric in the units that its last run has."""
    copies = joined(runs)
    having: dict[tuple[str, str, str], list[Snapshot]] = defaultdict(list)
    for run in copies:
        for name, measured in run.benchmarks.items():
            workload = repr(measured.workload)
            for metric_name in measured.metrics:
                having[name, workload, metric_name].append(run)
    for (name, _, metric_name), members in having.items():
        last = members[-1].benchmarks[name].metrics[metric_name]
        for run in members:
            measured = run.benchmarks[name]
            if in_other_units := _in_units_of(last, measured.metrics[metric_name]):
                run.benchmarks[name] = _with_metric(measured, metric_name, in_other_units)
    return copies


def _in_units_of(last: Metric, metric: Metric) -> Metric | None:
    """Convert a metric whose program printed other units. Return None to leave it as it is."""
    if metric.units == last.units or not (metric.units_as_printed and last.units_as_printed):
        return None
    values = metric.values
    if metric.units and last.units:
        conversions = [converted(value, metric.units, last.units) for value in values]
        values = [value for value in conversions if value is not None]
    if len(values) < len(metric.values):
        return None
    return replace(metric, values=values, units=last.units, better=last.better)


def _with_metric(measured: Measured, name: str, metric: Metric) -> Measured:
    """Replace a metric. If it is the headline, the total is scaled with it."""
    total = measured.total
    if total and measured.value and name == measured.workload.metric:
        total *= metric.value / measured.value
    return replace(measured, metrics={**measured.metrics, name: metric}, total=total)
