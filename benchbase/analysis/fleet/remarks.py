"""What a fleet's verdicts leave open."""

from collections import Counter
from collections.abc import Iterator, Sequence

from benchbase.analysis.fleet.evidence import Column, Fleet
from benchbase.analysis.fleet.slowness import LEAST_BAD, Standard


def remarks(
    fleet: Fleet,
    standards: Sequence[tuple[Column, Standard]],
    broken: Sequence[str],
) -> Iterator[str]:
    yield from fleet.warnings
    for name in broken:
        yield f"{name} fails on every node of a kind, so no single node is blamed for it."
    kinds = Counter(node.hardware for name, node in fleet.nodes.items() if name in fleet.machines)
    if len(kinds) > 1:
        listed = "; ".join(f"{count} with {kind}" for kind, count in kinds.most_common())
        yield f"The nodes differ: {listed}."
    for column, standard in standards:
        if not column.is_a_result:
            yield f"{column.name} is no speed, so it is held only to a limit that you give."
        if (share := standard.largest_passed) > LEAST_BAD:
            yield f"{column.name} varies so much that a result {share:.0%} short does not stand out."
        if (
            column.counts_mishaps
            and not standard.slow
            and any(sample.level for sample in column.samples)
        ):
            yield f"{column.name} is not judged: it is no speed, and most nodes have some."
