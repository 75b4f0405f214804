"""Locks and pins that a user could believe to be in force, but that do not decide what is installed."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from benchbase.envs import version_locks
from benchbase.envs.lockfiles import PYLOCK, UV_LOCK, variant_written_for
from benchbase.envs.needs import Needs, excluded_by_the_site
from benchbase.envs.projects import local_path
from benchbase.envs.requirements import read_requirements
from benchbase.envs.stamps import file_digest

# These hold packages that no installer of ours can install.
_OF_CONDA = re.compile(r"pixi\.lock|(.*\.)?conda-lock\.ya?ml|conda-\w+-\w+\.lock")
# A command that starts with one of these programs installs the lock by itself.
_TOOLS = {
    "uv": UV_LOCK,
    "pixi": "pixi.lock",
    "poetry": version_locks.POETRY,
    "pdm": version_locks.PDM,
    "pipenv": version_locks.PIPENV,
}


def _locks_in(folder: Path) -> list[Path]:
    names = (UV_LOCK, PYLOCK, *version_locks.NAMES)
    files = sorted(folder.glob("*lock*"))
    return [
        file
        for file in files
        if (file.name in names or _OF_CONDA.fullmatch(file.name)) and file.is_file()
    ]


def _lists_other_packages(file: Path, needs: Needs) -> bool:
    """Say whether a requirements.txt beside the source is more than a pointer to that source."""
    if file == needs.source or file == needs.pinned_path or not file.is_file():
        return False
    return not set(read_requirements(file).portable) <= set(needs.requirements.portable)


def _unused(needs: Needs, in_current_env: bool, command: Sequence[str]) -> Iterator[Path]:
    in_force = set() if in_current_env else _locks_in_force(needs)
    installed_by_the_command = _TOOLS.get(Path(command[0]).name) if command else None
    for lock in _locks_in_sight(needs):
        is_used = lock in in_force or lock.name == installed_by_the_command
        if not is_used and not variant_written_for(lock):
            yield lock


def _locks_in_force(needs: Needs) -> set[Path]:
    paths = [needs.lock, needs.versions.path if needs.versions else None]
    return {_in_its_real_folder(path) for path in paths if path}


def _locks_in_sight(needs: Needs) -> list[Path]:
    """Return the locks in a benchmark's folder, and in the local projects that it requires."""
    folder = needs.folder.resolve()
    locks = _locks_in(folder)
    # Beside a lock or a variant's own compiled file, it is an export, or is for another variant.
    is_an_export = needs.lock or (needs.pinned and needs.pinned.inputs is None)
    if not is_an_export and _lists_other_packages(needs.compiled_path, needs):
        locks.append(_in_its_real_folder(needs.compiled_path))
    if not needs.lock:  # which would overrule the locks of the projects that it lists
        for project in dict.fromkeys(map(local_path, needs.requirements.direct)):
            if project and project != folder:
                locks += _locks_in(project)
    return locks


def _in_its_real_folder(file: Path) -> Path:
    """Follow the links to a file's folder, but not the file itself if it is one."""
    return file.parent.resolve() / file.name


def unused_locks(needs: Needs, in_current_env: bool, command: Sequence[str]) -> list[str]:
    """Return a warning for each lock that is present but not used."""
    return [
        f"{needs.name}: {lock} is not used, {_why(needs, lock, in_current_env)}."
        for lock in _unused(needs, in_current_env, command)
        # The active environment may well be the one that conda or pixi made from it.
        if not (in_current_env and _OF_CONDA.fullmatch(lock.name))
    ]


def _why(needs: Needs, lock: Path, in_current_env: bool) -> str:
    """Return the clause that says why a lock is not used, with any remedy."""
    if in_current_env:
        return "since --use-current-env ignores pins"
    if _OF_CONDA.fullmatch(lock.name):
        return (
            "since benchbase installs no conda packages. To measure them, activate their "
            "environment and pass --use-current-env"
        )
    if needs.pinned_path is None:
        return "since the variant is unpinned"
    if lock.parent not in (needs.folder.resolve(), needs.source.parent.resolve()):
        return (
            f"since its project is only a requirement. To use it, make {lock.parent} the definition"
        )
    if lock.name == needs.compiled_path.name:
        return (
            f"since {needs.source.name} is. To use it as a lock, give each of its packages an "
            "exact version, as pip-compile does"
        )
    if needs.lock:
        return f"since {needs.lock.name} is"
    if needs.pinned and needs.pinned.inputs is None and lock.name != UV_LOCK:
        return f"since {needs.pinned_path.name} is"
    if needs.versions and lock.name in version_locks.NAMES:
        return f"since {needs.versions.path.name} is"
    return "since the folder is not installed as a project. For that, set pip: {project: true}"


class Unused(NamedTuple):
    """One side's version of a lock that is not used, or of a pin that is overruled."""

    content: str
    export: str | None = None  # a digest of the files in force, if they may be made from it


def not_installed(needs: Needs, in_current_env: bool, command: Sequence[str]) -> dict[str, Unused]:
    """Return each unused lock and each overruled pin, by a name that every commit shares."""
    unused = {}
    for lock in _unused(needs, in_current_env, command):
        is_beside_it = lock.parent == needs.folder.resolve()
        is_exported = is_beside_it and not _OF_CONDA.fullmatch(lock.name)
        name = os.path.relpath(lock, needs.folder.resolve())
        unused[name] = Unused(file_digest(lock) or "", needs.fingerprint if is_exported else None)
    if not in_current_env:
        for pin in excluded_by_the_site(needs):
            name = f"the pin of {pin.name}, which the site's constraints exclude,"
            unused[name] = Unused(pin.version)
    return unused


def unmeasured_changes(
    old: Mapping[str, Unused] | None, new: Mapping[str, Unused] | None
) -> list[str]:
    """Given `not_installed` of two sides, return the differences that measuring them cannot show."""
    if old is None or new is None:
        return []
    changes = []
    for name in sorted(old.keys() | new.keys()):
        before = old.get(name, Unused(""))
        after = new.get(name, Unused(""))
        # A requirements.txt that is exported from the lock has changed with it, and was measured.
        is_followed = before.export and after.export and before.export != after.export
        if before.content != after.content and not is_followed:
            changes.append(f"{name} differs, but is not what gets installed")
    return changes
