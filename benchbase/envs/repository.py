"""Questions to a user's git repository. Nothing here writes to it."""

import os
import tempfile
from pathlib import Path
from typing import Any

from benchbase.core.caches import once_a_command
from benchbase.core.errors import BenchError
from benchbase.core.records import Struct
from benchbase.envs.checkout import borrowing
from benchbase.envs.git import Git


def repository_of(folder: Path) -> "Repository | None":
    if not folder.is_dir():
        return None
    root = Git(folder).ask("rev-parse", "--show-toplevel")
    return Repository(Path(root)) if root else None


@once_a_command
def commit_of(folder: Path, base: Path) -> dict[str, Any]:
    """Return the commit that the folder is checked out from, if git tracks it."""
    if not any((parent / ".git").exists() for parent in (folder, *folder.parents)):
        return {"commit": None}
    # A colleague may have fetched it.
    is_fetched = base / "git" in folder.parents
    git = Git(folder, options=["-c", f"safe.directory={folder}"] if is_fetched else [])
    try:
        if not git.run("ls-files"):
            return {"commit": None}
        commit = git.ask("rev-parse", "--verify", "--quiet", "HEAD") or None
        changes = git.run("status", "--porcelain", "--no-renames", "--untracked-files=normal", ".")
    except BenchError:  # a run does not need to know
        return {"commit": None}
    return {"commit": commit, "modified": bool(changes)}


class Repository(Struct, frozen=True):
    root: Path

    @property
    def _git(self) -> Git:
        return Git(self.root)

    def find(self, ref: str) -> str | None:
        """Return the commit that a ref names, if any.

        A pull request's clone often has `main` only as `origin/main`, so that is tried too.
        """
        for name in (ref, f"origin/{ref}"):
            verify = ("rev-parse", "--verify", "--quiet", "--end-of-options")
            if commit := self._git.ask(*verify, f"{name}^{{commit}}"):
                return commit
        return None

    @property
    def is_shallow(self) -> bool:
        return self._git.run("rev-parse", "--is-shallow-repository") == "true"

    def fork_point(self, first: str, second: str) -> str | None:
        return self._git.ask("merge-base", first, second) or None

    def line_between(self, old: str, new: str) -> list[str]:
        """Return a line of commits, each a parent of the next, from `old` to `new`.

        If `old` is no ancestor of `new`, it starts where they forked, and is empty if they never
        did. It follows first parents where those lead to its start, so a merge stands for the
        branch that is not on it.
        """
        start = self.fork_point(old, new)
        if not start:
            return []
        listing = self._git.run("rev-list", "--ancestry-path", "--parents", f"{start}..{new}")
        parents_of = {row[0]: row[1:] for row in map(str.split, listing.splitlines())}
        leading_back = {start, *parents_of}
        line = [new]
        while line[-1] != start:
            line.append(next(parent for parent in parents_of[line[-1]] if parent in leading_back))
        return line[::-1]

    def parents(self, commit: str) -> list[str]:
        return self._git.run("rev-parse", f"{commit}^@").split()

    def subject(self, commit: str) -> str:
        options = ("-1", "--no-show-signature", "--encoding=UTF-8", "--format=%s")
        return os.fsencode(self._git.run("log", *options, commit, "--")).decode(errors="replace")

    def changed_files(self, old: str, new: str) -> list[str]:
        """Return the names of the files that differ between two commits.

        A partial clone may lack the two trees, so a repository of our own fetches them.
        """
        with tempfile.TemporaryDirectory() as folder:
            git = borrowing(self._git, Path(folder))
            names = git.items("diff-tree", "-r", "-z", "--name-only", old, new)
        return [os.fsencode(name).decode(errors="replace") for name in names]

    def untracked(self) -> set[Path]:
        """Return the files that git neither tracks nor ignores."""
        names = self._git.items("ls-files", "-z", "--others", "--exclude-standard")
        return {self.root / name for name in names}

    def uncommitted(self) -> set[str]:
        """Return the names of the files that differ from HEAD, or that git does not know yet."""
        options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all")
        return {item[3:] for item in self._git.items("status", *options)}

    def ignored(self) -> set[Path]:
        """Return what git ignores. A folder stands for all that is in it."""
        options = ("--others", "--ignored", "--exclude-standard", "--directory")
        return {self.root / name for name in self._git.items("ls-files", "-z", *options)}
