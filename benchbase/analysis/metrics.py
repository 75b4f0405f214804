"""A benchmark's metrics as comparisons take them: each with its direction and its say in a gate."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from benchbase.analysis.device_use import device_metrics
from benchbase.analysis.results import BenchmarkResult, JobResult
from benchbase.core.errors import suggest
from benchbase.core.records import Struct, replace
from benchbase.core.verdicts import Status
from benchbase.metrics.units import Better
from benchbase.metrics.values import declared_rules

# For what nobody asked about, such as CPU time, which moves a little with almost anything.
_LEAST_SIDE_EFFECT = 0.05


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
        return min_effect if self.gates else max(min_effect, _LEAST_SIDE_EFFECT)


def _thresholds(entry: dict[str, Any]) -> dict[str, float]:
    """An older suite may have used the key for something else."""
    given = entry["thresholds"] if isinstance(entry.get("thresholds"), dict) else {}
    return {name: share for name, share in given.items() if type(share) is float and share >= 0}


def gating_names(result: BenchmarkResult) -> dict[str, None]:
    """The metrics that somebody asked for, in order."""
    entry, good = result.stored.entry, (job for job in result.jobs if job.status is Status.OK)
    read = next((sorted(job.values.gating) for job in good), [])
    return dict.fromkeys([result.headline, *declared_rules(entry), *_thresholds(entry), *read])


def directed_metrics(result: BenchmarkResult, when: float = 0) -> dict[str, Metric]:
    good = [job for job in result.jobs if job.status is Status.OK]
    if not good or not result.estimate:
        return {}
    rules, thresholds = declared_rules(result.stored.entry), _thresholds(result.stored.entry)
    if "value" in thresholds:
        thresholds[result.headline] = thresholds["value"]
    by_trial, gating = _by_trial(good, result), gating_names(result)
    found = {}
    for name, estimate in result.metrics.items():
        if estimate.better is None:
            continue
        measures = [job.values.metrics[name] for job in good if name in job.values.metrics]
        values = [measure.value for measure in measures] or by_trial[name]
        rough = [measure.rough for measure in measures if measure.rough is not None]
        found[name] = Metric(
            values,
            estimate.units,
            estimate.better,
            when,
            gates=name in gating,
            threshold=thresholds.get(name),
            is_time=any(measure.nature == "time" for measure in measures),
            units_as_printed=name in rules and not rules[name].get("units"),
            by_first_release="start_up" not in good[0].tally.end and not good[0].tally.reading,
            rough=rough if len(rough) == len(values) else (),
        )
    return found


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


def unusable_thresholds(entry: dict[str, Any], directed: Iterable[str]) -> list[str]:
    known = ["value", *directed, *declared_rules(entry)]
    return [
        f"its threshold for '{name}' checks nothing: no such metric has a direction. "
        f"Declare it under metrics.{suggest(name, known)}"
        for name in _thresholds(entry)
        if name not in known
    ]
