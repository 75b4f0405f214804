"""The content of a file as a short text, without reading the same file again and again."""

import os
import stat
from functools import lru_cache
from pathlib import Path

from benchbase.envs.stamps import file_digest

_LARGEST_READ_BYTES = 256 * 2**20


def signature(status: os.stat_result) -> tuple[int, int, int, int]:
    """Return what changes whenever a file is written or replaced, even if its date is kept."""
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def content_version(path: Path) -> str | None:
    """Return a file's digest, or None if there is no such file.

    One that is too large or that may not be read is known by its size and date.
    """
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return _version(path, signature(status)) if stat.S_ISREG(status.st_mode) else None


@lru_cache(maxsize=4096)
def _version(path: Path, file_signature: tuple[int, int, int, int]) -> str | None:
    size, modified_ns, _, _ = file_signature
    if size > _LARGEST_READ_BYTES or not os.access(path, os.R_OK):
        return f"{size}@{modified_ns // 10**9}"
    return file_digest(path)
