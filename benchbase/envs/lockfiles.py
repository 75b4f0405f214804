"""uv.lock and pylock.toml as pins. uv exports the first as the second, which packaging reads."""

import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from benchbase.core import limits
from benchbase.core.caches import once_a_command
from benchbase.core.errors import BenchError
from benchbase.core.files import read_head, read_text
from benchbase.core.text import printable, shorten
from benchbase.envs import tools
from benchbase.envs.indexes import options_for_named_indexes, without_login
from benchbase.envs.pins import Pin, PinnedFile
from benchbase.envs.pyproject import parse_toml
from benchbase.envs.requirements import Requirements

if TYPE_CHECKING:
    from packaging.pylock import Package, PackageSdist, PackageWheel, Pylock

UV_LOCK, PYLOCK = "uv.lock", "pylock.toml"
_OWN_HEADER = re.compile(r"# Written by `bench pin` for the variant (\S*)\.")
_HASHES = ("sha256", "sha512", "sha384", "md5")  # that the installers check, in our order of choice
_OF_A_LOCK = re.compile(r"\b(extras|dependency_groups)\b")


def own_header(variant: str) -> str:
    """Return the first line of a pylock.toml that `bench pin` writes."""
    return f"# Written by `bench pin` for the variant {variant}.\n"


def variant_written_for(pylock: Path) -> str | None:
    """Return the variant that `bench pin` wrote a lock for, or None if it did not write it."""
    header = _OWN_HEADER.search(read_head(pylock, 200)) if pylock.is_file() else None
    return header[1] if header else None


def pylock_path(folder: Path, variant: str) -> Path:
    """Return where a variant's lock is, or is to be written."""
    of_the_variant = folder / f"pylock.{variant}.toml"
    is_plain_name_taken = variant_written_for(folder / PYLOCK) not in (None, variant)
    return of_the_variant if of_the_variant.exists() or is_plain_name_taken else folder / PYLOCK


@once_a_command
def read_lock(
    path: Path, project: Path, extras: tuple[str, ...], groups: tuple[str, ...], python: str | None
) -> PinnedFile:
    """Return what a lock pins for these extras and groups, and for an entry's `python`."""
    if path.name == UV_LOCK:
        text = _exported(path, project, extras, groups, python)
    else:
        text = read_text(path, limits.LOCK_FILE_BYTES)
    lock = _parse_lock(text, path)
    facts = tools.python_markers(python)
    chosen = {"extras": {*extras}, "dependency_groups": {*groups, *(lock.default_groups or ())}}
    named_indexes = options_for_named_indexes([path.parent, project])
    misfit = _misfit(lock, facts, is_ours=variant_written_for(path) is not None)
    pins = {}
    content = Requirements()
    for package in lock.packages:
        marker = package.marker
        applies = not marker or marker.evaluate({**facts, **chosen}, context="lock_file")
        if address := _address(package, path):
            if applies and address != project.resolve().as_uri():
                content.direct.append(f"{package.name} @ {address}")
            continue
        if applies:
            line = f"{package.name}=={package.version}"
            pins[str(package.name)] = Pin(package.name, str(package.version), line)
            content.portable.append(line)
        # The installer has the last word on a marker, since only it knows a container's Python.
        is_left_to_the_installer = bool(marker and not _OF_A_LOCK.search(str(marker)))
        if applies or is_left_to_the_installer:
            content.named.append(_line_for(package, path, with_marker=is_left_to_the_installer))
            content.options += _options_for(package, path.parent, named_indexes)
    content.options = list(dict.fromkeys(content.options))
    return PinnedFile(pins, python=None, inputs=None, content=content, misfit=misfit)


def _parse_lock(text: str, path: Path) -> "Pylock":
    from packaging.pylock import Pylock, PylockValidationError

    try:
        return Pylock.from_dict(parse_toml(text, path))
    except PylockValidationError as error:
        raise BenchError(f"{path} is not a valid lock file: {error}. Write it again.") from None


def _files_of(package: "Package") -> "list[PackageWheel | PackageSdist]":
    wheels = package.wheels or ()
    return [*wheels, package.sdist] if package.sdist else [*wheels]


def _line_for(package: "Package", lock: Path, *, with_marker: bool) -> str:
    """Return the requirement that installs just the locked files of a package."""
    files = _files_of(package)
    hashes = set()
    for file in files:
        if kind := _best_hash_kind(file.hashes):
            hashes.add(f" --hash={kind}:{file.hashes[kind]}")
    if not hashes and any(file.hashes for file in files):
        raise _cannot_check(lock, package)
    marker = f" ; {package.marker}" if with_marker else ""
    # With ==, an installer would also take 2.1+cpu for 2.1.
    return f"{package.name}==={package.version}{marker}{''.join(sorted(hashes))}"


def _misfit(lock: "Pylock", facts: Mapping[str, str], *, is_ours: bool) -> str | None:
    """Return why a lock is not for this Python or this machine, with the remedy."""
    version = facts["python_full_version"]
    candidates = [version]
    # The patch release may be unknown. `bench pin` writes its own, but pins for the minor version.
    if is_ours or version.count(".") < 2:
        candidates = [f"{facts['python_version']}.{patch}" for patch in range(99)]
    if lock.requires_python and not any(lock.requires_python.filter(candidates, prereleases=True)):
        return (
            f"it is for Python {lock.requires_python}, not {version}. "
            "Set the entry's `python`, or write it again for this one"
        )
    if lock.environments and not any(marker.evaluate(facts) for marker in lock.environments):
        return (
            f"it is only for {' or '.join(map(str, lock.environments))}. "
            "Write it again for this machine too"
        )
    return None


def _exported(
    path: Path, project: Path, extras: Sequence[str], groups: Sequence[str], python: str | None
) -> str:
    """Return a uv.lock as the text of a pylock.toml."""
    argv = tools.export_lock(project, extras, groups, python)
    done = subprocess.run(
        argv,
        cwd=path.parent,
        env=tools.tool_variables(),
        capture_output=True,
        text=True,
        errors="replace",
    )
    if not done.returncode:
        return done.stdout
    complaint = shorten(" ".join(printable(done.stderr).split()), 600).removeprefix("error: ")
    if "needs to be updated" in complaint:
        raise BenchError(f"{path} is stale: pyproject.toml has changed since. Run `uv lock` there.")
    remedy = (
        "Set the entry's `python`" if "Python requirement" in complaint else "Try `uv lock` there"
    )
    raise BenchError(
        f"{path} may be stale or damaged, for uv says: {complaint.rstrip('.')}. {remedy}."
    )


def _location(path_or_url: str, folder: Path) -> str:
    return path_or_url if "://" in path_or_url else (folder / path_or_url).resolve().as_uri()


def _best_hash_kind(hashes: Mapping[str, str]) -> str | None:
    return next((kind for kind in _HASHES if kind in hashes), None)


def _cannot_check(lock: Path, package: "Package") -> BenchError:
    return BenchError(
        f"{lock} has no hash of {package.name} that an installer can check. "
        "Write it again with sha256 hashes."
    )


def _address(package: "Package", lock: Path) -> str | None:
    """Return where a package is that comes from no index, with its hash if it is a file."""
    folder = lock.parent
    if vcs := package.vcs:
        address = f"{vcs.type}+{_location(vcs.url or str(vcs.path), folder)}@{vcs.commit_id}"
        return f"{address}#subdirectory={vcs.subdirectory}" if vcs.subdirectory else address
    if directory := package.directory:
        return _location(os.path.join(directory.path, directory.subdirectory or ""), folder)
    if archive := package.archive:
        parts = []
        if kind := _best_hash_kind(archive.hashes):
            parts.append(f"{kind}={archive.hashes[kind]}")
        elif archive.hashes:
            raise _cannot_check(lock, package)
        if archive.subdirectory:
            parts.append(f"subdirectory={archive.subdirectory}")
        address = _location(archive.url or str(archive.path), folder)
        return f"{address}#{'&'.join(parts)}" if parts else address
    return None


def _options_for(package: "Package", folder: Path, named_indexes: Mapping[str, str]) -> list[str]:
    """Return the options that let an installer find a package's files."""
    locations = (_location(file.url or str(file.path), folder) for file in _files_of(package))
    places = {location.rpartition("/")[0] for location in locations}
    if local_places := sorted(place for place in places if place.startswith("file:")):
        return [f"--find-links {place}" for place in local_places]
    # The site's own indexes stand in for any that the project does not name itself.
    option = named_indexes.get(without_login(package.index or "").rstrip("/"))
    return [option] if option else []
