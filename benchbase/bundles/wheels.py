"""The wheels of an installed environment, and those of benchbase itself."""

import shutil
import sys
import tempfile
import zipfile
from functools import partial
from importlib import metadata
from pathlib import Path

from packaging.utils import parse_wheel_filename

from benchbase.bundles.sources import shared_content
from benchbase.core import embedded, ownership
from benchbase.core.credential_files import is_credential
from benchbase.core.version import VERSION
from benchbase.engine.install import staged
from benchbase.engine.steps import Step
from benchbase.envs import tools, venv
from benchbase.envs.environment import HOST_PYTHON, Environment
from benchbase.envs.pins import hashes_by_pin
from benchbase.envs.projects import local_path
from benchbase.store.base import Context


def fetch_wheels(step: Step, environment: Environment, folder: Path, work: str) -> None:
    """Put a wheel of each installed package into a folder. Source archives are built here."""
    prefix = environment.path
    sources = venv.direct_sources(prefix)
    pinned = [member.pinned for member in environment.members if member.pinned]
    hashes = hashes_by_pin(line for file in pinned for line in file.content.named)
    hashed = []
    plain = []
    for name, version in venv.installed_packages(prefix).items():
        line = f"{name} @ {sources[name]}" if name in sources else f"{name}=={version}"
        if line in hashes:
            hashed.append(line + hashes[line])
        else:
            plain.append(line)
    for lines in filter(None, (hashed, plain)):  # with one hash, pip wants them all
        wanted = staged(work, "wheels.txt", [*environment.options, *lines])
        step.with_index(partial(tools.make_wheels, prefix, wanted, folder), environment.index)


def clean_local_wheels(
    context: Context, step: Step, environment: Environment, folder: Path, work: str
) -> None:
    """Take secrets out of the wheels that were built from the user's own folders."""
    paths = {name: local_path(url) for name, url in venv.direct_sources(environment.path).items()}
    for wheel in sorted(folder.glob("*.whl")):
        project = paths.get(parse_wheel_filename(wheel.name)[0])
        if not (project and project.is_dir()):
            continue
        changes = {}
        with zipfile.ZipFile(wheel) as members:
            for name in members.namelist():
                content = members.read(name)
                shared = shared_content(context, name, content, f"{name} of {project}")
                if shared != content:
                    changes[name] = shared
        if changes:
            _rewrite(step, wheel, changes, Path(tempfile.mkdtemp(dir=work)))


def _rewrite(step: Step, wheel: Path, changes: dict[str, bytes | None], work: Path) -> None:
    """Change files in a wheel. `changes` has each one's new content, or None to remove it."""
    ownership.claim(work)
    step.tool(_wheel_tool("unpack", wheel, work))
    [tree] = (entry for entry in work.iterdir() if entry.is_dir())
    for name, content in changes.items():
        if content is None:
            ownership.remove(tree / name)
        else:
            (tree / name).write_bytes(content)
    step.tool(_wheel_tool("pack", tree, work))
    [rewritten] = work.glob("*.whl")
    shutil.copyfile(rewritten, wheel)


def _wheel_tool(action: str, source: Path, folder: Path) -> tools.ToolCommand:
    return tools.ToolCommand(
        [sys.executable, "-m", "wheel", action, str(source), "-d", str(folder)], {}
    )


def fetch_own_wheels(step: Step, folder: Path, work: str) -> None:
    """Put wheels of benchbase and its dependencies into a folder.

    They are the releases in use, unless one would not run on an earlier patch of this Python.
    """
    in_use = (f"{package.name}=={package.version}" for package in metadata.distributions())
    needed = (line for line in metadata.requires("benchbase") or () if "extra ==" not in line)
    wanted = staged(work, "own.txt", in_use)
    files = [staged(work, "own.in", needed), f"--output-file={wanted}"]
    step.with_index(partial(tools.resolve_for, f"{HOST_PYTHON}.0", files), None)
    step.with_index(partial(tools.make_wheels, None, wanted, folder), None)
    tree = _as_in_a_wheel(Path(work, "own"))
    step.tool(_wheel_tool("pack", tree, folder))


def needed_pythons(prefix: Path) -> dict[str, str]:
    """Return the versions of Python that each installed package asks for."""
    folders = [str(folder) for folder in prefix.glob("lib/python*/site-packages")]
    return {
        package.name: asked
        for package in metadata.distributions(path=folders)
        for asked in package.metadata.get_all("Requires-Python") or ()
    }


def _as_in_a_wheel(tree: Path) -> Path:
    """Lay out the running files as a wheel, since no index has benchbase."""

    def skipped(_: str, names: list[str]) -> list[str]:
        """Return what is left out, such as a user's credentials among a checkout's benchmarks."""
        unwanted = ("__pycache__", "embedded")
        return [name for name in names if name in unwanted or name[0] == "." or is_credential(name)]

    shutil.copytree(embedded.PACKAGE, tree / "benchbase", ignore=skipped)
    for name in ("benchmarks", "config", "constraints"):
        shutil.copytree(
            embedded.ROOT / name, tree / "benchbase" / "embedded" / name, ignore=skipped
        )
    info = tree / f"benchbase-{VERSION}.dist-info"
    info.mkdir()
    for name in ("METADATA", "WHEEL", "entry_points.txt"):
        (info / name).write_text(metadata.distribution("benchbase").read_text(name) or "", "utf-8")
    return tree
