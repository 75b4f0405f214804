"""`--on slurm`: set up on the login node, and submit the run's parts."""

import math
import shlex
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from benchbase.backends import each_node, saved
from benchbase.backends.resuming import parts_to_redo
from benchbase.backends.slurm import allocations, sizing, watch
from benchbase.backends.slurm.nodes import EachNodePlan
from benchbase.core import interrupts, ownership
from benchbase.core.errors import BenchError
from benchbase.core.machine import Machine
from benchbase.core.text import counted
from benchbase.engine.estimate import seconds_per_trial
from benchbase.engine.setup import set_up_all
from benchbase.engine.stored_plan import add_to_manifest
from benchbase.engine.workspace import Candidate
from benchbase.execution import slurm
from benchbase.metrics.causes import find_cause
from benchbase.store import parts as stored_parts
from benchbase.store.manifest import Manifest, Part, Parts, new_manifest
from benchbase.store.request import Request
from benchbase.store.writer import RunWriter
from benchbase.suite.model import SlurmSettings
from benchbase.suite.site import load_site

_SHOWN_IDS = 8


class Refusal(BenchError):
    def __init__(self, reason: str, remedy: str) -> None:
        self.why = f"Slurm refused the job.\n{reason}"
        super().__init__(f"{self.why}\n{remedy}")


class Submission(NamedTuple):
    """One call of sbatch."""

    parts: list[Part]
    options: list[str]
    script: str


class SlurmPlan(NamedTuple):
    parts: list[Part]  # one that cannot be submitted has its verdict already
    node_plan: EachNodePlan | None = None


def plan(
    candidates: Sequence[Candidate],
    request: Request,
    estimate: bool = True,
    stored: Mapping[str, Part] | None = None,
) -> SlurmPlan:
    """Split a run into parts. With `estimate`, they get time limits from earlier runs."""
    site = load_site(request.site).slurm
    flags = SlurmSettings.model_validate(request.slurm)
    benchmarks = [candidate.benchmark for candidate in candidates]
    parts = allocations.plan_parts(benchmarks, site, flags, request)
    if estimate and request.setup == "login" and not request.precision:
        _limit_time(parts, candidates, request.repeat)
    if not request.each_node:
        sizing.add_cpus(parts)
        return SlurmPlan(parts)
    node_plan = EachNodePlan(parts, benchmarks, request)
    for warning in node_plan.warnings:
        candidates[0].workspace.progress.warn(warning)
    parts = each_node.planned_parts(node_plan.groups, request, stored or {})
    return SlurmPlan(node_plan.placed(parts), node_plan)


def _limit_time(parts: list[Part], candidates: Sequence[Candidate], repeats: int) -> None:
    """Give a part without a time limit twice its slowest known time, and ten minutes more.

    A part gets none unless all its benchmarks have a history.
    """
    seconds = seconds_per_trial(candidates, None)
    attempts = {benchmark.label: repeats * (1 + benchmark.retries) for _, benchmark in candidates}
    needs: dict[str, float] = defaultdict(float)
    for part in parts:  # the tasks of an array share one limit
        need = sum(seconds.get(label, math.inf) * attempts[label] for label in part.benchmarks)
        needs[part.allocation] = max(needs[part.allocation], need)
    for part in parts:
        is_set = any(option.startswith(("--time=", "-t")) for option in part.options)
        if not is_set and needs[part.allocation] < math.inf:
            part.options.append(f"--time={math.ceil(needs[part.allocation] / 30) + 10}")


def submissions(run: Path, parts: Sequence[Part]) -> list[Submission]:
    """Return one call of sbatch for each allocation of these parts."""
    together = defaultdict(list)
    for part in parts:
        together[part.allocation].append(part)
    calls = []
    for allocation, members in together.items():
        command = shlex.join([sys.executable, "-m", "benchbase", "part", str(run), allocation])
        wanted = members[0].options
        log = f"{allocation}.log"
        if members[0].task is not None:
            command += '-"$SLURM_ARRAY_TASK_ID"'
            wanted = [f"--array={','.join(str(part.task) for part in members)}", *wanted]
            log = f"{allocation}-%a.log"
        folder = run / stored_parts.ON_SLURM
        options = allocations.job_options(f"bench-{run.name}", folder, log, wanted)
        script = allocations.batch_script(options, [f"exec {command}"])
        calls.append(Submission(members, options, script))
    return calls


def submit_run(candidates: Sequence[Candidate], request: Request, run: Path) -> EachNodePlan | None:
    home = candidates[0].workspace
    parts, node_plan = plan(candidates, request)
    submissions(run, parts)  # refuses what no script can hold, before any work
    home.base.create(home.progress)
    failures = set_up_all(candidates) if request.setup == "login" else {}
    planned = new_manifest(run.name, request, Machine())
    planned.slurm = Parts({part.name: part for part in parts})
    add_to_manifest(planned, candidates, [])
    RunWriter.create(run, planned, home.secrets)
    with watch.held_manifest(home, run) as manifest:
        try:
            _submit(candidates, request, run, manifest, parts, failures=failures)
        except BenchError:
            slurm.cancel([part.job_id for part in parts if part.job_id])
            ownership.remove(run)
            raise
    return node_plan


def resubmit_run(
    candidates: Sequence[Candidate], request: Request, run: Path
) -> EachNodePlan | None:
    """Submit again those parts of a run that lack a good result."""
    home = candidates[0].workspace
    watch.refresh(home, run)
    with watch.held_manifest(home, run) as manifest:
        if any(part.is_open for part in manifest.parts.values()):
            raise BenchError(
                f"{run.name} is still on Slurm. See `bench status`, or `bench cancel`."
            )
        planned, node_plan = plan(candidates, request, stored=manifest.parts)
        parts = parts_to_redo(candidates, request, run, manifest, planned)
        labels = {label for part in parts for label in part.benchmarks}
        again = [candidate for candidate in candidates if candidate.benchmark.label in labels]
        failures = set_up_all(again) if request.setup == "login" else {}
        _submit(candidates, request, run, manifest, parts, failures=failures)
    return node_plan


def submit_more(
    candidates: Sequence[Candidate], request: Request, run: Path, parts: Sequence[Part]
) -> None:
    with watch.held_manifest(candidates[0].workspace, run) as manifest:
        _submit(candidates, request, run, manifest, parts, failures={})


def _submit(
    candidates: Sequence[Candidate],
    request: Request,
    run: Path,
    manifest: Manifest,
    parts: Sequence[Part],
    *,
    failures: dict[str, str],
) -> None:
    """Save what the parts are to run, submit those that are open, and note their jobs' ids."""
    variables = saved.save(run, candidates, request, failures)
    for part in parts:
        manifest.parts[part.name] = part
        if part.is_open and all(label in failures for label in part.benchmarks):
            part.verdict = each_node.did_not_run(failures[part.benchmarks[0]])
    ids = _submit_each(run, [part for part in parts if part.is_open], variables)
    message = f"Submitted {run.name} as {counted(len(ids), 'Slurm job')}"
    if ids:
        message += f": {', '.join(ids[:_SHOWN_IDS])}"
    if len(ids) > _SHOWN_IDS:
        message += ", ..."
    candidates[0].workspace.progress.note(message)


def _submit_each(run: Path, parts: Sequence[Part], variables: dict[str, str]) -> list[str]:
    """Give each part its job's id, or a verdict if its node is refused. Return the ids."""
    ids = []
    refusals = []
    holding: dict[str, list[str]] = defaultdict(list)  # the jobs that a pair must wait for, by node
    with interrupts.deferred():  # a job whose id is lost could never be cancelled
        for call in submissions(run, parts):
            if interrupts.requested():
                break
            first = call.parts[0]
            options = [*call.options, *_dependency(first, holding)]
            try:
                job_id = submit_script(call.script, options, variables)
            except Refusal as refusal:
                if not first.node:
                    raise
                refusals.append(refusal)  # what one node cannot give costs only that node
                for part in call.parts:
                    part.verdict = each_node.did_not_run(refusal.why.replace("\n", " "))
                continue
            ids.append(job_id)
            for node in first.nodes:
                # A pair waits for all earlier jobs, so whatever waits for it waits for them too.
                holding[node] = [job_id] if first.peer else [*holding[node], job_id]
            for part in call.parts:
                part.job_id = job_id if part.task is None else f"{job_id}_{part.task}"
    if refusals and not ids:
        raise refusals[0]
    return ids


def _dependency(part: Part, holding: Mapping[str, list[str]]) -> list[str]:
    """Return the option, if any, that makes a pair wait for the earlier jobs on its nodes."""
    earlier = dict.fromkeys(job_id for node in part.nodes for job_id in holding.get(node, ()))
    return [f"--dependency=afterany:{':'.join(earlier)}"] if part.peer and earlier else []


def submit_script(script: str, options: Sequence[str], env: dict[str, str]) -> str:
    try:
        return slurm.submit(script, options, env)
    except slurm.Refused as refusal:
        known = find_cause(str(refusal))
        remedy = known.remedy if known else "--dry-run shows the script, and `sinfo` what there is."
        raise Refusal(str(refusal), remedy) from None
