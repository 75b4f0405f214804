"""A fleet as its runs show it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from benchbase.analysis.expectations import NodeType
from benchbase.analysis.fleet.evidence import (
    Charge,
    Column,
    Fleet,
    Ground,
    Incident,
    Sample,
    in_repeats,
    missed,
)
from benchbase.analysis.fleet.gaps import gaps_in
from benchbase.analysis.fleet.hardware import is_rare
from benchbase.analysis.fleet.outcomes import Outcome, RunOutcomes, Shaped
from benchbase.analysis.fleet.retests import with_retest
from benchbase.core.machine import UNKNOWN_HARDWARE
from benchbase.core.records import replace
from benchbase.core.verdicts import Health, Status
from benchbase.metrics.units import converted


def fleet_of_runs(runs: Sequence[RunOutcomes], names: Collection[str] | None = None) -> Fleet:
    """Runs are each other's repeats, except that a retest replaces what it tested again."""
    fleet, jobs = Fleet([run.name for run in runs], {}, []), list[Shaped]()
    for run in _in_order(runs):
        chosen = (one for one in run.outcomes if names is None or one.benchmark in names)
        own = [(one, run.shapes[one.shape]) for one in chosen]
        if run.request.retests:
            jobs = with_retest(jobs, run, own, fleet)
        else:
            jobs += own
            fleet.machines |= run.machines
        fleet.warnings += run.warnings
        fleet.objections += [
            objection
            for objection in run.objections
            if names is None or objection.benchmark is None or objection.benchmark in names
        ]
        fleet.gpus |= {(gpu.host, gpu.device): gpu for gpu in run.gpus}
    outcomes = [one for one, _ in jobs]
    for node in dict.fromkeys(node for one in outcomes for node in one.ends):
        machine = fleet.machines.get(node)
        fleet.nodes[node] = NodeType.of(machine) if machine else NodeType(node, UNKNOWN_HARDWARE)
    fleet.passed = {(o.benchmark, o.node, o.peer) for o in outcomes if o.status is Status.OK}
    fleet.pair_jobs = Counter(
        (o.benchmark, o.node, o.peer) for o in outcomes if o.peer and o.has_run
    )
    fleet.columns = _columns(jobs, _with_kin(jobs, fleet))
    fleet.incidents = [*_incidents(outcomes, fleet), *_other_workloads(fleet.columns)]
    fleet.incidents += list(gaps_in(fleet, Health.UNTESTED, of_whole_benchmarks=False))
    fleet.limited = {
        node for job in outcomes if job.has_a_limit and job.values for node in job.ends
    }
    return fleet


def _in_order(runs: Sequence[RunOutcomes]) -> list[RunOutcomes]:
    """Oldest first, but a retest follows what it tested again, whatever the clocks said."""
    by_name = {run.name: run for run in runs}

    def time_of(run: RunOutcomes, seen: tuple[str, ...] = ()) -> tuple[float, int]:
        earlier = by_name.get(run.request.retests or "")
        if earlier is None or earlier.name in seen:
            return run.started, 0
        started, depth = time_of(earlier, (*seen, run.name))
        return max(started, run.started), depth + 1

    return sorted(runs, key=time_of)


def _with_kin(jobs: Iterable[Shaped], fleet: Fleet) -> dict[tuple[str, str], str]:
    """For each benchmark and rare kind of hardware: the usual kind that has its CPU model and GPUs."""
    kin: dict[tuple[str, ...], dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for one, shape in jobs:
        if one.values and (machine := fleet.machines.get(one.node)):
            family = (one.benchmark, machine.cpu, *(device.name for device in machine.devices))
            kin[family][shape.hardware].add(one.node)
    moved: dict[tuple[str, str], str] = {}
    for (benchmark, *_), kinds in kin.items():
        usual = max(kinds, key=lambda kind: len(kinds[kind]))
        moved |= {
            (benchmark, kind): usual
            for kind, nodes in kinds.items()
            if is_rare(len(nodes), len(kinds[usual]))
        }
    return moved


def _columns(jobs: Iterable[Shaped], kin: dict[tuple[str, str], str]) -> list[Column]:
    columns: dict[object, Column] = {}
    samples: dict[int, dict[object, Sample]] = defaultdict(dict)  # by a column's id
    for one, shape in jobs:
        # Links are alike, whatever is at their ends.
        hardware = (
            UNKNOWN_HARDWARE
            if one.peer
            else kin.get((one.benchmark, shape.hardware), shape.hardware)
        )
        place = (one.node, one.device, one.peer)
        workload = shape.arguments + shape.sizes
        for label, value in zip(shape.metrics, one.values, strict=True):
            key: object = (
                one.benchmark,
                hardware,
                shape.gpu,
                workload,
                label.identity or label.name,
            )
            if (column := columns.get(key)) and column.units != label.units:
                found = converted(value, label.units, column.units)
                key, value = ((key, label.units), value) if found is None else (key, found)
            if not (column := columns.get(key)):
                column = columns[key] = Column(
                    benchmark=one.benchmark,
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
            if not (sample := samples[id(column)].get(place)):
                sample = samples[id(column)][place] = Sample(*place, [])
                column.samples.append(sample)
            sample.values.append(value)
    return list(columns.values())


def _other_workloads(columns: Sequence[Column]) -> Iterator[Incident]:
    """A benchmark may choose its own sizes, and a slow node would then have no peers."""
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
            node, Charge(Health.UNTESTED, Ground.UNLIKE_PEERS, benchmark, message=message)
        )


def _incidents(outcomes: Iterable[Outcome], fleet: Fleet) -> Iterator[Incident]:
    alike = defaultdict(list)
    for one in outcomes:
        alike[one.node, one.benchmark, one.device, one.peer].append(one)
    tested = {(n, name) for (n, name, *_), own in alike.items() if any(o.has_run for o in own)}
    can_run = {(name, fleet.nodes[node].hardware) for name, node, _ in fleet.passed}
    for (node, name, device, peer), own in alike.items():
        ran = [one for one in own if one.has_run]
        if failures := [one for one in ran if one.status is not Status.OK]:
            why = failures[0].message
            charge = Charge(Health.BAD, Ground.FAILED, name, None, device, peer, message=why)
            yield Incident(node, in_repeats(charge, len(failures), len(ran)))
        elif earlier := next(filter(None, (one.earlier_failure for one in ran)), None):
            charge = Charge(Health.SUSPECT, Ground.FAILED, name, None, device, peer)
            yield Incident(node, replace(charge, message=earlier, is_mild=True))
        elif not ran and (peer or device is not None or (node, name) not in tested):
            # A skip that is meant is no gap, unless a like node ran it or this one ran nothing.
            is_gap = not own[0].may_be_skipped or (name, fleet.nodes[node].hardware) in can_run
            health = Health.UNTESTED if is_gap else Health.GOOD
            yield Incident(
                node,
                Charge(health, Ground.NO_RESULT, name, None, device, peer, message=own[0].message),
            )
        for metric in dict.fromkeys(miss.metric for one in ran for miss in one.misses):
            misses = [miss for one in ran for miss in one.misses if miss.metric == metric]
            yield missed(node, name, device, peer, misses, len(ran))
