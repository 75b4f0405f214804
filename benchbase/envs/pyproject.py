"""What a pyproject.toml asks for, with the extras and groups that an entry names."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchbase.core.errors import BenchError, suggest
from benchbase.core.files import read_head, read_text
from benchbase.envs.requirements import Requirements, add_requirement

FILE = "pyproject.toml"
SETUP_FILES = ("setup.py", "setup.cfg")


def parse_toml(text: str, origin: Path) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise BenchError(f"{origin} is not valid TOML: {error}. Mend it.") from None


def read_pyproject(folder: Path) -> dict[str, Any]:
    """Return the content of a folder's pyproject.toml, if that describes a project.

    Many hold only the settings of tools, and the result is then empty.
    """
    if not (path := folder / FILE).is_file():
        return {}
    content = parse_toml(read_text(path), path)
    return content if {"project", "build-system", "dependency-groups"} & content.keys() else {}


def setup_file_in(folder: Path) -> Path | None:
    """Return the setup.py or setup.cfg that describes a project, if the folder has one.

    A benchmark may have a setup.py that only fetches data, and a setup.cfg that only linters read.
    """
    script, settings = (folder / name for name in SETUP_FILES)
    if os.path.isfile(script) and re.search(r"setuptools|distutils|skbuild", read_head(script)):
        return script
    return settings if os.path.isfile(settings) and "[metadata]" in read_head(settings) else None


def declared_name(folder: Path) -> str | None:
    """Return the name that a folder's pyproject.toml gives its project, if it can be read."""
    try:
        content = parse_toml(read_text(folder / FILE), folder / FILE)
    except (BenchError, OSError):
        return None
    name = _table(content, "project").get("name") or _table(content, "tool", "poetry").get("name")
    return name if isinstance(name, str) else None


def _table(content: Any, *keys: str) -> dict[str, Any]:
    """Return the table that these keys lead to, or an empty one."""
    for key in keys:
        content = content.get(key) if isinstance(content, dict) else None
    return content if isinstance(content, dict) else {}


def _listed(lines: Any) -> list[str]:
    if not isinstance(lines, list):  # or each letter of a text would pass for a package
        raise ValueError(f"{lines!r:.80} is not a list")
    return lines


def workspace_root(folder: Path) -> Path:
    """Return where uv keeps a project's lock, which is above it for a member of a workspace."""
    for root in folder.parents:
        if not os.path.isfile(root / FILE):
            continue
        members = _uv_settings(root, "workspace").get("members", ())
        if any(folder in root.glob(pattern) for pattern in members if pattern.strip("./")):
            return root
    return folder


def _uv_settings(folder: Path, key: str) -> dict[str, Any]:
    return _table(parse_toml(read_text(folder / FILE), folder / FILE), "tool", "uv", key)


def packages_with_uv_sources(folder: Path) -> set[str]:
    """Return the packages that a project tells uv to take from elsewhere than the index."""
    sources = {**_uv_settings(workspace_root(folder), "sources"), **_uv_settings(folder, "sources")}
    return set(map(canonicalize_name, sources))


def project_requirements(
    folder: Path, extras: Sequence[str], groups: Sequence[str]
) -> Requirements:
    """Return a project's dependencies, and the project itself if it is to be built."""
    path = folder / FILE
    content = read_pyproject(folder)
    requirements = Requirements()
    try:
        dependencies = _listed(_table(content, "project").get("dependencies", []))
        lines = [*dependencies, *_of_groups(content, groups, path)]
        for requirement in _with_extras(content, lines, extras, path, seen=set()):
            add_requirement(requirements, str(requirement), folder, str(path))
    except (ValueError, TypeError) as error:
        problem = str(error).splitlines()[0]
        raise BenchError(
            f"{path}: {problem}. List dependencies as texts, such as 'numpy>=2'."
        ) from None
    if _is_built(content, folder):
        name = _table(content, "project").get("name")
        suffix = extras_suffix(extras)
        line = f"{name}{suffix} @ ./" if name else f".{suffix}"
        add_requirement(requirements, line, folder, str(path))
    return requirements


def extras_suffix(extras: Sequence[str]) -> str:
    """Return what follows a package's name to ask for these extras, such as `[fast,gpu]`."""
    return f"[{','.join(extras)}]" if extras else ""


def _is_built(content: dict[str, Any], folder: Path) -> bool:
    """Say whether a project is a package. As for uv, any other is only a list of dependencies."""
    has_a_build = (
        "build-system" in content or (folder / "setup.py").exists() or (folder / "src").exists()
    )
    return bool(_table(content, "tool", "uv").get("package", has_a_build))


def _with_extras(
    content: dict[str, Any], lines: Sequence[str], extras: Sequence[str], path: Path, seen: set[str]
) -> Iterator[Requirement]:
    """Yield the requirements of the extras that are not yet `seen`, and then those of `lines`."""
    project = _table(content, "project")
    optional = _table(project, "optional-dependencies")
    lines_by_extra = {canonicalize_name(name): listed for name, listed in optional.items()}
    are_all_declared = project and "optional-dependencies" not in project.get("dynamic", ())
    for extra in map(canonicalize_name, extras):
        if extra not in lines_by_extra and are_all_declared:
            raise BenchError(f"{path} has no extra '{extra}'.{suggest(extra, lines_by_extra)}")
        if extra not in seen:
            seen.add(extra)
            yield from _with_extras(content, _listed(lines_by_extra.get(extra, [])), (), path, seen)
    for requirement in map(Requirement, lines):
        # A project may require itself, to make one extra of others.
        if canonicalize_name(requirement.name) == canonicalize_name(project.get("name", "")):
            yield from _with_extras(content, (), sorted(requirement.extras), path, seen)
        else:
            yield requirement


def _of_groups(content: dict[str, Any], groups: Sequence[str], path: Path) -> Sequence[str]:
    """Return the requirements of these dependency groups."""
    from packaging.dependency_groups import resolve_dependency_groups

    known = _table(content, "dependency-groups")
    for group in groups:
        if canonicalize_name(group) not in map(canonicalize_name, known):
            raise BenchError(f"{path} has no dependency group '{group}'.{suggest(group, known)}")
    try:
        return resolve_dependency_groups(known, *groups) if groups else ()
    except Exception as error:  # an ExceptionGroup, which Python 3.10 cannot name
        raise BenchError(f"{path}: {getattr(error, 'exceptions', [error])[0]}. Mend it.") from None
