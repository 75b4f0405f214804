"""Local projects: which of their files are sources, and when those have changed."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from benchbase.core import ownership
from benchbase.core.files import digest, read_head
from benchbase.envs.stamps import file_digest

_LARGEST_SOURCE_BYTES = 16 * 2**20  # a larger file is data, which no build changes
_OTHER_FILE_BYTES = 2**18
_LOCAL = re.compile(r"file://([^\s\[#;]+)")
_CODE = re.compile(
    r".*\.(py|pyx|pxd|toml|cfg|c|cc|cpp|cxx|cu|cuh|hip|h|hpp|rs|f90|cmake)|CMakeLists.txt"
    r"|.*\.(in|pxi|tp|f|F|F90|hh|inc|go|zig|S|mk)|Makefile|meson\.build|Cargo\.lock"
)
_ASKS_GIT = re.compile(rb"setuptools[_-]scm|vcs|versioneer|versioningit|dynamic-versioning")
_LEFT_BY_BUILDS = re.compile(r"__pycache__|.*\.egg-info|\.\w+_cache|\.tox|\.nox")
SETTINGS = ("pyproject.toml", "setup.py", "setup.cfg")
_SIGNS_OF_A_BUILD = ("CMakeCache.txt", "meson-private", ".rustc_info.json")
_BUILD_BASE = re.compile(r"build[-_]base\W+([\w.-]+)")
_IN_A_BUILD_BASE = re.compile(r"lib|(lib|temp|bdist|scripts|linux)[.-].*")
_BUILT = re.compile(r".*\.(pyc|o|(cpython-[\w-]+|abi3)\.so)")


def local_path(line: str) -> Path | None:
    """Return the folder or file that a requirement names. A git+file:// address names neither."""
    match = None if "+file://" in line else _LOCAL.search(line)
    return Path(unquote(match[1])) if match else None


def with_path(line: str, path: Path) -> str:
    """Return a requirement or an option with another local path."""
    return _LOCAL.sub(lambda _: path.as_uri(), line, count=1)


def sources_digest(line: str) -> str | int:
    """Return the digest of the local package that a requirement names, or 0 if there is none."""
    path = local_path(line)
    return digest_of(path) if path and path.exists() else 0


def digest_of(path: Path) -> str:
    """Return a digest of a project's sources or of an archive, wherever it lies."""
    if path.is_file():
        return digest(_version(path) or [path.stat().st_size, path.stat().st_mtime])
    versions = [
        (str(file.relative_to(path)), _version(file) or file.stat().st_size)
        for file, is_packaged in _written_files(path)
        if _is_source(file, is_packaged)
    ]
    return digest(versions)


def digest_of_every_file(folder: Path) -> str:
    """Return a digest that is equal only for folders that must build alike."""
    files = (file for file, _ in _files(folder, "*") if file.name != ".git")
    return digest([(str(file.relative_to(folder)), file_digest(file)) for file in files])


def is_large(file: Path) -> bool:
    return file.stat().st_size > _LARGEST_SOURCE_BYTES


def _version(file: Path) -> str | None:
    """Return a file's digest, or None if it is too large to read for every command."""
    return None if is_large(file) else file_digest(file)


def holds_packages(folder: Path) -> bool:
    return folder.name == "src" or (folder / "__init__.py").exists()


def _files(
    folder: Path, pattern: str, above: tuple[Path, ...] = (), is_packaged: bool = False
) -> Iterator[tuple[Path, bool]]:
    """Yield each file with whether it lies in a package. Only links to packages are followed."""
    is_packaged = is_packaged or holds_packages(folder)
    above = (*above, folder.resolve())
    for entry in sorted(folder.glob(pattern)):
        if entry.is_file():
            yield entry, is_packaged
        elif entry.is_symlink() and (not holds_packages(entry) or entry.resolve() in above):
            continue
        elif not is_output(entry) and not is_foreign(entry):
            yield from _files(entry, pattern, above, is_packaged)


def _is_source(file: Path, is_packaged: bool) -> bool:
    """Say whether a file counts. Outside packages only code does, since results may lie there."""
    return is_packaged or is_code(file)


def is_code(file: Path) -> bool:
    return bool(_CODE.fullmatch(file.name))


def _written_files(folder: Path) -> Iterator[tuple[Path, bool]]:
    """Yield what `_files` does, without hidden files and those that a compiler made."""
    for file, is_packaged in _files(folder, "[!.]*"):
        if not _BUILT.fullmatch(file.name):
            yield file, is_packaged


def files_to_keep(folder: Path) -> list[str]:
    """Return a project's sources, and what else a build may read, such as a README."""
    return sorted(
        str(file.relative_to(folder))
        for file, is_packaged in _written_files(folder)
        if _is_source(file, is_packaged) or file.stat().st_size <= _OTHER_FILE_BYTES
    )


def asks_git(folder: Path) -> bool:
    """Say whether a project's build takes its version from git."""
    settings = (folder / name for name in SETTINGS)
    return any(_ASKS_GIT.search(file.read_bytes()) for file in settings if file.is_file())


def is_output(entry: Path) -> bool:
    """Say whether this is a cache, or a folder that setuptools left."""
    if entry.name == "build":
        return any(entry.glob("bdist.*")) or any(entry.glob("temp.*"))
    return bool(_LEFT_BY_BUILDS.fullmatch(entry.name))


def is_foreign(folder: Path) -> bool:
    """Say whether a folder in a project belongs to benchbase, to git or to an environment."""
    is_a_base = (folder / "runs").is_dir() and (folder / "locks").is_dir()
    # The project's folder may be the base itself.
    is_ours = (folder / ownership.MARK).exists() or ownership.is_our_run(folder)
    return is_a_base or is_ours or folder.name == ".git" or (folder / "pyvenv.cfg").exists()


def is_build_tree(entry: Path) -> bool:
    """Say whether a build tool would take what is in this folder for its own earlier work."""
    if not entry.is_dir() or holds_packages(entry):
        return False
    if any((entry / sign).exists() for sign in _SIGNS_OF_A_BUILD):
        return not any((entry / name).exists() for name in (*SETTINGS, "CMakeLists.txt"))
    settings = settings_of(entry.parent)
    names = {"build", "_skbuild", *_BUILD_BASE.findall(settings)} if settings else set()
    is_setuptools = any(_IN_A_BUILD_BASE.fullmatch(inner.name) for inner in entry.glob("*"))
    return entry.name in names and is_setuptools


def settings_of(folder: Path) -> str:
    """Return the text of a project's pyproject.toml, setup.py and setup.cfg."""
    files = (folder / name for name in SETTINGS)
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
        if file.suffix in (".md", ".rst", ".pyc") or is_build_tree(folder / inside.parts[0]):
            continue
        is_package_data = not module_folders.isdisjoint(file.parents) and (
            inside.parts[0] in named or any(map(file.match, patterns))
        )
        if is_packaged or is_package_data or file.name in named:
            version = file.stat().st_mtime if is_large(file) else _version(file)
            versions.append([str(inside), version])
    return digest(versions)
