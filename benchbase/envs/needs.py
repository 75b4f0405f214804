"""What one benchmark folder needs installed, and which of its files say so."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from benchbase.core.errors import BenchError
from benchbase.core.files import digest
from benchbase.core.records import Struct, replace
from benchbase.envs import tools
from benchbase.envs.indexes import without_login
from benchbase.envs.lockfiles import UV_LOCK, pylock_path, read_lock, variant_written_for
from benchbase.envs.pins import LAUNCHER, Pin, PinnedFile, read_pinned
from benchbase.envs.projects import local_path
from benchbase.envs.pyproject import (
    FILE,
    SETUP_FILES,
    project_requirements,
    read_pyproject,
    setup_file_in,
    with_own_sources,
    workspace_root,
)
from benchbase.envs.requirements import (
    Requirements,
    add_requirement,
    parsed,
    read_constraints,
    read_requirements,
)
from benchbase.envs.version_locks import VersionLock, read_compiled, read_version_lock
from benchbase.suite.model import PipSettings


class Needs(Struct, frozen=True):
    name: str  # of a benchmark that uses the folder
    folder: Path
    source: Path  # of its requirements
    requirements: Requirements
    pinned_path: Path | None  # None for the `unpinned` variant
    pinned: PinnedFile | None
    from_voir: frozenset[str] = frozenset(["voir"])  # what its code takes, of all that voir brings
    lock: Path | None = None  # that its pins are from, in place of the pinned file
    versions: VersionLock | None = None  # another tool's lock, which limits its requirements

    @property
    def compiled_path(self) -> Path:
        """Where pip-compile and uv would write the versions of its requirements."""
        if self.is_from_a_project:
            return self.source.with_name("requirements.txt")
        return self.source.with_suffix(".txt")

    @property
    def named(self) -> list[str]:
        """The requirements by name, with those that another tool's lock lists."""
        return [*self.requirements.named, *(self.versions.named if self.versions else ())]

    @property
    def is_project(self) -> bool:
        return self.source.name == FILE

    @property
    def is_from_a_project(self) -> bool:
        """Say whether a project's settings, of any kind, take the place of a requirements file."""
        return self.source.name in (FILE, *SETUP_FILES)

    @property
    def has_its_own_lock(self) -> bool:
        """One that another tool keeps."""
        return self.lock is not None and variant_written_for(self.lock) is None

    @property
    def launcher(self) -> list[str]:
        """voir's line, unless it needs nothing of voir that it does not ask for itself."""
        named = {canonicalize_name(parsed(line).name) for line in self.requirements.named}
        return [LAUNCHER] if "voir" in self.from_voir or self.from_voir - named else []

    @property
    def inputs(self) -> str:
        return digest(sorted(set(self.requirements.portable)))

    @property
    def fingerprint(self) -> str:
        """Of the requirements and the pins, alike on any machine."""
        parts = [self.inputs, self.pinned.content.portable if self.pinned else None]
        if self.versions:
            addresses = map(without_login, self.versions.addresses.values())
            parts.append([*self.versions.versions, *addresses])
        return digest(parts)

    @property
    def is_stamped(self) -> bool:
        """Whether `bench pin` wrote the pinned file, from these requirements."""
        return self.pinned is not None and self.pinned.inputs == self.inputs

    def stale_lock(self, python: str) -> str | None:
        """What is wrong with its lock, and the remedy."""
        if self.versions:
            conflict = self.versions.conflict_with(self.requirements.named, python)
            return conflict and (
                f"{self.versions.path} is stale: {conflict} in {self.source.name}. "
                "Write it again with the tool that wrote it."
            )
        if self.lock and self.pinned and self.pinned.misfit:
            return f"{self.lock} does not fit here: {self.pinned.misfit}."
        if not (reason := self.lock and self.stale_because((), python)):
            return None
        tool = "the tool that wrote it" if self.has_its_own_lock else "`bench pin`"
        return f"{self.lock} is stale: {reason}. Write it again with {tool}."

    def stale_because(self, constraints: Iterable[str], python: str) -> str | None:
        """Why the pinned file no longer follows from its inputs, as far as can be told offline."""
        if self.pinned is None:
            return "it has no pinned file"
        if self.lock and self.lock.name == UV_LOCK:  # uv has checked it
            return None
        if self.pinned.python not in (None, python):
            return f"its pins were made for Python {self.pinned.python}, not {python}"
        if self.pinned.inputs not in (None, self.inputs):
            return f"its {self.source.name} has changed since it was pinned"
        markers = {"python_version": python, "extra": ""}
        for line in [*self.requirements.named, *self.requirements.constraints, *constraints]:
            wanted = parsed(line)
            if wanted.marker and not wanted.marker.evaluate(markers):
                continue
            pin = self.pinned.pins.get(canonicalize_name(wanted.name))
            if pin and not wanted.specifier.contains(pin.version, prereleases=True):
                return f"its pin {pin.name}=={pin.version} does not satisfy {wanted}"
            if not pin and self.pinned.inputs is None and line in self.requirements.named:
                return f"its pinned file lacks {wanted.name}"
        for pin in excluded_by_the_site(self, python):
            return f"the site's constraints exclude its pin {pin.name}=={pin.version}"
        return None


def read_needs(
    name: str, folder: Path, variant: str, file: str, pip: PipSettings, python: str | None
) -> Needs:
    source = folder / file
    pinned_path = source.with_name(".".join(filter(None, [source.stem, variant, "txt"])))
    if not source.exists() and pinned_path.name != "requirements.txt":
        plain = folder / "requirements.txt"
        source = plain if plain.exists() else source
    could_be_a_project = not source.exists() if pip.project is None else pip.project
    if is_project := bool(could_be_a_project and read_pyproject(folder)):
        source, requirements = folder / FILE, project_requirements(folder, pip.extras, pip.groups)
    elif pip.project and (setup_file := setup_file_in(folder)):
        if pip.groups:
            raise BenchError(f"{name} has pip.groups, which only a {FILE} can define.")
        # Its dependencies are known only to its build, which may well read the requirements file.
        requirements = read_requirements(source) if source.exists() else Requirements()
        source = source if source.exists() else setup_file
        if folder.resolve() not in map(local_path, requirements.direct) or pip.extras:
            extras = f"[{','.join(pip.extras)}]" if pip.extras else ""
            add_requirement(requirements, f".{extras}", folder, str(setup_file))
    elif pip.project or pip.extras or pip.groups:
        raise BenchError(
            f"{name} has pip settings for a project, but {folder} is not installed as one. "
            f"It needs a {FILE} or a setup.py, and pip.project: true if it has a requirements file "
            "too."
        )
    else:
        requirements = read_requirements(source) if source.exists() else Requirements()
    needs = Needs(name, folder, source, requirements, None, None)
    if variant != "unpinned":
        needs = replace(needs, pinned_path=pinned_path, pinned=read_pinned(pinned_path))
    if not needs.pinned_path or pip.project is False or not (lock := _lock_of(needs, variant)):
        _refuse_unlocked_sources(needs)
        if needs.pinned_path and (versions := _version_lock_of(needs, pip, python)):
            return replace(needs, requirements=versions.applied_to(requirements), versions=versions)
        return needs
    pinned = read_lock(lock, folder, pip.extras, pip.groups, python)
    if is_project:  # its lock says where each of the others is, and at which commit
        own = [line for line in requirements.direct if local_path(line) == folder.resolve()]
        requirements = replace(requirements, direct=[*own, *pinned.content.direct])
    placed = {line.partition(" @ ")[0] for line in pinned.content.direct}
    named = [n for n in requirements.named if canonicalize_name(parsed(n).name) not in placed]
    return replace(needs, requirements=replace(requirements, named=named), pinned=pinned, lock=lock)


def _version_lock_of(needs: Needs, pip: PipSettings, python: str | None) -> VersionLock | None:
    if needs.pinned and needs.pinned.inputs is None:
        return None  # another tool compiled a file for this very variant, as milabench does
    if needs.compiled_path not in (needs.source, needs.pinned_path) and (
        compiled := read_compiled(needs.compiled_path)
    ):
        return compiled
    if pip.project is False:
        return None
    return read_version_lock(needs.folder, needs.requirements, pip, python)


def _refuse_unlocked_sources(needs: Needs) -> None:
    """Or a stranger's package of the same name would come from the index."""
    named = {canonicalize_name(parsed(line).name) for line in needs.requirements.named}
    if needs.is_project and (own := sorted(named & with_own_sources(needs.folder))):
        raise BenchError(
            f"{needs.source} takes {', '.join(own)} from [tool.uv.sources], which benchbase follows "
            "only through a lock. Run `uv lock`, commit its file, and use a variant that is pinned."
        )


def _lock_of(needs: Needs, variant: str) -> Path | None:
    """A project's own lock comes before a pinned file, and any other after it."""
    pylock = pylock_path(needs.folder, variant)
    if needs.is_project and (uv_lock := workspace_root(needs.folder) / UV_LOCK).is_file():
        return uv_lock
    comes_first = needs.is_project and variant_written_for(pylock) is None
    return pylock if pylock.is_file() and (comes_first or not needs.pinned) else None


def excluded_by_the_site(needs: Needs, python: str | None = None) -> list[Pin]:
    """Return the pins of its pinned file that the site's pip constraints do not allow."""
    if needs.lock or needs.pinned is None:
        return []
    markers = {"extra": "", **({"python_version": python} if python else {})}
    excluded = []
    # One that is given by an address is left to the installer.
    for file in filter(os.path.isfile, tools.site_constraints()):
        for limit in map(parsed, read_constraints(Path(file)).constraints):
            pin = needs.pinned.pins.get(canonicalize_name(limit.name))
            if pin is None or (limit.marker and not limit.marker.evaluate(markers)):
                continue
            # A pin has no local version, so it allows the build that such a limit chooses.
            allowed = SpecifierSet(re.sub(r"\+[^,]+", "", str(limit.specifier)))
            if not allowed.contains(pin.version.partition("+")[0], prereleases=True):
                excluded.append(pin)
    return excluded
