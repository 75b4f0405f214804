"""The process for each slot of a trial."""

import json
from pathlib import Path

from benchbase.core.jobs import Job
from benchbase.dispatch.workspace import Workspace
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
        "BENCHBASE_SPOOL": str(spool),
    }
    return Job(
        id=slot.id,
        argv=tuple(launch.run_command(is_script)),
        env=launch.environment(
            {**workspace.hardware.selection(slot.devices), **own}, len(trial.slots)
        ),
        cwd=run / "work" / slot.id if writes_files else launch.dirs.code,
        stdout=run / f"{slot.id}.stdout",
        stderr=run / f"{slot.id}.stderr",
        spool=spool,
        timeout_s=benchmark.max_duration,
    )
