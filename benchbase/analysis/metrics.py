"""A benchmark's metrics as comparisons take them: each with its direction and its say in a gate."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from benchbase.analysis.curves import Point, points_to_judge
from benchbase.analysis.device_use import device_metrics
from benchbase.analysis.gate import DeviceId
from benchbase.analysis.results import BenchmarkResult, JobResult
from benchbase.core.errors import suggest
from benchbase.core.records import Struct, replace
from benchbase.core.stored_entry import StoredEntry
from benchbase.metrics.units import Better
from benchbase.metrics.values import Detail
from benchbase.store.upgrade import records_work_and_start_up

# For what nobody asked about, such as CPU time, which moves a little with almost anything.
_LEAST_SIDE_EFFECT = 0.05
Origin = tuple[str, DeviceId, int]  # a job's node, GPU and repeat


class Metric(Struct, frozen=True):
    values: list[float]  # one for each good job; for what GPUs report, one for each trial
    units: str
    better: Better
    when: float
    gates: bool = False
    threshold: float | None = None
    is_time: bool = False
    units_as_printed: bool = False  # so they may differ from one run to the next
    depends_on: Detail | None = None
    lacks_details: bool = False  # its jobs recorded no Detail, so it may be off if one matters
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
        """Return this metric with the gate and the threshold that either side's entry gives it."""
        threshold = other.threshold if self.threshold is None else self.threshold
        return replace(self, gates=self.gates or other.gates, threshold=threshold)

    def unshared_detail(self, other: "Metric") -> Detail | None:
        """Return what one of the two values depends on, and the other was measured without."""
        if self.lacks_details == other.lacks_details or (self.depends_on and other.depends_on):
            return None
        return other.depends_on if self.lacks_details else self.depends_on

    def least_change(self, min_effect: float) -> float:
        if self.threshold is not None:
            return self.threshold
        is_asked_for = self.gates and not self.is_of_a_curve
        return min_effect if is_asked_for else max(min_effect, _LEAST_SIDE_EFFECT)


def gating_names(result: BenchmarkResult) -> dict[str, None]:
    """Return the metrics that somebody asked for, in order."""
    entry = result.stored.entry
    of_reader = {name for job in result.good_jobs for name in job.values.gating}
    return dict.fromkeys([result.headline, *entry.rules, *entry.thresholds, *sorted(of_reader)])


def directed_metrics(result: BenchmarkResult, when: float = 0) -> dict[str, Metric]:
    """Return every metric in which higher or lower is better, with the points of its curves."""
    good = result.good_jobs
    if not good or not result.estimate:
        return {}
    rules = result.stored.entry.rules
    thresholds = _thresholds(result, good[0])
    by_trial = _by_trial(good, result)
    gating = gating_names(result)
    origins = _origins(good)
    lacks_details = not (good[0].tally.reading or records_work_and_start_up(good[0].tally.end))
    metrics = {}
    for name, estimate in result.metrics.items():
        if estimate.better is None:
            continue
        having = [position for position, job in enumerate(good) if name in job.values.metrics]
        measures = [good[position].values.metrics[name] for position in having]
        has_origins = origins and name in gating
        metrics[name] = Metric(
            values=[measure.value for measure in measures] or by_trial[name],
            units=estimate.units,
            better=estimate.better,
            when=when,
            gates=name in gating,
            threshold=thresholds.get(name),
            is_time=any(measure.nature == "time" for measure in measures),
            units_as_printed=name in rules and not rules[name].get("units"),
            depends_on=next(filter(None, (measure.depends_on for measure in measures)), None),
            lacks_details=lacks_details,
            origins=[origins[position] for position in having] if has_origins else (),
            identity=measures[0].identity if measures else "",
        )
    return metrics | _points(good, origins, thresholds, when, taken=metrics)


def _thresholds(result: BenchmarkResult, job: JobResult) -> dict[str, float]:
    """Return the entry's thresholds, with that of `value` also under the names that it stands for."""
    thresholds = result.stored.entry.thresholds
    if "value" not in thresholds:
        return thresholds
    if job.values.headline_is_arbitrary:
        return dict.fromkeys(job.values.gating, thresholds["value"]) | thresholds
    return thresholds | {result.headline: thresholds["value"]}


def _origins(good: list[JobResult]) -> list[Origin]:
    """Return where each job ran, or nothing if any ran on several nodes and so in no one place."""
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
    """Return what the GPUs report, with one value for each trial.

    A report sums energy over a whole run, which more repeats would make look worse.
    """
    trials = defaultdict(list)
    for job in good:
        if job.tally.devices:
            trials[job.stored.trial].append(job)
    values = defaultdict(list)
    for jobs in trials.values():
        for name, estimate in device_metrics(jobs, result.estimate).items():
            values[name].append(estimate.value)
    return values


def unusable_thresholds(entry: StoredEntry, directed: Iterable[str]) -> dict[str, str]:
    """Return the names under `thresholds` that no metric has, each with what is wrong."""
    known = ["value", *directed, *entry.rules]
    return {
        name: "checks nothing: no such metric has a direction. "
        f"Declare it under metrics.{suggest(name, known)}"
        for name in entry.thresholds
        if name not in known
    }
