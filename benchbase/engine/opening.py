"""From a request to the suite, machine and benchmarks that it means."""

import os
import re
from collections.abc import Sequence

from benchbase.compat.checkouts import fetch_definitions
from benchbase.core.cuda import needs_cuda12
from benchbase.core.errors import BenchError, suggest
from benchbase.core.progress import Progress
from benchbase.core.records import asdict, replace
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
from benchbase.store.request import Request, RunOptions
from benchbase.suite.load import check_folders, find_suite, load_suite
from benchbase.suite.mistakes import doubtful_keys
from benchbase.suite.model import Benchmark
from benchbase.suite.site import load_site
from benchbase.suite.system import load_system
from benchbase.suite.variants import use_cuda12
from benchbase.suite.words import with_arguments


def overlaid(earlier: Request, options: RunOptions) -> Request:
    """Return the request with every given option in place. Slurm's flags are merged one by one."""
    given = {name: value for name, value in asdict(options).items() if value is not None}
    given["slurm"] = earlier.slurm | (options.slurm or {})
    return replace(earlier, **given)


def request_of(context: Context, options: RunOptions, earlier: Request | None = None) -> Request:
    """Make a request in which the options win over `earlier`, and that over the environment."""
    request = overlaid(earlier or Request(), options)
    return replace(request, config=str(find_suite(request.config or _default_suite(context))))


def _default_suite(context: Context) -> str:
    if named := os.environ.get("BENCHBASE_CONFIG"):
        return named
    # Inside a job, this variable holds the entry as JSON, and not a path.
    if named := re.sub(r"^{.*", "", os.environ.get("MILABENCH_CONFIG", "")):
        return named
    bundled = context.base.root / SUITE
    return str(bundled) if os.path.exists(bundled) else "quick"


def read_suite(
    context: Context, request: Request, update: bool = False
) -> tuple[Workspace, list[Benchmark]]:
    """Load the suite, and return its workspace and the selected benchmarks.

    With `update`, the definitions that are in git are fetched again.
    """
    base, progress, secrets = context.base, context.progress, context.secrets
    system = load_system(request.system, progress.warn)
    stated_arch = system.arch if system else None
    devices = request.device or (["cpu"] if stated_arch == "cpu" else [])
    hardware = detect(devices if request.on == "local" else ())
    arch = stated_arch or request.arch or hardware.machine.arch
    path = find_suite(request.config)
    suite = load_suite(path, _overrides_of(request), arch, system, base.root / "git")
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
    if request.only:
        selected = [benchmark for benchmark in selected if benchmark.name in request.only]
    doubts: list[str] = []
    for benchmark in selected:
        doubts += doubtful_keys(benchmark.name, suite.written)
    for doubt in dict.fromkeys(doubts):
        progress.warn(doubt)
    if request.mode:
        selected = _in_mode(selected, request.mode, request.select, progress)
    return Workspace(base, progress, secrets, suite, hardware), selected


def _overrides_of(request: Request) -> list[str]:
    """Return the request's overrides, with those that --variant and --validations stand for."""
    overrides = list(request.override)
    if request.variant:
        overrides.append(f"*.install_variant={request.variant}")
    if request.validations:
        overrides.append(f"*.validations=[{', '.join(request.validations)}]")
    return overrides


def open_workspace(
    context: Context, request: Request, update: bool = False, whole_groups: bool = False
) -> tuple[Workspace, list[Benchmark]]:
    """Load the suite and check every input, before anything is run or written."""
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

        known_peaks()  # a mistake in the file of peaks must show before the run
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
    if benchfile := workspace.benchfile(benchmark):
        for note in benchfile.notes:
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
    """Return the benchmarks that have the mode, each with the mode's arguments added."""
    with_mode = [benchmark for benchmark in selected if mode in benchmark.modes]
    if not with_mode:
        modes = {name for benchmark in selected for name in benchmark.modes}
        raise BenchError(f"No selected benchmark has the mode '{mode}'.{suggest(mode, modes)}")
    if others := [benchmark.name for benchmark in selected if mode not in benchmark.modes]:
        if named := [name for name in others if name in asked_for]:
            raise BenchError(f"{named[0]} has no mode '{mode}'. Add it, or leave {named[0]} out.")
        progress.warn(f"Left out, since they have no mode '{mode}': {', '.join(others)}")
    return [with_arguments(benchmark, benchmark.modes[mode]) for benchmark in with_mode]
