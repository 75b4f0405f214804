"""A tar file in which every byte that matters has a checksum.

Its last member lists each file's SHA-256, and has its own in its name. Links, folders and repeated
files are only in that list, so that reading one never follows a path that the archive chose.
"""

import gzip
import hashlib
import io
import json
import lzma
import os
import re
import shutil
import stat
import tarfile
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

import msgspec

from benchbase.core import ownership
from benchbase.core.errors import BenchError
from benchbase.core.records import Struct, asdict
from benchbase.store.scratch import scratch_in

_LIST = re.compile(r"contents\.([0-9a-f]{64})\.json")
_LARGEST_LIST_BYTES = 2**30
_CHUNK_BYTES = 2**20


class _Contents(Struct):
    files: dict[str, str] = {}
    copies: dict[str, str] = {}
    links: dict[str, str] = {}
    folders: list[str] = []


class _Hashing(io.RawIOBase):
    def __init__(self, file: IO[bytes], watch: Callable[[bytes], None] = lambda _: None) -> None:
        self._file = file
        self._watch = watch
        self.hash = hashlib.sha256()

    def read(self, size: int = -1) -> bytes:
        chunk = self._file.read(size)
        self.hash.update(chunk)
        self._watch(chunk)
        return chunk


class Writer:
    def __init__(self, tar: tarfile.TarFile) -> None:
        self._tar = tar
        self.contents = _Contents()

    def add(self, name: str, source: Path, watch: Callable[[bytes], None] = lambda _: None) -> None:
        """Add a file unless it is there already, and show `watch` its bytes."""
        if name not in self.contents.files:
            with source.open("rb") as file:
                status = os.fstat(file.fileno())
                hashing = _Hashing(file, watch)
                self._put(name, hashing, status.st_size, status.st_mode, status.st_mtime)
            self.contents.files[name] = hashing.hash.hexdigest()

    def _put(
        self, name: str, file: io.RawIOBase | io.BytesIO, size: int, mode: int, when: float
    ) -> None:
        member = tarfile.TarInfo(name)
        member.size = size
        member.mode = 0o755 if mode & stat.S_IXUSR else 0o644
        member.mtime = int(when)
        self._tar.addfile(member, file)

    def finish(self) -> None:
        listed = json.dumps(asdict(self.contents)).encode()
        name = f"contents.{hashlib.sha256(listed).hexdigest()}.json"
        self._put(name, io.BytesIO(listed), len(listed), 0, time.time())


@contextmanager
def writing(path: Path) -> Iterator[Writer]:
    """Write an archive during the block. The file appears whole or not at all."""
    is_compressed = path.suffix.lower() in (".gz", ".tgz")
    with scratch_in(path.parent) as scratch:
        draft = scratch / "draft"
        with (
            gzip.open(draft, "wb", 1) if is_compressed else draft.open("wb") as file,
            tarfile.TarFile(None, "w", file, copybufsize=_CHUNK_BYTES) as tar,
        ):
            writer = Writer(tar)
            yield writer
            writer.finish()
        ownership.move_as_asked(draft, path)


def unpack(
    path: Path, folder: Path, first: str, check_first: Callable[[Path], None]
) -> dict[str, str]:
    """Unpack into an empty folder, and return the SHA-256 of each file by its name.

    The member named `first` is checked before any other is read.
    """
    if not os.access(path, os.R_OK) or not path.is_file():
        raise BenchError(f"Cannot read the bundle {path}. Check the path.")
    try:
        with tarfile.open(path) as tar:
            checksums, contents = _extract(tar, folder, first, check_first)
        _verify(checksums, contents)
        _make_what_is_only_listed(contents, folder)
    except (
        tarfile.TarError,
        ValueError,
        msgspec.ValidationError,
        EOFError,
        zlib.error,
        lzma.LZMAError,
        gzip.BadGzipFile,
    ) as error:
        why = "it is no tar file" if "could not be opened" in str(error) else error
        raise BenchError(
            f"{path} is damaged, or is not a bundle: {why}. Copy it again, or make a new one with "
            "`bench bundle`."
        ) from None
    return checksums


def _verify(checksums: dict[str, str], contents: _Contents) -> None:
    for name in {**contents.files, **checksums}:
        if name not in checksums:
            raise ValueError(f"{name} is missing")
        if checksums[name] != contents.files.get(name):
            raise ValueError(f"{name} fails its checksum")


def _make_what_is_only_listed(contents: _Contents, folder: Path) -> None:
    """Make the empty folders, the repeated files and the links."""
    for name in contents.folders:
        (folder / _inside(name)).mkdir(parents=True, exist_ok=True)
    for name, original in contents.copies.items():
        shutil.copy(folder / _inside(original), _placed(folder, name))
    links = {_placed(folder, name): target for name, target in contents.links.items()}
    for link, target in links.items():  # after every folder was made, so none lies behind one
        link.symlink_to(target)
    for link in links:
        if not link.resolve().is_relative_to(folder.resolve()):
            raise ValueError(f"{link.relative_to(folder)} leads outside it")


def _extract(
    tar: tarfile.TarFile, folder: Path, first: str, check_first: Callable[[Path], None]
) -> tuple[dict[str, str], _Contents]:
    checksums: dict[str, str] = {}
    for member in tar:
        if not member.isfile() or not (source := tar.extractfile(member)):
            raise ValueError(f"{member.name} is not a file")
        if not checksums and member.name != first:
            raise ValueError(f"it does not begin with {first}")
        hashing = _Hashing(source)
        if listed := _LIST.fullmatch(member.name):
            text = hashing.read(_LARGEST_LIST_BYTES)
            if hashing.hash.hexdigest() != listed[1]:
                raise ValueError("its list of checksums fails its own")
            return checksums, msgspec.convert(json.loads(text), _Contents)
        mode = 0o777 if member.mode & stat.S_IXUSR else 0o666
        target = _placed(folder, member.name)
        with open(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
            shutil.copyfileobj(hashing, file, _CHUNK_BYTES)
        checksums[member.name] = hashing.hash.hexdigest()
        if member.name == first:
            check_first(target)
    raise ValueError("it is cut short")


def _inside(name: str) -> PurePosixPath:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ValueError(f"{name} leads outside it")
    return path


def _placed(folder: Path, name: str) -> Path:
    """Return where a member belongs, after making the folders above it."""
    path = folder / _inside(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
