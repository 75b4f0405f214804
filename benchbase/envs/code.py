"""The installed copy of a benchmark's code, which follows its definition."""

import filecmp
import os
import re
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from benchbase.core import embedded, limits, ownership
from benchbase.core.errors import PhaseError
from benchbase.core.files import digest, replace_file
from benchbase.envs import linked_data
from benchbase.envs.base_files import base_among_sources
from benchbase.envs.stamps import file_digest, read_stamp, write_stamp

STAMP = ".benchbase-code.json"
BUILD_STAMP = ".benchbase-build.json"
HOOK_STAMP = ".benchbase-hook.json"
MADE_STAMP = ".benchbase-made.json"
_SKIPPED = re.compile(
    r"\.git|\.hg|__pycache__|\.\w+_cache|.*\.egg-info|\.benchbase-code\.json|\.made-by-benchbase"
)
# These decide the packages, which a run records apart from the code.
_REQUIREMENTS = re.compile(r"requirements(\..+)?\.(in|txt)")


class InstalledCode:
    """The copy at `path` of a definition and its libraries."""

    def __init__(
        self,
        path: Path,
        definition: Path,
        libraries: Sequence[Path],
        base: Path,
        *,
        is_built: bool,
        groups: Collection[str] = (),
    ) -> None:
        self.path = path
        # A folder with such a file, an environment or CMake's build tree, works only where it is.
        self._signs_of_a_fixed_folder = ["pyvenv.cfg"]
        if is_built:
            self._signs_of_a_fixed_folder.append("CMakeCache.txt")
        # These are keyed by their places in the copy.
        self._roots = {Path(): definition}
        self._roots |= {Path(library.name): library for library in libraries}
        self._base = base
        self._base_among_sources = base_among_sources(base, definition, groups)
        self._excluded = {path.resolve()}
        if not self._base_among_sources:
            self._excluded.add(base.resolve())
        self._is_in_place = path.resolve() == definition.resolve()

    def sources(self) -> dict[str, Path]:
        """Return the files that are copied, by their relative paths."""
        files, _ = self._files_and_links()
        return files

    def data_links(self) -> dict[str, Path]:
        """Return the files and folders that stay where they are, and that the copy links to."""
        _, links = self._files_and_links()
        return links

    def sources_and_data(self) -> dict[str, Path]:
        """Return every file that a machine needs if it sees none of the user's."""
        files, links = self._files_and_links()
        for name, link in links.items():
            for file in linked_data.files_in(link, tuple(self._excluded)):
                files[str(name / file.relative_to(link))] = file
        return files

    def _files_and_links(self) -> tuple[dict[str, Path], dict[str, Path]]:
        files: dict[str, Path] = {}
        links: dict[str, Path] = {}
        for prefix, root in self._roots.items():
            for path, is_data in self._walk(root, self._excluded, root.resolve()):
                name = str(prefix / path.relative_to(root))
                if is_data:
                    links[name] = path
                else:
                    files[name] = path
                if len(files) > limits.CODE_FILES:
                    raise PhaseError(
                        f"{root} is over the limit of {limits.CODE_FILES:,} files. "
                        "Move its data elsewhere, and leave a symbolic link to it."
                    )
        return files, links

    def _walk(self, folder: Path, excluded: set[Path], root: Path) -> Iterator[tuple[Path, bool]]:
        """Yield each path with whether it is data that a link leads to, outside the root."""
        real_folder = folder.resolve()
        is_behind_a_link = not real_folder.is_relative_to(root)
        excluded = excluded | {real_folder}  # a link may lead back up
        linked_files = []
        for entry in folder.iterdir():
            if self._is_skipped(entry):
                continue
            is_linked = is_behind_a_link or _is_a_link_out_of(entry, root)
            if entry.is_file():
                if is_linked:
                    linked_files.append(entry)
                else:
                    yield entry, False
            elif self._is_a_movable_folder(entry) and entry.resolve() not in excluded:
                if is_linked and linked_data.is_data_set(entry.resolve(), self._base):
                    yield entry, True
                else:
                    yield from self._walk(entry, excluded, root)
        data_files = set(linked_data.data_files_among(linked_files))
        for file in linked_files:
            yield file, file in data_files

    def _is_skipped(self, entry: Path) -> bool:
        if _SKIPPED.fullmatch(entry.name):
            return True
        return self._base_among_sources is not None and self._base_among_sources.has_made(entry)

    def _is_a_movable_folder(self, entry: Path) -> bool:
        signs = self._signs_of_a_fixed_folder
        return entry.is_dir() and not any((entry / sign).exists() for sign in signs)

    def _stamped_files(self) -> dict[str, Any]:
        files: dict[str, Any] = read_stamp(self.path / STAMP).get("files", {})
        return files

    def _stamped_links(self) -> dict[str, Any]:
        links: dict[str, Any] = read_stamp(self.path / STAMP).get("links", {})
        return links

    def _described(self, links: dict[str, Path]) -> dict[str, Any]:
        """Return what a stamp records of each link to data."""
        return {
            name: {
                "target": str(link.resolve()),
                "digest": linked_data.data_digest(link, self._base),
            }
            for name, link in links.items()
        }

    def link_targets(self) -> list[Path]:
        return [Path(link["target"]) for link in self._stamped_links().values()]

    def installed_names(self) -> set[str]:
        """Return the files and links that `update` and `add_built` have put into the copy."""
        stamp = read_stamp(self.path / STAMP)
        return {*stamp.get("files", ()), *stamp.get("links", ()), *stamp.get("built", ())}

    def is_current(self) -> bool:
        """Say whether the copy has the definition's files and links, and both are unchanged."""
        stamped = self._stamped_files()
        sources, links = self._files_and_links()
        return (
            (self.path / STAMP).exists()
            and self._stamped_links() == self._described(links)
            and all((self.path / name).exists() for name in links)
            and stamped.keys() == sources.keys()
            and all(self._is_fresh(name, sources[name], stamped[name]) for name in sources)
        )

    def _is_fresh(self, name: str, source: Path, stamped: dict[str, Any] | None) -> bool:
        """Say whether neither a source nor its copy has changed since it was stamped."""
        signatures = [_signature(source), _signature(self.path / name)]
        return stamped is not None and stamped["signatures"] == signatures

    def update(self) -> None:
        """Copy what changed. Only files that an earlier update put there are ever removed."""
        stamped = self._stamped_files()
        sources, links = self._files_and_links()
        described_links = self._described(links)
        if not self._is_in_place:
            removed_files = stamped.keys() - sources.keys()
            # The links go first, so that nothing is ever written or removed through one.
            for name in (*self._stamped_links(), *removed_files):
                ownership.remove(self.path / name)
        files = {}
        for name, source in sources.items():
            is_fresh = self._is_fresh(name, source, stamped.get(name))
            files[name] = stamped[name] if is_fresh else self._install_file(name, source)
        # Stamped before they exist, so that an update which is cut off leaves no unknown link.
        write_stamp(self.path / STAMP, {"files": files, "links": described_links})
        if self._is_in_place:
            return
        for name, described in described_links.items():
            link = self.path / name
            ownership.remove(link)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(described["target"])

    def _install_file(self, name: str, source: Path) -> dict[str, Any]:
        """Copy one file, and return what the stamp records of it."""
        copy = self.path / name
        source_signature = _signature(source)  # first, so that an edit during the copy shows later
        if not self._is_in_place:
            copy.parent.mkdir(parents=True, exist_ok=True)
            ownership.remove(copy)
            shutil.copyfile(source, copy)
            with copy.open("rb") as file:
                is_a_program = file.read(2) == b"#!" or os.access(source, os.X_OK)
            copy.chmod(copy.stat().st_mode | (0o111 if is_a_program else 0))
            # Python trusts a .pyc whose source has the same size and second.
            ownership.discard(copy.parent / "__pycache__")
        return {"signatures": [source_signature, _signature(copy)], "digest": file_digest(copy)}

    def add_built(self, installed: Mapping[str, Path]) -> None:
        """Give the packages at the top of the copy the files that their build made.

        Such a package hides the installed one, whose files are `installed`.
        """
        stamp = read_stamp(self.path / STAMP)
        built = {} if self._is_in_place else _made_by_the_build(installed, stamp.get("files", {}))
        for name, file in built.items():
            copy = self.path / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            if not copy.exists() or not filecmp.cmp(copy, file):
                ownership.remove(copy)
                shutil.copy2(file, copy)
        if sorted(built) != stamp.get("built", []):
            write_stamp(self.path / STAMP, {**stamp, "built": sorted(built)})

    def digests(self) -> dict[str, str]:
        """Return a digest of each installed file and each linked data set, by its relative path."""
        stamp = read_stamp(self.path / STAMP)
        files = {**stamp.get("files", {}), **stamp.get("links", {})}.items()
        return {name: known["digest"] for name, known in files if not _REQUIREMENTS.fullmatch(name)}

    def copy_sources(self, folder: Path) -> None:
        """Put today's code, without its requirements files, into another folder."""
        folder.mkdir(parents=True, exist_ok=True)  # it may have nothing but requirements
        for name, source in self.sources().items():
            if not _REQUIREMENTS.fullmatch(name):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(source, folder / name)  # make goes by the order of their times
        for name, link in self.data_links().items():
            if not os.path.lexists(folder / name):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).symlink_to(link.resolve())

    def source_digests(self) -> dict[str, str]:
        """Return what `digests` will give after the next update."""
        sources, links = self._files_and_links()
        digests = {name: file_digest(path) or "" for name, path in sources.items()}
        digests |= {name: link["digest"] for name, link in self._described(links).items()}
        return {name: known for name, known in digests.items() if not _REQUIREMENTS.fullmatch(name)}


def _is_a_link_out_of(entry: Path, root: Path) -> bool:
    return entry.is_symlink() and not Path(os.path.realpath(entry)).is_relative_to(root)


def _made_by_the_build(installed: Mapping[str, Path], sources: Collection[str]) -> dict[str, Path]:
    """Return the installed files that the packages among the sources lack, and their libraries."""
    packages = {name.partition("/")[0] for name in sources if name.endswith(".py")}
    made = {}
    for name, file in installed.items():
        is_made = file.suffix != ".pyc" and (name not in sources or file.suffix == ".so")
        if is_made and name.partition("/")[0] in packages and file.is_file():
            made[name] = file
    return made


def _signature(path: Path) -> list[str | int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    # With the path: two files of one checkout can agree in size and in every time.
    return [str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns]


@cache
def _guest_files() -> dict[str, str]:
    root = embedded.PACKAGE / "guest"
    return {str(path.relative_to(root)): path.read_text() for path in root.glob("bench*/*.py")}


def guest_path(base: Path) -> Path:
    """Return a folder with only the guest packages, so that none of ours shadows a benchmark's."""
    return base / "guest" / digest(_guest_files())


def install_guest(base: Path) -> None:
    root = guest_path(base)
    for name, text in _guest_files().items():
        if not (root / name).exists():
            ownership.claim(root, is_known=True)  # another command may be writing the same file
            replace_file(root / name, text)
