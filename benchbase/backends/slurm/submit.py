"""`--on slurm`: set up on the login node, and submit the run's parts."""

import json
import math
import shlex
import shutil
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from benchbase.analysis.summary import summarize
from benchbase.backends.slurm import allocations
from benchbase.backends.slurm.allocations import Part
from benchbase.backends.slurm.watch import held_manifest
from benchbase.core import interrupts, limits
from benchbase.core.errors import BenchError, PhaseError
from benchbase.core.files import replace_file
from benchbase.core.machine import Machine
from benchbase.core.text import counted
from benchbase.engine.estimate import seconds_per_trial
from benchbase.engine.resume import refuse_changes
from benchbase.engine.setup import Setup
from benchbase.engine.stored_plan import describe_benchmark
from benchbase.engine.workspace import Workspace
from benchbase.execution import slurm
from benchbase.metrics.causes import find_cause
from benchbase.store import parts as stored_parts
from benchbase.store.request import Request
from benchbase.store.writer import RunWriter, new_manifest
from benchbase.suite.model import Benchmark, SlurmSettings
from benchbase.suite.saved import as_saved
from benchbase.suite.site import load_site

SAVED_SUITE = "suite.saved"
PRIVATE_ENTRIES = "BENCHBASE_PRIVATE_ENTRIES"


def plan_parts(
    workspace: Workspace, benchmarks: Sequence[Benchmark], request: Request, estimate: bool = True
) -> tuple[list[Part], dict[str, str]]:
    """The parts, and by name why any of them cannot be submitted."""
    site, flags = load_site(request.site), SlurmSettings.model_validate(request.slurm)
    parts = allocations.plan_parts(benchmarks, site, flags, request.array)
    if estimate and request.setup == "login" and not request.precision:
        parts = _with_time_limits(workspace, parts, benchmarks, request.repeat)
    if not request.each_node:
        return parts, {}
    if several := [benchmark.name for benchmark in benchmarks if benchmark.num_machines > 1]:
        raise BenchError(f"--each-node tests nodes one by one. Add --exclude {','.join(several)}.")
    spread, unusable = [], {}
    for part in parts:
        partitions = [o.partition("=")[2] for o in part.options if o.startswith("--partition=")]
        nodes = slurm.nodes(partitions[-1] if partitions else None)
        if not nodes:
            raise BenchError(
                "That partition has no node. `sinfo` lists those that --partition takes."
            )
        for node in nodes:
            spread.append(allocations.on_node(part, node.name, node.gpus))
            if not node.usable:
                unusable[spread[-1].name] = f"did not run: node {node.name} is {node.state}"
    if sum(len(part.benchmarks) for part in spread) * request.repeat > limits.RUN_JOBS:
        raise BenchError(f"The run is over the limit of {limits.RUN_JOBS:,} jobs. Select less.")
    return spread, unusable


def _with_time_limits(
    workspace: Workspace, parts: list[Part], benchmarks: Sequence[Benchmark], repeats: int
) -> list[Part]:
    """Where none is set and all have a history: twice the slowest known, and ten minutes."""
    seconds = seconds_per_trial(workspace, benchmarks, None)
    attempts = {benchmark.label: repeats * (1 + benchmark.retries) for benchmark in benchmarks}
    needs: dict[str, float] = defaultdict(float)
    for part in parts:  # the tasks of an array share one limit
        need = sum(seconds.get(label, math.inf) * attempts[label] for label in part.benchmarks)
        needs[part.allocation] = max(needs[part.allocation], need)
    return [
        part
        if needs[part.allocation] == math.inf
        or any(option.startswith(("--time=", "-t")) for option in part.options)
        else replace(
            part, options=[*part.options, f"--time={math.ceil(needs[part.allocation] / 30) + 10}"]
        )
        for part in parts
    ]


def asks_for_gpus(parts: Sequence[Part]) -> bool:
    return any(
        option.startswith(("--gres=gpu", "--gpus", "-G"))
        for part in parts
        for option in part.options
    )


def submissions(run: Path, parts: Sequence[Part]) -> list[tuple[list[Part], list[str], str]]:
    """For each call of sbatch: its parts, options and script."""
    together = defaultdict(list)
    for part in parts:
        together[part.allocation].append(part)
    calls = []
    for allocation, members in together.items():
        is_array = members[0].task is not None
        array = [f"--array={','.join(str(part.task) for part in members)}"] * is_array
        log = f"{allocation}{'-%a' * is_array}.log"
        folder = run / stored_parts.FOLDER
        options = allocations.job_options(
            f"bench-{run.name}", folder, log, [*array, *members[0].options]
        )
        command = shlex.join([sys.executable, "-m", "benchbase", "part", str(run), allocation])
        body = [f"exec {command}" + '-"$SLURM_ARRAY_TASK_ID"' * is_array]
        calls.append((members, options, allocations.batch_script(options, body)))
    return calls


def submit_run(
    workspace: Workspace, benchmarks: Sequence[Benchmark], request: Request, run: Path
) -> None:
    parts, unusable = plan_parts(workspace, benchmarks, request)
    submissions(run, parts)  # refuses what no script can hold, before any work
    workspace.base.create(workspace.progress)
    failures = _set_up(workspace, benchmarks, request)
    content = new_manifest(run.name, asdict(request), Machine()) | {
        "benchmarks": {b.label: describe_benchmark(workspace, b) for b in benchmarks},
        "slurm": {"parts": {part.name: asdict(part) for part in parts}},
    }
    RunWriter.create(run, content, workspace.secrets)
    with held_manifest(run, workspace.progress, workspace.secrets) as manifest:
        try:
            _submit(workspace, benchmarks, run, manifest, parts, unusable, failures)
        except BenchError:
            records = manifest["slurm"]["parts"].values()
            slurm.cancel([record["job_id"] for record in records if record.get("job_id")])
            shutil.rmtree(run)
            raise


def resubmit_run(
    workspace: Workspace, benchmarks: Sequence[Benchmark], request: Request, run: Path
) -> None:
    """Submit again the parts that lack a good result. Each skips the trials that it has."""
    with held_manifest(run, workspace.progress, workspace.secrets) as manifest:
        records = manifest["slurm"]["parts"]
        if any(map(stored_parts.is_open, records.values())):
            raise BenchError(
                f"{run.name} is still on Slurm. See `bench status`, or `bench cancel`."
            )
        refuse_changes(workspace, benchmarks, request, manifest, (), same_hardware=False)
        results = summarize(run).benchmarks.items()
        lacking = {(name, job.stored.host) for name, result in results for job in result.failures}
        names = {name for name, _ in lacking}
        planned, unusable = plan_parts(workspace, benchmarks, request)
        if {part.name: part.benchmarks for part in planned} != {
            n: r["benchmarks"] for n, r in records.items()
        }:
            raise BenchError(
                f"Cannot resume {run.name}: its nodes or its split into jobs would change."
            )
        parts = [
            part
            for part in planned
            if any(
                (name, part.node) in lacking if part.node else name in names
                for name in part.benchmarks
            )
        ]
        failures = _set_up(workspace, [b for b in benchmarks if b.name in names], request)
        for part in parts:
            records[part.name] = asdict(part)
            if own := stored_parts.load_part(run, part.name):
                replace_file(
                    stored_parts.part_path(run, part.name), json.dumps({**own, "state": "queued"})
                )
        manifest["request"] = asdict(request)
        _submit(workspace, benchmarks, run, manifest, parts, unusable, failures)


def _set_up(
    workspace: Workspace, benchmarks: Sequence[Benchmark], request: Request
) -> dict[str, str]:
    """Returns why any benchmark could not be installed or prepared."""
    failures: dict[str, str] = {}
    setup = Setup(workspace)
    for benchmark in benchmarks if request.setup == "login" else ():
        try:
            with setup.ready(benchmark):
                pass
        except PhaseError as error:
            if str(error) not in failures.values():
                workspace.progress.note(str(error))
            failures[benchmark.label] = str(error)
    return failures


def _submit(
    workspace: Workspace,
    benchmarks: Sequence[Benchmark],
    run: Path,
    manifest: dict[str, Any],
    parts: Sequence[Part],
    unusable: dict[str, str],
    failures: dict[str, str],
) -> None:
    suite = as_saved(workspace.suite)
    # The same entries as they are to run: in a mode, or as a trial's variant.
    suite["entries"] |= {
        f"/{b.label}": b.model_dump(mode="json", exclude_unset=True) for b in benchmarks
    }
    public = workspace.secrets.hide(suite)
    # Entries that hold a secret travel in the job's environment, never in a file of ours.
    private = {
        name: entry for name, entry in suite["entries"].items() if entry != public["entries"][name]
    }
    current_env = workspace.current_env and str(workspace.current_env)
    saved = {
        "suite": public,
        "private": list(private),
        "base": str(workspace.base.root),
        "current_env": current_env,
    }
    saved |= {
        "failures": workspace.secrets.hide(failures),
        "request": workspace.secrets.hide(manifest["request"]),
    }
    replace_file(run / stored_parts.FOLDER / SAVED_SUITE, json.dumps(saved, default=str))
    records = manifest["slurm"]["parts"]
    for part in parts:
        cannot = all(name in failures for name in part.benchmarks)
        if why := unusable.get(part.name) or (
            cannot and f"did not run: {failures[part.benchmarks[0]]}"
        ):
            records[part.name]["verdict"] = {"status": "failed", "message": why}
    calls = submissions(run, [part for part in parts if stored_parts.is_open(records[part.name])])
    with interrupts.deferred():  # a job whose id is lost could never be cancelled
        for members, options, script in calls:
            if interrupts.requested():
                break
            job_id = submit_script(
                script, options, {PRIVATE_ENTRIES: json.dumps(private)} if private else {}
            )
            for part in members:
                records[part.name]["job_id"] = (
                    job_id if part.task is None else f"{job_id}_{part.task}"
                )
    ids = [records[members[0].name]["job_id"].partition("_")[0] for members, _, _ in calls]
    listed = f": {', '.join(ids[:8])}{', ...' * (len(ids) > 8)}" if ids else ""
    workspace.progress.note(f"Submitted {run.name} as {counted(len(ids), 'Slurm job')}{listed}")


def submit_script(script: str, options: Sequence[str], env: dict[str, str]) -> str:
    try:
        return slurm.submit(script, options, env)
    except slurm.Refused as refusal:
        known = find_cause(str(refusal))
        remedy = known.remedy if known else "--dry-run shows the script, and `sinfo` what there is."
        raise BenchError(f"Slurm refused the job.\n{refusal}\n{remedy}") from None
