"""Local projects: when one has changed, and the copy that is built, since builds leave files."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from benchbase.core import ownership
from benchbase.core.files import digest, read_head
from benchbase.envs.stamps import file_digest

_FOLDER = "projects"
_LINKED_BYTES = 16 * 2**20  # a larger file is data, which no build changes
_OTHER_FILE_BYTES = 2**18
_LOCAL = re.compile(r"file://([^\s\[#;]+)")
_CODE = re.compile(
    r".*\.(py|pyx|pxd|toml|cfg|c|cc|cpp|cxx|cu|cuh|hip|h|hpp|rs|f90|cmake)|CMakeLists.txt"
    r"|.*\.(in|pxi|tp|f|F|F90|hh|inc|go|zig|S|mk)|Makefile|meson\.build|Cargo\.lock"
)
_ASKS_GIT = re.compile(rb"setuptools[_-]scm|vcs|versioneer|versioningit|dynamic-versioning")
_LEFT_BY_BUILDS = re.compile(r"__pycache__|.*\.egg-info|\.\w+_cache|\.tox|\.nox")
_SETTINGS = ("pyproject.toml", "setup.py", "setup.cfg")
_SIGNS_OF_A_BUILD = ("CMakeCache.txt", "meson-private", ".rustc_info.json")
_BUILD_BASE = re.compile(r"build[-_]base\W+([\w.-]+)")
_IN_A_BUILD_BASE = re.compile(r"lib|(lib|temp|bdist|scripts|linux)[.-].*")
_BUILT = re.compile(r".*\.(pyc|o|(cpython-[\w-]+|abi3)\.so)")


def local_path(line: str) -> Path | None:
    """The folder or file that a requirement names."""
    found = None if "+file://" in line else _LOCAL.search(line)
    return Path(unquote(found[1])) if found else None


def with_path(line: str, path: Path) -> str:
    return _LOCAL.sub(lambda _: path.as_uri(), line, count=1)


def sources_digest(line: str) -> str | int:
    """Of the local package that a requirement names, wherever it lies; 0 if there is none."""
    path = local_path(line)
    return digest_of(path) if path and path.exists() else 0


def digest_of(path: Path) -> str:
    if path.is_file():
        return digest(_version(path) or [path.stat().st_size, path.stat().st_mtime])
    files = (file for file, is_packaged in _written_files(path) if _is_source(file, is_packaged))
    return digest([(str(f.relative_to(path)), _version(f) or f.stat().st_size) for f in files])


def digest_of_every_file(folder: Path) -> str:
    """Equal only for folders that must build alike."""
    files = (file for file, _ in _files(folder, "*") if file.name != ".git")
    return digest([(str(file.relative_to(folder)), file_digest(file)) for file in files])


def _version(file: Path) -> str | None:
    """None for one that is too large to read for every command."""
    return file_digest(file) if file.stat().st_size <= _LINKED_BYTES else None


def holds_packages(folder: Path) -> bool:
    return folder.name == "src" or (folder / "__init__.py").exists()


def _files(
    folder: Path, pattern: str, above: tuple[Path, ...] = (), is_packaged: bool = False
) -> Iterator[tuple[Path, bool]]:
    """Each with whether it lies in a package. Of links, only those to packages are followed."""
    is_packaged, above = is_packaged or holds_packages(folder), (*above, folder.resolve())
    for entry in sorted(folder.glob(pattern)):
        if entry.is_file():
            yield entry, is_packaged
        elif entry.is_symlink() and (not holds_packages(entry) or entry.resolve() in above):
            continue
        elif not _is_output(entry) and not _is_not_source(entry):
            yield from _files(entry, pattern, above, is_packaged)


def _is_source(file: Path, is_packaged: bool) -> bool:
    """Outside its packages only code counts, since results may be written beside it."""
    return is_packaged or is_code(file)


def is_code(file: Path) -> bool:
    return bool(_CODE.fullmatch(file.name))


def _written_files(folder: Path) -> Iterator[tuple[Path, bool]]:
    return (one for one in _files(folder, "[!.]*") if not _BUILT.fullmatch(one[0].name))


def files_to_keep(folder: Path) -> list[str]:
    """Its sources, and what else a build may read, such as a README."""
    return sorted(
        str(file.relative_to(folder))
        for file, is_packaged in _written_files(folder)
        if _is_source(file, is_packaged) or file.stat().st_size <= _OTHER_FILE_BYTES
    )


def asks_git(folder: Path) -> bool:
    """Whether its build takes its version from git."""
    settings = (folder / name for name in _SETTINGS)
    return any(_ASKS_GIT.search(file.read_bytes()) for file in settings if file.is_file())


def _is_output(entry: Path) -> bool:
    is_build = entry.name == "build" and any([*entry.glob("bdist.*"), *entry.glob("temp.*")])
    return is_build or bool(_LEFT_BY_BUILDS.fullmatch(entry.name))


def _is_build_tree(entry: Path) -> bool:
    """Say whether a build tool would take what is in this folder for its own earlier work."""
    if not entry.is_dir() or holds_packages(entry):
        return False
    if any((entry / sign).exists() for sign in _SIGNS_OF_A_BUILD):
        return not any((entry / name).exists() for name in (*_SETTINGS, "CMakeLists.txt"))
    settings = settings_of(entry.parent)
    names = {"build", "_skbuild", *_BUILD_BASE.findall(settings)} if settings else set()
    is_setuptools = any(_IN_A_BUILD_BASE.fullmatch(inner.name) for inner in entry.glob("*"))
    return entry.name in names and is_setuptools


def settings_of(folder: Path) -> str:
    files = (folder / name for name in _SETTINGS)
    return "\n".join(read_head(file) for file in files if file.is_file())


def digest_of_other_inputs(folder: Path) -> str:
    """Return a digest of what `digest_of` leaves out, although it may end up in the package.

    That is a file which the build's settings name, data beside modules that have no `__init__.py`,
    and a package's hidden, compiled and very large files.
    """
    settings = settings_of(folder)
    if (folder / "MANIFEST.in").is_file():
        settings += read_head(folder / "MANIFEST.in")
    words = set(re.findall(r"[\w.*/-]+", settings))
    patterns = {word.rpartition("/")[2] for word in words if re.search(r"\*\.\w+$", word)}
    named = {part for word in words for part in word.split("/")}
    files = list(_files(folder, "*"))
    module_folders = {file.parent for file, _ in files if file.suffix == ".py"} - {folder}
    versions = []
    for file, is_packaged in files:
        inside = file.relative_to(folder)
        if file.suffix in (".md", ".rst", ".pyc") or _is_build_tree(folder / inside.parts[0]):
            continue
        is_package_data = not module_folders.isdisjoint(file.parents) and (
            inside.parts[0] in named or any(map(file.match, patterns))
        )
        if is_packaged or is_package_data or file.name in named:
            is_large = file.stat().st_size > _LINKED_BYTES
            versions.append([str(inside), file.stat().st_mtime if is_large else _version(file)])
    return digest(versions)


def from_a_copy(line: str, work: Path) -> str:
    """A requirement's line, with any folder that it installs replaced by a copy under `work`."""
    if line.startswith("-") or not (source := local_path(line)) or not source.is_dir():
        return line  # an editable one is meant to be used where it is
    # A build may read ../VERSION or ask git, so what lies around it is there too, as links.
    above = list(source.parents)
    top = next((n for n, folder in enumerate(above) if (folder / ".git").exists()), 0)
    for folder in reversed(above[: top + 1]):
        _mirror(folder, work)
    is_inside = (above[top] / ".git").exists() and not (source / ".git").exists()
    # git takes a link for a change.
    _copy(above[top] if is_inside and asks_git(source) else source, work)
    _own_index(above[top] if is_inside else source, work)
    copy = _place(source, work)
    if [name for name in _SETTINGS if os.path.lexists(copy / name)] == ["setup.cfg"]:
        # No installer takes a folder that has only this file.
        (copy / "setup.py").write_text("import setuptools\n\nsetuptools.setup()\n")
    return with_path(line, copy)


def _own_index(checkout: Path, work: Path) -> None:
    """A build's `git describe` would write what it sees of the copy into the user's index."""
    link = _place(checkout, work) / ".git"
    if not (checkout / ".git").exists() or (link.is_dir() and not link.is_symlink()):
        return
    real = checkout / ".git"
    if real.is_file():  # of a worktree or a submodule
        real = checkout / real.read_text().removeprefix("gitdir:").strip()
    ownership.remove(link)
    link.mkdir()
    for entry in real.glob("*"):
        if entry.name == "commondir":
            (link / entry.name).write_text(str((real / entry.read_text().strip()).resolve()))
        elif entry.name == "config":  # a submodule's says where its files are
            (link / entry.name).write_bytes(
                re.sub(rb"(?m)^\s*worktree *=.*", b"", entry.read_bytes())
            )
        elif entry.name in ("HEAD", "index"):
            shutil.copy(entry, link)
        else:
            (link / entry.name).symlink_to(entry)


def from_the_original(line: str, work: Path) -> str:
    return line.replace((work / _FOLDER).as_uri(), "file://")


def _place(path: Path, work: Path) -> Path:
    return work / _FOLDER / path.relative_to("/")


def beside_its_neighbours(folder: Path, work: Path, levels: int) -> Path:
    """A place for another version of it, from which `../other` still leads where it does now."""
    for above in reversed(list(folder.parents)[:levels]):
        _mirror(above, work)
    if (place := _place(folder, work)).is_symlink():
        ownership.remove(place)
    return place


def _mirror(folder: Path, work: Path) -> Path:
    """A real folder, with a link to each entry that it lacks."""
    ownership.claim(work / _FOLDER)
    mirror = _place(folder, work)
    for step in (*reversed(mirror.parents), mirror):
        if step.is_relative_to(work / _FOLDER) and step.is_symlink():
            ownership.remove(step)  # or what is written next would land in the original
            _mirror(Path("/", step.relative_to(work / _FOLDER)), work)
    mirror.mkdir(parents=True, exist_ok=True)
    for entry in folder.glob("*"):
        if not os.path.lexists(mirror / entry.name):
            (mirror / entry.name).symlink_to(entry)
    return mirror


def _copy(folder: Path, work: Path) -> None:
    mirror = _mirror(folder, work)
    for entry in folder.glob("*"):
        link = mirror / entry.name
        if _is_output(entry) or _is_build_tree(entry):
            if link.is_symlink():  # setuptools would pack the stale files of an earlier build
                ownership.remove(link)
        elif entry.is_dir() and not entry.is_symlink() and not _is_not_source(entry):
            _copy(entry, work)
        elif link.is_symlink() and entry.is_file() and entry.stat().st_size <= _LINKED_BYTES:
            ownership.remove(link)
            shutil.copy2(entry, link)


def _is_not_source(folder: Path) -> bool:
    is_base = (folder / "runs").is_dir() and (folder / "locks").is_dir()
    # The project's folder may be the base itself.
    is_ours = (folder / ownership.MARK).exists() or ownership.is_our_run(folder)
    return is_base or is_ours or folder.name == ".git" or (folder / "pyvenv.cfg").exists()


def name_the_originals(prefix: Path, work: Path) -> None:
    """So that a run records where each project really is."""
    for file in prefix.glob("lib*/python*/site-packages/*.dist-info/direct_url.json"):
        origin = json.loads(file.read_bytes())
        if (url := from_the_original(origin["url"], work)) != origin["url"]:
            file.write_text(json.dumps(origin | {"url": url}))
