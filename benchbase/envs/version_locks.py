"""The locks of pip-tools, Poetry, PDM, Pipenv and Rye, which hold requirements to their versions.

Unlike a uv.lock, such a lock does not take the place of the requirements. It limits them, so it
also binds `bench pin` and the pinned files.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from packaging.markers import Marker
from packaging.utils import canonicalize_name

from benchbase.core import limits
from benchbase.core.errors import BenchError
from benchbase.core.files import read_text
from benchbase.core.records import Struct, replace
from benchbase.envs import tools
from benchbase.envs.pins import read_pinned
from benchbase.envs.projects import local_path
from benchbase.envs.pyproject import extras_suffix, parse_toml
from benchbase.envs.requirements import Requirements, name_of, parsed
from benchbase.suite.model import PipSettings

POETRY, PDM, PIPENV, RYE = "poetry.lock", "pdm.lock", "Pipfile.lock", "requirements.lock"
NAMES = (POETRY, PDM, PIPENV, RYE)  # in our order of choice


class VersionLock(Struct, frozen=True):
    """The versions and the addresses that another tool's lock gives to packages."""

    path: Path
    versions: list[str] = []  # constraints, such as a==1.0
    addresses: dict[str, str] = {}  # of the packages that come from no index, by name
    options: list[str] = []
    listed: list[str] = []  # requirements that it adds, with any hashes

    def applied_to(self, requirements: Requirements) -> Requirements:
        """Return the requirements with the lock's limits, and its commits in place of branches."""
        named = [line for line in requirements.named if _name_or_egg(line) not in self.addresses]
        direct = [line for line in requirements.direct if _name_or_egg(line) not in self.addresses]
        asked_for = [*requirements.named, *requirements.direct, *self.listed]
        placed = set()
        for line in asked_for:
            if (name := _name_or_egg(line)) in self.addresses and name not in placed:
                placed.add(name)
                direct.append(_at_address(line, self.addresses[name]))
        others = [
            f"{name} @ {address}" for name, address in self.addresses.items() if name not in placed
        ]
        return replace(
            requirements,
            named=named,
            direct=direct,
            constraints=[*requirements.constraints, *self.versions, *others],
            options=[*requirements.options, *self.options],
        )

    def addresses_among(self, requirements: Requirements) -> list[str]:
        """Return the lines by which `applied_to` gave packages their addresses."""
        lines = [*requirements.direct, *requirements.constraints]
        return [line for line in lines if _name_or_egg(line) in self.addresses]

    @property
    def named(self) -> list[str]:
        """Return the requirements that it adds and that come from an index."""
        return [line for line in self.listed if _name_or_egg(line) not in self.addresses]

    def conflict_with(self, requirements: Sequence[str], python: str) -> str | None:
        """Return which of the requirements it no longer satisfies, if any."""
        markers = {"python_version": python, "extra": ""}
        locked = {}
        for pin in map(parsed, self.versions):
            if not pin.marker or pin.marker.evaluate(markers):
                locked[canonicalize_name(pin.name)] = next(iter(pin.specifier)).version
        for wanted in map(parsed, requirements):
            version = locked.get(canonicalize_name(wanted.name))
            applies = not wanted.marker or wanted.marker.evaluate(markers)
            if version and applies and not wanted.specifier.contains(version, prereleases=True):
                return f"its {wanted.name} {version} does not satisfy {wanted}"
        return None


def _name_or_egg(line: str) -> str:
    """Return the package of a requirement, or nothing if it is a bare address."""
    try:
        return name_of(line)
    except ValueError:
        return canonicalize_name(line.partition("#egg=")[2].partition("&")[0])


def _at_address(line: str, address: str) -> str:
    """Return a requirement with another address, but with its extras and its marker."""
    try:
        requirement = parsed(line)
    except ValueError:
        return f"{_name_or_egg(line)} @ {address}"
    extras = extras_suffix(sorted(requirement.extras))
    marker = f" ; {requirement.marker}" if requirement.marker else ""
    return f"{requirement.name}{extras} @ {address}{marker}"


def read_compiled(path: Path) -> VersionLock | None:
    """Return None unless there is such a file, and it gives every package an exact version."""
    pinned = read_pinned(path) if path.is_file() else None
    if pinned is None:
        return None
    content = pinned.content
    versions = []
    for requirement in map(parsed, content.named):
        exact = [
            specifier
            for specifier in requirement.specifier
            if specifier.operator in ("==", "===") and "*" not in specifier.version
        ]
        if not exact:
            return None
        marker = f" ; {requirement.marker}" if requirement.marker else ""
        versions.append(f"{requirement.name}{exact[0]}{marker}")
    # Its paths are those of the machine that compiled it, so the requirements' own are kept.
    remote = [line for line in content.direct if not local_path(line) and _name_or_egg(line)]
    addresses = {_name_or_egg(line): _address_in(line) for line in remote}
    if not versions and not addresses:
        return None
    listed = [*content.named, *remote]
    return VersionLock(path, versions, addresses, options=content.options, listed=listed)


def _address_in(line: str) -> str:
    try:
        return parsed(line).url or ""
    except ValueError:
        return line.removeprefix("-e ").removeprefix("--editable ").partition(" --")[0]


class _LockedPackage(NamedTuple):
    """One package of a lock. A local folder has neither a version nor an address."""

    name: str
    version: str | None = None
    address: str | None = None
    index_url: str | None = None
    markers: Sequence[str] = ()  # any of which makes it apply


def read_version_lock(
    folder: Path, requirements: Requirements, pip: PipSettings, python: str | None
) -> VersionLock | None:
    """Read the first that the folder has of Poetry's, PDM's, Pipenv's and Rye's lock."""
    path = next((folder / name for name in NAMES if (folder / name).is_file()), None)
    if path is None:
        return None
    if path.name == RYE:
        return read_compiled(path)
    text = read_text(path, limits.LOCK_FILE_BYTES)
    try:
        if path.name == PIPENV:
            packages = list(_of_pipenv(json.loads(text)))
            # Nothing else that benchbase reads lists what a Pipfile asks for.
            listed = [
                " ; ".join([package.name, *package.markers])
                for package in packages
                if package.version or package.address
            ]
        else:
            read_entry = _of_poetry if path.name == POETRY else _of_pdm
            entries = _in_wanted_groups(_entries_in(parse_toml(text, path)), requirements, pip)
            packages = list(map(read_entry, entries))
            listed = []
        lock = _lock_of(path, packages, pip.extras, python)
        for line in (*lock.versions, *listed):
            parsed(line)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else str(error).splitlines()[0]
        raise BenchError(f"{path} is not a valid lock file: {problem}. Write it again.") from None
    return replace(lock, listed=listed)


def _entries_in(content: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Return the packages of a poetry.lock or a pdm.lock. Raise `KeyError` if it is no lock."""
    if "metadata" in content:  # PDM writes no list for a project without dependencies
        return list(content.get("package", []))
    return list(content["package"])


def _in_wanted_groups(
    entries: Sequence[Mapping[str, Any]], requirements: Requirements, pip: PipSettings
) -> list[Mapping[str, Any]]:
    """Leave out the groups that are not installed, whose versions could only get in voir's way."""

    def groups_of(entry: Mapping[str, Any]) -> set[str]:
        return set(map(canonicalize_name, entry.get("groups", [entry.get("category", "main")])))

    usual = {"main", "default", *map(canonicalize_name, (*pip.extras, *pip.groups))}
    asked_for = set(map(_name_or_egg, (*requirements.named, *requirements.direct)))
    wanted = set(usual)
    for entry in entries:
        if canonicalize_name(entry["name"]) in asked_for and usual.isdisjoint(groups_of(entry)):
            wanted |= groups_of(entry)
    return [entry for entry in entries if wanted & groups_of(entry)]


def _git_address(url: str, commit: str, subdirectory: str | None) -> str:
    url = url.removeprefix("git+")
    if "://" not in url:  # git's short form for ssh, which no installer takes
        url = f"ssh://{url.replace(':', '/', 1)}"
    return f"git+{url}@{commit}" + (f"#subdirectory={subdirectory}" if subdirectory else "")


def _of_poetry(entry: Mapping[str, Any]) -> _LockedPackage:
    stated = entry.get("markers", {})  # one text, or one for each group
    markers = list(stated.values()) if isinstance(stated, dict) else [stated]
    package = _LockedPackage(entry["name"], markers=markers)
    source = entry.get("source", {})
    kind = source.get("type")
    if kind == "git":
        commit = source["resolved_reference"]
        address = _git_address(source["url"], commit, source.get("subdirectory"))
        return package._replace(address=address)
    if kind == "url":
        return package._replace(address=source["url"])
    if kind in ("directory", "file"):
        return package
    if kind not in (None, "legacy"):
        raise ValueError(f"{package.name} has a source of the unknown type '{kind}'")
    return package._replace(version=entry["version"], index_url=source.get("url"))


def _of_pdm(entry: Mapping[str, Any]) -> _LockedPackage:
    package = _LockedPackage(entry["name"], markers=[entry["marker"]] if "marker" in entry else [])
    if "git" in entry:
        if "revision" not in entry:  # PDM locks no commit of an editable package
            return package
        address = _git_address(entry["git"], entry["revision"], entry.get("subdirectory"))
        return package._replace(address=address)
    if "path" in entry or entry.get("url", "").startswith("file:"):
        return package
    if "url" in entry:
        return package._replace(address=entry["url"])
    return package._replace(version=entry["version"])


def _of_pipenv(content: Mapping[str, Any]) -> Iterator[_LockedPackage]:
    sources = content.get("_meta", {}).get("sources", [])
    indexes = {source["name"]: source["url"] for source in sources}
    for name, entry in content["default"].items():
        package = _LockedPackage(name, markers=[entry["markers"]] if "markers" in entry else [])
        if "git" in entry:
            address = _git_address(entry["git"], entry["ref"], entry.get("subdirectory"))
            yield package._replace(address=address)
        elif "://" in entry.get("file", ""):
            yield package._replace(address=entry["file"])
        elif "path" not in entry and "file" not in entry:
            index = None if entry.get("index", "pypi") == "pypi" else indexes[entry["index"]]
            yield package._replace(version=entry["version"].lstrip("="), index_url=index)


def _lock_of(
    path: Path, packages: Sequence[_LockedPackage], extras: Sequence[str], python: str | None
) -> VersionLock:
    by_name: dict[str, list[_LockedPackage]] = defaultdict(list)
    for package in packages:
        by_name[canonicalize_name(package.name)].append(package)
    lock = VersionLock(path)
    for name, choices in by_name.items():
        chosen = _for_this_machine(path, choices, extras, python)
        if chosen is None:
            continue
        if chosen.address:
            lock.addresses[name] = chosen.address
        elif chosen.version:
            lock.versions.append(f"{name}=={chosen.version}")
        option = f"--extra-index-url {chosen.index_url}"
        if chosen.index_url and option not in lock.options:
            lock.options.append(option)
    return lock


def _for_this_machine(
    lock: Path, choices: Sequence[_LockedPackage], extras: Sequence[str], python: str | None
) -> _LockedPackage | None:
    """Choose among a lock's entries for one package, by their markers if their releases differ."""
    name = canonicalize_name(choices[0].name)
    if len(_releases(choices)) > 1:
        choices = [choice for choice in choices if _applies(choice, extras, python)]
    if len(releases := _releases(choices)) > 1:
        raise BenchError(
            f"{lock} has {name} as {' and '.join(sorted(releases))}, and does not say which is "
            "for this machine. Lock again with a current release of its tool, or export it "
            "to a requirements.txt or a pylock.toml."
        )
    return choices[0] if choices else None


def _releases(choices: Sequence[_LockedPackage]) -> set[str]:
    return {choice.address or choice.version or "a folder" for choice in choices}


def _applies(package: _LockedPackage, extras: Sequence[str], python: str | None) -> bool:
    facts = tools.python_markers(python)
    return not package.markers or any(
        Marker(marker).evaluate({**facts, "extra": extra})
        for marker in package.markers
        for extra in extras or [""]
    )
