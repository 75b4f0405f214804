"""A fleet as its runs show it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from benchbase.analysis.expectations import NodeType
from benchbase.analysis.fleet.evidence import (
    Column,
    Fleet,
    Incident,
    NodeReason,
    ReasonKind,
    Sample,
    in_repeats,
    missed,
)
from benchbase.analysis.fleet.gaps import gaps_in
from benchbase.analysis.fleet.hardware import is_rare
from benchbase.analysis.fleet.outcomes import JobOutcome, JobShape, Label, RunOutcomes, Shaped
from benchbase.analysis.fleet.retests import with_retest
from benchbase.core.machine import UNKNOWN_HARDWARE
from benchbase.core.records import replace
from benchbase.core.verdicts import Health, Status
from benchbase.metrics.units import converted


def fleet_of_runs(runs: Sequence[RunOutcomes], names: Collection[str] | None = None) -> Fleet:
    """Gather the results of these benchmarks, or of all.

    Runs are each other's repeats, except that a retest replaces what it tested again.
    """

    def is_chosen(benchmark: str | None) -> bool:
        return names is None or benchmark is None or benchmark in names

    fleet = Fleet(sources=[run.name for run in runs], nodes={}, columns=[])
    jobs: list[Shaped] = []
    for run in _in_order(runs):
        of_run = [(job, run.shapes[job.shape]) for job in run.outcomes if is_chosen(job.benchmark)]
        if run.request.retests:
            jobs = with_retest(jobs, run, of_run, fleet)
        else:
            jobs += of_run
            fleet.machines |= run.machines
        fleet.warnings += run.warnings
        fleet.objections += [
            objection for objection in run.objections if is_chosen(objection.benchmark)
        ]
        fleet.gpus |= {(gpu.host, gpu.device): gpu for gpu in run.gpus}
    outcomes = [job for job, _ in jobs]
    for node in dict.fromkeys(node for job in outcomes for node in job.ends):
        machine = fleet.machines.get(node)
        fleet.nodes[node] = NodeType.of(machine) if machine else NodeType(node, UNKNOWN_HARDWARE)
    fleet.passed = {
        (job.benchmark, job.node, job.peer) for job in outcomes if job.status is Status.OK
    }
    fleet.pair_jobs = Counter(
        (job.benchmark, job.node, job.peer) for job in outcomes if job.peer and job.has_run
    )
    fleet.columns = _columns(jobs, _usual_kinds(jobs, fleet))
    fleet.incidents = [*_incidents(outcomes, fleet), *_other_workloads(fleet.columns)]
    fleet.incidents += list(gaps_in(fleet, Health.UNTESTED, of_whole_benchmarks=False))
    fleet.limited = {
        node for job in outcomes if job.has_a_limit and job.values for node in job.ends
    }
    return fleet


def _in_order(runs: Sequence[RunOutcomes]) -> list[RunOutcomes]:
    """Sort runs by age, but put a retest after what it tested again, whatever the clocks said."""
    by_name = {run.name: run for run in runs}

    def time_of(run: RunOutcomes, seen: tuple[str, ...] = ()) -> tuple[float, int]:
        earlier = by_name.get(run.request.retests or "")
        if earlier is None or earlier.name in seen:
            return run.started, 0
        started, depth = time_of(earlier, (*seen, run.name))
        return max(started, run.started), depth + 1

    return sorted(runs, key=time_of)


def _usual_kinds(jobs: Iterable[Shaped], fleet: Fleet) -> dict[tuple[str, str], str]:
    """Map each benchmark and rare kind of hardware to the usual kind with the same CPU and GPUs."""
    families: dict[tuple[str, ...], dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for job, shape in jobs:
        if job.values and (machine := fleet.machines.get(job.node)):
            family = (job.benchmark, machine.cpu, *(device.name for device in machine.devices))
            families[family][shape.hardware].add(job.node)
    usual_kinds: dict[tuple[str, str], str] = {}
    for (benchmark, *_), kinds in families.items():
        usual = max(kinds, key=lambda kind: len(kinds[kind]))
        usual_kinds |= {
            (benchmark, kind): usual
            for kind, nodes in kinds.items()
            if is_rare(len(nodes), len(kinds[usual]))
        }
    return usual_kinds


def _columns(jobs: Iterable[Shaped], usual_kinds: dict[tuple[str, str], str]) -> list[Column]:
    columns: dict[object, Column] = {}
    samples: dict[int, dict[object, Sample]] = defaultdict(dict)  # by a column's id
    for job, shape in jobs:
        if job.peer:  # links are alike, whatever is at their ends
            hardware = UNKNOWN_HARDWARE
        else:
            hardware = usual_kinds.get((job.benchmark, shape.hardware), shape.hardware)
        place = (job.node, job.device, job.peer)
        workload = shape.arguments + shape.sizes
        for label, given in zip(shape.metrics, job.values, strict=True):
            key: object = (
                job.benchmark,
                hardware,
                shape.gpu,
                workload,
                label.identity or label.name,
            )
            column = columns.get(key)
            value: float | None = given
            if column and column.units != label.units:
                value = converted(given, label.units, column.units)
            if value is None:  # its units are of another kind, so it has a column of its own
                key = (key, label.units)
                column = columns.get(key)
                value = given
            if column is None:
                column = columns[key] = _empty_column(job.benchmark, label, shape, hardware)
            sample = samples[id(column)].get(place)
            if sample is None:
                sample = samples[id(column)][place] = Sample(*place, values=[])
                column.samples.append(sample)
            sample.values.append(value)
    return list(columns.values())


def _empty_column(benchmark: str, label: Label, shape: JobShape, hardware: str) -> Column:
    return Column(
        benchmark=benchmark,
        metric="value" if label.name == shape.headline else label.name,
        own_name=label.name,
        units=label.units,
        better=label.better,
        hardware=hardware,
        samples=[],
        is_a_result=label.is_a_result,
        is_of_a_curve=label.is_of_a_curve,
        units_may_vary=label.units_may_vary,
        identity=label.identity,
        gpu=shape.gpu,
    )


def _other_workloads(columns: Sequence[Column]) -> Iterator[Incident]:
    """Find the nodes that ran another workload than most nodes like them.

    A benchmark may choose its own sizes, and a slow node would then have no peers.
    """
    groups = defaultdict(list)
    for column in columns:
        nodes = {sample.node for sample in column.samples}
        groups[column.benchmark, column.full_name, column.hardware, column.gpu].append(nodes)
    unlike = set()
    for (benchmark, *_), by_workload in groups.items():
        usual = max(by_workload, key=len)
        unlike |= {(node, benchmark) for nodes in by_workload for node in nodes - usual}
    message = "ran with other sizes, arguments or units than its peers"
    for node, benchmark in sorted(unlike):
        yield Incident(
            node, NodeReason(Health.UNTESTED, ReasonKind.UNLIKE_PEERS, benchmark, message=message)
        )


def _incidents(outcomes: Sequence[JobOutcome], fleet: Fleet) -> Iterator[Incident]:
    """Find the jobs that failed, never ran or missed a limit, with one incident for all repeats."""
    repeats_of = defaultdict(list)
    for job in outcomes:
        repeats_of[job.node, job.benchmark, job.device, job.peer].append(job)
    tested = {(job.node, job.benchmark) for job in outcomes if job.has_run}
    can_run = {(name, fleet.nodes[node].hardware) for name, node, _ in fleet.passed}
    for (node, name, device, peer), repeats in repeats_of.items():
        ran = [job for job in repeats if job.has_run]
        if ran:
            if failure := _failure_among(ran):
                yield Incident(node, failure)
        elif peer or device is not None or (node, name) not in tested:
            # A skip that is meant is no gap, unless a like node ran it or this one ran nothing.
            is_gap = not repeats[0].may_be_skipped or (name, fleet.nodes[node].hardware) in can_run
            health = Health.UNTESTED if is_gap else Health.GOOD
            yield Incident(
                node, _about(repeats[0], health, ReasonKind.NO_RESULT, repeats[0].message)
            )
        by_metric = defaultdict(list)
        for job in ran:
            for miss in job.misses:
                by_metric[miss.metric].append(miss)
        for misses in by_metric.values():
            yield missed(
                misses, repeats=len(ran), benchmark=name, node=node, device=device, peer=peer
            )


def _failure_among(repeats: Sequence[JobOutcome]) -> NodeReason | None:
    """Return the failure of one place's repeats, or else that of an attempt which was replaced."""
    if failures := [job for job in repeats if job.status is not Status.OK]:
        reason = _about(failures[0], Health.BAD, ReasonKind.FAILED, failures[0].message)
        return in_repeats(reason, len(failures), len(repeats))
    for job in repeats:
        if job.earlier_failure:
            reason = _about(job, Health.SUSPECT, ReasonKind.FAILED, job.earlier_failure)
            return replace(reason, is_mild=True)
    return None


def _about(job: JobOutcome, health: Health, kind: ReasonKind, message: str) -> NodeReason:
    return NodeReason(
        health, kind, job.benchmark, device=job.device, peer=job.peer, message=message
    )
