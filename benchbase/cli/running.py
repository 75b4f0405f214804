"""What `bench run` does, apart from its options."""

import re
import shlex
import time
from argparse import Namespace
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from benchbase.analysis.summary import summarize
from benchbase.cli.context import open_workspace, request_of
from benchbase.cli.output import base_of, format_of, show
from benchbase.cli.polling import poll_once
from benchbase.cli.report import show_summaries
from benchbase.core.errors import BenchError
from benchbase.core.interrupts import Interrupted
from benchbase.core.secrets import MASK
from benchbase.engine.run import remaining_trials, resume_run, start_run
from benchbase.engine.workspace import Workspace
from benchbase.planning.trials import plan_trials
from benchbase.store.manifest import MANIFEST, load_manifest
from benchbase.store.reader import find_run, latest_ordinary_run, list_runs, open_run
from benchbase.store.request import Request
from benchbase.store.writer import new_run_path, refuse_existing
from benchbase.suite.model import Benchmark
from benchbase.views.page import Page


def execute_run(arguments: Namespace) -> int:
    format_of(arguments)
    resumed = run_to_resume(arguments, base_of(arguments).runs)
    request = resumed_request(arguments, resumed) if resumed else request_of(arguments)
    if arguments.dry_run:
        return _dry_run(arguments, for_the_cluster(arguments, request), resumed)
    path = carry_out(arguments, request, arguments.run, resumed)
    if not arguments.detach:
        return show_run(arguments, path)
    arguments.format = "json" if format_of(arguments) == "json" else "table"
    remarks = [
        f"{path.name} is on Slurm. Follow it with `bench status`, and read it with `bench report`."
    ]
    show(
        arguments,
        lambda: [Page([], [], remarks)],
        lambda: {"run": path.name, "path": str(path), "complete": False},
    )
    return 0


def for_the_cluster(arguments: Namespace, request: Request) -> Request:
    """Checks the Slurm options, and picks the variant for nodes that the login node is not like."""
    if request.on != "slurm":
        if request.slurm or request.array or request.each_node or arguments.detach:
            raise BenchError("Those options are for Slurm. Add --on slurm.")
        return request
    from benchbase.backends.slurm.submit import asks_for_gpus, plan_parts

    workspace, selected = open_workspace(arguments, request)
    wants_gpus = asks_for_gpus(plan_parts(workspace, selected, request, estimate=False)[0])
    if request.variant or not wants_gpus or workspace.hardware.machine.arch != "cpu":
        return request
    arguments.progress.warn(
        "This machine has no GPU to tell by, so {{arch}} is cuda. For AMD, pass --variant rocm."
    )
    return replace(request, arch="cuda")


def carry_out(
    arguments: Namespace,
    request: Request,
    name: str | None,
    resumed: Path | None = None,
    make_unique: bool = False,
) -> Path:
    """Start or resume a run, here or on Slurm. Returns its directory."""
    request = for_the_cluster(arguments, request)
    workspace, selected = open_workspace(arguments, request)
    path = resumed or new_run_path(workspace.base.runs, name)
    while make_unique and path.exists():
        time.sleep(0.2)
        path = new_run_path(workspace.base.runs, name)
    if not resumed:
        refuse_existing(path)
    try:
        if request.on == "slurm":
            _on_slurm(arguments, workspace, selected, request, path)
        else:
            (resume_run if resumed else start_run)(workspace, selected, request, path)
    except Interrupted:
        if path.exists():
            base = f" --base {shlex.quote(arguments.base)}" if arguments.base else ""
            arguments.progress.note(
                f"Finish the run with: bench run --resume {shlex.quote(path.name)}{base}"
            )
        raise
    return path


def _on_slurm(
    arguments: Namespace,
    workspace: Workspace,
    selected: list[Benchmark],
    request: Request,
    path: Path,
) -> None:
    from benchbase.backends.slurm import submit, watch

    poll_once(arguments, path)
    try:
        (submit.resubmit_run if path.exists() else submit.submit_run)(
            workspace, selected, request, path
        )
        if not arguments.detach:
            watch.wait(path, arguments.progress, arguments.secrets, arguments.max_wait)
    except Interrupted:
        if path.exists():
            watch.cancel(path, arguments.progress, arguments.secrets)
        raise


def _dry_run(arguments: Namespace, request: Request, resumed: Path | None) -> int:
    from benchbase.engine.preview import preview
    from benchbase.views.plans import dry_run_page

    workspace, selected = open_workspace(arguments, request)
    path = resumed or new_run_path(workspace.base.runs, arguments.run)
    if request.on == "slurm":
        from benchbase.backends.slurm.submit import plan_parts, submissions

        calls = submissions(path, plan_parts(workspace, selected, request)[0])
        plan = {"scripts": arguments.secrets.hide([script for _, _, script in calls])}
        page = Page([], [], "\n".join(plan["scripts"]).splitlines())
    else:
        if resumed:
            trials = remaining_trials(workspace, selected, request, path)[0]
        else:
            trials = plan_trials(selected, workspace.hardware.machine, request.repeat)
        plan = preview(workspace, trials, path)
        page = dry_run_page(plan)
    arguments.format = "json" if format_of(arguments) == "json" else "table"
    show(arguments, lambda: [page], lambda: plan)
    return 0


def show_run(arguments: Namespace, path: Path) -> int:
    summary = summarize(path)
    show_summaries(arguments, [summary])
    for name, result in summary.benchmarks.items():
        for missed in result.missed[:3]:
            arguments.progress.note(f"error: {name}: {missed}")
    skipped = {n: result for n, result in summary.benchmarks.items() if result.status == "skipped"}
    if len(skipped) == len(summary.benchmarks):
        arguments.progress.note("error: Nothing ran: every benchmark was skipped.")
    elif skipped and arguments.fail_on_skip:
        arguments.progress.note(f"error: Skipped: {', '.join(skipped)}")
        return 1
    elif unchecked := [n for n, result in skipped.items() if result.stored.entry.get("expect")]:
        arguments.progress.warn(
            f"What is expected of {', '.join(unchecked)} was not checked. "
            "--fail-on-skip makes that a failure."
        )
    return 0 if summary.succeeded else 1


def run_to_resume(arguments: Namespace, runs: Path) -> Path | None:
    if arguments.resume is None:
        return None
    if arguments.resume:
        path = find_run(runs, arguments.resume)
    elif not arguments.run:
        path = latest_ordinary_run(runs)
    elif "{" in arguments.run:
        pattern = re.sub(r"\{.*?\}", "*", arguments.run)
        if not (matching := [run for run in list_runs(runs) if fnmatchcase(run.name, pattern)]):
            return None
        path = matching[-1]
    elif not (path := new_run_path(runs, arguments.run)).exists():
        return None  # so that one command line both starts a run and finishes it
    if not (path / MANIFEST).exists():
        raise BenchError(f"{path} has no {MANIFEST}, so it cannot be resumed. Start a new run.")
    return path


def resumed_request(arguments: Namespace, path: Path) -> Request:
    manifest = load_manifest(path / MANIFEST)
    request = request_of(arguments, manifest["request"])
    if arguments.words[0] == "run" and open_run(path).is_experiment:
        raise BenchError(
            f"{path.name} is not an ordinary run. Go on with the command that began it."
        )
    if request.on != manifest["request"].get("on", "local"):
        raise BenchError(f"{path.name} must be resumed where it began. Leave out --on.")
    if masked := [text for text in request.override if MASK in text]:
        raise BenchError(
            f"--override {masked[0]} held a secret, which is never stored. Give the overrides again."
        )
    return request
