"""Follow the files in which a job's processes leave their metric records."""

import os
from collections.abc import Iterator
from pathlib import Path

from benchbase.core.lines import LineSplitter
from benchbase.core.records import Struct, field

_CHUNK_BYTES = 256 * 1024


class _Followed(Struct):
    rank: int
    offset: int = 0
    lines: LineSplitter = field(default_factory=LineSplitter)


class SpoolFollower:
    def __init__(self, folder: Path, shared: bool = False) -> None:
        """Follow a folder. If it is `shared` with other machines, listed sizes may be stale."""
        self._folder = folder
        self._shared = shared
        self._files: dict[str, _Followed] = {}
        self.behind = False

    def read(self) -> Iterator[tuple[int, list[bytes]]]:
        """Yield new lines with their writer's rank, up to a bound. `behind` says if more wait."""
        self.behind = False
        for entry in list(os.scandir(self._folder)):
            if entry.name not in self._files:
                rank = entry.name.partition(".")[0]
                self._files[entry.name] = _Followed(int(rank) if rank.isdigit() else 0)
            followed = self._files[entry.name]
            if self._shared or entry.stat().st_size > followed.offset:
                with open(entry.path, "rb") as file:
                    chunk = os.pread(file.fileno(), _CHUNK_BYTES, followed.offset)
                followed.offset += len(chunk)
                self.behind |= len(chunk) == _CHUNK_BYTES
                if lines := followed.lines.feed(chunk):
                    yield followed.rank, lines

    def read_rest(self) -> Iterator[tuple[int, list[bytes]]]:
        """Yield all lines that are left, once the writers have ended."""
        self.behind = True
        while self.behind:
            yield from self.read()
        for followed in self._files.values():
            if lines := followed.lines.finish():
                yield followed.rank, lines
