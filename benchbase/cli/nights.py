"""What `bench nightly` does, apart from its options."""

import os
import subprocess
import sys
from argparse import Namespace
from dataclasses import asdict, replace
from pathlib import Path

from benchbase.analysis.history import history_of_runs
from benchbase.analysis.snapshots import RECHECK, load_snapshots, readable_snapshots
from benchbase.backends.slurm.schedule import Schedule
from benchbase.backends.slurm.submit import plan_parts
from benchbase.cli.context import open_workspace, request_of
from benchbase.cli.output import base_of, format_of, show
from benchbase.cli.running import carry_out, execute_run, for_the_cluster
from benchbase.core.errors import BenchError, PhaseError, suggest
from benchbase.core.files import replace_file
from benchbase.experiments.nightly import (
    NAME_PREFIX,
    Finding,
    Ledger,
    after_recheck,
    judge,
    raises_alarm,
)
from benchbase.store.base import Base
from benchbase.store.locks import Lock
from benchbase.store.reader import find_run, latest_ordinary_run, list_runs
from benchbase.store.runs import is_in_the_future
from benchbase.views.history import history_html
from benchbase.views.html import Section
from benchbase.views.nightly import nightly_junit, nightly_page, short_summary

_REPEATS, _RECHECK_REPEATS = 3, 5
_NOTIFY_TIMEOUT_S = 120


def tonight(arguments: Namespace) -> int:
    arguments.repeat = arguments.repeat or _REPEATS
    if arguments.in_place:  # this is the scheduled job, which has the allocation already
        arguments.on = "local"
        arguments.slurm_flags = {}
    if arguments.dry_run:
        return execute_run(arguments)
    base = base_of(arguments)
    try:
        format_of(arguments)
        base.create(arguments.progress)
        with Lock(base.locks / "nightly.lock", arguments.progress) as lock:
            if not lock.try_take():
                raise PhaseError(
                    "Another nightly is still running on this base, so this one does not start."
                )
            name, findings = _night(arguments, base)
    except (BenchError, OSError) as error:  # silence would look like a good night
        _notify(arguments, f"ALARM: the nightly could not run: {error}", alarm=True)
        raise
    alarm, options = raises_alarm(findings), _base_option(base)
    document = {
        "run": name,
        "alarm": alarm,
        "benchmarks": {n: asdict(f) for n, f in findings.items()},
    }
    show(arguments, lambda: [nightly_page(name, findings, options)], lambda: document)
    notified = _notify(arguments, short_summary(name, findings, options), alarm)
    return int(alarm or not notified)


def _base_option(base: Base) -> list[str]:
    """An alarm is read in another shell than cron's, which may not have its variables."""
    return [] if base.root == Base.at(None, None).root else ["--base", str(base.root)]


def _night(arguments: Namespace, base: Base) -> tuple[str, dict[str, Finding]]:
    ledger, request = Ledger(base.nightly / "ledger.json"), request_of(arguments)
    earlier = readable_snapshots(list_runs(base.runs), base.cache, arguments.progress.warn)
    for warning in (w for run in earlier if is_in_the_future(run.started) for w in run.warnings):
        arguments.progress.warn(warning)
    path = carry_out(arguments, request, NAME_PREFIX + "{time}", make_unique=True)
    [run] = load_snapshots([path], base.cache)
    findings = judge(run, earlier, ledger, arguments.min_effect)
    if suspects := [name for name, finding in findings.items() if finding.suspect]:
        ledger.record_alarm(run.name, suspects)  # should we be killed, tonight is no baseline
        arguments.progress.note(f"Running again before raising an alarm: {', '.join(suspects)}")
        only_failures = all(findings[name].verdict == "failed" for name in suspects)
        repeat = request.repeat if only_failures else max(request.repeat, _RECHECK_REPEATS)
        again = carry_out(
            arguments, replace(request, only=suspects, repeat=repeat), run.name + RECHECK
        )
        [recheck] = load_snapshots([again], base.cache)
        findings = after_recheck(findings, judge(recheck, earlier, ledger, arguments.min_effect))
    series = history_of_runs([*earlier, run], arguments.min_effect)
    top = Section("", [nightly_page(run.name, findings, _base_option(base), ledger.accepted)])
    replace_file(base.nightly / "history.html", history_html(series, [top]))
    replace_file(base.nightly / "junit.xml", nightly_junit(run.name, findings))
    arguments.progress.note(
        f"Wrote {base.nightly / 'history.html'} and {base.nightly / 'junit.xml'}"
    )
    return run.name, findings


def _notify(arguments: Namespace, summary: str, alarm: bool) -> bool:
    if not arguments.notify:
        return True
    text = arguments.secrets.hide(summary)
    env = {**os.environ, "BENCHBASE_SUMMARY": text, "BENCHBASE_STATUS": "alarm" if alarm else "ok"}
    try:
        subprocess.run(
            arguments.notify,
            shell=True,
            input=f"{text}\n",
            text=True,
            env=env,
            stdout=sys.stderr,
            check=True,
            timeout=_NOTIFY_TIMEOUT_S,
        )
    except subprocess.SubprocessError as error:
        arguments.progress.note(f"error: The notification failed. {error}")
        return False
    return True


def accept(arguments: Namespace) -> int:
    if not arguments.note:
        raise BenchError("Say why the change is accepted, with --note.")
    base = base_of(arguments)
    path = (
        find_run(base.runs, arguments.accept)
        if arguments.accept
        else latest_ordinary_run(base.runs)
    )
    [run] = load_snapshots([Path(str(path).removesuffix(RECHECK))], base.cache)
    if run.is_reproduction or not run.benchmarks:
        raise BenchError(f"{run.name} is an experiment. Accept a night, or an ordinary run.")
    good = [name for name, m in run.benchmarks.items() if m.status in ("ok", "skipped")]
    for name in arguments.select or good[:1] or run.benchmarks:
        if name not in good:
            raise BenchError(
                f"{run.name} has no good result of '{name}' to accept.{suggest(name, good)}"
            )
    if arguments.dry_run:
        print(f"Would make {run.name} the baseline of {', '.join(arguments.select or good)}.")
        return 0
    base.create(arguments.progress)
    with Lock(base.locks / "nightly.lock", arguments.progress) as lock:
        lock.take("the nightly's records")
        Ledger(base.nightly / "ledger.json").accept(run, arguments.select or good, arguments.note)
    print(f"{run.name} is the new baseline of {', '.join(arguments.select or good)}.")
    return 0


def schedule(arguments: Namespace) -> int:
    if arguments.on != "slurm":
        raise BenchError(
            "--at needs --on slurm. On one machine, put `bench nightly` in your crontab."
        )
    base = base_of(arguments)
    request = for_the_cluster(arguments, request_of(arguments))
    workspace, selected = open_workspace(arguments, request)
    parts = plan_parts(workspace, selected, request, estimate=False)[0]
    words, skip = [], False
    for word in arguments.words:
        if not skip and word.partition("=")[0] not in ("--at", "--dry-run"):
            words.append(word)
        skip = word == "--at"
    if arguments.secrets.hide(words) != words:
        raise BenchError(
            "The options hold a secret, which would be saved in the script. Export it, and name the variable."
        )
    words += [f"--base={base.root}", f"--config={request.config}"]
    # One allocation runs in place. Otherwise a small job submits the parts and waits for them.
    if len(parts) == 1 and not request.each_node:
        options = parts[0].options
        words.append("--in-place")
    else:
        options = [
            o for o in parts[0].options if o.startswith(("--account=", "--partition=", "--qos="))
        ]
    plan = Schedule(base.nightly)
    options, script = plan.script(
        arguments.at, options, [sys.executable, "-m", "benchbase", *words], Path.cwd()
    )
    if arguments.dry_run:
        print(script, end="")
        return 0
    if request.setup == "login" and _prepare_now(arguments, request.arch):
        return 1
    base.nightly.mkdir(parents=True, exist_ok=True)
    job = plan.start(options, script)
    print(
        f"Scheduled every day at {arguments.at} (Slurm job {job}). Stop it with: bench cancel nightly"
    )
    return 0


def _prepare_now(arguments: Namespace, arch: str | None) -> int:
    from benchbase.cli import prepare

    return prepare.execute(Namespace(**{**vars(arguments), "arch": arch, "force": False}))
