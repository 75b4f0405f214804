"""Data sets that a benchmark's folder links to. They are used where they lie, and never copied."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

from benchbase.core.caches import once_a_command
from benchbase.core.files import digest, is_compiled
from benchbase.envs import projects
from benchbase.envs.stamps import file_digest

# Less than this is copied, which is cheap and keeps jobs from writing to the user's files.
_SMALL_BYTES = 2**20
_FEW_FILES = 200
# A data set may have millions of files, so only its upper levels are looked at.
_MOST_LISTED = 5_000
_MOST_HASHED_BYTES = 64 * 2**20
_SIGNS_OF_A_PROJECT = (
    "__init__.py",
    "pyproject.toml",
    "setup.py",
    "Cargo.toml",
    "CMakeLists.txt",
    "Makefile",
    "meson.build",
    "configure",
)
_SCRIPTS = (".sh", ".jl", ".R", ".lua", ".js", ".java")

Listing = tuple[tuple[str, int, int], ...]  # each name with its size and its time


def _is_program(file: Path) -> bool:
    return projects.is_code(file) or file.suffix in _SCRIPTS


def data_files_among(files: Sequence[Path]) -> list[Path]:
    """Return those that are data, of one folder's files that are links or lie behind one."""
    data = [file for file in files if not _is_program(file) and not _is_a_binary(file)]
    return data if sum(file.stat().st_size for file in data) > _SMALL_BYTES else []


def _is_a_binary(file: Path) -> bool:
    return os.access(file, os.R_OK) and is_compiled(file)


@once_a_command
def is_data_set(folder: Path, base: Path) -> bool:
    """Tell a linked folder of data from one of code, which is copied so that it holds still."""
    if any(os.path.exists(folder / sign) for sign in _SIGNS_OF_A_PROJECT):
        return False
    listed = listing(folder, base)
    if len(listed) == _MOST_LISTED:
        return True
    sizes = _file_sizes(listed)
    data_sizes = [size for name, size in sizes.items() if not _is_program(Path(name))]
    is_mostly_data = len(data_sizes) > 0.75 * len(sizes)
    return is_mostly_data and (sum(data_sizes) > _SMALL_BYTES or len(data_sizes) > _FEW_FILES)


def _file_sizes(listed: Listing) -> dict[str, int]:
    return {name: size for name, size, _ in listed if not name.endswith("/")}


def listing(path: Path, base: Path) -> Listing:
    """Return what tells when a file or a folder has changed, leaving out the base."""
    if path.is_file():
        return (("", path.stat().st_size, path.stat().st_mtime_ns),)
    listed = list(islice(_upper_levels_first(path.resolve(), base.resolve()), _MOST_LISTED))
    if len(listed) == _MOST_LISTED:
        return tuple(listed)  # a folder's time stands in for the files that were not reached
    return tuple((name, size, 0 if name.endswith("/") else time) for name, size, time in listed)


def _upper_levels_first(root: Path, base: Path) -> Iterator[tuple[str, int, int]]:
    """Yield each name with its size and its time. A folder's name ends in a slash."""
    waiting = deque([""])
    while waiting:
        prefix = waiting.popleft()
        entries = []
        with suppress(OSError), os.scandir(root / prefix) as listed:
            entries = sorted(listed, key=lambda entry: entry.name)
        for entry in entries:
            if entry.name in ("__pycache__", ".git") or entry.path == str(base):
                continue
            name = prefix + entry.name
            with suppress(OSError):
                status = entry.stat()
                if not entry.is_dir():
                    yield name, status.st_size, status.st_mtime_ns
                    continue
                if not entry.is_symlink():
                    waiting.append(f"{name}/")
                yield f"{name}/", 0, status.st_mtime_ns


def data_digest(path: Path, base: Path) -> str:
    """Return a digest of a small data set's content, or of a large one's names, sizes and times."""
    return _digest_of(path.resolve(), listing(path, base))


@lru_cache(maxsize=64)
def _digest_of(path: Path, listed: Listing) -> str:
    sizes = _file_sizes(listed)
    if len(listed) < _MOST_LISTED and sum(sizes.values()) <= _MOST_HASHED_BYTES:
        with suppress(OSError):
            if path.is_file():
                return file_digest(path) or ""
            return digest({name: file_digest(path / name) for name in sizes})
    return digest(listed)


def places_of(data_set: Path) -> list[Path]:
    """Return what a container must see, also of a folder of links such as Hugging Face's."""
    if not data_set.is_dir():
        return [data_set] if data_set.exists() else []
    links = (entry for entry in islice(data_set.iterdir(), _FEW_FILES) if entry.is_symlink())
    targets = (link.resolve() for link in links if link.exists())
    folders = {target if target.is_dir() else target.parent for target in targets}
    # The root folder, which has no name, cannot be mounted.
    outside = [folder for folder in folders if folder.name and not folder.is_relative_to(data_set)]
    return [data_set, *sorted(outside)]


def first_difference(before: Listing, after: Listing) -> str | None:
    """Return the name of something that was added, changed or removed."""
    return min((name for name, _, _ in set(before) ^ set(after)), default=None)


def files_in(path: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield every file of a data set, for a bundle that has to bring it along."""
    if path.is_file():
        yield path
    elif path.is_dir() and path.resolve() not in above and path.name != ".git":
        for entry in sorted(path.iterdir()):
            yield from files_in(entry, (*above, path.resolve()))
