"""Local projects are built from a copy, since a build leaves files wherever it runs."""

import json
import os
import re
import shutil
from pathlib import Path
from urllib.parse import unquote

_FOLDER = "projects"
_LINKED_BYTES = 16 * 2**20  # a larger file is data, which no build changes
_LEFT_BY_BUILDS = re.compile(r"__pycache__|.*\.egg-info")


def from_a_copy(line: str, work: Path) -> str:
    """A requirement's line, with any folder that it installs replaced by a copy under `work`."""
    found = re.search(r"file://([^\s\[#;]+)", line)
    if line.startswith("-") or not found or not (source := Path(unquote(found[1]))).is_dir():
        return line  # an editable one is meant to be used where it is
    # A build may read ../VERSION or ask git, so what lies around it is there too, as links.
    above = list(source.parents)
    top = next((n for n, folder in enumerate(above) if (folder / ".git").exists()), 0)
    for folder in reversed(above[: top + 1]):
        _mirror(folder, work)
    _copy(source, work)
    return line.replace(found[0], _place(source, work).as_uri())


def _place(path: Path, work: Path) -> Path:
    return work / _FOLDER / path.relative_to("/")


def _mirror(folder: Path, work: Path) -> Path:
    """A real folder, with a link to each entry that it lacks."""
    mirror = _place(folder, work)
    for step in (*reversed(mirror.parents), mirror):
        if step.is_relative_to(work / _FOLDER) and step.is_symlink():
            step.unlink()  # or what is written next would land in the original
            _mirror(Path("/", step.relative_to(work / _FOLDER)), work)
    mirror.mkdir(parents=True, exist_ok=True)
    for entry in folder.glob("*"):
        if not os.path.lexists(mirror / entry.name):
            (mirror / entry.name).symlink_to(entry)
    return mirror


def _copy(folder: Path, work: Path) -> None:
    mirror = _mirror(folder, work)
    for entry in folder.glob("*"):
        link = mirror / entry.name
        if _LEFT_BY_BUILDS.fullmatch(entry.name) or (
            entry.name == "build" and any(entry.glob("bdist.*"))
        ):
            if link.is_symlink():  # setuptools would pack the stale files of an earlier build
                link.unlink()
        elif entry.is_dir() and not entry.is_symlink() and not _is_not_source(entry):
            _copy(entry, work)
        elif link.is_symlink() and entry.is_file() and entry.stat().st_size <= _LINKED_BYTES:
            link.unlink()
            shutil.copy2(entry, link)


def _is_not_source(folder: Path) -> bool:
    is_base = (folder / "runs").is_dir() and (folder / "locks").is_dir()
    return is_base or folder.name == ".git" or (folder / "pyvenv.cfg").exists()


def name_the_originals(prefix: Path, work: Path) -> None:
    """So that a run records where each project really is."""
    for file in prefix.glob("lib*/python*/site-packages/*.dist-info/direct_url.json"):
        origin = json.loads(file.read_bytes())
        if origin["url"].startswith(copies := (work / _FOLDER).as_uri()):
            file.write_text(json.dumps(origin | {"url": "file://" + origin["url"][len(copies) :]}))
