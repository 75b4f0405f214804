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
from benchbase.planning.variables import for_a_container
from benchbase.planning.wrappers import ContainerCall
from benchbase.suite.model import Benchmark
from benchbase.suite.words import fill


def contained(
    workspace: Workspace, benchmark: Benchmark, job: Job, folder: Path | None = None
) -> Job:
    """`folder` is the job's own copy of the code."""
    if benchmark.container is None:
        return job
    launch = workspace.launch(benchmark, folder=folder)
    dirs, runtime = launch.dirs, runtime_of(benchmark.container)
    needed = [dirs.base, *asdict(dirs).values(), job.stdout.parent]
    if launch.has_python and not packages_for_image(dirs.venv):
        # The image has no Python, so the host's goes in with the environment.
        needed.append(Path(os.path.realpath(launch.python)).parent.parent)
    outside = (p for p in needed if dirs.base not in p.parents and p.exists() and len(p.parts) > 2)
    binds = [
        str(path) for path in dict.fromkeys([dirs.base, *outside]) if str(path) != "/usr/local"
    ]
    code = workspace.code(benchmark)
    for data_set in code.link_targets() if code else ():
        binds += [str(path) for path in linked_data.places_of(data_set) if str(path) not in binds]
    machine = workspace.hardware.machine
    if runtime == "docker" and machine.arch == "cuda" and "SLURM_JOB_ID" in job.env:
        job = _with_uuids(job, machine)
    own = {*benchmark.env, *workspace.hardware.selection(machine.devices)}
    call = ContainerCall(
        runtime=runtime,
        image=benchmark.container.image,
        binds=binds + [fill(bind, launch.placeholders()) for bind in benchmark.container.bind],
        cwd=str(job.cwd),
        env={
            k: v for k, v in job.env.items() if k != "PATH" and (k in own or os.environ.get(k) != v)
        },
        path_prefix=str(dirs.venv / "bin") if launch.has_python else None,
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


def _with_uuids(job: Job, machine: Machine) -> Job:
    """Docker's daemon is outside the allocation, where the same numbers mean other users' GPUs."""
    uuids = {device.selector: device.uuid for device in machine.devices}
    words = job.env.get("CUDA_VISIBLE_DEVICES", "").split(",")
    chosen = {"CUDA_VISIBLE_DEVICES": ",".join(uuids.get(word, word) for word in words)}
    return replace(job, env={**job.env, **chosen}) if any(words) else job


def _amd_groups() -> list[int]:
    files = [*Path("/dev").glob("kfd"), *Path("/dev/dri").glob("renderD*")]
    groups = {file.stat().st_gid for file in files} - {0}
    with suppress(KeyError):
        groups.add(grp.getgrnam("render").gr_gid)
    return sorted(groups)
