"""The small parent process of one job. Run as a script, with nothing but the standard library.

It adopts every process that the job orphans, so it can end them all and count their CPU time. It
outlives a dispatcher that was killed. And a child's peak memory starts from its parent's size, so
a job must not be forked from the dispatcher.

Standard input is a socket: the shepherd sends a byte when ready, reads the job, and sends back how
it ended. SIGTERM asks it to stop the job; SIGHUP, also sent when the dispatcher dies, to kill it.
"""

import ctypes
import marshal
import mmap
import os
import resource
import select
import signal
import sys
import time

GRACE_S = 3.0
_STRAY_GRACE_S = 0.5
_UNKILLABLE_S = 10.0
_LONGEST_EXEC_S = 0.001
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_WATCHED = {signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGUSR1}


class _Flock:
    """The job's first process and all that descend from it."""

    def __init__(self, leader: int) -> None:
        self._leader = leader
        self.return_code: int | None = None
        self.ended_at = 0.0

    def reap(self) -> bool:
        """Collect the processes that have ended, and tell whether any is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._leader:
                    self.return_code = os.waitstatus_to_exitcode(ended[1])
                    self.ended_at = time.monotonic()
        except ChildProcessError:
            return False
        return True

    def end(self, grace_s: float) -> None:
        if not self.reap():
            return
        deadline = time.monotonic() + grace_s
        _signal_descendants(signal.SIGTERM)
        while self.reap() and (left := deadline - time.monotonic()) > 0:
            received = signal.sigtimedwait(_WATCHED, left)
            if received and received.si_signo == signal.SIGHUP:
                break
        deadline = time.monotonic() + _UNKILLABLE_S  # stuck in a driver or a dead mount
        while self.reap() and time.monotonic() < deadline:
            _signal_descendants(signal.SIGKILL)
            signal.sigtimedwait({signal.SIGCHLD}, 0.05)


def _signal_descendants(number: int) -> None:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as stat:
                parent = int(stat.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):
            continue
        children.setdefault(parent, []).append(int(name))
    descendants = children.pop(os.getpid(), [])
    for pid in descendants:
        descendants += children.pop(pid, [])
        try:
            os.kill(pid, number)
        except OSError:
            continue


def _become_job(
    argv: list[str], env: dict[str, str], cwd: str, spool: str | None, clocks: "memoryview[float]"
) -> None:
    """Turn this process into the job's program.

    `clocks` gets when the program began, and the CPU time that was used before it.
    """
    try:
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        if spool:
            flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
            descriptor = os.open(f"{spool}/0.inherited.jsonl", flags, 0o666)
            os.set_inheritable(descriptor, True)
            env["DATA_FD"] = str(descriptor)
        for number in (signal.SIGPIPE, signal.SIGXFSZ, *_WATCHED):
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        os.chdir(cwd)
        paths = [os.path.join(folder, argv[0]) for folder in os.get_exec_path(env)]
        runnable = (path for path in paths if os.access(path, os.X_OK) and not os.path.isdir(path))
        program = argv[0] if "/" in argv[0] else next(runnable, None)
        clocks[0], clocks[1] = time.monotonic(), time.process_time()
        if program:
            os.execve(program, argv, env)
        os.execvpe(argv[0], argv, env)  # fails, with the right error
    except (OSError, ValueError) as error:
        print(f"Cannot start {argv[0]}: {getattr(error, 'strerror', error)}", file=sys.stderr)
    finally:
        os._exit(127)


def _watch(flock: _Flock, deadline: float) -> str:
    """Wait for the job, end all that is left of it, and return what ended it."""
    while flock.reap() and flock.return_code is None:
        received = signal.sigtimedwait(_WATCHED, max(0, deadline - time.monotonic()))
        if received and received.si_signo == signal.SIGCHLD:
            continue
        if flock.reap() and flock.return_code is None:
            killed = received and received.si_signo == signal.SIGHUP
            flock.end(0 if killed else GRACE_S)
            return "request" if received else "timeout"
    flock.end(_STRAY_GRACE_S)
    return "itself"


def main() -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it came ignored, no job would be seen to end
    signal.pthread_sigmask(signal.SIG_BLOCK, _WATCHED)
    prctl = ctypes.CDLL(None).prctl
    prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    prctl(_PR_SET_PDEATHSIG, int(signal.SIGHUP), 0, 0, 0)
    os.write(0, b"!")
    argv, env, cwd, spool, timeout_s, cleanup = marshal.loads(sys.stdin.buffer.read())
    clocks = memoryview(mmap.mmap(-1, 16)).cast("d")  # shared with the child
    replaced, replacing = os.pipe()  # closes once exec has cleared Python out of the child
    began = clocks[0] = time.monotonic()
    leader = os.fork()
    if not leader:
        prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
        _become_job(argv, env, cwd, spool, clocks)
    launched = time.time()
    os.close(replacing)
    select.select([replaced], [], [], 0.1)
    exec_s = time.monotonic() - clocks[0]
    flock = _Flock(leader)
    ended_by = _watch(flock, began + (timeout_s or 1e8))
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    wall_s = (flock.ended_at or time.monotonic()) - clocks[0]
    # A busy machine may wake us late, which must not shorten the job by much.
    exec_s = max(0.0, min(exec_s, _LONGEST_EXEC_S, wall_s / 10))
    report = (
        -int(signal.SIGKILL) if flock.return_code is None else flock.return_code,
        ended_by,
        wall_s - exec_s,
        max(0.0, usage.ru_utime + usage.ru_stime - clocks[1]),
        usage.ru_maxrss * 1024,
        launched,
        clocks[0] + exec_s - began,
        clocks[1],
    )
    if cleanup and ended_by != "itself":
        if not os.fork():
            _become_job(list(cleanup), env, cwd, None, clocks)
        os.wait()
    os.write(0, marshal.dumps(report))


if __name__ == "__main__":
    try:
        main()
    except (EOFError, ConnectionError):  # the dispatcher is gone
        sys.exit(1)
