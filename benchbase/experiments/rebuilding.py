"""Stored runs as the subject of an experiment, and what of them cannot be had again."""

import platform
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from benchbase.backends.choice import backend_of
from benchbase.core.errors import BenchError, PhaseError
from benchbase.core.machine import Machine
from benchbase.core.selection import Names
from benchbase.engine.build import Build
from benchbase.engine.dataset import dataset_path, measure_dataset, prepared_fingerprint
from benchbase.engine.opening import overlaid
from benchbase.engine.workspace import Candidate, Workspace
from benchbase.envs.environment import HOST_PYTHON
from benchbase.envs.images import image_digest
from benchbase.experiments.packages import installable
from benchbase.experiments.recipes import Gap, Recipe, from_run
from benchbase.experiments.staging import suite_of
from benchbase.hardware.inventory import detect
from benchbase.store.base import Context
from benchbase.store.manifest import State
from benchbase.store.request import Kind, Request, RunOptions
from benchbase.store.runs import StoredBenchmark, StoredRun


def open_stored(
    context: Context, options: RunOptions, runs: Sequence[StoredRun]
) -> tuple[Workspace, list[str], Request]:
    """It needs no suite. Also returns the selected benchmarks that started in all these runs."""
    for run in runs:
        if run.damage or run.state is State.UNKNOWN:
            raise BenchError(
                run.damage
                or f"{run.name} has no manifest, as milabench's runs do not, "
                "so its code and packages are unknown."
            )
    request = overlaid(Request(mode=runs[0].request.mode, kind=Kind.EXPERIMENT), options)
    if not (backend := backend_of(request)).is_this_machine:  # with the resources that it had
        then = runs[-1].request
        request = overlaid(overlaid(request, RunOptions(site=then.site, slurm=then.slurm)), options)
    words = {
        name: stored.entry.selectors(name)
        for name, stored in runs[0].benchmarks.items()
        if not stored.is_variant
        and (not request.only or name in request.only)
        and all(name in run.benchmarks and run.benchmarks[name].code for run in runs)
    }
    if not words or not (
        names := Names(words, "benchmark that ran").chosen(request.select, request.exclude)
    ):
        subject = " and ".join(run.name for run in runs)
        raise BenchError(f"No benchmark of an ordinary run started in {subject}.")
    if backend.is_this_machine:
        backend.adapted([], request)
    base, hardware = context.base, detect(request.device if backend.is_this_machine else ())
    base.create(context.progress)
    home = Workspace(base, context.progress, context.secrets, suite_of([], base.root), hardware)
    return home, names, request


def rebuilt(home: Workspace, run: StoredRun, name: str, scratch: Path) -> tuple[Recipe, list[Gap]]:
    """Return a run's recipe and what of it cannot be restored, which is also said at once."""
    recipe, lacking = from_run(run, name, scratch)
    recipe, withdrawn = installable(home, recipe)
    gaps = [Gap(gap.kind, f"{name}: {gap.text}") for gap in (*lacking, *withdrawn)]
    for gap in gaps:
        home.progress.warn(f"Not restored from {run.name}: {gap.text}.")
    return recipe, gaps


def unlike_machine(then: Machine, now: Machine) -> list[str]:
    pairs = {
        "hardware": (then.describe(), now.describe()),
        "driver": (then.driver, now.driver),
        "operating system": (then.system, now.system),
    }
    return [
        f"the {what}: it was {old or 'none'}, and is {new or 'none'}"
        for what, (old, new) in pairs.items()
        if old != new
    ]


def unlike_inputs(stored: StoredBenchmark, candidate: Candidate) -> list[str]:
    """Name what the rebuilt benchmark gets otherwise than the stored one did."""
    workspace, benchmark = candidate
    python = platform.python_version()
    notes = []
    if benchmark.container:
        if image_digest(benchmark.container, workspace.base.cache) != stored.image:
            notes.append(f"its image, since {benchmark.container.image} has changed")
    elif (stored.python or "").startswith(f"{HOST_PYTHON}.") and stored.python != python:
        notes.append(f"Python {stored.python}: {python} stands in")
    if benchmark.build:
        with suppress(PhaseError):  # its run will say which module is gone
            workspace.load_modules(benchmark)
            others = Build(workspace, benchmark, {}).other_compilers(stored.tools)
            notes += [f"its compiler {name}, which was {stored.tools[name]}" for name in others]
    path = dataset_path(workspace, benchmark)
    if stored.dataset and path and path.exists():
        now = measure_dataset(workspace, benchmark)
        if not now or now.fingerprint != stored.dataset.fingerprint:
            notes.append(f"its data, since {path} has changed")
    elif stored.prepared:
        if prepared_fingerprint(workspace, benchmark) not in (None, stored.prepared):
            notes.append("its data, since what was prepared has changed")
    elif stored.code and "prepare.py" in stored.code.files and not stored.dataset:
        notes.append("its data for certain: without a `dataset` key, no fingerprint was taken")
    return notes
