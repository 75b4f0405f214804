"""Writing a bundle from a base on which its benchmarks are installed and prepared."""

import os
import sysconfig
import tempfile
from collections.abc import Container, Iterator, Sequence
from pathlib import Path

from packaging.utils import parse_wheel_filename

from benchbase.bundles.suites import PortableSuite
from benchbase.bundles.wheels import fetch_own_wheels, fetch_wheels, needed_pythons
from benchbase.core.errors import BenchError
from benchbase.core.files import replace_file
from benchbase.core.ownership import MARK
from benchbase.core.text import counted
from benchbase.core.version import VERSION
from benchbase.engine.steps import Step
from benchbase.engine.workspace import Workspace
from benchbase.envs import venv
from benchbase.envs.code import STAMP
from benchbase.envs.environment import Environment
from benchbase.envs.images import packages_for_image
from benchbase.envs.projects import sources_digest
from benchbase.envs.stamps import file_digest
from benchbase.store import archive, documents
from benchbase.store.bundle import FOLDER, HEADER, OWN_WHEELS, SUITE, BundledEnvironment, Header
from benchbase.store.code import is_a_key
from benchbase.store.scratch import NAME, scratch_in
from benchbase.suite.model import Benchmark


def pack(workspace: Workspace, benchmarks: Sequence[Benchmark], output: Path) -> None:
    suite, base = PortableSuite(workspace, benchmarks), workspace.base
    environments = {one.path: one for one in map(workspace.environment, benchmarks) if one}
    # Beside the base, since a temporary folder is often too small for PyTorch.
    with scratch_in(base.root) as scratch:
        tree = scratch / "bundle"
        tree.mkdir()
        with Step(workspace, "bundle", "wheels") as step, tempfile.TemporaryDirectory() as work:
            fetch_own_wheels(step, tree / OWN_WHEELS, work)
            packed = [
                _with_wheels(workspace, step, environment, tree, f"{FOLDER}/wheels/{number}", work)
                for number, environment in enumerate(environments.values())
            ]
        documents.save(tree / HEADER, Header(VERSION, sysconfig.get_platform(), packed))
        for path, text in suite.texts.items():
            replace_file((tree / SUITE).parent / path, text)
        workspace.progress.begin(f"write {output}")
        with archive.writing(output) as writer:
            writer.add(HEADER, tree / HEADER)
            writer.add(f"{OWN_WHEELS}/install.sh", Path(__file__).with_name("install.sh"))
            _add_tree(writer, tree)
            for path, source in suite.files.items():
                writer.add(os.path.normpath(Path(SUITE).parent / path), source)
            _add_prepared(writer, workspace, benchmarks, {output.absolute(), scratch})
        workspace.progress.end("done")


def _with_wheels(
    workspace: Workspace, step: Step, environment: Environment, tree: Path, folder: str, work: str
) -> BundledEnvironment:
    fetch_wheels(step, environment, tree / folder, work)
    wheels = sorted(file.name for file in (tree / folder).glob("*.whl"))
    is_own = not environment.python and not packages_for_image(environment.path)
    return BundledEnvironment(
        name=environment.name,
        variant=environment.variant,
        benchmarks=[benchmark.name for benchmark in workspace.sharing[environment.path]],
        needs=[member.fingerprint for member in environment.members],
        local_packages=list(map(sources_digest, environment.direct)),
        python=venv.minor_version(environment.path) if is_own else None,
        folder=folder,
        wheels=wheels,
        needed_pythons=needed_pythons(environment.path),
        requirements=["{}=={}".format(*parse_wheel_filename(wheel)) for wheel in wheels],
    )


def _add_tree(writer: archive.Writer, tree: Path) -> None:
    """A wheel that several environments hold is stored once."""
    stored: dict[tuple[str, str | None], str] = {}
    for path in sorted(path for path in tree.rglob("*") if path.is_file()):
        name = str(path.relative_to(tree))
        first = stored.setdefault((path.name, file_digest(path, 64)), name)
        if first == name:
            writer.add(name, path)
        else:
            writer.contents.copies[name] = first


def _add_prepared(
    writer: archive.Writer, workspace: Workspace, benchmarks: Sequence[Benchmark], own: set[Path]
) -> None:
    """All that prepare or an install hook may have left under the base."""
    base, folders = workspace.base, dict[Path, None]()
    skipped = own | {base.cache / "summaries", base.cache / "images"}
    for benchmark in benchmarks:
        dirs, code = workspace.dirs(benchmark), workspace.code(benchmark)
        folders |= dict.fromkeys([dirs.data, dirs.extra, dirs.cache, dirs.code])
        skipped |= {dirs.code / name for name in (*(code.sources() if code else ()), STAMP)}
    for benchmark in workspace.suite.benchmarks.values():  # which a copy of the suite would fetch
        if benchmark.definition and base.root / "git" in benchmark.definition.parents:
            folders[benchmark.definition] = None
            skipped.add(benchmark.definition / ".git")
    roots = [folder for folder in folders if base.root in folder.parents and folder.exists()]
    tied = []
    for path in (path for root in roots for path in _walk(root, roots, skipped)):
        name = str(path.relative_to(base.root))

        if target := _target_among(path, roots):
            writer.contents.links[name] = os.path.relpath(target, path.parent)
        elif path.is_dir():
            writer.contents.folders.append(name)
        elif is_a_key(path):
            workspace.progress.warn(f"Left out {path}, which may hold a secret.")
        elif path.is_file():
            writer.add(name, path, watch := _Watch(workspace, path))
            tied += [name] if watch.has_seen_the_base else []
    if tied:
        workspace.progress.warn(
            f"The base's path is written in {counted(len(tied), 'file')}, such as {tied[0]}. "
            "If a benchmark relies on that, install the bundle at the same path."
        )


class _Watch:
    """Looks through a file as it is packed."""

    def __init__(self, workspace: Workspace, path: Path) -> None:
        self._workspace, self._path, self._tail = workspace, path, b""
        self.has_seen_the_base = False

    def __call__(self, chunk: bytes) -> None:
        content, self._tail = self._tail + chunk, chunk[-4096:]
        self.has_seen_the_base |= os.fsencode(self._workspace.base.root) in content
        if self._workspace.secrets.occur_in(content, plain_words=False):
            raise BenchError(
                f"{self._path} holds a secret, which a bundle may not. Delete the file if no "
                "benchmark reads it, or have prepare.py leave the secret out."
            )


def _target_among(path: Path, roots: Sequence[Path]) -> Path | None:
    """Where a link leads, if that is packed too. Any other link is packed as what it leads to."""
    if not path.is_symlink() or path in roots:
        return None
    inside = (root for root in roots if path.resolve().is_relative_to(root.resolve()))
    return next((root / path.resolve().relative_to(root.resolve()) for root in inside), None)


def _walk(folder: Path, roots: Sequence[Path], skipped: Container[Path]) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        leads_back = path.is_symlink() and any(
            up.resolve() == path.resolve() for up in path.parents
        )
        is_a_draft = path.match(f".benchbase-{NAME}")
        if path in skipped or is_a_draft or path.name in ("__pycache__", MARK):
            continue
        if _target_among(path, roots):
            yield path
        elif not leads_back:
            yield path
            yield from _walk(path, roots, skipped) if path.is_dir() else ()
