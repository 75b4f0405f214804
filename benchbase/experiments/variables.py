"""Giving a stored run the variables that it inherited, so that a difference in them can show."""

import os
import re
from collections.abc import Sequence

from benchbase.analysis.snapshots import load_snapshot
from benchbase.core.records import replace
from benchbase.core.secrets import MASK
from benchbase.envs import toolchain
from benchbase.experiments.recipes import Recipe
from benchbase.planning.variables import inherited_variables
from benchbase.store.base import Context
from benchbase.store.runs import StoredRun
from benchbase.suite.additions import EntryAdditions

# These say what a scheduler or `module` did. Setting them would not do it again.
_NOT_OURS_TO_SET = re.compile(r"\w+_(VISIBLE_DEVICES|DEVICE_ORDINAL)|SLURM_\w+|LOADEDMODULES")


def with_its_variables(
    context: Context, recipe: Recipe, run: StoredRun, runs: Sequence[StoredRun]
) -> Recipe:
    """Restore those that differ from the other run's, or from today's if `runs` has no other."""
    recorded = [_recorded(context, stored, recipe.name) for stored in runs]
    mine = recorded[runs.index(run)]
    sides = [variables for variables in recorded if variables is not None]
    if mine is None or len(sides) < len(runs):
        return recipe
    if len(runs) == 1:
        sides.append(_todays(recipe))
    first, second = sides
    restored = {
        name: mine.get(name)
        for name in sorted(first.keys() | second.keys())
        if _can_be_varied(name, first.get(name), second.get(name))
    }
    if not restored:
        return recipe
    added = EntryAdditions(restored_variables=restored).as_stored()
    return replace(recipe, settings=recipe.settings | added)


def _recorded(context: Context, run: StoredRun, name: str) -> dict[str, str] | None:
    of_jobs = load_snapshot(run.path, context.base.cache).circumstances(name)["inherited"]
    tools = run.benchmarks[name].tools.items()
    of_the_build = {tool[1:]: value for tool, value in tools if tool.startswith("$")}
    return None if of_jobs is None else of_the_build | of_jobs


def _todays(recipe: Recipe) -> dict[str, str]:
    set_by_entry = recipe.settings.get("env", {})
    variables = inherited_variables(os.environ, os.environ, ())
    variables |= recipe.read_by_its_builds(os.environ)
    if recipe.settings.get("build"):
        variables |= toolchain.build_variables("", os.environ)
    return {name: value for name, value in variables.items() if name not in set_by_entry}


def _can_be_varied(name: str, first: str | None, second: str | None) -> bool:
    """A path that has gone cannot be put back by naming it."""
    if first == second or _NOT_OURS_TO_SET.fullmatch(name) or MASK in f"{first}{second}":
        return False
    parts = [set(re.split(r"[:\s]", value or "")) for value in (first, second)]
    if name == "PATH" and None in (first, second):
        return False
    return all(os.path.exists(part) for part in parts[0] ^ parts[1] if part.startswith("/"))
