"""A base as a static site: which pages it has, and what each is made from."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import NamedTuple

from benchbase.analysis.alignment import aligned
from benchbase.analysis.cache import version_of
from benchbase.analysis.compare import Comparison, compare
from benchbase.analysis.evidence import read_evidence
from benchbase.analysis.fleet.verdicts import Judged, judge_fleet
from benchbase.analysis.history import Timeline, history_of_runs
from benchbase.analysis.results import Summary
from benchbase.analysis.snapshots import Snapshot
from benchbase.analysis.summary import summarize
from benchbase.core.errors import BenchError
from benchbase.core.records import Struct, replace
from benchbase.core.verdicts import Status
from benchbase.experiments.nightly.findings import Night
from benchbase.experiments.nightly.records import (
    NightInBrief,
    OpenAlarm,
    load_night,
    night_in_brief,
    open_alarms,
)
from benchbase.experiments.nightly.series import nights_of
from benchbase.experiments.node_tests import chosen_fleet, judge_latest, tested_runs
from benchbase.site.alarms import open_alarm_notice
from benchbase.site.front import Overview, front_document
from benchbase.site.logs import logs_document
from benchbase.site.node import node_document
from benchbase.site.publishing import WantedPage, stamp_of, write_front, write_pages
from benchbase.site.runs import night_report, runs_document
from benchbase.site.trends import Trend, gravest_cell, last_failure, trend_document
from benchbase.store.base import Context
from benchbase.store.ledger import Ledger
from benchbase.store.reader import open_run
from benchbase.store.request import Kind
from benchbase.views.alarms import gravity
from benchbase.views.compare import comparison_document
from benchbase.views.document import Document
from benchbase.views.links import FRONT, NODES, RUNS, Links, file_of
from benchbase.views.node_charts import results_by_node
from benchbase.views.nodes import fleet_document
from benchbase.views.report import report_document

_FLEET_S = 30 * 86400  # an older test of a node says little of it beside a new one of its peers
_MOST_EARLIER_RUNS = 100  # among which a run's predecessor is looked for

_Pages = Iterator[tuple[str, WantedPage]]


class BaseContents(NamedTuple):
    ledger: Ledger  # in today's format
    runs: dict[str, Snapshot]  # the ordinary ones, oldest first
    problems: list[str]  # with those that could not be read


class Published(Struct, frozen=True):
    index: str
    answer: str
    pages: int
    written: int


class Site:
    def __init__(self, context: Context, contents: BaseContents, min_effect: float) -> None:
        self._context = context
        self._min_effect = min_effect
        self._ledger = contents.ledger
        self._problems = contents.problems
        self._runs = {
            name: run
            for name, run in contents.runs.items()
            if run.benchmarks and os.path.exists(run.path)
        }
        self._last_summary: Summary | None = None

    def write_front(self, folder: Path) -> Document:
        front = front_document(self._overview, replace(self._links, is_front=True))
        write_front(self._context, folder, front)
        return front

    def write(self, folder: Path) -> Published:
        """The front page comes first, so that it is right even if the rest is cut off."""
        front = self.write_front(folder)
        wanted = dict(self._pages())
        written = write_pages(self._context, folder, wanted)
        return Published(str(folder / FRONT), front.first_line, len(wanted) + 1, written + 1)

    @cached_property
    def alarms(self) -> list[OpenAlarm]:
        """Return the open alarms, the worst first."""
        alarms = open_alarms(self._ledger, list(self._runs.values()), cache(self._night))
        return sorted(alarms, key=lambda alarm: gravity(alarm.finding))

    @cached_property
    def nightly_trends(self) -> dict[str, Timeline]:
        return history_of_runs(self._nights, self._min_effect)

    @cached_property
    def _nights(self) -> list[Snapshot]:
        return nights_of(self._ledger, self._runs)

    @cached_property
    def _nights_in_brief(self) -> dict[str, NightInBrief]:
        nights = [run for run in self._runs.values() if run.request.kind is Kind.NIGHT]
        return {run.name: brief for run in nights if (brief := night_in_brief(Path(run.path)))}

    def _night(self, run: str | None) -> Night | None:
        try:
            return load_night(self._context.base.runs / run) if run else None
        except BenchError as error:
            self._context.progress.warn(str(error))
            return None

    @cached_property
    def _trends(self) -> dict[str, Timeline]:
        """Runs by hand stay out of a benchmark's trend if the nightly has one."""
        watched = {name for night in self._nights for name in night.benchmarks}
        by_hand = []
        for run in self._runs.values():
            others = {name: run.benchmarks[name] for name in run.benchmarks if name not in watched}
            by_hand.append(replace(run, benchmarks=others))
        return history_of_runs(by_hand, self._min_effect) | self.nightly_trends

    @cached_property
    def _compared_with(self) -> dict[str, str]:
        """Return for each run the earlier one that its page of comparison holds it to."""
        partners = {}
        earlier: list[Snapshot] = []
        for run in self._runs.values():
            if run.request.is_a_second_look:
                continue
            if partner := self._last_good_night(run) or _predecessor(run, earlier):
                partners[run.name] = partner.name
            earlier = [*earlier[-_MOST_EARLIER_RUNS:], run]
        return partners

    def _last_good_night(self, run: Snapshot) -> Snapshot | None:
        """Against the night before, an alarm that has stayed open would read as no change."""
        night = self._nights_in_brief.get(run.name)
        names = night.alarms.values() if night else ()
        good = [self._runs[name] for name in names if name in self._runs]
        return min(good, key=lambda night: night.started, default=None)

    @cached_property
    def _fleet_runs(self) -> list[Snapshot]:
        runs = [run for run in self._runs.values() if run.request.each_node]
        return [run for run in runs if run.started > runs[-1].started - _FLEET_S]

    @cached_property
    def _fleet(self) -> Judged | None:
        return judge_latest(self._context, [run.name for run in self._fleet_runs])

    @cached_property
    def _links(self) -> Links:
        return Links(
            runs=self._runs,
            comparisons=self._compared_with,
            fleets={run.name for run in self._runs.values() if run.request.each_node},
            trends=self._trends,
            nodes=self._fleet.nodes if self._fleet else (),
        )

    def _summary(self, run: str) -> Summary:
        """A run's pages are made one after the other, so only the last summary is kept."""
        if not self._last_summary or self._last_summary.stored.name != run:
            self._last_summary = summarize(Path(self._runs[run].path))
        return self._last_summary

    @cached_property
    def _overview(self) -> Overview:
        ledger, runs = self._ledger, list(self._runs.values())
        overview = Overview(
            runs=runs,
            nights=self._nights_in_brief,
            trends=self._trends,
            ledger=ledger,
            last_judged=self._night(ledger.last_judged.run) if ledger.last_judged else None,
            alarms=self.alarms,
            options=self._context.base.option,
            problems=self._problems,
            fleet=self._fleet,
        )
        if ledger.nights or not runs:
            return overview
        name = runs[-1].name
        latest = self._summary(name)
        return replace(
            overview,
            latest=latest,
            evidence=read_evidence(latest.benchmarks.values()),
            comparison=self._comparison(name) if name in self._compared_with else None,
        )

    @cached_property
    def _aligned(self) -> dict[str, Snapshot]:
        return {run.name: run for run in aligned(list(self._runs.values()))}

    def _comparison(self, run: str) -> Comparison:
        """What a cut-off night never got to is no regression."""
        base, new = self._aligned[self._compared_with[run]], self._aligned[run]
        ended = {
            name: measured
            for name, measured in new.benchmarks.items()
            if measured.status is not Status.INTERRUPTED
        }
        earlier = [other for other in self._aligned.values() if other.started < new.started]
        return compare(base, replace(new, benchmarks=ended), earlier, self._min_effect)

    def _report_page(self, run: str) -> Document:
        summary = self._summary(run)
        evidence = read_evidence(summary.benchmarks.values())
        request = summary.stored.request
        if night := self._night(request.rechecks if request.kind is Kind.RECHECK else run):
            return night_report(summary, evidence, night, self._links)
        return report_document(summary, evidence=evidence, links=self._links)

    def _logs_page(self, run: str) -> Document:
        return logs_document(self._summary(run), self._links)

    def _comparison_page(self, run: str) -> Document:
        comparison = self._comparison(run)
        return comparison_document(comparison, shifts=comparison.profiles, links=self._links)

    def _fleet_page(self, run: str) -> Document:
        judged = judge_fleet(chosen_fleet(tested_runs(self._context, [run])))
        return fleet_document(judged, links=self._links, when=self._runs[run].started, run=run)

    def _trend_page(self, name: str) -> Document:
        series, links = self._trends[name], self._links
        last_night = self._ledger.nights[-1].run if self._ledger.nights else None
        notices = [
            open_alarm_notice(alarm, last_night, self._context.base.option, links)
            for alarm in self.alarms
            if alarm.benchmark == name
        ]
        notices = notices or last_failure(series.benchmark, self._runs[series.runs[-1]], links)
        standing = self._overview.alarm_cells.get(name) or gravest_cell(series)
        return trend_document(Trend(name, series, standing), notices, links)

    @cached_property
    def _versions(self) -> dict[str, str]:
        versions = dict.fromkeys(self._runs, "")
        for name, run in self._runs.items():
            with suppress(FileNotFoundError):  # it was pruned after it was read
                versions[name] = version_of(Path(run.path))
        return versions

    def _pages(self) -> _Pages:
        """What the front page links to comes first."""
        if not (runs := list(self._runs.values())):
            return
        everything = stamp_of(self._versions)
        yield from self._pages_of_run(runs[-1])
        make = partial(runs_document, runs, self._nights_in_brief, self._links)
        yield RUNS, WantedPage(everything, make)
        for name, series in self._trends.items():
            alarms = [alarm.night for alarm in self.alarms if alarm.benchmark == name]
            stamp = stamp_of(everything, self._min_effect, series.runs, alarms)
            yield file_of("trend", name), WantedPage(stamp, partial(self._trend_page, name))
        if self._fleet:
            yield from self._pages_of_nodes(self._fleet)
        for run in reversed(runs[:-1]):
            yield from self._pages_of_run(run)

    def _pages_of_run(self, run: Snapshot) -> _Pages:
        name, partner = run.name, self._compared_with.get(run.name)
        # A run that is cut off has the files that it had while it ran.
        state = None if run.complete else open_run(Path(run.path)).state
        its_night = self._versions.get(run.request.rechecks or "")
        stamp = stamp_of(self._versions[name], state, partner, its_night)
        yield file_of("run", name), WantedPage(stamp, partial(self._report_page, name))
        yield file_of("logs", name), WantedPage(stamp, partial(self._logs_page, name))
        if partner:
            of_both = stamp_of(stamp, self._versions[partner], self._min_effect)
            yield (
                file_of("compare", name),
                WantedPage(of_both, partial(self._comparison_page, name)),
            )
        if run.request.each_node:
            yield file_of("nodes", name), WantedPage(stamp, partial(self._fleet_page, name))

    def _pages_of_nodes(self, fleet: Judged) -> _Pages:
        links, results = self._links, results_by_node(fleet)
        stamp = stamp_of([self._versions[run.name] for run in self._fleet_runs])
        when = self._fleet_runs[-1].started
        yield NODES, WantedPage(stamp, partial(fleet_document, fleet, links=links, when=when))
        for node in fleet.nodes:
            trends = {
                name: series.nodes[node]
                for name, series in self._trends.items()
                if node in series.nodes
            }
            make = partial(node_document, node, fleet, results[node], trends, links)
            yield file_of("node", node), WantedPage(stamp_of(stamp, trends), make)


def _predecessor(run: Snapshot, earlier: list[Snapshot]) -> Snapshot | None:
    """Return the last whole run of its kind and suite, or else any that shares a benchmark."""
    related = [other for other in earlier if other.benchmarks.keys() & run.benchmarks.keys()]
    alike = [
        other
        for other in related
        if other.complete
        and other.request.kind is run.request.kind
        and other.request.config == run.request.config
    ]
    return (alike or related)[-1] if related else None
