"""A night from start to end: run, judge, look again, record, publish and notify."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from benchbase.analysis.gate import NOT_CHECKED
from benchbase.analysis.results import Summary
from benchbase.analysis.snapshots import Snapshot, ordinary_snapshots, snapshot_of
from benchbase.analysis.summary import summarize
from benchbase.api.bisect import Budget, bisect
from benchbase.api.run import carry_out
from benchbase.core import interrupts
from benchbase.core.errors import BenchError, PhaseError, explained
from benchbase.core.files import replace_file
from benchbase.core.progress import Progress
from benchbase.core.records import Struct, replace
from benchbase.core.secrets import Secrets
from benchbase.engine.opening import Asked, request_of
from benchbase.experiments.diagnosis import RECORD, Diagnosis, load_search
from benchbase.experiments.nightly import notify, series
from benchbase.experiments.nightly.findings import Finding, Night, with_evidence
from benchbase.experiments.nightly.gate import gate_of_night
from benchbase.experiments.nightly.nodes import as_nights_see_it
from benchbase.experiments.nightly.records import save_night
from benchbase.experiments.nightly.settling import settle
from benchbase.experiments.nightly.upgrade import upgraded
from benchbase.site.pages import BaseContents, Site
from benchbase.store.base import Context
from benchbase.store.ledger import Alarm, Attempt, Ledger, NightOutcome, Trouble
from benchbase.store.locks import Lock
from benchbase.store.reader import is_run, list_runs
from benchbase.store.request import Kind, Request
from benchbase.store.runs import is_in_the_future
from benchbase.store.upgrade import open_ledger
from benchbase.store.writer import new_run_path
from benchbase.views.exports.junit import nightly_junit
from benchbase.views.exports.prometheus import nightly_metrics
from benchbase.views.nightly import night_document, night_message
from benchbase.views.render.html import as_html
from benchbase.views.shapes.encoding import as_json
from benchbase.views.shapes.watching import night_shape

_RECHECK_REPEATS = 5
_BISECT_PAIRS = 40


class Nightly(Struct, frozen=True):
    """Its options, beyond those of a run."""

    min_effect: float
    notify: str | None
    bisect: float | None  # seconds for all of a night's searches


class Ending(Struct):
    """How a night ended, whatever happened."""

    night: Night
    options: list[str] = []  # for the commands that it suggests
    page: str | None = None
    result: Path | None = None
    has_notified: bool = True
    error: BaseException | None = None  # for the caller to raise, once it has shown the night


def stored_state(context: Context) -> BaseContents:
    base, ledger, problems = context.base, open_ledger(context.base), []

    def warn(problem: str) -> None:
        context.progress.warn(problem)
        problems.append(problem)

    stored = ordinary_snapshots(list_runs(base.runs, warn), base.cache, warn)
    runs = {run.name: as_nights_see_it(run) for run in stored}
    return BaseContents(
        ledger if isinstance(ledger, Ledger) else upgraded(ledger, runs), runs, problems
    )


def tonight(
    opened: Callable[[], Context],
    check: Callable[[], None],
    progress: Progress,
    secrets: Secrets,
    asked: Asked,
    options: Nightly,
) -> Ending:
    """Every failure is told, also of `opened` or `check`: silence would look like a good night."""
    ending, watch = Ending(Night(None, NightOutcome.RUNNING)), None
    with ExitStack() as held:
        try:
            if options.notify:
                with suppress(BenchError):  # it fails again at the end, when the night is safe
                    notify.address_of(options.notify, secrets)
            context = opened()
            ending.options = context.base.option
            context.base.create(progress)
            if not held.enter_context(Lock(context.base.nightly_lock, progress)).try_take():
                raise PhaseError(
                    "Another nightly is still running on this base, so this one does not start."
                )
            watch = _Watch(context, options, ending)
            watch.keep(asked, check)
        except (Exception, interrupts.Interrupted) as error:
            ending.error = error
            if not ending.night.outcome.is_judged:
                ending.night = _unjudged(ending.night, error)
        with interrupts.deferred():
            ending.night = secrets.hide(ending.night)  # all that follows is made from it
            try:
                if watch:
                    watch.publish()
            except Exception as error:
                ending.error = ending.error or error
                night = _unjudged(ending.night, ending.error)
                ending.night, ending.result = secrets.hide(night), None
            if watch:
                watch.write_site()
            held.close()  # a command that is notified may want the ledger
            ending.has_notified = _notify(ending, options.notify, progress, secrets)
    return ending


def _unjudged(night: Night, error: BaseException) -> Night:
    if isinstance(error, interrupts.Interrupted):
        problem = f"was interrupted by {error}"
        return replace(night, outcome=NightOutcome.INTERRUPTED, problem=problem, gate=NOT_CHECKED)
    why = f"it crashed with {type(error).__name__}: {error}"
    if isinstance(error, BenchError | OSError):
        why = explained(error) if isinstance(error, OSError) else str(error)
    problem = f"could not run: {why}"
    return replace(night, outcome=NightOutcome.ERROR, problem=problem, gate=NOT_CHECKED)


def _write(path: Path, text: str, secrets: Secrets) -> None:
    replace_file(path, secrets.without_words().hide(text))


def _notify(ending: Ending, given: str | None, progress: Progress, secrets: Secrets) -> bool:
    if not given:
        return True
    night = ending.night
    try:
        with ExitStack() as held:
            if not (result := ending.result):  # the base is another night's, or cannot be written
                result = Path(held.enter_context(tempfile.TemporaryDirectory()), "night.json")
                _write(result, as_json(night_shape(night)), secrets)
            notify.notify(given, night_message(night, ending.options), night.alarm, result, secrets)
    except (BenchError, OSError) as error:
        progress.note(f"error: The notification failed. {error}")
        return False
    return True


class _Watch:
    """One night, on a base whose nightly lock is held. It keeps `ending` up to date."""

    def __init__(self, context: Context, options: Nightly, ending: Ending) -> None:
        self._context, self._options, self._ending = context, options, ending
        self._ledger: Ledger | None = None
        self._runs: dict[str, Snapshot] = {}
        self._summary: Summary | None = None
        self._problems: list[str] = []
        self._site: Site | None = None

    def keep(self, asked: Asked, check: Callable[[], None]) -> None:
        base, ending = self._context.base, self._ending
        ledger, self._runs, self._problems = state = stored_state(self._context)
        for run in (run for run in self._runs.values() if is_in_the_future(run.started)):
            for warning in run.warnings:
                self._context.progress.warn(warning)
        while (path := new_run_path(base.runs, "nightly.{time}")).exists():
            time.sleep(0.2)
        ending.night = replace(ending.night, run=path.name, killed=ledger.note_kill())
        ledger.begin(Attempt(path.name, time.time()))
        self._ledger = ledger
        # All that a kill would leave.
        ledger.save(base)
        unfinished = replace(ending.night, problem="has not finished")
        _write(base.nightly / "junit.xml", nightly_junit(unfinished), self._context.secrets)
        with warning_of_its_failure(self._context):
            Site(self._context, state, self._options.min_effect).write_front(base.nightly)
        check()
        request = replace(request_of(self._context, asked), kind=Kind.NIGHT)
        self._judge(ledger, request, path)
        if self._options.bisect:
            self._bisect(ledger, request, path.name, self._options.bisect)

    def _judge(self, ledger: Ledger, request: Request, path: Path) -> None:
        context, summaries = self._context, dict[str, Summary]()

        def measured(request: Request, path: Path) -> Snapshot:
            summaries[path.name] = summarize(carry_out(context, request, path))
            return as_nights_see_it(snapshot_of(summaries[path.name]))

        def run_again(suspects: dict[str, Finding]) -> Snapshot:
            context.progress.note(f"Running again before raising an alarm: {', '.join(suspects)}")
            again = replace(request, only=list(suspects), kind=Kind.RECHECK, rechecks=path.name)
            if any(one.verdict is not Trouble.FAILED for one in suspects.values()):
                again = replace(again, repeat=max(request.repeat, _RECHECK_REPEATS))
            return measured(again, path.with_name(f"{path.name}.recheck"))

        run = measured(request, path)
        self._mask_earlier_workloads(ledger)
        settled = settle(ledger, run, self._runs, self._options.min_effect, run_again)
        with interrupts.deferred():
            findings = {
                name: with_evidence(finding, summaries[source.name].benchmarks[name])
                for name, (finding, source) in settled.items()
            }
            self._runs[run.name], self._summary = run, summaries[run.name]
            unchecked = series.unchecked(ledger, run, findings)
            gate = gate_of_night(list(self._summary.stored.benchmarks), findings, unchecked)
            self._ending.night = replace(
                self._ending.night,
                outcome=NightOutcome.OK if gate.passed else NightOutcome.ALARM,
                benchmarks=findings,
                unchecked=unchecked,
                gate=gate,
            )
            self._close(ledger)

    def _mask_earlier_workloads(self, ledger: Ledger) -> None:
        """A secret that an earlier release left in the arguments must not pass for a change."""
        results = [result for run in self._runs.values() for result in run.benchmarks.values()]
        argument_lists = [result.workload.arguments for result in results]
        argument_lists += [watched.workload["arguments"] for watched in ledger.series]
        hide = cache(self._context.secrets.hide)
        for arguments in argument_lists:
            arguments[:] = hide(tuple(arguments))

    def _close(self, ledger: Ledger) -> None:
        night, attempt = self._ending.night, ledger.nights[-1]
        attempt.ended, attempt.outcome, attempt.problem = time.time(), night.outcome, night.problem
        ledger.save(self._context.base)

    def _bisect(self, ledger: Ledger, request: Request, tonight: str, seconds: float) -> None:
        """An alarm's search goes on over as many nights as it takes, and is then remembered."""
        night, deadline = self._ending.night, time.monotonic() + seconds
        for name, finding in night.benchmarks.items():
            alarm = series.alarm_of(ledger, self._runs[tonight], name, finding)
            if alarm and alarm.is_only_of_nodes:
                continue  # the other nodes have the same software
            if alarm and alarm.good and alarm.kind in (Trouble.WORSE, Trouble.FAILED):
                try:
                    found = self._diagnosis(alarm, name, request, tonight, deadline)
                    night.benchmarks[name] = replace(finding, bisect=found)
                except BenchError as error:
                    warnings = [f"the search for its cause stopped: {error}", *finding.warnings]
                    night.benchmarks[name] = replace(finding, warnings=warnings)

    def _diagnosis(
        self, alarm: Alarm, name: str, request: Request, tonight: str, deadline: float
    ) -> Diagnosis | None:
        context, options = self._context, self._options
        if alarm.bisection and (path := context.base.runs / alarm.bisection / RECORD).exists():
            return load_search(path).diagnosis
        if (left_s := deadline - time.monotonic()) <= 0:
            raise PhaseError("Other searches used up the time.")
        asked = {key: getattr(request, key) for key in ("on", "site", "slurm", "device", "nodes")}
        asked |= {"only": [name], "rechecks": tonight, "max_wait_s": left_s}
        budget = Budget(_BISECT_PAIRS, options.bisect or 0, options.min_effect, same_data=False)
        ends = [str(alarm.good), alarm.night]
        found = bisect(context, asked, ends, budget, None, False, deadline)
        alarm.bisection = found.run
        return found.diagnosis

    def publish(self) -> None:
        context, ending, ledger = self._context, self._ending, self._ledger
        folder, run = context.base.nightly, self._runs.get(ending.night.run or "")
        if not (context.base.runs / (ending.night.run or "")).exists():
            ending.night = replace(ending.night, run=None)
        if ledger:
            ledger.nights[-1].run = ending.night.run
            self._close(ledger)
        if ledger and not run:
            ending.night = replace(ending.night, unchecked=[s for s in ledger.series if s.alarm])
        night, result = ending.night, folder / "night.json"
        _write(result, as_json(night_shape(night)), context.secrets)
        _write(folder / "junit.xml", nightly_junit(night), context.secrets)
        metrics = nightly_metrics(night, ledger, self._summary)
        _write(folder / "metrics.prom", metrics, context.secrets)
        if run:
            save_night(Path(run.path), night, context.secrets)
        # Without a ledger that it could read, the front page must still not show yesterday's OK.
        attempt = Attempt(None, now := time.time(), now, night.outcome, night.problem)
        ledger = ledger or Ledger([], [], [attempt])
        state = BaseContents(ledger, self._with_tonights_runs(), self._problems)
        self._site = Site(context, state, self._options.min_effect)
        document = night_document(
            night,
            ending.options,
            open_alarms=self._site.alarms,
            history=self._site.nightly_trends,
            accepted=ledger.accepted,
            when=now,
        )
        ending.page = as_html(document)
        _write(folder / "history.html", ending.page, context.secrets)
        context.progress.note(
            f"Wrote history.html, junit.xml, metrics.prom and night.json in {folder}"
        )
        ending.result = result

    def _with_tonights_runs(self) -> dict[str, Snapshot]:
        """Also its recheck, and the night itself if it was cut off."""
        base, name = self._context.base, self._ending.night.run
        own = [path for end in ("", ".recheck") if is_run(path := base.runs / f"{name}{end}")]
        new = [path for path in own if path.name not in self._runs]
        found = ordinary_snapshots(new, base.cache, self._context.progress.warn)
        return self._runs | {run.name: as_nights_see_it(run) for run in found}

    def write_site(self) -> None:
        with warning_of_its_failure(self._context):
            if self._site:
                index = self._site.write(self._context.base.nightly).index
                self._context.progress.note(f"The dashboard is at {index}")


@contextmanager
def warning_of_its_failure(context: Context) -> Iterator[None]:
    """For the dashboard, which must cost no night its verdict or its notification."""
    try:
        yield
    except Exception as error:
        why = error if isinstance(error, BenchError | OSError) else repr(error)
        context.progress.warn(f"The dashboard was not brought up to date: {why}")
