"""One job on several hosts of an ssh run: what srun does on Slurm, and rsh for mpirun.

It runs as a program inside the job, on the first host, and starts itself on each of the others.
"""

import fcntl
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from benchbase.core import embedded, interrupts, job_marks, ownership
from benchbase.core.files import digest, replace_file
from benchbase.core.folder_copy import FolderCopy
from benchbase.core.hosts import Host, hosts_of_this_part
from benchbase.core.jobs import Ending, Job
from benchbase.core.secrets import Secrets
from benchbase.execution import ssh
from benchbase.execution.supervisor import supervise

# For mpirun, which would otherwise look up and shorten the user's names.
ALIAS = "bench-node-"
_RECORDS, _STDOUT, _STDERR = 0, 1, 2  # the streams that a worker sends back
_MARK = b"\x1ebench "  # a login script may print too
PASSED = "BENCHBASE_PASSED"  # names the variables that are not each host's own
INSTALLED = "BENCHBASE_INSTALLED"  # the folder that the job's own is a copy of, if there is one


def changed_variables(env: Mapping[str, str]) -> list[str]:
    """Return the names of a job's variables that differ from ours, and that a shell can set."""
    return [name for name in env if name.isidentifier() and os.environ.get(name) != env[name]]


def passing_on(env: Mapping[str, str]) -> dict[str, str]:
    """Return a job's variables, with the changed ones listed so that they reach every host."""
    return {**env, PASSED: " ".join([env.get(PASSED, ""), *changed_variables(env)])}


def command(role: str) -> list[str]:
    """Return the command that runs this module in a role: `every`, `agent` or `worker`.

    It starts with the job's variables and in the job's folder, which must not shadow it.
    """
    code = f"import sys; sys.path[0] = {str(embedded.PACKAGE.parent)!r}; "
    return [sys.executable, "-E", "-c", f"{code}from {__name__} import main; main()", role]


def agent_path(base: Path) -> Path:
    """Return the path of a program that mpirun can call in place of ssh."""
    return base / "guest" / f"agent-{digest(command('agent'))}" / "bench-agent"


def install_agent(base: Path) -> None:
    path = agent_path(base)
    if not path.exists():
        replace_file(path, f'#!/bin/sh\n{ssh.executing(command("agent"))} "$@"\n')
    if not os.access(path, os.X_OK):
        path.chmod(0o775)


def main() -> None:
    role, *words = sys.argv[1:]
    if role == "worker":
        interrupts.catch_signals()
        with _job_folder():
            for folder in (os.environ["BENCHBASE_DIR_CODE"], words[0]):
                with suppress(OSError):
                    os.chdir(folder)
            sys.exit(_work(words[1:]))
    hosts = hosts_of_this_part()
    if role == "every":
        sys.exit(_on_every(hosts[: int(words[0])], words[1:]))
    while words[0].startswith("-"):  # options that mpirun means for ssh
        words.pop(0)
    number = int(words[0].removeprefix(ALIAS))
    sys.exit(_on_one(hosts, number, ["bash", "-c", " ".join(words[1:])], b"", threading.Event()))


def _on_every(hosts: Sequence[Host], argv: list[str]) -> int:
    """Run a command on every host, and return the status of the first to fail, which stops all."""
    stop = threading.Event()
    status = 0
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    with ThreadPoolExecutor(len(hosts)) as pool:
        tasks = [
            pool.submit(_on_one, hosts, number, argv, b"%d: " % number, stop)
            for number in range(len(hosts))
        ]
        for task in as_completed(tasks):
            status = status or task.result()
            if status:
                stop.set()
    return status


def _on_one(
    hosts: Sequence[Host], number: int, argv: list[str], label: bytes, stop: threading.Event
) -> int:
    """Run a command under a worker on one host. `label` goes before each line that it prints."""
    variables = {
        name: os.environ[name] for name in os.environ[PASSED].split() if name in os.environ
    }
    variables |= {"BENCHBASE_NODE": hosts[number].name, "BENCHBASE_NODE_RANK": str(number)}
    script = ssh.exporting(variables) + ssh.executing([*command("worker"), os.getcwd(), *argv])
    session = ssh.Session(
        hosts[number] if number else None, script, subprocess.PIPE, subprocess.STDOUT
    )
    reader = threading.Thread(target=_receive, args=[session.process.stdout, number, label])
    reader.start()
    status = session.wait(stop)
    reader.join(5)
    return status


def _receive(lines: Iterable[bytes], number: int, label: bytes) -> None:
    """Pass a worker's output on to our own, and its records to the spool."""
    at_line_start = {_STDOUT: True, _STDERR: True}
    for line in lines:
        said, _, frame = line.partition(_MARK)
        stream, rank, content = _STDERR, 0, said
        if frame.endswith(b"\n"):
            stream, rank, content = msgspec.json.decode(frame, type=tuple[int, int, bytes])
        if stream == _RECORDS:
            with open(f"{os.environ['BENCHBASE_SPOOL']}/{rank}.from{number}.jsonl", "ab") as spool:
                spool.write(content)
            continue
        for piece in content.splitlines(keepends=True):
            os.write(stream, (label if at_line_start[stream] else b"") + piece)
            at_line_start[stream] = piece.endswith(b"\n")


class _Relay:
    """Sends a worker's output, and the records that its first host cannot see, back to that host."""

    wants_stop = False

    def __init__(self, job: Job) -> None:
        self._logs = {_STDOUT: job.stdout.open("a+b"), _STDERR: job.stderr.open("a+b")}

    def started(self) -> None:
        pass

    def received(self, rank: int, records: list[bytes]) -> None:
        self._send(_RECORDS, rank, b"".join(record + b"\n" for record in records))

    def ended(self, ending: Ending) -> None:
        self.send_output()

    def send_output(self) -> None:
        for stream, log in self._logs.items():
            while content := log.read(2**20):
                self._send(stream, 0, content)

    def _send(self, *frame: int | bytes) -> None:
        sys.stdout.buffer.write(_MARK + msgspec.json.encode(frame) + b"\n")
        sys.stdout.buffer.flush()


@contextmanager
def _job_folder() -> Iterator[None]:
    """Make the job's folder at the same path, on a host that does not see the first one's."""
    folder = Path(os.environ["BENCHBASE_DIR_CODE"])
    installed = os.environ.get(INSTALLED)
    if installed is None or job_marks.is_taken(folder):
        yield
        return
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Several hosts may share this folder, so the first to come makes it and the last removes it.
    turns, users = (folder.with_name(f".{folder.name}.{role}") for role in ("turns", "users"))
    with turns.open("a") as turn, users.open("a+") as use:
        fcntl.flock(turn, fcntl.LOCK_EX)
        with suppress(BlockingIOError):
            fcntl.flock(use, fcntl.LOCK_EX | fcntl.LOCK_NB)
            ownership.remove(folder)  # a worker that was killed may have left one
            ownership.claim(folder)
            FolderCopy(Path(installed) if installed else None, folder).refresh()
        fcntl.flock(use, fcntl.LOCK_SH)
        fcntl.flock(turn, fcntl.LOCK_UN)
        try:
            yield
        finally:
            with interrupts.deferred(), suppress(OSError):
                fcntl.flock(turn, fcntl.LOCK_EX)
                fcntl.flock(use, fcntl.LOCK_EX | fcntl.LOCK_NB)
                ownership.remove(folder, also_ours=[folder])


def _work(argv: list[str]) -> int:
    """Run this host's share of the job under a shepherd, and return its exit status."""
    wanted = Path(os.environ["BENCHBASE_SPOOL"])
    made_for_the_spool = [folder for folder in wanted.parents if not folder.exists()]
    spool: Path | None = wanted
    try:
        wanted.mkdir(parents=True)
        ownership.claim(wanted)
    except FileExistsError:  # the first host's own folder, on a shared base
        spool = None
    install_agent(Path(os.environ["BENCHBASE_DIR_BASE"]))  # Open MPI's daemons look for it too
    secrets = Secrets()
    secrets.learn(os.environ)
    with tempfile.TemporaryDirectory(prefix="bench") as folder:
        logs = Path(folder, "stdout"), Path(folder, "stderr")
        job = Job("worker", tuple(argv), dict(os.environ), Path.cwd(), *logs, spool)
        relay = _Relay(job)
        try:
            [ending] = supervise([(job, relay)], secrets, relay.send_output)
        except interrupts.Interrupted as interrupt:
            return interrupt.exit_code
        except BrokenPipeError:
            return 1
        finally:
            for made in made_for_the_spool:
                ownership.remove_if_empty(made)
    return ending.return_code if ending.return_code >= 0 else 128 - ending.return_code
