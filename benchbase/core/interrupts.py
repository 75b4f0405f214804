"""Signals become one exception, raised where it cannot damage a run."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_received: int | None = None
_pending = False
_deferrals = 0


class Interrupted(BaseException):
    def __init__(self, signal_number: int) -> None:
        super().__init__(signal.Signals(signal_number).name)
        self.exit_code = 128 + signal_number


def catch_signals() -> None:
    signal.signal(signal.SIGINT, _on_signal)
    signal.signal(signal.SIGTERM, _on_signal)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as nohup leaves it
        signal.signal(signal.SIGHUP, _on_signal)


def _on_signal(number: int, _frame: FrameType | None) -> None:
    global _received, _pending
    if _received is None:  # a second signal must not cut the clean-up short
        _received, _pending = number, True
        _raise_if_due()


def _raise_if_due() -> None:
    global _pending
    if _pending and _received and not _deferrals:
        _pending = False
        raise Interrupted(_received)


def requested() -> bool:
    return _received is not None


@contextmanager
def deferred() -> Iterator[None]:
    """Hold `Interrupted` back until the block ends. The block watches `requested()`."""
    global _deferrals
    _deferrals += 1
    try:
        yield
    finally:
        _deferrals -= 1
    _raise_if_due()
