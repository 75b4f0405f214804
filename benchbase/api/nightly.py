"""The nightly: run, judge, look again, record and notify; accept a change; keep a schedule."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence

from benchbase.analysis.history import history_of_runs
from benchbase.analysis.snapshots import load_snapshot, ordinary_snapshots
from benchbase.api.run import carry_out
from benchbase.backends.choice import open_candidates
from benchbase.backends.slurm.schedule import Schedule
from benchbase.core.errors import BenchError, PhaseError
from benchbase.core.files import replace_file
from benchbase.core.records import replace
from benchbase.core.selection import Names
from benchbase.core.verdicts import Status
from benchbase.engine.opening import Asked, request_of
from benchbase.engine.setup import set_up_all
from benchbase.experiments.nightly import Night, Unjudged, after_recheck, judge
from benchbase.store.base import Context
from benchbase.store.ledger import Acceptance, open_ledger
from benchbase.store.locks import Lock
from benchbase.store.reader import find_run, latest_ordinary_run, list_runs, open_run
from benchbase.store.request import Kind, Request
from benchbase.store.runs import is_in_the_future
from benchbase.store.writer import new_run_path
from benchbase.views.history import history_html
from benchbase.views.html import Section
from benchbase.views.nightly import nightly_junit, nightly_page, short_summary

_RECHECK_REPEATS = 5
_NOTIFY_TIMEOUT_S = 120


def tonight(
    context: Context,
    asked: Asked,
    min_effect: float,
    notify: str | None,
    check: Callable[[], object],
) -> tuple[Night, bool]:
    """Also returns whether it could notify. `check` is the caller's own, whose failure is told too."""
    base = context.base
    try:
        check()
        base.create(context.progress)
        with Lock(base.locks / "nightly.lock", context.progress) as lock:
            if not lock.try_take():
                raise PhaseError(
                    "Another nightly is still running on this base, so this one does not start."
                )
            night = _night(context, replace(request_of(asked), kind=Kind.NIGHT), min_effect)
    except Exception as error:  # silence would look like a good night
        _notify(context, notify, f"ALARM: the nightly could not run: {error}", alarm=True)
        raise
    return night, _notify(context, notify, short_summary(night, base.option), night.alarm)


def _night(context: Context, request: Request, min_effect: float) -> Night:
    base, progress, ledger = context.base, context.progress, open_ledger(context.base)
    earlier = ordinary_snapshots(list_runs(base.runs, progress.warn), base.cache, progress.warn)
    for warning in (w for run in earlier if is_in_the_future(run.started) for w in run.warnings):
        progress.warn(warning)
    while (path := new_run_path(base.runs, "nightly.{time}")).exists():
        time.sleep(0.2)
    run = load_snapshot(carry_out(context, request, path), base.cache)
    findings = judge(run, earlier, ledger, min_effect)
    if suspects := [name for name, finding in findings.items() if finding.suspect]:
        ledger.alarms[run.name] = suspects  # should we be killed, tonight is no baseline
        ledger.save(base)
        progress.note(f"Running again before raising an alarm: {', '.join(suspects)}")
        again = replace(request, only=suspects, kind=Kind.RECHECK, rechecks=run.name)
        if any(findings[name].verdict is not Unjudged.FAILED for name in suspects):
            again = replace(again, repeat=max(request.repeat, _RECHECK_REPEATS))
        path = carry_out(context, again, base.runs / f"{run.name}.recheck")
        second = judge(load_snapshot(path, base.cache), earlier, ledger, min_effect)
        findings = after_recheck(findings, second)
    night, series = Night(run.name, findings), history_of_runs([*earlier, run], min_effect)
    top = Section("", [nightly_page(night, base.option, ledger.accepted)])
    replace_file(page := base.nightly / "history.html", history_html(series, [top]))
    replace_file(junit := base.nightly / "junit.xml", nightly_junit(night))
    progress.note(f"Wrote {page} and {junit}")
    return night


def _notify(context: Context, command: str | None, summary: str, alarm: bool) -> bool:
    if not command:
        return True
    text = context.secrets.hide(summary)
    env = {**os.environ, "BENCHBASE_SUMMARY": text, "BENCHBASE_STATUS": "alarm" if alarm else "ok"}
    try:
        subprocess.run(
            command,
            shell=True,
            input=f"{text}\n",
            text=True,
            env=env,
            stdout=sys.stderr,
            check=True,
            timeout=_NOTIFY_TIMEOUT_S,
        )
    except subprocess.SubprocessError as error:
        context.progress.note(f"error: The notification failed. {error}")
        return False
    return True


def accept(
    context: Context, given: str, select: Sequence[str], note: str | None, dry_run: bool
) -> str:
    """Make a run, or else the latest, the baseline. Returns what was done."""
    if not note:
        raise BenchError("Say why the change is accepted, with --note.")
    base, progress = context.base, context.progress
    path = find_run(base.runs, given) if given else latest_ordinary_run(base.runs, progress.warn)
    run = load_snapshot(path.with_name(open_run(path).request.rechecks or path.name), base.cache)
    if run.damage or run.request.kind is Kind.EXPERIMENT:
        raise BenchError(
            run.damage or f"{run.name} is an experiment. Accept a night, or an ordinary run."
        )
    good = {n: () for n, m in run.benchmarks.items() if m.status in (Status.OK, Status.SKIPPED)}
    if not (names := Names(good, f"good result of {run.name}").chosen(select)):
        raise BenchError(f"{run.name} has no good result to accept.")
    if dry_run:
        return f"Would make {run.name} the baseline of {', '.join(names)}."
    base.create(progress)
    with Lock(base.locks / "nightly.lock", progress) as lock:
        lock.take("the nightly's records")
        ledger, note = open_ledger(base), context.secrets.hide(note)
        ledger.accepted.append(
            Acceptance(run.name, run.started, run.hardware, names, note, time.time())
        )
        ledger.alarms[run.name] = [n for n in ledger.alarms.get(run.name, []) if n not in names]
        ledger.save(base)
    return f"{run.name} is the new baseline of {', '.join(names)}."


def schedule(context: Context, asked: Asked, at: str, words: Sequence[str], dry_run: bool) -> str:
    """Have Slurm run `bench` with these words each day. Returns what was done, or the script."""
    if asked.get("on") != "slurm":
        raise BenchError(
            "--at needs --on slurm. On one machine, put `bench nightly` in your crontab."
        )
    candidates, request = open_candidates(context, request_of(asked))
    if context.secrets.hide(words) != words:
        raise BenchError(
            "The options hold a secret, which would be saved in the script. Export it, and name the variable."
        )
    plan, places = (
        Schedule(context.base.nightly),
        [f"--base={context.base.root}", f"--config={request.config}"],
    )
    options, script = plan.script(at, candidates, request, [*words, *places])
    if dry_run:
        return script.rstrip()
    context.base.create(context.progress)
    if request.setup == "login" and set_up_all(candidates):
        raise PhaseError("Nothing was scheduled, since the suite cannot be set up.")
    job = plan.start(options, script)
    return f"Scheduled every day at {at} (Slurm job {job}). Stop it with: bench cancel nightly"
