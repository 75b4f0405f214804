"""The process for each slot of a trial: voir, inside torchrun, inside a container, under srun or mpirun."""

import json
import os
import re
import socket
import sys
from pathlib import Path

from benchbase.compat.benchfile import Benchfile, has_benchfile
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
    port: int | None = None,
    folder: Path | None = None,
) -> Job:
    """Touches nothing, so that --dry-run shows the same job, apart from its own `folder`."""
    benchmark = trial.benchmark
    launch = workspace.launch(benchmark, port, folder)
    spool = run / f".{slot.id}.spool"
    entry = job_entry(trial, slot)
    own: dict[str, str | None] = {
        "BENCHBASE_ENTRY": json.dumps(entry),
        "BENCHBASE_JOB": slot.id,
        "BENCHBASE_JOB_NUMBER": str(slot.number),
        "BENCHBASE_GPU_COUNT": str(len(slot.devices)),
        "BENCHBASE_SPOOL": str(spool),
    }
    nodes = 1 if trial.skip_reason else benchmark.nodes
    over_ssh = hosts_of_this_part()
    own |= {"BENCHBASE_NODE": over_ssh[0].name} if over_ssh else {}
    if nodes > 1:
        own["BENCHBASE_NODES"] = ",".join(allocation.node_names()[:nodes])
    if benchmark.in_pairs and not (
        benchmark.mpi or benchmark.torchrun or benchmark.num_machines > 1
    ):
        nodes = 1  # it reaches its peer by itself
    if over_ssh and nodes > 1 and folder:
        own[across.INSTALLED] = str(workspace.dirs(benchmark).code) if benchmark.definition else ""
    if nodes > 1:  # each node has its own devices
        ranks = Ranks(len(slot.devices) or 1, nodes, allocation.address(0), free_port())
        own |= {} if slot.devices or benchmark.plan.gpus else workspace.hardware.selection(())
    else:
        own |= workspace.hardware.selection(slot.devices)
        ranks = Ranks(wrappers.rank_count(slot))
    if (profiling := benchmark.additions.profiling) and not profiling.py_spy:
        own["BENCHBASE_TRACES"] = f"{profiling.folder}/{slot.id}"
    cwd, processes = launch.dirs.code, 1
    if has_benchfile(benchmark) and not benchmark.command:
        benchfile = Benchfile(launch, {**entry, "num_machines": nodes})
        planned = benchfile.planned(
            "run", replace(ranks, per_node=len(slot.devices) or 1, port=free_port())
        )
        argv, cwd = (planned.argv, planned.cwd) if planned else (["true"], cwd)
        argv, own = _sampled(argv, launch, slot), {**(planned.env if planned else {}), **own}
    else:
        argv = _sampled(launch.run_command(), launch, slot)
        if benchmark.plan.numa and nodes == 1 and not benchmark.mpi:
            argv = _near_its_gpus(argv, workspace, slot, by_rank=benchmark.torchrun)
        if benchmark.mpi:  # one thread a rank, unless the entry or the caller says otherwise
            processes = workspace.hardware.machine.cpu_count
        elif benchmark.torchrun or nodes > 1:
            argv, processes = wrappers.torchrun(argv, launch.python, ranks), ranks.per_node
    job = Job(
        id=slot.id,
        argv=tuple(argv),
        env=launch.environment(own, len(trial.slots) * processes),
        cwd=cwd,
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
    return replace(job, env=across.passing_on(job.env)) if over_ssh and nodes > 1 else job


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
    """Within the CPUs that we were given, which under Slurm may all be far from a GPU."""
    allowed = os.sched_getaffinity(0)
    near = [workspace.hardware.near_cpus(device) & allowed or allowed for device in slot.devices]
    near = near if by_rank or not near else [set.union(*near)]
    return argv if all(cpus == allowed for cpus in near) else wrappers.bound(argv, near)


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
    settings, env = trial.benchmark.mpi, dict(job.env)
    assert settings
    # Open MPI would bind a rank's threads, or the ranks of jobs that run together, to one core.
    is_crowded = env.get("OMP_NUM_THREADS", "1") != "1" or len(trial.slots) > 1
    bind = settings.bind or ("none" if is_crowded else None)
    if settings.launcher == "srun" and "SLURM_JOB_ID" not in env:
        settings = settings.model_copy(update={"launcher": "mpirun", "flags": ()})
    if any(re.match(r"--?(cpu[-_])?bind", flag) for flag in settings.flags):
        bind = None
    others = [f"{across.ALIAS}{n}" for n in range(1, nodes)] if hosts_of_this_part() else []
    agent = across.agent_path(workspace.base.root)
    call = MpiCall(settings, nodes, trial.ranks_per_node(slot), bind, others, agent)
    env |= call.variables(env)
    if settings.launcher == "srun":
        argv = call.srun(job.argv, env.get("SLURM_CPUS_PER_TASK"))
        return replace(job, argv=tuple(argv), remote=True)
    mpirun = workspace.tool("mpirun", env)
    if mpirun and family_of_launcher(mpirun.version) is not Family.OPEN_MPI:
        for name in ("SLURMD_NODENAME", "BENCHBASE_NODE") if nodes > 1 else ():
            env.pop(name, None)  # or it would pass this node's name to the others
        argv = call.hydra(job.argv)
    else:
        # Those that differ from the shell's. In an allocation srun carries them all, as does the agent.
        changed = across.changed_variables(env) if nodes > 1 and not others else []
        argv = call.open_mpi(job.argv, changed)
        if os.geteuid() == 0:  # as in most containers
            env = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1", **env}
    return replace(job, argv=tuple(argv), env=env, remote=job.remote or nodes > 1)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
