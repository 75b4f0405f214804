"""A virtual environment on disk: what it holds, and the stamp that says it is whole."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchbase.core.errors import BenchError
from benchbase.core.files import digest
from benchbase.envs.environment import Environment
from benchbase.envs.images import packages_for_image
from benchbase.envs.projects import local_path
from benchbase.envs.requirements import parsed
from benchbase.envs.stamps import file_digest, read_stamp, write_stamp

STAMP = "benchbase-stamp.json"
_VARIES_BY_INSTALL = re.compile(r"^\.\./|\.dist-info/|\.pyc,")
_INHERITS = re.compile(rb"(?im)^include-system-site-packages *= *true|^/.*-packages/?$|addsitedir")
PREVIOUS = ".previous"  # holds the old environment while a new one is built


def current_prefix() -> Path:
    """The environment that --use-current-env means: the active one, else the one bench is in."""
    prefix = Path(os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX") or sys.prefix)
    if not (prefix / "bin" / "python").exists():
        raise BenchError(f"--use-current-env: {prefix} has no bin/python. Activate an environment.")
    return prefix


def installed_packages(prefix: Path) -> dict[str, str]:
    """With those that it inherits, as one made with --system-site-packages does."""
    infos = _infos(prefix).items()
    return {name: info.stem.partition("-")[2].partition("-py")[0] for name, info in infos}


def _infos(prefix: Path) -> dict[str, Path]:
    own = sorted(prefix.glob("lib*/python*/site-packages"))
    return {
        str(canonicalize_name(info.stem.partition("-")[0])): info
        for folder in (*reversed(_inherited_folders(prefix, own)), *own)
        for info in sorted(folder.glob("*.*-info"))
    }


def _inherited_folders(prefix: Path, own: Sequence[Path]) -> list[Path]:
    """Only its Python knows them, and is asked only where there is a sign of any."""
    files = [*prefix.glob("pyvenv.cfg"), *(file for one in own for file in one.glob("*.pth"))]
    if not any(_INHERITS.search(file.read_bytes()) for file in files):
        return []
    ask = [str(prefix / "bin" / "python"), "-Ic", "import sys; print(*sys.path, sep='\\n')"]
    with suppress(OSError):
        lines = subprocess.run(ask, capture_output=True, text=True).stdout.splitlines()
        return [Path(line) for line in lines if line.endswith("-packages")]
    return []


def package_of(file: Path) -> str:
    """Of a wheel, a source archive or a .dist-info folder."""
    return str(canonicalize_name(re.split(r"-(?=\d)", file.name)[0]))


def _origins(infos: Mapping[str, Path]) -> dict[str, dict[str, Any]]:
    found = {}
    for name, info in infos.items():
        with suppress(OSError, ValueError):
            found[name] = json.loads((info / "direct_url.json").read_bytes())
    return found


def editable_folders(prefix: Path) -> set[Path]:
    origins = (
        one for one in _origins(_infos(prefix)).values() if one.get("dir_info", {}).get("editable")
    )
    return {path for one in origins if (path := local_path(one.get("url", "")))}


def installed_files(prefix: Path, projects: Container[Path | None]) -> dict[str, Path]:
    """Of the packages that were built from those folders, by their paths in site-packages."""
    from importlib.metadata import Distribution

    infos = _infos(prefix)
    return {
        str(file): infos[name].parent / file
        for name, origin in _origins(infos).items()
        if local_path(origin.get("url", "")) in projects
        for file in Distribution.at(infos[name]).files or ()
    }


def direct_sources(prefix: Path) -> dict[str, str]:
    """The address of each package that did not come from an index."""
    found = {}
    for name, origin in _origins(_infos(prefix)).items():
        with suppress(KeyError):
            vcs, inside = origin.get("vcs_info"), origin.get("subdirectory")
            url = f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}" if vcs else origin["url"]
            found[name] = f"{url}#subdirectory={inside}" if inside else url
    return found


def packages_from_an_index(prefix: Path) -> set[str]:
    infos = _infos(prefix)
    return set(infos) - set(_origins(infos))


def builds(prefix: Path) -> dict[str, str]:
    """A digest of the files of each package that can be built again under the same version."""
    local = {package_of(Path(file)) for file in read_stamp(prefix / STAMP).get("wheels", ())}
    found = {}
    for name, info in _infos(prefix).items():
        if name in local or (info / "direct_url.json").exists():
            with suppress(OSError):
                lines = (info / "RECORD").read_text(encoding="utf-8").splitlines()
                found[name] = digest(sorted(n for n in lines if not _VARIES_BY_INSTALL.search(n)))
    return found


def unsatisfied(prefix: Path, requirements: Sequence[str]) -> list[str]:
    installed = installed_packages(prefix)

    def is_met(wanted: Requirement) -> bool:
        if wanted.marker and not wanted.marker.evaluate({"python_version": minor_version(prefix)}):
            return True
        version = installed.get(canonicalize_name(wanted.name))
        return bool(version and wanted.specifier.contains(version, prereleases=True))

    return [line for line in requirements if not is_met(parsed(line))]


def python_version(prefix: Path) -> str:
    """Such as 3.11.7; only 3.11 where there is no pyvenv.cfg to say more."""
    config = prefix / "pyvenv.cfg"
    text = config.read_text() if config.exists() else ""
    if found := re.search(r"^version(?:_info)? *= *(\d+\.\d+(\.\d+)?)", text, re.MULTILINE):
        return found[1]
    return Path(os.path.realpath(prefix / "bin" / "python")).name.removeprefix("python")


def minor_version(prefix: Path) -> str:
    return ".".join(python_version(prefix).split(".")[:2])


def stamped_inputs(environment: Environment) -> dict[str, str] | None:
    """What the environment was built from; None if it is missing, half built or was changed."""
    stamp = read_stamp(environment.path / STAMP)
    intact = (
        stamp.get("path") == os.path.realpath(environment.path)
        and (
            os.access(environment.path / "bin" / "python", os.X_OK)
            or packages_for_image(environment.path)
        )
        and stamp["packages"] == installed_packages(environment.path)
        and all(file_digest(Path(path)) == known for path, known in stamp["site_files"].items())
    )
    return stamp["inputs"] if intact else None


def stamped_folders(path: Path) -> list[str]:
    """The benchmark folders that it was built for."""
    stamp = read_stamp(path / STAMP) or read_stamp(path / PREVIOUS / STAMP)
    return list(stamp.get("folders", ()))


def outdated_because(environment: Environment) -> str | None:
    if not (environment.path / STAMP).exists():
        return "it is not installed"
    stamped = stamped_inputs(environment)
    if stamped is None:
        return "its packages, its place or the site's constraints changed"
    changed = [name for name, value in environment.inputs.items() if stamped.get(name) != value]
    stamp, files = read_stamp(environment.path / STAMP), environment.other_project_files
    if not changed and stamp.get("project_files", files) != files:
        changed.append("local projects")
    for wheel, known in stamp.get("wheels", {}).items():
        if os.access(wheel, os.R_OK) and _version_of(Path(wheel)) != known:
            changed.append(f"wheel {Path(wheel).name}")
    return f"its {' and '.join(changed)} changed" if changed else None


def _version_of(file: Path) -> list[int]:
    return [(status := file.stat()).st_size, status.st_mtime_ns]


def stamp(environment: Environment, site_files: Sequence[Path], wheels: Iterable[Path]) -> None:
    """`wheels` are local files that could be built again under the same name."""
    content = {
        "path": os.path.realpath(environment.path),
        "inputs": environment.inputs,
        "project_files": environment.other_project_files,
        "folders": [str(member.folder) for member in environment.members],
        "packages": installed_packages(environment.path),
        "wheels": {str(file): _version_of(file) for file in wheels},
        "site_files": {str(path): file_digest(path) for path in site_files},
    }
    write_stamp(environment.path / STAMP, content)
