"""The process for each slot of a trial."""

import json
from pathlib import Path

from benchbase.core.jobs import Job
from benchbase.dispatch.workspace import Workspace
from benchbase.planning import wrappers
from benchbase.planning.launch import job_entry
from benchbase.planning.trials import Slot, Trial


def make_job(workspace: Workspace, trial: Trial, slot: Slot, run: Path) -> Job:
    """Touches nothing, so that --dry-run shows the very same job."""
    benchmark = trial.benchmark
    launch = workspace.launch(benchmark)
    spool = run / f".{slot.id}.spool"
    is_script = bool(
        benchmark.command
        and benchmark.definition
        and (benchmark.definition / benchmark.command[0]).is_file()
    )
    # Files can be traced to a job only in a folder that no other job writes to.
    writes_files = any(rule.file for rule in benchmark.metrics.values())
    own = {
        "BENCHBASE_ENTRY": json.dumps(job_entry(trial, slot)),
        "BENCHBASE_JOB": slot.id,
        "BENCHBASE_JOB_NUMBER": str(slot.number),
        "BENCHBASE_GPU_COUNT": str(len(slot.devices)),
        "BENCHBASE_SPOOL": str(spool),
    }
    ranks = wrappers.rank_count(slot) if benchmark.torchrun else 1
    argv = launch.run_command(is_script)
    if benchmark.torchrun:
        argv = wrappers.torchrun(argv, launch.python, ranks)
    devices = workspace.hardware.selection(slot.devices)
    return Job(
        id=slot.id,
        argv=tuple(argv),
        env=launch.environment({**devices, **own}, len(trial.slots) * ranks),
        cwd=run / "work" / slot.id if writes_files else launch.dirs.code,
        stdout=run / f"{slot.id}.stdout",
        stderr=run / f"{slot.id}.stderr",
        spool=spool,
        timeout_s=benchmark.max_duration,
    )
