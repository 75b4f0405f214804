"""Checks of the machine, the base and the suite. They look, and change nothing."""

import importlib.util
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from benchbase.analysis.snapshots import load_snapshot
from benchbase.core import cuda
from benchbase.core.errors import BenchError, explained
from benchbase.core.records import Struct
from benchbase.core.text import counted
from benchbase.core.users import owner_of
from benchbase.engine.opening import Asked, open_workspace, request_of
from benchbase.engine.workspace import Workspace
from benchbase.envs import venv
from benchbase.envs.environment import HOST_PYTHON, Environment
from benchbase.envs.images import runtime_of
from benchbase.experiments.diagnosis import load_search
from benchbase.hardware.inventory import Hardware, detect
from benchbase.hardware.noise import cpu_governors, disturbances
from benchbase.store import sharing
from benchbase.store.base import Base, Context
from benchbase.store.code import check_code
from benchbase.store.locks import has_locks
from benchbase.store.reader import list_runs
from benchbase.store.tuned import TunedStore
from benchbase.store.upgrade import open_ledger
from benchbase.suite.model import Benchmark
from benchbase.tuning.parameters import load_record

_ROOMY_BYTES = 10 * 2**30
_CRAMPED_BYTES = 100 * 2**20
_DRIVERS = {
    "/proc/driver/nvidia/version": "NVIDIA's driver is loaded, but NVML finds no GPU. Try `nvidia-smi`.",
    "/dev/kfd": "AMD's driver is loaded, but AMD SMI finds no GPU. Install amd-smi-lib, or set ROCM_PATH.",
}


class Check(Struct, frozen=True):
    check: str
    status: Literal["ok", "warning", "error"]
    detail: str


def doctor(context: Context, asked: Asked) -> tuple[list[Check], int]:
    """Also returns the exit status, which is that of bad input for a bad suite."""
    findings = [*check_machine(detect()), *check_base(context.base), *check_own_tools()]
    findings += check_stored(context)
    try:
        findings += check_suite(*open_workspace(context, request_of(context, asked)))
    except BenchError as error:
        return [
            *findings,
            Check("suite", "error", str(error)),
        ], error.exit_code
    return findings, int(any(finding.status == "error" for finding in findings))


def check_stored(context: Context) -> list[Check]:
    """A damaged run is a warning, since commands go on without it."""
    base, problems = context.base, list[str]()
    for run in (runs := list_runs(base.runs, problems.append)):
        with _noting(problems):
            snapshot = load_snapshot(run, base.cache, may_write=False)
            remedy = "Restore it from a copy, or measure again."
            problems += (
                [snapshot.damage]
                if snapshot.damage
                else [
                    f"{run.name}: {warning.rstrip('.')}. {remedy}" for warning in snapshot.warnings
                ]
            )
        readers = {"tuning.json": load_record, "bisect.json": load_search, "code/*.zip": check_code}
        for pattern, read in readers.items():
            for file in run.glob(pattern):
                with _noting(problems):
                    read(file)
    errors: list[str] = []
    for open_file in (lambda: open_ledger(base), TunedStore(context).entries):
        with _noting(errors):
            open_file()
    found = [Check("stored files", "error", text) for text in errors]
    found += [Check("stored files", "warning", text) for text in problems]
    return found or [Check("stored files", "ok", f"{counted(len(runs), 'run')}, none damaged")]


@contextmanager
def _noting(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except (BenchError, OSError) as error:
        problems.append(explained(error) if isinstance(error, OSError) else str(error))


def check_base(base: Base) -> Iterator[Check]:
    nearest = next(path for path in (base.root, *base.root.parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        yield Check("base", "error", f"{base.root} is not writable. Choose another --base.")
        return
    state = "is writable" if nearest == base.root else "will be made on first use"
    problems = list(check_sharing(base)) if nearest == base.root else []
    yield from problems or [Check("base", "ok", f"{base.root} {state}")]
    if not has_locks(nearest):
        remedy = "Run one command at a time on it, or choose a --base on another."
        yield Check("locks", "warning", f"The base's file system has no locks. {remedy}")
    free = shutil.disk_usage(nearest).free
    detail = f"{free / 2**30:.1f} GiB free"
    if free >= _ROOMY_BYTES:
        yield Check("disk space", "ok", detail)
    else:
        detail += ". A PyTorch environment for GPUs takes about 6 GiB."
        yield Check("disk space", "warning" if free >= _CRAMPED_BYTES else "error", detail)


def check_sharing(base: Base) -> Iterator[Check]:
    """Of a base that a group is meant to use, or that holds someone else's files."""
    root, status = shlex.quote(str(base.root)), base.root.stat()
    parts = [base.root, *base.root.iterdir()]
    is_mixed = len({path.lstat().st_uid for path in parts[1:]} | {os.geteuid()}) > 1
    if not sharing.is_shared(base.root):
        if is_mixed and os.geteuid():
            remedy = f"chgrp -R GROUP {root} && chmod -R g+rwX {root} && chmod g+s {root}"
            yield Check("base", "warning", f"It holds another user's files. To share it: {remedy}")
        return
    closed: dict[int, Path] = {}  # the first of each owner's
    for path in sharing.closed_paths(base.root):
        closed.setdefault(path.lstat().st_uid, path)
    for owner, path in closed.items():
        own = f"find {root} -user {owner} ! -type l"
        remedy = f"{own} -exec chgrp {status.st_gid} {{}} + -exec chmod g=u {{}} +"
        remedy += " -type d -exec chmod g+s {} +"
        detail = f"The group cannot use {path}. {owner_of(path) or 'Its owner'} or root has to run: {remedy}"
        yield Check("base", "warning" if owner == os.geteuid() else "error", detail)
    umask = int(re.findall(r"Umask:\s*(\d+)", Path("/proc/self/status").read_text())[0], 8)
    if umask & 0o070 and base.runs.exists() and not sharing.overrides_umask(base.runs):
        detail = f"Your umask, {umask:03o}, shuts the group out of what you make, and no ACL overrides it."
        remedy = f"Use `umask {umask & ~0o070:03o}`, or have the owner run: setfacl -R -d -m g::rwx {root}"
        yield Check("base", "warning", f"{detail} {remedy}")


def check_machine(hardware: Hardware) -> Iterator[Check]:
    machine = hardware.machine
    driver = f", driver {machine.driver}" if machine.driver else ""
    variant = cuda.OLDER_VARIANT if cuda.needs_cuda12(machine) else machine.arch
    yield Check("devices", "ok", f"{machine.describe()}{driver}; variant {variant}")
    for path, problem in _DRIVERS.items():
        if hardware.vendor is None and Path(path).exists():
            yield Check("GPU driver", "warning", problem)
    if busy := disturbances(hardware, machine.devices):
        yield Check("load", "warning", f"{'; '.join(busy)}. Results will be slower and noisier.")
    else:
        yield Check("load", "ok", "nothing else is using the CPUs or GPUs")
    governors = cpu_governors()
    if varying := governors - {"performance"}:
        remedy = "`cpupower frequency-set -g performance` holds it steady"
        yield Check(
            "CPU governor", "warning", f"{', '.join(sorted(varying))} varies the clock. {remedy}."
        )
    else:
        yield Check(
            "CPU governor", "ok", "performance" if governors else "not exposed on this machine"
        )


def check_own_tools() -> Iterator[Check]:
    modules = {"virtualenv": "virtualenv", "uv": "uv", "pip": "pip", "pip-tools": "piptools"}
    if missing := [
        name for name, module in modules.items() if not importlib.util.find_spec(module)
    ]:
        yield Check("tools", "error", f"{', '.join(missing)} missing. Install benchbase again.")
    else:
        yield Check("tools", "ok", f"Python {HOST_PYTHON}, {', '.join(modules)}")


def check_suite(workspace: Workspace, benchmarks: Sequence[Benchmark]) -> Iterator[Check]:
    yield Check("suite", "ok", f"{workspace.suite.path}: {counted(len(benchmarks), 'benchmark')}")
    for program in dict.fromkeys(name for benchmark in benchmarks for name in _programs(benchmark)):
        path = shutil.which(program)
        yield Check(
            f"tool {program}", "ok" if path else "error", path or "is not on PATH. Install it."
        )
    for benchmark in {one.modules: one for one in benchmarks if one.modules}.values():
        try:
            workspace.load_modules(benchmark)
            yield Check(f"modules of {benchmark.name}", "ok", " ".join(benchmark.modules))
        except BenchError as error:
            yield Check(f"modules of {benchmark.name}", "error", str(error))
    environments = {found.path: found for found in map(workspace.environment, benchmarks) if found}
    yield from check_cuda(workspace, environments.values())
    for environment in () if workspace.current_env else environments.values():
        outdated = venv.outdated_because(environment)
        python = (
            (environment.python or HOST_PYTHON)
            if outdated
            else venv.minor_version(environment.path)
        )
        for member in environment.members:
            # An interpreter given by its path tells its version only once it is installed.
            version = (
                python if python[0].isdigit() else member.pinned.python if member.pinned else None
            )
            minor = ".".join((version or HOST_PYTHON).split(".")[:2])
            if problem := member.stale_lock(minor):
                yield Check(f"pins of {member.name}", "warning", problem)
            elif member.versions and not member.pinned:
                yield Check(f"pins of {member.name}", "ok", f"from {member.versions.path.name}")
            elif stale := member.stale_because(environment.constraints.constraints, minor):
                yield Check(f"pins of {member.name}", "warning", f"{stale}. Run `bench pin`.")
            else:
                yield Check(f"pins of {member.name}", "ok", "current")
        detail = (
            f"{outdated}. `bench install` or the next run builds it." if outdated else "up to date"
        )
        yield Check(f"environment {environment.name}", "warning" if outdated else "ok", detail)


def check_cuda(workspace: Workspace, environments: Iterable[Environment]) -> Iterator[Check]:
    """Of the packages that a run would use: those installed, unless it would install others."""
    machine, packages = workspace.hardware.machine, {}
    for environment in environments if machine.arch == "cuda" else ():
        if workspace.current_env:
            packages["the current environment"] = venv.installed_packages(workspace.current_env)
        elif venv.outdated_because(environment):
            packages[environment.name] = environment.pinned_versions
        else:
            packages[environment.name] = venv.installed_packages(environment.path)
    for name, own in packages.items():
        if (build := cuda.built_for(own)) and (problem := cuda.mismatch(build, machine)):
            yield Check(f"CUDA of {name}", "error", f"{problem}. {cuda.remedy(machine)}")
        elif build:
            yield Check(f"CUDA of {name}", "ok", f"{build[0]}.{build[1]} fits the driver and GPUs")


def _programs(benchmark: Benchmark) -> list[str]:
    """What it needs from the machine, as opposed to from its environment."""
    if benchmark.container:
        return [runtime_of(benchmark.container)]
    if benchmark.modules:  # they bring its programs
        return []
    launcher = ["mpirun"] if benchmark.mpi and benchmark.mpi.launcher == "mpirun" else []
    return [*launcher, *(benchmark.command[:1] if benchmark.definition is None else ())]
