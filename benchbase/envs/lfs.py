"""Git LFS: putting a checkout's large files in the place of their pointers."""

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from benchbase.core import ownership
from benchbase.core.errors import PhaseError
from benchbase.envs.git import Git, GitError
from benchbase.envs.stamps import file_digest
from benchbase.envs.trees import TreeEntry

_LARGEST_POINTER_BYTES = 1024
_POINTER = re.compile(
    rb"version https://\S+\r?\n(?s:.*)oid sha256:([0-9a-f]{64})\r?\nsize (\d+)\s*"
)


class Pointer(NamedTuple):
    """What git holds in place of a large file."""

    sha256: str
    size_bytes: int

    def in_store(self, store: Path) -> Path:
        return store / "objects" / self.sha256[:2] / self.sha256[2:4] / self.sha256

    def stands_for(self, file: Path) -> bool:
        if not os.access(file, os.R_OK) or file.stat().st_size != self.size_bytes:
            return False
        return file_digest(file, length=64) == self.sha256


class Unavailable(PhaseError):
    """A large file could not be had. The caller knows the remedy."""


def pointer_in(file: Path) -> Pointer | None:
    if not file.is_file() or file.stat().st_size > _LARGEST_POINTER_BYTES:
        return None
    match = _POINTER.fullmatch(file.read_bytes())
    return Pointer(match[1].decode(), int(match[2])) if match else None


def pointers_among(git: Git, entries: Iterable[TreeEntry]) -> dict[str, Pointer]:
    """Return the pointers of a fresh checkout by name, without the files that only look like one."""
    pointers = {}
    for entry in entries:
        if entry.is_file and (pointer := pointer_in(git.folder / entry.name)):
            pointers[entry.name] = pointer
    if not pointers:
        return {}
    # Each file has three items: its name, the attribute's name and the attribute's value.
    answers = git.items("check-attr", "-z", "--stdin", "filter", stdin=_null_separated(pointers))
    filters = dict(zip(answers[::3], answers[2::3], strict=True))
    return {name: pointer for name, pointer in pointers.items() if filters[name] == "lfs"}


def fill_in(
    git: Git,
    pointers: dict[str, Pointer],
    remote: str,
    store: Path | None = None,
    working_tree: Path | None = None,
) -> None:
    """Take each file from the user's store or working tree, which are only read, or else fetch it."""
    fetched_into = git.folder / ".git" / "lfs"
    lacking = []
    for name, pointer in pointers.items():
        sources = [pointer.in_store(store)] if store else []
        if working_tree:
            sources.append(working_tree / name)
        if not _fill(git.folder / name, pointer, sources):
            lacking.append(name)
    if lacking:
        problem = _fetch(git, remote)
        for name in lacking:
            pointer = pointers[name]
            if not _fill(git.folder / name, pointer, [pointer.in_store(fetched_into)]):
                raise Unavailable(f"{name} is kept in Git LFS, and cannot be fetched: {problem}.")
        ownership.discard(fetched_into)
    if pointers:  # or a build that asks git for its version would find the checkout modified
        git.run(
            "update-index", "--assume-unchanged", "-z", "--stdin", stdin=_null_separated(pointers)
        )


def _fill(file: Path, pointer: Pointer, sources: Sequence[Path]) -> bool:
    """Replace a pointer by the first of `sources` that it stands for, and say whether any did."""
    for source in sources:
        if pointer.stands_for(source):
            with ownership.drafted(file) as draft:
                shutil.copyfile(source, draft)
                shutil.copymode(file, draft)
            return True
    return False


def _fetch(git: Git, remote: str) -> str:
    """Fetch the files of the commit that is checked out, and return why any could be missing."""
    if not git.ask("lfs", "version"):
        return "git-lfs is not installed"
    try:
        git.run("lfs", "fetch", "--include=", "--exclude=", remote, git.run("rev-parse", "HEAD"))
    except GitError as error:
        return error.reason
    return "the server did not send it"


def _null_separated(names: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(name) + b"\0" for name in names)
