"""What a night comes to."""

from collections.abc import Sequence

from benchbase.analysis.changes import Change
from benchbase.analysis.gate import NOT_CHECKED, Gate
from benchbase.analysis.logs import read_log
from benchbase.analysis.results import BenchmarkResult
from benchbase.core.records import Struct, replace
from benchbase.core.text import last_lines
from benchbase.core.verdicts import Cause, Verdict, Word
from benchbase.experiments.diagnosis import Diagnosis
from benchbase.store.ledger import NightOutcome, Series, SlowNode, Trouble

_LOG_LINES = 8


class Unjudged(Word):
    """Why a benchmark has no verdict, where that is no alarm."""

    NEW = "new"
    SKIPPED = "skipped"


class Finding(Struct, frozen=True):
    """What a night found for laggard benchmark."""

    NEVER_SECRET = (
        "baseline",
        "last_good",
        "open_since",
        "hosts",
        "log",
        "recheck",
        "lagging_nodes",
        "absent_nodes",
    )

    verdict: Verdict | Unjudged | Trouble  # a regression is Trouble.WORSE
    detail: str
    baseline: str | None = None
    differences: Sequence[str] = ()  # since `last_good`
    suspect: bool = False  # it is worth a recheck, and does not join the baseline
    metrics: dict[str, Change] = {}  # other than the headline
    ratio: float | None = None
    mended_within: dict[str, float] = {}  # for each metric that alarms, as the ledger has it
    last_good: str | None = None
    open_since: str | None = None  # the earlier night that raised its alarm
    hosts: Sequence[str] = ()
    cause: str | None = None
    cause_code: Cause | None = None
    remedy: str | None = None
    warnings: Sequence[str] = ()
    log: str | None = None
    log_tail: Sequence[str] = ()
    bisect: Diagnosis | None = None
    nodes: Sequence[SlowNode] = ()
    lagging_nodes: Sequence[str] = ()  # not by enough for an alarm, or accepted
    absent_nodes: Sequence[str] = ()
    better: str = "higher"  # of the headline
    recheck: str | None = None  # the second run, if the figures are from that

    @property
    def is_alarm(self) -> bool:
        return isinstance(self.verdict, Trouble)

    @property
    def worst_change(self) -> tuple[str | None, float, str] | None:
        """Return the metric, ratio and direction of the largest loss that alarms.

        The metric is None for the headline.
        """
        changes: list[tuple[str | None, float | None, str]] = []
        for key in self.mended_within:
            if metric := self.metrics.get(key):
                changes.append((key, metric.ratio, metric.better))
            elif key == "value":
                changes.append((None, self.ratio, self.better))
        losses = [
            (key, ratio, better)
            for key, ratio, better in changes
            if ratio and (ratio < 1) == (better == "higher")
        ]
        return max(losses, key=lambda loss: abs(loss[1] - 1), default=None)


class Night(Struct, frozen=True):
    """A night's outcome, with its finding for each benchmark."""

    NEVER_SECRET = ("run", "unchecked", "killed")

    run: str | None
    outcome: NightOutcome
    benchmarks: dict[str, Finding] = {}
    problem: str | None = None  # why it was not judged
    unchecked: Sequence[Series] = ()  # open alarms that it could say nothing of
    killed: str | None = None  # the night before, if it could not tell of its own end
    gate: Gate = NOT_CHECKED

    @property
    def alarm(self) -> bool:
        return self.outcome is not NightOutcome.OK


def with_evidence(finding: Finding, result: BenchmarkResult) -> Finding:
    """Add the hosts, and for an alarm the cause and log of a job that failed, or else the slowest."""
    slow_hosts = {slow.node for slow in finding.nodes}
    # A node whose absence was accepted explains nothing.
    failures = [
        job for job in result.failures if job.tally.start or finding.verdict is Trouble.FAILED
    ]
    jobs = failures or [job for job in result.jobs if job.stored.host in slow_hosts] or result.jobs
    finding = replace(finding, hosts=sorted({job.stored.host for job in jobs} - {""}))
    if not finding.is_alarm:
        return finding
    sign = -1 if result.estimate and result.estimate.better == "lower" else 1
    started = [job for job in jobs if job.tally.start]
    job = min(started or jobs, key=lambda job: sign * (job.value or 0))
    logs = [job.log, job.log.with_suffix(".stdout")]
    tails = {log: last_lines(read_log(job, log), _LOG_LINES, 200) for log in logs if log.exists()}
    log = max(tails, key=lambda log: bool(tails[log]), default=None)
    lagging = [
        f"{laggard.name} lags its peers by {laggard.shortfall:.0%}" for laggard in result.laggards
    ]
    return replace(
        finding,
        cause=job.verdict.cause,
        cause_code=job.verdict.cause_code,
        remedy=job.verdict.remedy,
        warnings=[*lagging, *result.warnings],
        log=str(log) if log else None,
        log_tail=tails[log] if log else (),
    )
