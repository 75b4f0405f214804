"""JSON documents, whose shapes are part of the public interface."""

import json
import math
from dataclasses import asdict
from typing import Any

from benchbase.analysis.results import BenchmarkResult, JobResult, Summary

FORMAT = 1


def as_json(document: dict[str, Any]) -> str:
    return json.dumps(_finite({"format": FORMAT, **document}), indent=2, default=str) + "\n"


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def one_or_many(documents: list[dict[str, Any]]) -> dict[str, Any]:
    return documents[0] if len(documents) == 1 else {"runs": documents}


def report_document(summary: Summary) -> dict[str, Any]:
    run = summary.stored
    return {
        "run": run.name,
        "path": str(run.path),
        "complete": summary.complete,
        "running": run.state == "running",
        "started": run.started,
        "score": summary.score,
        "milabench": summary.milabench,
        "machine": asdict(run.machine),
        "benchmarks": {name: _benchmark(result) for name, result in summary.benchmarks.items()},
        "warnings": summary.warnings,
    }


def _benchmark(result: BenchmarkResult) -> dict[str, Any]:
    estimate = result.estimate
    return {
        "status": result.status,
        "jobs": len(result.counted_jobs),
        "failed": len(result.failures),
        "samples": result.samples,
        "value": result.value,
        "ci": estimate and estimate.ci,
        "total": result.total,
        "units": estimate and estimate.units,
        "better": estimate and estimate.better,
        "metric": result.headline,
        "weight": result.weight,
        "sizes": result.sizes,
        "tuned": result.stored.entry.get("tuned"),
        "milabench": result.milabench,
        "metrics": {name: asdict(metric) for name, metric in result.metrics.items()},
        "missed_expectations": result.missed,
        "lagging": [asdict(laggard) for laggard in result.laggards],
        "warnings": result.warnings,
        "job_results": [_job(job) for job in result.jobs],
    }


def _job(job: JobResult) -> dict[str, Any]:
    return {
        "id": job.stored.id,
        "status": job.status,
        "value": job.value,
        "samples": job.values.samples,
        "warmup_samples": job.values.warmup_samples,
        "repeat": job.stored.repeat,
        "host": job.stored.host,
        "device": job.stored.device,
        "message": job.message,
        "cause": job.cause,
        "remedy": job.remedy,
        "log": str(job.log) if job.log.exists() else None,
    }
