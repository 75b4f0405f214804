"""A stamp records what a step was done from. It is written only after the step succeeds."""

import hashlib
import json
from pathlib import Path
from typing import Any

from benchbase.core.files import replace_file

_FORMAT = 1


def read_stamp(path: Path) -> dict[str, Any]:
    """Return a stamp's content.

    It is empty if there is none that this release understands, so that the step is done again.
    """
    try:
        stamp: dict[str, Any] = json.loads(path.read_bytes())
        return stamp if stamp["format"] == _FORMAT else {}
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def write_stamp(path: Path, content: dict[str, Any]) -> None:
    replace_file(path, json.dumps({"format": _FORMAT, **content}))


def file_digest(path: Path, length: int = 16) -> str | None:
    """Return the first `length` digits of a file's SHA-256, or None if it is no file."""
    if not path.is_file():
        return None
    hashed = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            hashed.update(chunk)
    return hashed.hexdigest()[:length]
