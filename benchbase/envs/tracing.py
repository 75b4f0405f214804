"""Which paths a command and its children used, as strace saw them."""

import codecs
import os
import re
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from benchbase.core.caches import once_a_command
from benchbase.core.records import Struct

# With -D the command stays our own child, so that a daemon which it leaves cannot hold it up.
_OPTIONS = ("-D", "-f", "-qq", "-y", "--seccomp-bpf", "-e", "trace=%file", "-e", "signal=none")
_PROBE_TIMEOUT_S = 10
# These leave the work to a daemon or another machine, or see other files than we do.
_WORKS_ELSEWHERE = re.compile(
    r"docker|podman|apptainer|singularity|enroot|bwrap|chroot|srun|sbatch|ssh|sccache"
    r"|bazel(isk)?|gradlew?|buck2?|nix(-build)?"
)
_CALL = re.compile(r"(\d+) +(\w+)\((.*)")
_PATH = re.compile(r'(?:(AT_FDCWD|\d+)<((?:[^>\\]|\\.)*)>, )?"((?:[^"\\]|\\.)*)"')
_CHANGES = re.compile(r"(rename|unlink|mkdir|rmdir|mknod|creat|truncate|utime|f?ch(mod|own)).*")
_LINKS = re.compile(r"(sym)?link(at)?")
_OPENED_TO_WRITE = re.compile(r"O_WRONLY|O_CREAT|O_TRUNC")
_OPENED_WITHOUT_READING = re.compile(r"O_PATH\b")


class FileTrace(Struct):
    """The absolute paths that a command used.

    They are spelled as the command spelled them, so that their links are followed anew.
    """

    named: set[str] = set()  # in any way, even if nothing was there
    opened: set[str] = set()  # read, listed or run
    written: set[str] = set()
    run: set[str] = set()

    @property
    def is_whole(self) -> bool:
        """Say whether the command started, and did all its work in its own processes."""
        programs = [os.path.basename(path) for path in self.run if os.path.isfile(path)]
        return bool(programs) and not any(map(_WORKS_ELSEWHERE.fullmatch, programs))

    @property
    def needed_rights(self) -> bool:
        """Say whether it ran a program such as sudo, whose rights a tracer takes away."""
        programs = filter(os.path.isfile, self.run)
        return any(os.stat(path).st_mode & (stat.S_ISUID | stat.S_ISGID) for path in programs)


def traced(argv: Iterable[str], log: Path) -> list[str]:
    """Return the command line that runs `argv` and has strace write to `log`."""
    return [shutil.which("strace") or "strace", *_OPTIONS, "-o", str(log), "--", *argv]


@once_a_command
def can_trace() -> bool:
    """Say whether strace works here. It may be missing or too old, and a site may forbid it."""
    with tempfile.TemporaryDirectory() as folder, suppress(OSError, subprocess.SubprocessError):
        log = Path(folder, "trace")
        probe = traced(["/bin/sh", "-c", "true <trace"], log)
        # The tracer holds the pipes, so this returns only once it has written everything.
        subprocess.run(probe, cwd=folder, capture_output=True, timeout=_PROBE_TIMEOUT_S, check=True)
        return os.path.realpath(log) in read_trace(log, Path("/")).opened
    return False


def read_trace(log: Path, first_folder: Path) -> FileTrace:
    """Read the log of a command that started in `first_folder`."""
    trace = FileTrace()
    folder_of: dict[str, str] = {}  # by process
    latest_folder = str(first_folder)
    with suppress(FileNotFoundError), log.open(encoding="ascii", errors="replace") as lines:
        for match in filter(None, map(_CALL.match, lines)):
            process, call, arguments = match.groups()
            is_change, mentions = _paths_in(call, arguments)
            for descriptor, folder, text in mentions:
                if descriptor == "AT_FDCWD":
                    latest_folder = folder_of[process] = _unescaped(folder)
                if not text:
                    continue
                # A process that has not shown its folder yet was just started by the latest one.
                start = _unescaped(folder) if folder else folder_of.get(process, latest_folder)
                path = os.path.join(start, _unescaped(text))
                if call == "chdir":
                    latest_folder = folder_of[process] = path
                _add_use(trace, path, call, arguments, is_change)
    return trace


def _paths_in(call: str, arguments: str) -> tuple[bool, list[tuple[str, str, str]]]:
    """Return whether a system call changes files, and the paths that it acts on.

    Each path comes after the descriptor and the folder that it starts from, which may be empty.
    """
    mentions = _PATH.findall(arguments)
    if _LINKS.fullmatch(call):
        return True, mentions[-1:]  # the other is the link's target
    if _CHANGES.fullmatch(call):
        return True, mentions
    return False, mentions[:1]  # the others are a program's arguments, or results


def _add_use(trace: FileTrace, path: str, call: str, arguments: str, is_change: bool) -> None:
    trace.named.add(path)
    if call.startswith("exec"):
        trace.run.add(path)
    flags_and_result = arguments.rpartition('"')[2]
    if is_change or _OPENED_TO_WRITE.search(flags_and_result):
        # `mkdir -p` fails on each folder above its own, and has changed none of them.
        if " = -1 " not in flags_and_result:
            trace.written.add(path)
    elif call.startswith(("open", "exec")) and not _OPENED_WITHOUT_READING.search(flags_and_result):
        trace.opened.add(path)


def _unescaped(text: str) -> str:
    if "\\" not in text:
        return text
    return os.fsdecode(codecs.decode(text, "unicode_escape").encode("latin-1"))
