"""Applying tuned settings: the suite's defaults, then what is stored, then the command line."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from benchbase.core.files import digest
from benchbase.engine.workspace import Candidate, Workspace
from benchbase.store.request import Kind, Request
from benchbase.store.tuned import AUTO_BATCH, LAYERS, PARAMETERS, Tuned, TunedStore
from benchbase.suite.model import Benchmark
from benchbase.suite.sweep import Value, variable_of
from benchbase.suite.words import AUTO_BATCH_CALL, render_argv, with_arguments

_NOT_CODE = (".html", ".md", ".log", ".out", ".png")
_SUITE_KEY = rb"\b(definition|samba-sweep-parameters) *:"
_OUR_FILES = {".yaml": _SUITE_KEY, ".yml": _SUITE_KEY, ".json": rb'\A{\s*"format": \d+,'}


def with_parameters(benchmark: Benchmark, parameters: Mapping[str, Value]) -> Benchmark:
    """Return the benchmark with these values for its arguments and variables."""
    env = dict(benchmark.env)
    for name, value in parameters.items():
        if variable := variable_of(name):
            env[variable] = str(value).lower() if isinstance(value, bool) else value
    arguments: Any = {name: value for name, value in parameters.items() if not variable_of(name)}
    changed = with_arguments(benchmark, arguments)
    return changed.model_copy(update={"env": env}) if env else changed


def code_key(workspace: Workspace, benchmark: Benchmark) -> str:
    """Return a digest of the code for which tuned settings hold."""
    code = workspace.code(benchmark)
    digests = code.source_digests() if code else {}
    folder = benchmark.definition or Path()
    files = [
        (name, content)
        for name, content in digests.items()
        if name != workspace.suite.path.name and _is_code(folder / name)
    ]
    return digest(sorted(files))


def _is_code(path: Path) -> bool:
    """Tell whether a file is code, which a suite, a report or an exported store is not."""
    if (mark := _OUR_FILES.get(path.suffix)) and path.is_file():
        with path.open("rb") as file:
            return not re.search(mark, file.read(2**16))
    return path.suffix not in _NOT_CODE


def context_of(
    workspace: Workspace, benchmark: Benchmark, tuned: Collection[str]
) -> dict[str, Any]:
    """Return the settings that are not `tuned`. Tuned values hold only while these stay."""
    rest = with_parameters(benchmark, dict.fromkeys(tuned))
    argv = rest.argv if isinstance(rest.argv, dict) else {"argv": render_argv(rest.argv)}
    context = {**argv, **rest.env, "command": list(rest.command), "main": rest.main}
    hidden: dict[str, Any] = workspace.secrets.hide(
        {name: value for name, value in context.items() if value not in (None, False, [])}
    )
    return hidden


def stored_for(
    workspace: Workspace, benchmark: Benchmark, scope: str, overridden: Collection[str] = ()
) -> tuple[Tuned | None, str | None]:
    """Return the stored settings that apply, or else why those that are stored do not."""
    hardware = workspace.hardware.machine.describe()
    code = code_key(workspace, benchmark)
    entries = [
        entry
        for entry in TunedStore(workspace).entries()
        if entry.benchmark == benchmark.name and entry.scope == scope
    ]
    if not entries:
        return None, None
    on_this_hardware = [entry for entry in entries if entry.hardware == hardware]
    if not on_this_hardware:
        return None, f"they were found on other hardware ({entries[-1].hardware})"
    for_this_code = [entry for entry in on_this_hardware if entry.code == code]
    if not for_this_code:
        return None, "its code has changed since"
    entry = for_this_code[0]
    context = context_of(workspace, benchmark, entry.settings if scope == PARAMETERS else ())
    changed = [
        key
        for key in {**entry.context, **context}
        if entry.context.get(key) != context.get(key) and key not in overridden
    ]
    if changed:
        return None, f"its {', '.join(changed)} changed since"
    return entry, None


def with_auto_batch(benchmark: Benchmark, size: int | str) -> Benchmark:
    argv = json.loads(re.sub(AUTO_BATCH_CALL, str(int(size)), json.dumps(benchmark.argv)))
    return benchmark.model_copy(update={"argv": argv})


def as_tuned(candidates: Sequence[Candidate], request: Request) -> list[Candidate]:
    """Apply the stored settings. Call this on the machine that runs the candidates.

    An experiment gets none, since it measures exactly what it chose.
    """
    if request.kind is Kind.EXPERIMENT:
        return list(candidates)
    return [
        Candidate(workspace, _with_stored(workspace, benchmark, request.tuned))
        for workspace, benchmark in candidates
    ]


def _with_stored(workspace: Workspace, benchmark: Benchmark, tuned: bool) -> Benchmark:
    """Apply the batch size that auto_batch asks for, and if `tuned` all that was tuned."""
    overridden = workspace.suite.overridden.get(benchmark.name, [])
    applied = apply_layers(workspace, benchmark, LAYERS if tuned else (), overridden)
    if tuned and applied is benchmark:
        workspace.progress.note(
            f"{benchmark.name}: no tuned settings apply. `bench tune` finds some."
        )
    if not re.search(AUTO_BATCH_CALL, " ".join(render_argv(applied.argv))):
        return applied
    entry, stale = stored_for(workspace, benchmark, AUTO_BATCH, overridden)
    if stale:
        workspace.progress.warn(
            f"{benchmark.name}: its stored batch size is stale, and not applied: {stale}."
        )
    if entry is None:
        return applied
    sized = with_auto_batch(applied, entry.settings["size"])
    return with_layer(sized, AUTO_BATCH, entry.settings, entry.run)


def with_layer(benchmark: Benchmark, scope: str, settings: dict[str, Any], run: str) -> Benchmark:
    """Apply one scope's settings, and note them under `tuned`, where benchtune finds its plans."""
    layers = {**applied_layers(benchmark), scope: {"settings": settings, "run": run}}
    changed = with_parameters(benchmark, settings) if scope == PARAMETERS else benchmark
    return changed.model_copy(update={"tuned": layers})


def applied_layers(benchmark: Benchmark) -> dict[str, Any]:
    layers: dict[str, Any] = (benchmark.model_extra or {}).get("tuned", {})
    return layers


def foundation(benchmark: Benchmark) -> str:
    """Return a digest of the settings applied so far. A plan holds only on top of those."""
    return digest({scope: layer["settings"] for scope, layer in applied_layers(benchmark).items()})


def apply_layers(
    workspace: Workspace,
    benchmark: Benchmark,
    scopes: Sequence[str],
    overridden: Collection[str] = (),
) -> Benchmark:
    """Apply the stored settings of each scope in turn, and warn of those that are stale."""
    tuned = benchmark
    for scope in scopes:
        entry, stale = stored_for(workspace, benchmark, scope, overridden)
        if entry and scope != PARAMETERS and entry.settings.get("foundation") != foundation(tuned):
            stale = "the tuned settings that they were measured with have changed since"
        if stale:
            workspace.progress.warn(
                f"{benchmark.name}: the tuned settings ({scope}) are stale, and not applied: {stale}."
            )
        elif entry and (settings := _not_overridden(entry, overridden)):
            tuned = with_layer(tuned, scope, settings, entry.run)
    return tuned


def _not_overridden(entry: Tuned, overridden: Collection[str]) -> dict[str, Any]:
    if entry.scope != PARAMETERS:
        return dict(entry.settings)
    return {
        name: value
        for name, value in entry.settings.items()
        if (variable_of(name) or name) not in overridden
    }
