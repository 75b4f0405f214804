"""What a build used outside its own folder, and whether that is still as it was."""

import os
import re
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchbase.core.credential_files import is_credential
from benchbase.core.files import digest
from benchbase.envs.file_versions import content_version, signature
from benchbase.envs.tracing import FileTrace

_MOST_PATHS = 200_000
_NO_INPUT = re.compile(r"/(proc|sys|dev)(/|$)|.*/__pycache__(/|$)")
# These may call for another build, but would only clutter what two runs are said to differ in.
_HOUSEKEEPING = re.compile(r"/(etc|var|run)/|.*/(locale|gconv|\.git|\.cache|\.ccache)/|.*/\.[^/]*$")
# These stand in place of a file's digest.
_ABSENT = "absent"
_NO_FILE = "no file"
_UNSETTLED = "changed during the build"
_LISTING = "listing "

# By path: its version, whether the build opened it, and its signature if it is a file.
Inputs = dict[str, list[Any]]


def inputs_of(trace: FileTrace, folder: Path, began_ns: int) -> Inputs | None:
    """Return what a build in `folder` did not make itself, or None if that is not known.

    A path at which it found nothing counts, since a header or a program may appear there.
    """
    if not trace.is_whole or len(trace.named) > _MOST_PATHS:
        return None
    build_folder = os.path.realpath(folder)
    written = set(map(os.path.realpath, trace.written))
    inputs: Inputs = {}
    for path in sorted(trace.named):
        real = os.path.realpath(path)
        is_inside = f"{real}/".startswith(f"{build_folder}/")
        if is_inside or _NO_INPUT.match(path) or _NO_INPUT.match(real):
            continue
        is_opened = path in trace.opened
        version = _version(path, is_opened)
        file_signature = _signature(path)
        if real in written and not (file_signature and is_opened):
            continue  # a temporary file, or a log
        if file_signature and _changed_ns(file_signature) > began_ns and real not in written:
            inputs[path] = [_UNSETTLED, is_opened, None]
        else:
            inputs[path] = [version, is_opened, file_signature]
    return inputs


def first_changed(inputs: Inputs, is_same_host: bool) -> str | None:
    """Return a path that has changed. A compute node may lack what its programs were built with."""
    for path, (version, is_opened, file_signature) in inputs.items():
        if file_signature and file_signature == _signature(path):
            continue
        now = _version(path, is_opened)
        if now != version and (is_same_host or now != _ABSENT):
            return os.path.normpath(path)
    return None


def to_record(inputs: Inputs, base: Path) -> dict[str, str]:
    """Return the digests of the files that were read, for a run to keep."""
    read = {
        os.path.normpath(path): version
        for path, (version, is_opened, file_signature) in inputs.items()
        if is_opened and file_signature
    }
    return {
        path: version
        for path, version in read.items()
        if not (_HOUSEKEEPING.match(path) or is_credential(path) or _is_installed(path, base))
    }


def _is_installed(path: str, base: Path) -> bool:
    """Say whether a file is a package's or a data set's, which a run records in other ways."""
    return any(path.startswith(f"{base}/{name}/") for name in ("venv", "data", "experiments"))


def made_programs(folder: Path, sources: Mapping[str, Path]) -> list[Path]:
    """Return the programs and shared libraries that a build left in its folder."""
    programs = []
    for path in folder.rglob("*"):
        inside = path.relative_to(folder)
        is_made = str(inside) not in sources and {"CMakeFiles", ".git"}.isdisjoint(inside.parts)
        if is_made and path.is_file() and os.access(path, os.X_OK):
            programs.append(path)
    return sorted(programs)


def _signature(path: str) -> list[int] | None:
    """Return a file's signature as a stamp holds it, or None if the path is no file."""
    with suppress(OSError):
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode):
            return list(signature(status))
    return None


def _changed_ns(file_signature: list[int]) -> int:
    _, _, changed_ns, _ = file_signature
    return changed_ns


def _version(path: str, is_opened: bool) -> str:
    """Return a text that changes with a file's content, or with the names in a listed folder."""
    if version := content_version(Path(path)):
        return version
    if is_opened:  # a wildcard matches other files once the folder holds others
        with suppress(OSError):
            return _LISTING + digest(sorted(set(os.listdir(path)) - {"__pycache__"}))
    return _NO_FILE if os.path.exists(path) else _ABSENT
