"""Pinning a suite's requirements, perhaps only after measuring them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from benchbase.backends.choice import open_candidates
from benchbase.core.errors import BenchError, PhaseError
from benchbase.core.records import Struct
from benchbase.core.text import shorten
from benchbase.engine.opening import Asked, request_of
from benchbase.engine.pin import (
    PinnedText,
    PinOptions,
    pin_groups,
    resolve_group,
    write_pins,
    write_pylock,
)
from benchbase.envs.environment import Environment
from benchbase.envs.needs import Needs
from benchbase.envs.requirements import read_constraints
from benchbase.experiments.ab import Budget as Budget
from benchbase.experiments.verifying import verified
from benchbase.store.base import Context


class Pinning(Struct, frozen=True):
    constraints: Sequence[Path]
    upgrade: bool
    upgrade_package: Sequence[str]
    hashes: bool | None
    pip_compile: Sequence[str]
    check: bool
    dry_run: bool
    verify: bool
    pylock: bool


def pin(context: Context, asked: Asked, how: Pinning, budget: Budget) -> Iterator[tuple[str, bool]]:
    """Yields a line for each outcome, and whether it is a good one. A failure to resolve is noted."""
    if asked.get("on", "local") != "local" and not how.verify:
        raise BenchError("Only --verify runs benchmarks. Add it, or leave out --on.")
    candidates, request = open_candidates(context, request_of(context, asked), whole_groups=True)
    workspace, selected = candidates[0].workspace, [one.benchmark for one in candidates]
    limits = [line for path in how.constraints for line in read_constraints(path).constraints]
    wanted = PinOptions(limits, how.upgrade, how.upgrade_package, how.hashes, how.pip_compile)
    groups = pin_groups(workspace, selected)
    context.base.create(context.progress)
    for group in groups:
        yield from (
            _of_a_lock(m, group) for m in group.members if m.has_its_own_lock and not how.pylock
        )
        limited = [member for member in group.members if member.versions]
        outcomes = [_of_a_lock(member, group) for member in limited]
        yield from outcomes
        if not all(is_good for _, is_good in outcomes):
            continue
        if not how.pylock and all(member.has_its_own_lock for member in group.members):
            continue
        try:
            resolved = resolve_group(workspace, group, wanted)
        except PhaseError as error:
            context.progress.note(f"error: {error}")
            yield "", False
            continue
        if how.verify and not (how.check or how.dry_run):
            yield from (outcomes := list(verified(workspace, selected, resolved, request, budget)))
            if not all(is_good for _, is_good in outcomes):
                yield f"The pins of {group.name} are unchanged.", False
                continue
        for pinned in resolved:
            if not pinned.needs.has_its_own_lock:
                yield _written(pinned, how)
            if not (how.check or how.dry_run) and (
                path := write_pylock(workspace, group, pinned, how.pylock)
            ):
                yield f"Wrote {path}", True


def _written(pinned: PinnedText, how: Pinning) -> tuple[str, bool]:
    changes = shorten("; ".join(pinned.changes), 400)
    if not changes and (how.check or pinned.needs.is_stamped):
        return f"{pinned.needs.lock or pinned.path} is current", True
    if how.check or how.dry_run:
        return f"{pinned.path} is out of date: {changes}. Run `bench pin`.", not how.check
    write_pins(pinned)
    return f"Wrote {pinned.path}" + (
        f": {changes}" if changes and pinned.needs.pinned else ""
    ), True


def _of_a_lock(member: Needs, group: Environment) -> tuple[str, bool]:
    if problem := member.stale_lock(group.minor_version):
        return problem, False
    lock = member.versions.path if member.versions else member.lock
    return f"{member.name} has {lock}. To change it, use the tool that wrote it.", True
