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
    return f"# Written by `bench pin` for the variant {variant}.\n"


def variant_written_for(pylock: Path) -> str | None:
    """None unless `bench pin` wrote it."""
    found = _OWN_HEADER.search(read_head(pylock, 200)) if pylock.is_file() else None
    return found and found[1]


def pylock_path(folder: Path, variant: str) -> Path:
    own = folder / f"pylock.{variant}.toml"
    is_anothers = variant_written_for(folder / PYLOCK) not in (None, variant)
    return own if own.exists() or is_anothers else folder / PYLOCK


@once_a_command
def read_lock(
    path: Path, project: Path, extras: tuple[str, ...], groups: tuple[str, ...], python: str | None
) -> PinnedFile:
    from packaging.pylock import Pylock, PylockValidationError

    is_uvs = path.name == UV_LOCK
    text = (
        _exported(path, project, extras, groups, python)
        if is_uvs
        else read_text(path, limits.LOCK_FILE_BYTES)
    )
    try:
        lock = Pylock.from_dict(parse_toml(text, path))
    except PylockValidationError as error:
        raise BenchError(f"{path} is not a valid lock file: {error}. Write it again.") from None
    version = tools.full_version(python)
    facts = {"python_version": ".".join(version.split(".")[:2]), "python_full_version": version}
    chosen = {"extras": {*extras}, "dependency_groups": {*groups, *(lock.default_groups or ())}}
    named_indexes = options_for_named_indexes([path.parent, project])
    pins, content = {}, Requirements()
    misfit = _misfit(lock, facts, is_ours=variant_written_for(path) is not None)
    for package in lock.packages:
        marker = package.marker
        applies = not marker or marker.evaluate({**facts, **chosen}, context="lock_file")
        if address := _address(package, path):
            is_itself = address == project.resolve().as_uri()
            content.direct += [f"{package.name} @ {address}"] if applies and not is_itself else []
            continue
        files: list[PackageWheel | PackageSdist] = [
            *(package.wheels or ()),
            *filter(None, [package.sdist]),
        ]
        line = f"{package.name}=={package.version}"
        if applies:
            pins[str(package.name)] = Pin(package.name, str(package.version), line)
            content.portable.append(line)
        # The installer has the last word on a marker, since only it knows a container's Python.
        is_open = marker and not _OF_A_LOCK.search(str(marker))
        if applies or is_open:
            hashes = sorted(
                {f" --hash={kind}:{value}" for f in files for kind, value in _best_hash(f.hashes)}
            )
            if not hashes and any(file.hashes for file in files):
                raise _cannot_check(path, package)
            exact = line.replace("==", "===")  # == would also take 2.1+cpu for 2.1
            content.named.append(f"{exact}{f' ; {marker}' if is_open else ''}{''.join(hashes)}")
            # The site's own indexes stand in for any that the project does not name itself.
            option = named_indexes.get(without_login(package.index or "").rstrip("/"))
            content.options += _where(option, [f.url or str(f.path) for f in files], path.parent)
    content.options = list(dict.fromkeys(content.options))
    return PinnedFile(pins, None, None, content, misfit)


def _misfit(lock: "Pylock", facts: Mapping[str, str], is_ours: bool) -> str | None:
    """Return why a lock is not for this Python or this machine, with the remedy."""
    version = facts["python_full_version"]
    # The patch release may be unknown. `bench pin` writes its own, but pins for the minor version.
    is_any_patch = is_ours or version.count(".") < 2
    versions = [f"{facts['python_version']}.{patch}" for patch in range(99)]
    if lock.requires_python and not any(
        lock.requires_python.filter(versions if is_any_patch else [version], prereleases=True)
    ):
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
    said = shorten(" ".join(printable(done.stderr).split()), 600).removeprefix("error: ")
    if "needs to be updated" in said:
        raise BenchError(f"{path} is stale: pyproject.toml has changed since. Run `uv lock` there.")
    remedy = "Set the entry's `python`" if "Python requirement" in said else "Try `uv lock` there"
    raise BenchError(f"{path} may be stale or damaged, for uv says: {said.rstrip('.')}. {remedy}.")


def _location(path_or_url: str, folder: Path) -> str:
    return path_or_url if "://" in path_or_url else (folder / path_or_url).resolve().as_uri()


def _best_hash(hashes: Mapping[str, str]) -> list[tuple[str, str]]:
    """Return the kind and value of at most one hash of a file."""
    return [(kind, hashes[kind]) for kind in _HASHES if kind in hashes][:1]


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
        parts = [f"{kind}={value}" for kind, value in _best_hash(archive.hashes)]
        if archive.hashes and not parts:
            raise _cannot_check(lock, package)
        parts += [f"subdirectory={archive.subdirectory}"] if archive.subdirectory else []
        address = _location(archive.url or str(archive.path), folder)
        return f"{address}#{'&'.join(parts)}" if parts else address
    return None


def _where(index_option: str | None, files: Sequence[str], folder: Path) -> list[str]:
    """The options that let an installer find a package's files."""
    places = {_location(file, folder).rpartition("/")[0] for file in files}
    if local := sorted(place for place in places if place.startswith("file:")):
        return [f"--find-links {place}" for place in local]
    return [index_option] if index_option else []
