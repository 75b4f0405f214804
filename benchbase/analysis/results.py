"""What a run comes to. Every view and every comparison starts from these."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

from benchbase.analysis.conditions import GpuCondition
from benchbase.analysis.expectations import Miss
from benchbase.analysis.gate import NOT_CHECKED, Gate, Objection, ObjectionKind
from benchbase.core.records import Struct, replace
from benchbase.core.verdicts import Health, JobVerdict, Reason, Status
from benchbase.metrics.reading import Curve
from benchbase.metrics.tally import Tally
from benchbase.metrics.units import Better
from benchbase.metrics.values import JobValues
from benchbase.store.manifest import State
from benchbase.store.runs import StoredBenchmark, StoredJob, StoredRun

if TYPE_CHECKING:
    from benchbase.analysis.fleet.verdicts import Judged


class JobResult(Struct, frozen=True):
    stored: StoredJob
    verdict: JobVerdict
    values: JobValues
    warnings: list[str]
    tally: Tally
    misses: list[Miss] = []

    @property
    def status(self) -> Status:
        return self.verdict.status

    @property
    def value(self) -> float | None:
        """The value of its headline. Only a job that succeeded has one."""
        return self.values.value.value if self.status is Status.OK and self.values.value else None

    @property
    def variables(self) -> dict[str, str] | None:
        """The inherited variables that affect speed, or None if they were not recorded."""
        recorded = self.tally.start.get("variables")
        return recorded if isinstance(recorded, dict) else None

    @property
    def nodes(self) -> list[str]:
        """Every node that it ran on, in the order of their ranks."""
        hosts_by_rank = self.tally.hosts_by_rank
        if hosts_by_rank:
            return list(dict.fromkeys(hosts_by_rank[rank] for rank in sorted(hosts_by_rank)))
        return [node for node in (self.stored.host, self.stored.peer) if node]

    @property
    def what_happened(self) -> str:
        """Its id and the message of its verdict, with the cause if that is known."""
        text = f"{self.stored.id} {self.verdict.message}"
        return f"{text}: {self.verdict.cause}" if self.verdict.cause else text

    @property
    def log(self) -> Path:
        return self.stored.data.with_suffix(".stderr")

    @property
    def log_bytes(self) -> int | None:
        return self.log.stat().st_size if self.log.exists() else None


class Estimate(Struct, frozen=True):
    value: float
    ci: tuple[float, float] | None
    units: str
    better: Better | None


class Laggard(Struct, frozen=True):
    name: str
    value: float
    shortfall: float  # as a share of its peers' speed
    node: str | None = None  # unless its peers are jobs in one place
    device: int | str | None = None
    verdict: Health = Health.SUSPECT
    metric: str = "value"


class Unlimited(NamedTuple):
    """An expectation that sets no limit for a node."""

    metric: str
    node: str

    def objection(self, benchmark: str) -> Objection:
        message = "is held to no limit, since no item of by_node fits"
        return Objection(ObjectionKind.NO_LIMIT, message, benchmark, self.metric, self.node)


class OfPeak(Struct, frozen=True):
    of: str  # a key of PEAK_UNITS
    share: float | None  # None unless every good job has one
    by_job: dict[str, float]
    doubted: int  # how many are far below the usual, or above the peak
    warnings: list[str]
    unknown: str | None  # why its GPUs have no peak
    impossible: list[str] = []  # shares that are too high to be true


class BenchmarkResult(Struct, frozen=True):
    name: str
    stored: StoredBenchmark
    status: Status
    jobs: list[JobResult]
    headline: str
    estimate: Estimate | None
    total: float | None
    weight: float
    metrics: dict[str, Estimate]
    missed: list[str]  # expectations
    unlimited: list[Unlimited]
    warnings: list[str]
    milabench: dict[str, float | None]
    laggards: list[Laggard] = []
    of_peak: OfPeak | None = None
    profile: Path | None = None  # the file that speedscope opens

    @property
    def peak_share(self) -> float | None:
        return self.of_peak.share if self.of_peak else None

    @property
    def value(self) -> float | None:
        return self.estimate.value if self.estimate else None

    @property
    def values(self) -> list[float]:
        return [job.value for job in self.jobs if job.value is not None]

    @property
    def good_jobs(self) -> list[JobResult]:
        return [job for job in self.jobs if job.status is Status.OK]

    @property
    def counted_jobs(self) -> list[JobResult]:
        return [job for job in self.jobs if job.status is not Status.SKIPPED]

    @property
    def failures(self) -> list[JobResult]:
        return [job for job in self.counted_jobs if job.status is not Status.OK]

    @property
    def problem(self) -> str | None:
        """The first thing that went wrong."""
        if failures := self.failures:
            return failures[0].what_happened
        return self.missed[0] if self.missed else None

    @property
    def was_set_up(self) -> bool:
        return all(job.verdict.reason_code is not Reason.NOT_SET_UP for job in self.jobs)

    @property
    def sizes(self) -> dict[str, Any]:
        """What the benchmark chose for itself on this machine."""
        return next((job.tally.sizes for job in self.jobs if job.status is Status.OK), {})

    @property
    def curves(self) -> dict[str, Curve]:
        """Its curves, in which each point is the mean over the good jobs."""
        first_seen: dict[str, Curve] = {}
        heights: dict[str, dict[float, list[float]]] = defaultdict(lambda: defaultdict(list))
        for job in self.good_jobs:
            for name, curve in job.tally.curves.items():
                if first_seen.setdefault(name, curve).units == curve.units:
                    for x, y in curve.points:
                        heights[name][x].append(y)
        return {
            name: replace(curve, points=[(x, fmean(ys)) for x, ys in sorted(heights[name].items())])
            for name, curve in first_seen.items()
        }

    @property
    def samples(self) -> int:
        return sum(job.values.samples for job in self.good_jobs)


class Summary(Struct, frozen=True):
    stored: StoredRun
    complete: bool
    benchmarks: dict[str, BenchmarkResult]
    score: float | None
    milabench: dict[str, float | None]
    warnings: list[str]
    gpus: list[GpuCondition] = []
    nodes: "Judged | None" = None  # where it ran in several places, or a GPU has a fault
    gate: Gate = NOT_CHECKED

    @property
    def is_by_milabench(self) -> bool:
        return self.stored.state is State.UNKNOWN

    @property
    def weights(self) -> frozenset[tuple[str, float]]:
        """Return the benchmarks that its score covers, each with its weight."""
        results = self.benchmarks.values()
        return frozenset((result.name, result.weight) for result in results if result.weight)

    def price_per_score(self, price: float) -> float | None:
        return price / self.score if self.score else self.score

    @property
    def skipped(self) -> list[str]:
        return [name for name, result in self.benchmarks.items() if result.status is Status.SKIPPED]
