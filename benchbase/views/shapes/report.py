"""The JSON of `report` and `run`. The library hands out the same values."""

from collections.abc import Sequence
from datetime import datetime, timezone
from typing import Any

from benchbase.analysis.conditions import GpuCondition
from benchbase.analysis.expectations import Miss
from benchbase.analysis.gate import Gate
from benchbase.analysis.results import BenchmarkResult, Estimate, JobResult, Laggard, Summary
from benchbase.analysis.scaling import ScalingResult, scalings
from benchbase.core.machine import Machine
from benchbase.core.text import number
from benchbase.core.verdicts import Cause, Reason, Status
from benchbase.metrics.reading import Curve
from benchbase.store.base import Base
from benchbase.store.manifest import State
from benchbase.views.shapes.encoding import Shape, TopShape, one_or_many, plain


class JobReport(Shape, frozen=True):
    id: str
    status: Status
    value: float | None
    samples: int
    warmup_samples: int
    repeat: int
    host: str
    device: int | str | None
    message: str | None
    reason_code: Reason | None
    cause: str | None
    cause_code: Cause | None
    remedy: str | None
    log: str | None
    nodes: list[str]
    missed_expectations: list[Miss]
    of_peak: float | None


class BenchmarkReport(Shape, frozen=True):
    status: Status
    jobs: int
    failed: int
    samples: int
    value: float | None
    ci: tuple[float, float] | None
    total: float | None
    units: str | None
    of_peak: float | None
    better: str | None
    profile: str | None
    metric: str
    weight: float
    sizes: dict[str, Any]
    tuned: dict[str, Any] | None
    milabench: dict[str, float | None]
    metrics: dict[str, Estimate]
    curves: dict[str, Curve]
    modules: dict[str, str]
    tools: dict[str, str]
    missed_expectations: list[str]
    lagging: list[Laggard]
    warnings: list[str]
    job_results: list[JobReport]


class Report(TopShape, frozen=True):
    run: str
    path: str
    complete: bool
    running: bool
    started: float | None
    user: str | None
    score: float | None
    milabench: dict[str, float | None]
    machine: Machine
    gpus: list[GpuCondition]
    benchmarks: dict[str, BenchmarkReport]
    scaling: dict[str, ScalingResult]
    warnings: list[str]
    gate: Gate
    _summary: Summary
    _base: Base | None

    def __repr__(self) -> str:
        results = [
            f"{name} {number(result.value)} {result.units}"
            if result.status is Status.OK
            else f"{name} {result.status}"
            for name, result in self.benchmarks.items()
        ]
        return f"<Report of {self.run}: {', '.join(results)}>"

    def rows(self) -> list[dict[str, Any]]:
        """Return a row for each job and metric. A job without a good result has one, with no value."""
        date = None if self.started is None else datetime.fromtimestamp(self.started, timezone.utc)
        rows = []
        for name, result in self._summary.benchmarks.items():
            for job in result.jobs:
                of_job = {
                    "run": self.run,
                    "date": date,
                    "benchmark": name,
                    "job": job.stored.id,
                    "repeat": job.stored.repeat,
                    "host": job.stored.host,
                    "device": job.stored.device,
                    "status": str(job.status),
                }
                measures = job.values.metrics if job.status is Status.OK else {}
                for metric, measure in measures.items():
                    rows.append(
                        {**of_job, "metric": metric, "value": measure.value, "units": measure.units}
                    )
                if not measures:
                    rows.append({**of_job, "metric": result.headline, "value": None, "units": ""})
        return rows


def report_of(summary: Summary, base: Base | None = None) -> Report:
    run = summary.stored
    return Report(
        run=run.name,
        path=str(run.path),
        complete=summary.complete,
        running=run.state is State.RUNNING,
        started=run.started,
        user=run.user,
        score=summary.score,
        milabench=summary.milabench,
        machine=run.machine,
        gpus=summary.gpus,
        benchmarks={name: _benchmark(result) for name, result in summary.benchmarks.items()},
        scaling=scalings(summary),
        warnings=summary.warnings,
        gate=summary.gate,
        _summary=summary,
        _base=base,
    )


def _benchmark(result: BenchmarkResult) -> BenchmarkReport:
    estimate, shares = result.estimate, result.of_peak.by_job if result.of_peak else {}
    return BenchmarkReport(
        status=result.status,
        jobs=len(result.counted_jobs),
        failed=len(result.failures),
        samples=result.samples,
        value=result.value,
        ci=estimate.ci if estimate else None,
        total=result.total,
        units=estimate.units if estimate else None,
        of_peak=result.peak_share,
        profile=str(result.profile) if result.profile else None,
        better=estimate.better if estimate else None,
        metric=result.headline,
        weight=result.weight,
        sizes=result.sizes,
        tuned=result.stored.entry.tuned,
        milabench=result.milabench,
        metrics=result.metrics,
        curves=result.curves,
        modules=result.stored.modules,
        tools=result.stored.tools,
        missed_expectations=result.missed,
        lagging=result.laggards,
        warnings=result.warnings,
        job_results=[_job(job, shares.get(job.stored.id)) for job in result.jobs],
    )


def _job(job: JobResult, of_peak: float | None) -> JobReport:
    stored, verdict = job.stored, job.verdict
    message = verdict.message or "; ".join(miss.message for miss in job.misses) or None
    return JobReport(
        id=stored.id,
        status=job.status,
        value=job.value,
        samples=job.values.samples,
        warmup_samples=job.values.warmup_samples,
        repeat=stored.repeat,
        host=stored.host,
        device=stored.device,
        message=message,
        reason_code=verdict.reason_code,
        cause=verdict.cause,
        cause_code=verdict.cause_code,
        remedy=verdict.remedy,
        log=str(job.log) if job.log_bytes is not None else None,
        nodes=job.nodes,
        missed_expectations=job.misses,
        of_peak=of_peak,
    )


def reports_shape(summaries: Sequence[Summary], price: float | None) -> Any:
    shapes = [plain(report_of(summary)) for summary in summaries]
    if price:
        for shape, summary in zip(shapes, summaries, strict=True):
            shape["price_per_score"] = summary.price_per_score(price)
    return one_or_many(shapes)


def key_metrics_of(result: BenchmarkResult) -> dict[str, Any]:
    entry, dataset = result.stored.entry, result.stored.dataset
    samples = entry.dataset_samples or (dataset and dataset.files)
    of_readers = [name for job in result.jobs for name in sorted(job.values.gating)]
    metrics = {}
    for name in (result.headline, *entry.rules, *of_readers):
        estimate = result.metrics.get(name)
        metrics[name] = {"value": estimate.value, "units": estimate.units} if estimate else None
    return {
        "status": result.status,
        "metrics": metrics,
        "dataset_bytes": dataset.bytes if dataset else None,
        "dataset_files": dataset.files if dataset else None,
        "bytes_per_sample": dataset.bytes / samples if dataset and samples else None,
        "max_batch_size": entry.max_batch_size,
    }


def key_metrics_shape(summaries: Sequence[Summary]) -> Any:
    shapes = []
    for summary in summaries:
        entries = {name: key_metrics_of(result) for name, result in summary.benchmarks.items()}
        shapes.append({"run": summary.stored.name, "benchmarks": entries})
    return one_or_many(shapes)
