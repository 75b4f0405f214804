"""What differed between two sides, and was not varied by the experiment that stood in for them.

`ab` says `same`, and `bisect` says `none`, only if `unvaried` returns nothing. It starts from all
that runs record, and takes away what a recipe carries and what the rebuilt sides were seen to have.
So a new kind of record keeps a verdict from passing until something here accounts for it.
"""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from benchbase.analysis.differences import changed_values, recorded_by_both, settings_that_matter
from benchbase.analysis.results import BenchmarkResult
from benchbase.analysis.snapshots import context_of, load_snapshot, software_of
from benchbase.core.records import Struct, replace
from benchbase.engine.dataset import measure_dataset, prepared_fingerprint
from benchbase.engine.kept_projects import ITSELF
from benchbase.engine.programs import programs_of
from benchbase.engine.workspace import Candidate
from benchbase.envs.environment import unvaried_builds
from benchbase.envs.projects import local_path
from benchbase.envs.requirements import ARCHIVES
from benchbase.envs.unused_locks import unmeasured_changes
from benchbase.experiments.bench import Bench
from benchbase.experiments.commits import Commits
from benchbase.experiments.recipes import Gap, Missing, Recipe
from benchbase.experiments.working_tree import reached_by_commits, reached_by_runs
from benchbase.store.prepared import makers
from benchbase.store.runs import StoredRun
from benchbase.suite.additions import STORED_KEYS

Circumstances = dict[str, Any]
Key = tuple[str, ...]  # a place in them, such as ("tools", "cc")

_CARRIED_BY_A_RECIPE = ("code", "packages", "projects", "tuned")
# Both sides run in one place on purpose, and the hardware of that place is a record of its own.
_OPTIONS_OF_NO_EFFECT = ("on", "array", "device", "mode", "use_current_env")
# Like the arguments, these say what is done and read, which is meant to be alike on both sides.
_OF_THE_WORK = {"main", "metrics", "reader", "voir", "dataset", "dirs", "slurm", STORED_KEYS["git"]}
# A compiler is named before the hundreds of files that changed with it, and those before its work.
_LATER = {"build_inputs": 1, "built": 2, "builds": 2}
_MOST_NAMED = 8
_WORDING = {
    "image": "the container image",
    "python": "Python's patch release",
    "system": "the operating system",
    "driver": "the driver",
    "hardware": "the hardware",
    "data": "the data",
    "prepared": "the prepared data",
    "built": "the program that was built from the same sources",
    "builds": "the build of {}",
    "inherited": "the inherited {}",
    "modules": "the module {}",
    "programs": "the program {}",
    "build_inputs": "the build's input {}",
}


class Side(Struct, frozen=True):
    """One side of an experiment. With neither a run nor a commit, it is today's."""

    candidate: Candidate
    recipe: Recipe | None = None
    gaps: list[Gap] = []
    run: StoredRun | None = None
    commits: Commits | None = None  # which it was taken from, even as the working tree
    commit: str | None = None


def unvaried(bench: Bench, sides: Sequence[Side], results: Sequence[BenchmarkResult]) -> list[str]:
    """Name what could hide a difference. `results` has one of each side, if they were measured."""
    first, second = sides
    is_same_code = bool(first.recipe and second.recipe and first.recipe.code == second.recipe.code)
    harmless = (Missing.SECRET, Missing.FILES) if is_same_code else (Missing.SECRET,)
    gaps = [gap.text for side in sides for gap in side.gaps if gap.kind not in harmless]
    recorded = list(_recorded_differences(bench, sides, results))
    if len(recorded) > _MOST_NAMED:
        recorded[_MOST_NAMED:] = [f"{len(recorded) - _MOST_NAMED} more things changed"]
    of_the_repository = [*_in_the_working_tree(sides, results), *_changed_in_the_suite(sides)]
    if first.recipe and second.recipe and not is_same_code:
        gaps += _built_once_for_both(first.candidate)
    locks = unmeasured_changes(
        *(side.recipe.not_installed if side.recipe else None for side in sides)
    )
    if all(side.candidate.workspace.current_env for side in sides):
        gaps += unvaried_builds(*(w.environment(b) for w, b in (side.candidate for side in sides)))
    return list(dict.fromkeys([*recorded, *gaps, *of_the_repository, *locks]))


def _built_once_for_both(candidate: Candidate) -> list[str]:
    """Name the programs that a job, and no preparation, left in a folder that the sides share."""
    launch = candidate.workspace.launch(candidate.benchmark)
    dirs = launch.dirs
    left = [
        path
        for path in programs_of(launch).values()
        if path.is_relative_to(dirs.extra) or path.is_relative_to(dirs.cache)
    ]
    prepared = makers(dirs) if left else {}
    return [
        f"both sides run {path}, which one of them may have made; make it with `build`"
        for path in left
        if prepared.keys().isdisjoint([path, *path.parents])
    ]


def needs_results(bench: Bench, sides: Sequence[Side]) -> bool:
    """Say whether measuring the sides could tell `unvaried` anything."""
    first, second = sides
    if not (first.run and second.run):
        return bool(first.run or second.run or first.candidate.benchmark.build)
    is_one_recipe = first.recipe and second.recipe and first.recipe.key == second.recipe.key
    return not is_one_recipe and any(_recorded_differences(bench, sides, []))


def _in_the_working_tree(sides: Sequence[Side], results: Sequence[BenchmarkResult]) -> list[str]:
    outsides = filter(None, (result.stored.outside for result in results))
    read = [path for outside in outsides for path in outside.build_inputs]
    name = sides[0].candidate.benchmark.name
    notes = []
    for side, other in zip(sides, reversed(sides), strict=True):
        if side.commits and side.commit:
            notes += reached_by_commits(
                side.candidate, side.commits, side.commit, other.commit, read
            )
        elif side.run:
            now = other.run.benchmarks[name] if other.run else None
            notes += reached_by_runs(side.candidate, side.run.benchmarks[name], now)
    return notes


def _changed_in_the_suite(sides: Sequence[Side]) -> list[str]:
    """Every commit is built and run as today's suite says, whatever its own said."""
    entries = [
        side.commits.written_entry(side.commit) if side.commits and not side.run else None
        for side in sides
    ]
    if entries[0] is None or entries[1] is None:
        return []
    old, new = (settings_that_matter(entry) for entry in (entries[0], entries[1]))
    changed = sorted(key for key in {*old, *new} - _OF_THE_WORK if old.get(key) != new.get(key))
    return [f"the entry's {key} changed, and both sides got today's" for key in changed]


def _recorded_differences(
    bench: Bench, sides: Sequence[Side], results: Sequence[BenchmarkResult]
) -> Iterator[str]:
    if not any(side.run for side in sides):
        return  # both are made from today's machine and surroundings
    seen = [_as_measured(bench, *pair) for pair in zip(sides, results, strict=False)]
    if not seen and not all(side.run for side in sides):
        yield "today's surroundings were not seen"
        return
    name, cache = sides[0].candidate.benchmark.name, bench.workspace.base.cache
    meant = [
        load_snapshot(side.run.path, cache).circumstances(name) if side.run else seen[position]
        for position, side in enumerate(sides)
    ]
    old, new = (_flat(side) for side in recorded_by_both(*meant))
    rebuilt = [_flat(side) for side in seen]
    is_build_varied = False
    for key in sorted(old.keys() | new.keys(), key=lambda key: (_LATER.get(key[0], 0), key)):
        before, after = old.get(key), new.get(key)
        if before == after or _is_accounted_for(key, before, after, sides, meant):
            continue
        values = [side.get(key) for side in rebuilt]
        if values == [before, after]:
            is_build_varied |= key[0] in ("tools", "build_inputs")
            continue
        if key[0] == "builds" and is_build_varied and key[1] in meant[0].get("projects", ()):
            continue  # its sources were built again, with each side's variables
        # A program may differ with its folder or with each build, so its digest need not recur.
        if key[0] != "built" or not (is_build_varied or len(set(values)) == 2):
            yield _described(key, before, after)


def _as_measured(bench: Bench, side: Side, result: BenchmarkResult) -> Circumstances:
    stored, machine = result.stored, bench.machine
    if bench.backend.is_this_machine and result.was_set_up:  # its trials do not look at the data
        dataset, prepared = measure_dataset(*side.candidate), prepared_fingerprint(*side.candidate)
        stored = replace(stored, dataset=dataset, prepared=prepared)
    return {
        "hardware": machine.describe(),
        "system": machine.system,
        "driver": machine.driver,
        **software_of(stored),
        **context_of(stored, bench.request).as_circumstances(),
        "inherited": result.jobs[0].variables,
        "nodes": {},
    }


def _flat(value: Any, key: Key = ()) -> dict[Key, Any]:
    if not isinstance(value, dict):
        return {key: value}
    flat: dict[Key, Any] = {}
    for name, inner in value.items():
        flat |= _flat(inner, (*key, name))
    return flat


def _is_accounted_for(
    key: Key, before: Any, after: Any, sides: Sequence[Side], meant: Sequence[Circumstances]
) -> bool:
    """Say whether the recipes carry this difference, or it is merely one of place."""
    kind, name = key[0], key[1] if len(key) > 1 else ""
    if kind == "settings":
        return name != "slurm"  # the sides share an allocation
    if kind == "options":
        return name in _OPTIONS_OF_NO_EFFECT
    if kind == "python":
        return str(before).split(".")[:2] != str(after).split(".")[:2]
    if kind == "nodes":  # each node is held only to itself
        return key[2] == "inherited" or any(name not in side["nodes"] for side in meant)
    if kind == "inherited":
        return _is_only_a_place(name, before, after)
    if kind == "builds":
        return name == ITSELF or _is_built_from_its_sources(name, sides, meant)
    if kind == "data":  # only one of the entries has a `dataset`
        return None in (before, after) and any("dataset" not in m["settings"] for m in meant)
    return kind == "host" or kind in _CARRIED_BY_A_RECIPE


def _is_only_a_place(variable: str, before: str | None, after: str | None) -> bool:
    """A scheduler gives each job other devices, and a temporary folder beside the last one's."""
    if variable == "TMPDIR" and before and after:
        parents = {os.path.dirname(folder.rstrip("/")) for folder in (before, after)}
        return len(parents) == 1 and parents != {"/"}
    return variable.endswith(("_VISIBLE_DEVICES", "_DEVICE_ORDINAL"))


def _is_built_from_its_sources(
    package: str, sides: Sequence[Side], meant: Sequence[Circumstances]
) -> bool:
    """Two runs' builds of the same sources differ for a reason that is not in those sources."""
    name, runs = sides[0].candidate.benchmark.name, [side.run for side in sides if side.run]
    path = local_path(runs[0].benchmarks[name].sources.get(package, ""))
    if not path or path.name.endswith(ARCHIVES):
        return False
    sources = {side.get("projects", {}).get(package) for side in meant}
    return len(runs) == 1 or len(sources) == 2


def _described(key: Key, before: Any, after: Any) -> str:
    kind, name = key[0], ".".join(key[1:])
    if kind == "tools":
        subject = f"the inherited {name[1:]}" if name.startswith("$") else f"the tool {name}"
    else:
        subject = _WORDING[kind].format(name) if kind in _WORDING else ".".join(key)
    if kind in ("image", "data", "prepared", "built", "builds", "programs", "build_inputs"):
        return f"{subject} changed"  # digests tell a reader nothing
    [values] = changed_values(before, after)
    return f"{subject} changed ({values.removeprefix(': ')})"
