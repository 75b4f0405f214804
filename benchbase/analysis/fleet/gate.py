"""Whether a fleet is accepted: every node was tested, was held to something, and is not bad."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from benchbase.analysis.fleet.evidence import Charge, Ground
from benchbase.analysis.gate import Checklist, Gate, Item, Kind, Objection
from benchbase.analysis.peers import LARGE_LOSS
from benchbase.core.text import number
from benchbase.core.verdicts import Health

if TYPE_CHECKING:
    from benchbase.analysis.fleet.verdicts import Judged

_KINDS = {
    Ground.SLOW: Kind.SLOW,
    Ground.LINK: Kind.SLOW,
    Ground.MISSED: Kind.MISSED_LIMIT,
    Ground.FAILED: Kind.FAILED,
    Ground.HARDWARE: Kind.HARDWARE,
    Ground.NO_RESULT: Kind.UNTESTED,
    Ground.LACKS_A_METRIC: Kind.MISSING,
    Ground.UNLIKE_PEERS: Kind.NOT_COMPARABLE,
    Ground.NO_LIMIT: Kind.NO_LIMIT,
}


def gate_of_fleet(judged: "Judged", allow_missing: Sequence[str] = ()) -> Gate:
    checklist = Checklist(allow_missing)
    for name in judged.fleet.nodes:
        checklist.require(Item(node=name), "has no verdict", Kind.UNTESTED)
    for name, node in judged.nodes.items():
        if any(map(stops_a_gate, node.reasons)):
            checklist.excuse(Item(node=name))  # its objections say more
        elif node.verdict in (Health.GOOD, Health.SUSPECT):
            checklist.clear(Item(node=name))
    checklist.add(objections_to_nodes(judged))
    checklist.add(judged.fleet.objections)
    for benchmark in judged.broken:
        checklist.object_to(Item(benchmark), Kind.FAILED, "fails on every node of a kind")
    return checklist.close(if_empty="no node gave a result")


def stops_a_gate(charge: Charge) -> bool:
    """Say whether a reason fails the fleet. Only a mild doubt passes, as healthy nodes have them."""
    if charge.verdict is not Health.SUSPECT:
        return charge.verdict is not Health.GOOD
    if charge.is_mild:
        return False
    is_of_speed = charge.kind in (Ground.SLOW, Ground.LINK) and charge.shortfall is not None
    return not is_of_speed or (charge.shortfall or 0) >= LARGE_LOSS


def objections_to_nodes(judged: "Judged") -> Iterator[Objection]:
    for name, node in judged.nodes.items():
        for charge in node.reasons:
            if charge.kind is not Ground.LINK and stops_a_gate(charge):
                yield _objection(name, charge)
    for column, standard in judged.standards:
        metric = None if column.metric == "value" else column.metric
        message = "is so far ahead that it is unlike its peers, or else they are all slow"
        for sample in standard.far_ahead:
            place = sample.node, sample.device
            yield Objection(Kind.NOT_COMPARABLE, message, column.benchmark, metric, *place)
    for link in judged.links:
        if stops_a_gate(link.charge):
            yield _objection(link.nodes[0], link.charge)


def _objection(node: str, charge: Charge) -> Objection:
    kind = _KINDS[charge.kind]
    message = charge.message or "has no result"
    if kind is Kind.SLOW:
        message = _slowness(charge)
        kind = kind if charge.verdict is Health.BAD else Kind.UNDECIDED
    elif charge.verdict is Health.UNTESTED and kind.is_fault:
        kind = Kind.UNTESTED
    metric = None if charge.metric == "value" else charge.metric
    return Objection(kind, message, charge.benchmark, metric, node, charge.device)


def _slowness(charge: Charge) -> str:
    if charge.shortfall is None:
        return charge.message or f"has {number(charge.value)}, where its peers have none"
    words = f"is {charge.shortfall:.0%} short of its peers"
    if charge.peer:
        words += f" with {charge.peer}"
    if charge.verdict is not Health.BAD:
        words += ", which more repeats or nodes would decide"
    return words
