"""A process to run, and how it ended."""

import signal
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from benchbase.core.records import Struct

EndedBy = Literal["itself", "early-stop", "timeout", "interrupt"]


class Job(Struct, frozen=True):
    id: str
    argv: tuple[str, ...]
    env: Mapping[str, str]
    cwd: Path
    stdout: Path
    stderr: Path
    spool: Path | None = None  # the folder where its processes leave metric records
    timeout_s: float | None = None
    remote: bool = False  # its work is done by processes that do not descend from it
    cleanup: tuple[str, ...] = ()  # a command to run after it, however it ends


class Ending(Struct, frozen=True):
    return_code: int  # negative for a signal
    ended_by: EndedBy
    wall_time_s: float | None = None
    cpu_time_s: float | None = None
    peak_memory_bytes: int | None = None
    launched: float | None = None  # when its process was made
    # From then until its program began. The times above leave these out.
    start_up_s: float = 0
    start_up_cpu_s: float = 0


def describe_exit(return_code: int) -> str:
    if return_code >= 0:
        return f"exited with status {return_code}"
    names = {int(member): member.name for member in signal.Signals}
    name = names.get(-return_code, f"signal {-return_code}")
    killed = f"was killed by {name}"
    if return_code == -signal.SIGKILL:
        return f"{killed}, which the kernel also sends when the host is out of memory"
    return killed
