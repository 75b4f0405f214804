"""The one rule for a place that falls short of its peers. docs/nodes.md gives the method.

A place is a node, a GPU, a pair of nodes or a job. Within one run the rule is given the places'
speeds. Between runs it is given each place's speed as a multiple of its own earlier speed.
"""

import statistics
from collections.abc import Hashable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from benchbase.core.records import Struct
from benchbase.core.verdicts import Health

# The chances of each verdict for a healthy node, over all that it was tested in.
CHANCE_OF_BAD = 0.0005
CHANCE_OF_SUSPECT = 0.05
LEAST_SUSPECT = 0.05
# A loss this large never passes, even where chance could explain it.
LARGE_LOSS = 0.25
_GROSS_LOSS = 0.4  # it stands out however long the tail of the healthy results is
_TOO_FEW_FOR_A_TAIL = 24
_ERRATIC = 1.5  # a single repeat has a longer tail than a median has
_ORDINARY_IN_A_PROOF = 0.10  # like nodes may differ by this much, which then counts as spread
# That a comparison proves, or merely names, a fall in any of its places when none has fallen.
_CHANCES_OF_A_FALL = (0.001, 0.002)
_LEAST_UNPROVEN = 0.10  # a fall that is worth naming although chance could explain it
_LEAST_SHARE_AHEAD = 0.05

Key = TypeVar("Key", bound=Hashable)


class Shortfall(NamedTuple):
    position: int
    health: Health  # bad if chance cannot explain it, and otherwise suspect
    share: float  # of the reference's speed
    is_erratic: bool = False  # only some of its repeats are short, and `share` is the worst
    is_a_blip: bool = False  # and that is one repeat, by no more than a busy moment explains


class Ranking(NamedTuple):
    reference: float
    shortfalls: list[Shortfall]
    far_ahead: list[int]  # too few to set the standard, and too fast to be like the rest
    largest_passed: float


class Fall(Struct, Generic[Key], frozen=True):
    """A place that lost more than the others did."""

    place: Key
    speed: float  # as a multiple of its earlier speed
    others: float  # the same, for the usual place
    is_proven: bool

    @property
    def stops_a_gate(self) -> bool:
        return self.is_proven or self.speed <= 1 - LARGE_LOSS


def could_fall_short(speeds: Sequence[Sequence[float]], by: float = LEAST_SUSPECT) -> bool:
    """Tell cheaply whether the rule could name any of these, which spares importing SciPy."""
    return min(map(min, speeds)) < (1 - by) * max(map(max, speeds))


def hold_to_peers(
    speeds: Sequence[Sequence[float]],
    *,
    tests: float,
    least_bad: float,
    most_may_be_slow: bool = False,
    ordinary: float = _ORDINARY_IN_A_PROOF,
    chances: tuple[float, float] = (CHANCE_OF_BAD, CHANCE_OF_SUSPECT),
) -> Ranking:
    """Judge places by their repeats' speeds. `tests` results share the chance of a false verdict."""
    if not could_fall_short(speeds):
        reference = statistics.median_high(map(statistics.median, speeds))
        return Ranking(reference, shortfalls=[], far_ahead=[], largest_passed=0)
    import numpy as np

    from benchbase.stats.shortfalls import Numbers, Peers, as_peers, limits, loss_of, shortfall_of

    chance_of_bad, chance_of_suspect = (chance / tests for chance in chances)

    def doubt_limits(peers: Peers) -> tuple[Numbers, Numbers]:
        by_chance = limits(peers, chance_of_suspect, LEAST_SUSPECT, proven=False)
        widest = loss_of(_widest_doubt(len(speeds)))
        return by_chance, np.clip(by_chance, loss_of(LEAST_SUSPECT), widest)

    def proven(peers: Peers) -> "np.ndarray":
        by_chance = limits(peers, chance_of_bad, ordinary, proven=True)
        return peers.steadily_beyond(np.maximum(by_chance, loss_of(least_bad)))

    peers = as_peers(speeds, most_may_be_slow)
    doubt_by_chance, doubt = doubt_limits(peers)
    is_bad = proven(peers)
    ahead = np.flatnonzero(-peers.losses > np.maximum(doubt, loss_of(LARGE_LOSS))).tolist()
    if len(ahead) >= _LEAST_SHARE_AHEAD * len(speeds):
        # Like places have shown what is possible, so most are slow. A lone one proves nothing.
        peers = peers.held_to(ahead)
        doubt_by_chance, doubt = doubt_limits(peers)
        if len(ahead) > 1:
            is_bad |= proven(peers)
        ahead = []
    is_doubtful = peers.losses > doubt
    if most_may_be_slow:  # a pair that looked slow was run again, and its first value is biased
        is_doubtful &= (peers.steady_losses > doubt) | (peers.losses > loss_of(LARGE_LOSS))
    is_short = is_bad | is_doubtful
    of_one_repeat = _ERRATIC * doubt_by_chance * np.sqrt(peers.repeats)
    is_erratic = peers.worst_losses > np.maximum(of_one_repeat, loss_of(LARGE_LOSS))
    is_erratic &= (peers.repeats > 1) & ~is_short

    shortfalls = []
    for position in np.flatnonzero(is_short | is_erratic).tolist():
        health = Health.BAD if is_bad[position] else Health.SUSPECT
        if is_erratic[position]:
            share = round(shortfall_of(peers.worst_losses[position]), 6)
            far_short = (1 - LARGE_LOSS) * peers.reference
            short_repeats = sum(speed <= far_short for speed in speeds[position])
            is_a_blip = short_repeats < 2 and share < _GROSS_LOSS
            shortfall = Shortfall(position, health, share, is_erratic=True, is_a_blip=is_a_blip)
        else:
            shortfall = Shortfall(position, health, round(shortfall_of(peers.losses[position]), 6))
        shortfalls.append(shortfall)
    largest_passed = shortfall_of(peers.losses[~is_short].max(initial=0))
    return Ranking(peers.reference, shortfalls, ahead, largest_passed)


def tolerance_for(speeds: Sequence[Sequence[float]], tests: float) -> float:
    """Return the shortfall that a healthy place among these can have."""
    from benchbase.stats.shortfalls import as_peers, limits, loss_of, shortfall_of

    peers = as_peers(speeds)
    doubt = statistics.median(limits(peers, CHANCE_OF_SUSPECT / tests, LEAST_SUSPECT, proven=False))
    doubt = min(max(doubt, loss_of(LEAST_SUSPECT)), loss_of(_widest_doubt(len(speeds))))
    proof = statistics.median(
        limits(peers, CHANCE_OF_BAD / tests, _ORDINARY_IN_A_PROOF, proven=True)
    )
    return max(LEAST_SUSPECT, shortfall_of(min(proof, 2 * doubt)))


def _widest_doubt(places: int) -> float:
    return LARGE_LOSS if places < _TOO_FEW_FOR_A_TAIL else _GROSS_LOSS


def fallen_behind(
    multiples: Mapping[Key, Sequence[float]],
    *,
    tests: int,
    least_loss: float,
    usual_changes: Sequence[Sequence[float]] = (),
) -> list[Fall[Key]]:
    """Find the places that lost speed, both outright and against the others. The worst is first.

    `multiples` has each place's repeats as multiples of its earlier speed. `usual_changes` has
    more such repeats, centred on 1, from times when nothing was wrong. `tests` places share the
    chance of a false finding.
    """
    places = list(multiples)
    if len(places) < 2 or not could_fall_short(list(multiples.values())):
        return []
    levels = [statistics.median(multiples[place]) for place in places]
    common = statistics.median_high(levels)
    speeds = [multiples[place] for place in places]
    speeds += [[common * change for change in changes] for changes in usual_changes]
    least_loss = max(least_loss, LEAST_SUSPECT)
    ranking = hold_to_peers(
        speeds,
        tests=tests,
        chances=_CHANCES_OF_A_FALL,
        least_bad=least_loss,
        ordinary=LEAST_SUSPECT,
    )
    falls = []
    for shortfall in ranking.shortfalls:
        position, is_proven = shortfall.position, shortfall.health is Health.BAD
        if position >= len(places) or shortfall.is_a_blip:
            continue
        speed = min(speeds[position]) if shortfall.is_erratic else levels[position]
        if speed < 1 - (least_loss if is_proven else max(least_loss, _LEAST_UNPROVEN)):
            falls.append(Fall(places[position], speed, ranking.reference, is_proven))
    return sorted(falls, key=lambda fall: fall.speed)
