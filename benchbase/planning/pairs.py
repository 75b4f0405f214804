"""Rounds in which no node is in two pairs."""

import random
from collections import defaultdict
from collections.abc import Iterable, Sequence

Pair = tuple[str, str]  # the first starts the job


def pair_rounds(nodes: Sequence[str], count: int | None) -> list[list[Pair]]:
    """The first `count` rounds of a round robin, or all of them. The same nodes give the same pairs."""
    seats: list[str | None] = [*sorted(nodes)]
    random.Random(0).shuffle(seats)  # so that partners are both neighbours and far apart
    seats += [None] * (len(seats) % 2)
    rounds = []
    for number in range(min(count or len(seats), len(seats) - 1)):
        facing = zip(seats[: len(seats) // 2], reversed(seats), strict=False)
        pairs = [(a, b) for a, b in facing if a and b]
        rounds.append([(b, a) for a, b in pairs] if number % 2 else pairs)  # each gets both ends
        seats.insert(1, seats.pop())
    return [pairs for pairs in rounds if pairs]


def in_rounds(pairs: Iterable[Pair]) -> list[list[Pair]]:
    rounds: dict[int, list[Pair]] = defaultdict(list)
    free_from: dict[str, int] = defaultdict(int)
    for pair in pairs:
        rounds[number := max(free_from[node] for node in pair)].append(pair)
        free_from.update(dict.fromkeys(pair, number + 1))
    return list(rounds.values())
