"""--dry-run: what would be done, worked out without writing anything."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchbase.core.errors import PhaseError
from benchbase.engine.build import Build
from benchbase.engine.estimate import seconds_per_trial
from benchbase.engine.jobs import make_job
from benchbase.engine.prepare import Preparation
from benchbase.engine.workspace import Candidate, Workspace
from benchbase.envs import venv
from benchbase.planning.trials import Slot, Trial
from benchbase.suite.model import Benchmark


def pending_setup(
    workspace: Workspace, benchmarks: Sequence[Benchmark], prepare: bool = True
) -> list[str]:
    """Return a line for each install, build and preparation that these benchmarks still need."""
    installs: list[str] = []
    builds: dict[Path, str] = {}
    preparations: list[str] = []
    for benchmark in benchmarks:
        environment = workspace.environment(benchmark)
        code = workspace.code(benchmark)
        dirs = workspace.dirs(benchmark)
        _try_modules(workspace, benchmark)
        if code is None:
            continue
        reason = None  # once a phase has one, the later phases are needed too
        if environment and not workspace.current_env:
            reason = venv.outdated_because(environment)
            if reason:
                installs.append(f"install {environment.name} into {environment.path}: {reason}")
        packages = venv.installed_packages(dirs.venv) if environment else {}
        built_from = None
        if benchmark.build:
            build = Build(workspace, benchmark, packages)
            reason = build.outdated_because() or reason
            if reason:
                command = _shown(workspace, workspace.launch(benchmark).build_command())
                builds[dirs.code] = (
                    f"build {benchmark.name} in {dirs.code} with {command}: {reason}"
                )
            else:
                built_from = build.fingerprint()
        if prepare:
            preparation = Preparation(
                workspace, benchmark, code.source_digests(), packages, built_from
            )
            if preparation.has_script and (reason or not preparation.is_done()):
                preparations.append(f"prepare {benchmark.name} into {dirs.data}")
    return [*dict.fromkeys(installs), *builds.values(), *preparations]


def _shown(workspace: Workspace, command: list[str]) -> str:
    return shlex.join(workspace.secrets.hide(command))


def _try_modules(workspace: Workspace, benchmark: Benchmark) -> None:
    try:
        workspace.load_modules(benchmark)
    except PhaseError as error:
        workspace.progress.warn(f"{benchmark.name}: {error}")


def preview(workspace: Workspace, trials: Sequence[Trial], run: Path) -> dict[str, Any]:
    """Return the setup that a run would need, its jobs, and an estimate of its time."""
    runnable = {trial.label: trial.benchmark for trial in trials if not trial.skip_reason}
    setup = pending_setup(workspace, list(runnable.values()))
    for label, benchmark in runnable.items():
        if benchmark.service:
            command = workspace.launch(benchmark).words_of(benchmark.service.command)
            setup.append(f"start the service of {label}: {_shown(workspace, command)}")
    jobs = [_job_preview(workspace, trial, slot, run) for trial in trials for slot in trial.slots]
    return {"setup": setup, "jobs": jobs, "estimate": _estimate(workspace, trials, runnable)}


def _job_preview(workspace: Workspace, trial: Trial, slot: Slot, run: Path) -> Any:
    job = make_job(workspace, trial, slot, run)
    variables = [*workspace.hardware.selection(slot.devices), *trial.benchmark.env]
    benchfile = workspace.benchfile(trial.benchmark)
    if benchfile and (planned := benchfile.planned("run")):
        variables += [name for name in planned.env if not name.startswith("MILABENCH_DIR")]
    shown = {
        "id": job.id,
        "benchmark": trial.label,
        "repeat": trial.repeat,
        "command": job.argv,
        "cwd": str(job.cwd),
        "env": {name: job.env[name] for name in variables if name in job.env},
        "max_duration": job.timeout_s,
        "skipped": trial.skip_reason,
    }
    return workspace.secrets.hide(shown, keep=("id", "benchmark", "cwd"))


def _estimate(
    workspace: Workspace, trials: Sequence[Trial], runnable: dict[str, Benchmark]
) -> dict[str, Any]:
    known: dict[str, float] = {}
    if runnable:
        candidates = [Candidate(workspace, benchmark) for benchmark in runnable.values()]
        known = seconds_per_trial(candidates, workspace.hardware.machine.describe())
    return {
        "seconds": sum(known.get(trial.label, 0) for trial in trials) if known else None,
        "without_history": [label for label in runnable if label not in known],
    }
