"""An entry's server, which runs beside its jobs under a supervisor of its own."""

import itertools
import re
import socket
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from benchbase.core import interrupts
from benchbase.core.files import read_tail
from benchbase.core.folder_copy import FolderCopy
from benchbase.core.jobs import Ending, Job, describe_exit
from benchbase.core.text import duration, last_lines
from benchbase.core.verdicts import JobVerdict, Reason, failed
from benchbase.engine.containers import contained
from benchbase.engine.job_folders import JobFolders
from benchbase.engine.jobs import free_port
from benchbase.engine.prepare import own_causes
from benchbase.engine.workspace import Workspace
from benchbase.execution.supervisor import supervise
from benchbase.metrics.causes import with_cause
from benchbase.metrics.sources import lines_matching
from benchbase.planning.trials import Trial
from benchbase.suite.words import fill

_POLL_S = 0.1
_PROBE_TIMEOUT_S = 2


class Server:
    """One start of an entry's service.

    It is also the listener of its supervisor, which runs in a thread to keep the log moving.
    """

    def __init__(
        self,
        workspace: Workspace,
        trial: Trial,
        run: Path,
        *,
        busy: list[str],
        folders: JobFolders,
        shared_folder: FolderCopy | None,
    ) -> None:
        """`busy` is what used the machine before it did. `shared_folder` is that of its job."""
        assert trial.benchmark.service
        self.benchmark = trial.benchmark
        self.busy = busy
        self.port = free_port()
        self.wants_stop = False
        self.was_ready = False
        self._workspace = workspace
        self._settings = trial.benchmark.service
        self._problem: str | None = None
        name = f"{trial.slots[0].id.rpartition('.')[0]}.service"
        self.log = _unused_log(run, name)
        self._held = ExitStack()
        self.folder = shared_folder or self._held.enter_context(
            folders.lent(workspace, trial.benchmark, self.log.stem)
        )
        path = self.folder.path if self.folder else None
        self._launch = workspace.launch(trial.benchmark, self.port, path)
        devices = tuple(dict.fromkeys(device for slot in trial.slots for device in slot.devices))
        argv = tuple(self._launch.words_of(self._settings.command))
        env = self._launch.environment(workspace.hardware.selection(devices))
        job = Job(name, argv, env, self._launch.dirs.code, stdout=self.log, stderr=self.log)
        self._job = contained(workspace, trial.benchmark, job, path)
        self._thread = threading.Thread(target=self._supervise, daemon=True)

    def _supervise(self) -> None:
        try:
            supervise([(self._job, self)], self._workspace.secrets, lambda: None)
        except OSError as error:
            self._problem = f"was stopped, since its log cannot be written: {error.strerror}"

    def started(self) -> None:
        pass

    def received(self, rank: int, records: list[bytes]) -> None:
        pass

    def ended(self, ending: Ending) -> None:
        if not self.wants_stop:
            hint = "" if ending.return_code else " (it has to stay in the foreground)"
            self._problem = describe_exit(ending.return_code) + hint

    def start(self) -> None:
        """Start the server, and wait until it is ready or has a `failure`."""
        progress = self._workspace.progress
        deadline = time.monotonic() + self._settings.timeout
        self.log.touch()
        if self._is_ready():  # the jobs would measure some other server
            self._problem = "was not started, since another server already answers at its address"
            return
        progress.begin(f"start the service of {self.benchmark.label}")
        try:
            self._thread.start()
            while not self._problem and not self._is_ready():
                if time.monotonic() > deadline:
                    self.stop()
                    limit = duration(self._settings.timeout)
                    self._problem = f"was not ready within its timeout of {limit}"
                progress.update()
                self._thread.join(_POLL_S)
        except BaseException:
            progress.end("interrupted")
            raise
        self.was_ready = not self._problem
        progress.end("failed" if self._problem else "ready")

    def _is_ready(self) -> bool:
        ready = self._settings.ready
        if ready.log:
            pattern = re.compile(fill(ready.log, {"port": str(self.port)}), re.MULTILINE)
            return next(lines_matching(self.log, pattern), None) is not None
        if ready.http:
            return _answers(fill(ready.http, self._launch.placeholders()))
        port = self.port if ready.port is True else ready.port
        with suppress(OSError), socket.create_connection(("localhost", port), _PROBE_TIMEOUT_S):
            return True
        return False

    def failure(self, wait_s: float = 0) -> JobVerdict | None:
        """Return the verdict for its jobs if it has died or never got ready.

        Its death takes a moment to show, which `wait_s` allows for.
        """
        if wait_s and self._thread.is_alive():
            self._thread.join(wait_s)
        if not self._problem:
            return None
        tail = read_tail(self.log)
        ending = f"ends: {' | '.join(last_lines(tail, 3, 200))}" if tail.strip() else "is empty"
        message = f"lost its service, which {self._problem}. The log {self.log} {ending}"
        return with_cause(failed(Reason.SERVICE, message), [tail], own_causes(self.benchmark))

    def stop(self) -> None:
        self.wants_stop = True
        with interrupts.deferred(), self._held:
            if self._thread.is_alive():
                self._thread.join()


def _unused_log(run: Path, name: str) -> Path:
    logs = (run / f"{name}.{number}.log" for number in itertools.count())
    return next(log for log in logs if not log.exists())


def _answers(address: str) -> bool:
    """Tell whether an address answers with success, without asking a proxy.

    A server that is still loading answers 503.
    """
    from http.client import HTTPException
    from urllib.request import ProxyHandler, build_opener

    try:
        build_opener(ProxyHandler({})).open(address, timeout=_PROBE_TIMEOUT_S).close()
    except (OSError, HTTPException, ValueError):
        return False
    return True
