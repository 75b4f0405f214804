"""One benchmark of a report in full: its charts, its profile, its metrics and its jobs."""

from benchbase.analysis.evidence import Evidence
from benchbase.analysis.results import BenchmarkResult
from benchbase.core.verdicts import Status
from benchbase.views.benchmark_charts import benchmark_charts
from benchbase.views.cells import Cell, amount, badge
from benchbase.views.document import Block, Fold, OnPage, Table, first_rows
from benchbase.views.job_names import job_names
from benchbase.views.links import Links, anchor
from benchbase.views.profiles import profile_blocks
from benchbase.views.remarks import interval_of

_MOST_JOBS = 64
_RESOURCES = {"wall_time": "wall time", "cpu_time": "CPU time", "peak_memory": "peak memory"}


def benchmark_fold(result: BenchmarkResult, evidence: Evidence, links: Links) -> Fold:
    blocks: list[Block] = []
    if trend := links.trend(result.name):
        blocks.append(Cell("Its trend over time", trend))
    blocks.append(OnPage(lambda: [benchmark_charts(result)]))
    if profile := evidence.profiles.get(result.name):
        blocks += profile_blocks(profile)
    if result.metrics:
        rows = [
            [name, amount(metric.value, metric.units), interval_of(metric)]
            for name, metric in result.metrics.items()
        ]
        blocks.append(Fold("Every metric", [Table(["metric", "value", "95% interval"], rows)]))
    if result.counted_jobs:
        blocks.append(
            Fold("Jobs and their use of resources", first_rows(_jobs(result), _MOST_JOBS))
        )
    sizes = [f"{name}={size}" for name, size in result.sizes.items()]
    if words := [*result.stored.arguments, *sizes]:
        blocks.append(Fold("Arguments and sizes", [" ".join(words)]))
    aside = badge(result.status)
    if result.status is Status.OK and result.estimate:
        aside = amount(result.value, result.estimate.units)
    return Fold(result.name, blocks, aside, anchor(result.name), is_open=bool(result.curves))


def _jobs(result: BenchmarkResult) -> Table:
    jobs, names = result.jobs, job_names(result.jobs)
    if len(jobs) > _MOST_JOBS:  # the failed and the slowest must be among those shown
        sign = -1 if result.estimate and result.estimate.better == "lower" else 1
        jobs = sorted(jobs, key=lambda job: (job.status is Status.OK, sign * (job.value or 0)))
    rows = []
    for job in jobs:
        values = job.values
        row = [job.stored.id, names[job.stored.id], badge(job.status)]
        row.append(amount(job.value, values.value.units if values.value else ""))
        row += [str(values.samples), str(values.warmup_samples)]
        for resource in _RESOURCES:
            used = values.metrics.get(resource)
            row.append(amount(used.value, used.units) if used else "-")
        rows.append(row)
    header = ["job", "which", "status", "value", "samples", "warm-up samples"]
    return Table([*header, *_RESOURCES.values()], rows)
