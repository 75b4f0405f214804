"""From a request to the suite, machine and benchmarks that it means."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from benchbase.compat.checkouts import fetch_definitions
from benchbase.core.cuda import needs_cuda12
from benchbase.core.errors import BenchError, suggest
from benchbase.core.progress import Progress
from benchbase.core.records import replace
from benchbase.engine.protected_inputs import refuse_an_output_among_inputs
from benchbase.engine.workspace import Workspace
from benchbase.envs.environment import Environment
from benchbase.envs.unused_locks import unused_locks
from benchbase.envs.venv import current_prefix
from benchbase.hardware.inventory import detect
from benchbase.metrics.readers import find_reader
from benchbase.planning.selection import select
from benchbase.planning.trials import holds
from benchbase.store.base import Context
from benchbase.store.bundle import SUITE
from benchbase.store.request import Request
from benchbase.suite.load import check_folders, find_suite, load_suite
from benchbase.suite.mistakes import doubtful_keys
from benchbase.suite.model import Benchmark
from benchbase.suite.site import load_site
from benchbase.suite.system import load_system
from benchbase.suite.variants import use_cuda12
from benchbase.suite.words import with_arguments

Asked = Mapping[str, Any]  # the fields of a Request that the caller set


def overlaid(earlier: Request, asked: Asked) -> Request:
    return replace(earlier, **{**asked, "slurm": {**earlier.slurm, **asked.get("slurm", {})}})


def request_of(context: Context, asked: Asked, earlier: Request | None = None) -> Request:
    """What is asked wins over the `earlier` request, and that over the environment."""
    request = overlaid(earlier or Request(), asked)
    config = (
        request.config
        or os.environ.get("BENCHBASE_CONFIG")
        or re.sub(r"^{.*", "", os.environ.get("MILABENCH_CONFIG", ""))  # inside a job it is JSON
    )
    bundled = context.base.root / SUITE
    default = str(bundled) if os.path.exists(bundled) else "quick"
    return replace(request, config=str(find_suite(config or default)))


def read_suite(
    context: Context, request: Request, update: bool = False
) -> tuple[Workspace, list[Benchmark]]:
    """With the selected benchmarks. `update` fetches definitions that are in git again."""
    base, progress, secrets = context.base, context.progress, context.secrets
    system = load_system(request.system, progress.warn)
    stated_arch = system.arch if system else None
    devices = request.device or (["cpu"] if stated_arch == "cpu" else [])
    hardware = detect(devices if request.on == "local" else ())
    overrides = list(request.override)
    if request.variant:
        overrides.append(f"*.install_variant={request.variant}")
    if request.validations:
        overrides.append(f"*.validations=[{', '.join(request.validations)}]")
    arch = stated_arch or request.arch or hardware.machine.arch
    suite = load_suite(find_suite(request.config), overrides, arch, system, base.root / "git")
    site = None
    for name, benchmark in suite.benchmarks.items():
        if benchmark.mpi:
            site = site or load_site(request.site)
            suite.benchmarks[name] = benchmark.model_copy(
                update={"mpi": benchmark.mpi.at(site.mpi)}
            )
        secrets.learn(benchmark.as_stored())
    fetch_definitions(suite, progress, update)
    if request.cuda12 or (not request.arch and needs_cuda12(hardware.machine)):
        use_cuda12(suite)
    selected = select(suite, request.select, request.exclude)
    selected = [b for b in selected if not request.only or b.name in request.only]
    for doubt in dict.fromkeys(d for b in selected for d in doubtful_keys(b.name, suite.written)):
        progress.warn(doubt)
    if request.mode:
        selected = _in_mode(selected, request.mode, request.select, progress)
    return Workspace(base, progress, secrets, suite, hardware), selected


def open_workspace(
    context: Context, request: Request, update: bool = False, whole_groups: bool = False
) -> tuple[Workspace, list[Benchmark]]:
    """Every input is read and checked here, before anything is run or written."""
    workspace, selected = read_suite(context, request, update)
    suite = workspace.suite
    if not selected:
        raise BenchError(f"Nothing to do: every benchmark of {suite.path} is disabled or excluded.")
    check_folders(suite, selected)
    workspace.selected = None if whole_groups else {benchmark.name for benchmark in selected}
    workspace.current_env = current_prefix() if request.use_current_env else None
    workspace.check_code_folders()
    refuse_an_output_among_inputs(workspace)
    if any(benchmark.of_peak for benchmark in selected):
        from benchbase.analysis.peaks import known_peaks

        known_peaks()
    for benchmark in selected:
        _check_expressions(workspace, benchmark)
        _check_reader(workspace, benchmark)
        if environment := workspace.environment(benchmark):
            for member in environment.members:
                for note in unused_locks(member, request.use_current_env, benchmark.command):
                    context.progress.warn(note)
            if not (whole_groups or request.use_current_env):
                refuse_stale_locks(environment)
    return workspace, selected


def refuse_stale_locks(environment: Environment) -> None:
    for member in environment.members:
        if problem := member.stale_lock(environment.minor_version):
            raise BenchError(problem)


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


def _check_reader(workspace: Workspace, benchmark: Benchmark) -> None:
    try:
        if benchmark.reader:
            find_reader(benchmark.reader.name)
    except BenchError as error:
        raise workspace.suite.place(benchmark.name, "reader").error(str(error)) from None


def _in_mode(
    selected: list[Benchmark], mode: str, asked_for: Sequence[str], progress: Progress
) -> list[Benchmark]:
    having = [benchmark for benchmark in selected if mode in benchmark.modes]
    if not having:
        modes = {name for benchmark in selected for name in benchmark.modes}
        raise BenchError(f"No selected benchmark has the mode '{mode}'.{suggest(mode, modes)}")
    if others := [benchmark.name for benchmark in selected if mode not in benchmark.modes]:
        if named := [name for name in others if name in asked_for]:
            raise BenchError(f"{named[0]} has no mode '{mode}'. Add it, or leave {named[0]} out.")
        progress.warn(f"Left out, since they have no mode '{mode}': {', '.join(others)}")
    return [with_arguments(benchmark, benchmark.modes[mode]) for benchmark in having]
