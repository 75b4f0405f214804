"""JSON documents, whose shapes are public. The library hands out the same values."""

import json
import math
from datetime import datetime, timezone
from enum import Enum
from typing import TYPE_CHECKING, Any

from benchbase.analysis.conditions import GpuCondition
from benchbase.analysis.expectations import Miss
from benchbase.analysis.gate import Gate
from benchbase.analysis.results import BenchmarkResult, Estimate, JobResult, Laggard, Summary
from benchbase.analysis.scaling import Scaling, scalings
from benchbase.core.machine import Machine
from benchbase.core.records import Struct, asdict
from benchbase.core.text import number
from benchbase.core.verdicts import Cause, Reason, Status
from benchbase.metrics.reading import Curve
from benchbase.store.base import Base
from benchbase.store.manifest import State

if TYPE_CHECKING:  # they import SciPy, which a report does without
    from benchbase.analysis.changes import Change
    from benchbase.analysis.compare import Comparison
    from benchbase.analysis.history import Timeline
    from benchbase.analysis.profiles import Shift

FORMAT = 1


def as_json(document: Any) -> str:
    return json.dumps({"format": FORMAT, **plain(document)}, indent=2, default=str) + "\n"


def plain(value: Any) -> Any:
    """As JSON holds it, without NaN."""
    if isinstance(value, Struct):
        value = {key: item for key, item in asdict(value).items() if not key.startswith("_")}
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value.value if isinstance(value, Enum) else value


def one_or_many(documents: list[Any]) -> Any:
    return documents[0] if len(documents) == 1 else {"runs": documents}


class Document(Struct, frozen=True):
    def to_dict(self) -> dict[str, Any]:
        """What the command prints with --format json."""
        return {"format": FORMAT, **plain(self)}


class JobReport(Struct, frozen=True):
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


class BenchmarkReport(Struct, frozen=True):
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


class Report(Document, frozen=True):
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
    scaling: dict[str, Scaling]
    warnings: list[str]
    gate: Gate
    _summary: Summary
    _base: Base | None

    def __repr__(self) -> str:
        results = (
            f"{name} {number(one.value)} {one.units}"
            if one.status is Status.OK
            else f"{name} {one.status}"
            for name, one in self.benchmarks.items()
        )
        return f"<Report of {self.run}: {', '.join(results)}>"

    def rows(self) -> list[dict[str, Any]]:
        """One for each job and metric. A job without a good result has one row, with no value."""
        date = None if self.started is None else datetime.fromtimestamp(self.started, timezone.utc)
        rows = []
        for name, result in self._summary.benchmarks.items():
            for job in result.jobs:
                stored, good = job.stored, job.values.metrics if job.status is Status.OK else {}
                row: dict[str, Any] = {
                    "run": self.run,
                    "date": date,
                    "benchmark": name,
                    "job": stored.id,
                }
                row |= {"repeat": stored.repeat, "host": stored.host, "device": stored.device}
                cells: list[Any] = [(key, one.value, one.units) for key, one in good.items()]
                for metric, value, units in cells or [(result.headline, None, "")]:
                    own = {
                        "status": str(job.status),
                        "metric": metric,
                        "value": value,
                        "units": units,
                    }
                    rows.append(row | own)
        return rows


class Overall(Struct, frozen=True):
    ratio: float | None
    left_out: list[str]


class Compared(Document, frozen=True):
    base: str
    new: str
    benchmarks: "dict[str, Change]"
    overall: Overall
    regressions: list[str]
    differences: list[str]
    profiles: "dict[str, Shift]"
    gate: Gate


class History(Document, frozen=True):
    series: "dict[str, Timeline]"


def compared(one: "Comparison") -> Compared:
    overall = Overall(one.overall, one.left_out)
    return Compared(
        one.base.name,
        one.new.name,
        one.benchmarks,
        overall,
        one.regressions,
        one.differences,
        one.profiles,
        one.gate,
    )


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
        tuned=result.stored.entry.get("tuned"),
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
        *(stored.id, job.status, job.value, job.values.samples, job.values.warmup_samples),
        *(stored.repeat, stored.host, stored.device, message, verdict.reason_code),
        *(verdict.cause, verdict.cause_code, verdict.remedy),
        log=str(job.log) if job.log.exists() else None,
        nodes=job.nodes,
        missed_expectations=job.misses,
        of_peak=of_peak,
    )
