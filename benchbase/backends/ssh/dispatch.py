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
from benchbase.backends.ssh.copies import Copy, Errand, Outbox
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
        self._candidates, self._request, self._writer = candidates, request, writer
        self._home, self._run, self._settings = candidates[0].workspace, writer.path, settings
        self._hosts = {host.name: host for host in hosts}
        self._stop = threading.Event()
        self._sharing: set[str] = set()
        self._copies: dict[str, Copy] = {}
        self._outbox: Outbox | BenchError | None = None
        self._secret_variables: dict[str, str] = {}

    def survey(self) -> dict[str, str | None]:
        """Asks every host whether it shares the base. Returns why any cannot be used."""
        progress, token = self._home.progress, self._run / OVER_SSH / f".{os.urandom(8).hex()}"
        definitions = {one.benchmark.definition for one in self._candidates} - {None}
        seen = "".join(f"-e {shlex.quote(str(path))} && " for path in definitions)
        version = shlex.join([sys.executable, "-m", "benchbase", "--version"])
        script = copies.question(self._home, self._request, self._settings.base)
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
            self._sharing |= {name} if answer.get("shares") == f"benchbase {VERSION}" else set()
        progress.end(f"{len(self._copies)} answered, of which {len(self._sharing)} share the base")
        if lost := [name for name, problem in problems.items() if problem]:
            progress.warn(f"Cannot reach {shorten(fold(lost), 200)}.")
        return problems

    def save_suite(self, failures: dict[str, str]) -> None:
        self._secret_variables = saved.save(self._run, self._candidates, self._request, failures)

    def run(self, parts: Sequence[Part], span: Sequence[str] = ()) -> None:
        """Each host takes its parts in their order. `span` are the hosts of one that names none."""
        self._writer.manifest.parts.update({part.name: part for part in parts})
        self._writer.save()
        waiting = [(part, part.nodes or list(span)) for part in parts if part.is_open]
        sent = (names for _, names in waiting if not self._sharing >= set(names))
        self._pack_for({name for names in sent if self._have_one_path(names) for name in names})
        running: dict[Future[None], tuple[Part, list[str]]] = {}
        progress, total = self._home.progress, len(waiting)
        # On an interrupt each host stops its jobs, and what they measured is still fetched.
        with interrupts.deferred(), ThreadPoolExecutor(self._settings.at_once) as pool:
            try:
                while running or (waiting and not interrupts.requested()):
                    if interrupts.requested():
                        self._stop.set()
                    for part, names in (
                        () if interrupts.requested() else self._due(waiting, running)
                    ):
                        part.state = "RUNNING"
                        running[pool.submit(self._see_through, part, names)] = part, names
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

    def _due(
        self,
        waiting: list[tuple[Part, list[str]]],
        running: dict[Future[None], tuple[Part, list[str]]],
    ) -> list[tuple[Part, list[str]]]:
        """Takes them out of `waiting`."""
        taken = {name for _, names in running.values() for name in names}
        busy, due = len(taken), []
        for one in waiting:
            if busy and busy + len(one[1]) > self._settings.at_once:
                break
            if taken.isdisjoint(one[1]):
                due.append(one)
                busy += len(one[1])
            taken.update(one[1])
        for one in due:
            waiting.remove(one)
        return due

    def _have_one_path(self, names: Sequence[str]) -> bool:
        return len({self._copies[name].base for name in names}) == 1

    def _pack_for(self, names: set[str]) -> None:
        try:
            if names and self._outbox is None:
                self._outbox = Outbox(self._candidates, self._request)
            if isinstance(outbox := self._outbox, Outbox) and (
                lacking := [name for name in names if not self._copies[name].holds(outbox)]
            ):
                outbox.pack()
                size = f"{outbox.path.stat().st_size / 1e6:,.0f} MB"
                self._home.progress.note(f"Sending {size} to {shorten(fold(lacking), 200)}")
        except BenchError as error:
            self._outbox = error

    def _see_through(self, part: Part, names: list[str]) -> None:
        """Runs in a thread, and leaves in the part how it ended."""
        hosts, errand = [self._hosts[name] for name in names], None
        try:
            for host in hosts[1:]:  # or the job would fail, and that would be held against them
                self._reach(host)
            if not self._sharing >= set(names):
                errand = self._send(part, hosts)
        except PhaseError as error:
            stopped = cut_off("never started") if self._stop.is_set() else None
            part.state, part.verdict = "FAILED", stopped or did_not_run(str(error))
            return
        try:
            status = self._run_part(part, hosts, errand)
            verdict = None if self._is_complete(part, errand, status) else self._ending(part)
        except PhaseError as error:
            verdict = cut_off(f"lost its connection to {names[0]}: {error}")
            with suppress(PhaseError):  # the host may be back, with what it measured until then
                verdict = None if errand and self._is_complete(part, errand, 1) else verdict
        part.state, part.verdict = "FAILED" if verdict else "COMPLETED", verdict

    def _reach(self, host: Host) -> None:
        try:
            ask(host, ":", self._stop)
        except Unreachable as error:
            raise Unreachable(f"{host.name} cannot be reached: {error}") from None

    def _send(self, part: Part, hosts: Sequence[Host]) -> Errand:
        first, log = self._copies[hosts[0].name], log_path(self._run, part.name)
        if not self._have_one_path([host.name for host in hosts]):
            raise PhaseError(
                "its hosts' homes differ. Set ssh.base in the site file to a path on all"
            )
        if not isinstance(self._outbox, Outbox):
            raise PhaseError(f"{hosts[0].name} does not share the base, and {self._outbox}")
        for host in hosts:
            copies.install(host, self._copies[host.name], self._outbox, log, self._stop)
            send_secret_files(host, first.base, self._candidates, log, self._stop)
        errand = Errand(hosts[0], first, self._run, self._writer.manifest, part)
        errand.send(self._stop)
        return errand

    def _run_part(self, part: Part, hosts: Sequence[Host], errand: Errand | None) -> int:
        copy = self._copies[hosts[0].name]
        if hosts[1:]:
            hosts = [replace(host, address=ssh.address_of(host)) for host in hosts]
        variables = {name: os.environ[name] for name in for_another_host(os.environ)}
        variables[across.PASSED] = " ".join(variables)
        variables |= self._secret_variables | ({saved.COPY: copy.base} if errand else {})
        variables[host_records.VARIABLE] = msgspec.json.encode(hosts).decode()
        python, run = (copy.python, errand.run) if errand else (sys.executable, str(self._run))
        command = ssh.executing([python, "-m", "benchbase", "part", run, part.name])
        script = f"{ssh.exporting(variables)}cd {shlex.quote(run)} && {command}"
        script = copy.held_still() + script if errand else script
        return run_script(hosts[0], script, log_path(self._run, part.name), self._stop)

    def _is_complete(self, part: Part, errand: Errand | None, status: int) -> bool:
        if errand:
            errand.fetch()
        deadline = time.monotonic() + (0 if errand or status else _GRACE_S)
        while True:
            os.listdir(self._run / OVER_SSH)  # so that NFS looks again
            if (own := load_part(self._run, part.name)) and own.state is State.COMPLETE:
                if errand and not status:
                    errand.remove()
                return True
            if time.monotonic() > deadline or self._stop.wait(1):
                return False

    def _ending(self, part: Part) -> JobVerdict:
        if self._stop.is_set():
            return cut_off("was interrupted")
        log = log_path(self._run, part.name)
        if (own := load_part(self._run, part.name)) and own.state is State.INTERRUPTED:
            return cut_off(f"was stopped on its host. Log: {log}")
        return failed(Reason.CRASHED, f"was cut off on its host. {last_words(log)}")
