"""Which benchmarks share a virtual environment, and what it must hold."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from benchbase.core.errors import PhaseError
from benchbase.core.files import digest
from benchbase.core.records import Struct, replace
from benchbase.envs import extensions
from benchbase.envs.extensions import Value
from benchbase.envs.indexes import Index, variant_index, without_login
from benchbase.envs.needs import Needs, read_needs
from benchbase.envs.own_package import needs_its_setup_file
from benchbase.envs.projects import digest_of_other_inputs, local_path, sources_digest
from benchbase.envs.requirements import Requirements, read_constraints
from benchbase.envs.tools import full_version
from benchbase.suite.model import Benchmark, PipSettings, Suite

HOST_PYTHON = "{}.{}".format(*sys.version_info)


class EntryVariables(Struct, frozen=True):
    """The variables of one entry. It may set one to None, which unsets it."""

    definition: Path | None
    inherited: Mapping[str, str]
    set_by_entry: Mapping[str, str | None]

    @property
    def merged(self) -> dict[str, str]:
        variables = {**self.inherited, **self.set_by_entry}
        return {name: value for name, value in variables.items() if value is not None}


class Environment(Struct, frozen=True, dict=True):
    path: Path
    name: str
    variant: str
    python: str | None
    installer: str
    own_index: Index | None
    members: tuple[Needs, ...]
    constraints: Requirements  # and whatever else the suite adds to the benchmarks' own files
    image: str | None
    bundle: Path | None = None  # a folder of wheels, which takes the place of every index
    bundled: tuple[str, ...] = ()  # all that it is to hold, if the bundle was made for just this
    shared: Path | None = None  # an environment that holds all but its local projects
    is_listed: bool = False  # its pins are all that it is to hold
    entries: tuple[EntryVariables, ...] = ()

    @cached_property
    def compiled_projects(self) -> list[Path]:
        """Return the local projects that a compiler builds. A bundle's are built already."""
        return [] if self.bundled else list(filter(extensions.is_compiled, self.projects))

    @cached_property
    def build_variables(self) -> dict[str, str]:
        """Return the variables with which its compiled projects are built."""
        builder = self._builder
        return self._read_by_builds(builder.merged) if builder else {}

    def for_the_installer(self, variables: Mapping[str, str]) -> dict[str, str]:
        """Return an installer's variables, with its build variables in place of the shell's."""
        of_the_shell = self._read_by_builds(variables) if self._builder else {}
        kept = {name: value for name, value in variables.items() if name not in of_the_shell}
        return kept | self.build_variables

    def as_installed(self, line: str) -> str:
        """Return a direct requirement, without its -e if the entry chooses how it is compiled.

        An editable project is built in its own folder, where two builds would replace each other.
        """
        is_chosen = self._builder and self._read_by_builds(self._builder.set_by_entry)
        if is_chosen and local_path(line) in self.compiled_projects:
            return line.removeprefix("-e ").removeprefix("--editable ")
        return line

    @cached_property
    def _builder(self) -> EntryVariables | None:
        """Return the variables of the first entry that requires a compiled project."""
        return next((entry for entry in self.entries if self._compiles(entry.definition)), None)

    def _compiles(self, definition: Path | None) -> bool:
        members = [member for member in self.members if member.folder == definition]
        paths = {local_path(line) for member in members for line in member.requirements.direct}
        return not paths.isdisjoint(self.compiled_projects)

    def _read_by_builds(self, variables: Mapping[str, Value]) -> dict[str, Value]:
        return extensions.read_by_builds(self.compiled_projects, variables)

    def refuse_another_build(self, name: str, entry: EntryVariables) -> None:
        """Fail if an entry asks for another build of its projects than the one that is installed."""
        if not self._compiles(entry.definition):
            return
        wanted, built = self._read_by_builds(entry.merged), self.build_variables
        if differing := sorted(
            key for key in {*wanted, *built} if wanted.get(key) != built.get(key)
        ):
            raise PhaseError(
                f"{name} has another {' and '.join(differing)} than the project in its environment "
                f"{self.name} is built with. Give it an entry with its own install_group."
            )

    @cached_property
    def local_digests(self) -> dict[str, str | int]:
        """Of each direct requirement's sources, as they were when the command began."""
        return {line: sources_digest(line) for line in sorted(set(self.direct))}

    @cached_property
    def other_project_files(self) -> str:
        """A digest of what else may end up in its local projects. A bundle's are built already."""
        folders = [] if self.bundled else sorted(filter(Path.is_dir, set(self.projects)))
        return digest(sorted(map(digest_of_other_inputs, folders)))

    @property
    def without_projects(self) -> "Environment":
        """The one that it shares."""
        assert self.shared
        members = tuple(replace(one, requirements=Requirements()) for one in self.members)
        return replace(self, path=self.shared, shared=None, members=members, is_listed=True)

    @property
    def minor_version(self) -> str:
        """Of the Python that it is to have, unless an image brings its own."""
        return ".".join(full_version(self.python).split(".")[:2])

    @property
    def uv_flags(self) -> list[str]:
        """A project's lock has followed its sources. uv would install them again, from a build's copy."""
        is_settled = self.shared or any(member.is_project for member in self.members)
        return ["--no-sources"] if is_settled else []

    @property
    def pinned_versions(self) -> dict[str, str]:
        files = (member.pinned for member in self.members if member.pinned)
        return {name: pin.version for file in files for name, pin in file.pins.items()}

    @property
    def projects(self) -> list[Path]:
        return [path for path in map(local_path, self.direct) if path]

    @cached_property
    def inputs(self) -> dict[str, str | None]:
        """A digest of each thing that the environment is built from, by a name users know."""
        wanted = [*(member.requirements for member in self.members), self.constraints]
        lines = {(*r.portable, *(() if self.bundle else r.options)) for r in wanted}
        return {
            "requirements": digest([sorted(lines), list(self.local_digests.values())]),
            "pins": digest(self._pins()),
            "constraints": digest(
                [
                    sorted({line for r in wanted for line in r.constraints}),
                    os.environ.get("PIP_CONSTRAINT"),
                ]
            ),
            "use of voir": None if self.launcher else "none",
            "build variables": digest(self.build_variables) if self.compiled_projects else None,
            "variant": self.variant,
            "Python version": self.python or sys.version.split()[0],
            "installer": self.installer,
            "container image": digest(
                [
                    self.image,
                    self.image and os.path.exists(self.image) and os.path.getmtime(self.image),
                ]
            ),
            "index": digest(without_login(self.own_index.address) if self.own_index else ""),
        }

    @cached_property
    def needs(self) -> dict[Path | None, Needs]:
        """By benchmark folder."""
        return {member.folder: member for member in self.members}

    @property
    def launcher(self) -> list[str]:
        return next((member.launcher for member in self.members if member.launcher), [])

    @property
    def options(self) -> list[str]:
        """Such as --find-links, from every file that it is built from."""
        if self.bundle:
            return ["--no-index", f"--find-links {self.bundle.as_uri()}"]
        files = [member.requirements for member in self.members]
        files += [member.pinned.content for member in self.members if member.pinned]
        return list(dict.fromkeys(line for f in (*files, self.constraints) for line in f.options))

    @property
    def constraint_lines(self) -> list[str]:
        sources = [self.constraints, *(member.requirements for member in self.members)]
        return [line for source in sources for line in source.constraints]

    @property
    def index(self) -> Index | None:
        """Its variant's index, unless it is to be installed without any."""
        return None if "--no-index" in self.options else self.own_index

    @property
    def direct(self) -> list[str]:
        """The requirements that are given by a path or an address."""
        wanted = [*(member.requirements for member in self.members), self.constraints]
        return [line for requirements in wanted for line in requirements.direct]

    def _pins(self) -> list[str]:
        files = [member.pinned.content for member in self.members if member.pinned]
        return sorted({line for file in files for line in file.named + file.direct})


def describe_environment(
    suite: Suite,
    members: Sequence[Benchmark],
    path: Path,
    files: Mapping[Path, Sequence[str]],
    projects: Sequence[Path],
    from_voir: Mapping[Path, frozenset[str]],
) -> Environment:
    """`files` has the folders whose requirements go by other names; `projects` are installed too."""
    first = members[0]
    variant = _agreed(suite, members, "install_variant", lambda b: b.install_variant) or ""
    index = _agreed(suite, members, "indexes", lambda b: b.indexes.get(variant))
    installer = _agreed(
        suite,
        members,
        "installer",
        lambda b: b.installer if "installer" in b.model_fields_set else None,
    )
    folders = {member.definition: member.name for member in reversed(members) if member.definition}
    constraints = _variant_constraints(suite, first, variant)
    constraints.constraints += [line for member in members for line in member.pip.constraints]
    # The file's own options are for milabench's pin; pinned files repeat those that they need.
    constraints.options = [line for member in members for line in member.pip.args]
    constraints.direct = [project.as_uri() for project in projects]
    python = _agreed(suite, members, "python", lambda b: b.python)
    needs = (
        read_needs(name, folder, variant, file, _pip_of(folder, members), python)
        for folder, name in reversed(folders.items())
        for file in files.get(folder) or ["requirements.in"]
    )
    shared = (first.model_extra or {}).get("@shared")
    return Environment(
        path=path,
        name=first.install_group,
        variant=variant,
        python=python,
        installer=installer or "uv",
        own_index=variant_index(
            variant, index, all(variant in member.optional_indexes for member in members)
        ),
        members=tuple(replace(one, from_voir=from_voir[one.folder]) for one in needs),
        image=_agreed(
            suite, members, "container", lambda b: b.container.image if b.container else "none"
        )
        if any(b.container for b in members)
        else None,
        constraints=constraints,
        shared=Path(shared) if shared else None,
        is_listed="@listed" in (first.model_extra or {}),
    )


def _pip_of(folder: Path, members: Sequence[Benchmark]) -> PipSettings:
    """What all the entries of one folder ask of its project."""
    own = [member.pip for member in members if member.definition == folder]
    is_project = next((pip.project for pip in own if pip.project is not None), None)
    entries = (member for member in members if member.definition == folder)
    if is_project is None and any(map(needs_its_setup_file, entries)):
        is_project = True
    return PipSettings(
        project=is_project,
        extras=tuple(sorted({extra for pip in own for extra in pip.extras})),
        groups=tuple(sorted({group for pip in own for group in pip.groups})),
    )


def _agreed(
    suite: Suite, members: Sequence[Benchmark], key: str, value: Callable[[Benchmark], str | None]
) -> str | None:
    by_value = {value(member): member.name for member in members if value(member) is not None}
    if len(by_value) > 1:
        (one, first), (other, second) = list(by_value.items())[:2]
        raise suite.place(second, key).error(
            f"{first} and {second} share an environment but differ in {key}: {one} and {other}. "
            "Make them agree, or give one its own install_group."
        )
    return next(iter(by_value), None)


def _variant_constraints(suite: Suite, benchmark: Benchmark, variant: str) -> Requirements:
    """constraints/VARIANT.txt, beside the suite's file or beside the folder that holds it."""
    for folder in (suite.path.parent, suite.place(benchmark.name, "definition").folder):
        for root in (folder, folder.parent):
            if (path := root / "constraints" / f"{variant}.txt").is_file():
                found = read_constraints(path)
                extra = path.parent / "extra" / f"{benchmark.install_group}.{variant}.txt"
                found.constraints += read_constraints(extra).constraints if extra.is_file() else []
                return found
    return Requirements()


def unvaried_builds(first: Environment | None, second: Environment | None) -> list[str]:
    """Name the build variables that differ between two sides which have to share one environment."""
    before, after = (side.build_variables if side else {} for side in (first, second))
    names = sorted(name for name in {*before, *after} if before.get(name) != after.get(name))
    return [f"{name} differs, but the current environment holds only one build" for name in names]
