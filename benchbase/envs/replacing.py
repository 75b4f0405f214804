"""Replacing an environment without ever losing it.

An environment cannot be moved, since its scripts hold its path. So the old one waits in a folder
inside it while the new one is built in place. Every state that a kill can leave is recoverable.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchbase.core import interrupts, ownership
from benchbase.core.errors import PhaseError
from benchbase.envs.venv import PREVIOUS, STAMP

_REMEDY = (
    "Choose another --base, point dirs.venv at an empty folder, or activate that environment and "
    "use it as it is with --use-current-env."
)
_MOVING = ".previous-moving"  # with the entries beside it, this is the whole old environment
_DISCARDED = ".previous-discarded"


@contextmanager
def replacing(path: Path) -> Iterator[None]:
    """Give the block an empty folder. Unless it leaves a stamp, the old contents come back."""
    real = path.resolve()
    if real == Path(sys.prefix).resolve():
        raise PhaseError(f"{path} holds bench itself, so it is left alone. {_REMEDY}")
    try:
        ownership.claim(real, is_known=(real / STAMP).exists())
    except ownership.NotOurs:
        raise PhaseError(
            f"{path} holds files that benchbase did not make, so it is left alone. {_REMEDY}"
        ) from None
    recover(real)
    try:
        (real / _MOVING).mkdir()
        # The stamp leaves first and comes back last, so that it never vouches for a part.
        for entry in sorted(_contents(real), key=lambda entry: entry.name != STAMP):
            ownership.move(entry, real / _MOVING / entry.name)
        ownership.move(real / _MOVING, real / PREVIOUS)
        yield
    finally:
        with interrupts.deferred():
            recover(real)


def recover(path: Path) -> None:
    """Finish a replacement that was cut off: keep the new one if it is whole, and else the old."""
    if (path / PREVIOUS).exists() and (path / STAMP).exists():
        ownership.discard(path / _DISCARDED)
        ownership.move(path / PREVIOUS, path / _DISCARDED)
    elif (path / PREVIOUS).exists():
        for entry in _contents(path):
            ownership.remove(entry)
        ownership.move(path / PREVIOUS, path / _MOVING)
    if (path / _MOVING).exists():
        for entry in sorted((path / _MOVING).iterdir(), key=lambda entry: entry.name == STAMP):
            ownership.move(entry, path / entry.name)
        ownership.remove(path / _MOVING)
    ownership.discard(path / _DISCARDED)


def _contents(path: Path) -> list[Path]:
    bookkeeping = (ownership.MARK, PREVIOUS, _MOVING, _DISCARDED)
    return [entry for entry in path.iterdir() if entry.name not in bookkeeping]
