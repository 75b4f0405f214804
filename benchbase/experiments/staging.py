"""Workspaces for experiments. They live in a scratch folder, and change nothing of the user's."""

import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from benchbase.core import ownership
from benchbase.core.errors import BenchError
from benchbase.core.files import digest, replace_file
from benchbase.core.records import replace
from benchbase.engine.prepare import Preparation
from benchbase.engine.workspace import Candidate, Workspace
from benchbase.envs.environment import HOST_PYTHON
from benchbase.envs.venv import outdated_because
from benchbase.experiments.recipes import Recipe
from benchbase.store.base import Context
from benchbase.store.locks import is_abandoned
from benchbase.store.manifest import LOCK
from benchbase.store.scratch import NAME, scratch_in
from benchbase.suite.additions import STORED_KEYS, EntryAdditions
from benchbase.suite.model import Benchmark, Suite
from benchbase.suite.tree import Place, Tree

# All that an experiment puts at the top of its folder.
_IN_A_SCRATCH = re.compile(
    r"commits|definition|source|code|venv|data|shared|kept|projects|tmp\w{8}"
)


def scratch_folder(context: Context) -> AbstractContextManager[Path]:
    """Make one under the base, so that uv can link packages. Remove those of killed experiments."""
    parent = context.base.root / "experiments"
    for folder in parent.glob(NAME):
        with suppress(OSError):
            if _is_unmarked_scratch(folder) and is_abandoned(folder / LOCK):
                ownership.claim(folder, is_known=True)
    return scratch_in(parent, prefix="")


def _is_unmarked_scratch(folder: Path) -> bool:
    """Version 0.1.0 put no mark on them."""
    names = set(os.listdir(folder))
    if folder.is_symlink() or LOCK not in names or len(names) == 1:
        return False
    return all(_IN_A_SCRATCH.fullmatch(name) for name in names - {LOCK})


def suite_of(benchmarks: Sequence[Benchmark], scratch: Path) -> Suite:
    """Return a suite with nothing beside its path, so that today's constraints have no say."""
    path, written = scratch / "suite" / "stored", Tree()
    for benchmark in benchmarks:
        written.put(benchmark.name, Tree(), Place("the stored settings", None, path.parent))
    return Suite(path, {benchmark.name: benchmark for benchmark in benchmarks}, (), written)


def _with(side: Candidate, dirs: dict[str, Any]) -> Candidate:
    folders = side.benchmark.dirs.model_copy(update={key: str(path) for key, path in dirs.items()})
    benchmark = side.benchmark.model_copy(update={"dirs": folders})
    suite = side.workspace.suite
    changed = replace(suite, benchmarks={**suite.benchmarks, benchmark.name: benchmark})
    return Candidate(replace(side.workspace, suite=changed), benchmark)


def _with_data(side: Candidate, scratch: Path, same_data: bool) -> Candidate:
    """Give it the base's data if that was prepared by the same means, or else a folder of its own."""
    added = EntryAdditions(data_must_match=() if same_data else ("method",))
    side = _with(Candidate(side.workspace, side.benchmark.with_additions(added)), {})
    if (code := side.workspace.code(side.benchmark)) is None:
        return side
    preparation = Preparation(side.workspace, side.benchmark, code.source_digests(), {})
    if preparation.is_done() or same_data:
        return side
    means = digest([preparation.method, preparation.outside()])
    return _with(side, {"data": scratch / "data" / means})


def staged_recipe(home: Workspace, recipe: Recipe, scratch: Path, same_data: bool) -> Candidate:
    entry = {**recipe.settings, "name": recipe.name, "install_group": recipe.name}
    entry["install_variant"] = entry["install_variant"].replace("unpinned", "exact")
    entry |= {"slurm": recipe.slurm} if recipe.slurm else {}
    if recipe.code:
        entry["definition"] = folder = scratch / "definition" / recipe.key
        if not folder.exists():
            shutil.copytree(recipe.code, folder, symlinks=True)  # its links are to data sets
        entry["pip"] = {"project": False}  # the recipe says what is installed
        if recipe.is_listed:
            entry |= EntryAdditions(lists_all_packages=True).as_stored()
        if recipe.projects and not entry.get("container"):
            entry |= EntryAdditions(
                shared_packages=scratch / "shared" / recipe.packages_key
            ).as_stored()
        # Its own requirements are not kept, and may be its only sign of Python.
        if recipe.packages or recipe.projects:
            (folder / "requirements.txt").touch()
        if recipe.packages and recipe.python != HOST_PYTHON and not entry.get("container"):
            entry["python"] = recipe.python
    # If the base lies in a repository, git would lead a script from here to today's files.
    restored = entry.get(STORED_KEYS["restored_variables"], {})
    restored = {**restored, "GIT_CEILING_DIRECTORIES": str(scratch)}
    entry |= EntryAdditions(restored_variables=restored).as_stored()
    try:
        benchmark = Benchmark.from_stored(entry)
    except ValidationError as error:
        problem = error.errors()[0]
        raise BenchError(
            f"The stored settings of {recipe.name} cannot be read: {problem['loc']}: {problem['msg']}."
        ) from None
    current_env = None if recipe.in_current_env is None else home.current_env
    workspace = replace(home, suite=suite_of([benchmark], scratch), current_env=current_env)
    local = [f"{name} @ {project.folder.as_uri()}" for name, project in recipe.projects.items()]
    environment = workspace.environment(benchmark)
    for member in environment.members if environment else ():  # a benchfile names its own files
        assert member.pinned_path
        replace_file(member.source, "".join(f"{line}\n" for line in recipe.in_current_env or local))
        replace_file(member.pinned_path, "".join(f"{line}\n" for line in recipe.pinned_lines))
    dirs = {"venv": scratch / "venv" / recipe.software_key, "code": scratch / "code" / recipe.key}
    return _with_data(_with(Candidate(workspace, benchmark), dirs), scratch, same_data)


def unstage(recipe: Recipe, kept: Recipe, scratch: Path) -> None:
    """Free the room of a recipe that has been measured, apart from what it shares with `kept`."""
    if recipe.key != kept.key:
        ownership.discard(scratch / "definition" / recipe.key)
        ownership.discard(scratch / "code" / recipe.key)
    if recipe.software_key != kept.software_key:
        ownership.discard(scratch / "venv" / recipe.software_key)


def staged_overrides(
    plain: Candidate, side: Candidate, scratch: Path, same_data: bool
) -> Candidate:
    """`side` is `plain` with overrides. It keeps the usual environment if that needs no rebuilding."""
    usual = plain.workspace.environment(plain.benchmark)
    needed = side.workspace.environment(side.benchmark)
    if needed and not side.workspace.current_env:
        is_outdated = needed.path.exists() and outdated_because(needed)
        if not usual or usual.inputs != needed.inputs or is_outdated:
            side = _in_another_environment(
                side, needed.path, scratch / "venv" / digest(needed.inputs)
            )
    folder = Path(tempfile.mkdtemp(dir=scratch))
    return _with_data(_with(side, {"code": folder / "code"}), scratch, same_data)


def _in_another_environment(side: Candidate, usual: Path, other: Path) -> Candidate:
    """Move every entry that shares the side's environment, since they are installed together."""
    workspace, benchmark = side
    for member in side.workspace.sharing[usual]:
        workspace, moved = _with(Candidate(workspace, member), {"venv": other})
        if member.name == benchmark.name:
            benchmark = moved
    return Candidate(workspace, benchmark)
