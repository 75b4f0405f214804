"""A retest's results take the place of the earlier ones of its nodes."""

from benchbase.analysis.fleet.evidence import Fleet
from benchbase.analysis.fleet.outcomes import RunOutcomes, Shaped
from benchbase.core.hostlists import expand, fold
from benchbase.core.records import replace


def with_retest(
    earlier: list[Shaped], retest: RunOutcomes, later: list[Shaped], fleet: Fleet
) -> list[Shaped]:
    """Return the jobs with a retest's in their place, and update the fleet's machines and warnings."""
    later = _of_the_same_work(earlier, retest, later, fleet)
    unchanged = _with_another_share(retest, fleet)
    fleet.machines |= {node: now for node, now in retest.machines.items() if node not in unchanged}
    if unchanged:
        fleet.warnings.append(
            f"In {retest.name}, {fold(unchanged)} had another number of CPUs than its peers."
        )
    earlier_hardware = {
        (job.benchmark, job.node): shape.hardware
        for job, shape in earlier
        if job.has_run and job.node in unchanged
    }
    retested = set(expand(retest.request.nodes or ""))
    tested_again = {
        (job.benchmark, node)
        for job, _ in later
        if job.has_run
        for node in retested.intersection(job.ends)
    }
    kept = [
        (job, shape)
        for job, shape in earlier
        if tested_again.isdisjoint((job.benchmark, node) for node in job.ends)
    ]
    return kept + [
        (
            job,
            replace(
                shape, hardware=earlier_hardware.get((job.benchmark, job.node), shape.hardware)
            ),
        )
        for job, shape in later
    ]


def with_recheck(night: RunOutcomes, recheck: RunOutcomes) -> RunOutcomes:
    """Return the night with what its recheck ran again in the place of its own results."""
    offset = len(night.shapes)
    again = [replace(job, shape=job.shape + offset) for job in recheck.outcomes if job.has_run]
    replaced = {(job.benchmark, job.node) for job in again}
    kept = [job for job in night.outcomes if (job.benchmark, job.node) not in replaced]
    return replace(night, shapes=night.shapes + recheck.shapes, outcomes=kept + again)


def _of_the_same_work(
    earlier: list[Shaped], retest: RunOutcomes, later: list[Shaped], fleet: Fleet
) -> list[Shaped]:
    """Leave out what a retest ran with other arguments, since an easier task clears no node."""
    known = {(job.benchmark, shape.arguments) for job, shape in earlier}
    other = {job.benchmark for job, shape in later if (job.benchmark, shape.arguments) not in known}
    other &= {benchmark for benchmark, _ in known}
    for name in sorted(other):
        fleet.warnings.append(
            f"{retest.name} ran {name} with other arguments, so that is left out."
        )
    return [(job, shape) for job, shape in later if job.benchmark not in other]


def _with_another_share(retest: RunOutcomes, fleet: Fleet) -> set[str]:
    """Return the nodes that differ from before only in their number of CPUs.

    Over ssh a job has all of a node's CPUs, and on Slurm a share. A node must not lose its peers by
    that.
    """
    kinds = {machine.describe() for machine in fleet.machines.values()}
    return {
        node
        for node, now in retest.machines.items()
        if (then := fleet.machines.get(node))
        and now.describe() not in kinds
        and replace(now, cpu_count=then.cpu_count).describe() == then.describe()
    }
