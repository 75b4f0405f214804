"""Speed-up and efficiency, for the entries that a matrix made over nodes or ranks."""

import math
from collections import defaultdict

from benchbase.analysis.results import BenchmarkResult, Estimate, Summary
from benchbase.core.direction import speedup_of
from benchbase.core.records import Struct, replace
from benchbase.core.verdicts import Status


class ScalingStep(Struct, frozen=True):
    benchmark: str
    nodes: int
    ranks: int
    value: float | None
    speedup: float | None = None  # over the first step that has a value
    ci: tuple[float, float] | None = None  # of the speed-up
    efficiency: float | None = None


class ScalingResult(Struct, frozen=True):
    units: str
    same_arguments: bool
    steps: list[ScalingStep]


def scalings(summary: Summary) -> dict[str, ScalingResult]:
    families = defaultdict(list)
    for result in summary.benchmarks.values():
        family = result.stored.entry.scaling_family
        if family and not result.stored.is_variant and result.status is not Status.SKIPPED:
            families[family].append(result)
    return {name: _scaling(members) for name, members in families.items() if len(members) > 1}


def _size(result: BenchmarkResult) -> tuple[int, int]:
    """Return its ranks and nodes. Under torchrun only the nodes vary, and stand for the ranks."""
    entry = result.stored.entry
    for job in result.jobs:
        if asked := job.tally.start.get("mpi"):
            return asked["ranks"], asked["nodes"]
    return entry.nodes * entry.ranks_per_node, entry.nodes


def _scaling(members: list[BenchmarkResult]) -> ScalingResult:
    members = sorted(members, key=_size)
    first = next((member for member in members if (member.value or 0) > 0), None)
    return ScalingResult(
        units=first.estimate.units if first and first.estimate else "",
        same_arguments=len({tuple(member.stored.arguments) for member in members}) == 1,
        steps=[_step(member, first) for member in members],
    )


def _step(member: BenchmarkResult, first: BenchmarkResult | None) -> ScalingStep:
    """Hold one member to the first that has a value."""
    ranks, nodes = _size(member)
    step = ScalingStep(member.name, nodes, ranks, member.value)
    estimate = member.estimate
    if not (first and first.estimate and estimate):
        return step
    if estimate.value <= 0 or estimate.units != first.estimate.units:
        return step
    speedup = speedup_of(estimate.value, first.estimate.value, estimate.better)
    first_ranks, _ = _size(first)
    return replace(
        step,
        speedup=speedup,
        ci=None if member is first else _interval(speedup, estimate, first.estimate),
        efficiency=speedup * first_ranks / ranks,
    )


def _interval(ratio: float, new: Estimate, base: Estimate) -> tuple[float, float] | None:
    """Return the interval of a ratio of two estimates.

    Their relative errors add in squares, which is a little wider than Welch's interval.
    """
    if not (new.ci and base.ci):
        return None
    error = math.hypot(new.ci[1] / new.value - 1, base.ci[1] / base.value - 1)
    return ratio / (1 + error), ratio * (1 + error)
