"""The little of a run that its nodes are judged by."""

from benchbase.analysis.conditions import GpuCondition
from benchbase.analysis.curves import stretch_values
from benchbase.analysis.expectations import Miss, NodeType, limits_for
from benchbase.analysis.fleet.circumstances import is_circumstance
from benchbase.analysis.gate import DeviceId, Objection, ObjectionKind
from benchbase.analysis.limits import may_be_skipped
from benchbase.analysis.metrics import gating_names
from benchbase.analysis.results import BenchmarkResult, JobResult, Summary
from benchbase.core.machine import Machine
from benchbase.core.records import Struct, replace
from benchbase.core.verdicts import Reason, Status
from benchbase.metrics.tally import Tally
from benchbase.metrics.units import Better
from benchbase.metrics.values import RESOURCES
from benchbase.store.events import read_events
from benchbase.store.manifest import State
from benchbase.store.request import Request
from benchbase.store.runs import StoredRun


class Label(Struct, frozen=True):
    """What one of a job's values stands for."""

    name: str
    units: str
    better: Better
    is_a_result: bool = True
    is_of_a_curve: bool = False
    units_may_vary: bool = False
    identity: str = ""


class JobShape(Struct, frozen=True):
    """What the values of like jobs stand for."""

    hardware: str  # that the job was given, which on Slurm may be part of its node's
    gpu: str  # the model of its own GPU, since one node may have several
    arguments: str
    sizes: str
    headline: str | None  # None where it is merely the first of several tests
    metrics: tuple[Label, ...]


class JobOutcome(Struct, frozen=True):
    """What became of one job."""

    benchmark: str
    node: str
    device: DeviceId
    peer: str | None
    status: Status
    has_run: bool  # far enough to say something of the node
    message: str
    misses: list[Miss]
    shape: int  # a position in its run's shapes
    values: list[float]
    earlier_failure: str | None = None  # that a retry or --resume has replaced
    may_be_skipped: bool = False
    has_a_limit: bool = False

    @property
    def ends(self) -> list[str]:
        return [self.node, self.peer] if self.peer else [self.node]


Shaped = tuple[JobOutcome, JobShape]


class RunOutcomes(Struct, frozen=True):
    name: str
    started: float
    request: Request
    machines: dict[str, Machine]
    words: dict[str, list[str]]  # each benchmark's group and tags
    shapes: list[JobShape]
    outcomes: list[JobOutcome]
    warnings: list[str]
    gpus: list[GpuCondition] = []
    objections: list[Objection] = []  # that its jobs do not show


def outcomes_of(summary: Summary) -> RunOutcomes:
    run = summary.stored
    shapes: dict[JobShape, int] = {}  # each with its position
    outcomes = []
    warnings = []
    if run.state is State.RUNNING:
        warnings.append(f"{run.name} is still running.")
    if run.damage:
        warnings.append(run.damage)
    for name, result in summary.benchmarks.items():
        if why := _untraceable(result, run.request):
            warnings.append(f"{name} is left out, since {why}.")
            continue
        warnings += [f"{name}: {note}." for note in result.stored.notes]
        warnings += _far_from_peak(result)
        labels = _labels(result)
        for job in result.jobs:
            if run.parts and not job.stored.host:  # it was never given a node
                continue
            values = _values(job, labels)
            shape = _shape(run, result, job, tuple(values))
            position = shapes.setdefault(shape, len(shapes))
            outcomes.append(_outcome(run, result, job, position, list(values.values())))
    return RunOutcomes(
        name=run.name,
        started=run.started or 0,
        request=run.request,
        machines=run.machines if run.parts else {job.node: run.machine for job in outcomes},
        words={
            name: result.stored.entry.selectors(name) for name, result in summary.benchmarks.items()
        },
        shapes=list(shapes),
        outcomes=outcomes,
        warnings=warnings,
        gpus=summary.gpus,
        objections=_objections(summary),
    )


def _labels(result: BenchmarkResult) -> list[Label]:
    """Return the metrics by which nodes are compared.

    A job's costs are not among them, even with a threshold: they depend on all sorts of things.
    """
    entry = result.stored.entry
    rules = entry.rules
    labels = []
    limited = (name for name in entry.expect if "@" in name)  # points of curves
    for name in dict.fromkeys([*gating_names(result), *limited]):
        estimate = result.metrics.get(name)
        if estimate and estimate.better and (name == result.headline or name not in RESOURCES):
            has_a_direction = bool(rules.get(name, {}).get("better"))
            label = Label(
                name,
                estimate.units,
                estimate.better,
                is_a_result=has_a_direction or not is_circumstance(name, estimate.units),
                units_may_vary=entry.has_printed_units(name),
            )
            labels.append(label)
    return labels


def _values(job: JobResult, labels: list[Label]) -> dict[Label, float]:
    if job.status is not Status.OK:
        return {}
    measures = job.values.metrics
    values = {}
    for label in labels:
        if measure := measures.get(label.name):
            identified = replace(label, identity=measure.identity) if measure.identity else label
            values[identified] = measure.value
    for name, stretch in stretch_values(job.tally.curves).items():
        if name not in measures:
            values[Label(name, stretch.units, stretch.better, is_of_a_curve=True)] = stretch.value
    return values


def _shape(
    run: StoredRun, result: BenchmarkResult, job: JobResult, labels: tuple[Label, ...]
) -> JobShape:
    devices = run.machine_of(job.stored).devices
    return JobShape(
        hardware=(result.stored.hosts or {}).get(job.stored.host) or run.machine.describe(),
        gpu=next((device.name for device in devices if device.index == job.stored.device), ""),
        arguments=repr(result.stored.arguments),
        sizes=repr(sorted(job.tally.sizes.items())),
        headline=None if job.values.headline_is_arbitrary else result.headline,
        metrics=labels,
    )


def _outcome(
    run: StoredRun, result: BenchmarkResult, job: JobResult, shape: int, values: list[float]
) -> JobOutcome:
    entry = result.stored.entry
    expectations = entry.expect.values()
    is_skipped = job.status is Status.SKIPPED
    node = NodeType.of(run.machine_of(job.stored)) if expectations or is_skipped else None
    return JobOutcome(
        benchmark=result.name,
        node=job.stored.host or run.machine.host or run.name,
        device=job.stored.device,
        peer=job.stored.peer,
        status=job.status,
        has_run=_has_run(job),
        message=": ".join(filter(None, [job.verdict.message, job.verdict.cause])),
        misses=job.misses,
        shape=shape,
        values=values,
        earlier_failure=_earlier_failure(job),
        may_be_skipped=bool(node and is_skipped and may_be_skipped(entry, node)),
        has_a_limit=bool(node and any(limits_for(expected, node) for expected in expectations)),
    )


def _objections(summary: Summary) -> list[Objection]:
    """Return what is wrong with the run, and cannot be laid at the door of one job's node."""
    run = summary.stored
    objections = [
        Objection(ObjectionKind.MISSING, "was given no job", name)
        for name in run.benchmarks
        if name not in summary.benchmarks
    ]
    for name, result in summary.benchmarks.items():
        of_jobs = {f"{job.stored.id} {miss.message}" for job in result.jobs for miss in job.misses}
        others = [missed for missed in result.missed if missed not in of_jobs]
        if others:
            objections.append(Objection(ObjectionKind.MISSED_LIMIT, others[0], name))
        objections += [unlimited.objection(name) for unlimited in result.unlimited]
    if run.damage:
        objections.append(Objection(ObjectionKind.UNTESTED, f"{run.name} has lost its manifest"))
    return objections


def _far_from_peak(result: BenchmarkResult) -> list[str]:
    """Warn if most jobs are far from their GPUs' peak, which comparing peers cannot show."""
    peak = result.of_peak
    if not peak or peak.share is None or 2 * peak.doubted <= len(peak.by_job):
        return []
    return [
        f"{result.name}: most results are far from a healthy GPU's, at {peak.share:.0%} of peak."
    ]


def _untraceable(result: BenchmarkResult, request: Request) -> str | None:
    """Say why a benchmark's results cannot be traced to nodes, or return None if they can."""
    if any(len(job.nodes) > 1 and not job.stored.peer for job in result.jobs):
        return "each of its jobs spans nodes"
    if result.stored.entry.runs_in_pairs and not request.each_node:
        return "it ran without --each-node"
    return None


def _earlier_failure(job: JobResult) -> str | None:
    stored = job.stored
    for attempt in range(1, stored.attempt or 1):
        tally = Tally()
        for events in read_events(stored.attempt_events(attempt), lambda _: None):
            tally.add(events)
        end = tally.end
        if (
            end.get("status") in (Status.FAILED, Status.TIMEOUT)
            and end.get("reason_code") != Reason.NOT_SET_UP
        ):
            return f"{end.get('message')}, at attempt {attempt}"
    return None


def _has_run(job: JobResult) -> bool:
    if job.status in (Status.INTERRUPTED, Status.SKIPPED):
        return False
    return bool(job.tally.start) and job.verdict.reason_code is not Reason.NOT_SET_UP
