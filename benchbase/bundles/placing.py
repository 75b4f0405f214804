"""Moving an unpacked bundle to its place in a base, among whatever the base holds already."""

import errno
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from benchbase.core import ownership
from benchbase.core.errors import BenchError
from benchbase.core.text import counted
from benchbase.envs.stamps import file_digest
from benchbase.store.bundle import HEADER, PLACED, placed_files, save_placed_files

# Benchmarks rewrite what is in these, so a change to a bundle's file there is nobody's work.
_REWRITTEN_BY_JOBS = ("cache", "extra")
_SHOWN_CLASHES = 5


class Placement:
    """A plan for moving the files of `draft` under `base`. Making it changes nothing."""

    def __init__(self, draft: Path, checksums: Mapping[str, str], base: Path) -> None:
        """Plan the moves. `checksums` has each regular file's SHA-256, by its name in the bundle."""
        self._draft = draft
        self._checksums = checksums
        self._base = base
        self.earlier = _as_the_last_bundle_left_them(base)
        self._replaced: list[Path] = []
        self._moved: list[Path] = []  # relative to the draft, and so to the base
        self._clashes: list[Path] = []
        self._plan(Path())

    def _plan(self, folder: Path) -> None:
        for entry in sorted((self._draft / folder).iterdir()):
            name = folder / entry.name
            place = self._base / name
            if not os.path.lexists(place) or place in self.earlier:
                self._moved.append(name)
            elif _is_a_folder(entry) and place.is_dir():  # data/ may be a link to a folder
                self._plan(name)
            elif _is_ours(place) or self._holds_only_earlier_files(place):
                self._replaced.append(place)
                self._moved.append(name)
            elif _fingerprint(place) != self._fingerprint_in_bundle(entry):
                self._clashes.append(place)
            # Otherwise the user has the very same file. It stays, and stays theirs.

    def _holds_only_earlier_files(self, place: Path) -> bool:
        return _is_a_folder(place) and all(file in self.earlier for file in _files_in(place))

    def _fingerprint_in_bundle(self, entry: Path) -> str | None:
        return self._checksums.get(str(entry.relative_to(self._draft))) or _fingerprint(entry)

    def refuse_clashes(self, bundle: Path) -> None:
        if not self._clashes:
            return
        lines = [f"  {path}" for path in self._clashes[:_SHOWN_CLASHES]]
        if len(self._clashes) > _SHOWN_CLASHES:
            lines.append("  ...")
        raise BenchError(
            f"{bundle} would replace {counted(len(self._clashes), 'file')} that no bundle left "
            "there, so nothing was changed. Move what is listed away, or choose another --base.\n"
            + "\n".join(lines)
        )

    def carry_out(self) -> None:
        """Move the files. If this is cut off, the next bundle still knows each that it finds."""
        for path in self.earlier:  # the last bundle's data would mix with this one's
            ownership.remove(path, also_ours=self.earlier)
        for path in self._replaced:
            ownership.remove(path, also_ours=[path])
        placed = {
            str(file.relative_to(self._draft)): self._fingerprint_in_bundle(file)
            for name in self._moved
            for file in _files_in(self._draft / name)
        }
        save_placed_files(self._base, placed)
        for name in self._moved:
            _move(self._draft / name, self._base / name)


def _as_the_last_bundle_left_them(base: Path) -> set[Path]:
    """Return the files that it brought, without those that someone has changed since."""
    unchanged = set()
    for path, fingerprint in placed_files(base).items():
        if _is_a_folder(path) or not os.path.lexists(path):
            continue
        if path.relative_to(base).parts[0] in _REWRITTEN_BY_JOBS or _is_ours(path):
            is_unchanged = True
        elif fingerprint:
            is_unchanged = _fingerprint(path) == fingerprint
        else:
            is_unchanged = _dates_from_the_install(path, base)
        if is_unchanged:
            unchanged.add(path)
    return unchanged


def _is_ours(path: Path) -> bool:
    """Tell by its folder whether a file is ours, since a user's data may look like one."""
    return path.parent.name == ".prepared" or ownership.lies_in_our_folder(path)


def _dates_from_the_install(path: Path, base: Path) -> bool:
    """Tell whether a file was last written while the bundle was being installed.

    This serves for a list without checksums. The header was written first, and the list last.
    """
    began_ns = (base / HEADER).stat().st_mtime_ns if (base / HEADER).exists() else 0
    return began_ns <= path.lstat().st_mtime_ns <= (base / PLACED).stat().st_mtime_ns


def _fingerprint(path: Path) -> str | None:
    return f"link to {os.readlink(path)}" if path.is_symlink() else file_digest(path, 64)


def _is_a_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _files_in(path: Path) -> Iterator[Path]:
    """Yield the files and links at or below `path`, following no link."""
    if _is_a_folder(path):
        for entry in path.iterdir():
            yield from _files_in(entry)
    else:
        yield path


def _move(source: Path, target: Path) -> None:
    if _is_a_folder(source) and target.is_dir():
        _move_contents(source, target)
        return
    try:
        ownership.move(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:  # data/ may be a link to another file system
            raise
        if _is_a_folder(source):
            target.mkdir()
            shutil.copymode(source, target)
            _move_contents(source, target)
        else:
            with ownership.drafted(target) as draft:
                shutil.copy2(source, draft, follow_symlinks=False)


def _move_contents(source: Path, target: Path) -> None:
    for entry in list(source.iterdir()):
        _move(entry, target / entry.name)
