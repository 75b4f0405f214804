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
    env = dict(benchmark.env)
    for name, value in parameters.items():
        if variable := variable_of(name):
            env[variable] = str(value).lower() if isinstance(value, bool) else value
    arguments: Any = {name: value for name, value in parameters.items() if not variable_of(name)}
    changed = with_arguments(benchmark, arguments)
    return changed.model_copy(update={"env": env}) if env else changed


def code_key(workspace: Workspace, benchmark: Benchmark) -> str:
    code = workspace.code(benchmark)
    files = code.source_digests().items() if code else ()
    folder = benchmark.definition or Path()
    kept = (file for file in files if file[0] != workspace.suite.path.name)
    return digest(sorted(file for file in kept if _is_code(folder / file[0])))


def _is_code(path: Path) -> bool:
    """A suite, a report or an exported store that lies beside the code is not the code."""
    if (mark := _OUR_FILES.get(path.suffix)) and path.is_file():
        with path.open("rb") as file:
            return not re.search(mark, file.read(2**16))
    return path.suffix not in _NOT_CODE


def context_of(
    workspace: Workspace, benchmark: Benchmark, tuned: Collection[str]
) -> dict[str, Any]:
    rest = with_parameters(benchmark, dict.fromkeys(tuned))
    argv = rest.argv if isinstance(rest.argv, dict) else {"argv": render_argv(rest.argv)}
    context = {**argv, **rest.env, "command": list(rest.command), "main": rest.main}
    hidden: dict[str, Any] = workspace.secrets.hide(
        {k: v for k, v in context.items() if v not in (None, False, [])}
    )
    return hidden


def stored_for(
    workspace: Workspace, benchmark: Benchmark, scope: str, overridden: Collection[str] = ()
) -> tuple[Tuned | None, str | None]:
    """The entry that applies; else why those that are stored do not."""
    hardware, code = workspace.hardware.machine.describe(), code_key(workspace, benchmark)
    entries = TunedStore(workspace).entries()
    own = [entry for entry in entries if (entry.benchmark, entry.scope) == (benchmark.name, scope)]
    here = [entry for entry in own if entry.hardware == hardware]
    if not here:
        return None, f"they were found on other hardware ({own[-1].hardware})" if own else None
    if (entry := next((entry for entry in here if entry.code == code), None)) is None:
        return None, "its code has changed since"
    now = context_of(workspace, benchmark, entry.settings if scope == PARAMETERS else ())
    changed = [
        key
        for key in {**entry.context, **now}
        if entry.context.get(key) != now.get(key) and key not in overridden
    ]
    return (None, f"its {', '.join(changed)} changed since") if changed else (entry, None)


def with_auto_batch(benchmark: Benchmark, size: int | str) -> Benchmark:
    argv = json.loads(re.sub(AUTO_BATCH_CALL, str(int(size)), json.dumps(benchmark.argv)))
    return benchmark.model_copy(update={"argv": argv})


def as_tuned(candidates: Sequence[Candidate], request: Request) -> list[Candidate]:
    """On the machine that runs them. An experiment measures exactly what it chose."""
    if request.kind is Kind.EXPERIMENT:
        return list(candidates)
    return [Candidate(w, _with_stored(w, benchmark, request.tuned)) for w, benchmark in candidates]


def _with_stored(workspace: Workspace, benchmark: Benchmark, tuned: bool) -> Benchmark:
    """What `bench tune` stored, if `tuned`; and always the batch size that auto_batch asks for."""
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
    """The entry's `tuned` key records it, and is where benchtune finds its plans."""
    layers = {**applied_layers(benchmark), scope: {"settings": settings, "run": run}}
    changed = with_parameters(benchmark, settings) if scope == PARAMETERS else benchmark
    return changed.model_copy(update={"tuned": layers})


def applied_layers(benchmark: Benchmark) -> dict[str, Any]:
    layers: dict[str, Any] = (benchmark.model_extra or {}).get("tuned", {})
    return layers


def foundation(benchmark: Benchmark) -> str:
    """Names what is applied so far. A plan holds only on the foundation that it was measured on."""
    return digest({scope: layer["settings"] for scope, layer in applied_layers(benchmark).items()})


def apply_layers(
    workspace: Workspace,
    benchmark: Benchmark,
    scopes: Sequence[str],
    overridden: Collection[str] = (),
) -> Benchmark:
    tuned = benchmark
    for scope in scopes:
        entry, stale = stored_for(workspace, benchmark, scope, overridden)
        if entry and scope != PARAMETERS and entry.settings.get("foundation") != foundation(tuned):
            stale = "the tuned settings that they were measured with have changed since"
        if stale:
            workspace.progress.warn(
                f"{benchmark.name}: the tuned settings ({scope}) are stale, and not applied: {stale}."
            )
        elif entry and (
            settings := {
                key: value
                for key, value in entry.settings.items()
                if scope != PARAMETERS or (variable_of(key) or key) not in overridden
            }
        ):
            tuned = with_layer(tuned, scope, settings, entry.run)
    return tuned
