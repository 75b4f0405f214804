"""Packages in the folders of --find-links, which people build again under the same version."""

import os
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from packaging.utils import canonicalize_name

from benchbase.envs.requirements import parsed
from benchbase.envs.tools import pip_settings
from benchbase.envs.venv import direct_sources, installed_packages, package_of


def files_in_use(prefix: Path, options: Iterable[str]) -> dict[str, list[Path]]:
    """By package, those with the installed version: in the site's folders and the options'."""
    own = [line.partition(" ")[2] for line in options if line.startswith("--find-links ")]
    direct, found = direct_sources(prefix), defaultdict(list)
    installed = {n: version for n, version in installed_packages(prefix).items() if n not in direct}
    for place in (*pip_settings().get("find-links", "").split(), *own):
        folder = Path(unquote(place.removeprefix("file://"))).absolute()
        for file in folder.glob("*-*") if os.path.isdir(folder) else ():
            version = installed.get(name := package_of(file))
            if version and any(f"-{version}{end}" in file.name for end in ("-", ".tar", ".zip")):
                found[name].append(file)
    return found


def stale(prefix: Path, files: dict[str, list[Path]], lines: Iterable[str]) -> list[str]:
    """Installers cache such a file by its name. These requirements came from no wheel that is there."""
    site, versions = next(prefix.glob("lib/python*/site-packages")), installed_packages(prefix)
    hashed = {str(canonicalize_name(parsed(line).name)): line for line in lines if "--hash" in line}
    names = (name for name, own in files.items() if not any(_is_in(site, file) for file in own))
    return [hashed.get(name, f"{name}=={versions[name]}") for name in names]


def _is_in(site: Path, file: Path) -> bool:
    try:
        with zipfile.ZipFile(file) as wheel:
            own = (
                m
                for m in wheel.infolist()
                if not m.is_dir() and "-" not in m.filename.split("/")[0]
            )
            return all(_crc(site / member.filename) == member.CRC for member in own)
    except (OSError, zipfile.BadZipFile):
        return False


def _crc(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            crc = zlib.crc32(chunk, crc)
    return crc
