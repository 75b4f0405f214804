"""A night's findings and open alarms on a page."""

import time
from collections.abc import Container, Mapping, Sequence

from benchbase.analysis.history import Timeline
from benchbase.core.hostlists import fold
from benchbase.core.records import replace
from benchbase.core.text import counted, listed, sentence, shorten
from benchbase.core.verdicts import Verdict
from benchbase.experiments.nightly.findings import Finding, Night
from benchbase.experiments.nightly.records import OpenAlarm
from benchbase.store.ledger import Acceptance, Trouble
from benchbase.views.changes import gain, in_words
from benchbase.views.nightly import next_steps, slow_node_line, worst_first
from benchbase.views.page import Cell, Page, Tone
from benchbase.views.status import alarm_line
from benchbase.views.web.blocks import (
    Answer,
    Block,
    Code,
    Document,
    Figure,
    Fold,
    Notice,
    Section,
    attention,
    differences_table,
    first_few,
)
from benchbase.views.web.html import as_html
from benchbase.views.web.jobs import anchor
from benchbase.views.web.links import Links
from benchbase.views.web.trends import history_sections

_MOST_NODES, _FEW_DIFFERENCES = 8, 4
_KINDS: dict[str, str] = {
    Trouble.LOST: "has lost a result",
    Trouble.HARDWARE: "ran on other hardware",
    Trouble.NOT_JUDGED: "could not be judged",
}


def alarm_cell(finding: Finding) -> Cell:
    words = str(finding.verdict).replace("-", " ")
    if finding.verdict is Trouble.WORSE and finding.nodes and not finding.mended_within:
        words = f"slow on {shorten(fold(one.node for one in finding.nodes), 40)}"
    elif finding.verdict is Trouble.WORSE and (worst := finding.worst_change):
        metric, ratio, better = worst
        words = in_words(ratio, better) + (f" in {metric}" if metric else "")
    return Cell(words, tone=Tone.BAD)


def alarm_clause(name: str, finding: Finding) -> str:
    if finding.verdict is Trouble.WORSE:
        return f"{name} is {alarm_cell(finding).removeprefix('▼ ')}"
    return f"{name} {_KINDS.get(finding.verdict, 'failed')}"


def alarm_notice(name: str, finding: Finding, night: str | None, more: str, links: Links) -> Notice:
    blocks: list[Block] = []
    if finding.cause:
        blocks.append(f"{sentence(finding.cause)} {finding.remedy or ''}")
    if finding.bisect:
        blocks.append(finding.bisect.message)
    where = f" On {shorten(fold(finding.hosts), 200)}." if finding.hosts else ""
    blocks.append(f"{shorten(finding.detail, 400).replace(' -> ', ' → ')}.{where} {more}")
    blocks += [
        Cell(slow_node_line(one), links.node(one.node)) for one in finding.nodes[:_MOST_NODES]
    ]
    blocks += [f"And {len(finding.nodes) - _MOST_NODES} more."] * bool(finding.nodes[_MOST_NODES:])
    since = f"since {finding.last_good}" if finding.last_good else "since it last ran"
    if changed := finding.differences:
        named = listed(changed, _FEW_DIFFERENCES).replace(" -> ", " → ")
        blocks.append(f"Changed {since}: {named}")
        if changed[_FEW_DIFFERENCES:]:
            blocks.append(Fold("All that changed", [differences_table(changed)]))
    elif finding.last_good and finding.verdict is not Trouble.LOST:
        blocks.append(f"Nothing that is recorded has changed {since}.")
    if notes := [shorten(warning, 300) for warning in finding.warnings[:10]]:
        blocks.append(Fold(counted(len(notes), "warning"), notes))
    if finding.log_tail:
        is_failure = finding.verdict is Trouble.FAILED
        blocks.append(
            Fold("The end of its log", [Code("", "\n".join(finding.log_tail))], is_open=is_failure)
        )
    pages = [
        page if page != "Logs" else Cell(page, f"{page.link}#{anchor(name)}")
        for page in links.of_run(night)
    ]
    if night and (began := links.comparison(finding.open_since)):
        pages.insert(0, Cell("The night it began", began))
    return Notice(Tone.BAD, Cell(name, links.trend(name)), alarm_cell(finding), blocks, pages)


def alarms_answer(alarms: Sequence[tuple[str, Finding]]) -> Answer:
    """They come worst first."""
    count = counted(len(alarms), "open alarm")
    clauses = listed([alarm_clause(*one) for one in alarms])
    return Answer(Tone.BAD, f"{count}: {clauses}.", count)


def night_answer(night: Night, which: str) -> Answer:
    """`which` is what the page calls it, such as `Last night`."""
    if night.problem:
        return Answer(Tone.BAD, sentence(f"{which} {shorten(night.problem, 400)}"), "Not judged")
    findings = worst_first(night.benchmarks)
    if alarms := [(name, one) for name, one in findings.items() if one.is_alarm]:
        return alarms_answer(alarms)
    if night.alarm:
        return Answer(Tone.BAD, f"{which} ran nothing: every benchmark was skipped.", "Nothing ran")
    compared = sum(isinstance(one.verdict, Verdict) for one in findings.values())
    if findings and not compared:
        said = f"{which} raised no alarm, but had no baseline to be compared with yet."
        return Answer(Tone.PLAIN, said, "No baseline yet")
    among = f" in {counted(compared, 'benchmark')}" if compared else ""
    return Answer(Tone.GOOD, f"{which} raised no alarm{among}.", "No alarm")


def night_figures(night: Night, accepted: Container[str] = ()) -> list[Figure]:
    words: dict[str, str] = {Verdict.INCONCLUSIVE: "undecided", Verdict.SAME: "the same"}
    kinds = [
        "accepted"
        if name in accepted
        else "in alarm"
        if f.is_alarm
        else words.get(f.verdict, f.verdict)
        for name, f in worst_first(night.benchmarks).items()
    ]
    tones = {"in alarm": Tone.BAD, "better": Tone.GOOD}
    return [
        Figure(f"{kinds.count(k)} of {len(kinds)}", k, tones.get(k, Tone.PLAIN))
        for k in dict.fromkeys(kinds)
    ]


def findings_table(night: Night, links: Links) -> Page:
    def verdict(one: Finding) -> str:
        if one.is_alarm:
            return alarm_cell(one)
        if one.verdict is Verdict.BETTER and one.ratio:
            order = gain(one.ratio, one.better)
            return Cell(in_words(one.ratio, one.better), tone=Tone.GOOD, order=order)
        return "undecided" if one.verdict is Verdict.INCONCLUSIVE else one.verdict

    rows = [
        [
            Cell(name, links.trend(name)),
            verdict(one),
            shorten(one.detail, 200).replace(" -> ", " → "),
        ]
        for name, one in worst_first(night.benchmarks).items()
    ]
    return Page(["benchmark", "verdict", "against its baseline"], rows)


def with_its_night(report: Document, night: Night, links: Links) -> Document:
    """A night can pass as a run, and still raise an alarm."""
    alarms = [(name, one) for name, one in worst_first(night.benchmarks).items() if one.is_alarm]
    # The report has a notice of its own for what failed.
    notices = [
        alarm_notice(name, one, None, "", links)
        for name, one in alarms
        if one.verdict is not Trouble.FAILED
    ]
    first, *rest = report.sections
    judged = Fold("Each benchmark against its baseline", [findings_table(night, links)])
    sections = [replace(first, blocks=[*attention(notices).blocks, *first.blocks]), *rest]
    sections[1] = replace(sections[1], blocks=[*sections[1].blocks, judged])
    if not alarms and report.answer.tone is Tone.BAD and not night.alarm:
        said = f"{report.answer.sentence} A second run passed, so the night raised no alarm."
        return replace(report, answer=Answer(Tone.WARN, said, "No alarm"), sections=sections)
    if not notices:
        return replace(report, sections=sections)
    said = f"This night raised an alarm: {listed([alarm_clause(*one) for one in alarms])}."
    answer = Answer(Tone.BAD, said, counted(len(alarms), "alarm"))
    return replace(report, answer=answer, sections=sections)


def accepted_section(accepted: Sequence[Acceptance]) -> Section:
    lines = [
        f"On {time.strftime('%Y-%m-%d', time.localtime(one.time))}, {one.user or 'someone'} "
        f"accepted {one.run} for {listed(one.benchmarks, 5)}: {one.note}"
        for one in reversed(accepted)
    ]
    return Section("Accepted changes", first_few(lines, 5))


def night_html(
    night: Night,
    options: Sequence[str],
    accepted: Sequence[Acceptance] = (),
    history: Mapping[str, Timeline] | None = None,
    when: float | None = None,
    alarms: Sequence[OpenAlarm] = (),
) -> str:
    """One file, to be sent on."""
    notices = [
        alarm_notice(
            name, one, None, f"Open since {one.open_since}." * bool(one.open_since), Links()
        )
        for name, one in worst_first(night.benchmarks).items()
        if one.is_alarm
    ]
    notices += [
        Notice(Tone.WARN, one.benchmark, "open alarm, not checked", [alarm_line(one)])
        for one in night.unchecked
    ]
    if night.killed:
        notices.append(Notice(Tone.WARN, night.killed, "killed before it was judged"))
    commands = [Code(title, words, to_copy=True) for title, words in next_steps(night, options)]
    sections = [
        attention(notices),
        Section("What to do", commands),
        Section("This night", [findings_table(night, Links())] if night.benchmarks else []),
        *history_sections(history or {}),
        accepted_section(accepted),
    ]
    answer, figures = night_answer(night, "The nightly"), night_figures(night)
    if alarms and not night.problem:  # also those that it did not check
        answer = alarms_answer([(one.benchmark, one.finding) for one in alarms])
    return as_html(Document(night.run or "The nightly", answer, sections, figures, when=when))
