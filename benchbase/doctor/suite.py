"""Checks of a suite's programs, modules, pins and environments."""

import shutil
from collections.abc import Iterable, Iterator, Sequence

from benchbase.core import cuda
from benchbase.core.errors import BenchError
from benchbase.core.text import counted
from benchbase.doctor.check import Check
from benchbase.engine.workspace import Workspace
from benchbase.envs import venv
from benchbase.envs.environment import HOST_PYTHON, Environment
from benchbase.envs.images import runtime_of
from benchbase.envs.needs import Needs
from benchbase.suite.model import Benchmark


def check_suite(workspace: Workspace, benchmarks: Sequence[Benchmark]) -> Iterator[Check]:
    yield Check("suite", "ok", f"{workspace.suite.path}: {counted(len(benchmarks), 'benchmark')}")
    for program in dict.fromkeys(name for benchmark in benchmarks for name in _programs(benchmark)):
        path = shutil.which(program)
        yield Check(
            f"tool {program}", "ok" if path else "error", path or "is not on PATH. Install it."
        )
    yield from _check_modules(workspace, benchmarks)
    environments = {}
    for benchmark in benchmarks:
        if environment := workspace.environment(benchmark):
            environments[environment.path] = environment
    yield from _check_cuda(workspace, environments.values())
    if not workspace.current_env:
        for environment in environments.values():
            yield from _check_environment(environment)


def _check_modules(workspace: Workspace, benchmarks: Sequence[Benchmark]) -> Iterator[Check]:
    """Load each distinct list of modules once."""
    by_modules = {benchmark.modules: benchmark for benchmark in benchmarks if benchmark.modules}
    for benchmark in by_modules.values():
        try:
            workspace.load_modules(benchmark)
            yield Check(f"modules of {benchmark.name}", "ok", " ".join(benchmark.modules))
        except BenchError as error:
            yield Check(f"modules of {benchmark.name}", "error", str(error))


def _check_environment(environment: Environment) -> Iterator[Check]:
    outdated = venv.outdated_because(environment)
    title = f"environment {environment.name}"
    if outdated:
        python = environment.python or HOST_PYTHON
        check = Check(title, "warning", f"{outdated}. `bench install` or the next run builds it.")
    else:
        python = venv.minor_version(environment.path)
        check = Check(title, "ok", "up to date")
    for member in environment.members:
        yield _check_pins(member, environment, python)
    yield check


def _check_pins(member: Needs, environment: Environment, python: str) -> Check:
    """Check that a benchmark's pins are current. `python` is a version, or an interpreter's path."""
    version: str | None = python
    if not python[0].isdigit():  # an interpreter tells its version only once it is installed
        version = member.pinned.python if member.pinned else None
    minor = ".".join((version or HOST_PYTHON).split(".")[:2])
    title = f"pins of {member.name}"
    if problem := member.stale_lock(minor):
        return Check(title, "warning", problem)
    if member.versions and not member.pinned:
        return Check(title, "ok", f"from {member.versions.path.name}")
    if stale := member.stale_because(environment.constraints.constraints, minor):
        return Check(title, "warning", f"{stale}. Run `bench pin`.")
    return Check(title, "ok", "current")


def _check_cuda(workspace: Workspace, environments: Iterable[Environment]) -> Iterator[Check]:
    """Check the packages that a run would use: those installed, unless it would install others."""
    machine = workspace.hardware.machine
    if machine.arch != "cuda":
        return
    packages = {}
    for environment in environments:
        if workspace.current_env:
            packages["the current environment"] = venv.installed_packages(workspace.current_env)
        elif venv.outdated_because(environment):
            packages[environment.name] = environment.pinned_versions
        else:
            packages[environment.name] = venv.installed_packages(environment.path)
    for name, versions in packages.items():
        if (build := cuda.built_for(versions)) and (problem := cuda.mismatch(build, machine)):
            yield Check(f"CUDA of {name}", "error", f"{problem}. {cuda.remedy(machine)}")
        elif build:
            yield Check(f"CUDA of {name}", "ok", f"{build[0]}.{build[1]} fits the driver and GPUs")


def _programs(benchmark: Benchmark) -> list[str]:
    """Return the programs that a benchmark needs from the machine, and not its environment."""
    if benchmark.container:
        return [runtime_of(benchmark.container)]
    if benchmark.modules:  # they bring its programs
        return []
    programs = []
    if benchmark.mpi and benchmark.mpi.launcher == "mpirun":
        programs.append("mpirun")
    if benchmark.definition is None and benchmark.command:
        programs.append(benchmark.command[0])
    return programs
