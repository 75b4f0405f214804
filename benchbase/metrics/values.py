"""One job, reduced to one number for each metric."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from benchbase.metrics.tally import Tally
from benchbase.stats.robust import warmup_length

Better = Literal["higher", "lower"]
# These converge, so their mean over a job says little.
_CONVERGING = re.compile(r"(^|_)(loss|accuracy|acc|perplexity)$")


@dataclass(frozen=True)
class Measure:
    value: float
    units: str = ""
    better: Better | None = None


@dataclass(frozen=True)
class JobValues:
    headline: str  # the name of the metric that is the job's value
    metrics: dict[str, Measure]
    samples: int = 0
    warmup_samples: int = 0
    by_rule: bool = False

    @property
    def value(self) -> Measure | None:
        return self.metrics.get(self.headline)


def job_values(tally: Tally, entry: dict[str, Any]) -> JobValues:
    """`entry` is the benchmark's suite entry as a run stores it."""
    metrics = {}
    samples = warmup_samples = 0
    main = tally.main_stream()
    for stream, series in tally.rates.items():
        warmup = warmup_length(series.means)
        measure = Measure(series.mean(warmup), stream.units, "higher")
        if stream == main:
            metrics["rate"] = measure
            samples, warmup_samples = series.count, warmup * series.width
        else:
            metrics.setdefault(f"{stream.task or 'other'}_rate", measure)
    for name, moments in tally.values.items():
        value = moments.reduced("last" if _CONVERGING.search(name) else "mean")
        if name not in tally.invalid_values:  # its earlier values no longer describe the job
            metrics.setdefault(name, Measure(value, tally.units.get(name, "")))
    rules = entry.get("metrics") if isinstance(entry.get("metrics"), dict) else None
    for name, rule in (rules or {}).items():
        metrics.pop(name, None)
        if name in tally.extracted:
            better = rule.get("better", "higher")
            metrics[name] = Measure(tally.extracted[name], rule.get("units", ""), better)
    metrics = {**_resources(tally), **metrics}
    if rules:
        return JobValues(
            next(iter(rules)), metrics, int(next(iter(rules)) in metrics), by_rule=True
        )
    if (entry.get("command") or "@search" in entry) and not tally.rates and not tally.invalid_rates:
        return JobValues("wall_time", metrics, 1)
    return JobValues("rate", metrics, samples, warmup_samples)


def _resources(tally: Tally) -> dict[str, Measure]:
    end = dict(tally.end)
    times = [end.get("time"), tally.start.get("time")]
    if "status" not in end and all(isinstance(time, int | float) for time in times):
        end["wall_time"] = end["time"] - tally.start["time"]  # milabench stores no duration
    scales = {"wall_time": (1, "s"), "cpu_time": (1, "s"), "peak_memory": (2**20, "MiB")}
    return {
        name: Measure(end[name] / scale, units, "lower")
        for name, (scale, units) in scales.items()
        if isinstance(end.get(name), int | float)
    }
