"""The process for each slot of a trial: voir, inside torchrun, inside a container, under srun."""

import json
import os
import socket
from pathlib import Path

from benchbase.compat.benchfile import Benchfile, has_benchfile
from benchbase.core.jobs import Job
from benchbase.core.records import replace
from benchbase.engine.containers import contained
from benchbase.engine.workspace import Workspace
from benchbase.execution import slurm
from benchbase.planning import wrappers
from benchbase.planning.launch import job_entry
from benchbase.planning.trials import Slot, Trial
from benchbase.planning.wrappers import Ranks


def make_job(workspace: Workspace, trial: Trial, slot: Slot, run: Path) -> Job:
    """Touches nothing, so that --dry-run shows the very same job."""
    benchmark = trial.benchmark
    launch = workspace.launch(benchmark)
    spool = run / f".{slot.id}.spool"
    entry = job_entry(trial, slot)
    own: dict[str, str | None] = {
        "BENCHBASE_ENTRY": json.dumps(entry),
        "BENCHBASE_JOB": slot.id,
        "BENCHBASE_JOB_NUMBER": str(slot.number),
        "BENCHBASE_GPU_COUNT": str(len(slot.devices)),
        "BENCHBASE_SPOOL": str(spool),
    }
    nodes = 1 if trial.skip_reason else benchmark.num_machines
    if nodes > 1:  # Slurm shows each node its own devices
        ranks = Ranks(len(slot.devices) or 1, nodes, slurm.first_node_address(), _free_port())
    else:
        own |= workspace.hardware.selection(slot.devices)
        ranks = Ranks(wrappers.rank_count(slot))
    folder, command, cwd, processes = benchmark.definition, benchmark.command, launch.dirs.code, 1
    if has_benchfile(benchmark) and not command:
        benchfile = Benchfile(launch, {**entry, "num_machines": nodes})
        planned = benchfile.planned(
            "run", replace(ranks, per_node=len(slot.devices) or 1, port=_free_port())
        )
        argv, cwd = (planned.argv, planned.cwd) if planned else (["true"], cwd)
        own = {**(planned.env if planned else {}), **own}
    else:
        argv = launch.run_command(bool(command and folder and (folder / command[0]).is_file()))
        if benchmark.torchrun or nodes > 1:
            argv, processes = wrappers.torchrun(argv, launch.python, ranks), ranks.per_node
    # Files can be traced to a job only in a folder that no other job writes to.
    writes_files = any(rule.file for rule in benchmark.metrics.values())
    job = Job(
        id=slot.id,
        argv=tuple(argv),
        env=launch.environment(own, len(trial.slots) * processes),
        cwd=run / "work" / slot.id if writes_files else cwd,
        stdout=run / f"{slot.id}.stdout",
        stderr=run / f"{slot.id}.stderr",
        spool=spool,
        timeout_s=benchmark.max_duration,
    )
    job = contained(workspace, benchmark, job)
    if nodes == 1:
        return job
    argv = wrappers.srun(list(job.argv), nodes, os.environ.get("SLURM_CPUS_PER_TASK"))
    return replace(job, argv=tuple(argv), remote=True)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
