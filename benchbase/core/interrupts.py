"""Signals become one exception, raised where it cannot damage a run."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType


class Interrupted(BaseException):
    def __init__(self, signal_number: int) -> None:
        super().__init__(signal.Signals(signal_number).name)
        self.exit_code = 128 + signal_number


class _State(threading.local):
    """Handlers run in the main thread, so a signal leaves other threads' runs alone."""

    received: int | None = None
    is_pending = False
    deferrals = 0


_state = _State()


def catch_signals() -> None:
    """Turn the signals that end a command into `Interrupted`, for the rest of the process."""
    signal.signal(signal.SIGINT, _on_signal)
    signal.signal(signal.SIGTERM, _on_signal)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as nohup leaves it
        signal.signal(signal.SIGHUP, _on_signal)
    # Whatever started us may have left these ignored or blocked, and a process inherits both.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])


@contextmanager
def exit_statuses_kept() -> Iterator[None]:
    """Keep exit statuses in someone else's process that ignores SIGCHLD.

    While that signal is ignored, every tool that we run seems to succeed.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGCHLD) != signal.SIG_IGN:
        yield
        return
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        # The caller counts on the kernel to collect its own children that have ended.
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


@contextmanager
def orderly_keyboard_interrupt() -> Iterator[None]:
    """Stop and record jobs before KeyboardInterrupt is raised in someone else's process."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    try:
        signal.signal(signal.SIGINT, _on_signal)
        yield
    except Interrupted:
        raise KeyboardInterrupt from None
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        _state.received = None
        _state.is_pending = False


def _on_signal(number: int, _frame: FrameType | None) -> None:
    if _state.received is None:  # a second signal must not cut the clean-up short
        _state.received = number
        _state.is_pending = True
        _raise_if_due()


def _raise_if_due() -> None:
    if _state.is_pending and _state.received and not _state.deferrals:
        _state.is_pending = False
        raise Interrupted(_state.received)


def requested() -> bool:
    return _state.received is not None


@contextmanager
def deferred() -> Iterator[None]:
    """Hold `Interrupted` back until the block ends. The block watches `requested()`."""
    _state.deferrals += 1
    try:
        yield
    finally:
        _state.deferrals -= 1
    _raise_if_due()
