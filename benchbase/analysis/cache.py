"""What was worked out from a run, kept until one of the run's files changes."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from benchbase.analysis.results import Summary
from benchbase.analysis.summary import summarize
from benchbase.core.files import digest, replace_file
from benchbase.core.records import asdict
from benchbase.core.version import VERSION
from benchbase.store.manifest import State
from benchbase.store.runs import is_in_the_future

# Raise it when a change to reading or judging runs could alter what is kept.
_FORMAT = 13
Kept = TypeVar("Kept")


def version_of(path: Path) -> str:
    """Return a digest that changes whenever what is read from that run could."""
    versions = []
    for entry in os.scandir(path):
        if entry.name.endswith((".data", ".json")):
            status = entry.stat()
            versions.append((entry.name, status.st_size, status.st_ctime_ns))
    return digest([_FORMAT, VERSION, sorted(versions)])


def cached(
    path: Path,
    cache: Path,
    kind: type[Kept],
    reduce: Callable[[Summary], Kept],
    read: Callable[[Path], Summary] = summarize,
    *,
    may_write: bool = True,
) -> Kept:
    """Return what `reduce` makes of a run, from the cache if the run has not changed since.

    `cache` is used only where its parent, the base, exists. It can always be deleted.
    """
    key = version_of(path)
    file = cache / "summaries" / f"{digest([str(path), kind.__name__])}.json"
    with suppress(OSError, msgspec.DecodeError):
        cached_key, content = msgspec.json.decode(file.read_bytes(), type=tuple[str, msgspec.Raw])
        if cached_key == key:
            return msgspec.json.decode(content, type=kind)
    summary = read(path)
    run = summary.stored
    kept = reduce(summary)
    is_lasting = run.state is not State.RUNNING and not is_in_the_future(run.started)
    if may_write and cache.parent.is_dir() and is_lasting:
        with suppress(OSError):
            replace_file(file, json.dumps([key, kept], default=asdict))
    return kept
