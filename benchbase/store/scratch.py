"""Temporary folders for large work, which a later command removes if this one is killed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from benchbase.core import interrupts, ownership
from benchbase.store import locks
from benchbase.store.manifest import LOCK

NAME = "[0-9a-f]" * 12  # as a glob


@contextmanager
def scratch_in(parent: Path, prefix: str = ".benchbase-") -> Iterator[Path]:
    """Make a folder of ours in `parent` for the block, after removing those of killed commands."""
    for other in list(parent.glob(f"{prefix}{NAME}")):
        is_marked = os.path.isfile(other / ownership.MARK) and not other.is_symlink()
        if is_marked and locks.is_abandoned(other / LOCK):
            ownership.discard(other)
    folder = parent / f"{prefix}{os.urandom(6).hex()}"
    folder.mkdir(parents=True)  # mkdtemp would hide its lock from a group that shares the base
    try:
        # The mark comes second, so that no other command finds the folder marked and free.
        with locks.holding_new(folder / LOCK):
            ownership.claim(folder, is_known=True)
            yield folder
    finally:
        with interrupts.deferred(), suppress(OSError):
            ownership.remove(folder, also_ours=[folder])  # a full disk may have refused the mark
