"""Whether the folder that a benchmark's code is copied into may be written over."""

import os
from contextlib import suppress
from pathlib import Path

from benchbase.core import ownership
from benchbase.engine.workspace import Workspace
from benchbase.envs.code import STAMP
from benchbase.envs.stamps import read_stamp
from benchbase.store.bundle import placed_files
from benchbase.suite.model import Benchmark


def claim_code_folder(workspace: Workspace, benchmark: Benchmark) -> None:
    """Make the folder, and raise if the copy would land among someone else's files."""
    folder = workspace.dirs(benchmark).code
    if benchmark.definition is None:
        with suppress(ownership.NotOurs):  # nothing is copied into it
            ownership.claim(folder)
        return
    if (folder / ownership.MARK).exists() or folder.resolve() == benchmark.definition.resolve():
        return
    # A build's folder is named after a digest of ours.
    is_known = bool(benchmark.build) or _holds_a_copy(folder) or _is_bundled(workspace, folder)
    try:
        ownership.claim(folder, is_known)
    except ownership.NotOurs:
        raise ownership.NotOurs(
            folder,
            f"The code of {benchmark.name} would be copied there. Move the folder away, choose "
            "another --base, or point the entry's dirs.code at an empty folder.",
        ) from None


def _holds_a_copy(folder: Path) -> bool:
    """A definition that has run in its own folder has a stamp too, and is the user's."""
    stamp = read_stamp(folder / STAMP)
    for known in stamp.get("files", {}).values():
        source, copy = known["signatures"]
        if source and copy and os.path.realpath(source[0]) == os.path.realpath(copy[0]):
            return False
    return bool(stamp)


def _is_bundled(workspace: Workspace, folder: Path) -> bool:
    """Say whether it holds only what a bundle brought, such as the files that prepare.py made."""
    placed = placed_files(workspace.base.root)
    if not placed:
        return False
    return all(path in placed for path in folder.rglob("*") if not path.is_dir())
