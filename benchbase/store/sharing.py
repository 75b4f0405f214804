"""A base that a group shares. Its folder is setgid and writable by that group."""

import os
import stat
import struct
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from benchbase.store import withheld

_MOST_CHECKED = 200_000  # a dataset may hold millions of files
_SHARED = stat.S_ISGID | stat.S_IWGRP
_DEFAULT_ACL = "system.posix_acl_default"
_OWNER, _GROUP, _OTHERS = 0x01, 0x04, 0x20  # the tags of acl(5)'s three basic entries


def is_shared(root: Path) -> bool:
    return root.exists() and root.stat().st_mode & _SHARED == _SHARED


def open_to_group(path: Path) -> None:
    """Give the group the owner's rights to a path of ours.

    A folder also gets a default ACL, which takes the place of everyone's umask for what is made in
    it.
    """
    status = path.lstat()
    if status.st_uid != os.geteuid() or stat.S_ISLNK(status.st_mode):
        return
    mode = stat.S_IMODE(status.st_mode)
    is_folder = stat.S_ISDIR(status.st_mode)
    owners_rights_for_group = (mode & stat.S_IRWXU) >> 3
    wanted = mode | owners_rights_for_group | (stat.S_ISGID if is_folder else 0)
    if wanted != mode:
        path.chmod(wanted)
    if is_folder and not overrides_umask(path):
        entries = ((_OWNER, 7), (_GROUP, 7), (_OTHERS, mode & 5))
        acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry, -1) for entry in entries)
        with suppress(OSError):  # `bench doctor` then asks for a umask
            os.setxattr(path, _DEFAULT_ACL, acl)


def overrides_umask(folder: Path) -> bool:
    try:
        return bool(os.getxattr(folder, _DEFAULT_ACL))
    except OSError:
        return False


def _everything_in(folder: Path) -> Iterator[Path]:
    """Yield a folder and all that is under it, the upper levels first."""
    yield folder
    queue = deque([folder])
    while queue:
        with suppress(OSError):
            for entry in list(os.scandir(queue.popleft())):
                yield Path(entry)
                if entry.is_dir(follow_symlinks=False):
                    queue.append(Path(entry))


def share(base: Path, *folders: Path) -> None:
    """Open to the group what other programs made: some choose a private mode, whatever the ACL."""
    if not is_shared(base):
        return
    for folder in folders:
        if not folder.is_relative_to(base):
            continue
        for path in _everything_in(folder):
            with suppress(OSError):  # a colleague's command may have removed it
                open_to_group(path)


def closed_paths(root: Path) -> Iterator[Path]:
    """Yield what a member of the base's group, other than its owner, could not use."""
    group = root.stat().st_gid
    for path in islice(_everything_in(root), _MOST_CHECKED):
        if root / withheld.FOLDER in path.parents:  # these are private on purpose
            continue
        with suppress(OSError):
            status = path.lstat()
            if stat.S_ISDIR(status.st_mode):
                needed = os.R_OK | os.W_OK | os.X_OK
            elif path.suffix in (".lock", ".build", ".log"):
                needed = os.R_OK | os.W_OK
            else:  # other files are replaced, and never written to
                needed = os.R_OK
            granted = status.st_mode >> 3 if status.st_gid == group else status.st_mode
            if granted & needed != needed:
                yield path
