"""Whether a run passes: every benchmark of its suite, in every place, within every limit."""

from collections.abc import Iterator

from benchbase.analysis.expectations import NodeType
from benchbase.analysis.fleet.gate import objections_to_nodes
from benchbase.analysis.gate import Checklist, Gate, Item, Objection, ObjectionKind
from benchbase.analysis.limits import may_be_skipped
from benchbase.analysis.results import BenchmarkResult, JobResult, Summary
from benchbase.core.verdicts import Status
from benchbase.store.manifest import State
from benchbase.store.runs import StoredRun

# What only a comparison of nodes can tell. The rest of a node's verdict comes from its jobs.
_FAULTS_OF_PLACES = (ObjectionKind.SLOW, ObjectionKind.HARDWARE)
_DOUBTS_OF_NODES = (ObjectionKind.UNDECIDED, ObjectionKind.MISSING, ObjectionKind.NOT_COMPARABLE)


def gate_of_run(summary: Summary, fail_on_skip: bool = False) -> Gate:
    """Return a run's gate. With `fail_on_skip`, not even an entry with `may_skip` may skip."""
    run = summary.stored
    checklist = Checklist()
    for name in run.benchmarks:
        checklist.require(Item(name), "was given no job")
    for name, result in summary.benchmarks.items():
        objections = list(_objections(run, result, fail_on_skip))
        checklist.add(objections)
        if result.status is Status.OK and not objections:
            checklist.clear(Item(name))
        elif objections or result.status is Status.SKIPPED:
            checklist.excuse(Item(name))
    if summary.nodes:
        kinds = _FAULTS_OF_PLACES + (_DOUBTS_OF_NODES if run.request.each_node else ())
        objections_to_places = objections_to_nodes(summary.nodes)
        checklist.add(reason for reason in objections_to_places if reason.kind in kinds)
    if run.state is State.RUNNING:
        checklist.object_to(Item(), ObjectionKind.UNTESTED, "the run is still going")
    elif not summary.complete:
        checklist.object_to(Item(), ObjectionKind.UNTESTED, "the run did not finish")
    if run.damage:
        message = "the run has lost its manifest, so what it should hold is not known"
        checklist.object_to(Item(), ObjectionKind.UNTESTED, message)
    return checklist.close(if_empty="nothing ran")


def _objections(run: StoredRun, result: BenchmarkResult, fail_on_skip: bool) -> Iterator[Objection]:
    name, entry = result.name, result.stored.entry
    told: set[tuple[ObjectionKind, str | None]] = set()
    for job in result.jobs:
        if job.status is Status.OK or job.stored.is_worker:
            continue
        node = job.stored.host if run.request.each_node else None
        if job.status is not Status.SKIPPED:
            kind = _kind_of_failure(job)
            message = job.what_happened
        elif fail_on_skip or not may_be_skipped(entry, NodeType.of(run.machine_of(job.stored))):
            kind = ObjectionKind.SKIPPED
            message = f"was skipped: {job.verdict.message or 'it gave no reason'}"
            if entry.expect:
                message += ", so its limits were not checked"
        else:
            continue
        if (kind, node) not in told:
            told.add((kind, node))
            yield Objection(kind, message, name, node=node)
    for missed in result.missed:
        yield Objection(ObjectionKind.MISSED_LIMIT, missed, name)
    for unlimited in result.unlimited:
        yield unlimited.objection(name)


def _kind_of_failure(job: JobResult) -> ObjectionKind:
    has_run = job.status.is_failure and (job.tally.start or not job.stored.cut_off_by)
    return ObjectionKind.FAILED if has_run else ObjectionKind.UNTESTED
