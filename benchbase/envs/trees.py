"""Writing a commit's files into a repository of our own, and proving that they are the commit's."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from benchbase.envs.git import Git, GitError

# These are git's modes for them.
_LINK = "120000"
_SUBMODULE = "160000"


class TreeEntry(NamedTuple):
    """One path of a commit's tree."""

    mode: str
    object: str
    name: str

    @property
    def is_submodule(self) -> bool:
        return self.mode == _SUBMODULE

    @property
    def is_file(self) -> bool:
        return self.mode not in (_LINK, _SUBMODULE)


def write_tree(git: Git, commit: str) -> list[TreeEntry]:
    """Check a commit out, and return its paths. Git can leave files out and still exit with 0."""
    git.run("checkout", "--quiet", "--detach", commit)
    entries = []
    for item in git.items("ls-tree", "-r", "-z", commit):
        about, _, name = item.partition("\t")
        mode, _, object_id = about.split()
        entries.append(TreeEntry(mode, object_id, name))
    for entry in entries:
        if not entry.is_submodule and not _is_as_committed(git, entry):
            raise GitError("checkout", git.folder, f"{entry.name} is not as the commit has it")
    return entries


def _is_as_committed(git: Git, entry: TreeEntry) -> bool:
    path = git.folder / entry.name
    if entry.mode == _LINK:
        return path.is_symlink() and _object_id(path, like=entry.object) == entry.object
    if path.is_symlink() or not path.is_file():
        return False
    if _object_id(path, like=entry.object) == entry.object:
        return True
    # Its attributes may have had git convert it, as `eol=crlf` does. This converts it back.
    return git.run("hash-object", "--", entry.name) == entry.object


def _object_id(path: Path, like: str) -> str:
    """Return git's name for the bytes of a file or a link, in the same kind of hash as `like`."""
    hashed = hashlib.new("sha1" if len(like) == 40 else "sha256", usedforsecurity=False)
    hashed.update(b"blob %d\0" % path.lstat().st_size)
    if path.is_symlink():
        hashed.update(os.fsencode(os.readlink(path)))
    else:
        with path.open("rb") as file:
            while chunk := file.read(2**20):
                hashed.update(chunk)
    return hashed.hexdigest()
