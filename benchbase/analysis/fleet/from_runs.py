"""A fleet as its runs show it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from benchbase.analysis.expectations import NodeType
from benchbase.analysis.fleet.evidence import (
    Charge,
    Column,
    Fleet,
    Ground,
    Health,
    Incident,
    Sample,
    in_repeats,
    missed,
)
from benchbase.analysis.fleet.hardware import is_rare
from benchbase.analysis.fleet.outcomes import Outcome, RunOutcomes, Shape
from benchbase.core.hostlists import expand, fold
from benchbase.core.machine import UNKNOWN_HARDWARE
from benchbase.core.records import replace
from benchbase.core.verdicts import Status
from benchbase.metrics.units import converted

Shaped = tuple[Outcome, Shape]


def fleet_of_runs(runs: Sequence[RunOutcomes], names: Collection[str] | None = None) -> Fleet:
    """Runs are each other's repeats, except that a retest replaces what it tested again."""
    fleet, jobs = Fleet([run.name for run in runs], {}, []), list[Shaped]()
    for run in sorted(runs, key=lambda run: run.started):
        chosen = (one for one in run.outcomes if names is None or one.benchmark in names)
        own = [(one, run.shapes[one.shape]) for one in chosen]
        if run.request.retests:
            run, own = _on_the_same_nodes(
                run, _of_the_same_work(run, own, jobs, fleet), jobs, fleet
            )
            retested = set(expand(run.request.nodes or ""))
            again = {(o.benchmark, n) for o, _ in own if o.has_run for n in o.ends if n in retested}
            jobs = [(o, s) for o, s in jobs if again.isdisjoint((o.benchmark, n) for n in o.ends)]
        jobs += own
        fleet.machines |= run.machines
        fleet.warnings += run.warnings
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
    return fleet


def _of_the_same_work(
    retest: RunOutcomes, own: list[Shaped], earlier: list[Shaped], fleet: Fleet
) -> list[Shaped]:
    """An easier task clears no node."""
    known = {(one.benchmark, shape.arguments) for one, shape in earlier}
    other = {one.benchmark for one, shape in own if (one.benchmark, shape.arguments) not in known}
    other &= {benchmark for benchmark, _ in known}
    fleet.warnings += [
        f"{retest.name} ran {name} with other arguments, so that is left out."
        for name in sorted(other)
    ]
    return [(one, shape) for one, shape in own if one.benchmark not in other]


def _on_the_same_nodes(
    retest: RunOutcomes, own: list[Shaped], earlier: list[Shaped], fleet: Fleet
) -> tuple[RunOutcomes, list[Shaped]]:
    """Over ssh a job has all of a node's CPUs, and on Slurm its share. It keeps its peers all the same."""
    known = fleet.machines
    same = {
        node: known[node]
        for node, machine in retest.machines.items()
        if node in known and machine.cpu_count != known[node].cpu_count
        if replace(machine, cpu_count=known[node].cpu_count).describe() == known[node].describe()
    }
    before = {(one.benchmark, one.node): shape.hardware for one, shape in earlier if one.has_run}
    typical = Counter(machine.describe() for machine in known.values())
    # Unless the number of CPUs is what was mended.
    same = {
        node: old for node, old in same.items() if typical[retest.machines[node].describe()] == 0
    }
    if same:
        fleet.warnings.append(
            f"In {retest.name}, {fold(same)} had another number of CPUs than its peers."
        )
    moved = [
        (one, replace(shape, hardware=before.get((one.benchmark, one.node), shape.hardware)))
        if one.node in same
        else (one, shape)
        for one, shape in own
    ]
    return replace(retest, machines=retest.machines | same), moved


def _with_kin(jobs: Iterable[Shaped], fleet: Fleet) -> dict[tuple[str, str], str]:
    """For each benchmark and rare kind of hardware: the usual kind that has its CPU model and GPUs."""
    kin: dict[tuple[str, ...], dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for one, shape in jobs:
        if one.values and (machine := fleet.machines.get(one.node)):
            kin[(one.benchmark, machine.cpu, *(d.name for d in machine.devices))][
                shape.hardware
            ].add(one.node)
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
        for (name, units, better), value in zip(shape.metrics, one.values, strict=True):
            key: object = (one.benchmark, hardware, shape.arguments, shape.sizes, name)
            if (column := columns.get(key)) and column.units != units:
                found = converted(value, units, column.units)
                key, value = ((key, units), value) if found is None else (key, found)
            if not (column := columns.get(key)):
                metric = "value" if name == shape.headline else name
                column = columns[key] = Column(
                    one.benchmark, metric, name, units, better, hardware, []
                )
            if not (sample := samples[id(column)].get(place)):
                sample = samples[id(column)][place] = Sample(*place, [])
                column.samples.append(sample)
            sample.values.append(value)
    return list(columns.values())


def _other_workloads(columns: Sequence[Column]) -> Iterator[Incident]:
    """A benchmark may choose its own sizes, and a slow node would then have no peers."""
    alike = defaultdict(list)
    for column in (column for column in columns if column.metric == "value"):
        alike[column.benchmark, column.hardware].append({one.node for one in column.samples})
    message = "ran with other sizes, arguments or units than its peers"
    for (benchmark, _), groups in alike.items():
        compared = {node for nodes in groups if len(nodes) > 1 for node in nodes}
        for node in set.union(*groups) - compared if len(set.union(*groups)) > 1 else ():
            yield Incident(
                node, Charge(Health.UNTESTED, Ground.NO_RESULT, benchmark, message=message)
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
            yield Incident(
                node,
                Charge(Health.SUSPECT, Ground.FAILED, name, None, device, peer, message=earlier),
            )
        elif not ran and (peer or device is not None or (node, name) not in tested):
            # What no such machine can run is no gap, but it is all there is to say if it ran nothing.
            is_gap = (
                own[0].status is not Status.SKIPPED or (name, fleet.nodes[node].hardware) in can_run
            )
            health = Health.UNTESTED if is_gap else Health.GOOD
            yield Incident(
                node,
                Charge(health, Ground.NO_RESULT, name, None, device, peer, message=own[0].message),
            )
        for metric in dict.fromkeys(miss.metric for one in ran for miss in one.misses):
            misses = [miss for one in ran for miss in one.misses if miss.metric == metric]
            yield missed(node, name, device, peer, misses, len(ran))
