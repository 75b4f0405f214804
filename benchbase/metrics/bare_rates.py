"""What the times of bare rates tell of their steps. docs/values.md gives the rule.

A bare rate does not say how long its step took, so it is open how much each should count.
"""

import itertools
import math
import statistics
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from benchbase.stats.series import BucketSeries

CLOSE = 1.1  # two means that are within this factor agree
_FEWEST_GAPS = 4
_SHORTEST_CLOCKED_STEP_S = 0.04  # nobody reports by the clock more often
_REPORTING_S = 0.001  # a shorter gap may be all overhead
_PAUSE = 3  # times the usual gap
_WIDEST_IF_READ_LATE = 3  # beyond it, the fast steps are too short to show in such times
_MOST_UNTIMED = 1.6  # how far work between the steps may move the mean that the gaps give


class Steps(Enum):
    EQUAL_WORK = "equal work"
    EQUAL_TIME = "equal time"
    UNEQUAL = "unequal"  # the times show that neither holds
    UNKNOWN = "unknown"  # the times show nothing


class _Stretch(NamedTuple):
    """The steps between two known times."""

    gap_s: float
    steps: float
    total: float  # of their rates
    inverses: float  # which is their time, if each step does one unit of work
    # Records that are read in one go share a time, and the first of them began before the gap.
    is_read_late: bool
    first_steps: float
    first_inverses: float


def kind_of_steps(series: BucketSeries, skipped: int) -> Steps:
    """Judge the buckets after the first `skipped`."""
    columns = (series.times, series.counts, series.totals, series.inverses)
    stretches = _stretches(*(column[skipped:] for column in columns))
    if series.width > 1:
        # A wide bucket evens out what comes often. The latest steps show that, one by one.
        rates = list(series.latest_values)
        inverses = [rate and 1 / rate for rate in rates]
        latest = _stretches(list(series.latest_times), [1] * len(rates), rates, inverses)
        if latest and _spread(latest) ** 2 >= _spread(stretches):
            return _kind(latest)
    return _kind(stretches)


def has_two_levels(rates: Sequence[float]) -> bool:
    """Tell whether many rates are high and many low, with none between. Noise is not like that."""
    tail = len(rates) // 6
    middle = sorted(rates)[tail : len(rates) - tail]
    widest_step = max((high - low for low, high in itertools.pairwise(middle)), default=0)
    return len(middle) > 8 and widest_step > (middle[-1] - middle[0]) / 2


def _stretches(
    times: Sequence[float],
    counts: Sequence[float],
    totals: Sequence[float],
    inverses: Sequence[float],
) -> list[_Stretch]:
    groups = [
        (time, list(members))
        for time, members in itertools.groupby(range(len(times)), times.__getitem__)
    ]
    stretches = [
        _Stretch(
            gap_s=time - earlier,
            steps=sum(counts[index] for index in members),
            total=sum(totals[index] for index in members),
            inverses=sum(inverses[index] for index in members),
            is_read_late=len(members) > 1,
            first_steps=counts[members[0]],
            first_inverses=inverses[members[0]],
        )
        for (earlier, _), (time, members) in itertools.pairwise(groups)
    ]
    # A few may be out of order, as when the clock is set. Without times, all are NaN.
    in_order = [stretch for stretch in stretches if stretch.gap_s > 0]
    return in_order if len(in_order) >= max(_FEWEST_GAPS, 0.9 * len(stretches)) else []


def _kind(stretches: list[_Stretch]) -> Steps:
    if not stretches:
        return Steps.UNKNOWN
    if _is_equal_time(stretches):
        return Steps.EQUAL_TIME
    # The gap of an instant step is only that of reporting it, and says nothing of its work.
    usual_s = statistics.median(stretch.gap_s / stretch.steps for stretch in stretches)
    instant_s = min(_REPORTING_S, usual_s / 5)
    working = [
        stretch
        for stretch in stretches
        if stretch.inverses and stretch.gap_s / stretch.steps > instant_s
    ]
    if len(working) < _FEWEST_GAPS:
        return Steps.UNKNOWN
    if _is_equal_work(working) or _is_equal_work(_without_pauses(working)):
        return Steps.EQUAL_WORK
    is_evidence = usual_s > _REPORTING_S and _show_their_steps(working)
    return Steps.UNEQUAL if is_evidence else Steps.UNKNOWN


def _show_their_steps(stretches: list[_Stretch]) -> bool:
    """Tell whether the rates differ more between the stretches than within them."""
    speeds = [stretch.steps / stretch.inverses for stretch in stretches]
    between = statistics.fmean(speeds) * statistics.fmean(1 / speed for speed in speeds)
    return between**2 >= _spread(stretches)


def _is_equal_time(stretches: list[_Stretch]) -> bool:
    gaps = [stretch.gap_s for stretch in stretches]
    counts = [stretch.steps for stretch in stretches]
    if sum(gaps) / sum(counts) < _SHORTEST_CLOCKED_STEP_S:
        return False
    plain = sum(stretch.total for stretch in stretches) / sum(counts)
    by_work = _misfit(gaps, [stretch.inverses for stretch in stretches])
    if 2 * _misfit(gaps, counts) >= by_work or not _agree(_mean_by_gaps(stretches), plain):
        return False
    # Within a stretch that was read late, a long step may stand beside a short one.
    if not _is_read_late(stretches):
        return True
    is_exact = math.isclose(_mean_by_gaps(stretches), plain, rel_tol=0.03)
    return is_exact and _overhang(stretches, by_work=False) < 0.002


def _is_equal_work(stretches: list[_Stretch]) -> bool:
    """Tell whether a slow step takes as much longer as it would if all steps did equal work."""
    steps = sum(stretch.steps for stretch in stretches)
    harmonic = steps / sum(stretch.inverses for stretch in stretches)
    if _agree(_mean_by_gaps(stretches), harmonic):
        return True
    if _is_read_late(stretches):
        by_time = _overhang(stretches, by_work=False)
        by_work = _overhang(stretches, by_work=True)
        return by_time > 0.02 + 3 * by_work and _spread(stretches) < _WIDEST_IF_READ_LATE
    # The steps may not fill the gaps, since a job also loads data.
    lasted_s = sum(stretch.gap_s for stretch in stretches)
    work = sum(stretch.gap_s * stretch.steps / stretch.inverses for stretch in stretches)
    if work / lasted_s > _MOST_UNTIMED * harmonic:
        return False
    work_scatter = _scatter([stretch.gap_s / stretch.inverses for stretch in stretches])
    time_scatter = _scatter([stretch.gap_s / stretch.steps for stretch in stretches])
    return 1.5 * work_scatter < time_scatter and _show_their_steps(stretches)


def _without_pauses(stretches: list[_Stretch]) -> list[_Stretch]:
    """Leave out the few gaps that hold a checkpoint or the like, if their rates are as the rest."""
    usual = statistics.median(stretch.gap_s / stretch.inverses for stretch in stretches)
    kept = [stretch for stretch in stretches if stretch.gap_s / stretch.inverses < _PAUSE * usual]
    are_few = len(kept) >= 0.8 * len(stretches)
    return kept if are_few and _agree(_spread(kept), _spread(stretches)) else stretches


def _agree(mean: float, other: float) -> bool:
    return other / CLOSE <= mean <= CLOSE * other


def _is_read_late(stretches: list[_Stretch]) -> bool:
    return 10 * sum(stretch.is_read_late for stretch in stretches) > len(stretches)


def _mean_by_gaps(stretches: list[_Stretch]) -> float:
    """Return the mean that is right whatever each step's work, if the steps fill the gaps."""
    work = sum(stretch.gap_s * stretch.total / stretch.steps for stretch in stretches)
    return work / sum(stretch.gap_s for stretch in stretches)


def _spread(stretches: list[_Stretch]) -> float:
    """Return the plain mean of the rates over their harmonic mean."""
    steps = sum(stretch.steps for stretch in stretches) or 1
    total = sum(stretch.total for stretch in stretches)
    inverses = sum(stretch.inverses for stretch in stretches)
    return total * inverses / steps**2


def _overhang(stretches: list[_Stretch], by_work: bool) -> float:
    """Return the share of the time that steps of equal work, or of equal time, cannot explain.

    A gap holds all of its steps but the first, and less than they and the step after them.
    """
    wholes = [stretch.inverses if by_work else stretch.steps for stretch in stretches]
    firsts = [stretch.first_inverses if by_work else stretch.first_steps for stretch in stretches]
    lasted_s = sum(stretch.gap_s for stretch in stretches[:-1])  # the last holds the job's exit
    unit_s = lasted_s / (sum(wholes[:-1]) or 1)
    unexplained_s = 0.0
    for index, stretch in enumerate(stretches[:-1]):
        shortest_s = unit_s * (wholes[index] - firsts[index])
        longest_s = unit_s * (wholes[index] + firsts[index + 1])
        unexplained_s += max(0, shortest_s - stretch.gap_s, stretch.gap_s - longest_s)
    return unexplained_s / lasted_s


def _misfit(gaps: list[float], shares: list[float]) -> float:
    scale = sum(gaps) / (sum(shares) or 1)
    return sum(abs(gap - scale * share) for gap, share in zip(gaps, shares, strict=True))


def _scatter(values: list[float]) -> float:
    """Return how far values lie from their median, in logarithms so that a rare pause counts little."""
    centre = statistics.median(values)
    return sum(abs(math.log(value / centre)) for value in values)
