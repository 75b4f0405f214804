"""Whether one benchmark's preparation has replaced what another's made."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchbase.store import prepared, upgrade
from benchbase.store.prepared import Content, PreparationRecord
from benchbase.suite.words import Dirs


class Overwrite(NamedTuple):
    path: Path
    by: str  # the other benchmark


class PreparedData:
    """One benchmark's files, set against the records of all that share a folder with it."""

    def __init__(self, dirs: Dirs, benchmark: str, data_folders: Iterable[Path] = ()) -> None:
        """Look also in `data_folders`, whose benchmarks may share its cache or its build."""
        self._dirs = dirs
        self._benchmark = benchmark
        self._data_folders = data_folders
        self._path = prepared.record_path(dirs.data, benchmark)

    def _other_records(self) -> Iterator[tuple[str, PreparationRecord]]:
        data = self._dirs.data
        siblings = [folder.parent for folder in data.parent.glob(f"*/{prepared.FOLDER}")]
        for folder in {data, self._dirs.base / "data", *siblings, *self._data_folders}:
            for benchmark, path in prepared.records_in(folder).items():
                if path != self._path:
                    yield benchmark, prepared.read_record(path)

    def is_contested(self) -> bool:
        """Say whether another preparation has ever given one of its files other content."""
        contents = prepared.read_record(self._path).contents
        if not contents:
            return False
        for _, other in self._other_records():
            for name in contents.keys() & other.contents.keys():
                if contents[name].digest != other.contents[name].digest:
                    return True
        return False

    def overwrite(self) -> Overwrite | None:
        """Return a file of its own that now holds another's data. Equal content is shared."""
        others: list[tuple[str, PreparationRecord]] | None = None
        for name, content in prepared.read_record(self._path).contents.items():
            path = os.path.join(self._dirs.base, name)
            if prepared.version_of(path) == content.version:
                continue
            if others is None:
                others = list(self._other_records())
            if other := _overwriter(name, path, content, others):
                return Overwrite(Path(path), other)
        return None

    def lacks_files_in_code(self) -> bool:
        """Say whether what it made beside the code has gone, as it has after a new build."""
        names = prepared.read_record(self._path).in_code
        return not all(os.path.lexists(self._dirs.code / name) for name in names)

    def may_be_lost(self) -> bool:
        """Say whether data that was prepared without a record has since been written over."""
        data = self._dirs.data
        stamp = prepared.stamp_path(data, self._benchmark)
        if self._path.exists() or not stamp.exists():
            return False
        files = prepared.data_files(data, self._dirs.extra)
        return upgrade.was_written_over(stamp, prepared.stamps_in(data), files)


def _overwriter(
    name: str, path: str, content: Content, others: list[tuple[str, PreparationRecord]]
) -> str | None:
    """Return the benchmark whose preparation gave a file the other content that it now has."""
    rivals = {
        benchmark: record.contents[name]
        for benchmark, record in others
        if name in record.contents and record.contents[name].digest != content.digest
    }
    unfinished = [benchmark for benchmark, record in others if record.is_unfinished]
    if not rivals and not unfinished:
        return None
    version = prepared.version_of(path)
    digests = (rival.digest for rival in rivals.values() if rival.version == version)
    digest_now = next(digests, None) or prepared.content_of(path).digest
    if digest_now == content.digest:
        return None
    writers = [benchmark for benchmark, rival in rivals.items() if rival.digest == digest_now]
    return next(iter(writers or unfinished), None)
