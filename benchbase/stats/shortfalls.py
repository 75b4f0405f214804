"""Which of many like things fall short of the rest by more than chance would make them."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

Numbers = NDArray[np.float64]

_TAIL_SHARE = 0.05
_FEWEST_IN_TAIL = 12
_STEADY_DEGREES = 5
_NEAR = 0.2  # a loss that still counts as near the top
_FEW = 30
_FEWEST_FOR_A_POWER_LAW = 500
_STEEPEST_GROWTH = 1.6
_FARTHEST = 2  # times the largest ordinary loss
_FLOOR = 1e-9  # of the highest speed, whatever its units: it stands in for a speed of zero


class Peers(NamedTuple):
    """How far each of many like things falls short. A loss is ln(reference / speed)."""

    reference: float
    losses: Numbers  # of each one's median repeat
    steady_losses: Numbers  # what at least three quarters of its repeats lost
    worst_losses: Numbers
    repeats: NDArray[np.int_]
    noise: float  # of one repeat
    noise_degrees: int

    def steadily_beyond(self, limit: Numbers) -> NDArray[np.bool_]:
        """Mark those that are past the limit, and in most repeats past half of it."""
        return (self.losses > limit) & (self.steady_losses > limit / 2)

    def held_to(self, positions: Sequence[int]) -> "Peers":
        """Return these peers with the median of the given ones as their reference."""
        rise = -float(np.quantile(self.losses[list(positions)], 0.5, method="lower"))
        return self._replace(
            reference=self.reference * math.exp(rise),
            losses=self.losses + rise,
            steady_losses=self.steady_losses + rise,
            worst_losses=self.worst_losses + rise,
        )


def loss_of(shortfall: float) -> float:
    return -math.log1p(-shortfall) if shortfall < 1 else math.inf


def shortfall_of(loss: float) -> float:
    return -math.expm1(-loss)


def as_peers(speeds: Sequence[Sequence[float]], most_may_be_slow: bool = False) -> Peers:
    """Turn the repeats of each into losses. The reference is the median, or that of the top ones."""
    repeats = np.fromiter(map(len, speeds), int)
    every = np.array([speed for of_peer in speeds for speed in sorted(of_peer)], dtype=float)
    ordered = np.log(np.maximum(every, max(_FLOOR * every.max(), np.finfo(float).tiny)))
    starts = np.cumsum(repeats) - repeats
    levels = (ordered[starts + (repeats - 1) // 2] + ordered[starts + repeats // 2]) / 2
    top = np.quantile(levels, 0.9 if len(levels) < _FEW else 0.75, method="higher")
    usual = levels[levels >= top - _NEAR] if most_may_be_slow else levels
    centre = float(np.quantile(usual, 0.5, method="higher"))
    steady = ordered[starts + repeats - 1 - (repeats - 1) // 4]
    noise, noise_degrees = _noise(ordered, repeats)
    return Peers(
        reference=math.exp(centre),
        losses=centre - levels,
        steady_losses=centre - steady,
        worst_losses=centre - ordered[starts],
        repeats=repeats,
        noise=noise,
        noise_degrees=noise_degrees,
    )


def _noise(ordered: Numbers, repeats: NDArray[np.int_]) -> tuple[float, int]:
    """Return the noise of one repeat and its degrees of freedom.

    It is pooled over all but the most erratic tenth. A few that were run again tell nothing of it.
    """
    if np.median(repeats) <= 1:
        return 0, 0
    starts = np.cumsum(repeats) - repeats
    repeated = repeats > 1
    means = np.add.reduceat(ordered, starts) / repeats
    squares = np.add.reduceat((ordered - np.repeat(means, repeats)) ** 2, starts)[repeated]
    degrees = repeats[repeated] - 1
    kept = np.argsort(squares / degrees)[: max(2, len(degrees) * 9 // 10)]
    total = int(degrees[kept].sum())
    return math.sqrt(squares[kept].sum() / total), total


def limits(peers: Peers, chance: float, ordinary_shortfall: float, proven: bool) -> Numbers:
    """Return the loss that each, if healthy, exceeds with only this chance.

    Shortfalls up to `ordinary_shortfall` always count as spread. With `proven`, a spread that few
    values estimate counts for as little as it should, and with none the limit is infinite.
    """
    ordinary = _ordinary(peers, chance, ordinary_shortfall)
    degrees = len(ordinary) - 1 + peers.noise_degrees
    if proven and not degrees:
        return np.full(len(peers.losses), math.inf)
    # Repeats say little of how nodes differ, so only so many of them steady the estimate.
    degrees = min(degrees, len(ordinary) - 1 + 2 * _STEADY_DEGREES)
    degrees = degrees if proven else max(degrees, _STEADY_DEGREES)
    spread = _limit(ordinary, chance, degrees)
    if not peers.noise_degrees:
        return np.full(len(peers.losses), spread)
    multiple = -stdtrit(degrees, chance)
    of_reference = 1 / (len(ordinary) * statistics.median(peers.repeats.tolist()))
    of_repeats: Numbers = multiple * peers.noise * np.sqrt(1 / peers.repeats + of_reference)
    return np.maximum(spread, of_repeats)


def _ordinary(peers: Peers, chance: float, at_least: float) -> Numbers:
    """Return the losses of the healthy, taken from the reference outwards until a gap is too wide.

    A long tail has no such gap and so is taken in. Faults are left out, however many share one.
    """
    losses = peers.losses[np.argsort(np.abs(peers.losses))]
    distances = np.abs(losses)
    half = min(int((losses <= 0).sum()), (len(losses) + 1) // 2)
    count = max(half, int(np.searchsorted(distances, loss_of(at_least))))
    while True:
        reach = _limit(losses[:count], chance, max(count - 1, _STEADY_DEGREES))
        wider = int(np.searchsorted(distances, reach, "right"))
        if wider <= count:
            return losses[:count]
        count = wider


def _limit(losses: Numbers, chance: float, degrees: int) -> float:
    """Return the loss that has this chance by a bell curve, or by their own tail if that is more."""
    if len(losses) < 2:
        return 0
    width = float(losses.std(ddof=1)) * math.sqrt(1 + 1 / len(losses))
    return max(float(losses.mean() - stdtrit(degrees, chance) * width), _tail(losses, chance))


def _tail(losses: Numbers, chance: float) -> float:
    """Return the loss that has this chance by an exponential tail, or a power law if many show one."""
    count = max(_FEWEST_IN_TAIL, round(_TAIL_SHARE * len(losses)))
    if 2 * count > len(losses):
        return 0
    largest = np.sort(losses)[-count - 1 :]
    scale = largest[1:].mean() - largest[0]
    reach = largest[0] + scale * math.log(count / len(losses) / chance)
    # A few mild faults can pass for a long tail, and must not hide a gross one.
    return float(min(max(reach, _power_law(losses, chance)), _FARTHEST * largest[-1]))


def _power_law(losses: Numbers, chance: float) -> float:
    """Extrapolate from three quantiles, each a third as likely, which rarer faults cannot move."""
    near, middle, far = np.quantile(losses, [0.91, 0.97, 0.99]).tolist()
    if len(losses) < _FEWEST_FOR_A_POWER_LAW or not 0 < middle - near < far - middle:
        return 0
    growth = min((far - middle) / (middle - near), _STEEPEST_GROWTH)
    steps = math.log(0.01 / chance, 3)
    return float(far + (far - middle) * growth * (growth**steps - 1) / (growth - 1))
