"""Packages in the folders of --find-links, which people build again under the same version."""

import os
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from benchbase.envs.requirements import name_of
from benchbase.envs.tools import pip_settings
from benchbase.envs.venv import direct_sources, installed_packages, package_of


def files_in_use(prefix: Path, options: Iterable[str]) -> dict[str, list[Path]]:
    """Return, by package, the files in --find-links folders that have the installed version."""
    from_addresses = direct_sources(prefix)
    versions = installed_packages(prefix)
    files = defaultdict(list)
    for folder in _link_folders(options):
        for file in folder.glob("*-*"):
            name = package_of(file)
            if name in from_addresses or not versions.get(name):
                continue
            if any(f"-{versions[name]}{end}" in file.name for end in ("-", ".tar", ".zip")):
                files[name].append(file)
    return files


def _link_folders(options: Iterable[str]) -> list[Path]:
    """Return the local folders that the site's settings and these options name."""
    places = pip_settings().get("find-links", "").split()
    places += [line.partition(" ")[2] for line in options if line.startswith("--find-links ")]
    folders = (Path(unquote(place.removeprefix("file://"))).absolute() for place in places)
    return [folder for folder in folders if os.path.isdir(folder)]


def stale(prefix: Path, files: dict[str, list[Path]], lines: Iterable[str]) -> list[str]:
    """Return a requirement for each package that is installed from none of its `files`.

    That happens because installers cache such a file by its name.
    """
    site_packages = next(prefix.glob("lib/python*/site-packages"))
    versions = installed_packages(prefix)
    hashed_lines = {name_of(line): line for line in lines if "--hash" in line}
    return [
        hashed_lines.get(name, f"{name}=={versions[name]}")
        for name, wheels in files.items()
        if not any(_is_installed(wheel, site_packages) for wheel in wheels)
    ]


def _is_installed(file: Path, site_packages: Path) -> bool:
    """Say whether site-packages holds the very files of a wheel, apart from its metadata."""
    try:
        with zipfile.ZipFile(file) as wheel:
            for member in wheel.infolist():
                is_metadata = "-" in member.filename.split("/")[0]
                if member.is_dir() or is_metadata:
                    continue
                if _crc(site_packages / member.filename) != member.CRC:
                    return False
    except (OSError, zipfile.BadZipFile):
        return False
    return True


def _crc(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            crc = zlib.crc32(chunk, crc)
    return crc
