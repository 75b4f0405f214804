"""Which files each benchmark's preparation made, in folders that all benchmarks share."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from benchbase.core.files import replace_file
from benchbase.suite.words import Dirs

FOLDER = ".prepared"
_PREFIX = "made@"
# A data set may have millions of files, so a folder past these limits counts as one thing.
_MOST_ENTRIES, _DEEPEST = 500, 6


def record_path(data: Path, benchmark: str) -> Path:
    return data / FOLDER / f"{_PREFIX}{benchmark}.json"


def shared_folders(dirs: Dirs) -> dict[str, Path]:
    return {"data": dirs.data, "cache": dirs.cache, "extra": dirs.extra}


def items_in(folder: Path, depth: int = 0) -> Iterator[Path]:
    """Yield each file, each link, and each folder that is empty or too large to look into."""
    try:
        with os.scandir(folder) as listing:
            entries = list(islice(listing, _MOST_ENTRIES + 1) if depth else listing)
    except OSError:
        return
    if depth and not 0 < len(entries) <= _MOST_ENTRIES:
        yield folder
        return
    for entry in entries:
        if entry.name == FOLDER:
            continue
        if entry.is_dir(follow_symlinks=False) and depth < _DEEPEST:
            yield from items_in(Path(entry.path), depth + 1)
        else:
            yield Path(entry.path)


def _versions(dirs: Dirs) -> dict[str, tuple[int, int]]:
    versions = {}
    for kind, folder in shared_folders(dirs).items():
        for path in items_in(folder):
            with suppress(OSError):
                status = path.lstat()
                versions[f"{kind}/{path.relative_to(folder)}"] = status.st_mtime_ns, status.st_size
    return versions


def _read(path: Path) -> list[str]:
    with suppress(OSError, ValueError, TypeError, KeyError):
        return [str(name) for name in json.loads(path.read_bytes())["made"]]
    return []


@contextmanager
def noting_what_it_makes(dirs: Dirs, benchmark: str) -> Iterator[None]:
    """Add to the benchmark's record, even on a failure: the next attempt may reuse those files."""
    before = _versions(dirs)
    try:
        yield
    finally:
        path, after = record_path(dirs.data, benchmark), _versions(dirs)
        made = {name for name, version in after.items() if before.get(name) != version}
        replace_file(path, json.dumps({"format": 1, "made": sorted(made.union(_read(path)))}))


def makers(dirs: Dirs) -> dict[Path, set[str]]:
    """Return the benchmarks that made each item, as far as that was recorded."""
    folders, by_path = shared_folders(dirs), dict[Path, set[str]]()
    for record in (dirs.data / FOLDER).glob(f"{_PREFIX}*.json"):
        for name in _read(record):
            kind, _, inside = name.partition("/")
            if kind in folders:
                by_path.setdefault(folders[kind] / inside, set()).add(
                    record.stem.removeprefix(_PREFIX)
                )
    return by_path
