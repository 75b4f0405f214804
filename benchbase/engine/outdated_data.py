"""Data that an earlier, different preparation made, and that a script may skip because it exists.

What was quick to make is set aside, so that the script makes it again. About anything else the
user has to decide, since it may be a download of hours.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import msgspec

from benchbase.core import ownership
from benchbase.core.errors import PhaseError
from benchbase.core.files import replace_file
from benchbase.core.progress import Progress
from benchbase.core.records import Struct
from benchbase.core.text import listed
from benchbase.engine.preparation_recipe import DataRecipe
from benchbase.store import prepared
from benchbase.suite.model import Benchmark
from benchbase.suite.words import Dirs

_QUICK_S = 120
_SMALL_BYTES = 2**30
_FEW_FILES = 20_000
_FILES_SAMPLED = 20


class _Origin(Struct):
    """One preparation, with the files and large folders that it created."""

    benchmark: str
    definition: str
    code: str
    settings: str
    named: list[str] = []  # the paths from the base that its arguments gave
    duration_s: float = 0
    items: dict[str, prepared.Version] = {}  # by path from the base, which may be moved or copied


class _Origins(Struct):
    format: int = 1
    origins: list[_Origin] = []


class OutdatedData:
    """Watches one preparation. The caller holds the lock of its data folder."""

    def __init__(
        self, dirs: Dirs, benchmark: Benchmark, recipe: DataRecipe, progress: Progress
    ) -> None:
        self._dirs = dirs
        self._name = benchmark.name
        self._progress = progress
        named = [self._name_of(path) for path in recipe.paths if path not in self._folders()]
        self._current = _Origin(
            benchmark.name, str(benchmark.definition), recipe.code, recipe.settings, named
        )
        records = dirs.data / prepared.FOLDER
        self._record = records / "origins" / "all.json"
        self._aside = records / "set-aside" / benchmark.name
        self._permission_to_keep = records / f"{benchmark.name}.keep"
        self._origins = _read_origins(self._record)

    @contextmanager
    def replaced(self, is_forced: bool) -> Iterator[None]:
        """Let the block prepare, and raise if outdated data would then pass for its result."""
        self._forget_what_has_changed()
        self._forget_what_is_now_an_input()
        if self._permission_to_keep.exists():
            self._accept_outdated()
        outdated = self._items_of(self._outdated())
        moved: dict[Path, Path] = {}
        try:
            if outdated and (is_forced or self._is_quick_to_make()):
                self._set_aside(outdated, moved)
            with self._noting_new_items():
                yield
        except BaseException:
            _put_back(moved)
            raise
        finally:
            self._forget_what_has_changed()
            self._save()
        self._drop_replaced(moved)
        self._refuse_what_is_left()

    def _outdated(self) -> list[_Origin]:
        """Entries of one definition share its code, and each has its own settings."""
        current, outdated = self._current, []
        for origin in self._origins:
            if origin.benchmark == current.benchmark:
                if (origin.code, origin.settings) != (current.code, current.settings):
                    outdated.append(origin)
            elif origin.definition == current.definition and origin.code != current.code:
                outdated.append(origin)
        return outdated

    def _items_of(self, origins: list[_Origin]) -> list[Path]:
        return sorted({self._dirs.base / name for origin in origins for name in origin.items})

    def _name_of(self, item: Path) -> str:
        base = self._dirs.base
        return str(item.relative_to(base) if item.is_relative_to(base) else item)

    def _forget_what_has_changed(self) -> None:
        """A file that someone has replaced since is no longer ours to move."""
        for origin in self._origins:
            origin.items = {
                path: version
                for path, version in origin.items.items()
                if _version_of(self._dirs.base / path) == version
            }
        self._origins = [origin for origin in self._origins if origin.items]

    def _forget_what_is_now_an_input(self) -> None:
        """Leave alone what the arguments newly point to, such as a model that was downloaded."""
        for origin in self._outdated():
            if origin.code != self._current.code:
                continue
            inputs = set(self._current.named) - set(origin.named)
            origin.items = {
                path: version
                for path, version in origin.items.items()
                if not any(map(Path(path).is_relative_to, inputs))
            }
        self._origins = [origin for origin in self._origins if origin.items]

    def _save(self) -> None:
        replace_file(self._record, json.dumps(msgspec.to_builtins(_Origins(origins=self._origins))))

    def _accept_outdated(self) -> None:
        for origin in self._outdated():
            origin.code = self._current.code
            if origin.benchmark == self._name:
                origin.settings = self._current.settings
        self._save()
        ownership.remove(self._permission_to_keep, also_ours=[self._permission_to_keep])

    def _is_quick_to_make(self) -> bool:
        outdated = self._outdated()
        if any(origin.duration_s > _QUICK_S for origin in outdated):
            return False
        size_bytes = 0
        for count, file in enumerate(_files_in(self._items_of(outdated))):
            size_bytes += file.lstat().st_size
            if size_bytes > _SMALL_BYTES or count > _FEW_FILES:
                return False
        return True

    def _set_aside(self, items: list[Path], moved: dict[Path, Path]) -> None:
        """Move the items away, and enter each into `moved` with its new place."""
        self._progress.note(
            f"Making {_listed(items)} again, since the preparation of {self._name} has changed."
        )
        ownership.remove(self._aside)
        ownership.claim(self._aside)
        for number, item in enumerate(items):
            place = self._aside / f"{number}.{item.name[:200]}"
            ownership.move_anywhere(item, place, also_ours=[item])
            moved[item] = place
            for folder in item.parents:  # a script may skip its work if the folder exists
                if folder in self._folders() or not ownership.remove_if_empty(folder):
                    break

    def _folders(self) -> tuple[Path, ...]:
        """A cache is left out, since its files are named after what they hold."""
        return self._dirs.data, self._dirs.extra, self._dirs.code

    def _versions(self) -> dict[str, prepared.Version]:
        versions = {}
        for folder in self._folders():
            for item in prepared.items_in(folder):
                is_bookkeeping = item.name.startswith(".benchbase-") or "__pycache__" in item.parts
                if not is_bookkeeping and not item.is_relative_to(self._dirs.cache):
                    versions[self._name_of(item)] = _version_of(item)
        return versions

    @contextmanager
    def _noting_new_items(self) -> Iterator[None]:
        """Note what the block creates or makes again, but no other file that it merely changes."""
        before = self._versions()
        known: set[str] = set()
        for origin in self._origins:
            if origin.benchmark == self._name or origin.definition == self._current.definition:
                known.update(origin.items)
        old_folders = {str(folder) for path in before for folder in Path(path).parents}
        began = time.monotonic()
        try:
            yield
        finally:
            self._current.duration_s = time.monotonic() - began
            for path, version in self._versions().items():
                is_new = path not in before and path not in old_folders
                if is_new or (path in known and version != before.get(path)):
                    self._current.items[path] = version
            self._origins.append(self._current)

    def _drop_replaced(self, moved: dict[Path, Path]) -> None:
        unused = []
        for item, place in moved.items():
            if os.path.lexists(item):
                ownership.remove(place)
            else:
                unused.append(item)
        if not unused:
            return
        self._progress.note(f"{self._name} no longer makes {_listed(unused)}: see {self._aside}.")
        # Another entry may have found one of them there, and skipped its own work.
        for stamp in prepared.stamps_in(self._dirs.data):
            ownership.remove(stamp, also_ours=[stamp])

    def _refuse_what_is_left(self) -> None:
        outdated = self._outdated()
        up_to_date = [origin for origin in self._origins if origin not in outdated]
        if any(origin.benchmark == self._name for origin in up_to_date):
            # It names its files after its settings, so those of other settings are not in its way.
            outdated = [origin for origin in outdated if origin.code != self._current.code]
        if outdated:
            raise PhaseError(
                f"The preparation of {self._name} has changed, but did not make "
                f"{_listed(self._items_of(outdated))} again, so the old data would be measured. "
                f"To make it again, run `bench prepare --force --select {self._name}`. "
                f"If it is still right, run `touch {self._permission_to_keep}`."
            )


def _read_origins(path: Path) -> list[_Origin]:
    try:
        return msgspec.convert(json.loads(path.read_bytes()), _Origins).origins
    except (OSError, ValueError):
        return []


def _version_of(item: Path) -> prepared.Version:
    """A large folder has also changed if its first files were written again in place."""
    version = prepared.version_of(item)
    if version is None or item.is_symlink() or not item.is_dir():
        return version
    inside = filter(None, map(prepared.version_of, islice(item.rglob("*"), _FILES_SAMPLED)))
    return max([version, *inside])


def _listed(items: list[Path]) -> str:
    return listed([str(item) for item in items], 3)


def _files_in(items: list[Path]) -> Iterator[Path]:
    for item in items:
        yield item
        if not item.is_symlink():
            yield from item.rglob("*")


def _put_back(moved: dict[Path, Path]) -> None:
    """Restore the old data after a failure, in place of anything half made."""
    for item, place in moved.items():
        ownership.remove(item, also_ours=[item])
        item.parent.mkdir(parents=True, exist_ok=True)
        ownership.move_anywhere(place, item)
