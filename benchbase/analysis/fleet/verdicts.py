"""A verdict for every node of a fleet."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from benchbase.analysis.fleet.evidence import Charge, Column, Fleet, Ground, Health, Incident
from benchbase.analysis.fleet.links import Link, Pair, Pairings
from benchbase.analysis.fleet.slowness import LEAST_BAD, Standard, standard_of
from benchbase.core.hostlists import fold, natural_order
from benchbase.core.machine import Machine
from benchbase.core.records import Struct, replace
from benchbase.core.text import counted, shorten

_FEWEST_OF_A_TYPE = 3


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
    warnings: list[str]

    def having(self, *verdicts: Health) -> list[str]:
        return [name for name, node in self.nodes.items() if node.verdict in verdicts]

    @property
    def is_accepted(self) -> bool:
        """Nothing is bad, and something was tested."""
        is_bad = self.having(Health.BAD) or any(link.verdict is Health.BAD for link in self.links)
        return not is_bad and bool(self.fleet.passed)


def judge_fleet(fleet: Fleet) -> Judged:
    tests = Counter(sample.node for column in fleet.columns for sample in column.samples)
    most = max(tests.values(), default=1)
    standards = [(column, standard_of(column, most)) for column in fleet.columns]
    warnings = list(dict.fromkeys(fleet.warnings))
    incidents = [one for _, standard in standards for one in standard.slow]
    incidents += _unless_all_fail(fleet, warnings)
    incidents += _odd_hardware(fleet.machines)
    pairings = _pairings(fleet, incidents)
    incidents = _with_pairs_blamed(incidents, pairings)
    charges = defaultdict(list)
    for one in incidents:
        charges[one.node].append(one.charge)
    compared = _compared(standards)
    passed = {node for _, *ends in fleet.passed for node in ends}
    nodes = {
        name: _verdict(charges[name], node.hardware, name in passed, compared[name])
        for name, node in fleet.nodes.items()
    }
    if alone := [name for name in nodes if name in passed and not compared[name]]:
        warnings.append(
            f"Nothing like {shorten(fold(alone), 200)} was measured, so only a failure or a missed "
            "expectation could count against it."
        )
    warnings += _doubtful_references(standards)
    ordered = dict(sorted(nodes.items(), key=lambda item: _order(*item)))
    links = [link for own in pairings.values() for link in own.links()]
    return Judged(fleet, ordered, links, standards, pairings, warnings)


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


def _unless_all_fail(fleet: Fleet, warnings: list[str]) -> Iterator[Incident]:
    """A benchmark that passes nowhere is broken itself, and tests no node."""
    works = {benchmark for benchmark, *_ in fleet.passed}
    broken: dict[str | None, None] = {}
    for one in fleet.incidents:
        if one.charge.kind is Ground.FAILED and one.charge.benchmark not in works:
            broken[one.charge.benchmark] = None
            one = replace(one, charge=_untested(one.charge))
        yield one
    warnings += [
        f"{name} passed on no node, so its failures are held against none." for name in broken
    ]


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


def _odd_hardware(machines: dict[str, Machine]) -> Iterator[Incident]:
    """A node that has lost a GPU or memory would otherwise be a type of its own, and pass."""
    types: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, machine in machines.items():
        types[machine.cpu][machine.describe()].append(name)
    for alike in types.values():
        most, *others = sorted(alike.values(), key=len, reverse=True)
        usual = machines[most[0]]
        for names in others:
            own = machines[names[0]]
            is_rare = len(names) < min(len(most), max(_FEWEST_OF_A_TYPE, len(most) / 10))
            is_kin = {d.name for d in own.devices} <= {d.name for d in usual.devices}
            pairs = zip(_amounts(own), _amounts(usual), strict=True)
            if is_rare and is_kin and any(has < should for has, should in pairs):
                # Nobody sells a node of seven GPUs.
                lost_one = own.devices and len(usual.devices) % len(own.devices)
                is_bad = lost_one and len(own.devices) < len(usual.devices)
                message = (
                    f"has {own.describe()}; {counted(len(most), 'node')} have {usual.describe()}"
                )
                health = Health.BAD if is_bad else Health.SUSPECT
                yield from (
                    Incident(n, Charge(health, Ground.HARDWARE, message=message)) for n in names
                )


def _amounts(machine: Machine) -> list[int]:
    sizes = [device.memory_bytes or 0 for device in machine.devices]
    gibibytes = [round(size / 2**30) for size in (machine.memory_bytes or 0, sum(sizes))]
    return [len(sizes), machine.cpu_count, *gibibytes]


def _doubtful_references(standards: Sequence[tuple[Column, Standard]]) -> list[str]:
    wide = {c.benchmark: s.largest_passed for c, s in standards if s.largest_passed > LEAST_BAD}
    ahead = {column.benchmark: standard.faster for column, standard in standards if standard.faster}
    return [
        f"{shorten(fold(nodes), 200)} did far better than the rest in {benchmark}. If it is like "
        "them, most of the fleet is slow: hold it to a reference with --expect."
        for benchmark, nodes in ahead.items()
    ] + [
        f"{benchmark} varies so much that a result {share:.0%} short does not stand out."
        for benchmark, share in wide.items()
    ]
