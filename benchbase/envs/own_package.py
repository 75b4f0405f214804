"""The package that a definition's own project makes, which no index's copy may stand in for."""

import configparser
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from packaging.utils import canonicalize_name

from benchbase.core.errors import PhaseError
from benchbase.core.files import read_head
from benchbase.core.records import Struct
from benchbase.envs.needs import Needs
from benchbase.envs.projects import local_path
from benchbase.envs.pyproject import declared_name, read_pyproject, setup_file_in
from benchbase.envs.requirements import parsed
from benchbase.suite.model import Benchmark
from benchbase.suite.words import command_lines

_SOURCE_FOLDERS = ("src", "lib", "python", ".")
_NOT_SHIPPED = re.compile(r"tests?|testing|docs?|examples?|bench(marks?)?|scripts|tools")
_NAME_IN_SETUP = re.compile(r"""\bname\s*=\s*["']([\w.-]+)["']""")
_NAME_AS_CONSTANT = re.compile(r"""(?im)^_*(?:package_|project_)?name_*\s*=\s*["']([\w.-]+)["']""")
_CHANGES_THE_IMPORT_PATH = re.compile(r"sys\.path\.insert|sys\.path\[:?0\]|PYTHONPATH")


class OwnPackage(Struct, frozen=True):
    name: str
    project: Path  # the folder with its pyproject.toml, setup.py or setup.cfg
    source_folder: Path  # which holds its top-level modules
    modules: tuple[str, ...]

    def among(self, overrides: Iterable[str]) -> list[str]:
        """Return a resolver's overrides, with this package taken from its folder."""
        others = [line for line in overrides if canonicalize_name(parsed(line).name) != self.name]
        return [*others, f"{self.name} @ {self.project.as_uri()}"]

    def is_imported_in_place(self, benchmark: Benchmark) -> bool:
        """Say whether the benchmark's Python finds the sources before anything that is installed."""
        assert benchmark.definition
        definition = benchmark.definition.resolve()
        libraries = [library.resolve() for library in benchmark.libraries]
        if any(library.is_relative_to(self.project) for library in libraries):
            return True
        if not self.source_folder.is_relative_to(definition):
            return False
        scripts = _scripts_of(benchmark)
        if self._is_put_on_the_import_path(benchmark, scripts):
            return True
        # Python looks first beside its script, or else in the folder where it was started.
        first_places = {script.parent for script in scripts if script.suffix == ".py"}
        if first_places:
            return self.source_folder in first_places
        is_its_own_program = benchmark.command and benchmark.command[0] in (
            self.name,
            *self.modules,
        )
        return self.source_folder == definition and not is_its_own_program

    def is_named_by(self, benchmark: Benchmark) -> bool:
        """Say whether the benchmark's command or its script imports or starts this package."""
        names = "|".join(map(re.escape, (self.name, *self.modules)))
        texts = [*command_lines(benchmark), *map(read_head, _scripts_of(benchmark))]
        use = re.compile(rf"(?m)(^|-m +|\bfrom +|\bimport +([\w.]+, *)*)({names})(?![\w/-])")
        return any(map(use.search, texts))

    def _is_put_on_the_import_path(self, benchmark: Benchmark, scripts: list[Path]) -> bool:
        texts = [*command_lines(benchmark), *map(read_head, scripts)]
        if python_path := benchmark.env.get("PYTHONPATH"):
            texts.append(f"PYTHONPATH={python_path}")
        texts = [text for text in texts if _CHANGES_THE_IMPORT_PATH.search(text)]
        if self.source_folder == self.project:
            return bool(texts)
        return any(re.search(rf"\b{self.source_folder.name}\b", text) for text in texts)


def _scripts_of(benchmark: Benchmark) -> list[Path]:
    """Return the files of its definition that a benchmark is started with."""
    assert benchmark.definition
    words = [word for part in benchmark.command for word in part.split()] or [benchmark.main]
    paths = (benchmark.definition.resolve() / word.removeprefix("{code}/") for word in words)
    return [path for path in paths if path.suffix in (".py", ".sh") and os.path.isfile(path)]


def package_in(project: Path) -> OwnPackage | None:
    """Return the package that a folder's settings name, if the folder also holds code for it."""
    name = declared_name(project) or _name_in_setup_cfg(project) or _name_in_setup_py(project)
    if not name:
        return None
    name = canonicalize_name(name)
    module = name.replace("-", "_")
    folders = [project / folder for folder in _SOURCE_FOLDERS]
    for folder in folders:
        if (folder / module).is_dir() or (folder / f"{module}.py").is_file():
            return OwnPackage(name, project, folder, (module,))
    # Some are imported by another name, as scikit-learn is.
    for folder in folders:
        packages = sorted(file.parent.name for file in folder.glob("*/__init__.py"))
        if modules := tuple(name for name in packages if not _NOT_SHIPPED.fullmatch(name)):
            return OwnPackage(name, project, folder, modules)
    return None


def _name_in_setup_cfg(project: Path) -> str | None:
    settings = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        settings.read(project / "setup.cfg", encoding="utf-8")
    except (configparser.Error, UnicodeError):
        return None
    return settings.get("metadata", "name", fallback=None)


def _name_in_setup_py(project: Path) -> str | None:
    """Read the name from the script's text, since running it could do anything."""
    if not os.path.isfile(project / "setup.py"):
        return None
    text = read_head(project / "setup.py")
    _, call, arguments = text.rpartition("setup(")
    if not call:
        return None
    match = _NAME_IN_SETUP.search(arguments) or _NAME_AS_CONSTANT.search(text)
    return match[1] if match else None


def needs_its_setup_file(benchmark: Benchmark) -> bool:
    """Say whether a benchmark can only work if the setup.py or setup.cfg beside it is installed.

    Installing one that is not needed could fail, or bring dependencies that change a measurement.
    """
    folder = benchmark.definition
    if not folder or not setup_file_in(folder) or read_pyproject(folder):
        return False
    has_requirements = any((folder / f"requirements.{end}").exists() for end in ("in", "txt"))
    if has_requirements or benchmark.build or (folder / "benchfile.py").exists():
        return False
    if benchmark.pip.extras:
        return True
    package = package_in(folder.resolve())
    return bool(
        package and package.is_named_by(benchmark) and not package.is_imported_in_place(benchmark)
    )


def _up_to_the_repository(folder: Path) -> Iterator[Path]:
    """Yield the folder and, if it is in a repository, those above it there."""
    folders = [folder, *folder.parents]
    depth = next((n for n, above in enumerate(folders) if os.path.exists(above / ".git")), 0)
    yield from folders[: depth + 1]


def shadowed_package(
    benchmark: Benchmark, needs: Needs, from_an_index: Collection[str]
) -> OwnPackage | None:
    """Return the benchmark's own package if one of `from_an_index` would be imported in its place."""
    if benchmark.pip.project is False:
        return None
    folder = needs.folder.resolve()
    package = next(filter(None, map(package_in, _up_to_the_repository(folder))), None)
    if package is None or package.name not in from_an_index:
        return None
    if package.project in map(local_path, needs.requirements.direct):
        return None  # a bundle installs it by name
    # A folder of benchmarks beside a project may well ask for one of that project's releases.
    asked_for = {canonicalize_name(parsed(line).name) for line in needs.requirements.named}
    if package.project != folder and package.name in asked_for:
        return None
    return None if package.is_imported_in_place(benchmark) else package


def refuse_shadowed_package(
    benchmark: Benchmark, needs: Needs, from_an_index: Collection[str]
) -> None:
    if package := shadowed_package(benchmark, needs, from_an_index):
        line = os.path.relpath(package.project, needs.folder.resolve())
        remedy = f"Add the line `{line}` to {needs.source}, in place of any that names it"
        if needs.is_project:
            remedy = f"Make {package.project} a dependency or the definition, with a [build-system]"
        raise PhaseError(
            f"{benchmark.name} would measure an index's {package.name}, and not the one in "
            f"{package.project}, which is not installed. {remedy}. To measure the index's, set "
            "pip: {project: false}."
        )
