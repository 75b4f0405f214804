"""Running a stored run's software again, and saying how today differs from then."""

import platform
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from benchbase.analysis.snapshots import Snapshot
from benchbase.core.machine import Machine
from benchbase.engine.dataset import dataset_path, measure_dataset
from benchbase.engine.run import new_run
from benchbase.engine.runner import Runner
from benchbase.engine.stored_plan import add_to_manifest
from benchbase.envs.environment import HOST_PYTHON
from benchbase.envs.images import image_digest
from benchbase.experiments.staging import Side
from benchbase.planning.trials import plan_trials
from benchbase.store.request import Request
from benchbase.store.runs import StoredBenchmark, StoredRun


def unlike_machine(run: StoredRun, here: Machine) -> list[str]:
    then = run.machine
    pairs = {
        "hardware": (then.describe(), here.describe()),
        "driver": (then.driver, here.driver),
        "operating system": (then.system, here.system),
    }
    return [
        f"the {what}: it was {old or 'none'}, and is {new or 'none'}"
        for what, (old, new) in pairs.items()
        if old != new
    ]


def unlike_inputs(stored: StoredBenchmark, side: Side) -> list[str]:
    workspace, benchmark, notes = side.workspace, side.benchmark, []
    if benchmark.container:
        if image_digest(benchmark.container, workspace.base.cache) != stored.image:
            notes.append(f"its image, since {benchmark.container.image} has changed")
    elif (stored.python or "").startswith(
        f"{HOST_PYTHON}."
    ) and stored.python != platform.python_version():
        notes.append(f"Python {stored.python}: {platform.python_version()} stands in")
    path = dataset_path(workspace, benchmark)
    if stored.dataset and path and path.exists():
        now = measure_dataset(workspace, benchmark) or {}
        if now.get("fingerprint") != stored.dataset.get("fingerprint"):
            notes.append(f"its data, since {path} has changed")
    elif "prepare.py" in stored.code.get("files", ()) and not stored.dataset:
        notes.append("its data for certain: without a `dataset` key, no fingerprint was taken")
    return notes


def run_again(original: StoredRun, sides: Sequence[Side], repeats: int | None, path: Path) -> None:
    home = sides[0].workspace
    repeats = repeats or 1 + max(job.repeat for job in original.jobs)
    mode = original.request.get("mode")
    request = Request("", repeat=repeats, mode=mode, reproduces=original.name)
    trials = plan_trials([side.benchmark for side in sides], home.hardware.machine, repeats)
    with new_run(home, path, request, []) as first:
        runners = {side.benchmark.name: Runner(side.workspace, first.writer) for side in sides}
        for name, runner in runners.items():
            own = [trial for trial in trials if trial.label == name]
            add_to_manifest(first.writer.manifest, runner.workspace, own)
        for name, runner in runners.items():
            runner.set_up([trial for trial in trials if trial.label == name])
            then = original.benchmarks[name].dataset
            now = (stored := first.writer.manifest["benchmarks"][name]).get("dataset")
            if then and now and then.get("fingerprint") != now["fingerprint"]:
                stored["notes"] = [f"its data is not that of {original.name}"]
                home.progress.warn(f"{name}: {stored['notes'][0]}.")
        for position, trial in enumerate(trials, start=1):
            runners[trial.label].run(trial, f"[{position}/{len(trials)}] run {trial.label}")


def only(run: Snapshot, names: Collection[str]) -> Snapshot:
    return replace(run, benchmarks={n: m for n, m in run.benchmarks.items() if n in names})
