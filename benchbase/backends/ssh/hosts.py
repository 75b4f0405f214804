"""The hosts that a request names, and what each says of itself."""

import os
import re
import shlex
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO

from benchbase.backends.each_node import named_nodes
from benchbase.core.errors import BenchError, PhaseError
from benchbase.core.files import read_tail
from benchbase.core.hostlists import is_host
from benchbase.core.hosts import Host
from benchbase.core.text import last_lines
from benchbase.execution import ssh
from benchbase.store.request import Request
from benchbase.suite.site import SshSettings
from benchbase.suite.system import Node, System

MARK = "@benchbase "  # a login script may print too
_ANSWER_S = 120
# An sshd, such as a jump host's, drops connections when over ten are being set up at once.
_TURNED_AWAY = re.compile("kex_exchange_identification|banner exchange")
_ATTEMPTS = 5
_REMEDIES = {
    "Host key verification failed": "Check its key, and add it to known_hosts by connecting once",
    "Permission denied": "Give ssh a key that needs no prompt, as through ssh-agent",
}


class Unreachable(PhaseError):
    pass


def hosts_of(request: Request, system: System, settings: SshSettings) -> list[Host]:
    """Return the hosts of --nodes, or else all those of the system file, with its main first."""

    def host(name: str, node: Node | None) -> Host:
        if not is_host(name):
            raise BenchError(
                f"{request.system}: '{name[:80]}' cannot name a node. Use a plain name."
            )
        if node is None:
            return Host(name.rpartition("@")[2], name, common)
        key = node.key or system.sshkey
        flags = {"-l": node.user, "-p": node.sshport, "-i": key and os.path.expanduser(key)}
        options = list(common)
        for flag, value in flags.items():
            if value:
                options += [flag, str(value)]
        return Host(name, node.ip or name, tuple(options))

    common = tuple(map(os.path.expanduser, settings.options))
    for name, count in Counter(node.name for node in system.nodes).items():
        if count > 1:
            raise BenchError(f"{request.system}: {count} nodes are named '{name}'. Rename one.")
    described = {node.name: node for node in system.first_nodes(len(system.nodes))}
    hosts = [host(name, described.get(name)) for name in named_nodes(request) or described]
    if not hosts:
        raise BenchError(
            "--on ssh needs hosts. Add --nodes n[1-4], or a --system file that has nodes."
        )
    if len({chosen.name for chosen in hosts}) < len(hosts):
        raise BenchError("--nodes names one host with two users. Keep one.")
    return hosts


def run_script(
    host: Host,
    script: str,
    log: Path,
    stop: threading.Event,
    *,
    output: IO[bytes] | None = None,
    data: Path | None = None,
    limit_s: float | None = None,
) -> int:
    """Run a script on a host, and return its exit status.

    What it prints goes to `output` if there is one, and else to the log.
    """
    for attempt in range(_ATTEMPTS):
        with log.open("ab") as errors:
            before = errors.tell()
            status = ssh.Session(host, script, output or errors, errors, data).wait(stop, limit_s)
        if status != ssh.UNREACHED:
            return status
        said = read_tail(log, log.stat().st_size - before)
        was_turned_away = _TURNED_AWAY.search(said) and "timed out" not in said
        # The clock's fraction keeps the hosts from all trying again at the same moment.
        if not was_turned_away or stop.wait(attempt + time.time() % 1):
            break
    lines = [line.rstrip(".") for line in last_lines(said, 1)] or ["it does not answer"]
    lines += [remedy for words, remedy in _REMEDIES.items() if words in said]
    raise Unreachable(". ".join(lines))


def last_words(log: Path) -> str:
    said = "".join(last_lines(read_tail(log), 1)).rstrip(".")
    return f"{said}. Log: {log}"


def ask(host: Host, script: str, stop: threading.Event) -> dict[str, str]:
    """Run a script on a host, and return what it answers with `say NAME VALUE`."""
    say = f'say() {{ printf "\\n%s%s %s\\n" {shlex.quote(MARK)} "$1" "$2"; }}\n'
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        run_script(host, f"{say}{script}\nsay done", log, stop, limit_s=_ANSWER_S)
        said = read_tail(log)
    answers = dict(re.findall(rf"(?m)^{MARK}(\w+) (.*)", said))
    if "done" not in answers:
        raise Unreachable("".join(last_lines(said, 1)) or "it does not run bash")
    return answers


def ask_all(hosts: Sequence[Host], script: str, at_once: int) -> list[dict[str, str] | Unreachable]:
    def answer(host: Host) -> dict[str, str] | Unreachable:
        try:
            return ask(host, script, stop)
        except Unreachable as error:
            return error

    stop = threading.Event()
    pool = ThreadPoolExecutor(at_once)
    try:
        return list(pool.map(answer, hosts))
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
