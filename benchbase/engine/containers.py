"""Put a benchmark's process into its container."""

import grp
import os
from contextlib import suppress
from pathlib import Path

from benchbase.core.jobs import Job
from benchbase.core.machine import Machine
from benchbase.core.records import asdict, replace
from benchbase.engine.workspace import Workspace
from benchbase.envs import linked_data
from benchbase.envs.images import packages_for_image, runtime_of
from benchbase.planning.launch import Launch
from benchbase.planning.variables import for_a_container
from benchbase.planning.wrappers import ContainerCall
from benchbase.suite.model import Benchmark
from benchbase.suite.words import fill


def contained(
    workspace: Workspace, benchmark: Benchmark, job: Job, folder: Path | None = None
) -> Job:
    """Return the job as it runs in the benchmark's container, if that has one.

    `folder` is the job's own copy of the code.
    """
    if benchmark.container is None:
        return job
    launch = workspace.launch(benchmark, folder=folder)
    runtime = runtime_of(benchmark.container)
    machine = workspace.hardware.machine
    binds = _folders_to_bind(workspace, launch, job)
    binds += [fill(bind, launch.placeholders()) for bind in benchmark.container.bind]
    if runtime == "docker" and machine.arch == "cuda" and "SLURM_JOB_ID" in job.env:
        job = _with_uuids(job, machine)
    call = ContainerCall(
        runtime=runtime,
        image=benchmark.container.image,
        binds=binds,
        cwd=str(job.cwd),
        env=_variables_to_set(workspace, benchmark, job),
        path_prefix=str(launch.dirs.venv / "bin") if launch.has_python else None,
        arch=machine.arch,
        name=f"bench-{os.urandom(6).hex()}",
        inherited=for_a_container(job.env),
        groups=_amd_groups() if machine.arch == "rocm" else (),
    )
    wrapped = call.wrap(list(job.argv))
    return replace(
        job,
        argv=tuple(wrapped.argv),
        env={**job.env, **wrapped.env},
        cleanup=wrapped.cleanup,
        remote=bool(wrapped.cleanup),
    )


def _folders_to_bind(workspace: Workspace, launch: Launch, job: Job) -> list[str]:
    """Return the base, the job's folders outside it, and its linked data sets."""
    dirs = launch.dirs
    needed = [*asdict(dirs).values(), job.stdout.parent]
    if launch.has_python and not packages_for_image(dirs.venv):
        # The image has no Python, so the host's goes in with the environment.
        needed.append(Path(os.path.realpath(launch.python)).parent.parent)
    folders = [dirs.base]
    for path in needed:
        is_near_the_root = len(path.parts) <= 2  # it would hide the image's own /usr or /opt
        if dirs.base not in path.parents and path.exists() and not is_near_the_root:
            folders.append(path)
    folders = [folder for folder in folders if str(folder) != "/usr/local"]
    if code := workspace.code(launch.benchmark):
        for data_set in code.link_targets():
            folders += linked_data.places_of(data_set)
    return [str(folder) for folder in dict.fromkeys(folders)]


def _variables_to_set(workspace: Workspace, benchmark: Benchmark, job: Job) -> dict[str, str]:
    """Return those that the entry or benchbase set, as opposed to those that the job inherits."""
    hardware = workspace.hardware
    always_set = {*benchmark.env, *hardware.selection(hardware.machine.devices)}
    return {
        name: value
        for name, value in job.env.items()
        if name != "PATH" and (name in always_set or os.environ.get(name) != value)
    }


def _with_uuids(job: Job, machine: Machine) -> Job:
    """Name the job's GPUs by their UUIDs.

    Docker's daemon is outside the allocation, where the same numbers mean other users' GPUs.
    """
    uuids = {device.selector: device.uuid for device in machine.devices}
    words = job.env.get("CUDA_VISIBLE_DEVICES", "").split(",")
    chosen = {"CUDA_VISIBLE_DEVICES": ",".join(uuids.get(word, word) for word in words)}
    return replace(job, env={**job.env, **chosen}) if any(words) else job


def _amd_groups() -> list[int]:
    """Return the groups that a process must be in to use AMD's GPUs."""
    files = [*Path("/dev").glob("kfd"), *Path("/dev/dri").glob("renderD*")]
    groups = {file.stat().st_gid for file in files} - {0}
    with suppress(KeyError):
        groups.add(grp.getgrnam("render").gr_gid)
    return sorted(groups)
