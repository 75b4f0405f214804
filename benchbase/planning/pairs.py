"""Rounds in which no node is in two pairs."""

import random
from collections import defaultdict
from collections.abc import Iterable, Sequence

Pair = tuple[str, str]  # the first starts the job


def pair_rounds(nodes: Sequence[str], count: int | None) -> list[list[Pair]]:
    """Return the first `count` rounds of a round robin, or all of them.

    The same nodes always give the same pairs.
    """
    seats: list[str | None] = [*sorted(nodes)]
    random.Random(0).shuffle(seats)  # so that partners are both neighbours and far apart
    if len(seats) % 2:
        seats.append(None)  # whoever faces this seat sits the round out
    rounds = []
    for number in range(min(count or len(seats), len(seats) - 1)):
        facing = zip(seats[: len(seats) // 2], reversed(seats), strict=False)
        pairs = [(first, second) for first, second in facing if first and second]
        if number % 2:  # so that each node gets both ends
            pairs = [(second, first) for first, second in pairs]
        rounds.append(pairs)
        seats.insert(1, seats.pop())
    return [pairs for pairs in rounds if pairs]


def in_rounds(pairs: Iterable[Pair]) -> list[list[Pair]]:
    """Put each pair into the first round after those that either of its nodes is in already."""
    rounds: dict[int, list[Pair]] = defaultdict(list)
    free_from: dict[str, int] = defaultdict(int)
    for pair in pairs:
        number = max(free_from[node] for node in pair)
        rounds[number].append(pair)
        free_from.update(dict.fromkeys(pair, number + 1))
    return list(rounds.values())
