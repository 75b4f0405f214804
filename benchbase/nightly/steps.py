"""The steps of a night: begin, run and judge, search for causes, and publish."""

import time
from functools import cache
from pathlib import Path

from benchbase.analysis.results import Summary
from benchbase.analysis.snapshots import Snapshot, ordinary_snapshots, snapshot_of
from benchbase.analysis.summary import summarize
from benchbase.backends.starting import start_run
from benchbase.core import interrupts
from benchbase.core.errors import BenchError, PhaseError
from benchbase.core.files import replace_file
from benchbase.core.records import Struct, replace
from benchbase.core.secrets import Secrets
from benchbase.experiments.ab import Budget
from benchbase.experiments.diagnosis import RECORD, Diagnosis, load_search
from benchbase.experiments.investigation import bisect
from benchbase.experiments.nightly import series
from benchbase.experiments.nightly.findings import Finding, Night, with_evidence
from benchbase.experiments.nightly.gate import gate_of_night
from benchbase.experiments.nightly.nodes import as_nights_see_it
from benchbase.experiments.nightly.records import save_night
from benchbase.experiments.nightly.settling import settle
from benchbase.nightly.contents import dashboard_may_fail, read_base
from benchbase.site.pages import BaseContents, Site
from benchbase.store.base import Context
from benchbase.store.ledger import Alarm, Attempt, Ledger, NightOutcome, Trouble
from benchbase.store.reader import (
    is_run,
)
from benchbase.store.request import Kind, Request, RunOptions
from benchbase.store.runs import is_in_the_future
from benchbase.store.writer import new_run_path
from benchbase.views.exports.junit import nightly_junit
from benchbase.views.exports.prometheus import nightly_metrics
from benchbase.views.nightly import night_document
from benchbase.views.render.html import as_html
from benchbase.views.shapes.encoding import as_json
from benchbase.views.shapes.watching import night_shape

_RECHECK_REPEATS = 5
_BISECT_PAIRS = 40


class NightlyOptions(Struct, frozen=True):
    """The options that the nightly has beyond those of a run."""

    min_effect: float
    notify: str | None
    bisect_s: float | None  # for all of a night's searches together


class NightResult(Struct):
    """How a night ended, whatever happened."""

    night: Night
    base_option: list[str] = []  # what the commands that it suggests need to find the base
    page: str | None = None
    json_file: Path | None = None
    has_notified: bool = True
    error: BaseException | None = None  # for the caller to raise, once it has shown the night


def write_masked(path: Path, text: str, secrets: Secrets) -> None:
    replace_file(path, secrets.without_words().hide(text))


class NightSteps:
    """One night, on a base whose nightly lock is held. Each step keeps `result` up to date."""

    def __init__(self, context: Context, options: NightlyOptions, result: NightResult) -> None:
        self._context = context
        self._options = options
        self._result = result
        self._ledger: Ledger | None = None
        self._runs: dict[str, Snapshot] = {}
        self._summary: Summary | None = None
        self._problems: list[str] = []
        self._site: Site | None = None

    def begin(self) -> Path:
        """Record that the night is under way, in case it is killed. Return the path for its run."""
        context, base = self._context, self._context.base
        contents = read_base(context)
        ledger, self._runs, self._problems = contents
        for run in self._runs.values():
            if is_in_the_future(run.started):
                for warning in run.warnings:
                    context.progress.warn(warning)
        while (path := new_run_path(base.runs, "nightly.{time}")).exists():
            time.sleep(0.2)  # another night began in this very second
        self._result.night = replace(self._result.night, run=path.name, killed=ledger.note_kill())
        ledger.begin(Attempt(path.name, time.time()))
        self._ledger = ledger
        ledger.save(base)
        unfinished = replace(self._result.night, problem="has not finished")
        write_masked(base.nightly / "junit.xml", nightly_junit(unfinished), context.secrets)
        with dashboard_may_fail(context):
            Site(context, contents, self._options.min_effect).write_front(base.nightly)
        return path

    def run_and_judge(self, request: Request, path: Path) -> None:
        """Run the suite, run the suspects again, and enter the verdicts in the ledger."""
        context, ledger = self._context, self._ledger
        assert ledger, "the night has not begun"
        summaries: dict[str, Summary] = {}

        def measure(request: Request, path: Path) -> Snapshot:
            start_run(context, request, path)
            summaries[path.name] = summarize(path)
            return as_nights_see_it(snapshot_of(summaries[path.name]))

        def run_again(suspects: dict[str, Finding]) -> Snapshot:
            context.progress.note(f"Running again before raising an alarm: {', '.join(suspects)}")
            again = replace(request, only=list(suspects), kind=Kind.RECHECK, rechecks=path.name)
            if any(suspect.verdict is not Trouble.FAILED for suspect in suspects.values()):
                again = replace(again, repeat=max(request.repeat, _RECHECK_REPEATS))
            return measure(again, path.with_name(f"{path.name}.recheck"))

        run = measure(request, path)
        self._mask_earlier_workloads(ledger)
        settled = settle(ledger, run, self._runs, self._options.min_effect, run_again)
        with interrupts.deferred():
            findings = {
                name: with_evidence(finding, summaries[source.name].benchmarks[name])
                for name, (finding, source) in settled.items()
            }
            self._runs[run.name] = run
            self._summary = summaries[run.name]
            unchecked = series.unchecked(ledger, run, findings)
            gate = gate_of_night(list(self._summary.stored.benchmarks), findings, unchecked)
            self._result.night = replace(
                self._result.night,
                outcome=NightOutcome.OK if gate.passed else NightOutcome.ALARM,
                benchmarks=findings,
                unchecked=unchecked,
                gate=gate,
            )
            self._record_the_end(ledger)

    def _mask_earlier_workloads(self, ledger: Ledger) -> None:
        """Mask secrets that older ledgers hold in arguments, so that they do not pass for a change."""
        results = [result for run in self._runs.values() for result in run.benchmarks.values()]
        argument_lists = [result.workload.arguments for result in results]
        argument_lists += [watched.workload["arguments"] for watched in ledger.series]
        hide = cache(self._context.secrets.hide)
        for arguments in argument_lists:
            arguments[:] = hide(tuple(arguments))

    def _record_the_end(self, ledger: Ledger) -> None:
        night = self._result.night
        attempt = ledger.nights[-1]
        attempt.ended = time.time()
        attempt.outcome = night.outcome
        attempt.problem = night.problem
        ledger.save(self._context.base)

    def find_causes(self, request: Request, tonight: str) -> None:
        """Search for the cause of each alarm, if --bisect was given.

        A search goes on over as many nights as it takes, and its answer is then remembered.
        """
        if not self._options.bisect_s:
            return
        assert self._ledger, "the night has not begun"
        findings = self._result.night.benchmarks
        deadline = time.monotonic() + self._options.bisect_s
        as_tonight = RunOptions(
            on=request.on,
            site=request.site,
            slurm=request.slurm,
            device=request.device,
            nodes=request.nodes,
            rechecks=tonight,
        )
        for name, finding in findings.items():
            alarm = series.alarm_of(self._ledger, self._runs[tonight], name, finding)
            if not alarm or not alarm.good or alarm.kind not in (Trouble.WORSE, Trouble.FAILED):
                continue
            if alarm.is_only_of_nodes:
                continue  # the other nodes have the same software
            try:
                diagnosis = self._diagnose(alarm, replace(as_tonight, only=[name]), deadline)
                findings[name] = replace(finding, bisect=diagnosis)
            except BenchError as error:
                warnings = [f"the search for its cause stopped: {error}", *finding.warnings]
                findings[name] = replace(finding, warnings=warnings)

    def _diagnose(self, alarm: Alarm, options: RunOptions, deadline: float) -> Diagnosis | None:
        if alarm.bisection:
            record = self._context.base.runs / alarm.bisection / RECORD
            if record.exists():
                return load_search(record).diagnosis
        left_s = deadline - time.monotonic()
        if left_s <= 0:
            raise PhaseError("Other searches used up the time.")
        budget = Budget(
            pairs=_BISECT_PAIRS,
            seconds=self._options.bisect_s or 0,
            min_effect=self._options.min_effect,
            same_data=False,
        )
        ends = [str(alarm.good), alarm.night]
        options = replace(options, max_wait_s=left_s)
        bisected = bisect(self._context, options, ends, budget, deadline=deadline)
        alarm.bisection = bisected.run
        return bisected.diagnosis

    def publish(self) -> None:
        """Close the night in the ledger and write its files, whether or not it was judged."""
        context, result, ledger = self._context, self._result, self._ledger
        folder = context.base.nightly
        judged_run = self._runs.get(result.night.run or "")
        if not (context.base.runs / (result.night.run or "")).exists():
            result.night = replace(result.night, run=None)
        if ledger:
            ledger.nights[-1].run = result.night.run
            self._record_the_end(ledger)
        if ledger and not judged_run:
            in_alarm = [watched for watched in ledger.series if watched.alarm]
            result.night = replace(result.night, unchecked=in_alarm)
        night = result.night
        write_masked(folder / "night.json", as_json(night_shape(night)), context.secrets)
        write_masked(folder / "junit.xml", nightly_junit(night), context.secrets)
        metrics = nightly_metrics(night, ledger, self._summary)
        write_masked(folder / "metrics.prom", metrics, context.secrets)
        if judged_run:
            save_night(Path(judged_run.path), night, context.secrets)
        self._write_page(night)
        context.progress.note(
            f"Wrote history.html, junit.xml, metrics.prom and night.json in {folder}"
        )
        result.json_file = folder / "night.json"

    def _write_page(self, night: Night) -> None:
        context, now = self._context, time.time()
        # Without a ledger that it could read, the front page must still not show yesterday's OK.
        attempt = Attempt(
            None, started=now, ended=now, outcome=night.outcome, problem=night.problem
        )
        ledger = self._ledger or Ledger([], [], [attempt])
        contents = BaseContents(ledger, self._with_tonights_runs(), self._problems)
        self._site = Site(context, contents, self._options.min_effect)
        document = night_document(
            night,
            self._result.base_option,
            open_alarms=self._site.alarms,
            history=self._site.nightly_trends,
            accepted=ledger.accepted,
            when=now,
        )
        self._result.page = as_html(document)
        write_masked(context.base.nightly / "history.html", self._result.page, context.secrets)

    def _with_tonights_runs(self) -> dict[str, Snapshot]:
        """Return the known runs with tonight's recheck, and the night itself if it was cut off."""
        base, name = self._context.base, self._result.night.run
        paths = [base.runs / f"{name}", base.runs / f"{name}.recheck"]
        unread = [path for path in paths if is_run(path) and path.name not in self._runs]
        snapshots = ordinary_snapshots(unread, base.cache, self._context.progress.warn)
        return self._runs | {run.name: as_nights_see_it(run) for run in snapshots}

    def write_dashboard(self) -> None:
        with dashboard_may_fail(self._context):
            if self._site:
                index = self._site.write(self._context.base.nightly).index
                self._context.progress.note(f"The dashboard is at {index}")
