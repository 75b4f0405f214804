"""From the results of pairs to the node or the link that is to blame, and to the pairs that would tell."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from benchbase.analysis.fleet.evidence import Charge, Ground, Incident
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
    reason: Charge

    @property
    def charge(self) -> Charge:
        """Return its reason as one that is held against the link, and not against a node."""
        return replace(self.reason, verdict=self.verdict, kind=Ground.LINK)


class Pairings:
    """One benchmark's. `tries` counts the jobs of each pair, and `poor` has what was wrong with some."""

    def __init__(self, tries: Mapping[Pair, int], poor: Mapping[Pair, Charge]) -> None:
        self._tries, self._poor = tries, poor
        self._of: dict[str, list[Pair]] = defaultdict(list)
        for pair in tries:
            for node in pair:
                self._of[node].append(pair)
        self.nodes = set(self._of)
        self._sound = {n for n, own in self._of.items() if any(pair not in poor for pair in own)}
        self._guilty = self._find_guilty()

    def _find_guilty(self) -> dict[str, list[Pair]]:
        """The worst first, and its pairs then count against nobody else."""
        guilty: dict[str, list[Pair]] = {}
        suspects = dict.fromkeys(node for pair in self._poor for node in pair)
        for node in sorted(suspects, key=lambda node: -self._poor_share(self._of[node])):
            own = [
                p
                for p in self._of[node]
                if (o := _other(p, node)) in self._sound and o not in guilty
            ]
            # A node may be slow only in sending, or only in receiving.
            for pairs in (own, *([p for p in own if p[end] == node] for end in (0, 1))):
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
        """Bad only if it was poor twice, and both ends do well with others or have no other."""
        found = []
        for pair in self._unexplained():
            charge = self._poor[pair]
            is_sure = self._tries[pair] > 1 or charge.kind is Ground.MISSED
            is_own = all(node in self._sound or len(self._of[node]) == 1 for node in pair)
            found.append(
                Link(pair, charge.verdict if is_sure and is_own else Health.SUSPECT, charge)
            )
        return found

    def incidents(self) -> Iterator[Incident]:
        for node, pairs in self._guilty.items():
            charges = [self._poor[pair] for pair in pairs]
            is_proven = sum(map(_is_grave, charges)) >= _WITNESSES
            for pair, charge in zip(pairs, charges, strict=True):
                verdict = Health.BAD if is_proven else Health.SUSPECT
                yield Incident(node, replace(charge, verdict=verdict, peer=_other(pair, node)))
        for link in self.links():
            for node in link.nodes:
                fine = sum(pair not in self._poor for pair in self._of[node])
                message = f"it did well in {counted(fine, 'other pair')}"
                own = replace(link.reason, verdict=Health.SUSPECT, kind=Ground.LINK)
                message = "; ".join(filter(None, [own.message, message]))
                yield Incident(node, replace(own, peer=_other(link.nodes, node), message=message))

    def next_round(self, nodes: Collection[str], repeats: int) -> list[Pair]:
        """Disjoint pairs of these nodes. `repeats` is the number of jobs that a pair has each time."""
        unexplained = [pair for pair in self._unexplained() if all(n in nodes for n in pair)]
        doubted = {node for pair in self._unexplained() for node in pair} | self._guilty.keys()
        free = [node for node in nodes if node in self._sound and node not in doubted]
        wanted = {node: pair.index(node) for pair in unexplained for node in pair}
        wanted = {n: end for n, end in wanted.items() if not self._is_cleared(n, end)}
        wanted |= {node: 0 for node in nodes if not self._has_a_say(node)}
        chosen: list[Pair] = []
        for node, end in wanted.items():
            met = {_other(pair, node) for pair in self._of[node]}
            strangers = [other for other in free if other not in met and other not in wanted]
            # Slurm starts a job on the earlier of its nodes.
            in_order = (
                o for o in strangers if (natural_order(o) < natural_order(node)) == bool(end)
            )
            if partner := next(in_order, next(iter(strangers), None)):
                free.remove(partner)
                chosen.append((partner, node) if end else (node, partner))
        busy = {node for pair in chosen for node in pair}
        for pair in unexplained:
            if self._tries[pair] <= repeats and busy.isdisjoint(pair):
                chosen.append(pair)
                busy.update(pair)
        return chosen

    def _is_cleared(self, node: str, end: int) -> bool:
        return any(pair[end] == node and pair not in self._poor for pair in self._of[node])

    def _has_a_say(self, node: str) -> bool:
        """It has a result that is not a guilty partner's doing."""
        return node in self._guilty or any(
            _other(p, node) not in self._guilty for p in self._of[node]
        )

    def judged(self) -> set[str]:
        return set(filter(self._has_a_say, self.nodes))


def _is_grave(charge: Charge) -> bool:
    """A few pairs tell little of chance, but two partners are each other's repeat."""
    return charge.verdict is Health.BAD or (charge.shortfall or 0) > _GRAVE


def _other(pair: Pair, node: str) -> str:
    return pair[1] if pair[0] == node else pair[0]
