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
    def __init__(
        self,
        path: Path,
        definition: Path,
        libraries: Sequence[Path],
        base: Path,
        is_built: bool,
        groups: Collection[str] = (),
    ) -> None:
        self.path = path
        # Signs of a folder that was made for its own place: an environment, or CMake's build tree.
        self._signs = ("pyvenv.cfg", "CMakeCache.txt") if is_built else ("pyvenv.cfg",)
        self._roots = {Path(): definition, **{Path(folder.name): folder for folder in libraries}}
        self._base = base_among_sources(base, definition, groups)
        self._outside = {path.resolve()} if self._base else {base.resolve(), path.resolve()}
        self._base_root = base
        self._in_place = path.resolve() == definition.resolve()

    def sources(self) -> dict[str, Path]:
        """Return the files that are copied, by their relative paths."""
        return self._listed()[0]

    def data_links(self) -> dict[str, Path]:
        """Return the files and folders that stay where they are, and that the copy links to."""
        return self._listed()[1]

    def sources_and_data(self) -> dict[str, Path]:
        """Return every file that a machine needs if it sees none of the user's."""
        files, links = self._listed()
        for name, link in links.items():
            for file in linked_data.files_in(link, tuple(self._outside)):
                files[str(name / file.relative_to(link))] = file
        return files

    def _listed(self) -> tuple[dict[str, Path], dict[str, Path]]:
        files: dict[str, Path] = {}
        links: dict[str, Path] = {}
        for prefix, root in self._roots.items():
            for path, is_data in self._walk(root, set(self._outside), root.resolve()):
                (links if is_data else files)[str(prefix / path.relative_to(root))] = path
                if len(files) > limits.CODE_FILES:
                    raise PhaseError(
                        f"{root} is over the limit of {limits.CODE_FILES:,} files. "
                        "Move its data elsewhere, and leave a symbolic link to it."
                    )
        return files, links

    def _walk(self, folder: Path, excluded: set[Path], root: Path) -> Iterator[tuple[Path, bool]]:
        """Yield each path with whether it is data that a link leads to, outside the root."""
        is_behind_a_link, linked_files = not folder.resolve().is_relative_to(root), []
        for entry in folder.iterdir():
            if _SKIPPED.fullmatch(entry.name) or (self._base and self._base.has_made(entry)):
                continue
            is_linked = is_behind_a_link or (
                entry.is_symlink() and not Path(os.path.realpath(entry)).is_relative_to(root)
            )
            if entry.is_file():
                if is_linked:
                    linked_files.append(entry)
                else:
                    yield entry, False
            elif entry.is_dir() and not any((entry / sign).exists() for sign in self._signs):
                above = excluded | {folder.resolve()}  # a link may lead back up
                if entry.resolve() in above:
                    continue
                if is_linked and linked_data.is_data_set(entry.resolve(), self._base_root):
                    yield entry, True
                else:
                    yield from self._walk(entry, above, root)
        data = set(linked_data.data_files_among(linked_files))
        yield from ((file, file in data) for file in linked_files)

    def _stamped(self) -> dict[str, Any]:
        files: dict[str, Any] = read_stamp(self.path / STAMP).get("files", {})
        return files

    def _stamped_links(self) -> dict[str, Any]:
        links: dict[str, Any] = read_stamp(self.path / STAMP).get("links", {})
        return links

    def _described(self, links: dict[str, Path]) -> dict[str, Any]:
        return {
            name: {
                "target": str(link.resolve()),
                "digest": linked_data.data_digest(link, self._base_root),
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
        stamped, (sources, links) = self._stamped(), self._listed()
        return (
            (self.path / STAMP).exists()
            and self._stamped_links() == self._described(links)
            and all((self.path / name).exists() for name in links)
            and stamped.keys() == sources.keys()
            and all(self._is_fresh(name, sources[name], stamped[name]) for name in sources)
        )

    def _is_fresh(self, name: str, source: Path, known: dict[str, Any] | None) -> bool:
        both = [_signature(source), _signature(self.path / name)]
        return known is not None and known["signatures"] == both

    def update(self) -> None:
        """Copy what changed. Only files that an earlier update put there are ever removed."""
        stamped, (sources, links) = self._stamped(), self._listed()
        files, described = {}, self._described(links)
        # The links go first, so that nothing is ever written or removed through one.
        for name in () if self._in_place else self._stamped_links():
            ownership.remove(self.path / name)
        for name in () if self._in_place else stamped.keys() - sources.keys():
            ownership.remove(self.path / name)
        for name, source in sources.items():
            if self._is_fresh(name, source, stamped.get(name)):
                files[name] = stamped[name]
                continue
            copy, before = self.path / name, _signature(source)
            if not self._in_place:
                copy.parent.mkdir(parents=True, exist_ok=True)
                ownership.remove(copy)
                shutil.copyfile(source, copy)
                with copy.open("rb") as file:
                    runs = file.read(2) == b"#!" or os.access(source, os.X_OK)
                copy.chmod(copy.stat().st_mode | (0o111 if runs else 0))
                # Python trusts a .pyc whose source has the same size and second.
                ownership.discard(copy.parent / "__pycache__")
            files[name] = {"signatures": [before, _signature(copy)], "digest": file_digest(copy)}
        # Stamped before they exist, so that an update which is cut off leaves no unknown link.
        write_stamp(self.path / STAMP, {"files": files, "links": described})
        for name, link in () if self._in_place else described.items():
            ownership.remove(self.path / name)
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).symlink_to(link["target"])

    def add_built(self, installed: Mapping[str, Path]) -> None:
        """A package at the top of the copy hides the installed one, so it gets what the build made."""
        stamp, built = read_stamp(self.path / STAMP), []
        own = stamp.get("files", {})
        packages = {name.partition("/")[0] for name in own if name.endswith(".py")}
        for name, file in () if self._in_place else installed.items():
            is_built = file.suffix != ".pyc" and (name not in own or file.suffix == ".so")
            if is_built and name.partition("/")[0] in packages and file.is_file():
                built.append(name)
                (copy := self.path / name).parent.mkdir(parents=True, exist_ok=True)
                if not copy.exists() or not filecmp.cmp(copy, file):
                    ownership.remove(copy)
                    shutil.copy2(file, copy)
        if sorted(built) != stamp.get("built", []):
            write_stamp(self.path / STAMP, {**stamp, "built": sorted(built)})

    def digests(self) -> dict[str, str]:
        """Of each installed file and each linked data set, by its relative path."""
        stamp = read_stamp(self.path / STAMP)
        files = {**stamp.get("files", {}), **stamp.get("links", {})}.items()
        return {name: known["digest"] for name, known in files if not _REQUIREMENTS.fullmatch(name)}

    def copy_sources(self, folder: Path) -> None:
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
        """What `digests` will give after the next update."""
        sources, links = self._listed()
        digests = {name: file_digest(path) or "" for name, path in sources.items()}
        digests |= {name: link["digest"] for name, link in self._described(links).items()}
        return {name: known for name, known in digests.items() if not _REQUIREMENTS.fullmatch(name)}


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
    """A folder with only the guest packages in it, so that none of ours shadows a benchmark's."""
    return base / "guest" / digest(_guest_files())


def install_guest(base: Path) -> None:
    root = guest_path(base)
    for name, text in _guest_files().items():
        if not (root / name).exists():
            ownership.claim(root, is_known=True)  # another command may be writing the same file
            replace_file(root / name, text)
