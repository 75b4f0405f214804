"""Changes on a page. Whichever way a metric points, worse is down, to the left, and first."""

from collections.abc import Mapping, Sequence

from benchbase.analysis.changes import Change, ruled_out
from benchbase.analysis.gate import Gate
from benchbase.core.text import counted, sentence
from benchbase.core.verdicts import Verdict
from benchbase.views.changes import (
    VERDICT_WORDS,
    Row,
    alone_line,
    gain,
    in_words,
    one_line_answer,
    rows_of,
    size_of,
    slower_places,
    tone_of,
    verdict_word,
)
from benchbase.views.gates import reason_lines
from benchbase.views.page import Bar, Cell, Page, Tone
from benchbase.views.web.blocks import Answer, Figure, Notice, amount, first_few
from benchbase.views.web.links import Links

_NARROWEST, _WIDEST = 0.1, 1.0  # that half of a bar's track stands for
NO_REGRESSION = dict.fromkeys(Tone, "No regression found") | {
    Tone.WARN: "Needs a look",
    Tone.BAD: "Does not pass",
}
_TONES = {Verdict.WORSE: Tone.BAD, Verdict.BETTER: Tone.GOOD}


def change_cell(change: Change) -> Cell:
    tone, order = _TONES.get(change.verdict, Tone.PLAIN), gain(change.ratio, change.better)
    if change.verdict is Verdict.NOT_COMPARABLE:
        return Cell(verdict_word(change), tone=Tone.PLAIN if change.is_new else Tone.WARN)
    if tone is not Tone.PLAIN:
        tone = Tone.WARN if tone is Tone.BAD and not change.gates else tone
        if change.ratio:
            return Cell(in_words(change.ratio, change.better), tone=tone, order=order)
        words = "newly fails" if change.newly_fails else change.verdict
        return Cell(words, tone=tone, order=1e9 if tone is Tone.GOOD else -1e9)
    word = "same" if change.verdict is Verdict.SAME else "undecided"
    size = in_words(change.ratio, None).replace(" ", "\N{NO-BREAK SPACE}") if change.ratio else ""
    return Cell(f"{word}, {size}" if size else word, order=order)


def _ends(change: Change) -> list[float]:
    is_telling = change.ci and change.ci[1] < 20 * change.ci[0]
    return sorted(gain(end, change.better) for end in change.ci or ()) if is_telling else []


def _interval(change: Change) -> str:
    if not (ends := _ends(change)):
        return ruled_out(1) if change.ci else "-"
    low, high = (f"{size_of(end)} {'worse' if end < 0 else 'better'}" for end in ends)
    if ends[0] < 0 <= ends[1]:
        return f"{low} to {high}"
    return f"{size_of(ends[1])} to {low}" if ends[0] < 0 else f"{size_of(ends[0])} to {high}"


def change_rows(rows: Sequence[Row], links: Links, sides: tuple[str, str]) -> Page:
    largest = max((abs(gain(one.ratio, one.better)) for _, one in rows), default=0)
    half = min(_WIDEST, max(_NARROWEST, 1.15 * largest))

    def place(share: float) -> float:
        return round(50 + 50 * max(-1, min(1, share / half)), 1)

    def bar(change: Change, tone: Tone) -> str:
        ends, own = list(map(place, _ends(change))), gain(change.ratio, change.better)
        drawn = Bar(50, place(own), (ends[0], ends[1]) if ends else None)
        return Cell("", "", tone, own, drawn) if change.ratio else ""

    cells = [
        [
            *(Cell(label, links.trend(label)), cell := change_cell(one), bar(one, cell.tone)),
            *(_interval(one), amount(one.base, one.units), amount(one.new, one.units)),
        ]
        for label, one in rows
    ]
    return Page(["benchmark", "change", "← worse, better →", "interval", *sides], cells)


def changes_answer(changes: Mapping[str, Change], gate: Gate) -> Answer:
    worse = sum(one.is_regression for one in changes.values())
    tone = tone_of(changes, gate)
    brief = counted(worse, "regression") if worse else NO_REGRESSION[tone]
    if not gate.passed and not gate.faults:
        brief = "Not judged"
    return Answer(tone, sentence(one_line_answer(changes, gate, signed=False)), brief)


def changes_figures(changes: Mapping[str, Change]) -> list[Figure]:
    rest = [verdict_word(change) for change in changes.values() if not change.is_regression]
    worse = len(changes) - len(rest)
    figures = [Figure(str(worse), "worse", Tone.BAD if worse else Tone.PLAIN)]
    return figures + [
        Figure(str(count), word, Tone.GOOD if word == "better" else Tone.PLAIN)
        for word in VERDICT_WORDS
        if (count := rest.count(word))
    ]


def change_notices(changes: Mapping[str, Change], gate: Gate, links: Links) -> list[Notice]:
    """What the table has no room to say."""
    notices = [
        Notice(
            Tone.BAD if cases[0][1].is_proven else Tone.WARN,
            Cell(name, links.node(cases[0][1].node)),
            Cell(f"▼ {size_of(cases[0][1].ratio - 1)} worse"),
            first_few([f"{alone_line(*case)}." for case in cases]),
        )
        for name, cases in slower_places(changes).items()
    ]
    for label, one in rows_of(changes):
        if one.reason and one.gates and one.verdict is Verdict.WORSE:
            cell = change_cell(one)
            subject = Cell(label, links.trend(label))
            notices.append(Notice(cell.tone, subject, cell, [sentence(one.reason)]))
    if lines := [sentence(line) for line in reason_lines(gate.not_judged)]:
        notices.append(Notice(Tone.WARN, "The gate", "not judged", first_few(lines)))
    return sorted(notices, key=lambda notice: notice.tone.rank)
