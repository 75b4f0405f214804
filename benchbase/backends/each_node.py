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


class Sweep(Struct, frozen=True):
    """Benchmarks that share a part, and the nodes that are to run it. One in pairs is by itself."""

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
        part = Part("", [], self.labels, node=node, peer=peer, round=round)
        problems = (self.nodes.get(name, f"node {name} is gone") for name in part.nodes)
        part.allocation = f"{self.name}-{part.place}"
        part.verdict = next(map(did_not_run, filter(None, problems)), None)
        return part


def did_not_run(why: str) -> JobVerdict:
    return failed(Reason.NOT_SET_UP, f"did not run: {why}")


def refuse_spanning(benchmarks: Sequence[Benchmark]) -> None:
    if several := [one.name for one in benchmarks if one.nodes > 1 and not one.in_pairs]:
        raise BenchError(f"--each-node tests nodes one by one. Add --exclude {','.join(several)}.")


def warn_of_idle_nodes(
    benchmarks: Sequence[Benchmark], request: Request, progress: Progress
) -> None:
    named, most = named_nodes(request), max(benchmark.nodes for benchmark in benchmarks)
    if named[most:] and not request.each_node:
        progress.warn(f"Only {fold(named[:most])} is used. To test every node, add --each-node.")


def named_nodes(request: Request) -> list[str]:
    """With the partners that a retest has chosen."""
    partners = (node for pairs in request.chosen_pairs.values() for pair in pairs for node in pair)
    return list(dict.fromkeys([*expand(request.nodes), *partners])) if request.nodes else []


def planned_parts(
    sweeps: Sequence[Sweep], request: Request, stored: Mapping[str, Part]
) -> list[Part]:
    """In the order in which each node is to run them. Pairs that a run has already are kept."""
    tested = set(expand(request.nodes)) if request.chosen_pairs and request.nodes else None
    parts: list[Part] = []
    for sweep in sorted(sweeps, key=lambda sweep: sweep.in_pairs):
        own = [node for node in sweep.nodes if tested is None or node in tested]
        parts += (
            _pair_parts(sweep, own, request, stored) if sweep.in_pairs else map(sweep.part, own)
        )
    _refuse_too_many(sum(len(part.benchmarks) for part in parts) * request.repeat)
    return parts


def _refuse_too_many(jobs: int) -> None:
    if jobs > limits.RUN_JOBS:
        raise BenchError(f"The run is over the limit of {limits.RUN_JOBS:,} jobs. Select less.")


def _pair_parts(
    sweep: Sweep, tested: Sequence[str], request: Request, stored: Mapping[str, Part]
) -> list[Part]:
    [benchmark], usable = sweep.benchmarks, sweep.usable
    earlier = [part for part in stored.values() if part.peer and part.benchmarks == sweep.labels]
    parts = [sweep.part(str(part.node), part.peer, part.round) for part in earlier]
    if not parts:
        count = None if benchmark.plan.rounds == "all" else benchmark.plan.rounds
        _refuse_too_many(min(count or len(usable), len(usable)) * (len(usable) // 2))
        chosen = request.chosen_pairs.get(benchmark.name)
        parts = _in_parts(sweep, in_rounds(chosen) if chosen else pair_rounds(usable, count), 1)
    paired = {node for part in parts for node in part.nodes}
    for node in (node for node in tested if node not in paired):
        if sweep.nodes[node]:
            parts.append(sweep.part(node))
        elif len(usable) < 2:
            parts.append(replace(sweep.part(node), verdict=did_not_run("it has no partner")))
    return parts


def _in_parts(sweep: Sweep, rounds: Sequence[Sequence[Pair]], first: int) -> list[Part]:
    numbered = enumerate(rounds, start=first)
    return [sweep.part(*pair, number) for number, pairs in numbered for pair in pairs]


def further_rounds(sweeps: Sequence[Sweep], request: Request, run: Path) -> Iterator[list[Part]]:
    """Each is chosen once the last has run, to tell a slow node from a slow link."""
    if request.retests or not (in_pairs := [sweep for sweep in sweeps if sweep.in_pairs]):
        return
    from benchbase.analysis.fleet.verdicts import judge_run

    for _ in range(MOST_FURTHER_ROUNDS):
        summary, parts = summarize(run), []
        if any(part.state == "CANCELLED" for part in summary.stored.parts.values()):
            return
        judged = judge_run(summary)
        for sweep in (sweep for sweep in in_pairs if sweep.labels[0] in judged.pairings):
            own = (p for p in summary.stored.parts.values() if p.benchmarks == sweep.labels)
            pairs = judged.pairings[sweep.labels[0]].next_round(sweep.usable, request.repeat)
            parts += _in_parts(sweep, [pairs], max(part.round or 0 for part in own) + 1)
        if not parts:
            return
        yield parts
