"""The mark of a job's folder names the process that has it, so that a killed one's can be removed.

A lock would not do, since some shared file systems keep their locks to one node.
"""

import os
import socket
from contextlib import suppress
from pathlib import Path

from benchbase.core import ownership
from benchbase.core.files import read_head


def _processes_here() -> str:
    """Name the set of processes in which our numbers mean something."""
    with suppress(OSError):
        return f"{socket.gethostname()} {os.readlink('/proc/self/ns/pid')}"
    return socket.gethostname()


def mark(folder: Path) -> None:
    """Mark a folder that this process has made, unless it has its mark."""
    if not (folder / ownership.MARK).exists():
        (folder / ownership.MARK).write_text(f"{_processes_here()} {os.getpid()}")


def is_taken(folder: Path) -> bool:
    """Say whether a process has marked it that may still be running."""
    path = folder / ownership.MARK
    return path.exists() and path.stat().st_size > 0 and not is_abandoned(folder)


def is_abandoned(folder: Path) -> bool:
    """Say whether a process of this machine has marked the folder, and has ended since."""
    with suppress(OSError):
        place, _, process = read_head(folder / ownership.MARK).rpartition(" ")
        if place == _processes_here() and process.isdigit() and not folder.is_symlink():
            try:
                os.kill(int(process), 0)
            except ProcessLookupError:
                return True
    return False
