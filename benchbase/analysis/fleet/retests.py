"""A retest's results take the place of the earlier ones of its nodes."""

from benchbase.analysis.fleet.evidence import Fleet
from benchbase.analysis.fleet.outcomes import RunOutcomes, Shaped
from benchbase.core.hostlists import expand, fold
from benchbase.core.records import replace


def with_retest(
    earlier: list[Shaped], retest: RunOutcomes, own: list[Shaped], fleet: Fleet
) -> list[Shaped]:
    """Also brings the fleet's machines and warnings up to date."""
    own = _of_the_same_work(earlier, retest, own, fleet)
    unchanged = _with_another_share(retest, fleet)
    fleet.machines |= {node: now for node, now in retest.machines.items() if node not in unchanged}
    if unchanged:
        fleet.warnings.append(
            f"In {retest.name}, {fold(unchanged)} had another number of CPUs than its peers."
        )
    before = {
        (one.benchmark, one.node): shape.hardware
        for one, shape in earlier
        if one.has_run and one.node in unchanged
    }
    retested = set(expand(retest.request.nodes or ""))
    again = {
        (one.benchmark, node)
        for one, _ in own
        if one.has_run
        for node in retested.intersection(one.ends)
    }
    kept = [
        (one, shape)
        for one, shape in earlier
        if again.isdisjoint((one.benchmark, node) for node in one.ends)
    ]
    return kept + [
        (one, replace(shape, hardware=before.get((one.benchmark, one.node), shape.hardware)))
        for one, shape in own
    ]


def with_recheck(night: RunOutcomes, recheck: RunOutcomes) -> RunOutcomes:
    """Return the night with what its recheck ran again in the place of its own results."""
    offset = len(night.shapes)
    again = [replace(job, shape=job.shape + offset) for job in recheck.outcomes if job.has_run]
    replaced = {(job.benchmark, job.node) for job in again}
    kept = [job for job in night.outcomes if (job.benchmark, job.node) not in replaced]
    return replace(night, shapes=night.shapes + recheck.shapes, outcomes=kept + again)


def _of_the_same_work(
    earlier: list[Shaped], retest: RunOutcomes, own: list[Shaped], fleet: Fleet
) -> list[Shaped]:
    """An easier task clears no node."""
    known = {(one.benchmark, shape.arguments) for one, shape in earlier}
    other = {one.benchmark for one, shape in own if (one.benchmark, shape.arguments) not in known}
    other &= {benchmark for benchmark, _ in known}
    for name in sorted(other):
        fleet.warnings.append(
            f"{retest.name} ran {name} with other arguments, so that is left out."
        )
    return [(one, shape) for one, shape in own if one.benchmark not in other]


def _with_another_share(retest: RunOutcomes, fleet: Fleet) -> set[str]:
    """Over ssh a job has all of a node's CPUs, and on Slurm a share. It must not lose its peers by that."""
    kinds = {machine.describe() for machine in fleet.machines.values()}
    return {
        node
        for node, now in retest.machines.items()
        if (then := fleet.machines.get(node))
        and now.describe() not in kinds
        and replace(now, cpu_count=then.cpu_count).describe() == then.describe()
    }
