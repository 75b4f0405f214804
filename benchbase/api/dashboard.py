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
from benchbase.analysis.fleet.verdicts import Judged
from benchbase.analysis.history import Timeline, history_of_runs
from benchbase.analysis.results import Summary
from benchbase.analysis.snapshots import Snapshot
from benchbase.analysis.summary import summarize
from benchbase.api.nodes import judge_latest, judge_nodes
from benchbase.api.publishing import Wanted, stamp_of, write_front, write_pages
from benchbase.core.errors import BenchError
from benchbase.core.records import Struct, replace
from benchbase.core.verdicts import Status
from benchbase.experiments.nightly.findings import Night
from benchbase.experiments.nightly.records import OpenAlarm, load_night, open_alarms
from benchbase.experiments.nightly.series import nights_of
from benchbase.store.base import Context
from benchbase.store.ledger import Ledger
from benchbase.store.reader import open_run
from benchbase.views.nightly import gravity
from benchbase.views.web.blocks import Answer, Document
from benchbase.views.web.compare import comparison_document
from benchbase.views.web.front import Overview, front_document, runs_document
from benchbase.views.web.jobs import logs_document
from benchbase.views.web.links import FRONT, NODES, RUNS, Links, file_of
from benchbase.views.web.night import with_its_night
from benchbase.views.web.nodes import fleet_document, node_document, results_by_node
from benchbase.views.web.report import report_document
from benchbase.views.web.trends import trend_document

_FLEET_S = 30 * 86400  # an older test of a node says little of it beside a new one of its peers


class State(NamedTuple):
    ledger: Ledger  # in today's format
    runs: dict[str, Snapshot]  # the ordinary ones, oldest first
    problems: list[str]  # with those that could not be read


class Published(Struct, frozen=True):
    index: str
    answer: str
    pages: int
    written: int


class Site:
    def __init__(self, context: Context, state: State, min_effect: float) -> None:
        self._context, self._min_effect = context, min_effect
        self._ledger, self._problems = state.ledger, state.problems
        self._runs = {
            name: run
            for name, run in state.runs.items()
            if run.benchmarks and os.path.exists(run.path)
        }
        self._summary: Summary | None = None

    @cached_property
    def _nights(self) -> list[Snapshot]:
        return nights_of(self._ledger, self._runs)

    @cached_property
    def nightly_trends(self) -> dict[str, Timeline]:
        return history_of_runs(self._nights, self._min_effect)

    @cached_property
    def _trends(self) -> dict[str, Timeline]:
        """Runs by hand stay out of a benchmark's trend if the nightly has one."""
        watched = {name for night in self._nights for name in night.benchmarks}
        others = (
            replace(run, benchmarks={n: m for n, m in run.benchmarks.items() if n not in watched})
            for run in self._runs.values()
        )
        return history_of_runs(list(others), self._min_effect) | self.nightly_trends

    @cached_property
    def _before(self) -> dict[str, str]:
        """For each run, the last one of its kind and suite, or else any that shares a benchmark."""
        found, earlier = {}, list[Snapshot]()
        for run in (run for run in self._runs.values() if not run.request.is_a_second_look):
            related = [one for one in earlier if one.benchmarks.keys() & run.benchmarks.keys()]
            asked = run.request.kind, run.request.config
            alike = [one for one in related if (one.request.kind, one.request.config) == asked]
            if related:
                found[run.name] = ([one for one in alike if one.complete] or related)[-1].name
            earlier = [*earlier[-100:], run]
        return found

    @cached_property
    def _fleet_runs(self) -> list[Snapshot]:
        runs = [run for run in self._runs.values() if run.request.each_node]
        return [run for run in runs if run.started > runs[-1].started - _FLEET_S]

    @cached_property
    def _fleet(self) -> Judged | None:
        return judge_latest(self._context, [run.name for run in self._fleet_runs])

    @cached_property
    def _links(self) -> Links:
        fleets = {run.name for run in self._runs.values() if run.request.each_node}
        nodes = self._fleet.nodes if self._fleet else ()
        return Links(self._runs, self._before, fleets, self._trends, nodes)

    def _night(self, run: str | None) -> Night | None:
        try:
            return load_night(self._context.base.runs / run) if run else None
        except BenchError as error:
            self._context.progress.warn(str(error))
            return None

    def _summary_of(self, run: str) -> Summary:
        if not self._summary or self._summary.stored.name != run:
            self._summary = summarize(Path(self._runs[run].path))
        return self._summary

    @cached_property
    def alarms(self) -> list[OpenAlarm]:
        """Worst first."""
        found = open_alarms(self._ledger, list(self._runs.values()), cache(self._night))
        return sorted(found, key=lambda one: gravity(one.finding))

    @cached_property
    def _overview(self) -> Overview:
        ledger, runs = self._ledger, list(self._runs.values())
        last = runs[-1].name if runs and not ledger.nights else None
        return Overview(
            *(runs, self._trends, ledger),
            night=self._night(ledger.last_judged.run) if ledger.last_judged else None,
            alarms=self.alarms,
            latest=self._summary_of(last) if last else None,
            comparison=self._compared(last) if last and last in self._before else None,
            problems=self._problems,
            fleet=self._fleet,
        )

    def _report(self, run: str) -> Document:
        document = report_document(self._summary_of(run), self._links)
        night = self._night(run)
        return with_its_night(document, night, self._links) if night else document

    def _logs(self, run: str) -> Document:
        return logs_document(self._summary_of(run), self._links)

    @cached_property
    def _aligned(self) -> dict[str, Snapshot]:
        return {run.name: run for run in aligned(list(self._runs.values()))}

    def _compared(self, run: str) -> Comparison:
        """What a cut-off night never got to is no regression."""
        base, new = self._aligned[self._before[run]], self._aligned[run]
        ended = {n: m for n, m in new.benchmarks.items() if m.status is not Status.INTERRUPTED}
        earlier = [one for one in self._aligned.values() if one.started < new.started]
        return compare(base, replace(new, benchmarks=ended), earlier, self._min_effect)

    def _comparison(self, run: str) -> Document:
        return comparison_document(self._compared(run), self._links)

    def _nodes(self, run: str) -> Document:
        judged = judge_nodes(self._context, [run])
        return fleet_document(judged, self._links, self._runs[run].started, run)

    @cached_property
    def _versions(self) -> dict[str, str]:
        versions = dict.fromkeys(self._runs, "")
        for name, run in self._runs.items():
            with suppress(FileNotFoundError):  # it was pruned after it was read
                versions[name] = version_of(Path(run.path))
        return versions

    def _pages_of(self, run: Snapshot) -> Iterator[tuple[str, Wanted]]:
        name, before = run.name, self._before.get(run.name)
        # A run that is cut off has the files that it had while it ran.
        state = None if run.complete else open_run(Path(run.path)).state
        stamp = stamp_of(self._versions[name], state, before)
        yield file_of("run", name), Wanted(stamp, partial(self._report, name))
        yield file_of("logs", name), Wanted(stamp, partial(self._logs, name))
        if before:
            both = stamp_of(stamp, self._versions[before], self._min_effect)
            yield file_of("compare", name), Wanted(both, partial(self._comparison, name))
        if run.request.each_node:
            yield file_of("nodes", name), Wanted(stamp, partial(self._nodes, name))

    def _pages_of_nodes(self, fleet: Judged) -> Iterator[tuple[str, Wanted]]:
        links, when, results = self._links, self._fleet_runs[-1].started, results_by_node(fleet)
        stamp = stamp_of([self._versions[run.name] for run in self._fleet_runs])
        yield NODES, Wanted(stamp, partial(fleet_document, fleet, links, when))
        for node in fleet.nodes:
            trends = {n: one.nodes[node] for n, one in self._trends.items() if node in one.nodes}
            make = partial(node_document, node, fleet, results[node], trends, links)
            yield file_of("node", node), Wanted(stamp_of(stamp, trends), make)

    def _pages(self) -> Iterator[tuple[str, Wanted]]:
        """What the front page links to comes first."""
        if not (runs := list(self._runs.values())):
            return
        everything, alarms = stamp_of(self._versions), self._overview.alarm_cells
        yield from self._pages_of(runs[-1])
        yield RUNS, Wanted(everything, partial(runs_document, runs, self._links))
        for name, series in self._trends.items():
            make = partial(trend_document, name, series, alarms.get(name), self._links)
            stamp = stamp_of(everything, self._min_effect, series.runs, str(alarms.get(name)))
            yield file_of("trend", name), Wanted(stamp, make)
        yield from self._pages_of_nodes(self._fleet) if self._fleet else ()
        for run in reversed(runs[:-1]):
            yield from self._pages_of(run)

    def write_front(self, folder: Path) -> Answer:
        front = front_document(self._overview, replace(self._links, is_front=True))
        write_front(self._context, folder, front)
        return front.answer

    def write(self, folder: Path) -> Published:
        """The front page comes first, so that it is right even if the rest is cut off."""
        answer, wanted = self.write_front(folder), dict(self._pages())
        written = write_pages(self._context, folder, wanted)
        return Published(str(folder / FRONT), answer.sentence, len(wanted) + 1, written + 1)
