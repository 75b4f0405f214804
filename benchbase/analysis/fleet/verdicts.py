"""A verdict for every node of a fleet."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from benchbase.analysis.fleet.evidence import Column, Fleet, Incident, NodeReason, ReasonKind
from benchbase.analysis.fleet.from_runs import fleet_of_runs
from benchbase.analysis.fleet.gate import gate_of_fleet
from benchbase.analysis.fleet.hardware import gpu_faults, odd_hardware
from benchbase.analysis.fleet.links import Link, Pairings
from benchbase.analysis.fleet.outcomes import outcomes_of
from benchbase.analysis.fleet.remarks import remarks
from benchbase.analysis.fleet.slowness import Standard, standard_of
from benchbase.analysis.gate import NOT_CHECKED, Gate
from benchbase.analysis.results import Summary
from benchbase.core.hostlists import natural_order
from benchbase.core.records import Struct, replace
from benchbase.core.verdicts import Health
from benchbase.planning.pairs import Pair


class NodeVerdict(Struct, frozen=True):
    verdict: Health
    hardware: str
    reasons: list[NodeReason]  # worst first
    compared: int  # how many of its results had others to be held to


class Judged(Struct, frozen=True):
    fleet: Fleet
    nodes: dict[str, NodeVerdict]  # worst first
    links: list[Link]
    standards: list[tuple[Column, Standard]]
    pairings: dict[str, Pairings]  # by benchmark
    broken: list[str]  # benchmarks that fail on every node of a kind
    warnings: list[str]
    gate: Gate = NOT_CHECKED

    def having(self, *verdicts: Health) -> list[str]:
        return [name for name, node in self.nodes.items() if node.verdict in verdicts]

    @property
    def counts(self) -> dict[Health, int]:
        return {health: len(self.having(health)) for health in Health}

    @property
    def faultless(self) -> list[str]:
        """Return the good nodes, and those that only had nothing to be held to."""
        return [
            name
            for name, node in self.nodes.items()
            if all(reason.kind is ReasonKind.NO_LIMIT for reason in node.reasons)
        ]


def judge_run(summary: Summary) -> Judged:
    return judge_fleet(fleet_of_runs([outcomes_of(summary)]))


def judge_fleet(fleet: Fleet, allow_missing: Sequence[str] = ()) -> Judged:
    tests = fleet.tests_of_a_node
    standards = [(column, standard_of(column, tests)) for column in fleet.columns]
    broken = _broken(fleet)
    incidents = [incident for _, standard in standards for incident in standard.slow]
    incidents += (_excused(incident, broken) for incident in fleet.incidents)
    incidents += odd_hardware(fleet.machines)
    incidents += gpu_faults(fleet.gpus.values())
    pairings = _pairings(fleet, incidents)
    broken_benchmarks = sorted({str(benchmark) for benchmark, _ in broken})
    judged = Judged(
        fleet=fleet,
        nodes=_verdicts(fleet, _with_pairs_blamed(incidents, pairings), _compared(standards)),
        links=[link for pairs in pairings.values() for link in pairs.links()],
        standards=standards,
        pairings=pairings,
        broken=broken_benchmarks,
        warnings=list(dict.fromkeys(remarks(fleet, standards, broken_benchmarks))),
    )
    return replace(judged, gate=gate_of_fleet(judged, allow_missing))


def _excused(incident: Incident, broken: set[tuple[str | None, str]]) -> Incident:
    """Make a node merely untested where it failed a benchmark that is itself broken."""
    reason = incident.reason
    if reason.kind is ReasonKind.FAILED and (reason.benchmark, incident.node) in broken:
        return Incident(incident.node, _untested(reason))
    return incident


def _verdicts(
    fleet: Fleet, incidents: Iterable[Incident], compared: Counter[str]
) -> dict[str, NodeVerdict]:
    """Return each node's verdict, the worst first."""
    against = defaultdict(list)
    for incident in incidents:
        against[incident.node].append(incident.reason)
    passed = {node for _, *ends in fleet.passed for node in ends}
    verdicts = {}
    for name, node in fleet.nodes.items():
        if name in passed and name not in fleet.limited and not compared[name]:
            message = "has no peers and no limit, so nothing shows that it is fast enough"
            against[name].append(NodeReason(Health.UNTESTED, ReasonKind.NO_LIMIT, message=message))
        reasons = _worth_telling(against[name], has_passed=name in passed)
        health = reasons[0].verdict if reasons else Health.GOOD
        verdicts[name] = NodeVerdict(health, node.hardware, reasons, compared[name])
    return dict(sorted(verdicts.items(), key=lambda item: _order(*item)))


def _gravity(reason: NodeReason) -> tuple[int, float]:
    is_total = reason.kind in (ReasonKind.FAILED, ReasonKind.HARDWARE)
    return reason.verdict.rank, -(1 if is_total else reason.shortfall or 0)


def _order(name: str, node: NodeVerdict) -> tuple[int, float, list[str]]:
    return (
        node.verdict.rank,
        _gravity(node.reasons[0])[1] if node.reasons else 0,
        natural_order(name),
    )


def _worth_telling(against: list[NodeReason], *, has_passed: bool) -> list[NodeReason]:
    """Return the reasons for a node's verdict, the gravest first."""
    misses = {
        (reason.benchmark, reason.metric, reason.device): reason
        for reason in against
        if reason.kind is ReasonKind.MISSED
    }
    reasons = []
    for reason in against:
        miss = misses.get((reason.benchmark, reason.metric, reason.device))
        if reason.kind is ReasonKind.SLOW and miss and miss.verdict.rank <= reason.verdict.rank:
            continue  # one value that is both slow and outside its limit is one reason
        if reason.verdict is not Health.GOOD:
            reasons.append(reason)
        elif not has_passed:  # a skip was meant, but nothing else ran
            reasons.append(_untested(reason))
    if not reasons and not has_passed:
        reasons.append(NodeReason(Health.UNTESTED, ReasonKind.NO_RESULT, message="has no result"))
    return sorted(reasons, key=_gravity)


def _untested(reason: NodeReason) -> NodeReason:
    return replace(reason, verdict=Health.UNTESTED)


def _compared(standards: Iterable[tuple[Column, Standard]]) -> Counter[str]:
    """Count for each node the results that had others to be held to."""
    return Counter(
        node
        for column, standard in standards
        if standard.reference is not None and len(column.samples) > 1
        for sample in column.samples
        for node in (sample.node, sample.peer)
        if node
    )


def _broken(fleet: Fleet) -> set[tuple[str | None, str]]:
    """Return the benchmarks and nodes whose failures say nothing, as it passes on no like node."""
    works = {(benchmark, fleet.nodes[node].hardware) for benchmark, node, _ in fleet.passed}
    failing = defaultdict(set)
    for incident in fleet.incidents:
        if incident.reason.kind is not ReasonKind.FAILED:
            continue
        hardware = None if incident.reason.peer else fleet.nodes[incident.node].hardware
        failing[incident.reason.benchmark, hardware].add(incident.node)
    anywhere = {benchmark for benchmark, _ in works}
    return {
        (benchmark, node)
        for (benchmark, hardware), nodes in failing.items()
        if benchmark not in anywhere
        or (hardware and len(nodes) > 1 and (benchmark, hardware) not in works)
        for node in nodes
    }


def _pairings(fleet: Fleet, incidents: Iterable[Incident]) -> dict[str, Pairings]:
    tries: dict[str, dict[Pair, int]] = defaultdict(dict)
    poor: dict[str, dict[Pair, NodeReason]] = defaultdict(dict)
    for (benchmark, node, peer), count in fleet.pair_jobs.items():
        tries[benchmark][node, peer] = count
    for incident in sorted(incidents, key=lambda incident: _gravity(incident.reason)):
        reason = incident.reason
        if reason.peer and reason.benchmark:
            counts = tries[reason.benchmark]
            pair = (incident.node, reason.peer)
            if reason.verdict is Health.UNTESTED:
                counts.pop(pair, None)
            elif pair in counts:
                poor[reason.benchmark].setdefault(pair, reason)
    return {benchmark: Pairings(counts, poor[benchmark]) for benchmark, counts in tries.items()}


def _with_pairs_blamed(incidents: list[Incident], pairings: dict[str, Pairings]) -> list[Incident]:
    """Replace the incidents of pairs by those of the nodes that are to blame.

    A pair that did not run counts only against an end that has no other result.
    """
    judged = {benchmark: pairs.judged() for benchmark, pairs in pairings.items()}
    blamed = [incident for pairs in pairings.values() for incident in pairs.incidents()]
    for incident in incidents:
        reason = incident.reason
        told = judged.get(reason.benchmark or "")
        if told is None:
            blamed.append(incident)
        elif reason.verdict.rank >= Health.UNTESTED.rank:
            for node in {incident.node, reason.peer or incident.node} - told:
                blamed.append(Incident(node, replace(reason, peer=None)))
                told.add(node)
    for benchmark, pairs in pairings.items():
        message = "was paired only with bad nodes"
        reason = NodeReason(Health.UNTESTED, ReasonKind.NO_RESULT, benchmark, message=message)
        blamed += [Incident(node, reason) for node in pairs.nodes - judged[benchmark]]
    return blamed
