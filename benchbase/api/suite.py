"""A suite without running it: list, install and prepare."""

from typing import Any

from benchbase.core.errors import BenchError
from benchbase.engine.opening import open_workspace, read_suite, request_of
from benchbase.engine.setup import set_up_all
from benchbase.engine.workspace import Candidate
from benchbase.store.base import Context
from benchbase.store.request import RunOptions
from benchbase.suite.load import check_folders


def entries(
    context: Context, options: RunOptions
) -> tuple[dict[str, dict[str, Any]], tuple[str, ...]]:
    """Return the selected entries, resolved, and the names of the disabled ones."""
    from benchbase.metrics.values import rule_direction
    from benchbase.store.manifest import IDENTITY

    workspace, selected = read_suite(context, request_of(context, options))
    try:
        check_folders(workspace.suite, selected)
    except BenchError as error:
        context.progress.warn(str(error))
    dumped: dict[str, dict[str, Any]] = {
        benchmark.name: benchmark.model_dump(mode="json")
        | benchmark.additions.as_stored()
        | {"argv": workspace.arguments(benchmark)}
        for benchmark in selected
    }
    for entry in dumped.values():
        for name, rule in entry["metrics"].items():
            rule["better"] = rule_direction(name, rule, rule["units"])
    hidden = {name: context.secrets.hide(entry, IDENTITY) for name, entry in dumped.items()}
    return hidden, workspace.suite.disabled


def pending(context: Context, options: RunOptions, *, prepare: bool, update: bool) -> list[str]:
    """Return the steps that `set_up` would take."""
    from benchbase.engine.preview import pending_setup

    return pending_setup(*open_workspace(context, request_of(context, options), update), prepare)


def set_up(
    context: Context, options: RunOptions, *, prepare: bool, update: bool, force: bool
) -> bool:
    """Install, prepare if asked, and tell whether all succeeded. `force` redoes the last step."""
    workspace, selected = open_workspace(context, request_of(context, options), update)
    context.base.create(context.progress)
    if force and workspace.current_env and not prepare:
        context.progress.note("--force never deletes the current environment.")
    candidates = [Candidate(workspace, benchmark) for benchmark in selected]
    redo_install = force and not prepare
    redo_prepare = force and prepare
    return not set_up_all(candidates, prepare, redo_install, redo_prepare)
