"""Changes in words and as rows, for compare, ab and the nightly alike."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from benchbase.analysis.changes import Change, ruled_out
from benchbase.core.text import counted, percent
from benchbase.core.verdicts import Verdict

_WORST_FIRST = (
    Verdict.WORSE,
    Verdict.NOT_COMPARABLE,
    Verdict.INCONCLUSIVE,
    Verdict.SAME,
    Verdict.BETTER,
)
_SUSPICIOUS = 0.05
_NAMED = 3


class Row(NamedTuple):
    label: str
    change: Change


def rows_of(changes: Mapping[str, Change]) -> list[Row]:
    """Each benchmark, and each other metric that moved. The worst comes first."""
    rows = [Row(name, change) for name, change in changes.items()]
    rows += [
        Row(f"{name}: {metric}", one)
        for name, change in changes.items()
        for metric, one in change.metrics.items()
        if one.has_moved
    ]

    def place(row: Row) -> tuple[int, bool, float]:
        return _WORST_FIRST.index(row.change.verdict), not row.change.gates, row.change.speed or 0

    return sorted(rows, key=place)


def interval_cell(change: Change) -> str:
    return (
        " to ".join(map(percent, change.ci))
        if change.ci and change.ci[1] < 20 * change.ci[0]
        else "-"
    )


def verdict_cell(change: Change) -> str:
    """What an undecided row rules out, unless that would make a suspicious change sound harmless."""
    if change.verdict is not Verdict.INCONCLUSIVE or not change.ci or not change.ratio:
        return change.verdict
    size, bound = abs(change.ratio - 1), change.bound or 0
    if size >= max(_SUSPICIOUS, change.min_effect or 0) and 3 * size > bound and bound < 1:
        return f"{ruled_out(bound)}; leans {'worse' if (change.speed or 1) < 1 else 'better'}"
    return ruled_out(bound)


def one_line_answer(changes: Mapping[str, Change]) -> str:
    gating = [row for row in rows_of(changes) if row.change.gates]
    if worse := [row for row in gating if row.change.verdict is Verdict.WORSE]:
        named = [
            f"{label} {percent(change.ratio)}" if change.ratio else label for label, change in worse
        ]
        more = f" and {len(named) - _NAMED} more" if named[_NAMED:] else ""
        return f"worse in {', '.join(named[:_NAMED])}{more}"
    if not any(row.change.was_judged for row in gating):
        return "nothing could be compared"
    words = {
        Verdict.BETTER: "better",
        Verdict.SAME: "the same",
        Verdict.INCONCLUSIVE: "undecided",
        Verdict.NOT_COMPARABLE: "not comparable",
    }
    counts = Counter(change.verdict for change in changes.values())
    parts = ", ".join(
        f"{counts[verdict]} {word}" for verdict, word in words.items() if counts[verdict]
    )
    aside = sum(
        m.verdict is Verdict.WORSE for change in changes.values() for m in change.metrics.values()
    )
    return f"no regression found ({parts})" + (
        f", but {counted(aside, 'other metric')} got worse" if aside else ""
    )


def outside_the_gate(rows: list[Row]) -> list[str]:
    labels = [
        label for label, change in rows if change.verdict is Verdict.WORSE and not change.gates
    ]
    if not labels:
        return []
    return [f"These fail no gate, since the suite gives them no thresholds: {', '.join(labels)}"]
