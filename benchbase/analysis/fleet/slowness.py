"""Which of a column's nodes, GPUs or pairs are slow. docs/nodes.md gives the method."""

import statistics
from typing import NamedTuple

import numpy as np

from benchbase.analysis.fleet.evidence import Charge, Column, Ground, Health, Incident
from benchbase.metrics.units import is_cost
from benchbase.stats.shortfalls import as_peers, limits, loss_of, shortfall_of

# For a healthy node, over all that it was tested in.
CHANCE_OF_BAD, CHANCE_OF_SUSPECT = 0.0005, 0.05
LEAST_SUSPECT, LEAST_BAD = 0.05, 0.15
# With no third node to say what is normal, or too few values to show a tail.
WIDE_GAP, _TOO_FEW_FOR_A_TAIL = 0.25, 24
_GROSS = 0.5


class Standard(NamedTuple):
    """What a column's own values say is normal."""

    reference: float | None  # where its values can be held to one
    tolerance: float  # the shortfall that a healthy one can have
    slow: list[Incident]
    faster: list[str]  # nodes so far ahead that the reference itself is in doubt
    largest: float = 0  # of all shortfalls
    largest_passed: float = 0


def speeds(column: Column) -> list[list[float]]:
    """A time of zero or less is a failure, like a rate of zero."""
    if column.better == "higher":
        return [sample.values for sample in column.samples]
    return [[1 / v if v > 0 else 0 for v in sample.values] for sample in column.samples]


def standard_of(column: Column, tests: int) -> Standard:
    """`tests` is how many things each node is tested in, which share its chance of a false verdict."""
    if column.better == "lower" and is_cost(column.own_name):
        return _of_mishaps(column)
    own = speeds(column)
    # One slow node of three spoils two of their three pairs.
    peers = as_peers(own, most_may_be_slow=column.is_of_pairs)
    if not np.any([max(values) > 0 for values in own]):
        return Standard(None, 0, [], [])
    widest = WIDE_GAP if len(own) < _TOO_FEW_FOR_A_TAIL else _GROSS
    doubt = limits(peers, CHANCE_OF_SUSPECT / tests, proven=False)
    doubt = np.clip(doubt, loss_of(LEAST_SUSPECT), loss_of(widest))
    chance = limits(peers, CHANCE_OF_BAD / tests, proven=True)
    is_two = len({sample.node for sample in column.samples}) == 2 and not column.is_of_pairs
    proof = np.maximum(chance, loss_of(WIDE_GAP if is_two else LEAST_BAD))
    is_bad = (peers.losses > proof) & (peers.steady_losses > proof / 2)
    reference = float(f"{peers.reference ** (1 if column.better == 'higher' else -1):.12g}")
    is_doubtful = peers.losses > doubt
    if column.is_of_pairs:  # one that looked slow was run again, and its first value is biased
        is_doubtful &= (peers.steady_losses > doubt) | (peers.losses > loss_of(WIDE_GAP))
    slow = []
    for position in np.flatnonzero(is_bad | is_doubtful):
        sample = column.samples[position]
        charge = Charge(
            Health.BAD if is_bad[position] else Health.SUSPECT,
            Ground.SLOW,
            *(column.benchmark, column.metric, sample.device, sample.peer),
            *(sample.level, reference, column.units),
            round(shortfall_of(peers.losses[position]), 6),
        )
        slow.append(Incident(sample.node, charge))
    ahead = np.flatnonzero(-peers.losses > np.maximum(doubt, loss_of(WIDE_GAP)))
    tolerance = max(LEAST_SUSPECT, shortfall_of(min(np.median(chance), 2 * np.median(doubt))))
    faster = [column.samples[position].node for position in ahead]
    passed = peers.losses[~(is_bad | is_doubtful)]
    largest = (shortfall_of(losses.max(initial=0)) for losses in (peers.losses, passed))
    return Standard(reference, tolerance, slow, faster, *largest)


def _of_mishaps(column: Column) -> Standard:
    """Errors, or a loss. No ratio of them is a speed, so one counts only where most have none."""
    if statistics.median_low(sample.level for sample in column.samples):
        return Standard(None, 0, [], [])
    about = (Health.SUSPECT, Ground.SLOW, column.benchmark, column.metric)
    found = [
        Incident(one.node, Charge(*about, one.device, one.peer, one.level, 0, column.units))
        for one in column.samples
        if one.level > 0
    ]
    return Standard(None, 0, found, [])
