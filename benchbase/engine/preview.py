"""--dry-run: what would be done, worked out without writing anything."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchbase.engine.estimate import seconds_per_trial
from benchbase.engine.jobs import make_job
from benchbase.engine.prepare import Preparation
from benchbase.engine.workspace import Candidate, Workspace
from benchbase.envs import venv
from benchbase.planning.trials import Trial
from benchbase.suite.model import Benchmark


def pending_setup(
    workspace: Workspace, benchmarks: Sequence[Benchmark], prepare: bool = True
) -> list[str]:
    installs, prepares = [], []
    for benchmark in benchmarks:
        environment, code = workspace.environment(benchmark), workspace.code(benchmark)
        if environment is None or code is None or benchmark.definition is None:
            continue
        reason = None if workspace.current_env else venv.outdated_because(environment)
        if reason:
            installs.append(f"install {environment.name} into {environment.path}: {reason}")
        if prepare:
            packages = venv.installed_packages(workspace.dirs(benchmark).venv)
            preparation = Preparation(workspace, benchmark, code.source_digests(), packages)
            if preparation.has_script and (reason or not preparation.is_done()):
                prepares.append(f"prepare {benchmark.name} into {workspace.dirs(benchmark).data}")
    return [*dict.fromkeys(installs), *prepares]


def preview(workspace: Workspace, trials: Sequence[Trial], run: Path) -> dict[str, Any]:
    jobs = []
    for trial in trials:
        for slot in trial.slots:
            job = make_job(workspace, trial, slot, run)
            own = [*workspace.hardware.selection(slot.devices), *trial.benchmark.env]
            benchfile = workspace.benchfile(trial.benchmark)
            planned = benchfile and benchfile.planned("run")
            own += [n for n in planned.env if not n.startswith("MILABENCH_DIR")] if planned else []
            shown = {
                "id": job.id,
                "benchmark": trial.label,
                "repeat": trial.repeat,
                "command": job.argv,
                "cwd": str(job.cwd),
                "env": {name: job.env[name] for name in own if name in job.env},
                "max_duration": job.timeout_s,
                "skipped": trial.skip_reason,
            }
            jobs.append(workspace.secrets.hide(shown, keep=("id", "benchmark", "cwd")))
    runnable = {trial.label: trial.benchmark for trial in trials if not trial.skip_reason}
    candidates = [Candidate(workspace, benchmark) for benchmark in runnable.values()]
    known = seconds_per_trial(candidates, workspace.hardware.machine.describe()) if runnable else {}
    estimate = {
        "seconds": sum(known.get(trial.label, 0) for trial in trials) if known else None,
        "without_history": [label for label in runnable if label not in known],
    }
    setup = pending_setup(workspace, list(runnable.values()))
    return {"setup": setup, "jobs": jobs, "estimate": estimate}
