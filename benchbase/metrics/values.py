"""One job, reduced to one number for each metric."""

import re
from typing import Any, Literal

from benchbase.core.records import Struct
from benchbase.core.stored_entry import StoredEntry
from benchbase.core.text import duration
from benchbase.core.verdicts import Word
from benchbase.metrics.reading import Quantity, Reading, as_named
from benchbase.metrics.tally import Stream, Tally
from benchbase.metrics.throughput import throughput, warmup_buckets
from benchbase.metrics.units import Better, Nature, direction_of, is_burden, nature_of
from benchbase.metrics.warmup import WarmUp, find_warmup

_CLOCK_SLACK = 1.05
_NEGLIGIBLE_START_UP = 0.01  # as a share of a job's time
RESOURCES = ("wall_time", "cpu_time", "peak_memory")
# These converge, so their mean over a job says little.
_CONVERGING = re.compile(r"(^|_)(loss|accuracy|acc|perplexity)$")


class Detail(Word):
    """Something that a value can depend on, and that not every stored job has recorded."""

    WORK = "the work of each step"
    START_UP = "benchbase's own start-up time"


class Measure(Struct, frozen=True):
    value: float
    units: str = ""
    better: Better | None = None
    nature: Nature | None = None
    depends_on: Detail | None = None
    identity: str = ""  # the full name of its test, where a reader knows one


class JobValues(Struct, frozen=True):
    headline: str  # the name of the metric that is the job's value
    metrics: dict[str, Measure]
    samples: int = 0
    warmup_samples: int = 0
    by_rule: bool = False
    doubts: list[str] = []
    flaw: str | None = None  # why its value cannot be true, which fails the job
    gating: frozenset[str] = frozenset()  # of a reader's metrics
    headline_is_arbitrary: bool = False  # it is merely the first of several tests
    sizes_are_partial: bool = False  # only the sizes that both sides have can be compared

    @property
    def value(self) -> Measure | None:
        return self.metrics.get(self.headline)


def job_values(tally: Tally, stored_keys: dict[str, Any]) -> JobValues:
    """`stored_keys` are those of the benchmark's suite entry, as a run stores it."""
    entry = StoredEntry(stored_keys)
    warmup, main, rules = find_warmup(tally), tally.main_stream(), entry.rules
    metrics: dict[str, Measure] = {}
    doubts: list[str] = []
    unknown_mean = None
    for stream, series in tally.rates.items():
        if stream == main:
            metrics["rate"], doubts, unknown_mean = _rate(tally, stream, warmup.buckets)
        else:  # another task may begin later, with a slow start of its own
            skipped = max(warmup.buckets_of(series), warmup_buckets(series, stream.is_of_times))
            metrics.setdefault(f"{stream.task or 'other'}_rate", _rate(tally, stream, skipped)[0])
    for name in tally.values:
        if name not in tally.invalid_values:  # its earlier values no longer describe the job
            metrics.setdefault(name, _given(tally, name, warmup))
    reader = tally.start.get("reader") or {}
    read = _read(tally, entry, reader.get("headline"))
    metrics |= {name: _by_reader(name, quantity) for name, quantity in read.items()}
    for name, rule in rules.items():
        metrics.pop(name, None)
        if name in tally.extracted:
            metrics[name] = _by_rule(name, rule, tally.extracted[name])
    metrics = {**_resources(tally), **metrics}
    overrun = _overrun(tally)
    if rules or reader:
        first = reader.get("headline") or next(iter([*rules, *read]), "value")
        samples = read[first].samples if first in read else int(first in metrics)
        gating = frozenset(name for name, quantity in read.items() if quantity.gates)
        reading = tally.reading or Reading({})
        is_chosen = bool(rules or reader.get("headline"))
        return JobValues(
            first,
            metrics,
            samples,
            by_rule=True,
            doubts=doubts,
            flaw=overrun,
            gating=gating,
            headline_is_arbitrary=reading.headline_is_arbitrary and not is_chosen,
            sizes_are_partial=reading.sizes_are_partial,
        )
    if entry.may_be_judged_by_wall_time and not tally.rates and not tally.invalid_rates:
        return JobValues("wall_time", metrics, 1)
    if main is None:
        return JobValues("rate", metrics)
    rates = tally.rates[main]
    warmup_samples, flaw = warmup.buckets * rates.width, overrun or unknown_mean
    return JobValues("rate", metrics, rates.count, warmup_samples, doubts=doubts, flaw=flaw)


def _read(tally: Tally, entry: StoredEntry, headline: str | None) -> dict[str, Quantity]:
    if not (tally.reading or tally.curves):
        return {}
    named = entry.judged_names | ({headline} if headline else set())
    return as_named(tally.reading.metrics if tally.reading else {}, tally.curves, named)


def _by_reader(name: str, quantity: Quantity) -> Measure:
    units = quantity.units
    better = quantity.better or direction_of("", units) or rule_direction(name, {}, units)
    return Measure(
        quantity.value, units, better, nature_of(name, units), identity=quantity.identity
    )


def _rate(tally: Tally, stream: Stream, skipped: int) -> tuple[Measure, list[str], str | None]:
    """Return a stream's value, the doubts about it, and its flaw."""
    series = tally.rates[stream]
    if stream.is_of_times:
        return Measure(series.mean(skipped), stream.units, "lower", "time"), [], None
    speed = throughput(series, skipped)
    detail = Detail.WORK if speed.has_uneven_work else None
    return Measure(speed.value, stream.units, "higher", "rate", detail), speed.doubts, speed.flaw


def _overrun(tally: Tally) -> str | None:
    """Return the flaw of a job that gave steps of more time than its workers had."""
    wall_s, workers = tally.end.get("wall_time"), tally.end.get("workers")
    if not isinstance(wall_s, float):
        return None
    room_s = _CLOCK_SLACK * wall_s
    given = [series for stream, series in tally.rates.items() if not stream.timed_by]
    for series in given:
        if series.longest_s > room_s or series.timed_s > room_s * (workers or 1):
            return (
                f"gave steps that add up to {duration(series.timed_s)}, which cannot be true of a "
                f"job that ran for {duration(wall_s)}. Give each step's own time, in seconds, or "
                "one window for all that ran at once"
            )
    return None


def _given(tally: Tally, name: str, warmup: WarmUp) -> Measure:
    series, units = tally.values[name], tally.units.get(name, "")
    own_units = "" if name in tally.shared_units else units
    nature, skipped = nature_of(name, own_units), warmup.buckets_of(series)
    if _CONVERGING.search(name):
        return Measure(series.last, units)
    is_rate = nature == "rate" and min(series.lows) >= 0
    value = series.harmonic_mean(skipped) if is_rate else series.mean(skipped)
    return Measure(value, units, direction_of(name, own_units), nature)


def rule_nature(name: str, rule: dict[str, Any], units: str) -> Nature | None:
    return nature_of(name, units) or nature_of(rule.get("given") or rule.get("key") or "", units)


def rule_direction(name: str, rule: dict[str, Any], units: str) -> Literal["higher", "lower"]:
    source = rule.get("given") or rule.get("key") or ""
    inferred = direction_of(name, units) or direction_of(source, units)
    return rule.get("better") or inferred or ("lower" if is_burden(name, units) else "higher")


def _by_rule(name: str, rule: dict[str, Any], event: dict[str, Any]) -> Measure:
    units = str(event.get("units") or rule.get("units") or "")
    better = rule_direction(name, rule, units)
    return Measure(event["value"], units, better, rule_nature(name, rule, units))


def _resources(tally: Tally) -> dict[str, Measure]:
    end = dict(tally.end)
    measures = {}
    times = [end.get("time"), tally.start.get("time")]
    if "status" not in end and all(isinstance(time, int | float) for time in times):
        end["wall_time"] = end["time"] - tally.start["time"]  # milabench stores no duration
    start_up = end["start_up"] if isinstance(end.get("start_up"), dict) else {}
    for name in ("wall_time", "cpu_time"):
        if isinstance(end.get(name), int | float):
            is_short = start_up.get(name, 0) > _NEGLIGIBLE_START_UP * end[name]
            measures[name] = Measure(
                end[name], "s", "lower", "time", Detail.START_UP if is_short else None
            )
    if isinstance(end.get("peak_memory"), int | float):
        measures["peak_memory"] = Measure(end["peak_memory"] / 2**20, "MiB", "lower")
    return measures
