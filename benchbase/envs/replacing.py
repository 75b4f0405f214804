"""Replacing an environment without ever losing it.

An environment cannot be moved, since its scripts hold its path. So the old one waits in a folder
inside it while the new one is built in place. Every state that a kill can leave is recoverable.
"""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchbase.core import interrupts
from benchbase.core.errors import PhaseError
from benchbase.envs.venv import PREVIOUS, STAMP

_OWNED = ".made-by-benchbase"
_MOVING = ".previous-moving"  # with the entries beside it, this is the whole old environment
_DISCARDED = ".previous-discarded"


@contextmanager
def replacing(path: Path, base: Path) -> Iterator[None]:
    """The block gets an empty folder. Unless it leaves a stamp, the old contents come back."""
    real = path.resolve()
    ours = (real / _OWNED).exists() or real.parent == (base / "venv").resolve()
    if real == Path(sys.prefix).resolve() or (not ours and any(real.glob("*"))):
        raise PhaseError(
            f"{path} holds files that benchbase did not make, or bench itself, so it is left alone. "
            "Point dirs.venv at an empty folder, or use it as it is with --use-current-env."
        )
    real.mkdir(parents=True, exist_ok=True)
    (real / _OWNED).touch()
    recover(real)
    try:
        (real / _MOVING).mkdir()
        for entry in sorted(_contents(real), key=lambda entry: entry.name != STAMP):
            entry.rename(real / _MOVING / entry.name)
        (real / _MOVING).rename(real / PREVIOUS)
        yield
    finally:
        with interrupts.deferred():
            recover(real)


def recover(path: Path) -> None:
    """Finish a replacement that was cut off: keep the new one if it is whole, and else the old."""
    if (path / PREVIOUS).exists() and (path / STAMP).exists():
        shutil.rmtree(path / _DISCARDED, ignore_errors=True)
        (path / PREVIOUS).rename(path / _DISCARDED)
    elif (path / PREVIOUS).exists():
        for entry in _contents(path):
            shutil.rmtree(entry) if entry.is_dir() and not entry.is_symlink() else entry.unlink()
        (path / PREVIOUS).rename(path / _MOVING)
    if (path / _MOVING).exists():
        for entry in sorted((path / _MOVING).iterdir(), key=lambda entry: entry.name == STAMP):
            entry.rename(path / entry.name)
        (path / _MOVING).rmdir()
    shutil.rmtree(path / _DISCARDED, ignore_errors=True)


def _contents(path: Path) -> list[Path]:
    return [e for e in path.iterdir() if e.name not in (_OWNED, PREVIOUS, _MOVING, _DISCARDED)]
