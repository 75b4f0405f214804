"""Starting, resuming and previewing a run, on any backend."""

import re
import shlex
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from benchbase.analysis.results import Summary
from benchbase.analysis.run_gate import gate_of_run
from benchbase.analysis.summary import summarize
from benchbase.api.nodes import judge_nodes
from benchbase.backends.choice import backend_of, open_candidates
from benchbase.core.errors import BenchError
from benchbase.core.hostlists import expand
from benchbase.core.interrupts import Interrupted
from benchbase.core.records import replace
from benchbase.core.secrets import MASK
from benchbase.engine.opening import Asked, request_of
from benchbase.store.base import Context
from benchbase.store.manifest import MANIFEST, load_manifest
from benchbase.store.reader import find_run, latest_ordinary_run, list_runs, open_run
from benchbase.store.request import Kind, Request
from benchbase.store.writer import new_run_path, unused_run_path


def run(
    context: Context,
    asked: Asked,
    name: str | None,
    resume: str | None,
    detach: bool = False,
    fail_on_skip: bool = False,
) -> Summary:
    """`resume` names a run to finish; if it is empty, the one of `name` or else the latest."""
    summary = summarize(carry_out(context, *_subject(context, asked, name, resume), detach))
    for warning in summary.warnings:
        context.progress.warn(warning)
    gate = gate_of_run(summary, fail_on_skip=True) if fail_on_skip else summary.gate
    if summary.stored.request.retests and summary.nodes and gate.passed:
        # Its peers are in the run that it tested again.
        retested = expand(summary.stored.request.nodes or "")
        reasons = judge_nodes(context, [str(summary.stored.path)]).gate.reasons
        gate = gate.stopped_by([reason for reason in reasons if reason.node in retested])
    return replace(summary, gate=gate)


def dry_run(context: Context, asked: Asked, name: str | None, resume: str | None) -> dict[str, Any]:
    request, path = _subject(context, asked, name, resume)
    return backend_of(request).preview(*open_candidates(context, request), path)


def _subject(
    context: Context, asked: Asked, name: str | None, resume: str | None
) -> tuple[Request, Path]:
    if not (path := run_to_resume(context, name, resume)):
        return replace(request_of(context, asked), kind=Kind.RUN), unused_run_path(
            context.base.runs, name
        )
    if (earlier := open_run(path)).request.kind is Kind.IMPORT:
        raise BenchError(f"{path.name} was imported, so there is nothing to resume.")
    if earlier.is_experiment:
        raise BenchError(
            f"{path.name} is not an ordinary run. Go on with the command that began it."
        )
    return resumed_request(context, asked, path), path


def carry_out(context: Context, request: Request, path: Path, detach: bool = False) -> Path:
    try:
        backend_of(request).run(*open_candidates(context, request), path, detach)
    except Interrupted:
        if path.exists():
            command = shlex.join(["bench", "run", "--resume", path.name, *context.base.option])
            context.progress.note(f"Finish the run with: {command}")
        raise
    return path


def run_to_resume(context: Context, name: str | None, resume: str | None) -> Path | None:
    runs = context.base.runs
    if resume is None:
        return None
    if resume:
        path = find_run(runs, resume)
    elif not name:
        path = latest_ordinary_run(runs, context.progress.warn)
    elif "{" in name:
        pattern = re.sub(r"\{.*?\}", "*", name)
        if not (matching := [run for run in list_runs(runs) if fnmatchcase(run.name, pattern)]):
            return None
        path = matching[-1]
    elif not (path := new_run_path(runs, name)).exists():
        return None  # so that one command line both starts a run and finishes it
    if not (path / MANIFEST).exists():
        raise BenchError(f"{path} has no {MANIFEST}, so it cannot be resumed. Start a new run.")
    return path


def resumed_request(context: Context, asked: Asked, path: Path) -> Request:
    request = request_of(context, asked, earlier := load_manifest(path / MANIFEST).request)
    if request.on != earlier.on:
        raise BenchError(f"{path.name} must be resumed where it began. Leave out --on.")
    if masked := [text for text in request.override if MASK in text]:
        raise BenchError(
            f"--override {masked[0]} held a secret, which is never stored. Give the overrides again."
        )
    return request
