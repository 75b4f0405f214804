"""Which benchmarks share a virtual environment, and what it must hold."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path

from benchbase.core.errors import PhaseError
from benchbase.core.files import digest
from benchbase.core.records import Struct, replace
from benchbase.envs import extensions
from benchbase.envs.extensions import Value
from benchbase.envs.indexes import Index, variant_index, without_login
from benchbase.envs.needs import Needs, read_needs
from benchbase.envs.own_package import needs_its_setup_file
from benchbase.envs.pins import PinnedFile
from benchbase.envs.projects import digest_of_other_inputs, local_path, sources_digest
from benchbase.envs.requirements import Requirements, read_constraints
from benchbase.envs.tools import full_version, minor_of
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
    """A virtual environment as the suite asks for it, whether or not it is installed."""

    path: Path
    name: str
    variant: str
    python: str | None
    installer: str
    entry_index: Index | None  # which its entries name for the variant
    members: tuple[Needs, ...]
    constraints: Requirements  # and whatever else the suite adds to the benchmarks' own files
    image: str | None
    bundle: Path | None = None  # a folder of wheels, which takes the place of every index
    bundled: tuple[str, ...] = ()  # all that it is to hold, if the bundle was made for just this
    shared: Path | None = None  # an environment that holds all but its local projects
    is_listed: bool = False  # its pins are all that it is to hold
    entries: tuple[EntryVariables, ...] = ()  # only if it has local projects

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
        if differing := _differing(self._read_by_builds(entry.merged), self.build_variables):
            raise PhaseError(
                f"{name} has another {' and '.join(differing)} than the project in its environment "
                f"{self.name} is built with. Give it an entry with its own install_group."
            )

    @cached_property
    def local_digests(self) -> dict[str, str | int]:
        """Return a digest of each direct requirement's sources, as of the command's start."""
        return {line: sources_digest(line) for line in sorted(set(self.direct))}

    @cached_property
    def other_project_files(self) -> str:
        """Return a digest of what else may end up in its local projects, unless they are bundled."""
        folders = [] if self.bundled else sorted(filter(Path.is_dir, set(self.projects)))
        return digest(sorted(map(digest_of_other_inputs, folders)))

    @property
    def without_projects(self) -> "Environment":
        """Return the shared environment, which holds all but its local projects."""
        assert self.shared
        members = tuple(replace(member, requirements=Requirements()) for member in self.members)
        return replace(self, path=self.shared, shared=None, members=members, is_listed=True)

    @property
    def minor_version(self) -> str:
        """Return the version of Python that it is to have, unless an image brings its own."""
        return minor_of(full_version(self.python))

    @property
    def uv_flags(self) -> list[str]:
        """Return the flags that keep uv from following [tool.uv.sources] a second time.

        A project's lock has followed them, and uv would install them again from a build's copy.
        """
        is_settled = self.shared or any(member.is_project for member in self.members)
        return ["--no-sources"] if is_settled else []

    @property
    def pinned_versions(self) -> dict[str, str]:
        return {name: pin.version for file in self._pinned_files for name, pin in file.pins.items()}

    @property
    def _pinned_files(self) -> list[PinnedFile]:
        return [member.pinned for member in self.members if member.pinned]

    @property
    def _all_requirements(self) -> list[Requirements]:
        return [*(member.requirements for member in self.members), self.constraints]

    @property
    def projects(self) -> list[Path]:
        """Return the local folders and files that it installs."""
        return [path for path in map(local_path, self.direct) if path]

    @cached_property
    def inputs(self) -> dict[str, str | None]:
        """Return a digest of each thing that it is built from, by a name that users know."""
        lines_by_file = set()
        for requirements in self._all_requirements:
            options = [] if self.bundle else requirements.options
            lines_by_file.add((*requirements.portable, *options))
        constraints = sorted(set(self.constraint_lines))
        image_time = self.image and os.path.exists(self.image) and os.path.getmtime(self.image)
        return {
            "requirements": digest([sorted(lines_by_file), list(self.local_digests.values())]),
            "pins": digest(self._pinned_lines()),
            "constraints": digest([constraints, os.environ.get("PIP_CONSTRAINT")]),
            "use of voir": None if self.launcher else "none",
            "build variables": digest(self.build_variables) if self.compiled_projects else None,
            "variant": self.variant,
            "Python version": self.python or sys.version.split()[0],
            "installer": self.installer,
            "container image": digest([self.image, image_time]),
            "index": digest(without_login(self.entry_index.address) if self.entry_index else ""),
        }

    @cached_property
    def needs(self) -> dict[Path | None, Needs]:
        """Return its members by their benchmark folders."""
        return {member.folder: member for member in self.members}

    @property
    def launcher(self) -> list[str]:
        """Return voir's line, if any member needs it."""
        return next((member.launcher for member in self.members if member.launcher), [])

    @property
    def options(self) -> list[str]:
        """Return the options, such as --find-links, of every file that it is built from."""
        if self.bundle:
            return ["--no-index", f"--find-links {self.bundle.as_uri()}"]
        files = [member.requirements for member in self.members]
        files += [pinned.content for pinned in self._pinned_files]
        files.append(self.constraints)
        return list(dict.fromkeys(line for file in files for line in file.options))

    @property
    def constraint_lines(self) -> list[str]:
        sources = [self.constraints, *(member.requirements for member in self.members)]
        return [line for source in sources for line in source.constraints]

    @property
    def index(self) -> Index | None:
        """Return its variant's index, unless it is to be installed without any."""
        return None if "--no-index" in self.options else self.entry_index

    @property
    def direct(self) -> list[str]:
        """Return the requirements that are given by a path or an address."""
        return [line for requirements in self._all_requirements for line in requirements.direct]

    def _pinned_lines(self) -> list[str]:
        files = [pinned.content for pinned in self._pinned_files]
        return sorted({line for file in files for line in file.named + file.direct})


def describe_environment(
    suite: Suite,
    members: Sequence[Benchmark],
    path: Path,
    *,
    files: Mapping[Path, Sequence[str]],
    projects: Sequence[Path],
    from_voir: Mapping[Path, frozenset[str]],
) -> Environment:
    """Return the environment at `path` that these benchmarks share.

    `files` has the folders whose requirements go by other names. `projects` are installed too.
    """
    agreed = partial(_agreed, suite, members)
    first = members[0]
    variant = agreed("install_variant", lambda member: member.install_variant) or ""
    index = agreed("indexes", lambda member: member.indexes.get(variant))
    is_index_optional = all(variant in member.optional_indexes for member in members)
    installer = agreed("installer", _stated_installer)
    constraints = _variant_constraints(suite, first, variant)
    constraints.constraints += [line for member in members for line in member.pip.constraints]
    # The file's own options are for milabench's pin; pinned files repeat those that they need.
    constraints.options = [line for member in members for line in member.pip.args]
    constraints.direct = [project.as_uri() for project in projects]
    python = agreed("python", lambda member: member.python)
    # Each folder goes by the name of its first entry.
    names = {member.definition: member.name for member in reversed(members) if member.definition}
    all_needs = []
    for folder, name in reversed(names.items()):
        pip = _pip_of(folder, members)
        for file in files.get(folder) or ["requirements.in"]:
            needs = read_needs(name, folder, variant, file, pip=pip, python=python)
            all_needs.append(replace(needs, from_voir=from_voir[folder]))
    image = None
    if any(member.container for member in members):
        image = agreed("container", _image_or_none)
    return Environment(
        path=path,
        name=first.install_group,
        variant=variant,
        python=python,
        installer=installer or "uv",
        entry_index=variant_index(variant, index, is_optional=is_index_optional),
        members=tuple(all_needs),
        image=image,
        constraints=constraints,
        shared=first.additions.shared_packages,
        is_listed=first.additions.lists_all_packages,
    )


def _stated_installer(benchmark: Benchmark) -> str | None:
    return benchmark.installer if "installer" in benchmark.model_fields_set else None


def _image_or_none(benchmark: Benchmark) -> str:
    return benchmark.container.image if benchmark.container else "none"


def _pip_of(folder: Path, members: Sequence[Benchmark]) -> PipSettings:
    """Return what all the entries of one folder ask of its project."""
    entries = [member for member in members if member.definition == folder]
    settings = [entry.pip for entry in entries]
    is_project = next((pip.project for pip in settings if pip.project is not None), None)
    if is_project is None and any(map(needs_its_setup_file, entries)):
        is_project = True
    return PipSettings(
        project=is_project,
        extras=tuple(sorted({extra for pip in settings for extra in pip.extras})),
        groups=tuple(sorted({group for pip in settings for group in pip.groups})),
    )


def _agreed(
    suite: Suite,
    members: Sequence[Benchmark],
    key: str,
    value_of: Callable[[Benchmark], str | None],
) -> str | None:
    """Return the one value that the members give to a key, if any. Raise if they give several."""
    name_by_value = {}
    for member in members:
        if (value := value_of(member)) is not None:
            name_by_value[value] = member.name
    if len(name_by_value) > 1:
        first_value, second_value, *_ = name_by_value
        first, second = name_by_value[first_value], name_by_value[second_value]
        raise suite.place(second, key).error(
            f"{first} and {second} share an environment but differ in {key}: {first_value} and "
            f"{second_value}. Make them agree, or give one its own install_group."
        )
    return next(iter(name_by_value), None)


def _variant_constraints(suite: Suite, benchmark: Benchmark, variant: str) -> Requirements:
    """Read constraints/VARIANT.txt, beside the suite's file or beside the folder that holds it."""
    for folder in (suite.path.parent, suite.place(benchmark.name, "definition").folder):
        for root in (folder, folder.parent):
            path = root / "constraints" / f"{variant}.txt"
            if not path.is_file():
                continue
            requirements = read_constraints(path)
            of_the_group = path.parent / "extra" / f"{benchmark.install_group}.{variant}.txt"
            if of_the_group.is_file():
                requirements.constraints += read_constraints(of_the_group).constraints
            return requirements
    return Requirements()


def unvaried_builds(first: Environment | None, second: Environment | None) -> list[str]:
    """Name the build variables that differ between two sides which have to share one environment."""
    before = first.build_variables if first else {}
    after = second.build_variables if second else {}
    return [
        f"{name} differs, but the current environment holds only one build"
        for name in _differing(before, after)
    ]


def _differing(first: Mapping[str, str], second: Mapping[str, str]) -> list[str]:
    return sorted(name for name in {*first, *second} if first.get(name) != second.get(name))
