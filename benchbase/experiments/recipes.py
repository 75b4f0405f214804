"""A benchmark's settings, code and packages as one value, which can be built anywhere."""

import os
import re
from collections.abc import Mapping
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

from benchbase.core.errors import BenchError
from benchbase.core.files import digest
from benchbase.core.records import Struct, replace
from benchbase.core.secrets import MASK
from benchbase.engine.kept_projects import ITSELF
from benchbase.engine.workspace import Workspace
from benchbase.envs import extensions
from benchbase.envs.environment import HOST_PYTHON
from benchbase.envs.indexes import Index, variant_index
from benchbase.envs.projects import digest_of, digest_of_every_file, local_path
from benchbase.envs.requirements import ARCHIVES
from benchbase.envs.unused_locks import Unused
from benchbase.experiments.kept_sources import restored_code, restored_project
from benchbase.planning.launch import stored_entry
from benchbase.store.manifest import CodeRecord
from benchbase.store.runs import StoredRun
from benchbase.suite.additions import STORED_KEYS
from benchbase.suite.model import Benchmark

PROSE = re.compile(r"(?i)\.(md|rst)$|^readme")
# Where things lay, and what does not bear on one measurement.
_NOT_SETTINGS = (
    "definition",
    "libraries",
    "install_group",
    "python",
    "pip",
    "slurm",
    "sweep",
    "aoe",
    STORED_KEYS["git"],
    STORED_KEYS["variant"],
    STORED_KEYS["data_must_match"],
    STORED_KEYS["scaling_series"],
    STORED_KEYS["shared_packages"],
    STORED_KEYS["lists_all_packages"],
)


class Missing(Enum):
    SECRET = auto()
    PROGRAM = auto()
    FILES = auto()
    LOCAL_PACKAGE = auto()
    RELEASE = auto()


class Gap(NamedTuple):
    """Something of a run that cannot be restored."""

    kind: Missing
    text: str


class Project(NamedTuple):
    """A package that is built from a folder."""

    folder: Path
    key: str
    is_compiled: bool = False

    @classmethod
    def at(cls, folder: Path) -> "Project":
        return cls(folder, digest_of_every_file(folder), extensions.is_compiled(folder))


class Recipe(Struct, frozen=True):
    name: str
    settings: dict[str, Any]
    code: Path | None  # a folder named after its digest; None for a bare `command`
    python: str = HOST_PYTHON
    packages: dict[str, str] = {}  # a version, or `VERSION @ ADDRESS`
    options: list[str] = []  # such as --find-links
    slurm: dict[str, Any] = {}  # where it runs, not what it is
    projects: dict[str, Project] = {}  # by package
    in_current_env: list[str] | None = None  # the requirements that it has there
    title: str = ""
    is_listed: bool = False  # its packages are all that it needs, so nothing is left to resolve
    hashes: dict[str, str] = {}  # an installer's options, by a requirement such as a==1.0
    not_installed: dict[str, Unused] | None = None  # a commit's locks that have no say in it

    @property
    def pinned_lines(self) -> list[str]:
        lines = (requirement(*item) for item in sorted(self.packages.items()))
        return [*self.options, *(line + self.hashes.get(line, "") for line in lines)]

    @property
    def index(self) -> Index | None:
        variant = self.settings["install_variant"]
        address = self.settings.get("indexes", {}).get(variant)
        return variant_index(variant, address, variant in self.settings.get("optional_indexes", ()))

    @property
    def code_key(self) -> tuple[str | None, dict[str, str]]:
        """Return the digest of its code, and that of each of its projects."""
        of_projects = {name: project.key for name, project in self.projects.items()}
        return self.code.name if self.code else None, of_projects

    @property
    def software_key(self) -> str:
        if not self.projects:
            return self.packages_key
        chosen = {
            **self.settings.get(STORED_KEYS["restored_variables"], {}),
            **self.settings.get("env", {}),
        }
        variables = self.read_by_its_builds(chosen)
        return digest([self.packages_key, self.code_key[1], *variables.items()])

    def read_by_its_builds(self, variables: Mapping[str, str]) -> dict[str, str]:
        folders = [project.folder for project in self.projects.values() if project.is_compiled]
        return extensions.read_by_builds(folders, variables)

    @property
    def packages_key(self) -> str:
        address = self.index.address if self.index else None
        return digest(
            [self.python, self.packages, self.options, address, self.settings.get("container")]
        )

    @property
    def key(self) -> str:
        return digest([self.settings, self.code and self.code.name, self.software_key])


def requirement(name: str, package: str) -> str:
    version, _, address = package.partition(" @ ")
    return f"{name} @ {address}" if address else f"{name}=={version}"


def _settings(entry: Mapping[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in entry.items() if key not in _NOT_SETTINGS}
    data = kept.pop("dirs", {}).get("data")
    return {**kept, "dirs": {"data": data}} if data else kept


def _without_password(text: str) -> str:
    """Drop a password of which the run has only the mask. pip's settings or .netrc can still supply it."""
    return re.sub(rf"://[^/@]*{re.escape(MASK)}@", "://", text)


def from_run(run: StoredRun, name: str, scratch: Path) -> tuple[Recipe, list[Gap]]:
    """Return a stored run's recipe, and what of it cannot be restored."""
    stored = run.benchmarks[name]
    if not stored.code or not stored.code.hash:
        raise BenchError(f"{run.name} does not record the code and packages of {name}.")
    settings, slurm, lacking = _settings(stored.entry), stored.entry.slurm, []
    if stored.modules:  # a bare name is whatever the site's default is today
        versions = {name: f"{name}/{version}" for name, version in stored.modules.items()}
        exact = (versions.get(name, name).removesuffix("/loaded") for name in settings["modules"])
        settings["modules"] = list(exact)
    for variable, value in settings.get("env", {}).items():
        if value and MASK in value and variable in os.environ:
            settings["env"] = {**settings["env"], variable: os.environ[variable]}
    if masked := [key for key, value in settings.items() if MASK in str(value)]:
        text = f"a secret in its {' and '.join(masked)}, since none is ever stored"
        lacking.append(Gap(Missing.SECRET, text))
    if not stored.entry.definition:
        program = Gap(Missing.PROGRAM, "the program that its command names, and what that loads")
        return Recipe(name, settings, None, slurm=slurm), [*lacking, program]
    folder, missing = restored_code(run, name, scratch)
    if missing:
        text = f"{len(missing)} of its files, which the run did not keep: {', '.join(missing[:5])}"
        lacking.append(Gap(Missing.FILES, text))
    packages = {
        package: version for package, version in stored.packages.items() if package != ITSELF
    }
    projects = {}
    for package, address in (item for item in stored.sources.items() if item[0] in packages):
        path = local_path(address)
        if path and not path.name.endswith(ARCHIVES):
            if not (restored := restored_project(run, name, package, folder, scratch)):
                raise BenchError(
                    f"{name} cannot be rebuilt from {run.name}, which did not keep {package} as it came "
                    f"from {path}. Measure its commits instead, as in `bench ab git:OLD git:NEW`."
                )
            projects[package] = Project.at(restored)
            del packages[package]
            continue
        packages[package] += f" @ {_without_password(address)}"
        if path and not (
            path.exists() and digest_of(path) == stored.projects.get(package, CodeRecord()).hash
        ):
            lacking.append(
                Gap(Missing.LOCAL_PACKAGE, f"{package} as it was then: it came from {address}")
            )
    python = ".".join((stored.python or HOST_PYTHON).split(".")[:2])
    options = list(map(_without_password, stored.index_options))
    return Recipe(name, settings, folder, python, packages, options, slurm, projects), lacking


def code_and_settings(workspace: Workspace, benchmark: Benchmark, scratch: Path) -> Recipe:
    """Return today's recipe, without any packages."""
    code, environment = workspace.code(benchmark), workspace.environment(benchmark)
    if code is None:
        raise BenchError(
            f"{benchmark.name} has no definition, so it has no code or packages to vary."
        )
    folder = scratch / "source" / digest(code.source_digests())
    code.copy_sources(folder)
    entry = stored_entry(benchmark)
    python = environment.minor_version if environment else HOST_PYTHON
    return Recipe(benchmark.name, _settings(entry), folder, python, slurm=entry.get("slurm", {}))


def from_suite(
    workspace: Workspace, benchmark: Benchmark, versions: Mapping[str, str], scratch: Path
) -> Recipe:
    """Return today's recipe, with these versions of packages."""
    if not (environment := workspace.environment(benchmark)):
        raise BenchError(f"{benchmark.name} has no definition, so it has no packages to vary.")
    recipe = code_and_settings(workspace, benchmark, scratch)
    return replace(
        recipe, packages=dict(versions), options=environment.options + environment.direct
    )
