"""Files that a job wrote and that cannot stay in its run, since no mask can hide their secrets."""

import os
from pathlib import Path

from benchbase.core import ownership
from benchbase.core.files import digest, replace_file

FOLDER = "withheld"
_NOTE_SUFFIX = ".withheld.txt"


def folder_of(base: Path, run: Path) -> Path:
    """Return the folder for the files that are withheld from a run of this user's."""
    return _users_folder(base) / f"{run.name}.{digest(str(run.resolve()))[:8]}"


def _users_folder(base: Path) -> Path:
    return base / FOLDER / str(os.geteuid())


def withhold(base: Path, run: Path, file: Path) -> Path:
    """Move a file of a run to where only its owner can read it, and leave a note in its place."""
    ownership.claim(base / FOLDER)
    _users_folder(base).mkdir(mode=0o700, exist_ok=True)
    target = folder_of(base, run) / file.relative_to(run)
    target.parent.mkdir(parents=True, exist_ok=True)
    ownership.remove(target)  # of an earlier attempt
    ownership.move_anywhere(file, target)
    target.chmod(target.stat().st_mode & 0o700)
    note = f"{file.name} holds a secret that cannot be masked. It is kept as {target}\n"
    replace_file(file.with_name(file.name + _NOTE_SUFFIX), note.encode(errors="replace").decode())
    return target
