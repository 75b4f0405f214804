"""A verdict for every node of a fleet."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from benchbase.analysis.fleet.evidence import Charge, Column, Fleet, Ground, Incident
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
    reasons: list[Charge]  # worst first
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
            if all(reason.kind is Ground.NO_LIMIT for reason in node.reasons)
        ]


def judge_run(summary: Summary) -> Judged:
    return judge_fleet(fleet_of_runs([outcomes_of(summary)]))


def judge_fleet(fleet: Fleet, allow_missing: Sequence[str] = ()) -> Judged:
    tests = fleet.tests_of_a_node
    standards = [(column, standard_of(column, tests)) for column in fleet.columns]
    incidents = [one for _, standard in standards for one in standard.slow]
    broken = _broken(fleet)
    for one in fleet.incidents:
        is_excused = one.charge.kind is Ground.FAILED and (one.charge.benchmark, one.node) in broken
        incidents.append(replace(one, charge=_untested(one.charge)) if is_excused else one)
    incidents += odd_hardware(fleet.machines)
    incidents += gpu_faults(fleet.gpus.values())
    pairings = _pairings(fleet, incidents)
    incidents = _with_pairs_blamed(incidents, pairings)
    charges = defaultdict(list)
    for one in incidents:
        charges[one.node].append(one.charge)
    compared = _compared(standards)
    passed = {node for _, *ends in fleet.passed for node in ends}
    for name in fleet.nodes:
        if name in passed and name not in fleet.limited and not compared[name]:
            message = "has no peers and no limit, so nothing shows that it is fast enough"
            charges[name].append(Charge(Health.UNTESTED, Ground.NO_LIMIT, message=message))
    nodes = {
        name: _verdict(charges[name], node.hardware, name in passed, compared[name])
        for name, node in fleet.nodes.items()
    }
    ordered = dict(sorted(nodes.items(), key=lambda item: _order(*item)))
    links = [link for own in pairings.values() for link in own.links()]
    names = sorted({str(benchmark) for benchmark, _ in broken})
    warnings = list(dict.fromkeys(remarks(fleet, standards, names)))
    judged = Judged(fleet, ordered, links, standards, pairings, names, warnings)
    return replace(judged, gate=gate_of_fleet(judged, allow_missing))


def _gravity(charge: Charge) -> tuple[int, float]:
    is_total = charge.kind in (Ground.FAILED, Ground.HARDWARE)
    return charge.verdict.rank, -(1 if is_total else charge.shortfall or 0)


def _order(name: str, node: NodeVerdict) -> tuple[int, float, list[str]]:
    return (
        node.verdict.rank,
        _gravity(node.reasons[0])[1] if node.reasons else 0,
        natural_order(name),
    )


def _verdict(charges: list[Charge], hardware: str, has_passed: bool, compared: int) -> NodeVerdict:
    missed = {(c.benchmark, c.metric, c.device): c for c in charges if c.kind is Ground.MISSED}
    reasons = []
    for charge in charges:  # one value that is both slow and outside its limit is one reason
        miss = missed.get((charge.benchmark, charge.metric, charge.device))
        is_told = charge.kind is Ground.SLOW and miss and miss.verdict.rank <= charge.verdict.rank
        if not is_told and (charge.verdict is not Health.GOOD or not has_passed):
            reasons.append(charge if charge.verdict is not Health.GOOD else _untested(charge))
    if not reasons and not has_passed:
        reasons.append(Charge(Health.UNTESTED, Ground.NO_RESULT, message="has no result"))
    reasons.sort(key=_gravity)
    return NodeVerdict(reasons[0].verdict if reasons else Health.GOOD, hardware, reasons, compared)


def _untested(charge: Charge) -> Charge:
    return replace(charge, verdict=Health.UNTESTED)


def _compared(standards: Iterable[tuple[Column, Standard]]) -> Counter[str]:
    return Counter(
        node
        for column, standard in standards
        if standard.reference is not None and len(column.samples) > 1
        for sample in column.samples
        for node in (sample.node, sample.peer)
        if node
    )


def _broken(fleet: Fleet) -> set[tuple[str | None, str]]:
    """Each benchmark with the nodes whose failures it cannot be trusted in: it passes on none like them."""
    works = {(benchmark, fleet.nodes[node].hardware) for benchmark, node, _ in fleet.passed}
    failing = defaultdict(set)
    for one in (one for one in fleet.incidents if one.charge.kind is Ground.FAILED):
        hardware = None if one.charge.peer else fleet.nodes[one.node].hardware
        failing[one.charge.benchmark, hardware].add(one.node)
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
    poor: dict[str, dict[Pair, Charge]] = defaultdict(dict)
    for (benchmark, node, peer), count in fleet.pair_jobs.items():
        tries[benchmark][node, peer] = count
    for one in sorted(incidents, key=lambda one: _gravity(one.charge)):
        charge = one.charge
        if charge.peer and charge.benchmark:
            own, pair = tries[charge.benchmark], (one.node, charge.peer)
            if charge.verdict is Health.UNTESTED:
                own.pop(pair, None)
            elif pair in own:
                poor[charge.benchmark].setdefault(pair, charge)
    return {benchmark: Pairings(own, poor[benchmark]) for benchmark, own in tries.items()}


def _with_pairs_blamed(incidents: list[Incident], pairings: dict[str, Pairings]) -> list[Incident]:
    """A pair that did not run counts only against an end that has no other result."""
    judged = {benchmark: own.judged() for benchmark, own in pairings.items()}
    found = [one for own in pairings.values() for one in own.incidents()]
    for one in incidents:
        charge, told = one.charge, judged.get(one.charge.benchmark or "")
        if told is None:
            found.append(one)
        elif charge.verdict.rank >= Health.UNTESTED.rank:
            for node in {one.node, charge.peer or one.node} - told:
                found.append(Incident(node, replace(charge, peer=None)))
                told.add(node)
    for benchmark, own in pairings.items():
        message = "was paired only with bad nodes"
        charge = Charge(Health.UNTESTED, Ground.NO_RESULT, benchmark, message=message)
        found += [Incident(node, charge) for node in own.nodes - judged[benchmark]]
    return found
