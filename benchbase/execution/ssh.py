"""Scripts on other hosts, through the system's OpenSSH and the user's own configuration."""

import shlex
import shutil
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from benchbase.core.errors import BenchError
from benchbase.core.hosts import Host

UNREACHED = 255  # ssh's own exit status
_HEARTBEAT_S = 5
_SILENCE_S = 90
_TO_END_S = 20
# Nobody is there to answer a question. How host keys are checked is left to the user.
_OPTIONS = ("BatchMode=yes", "ConnectTimeout=20", "ServerAliveInterval=15", "ServerAliveCountMax=4")
# A profile may have set any option, and tracing would write secrets into the log.
_PLAIN_BASH = """set +euxv
[ -n "$BASH_VERSION" ] || { echo "its profile starts another shell than bash" >&2; exit 1; }
"""
# The shell reads the whole group first, so the rest of its input is left for the script.
_FED_WITH_DATA = "{{ {script}\nexit; }}\n"
# The work gets a process group of its own, which is told to stop once its input ends or is silent.
_TETHERED = """{{
exec 3<&0; set -m
( {script}
) </dev/null 3<&- & work=$!
( while read -rt {silence} <&3; do :; done; kill -- -$work ) &>/dev/null & watch=$!
set +m; wait $work; status=$?; kill $watch 2>/dev/null; exit $status
}}
"""


def require_client() -> None:
    if not shutil.which("ssh"):
        raise BenchError("ssh is not on PATH. Install OpenSSH's client.")


def command_line(host: Host, login: bool = True) -> list[str]:
    """Return the ssh command that runs a script from its standard input.

    There the script passes any login shell, and is out of sight of `ps`.
    """
    ours = (word for option in _OPTIONS for word in ("-o", option))
    return [
        "ssh",
        *host.options,
        *ours,
        "-T",
        "--",
        host.destination,
        "bash",
        "-ls" if login else "-s",
    ]


def address_of(host: Host) -> str:
    """Return what the user's ssh configuration makes of a host's name. Nothing is contacted."""
    words = ["ssh", *host.options, "-G", "--", host.destination]
    done = subprocess.run(
        words, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        said = next(iter(done.stderr.splitlines()), "").rstrip(".")
        raise BenchError(f"ssh refuses its settings: {said}. Check ssh.options in the site file.")
    for line in done.stdout.splitlines():
        if line.startswith("hostname "):
            return line.split()[1]
    return host.destination


def exporting(variables: Mapping[str, str]) -> str:
    return "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())


def executing(words: Sequence[str | Path]) -> str:
    return f"exec {shlex.join(map(str, words))}"


class Session:
    """One script. Unless it is given `data` to read, it ends when this process or the connection does."""

    def __init__(
        self,
        host: Host | None,
        script: str,
        stdout: IO[bytes] | int,
        stderr: IO[bytes] | int,
        data: Path | None = None,
    ) -> None:
        """Start the script on a host, or on this machine if there is none."""
        self._data = data
        self._is_over = threading.Event()
        self.process = subprocess.Popen(
            command_line(host, login=not data) if host else ["bash", "-s"],
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,  # or Ctrl-C would cut it before the host has been told
        )
        template = _FED_WITH_DATA if data else _TETHERED
        text = template.format(script=script, silence=_SILENCE_S)
        threading.Thread(target=self._feed, args=[_PLAIN_BASH + text], daemon=True).start()

    def _feed(self, script: str) -> None:
        assert self.process.stdin
        with suppress(OSError), self.process.stdin as pipe:
            pipe.write(script.encode(errors="surrogateescape"))
            if self._data:
                with self._data.open("rb") as file:
                    shutil.copyfileobj(file, pipe)
                return
            pipe.flush()
            while not self._is_over.wait(_HEARTBEAT_S):
                pipe.write(b"\n")
                pipe.flush()

    def wait(self, stop: threading.Event, limit_s: float | None = None) -> int:
        """Return the script's exit status. On `stop`, or past the limit, it is ended first."""
        deadline = time.monotonic() + (limit_s or 1e9)
        while self.process.poll() is None and time.monotonic() < deadline and not stop.wait(0.05):
            pass
        self._is_over.set()
        with suppress(subprocess.TimeoutExpired):
            if (status := self.process.wait(0 if self._data else _TO_END_S)) >= 0:
                return status
        self.process.kill()
        self.process.wait()
        return UNREACHED
