"""The figures that milabench would print, flaws included, for comparison with published ones."""

import math
from collections import defaultdict

from benchbase.analysis.results import BenchmarkResult, JobResult
from benchbase.stats.series import Moments


def _trimmed(samples: Moments) -> tuple[int, float, float]:
    """Return count, mean and deviation, without the two extremes if there are five or more."""
    count, total, squares = samples.count, samples.total, samples.squares
    if count >= 5:
        count -= 2
        total -= samples.low + samples.high
        squares -= samples.low**2 + samples.high**2
    if not count:
        return 0, math.nan, math.nan
    return count, total / count, math.sqrt(max(0, squares / count - (total / count) ** 2))


def _succeeded(job: JobResult) -> bool:
    tally = job.tally
    clean = tally.end.get("return_code") == 0 and not tally.nan_loss and tally.train_rates.count > 0
    return tally.stopped or job.stored.is_worker or clean


def of_benchmark(jobs: list[JobResult]) -> dict[str, float | None]:
    files = [job for job in jobs if job.tally.config and job.tally.starts == 1 and job.tally.end]
    pooled = Moments()
    by_device: dict[object, Moments] = defaultdict(Moments)
    for job in files:
        pooled.merge(job.tally.train_rates)
        if job.stored.device is not None and job.tally.train_rates.count:
            by_device[job.stored.device].merge(job.tally.train_rates)
    count, perf, deviation = _trimmed(pooled)
    total = sum(_trimmed(samples)[1] for samples in by_device.values())
    failed = sum(not _succeeded(job) for job in files)
    spread = 100 * deviation / perf if perf else math.nan
    figures = {
        "n": len(files),
        "fail": failed,
        "perf": perf,
        "std%": spread,
        "sem%": spread / math.sqrt(count or 1),
        "score": (total if total > 0 else perf) * (1 - failed / max(len(files), 1)),
    }
    return {name: value if math.isfinite(value) else None for name, value in figures.items()}


def of_run(benchmarks: list[BenchmarkResult]) -> dict[str, float | None]:
    terms = []
    for benchmark in benchmarks:
        if benchmark.milabench["n"] and benchmark.stored.entry.counts_in_milabench_score:
            terms.append((benchmark.weight, math.log1p(max(0, benchmark.milabench["score"] or 0))))
    weights = sum(weight for weight, _ in terms)
    files = sum(benchmark.milabench["n"] or 0 for benchmark in benchmarks)
    failed = sum(benchmark.milabench["fail"] or 0 for benchmark in benchmarks)
    return {
        "score": math.exp(sum(weight * term for weight, term in terms) / weights)
        if weights
        else -1.0,
        "failure_rate": failed / max(files, 1),
    }
