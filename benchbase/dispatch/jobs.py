"""The process for each slot of a trial: voir, inside torchrun, inside a container, under srun."""

import json
import os
import socket
from dataclasses import replace
from pathlib import Path

from benchbase.core.jobs import Job
from benchbase.dispatch.containers import contained
from benchbase.dispatch.workspace import Workspace
from benchbase.execution import slurm
from benchbase.planning import wrappers
from benchbase.planning.launch import job_entry
from benchbase.planning.trials import Slot, Trial


def make_job(workspace: Workspace, trial: Trial, slot: Slot, run: Path) -> Job:
    """Touches nothing, so that --dry-run shows the very same job."""
    benchmark = trial.benchmark
    launch = workspace.launch(benchmark)
    spool = run / f".{slot.id}.spool"
    folder, command = benchmark.definition, benchmark.command
    argv = launch.run_command(
        is_script=bool(command and folder and (folder / command[0]).is_file())
    )
    own: dict[str, str | None] = {
        "BENCHBASE_ENTRY": json.dumps(job_entry(trial, slot)),
        "BENCHBASE_JOB": slot.id,
        "BENCHBASE_JOB_NUMBER": str(slot.number),
        "BENCHBASE_GPU_COUNT": str(len(slot.devices)),
        "BENCHBASE_SPOOL": str(spool),
    }
    nodes, ranks = 1 if trial.skip_reason else benchmark.num_machines, 1
    if nodes > 1:  # Slurm shows each node its own devices
        ranks = len(slot.devices) or 1
        address = slurm.first_node_address()
        argv = wrappers.torchrun_on_nodes(argv, launch.python, ranks, nodes, address, _free_port())
    else:
        own |= workspace.hardware.selection(slot.devices)
        if benchmark.torchrun:
            ranks = wrappers.rank_count(slot)
            argv = wrappers.torchrun(argv, launch.python, ranks)
    # Files can be traced to a job only in a folder that no other job writes to.
    writes_files = any(rule.file for rule in benchmark.metrics.values())
    job = Job(
        id=slot.id,
        argv=tuple(argv),
        env=launch.environment(own, len(trial.slots) * ranks),
        cwd=run / "work" / slot.id if writes_files else launch.dirs.code,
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
