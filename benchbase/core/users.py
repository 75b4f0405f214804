"""Who is running the command, and where their own folders are. A container may give them none."""

import getpass
import os
from pathlib import Path
from typing import Literal

from benchbase.core.errors import BenchError


def current_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may have no name for it
        return str(os.getuid())


def user_folder(kind: Literal["data", "config", "cache"]) -> Path | None:
    """Return benchbase's folder of that kind in the user's home, or None if they have no home."""
    import platformdirs

    try:
        folder: Path = getattr(platformdirs, f"user_{kind}_path")("benchbase")
    except RuntimeError:
        return None
    return folder if folder.is_absolute() else None  # older releases leave the ~ as it is


def expanded(path: str | Path) -> Path:
    """Return a path that the user gave, with a leading ~ or ~NAME replaced by that home."""
    try:
        return Path(path).expanduser()
    except RuntimeError:
        raise BenchError(
            f"The home directory in {path} is not known here. Write the whole path, or set HOME."
        ) from None


def owner_of(path: str | Path) -> str | None:
    """Return the name of a path's owner, or None if the account has no name here."""
    try:
        return Path(path).owner()
    except (KeyError, OSError):
        return None
