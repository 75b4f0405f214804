"""The process for each slot of a trial.

From the inside out, that is voir, torchrun, a container, and srun or mpirun.
"""

import json
import os
import re
import socket
import sys
from collections.abc import Mapping
from pathlib import Path

from benchbase.compat.benchfile import Benchfile, Planned, has_benchfile
from benchbase.core.hosts import hosts_of_this_part
from benchbase.core.jobs import Job
from benchbase.core.records import replace
from benchbase.engine import allocation
from benchbase.engine.containers import contained
from benchbase.engine.workspace import Workspace
from benchbase.execution import across
from benchbase.planning import wrappers
from benchbase.planning.launch import Launch, job_entry
from benchbase.planning.mpi import Family, MpiCall, family_of_launcher
from benchbase.planning.trials import Slot, Trial
from benchbase.planning.wrappers import Ranks


def make_job(
    workspace: Workspace,
    trial: Trial,
    slot: Slot,
    run: Path,
    *,
    port: int | None = None,
    folder: Path | None = None,
) -> Job:
    """Return the job of a slot. `port` is that of its service, and `folder` its copy of the code.

    This touches nothing, so that --dry-run shows the same job.
    """
    benchmark = trial.benchmark
    launch = workspace.launch(benchmark, port, folder)
    spool = run / f".{slot.id}.spool"
    nodes = _nodes_to_start_on(trial)
    spans_ssh_hosts = nodes > 1 and bool(hosts_of_this_part())
    variables = _job_variables(trial, slot, spool)
    if spans_ssh_hosts and folder:
        installed = workspace.dirs(benchmark).code
        variables[across.INSTALLED] = str(installed) if benchmark.definition else ""
    variables |= _device_variables(workspace, trial, slot, nodes)
    if (profiling := benchmark.additions.profiling) and not profiling.py_spy:
        variables["BENCHBASE_TRACES"] = f"{profiling.folder}/{slot.id}"
    if has_benchfile(benchmark) and not benchmark.command:
        planned = _planned_by_benchfile(launch, trial, slot, nodes)
        process_count = 1
    else:
        planned, process_count = _planned_by_entry(workspace, launch, slot, nodes)
    job = Job(
        id=slot.id,
        argv=tuple(planned.argv),
        env=launch.environment({**planned.env, **variables}, len(trial.slots) * process_count),
        cwd=planned.cwd,
        stdout=run / f"{slot.id}.stdout",
        stderr=run / f"{slot.id}.stderr",
        spool=spool,
        timeout_s=benchmark.max_duration,
    )
    job = contained(workspace, benchmark, job, folder)
    if benchmark.mpi:
        job = _under_mpi(workspace, trial, slot, job, nodes)
    elif nodes > 1:
        job = _on_every_node(job, nodes)
    if spans_ssh_hosts:
        job = replace(job, env=across.passing_on(job.env))
    return job


def _nodes_to_start_on(trial: Trial) -> int:
    benchmark = trial.benchmark
    has_a_launcher = benchmark.mpi or benchmark.torchrun or benchmark.num_machines > 1
    reaches_its_peer_by_itself = benchmark.in_pairs and not has_a_launcher
    if trial.skip_reason or reaches_its_peer_by_itself:
        return 1
    return benchmark.nodes


def _job_variables(trial: Trial, slot: Slot, spool: Path) -> dict[str, str | None]:
    """Return the variables that tell a job what and where it is."""
    variables: dict[str, str | None] = {
        "BENCHBASE_ENTRY": json.dumps(job_entry(trial, slot)),
        "BENCHBASE_JOB": slot.id,
        "BENCHBASE_JOB_NUMBER": str(slot.number),
        "BENCHBASE_GPU_COUNT": str(len(slot.devices)),
        "BENCHBASE_SPOOL": str(spool),
    }
    if hosts := hosts_of_this_part():
        variables["BENCHBASE_NODE"] = hosts[0].name
    if trial.benchmark.nodes > 1 and not trial.skip_reason:
        variables["BENCHBASE_NODES"] = ",".join(allocation.node_names()[: trial.benchmark.nodes])
    return variables


def _device_variables(
    workspace: Workspace, trial: Trial, slot: Slot, nodes: int
) -> Mapping[str, str | None]:
    if nodes > 1 and (slot.devices or trial.benchmark.plan.gpus):
        return {}  # each node has its own devices
    return workspace.hardware.selection(slot.devices)


def _ranks(slot: Slot, nodes: int) -> Ranks:
    if nodes > 1:
        return Ranks(len(slot.devices) or 1, nodes, allocation.address(0), free_port())
    return Ranks(wrappers.rank_count(slot))


def _planned_by_benchfile(launch: Launch, trial: Trial, slot: Slot, nodes: int) -> Planned:
    benchfile = Benchfile(launch, {**job_entry(trial, slot), "num_machines": nodes})
    ranks = replace(_ranks(slot, nodes), per_node=len(slot.devices) or 1, port=free_port())
    planned = benchfile.planned("run", ranks) or Planned(["true"], launch.dirs.code, {})
    return replace(planned, argv=_sampled(planned.argv, launch, slot))


def _planned_by_entry(
    workspace: Workspace, launch: Launch, slot: Slot, nodes: int
) -> tuple[Planned, int]:
    """Return the command, and the number of its processes that share this node's CPUs."""
    benchmark = launch.benchmark
    argv = _sampled(launch.run_command(), launch, slot)
    if benchmark.plan.numa and nodes == 1 and not benchmark.mpi:
        argv = _near_its_gpus(argv, workspace, slot, by_rank=benchmark.torchrun)
    process_count = 1
    if benchmark.mpi:  # one thread a rank, unless the entry or the caller says otherwise
        process_count = workspace.hardware.machine.cpu_count
    elif benchmark.torchrun or nodes > 1:
        ranks = _ranks(slot, nodes)
        argv = wrappers.torchrun(argv, launch.python, ranks)
        process_count = ranks.per_node
    return Planned(argv, launch.dirs.code, {}), process_count


def _sampled(argv: list[str], launch: Launch, slot: Slot) -> list[str]:
    """Inside every launcher, so that each rank has its own py-spy on its own node."""
    profiling = launch.benchmark.additions.profiling
    if not profiling or not profiling.py_spy:
        return argv
    other = "python3" if launch.benchmark.container else sys.executable
    script = [
        launch.python if launch.has_python else other,
        "-IS",
        f"{launch.guest}/benchprobe/sampling.py",
    ]
    return [
        *script,
        "spy",
        f"{profiling.folder}/{slot.id}",
        profiling.py_spy,
        str(profiling.rate),
        *argv,
    ]


def _near_its_gpus(argv: list[str], workspace: Workspace, slot: Slot, by_rank: bool) -> list[str]:
    """Bind the command to the CPUs near its GPUs.

    It stays within the CPUs that we were given, which under Slurm may all be far from a GPU.
    """
    allowed = os.sched_getaffinity(0)
    near = [(workspace.hardware.near_cpus(device) & allowed) or allowed for device in slot.devices]
    if near and not by_rank:
        near = [set.union(*near)]
    if all(cpus == allowed for cpus in near):
        return argv
    return wrappers.bound(argv, near)


def _on_every_node(job: Job, nodes: int) -> Job:
    if hosts_of_this_part():
        argv = [
            *across.command("every"),
            str(nodes),
            *wrappers.as_a_node(job.argv, "BENCHBASE_NODE_RANK"),
        ]
    else:
        argv = wrappers.srun(list(job.argv), nodes, os.environ.get("SLURM_CPUS_PER_TASK"))
    return replace(job, argv=tuple(argv), remote=True)


def _under_mpi(workspace: Workspace, trial: Trial, slot: Slot, job: Job, nodes: int) -> Job:
    settings = trial.benchmark.mpi
    assert settings
    env = dict(job.env)
    if settings.launcher == "srun" and "SLURM_JOB_ID" not in env:
        settings = settings.model_copy(update={"launcher": "mpirun", "flags": ()})
    # Open MPI would bind a rank's threads, or the ranks of jobs that run together, to one core.
    is_crowded = env.get("OMP_NUM_THREADS", "1") != "1" or len(trial.slots) > 1
    bind = settings.bind
    if any(re.match(r"--?(cpu[-_])?bind", flag) for flag in settings.flags):
        bind = None
    elif is_crowded and not bind:
        bind = "none"
    ssh_aliases = []
    if hosts_of_this_part():
        ssh_aliases = [f"{across.ALIAS}{rank}" for rank in range(1, nodes)]
    agent = across.agent_path(workspace.base.root)
    call = MpiCall(settings, nodes, trial.ranks_per_node(slot), bind, ssh_aliases, agent)
    env |= call.variables(env)
    if settings.launcher == "srun":
        argv = call.srun(job.argv, env.get("SLURM_CPUS_PER_TASK"))
        return replace(job, argv=tuple(argv), remote=True)
    mpirun = workspace.tool("mpirun", env)
    if mpirun and family_of_launcher(mpirun.version) is not Family.OPEN_MPI:
        if nodes > 1:  # it would pass this node's name to the others
            env.pop("SLURMD_NODENAME", None)
            env.pop("BENCHBASE_NODE", None)
        argv = call.hydra(job.argv)
    else:
        # Open MPI is told which variables differ from the shell's. The agent carries them all.
        changed = across.changed_variables(env) if nodes > 1 and not ssh_aliases else []
        argv = call.open_mpi(job.argv, changed)
        if os.geteuid() == 0:  # as in most containers
            env = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1", **env}
    return replace(job, argv=tuple(argv), env=env, remote=job.remote or nodes > 1)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
