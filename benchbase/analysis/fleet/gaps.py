"""What a node lacks that the nodes like it have, wherever the results came from."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from benchbase.analysis.fleet.evidence import Charge, Fleet, Ground, Incident
from benchbase.core.verdicts import Health


def gaps_in(fleet: Fleet, verdict: Health, of_whole_benchmarks: bool) -> Iterator[Incident]:
    """Find each node without a result that a like node has, or with it for fewer of its GPUs.

    A run's own jobs tell which benchmarks each node was to run. A table does not, so there a
    node is held to all that its peers have: `of_whole_benchmarks`.
    """
    explained = {(incident.node, incident.charge.benchmark) for incident in fleet.incidents}
    tested = {(node, benchmark) for benchmark, node, _ in fleet.passed}
    gpus_with: dict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)
    nodes_of_kind: dict[str, set[str]] = defaultdict(set)
    for column in fleet.columns:
        if column.is_of_pairs:
            continue
        places = {(sample.node, sample.device) for sample in column.samples}
        nodes_of_kind[column.hardware].update(node for node, _ in places)
        if column.is_a_result:
            gpus = gpus_with[column.benchmark, column.full_name, column.hardware]
            gpus.update(node for node, _ in places)
    for (benchmark, metric, hardware), gpus in gpus_with.items():
        [(usual, _)] = Counter(sorted(gpus.values(), reverse=True)).most_common(1)
        for node in sorted(nodes_of_kind[hardware]):
            is_asked_for = of_whole_benchmarks or (node, benchmark) in tested
            if gpus[node] < usual and is_asked_for and (node, benchmark) not in explained:
                has = f"results of {gpus[node]} GPUs, not {usual}" if gpus[node] else "no result"
                ground = Ground.NO_RESULT if of_whole_benchmarks else Ground.LACKS_A_METRIC
                named = None if of_whole_benchmarks else metric
                yield Incident(
                    node, Charge(verdict, ground, benchmark, named, message=f"has {has}")
                )
