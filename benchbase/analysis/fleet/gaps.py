"""What a node lacks that the nodes like it have, wherever the results came from."""

import statistics
from collections import defaultdict
from collections.abc import Iterator

from benchbase.analysis.fleet.evidence import Fleet, Incident, NodeReason, ReasonKind
from benchbase.analysis.gate import DeviceId
from benchbase.core.hostlists import natural_order
from benchbase.core.text import listed
from benchbase.core.verdicts import Health


def gaps_in(fleet: Fleet, verdict: Health, of_whole_benchmarks: bool) -> Iterator[Incident]:
    """Find each node without a result that a like node has, or with it for fewer of its GPUs.

    A run's own jobs tell which benchmarks each node was to run. A table does not, so there a
    node is held to all that its peers have: `of_whole_benchmarks`.
    """
    explained = {(incident.node, incident.reason.benchmark) for incident in fleet.incidents}
    tested = {(node, benchmark) for benchmark, node, _ in fleet.passed}
    gpus_with: dict[tuple[str, str, str], dict[str, set[DeviceId]]] = defaultdict(dict)
    nodes_of_kind: dict[str, set[str]] = defaultdict(set)
    for column in fleet.columns:
        if column.is_of_pairs:
            continue
        places = {(sample.node, sample.device) for sample in column.samples}
        nodes_of_kind[column.hardware].update(node for node, _ in places)
        if column.is_a_result:
            gpus = gpus_with[column.benchmark, column.full_name, column.hardware]
            for node, device in places:
                gpus.setdefault(node, set()).add(device)
    for (benchmark, metric, hardware), gpus in gpus_with.items():
        usual = max(statistics.multimode(map(len, gpus.values())))
        for node in sorted(nodes_of_kind[hardware]):
            is_asked_for = of_whole_benchmarks or (node, benchmark) in tested
            has_fewer = len(gpus.get(node, ())) < usual
            if not (has_fewer and is_asked_for) or (node, benchmark) in explained:
                continue
            message = _what_is_lacking(node, gpus, usual)
            if of_whole_benchmarks:
                reason = NodeReason(verdict, ReasonKind.NO_RESULT, benchmark, message=message)
            else:
                reason = NodeReason(
                    verdict, ReasonKind.LACKS_A_METRIC, benchmark, metric, message=message
                )
            yield Incident(node, reason)


def _what_is_lacking(node: str, gpus: dict[str, set[DeviceId]], usual: int) -> str:
    if node not in gpus:
        return "has no result"
    message = f"has results of {len(gpus[node])} GPUs, not {usual}"
    of_a_peer = next(devices for devices in gpus.values() if len(devices) == usual)
    if not gpus[node] < of_a_peer:  # GPUs that are known by their UUIDs differ on every node
        return message
    lacking = sorted(map(str, of_a_peer - gpus[node]), key=natural_order)
    return f"{message}: none of GPU {listed(lacking, 8)}"
