"""Run jobs together, moving their output to disk and their records to a listener."""

import fcntl
import marshal
import os
import resource
import selectors
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Protocol

from benchbase.core import interrupts, ownership
from benchbase.core.jobs import EndedBy, Ending, Job
from benchbase.core.masked_stream import MaskedStream
from benchbase.core.secrets import Secrets
from benchbase.execution.spool import SpoolFollower

_SHEPHERD = str(Path(__file__).with_name("shepherd.py"))
_TICK_S = 0.25
_PIPE_BYTES = 2**20
# Time for a job that has enough samples to end by itself, before it is stopped.
_EARLY_STOP_S = 1.0


class Listener(Protocol):
    @property
    def wants_stop(self) -> bool: ...

    def started(self) -> None: ...

    def received(self, rank: int, records: list[bytes]) -> None: ...

    def ended(self, ending: Ending) -> None: ...


def supervise(
    jobs: Sequence[tuple[Job, Listener | None]], secrets: Secrets, tick: Callable[[], None]
) -> list[Ending]:
    """Start the jobs at the same moment and wait for them all. None of their processes is left.

    On an interrupt the jobs are stopped and their listeners told, then `Interrupted` is raised.
    """
    _allow_open_files(8 * len(jobs) + 256)
    with interrupts.deferred(), ExitStack() as cleanup:
        selector = cleanup.enter_context(selectors.DefaultSelector())
        watched = [_Watched(job, listener, secrets, selector, cleanup) for job, listener in jobs]
        for job in watched:
            job.await_ready()
        for job in watched:
            job.announce()
        for job in watched:
            job.release()
        next_tick = time.monotonic() + _TICK_S
        while running := [job for job in watched if job.ending is None]:
            behind = any(job.behind for job in running)
            ready = selector.select(0 if behind else next_tick - time.monotonic())
            moved = sum(key.data() for key, _ in ready if key.fd in selector.get_map())
            due = time.monotonic() >= next_tick
            if due or behind:
                for job in running:
                    job.poll()
            if due:
                tick()
                next_tick = time.monotonic() + _TICK_S
            elif 0 < moved < 16 * 1024 and not behind:
                time.sleep(0.002)  # let a chatty job's lines gather, not wake us one by one
    return [job.ending for job in watched if job.ending]


def _allow_open_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(count, hard), hard))


class _Log:
    """Moves bytes from a pipe to a file."""

    def __init__(self, path: Path, secrets: Secrets, cleanup: ExitStack) -> None:
        self._file = cleanup.enter_context(path.open("ab"))
        self._masked = MaskedStream(secrets)
        self.reader, self.writer = os.pipe()
        cleanup.callback(os.close, self.reader)
        os.set_blocking(self.reader, False)
        with suppress(OSError):  # over the user's allowance: the default size also works
            fcntl.fcntl(self.reader, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    def move(self) -> int | None:
        """Move what has come, and return the number of bytes, or None at the end of the stream."""
        try:
            chunk = os.read(self.reader, _PIPE_BYTES)
        except BlockingIOError:
            return 0
        self._file.write(self._masked.feed(chunk) if chunk else self._masked.finish())
        self._file.flush()
        return len(chunk) or None


class _Watched:
    def __init__(
        self,
        job: Job,
        listener: Listener | None,
        secrets: Secrets,
        selector: selectors.BaseSelector,
        cleanup: ExitStack,
    ) -> None:
        self._job = job
        self._listener = listener
        self._selector = selector
        self._stop_at: float | None = None
        self._stopped_for: EndedBy | None = None
        self._spool = None
        self.ending: Ending | None = None
        if job.spool:
            ownership.discard(job.spool)
            ownership.claim(job.spool)
            cleanup.callback(ownership.discard, job.spool)
            self._spool = SpoolFollower(job.spool, shared=job.remote)
        self._logs = [_Log(path, secrets, cleanup) for path in (job.stdout, job.stderr)]
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._shepherd = subprocess.Popen(
                [sys.executable, "-I", "-S", _SHEPHERD],
                stdin=theirs.fileno(),
                stdout=self._logs[0].writer,
                stderr=self._logs[1].writer,
                start_new_session=True,
            )
        cleanup.callback(self._kill)
        for log in self._logs:
            os.close(log.writer)
            selector.register(log.reader, selectors.EVENT_READ, lambda log=log: self._move(log))
        selector.register(self._socket, selectors.EVENT_READ, self._finish)

    @property
    def behind(self) -> bool:
        return bool(self._spool and self._spool.behind)

    def await_ready(self) -> None:
        self._socket.recv(1)

    def announce(self) -> None:
        if self._listener:
            self._listener.started()

    def release(self) -> None:
        job = self._job
        spool = str(job.spool) if job.spool else None
        with suppress(ConnectionError):  # the shepherd died, which _finish reports
            self._socket.sendall(
                marshal.dumps(
                    (list(job.argv), dict(job.env), str(job.cwd), spool, job.timeout_s, job.cleanup)
                )
            )
            self._socket.shutdown(socket.SHUT_WR)

    def poll(self) -> None:
        if self.ending:
            return
        if self._spool and self._listener:
            for rank, records in self._spool.read():
                self._listener.received(rank, records)
            if self._listener.wants_stop:
                self._stop_at = self._stop_at or time.monotonic() + _EARLY_STOP_S
        elif self._listener and self._listener.wants_stop:
            self._stop("early-stop")
        if interrupts.requested():
            self._stop("interrupt")
        elif self._stop_at and time.monotonic() >= self._stop_at:
            self._stop("early-stop")

    def _stop(self, reason: EndedBy) -> None:
        if not self._stopped_for:
            self._stopped_for = reason
            self._shepherd.send_signal(signal.SIGTERM)

    def _kill(self) -> None:
        self._socket.close()
        self._shepherd.send_signal(signal.SIGHUP)
        self._shepherd.wait()

    def _move(self, log: _Log) -> int:
        moved = log.move()
        if moved is None:
            self._selector.unregister(log.reader)
        return moved or 0

    def _finish(self) -> int:
        self._selector.unregister(self._socket)
        report = b""
        with suppress(ConnectionError):
            report = self._socket.recv(4096)
        self._shepherd.wait()
        for log in self._logs:
            while log.reader in self._selector.get_map() and self._move(log):
                pass
        if self._spool and self._listener:
            for rank, records in self._spool.read_rest():
                self._listener.received(rank, records)
        fields: Any = marshal.loads(report) if report else (-9, "itself")
        code, ended_by, *usage = fields
        # Slurm and shutdown scripts signal the job and us alike, and the job may go first.
        if ended_by == "request" or (ended_by == "itself" and code and interrupts.requested()):
            ended_by = self._stopped_for or "interrupt"
        self.ending = Ending(code, ended_by, *usage)
        if self._listener:
            self._listener.ended(self.ending)
        return 0
