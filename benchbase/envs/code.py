"""The installed copy of a benchmark's code, which follows its definition."""

import filecmp
import os
import re
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from benchbase.core import credential_files, embedded, limits, ownership
from benchbase.core.errors import PhaseError
from benchbase.core.files import digest, is_compiled, replace_file
from benchbase.core.secrets import Secrets
from benchbase.envs.base_files import base_among_sources
from benchbase.envs.stamps import file_digest, read_stamp, write_stamp

STAMP = ".benchbase-code.json"
BUILD_STAMP = ".benchbase-build.json"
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
        self._in_place = path.resolve() == definition.resolve()

    def sources(self) -> dict[str, Path]:
        found = {}
        for prefix, root in self._roots.items():
            for file in self._walk(root, set(self._outside)):
                found[str(prefix / file.relative_to(root))] = file
                if len(found) > limits.CODE_FILES:
                    raise PhaseError(
                        f"{root} is over the limit of {limits.CODE_FILES:,} files. "
                        "Keep data under the base's data/, not beside the code."
                    )
        return found

    def _walk(self, folder: Path, excluded: set[Path]) -> Iterator[Path]:
        for entry in folder.iterdir():
            if _SKIPPED.fullmatch(entry.name) or (self._base and self._base.has_made(entry)):
                continue
            if entry.is_file():
                yield entry
            elif entry.is_dir() and not any((entry / sign).exists() for sign in self._signs):
                above = excluded | {folder.resolve()}  # a link may lead back up
                yield from () if entry.resolve() in above else self._walk(entry, above)

    def _stamped(self) -> dict[str, Any]:
        files: dict[str, Any] = read_stamp(self.path / STAMP).get("files", {})
        return files

    def is_current(self) -> bool:
        stamped, sources = self._stamped(), self.sources()
        return (
            (self.path / STAMP).exists()
            and stamped.keys() == sources.keys()
            and all(self._is_fresh(name, sources[name], stamped[name]) for name in sources)
        )

    def _is_fresh(self, name: str, source: Path, known: dict[str, Any] | None) -> bool:
        both = [_signature(source), _signature(self.path / name)]
        return known is not None and known["signatures"] == both

    def update(self) -> None:
        """Copy what changed. Only files that an earlier update put there are ever removed."""
        stamped, sources = self._stamped(), self.sources()
        files = {}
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
        write_stamp(self.path / STAMP, {"files": files})

    def add_built(self, installed: Mapping[str, Path]) -> None:
        """A package at the top of the copy hides the installed one, so it gets what the build made."""
        own = self._stamped()
        packages = {name.partition("/")[0] for name in own if name.endswith(".py")}
        for name, file in () if self._in_place else installed.items():
            is_built = file.suffix != ".pyc" and (name not in own or file.suffix == ".so")
            if is_built and name.partition("/")[0] in packages and file.is_file():
                (copy := self.path / name).parent.mkdir(parents=True, exist_ok=True)
                if not copy.exists() or not filecmp.cmp(copy, file):
                    ownership.remove(copy)
                    shutil.copy2(file, copy)

    def digests(self) -> dict[str, str]:
        """Of each installed file, by its relative path."""
        files = self._stamped().items()
        return {name: known["digest"] for name, known in files if not _REQUIREMENTS.fullmatch(name)}

    def copy_sources(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)  # it may have nothing but requirements
        for name, source in self.sources().items():
            if not _REQUIREMENTS.fullmatch(name):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(source, folder / name)

    def source_digests(self) -> dict[str, str]:
        """What `digests` will give after the next update."""
        sources = self.sources().items()
        return {n: file_digest(path) or "" for n, path in sources if not _REQUIREMENTS.fullmatch(n)}


def copy_for_one_job(code: Path, folder: Path, secrets: Secrets) -> None:
    """The copy lies in a run, so what may hold a secret is linked, and so are programs."""

    def copy(source: str, target: str) -> None:
        path = Path(source)
        is_linked = (
            path.name.startswith(".")
            or _REQUIREMENTS.fullmatch(path.name)
            or is_compiled(path)
            or _stays_behind(str(path.relative_to(code)), path, secrets)
        )
        (os.symlink if is_linked else shutil.copy2)(source, target)

    ownership.discard(folder)
    shutil.copytree(
        code,
        folder,
        True,
        shutil.ignore_patterns(STAMP, BUILD_STAMP, ownership.MARK, "__pycache__"),
        copy,
    )


def _stays_behind(name: str, path: Path, secrets: Secrets) -> bool:
    """A script is always copied: through a link it would look for its neighbours elsewhere."""
    is_a_script = path.suffix in (".py", ".sh") or os.access(path, os.X_OK)
    if is_a_script:
        return credential_files.is_credential(name)
    return credential_files.holds_a_secret(name, path, secrets)


def clean_job_folder(folder: Path, secrets: Secrets) -> None:
    """Once its job has ended, mask the folder's texts and drop its links to secrets."""
    names = [
        os.path.relpath(os.path.join(parent, file), folder)
        for parent, _, files in os.walk(folder)
        for file in files
    ]
    credential_files.learn_from_credentials(secrets, folder, names)
    for name in names:
        path = folder / name
        with suppress(OSError):  # a container's root may own it
            if not path.is_file():
                continue
            if not path.is_symlink():
                credential_files.mask_in_place(path, secrets)
            elif credential_files.holds_a_secret(name, path, secrets):
                ownership.remove(path)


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
            replace_file(root / name, text)
