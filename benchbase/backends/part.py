"""One part of a run, on its node. One that is started again resumes."""

from pathlib import Path

from benchbase.analysis.summary import summarize_stored
from benchbase.backends import saved
from benchbase.core.hosts import hosts_of_this_part
from benchbase.core.progress import Progress
from benchbase.core.secrets import Secrets
from benchbase.core.verdicts import Status
from benchbase.engine.resume import finished_trials
from benchbase.engine.run import run_plan
from benchbase.engine.runner import Runner
from benchbase.engine.tuned import as_tuned
from benchbase.execution import across
from benchbase.planning.trials import plan_trials
from benchbase.store import parts
from benchbase.store.locks import Lock
from benchbase.store.manifest import MANIFEST, State, load_manifest, new_manifest
from benchbase.store.reader import from_manifest
from benchbase.store.writer import RunWriter


def run_part(run: Path, name: str, progress: Progress, secrets: Secrets) -> bool:
    """Run a part on this node, and tell whether all its jobs succeeded or were skipped."""
    part = load_manifest(run / MANIFEST).parts[name]
    candidates, request, failures = saved.load(run, part.benchmarks, progress, secrets)
    home = candidates[0].workspace
    candidates = as_tuned(candidates, request)
    machine = home.hardware.machine
    path = parts.part_path(run, name)
    if len(hosts_of_this_part()) > 1:
        across.install_agent(home.base.root)
    with Lock(path.with_suffix(".lock"), progress) as lock:
        lock.take(f"the part {name}")  # the attempt before a requeue may still be ending
        manifest = parts.load_part(run, name)
        if manifest is None or manifest.machine.describe() != machine.describe():
            manifest = new_manifest(run.name, request, machine)  # never mix two kinds of node
        done, values = finished_trials(summarize_stored(from_manifest(run, manifest)))
        benchmarks = [candidate.benchmark for candidate in candidates]
        planned = plan_trials(benchmarks, machine, request.repeat, part.place)
        manifest.jobs = {
            key: job for key, job in manifest.jobs.items() if (job.benchmark, job.repeat) in done
        }
        manifest.state = State.RUNNING
        manifest.machine = machine
        with Runner(home, RunWriter(run, manifest, secrets, path), values, failures) as runner:
            trials = [trial for trial in planned if (trial.label, trial.repeat) not in done]
            run_plan(runner, candidates, request, trials, part.place)
    return all(job.status in (Status.OK, Status.SKIPPED) for job in manifest.jobs.values())
