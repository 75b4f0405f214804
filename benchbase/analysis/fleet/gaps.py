"""What a node lacks that the nodes like it have, wherever the results came from."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from benchbase.analysis.fleet.evidence import Charge, Fleet, Ground, Incident
from benchbase.core.verdicts import Health


def gaps_in(fleet: Fleet, verdict: Health) -> Iterator[Incident]:
    """Find each node without a result that a like node has, or with it for fewer of its GPUs.

    A node whose jobs have already explained the lack is left out.
    """
    explained = {(incident.node, incident.charge.benchmark) for incident in fleet.incidents}
    gpus_with: dict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)
    nodes_of_kind: dict[str, set[str]] = defaultdict(set)
    for column in fleet.columns:
        if column.is_of_pairs:
            continue
        nodes_of_kind[column.hardware].update(sample.node for sample in column.samples)
        if column.is_a_result:
            gpus = gpus_with[column.benchmark, column.own_name, column.hardware]
            gpus.update(node for node, _ in {(each.node, each.device) for each in column.samples})
    placed = set().union(*nodes_of_kind.values())
    for name, node in fleet.nodes.items():
        if name not in placed:
            nodes_of_kind[node.hardware].add(name)
    tested = {(node, benchmark) for benchmark, node, _ in fleet.passed}
    told = set()
    for (benchmark, metric, hardware), gpus in gpus_with.items():
        [(usual, _)] = Counter(sorted(gpus.values(), reverse=True)).most_common(1)
        for name in sorted(nodes_of_kind[hardware]):
            if gpus[name] >= usual or (name, benchmark) in explained or (name, benchmark) in told:
                continue
            if (name, benchmark) not in tested:
                told.add((name, benchmark))
                charge = Charge(verdict, Ground.NO_RESULT, benchmark, message="has no result")
            else:
                has = f"results of {gpus[name]} GPUs, not {usual}" if gpus[name] else "no result"
                named = None if metric == benchmark else metric
                message = f"has {has}, unlike its peers"
                charge = Charge(verdict, Ground.LACKS_A_METRIC, benchmark, named, message=message)
            yield Incident(name, charge)
