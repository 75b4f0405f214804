"""What a night came to."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence

from benchbase.analysis.history import Timeline
from benchbase.analysis.standing import standings_of
from benchbase.core.hostlists import fold
from benchbase.core.text import counted, listed, percent, printable, shorten
from benchbase.core.verdicts import Verdict
from benchbase.experiments.nightly.findings import Finding, Night, Unjudged
from benchbase.experiments.nightly.records import OpenAlarm
from benchbase.store.ledger import Acceptance, Trouble
from benchbase.views.alarms import (
    MOST_ALARMS,
    accept_step,
    alarm_notice,
    alarms_answer,
    can_be_accepted,
    gravity,
    steps_to_the_cause,
)
from benchbase.views.cells import Cell, Tone, badge, date_of
from benchbase.views.document import (
    Answer,
    Block,
    Document,
    Figure,
    Notice,
    OnPage,
    Section,
    Table,
    first_few,
)
from benchbase.views.history import over_time_section
from benchbase.views.links import NO_LINKS, Links
from benchbase.views.render.terminal import as_lines
from benchbase.views.status import alarm_line

_WORDS: dict[str, str] = {Verdict.INCONCLUSIVE: "undecided", Verdict.SAME: "the same"}
_TONES = {"in alarm": Tone.BAD, "better": Tone.GOOD}


def night_document(
    night: Night,
    options: Sequence[str],
    *,
    open_alarms: Sequence[OpenAlarm] = (),
    history: Mapping[str, Timeline] | None = None,
    accepted: Sequence[Acceptance] = (),
    when: float | None = None,
) -> Document:
    """`options` are added to the commands that it suggests."""
    answer = night_answer(night, "The nightly")
    if open_alarms and not night.problem:  # they include those that it did not check
        answer = alarms_answer([(alarm.benchmark, alarm.finding) for alarm in open_alarms])
    return Document(
        title=night.run or "The nightly",
        answer=answer,
        heading=_heading(night),
        figures=night_figures(night),
        notices=_notices(night, options),
        sections=[
            Section("This night", [findings_table(night, NO_LINKS)]),
            Section("", _remarks(night, options)),
            over_time_section(standings_of(history or {}), NO_LINKS),
            accepted_section(accepted),
        ],
        when=when,
    )


def night_message(night: Night, options: Sequence[str]) -> str:
    """Return the text of a notification, which does without the table of every benchmark."""
    blocks = [_heading(night), *_notices(night, options), *_remarks(night, options)]
    return printable("\n".join(as_lines(blocks)))


def worst_first(findings: Mapping[str, Finding]) -> dict[str, Finding]:
    return dict(sorted(findings.items(), key=lambda named: gravity(named[1])))


def alarms_of(night: Night) -> dict[str, Finding]:
    findings = worst_first(night.benchmarks)
    return {name: finding for name, finding in findings.items() if finding.is_alarm}


def _heading(night: Night) -> str:
    """Its first word tells a reader of notifications whether to read on."""
    if night.problem:
        return f"ALARM: the nightly {night.problem}"
    return _counts(night)


def _counts(night: Night) -> str:
    verdicts = Counter(finding.verdict for finding in worst_first(night.benchmarks).values())
    counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items())
    if night.unchecked:
        counts += f"; {counted(len(night.unchecked), 'open alarm')} not checked"
    return f"{'ALARM' if night.alarm else 'OK'}: {night.run}: {counts}"


def night_answer(night: Night, which: str) -> Answer:
    """`which` is what the reader calls the night, such as `The last night`."""
    if night.problem:
        return Answer(Tone.BAD, f"{which} {shorten(night.problem, 400)}", "Not judged")
    if alarms := alarms_of(night):
        return alarms_answer(list(alarms.items()))
    if night.alarm:
        return Answer(Tone.BAD, f"{which} ran nothing: every benchmark was skipped", "Nothing ran")
    compared = sum(isinstance(finding.verdict, Verdict) for finding in night.benchmarks.values())
    if night.benchmarks and not compared:
        text = f"{which} raised no alarm, but had no baseline to be compared with yet"
        return Answer(Tone.PLAIN, text, "No baseline yet")
    among = f" in {counted(compared, 'benchmark')}" if compared else ""
    return Answer(Tone.GOOD, f"{which} raised no alarm{among}", "No alarm")


def night_figures(night: Night, accepted: Container[str] = ()) -> list[Figure]:
    kinds: Counter[str] = Counter()
    for name, finding in worst_first(night.benchmarks).items():
        if name in accepted:
            kinds["accepted"] += 1
        elif finding.is_alarm:
            kinds["in alarm"] += 1
        else:
            kinds[_WORDS.get(finding.verdict, finding.verdict)] += 1
    return [
        Figure(f"{count} of {len(night.benchmarks)}", kind, _TONES.get(kind, Tone.PLAIN))
        for kind, count in kinds.items()
    ]


def findings_table(night: Night, links: Links) -> Table:
    rows = [
        [Cell(name, links.trend(name)), badge(finding.verdict), shorten(finding.detail, 120)]
        for name, finding in worst_first(night.benchmarks).items()
    ]
    return Table(["benchmark", "verdict", "against its baseline"], rows)


def _notices(night: Night, options: Sequence[str]) -> list[Notice]:
    notices = []
    if night.killed:
        line = f"The night before, {night.killed}, was killed before it was judged."
        notices.append(
            Notice(Tone.WARN, night.killed, "killed", [line], lines_name_their_subject=True)
        )
    alarms = list(alarms_of(night).items())
    for name, finding in alarms[:MOST_ALARMS]:
        steps = steps_to_the_cause(name, finding, str(night.run), options)
        notices.append(alarm_notice(name, finding, night.run, steps, NO_LINKS))
    if others := [name for name, _ in alarms[MOST_ALARMS:]]:
        names = shorten(", ".join(others), 1000)
        notices.append(Notice(Tone.BAD, "Also in alarm", f"{len(others):,} more", [names]))
    if unchecked := [alarm_line(series) for series in night.unchecked]:
        lines = first_few(unchecked, MOST_ALARMS)
        notices.append(Notice(Tone.WARN, "Not checked tonight", "open alarms", lines))
    return notices


def _remarks(night: Night, options: Sequence[str]) -> list[Block]:
    findings = worst_first(night.benchmarks)
    blocks: list[Block] = []
    if night.problem and findings:
        blocks.append(_counts(night))
    elif night.run and not findings:
        blocks.append(f"{night.run} was not judged, so it moved no baseline and closed no alarm.")
    if intended := _may_be_intended(night):
        blocks.append(accept_step(intended, str(night.run), options))
    side_losses, lags, fresh_starts = [], [], []
    for name, finding in findings.items():
        for metric, change in finding.metrics.items():
            if change.verdict is Verdict.WORSE and not change.gates and not finding.is_alarm:
                loss = f"{metric} is worse by {percent(change.ratio)}"
                side_losses.append(f"{name}: {loss}, which is no alarm without a threshold")
        if finding.lagging_nodes:
            nodes = shorten(fold(finding.lagging_nodes), 200)
            lags.append(f"{name}: behind its peers, which is no alarm: {nodes}")
        if finding.verdict is Unjudged.NEW and finding.differences:
            fresh_starts.append(f"{name}: starts afresh: {'; '.join(finding.differences)}")
    for lines in (side_losses, lags, fresh_starts):
        blocks += first_few(lines, MOST_ALARMS)
    return blocks


def _may_be_intended(night: Night) -> list[str]:
    names = [name for name, finding in night.benchmarks.items() if can_be_accepted(finding)]
    for series in night.unchecked:
        if series.alarm and series.alarm.kind is Trouble.LOST:
            names.append(series.benchmark)
    return list(dict.fromkeys(names))


def accepted_section(accepted: Sequence[Acceptance]) -> Section:
    lines = [
        f"On {date_of(acceptance.time)}, {acceptance.user or 'someone'} accepted "
        f"{acceptance.run} for {listed(acceptance.benchmarks, 5)}: {acceptance.note}"
        for acceptance in reversed(accepted)
    ]
    return Section("Accepted changes", [OnPage(lambda: first_few(lines, 5))])
