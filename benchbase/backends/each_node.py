"""--each-node on any backend: a part for each node, and rounds of parts for pairs of nodes."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from benchbase.analysis.summary import summarize
from benchbase.core import limits
from benchbase.core.errors import BenchError
from benchbase.core.hostlists import expand, fold
from benchbase.core.progress import Progress
from benchbase.core.records import Struct, replace
from benchbase.core.verdicts import JobVerdict, Reason, failed
from benchbase.planning.pairs import Pair, in_rounds, pair_rounds
from benchbase.store.manifest import Part
from benchbase.store.request import Request
from benchbase.suite.model import Benchmark

MOST_FURTHER_ROUNDS = 3


class NodeGroup(Struct, frozen=True):
    """Benchmarks that share a part, and the nodes that are to run it.

    A benchmark that runs in pairs has a group to itself.
    """

    name: str
    benchmarks: list[Benchmark]
    nodes: Mapping[str, str | None]  # with the reason why one cannot be used

    @property
    def labels(self) -> list[str]:
        return [benchmark.label for benchmark in self.benchmarks]

    @property
    def in_pairs(self) -> bool:
        return self.benchmarks[0].in_pairs

    @property
    def usable(self) -> list[str]:
        return [name for name, problem in self.nodes.items() if not problem]

    def part(self, node: str, peer: str | None = None, round: int | None = None) -> Part:
        """Return the part for a node or a pair, with its verdict if a node cannot be used."""
        part = Part("", [], self.labels, node=node, peer=peer, round=round)
        problems = (self.nodes.get(name, f"node {name} is gone") for name in part.nodes)
        part.allocation = f"{self.name}-{part.place}"
        part.verdict = next(map(did_not_run, filter(None, problems)), None)
        return part


def did_not_run(why: str) -> JobVerdict:
    return failed(Reason.NOT_SET_UP, f"did not run: {why}")


def refuse_spanning(benchmarks: Sequence[Benchmark]) -> None:
    if several := [
        benchmark.name for benchmark in benchmarks if benchmark.nodes > 1 and not benchmark.in_pairs
    ]:
        raise BenchError(f"--each-node tests nodes one by one. Add --exclude {','.join(several)}.")


def warn_of_idle_nodes(
    benchmarks: Sequence[Benchmark], request: Request, progress: Progress
) -> None:
    named = named_nodes(request)
    most = max(benchmark.nodes for benchmark in benchmarks)
    if len(named) > most and not request.each_node:
        progress.warn(f"Only {fold(named[:most])} is used. To test every node, add --each-node.")


def named_nodes(request: Request) -> list[str]:
    """Return the nodes of --nodes, and the partners that a retest has chosen."""
    if not request.nodes:
        return []
    nodes = list(expand(request.nodes))
    for pairs in request.chosen_pairs.values():
        nodes += [node for pair in pairs for node in pair]
    return list(dict.fromkeys(nodes))


def planned_parts(
    groups: Sequence[NodeGroup], request: Request, stored: Mapping[str, Part]
) -> list[Part]:
    """Return the parts in the order in which each node is to run them.

    Pairs that are among the `stored` parts are kept.
    """
    tested = set(expand(request.nodes)) if request.chosen_pairs and request.nodes else None
    parts: list[Part] = []
    for group in sorted(groups, key=lambda group: group.in_pairs):
        nodes = [node for node in group.nodes if tested is None or node in tested]
        if group.in_pairs:
            parts += _pair_parts(group, nodes, request, stored)
        else:
            parts += [group.part(node) for node in nodes]
    _refuse_too_many(sum(len(part.benchmarks) for part in parts) * request.repeat)
    return parts


def _refuse_too_many(jobs: int) -> None:
    if jobs > limits.RUN_JOBS:
        raise BenchError(f"The run is over the limit of {limits.RUN_JOBS:,} jobs. Select less.")


def _pair_parts(
    group: NodeGroup, tested: Sequence[str], request: Request, stored: Mapping[str, Part]
) -> list[Part]:
    """Return the parts of a benchmark in pairs, and one that says why for each node in no pair."""
    [benchmark] = group.benchmarks
    usable = group.usable
    earlier = [part for part in stored.values() if part.peer and part.benchmarks == group.labels]
    parts = [group.part(str(part.node), part.peer, part.round) for part in earlier]
    if not parts:
        count = None if benchmark.plan.rounds == "all" else benchmark.plan.rounds
        _refuse_too_many(min(count or len(usable), len(usable)) * (len(usable) // 2))
        chosen = request.chosen_pairs.get(benchmark.name)
        rounds = in_rounds(chosen) if chosen else pair_rounds(usable, count)
        parts = _in_parts(group, rounds, first=1)
    paired = {node for part in parts for node in part.nodes}
    for node in tested:
        if node in paired:
            continue
        if group.nodes[node]:
            parts.append(group.part(node))
        elif len(usable) < 2:
            parts.append(replace(group.part(node), verdict=did_not_run("it has no partner")))
    return parts


def _in_parts(group: NodeGroup, rounds: Sequence[Sequence[Pair]], first: int) -> list[Part]:
    numbered = enumerate(rounds, start=first)
    return [group.part(*pair, number) for number, pairs in numbered for pair in pairs]


def further_rounds(
    groups: Sequence[NodeGroup], request: Request, run: Path
) -> Iterator[list[Part]]:
    """Yield rounds of pairs that tell a slow node from a slow link.

    Each round is chosen from the results so far, so run it before asking for the next.
    """
    in_pairs = [group for group in groups if group.in_pairs]
    if request.retests or not in_pairs:
        return
    from benchbase.analysis.fleet.verdicts import judge_run

    for _ in range(MOST_FURTHER_ROUNDS):
        summary = summarize(run)
        earlier = summary.stored.parts.values()
        if any(part.state == "CANCELLED" for part in earlier):
            return
        judged = judge_run(summary)
        parts: list[Part] = []
        for group in in_pairs:
            if group.labels[0] not in judged.pairings:
                continue
            last_round = max(part.round or 0 for part in earlier if part.benchmarks == group.labels)
            pairs = judged.pairings[group.labels[0]].next_round(group.usable, request.repeat)
            parts += _in_parts(group, [pairs], first=last_round + 1)
        if not parts:
            return
        yield parts
