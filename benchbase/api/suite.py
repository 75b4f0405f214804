"""A suite without running it: list, install and prepare."""

from typing import Any

from benchbase.core.errors import BenchError
from benchbase.engine.opening import Asked, open_workspace, read_suite, request_of
from benchbase.engine.setup import set_up_all
from benchbase.engine.workspace import Candidate
from benchbase.store.base import Context
from benchbase.suite.load import check_folders


def entries(context: Context, asked: Asked) -> tuple[dict[str, dict[str, Any]], tuple[str, ...]]:
    """The selected entries, resolved; and the names of the disabled ones."""
    from benchbase.metrics.values import rule_direction
    from benchbase.store.manifest import IDENTITY

    workspace, selected = read_suite(context, request_of(context, asked))
    try:
        check_folders(workspace.suite, selected)
    except BenchError as error:
        context.progress.warn(str(error))
    dumped: dict[str, dict[str, Any]] = {
        b.name: b.model_dump(mode="json")
        | b.additions.as_stored()
        | {"argv": workspace.arguments(b)}
        for b in selected
    }
    for name, rule in (item for entry in dumped.values() for item in entry["metrics"].items()):
        rule["better"] = rule_direction(name, rule, rule["units"])
    hidden = {name: context.secrets.hide(entry, IDENTITY) for name, entry in dumped.items()}
    return hidden, workspace.suite.disabled


def pending(context: Context, asked: Asked, prepare: bool, update: bool) -> list[str]:
    """What `set_up` would do."""
    from benchbase.engine.preview import pending_setup

    return pending_setup(*open_workspace(context, request_of(context, asked), update), prepare)


def set_up(context: Context, asked: Asked, prepare: bool, update: bool, force: bool) -> bool:
    """Install, and perhaps prepare; `force` does the last of those again. Returns whether all did."""
    workspace, selected = open_workspace(context, request_of(context, asked), update)
    context.base.create(context.progress)
    if force and workspace.current_env and not prepare:
        context.progress.note("--force never deletes the current environment.")
    candidates = [Candidate(workspace, benchmark) for benchmark in selected]
    if not (failures := set_up_all(candidates, prepare, force and not prepare, force and prepare)):
        context.progress.note("Everything is up to date.")
    return not failures
