"""Who is running the command."""

import getpass
import os
from pathlib import Path


def current_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may have no name for it
        return str(os.getuid())


def owner_of(path: str | Path) -> str | None:
    """None if the account has no name here."""
    try:
        return Path(path).owner()
    except (KeyError, OSError):
        return None
