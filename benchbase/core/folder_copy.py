"""A copy of a folder for a job to work in, which can be made clean again at the cost of a scan.

Its files are real copies. A link, hard or soft, would let the job write to the original.
"""

import filecmp
import os
import re
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from benchbase.core import ownership

BYTECODE = "__pycache__"
SHARED_BYTES = 64 * 2**20  # jobs that run at once use one copy of a file of this size
_SMALL_BYTES = 2**20
_BOOKKEEPING = re.compile(
    rf"{re.escape(ownership.MARK)}|\.benchbase-\w+\.json|\.[0-9a-f]{{12}}\.tmp"
)


class _Version(NamedTuple):
    mode: int
    size_bytes: int = 0
    modified_ns: int = 0
    changed_ns: int = 0


def _version(status: os.stat_result) -> _Version:
    if stat.S_ISDIR(status.st_mode):
        return _Version(status.st_mode)
    # Making or removing a hard link moves the last of these times.
    changed_ns = 0 if status.st_size >= SHARED_BYTES else status.st_ctime_ns
    return _Version(status.st_mode, status.st_size, status.st_mtime_ns, changed_ns)


def entries_in(
    folder: str | Path, enters: Callable[[str], bool], prefix: str = ""
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield each entry with its relative name, a folder before its content. No link is followed."""
    try:
        with os.scandir(folder) as listing:
            entries = list(listing)
    except (FileNotFoundError, NotADirectoryError):
        return
    for entry in entries:
        if entry.name.startswith(".") and _BOOKKEEPING.fullmatch(entry.name):
            continue
        name = prefix + entry.name
        yield name, entry
        if entry.is_dir(follow_symlinks=False) and enters(name):
            yield from entries_in(entry.path, enters, f"{name}/")


class FolderCopy:
    """A folder that mirrors `original`, and knows what has been written in it since."""

    def __init__(
        self, original: Path | None, path: Path, is_linked: Callable[[Path], bool] = lambda _: False
    ) -> None:
        """`path` is an empty folder of ours. `is_linked` picks folders that are not copied."""
        self.original = original
        self.path = path
        self._is_linked = is_linked
        self._originals: dict[str, _Version] = {}  # as each was when it was copied
        self._copies: dict[str, _Version] = {}
        self._shared: dict[str, int] = {}  # the inode of each file that another copy uses too

    def refresh(self, lender: "FolderCopy | None" = None) -> None:
        """Copy what is missing or outdated. Large files are shared with `lender`, if it is given."""
        wanted = self._list_original()
        for name in reversed(list(self._copies)):
            if name not in wanted or wanted[name] != self._originals.get(name):
                ownership.remove(self.path / name)
                self._forget(name)
        for name, version in wanted.items():
            if name in self._copies:
                continue
            with suppress(FileNotFoundError):  # another command may be replacing bytecode
                self._copy(name, version, lender)
                self._originals[name] = version
                self._copies[name] = _version(os.lstat(f"{self.path}/{name}"))

    def _list_original(self) -> dict[str, _Version]:
        if self.original is None:
            return {}
        listed: dict[str, _Version] = {}
        for name, entry in entries_in(self.original, lambda name: self._is_folder(listed, name)):
            with suppress(FileNotFoundError):
                status = entry.stat(follow_symlinks=False)
                if stat.S_ISDIR(status.st_mode) and self._is_linked(Path(entry.path)):
                    listed[name] = _Version(stat.S_IFLNK)
                elif stat.S_IFMT(status.st_mode) in (stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK):
                    listed[name] = _version(status)
        return listed

    @staticmethod
    def _is_folder(versions: dict[str, _Version], name: str) -> bool:
        return name in versions and stat.S_ISDIR(versions[name].mode)

    def _forget(self, name: str) -> None:
        """Forget an entry, and all that is inside it."""
        if self._is_folder(self._copies, name):
            for inside in [other for other in self._copies if other.startswith(f"{name}/")]:
                self._forget_entry(inside)
        self._forget_entry(name)

    def _forget_entry(self, name: str) -> None:
        self._originals.pop(name, None)
        self._copies.pop(name, None)
        self._shared.pop(name, None)

    def _copy(self, name: str, version: _Version, lender: "FolderCopy | None") -> None:
        source, target = f"{self.original}/{name}", f"{self.path}/{name}"
        if stat.S_ISDIR(version.mode):
            os.mkdir(target)
        elif stat.S_ISLNK(version.mode):
            os.symlink(self._link_target(source), target)
        elif version.size_bytes < SHARED_BYTES:
            shutil.copy2(source, target)
        elif not (lender and self._borrow(name, lender)):
            shutil.copy2(source, target)
            with open(target, "rb") as file:
                os.fsync(file.fileno())  # or the disk would be busy with it during the job

    def _borrow(self, name: str, lender: "FolderCopy") -> bool:
        """Make a hard link to the lender's copy of a file, and tell whether that worked."""
        try:
            os.link(lender.path / name, self.path / name)
        except OSError:  # the file system has no hard links
            return False
        inode = (self.path / name).stat().st_ino
        self._shared[name] = inode
        lender._shared[name] = inode
        return True

    def _link_target(self, source: str) -> str:
        """Return where the copy of a link leads.

        A link within the original stays within the copy, and any other leads where it did.
        """
        assert self.original
        if not os.path.islink(source):
            return source
        folder = os.path.dirname(source)
        written = os.readlink(source)
        target = Path(os.path.normpath(os.path.join(folder, written)))
        if target.is_relative_to(self.original):
            return os.path.relpath(target, folder)
        return os.path.join(folder, written)

    def show_files_of(self, other: "FolderCopy") -> None:
        """Link to what has been written in another copy, until the next refresh."""
        for name in other._written():
            if BYTECODE not in name.split("/"):
                ownership.remove(self.path / name)
                self._forget(name)
                (self.path / name).symlink_to(other.path / name)
                self._copies[name] = _version((self.path / name).lstat())

    def has_a_changed_shared_file(self) -> bool:
        for name, inode in self._shared.items():
            with suppress(OSError):
                status = (self.path / name).lstat()
                if status.st_ino == inode and _version(status) != self._copies[name]:
                    return True
        return False

    def _written(self) -> list[str]:
        """Return what is new or changed, and forget what has gone. A new folder counts as one."""
        present: dict[str, _Version] = {}

        def enters(name: str) -> bool:
            return self._is_folder(self._copies, name) or os.path.basename(name) == BYTECODE

        written = []
        for name, entry in entries_in(self.path, enters):
            with suppress(FileNotFoundError):  # a server may be at work in it
                present[name] = _version(entry.stat(follow_symlinks=False))
                if present[name] == self._copies.get(name):
                    continue
                if entry.is_dir(follow_symlinks=False) and enters(name):
                    self._copies[name] = present[name]
                    self._originals.pop(name, None)  # so that the next refresh makes it anew
                else:
                    written.append(name)
        for name in self._copies.keys() - present.keys():
            self._forget_entry(name)
        return written

    def move_out(self, target: Path) -> None:
        """Move what the job wrote into `target`, which is made only if there is something."""
        written = self._written()
        edited_folders = {os.path.dirname(name) for name in written if name.endswith(".py")}
        for name in written:
            package, is_bytecode, _ = f"/{name}".partition(f"/{BYTECODE}/")
            if is_bytecode and package.removeprefix("/") not in edited_folders:
                self._keep_bytecode(name)
            elif not is_bytecode and not self._is_unchanged_input(name):
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                ownership.move_anywhere(self.path / name, target / name)
            ownership.remove(self.path / name)
            self._forget(name)

    def _keep_bytecode(self, name: str) -> None:
        """Move bytecode to the original, or the first job of every run would be the slowest."""
        if self.original and ownership.lies_in_our_folder(self.original):
            with suppress(OSError):
                (self.original / name).parent.mkdir(exist_ok=True)
                ownership.move(self.path / name, self.original / name)

    def _is_unchanged_input(self, name: str) -> bool:
        """Say whether the job only touched it. A small file that it wrote again is its result."""
        before = self._copies.get(name)
        status = (self.path / name).lstat()
        if not (self.original and before and stat.S_ISREG(before.mode)):
            return False
        if not stat.S_ISREG(status.st_mode):
            return False
        if status.st_size < _SMALL_BYTES and status.st_mtime_ns != before.modified_ns:
            return False
        with suppress(OSError):
            return filecmp.cmp(self.path / name, self.original / name, shallow=False)
        return False
