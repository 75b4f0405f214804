"""A fleet as its runs show it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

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
from benchbase.analysis.metrics import gating_names
from benchbase.analysis.results import BenchmarkResult, JobResult, Summary
from benchbase.core.hostlists import expand
from benchbase.core.machine import UNKNOWN_HARDWARE, Machine
from benchbase.core.verdicts import Reason, Status
from benchbase.metrics.units import converted
from benchbase.metrics.values import RESOURCES
from benchbase.store.runs import StoredRun


class _Job(NamedTuple):
    node: str
    job: JobResult
    result: BenchmarkResult
    machine: Machine | None  # of a node that ran nothing, none is known


def fleet_of_runs(summaries: Sequence[Summary], names: Collection[str] | None = None) -> Fleet:
    """Runs are each other's repeats, except that a retest replaces what it tested again."""
    fleet, jobs = Fleet([summary.stored.name for summary in summaries], {}, []), list[_Job]()
    for summary in sorted(summaries, key=lambda summary: summary.stored.started or 0):
        results = [r for name, r in summary.benchmarks.items() if names is None or name in names]
        own = [job for result in results for job in _jobs_of(summary.stored, result, fleet)]
        if (request := summary.stored.request).retests:
            retested = set(expand(request.nodes or ""))
            again = {(one.result.name, n) for one in own if _has_run(one.job) for n in _ends(one)}
            again = {(name, node) for name, node in again if node in retested}
            jobs = [
                one for one in jobs if not any((one.result.name, n) in again for n in _ends(one))
            ]
        jobs += own
        fleet.machines |= summary.stored.machines
    fleet.machines |= {one.node: one.machine for one in jobs if one.machine}
    for node in dict.fromkeys(node for one in jobs for node in _ends(one)):
        machine = fleet.machines.get(node)
        fleet.nodes[node] = NodeType.of(machine) if machine else NodeType(node, UNKNOWN_HARDWARE)
    good = [one for one in jobs if one.job.status is Status.OK]
    fleet.passed = {(one.result.name, one.node, one.job.stored.peer) for one in good}
    pairs = (one for one in jobs if one.job.stored.peer and _has_run(one.job))
    fleet.pair_jobs = Counter(
        (one.result.name, one.node, str(one.job.stored.peer)) for one in pairs
    )
    fleet.columns, fleet.incidents = _columns(good, fleet), list(_incidents(jobs))
    return fleet


def _ends(one: _Job) -> list[str]:
    return list(filter(None, [one.node, one.job.stored.peer]))


def _jobs_of(run: StoredRun, result: BenchmarkResult, fleet: Fleet) -> Iterator[_Job]:
    if any(job.nodes[1:] and not job.stored.peer for job in result.jobs):
        fleet.warnings.append(f"{result.name} is left out, since each of its jobs spans nodes.")
        return
    if not run.request.each_node and result.stored.entry.get("plan", {}).get("method") == "pairs":
        fleet.warnings.append(f"{result.name} is left out, since it ran without --each-node.")
        return
    for job in result.jobs:
        host = job.stored.host
        machine = run.machines.get(host) if run.parts else run.machine
        if host or not run.parts:  # else Slurm never gave it a node
            yield _Job(host or run.machine.host or run.name, job, result, machine)


def _has_run(job: JobResult) -> bool:
    """Far enough for its outcome to say something of the node."""
    if job.status in (Status.INTERRUPTED, Status.SKIPPED):
        return False
    return bool(job.tally.start) and job.verdict.reason_code is not Reason.NOT_SET_UP


def _columns(good: Iterable[_Job], fleet: Fleet) -> list[Column]:
    columns: dict[object, Column] = {}
    samples: dict[object, Sample] = {}
    gating: dict[int, Collection[str]] = {}
    for node, job, result, _ in good:
        stored, hardware = job.stored, fleet.nodes[node].hardware
        if stored.peer:  # links are alike, whatever is at their ends
            hardware = UNKNOWN_HARDWARE
        if id(result) not in gating:
            gating[id(result)] = gating_names(result)
        workload = repr((result.name, hardware, result.stored.arguments, job.tally.sizes))
        for name in gating[id(result)]:
            measure, is_headline = job.values.metrics.get(name), name == result.headline
            # What a job costs depends on all sorts of things, and its threshold is for changes.
            if not measure or not measure.better or (name in RESOURCES and not is_headline):
                continue
            key, value = (workload, name), measure.value
            if (column := columns.get(key)) and column.units != measure.units:
                if (found := converted(value, measure.units, column.units)) is None:
                    key = (workload + measure.units, name)
                value = value if found is None else found
            if key not in columns:
                about = ("value" if is_headline else name, name, measure.units, measure.better)
                columns[key] = Column(result.name, *about, hardware, [])
            if (place := (key, node, stored.device, stored.peer)) not in samples:
                samples[place] = Sample(node, stored.device, stored.peer, [])
                columns[key].samples.append(samples[place])
            samples[place].values.append(value)
    return list(columns.values())


def _incidents(jobs: Iterable[_Job]) -> Iterator[Incident]:
    alike = defaultdict(list)
    for one in jobs:
        stored = one.job.stored
        alike[one.node, one.result.name, stored.device, stored.peer].append(one.job)
    tested = {(n, name) for (n, name, *_), own in alike.items() if any(map(_has_run, own))}
    for (node, name, device, peer), own in alike.items():
        ran = list(filter(_has_run, own))
        if failures := [job for job in ran if job.status is not Status.OK]:
            verdict = failures[0].verdict
            message = ": ".join(filter(None, [verdict.message, verdict.cause]))
            charge = Charge(Health.BAD, Ground.FAILED, name, None, device, peer, message=message)
            yield Incident(node, in_repeats(charge, len(failures), len(ran)))
        elif not ran and (peer or (node, name) not in tested):
            # What a machine cannot run is no gap, but it is all there is to say if it ran nothing.
            is_gap = own[0].status is not Status.SKIPPED
            health, why = Health.UNTESTED if is_gap else Health.GOOD, own[0].verdict.message
            yield Incident(node, Charge(health, Ground.NO_RESULT, name, peer=peer, message=why))
        for metric in dict.fromkeys(miss.metric for job in ran for miss in job.misses):
            misses = [miss for job in ran for miss in job.misses if miss.metric == metric]
            yield missed(node, name, device, peer, misses, len(ran))
