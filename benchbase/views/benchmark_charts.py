"""The charts of one benchmark: its curves, its rates and load over time, and its jobs' spread."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from benchbase.analysis.device_use import own_devices
from benchbase.analysis.places import place_name
from benchbase.analysis.results import BenchmarkResult, JobResult
from benchbase.core.hostlists import fold
from benchbase.core.records import replace
from benchbase.core.verdicts import Status
from benchbase.metrics.reading import Curve
from benchbase.metrics.units import parse_unit
from benchbase.stats.series import BucketSeries
from benchbase.views.job_names import job_names
from benchbase.views.pictures import BLUE, Chart, Charts, Trace

_MOST_LINES = 16
_MOST_POINTS = 200


class _Line(NamedTuple):
    name: str
    job: JobResult
    series: BucketSeries


def benchmark_charts(result: BenchmarkResult) -> Charts:
    names = job_names(result.jobs)
    charts = [_curve(name, curve) for name, curve in list(result.curves.items())[:_MOST_LINES]]
    charts += [_rates(result, names), _spread(result, names), _load(result, names)]
    return Charts([chart for chart in charts if chart.traces])


def step_times(series: BucketSeries, began: object) -> list[float] | None:
    """Return the seconds into the job at which each step ended, or None if those are unknown."""
    if not isinstance(began, int | float) or not all(time >= began for time in series.times):
        return None
    # Steps may be reported together, and late. But each had ended before the next began.
    times = list(series.times)
    for step in reversed(range(len(times) - 1)):
        if not math.isnan(series.seconds[step + 1]):
            times[step] = min(times[step], times[step + 1] - series.seconds[step + 1])
    if times[0] < began:  # its steps overlap, or their seconds are not the clock's
        times = list(series.times)
    is_spread = len({round(time, 2) for time in times}) > min(_MOST_POINTS, len(times)) / 2
    return [time - began for time in times] if is_spread else None


def _over_time(lines: Sequence[_Line], scale: int = 1) -> Chart:
    lines = lines[:_MOST_LINES]
    all_times = [step_times(line.series, line.job.tally.start.get("time")) for line in lines]
    is_timed = all(all_times)
    traces = []
    for (name, _, series), times in zip(lines, all_times, strict=True):
        places = times if times and is_timed else range(1, series.count + 1, series.width)
        means = series.means
        steps_in_a_point = math.ceil(len(series.times) / _MOST_POINTS)
        x, y = [], []
        for start in range(0, len(means), steps_in_a_point):
            merged = means[start : start + steps_in_a_point]
            x.append(round(places[start], 2))
            y.append(float(f"{scale * sum(merged) / len(merged):.4g}"))  # keeps the page light
        traces.append(Trace(name, x, y, "lines"))
    x_title = "time since the job began, s" if is_timed else "measurement, in order"
    return Chart(x_title=x_title, traces=traces)


def _rates(result: BenchmarkResult, names: dict[str, str]) -> Chart:
    lines, units = [], ""
    for job in result.jobs:
        stream = job.tally.main_stream()
        if stream and job.tally.rates[stream].count > 1:
            name = names[job.stored.id]
            if job.status is not Status.OK:
                name += f" ({job.status})"
            lines.append(_Line(name, job, job.tally.rates[stream]))
            units = units or stream.units
    return replace(_over_time(lines), title="Rate over time", y_title="rate", units=units)


def _load(result: BenchmarkResult, names: dict[str, str]) -> Chart:
    lines = []
    for job in result.jobs:
        for device, use in own_devices(job).items():
            name = names[job.stored.id]
            if job.stored.device is None:
                name += f", GPU {device}"
            if use.load.count > 1:
                lines.append(_Line(name, job, use.load))
    chart = _over_time(lines, scale=100)
    return replace(
        chart, title="GPU load", y_title="time busy", units="%", level=("always busy", 100)
    )


def _curve(name: str, curve: Curve) -> Chart:
    x = [x for x, _ in curve.points]
    y = [y for _, y in curve.points]
    labels = list(map(curve.label, x))
    # Sizes double from row to row and may start at zero, so each gets an equal step.
    places = labels if curve.x_units == "B" else x
    is_time = parse_unit(curve.units).nature == "time"
    return Chart(
        title=f"{name} by {curve.along}",
        x_title=", ".join(filter(None, [curve.along, curve.x_units.removeprefix("B")])),
        y_title=name,
        traces=[
            Trace("", places, y, "lines"),
            Trace("", places, y, "markers", labels=labels, colour=BLUE),
        ],
        log_y=is_time and min(y, default=0) > 0 and max(y) > 100 * min(y),
        better="lower" if is_time else None,
        units=curve.units,
    )


def _spread(result: BenchmarkResult, names: dict[str, str]) -> Chart:
    jobs = [job for job in result.jobs if job.value is not None]
    if not result.estimate or len(jobs) < 2:
        return Chart(traces=[])
    has_several_nodes = len({tuple(job.nodes) for job in jobs}) > 1
    places: Sequence[str | int] = [
        place_name(fold(job.nodes) if has_several_nodes else "", job.stored.device)
        or names[job.stored.id]
        for job in jobs
    ]
    x_title = ""
    if len(set(places)) > _MOST_LINES:
        jobs.sort(key=lambda job: job.value or 0, reverse=result.estimate.better == "lower")
        places, x_title = range(1, len(jobs) + 1), "jobs, slowest first"
    labels = [names[job.stored.id] for job in jobs]
    return Chart(
        title="Each job against its peers",
        x_title=x_title,
        y_title=result.headline,
        traces=[Trace("a job", places, [job.value for job in jobs], "markers", labels=labels)],
        level=("their mean", result.value),
        from_zero=False,
        better=result.estimate.better,
        units=result.estimate.units,
    )
