"""From parsed options to the values that the phases work with."""

import os
import re
from argparse import Namespace
from dataclasses import fields, replace
from typing import Any

from benchbase.cli.output import base_of
from benchbase.compat.checkouts import fetch_definitions
from benchbase.core.errors import BenchError, suggest
from benchbase.engine.tuned import apply_stored
from benchbase.engine.workspace import Workspace
from benchbase.envs.venv import current_prefix
from benchbase.hardware.inventory import detect
from benchbase.planning.selection import select
from benchbase.planning.trials import holds
from benchbase.store.request import Request
from benchbase.suite.load import check_folders, find_suite, load_suite
from benchbase.suite.mistakes import doubtful_keys
from benchbase.suite.model import Benchmark
from benchbase.suite.system import load_system
from benchbase.suite.words import with_arguments


def request_of(arguments: Namespace, earlier: dict[str, Any] | None = None) -> Request:
    """Options win over those of the `earlier` request, and that over the environment."""
    names = [field.name for field in fields(Request)]
    given = {name: value for name in names if (value := getattr(arguments, name, None)) is not None}
    values = {name: value for name, value in (earlier or {}).items() if name in names} | given
    if flags := getattr(arguments, "slurm_flags", None):
        values["slurm"] = {**values.get("slurm", {}), **flags}
    config = (
        values.get("config")
        or os.environ.get("BENCHBASE_CONFIG")
        or re.sub(r"^{.*", "", os.environ.get("MILABENCH_CONFIG", ""))  # inside a job it is JSON
    )
    return Request(**{**values, "config": str(find_suite(config or "quick"))})


def open_workspace(
    arguments: Namespace, request: Request, needs_code: bool = True
) -> tuple[Workspace, list[Benchmark]]:
    """Every input is read and checked here, before anything is run or written."""
    system, base = load_system(request.system, arguments.progress.warn), base_of(arguments)
    stated_arch = system.arch if system else None
    devices = request.device or ["cpu"] * (stated_arch == "cpu")
    hardware = detect(devices if request.on == "local" else ())
    overrides = list(request.override)
    if request.variant:
        overrides.append(f"*.install_variant={request.variant}")
    if request.validations:
        overrides.append(f"*.validations=[{', '.join(request.validations)}]")
    arch = stated_arch or request.arch or hardware.machine.arch
    suite = load_suite(find_suite(request.config), overrides, arch, system, base.root / "git")
    for benchmark in suite.benchmarks.values():
        arguments.secrets.learn(benchmark.model_dump(exclude_unset=True))
    fetch_definitions(suite, arguments.progress, getattr(arguments, "update", False))
    selected = select(suite, request.select, request.exclude)
    selected = [b for b in selected if not request.only or b.name in request.only]
    for doubt in dict.fromkeys(d for b in selected for d in doubtful_keys(b.name, suite.written)):
        arguments.progress.warn(doubt)
    if request.mode:
        selected = _in_mode(selected, request.mode, arguments)
    workspace = Workspace(suite, base, hardware, arguments.progress, arguments.secrets)
    if not needs_code:
        return workspace, selected
    if not selected:
        raise BenchError(f"Nothing to do: every benchmark of {suite.path} is disabled or excluded.")
    check_folders(suite, selected)
    if arguments.words[0] != "pin":  # which resolves a whole group
        workspace.selected = {benchmark.name for benchmark in selected}
    if request.use_current_env:
        workspace = replace(workspace, current_env=current_prefix())
    workspace.check_code_folders()
    for benchmark in selected:
        _check_expressions(workspace, benchmark)
        workspace.environment(benchmark)
    # On Slurm the node's hardware decides; and the tuners start from the suite's own settings.
    if request.on == "local" and arguments.words[0] in ("run", "nightly"):
        selected = [
            apply_stored(workspace, benchmark, request.override, request.tuned)
            for benchmark in selected
        ]
    return workspace, selected


def _check_expressions(workspace: Workspace, benchmark: Benchmark) -> None:
    workspace.arguments(benchmark)
    for note in benchfile.notes if (benchfile := workspace.benchfile(benchmark)) else ():
        workspace.progress.warn(f"{benchmark.definition}/benchfile.py: {note}.")
    try:
        for condition in benchmark.requires_capabilities:
            holds(condition, benchmark, workspace.hardware.machine)
    except BenchError as error:
        place = workspace.suite.place(benchmark.name, "requires_capabilities")
        raise place.error(str(error)) from None


def _in_mode(selected: list[Benchmark], mode: str, arguments: Namespace) -> list[Benchmark]:
    having = [benchmark for benchmark in selected if mode in benchmark.modes]
    if not having:
        modes = {name for benchmark in selected for name in benchmark.modes}
        raise BenchError(f"No selected benchmark has the mode '{mode}'.{suggest(mode, modes)}")
    if others := [benchmark.name for benchmark in selected if mode not in benchmark.modes]:
        arguments.progress.warn(f"Left out, since they have no mode '{mode}': {', '.join(others)}")
    return [with_arguments(benchmark, benchmark.modes[mode]) for benchmark in having]
