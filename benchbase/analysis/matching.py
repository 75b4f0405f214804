"""Which metric of one run is which metric of another: by its name, and never by its position."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence

from benchbase.analysis.curves import stretches_of
from benchbase.analysis.metrics import Metric
from benchbase.core.records import replace

Metrics = Mapping[str, Metric]


def common_names(runs: Sequence[Metrics]) -> list[dict[str, str]]:
    """Return, for each run, the metrics that must go by their full names, with those names.

    A short name will not do if it stands for two tests, or if a test has it in only some runs.
    """
    identities: dict[str, set[str]] = defaultdict(set)
    names: dict[str, set[str]] = defaultdict(set)
    for metrics in runs:
        for name, metric in metrics.items():
            if metric.identity:
                identities[name].add(metric.identity)
                names[metric.identity].add(name)
    return [
        {
            name: metric.identity
            for name, metric in metrics.items()
            if metric.identity and (len(identities[name]) > 1 or len(names[metric.identity]) > 1)
        }
        for metrics in runs
    ]


def matched(runs: Sequence[Metrics]) -> list[dict[str, Metric]]:
    """Return the runs' metrics so that equal names mean the same measurement.

    The points that the runs' curves share become stretches. Any other point stays by itself, so
    that it shows as new or as missing.
    """
    renamed = [
        {new_names.get(name, name): metric for name, metric in metrics.items()}
        for metrics, new_names in zip(runs, common_names(runs), strict=True)
    ]
    points = [{metric.point for metric in metrics.values() if metric.point} for metrics in renamed]
    having_curves = [of_run for of_run in points if of_run]
    if not having_curves:
        return renamed
    stretches = stretches_of(set.intersection(*having_curves))
    for metrics, of_run in zip(renamed, points, strict=True):
        if not of_run:
            continue
        for name, stretch in stretches.items():
            metrics[name] = _as_one([metrics.pop(point.name) for point in stretch])
    return renamed


def _as_one(points: Sequence[Metric]) -> Metric:
    by_job = zip(*(point.values for point in points), strict=True)
    values = [statistics.geometric_mean(of_one_job) for of_one_job in by_job]
    return replace(points[0], values=values, point=None)
