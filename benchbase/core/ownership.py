"""All removing, moving and replacing of files, which is refused unless benchbase made them.

A base may be a folder in which its user keeps other things, so a path's place proves nothing.
A path is ours if it lies in a folder that carries our mark or that is one of our runs, or if it
is a file whose first bytes show that we wrote it. A link is never followed out of such a folder.
"""

import errno
import os
import re
import shutil
import stat
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from benchbase.core.errors import PhaseError

MARK = ".made-by-benchbase"
_MANIFEST = "manifest.json"
_MANIFEST_START = rb'\{\s*"format":\s*\d+,\s*"run":'
_START_BYTES = 4096

# The files that we keep in folders where a user may keep others: a name, and how the file starts.
# A name that nobody else would choose needs no start, so that a damaged file can be replaced.
_OUR_FILES = {
    r"\.benchbase-\w+\.json": rb"",
    r"[0-9a-f]{16}\.(json|[0-9a-f]{16}\.tar)": rb"",
    r"benchbase\.js": rb"",
    r".*\.json": rb'\{\s*"format":\s*\d+,',
    r"stamps\.json": rb'\{(\}|"[^"]+\.html":"([0-9a-f]{32})?")',
    r"placed\.json": rb'\["',
    r".*\.html": rb'(?s).*<meta name="generator" content="benchbase">',
    r"junit\.xml": rb'(?s).*<testsuite [^>]*name="nightly[^>]*>\s*<testcase [^>]*"benchbase"',
    r"metrics\.prom": rb"# HELP benchbase_",
    r"nightly\.sbatch": rb"#!/bin/bash\n#SBATCH --job-name=bench-nightly-[0-9a-f]{8}\n",
}


class NotOurs(PhaseError):
    def __init__(self, path: Path, remedy: str = "Move it away, or choose another folder.") -> None:
        super().__init__(f"{path} is not benchbase's, so it is left alone. {remedy}")


def is_ours(path: Path) -> bool:
    """Say whether benchbase made what is at `path`. Of a link, that is the link itself."""
    return (not path.is_symlink() and _is_our_file(path)) or lies_in_our_folder(path)


def lies_in_our_folder(path: Path) -> bool:
    """Say whether `path` is a folder of ours or lies in one, whatever links lead to it."""
    innermost = Path(os.path.realpath(path.parent if path.is_symlink() else path))
    folders = (innermost, *innermost.parents)
    return any(os.path.isfile(folder / MARK) or is_our_run(folder) for folder in folders)


def is_our_run(folder: Path) -> bool:
    return _starts_with(folder / _MANIFEST, _MANIFEST_START)


def _is_our_file(path: Path) -> bool:
    return any(
        re.fullmatch(name, path.name) and _starts_with(path, start)
        for name, start in _OUR_FILES.items()
    )


def _starts_with(path: Path, start: bytes) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        with path.open("rb") as file:
            return re.match(start, file.read(_START_BYTES)) is not None
    except OSError:
        return False


def require_ours(path: Path, also_ours: Container[Path] = ()) -> None:
    """Raise if something that we did not make is at `path`.

    `also_ours` are paths of which the caller has a record that we made them.
    """
    if os.path.lexists(path) and path not in also_ours and not is_ours(path):
        raise NotOurs(path)


def claim(folder: Path, is_known: bool = False) -> None:
    """Make a folder ours, with all that will be put into it. It must be new, empty or ours.

    `is_known` says that the caller has other proof that benchbase made what is in it.
    """
    if os.path.isfile(folder / MARK):
        return
    folder.mkdir(parents=True, exist_ok=True)
    if not os.listdir(folder):
        (folder / MARK).touch()
    elif is_known or lies_in_our_folder(folder.resolve()):
        with suppress(OSError):  # one that we cannot write to can still be used as it is
            (folder / MARK).touch()
    else:
        raise NotOurs(folder)


def remove(path: Path, also_ours: Container[Path] = ()) -> None:
    """Remove a file, a link or a whole folder of ours, if it is there."""
    require_ours(path, also_ours)
    with suppress(FileNotFoundError):
        if path.is_symlink() or not path.is_dir():
            path.unlink()
            return
        # What shows the folder to be ours goes last, so that a later command can finish the job.
        for entry in sorted(path.iterdir(), key=lambda entry: entry.name in (MARK, _MANIFEST)):
            _delete(entry)
        path.rmdir()


def discard(path: Path) -> None:
    """Remove as far as the system allows, for a clean-up that must not fail its command."""
    with suppress(OSError):
        remove(path)


def empty(folder: Path) -> None:
    """Remove all that is in a folder of ours. It stays ours."""
    require_ours(folder.resolve())
    for entry in folder.iterdir():
        if entry.name != MARK:
            _delete(entry)


def remove_if_empty(folder: Path) -> bool:
    """Remove a folder that holds nothing, whoever made it, and say whether it has gone."""
    try:
        folder.rmdir()
    except OSError:
        return False
    return True


def _delete(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:  # some tools, such as Go, leave their folders read-only
        _make_writable(path)
        shutil.rmtree(path)


def _make_writable(folder: Path) -> None:
    with suppress(OSError):
        folder.chmod(folder.stat().st_mode | stat.S_IRWXU)
    for entry in folder.iterdir():
        if entry.is_dir() and not entry.is_symlink():
            _make_writable(entry)


def move(source: Path, target: Path) -> None:
    """Rename something of ours, within its file system. What it replaces must be ours too."""
    require_ours(source)
    require_ours(target)
    source.replace(target)


def move_anywhere(source: Path, target: Path, also_ours: Container[Path] = ()) -> None:
    """Move something of ours to a free name, which may be on another file system."""
    require_ours(source, also_ours)
    if os.path.lexists(target):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(target))
    if source.is_dir() and not source.is_symlink():
        _make_writable(source)
    shutil.move(source, target)


def move_as_asked(source: Path, target: Path) -> None:
    """Rename a file of ours to the very path that the user named, whatever file is there."""
    require_ours(source)
    source.replace(target)


@contextmanager
def drafted(path: Path, is_asked_for: bool = False) -> Iterator[Path]:
    """Give the block a new name to write a file under. The file then takes the place of `path`.

    `is_asked_for` says that the user named this very file, so it is replaced whoever made it.
    """
    if not is_asked_for:
        if path.is_symlink() and not is_ours(path):
            path = Path(os.path.realpath(path))  # the user's link stays, and leads to the new file
        require_ours(path)
    draft = path.with_name(f".{os.urandom(6).hex()}.tmp")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
