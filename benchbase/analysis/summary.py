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
from benchbase.core.records import replace
from benchbase.core.text import counted, listed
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
    jobs: dict[str, list[JobResult]] = defaultdict(list)
    for job in run.jobs:
        jobs[job.benchmark].append(read_job(run, job, warnings.append))
    benchmarks = {
        name: _summarize_benchmark(name, run, jobs[name]) for name in run.benchmarks if jobs[name]
    }
    used = {job.stored.device for results in jobs.values() for job in results} - {None}
    if 0 < run.machine.cpu_count < min(len(used), len(run.machine.devices)):
        warnings.append(
            f"{run.name} had {counted(run.machine.cpu_count, 'CPU')} for {len(used)} GPUs, which "
            "may have held its jobs back. On Slurm, ask for more with --cpus"
        )
    cut_off = any(job.status is Status.INTERRUPTED for results in jobs.values() for job in results)
    summary = Summary(
        stored=run,
        complete=run.state in (State.COMPLETE, State.UNKNOWN) and not cut_off,
        benchmarks=benchmarks,
        score=_score(list(benchmarks.values())),
        milabench=milabench_figures.of_run(list(benchmarks.values())),
        warnings=warnings,
        gpus=conditions_in(
            [(run.machine_of(j.stored), j.tally) for own in jobs.values() for j in own]
        ),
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
    jobs, missed = held.jobs, held.missed
    good = [job for job in jobs if job.status is Status.OK]
    headline = (good or jobs)[0].values.headline
    metrics = _metrics(good, jobs)
    warnings = [*stored.notes, *_job_warnings(jobs), *device_warnings(good), *held.left_out]
    missed += _lost_tests(good)
    missed += validate(stored.entry, good, warnings)
    if changed := _changed_variables(good):
        warnings.append(f"its jobs inherited different values of {', '.join(changed)}")
    if (
        len({(job.values.value.units, str(job.tally.sizes)) for job in good if job.values.value})
        > 1
    ):
        missed.append("its jobs differ in units or sizes, so they have no common value")
        del metrics[headline]
    estimate = metrics.get(headline) if any(job.value is not None for job in good) else None
    total = _total(jobs, estimate, warnings)
    metrics |= device_metrics(jobs, estimate)
    if good:
        directed = [name for name, metric in metrics.items() if metric.better]
        directed += [curve for job in good[:1] for curve in job.tally.curves]
        unusable = unusable_thresholds(stored.entry, directed)
        warnings += [f"its threshold for '{name}' {why}" for name, why in unusable.items()]
    peak = of_peak(run, stored.entry, good) if estimate else None
    if peak:
        warnings += peak.warnings
        missed += peak.impossible
    profile = load_profile(run.path, name) if run.request.profile else None
    folder = profile_folder(run.path, name) if profile and profile.functions else None
    warnings += [problem.rstrip(".") for problem in profile.problems] if profile else []
    statuses = {job.status for job in jobs} | ({Status.FAILED} if missed else set())
    weight = stored.entry.get("weight", 1.0)
    return BenchmarkResult(
        name=name,
        stored=stored,
        status=next(status for status in _WORST_FIRST if status in statuses),
        jobs=jobs,
        headline=headline,
        estimate=estimate,
        total=total,
        weight=float(weight) if isinstance(weight, int | float) else 1.0,
        metrics=metrics,
        missed=missed,
        unlimited=held.unlimited,
        warnings=warnings,
        milabench=milabench_figures.of_benchmark(jobs),
        of_peak=peak,
        profile=folder and folder / SPEEDSCOPE,
    )


def _with_one_headline(jobs: list[JobResult]) -> list[JobResult]:
    """A tool may list its tests in another order in each job. All go by one that they share."""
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
    """A tool may print 950 us in one job and 1.02 ms in the next."""
    units: dict[str, str] = {}
    alike = []
    for job in jobs:
        changed = {}
        for name, measure in job.values.metrics.items() if job.status is Status.OK else ():
            wanted = units.setdefault(name, measure.units)
            if wanted != measure.units and name in job.tally.extracted:
                value = converted(measure.value, measure.units, wanted)
                changed[name] = (
                    measure if value is None else replace(measure, value=value, units=wanted)
                )
        values = replace(job.values, metrics=job.values.metrics | changed) if changed else None
        alike.append(replace(job, values=values) if values else job)
    return alike


def _changed_variables(good: list[JobResult]) -> list[str]:
    """Between the jobs of one machine, as after --resume in another shell."""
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
    for name, found in measures.items():
        values = [measure.value for measure in found]
        mean = statistics.fmean(values)
        estimates[name] = Estimate(mean, mean_interval(values), found[0].units, found[0].better)
    return estimates


def _total(jobs: list[JobResult], estimate: Estimate | None, warnings: list[str]) -> float | None:
    """What one machine does at once. Trials that lost a job count only if all did."""
    if estimate is None or estimate.better == "lower":  # times do not add up
        return estimate.value if estimate else None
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
        (b.total, b.estimate.better if b.estimate else None, b.weight) for b in benchmarks
    )


def score_of(totals: Iterable[tuple[float | None, str | None, float]]) -> float | None:
    """From each benchmark's total, direction and weight."""
    terms = []
    for total, better, weight in totals:
        if weight > 0:
            if not total or total < 0:
                return None
            terms.append((1 / total if better == "lower" else total, weight))
    return weighted_geometric_mean(terms) if terms else None


def _job_warnings(jobs: list[JobResult]) -> list[str]:
    affected: dict[str, list[str]] = defaultdict(list)
    for job in jobs:
        for warning in job.warnings:
            affected[warning].append(job.stored.id)
    return [
        f"{ids[0]}{f' and {len(ids) - 1} more' if ids[1:] else ''}: {warning}"
        for warning, ids in affected.items()
    ]
