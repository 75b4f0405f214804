"""Which files each benchmark's preparation made, in folders that all benchmarks share."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from benchbase.core.credential_files import is_credential
from benchbase.core.files import digest, replace_file
from benchbase.core.records import Struct, replace
from benchbase.suite.words import Dirs

FOLDER = ".prepared"
_PREFIX = "made@"
# A data set may have millions of files, so a folder past these limits counts as one thing.
_MOST_ENTRIES = 500
_DEEPEST = 6
_MOST_CONTENTS = 5_000
_BLOCK_BYTES = 2**20
_MOST_BLOCKS = 256  # a larger file is known by blocks from all over it
_GONE = "gone"
# What tools note for themselves, anew each time. No benchmark measures on it.
_NOT_DATA = re.compile(r"logs?|__pycache__|\.(locks?|git|benchbase-.*)|.*\.(log|lock|metadata)")

Version = tuple[int, int] | None  # a file's time and size


class Content(Struct, frozen=True):
    digest: str
    version: Version  # while the file has this one, it need not be read


class PreparationRecord(Struct):
    format: int = 1
    made: list[str] = []  # each under the kind of its folder, as in `data/corpus`
    contents: dict[str, Content] = {}  # by path from the base, of files that it wrote or removed
    in_code: list[str] = []  # what it wrote beside the code
    method: str | None = None
    is_unfinished: bool = False


def record_path(data: Path, benchmark: str) -> Path:
    return data / FOLDER / f"{_PREFIX}{benchmark}.json"


def records_in(data: Path) -> dict[str, Path]:
    paths = (data / FOLDER).glob(f"{_PREFIX}*.json")
    return {path.stem.removeprefix(_PREFIX): path for path in paths}


def stamp_path(data: Path, benchmark: str) -> Path:
    """Return a path inside the data folder, so that deleting the data also deletes its stamp."""
    return data / FOLDER / f"{benchmark}.json"


def stamps_in(data: Path) -> list[Path]:
    return [path for path in (data / FOLDER).glob("*.json") if not path.name.startswith(_PREFIX)]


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


def data_files(*folders: Path) -> Iterator[Path]:
    """Yield the files that a preparation may make. Of a very large folder, that is the first ones."""
    for folder in folders:
        for item in items_in(folder):
            is_a_folder = item.is_dir() and not item.is_symlink()
            for path in islice(_files_in(item), _MOST_ENTRIES) if is_a_folder else [item]:
                if not any(map(_NOT_DATA.fullmatch, path.parts[len(folder.parts) :])):
                    yield path


def _files_in(folder: Path) -> Iterator[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _files_in(Path(entry.path))
            else:
                yield Path(entry.path)


def version_of(path: str | Path) -> Version:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def content_of(path: str | Path) -> Content:
    version = version_of(path)
    if version is None:
        return Content(_GONE, None)
    if os.path.islink(path):
        return Content(digest(os.readlink(path)), version)
    hashed = hashlib.sha256()
    _, size_bytes = version
    step_bytes = max(_BLOCK_BYTES, (size_bytes - _BLOCK_BYTES) // _MOST_BLOCKS)
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            for offset in range(0, size_bytes, step_bytes):
                hashed.update(os.pread(file.fileno(), _BLOCK_BYTES, offset))
    return Content(digest([size_bytes, hashed.hexdigest()]), version)


def read_record(path: Path) -> PreparationRecord:
    """Return the record at a path, or an empty one if it is missing or damaged."""
    try:
        return _decoded(path.read_bytes())
    except (OSError, ValueError, TypeError):
        return PreparationRecord()


@lru_cache(maxsize=256)
def _decoded(content: bytes) -> PreparationRecord:
    # The json module, unlike msgspec's, takes file names that are not UTF-8.
    return msgspec.convert(json.loads(content), PreparationRecord)


def _update(path: Path, **changes: Any) -> None:
    replace_file(path, json.dumps(msgspec.to_builtins(replace(read_record(path), **changes))))


@contextmanager
def noting_what_it_makes(dirs: Dirs, benchmark: str) -> Iterator[None]:
    """Add to the benchmark's record, even on a failure: the next attempt may reuse those files."""
    before = _versions(dirs)
    try:
        yield
    finally:
        path = record_path(dirs.data, benchmark)
        after = _versions(dirs)
        made = {name for name, version in after.items() if before.get(name) != version}
        _update(path, made=sorted(made.union(read_record(path).made)))


@contextmanager
def noting_contents(dirs: Dirs, benchmark: str, method: str) -> Iterator[None]:
    """Record what its files hold, so that it can be told when another preparation replaces one."""
    path = record_path(dirs.data, benchmark)
    earlier = read_record(path)
    folders = (*shared_folders(dirs).values(), dirs.code)
    known = [*data_files(*folders), *(dirs.base / name for name in earlier.contents)]
    before = {file: version_of(file) for file in known}
    _update(path, is_unfinished=True)
    try:
        yield
    finally:
        # With other code or arguments it may no longer need a file that has since been replaced.
        contents = {
            name: content
            for name, content in earlier.contents.items()
            if earlier.method == method or version_of(dirs.base / name) == content.version
        }
        files = {*before, *data_files(*folders)}
        changed = sorted(file for file in files if version_of(file) != before.get(file))
        for file in changed[:_MOST_CONTENTS]:
            name = file.relative_to(dirs.base) if file.is_relative_to(dirs.base) else file
            contents[str(name)] = content_of(file)
        _update(
            path,
            contents=contents,
            in_code=_beside_the_code(dirs.code, changed, earlier),
            method=method,
            is_unfinished=False,
        )


def _beside_the_code(code: Path, changed: list[Path], earlier: PreparationRecord) -> list[str]:
    """Return what this or an earlier preparation wrote in the code's folder, if it is still there."""
    names = {str(file.relative_to(code)) for file in changed if file.is_relative_to(code)}
    present = (name for name in names.union(earlier.in_code) if os.path.lexists(code / name))
    # No bundle has credential files, so their absence must not count.
    return sorted(name for name in present if not is_credential(name))[:_MOST_CONTENTS]


def makers(dirs: Dirs) -> dict[Path, set[str]]:
    """Return the benchmarks that made each item, as far as that was recorded."""
    folders = shared_folders(dirs)
    by_path: dict[Path, set[str]] = {}
    for benchmark, path in records_in(dirs.data).items():
        for name in read_record(path).made:
            kind, _, inside = name.partition("/")
            if kind in folders:
                by_path.setdefault(folders[kind] / inside, set()).add(benchmark)
    return by_path
