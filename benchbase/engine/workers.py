"""How many steps a running job could have under way at once."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from benchbase.core.jobs import Job

_SHORTEST_PAUSE_S = 0.2


class WorkerCount:
    """The most threads that a job was seen to have on this machine.

    It looks less and less often, so that it costs a long job nothing.
    """

    def __init__(self, job: Job) -> None:
        self.most = 1
        self._mark = os.fsencode(f"BENCHBASE_SPOOL={job.spool}\0")
        self._began = time.monotonic()
        self._looked = self._began

    def update(self, timed_s: float) -> None:
        """Count again if it is time to. `timed_s` is what the job's steps add up to so far."""
        now = time.monotonic()
        is_overlapping = timed_s > self.most * (now - self._began)
        pause_s = 0 if is_overlapping else (self._looked - self._began) / 4
        if now - self._looked >= max(pause_s, _SHORTEST_PAUSE_S):
            self.most = max(self.most, sum(self._threads(os.getpid())))
            self._looked = now

    def _threads(self, pid: int) -> Iterator[int]:
        """Yield the count of each of the job's processes, without a thread that awaits children."""
        # psutil would read every process of the machine to find the children.
        with suppress(OSError):  # it has just ended
            threads = os.listdir(f"/proc/{pid}/task")
            children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
            if self._mark in Path(f"/proc/{pid}/environ").read_bytes():
                yield len(threads) - 1 if children else len(threads)
            for child in children:
                yield from self._threads(int(child))
