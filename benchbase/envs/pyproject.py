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
    """Empty unless it describes a project: many hold only the settings of tools."""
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
    for key in keys:
        content = content.get(key) if isinstance(content, dict) else None
    return content if isinstance(content, dict) else {}


def _listed(lines: Any) -> list[str]:
    if not isinstance(lines, list):  # or each letter of a text would pass for a package
        raise ValueError(f"{lines!r:.80} is not a list")
    return lines


def workspace_root(folder: Path) -> Path:
    """Where uv keeps its lock: above it, if it is a member of a workspace."""
    for root in (above for above in folder.parents if os.path.isfile(above / FILE)):
        members = _uv_settings(root, "workspace").get("members", ())
        if any(folder in root.glob(pattern) for pattern in members if pattern.strip("./")):
            return root
    return folder


def _uv_settings(folder: Path, key: str) -> dict[str, Any]:
    return _table(parse_toml(read_text(folder / FILE), folder / FILE), "tool", "uv", key)


def with_own_sources(folder: Path) -> set[str]:
    """The packages that it tells uv to take from elsewhere than the index."""
    sources = {**_uv_settings(workspace_root(folder), "sources"), **_uv_settings(folder, "sources")}
    return set(map(canonicalize_name, sources))


def project_requirements(
    folder: Path, extras: Sequence[str], groups: Sequence[str]
) -> Requirements:
    content, found, path = read_pyproject(folder), Requirements(), folder / FILE
    try:
        wanted = [
            *_listed(_table(content, "project").get("dependencies", [])),
            *_of_groups(content, groups, path),
        ]
        for one in _with_extras(content, wanted, extras, path, set()):
            add_requirement(found, str(one), folder, str(path))
    except (ValueError, TypeError) as error:
        problem = str(error).splitlines()[0]
        raise BenchError(
            f"{path}: {problem}. List dependencies as texts, such as 'numpy>=2'."
        ) from None
    # As for uv, one that does not say how it is built is only a list of dependencies.
    is_built = "build-system" in content or any(
        map(Path.exists, (folder / "setup.py", folder / "src"))
    )
    if _table(content, "tool", "uv").get("package", is_built):
        name = _table(content, "project").get("name")
        chosen = f"[{','.join(extras)}]" if extras else ""
        add_requirement(found, f"{name}{chosen} @ ./" if name else f".{chosen}", folder, str(path))
    return found


def _with_extras(
    content: dict[str, Any], lines: Sequence[str], extras: Sequence[str], path: Path, seen: set[str]
) -> Iterator[Requirement]:
    """A project may require itself, to make one extra of others."""
    project = _table(content, "project")
    known = {
        canonicalize_name(n): own for n, own in _table(project, "optional-dependencies").items()
    }
    is_declared = project and "optional-dependencies" not in project.get("dynamic", ())
    for extra in map(canonicalize_name, extras):
        if extra not in known and is_declared:
            raise BenchError(f"{path} has no extra '{extra}'.{suggest(extra, known)}")
        if extra not in seen:
            seen.add(extra)
            yield from _with_extras(content, _listed(known.get(extra, [])), (), path, seen)
    for one in map(Requirement, lines):
        if canonicalize_name(one.name) == canonicalize_name(project.get("name", "")):
            yield from _with_extras(content, (), sorted(one.extras), path, seen)
        else:
            yield one


def _of_groups(content: dict[str, Any], groups: Sequence[str], path: Path) -> Sequence[str]:
    from packaging.dependency_groups import resolve_dependency_groups

    known = _table(content, "dependency-groups")
    for group in groups:
        if canonicalize_name(group) not in map(canonicalize_name, known):
            raise BenchError(f"{path} has no dependency group '{group}'.{suggest(group, known)}")
    try:
        return resolve_dependency_groups(known, *groups) if groups else ()
    except Exception as error:  # an ExceptionGroup, which Python 3.10 cannot name
        raise BenchError(f"{path}: {getattr(error, 'exceptions', [error])[0]}. Mend it.") from None
