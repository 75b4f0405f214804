"""Checks of the base's folder: its permissions, its locks and its free space."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from benchbase.core.users import owner_of
from benchbase.doctor.check import Check
from benchbase.store import sharing
from benchbase.store.base import Base
from benchbase.store.locks import has_locks

_ROOMY_BYTES = 10 * 2**30
_CRAMPED_BYTES = 100 * 2**20


def check_base(base: Base) -> Iterator[Check]:
    nearest = next(path for path in (base.root, *base.root.parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        yield Check("base", "error", f"{base.root} is not writable. Choose another --base.")
        return
    state = "is writable" if nearest == base.root else "will be made on first use"
    problems = list(check_sharing(base)) if nearest == base.root else []
    yield from problems or [Check("base", "ok", f"{base.root} {state}")]
    if not has_locks(nearest):
        remedy = "Run one command at a time on it, or choose a --base on another."
        yield Check("locks", "warning", f"The base's file system has no locks. {remedy}")
    free = shutil.disk_usage(nearest).free
    detail = f"{free / 2**30:.1f} GiB free"
    if free >= _ROOMY_BYTES:
        yield Check("disk space", "ok", detail)
    else:
        detail += ". A PyTorch environment for GPUs takes about 6 GiB."
        yield Check("disk space", "warning" if free >= _CRAMPED_BYTES else "error", detail)


def check_sharing(base: Base) -> Iterator[Check]:
    """Check a base that a group is meant to use, or that holds someone else's files."""
    root = shlex.quote(str(base.root))
    group = base.root.stat().st_gid
    is_mixed = any(path.lstat().st_uid != os.geteuid() for path in base.root.iterdir())
    if not sharing.is_shared(base.root):
        if is_mixed and os.geteuid():
            remedy = f"chgrp -R GROUP {root} && chmod -R g+rwX {root} && chmod g+s {root}"
            yield Check("base", "warning", f"It holds another user's files. To share it: {remedy}")
        return
    closed: dict[int, Path] = {}  # by owner, the first path that the group cannot use
    for path in sharing.closed_paths(base.root):
        closed.setdefault(path.lstat().st_uid, path)
    for owner, path in closed.items():
        find_files = f"find {root} -user {owner} ! -type l"
        remedy = f"{find_files} -exec chgrp {group} {{}} + -exec chmod g=u {{}} +"
        remedy += " -type d -exec chmod g+s {} +"
        detail = f"The group cannot use {path}. {owner_of(path) or 'Its owner'} or root has to run: {remedy}"
        yield Check("base", "warning" if owner == os.geteuid() else "error", detail)
    umask = int(re.findall(r"Umask:\s*(\d+)", Path("/proc/self/status").read_text())[0], 8)
    if umask & 0o070 and base.runs.exists() and not sharing.overrides_umask(base.runs):
        detail = f"Your umask, {umask:03o}, shuts the group out of what you make, and no ACL overrides it."
        remedy = f"Use `umask {umask & ~0o070:03o}`, or have the owner run: setfacl -R -d -m g::rwx {root}"
        yield Check("base", "warning", f"{detail} {remedy}")
