"""The site's front page."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from benchbase.analysis.compare import Comparison
from benchbase.analysis.evidence import NO_EVIDENCE, Evidence
from benchbase.analysis.fleet.verdicts import Judged
from benchbase.analysis.history import Timeline
from benchbase.analysis.results import Summary
from benchbase.analysis.snapshots import Snapshot
from benchbase.analysis.standing import Course, gravest_standing, still_running
from benchbase.core.records import Struct, replace
from benchbase.core.text import counted, listed
from benchbase.core.verdicts import Verdict
from benchbase.experiments.nightly.findings import Night, Unjudged
from benchbase.experiments.nightly.records import NightInBrief, OpenAlarm
from benchbase.site.alarms import open_alarm_notice
from benchbase.site.runs import runs_table
from benchbase.site.trends import RECENT_RUNS, Trend, tiles_of
from benchbase.store.ledger import Ledger, NightOutcome, Trouble
from benchbase.views.alarms import alarm_cell, alarms_answer
from benchbase.views.cells import Cell, Tone, gravest, moment
from benchbase.views.changes import rows_of
from benchbase.views.document import Answer, Block, Document, Fold, Notice, OnPage, Section, Table
from benchbase.views.history import standing_cell, standing_in_words, when
from benchbase.views.links import NODES, RUNS, Links
from benchbase.views.nightly import accepted_section, night_answer, night_figures
from benchbase.views.node_charts import fleet_grid
from benchbase.views.nodes import fleet_answer, fleet_figures
from benchbase.views.percentages import change_in_words, with_arrow
from benchbase.views.run_answer import run_answer, run_figures
from benchbase.views.run_notices import run_notices

_LISTED_RUNS = 7
_LISTED_NODES = 12
_MOST_TILES = 200
_MOST_PROBLEMS = 10


class Overview(Struct, frozen=True, kw_only=True):
    """All that the front page tells."""

    runs: Sequence[Snapshot]  # oldest first
    nights: Mapping[str, NightInBrief]
    trends: Mapping[str, Timeline]
    ledger: Ledger
    last_judged: Night | None
    alarms: Sequence[OpenAlarm]  # worst first
    options: Sequence[str]  # with which a command finds the base
    problems: Sequence[str]  # with runs that could not be read
    fleet: Judged | None
    # Where there is no nightly, these three are of the latest run.
    latest: Summary | None = None
    evidence: Evidence = NO_EVIDENCE
    comparison: Comparison | None = None

    @property
    def alarm_cells(self) -> dict[str, Cell]:
        """Return the gravest alarm of each benchmark that has one."""
        return {alarm.benchmark: alarm_cell(alarm.finding) for alarm in reversed(self.alarms)}


class _Slowdown(NamedTuple):
    name: str
    words: str
    tone: Tone
    links: Sequence[Cell] = ()


def front_document(overview: Overview, links: Links) -> Document:
    if overview.ledger.nights:
        run = overview.ledger.nights[-1].run
        top = _of_the_nightly(overview, links)
    elif overview.latest:
        run = overview.latest.stored.name
        top = _of_the_latest_run(overview, overview.latest, links)
    else:
        run = None
        answer = Answer(Tone.PLAIN, "There is no run yet. Make one with bench run", "No run yet")
        top = Document(title="Overview", answer=answer)
    notices = list(top.notices)
    if problems := overview.problems[:_MOST_PROBLEMS]:
        notices.append(Notice(Tone.WARN, "Some runs are left out", "warning", problems))
    recent = runs_table(overview.runs[-_LISTED_RUNS:], overview.nights, links)
    hardware = next((stored.hardware for stored in overview.runs if stored.name == run), "")
    return replace(
        top,
        about=" · ".join(filter(None, [run, hardware])),
        notices=notices,
        sections=[
            Section("Nodes", [_fleet(overview.fleet, links)] if overview.fleet else []),
            Section("Trends", _trends(overview, links)),
            Section(
                "Recent runs", [recent, Cell("Every run", links.to(RUNS))] if recent.rows else []
            ),
            accepted_section(overview.ledger.accepted),
        ],
        menu=links.menu(run, "Overview"),
    )


def _of_the_nightly(overview: Overview, links: Links) -> Document:
    ledger, night = overview.ledger, overview.last_judged
    last, title, answer = ledger.nights[-1], "The last night", _nightly_answer(overview)
    notices = [
        open_alarm_notice(alarm, last.run, overview.options, links) for alarm in overview.alarms
    ]
    figures = []
    if night and last.outcome.is_judged:
        alarmed = {name for name, finding in night.benchmarks.items() if finding.is_alarm}
        figures = night_figures(night, accepted=alarmed - overview.alarm_cells.keys())
    since = f"since {moment(ledger.last_judged.time)}" if ledger.last_judged else "yet"
    text = f"The nightly is overdue, or this copy is old: it shows no judged night {since}"
    overdue = Answer(Tone.BAD, text, "Overdue")
    if ledger.is_overdue:
        notices.insert(0, Notice(answer.tone, title, answer.brief, [answer.sentence]))
        answer = overdue
    return Document(
        title=title,
        answer=answer,
        figures=figures,
        notices=notices,
        when=last.time,
        overdue=(ledger.due, overdue) if ledger.due else None,
    )


def _nightly_answer(overview: Overview) -> Answer:
    last = overview.ledger.nights[-1]
    alarms = [(alarm.benchmark, alarm.finding) for alarm in overview.alarms]
    still_open = f" {alarms_answer(alarms).sentence}" if alarms else ""
    if last.outcome is NightOutcome.RUNNING:
        text = f"A night began at {moment(last.started)} and has not finished.{still_open}"
        return Answer(Tone.BAD if alarms else Tone.WARN, text, "Not finished")
    if not last.outcome.is_judged:
        unjudged = Night(last.run, last.outcome, problem=last.problem or "was interrupted")
        answer = night_answer(unjudged, "The last night")
        return replace(answer, text=answer.sentence + still_open)
    if alarms:
        return alarms_answer(alarms)
    night = overview.last_judged or Night(last.run, last.outcome)
    findings = night.benchmarks.values()
    if findings and all(
        finding.verdict in (Unjudged.SKIPPED, Trouble.LOST) for finding in findings
    ):
        text = "The last night ran nothing: every benchmark was skipped"
        return Answer(Tone.WARN, text, "Nothing ran")
    kept_no_findings = overview.last_judged is None
    if any(finding.is_alarm for finding in findings) or (night.alarm and kept_no_findings):
        text = "No alarm is open. What the last night found has been accepted"
        return Answer(Tone.GOOD, text, "No open alarm")
    return night_answer(night, "The last night")


def _of_the_latest_run(overview: Overview, latest: Summary, links: Links) -> Document:
    answer, figures = run_answer(latest), run_figures(latest)
    notices = run_notices(latest, overview.evidence, links)
    if overview.fleet and latest.stored.request.each_node:
        answer, figures, notices = fleet_answer(overview.fleet), fleet_figures(overview.fleet), []
    if slowdowns := _slowdowns(overview, links):
        worst = slowdowns[0]
        answer = replace(
            answer,
            tone=gravest(answer.tone, worst.tone),
            text=f"{answer.text}, and {worst.name} is {worst.words}",
            brief=answer.brief if answer.tone is Tone.BAD else f"{worst.name} got worse",
        )
    for name, words, tone, pages in slowdowns:
        subject = Cell(name, links.trend(name))
        notices.append(Notice(tone, subject, with_arrow(words, -1, tone), links=pages))
    return Document(
        title="The latest run",
        answer=answer,
        figures=figures,
        notices=notices,
        when=latest.stored.started,
    )


def _slowdowns(overview: Overview, links: Links) -> list[_Slowdown]:
    """Without a nightly nothing alarms, so tell what the latest run lost and what stays lost."""
    slowdowns = {}
    if comparison := overview.comparison:
        pages = [Cell("Comparison", links.comparison(comparison.new.name))]
        for label, change, _ in rows_of(comparison.benchmarks):
            if change.verdict is Verdict.WORSE and change.gates and change.ratio:
                size = change_in_words(change.ratio, change.better)
                words = f"{size} than in {comparison.base.name}"
                slowdowns[label] = _Slowdown(label, words, Tone.BAD, pages)
    standings = {
        name: gravest_standing(series) for name, series in still_running(overview.trends).items()
    }
    for name in sorted(standings, key=lambda name: standings[name][1].gain):
        part, standing = standings[name]
        if standing.is_bad and standing.course is Course.CHANGED:
            words = standing_in_words(standing) + (f" ({part})" if part else "")
            slowdowns.setdefault(name, _Slowdown(name, words, Tone.WARN))
    return list(slowdowns.values())


def _trends(overview: Overview, links: Links) -> list[Block]:
    alarms = overview.alarm_cells
    night = overview.last_judged
    current = {*alarms, *(night.benchmarks if night else still_running(overview.trends))}
    standings = {
        name: gravest_standing(series)
        for name, series in overview.trends.items()
        if name in current
    }
    alarm_order = [alarm.benchmark for alarm in overview.alarms if alarm.benchmark in standings]
    others = sorted(standings, key=lambda name: standings[name][1].gravity)
    shown = list(dict.fromkeys([*alarm_order, *others]))[:_MOST_TILES]
    trends = []
    for name in shown:
        part, standing = standings[name]
        cell = standing_cell(standing, part)
        if overview.ledger.nights:  # only its alarms are red, since it knows what was accepted
            cell.tone = Tone.WARN if standing.course is Course.FAILING else Tone.PLAIN
        trends.append(Trend(name, overview.trends[name], alarms.get(name, cell)))
    blocks: list[Block] = []
    if trends:
        is_cut = any(len(trend.series.runs) > RECENT_RUNS for trend in trends)
        blocks.append(
            f"{f'The last {RECENT_RUNS} runs' if is_cut else 'Every run'} of each, worst first. Up is "
            "always better. Choose a point to open that run, or a name for the whole series."
        )
        blocks.append(OnPage(lambda: [tiles_of(trends, links)]))
    rows = [
        [Cell(name, links.trend(name)), when(series, -1), series.hardware, series.arguments]
        for name, series in overview.trends.items()
        if name not in shown
    ]
    if rows:
        table = Table(["series", "last run", "hardware", "arguments"], rows)
        blocks.append(Fold(f"{len(rows):,} other series", [table]))
    return blocks


def _fleet(judged: Judged, links: Links) -> Notice:
    answer, worst = fleet_answer(judged), list(judged.nodes)[:_LISTED_NODES]
    return Notice(
        answer.tone,
        "Each node's latest results",
        answer.brief,
        [f"{answer.sentence} This is from {listed(judged.fleet.sources)}."],
        [OnPage(lambda: [fleet_grid(judged, worst, links)])],
        [Cell(f"All {counted(len(judged.nodes), 'node')}", links.to(NODES))],
    )
