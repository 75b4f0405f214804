"""The install phase: make an environment hold what its benchmarks have pinned."""

import os
import sys
import tempfile
from collections.abc import Iterable
from functools import partial
from itertools import chain
from pathlib import Path

from packaging.utils import canonicalize_name

from benchbase.core.errors import PhaseError
from benchbase.engine.containers import contained
from benchbase.engine.steps import Step, require_index
from benchbase.engine.workspace import Workspace
from benchbase.envs import images, layers, project_copies, projects, tools, venv, wheelhouse
from benchbase.envs.batches import batches, locked_addresses, locked_direct, locked_versions
from benchbase.envs.environment import HOST_PYTHON, Environment
from benchbase.envs.indexes import indexes_among
from benchbase.envs.pins import Pin, parse_compiled
from benchbase.envs.replacing import replacing
from benchbase.envs.requirements import parsed


def staged(folder: str, name: str, lines: Iterable[str]) -> str:
    """Write a file for a tool. It may hold a password, so it lives only as long as the step."""
    path = Path(folder, name)
    rewritten = [project_copies.from_a_copy(line, Path(folder)) for line in dict.fromkeys(lines)]
    path.write_text("".join(f"{line}\n" for line in rewritten), encoding="utf-8")
    return str(path)


def build_environment(workspace: Workspace, environment: Environment, afresh: bool = False) -> None:
    """Install from nothing, so that no removed package or cut-off install leaves a trace."""
    path = environment.path
    with (
        Step(workspace, "install", environment.name, environment) as step,
        tempfile.TemporaryDirectory() as work,
        replacing(path),
    ):
        _make_venv(workspace, environment, step)
        if environment.shared:
            layers.inherit(path, environment.shared)
        for index in indexes_among(environment.options):
            require_index(index)
        lines, direct, options = _wanted_lines(workspace, environment, step, work)
        direct = [environment.as_installed(line) for line in direct]
        # uv would reuse its build of a source archive, whatever the variables are.
        afresh = afresh or any(map(Path.is_file, environment.compiled_projects))
        # uv would reuse its build of an editable project whose source has been edited.
        afresh = afresh or any(line.startswith("-") and "file://" in line for line in direct)
        install = partial(tools.install, environment.installer, path)
        for batch in batches(environment, lines, direct, afresh):
            files = ["-r", staged(work, "requirements.txt", [*options, *batch.lines])]
            if batch.is_complete:
                files.append("--no-deps")
            if environment.installer == "uv":
                files += _uv_flags(environment, work)
            if batch.constraints:
                files += ["-c", staged(work, "constraints.txt", batch.constraints)]
            step.with_index(partial(install, files, afresh=batch.afresh), environment.index)
        local_wheels = {} if environment.shared else wheelhouse.files_in_use(path, options)
        if not afresh and (stale := wheelhouse.stale(path, local_wheels, lines)):
            files = ["--no-deps", "-r", staged(work, "stale.txt", [*options, *stale])]
            step.with_index(partial(install, files, afresh=True), environment.index)
        project_copies.name_the_originals(path, Path(work))
        site_files = [Path(file) for file in tools.site_constraints()]
        venv.stamp(environment, site_files, list(chain.from_iterable(local_wheels.values())))
    if not direct:
        _warn_of_unpinned_packages(workspace, environment, lines)


def _warn_of_unpinned_packages(
    workspace: Workspace, environment: Environment, lines: list[str]
) -> None:
    named = {canonicalize_name(parsed(line).name) for line in lines}
    unpinned = sorted(venv.installed_packages(environment.path).keys() - named)
    if unpinned and all(member.pinned and not member.lock for member in environment.members):
        workspace.progress.warn(
            f"The pins of {environment.name} need packages that they do not list: "
            f"{', '.join(unpinned)}. Installed those unpinned; `bench pin` adds them."
        )


def _uv_flags(environment: Environment, work: str) -> list[str]:
    flags = list(environment.uv_flags)
    if not environment.bundled and (addresses := locked_addresses(environment)):
        flags.append(f"--overrides={staged(work, 'overrides.txt', addresses)}")
    return flags


def _wanted_lines(
    workspace: Workspace, environment: Environment, step: Step, work: str
) -> tuple[list[str], list[str], list[str]]:
    """Return the requirements by name, those by address, and the installer's options."""
    direct, options = environment.direct, environment.options
    if environment.bundled:
        return list(environment.bundled), [], options
    if environment.shared:
        return [], direct, options
    if not _pins_are_usable(workspace, environment):
        unlocked = [line for line in direct if line not in locked_direct(environment)]
        resolved = _resolved_lines(workspace, environment, step, work, options + unlocked)
        return resolved, direct, options
    listed = set(environment.projects)
    for member in environment.members:
        if member.pinned:
            addresses = member.pinned.content.direct
            direct += [line for line in addresses if projects.local_path(line) not in listed]
    return pinned_lines(environment), direct, options


def _make_venv(workspace: Workspace, environment: Environment, step: Step) -> None:
    """Make it for the image's Python if there is an image that has one, or else for the host's."""
    description = environment.path / "image-python.json"
    if environment.image and not environment.python:
        script = 'if command -v python3 >/dev/null; then python3 -I -c "$0" "$1"; fi'
        job = step.job(
            ["sh", "-c", script, images.DESCRIBE_PYTHON, str(description)],
            os.environ,
            environment.path,
        )
        step.run(
            contained(workspace, workspace.sharing[environment.path][0], job), is_installer=True
        )
    if description.exists():
        images.make_venv_for_image(environment.path, description)
    else:
        step.tool(tools.make_venv(environment.path, environment.python))


def _pins_are_usable(workspace: Workspace, environment: Environment) -> bool:
    python = venv.minor_version(environment.path)
    limits = environment.constraints.constraints
    usable = True
    for member in environment.members:
        if member.pinned is None and member.versions:
            workspace.progress.note(f"{member.name} has the versions of {member.versions.path}.")
        elif member.pinned is None:
            lacking = member.pinned_path.name if member.pinned_path else "variant to pin for"
            workspace.progress.note(
                f"{member.name} is not pinned (no {lacking}): installing from {member.source.name}. "
                "`bench pin` pins it."
            )
        elif not member.lock and (reason := member.stale_because(limits, python)):
            workspace.progress.warn(
                f"{member.name}: {reason}. Resolving again with the pins as preferences; "
                "`bench pin` updates them."
            )
            usable = False
    return usable


def pinned_lines(environment: Environment) -> list[str]:
    """Return the members' pins as requirements, and raise if two of them disagree."""
    lines = []
    seen: dict[str, tuple[str, Pin]] = {}
    for member in environment.members:
        if member.pinned is None:
            lines += member.named
            continue
        lines += member.pinned.content.named
        for pin in member.pinned.pins.values():
            owner, first = seen.setdefault(pin.name, (member.name, pin))
            if first.version != pin.version:
                raise PhaseError(
                    f"{owner} and {member.name} share the environment {environment.name}, but pin "
                    f"{pin.name} to {first.version} and {pin.version}. Run `bench pin` to resolve "
                    "them together, or give one its own install_group."
                )
    is_pinned = all(member.from_voir <= seen.keys() for member in environment.members)
    return lines if is_pinned or "voir" in seen else [*lines, *environment.launcher]


def _resolved_lines(
    workspace: Workspace, environment: Environment, step: Step, work: str, extra: list[str]
) -> list[str]:
    members = [member for member in environment.members if not member.lock]
    named = [line for member in members for line in member.named]
    preferred = environment.pinned_versions.items()
    output = staged(work, "resolved.txt", (f"{name}=={version}" for name, version in preferred))
    limits = [*environment.constraint_lines, *locked_versions(environment)]
    files = [
        staged(work, "requirements.in", [*extra, *named, *environment.launcher]),
        f"--constraint={staged(work, 'limits.txt', limits)}",
        f"--output-file={output}",
    ]
    if environment.installer == "uv":
        files += _uv_flags(environment, work)
        step.with_index(partial(tools.resolve_with_uv, environment.path, files), environment.index)
    else:
        python = pip_tools_python(environment, step, work)[0]
        step.with_index(partial(tools.resolve_with_pip_tools, python, files), environment.index)
    return [pin.line for pin in parse_compiled(Path(output).read_text()) if pin.line]


def pip_tools_python(environment: Environment, step: Step, work: str) -> tuple[str, str]:
    """Return an interpreter that has pip-tools, and its version.

    pip resolves only for the interpreter that it runs in.
    """
    if environment.python in (None, HOST_PYTHON):
        return sys.executable, HOST_PYTHON
    prefix = Path(work, "pip-tools")
    step.tool(tools.make_venv(prefix, environment.python))
    step.with_index(
        partial(tools.install, environment.installer, prefix, ["pip-tools"]), index=None
    )
    return str(prefix / "bin" / "python"), venv.minor_version(prefix)


def add_to_current_env(workspace: Workspace, environment: Environment, lines: list[str]) -> None:
    """Install what is missing. Nothing of the user's is removed."""
    prefix = workspace.current_env
    assert prefix is not None
    workspace.progress.note(f"Installing {', '.join(lines)} into {prefix}")
    with (
        Step(workspace, "install", environment.name, environment) as step,
        tempfile.TemporaryDirectory() as work,
    ):
        files = ["-r", staged(work, "requirements.txt", [*environment.options, *lines])]
        if environment.installer == "uv":
            files += environment.uv_flags
        step.with_index(
            lambda index: tools.install(environment.installer, prefix, files, index),
            environment.index,
        )
        project_copies.name_the_originals(prefix, Path(work))
