"""From a stored run to its results. The independent unit is a job, never a step."""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from benchbase.analysis import milabench_figures
from benchbase.analysis.conditions import conditions_in
from benchbase.analysis.device_use import device_metrics, device_warnings
from benchbase.analysis.fleet.verdicts import judge_run
from benchbase.analysis.job_results import read_job
from benchbase.analysis.laggards import lagging_jobs, lagging_places
from benchbase.analysis.limits import hold_to_limits
from benchbase.analysis.metrics import unusable_thresholds
from benchbase.analysis.peak_shares import of_peak
from benchbase.analysis.results import BenchmarkResult, Estimate, JobResult, Summary
from benchbase.analysis.run_gate import gate_of_run
from benchbase.analysis.validations import validate
from benchbase.core.direction import adds_up, as_speed
from benchbase.core.records import replace
from benchbase.core.stored_entry import StoredEntry
from benchbase.core.text import counted, first_and_count, listed
from benchbase.core.verdicts import Status
from benchbase.metrics.units import converted
from benchbase.metrics.values import RESOURCES, Measure
from benchbase.stats.intervals import mean_interval, weighted_geometric_mean
from benchbase.store.manifest import State
from benchbase.store.profiles import SPEEDSCOPE, load_profile, profile_folder
from benchbase.store.reader import open_run
from benchbase.store.runs import StoredRun, is_in_the_future

_WORST_FIRST = (Status.FAILED, Status.TIMEOUT, Status.INTERRUPTED, Status.OK, Status.SKIPPED)


def summarize(path: Path) -> Summary:
    return summarize_stored(open_run(path))


def summarize_stored(run: StoredRun) -> Summary:
    warnings = list(run.warnings)
    if is_in_the_future(run.started):
        days = ((run.started or 0) - time.time()) / 86400
        warnings.append(
            f"{run.name} is dated {days:,.1f} days in the future, so it passes for the latest run. "
            "Check the clock of this machine and of the one that ran it"
        )
    by_benchmark: dict[str, list[JobResult]] = defaultdict(list)
    for stored_job in run.jobs:
        by_benchmark[stored_job.benchmark].append(read_job(run, stored_job, warnings.append))
    jobs = [job for of_benchmark in by_benchmark.values() for job in of_benchmark]
    benchmarks = {
        name: _summarize_benchmark(name, run, by_benchmark[name])
        for name in run.benchmarks
        if name in by_benchmark
    }
    used_gpus = {job.stored.device for job in jobs} - {None}
    if 0 < run.machine.cpu_count < min(len(used_gpus), len(run.machine.devices)):
        warnings.append(
            f"{run.name} had {counted(run.machine.cpu_count, 'CPU')} for {len(used_gpus)} GPUs, "
            "which may have held its jobs back. On Slurm, ask for more with --cpus"
        )
    was_cut_off = any(job.status is Status.INTERRUPTED for job in jobs)
    summary = Summary(
        stored=run,
        complete=run.state in (State.COMPLETE, State.UNKNOWN) and not was_cut_off,
        benchmarks=benchmarks,
        score=_score(list(benchmarks.values())),
        milabench=milabench_figures.of_run(list(benchmarks.values())),
        warnings=warnings,
        gpus=conditions_in([(run.machine_of(job.stored), job.tally) for job in jobs]),
    )
    holds_variants = run.is_experiment and not run.request.reproduces
    return summary if holds_variants else _judged(summary)


def _judged(summary: Summary) -> Summary:
    """Add what the run's places say of each other, and the gate."""
    run = summary.stored
    places = {(job.host, job.device) for job in run.jobs}
    has_a_fault = any(gpu.faults for gpu in summary.gpus)
    nodes = judge_run(summary) if len(places) > 1 or run.request.each_node or has_a_fault else None
    lagging = lagging_places(nodes) if nodes else {}
    benchmarks = {
        name: replace(result, laggards=lagging.get(name) or lagging_jobs(result))
        for name, result in summary.benchmarks.items()
    }
    summary = replace(summary, benchmarks=benchmarks, nodes=nodes)
    return replace(summary, gate=gate_of_run(summary))


def _summarize_benchmark(name: str, run: StoredRun, jobs: list[JobResult]) -> BenchmarkResult:
    stored = run.benchmarks[name]
    held = hold_to_limits(run.machine_of, stored.entry, _in_like_units(_with_one_headline(jobs)))
    jobs = held.jobs
    missed = held.missed
    good = [job for job in jobs if job.status is Status.OK]
    headline = (good or jobs)[0].values.headline
    metrics = _metrics(good, jobs)
    warnings = [*stored.notes, *_job_warnings(jobs), *device_warnings(good), *held.left_out]
    missed += _lost_tests(good)
    missed += validate(stored.entry, good, warnings)
    if changed := _changed_variables(good):
        warnings.append(f"its jobs inherited different values of {', '.join(changed)}")
    if _differ_in_units_or_sizes(good):
        missed.append("its jobs differ in units or sizes, so they have no common value")
        del metrics[headline]
    estimate = metrics.get(headline) if any(job.value is not None for job in good) else None
    total = _total(jobs, estimate, warnings)
    metrics |= device_metrics(jobs, estimate)
    if good:
        warnings += _threshold_warnings(stored.entry, metrics, good[0])
    peak = of_peak(run, stored.entry, good) if estimate else None
    if peak:
        warnings += peak.warnings
        missed += peak.impossible
    profile = _profile_file(run, name, warnings)
    statuses = {job.status for job in jobs}
    if missed:
        statuses.add(Status.FAILED)
    return BenchmarkResult(
        name=name,
        stored=stored,
        status=next(status for status in _WORST_FIRST if status in statuses),
        jobs=jobs,
        headline=headline,
        estimate=estimate,
        total=total,
        weight=stored.entry.weight,
        metrics=metrics,
        missed=missed,
        unlimited=held.unlimited,
        warnings=warnings,
        milabench=milabench_figures.of_benchmark(jobs),
        of_peak=peak,
        profile=profile,
    )


def _differ_in_units_or_sizes(good: list[JobResult]) -> bool:
    kinds = {(job.values.value.units, str(job.tally.sizes)) for job in good if job.values.value}
    return len(kinds) > 1


def _threshold_warnings(
    entry: StoredEntry, metrics: dict[str, Estimate], job: JobResult
) -> list[str]:
    directed = [name for name, metric in metrics.items() if metric.better]
    unusable = unusable_thresholds(entry, [*directed, *job.tally.curves])
    return [f"its threshold for '{name}' {why}" for name, why in unusable.items()]


def _profile_file(run: StoredRun, name: str, warnings: list[str]) -> Path | None:
    """Return the file that speedscope opens, and add the profile's problems to `warnings`."""
    profile = load_profile(run.path, name) if run.request.profile else None
    if not profile:
        return None
    warnings += [problem.rstrip(".") for problem in profile.problems]
    folder = profile_folder(run.path, name) if profile.functions else None
    return folder / SPEEDSCOPE if folder else None


def _with_one_headline(jobs: list[JobResult]) -> list[JobResult]:
    """Head all jobs by a test that they share, since each may list its tests in another order."""
    good = [job.values for job in jobs if job.status is Status.OK]
    headlines = dict.fromkeys(values.headline for values in good)
    if len(headlines) < 2:
        return jobs
    shared = (name for name in headlines if all(name in values.metrics for values in good))
    headline = next(shared, good[0].headline)
    return [replace(job, values=replace(job.values, headline=headline)) for job in jobs]


def _lost_tests(good: list[JobResult]) -> list[str]:
    """Name the jobs that lack a test which another job gave in the same place."""
    by_place: dict[object, set[str]] = defaultdict(set)
    for job in good:
        by_place[job.stored.host, job.stored.device] |= job.values.gating
    return [
        f"{job.stored.id} gave no {listed(sorted(lost))}, as its other jobs did"
        for job in good
        if (lost := by_place[job.stored.host, job.stored.device] - job.values.metrics.keys())
    ]


def _in_like_units(jobs: list[JobResult]) -> list[JobResult]:
    """Convert each metric to the units of its first job. A tool may print 950 us, then 1.02 ms."""
    first_units: dict[str, str] = {}
    return [_in_units(job, first_units) if job.status is Status.OK else job for job in jobs]


def _in_units(job: JobResult, first_units: dict[str, str]) -> JobResult:
    """Convert what the job's rules extracted, and add the units of new metrics to `first_units`."""
    changed = {}
    for name, measure in job.values.metrics.items():
        wanted = first_units.setdefault(name, measure.units)
        if wanted != measure.units and name in job.tally.extracted:
            value = converted(measure.value, measure.units, wanted)
            if value is not None:
                changed[name] = replace(measure, value=value, units=wanted)
    if not changed:
        return job
    return replace(job, values=replace(job.values, metrics=job.values.metrics | changed))


def _changed_variables(good: list[JobResult]) -> list[str]:
    """Return the variables that differ between one machine's jobs, as they may after --resume."""
    first: dict[str, dict[str, str]] = {}
    changed: set[str] = set()
    for job in good:
        if job.variables is not None:
            usual = first.setdefault(job.stored.host, job.variables)
            changed |= {name for name, _ in usual.items() ^ job.variables.items()}
    return sorted(changed)


def _metrics(good: list[JobResult], jobs: list[JobResult]) -> dict[str, Estimate]:
    measures: dict[str, list[Measure]] = defaultdict(list)
    for job in good or jobs:
        for name, measure in job.values.metrics.items():
            # What failed jobs cost is worth knowing; what they measured is not.
            if good or name in RESOURCES:
                measures[name].append(measure)
    estimates = {}
    for name, by_job in measures.items():
        values = [measure.value for measure in by_job]
        mean = statistics.fmean(values)
        estimates[name] = Estimate(mean, mean_interval(values), by_job[0].units, by_job[0].better)
    return estimates


def _total(jobs: list[JobResult], estimate: Estimate | None, warnings: list[str]) -> float | None:
    """Return what one machine does at once. Trials that lost a job count only if all did."""
    if estimate is None:
        return None
    if not adds_up(estimate.better):
        return estimate.value
    trials: dict[object, list[float | None]] = defaultdict(list)
    for job in jobs:
        if job.status is not Status.SKIPPED:
            trials[job.stored.trial].append(job.value)
    whole = [values for values in trials.values() if None not in values]
    if not whole:
        warnings.append("its total, and so the score, lacks the jobs that have no result")
    usable = whole or [values for values in trials.values() if set(values) != {None}]
    return statistics.fmean(sum(filter(None, values)) for values in usable)


def _score(benchmarks: list[BenchmarkResult]) -> float | None:
    return score_of(
        (result.total, result.estimate.better if result.estimate else None, result.weight)
        for result in benchmarks
    )


def score_of(totals: Iterable[tuple[float | None, str | None, float]]) -> float | None:
    """Return the score for each benchmark's total, direction and weight."""
    terms = []
    for total, better, weight in totals:
        if weight > 0:
            if not total or total < 0:
                return None
            terms.append((as_speed(total, better), weight))
    return weighted_geometric_mean(terms) if terms else None


def _job_warnings(jobs: list[JobResult]) -> list[str]:
    affected: dict[str, list[str]] = defaultdict(list)
    for job in jobs:
        for warning in job.warnings:
            affected[warning].append(job.stored.id)
    return [f"{first_and_count(ids)}: {warning}" for warning, ids in affected.items()]
