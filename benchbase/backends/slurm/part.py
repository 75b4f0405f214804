"""One part of a Slurm run, on its compute node. A requeued or resubmitted part resumes."""

import json
import os
from dataclasses import asdict
from pathlib import Path

from benchbase.analysis.summary import summarize_stored
from benchbase.backends.slurm.submit import PRIVATE_ENTRIES, SAVED_SUITE
from benchbase.core.errors import PhaseError
from benchbase.core.machine import Machine
from benchbase.core.progress import Progress
from benchbase.core.secrets import Secrets
from benchbase.engine.resume import finished_trials
from benchbase.engine.run import see_through
from benchbase.engine.runner import Runner
from benchbase.engine.stored_plan import add_to_manifest
from benchbase.engine.tuned import apply_stored
from benchbase.engine.workspace import Workspace
from benchbase.hardware.inventory import detect
from benchbase.planning.trials import plan_trials
from benchbase.store import parts
from benchbase.store.base import Base
from benchbase.store.locks import Lock
from benchbase.store.manifest import MANIFEST, load_manifest
from benchbase.store.reader import from_manifest
from benchbase.store.request import Request
from benchbase.store.writer import RunWriter, new_manifest
from benchbase.suite.model import Benchmark
from benchbase.suite.saved import from_saved


def run_part(run: Path, name: str, progress: Progress, secrets: Secrets) -> bool:
    """Returns whether all its jobs succeeded or were skipped."""
    saved = json.loads((run / parts.FOLDER / SAVED_SUITE).read_text())
    private = json.loads(os.environ.pop(PRIVATE_ENTRIES, "{}"))
    if set(saved["private"]) - private.keys():
        raise PhaseError(
            "The suite's secrets did not reach this job. Do not restrict sbatch's --export."
        )
    secrets.learn(private)
    saved["suite"]["entries"].update(private)
    request, suite = Request(**saved["request"]), from_saved(saved["suite"])
    part = load_manifest(run / MANIFEST)["slurm"]["parts"][name]
    current_env = Path(saved["current_env"]) if saved["current_env"] else None
    workspace = Workspace(
        suite, Base.at(saved["base"]), detect(request.device), progress, secrets, current_env
    )
    benchmarks = [
        Benchmark.model_validate(saved["suite"]["entries"][f"/{label}"])
        for label in part["benchmarks"]
    ]
    workspace.selected = {benchmark.name for benchmark in benchmarks}
    benchmarks = [apply_stored(workspace, b, request.override, request.tuned) for b in benchmarks]
    machine, path = workspace.hardware.machine, parts.part_path(run, name)

    with Lock(path.with_suffix(".lock"), progress) as lock:
        lock.take(f"the part {name}")  # the attempt before a requeue may still be ending
        manifest = parts.load_part(run, name)
        if (
            manifest is None
            or Machine.from_json(manifest["machine"]).describe() != machine.describe()
        ):
            manifest = new_manifest(
                run.name, asdict(request), machine
            )  # never mix two kinds of node
        finished, values = finished_trials(summarize_stored(from_manifest(run, manifest)))
        planned = plan_trials(benchmarks, machine, request.repeat, part["node"])
        trials = [trial for trial in planned if (trial.label, trial.repeat) not in finished]
        extra = [
            key
            for key, job in manifest["jobs"].items()
            if (job["benchmark"], job["repeat"]) not in finished
        ]
        manifest["jobs"] = {key: job for key, job in manifest["jobs"].items() if key not in extra}
        manifest.update(state="running", machine=asdict(machine))
        add_to_manifest(manifest, workspace, trials)
        writer = RunWriter(run, manifest, secrets, path)
        writer.save()
        with Runner(workspace, writer, saved["failures"]) as runner:
            runner.values.update(values)
            see_through(runner, benchmarks, request, trials, part["node"])
    return all(job["status"] in ("ok", "skipped") for job in manifest["jobs"].values())
