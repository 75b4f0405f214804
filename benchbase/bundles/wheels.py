"""The wheels of an installed environment, and those of benchbase itself."""

import shutil
import sys
from functools import partial
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchbase.core import embedded
from benchbase.core.version import VERSION
from benchbase.engine.install import staged
from benchbase.engine.steps import Step
from benchbase.envs import tools, venv
from benchbase.envs.environment import Environment


def fetch_wheels(step: Step, environment: Environment, folder: Path, work: str) -> None:
    """Of what it holds, whether that was pinned or not. A source archive is built here."""
    prefix, sources = environment.path, venv.direct_sources(environment.path)
    pins = {n: pin for m in environment.members if m.pinned for n, pin in m.pinned.pins.items()}
    hashed, plain = [], []
    for name, version in venv.installed_packages(prefix).items():
        pin = pins.get(name)
        if name not in sources and pin and pin.version == version and "--hash" in pin.line:
            hashed.append(pin.line)
        else:
            plain.append(f"{name} @ {sources[name]}" if name in sources else f"{name}=={version}")
    for lines in filter(None, (hashed, plain)):  # with one hash, pip wants them all
        wanted = staged(work, "wheels.txt", [*environment.options, *lines])
        step.with_index(partial(tools.make_wheels, prefix, wanted, folder), environment.index)


def fetch_own_wheels(step: Step, folder: Path, work: str) -> None:
    lines = [f"{name}=={metadata.version(name)}" for name in sorted(_dependencies())]
    wanted = staged(work, "own.txt", lines)
    step.with_index(partial(tools.make_wheels, None, wanted, folder), None)
    tree = _as_in_a_wheel(Path(work, "own"))
    step.tool(
        tools.Command([sys.executable, "-m", "wheel", "pack", str(tree), "-d", str(folder)], {})
    )


def _dependencies() -> set[str]:
    queue = [("benchbase", "")]
    for name, extra in queue:  # it grows
        for one in map(Requirement, metadata.requires(name) or ()):
            if not one.marker or one.marker.evaluate({"extra": extra}):
                wanted = [(str(canonicalize_name(one.name)), more) for more in ("", *one.extras)]
                queue += [pair for pair in wanted if pair not in queue]
    return {name for name, _ in queue[1:]}


def _as_in_a_wheel(tree: Path) -> Path:
    """From the files that are running, since no index has benchbase and its source may be gone."""
    skipped = shutil.ignore_patterns("__pycache__", "embedded", ".*")
    shutil.copytree(embedded.PACKAGE, tree / "benchbase", ignore=skipped)
    for name in ("benchmarks", "config", "constraints"):
        shutil.copytree(
            embedded.ROOT / name, tree / "benchbase" / "embedded" / name, ignore=skipped
        )
    (info := tree / f"benchbase-{VERSION}.dist-info").mkdir()
    for name in ("METADATA", "WHEEL", "entry_points.txt"):
        (info / name).write_text(metadata.distribution("benchbase").read_text(name) or "", "utf-8")
    return tree
