"""Files in the installed code that no install, build or preparation made.

Jobs of version 0.1.0 left such files, and so does a program that has the folder's path built in.
Every later job would find them in its copy, so they are moved to a folder beside it.
"""

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath

from benchbase.core import ownership
from benchbase.core.files import digest
from benchbase.core.folder_copy import BYTECODE, entries_in
from benchbase.core.text import listed
from benchbase.engine.workspace import Workspace
from benchbase.envs.code import BUILD_STAMP, HOOK_STAMP, MADE_STAMP
from benchbase.envs.stamps import read_stamp, write_stamp
from benchbase.store import prepared
from benchbase.store.bundle import placed_files
from benchbase.store.locks import Lock
from benchbase.suite.model import Benchmark


def _is_kept_clean(workspace: Workspace, benchmark: Benchmark) -> bool:
    """Tell whether every file in its code folder should be known to us.

    A folder that the user chose, or that also holds data, may have others.
    """
    dirs = workspace.dirs(benchmark)
    if benchmark.definition is None or dirs.base not in dirs.code.parents:
        return False
    others = (dirs.data, dirs.extra, dirs.cache, dirs.venv, benchmark.definition)
    is_marked = (dirs.code / ownership.MARK).exists()
    return is_marked and not any(folder.is_relative_to(dirs.code) for folder in others)


def _entries(folder: Path) -> dict[str, os.DirEntry[str]]:
    entries = entries_in(folder, lambda name: not name.endswith(BYTECODE))
    return {name: entry for name, entry in entries if entry.name != BYTECODE}


@contextmanager
def without_strays(workspace: Workspace, benchmark: Benchmark) -> Iterator[None]:
    """Set stray files aside unless another command is using the code, and use it in the block."""
    if not _is_kept_clean(workspace, benchmark):
        yield
        return
    key = digest([str(workspace.dirs(benchmark).code), "strays"])
    with Lock(workspace.base.locks / f"{key}.lock", workspace.progress) as lock:
        if lock.try_take():
            _set_aside(workspace, benchmark)
        lock.take(None, fcntl.LOCK_SH)
        yield


def note_what_was_made(workspace: Workspace, benchmark: Benchmark) -> None:
    """Record that all that is now in the installed code belongs there."""
    code = workspace.code(benchmark)
    if code and _is_kept_clean(workspace, benchmark):
        made = _entries(code.path).keys() - code.installed_names()
        write_stamp(code.path / MADE_STAMP, {"made": sorted(made)})


def _set_aside(workspace: Workspace, benchmark: Benchmark) -> None:
    code = workspace.code(benchmark)
    assert code
    entries = _entries(code.path)
    stamp = read_stamp(code.path / MADE_STAMP)
    made = stamp["made"] if stamp else _made_before_any_job(workspace, benchmark, entries)
    unknown = entries.keys() - _with_parents([*code.installed_names(), *made])
    if stamp and not unknown:
        return
    placed = placed_files(workspace.base.root)
    unknown -= _with_parents(name for name in unknown if code.path / name in placed)
    strays = sorted(name for name in unknown if os.path.dirname(name) not in unknown)
    if strays:
        aside = code.path.with_name(f"{code.path.name}.set-aside")
        ownership.claim(aside)
        for name in strays:
            ownership.remove(aside / name)
            (aside / name).parent.mkdir(parents=True, exist_ok=True)
            ownership.move(code.path / name, aside / name)
        workspace.progress.note(
            f"Moved {listed(strays, 5)} to {aside}, since no install, build or prepare of "
            f"{benchmark.name} made it. If its jobs need such a file, put it in its own folder."
        )
    note_what_was_made(workspace, benchmark)


def _with_parents(names: Iterable[str]) -> set[str]:
    known = set(names)
    folders = {os.path.dirname(name) for name in known}
    return known | folders | {str(above) for name in folders for above in PurePath(name).parents}


def _made_before_any_job(
    workspace: Workspace, benchmark: Benchmark, entries: dict[str, os.DirEntry[str]]
) -> list[str]:
    """Without a record, take what is no newer than the last step that could have made it."""
    folder = workspace.dirs(benchmark).code
    stamps = [folder / BUILD_STAMP, folder / HOOK_STAMP]
    for other in workspace.suite.benchmarks.values():
        if other.definition == benchmark.definition and workspace.dirs(other).code == folder:
            stamps.append(prepared.stamp_path(workspace.dirs(other).data, other.name))
    last_step_ns = max((stamp.stat().st_mtime_ns for stamp in stamps if stamp.exists()), default=0)
    made = []
    for name, entry in entries.items():
        with suppress(OSError):
            status = entry.stat(follow_symlinks=False)
            if min(status.st_mtime_ns, status.st_ctime_ns) <= last_step_ns:
                made.append(name)
    return made
