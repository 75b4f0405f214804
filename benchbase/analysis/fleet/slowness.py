"""Which of a column's nodes, GPUs or pairs are slow."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from benchbase.analysis.fleet.evidence import Column, Incident, NodeReason, ReasonKind, Sample
from benchbase.analysis.peers import LARGE_LOSS, Shortfall, hold_to_peers
from benchbase.core.direction import as_speeds, sign_of, worst_of
from benchbase.core.records import replace
from benchbase.core.verdicts import Health

LEAST_BAD = 0.15
_LEAST_BAD_OF_FEW = 0.2
_FEW_NODES = 10
_MANY_MISHAPS = 10  # a healthy node may have a few, such as corrected errors


class Standard(NamedTuple):
    """What a column's own values say is normal."""

    reference: float | None  # where its values can be held to one
    slow: list[Incident]
    largest_passed: float = 0  # of the shortfalls that do not stand out
    far_ahead: Sequence[Sample] = ()  # a few, which put the reference itself in doubt


def speeds(column: Column) -> list[list[float]]:
    return [as_speeds(sample.values, column.better) for sample in column.samples]


def standard_of(column: Column, tests: int) -> Standard:
    """Hold a column's samples to each other.

    `tests` is how many things each node is tested in, which share its chance of a false verdict.
    """
    if not column.is_a_result:
        return Standard(None, [])
    if column.counts_mishaps:
        return _of_mishaps(column)
    by_sample = speeds(column)
    levels = [statistics.median(repeats) for repeats in by_sample]
    if statistics.median_high(levels) <= 0:
        return _of_zeros(column, levels)
    ranking = hold_to_peers(
        by_sample,
        tests=tests,
        least_bad=_least_bad(column),
        most_may_be_slow=column.is_of_pairs,  # one slow node of three spoils two of three pairs
    )
    reference = float(f"{ranking.reference ** sign_of(column.better):.12g}")
    slow = [_slow(column, shortfall, reference) for shortfall in ranking.shortfalls]
    far_ahead = [column.samples[position] for position in ranking.far_ahead]
    return Standard(reference, slow, ranking.largest_passed, far_ahead)


def _slow(column: Column, shortfall: Shortfall, reference: float) -> Incident:
    sample = column.samples[shortfall.position]
    reason = _reason(column, sample, shortfall.health, sample.level, reference)
    if shortfall.is_erratic:
        worst = worst_of(sample.values, column.better)
        message = f"in the worst of {len(sample.values)} repeats"
        reason = replace(reason, value=worst, message=message, is_mild=shortfall.is_a_blip)
    return Incident(sample.node, replace(reason, shortfall=shortfall.share))


def _least_bad(column: Column) -> float:
    """Return the least shortfall that can make a node bad.

    A few nodes cannot show a long tail, and with two no third says what is normal.
    """
    nodes = len({node for sample in column.samples for node in (sample.node, sample.peer) if node})
    if nodes == 2:
        return LARGE_LOSS
    return _LEAST_BAD_OF_FEW if nodes < _FEW_NODES else LEAST_BAD


def _reason(
    column: Column, sample: Sample, health: Health, value: float, reference: float | None
) -> NodeReason:
    return NodeReason(
        health,
        ReasonKind.SLOW,
        benchmark=column.benchmark,
        metric=column.metric,
        device=sample.device,
        peer=sample.peer,
        value=value,
        reference=reference,
        units=column.units,
    )


def _of_zeros(column: Column, levels: list[float]) -> Standard:
    """Judge a column that is mostly zero: most of the fleet is dead, or the column is no speed."""
    incidents = []
    for sample, level in zip(column.samples, levels, strict=True):
        if level <= 0:
            reason = _reason(column, sample, Health.SUSPECT, sample.level, None)
            message = "is zero, as on most nodes"
            incidents.append(Incident(sample.node, replace(reason, message=message)))
    return Standard(None, incidents)


def _of_mishaps(column: Column) -> Standard:
    """Judge errors or a loss. No ratio of them is a speed, so they count only if most have none.

    An exit code is different: any but zero says that the test failed, however many have it.
    """
    if not column.is_an_exit_code and statistics.median_low(
        sample.level for sample in column.samples
    ):
        return Standard(None, [])
    incidents = []
    for sample in column.samples:
        if column.is_an_exit_code and any(sample.values):
            reason = _reason(column, sample, Health.SUSPECT, max(sample.values, key=abs), 0)
            reason = replace(reason, kind=ReasonKind.FAILED, message="ended with an error")
            incidents.append(Incident(sample.node, reason))
        elif sample.level > 0:
            reason = _reason(column, sample, Health.SUSPECT, sample.level, 0)
            is_mild = sample.level < _MANY_MISHAPS
            incidents.append(Incident(sample.node, replace(reason, is_mild=is_mild)))
    return Standard(None, incidents)
