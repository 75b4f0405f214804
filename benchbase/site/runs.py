"""The site's list of runs, and the report of a night."""

from collections.abc import Mapping, Sequence

from benchbase.analysis.evidence import Evidence
from benchbase.analysis.results import Summary
from benchbase.analysis.snapshots import Snapshot
from benchbase.core.records import replace
from benchbase.core.text import counted, listed, number
from benchbase.core.verdicts import Status
from benchbase.experiments.nightly.findings import Night
from benchbase.experiments.nightly.records import NightInBrief
from benchbase.store.ledger import NightOutcome, Trouble
from benchbase.store.request import Kind
from benchbase.views.alarms import alarm_cell, alarm_clause, alarm_notice
from benchbase.views.cells import Cell, Tone, badge, date_of, moment
from benchbase.views.document import Answer, Document, Section, Table
from benchbase.views.links import Links
from benchbase.views.nightly import alarms_of, findings_table, night_figures
from benchbase.views.report import report_document


def runs_table(runs: Sequence[Snapshot], nights: Mapping[str, NightInBrief], links: Links) -> Table:
    rows = []
    for run in reversed(runs):
        comparison = links.comparison(run.name)
        rows.append(
            [
                Cell(moment(run.started), links.run(run.name)),
                _outcome(run, nights.get(run.name)),
                run.name,
                # A second look runs only some benchmarks, so its score is not like the others.
                number(None if run.request.is_a_second_look else run.score),
                Cell("comparison", comparison) if comparison else "",
                Cell("logs", links.logs(run.name)),
            ]
        )
    return Table(["started", "outcome", "run", "score", "", ""], rows)


def _outcome(run: Snapshot, night: NightInBrief | None) -> Cell:
    if run.request.kind is Kind.RECHECK:
        return Cell(f"a second run of {listed(list(run.benchmarks))}")
    if night and night.outcome is NightOutcome.ALARM:
        text = f"alarm: {listed(list(night.alarms))}" if night.alarms else "alarm"
        return Cell(text, tone=Tone.BAD, is_verdict=True)
    if night and night.outcome is NightOutcome.OK:
        return Cell("no alarm", tone=Tone.GOOD, is_verdict=True)
    statuses = [measured.status for measured in run.benchmarks.values()]
    if failed := sum(status.is_failure for status in statuses):
        return Cell(f"{failed} of {len(statuses)} failed", tone=Tone.BAD, is_verdict=True)
    if not run.complete:
        return Cell("incomplete", tone=Tone.WARN, is_verdict=True)
    if run.objections:
        return Cell("did not pass", tone=Tone.BAD, is_verdict=True)
    # A night whose verdict was not kept may have raised an alarm.
    verb = "ran" if run.request.kind is Kind.NIGHT else "passed"
    return Cell(f"{statuses.count(Status.OK)} of {len(statuses)} {verb}")


def runs_document(
    runs: Sequence[Snapshot], nights: Mapping[str, NightInBrief], links: Links
) -> Document:
    count = counted(len(runs), "run")
    days = " to ".join(dict.fromkeys(date_of(run.started) for run in (runs[0], runs[-1])))
    return Document(
        title="Every run",
        answer=Answer(Tone.PLAIN, f"{count}, {days}", count),
        sections=[Section("", [runs_table(runs, nights, links)])],
        menu=links.menu(here="Runs"),
    )


def night_report(summary: Summary, evidence: Evidence, night: Night, links: Links) -> Document:
    """Return the report of a night or of its recheck. It may pass as a run and raise an alarm."""
    is_recheck = summary.stored.name != night.run
    if is_recheck:
        ran_again = {
            name: night.benchmarks[name] for name in night.benchmarks if name in summary.benchmarks
        }
        night = replace(night, benchmarks=ran_again)
    alarms = alarms_of(night)
    verdicts = {
        name: alarm_cell(finding) if finding.is_alarm else badge(finding.verdict)
        for name, finding in night.benchmarks.items()
    }
    report = report_document(summary, evidence=evidence, links=links, against_baseline=verdicts)
    notices = [
        alarm_notice(name, finding, night.run if is_recheck else None, [], links)
        for name, finding in alarms.items()
        if finding.verdict is not Trouble.FAILED  # for which the report has a notice
    ]
    baselines = Section("Each benchmark against its baseline", [findings_table(night, links)])
    return replace(
        report,
        answer=_night_answer(report, night, is_recheck),
        figures=[*night_figures(night), *report.figures[1:]],
        notices=[*notices, *report.notices],
        sections=[report.sections[0], baselines, *report.sections[1:]],
    )


def _night_answer(report: Document, night: Night, is_recheck: bool) -> Answer | None:
    subject = f"This second run of {night.run}" if is_recheck else "This night"
    if alarms := alarms_of(night):
        clauses = listed([alarm_clause(name, finding) for name, finding in alarms.items()])
        verb = "confirmed" if is_recheck else "raised"
        text = f"{subject} {verb} an alarm: {clauses}"
        return Answer(Tone.BAD, text, counted(len(alarms), "alarm"))
    if is_recheck:
        return Answer(Tone.PLAIN, f"{subject} raised no alarm", "No alarm")
    if report.answer and report.answer.tone is Tone.BAD and not night.alarm:
        text = f"{report.answer.sentence} A second run passed, so the night raised no alarm"
        return Answer(Tone.WARN, text, "No alarm", starts_with_a_name=True)
    return report.answer
