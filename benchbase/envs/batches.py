"""The calls of an installer that fill an environment.

A lock is installed as it stands. Resolving it again would undo its overrides, and pip checks hashes
only in a call in which every package has one.
"""

from collections.abc import Sequence

from benchbase.core.records import Struct
from benchbase.envs.environment import Environment
from benchbase.envs.projects import local_path


class InstallBatch(Struct, frozen=True):
    """The requirements of one call of an installer."""

    lines: list[str]
    constraints: list[str]
    is_complete: bool  # so that nothing is resolved
    afresh: bool


def batches(
    environment: Environment, named: Sequence[str], direct: Sequence[str], afresh: bool
) -> list[InstallBatch]:
    """Split the requirements by name and by address into what the locks settle, and the rest."""
    constraints = environment.constraint_lines
    is_listed = bool(environment.bundled or environment.shared or environment.is_listed)
    if is_listed:
        settled = {*named, *direct}
    else:
        locked = [*_locked_named(environment), *_compiled_with_hashes(environment)]
        settled = {*locked, *locked_direct(environment)}
        named = [*locked, *named]
    lines = list(dict.fromkeys([*named, *direct]))
    if not settled:
        return [InstallBatch(lines, constraints, is_complete=False, afresh=afresh)]

    hashed = [line for line in lines if line in settled and " --hash" in line]
    # An editable project is built here, since the last batch may take it from the cache.
    editable = {line for line in lines if line.startswith("-")}
    unhashed = [
        line for line in lines if line in editable or (line in settled and " --hash" not in line)
    ]
    others = [line for line in lines if line not in settled]
    planned = [
        InstallBatch(hashed, constraints, is_complete=True, afresh=afresh),
        InstallBatch(unhashed, constraints, is_complete=True, afresh=afresh),
        # Afresh, it would install some of the locked packages again, without their hashes.
        InstallBatch(
            others, [*constraints, *locked_versions(environment)], is_complete=False, afresh=False
        ),
    ]
    return [batch for batch in planned if batch.lines]


def _locked_named(environment: Environment) -> list[str]:
    locks = [member.pinned for member in environment.members if member.lock and member.pinned]
    return [line for lock in locks for line in lock.content.named]


def _compiled_with_hashes(environment: Environment) -> list[str]:
    locks = [member.versions for member in environment.members if member.versions]
    return [line for lock in locks for line in lock.named if " --hash" in line]


def locked_versions(environment: Environment) -> list[str]:
    """Return the locks' pins without their hashes, to hold other requirements to them."""
    return [line.partition(" --hash")[0] for line in _locked_named(environment)]


def locked_addresses(environment: Environment) -> list[str]:
    """Return the commits that other tools' locks give, to override the branches that projects name."""
    lines = []
    for member in environment.members:
        if member.versions:
            lines += member.versions.addresses_among(member.requirements)
    return lines


def locked_direct(environment: Environment) -> set[str]:
    """Return the requirements by address whose own dependencies a lock already lists."""
    lines: set[str] = set()
    for member in environment.members:
        if member.lock and member.pinned:
            lines.update(member.pinned.content.direct)
            folder = member.folder.resolve()
            lines.update(line for line in member.requirements.direct if local_path(line) == folder)
    return lines
