"""Starting, resuming and previewing a run, on any backend."""

import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from benchbase.analysis.results import Summary
from benchbase.analysis.run_gate import gate_of_run
from benchbase.analysis.summary import summarize
from benchbase.api.nodes import judge_nodes
from benchbase.backends.choice import backend_of, open_candidates
from benchbase.backends.starting import start_run
from benchbase.core.errors import BenchError
from benchbase.core.hostlists import expand
from benchbase.core.records import replace
from benchbase.core.secrets import MASK
from benchbase.engine.opening import request_of
from benchbase.store.base import Context
from benchbase.store.manifest import MANIFEST, load_manifest
from benchbase.store.reader import find_run, latest_ordinary_run, list_runs, open_run
from benchbase.store.request import Kind, Request, RunOptions
from benchbase.store.writer import new_run_path, unused_run_path


def run(
    context: Context,
    options: RunOptions,
    *,
    name: str | None,
    resume: str | None,
    retest: Request | None = None,
    detach: bool = False,
    fail_on_skip: bool = False,
) -> Summary:
    """Start or finish a run, and summarize it.

    `resume` is as for `run_to_resume`, and `retest` is what `nodes.retest_request` returned.
    """
    request, path = _request_and_path(context, options, name, resume, retest)
    start_run(context, request, path, detach=detach)
    summary = summarize(path)
    for warning in summary.warnings:
        context.progress.warn(warning)
    gate = gate_of_run(summary, fail_on_skip=True) if fail_on_skip else summary.gate
    if summary.stored.request.retests and summary.nodes and gate.passed:
        # Its peers are in the run that it tested again.
        retested = expand(summary.stored.request.nodes or "")
        reasons = judge_nodes(context, [str(summary.stored.path)]).gate.reasons
        gate = gate.stopped_by([reason for reason in reasons if reason.node in retested])
    return replace(summary, gate=gate)


def dry_run(
    context: Context,
    options: RunOptions,
    *,
    name: str | None = None,
    resume: str | None = None,
    retest: Request | None = None,
) -> dict[str, Any]:
    """Return the plan of what `run` would do."""
    request, path = _request_and_path(context, options, name, resume, retest)
    return backend_of(request).preview(*open_candidates(context, request), path)


def _request_and_path(
    context: Context,
    options: RunOptions,
    name: str | None,
    resume: str | None,
    retest: Request | None,
) -> tuple[Request, Path]:
    path = run_to_resume(context, name, resume)
    if path is None:
        request = replace(request_of(context, options, retest), kind=Kind.RUN)
        return request, unused_run_path(context.base.runs, name)
    earlier = open_run(path)
    if earlier.request.kind is Kind.IMPORT:
        raise BenchError(f"{path.name} was imported, so there is nothing to resume.")
    if earlier.is_experiment:
        raise BenchError(
            f"{path.name} is not an ordinary run. Go on with the command that began it."
        )
    return resumed_request(context, options, path, retest), path


def run_to_resume(context: Context, name: str | None, resume: str | None) -> Path | None:
    """Return the run to finish, or None if a new one is to start.

    `resume` is None without --resume. If it is empty, it means the run of `name`, or the latest.
    """
    runs = context.base.runs
    if resume is None:
        return None
    path: Path | None
    if resume:
        path = find_run(runs, resume)
    elif name:
        path = _existing_run(runs, name)  # so that one command line starts a run and finishes it
    else:
        path = latest_ordinary_run(runs, context.progress.warn)
    if path and not (path / MANIFEST).exists():
        raise BenchError(f"{path} has no {MANIFEST}, so it cannot be resumed. Start a new run.")
    return path


def _existing_run(runs: Path, name: str) -> Path | None:
    """Return the run of this name, or the latest that fits a name with fields such as {time}."""
    if "{" in name:
        pattern = re.sub(r"\{.*?\}", "*", name)
        matching = [path for path in list_runs(runs) if fnmatchcase(path.name, pattern)]
        return matching[-1] if matching else None
    path = new_run_path(runs, name)
    return path if path.exists() else None


def resumed_request(
    context: Context, options: RunOptions, path: Path, retest: Request | None = None
) -> Request:
    """Return the request of a stored run, with the given options in place."""
    stored = load_manifest(path / MANIFEST).request
    request = request_of(context, options, retest or stored)
    if request.on != stored.on:
        raise BenchError(f"{path.name} must be resumed where it began. Leave out --on.")
    if masked := [text for text in request.override if MASK in text]:
        raise BenchError(
            f"--override {masked[0]} held a secret, which is never stored. Give the overrides again."
        )
    return request
