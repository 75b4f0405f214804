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
from benchbase.envs.tools import minor_of

STAMP = "benchbase-stamp.json"
_VARIES_BY_INSTALL = re.compile(r"^\.\./|\.dist-info/|\.pyc,")
_INHERITS = re.compile(rb"(?im)^include-system-site-packages *= *true|^/.*-packages/?$|addsitedir")
PREVIOUS = ".previous"  # holds the old environment while a new one is built


def current_prefix() -> Path:
    """Return the environment of --use-current-env: the active one, or else that of bench."""
    prefix = Path(os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX") or sys.prefix)
    if not (prefix / "bin" / "python").exists():
        raise BenchError(f"--use-current-env: {prefix} has no bin/python. Activate an environment.")
    return prefix


def installed_packages(prefix: Path) -> dict[str, str]:
    """Return each package's version, with those inherited through --system-site-packages."""
    # Such a folder is named as in numpy-2.0.dist-info or old-1.0-py3.11.egg-info.
    return {
        name: folder.stem.partition("-")[2].partition("-py")[0]
        for name, folder in _metadata_folders(prefix).items()
    }


def _metadata_folders(prefix: Path) -> dict[str, Path]:
    """Return the .dist-info or .egg-info folder of each package that the environment imports."""
    site_folders = sorted(prefix.glob("lib*/python*/site-packages"))
    inherited = _inherited_folders(prefix, site_folders)
    folders = {}
    for site_folder in (*reversed(inherited), *site_folders):  # a later one hides an earlier one
        for folder in sorted(site_folder.glob("*.*-info")):
            folders[str(canonicalize_name(folder.stem.partition("-")[0]))] = folder
    return folders


def _inherited_folders(prefix: Path, site_folders: Sequence[Path]) -> list[Path]:
    """Return the folders of packages on an environment's path, if it may inherit any.

    Only its Python knows them, which takes a moment to start.
    """
    settings = list(prefix.glob("pyvenv.cfg"))
    for folder in site_folders:
        settings += folder.glob("*.pth")
    if not any(_INHERITS.search(file.read_bytes()) for file in settings):
        return []
    argv = [str(prefix / "bin" / "python"), "-Ic", "import sys; print(*sys.path, sep='\\n')"]
    with suppress(OSError):
        lines = subprocess.run(argv, capture_output=True, text=True).stdout.splitlines()
        return [Path(line) for line in lines if line.endswith("-packages")]
    return []


def package_of(file: Path) -> str:
    """Return the package of a wheel, a source archive or a .dist-info folder."""
    return str(canonicalize_name(re.split(r"-(?=\d)", file.name)[0]))


def _origins(metadata_folders: Mapping[str, Path]) -> dict[str, dict[str, Any]]:
    """Return the direct_url.json of each package that did not come from an index."""
    origins = {}
    for name, folder in metadata_folders.items():
        with suppress(OSError, ValueError):
            origins[name] = json.loads((folder / "direct_url.json").read_bytes())
    return origins


def editable_folders(prefix: Path) -> set[Path]:
    folders = set()
    for origin in _origins(_metadata_folders(prefix)).values():
        is_editable = origin.get("dir_info", {}).get("editable")
        if is_editable and (folder := local_path(origin.get("url", ""))):
            folders.add(folder)
    return folders


def installed_files(prefix: Path, projects: Container[Path | None]) -> dict[str, Path]:
    """Return the files that were built from these projects, by their paths in site-packages."""
    from importlib.metadata import Distribution

    folders = _metadata_folders(prefix)
    files = {}
    for name, origin in _origins(folders).items():
        if local_path(origin.get("url", "")) in projects:
            for file in Distribution.at(folders[name]).files or ():
                files[str(file)] = folders[name].parent / file
    return files


def direct_sources(prefix: Path) -> dict[str, str]:
    """Return the address of each package that did not come from an index."""
    addresses = {}
    for name, origin in _origins(_metadata_folders(prefix)).items():
        with suppress(KeyError):
            addresses[name] = _address_of(origin)
    return addresses


def _address_of(origin: Mapping[str, Any]) -> str:
    address: str = origin["url"]
    if vcs := origin.get("vcs_info"):
        address = f"{vcs['vcs']}+{address}@{vcs['commit_id']}"
    if subdirectory := origin.get("subdirectory"):
        address += f"#subdirectory={subdirectory}"
    return address


def packages_from_an_index(prefix: Path) -> set[str]:
    folders = _metadata_folders(prefix)
    return set(folders) - set(_origins(folders))


def builds(prefix: Path) -> dict[str, str]:
    """Return a digest of the files of each package that can be built again under its version."""
    wheels = read_stamp(prefix / STAMP).get("wheels", ())
    from_local_wheels = {package_of(Path(wheel)) for wheel in wheels}
    digests = {}
    for name, folder in _metadata_folders(prefix).items():
        if name in from_local_wheels or (folder / "direct_url.json").exists():
            with suppress(OSError):
                lines = (folder / "RECORD").read_text(encoding="utf-8").splitlines()
                lasting = [line for line in lines if not _VARIES_BY_INSTALL.search(line)]
                digests[name] = digest(sorted(lasting))
    return digests


def unsatisfied(prefix: Path, requirements: Sequence[str]) -> list[str]:
    """Return the requirements that an environment's packages do not meet."""
    installed = installed_packages(prefix)

    def is_met(wanted: Requirement) -> bool:
        if wanted.marker and not wanted.marker.evaluate({"python_version": minor_version(prefix)}):
            return True
        version = installed.get(canonicalize_name(wanted.name))
        return bool(version and wanted.specifier.contains(version, prereleases=True))

    return [line for line in requirements if not is_met(parsed(line))]


def python_version(prefix: Path) -> str:
    """Return a version such as 3.11.7, or only 3.11 where there is no pyvenv.cfg to say more."""
    config = prefix / "pyvenv.cfg"
    text = config.read_text() if config.exists() else ""
    if match := re.search(r"^version(?:_info)? *= *(\d+\.\d+(\.\d+)?)", text, re.MULTILINE):
        return match[1]
    return Path(os.path.realpath(prefix / "bin" / "python")).name.removeprefix("python")


def minor_version(prefix: Path) -> str:
    return minor_of(python_version(prefix))


def stamped_inputs(environment: Environment) -> dict[str, str] | None:
    """Return what an environment was built from, or None if it is missing, half built or changed."""
    prefix = environment.path
    stamped = read_stamp(prefix / STAMP)
    if stamped.get("path") != os.path.realpath(prefix):
        return None
    if not os.access(prefix / "bin" / "python", os.X_OK) and not packages_for_image(prefix):
        return None
    if stamped["packages"] != installed_packages(prefix):
        return None
    if any(file_digest(Path(path)) != known for path, known in stamped["site_files"].items()):
        return None
    inputs: dict[str, str] = stamped["inputs"]
    return inputs


def stamped_folders(path: Path) -> list[str]:
    """Return the benchmark folders that an environment was built for."""
    stamped = read_stamp(path / STAMP) or read_stamp(path / PREVIOUS / STAMP)
    return list(stamped.get("folders", ()))


def outdated_because(environment: Environment) -> str | None:
    """Return why an environment has to be installed again, or None if it is current."""
    if not (environment.path / STAMP).exists():
        return "it is not installed"
    old_inputs = stamped_inputs(environment)
    if old_inputs is None:
        return "its packages, its place or the site's constraints changed"
    changed = [name for name, value in environment.inputs.items() if old_inputs.get(name) != value]
    stamped = read_stamp(environment.path / STAMP)
    project_files = environment.other_project_files
    if not changed and stamped.get("project_files", project_files) != project_files:
        changed.append("local projects")
    for wheel, known in stamped.get("wheels", {}).items():
        if os.access(wheel, os.R_OK) and _version_of(Path(wheel)) != known:
            changed.append(f"wheel {Path(wheel).name}")
    return f"its {' and '.join(changed)} changed" if changed else None


def _version_of(file: Path) -> list[int]:
    status = file.stat()
    return [status.st_size, status.st_mtime_ns]


def stamp(environment: Environment, site_files: Sequence[Path], wheels: Iterable[Path]) -> None:
    """Record that an environment is whole, and what it was built from.

    `wheels` are local files that could be built again under the same name.
    """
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
