"""Which benchmarks share a virtual environment, and what it must hold."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from benchbase.core.files import digest
from benchbase.core.records import Struct, replace
from benchbase.envs.indexes import Index, variant_index, without_login
from benchbase.envs.needs import Needs, read_needs
from benchbase.envs.projects import digest_of_other_inputs, local_path, sources_digest
from benchbase.envs.requirements import Requirements, read_constraints
from benchbase.envs.tools import full_version
from benchbase.suite.model import Benchmark, PipSettings, Suite

HOST_PYTHON = "{}.{}".format(*sys.version_info)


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
        shared=first.additions.shared_packages,
        is_listed=first.additions.lists_all_packages,
    )


def _pip_of(folder: Path, members: Sequence[Benchmark]) -> PipSettings:
    """What all the entries of one folder ask of its project."""
    own = [member.pip for member in members if member.definition == folder]
    return PipSettings(
        project=next((pip.project for pip in own if pip.project is not None), None),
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
