"""From the results of pairs to the node or the link that is to blame, and to the pairs that would tell."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from benchbase.analysis.fleet.evidence import Incident, NodeReason, ReasonKind
from benchbase.core.hostlists import natural_order
from benchbase.core.records import Struct, replace
from benchbase.core.text import counted
from benchbase.core.verdicts import Health
from benchbase.planning.pairs import Pair

_WITNESSES = 2
_GRAVE = 1 / 3


class Link(Struct, frozen=True):
    nodes: Pair
    verdict: Health
    reason: NodeReason

    @property
    def as_link_reason(self) -> NodeReason:
        """Return its reason as one that is held against the link, and not against a node."""
        return replace(self.reason, verdict=self.verdict, kind=ReasonKind.LINK)


class Pairings:
    """One benchmark's pairs, and the nodes or links that are to blame for the poor ones.

    `tries` counts the jobs of each pair, and `poor` has what was wrong with some.
    """

    def __init__(self, tries: Mapping[Pair, int], poor: Mapping[Pair, NodeReason]) -> None:
        self._tries = tries
        self._poor = poor
        self._pairs_of: dict[str, list[Pair]] = defaultdict(list)
        for pair in tries:
            for node in pair:
                self._pairs_of[node].append(pair)
        self.nodes = set(self._pairs_of)
        self._sound = {node for pair in tries if pair not in poor for node in pair}
        self._guilty = self._find_guilty()

    def _find_guilty(self) -> dict[str, list[Pair]]:
        """Return the nodes that do poorly with several sound partners, each with its poor pairs.

        The worst is found first, and its pairs then count against nobody else.
        """
        guilty: dict[str, list[Pair]] = {}
        suspects = dict.fromkeys(node for pair in self._poor for node in pair)
        for node in sorted(suspects, key=lambda node: -self._poor_share(self._pairs_of[node])):
            telling = [
                pair
                for pair in self._pairs_of[node]
                if _other(pair, node) in self._sound and _other(pair, node) not in guilty
            ]
            # A node may be slow only in sending, or only in receiving.
            as_first = [pair for pair in telling if pair[0] == node]
            as_second = [pair for pair in telling if pair[1] == node]
            for pairs in (telling, as_first, as_second):
                poor = [pair for pair in pairs if pair in self._poor]
                witnesses = {_other(pair, node) for pair in poor}
                if len(witnesses) >= _WITNESSES and self._poor_share(pairs) > 2 / 3:
                    guilty.setdefault(node, poor)
        return guilty

    def _poor_share(self, pairs: Sequence[Pair]) -> float:
        return sum(pair in self._poor for pair in pairs) / len(pairs)

    def _unexplained(self) -> list[Pair]:
        return [pair for pair in self._poor if not self._guilty.keys() & pair]

    def links(self) -> list[Link]:
        """Return the poor pairs for which neither node is to blame.

        A link is bad only if it was poor twice, and both ends do well with others or have no other.
        """
        links = []
        for pair in self._unexplained():
            reason = self._poor[pair]
            is_sure = self._tries[pair] > 1 or reason.kind is ReasonKind.MISSED
            ends_are_sound = all(
                node in self._sound or len(self._pairs_of[node]) == 1 for node in pair
            )
            links.append(
                Link(pair, reason.verdict if is_sure and ends_are_sound else Health.SUSPECT, reason)
            )
        return links

    def incidents(self) -> Iterator[Incident]:
        for node, pairs in self._guilty.items():
            reasons = [self._poor[pair] for pair in pairs]
            is_proven = sum(map(_is_grave, reasons)) >= _WITNESSES
            for pair, reason in zip(pairs, reasons, strict=True):
                verdict = Health.BAD if is_proven else Health.SUSPECT
                yield Incident(node, replace(reason, verdict=verdict, peer=_other(pair, node)))
        for link in self.links():
            for node in link.nodes:
                fine = sum(pair not in self._poor for pair in self._pairs_of[node])
                message = f"it did well in {counted(fine, 'other pair')}"
                of_end = replace(link.reason, verdict=Health.SUSPECT, kind=ReasonKind.LINK)
                message = "; ".join(filter(None, [of_end.message, message]))
                yield Incident(
                    node, replace(of_end, peer=_other(link.nodes, node), message=message)
                )

    def next_round(self, nodes: Collection[str], repeats: int) -> list[Pair]:
        """Choose disjoint pairs of these nodes that would tell a slow node from a slow link.

        `repeats` is the number of jobs that a pair has each time.
        """
        unexplained = [pair for pair in self._unexplained() if all(node in nodes for node in pair)]
        doubted = {node for pair in self._unexplained() for node in pair} | self._guilty.keys()
        free = [node for node in nodes if node in self._sound and node not in doubted]
        ends = {node: pair.index(node) for pair in unexplained for node in pair}
        wanted = {node: end for node, end in ends.items() if not self._is_cleared(node, end)}
        wanted |= {node: 0 for node in nodes if not self._has_a_say(node)}
        chosen: list[Pair] = []
        for node, end in wanted.items():
            met = {_other(pair, node) for pair in self._pairs_of[node]}
            strangers = [other for other in free if other not in met and other not in wanted]
            if partner := _partner(node, strangers, comes_first=end == 1):
                free.remove(partner)
                chosen.append((partner, node) if end else (node, partner))
        busy = {node for pair in chosen for node in pair}
        for pair in unexplained:
            if self._tries[pair] <= repeats and busy.isdisjoint(pair):
                chosen.append(pair)
                busy.update(pair)
        return chosen

    def _is_cleared(self, node: str, end: int) -> bool:
        return any(pair[end] == node and pair not in self._poor for pair in self._pairs_of[node])

    def _has_a_say(self, node: str) -> bool:
        """Say whether a node has a result that is not the doing of a guilty partner."""
        return node in self._guilty or any(
            _other(pair, node) not in self._guilty for pair in self._pairs_of[node]
        )

    def judged(self) -> set[str]:
        return set(filter(self._has_a_say, self.nodes))


def _partner(node: str, strangers: Sequence[str], *, comes_first: bool) -> str | None:
    """Prefer a partner on the wanted side, since Slurm starts a job on the earlier of its nodes."""
    for other in strangers:
        if (natural_order(other) < natural_order(node)) == comes_first:
            return other
    return strangers[0] if strangers else None


def _is_grave(reason: NodeReason) -> bool:
    """Say whether two such pairs prove a node bad.

    A few pairs tell little of chance, but two partners are each other's repeat.
    """
    return reason.verdict is Health.BAD or (reason.shortfall or 0) > _GRAVE


def _other(pair: Pair, node: str) -> str:
    return pair[1] if pair[0] == node else pair[0]
