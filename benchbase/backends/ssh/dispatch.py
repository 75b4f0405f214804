"""Runs parts on their hosts, side by side, while this process holds the run."""

import os
import shlex
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress

import msgspec

from benchbase.backends import saved
from benchbase.backends.each_node import did_not_run
from benchbase.backends.ssh import copies
from benchbase.backends.ssh.copies import Copy, Outbox, RemotePart
from benchbase.backends.ssh.credentials import send_secret_files
from benchbase.backends.ssh.hosts import Unreachable, ask, ask_all, last_words, run_script
from benchbase.core import hosts as host_records
from benchbase.core import interrupts, ownership
from benchbase.core.errors import BenchError, PhaseError
from benchbase.core.hostlists import fold
from benchbase.core.hosts import Host
from benchbase.core.records import replace
from benchbase.core.text import counted, shorten
from benchbase.core.verdicts import JobVerdict, Reason, cut_off, failed
from benchbase.core.version import VERSION
from benchbase.engine.workspace import Candidate
from benchbase.execution import across, ssh
from benchbase.planning.variables import for_another_host
from benchbase.store.manifest import Part, State
from benchbase.store.parts import OVER_SSH, load_part, log_path
from benchbase.store.request import Request
from benchbase.store.writer import RunWriter
from benchbase.suite.site import SshSettings

_GRACE_S = 60  # NFS can remember that long that a file was missing


class Dispatcher:
    def __init__(
        self,
        candidates: Sequence[Candidate],
        request: Request,
        writer: RunWriter,
        hosts: Sequence[Host],
        settings: SshSettings,
    ) -> None:
        self._candidates = candidates
        self._request = request
        self._writer = writer
        self._settings = settings
        self._home = candidates[0].workspace
        self._run = writer.path
        self._hosts = {host.name: host for host in hosts}
        self._stop = threading.Event()
        self._sharing: set[str] = set()
        self._copies: dict[str, Copy] = {}
        self._outbox: Outbox | BenchError | None = None
        self._secret_variables: dict[str, str] = {}

    def survey(self) -> dict[str, str | None]:
        """Ask every host whether it shares the base. Return why each cannot be used, or None."""
        progress = self._home.progress
        token = self._run / OVER_SSH / f".{os.urandom(8).hex()}"
        definitions = {benchmark.definition for _, benchmark in self._candidates} - {None}
        seen = "".join(f"-e {shlex.quote(str(path))} && " for path in definitions)
        version = shlex.join([sys.executable, "-m", "benchbase", "--version"])
        script = copies.survey_script(self._home, self._request, self._settings.base)
        if not self._settings.base:
            script += (
                f'\n[[ {seen}-w {shlex.quote(str(token))} ]] && say shares "$(cd /; {version})"'
            )
        progress.begin(f"reach {counted(len(self._hosts), 'host')}")
        try:
            token.touch()
            answers = ask_all(list(self._hosts.values()), script, self._settings.at_once)
        finally:
            ownership.remove(token)
        problems: dict[str, str | None] = dict.fromkeys(self._hosts)
        for name, answer in zip(self._hosts, answers, strict=True):
            if isinstance(answer, Unreachable):
                problems[name] = f"{name} cannot be reached: {answer}"
                continue
            self._copies[name] = copies.copy_of(answer)
            if answer.get("shares") == f"benchbase {VERSION}":
                self._sharing.add(name)
        progress.end(f"{len(self._copies)} answered, of which {len(self._sharing)} share the base")
        if lost := [name for name, problem in problems.items() if problem]:
            progress.warn(f"Cannot reach {shorten(fold(lost), 200)}.")
        return problems

    def save_suite(self, failures: dict[str, str]) -> None:
        self._secret_variables = saved.save(self._run, self._candidates, self._request, failures)

    def run(self, parts: Sequence[Part], span: Sequence[str] = ()) -> None:
        """Run the parts, which each host takes in their order.

        `span` has the hosts of a part that names none.
        """
        self._writer.manifest.parts.update({part.name: part for part in parts})
        self._writer.save()
        waiting = [(part, part.nodes or list(span)) for part in parts if part.is_open]
        needing_copies: set[str] = set()
        for _, names in waiting:
            if not self._sharing.issuperset(names) and self._have_one_path(names):
                needing_copies.update(names)
        self._pack_for(needing_copies)
        running: dict[Future[None], tuple[Part, list[str]]] = {}
        progress = self._home.progress
        total = len(waiting)
        # On an interrupt each host stops its jobs, and what they measured is still fetched.
        with interrupts.deferred(), ThreadPoolExecutor(self._settings.at_once) as pool:
            try:
                while running or (waiting and not interrupts.requested()):
                    if interrupts.requested():
                        self._stop.set()
                    else:
                        for part, names in self._take_due(waiting, running):
                            part.state = "RUNNING"
                            running[pool.submit(self._carry_out, part, names)] = part, names
                    for task in wait(running, 0.25, FIRST_COMPLETED).done:
                        part, names = running.pop(task)
                        task.result()
                        outcome = part.verdict.message if part.verdict else "done"
                        done = total - len(waiting) - len(running)
                        progress.note(f"[{done}/{total}] {' and '.join(names)}: {outcome}")
                        self._writer.changed()
            except BaseException:
                self._stop.set()
                raise

    def _take_due(
        self,
        waiting: list[tuple[Part, list[str]]],
        running: dict[Future[None], tuple[Part, list[str]]],
    ) -> list[tuple[Part, list[str]]]:
        """Take out of `waiting` the parts that can start now, and return them."""
        taken = {name for _, names in running.values() for name in names}
        busy = len(taken)
        due = []
        for part, names in waiting:
            if busy and busy + len(names) > self._settings.at_once:
                break
            if taken.isdisjoint(names):
                due.append((part, names))
                busy += len(names)
            taken.update(names)  # no later part may overtake this one on its hosts
        for placed in due:
            waiting.remove(placed)
        return due

    def _have_one_path(self, names: Sequence[str]) -> bool:
        return len({self._copies[name].base for name in names}) == 1

    def _pack_for(self, names: set[str]) -> None:
        try:
            if names and self._outbox is None:
                self._outbox = Outbox(self._candidates, self._request)
            outbox = self._outbox
            if not isinstance(outbox, Outbox):
                return
            if lacking := [name for name in names if not self._copies[name].holds(outbox)]:
                outbox.pack()
                size = f"{outbox.path.stat().st_size / 1e6:,.0f} MB"
                self._home.progress.note(f"Sending {size} to {shorten(fold(lacking), 200)}")
        except BenchError as error:
            self._outbox = error

    def _carry_out(self, part: Part, names: list[str]) -> None:
        """Run one part, in a thread of its own, and record in the part how it ended."""
        hosts = [self._hosts[name] for name in names]
        remote = None
        try:
            for host in hosts[1:]:  # or the job would fail, and that would be held against them
                self._reach(host)
            if not self._sharing.issuperset(names):
                remote = self._send(part, hosts)
        except PhaseError as error:
            stopped = cut_off("never started") if self._stop.is_set() else None
            part.state = "FAILED"
            part.verdict = stopped or did_not_run(str(error))
            return
        try:
            status = self._run_part(part, hosts, remote)
            verdict = None if self._is_complete(part, remote, status) else self._ending(part)
        except PhaseError as error:
            verdict = cut_off(f"lost its connection to {names[0]}: {error}")
            with suppress(PhaseError):  # the host may be back, with what it measured until then
                if remote and self._is_complete(part, remote, status=1):
                    verdict = None
        part.state = "FAILED" if verdict else "COMPLETED"
        part.verdict = verdict

    def _reach(self, host: Host) -> None:
        try:
            ask(host, ":", self._stop)
        except Unreachable as error:
            raise Unreachable(f"{host.name} cannot be reached: {error}") from None

    def _send(self, part: Part, hosts: Sequence[Host]) -> RemotePart:
        first = self._copies[hosts[0].name]
        log = log_path(self._run, part.name)
        if not self._have_one_path([host.name for host in hosts]):
            raise PhaseError(
                "its hosts' homes differ. Set ssh.base in the site file to a path on all"
            )
        if not isinstance(self._outbox, Outbox):
            raise PhaseError(f"{hosts[0].name} does not share the base, and {self._outbox}")
        for host in hosts:
            copies.install(host, self._copies[host.name], self._outbox, log, self._stop)
            send_secret_files(host, first.base, self._candidates, log, self._stop)
        remote = RemotePart(hosts[0], first, self._run, self._writer.manifest, part)
        remote.send(self._stop)
        return remote

    def _run_part(self, part: Part, hosts: Sequence[Host], remote: RemotePart | None) -> int:
        copy = self._copies[hosts[0].name]
        if len(hosts) > 1:
            hosts = [replace(host, address=ssh.address_of(host)) for host in hosts]
        variables = {name: os.environ[name] for name in for_another_host(os.environ)}
        variables[across.PASSED] = " ".join(variables)
        variables |= self._secret_variables | ({saved.COPY: copy.base} if remote else {})
        variables[host_records.VARIABLE] = msgspec.json.encode(hosts).decode()
        python, run = (copy.python, remote.run) if remote else (sys.executable, str(self._run))
        command = ssh.executing([python, "-m", "benchbase", "part", run, part.name])
        script = f"{ssh.exporting(variables)}cd {shlex.quote(run)} && {command}"
        if remote:
            script = copy.locking_script() + script
        return run_script(hosts[0], script, log_path(self._run, part.name), self._stop)

    def _is_complete(self, part: Part, remote: RemotePart | None, status: int) -> bool:
        """Fetch a part's results or wait for them to show, and tell whether they are whole."""
        if remote:
            remote.fetch()
        deadline = time.monotonic() + (0 if remote or status else _GRACE_S)
        while True:
            os.listdir(self._run / OVER_SSH)  # so that NFS looks again
            record = load_part(self._run, part.name)
            if record and record.state is State.COMPLETE:
                if remote and not status:
                    remote.remove()
                return True
            if time.monotonic() > deadline or self._stop.wait(1):
                return False

    def _ending(self, part: Part) -> JobVerdict:
        """Return the verdict of a part that did not complete."""
        if self._stop.is_set():
            return cut_off("was interrupted")
        log = log_path(self._run, part.name)
        record = load_part(self._run, part.name)
        if record and record.state is State.INTERRUPTED:
            return cut_off(f"was stopped on its host. Log: {log}")
        return failed(Reason.CRASHED, f"was cut off on its host. {last_words(log)}")
