"""Putting a bundle under a base. Nothing there changes until all of it has passed its checks."""

import json
import os
import platform
import shutil
import sysconfig
from contextlib import suppress
from pathlib import Path

from packaging import tags
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import parse_wheel_filename

from benchbase.core.errors import BenchError
from benchbase.core.files import replace_file
from benchbase.envs.environment import HOST_PYTHON
from benchbase.store import archive
from benchbase.store.base import Context
from benchbase.store.bundle import FOLDER, HEADER, Header, load_header
from benchbase.store.documents import Damaged
from benchbase.store.locks import Lock
from benchbase.store.sharing import share

_PLACED = f"{FOLDER}/placed.json"


def unpack(context: Context, bundle: Path, dry_run: bool) -> None:
    base, progress = context.base, context.progress

    def check_header(path: Path) -> None:
        try:
            problem = unfit_because(load_header(path))
        except Damaged:
            raise ValueError(f"{HEADER} cannot be read") from None
        except BenchError:
            raise BenchError(
                f"{bundle} was made by a later benchbase. Use the one in it."
            ) from None
        if problem:
            raise BenchError(
                f"{bundle} is for another platform: {problem}. Make it on a machine like this one."
            )

    base.create(progress)
    with Lock(base.locks / "bundle.lock", progress) as lock:
        lock.take("the base's bundle")
        shutil.rmtree(draft := base.root / ".unpacking", ignore_errors=True)
        try:
            progress.note(f"Checking {bundle}")
            archive.unpack(bundle, draft, HEADER, check_header)
            if not dry_run:
                share(base.root, draft)
                _remove_earlier(base.root)
                _warn_of_strangers(context, draft)
                files = [path for path in draft.rglob("*") if path.is_symlink() or path.is_file()]
                names = [str(path.relative_to(draft)) for path in files]
                replace_file(base.root / _PLACED, json.dumps(names))
                _merge(draft, base.root)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _remove_earlier(base: Path) -> None:
    """What the last bundle brought, and nothing else: its data would mix with the next one's."""
    for name in json.loads((base / _PLACED).read_bytes()) if (base / _PLACED).exists() else ():
        if (base / name).is_symlink() or (base / name).is_file():
            (base / name).unlink()


def _warn_of_strangers(context: Context, draft: Path) -> None:
    for folder, _, files in os.walk(draft / "data"):
        own = context.base.root / Path(folder).relative_to(draft)
        others = (path for path in own.glob("[!.]*") if path.is_file() and path.name not in files)
        if files and own.name != ".prepared" and (stranger := next(others, None)):
            context.progress.warn(
                f"{own} also holds files that are not the bundle's, such as {stranger.name}. "
                "If a benchmark reads the whole folder, use a fresh --base."
            )
            return


def unfit_because(header: Header) -> str | None:
    if header.platform != (here := sysconfig.get_platform()):
        return f"it is for {header.platform}, and this is {here}"
    supported = {"any", *tags.platform_tags()}
    for environment in (one for one in header.environments if one.python):
        if environment.python != HOST_PYTHON:
            return f"it is for Python {environment.python}, and this bench runs in {HOST_PYTHON}"
        for name, asked in environment.needed_pythons.items():
            with suppress(InvalidSpecifier):  # as installers pass over it
                if not SpecifierSet(asked).contains(python := platform.python_version(), True):
                    return f"{name} needs Python {asked}, and this bench runs in {python}"
        for wheel in environment.wheels:
            if supported.isdisjoint(tag.platform for tag in parse_wheel_filename(wheel)[3]):
                return f"{wheel} does not run with {' '.join(platform.libc_ver())}"
    return None


def _merge(source: Path, target: Path) -> None:
    """Files that only the base has are kept."""
    for entry in source.iterdir():
        place = target / entry.name
        if entry.is_dir() and not entry.is_symlink() and place.is_dir():
            _merge(entry, place)
        elif entry.is_symlink() and place.is_dir():
            continue
        else:
            if os.path.lexists(place):
                place.unlink()
            shutil.move(entry, place)  # data/ may be a link to another file system
