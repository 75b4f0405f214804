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
    with scratch_in(base.root) as scratch:
        progress.note(f"Checking {bundle}")
        draft = scratch / "bundle"
        checksums = archive.unpack(bundle, draft, HEADER, check_header)
        # A mark would make ours whatever else the base has in a folder of that name.
        for mark in list(draft.rglob(ownership.MARK)):
            ownership.remove(mark)
        for environment in load_header(draft / HEADER).environments:
            # An archive lacks the folder of one that needs no wheel, and uv insists on it.
            if (wheels := draft / environment.folder).resolve().is_relative_to(draft.resolve()):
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
    for folder, _, files in os.walk(draft / "data"):
        own = context.base.root / Path(folder).relative_to(draft)
        staying = (path for path in own.glob("[!.]*") if path.is_file() and path not in earlier)
        others = (path for path in staying if path.name not in files)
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
