"""Whether a fleet is accepted: every node was tested, was held to something, and is not bad."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from benchbase.analysis.fleet.evidence import NodeReason, ReasonKind
from benchbase.analysis.gate import Checklist, Gate, Item, Objection, ObjectionKind
from benchbase.analysis.peers import LARGE_LOSS
from benchbase.core.text import number
from benchbase.core.verdicts import Health

if TYPE_CHECKING:
    from benchbase.analysis.fleet.verdicts import Judged

_KINDS = {
    ReasonKind.SLOW: ObjectionKind.SLOW,
    ReasonKind.LINK: ObjectionKind.SLOW,
    ReasonKind.MISSED: ObjectionKind.MISSED_LIMIT,
    ReasonKind.FAILED: ObjectionKind.FAILED,
    ReasonKind.HARDWARE: ObjectionKind.HARDWARE,
    ReasonKind.NO_RESULT: ObjectionKind.UNTESTED,
    ReasonKind.LACKS_A_METRIC: ObjectionKind.MISSING,
    ReasonKind.UNLIKE_PEERS: ObjectionKind.NOT_COMPARABLE,
    ReasonKind.NO_LIMIT: ObjectionKind.NO_LIMIT,
}


def gate_of_fleet(judged: "Judged", allow_missing: Sequence[str] = ()) -> Gate:
    checklist = Checklist(allow_missing)
    for name in judged.fleet.nodes:
        checklist.require(Item(node=name), "has no verdict", ObjectionKind.UNTESTED)
    for name, node in judged.nodes.items():
        if any(map(stops_a_gate, node.reasons)):
            checklist.excuse(Item(node=name))  # its objections say more
        elif node.verdict in (Health.GOOD, Health.SUSPECT):
            checklist.clear(Item(node=name))
    checklist.add(objections_to_nodes(judged))
    checklist.add(judged.fleet.objections)
    for benchmark in judged.broken:
        checklist.object_to(Item(benchmark), ObjectionKind.FAILED, "fails on every node of a kind")
    return checklist.close(if_empty="no node gave a result")


def stops_a_gate(reason: NodeReason) -> bool:
    """Say whether a reason fails the fleet. Only a mild doubt passes, as healthy nodes have them."""
    if reason.verdict is not Health.SUSPECT:
        return reason.verdict is not Health.GOOD
    if reason.is_mild:
        return False
    is_of_speed = reason.kind in (ReasonKind.SLOW, ReasonKind.LINK) and reason.shortfall is not None
    return not is_of_speed or (reason.shortfall or 0) >= LARGE_LOSS


def objections_to_nodes(judged: "Judged") -> Iterator[Objection]:
    for name, node in judged.nodes.items():
        for reason in node.reasons:
            if reason.kind is not ReasonKind.LINK and stops_a_gate(reason):
                yield _objection(name, reason)
    for column, standard in judged.standards:
        metric = None if column.metric == "value" else column.metric
        message = "is so far ahead that it is unlike its peers, or else they are all slow"
        for sample in standard.far_ahead:
            place = sample.node, sample.device
            yield Objection(ObjectionKind.NOT_COMPARABLE, message, column.benchmark, metric, *place)
    for link in judged.links:
        if stops_a_gate(link.as_link_reason):
            yield _objection(link.nodes[0], link.as_link_reason)


def _objection(node: str, reason: NodeReason) -> Objection:
    kind = _KINDS[reason.kind]
    message = reason.message or "has no result"
    if kind is ObjectionKind.SLOW:
        message = _slowness(reason)
        kind = kind if reason.verdict is Health.BAD else ObjectionKind.UNDECIDED
    elif reason.verdict is Health.UNTESTED and kind.is_fault:
        kind = ObjectionKind.UNTESTED
    metric = None if reason.metric == "value" else reason.metric
    return Objection(kind, message, reason.benchmark, metric, node, reason.device)


def _slowness(reason: NodeReason) -> str:
    if reason.shortfall is None:
        return reason.message or f"has {number(reason.value)}, where its peers have none"
    words = f"is {reason.shortfall:.0%} short of its peers"
    if reason.peer:
        words += f" with {reason.peer}"
    if reason.verdict is not Health.BAD:
        words += ", which more repeats or nodes would decide"
    return words
