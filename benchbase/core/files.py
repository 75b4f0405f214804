"""Reading files that people wrote, and replacing ours without ever leaving half of one."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from benchbase.core import limits, overwriting, ownership
from benchbase.core.errors import BenchError


def read_text(path: Path, limit_bytes: int = limits.INPUT_FILE_BYTES) -> str:
    """Read a file as UTF-8, as its byte-order mark says, or else as Windows-1252, which Excel saves."""
    content = read_bytes(path, limit_bytes)
    if content.isascii():  # the import would be a fifth of a short command's time
        return content.decode()
    from bs4 import UnicodeDammit

    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def read_bytes(path: Path, limit_bytes: int) -> bytes:
    overwriting.refuse_if_the_output(path)
    try:
        with path.open("rb") as file:
            content = file.read(limit_bytes + 1)
    except OSError as error:
        raise BenchError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(content) > limit_bytes:
        raise BenchError(f"{path} is over the limit of {limit_bytes >> 20} MiB. Split it.")
    return content


def replace_file(path: Path, text: str, is_asked_for: bool = False) -> None:
    """Write a file whole or not at all. One that is there must be ours, unless the user named it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with ownership.drafted(path, is_asked_for) as draft, draft.open("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())


def read_tail(path: Path, size_bytes: int = 64 * 1024) -> str:
    """Return the end of a log, or nothing if there is no such file."""
    try:
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - size_bytes))
            return file.read(size_bytes).decode(errors="replace")
    except OSError:
        return ""


def read_head(path: Path, size_bytes: int = 2**20) -> str:
    with path.open("rb") as file:
        return file.read(size_bytes).decode(errors="replace")


def is_compiled(path: Path) -> bool:
    """Say whether a file is a program, an object file or a library."""
    return read_head(path, 7).startswith(("\x7fELF", "!<arch>"))


def digest(value: Any) -> str:
    """Return a short, stable name for a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
