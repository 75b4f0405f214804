"""What reproduce, ab, bisect and pin --verify share."""

from argparse import Namespace
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from benchbase.analysis.snapshots import load_snapshots
from benchbase.cli.output import base_of
from benchbase.core.errors import BenchError, suggest
from benchbase.engine.workspace import Workspace
from benchbase.experiments.ab import Budget
from benchbase.experiments.packages import installable
from benchbase.experiments.recipes import Recipe, from_run
from benchbase.experiments.staging import suite_of
from benchbase.hardware.inventory import detect
from benchbase.store.base import Base
from benchbase.store.runs import StoredRun


def budget_of(arguments: Namespace) -> Budget:
    return Budget(arguments.max_pairs, arguments.pairs_budget_s, arguments.min_effect)


def bare_workspace(arguments: Namespace) -> Workspace:
    """For work on stored runs, which needs no suite."""
    base = base_of(arguments)
    base.create(arguments.progress)
    hardware = detect(arguments.device or ())
    return Workspace(suite_of([], base.root), base, hardware, arguments.progress, arguments.secrets)


def chosen_names(arguments: Namespace, runs: Sequence[StoredRun]) -> list[str]:
    """The selected benchmarks that started in all these runs."""
    for run in runs:
        if run.state == "unknown":
            raise BenchError(
                f"{run.name} has no manifest, as milabench's runs do not, "
                "so its code and packages are unknown."
            )
    words = {}
    for name, stored in runs[0].benchmarks.items():
        if all(name in run.benchmarks and run.benchmarks[name].code for run in runs):
            entry = stored.entry
            words[name] = [name, entry.get("group", name), *entry.get("tags", ())]

    def matched(patterns: Sequence[str]) -> set[str]:
        names: set[str] = set()
        for pattern in patterns:
            found = {n for n, own in words.items() if any(fnmatchcase(w, pattern) for w in own)}
            if not found:
                raise BenchError(f"'{pattern}' matches nothing that ran.{suggest(pattern, words)}")
            names |= found
        return names

    kept = matched(arguments.select) if arguments.select else set(words)
    names = [name for name in words if name in kept - matched(arguments.exclude or ())]
    if runs[0].holds_variants or not names:
        subject = " and ".join(run.name for run in runs)
        raise BenchError(f"No benchmark of an ordinary run started in {subject}.")
    return names


def rebuilt(
    workspace: Workspace, run: StoredRun, name: str, scratch: Path
) -> tuple[Recipe, list[str]]:
    """Says at once what cannot be restored, and returns that too."""
    recipe, lacking = from_run(run, name, scratch)
    recipe, withdrawn = installable(workspace, recipe)
    notes = [f"{name}: {note}" for note in (*lacking, *withdrawn)]
    for note in notes:
        workspace.progress.warn(f"Not restored from {run.name}: {note}.")
    return recipe, notes


def unrestorable_variables(base: Base, runs: Sequence[StoredRun], name: str) -> list[str]:
    """A rebuilt run inherits today's variables, so a difference in the runs' own cannot show."""
    snapshots = load_snapshots([run.path for run in runs], base.cache)
    old, new = (run.circumstances(name)["inherited"] for run in snapshots)
    if old is None or new is None:
        return []
    changed = sorted({variable for variable, _ in old.items() ^ new.items()})
    return [f"the inherited {', '.join(changed)} changed, which is not rebuilt"] if changed else []
