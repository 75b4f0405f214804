"""Putting a bundle under a base. Nothing there changes until all of it has passed its checks."""

import os
import platform
import sysconfig
from contextlib import suppress
from pathlib import Path

from packaging import tags
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import parse_wheel_filename

from benchbase.bundles.placing import Placement
from benchbase.core import ownership
from benchbase.core.errors import BenchError
from benchbase.envs.environment import HOST_PYTHON
from benchbase.store import archive
from benchbase.store.base import Context
from benchbase.store.bundle import HEADER, Header, load_header
from benchbase.store.documents import Damaged
from benchbase.store.locks import Lock
from benchbase.store.scratch import scratch_in
from benchbase.store.sharing import share


def unpack(context: Context, bundle: Path, dry_run: bool) -> None:
    """Check a bundle and move its files under the base. A dry run only checks it."""
    base = context.base
    progress = context.progress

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
    with scratch_in(base.root) as scratch:
        progress.note(f"Checking {bundle}")
        draft = scratch / "bundle"
        checksums = archive.unpack(bundle, draft, HEADER, check_header)
        # A mark would make ours whatever else the base has in a folder of that name.
        for mark in list(draft.rglob(ownership.MARK)):
            ownership.remove(mark)
        for environment in load_header(draft / HEADER).environments:
            # An archive lacks the folder of one that needs no wheel, and uv insists on it.
            wheels = draft / environment.folder
            if wheels.resolve().is_relative_to(draft.resolve()):
                wheels.mkdir(parents=True, exist_ok=True)
        if dry_run:
            Placement(draft, checksums, base.root).refuse_clashes(bundle)
            return
        share(base.root, draft)
        with Lock(base.bundle_lock, progress) as lock:
            lock.take("the base's code and data")
            placement = Placement(draft, checksums, base.root)
            placement.refuse_clashes(bundle)
            _warn_of_strangers(context, draft, placement.earlier)
            placement.carry_out()


def _warn_of_strangers(context: Context, draft: Path, earlier: set[Path]) -> None:
    """Warn of the first folder of data that holds files beside the bundle's."""
    for folder, _, files in os.walk(draft / "data"):
        place = context.base.root / Path(folder).relative_to(draft)
        staying = (path for path in place.glob("[!.]*") if path.is_file() and path not in earlier)
        others = (path for path in staying if path.name not in files)
        if files and place.name != ".prepared" and (stranger := next(others, None)):
            context.progress.warn(
                f"{place} also holds files that are not the bundle's, such as {stranger.name}. "
                "If a benchmark reads the whole folder, use a fresh --base."
            )
            return


def unfit_because(header: Header) -> str | None:
    """Return why a bundle cannot run on this machine, or None if it can."""
    here = sysconfig.get_platform()
    if header.platform != here:
        return f"it is for {header.platform}, and this is {here}"
    supported = {"any", *tags.platform_tags()}
    python = platform.python_version()
    for environment in header.environments:
        if not environment.python:
            continue
        if environment.python != HOST_PYTHON:
            return f"it is for Python {environment.python}, and this bench runs in {HOST_PYTHON}"
        for name, asked in environment.needed_pythons.items():
            with suppress(InvalidSpecifier):  # as installers pass over it
                if not SpecifierSet(asked).contains(python, prereleases=True):
                    return f"{name} needs Python {asked}, and this bench runs in {python}"
        for wheel in environment.wheels:
            *_, wheel_tags = parse_wheel_filename(wheel)
            if supported.isdisjoint(tag.platform for tag in wheel_tags):
                return f"{wheel} does not run with {' '.join(platform.libc_ver())}"
    return None
