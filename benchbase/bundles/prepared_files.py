"""Packing what was prepared under the base, as far as the benchmarks need it."""

import os
from collections.abc import Container, Iterator, Sequence
from pathlib import Path

from benchbase.bundles.data import needed_data
from benchbase.core import credential_files
from benchbase.core.errors import BenchError
from benchbase.core.files import read_head
from benchbase.core.ownership import MARK
from benchbase.core.text import counted, listed
from benchbase.engine.workspace import Workspace
from benchbase.envs.code import MADE_STAMP, STAMP
from benchbase.store import archive, prepared
from benchbase.store.scratch import NAME
from benchbase.suite.model import Benchmark


def prepared_files(
    workspace: Workspace, benchmarks: Sequence[Benchmark], ours: set[Path]
) -> tuple[list[Path], list[Path]]:
    """Return what is to be packed, and the folders of the base that it is taken from."""
    base = workspace.base
    folders: dict[Path, None] = {}
    needed: set[Path] = set()
    skipped = ours | {base.cache / "summaries", base.cache / "images"}
    for benchmark in benchmarks:
        dirs = workspace.dirs(benchmark)
        code = workspace.code(benchmark)
        folders |= dict.fromkeys([dirs.data, dirs.extra, dirs.cache, dirs.code])
        needed |= needed_data(workspace, benchmark) | {dirs.code}
        installed = [*code.sources(), *code.data_links()] if code else []
        skipped |= {dirs.code / name for name in (*installed, STAMP, MADE_STAMP)}
    roots = [folder for folder in folders if base.root in folder.parents and folder.exists()]
    waiting = [path for path in needed if any(map(path.is_relative_to, roots))]
    chosen: set[Path] = set()
    while waiting:
        start = waiting.pop()
        if start in chosen or not skipped.isdisjoint([start, *start.parents]):
            continue
        paths = [start]
        if start.is_dir() and not _target_among(start, roots):
            paths += _walk(start, roots, skipped)
        for path in paths:
            chosen.add(path)
            target = _target_among(path, roots)  # what a link leads to is needed too
            if target and os.path.lexists(target):
                waiting.append(target)
    _say_what_stays(workspace, roots, chosen, skipped)
    return sorted(chosen), roots


def _say_what_stays(
    workspace: Workspace, roots: Sequence[Path], chosen: set[Path], skipped: Container[Path]
) -> None:
    """Name what lies in the base's folders and is not packed."""
    touched = chosen | {parent for path in chosen for parent in path.parents}
    staying = [
        str(path.relative_to(workspace.base.root))
        for root in roots
        for path in sorted(root.iterdir())
        if path not in touched and path not in skipped and path.name != prepared.FOLDER
        if path.name not in ("__pycache__", MARK)
    ]
    if staying:
        workspace.progress.note(
            f"Left out {listed(staying, 5)}, which no selected benchmark made or names. "
            "If one reads it, give its path in that benchmark's entry."
        )


def add_prepared(
    writer: archive.Writer, workspace: Workspace, benchmarks: Sequence[Benchmark], ours: set[Path]
) -> None:
    """Add what these benchmarks need of all that was prepared or put under the base."""
    paths, roots = prepared_files(workspace, benchmarks, ours)
    naming_the_base = []
    for path in paths:
        name = str(path.relative_to(workspace.base.root))
        if target := _target_among(path, roots):
            writer.contents.links[name] = os.path.relpath(target, path.parent)
        elif path.is_dir():
            writer.contents.folders.append(name)
        elif path.is_file() and _is_credential(name, path):
            workspace.progress.warn(f"Left out {path}, which may hold a secret.")
        elif path.is_file():
            check = ContentCheck(workspace, path)
            writer.add(name, path, check)
            if check.has_seen_the_base:
                naming_the_base.append(name)
    if naming_the_base:
        files = counted(len(naming_the_base), "file")
        workspace.progress.warn(
            f"The base's path is written in {files}, such as {naming_the_base[0]}. "
            "If a benchmark relies on that, install the bundle at the same path."
        )


def _is_credential(name: str, path: Path) -> bool:
    if path.stat().st_size > credential_files.SMALL_BYTES or prepared.FOLDER in path.parts:
        return False
    head = read_head(path, 100).encode()
    return credential_files.is_credential(name) or credential_files.is_private_key(head)


class ContentCheck:
    """Looks through a file as it is packed: it refuses secrets, and notes the base's path."""

    def __init__(self, workspace: Workspace, path: Path) -> None:
        self._workspace = workspace
        self._path = path
        self._tail = b""
        self._secrets = workspace.secrets.without_words()
        # A corpus of code is full of what looks like secrets. Ours would be in a file of settings.
        self._is_small = path.stat().st_size <= credential_files.SMALL_BYTES
        self.has_seen_the_base = False

    def __call__(self, chunk: bytes) -> None:
        content = self._tail + chunk  # a secret may lie across two chunks
        self._tail = chunk[-4096:]
        self.has_seen_the_base |= os.fsencode(self._workspace.base.root) in content
        has_a_form = self._is_small and credential_files.has_unmistakable_secret(content)
        if has_a_form or self._secrets.values_occur_in(content):
            raise BenchError(
                f"{self._path} holds a secret, which a bundle may not. Delete the file if no "
                "benchmark reads it, or have prepare.py leave the secret out."
            )


def _target_among(path: Path, roots: Sequence[Path]) -> Path | None:
    """Return where a link leads, if that is packed too. Another link is packed as its target."""
    if not path.is_symlink() or path in roots:
        return None
    target = path.resolve()
    for root in roots:
        if target.is_relative_to(root.resolve()):
            return root / target.relative_to(root.resolve())
    return None


def _walk(folder: Path, roots: Sequence[Path], skipped: Container[Path]) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        leads_back = path.is_symlink() and any(
            parent.resolve() == path.resolve() for parent in path.parents
        )
        is_a_draft = path.match(f".benchbase-{NAME}")
        if path in skipped or is_a_draft or path.name in ("__pycache__", MARK):
            continue
        if _target_among(path, roots):
            yield path
        elif not leads_back:
            yield path
            if path.is_dir():
                yield from _walk(path, roots, skipped)
