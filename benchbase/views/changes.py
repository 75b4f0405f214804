"""Changes as rows, notices and an answer, for `compare` and `ab` alike."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from benchbase.analysis.change_gate import doubt_about
from benchbase.analysis.changes import Change, ruled_out
from benchbase.analysis.gate import Gate
from benchbase.analysis.places import SlowerAlone
from benchbase.core.text import counted, listed, percent, shorten
from benchbase.core.verdicts import Verdict
from benchbase.metrics.units import gain
from benchbase.views.cells import Bar, Cell, Tone, number_cell, readable_units, tone_of
from benchbase.views.document import Answer, Figure, Notice, Table, first_few
from benchbase.views.gates import not_judged_clause, not_judged_lines, reason_lines
from benchbase.views.links import Links
from benchbase.views.percentages import change_in_words, size_of, with_arrow

_WORST_FIRST = (
    Verdict.WORSE,
    Verdict.NOT_COMPARABLE,
    Verdict.INCONCLUSIVE,
    Verdict.SAME,
    Verdict.BETTER,
)
_WORDS = {
    Verdict.SAME: "the same",
    Verdict.INCONCLUSIVE: "undecided",
    Verdict.NOT_COMPARABLE: "not comparable",
}
_COUNTED_WORDS = ("better", "the same", "undecided", "new", "missing", "not comparable")
_SUSPICIOUS = 0.05
_MOST_NAMED = 3
_MOST_PLACES = 20
_MOST_LINES = 10
# Half of a bar's track stands for a change of at least the first share, and at most the second.
_NARROWEST_TRACK, _WIDEST_TRACK = 0.1, 1.0
BRIEF_WITHOUT_REGRESSION = {
    Tone.GOOD: "No regression found",
    Tone.PLAIN: "No regression found",
    Tone.WARN: "Needs a look",
    Tone.BAD: "Does not pass",
}


class Row(NamedTuple):
    label: str
    change: Change
    benchmark: str


class _LoneLoss(NamedTuple):
    label: str
    place: SlowerAlone


def rows_of(changes: Mapping[str, Change]) -> list[Row]:
    """Return each benchmark, and each other metric that moved. The worst comes first."""
    rows = [Row(name, change, name) for name, change in changes.items()]
    for name, change in changes.items():
        moved = {metric: other for metric, other in change.metrics.items() if other.has_moved}
        rows += [Row(f"{name}: {metric}", other, name) for metric, other in moved.items()]

    def gravity(row: Row) -> tuple[float, bool, float]:
        change = row.change
        rank = 0.5 if _looks_worse(change) else _WORST_FIRST.index(change.verdict)
        return (
            rank,
            not change.gates,
            gain(change.ratio, change.better) if change.ratio else -math.inf,
        )

    return sorted(rows, key=gravity)


def _leans(change: Change) -> bool:
    """Say whether an undecided change is too large to be told only by what it rules out."""
    if change.verdict is not Verdict.INCONCLUSIVE or not change.ci or not change.ratio:
        return False
    size, bound = abs(change.ratio - 1), change.bound or 0
    return size >= max(_SUSPICIOUS, change.min_effect or 0) and 3 * size > bound and bound < 1


def _stops_the_gate_undecided(change: Change) -> bool:
    return change.verdict is Verdict.INCONCLUSIVE and change.gates and bool(doubt_about(change))


def _looks_worse(change: Change) -> bool:
    leans_worse = change.gates and _leans(change) and (change.speed or 1) < 1
    return leans_worse or _stops_the_gate_undecided(change)


def tone_of_change(change: Change) -> Tone:
    if _looks_worse(change) or (change.verdict is Verdict.WORSE and not change.gates):
        return Tone.WARN
    return Tone.PLAIN if change.is_new else tone_of(change.verdict)


def _verdict_word(change: Change) -> str:
    if change.is_new:
        return "new"
    if change.is_missing:
        return "missing"
    return _WORDS.get(change.verdict, change.verdict)


def verdict_cell(change: Change) -> Cell:
    """An undecided row says what it rules out, and which way a suspicious change leans."""
    text = str(change.verdict)
    if change.is_new or change.is_missing:
        text = _verdict_word(change)
    elif _stops_the_gate_undecided(change):
        text = "not judged"
    elif change.verdict is Verdict.INCONCLUSIVE and change.ci and change.ratio:
        text = ruled_out(change.bound or 0)
        if _leans(change):
            text += f"; leans {'worse' if (change.speed or 1) < 1 else 'better'}"
    return Cell(text, tone=tone_of_change(change), is_verdict=True)


def _telling_interval(change: Change) -> tuple[float, float] | None:
    return change.ci if change.ci and change.ci[1] < 20 * change.ci[0] else None


def _change_cell(change: Change, half_track: float) -> Cell:
    """Its bar points to the left where the change is for the worse."""

    def place(ratio: float) -> float:
        share = gain(ratio, change.better) / half_track
        return round(50 + 50 * max(-1, min(1, share)), 1)

    if not change.ratio:
        return Cell(percent(change.ratio))
    ends = sorted(map(place, _telling_interval(change) or ()))
    return Cell(
        percent(change.ratio),
        tone=tone_of_change(change),
        order=gain(change.ratio, change.better),
        bar=Bar(50, place(change.ratio), (ends[0], ends[1]) if ends else None),
    )


def changes_table(
    rows: Sequence[Row],
    sides: tuple[str, str],
    links: Links,
    pairs: Mapping[str, int] | None = None,
) -> Table:
    largest = max((abs(gain(row.change.ratio, row.change.better)) for row in rows), default=0)
    half_track = min(_WIDEST_TRACK, max(_NARROWEST_TRACK, 1.15 * largest))
    table_rows = []
    for label, change, benchmark in rows:
        factor, units = readable_units(change.base or change.new, change.units)
        cells = [
            Cell(label, links.trend(benchmark)),
            number_cell(change.base, factor),
            number_cell(change.new, factor),
            units,
            _change_cell(change, half_track),
            " to ".join(map(percent, _telling_interval(change) or ())) or "-",
        ]
        if pairs is not None:
            cells.append(str(pairs.get(label, "")))
        table_rows.append([*cells, verdict_cell(change)])
    header = ["benchmark", *sides, "units", "change", "interval"]
    header += ["verdict"] if pairs is None else ["pairs", "verdict"]
    return Table(header, table_rows)


def _lone_losses(changes: Mapping[str, Change]) -> dict[str, list[_LoneLoss]]:
    """Return where each node or GPU alone got slower. The worst come first."""
    losses = []
    for name, change in changes.items():
        losses += [_LoneLoss(name, place) for place in change.slower_alone]
        for metric, other in change.metrics.items():
            losses += [_LoneLoss(f"{name}: {metric}", place) for place in other.slower_alone]
    by_place = defaultdict(list)
    for loss in sorted(losses, key=lambda loss: -abs(loss.place.ratio - 1)):
        by_place[loss.place.name].append(loss)
    return by_place


def _lone_loss_clause(loss: _LoneLoss) -> str:
    return f"{loss.place.name} alone is {size_of(loss.place.ratio - 1)} worse in {loss.label}"


def change_notices(changes: Mapping[str, Change], gate: Gate, links: Links) -> list[Notice]:
    """Return what the table has no room to say."""
    notices = []
    for name, losses in list(_lone_losses(changes).items())[:_MOST_PLACES]:
        worst = losses[0].place
        tone = Tone.BAD if worst.is_proven else Tone.WARN
        lines = [
            f"{_lone_loss_clause(loss)}, where the others are "
            + change_in_words(loss.place.others, None)
            for loss in losses
        ]
        notice = Notice(
            tone,
            Cell(name, links.node(worst.node)),
            with_arrow(f"{size_of(worst.ratio - 1)} worse", -1, tone),
            first_few(lines, _MOST_LINES),
            lines_name_their_subject=True,
        )
        notices.append(notice)
    for label, change, benchmark in rows_of(changes):
        if change.reason and change.verdict is Verdict.WORSE:
            subject = Cell(label, links.trend(benchmark))
            notices.append(Notice(tone_of_change(change), subject, change.verdict, [change.reason]))
    if lines := not_judged_lines(gate):
        notices.append(
            Notice(Tone.WARN, "The gate", "not judged", lines, lines_name_their_subject=True)
        )
    return sorted(notices, key=lambda notice: notice.tone.rank)


def outside_the_gate(rows: Sequence[Row]) -> list[str]:
    labels = [
        row.label for row in rows if row.change.verdict is Verdict.WORSE and not row.change.gates
    ]
    if not labels:
        return []
    named = shorten(", ".join(labels), 1000)
    return [f"These fail no gate, since the suite gives them no thresholds: {named}"]


def changes_answer(changes: Mapping[str, Change], gate: Gate) -> Answer:
    """What is worse comes first, and then what was not judged. Only a pass says `no regression`."""
    regressions = sum(change.is_regression for change in changes.values())
    worse = _worse_clause(changes)
    lone_losses = _lone_loss_clauses(changes)
    if gate.passed:
        clauses = [_no_regression_clause(changes), worse, *lone_losses]
    elif gate.faults and not regressions:
        clauses = [reason_lines(gate.faults)[0], worse, *lone_losses]
    else:
        clauses = [worse, *lone_losses]
    clauses.append(not_judged_clause(gate.not_judged))
    tone = _tone_of_all(changes, gate)
    brief = counted(regressions, "regression") if regressions else BRIEF_WITHOUT_REGRESSION[tone]
    if not gate.passed and not gate.faults:
        brief = "Not judged"
    starts_with_a_name = bool(gate.faults) and not (regressions and worse)
    return Answer(tone, "; ".join(filter(None, clauses)), brief, starts_with_a_name)


def _tone_of_all(changes: Mapping[str, Change], gate: Gate) -> Tone:
    if gate.faults:
        return Tone.BAD
    shown = [row.change for row in rows_of(changes)]
    is_doubtful = any(change.slower_alone or change.verdict is Verdict.WORSE for change in shown)
    if is_doubtful or not gate.passed:
        return Tone.WARN
    is_undecided = any(change.verdict is Verdict.INCONCLUSIVE for change in shown)
    return Tone.PLAIN if is_undecided else Tone.GOOD


def _lone_loss_clauses(changes: Mapping[str, Change]) -> list[str]:
    if not (by_place := _lone_losses(changes)):
        return []
    place, *other_places = by_place
    worst, *lesser = by_place[place]
    clauses = [_lone_loss_clause(worst)]
    if lesser:
        clauses[0] += f", and slower in {counted(len(lesser), 'more benchmark')}"
    if other_places:
        clauses.append(f"{listed(other_places, 2)} got slower too")
    return clauses


def _worse_clause(changes: Mapping[str, Change]) -> str:
    named = []
    for label, change, _ in rows_of(changes):
        if not change.gates or change.verdict is not Verdict.WORSE:
            continue
        if change.ratio:
            named.append(f"{label} by {size_of(change.ratio - 1)}")
        else:
            named.append(f"{label} (it newly fails)" if change.newly_fails else label)
    return f"worse {listed([f'in {what}' for what in named], _MOST_NAMED)}" if named else ""


def _no_regression_clause(changes: Mapping[str, Change]) -> str:
    counts = Counter(map(_verdict_word, changes.values()))
    parts = ", ".join(f"{counts[word]} {word}" for word in _COUNTED_WORDS if counts[word])
    worse_aside = sum(
        metric.verdict is Verdict.WORSE
        for change in changes.values()
        for metric in change.metrics.values()
    )
    caveat = f", but {counted(worse_aside, 'other metric')} got worse" if worse_aside else ""
    return f"no regression found ({parts}){caveat}"


def changes_figures(changes: Mapping[str, Change]) -> list[Figure]:
    regressions = sum(change.is_regression for change in changes.values())
    figures = [Figure(str(regressions), "worse", Tone.BAD if regressions else Tone.PLAIN)]
    counts = Counter(
        _verdict_word(change) for change in changes.values() if not change.is_regression
    )
    for word in _COUNTED_WORDS:
        if counts[word]:
            tone = Tone.GOOD if word == "better" else Tone.PLAIN
            figures.append(Figure(str(counts[word]), word, tone))
    return figures
