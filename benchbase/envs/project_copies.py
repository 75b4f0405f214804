"""The copy of a local project that is built in its place, since builds leave files.

Copies lie under a temporary folder `work`, each at its original's whole path. The folders around a
copy are mirrors: real folders that hold a link to each entry of their original.
"""

import json
import os
import re
import shutil
from pathlib import Path

from benchbase.core import ownership
from benchbase.envs import projects

_FOLDER = "projects"


def from_a_copy(line: str, work: Path) -> str:
    """Return a requirement's line, with any folder that it installs replaced by a copy."""
    if line.startswith("-"):
        return line  # an editable project is meant to be used where it is
    source = projects.local_path(line)
    if not source or not source.is_dir():
        return line
    # A build may read ../VERSION or ask git, so what lies around it is there too, as links.
    surroundings = _folders_around(source)
    for folder in reversed(surroundings):
        _mirror(folder, work)
    top = surroundings[-1]
    is_below_its_checkout = (top / ".git").exists() and not (source / ".git").exists()
    checkout = top if is_below_its_checkout else source
    # A build that asks git needs the whole checkout copied, since git takes a link for a change.
    _copy(checkout if is_below_its_checkout and projects.asks_git(source) else source, work)
    _separate_git_index(checkout, work)
    copy = _place(source, work)
    if [name for name in projects.SETTINGS if os.path.lexists(copy / name)] == ["setup.cfg"]:
        # No installer takes a folder that has only this file.
        (copy / "setup.py").write_text("import setuptools\n\nsetuptools.setup()\n")
    return projects.with_path(line, copy)


def _folders_around(source: Path) -> list[Path]:
    """Return a folder's parents up to the nearest git checkout, or else only the first."""
    parents = list(source.parents)
    for depth, parent in enumerate(parents):
        if (parent / ".git").exists():
            return parents[: depth + 1]
    return parents[:1]


def _separate_git_index(checkout: Path, work: Path) -> None:
    """Give a copy a .git of its own, which links to the original's objects.

    Otherwise a build's `git describe` would write what it sees of the copy into the user's index.
    """
    original = checkout / ".git"
    copy = _place(checkout, work) / ".git"
    if not original.exists() or (copy.is_dir() and not copy.is_symlink()):
        return
    if original.is_file():  # of a worktree or a submodule
        original = checkout / original.read_text().removeprefix("gitdir:").strip()
    ownership.remove(copy)
    copy.mkdir()
    for entry in original.glob("*"):
        if entry.name == "commondir":
            common_folder = (original / entry.read_text().strip()).resolve()
            (copy / entry.name).write_text(str(common_folder))
        elif entry.name == "config":  # a submodule's says where its files are
            settings = re.sub(rb"(?m)^\s*worktree *=.*", b"", entry.read_bytes())
            (copy / entry.name).write_bytes(settings)
        elif entry.name in ("HEAD", "index"):
            shutil.copy(entry, copy)
        else:
            (copy / entry.name).symlink_to(entry)


def from_the_original(line: str, work: Path) -> str:
    """Return a text with the address of each copy replaced by that of its original."""
    return line.replace((work / _FOLDER).as_uri(), "file://")


def name_the_originals(prefix: Path, work: Path) -> None:
    """Make an environment's packages name their originals, so that a run records those."""
    for file in prefix.glob("lib*/python*/site-packages/*.dist-info/direct_url.json"):
        origin = json.loads(file.read_bytes())
        url = from_the_original(origin["url"], work)
        if url != origin["url"]:
            file.write_text(json.dumps(origin | {"url": url}))


def beside_its_neighbours(folder: Path, work: Path, levels: int) -> Path:
    """Return a place for another version of a folder, from which `../other` leads where it did."""
    for parent in reversed(list(folder.parents)[:levels]):
        _mirror(parent, work)
    place = _place(folder, work)
    if place.is_symlink():
        ownership.remove(place)
    return place


def _place(path: Path, work: Path) -> Path:
    return work / _FOLDER / path.relative_to("/")


def _mirror(folder: Path, work: Path) -> Path:
    """Make a folder's place a real folder, with a link to each entry that it lacks."""
    root = work / _FOLDER
    ownership.claim(root)
    mirror = _place(folder, work)
    for step in (*reversed(mirror.parents), mirror):
        if step.is_relative_to(root) and step.is_symlink():
            ownership.remove(step)  # or what is written next would land in the original
            _mirror(Path("/", step.relative_to(root)), work)
    mirror.mkdir(parents=True, exist_ok=True)
    for entry in folder.glob("*"):
        if not os.path.lexists(mirror / entry.name):
            (mirror / entry.name).symlink_to(entry)
    return mirror


def _copy(folder: Path, work: Path) -> None:
    """Mirror a folder, and put a copy in place of each link to something that a build may change."""
    mirror = _mirror(folder, work)
    for entry in folder.glob("*"):
        link = mirror / entry.name
        if projects.is_output(entry) or projects.is_build_tree(entry):
            if link.is_symlink():  # setuptools would pack the stale files of an earlier build
                ownership.remove(link)
        elif entry.is_dir() and not entry.is_symlink() and not projects.is_foreign(entry):
            _copy(entry, work)
        elif link.is_symlink() and entry.is_file() and not projects.is_large(entry):
            ownership.remove(link)
            shutil.copy2(entry, link)
