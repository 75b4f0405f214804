"""Files of today that complete the code of a commit or of a stored run."""

import os
import shutil
from pathlib import Path

_LONG_AGO_S = 400_000_000  # in 1982, since a zip file holds no date before 1980


def copy_stand_in(source: Path, target: Path) -> None:
    """Date the copy back, so that a build makes it again if it was generated from other sources."""
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)
    os.utime(target, (_LONG_AGO_S, _LONG_AGO_S))
