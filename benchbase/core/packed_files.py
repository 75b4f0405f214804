"""Reading the small files inside an archive, with a bound on the work that it can cause."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath
from typing import IO, Any

_ZIP = b"PK\x03\x04"
_DECOMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ": lzma}
_HEAD_BYTES = 512
_LARGEST_MEMBER_BYTES = 2**20
_MOST_READ_BYTES = 64 * 2**20
_MOST_SKIPPED_BYTES = 2**30
_DEEPEST = 3
# zipfile raises RuntimeError for a member that is encrypted or packed by a method that it lacks.
_UNREADABLE = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
)


def is_archive(head: bytes) -> bool:
    return head.startswith((_ZIP, *_DECOMPRESSORS)) or _is_tar(head)


def small_members(name: str, file: IO[bytes]) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of each small file, as far as the archive can be read."""
    room = _MOST_READ_BYTES
    for member, content in _nested_members(name, file, _DEEPEST):
        yield member, content
        room -= _HEAD_BYTES + len(content)
        if room < 0:
            return


def _is_tar(head: bytes) -> bool:
    return bool(re.match(rb"ustar[\0 ][\0 0]", head[257:264])) and b"\0" in head[:_HEAD_BYTES]


def _nested_members(name: str, file: IO[bytes], depth: int) -> Iterator[tuple[str, bytes]]:
    with suppress(*_UNREADABLE):
        for member, content in _members(name, file):
            yield member, content
            if depth > 1 and is_archive(content):
                yield from _nested_members(member, io.BytesIO(content), depth - 1)


def _members(name: str, file: IO[bytes]) -> Iterator[tuple[str, bytes]]:
    head = _peek(file)
    if head.startswith(_ZIP):
        yield from _zip_members(file)
    elif _is_tar(head):
        yield from _tar_members(file)
    for magic, module in _DECOMPRESSORS.items():
        if head.startswith(magic):
            with module.open(file) as unpacked:
                if _is_tar(_peek(unpacked)):
                    yield from _tar_members(unpacked)
                elif len(content := unpacked.read(_LARGEST_MEMBER_BYTES)) < _LARGEST_MEMBER_BYTES:
                    yield PurePath(name).stem, content


def _peek(file: IO[bytes]) -> bytes:
    head = file.read(_HEAD_BYTES)
    file.seek(0)
    return head


def _zip_members(file: IO[bytes]) -> Iterator[tuple[str, bytes]]:
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            if not member.is_dir() and member.file_size <= _LARGEST_MEMBER_BYTES:
                yield member.filename, archive.read(member)


def _tar_members(file: IO[bytes]) -> Iterator[tuple[str, bytes]]:
    with tarfile.open(fileobj=file, mode="r:") as archive:
        for member in archive:
            if member.offset_data + member.size > _MOST_SKIPPED_BYTES:
                return
            is_small_file = member.isfile() and member.size <= _LARGEST_MEMBER_BYTES
            if is_small_file and (content := archive.extractfile(member)):
                yield member.name, content.read()
