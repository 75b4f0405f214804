"""Locks between commands. The kernel frees those of a process that dies."""

import errno
import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from benchbase.core.progress import Progress

_ENOTSUPP = 524  # the kernel's own, which Cray's DVS lets through
_UNSUPPORTED = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.EINVAL, _ENOTSUPP)


class Lock:
    def __init__(self, path: Path, progress: Progress) -> None:
        self._path = path
        self._progress = progress
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)

    def __enter__(self) -> "Lock":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)

    def try_take(self, mode: int = fcntl.LOCK_EX) -> bool:
        try:
            fcntl.flock(self._descriptor, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
            self._progress.warn(
                "The base directory's file system has no locks. Going on without them: "
                "do not run two commands on this base at once."
            )
        return True

    def take(self, what: str | None, mode: int = fcntl.LOCK_EX) -> None:
        """Wait for the lock, and say so if `what` names the thing that it guards."""
        if not self.try_take(mode):
            if what:
                self._progress.note(f"Waiting for another bench command that is using {what}")
            fcntl.flock(self._descriptor, mode)

    def release(self) -> None:
        self.try_take(fcntl.LOCK_UN)


def has_locks(folder: Path) -> bool:
    import tempfile

    with tempfile.NamedTemporaryFile(dir=folder, prefix=".") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
    return True


def is_held(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def is_abandoned(path: Path) -> bool:
    """Say whether nobody holds a lock. Where the file system has none, that cannot be known."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return True


@contextmanager
def holding_new(path: Path) -> Iterator[None]:
    """Make a lock that no other command knows of yet, and hold it during the block."""
    with path.open("xb") as file:
        with suppress(OSError):  # without locks it is never taken for abandoned
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


@contextmanager
def built(
    path: Path,
    what: str,
    is_current: Callable[[], bool],
    build: Callable[[], None],
    progress: Progress,
) -> Iterator[None]:
    """Build something unless it is current, then keep others from rebuilding it during the block."""
    with Lock(path, progress) as use, Lock(path.with_suffix(".build"), progress) as building:
        use.take(what, fcntl.LOCK_SH)
        if not is_current():
            use.release()
            # Builders queue apart from users, so one that finds the work done need not wait
            # for the first to finish using it.
            building.take(what)
            use.take(what, fcntl.LOCK_SH)
            if not is_current():
                use.release()
                use.take(what)
                build()
                use.take(what, fcntl.LOCK_SH)
            building.release()
        yield
