"""What `bench run` does, apart from its options."""

import shlex
from argparse import Namespace
from pathlib import Path

from benchbase.analysis.summary import summarize
from benchbase.cli.context import open_workspace, request_of
from benchbase.cli.output import base_of, format_of, show
from benchbase.cli.report import show_summaries
from benchbase.core.errors import BenchError
from benchbase.core.interrupts import Interrupted
from benchbase.core.secrets import MASK
from benchbase.dispatch.preview import preview
from benchbase.dispatch.request import Request
from benchbase.dispatch.run import remaining_trials, resume_run, start_run
from benchbase.planning.trials import plan_trials
from benchbase.store.manifest import MANIFEST, load_manifest
from benchbase.store.reader import find_run, latest_run
from benchbase.store.writer import new_run_path, refuse_existing
from benchbase.views.plans import dry_run_page


def execute_run(arguments: Namespace) -> int:
    format_of(arguments)
    runs = base_of(arguments).runs
    resumed = _run_to_resume(arguments, runs)
    request = _resumed_request(arguments, resumed) if resumed else request_of(arguments)
    workspace, selected = open_workspace(arguments, request)
    path = resumed or new_run_path(runs, arguments.run)
    if not resumed:
        refuse_existing(path)
    if arguments.dry_run:
        if resumed:
            trials = remaining_trials(workspace, selected, request, path)[0]
        else:
            trials = plan_trials(selected, workspace.hardware.machine, request.repeat)
        plan = preview(workspace, trials, path)
        arguments.format = "json" if format_of(arguments) == "json" else "table"
        show(arguments, lambda: [dry_run_page(plan)], lambda: plan)
        return 0
    try:
        (resume_run if resumed else start_run)(workspace, selected, request, path)
    except Interrupted:
        if path.exists():
            base = f" --base {shlex.quote(arguments.base)}" if arguments.base else ""
            arguments.progress.note(
                f"Finish the run with: bench run --resume {shlex.quote(path.name)}{base}"
            )
        raise
    return show_run(arguments, path)


def show_run(arguments: Namespace, path: Path) -> int:
    summary = summarize(path)
    show_summaries(arguments, [summary])
    for name, result in summary.benchmarks.items():
        for missed in result.missed[:3]:
            arguments.progress.note(f"error: {name}: {missed}")
    if all(result.status == "skipped" for result in summary.benchmarks.values()):
        arguments.progress.note("error: Nothing ran: every benchmark was skipped.")
    return 0 if summary.succeeded else 1


def _run_to_resume(arguments: Namespace, runs: Path) -> Path | None:
    if arguments.resume is None:
        return None
    if arguments.resume:
        path = find_run(runs, arguments.resume)
    elif not arguments.run:
        path = latest_run(runs)
    elif not (path := new_run_path(runs, arguments.run)).exists():
        return None  # so that one command line both starts a run and finishes it
    if not (path / MANIFEST).exists():
        raise BenchError(f"{path} has no {MANIFEST}, so it cannot be resumed. Start a new run.")
    return path


def _resumed_request(arguments: Namespace, path: Path) -> Request:
    request = request_of(arguments, load_manifest(path / MANIFEST)["request"])
    if masked := [text for text in request.override if MASK in text]:
        raise BenchError(
            f"--override {masked[0]} held a secret, which is never stored. Give the overrides again."
        )
    return request
