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
from benchbase.backends.slurm.nodes import Spread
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


class Refusal(BenchError):
    def __init__(self, reason: str, remedy: str) -> None:
        self.why = f"Slurm refused the job.\n{reason}"
        super().__init__(f"{self.why}\n{remedy}")


class Submission(NamedTuple):
    """One call of sbatch."""

    parts: list[Part]
    options: list[str]
    script: str


class Plan(NamedTuple):
    parts: list[Part]  # one that cannot be submitted has its verdict already
    spread: Spread | None = None


def plan(
    candidates: Sequence[Candidate],
    request: Request,
    estimate: bool = True,
    stored: Mapping[str, Part] | None = None,
) -> Plan:
    site, flags = load_site(request.site).slurm, SlurmSettings.model_validate(request.slurm)
    benchmarks = [one.benchmark for one in candidates]
    parts = allocations.plan_parts(benchmarks, site, flags, request)
    if estimate and request.setup == "login" and not request.precision:
        _limit_time(parts, candidates, request.repeat)
    if not request.each_node:
        sizing.add_cpus(parts)
        return Plan(parts)
    spread = Spread(parts, benchmarks, request)
    for warning in spread.warnings:
        candidates[0].workspace.progress.warn(warning)
    return Plan(
        spread.placed(each_node.planned_parts(spread.sweeps, request, stored or {})), spread
    )


def _limit_time(parts: list[Part], candidates: Sequence[Candidate], repeats: int) -> None:
    """Where none is set and all have a history: twice the slowest known, and ten minutes."""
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
    together = defaultdict(list)
    for part in parts:
        together[part.allocation].append(part)
    calls = []
    for allocation, members in together.items():
        is_array = members[0].task is not None
        array = [f"--array={','.join(str(part.task) for part in members)}"] * is_array
        log = f"{allocation}{'-%a' * is_array}.log"
        folder = run / stored_parts.ON_SLURM
        options = allocations.job_options(
            f"bench-{run.name}", folder, log, [*array, *members[0].options]
        )
        command = shlex.join([sys.executable, "-m", "benchbase", "part", str(run), allocation])
        body = [f"exec {command}" + '-"$SLURM_ARRAY_TASK_ID"' * is_array]
        calls.append(Submission(members, options, allocations.batch_script(options, body)))
    return calls


def submit_run(candidates: Sequence[Candidate], request: Request, run: Path) -> Spread | None:
    home, (parts, spread) = candidates[0].workspace, plan(candidates, request)
    submissions(run, parts)  # refuses what no script can hold, before any work
    home.base.create(home.progress)
    failures = set_up_all(candidates) if request.setup == "login" else {}
    planned = new_manifest(run.name, request, Machine())
    planned.slurm = Parts({part.name: part for part in parts})
    add_to_manifest(planned, candidates, [])
    RunWriter.create(run, planned, home.secrets)
    with watch.held_manifest(home, run) as manifest:
        try:
            _submit(candidates, request, run, manifest, parts, failures)
        except BenchError:
            slurm.cancel([part.job_id for part in parts if part.job_id])
            ownership.remove(run)
            raise
    return spread


def resubmit_run(candidates: Sequence[Candidate], request: Request, run: Path) -> Spread | None:
    watch.refresh(home := candidates[0].workspace, run)
    with watch.held_manifest(home, run) as manifest:
        if any(part.is_open for part in manifest.parts.values()):
            raise BenchError(
                f"{run.name} is still on Slurm. See `bench status`, or `bench cancel`."
            )
        planned, spread = plan(candidates, request, stored=manifest.parts)
        parts = parts_to_redo(candidates, request, run, manifest, planned)
        labels = {label for part in parts for label in part.benchmarks}
        again = [one for one in candidates if one.benchmark.label in labels]
        failures = set_up_all(again) if request.setup == "login" else {}
        _submit(candidates, request, run, manifest, parts, failures)
    return spread


def submit_more(
    candidates: Sequence[Candidate], request: Request, run: Path, parts: Sequence[Part]
) -> None:
    with watch.held_manifest(candidates[0].workspace, run) as manifest:
        _submit(candidates, request, run, manifest, parts, {})


def _submit(
    candidates: Sequence[Candidate],
    request: Request,
    run: Path,
    manifest: Manifest,
    parts: Sequence[Part],
    failures: dict[str, str],
) -> None:
    variables = saved.save(run, candidates, request, failures)
    for part in parts:
        manifest.parts[part.name] = part
        if part.is_open and all(label in failures for label in part.benchmarks):
            part.verdict = each_node.did_not_run(failures[part.benchmarks[0]])
    ids, refusals = [], []
    holding: dict[str, list[str]] = defaultdict(list)  # the jobs that a pair must wait for, by node
    with interrupts.deferred():  # a job whose id is lost could never be cancelled
        for call in submissions(run, [part for part in parts if part.is_open]):
            if interrupts.requested():
                break
            first = call.parts[0]
            earlier = [job for node in first.nodes if first.peer for job in holding[node]]
            after = [f"--dependency=afterany:{':'.join(dict.fromkeys(earlier))}"] if earlier else []
            try:
                ids.append(submit_script(call.script, [*call.options, *after], variables))
            except Refusal as refusal:
                if not first.node:
                    raise
                refusals.append(refusal)  # what one node cannot give costs only that node
                for part in call.parts:
                    part.verdict = each_node.did_not_run(refusal.why.replace("\n", " "))
                continue
            for node in first.nodes:
                holding[node] = [*([] if first.peer else holding[node]), ids[-1]]
            for part in call.parts:
                part.job_id = ids[-1] if part.task is None else f"{ids[-1]}_{part.task}"
    if refusals and not ids:
        raise refusals[0]
    listed = f": {', '.join(ids[:8])}{', ...' if ids[8:] else ''}" if ids else ""
    progress = candidates[0].workspace.progress
    progress.note(f"Submitted {run.name} as {counted(len(ids), 'Slurm job')}{listed}")


def submit_script(script: str, options: Sequence[str], env: dict[str, str]) -> str:
    try:
        return slurm.submit(script, options, env)
    except slurm.Refused as refusal:
        known = find_cause(str(refusal))
        remedy = known.remedy if known else "--dry-run shows the script, and `sinfo` what there is."
        raise Refusal(str(refusal), remedy) from None
