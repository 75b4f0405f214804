"""Changes in words and as rows, for compare, ab and the nightly alike."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from benchbase.analysis.change_gate import doubt_about
from benchbase.analysis.changes import Change, ruled_out
from benchbase.analysis.gate import Gate
from benchbase.analysis.places import SlowerAlone
from benchbase.core.text import counted, listed, percent
from benchbase.core.verdicts import Verdict
from benchbase.views.gates import not_judged_clause, reason_lines
from benchbase.views.page import Tone

_WORST_FIRST = (
    Verdict.WORSE,
    Verdict.NOT_COMPARABLE,
    Verdict.INCONCLUSIVE,
    Verdict.SAME,
    Verdict.BETTER,
)
_SUSPICIOUS = 0.05
_NAMED = 3
VERDICT_WORDS = ("better", "the same", "undecided", "new", "missing", "not comparable")


class Row(NamedTuple):
    label: str
    change: Change


def gain(ratio: float | None, better: str | None) -> float:
    """The change of a value as a share, below zero where it is for the worse."""
    return 0 if ratio is None else 1 - ratio if better == "lower" else ratio - 1


def size_of(share: float) -> str:
    return f"{abs(share):,.{1 if abs(share) < 9.995 else 0}%}"


def speed_in_words(speed: float) -> str:
    if abs(speed - 1) < 0.0005:
        return "as fast"
    return f"{size_of(speed - 1)} {'slower' if speed < 1 else 'faster'}"


def in_words(ratio: float, better: str | None) -> str:
    """Such as `▼ 20.0% worse`. Without a direction, or a verdict to give, `20.0% lower`."""
    share = gain(ratio, better)
    if better is None:
        return f"{size_of(share)} {'lower' if share < 0 else 'higher'}"
    return f"▼ {size_of(share)} worse" if share < 0 else f"▲ {size_of(share)} better"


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
        one = row.change
        size = gain(one.ratio, one.better) if one.ratio else -math.inf
        return _WORST_FIRST.index(one.verdict), not one.gates, size

    return sorted(rows, key=place)


def interval_cell(change: Change) -> str:
    return (
        " to ".join(map(percent, change.ci))
        if change.ci and change.ci[1] < 20 * change.ci[0]
        else "-"
    )


def verdict_cell(change: Change) -> str:
    """What an undecided row rules out, unless that would make a suspicious change sound harmless."""
    if change.is_new or change.is_missing:
        return verdict_word(change)
    if change.verdict is not Verdict.INCONCLUSIVE:
        return change.verdict
    if change.gates and doubt_about(change):
        return "not judged"
    if not change.ci or not change.ratio:
        return change.verdict
    size, bound = abs(change.ratio - 1), change.bound or 0
    if size >= max(_SUSPICIOUS, change.min_effect or 0) and 3 * size > bound and bound < 1:
        return f"{ruled_out(bound)}; leans {'worse' if (change.speed or 1) < 1 else 'better'}"
    return ruled_out(bound)


def slower_places(changes: Mapping[str, Change]) -> dict[str, list[tuple[str, SlowerAlone]]]:
    """By node or GPU: the benchmarks in which it alone got slower. The worst come first."""
    every = dict(changes)
    for name, change in changes.items():
        every |= {f"{name}: {metric}": other for metric, other in change.metrics.items()}
    cases = [(label, place) for label, change in every.items() for place in change.slower_alone]
    found = defaultdict(list)
    for name, place in sorted(cases, key=lambda case: -abs(case[1].ratio - 1)):
        found[place.name].append((name, place))
    return found


def alone_line(benchmark: str, place: SlowerAlone) -> str:
    return (
        f"{place.name} alone is {size_of(place.ratio - 1)} worse in {benchmark}, "
        f"where the others are {in_words(place.others, None)}"
    )


def tone_of(changes: Mapping[str, Change], gate: Gate) -> Tone:
    if gate.faults:
        return Tone.BAD
    rows = [row.change for row in rows_of(changes)]
    if not gate.passed or any(row.slower_alone or row.verdict is Verdict.WORSE for row in rows):
        return Tone.WARN
    return Tone.PLAIN if any(row.verdict is Verdict.INCONCLUSIVE for row in rows) else Tone.GOOD


def one_line_answer(changes: Mapping[str, Change], gate: Gate, signed: bool = True) -> str:
    """What is worse comes first, and then what was not judged. Only a pass says `no regression`.

    A table of signed changes gets their signs in its answer too.
    """
    clauses = [_worse(changes, signed), *_slower_places(changes)]
    if gate.passed:
        return "; ".join(filter(None, [_no_regression(changes), *clauses]))
    if gate.faults and not any(change.is_regression for change in changes.values()):
        clauses.insert(0, reason_lines(gate.faults)[0])
    return "; ".join(filter(None, [*clauses, not_judged_clause(gate.not_judged)]))


def _slower_places(changes: Mapping[str, Change]) -> list[str]:
    places = slower_places(changes)
    if not places:
        return []
    name, *others = places
    (benchmark, worst), *more = places[name]
    clause = f"{name} alone is {size_of(worst.ratio - 1)} worse in {benchmark}"
    clause += f", and slower in {counted(len(more), 'more benchmark')}" if more else ""
    return [clause, f"{listed(others, 2)} got slower too"] if others else [clause]


def _worse(changes: Mapping[str, Change], signed: bool) -> str:
    def amount(change: Change) -> str:
        if not change.ratio:
            return " (it newly fails)" if change.newly_fails else ""
        return f" {percent(change.ratio)}" if signed else f" by {size_of(change.ratio - 1)}"

    named = [
        label + amount(change)
        for label, change in rows_of(changes)
        if change.gates and change.verdict is Verdict.WORSE
    ]
    more = f" and {len(named) - _NAMED} more" if len(named) > _NAMED else ""
    return f"worse in {', '.join(named[:_NAMED])}{more}" if named else ""


def _no_regression(changes: Mapping[str, Change]) -> str:
    counts = Counter(verdict_word(change) for change in changes.values())
    parts = ", ".join(f"{counts[word]} {word}" for word in VERDICT_WORDS if counts[word])
    aside = sum(
        metric.verdict is Verdict.WORSE
        for change in changes.values()
        for metric in change.metrics.values()
    )
    caveat = f", but {counted(aside, 'other metric')} got worse" if aside else ""
    return f"no regression found ({parts}){caveat}"


def verdict_word(change: Change) -> str:
    """Return one of VERDICT_WORDS, or `worse`."""
    if change.is_new or change.is_missing:
        return "new" if change.is_new else "missing"
    words = {
        Verdict.SAME: "the same",
        Verdict.INCONCLUSIVE: "undecided",
        Verdict.NOT_COMPARABLE: "not comparable",
    }
    return words.get(change.verdict, change.verdict)


def outside_the_gate(rows: list[Row]) -> list[str]:
    labels = [
        label for label, change in rows if change.verdict is Verdict.WORSE and not change.gates
    ]
    if not labels:
        return []
    return [f"These fail no gate, since the suite gives them no thresholds: {', '.join(labels)}"]
