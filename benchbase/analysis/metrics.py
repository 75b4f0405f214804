"""A benchmark's metrics as comparisons take them: each with its direction and its say in a gate."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from benchbase.analysis.curves import Point, points_to_judge
from benchbase.analysis.device_use import device_metrics
from benchbase.analysis.gate import Device
from benchbase.analysis.results import BenchmarkResult, JobResult
from benchbase.core.errors import suggest
from benchbase.core.records import Struct, replace
from benchbase.core.verdicts import Status
from benchbase.metrics.units import Better
from benchbase.metrics.values import declared_rules

# For what nobody asked about, such as CPU time, which moves a little with almost anything.
_LEAST_SIDE_EFFECT = 0.05
Origin = tuple[str, Device, int]  # a job's node, GPU and repeat


class Metric(Struct, frozen=True):
    values: list[float]  # one for each good job; for what GPUs report, one for each trial
    units: str
    better: Better
    when: float
    gates: bool = False
    threshold: float | None = None
    is_time: bool = False
    units_as_printed: bool = False  # so they may differ from one run to the next
    by_first_release: bool = False
    rough: Sequence[Sequence[float]] = ()  # a `Rough` for each job, where it applies
    correction: float = 1  # a factor that is already in the values
    origins: Sequence[Origin] = ()  # of the values, if it gates and each job ran on one node
    identity: str = ""  # a test's full name, where the metric's is short for it
    point: Point | None = None  # until its curve is cut into stretches
    is_of_a_curve: bool = False

    @property
    def value(self) -> float:
        return math.fsum(self.values) / len(self.values)

    @property
    def is_impossible(self) -> bool:
        return self.is_time and self.value <= 0

    def judged_with(self, other: "Metric") -> "Metric":
        """Either side may be the one whose entry has the threshold."""
        threshold = other.threshold if self.threshold is None else self.threshold
        return replace(self, gates=self.gates or other.gates, threshold=threshold)

    def least_change(self, min_effect: float) -> float:
        if self.threshold is not None:
            return self.threshold
        is_asked_for = self.gates and not self.is_of_a_curve
        return min_effect if is_asked_for else max(min_effect, _LEAST_SIDE_EFFECT)


def _thresholds(entry: dict[str, Any]) -> dict[str, float]:
    """An older suite may have used the key for something else."""
    given = entry["thresholds"] if isinstance(entry.get("thresholds"), dict) else {}
    return {name: share for name, share in given.items() if type(share) is float and share >= 0}


def printed_units(entry: dict[str, Any], name: str) -> bool:
    """Tell whether a metric is in whatever units its program printed, which may change."""
    rule = declared_rules(entry).get(name)
    return rule is not None and not rule.get("units") and not rule.get("given")


def gating_names(result: BenchmarkResult) -> dict[str, None]:
    """The metrics that somebody asked for, in order."""
    entry, good = result.stored.entry, (job for job in result.jobs if job.status is Status.OK)
    read = sorted(set[str]().union(*(job.values.gating for job in good)))
    return dict.fromkeys([result.headline, *declared_rules(entry), *_thresholds(entry), *read])


def directed_metrics(result: BenchmarkResult, when: float = 0) -> dict[str, Metric]:
    """Return every metric in which higher or lower is better, with the points of its curves."""
    good = [job for job in result.jobs if job.status is Status.OK]
    if not good or not result.estimate:
        return {}
    rules, thresholds = declared_rules(result.stored.entry), _thresholds(result.stored.entry)
    if "value" in thresholds and not good[0].values.headline_is_arbitrary:
        thresholds[result.headline] = thresholds["value"]
    by_trial, gating = _by_trial(good, result), gating_names(result)
    origins = _origins(good)
    metrics = {}
    for name, estimate in result.metrics.items():
        if estimate.better is None:
            continue
        having = [position for position, job in enumerate(good) if name in job.values.metrics]
        measures = [good[position].values.metrics[name] for position in having]
        values = [measure.value for measure in measures] or by_trial[name]
        rough = [measure.rough for measure in measures if measure.rough is not None]
        threshold = thresholds.get(name)
        if name in good[0].values.gating and good[0].values.headline_is_arbitrary:
            threshold = thresholds.get(name, thresholds.get("value"))
        metrics[name] = Metric(
            values,
            estimate.units,
            estimate.better,
            when,
            gates=name in gating,
            threshold=threshold,
            is_time=any(measure.nature == "time" for measure in measures),
            units_as_printed=name in rules and not rules[name].get("units"),
            by_first_release="start_up" not in good[0].tally.end and not good[0].tally.reading,
            rough=rough if len(rough) == len(values) else (),
            origins=[origins[position] for position in having]
            if origins and name in gating
            else (),
            identity=measures[0].identity if measures else "",
        )
    return metrics | _points(good, origins, thresholds, when, taken=metrics)


def _origins(good: list[JobResult]) -> list[Origin]:
    """A job on several nodes is of no one place."""
    if any(len(job.nodes) > 1 for job in good):
        return []
    return [(job.stored.host, job.stored.device, job.stored.repeat) for job in good]


def _points(
    good: list[JobResult],
    origins: list[Origin],
    thresholds: dict[str, float],
    when: float,
    taken: Collection[str],
) -> dict[str, Metric]:
    """Return the points that every job has, apart from those that are metrics already."""
    if not good[0].tally.curves:
        return {}
    by_job = [points_to_judge(job.tally.curves) for job in good]
    return {
        point.name: Metric(
            [points[point].value for points in by_job],
            first.units,
            first.better,
            when,
            gates=True,
            threshold=thresholds.get(point.curve, thresholds.get("value")),
            origins=origins,
            point=point,
            is_of_a_curve=True,
        )
        for point, first in by_job[0].items()
        if point.name not in taken and all(point in points for points in by_job)
    }


def _by_trial(good: list[JobResult], result: BenchmarkResult) -> dict[str, list[float]]:
    """A report sums energy over a whole run, which more repeats would make look worse."""
    trials, values = defaultdict(list), defaultdict(list)
    for job in good:
        if job.tally.devices:
            trials[job.stored.trial].append(job)
    for jobs in trials.values():
        for name, estimate in device_metrics(jobs, result.estimate).items():
            values[name].append(estimate.value)
    return values


def unusable_thresholds(entry: dict[str, Any], directed: Iterable[str]) -> dict[str, str]:
    """Return the names under `thresholds` that no metric has, each with what is wrong."""
    known = ["value", *directed, *declared_rules(entry)]
    return {
        name: "checks nothing: no such metric has a direction. "
        f"Declare it under metrics.{suggest(name, known)}"
        for name in _thresholds(entry)
        if name not in known
    }
