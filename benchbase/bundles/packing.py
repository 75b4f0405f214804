"""Writing a bundle from a base on which its benchmarks are installed and prepared."""

import os
import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.utils import parse_wheel_filename

from benchbase.bundles.prepared_files import ContentCheck, add_prepared
from benchbase.bundles.sources import is_for_installers, place_source, withheld_link
from benchbase.bundles.suites import PortableSuite
from benchbase.bundles.wheels import (
    clean_local_wheels,
    fetch_own_wheels,
    fetch_wheels,
    needed_pythons,
)
from benchbase.core.version import VERSION
from benchbase.engine.steps import Step
from benchbase.engine.workspace import Workspace
from benchbase.envs import venv
from benchbase.envs.environment import Environment
from benchbase.envs.images import packages_for_image
from benchbase.envs.projects import local_path, sources_digest, with_path
from benchbase.envs.stamps import file_digest
from benchbase.store import archive, documents
from benchbase.store.bundle import FOLDER, HEADER, OWN_WHEELS, SUITE, BundledEnvironment, Header
from benchbase.store.scratch import scratch_in
from benchbase.suite.model import Benchmark


def pack(workspace: Workspace, benchmarks: Sequence[Benchmark], output: Path) -> None:
    """Write a bundle of these benchmarks to `output`."""
    suite = PortableSuite(workspace, benchmarks)
    environments = {
        environment.path: environment
        for environment in map(workspace.environment, benchmarks)
        if environment
    }
    # Beside the base, since a temporary folder is often too small for PyTorch.
    with scratch_in(workspace.base.root) as scratch:
        tree = scratch / "bundle"
        tree.mkdir()
        for benchmark in benchmarks:
            _add_checkout(workspace, benchmark, tree, is_selected=True)
        for benchmark in workspace.suite.benchmarks.values():
            _add_checkout(workspace, benchmark, tree, is_selected=False)
        withheld = suite.write((tree / SUITE).parent)
        with Step(workspace, "bundle", "wheels") as step, tempfile.TemporaryDirectory() as work:
            fetch_own_wheels(step, tree / OWN_WHEELS, work)
            packed = [
                _with_wheels(
                    workspace,
                    step,
                    environment,
                    tree,
                    folder=f"{FOLDER}/wheels/{number}",
                    work=work,
                )
                for number, environment in enumerate(environments.values())
            ]
        for environment, bundled in zip(environments.values(), packed, strict=True):
            bundled.local_packages.extend(_projects_as_packed(environment, suite, tree))
        documents.save(tree / HEADER, Header(VERSION, sysconfig.get_platform(), packed))
        workspace.progress.begin(f"write {output}")
        with archive.writing(output) as writer:
            writer.add(HEADER, tree / HEADER)
            writer.add(f"{OWN_WHEELS}/install.sh", Path(__file__).with_name("install.sh"))
            _add_tree(writer, workspace, tree)
            for source, place in withheld.items():
                link = withheld_link(source)
                writer.contents.links[link] = os.path.relpath(place, (tree / link).parent)
            add_prepared(writer, workspace, benchmarks, {output.absolute(), scratch})
        workspace.progress.end("done")


def _with_wheels(
    workspace: Workspace,
    step: Step,
    environment: Environment,
    tree: Path,
    *,
    folder: str,
    work: str,
) -> BundledEnvironment:
    """Put an environment's wheels into `folder` of the tree, and return its record."""
    fetch_wheels(step, environment, tree / folder, work)
    clean_local_wheels(workspace, step, environment, tree / folder, work)
    wheels = sorted(file.name for file in (tree / folder).glob("*.whl"))
    has_our_python = not environment.python and not packages_for_image(environment.path)
    return BundledEnvironment(
        name=environment.name,
        variant=environment.variant,
        benchmarks=[benchmark.name for benchmark in workspace.sharing[environment.path]],
        needs=[member.fingerprint for member in environment.members],
        local_packages=list(map(sources_digest, environment.direct)),
        python=venv.minor_version(environment.path) if has_our_python else None,
        folder=folder,
        wheels=wheels,
        needed_pythons=needed_pythons(environment.path),
        requirements=["{}=={}".format(*parse_wheel_filename(wheel)) for wheel in wheels],
    )


def _projects_as_packed(
    environment: Environment, suite: PortableSuite, tree: Path
) -> Iterator[str | int]:
    """Yield the digest of each local project without its secrets, by which its wheel is known."""
    for line in environment.direct:
        if (path := local_path(line)) and (place := suite.place_of(path)):
            yield sources_digest(with_path(line, (tree / SUITE).parent / place))


def _add_checkout(
    workspace: Workspace, benchmark: Benchmark, tree: Path, is_selected: bool
) -> None:
    """Add a definition that came from git, which the suite would fetch even if not selected."""
    base = workspace.base.root
    definition = benchmark.definition
    code = workspace.code(benchmark)
    if not (definition and code and base / "git" in definition.parents):
        return
    (tree / definition.relative_to(base)).mkdir(parents=True, exist_ok=True)
    for name, source in code.sources_and_data().items():
        if definition in source.parents and (is_selected or is_for_installers(source)):
            target = tree / source.relative_to(base)
            if not os.path.lexists(target):
                place_source(workspace, name, source, target)


def _add_tree(writer: archive.Writer, workspace: Workspace, tree: Path) -> None:
    """Add a tree's files to the archive. A wheel that several environments hold is stored once."""
    stored: dict[tuple[str, str | None], str] = {}
    for path in sorted(tree.rglob("*")):
        name = str(path.relative_to(tree))
        if path.is_dir():
            writer.contents.folders.append(name)
        elif path.is_symlink():  # a source, which may have been too large to search
            writer.add(name, path, ContentCheck(workspace, path.readlink()))
        else:
            first = stored.setdefault((path.name, file_digest(path, 64)), name)
            if first == name:
                writer.add(name, path)
            else:
                writer.contents.copies[name] = first
