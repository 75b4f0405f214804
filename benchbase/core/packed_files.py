"""Reading what is inside an archive, with a bound on the work that it can cause."""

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
_PIECE_BYTES = 2**20
_MOST_SEARCHED_BYTES = 512 * 2**20
_TENSOR = re.compile(r".*/data/\d+|.*\.npy")  # in the archives of PyTorch and NumPy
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
    """Yield the name and content of an archive's small files, as far as it can be read."""
    room = _MOST_READ_BYTES
    for member, content in _nested_members(name, file, _DEEPEST):
        yield member, content
        room -= _HEAD_BYTES + len(content)
        if room < 0:
            return


def pieces_to_search(name: str, file: IO[bytes]) -> Iterator[bytes]:
    """Yield a binary file in pieces, unpacked if it is an archive, and without large tensors.

    Of a very large file, these are both ends. Of a very large archive, they are the beginning.
    """
    size_bytes = file.seek(0, io.SEEK_END)
    file.seek(0)
    if name.endswith(".safetensors"):
        header_bytes = int.from_bytes(file.read(8), "little")
        yield from _pieces(file, min(header_bytes, _MOST_SEARCHED_BYTES))
    elif is_archive(_peek(file)) or size_bytes <= _MOST_SEARCHED_BYTES:
        room = _MOST_SEARCHED_BYTES
        for piece in _unpacked_pieces(file, 2 * _DEEPEST):  # a .tar.gz has two layers
            yield piece
            room -= len(piece)
            if room < 0:
                return
    else:
        yield from _pieces(file, _MOST_SEARCHED_BYTES // 2)
        file.seek(size_bytes - _MOST_SEARCHED_BYTES // 2)
        yield from _pieces(file, _MOST_SEARCHED_BYTES // 2)


def _pieces(file: IO[bytes], most_bytes: int = _MOST_SEARCHED_BYTES) -> Iterator[bytes]:
    # Unlike read(), read1() also hands over what comes before the damage in a cut-off archive.
    read = getattr(file, "read1", file.read)
    while most_bytes > 0 and (piece := read(min(_PIECE_BYTES, most_bytes))):
        most_bytes -= len(piece)
        yield piece


def _unpacked_pieces(file: IO[bytes], depth: int) -> Iterator[bytes]:
    """Yield the content of each member, or the file's own bytes if it cannot be unpacked."""
    with suppress(*_UNREADABLE):
        if depth > 0 and is_archive(_peek(file)):
            for member in _opened_members(file):
                yield from _unpacked_pieces(member, depth - 1)
            return
    with suppress(*_UNREADABLE):
        file.seek(0)
        yield from _pieces(file)


def _opened_members(file: IO[bytes]) -> Iterator[IO[bytes]]:
    head = _peek(file)
    if head.startswith(_ZIP):
        with zipfile.ZipFile(file) as zip_archive:
            for entry in zip_archive.infolist():
                is_large = entry.file_size > _LARGEST_MEMBER_BYTES
                if not (is_large and _TENSOR.fullmatch(entry.filename)):
                    with zip_archive.open(entry) as member:
                        yield member
    elif _is_tar(head):
        with tarfile.open(fileobj=file, mode="r:") as tar_archive:
            for header in tar_archive:
                if header.isfile() and (content := tar_archive.extractfile(header)):
                    yield content
    for magic, module in _DECOMPRESSORS.items():
        if head.startswith(magic):
            with module.open(file) as unpacked:
                yield unpacked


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
                    return
                content = unpacked.read(_LARGEST_MEMBER_BYTES)
                if len(content) < _LARGEST_MEMBER_BYTES:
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
