"""The nodes, GPUs or jobs of a run that fall short of their peers, as a report names them."""

from collections import defaultdict

from benchbase.analysis.fleet.evidence import NodeReason, ReasonKind
from benchbase.analysis.fleet.verdicts import Judged
from benchbase.analysis.peers import LARGE_LOSS, could_fall_short, hold_to_peers
from benchbase.analysis.places import Place, place_name, whole_nodes
from benchbase.analysis.results import BenchmarkResult, Laggard
from benchbase.core.direction import as_speeds


def lagging_places(judged: Judged) -> dict[str, list[Laggard]]:
    """Return, by benchmark, the places that `bench nodes` finds slow, each by its worst metric."""
    worst: dict[str, dict[Place, NodeReason]] = defaultdict(dict)
    for node, verdict in judged.nodes.items():
        for reason in verdict.reasons:  # the worst comes first
            # Which end of a pair is to blame takes the longer telling of `bench nodes`.
            if reason.kind is ReasonKind.SLOW and reason.benchmark and not reason.peer:
                worst[reason.benchmark].setdefault((node, reason.device), reason)
    places: dict[str, set[Place]] = defaultdict(set)
    for column in judged.fleet.columns:
        if column.benchmark in worst:
            places[column.benchmark].update(
                (sample.node, sample.device) for sample in column.samples
            )
    return {name: _named(reasons, places[name]) for name, reasons in worst.items()}


def _named(reasons: dict[Place, NodeReason], places: set[Place]) -> list[Laggard]:
    has_several_nodes = len({node for node, _ in places}) > 1
    nodes = whole_nodes(reasons, places)
    laggards: dict[Place, Laggard] = {}
    for (node, device), reason in reasons.items():
        place = (node, None) if node in nodes else (node, device)
        name = f"node {place_name(*place)}" if has_several_nodes else place_name("", device)
        laggard = Laggard(
            name=name or f"node {node}",
            value=reason.value or 0,
            shortfall=1 if reason.shortfall is None else reason.shortfall,
            node=place[0],
            device=place[1],
            verdict=reason.verdict,
            metric=reason.metric or "value",
        )
        laggards.setdefault(place, laggard)
    return list(laggards.values())


def lagging_jobs(result: BenchmarkResult) -> list[Laggard]:
    """Return the jobs that are far behind the others, if all ran in one place."""
    jobs = [job for job in result.jobs if job.value is not None]
    places = {(job.stored.host, job.stored.device, job.stored.peer) for job in jobs}
    if result.estimate is None or len(places) != 1 or min(result.values) <= 0:
        return []
    speeds = [[speed] for speed in as_speeds(result.values, result.estimate.better)]
    if not could_fall_short(speeds, LARGE_LOSS):
        return []
    ranking = hold_to_peers(speeds, tests=1, least_bad=LARGE_LOSS)
    return [
        Laggard(f"job {jobs[short.position].stored.id}", result.values[short.position], short.share)
        for short in ranking.shortfalls
        if short.share >= LARGE_LOSS
    ]
