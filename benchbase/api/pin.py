"""Pinning a suite's requirements, perhaps only after measuring them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from benchbase.backends.choice import open_candidates
from benchbase.core.errors import BenchError, PhaseError
from benchbase.core.records import Struct
from benchbase.core.verdicts import Word
from benchbase.engine.opening import request_of
from benchbase.engine.pin import (
    PinnedText,
    PinOptions,
    pin_groups,
    resolve_group,
    write_pins,
    write_pylock,
)
from benchbase.engine.workspace import Workspace
from benchbase.envs.environment import Environment
from benchbase.envs.needs import Needs
from benchbase.envs.requirements import read_constraints
from benchbase.experiments.ab import Budget as Budget
from benchbase.experiments.verifying import verified
from benchbase.store.base import Context
from benchbase.store.request import RunOptions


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

    @property
    def may_write(self) -> bool:
        return not (self.check or self.dry_run)


class PinState(Word):
    CURRENT = "current"
    OUT_OF_DATE = "out of date"
    WRITTEN = "written"


class PinsResult(Struct, frozen=True):
    """What became of one pinned file or pylock.toml."""

    path: Path
    state: PinState
    changes: Sequence[str] = ()


class ForeignLock(Struct, frozen=True):
    """A lock that another tool wrote, and that pinning leaves alone."""

    benchmark: str
    path: Path | None
    problem: str | None  # why it no longer fits its project


class Verification(Struct, frozen=True):
    """What measuring the new pins showed for one benchmark."""

    detail: str
    is_harmless: bool


class HeldBack(Struct, frozen=True):
    """An install group that keeps its pins, since the new ones were not shown to be harmless."""

    group: str


class Unresolved(Struct, frozen=True):
    """An install group whose requirements cannot be resolved."""

    error: PhaseError


PinStep = PinsResult | ForeignLock | Verification | HeldBack | Unresolved


def pin(
    context: Context, options: RunOptions, pinning: Pinning, budget: Budget
) -> Iterator[PinStep]:
    """Pin each install group, and yield each step's result as soon as it is known."""
    if options.on not in (None, "local") and not pinning.verify:
        raise BenchError("Only --verify runs benchmarks. Add it, or leave out --on.")
    candidates, request = open_candidates(context, request_of(context, options), whole_groups=True)
    workspace = candidates[0].workspace
    selected = [candidate.benchmark for candidate in candidates]
    limits = [line for path in pinning.constraints for line in read_constraints(path).constraints]
    wanted = PinOptions(
        limits, pinning.upgrade, pinning.upgrade_package, pinning.hashes, pinning.pip_compile
    )
    groups = pin_groups(workspace, selected)
    context.base.create(context.progress)
    for group in groups:
        locked = [member for member in group.members if member.has_its_own_lock]
        if not pinning.pylock:
            yield from (_foreign_lock(member, group) for member in locked)
        limiting = [_foreign_lock(member, group) for member in group.members if member.versions]
        yield from limiting
        if any(lock.problem for lock in limiting):
            continue
        if not pinning.pylock and len(locked) == len(group.members):
            continue
        try:
            resolved = resolve_group(workspace, group, wanted)
        except PhaseError as error:
            yield Unresolved(error)
            continue
        if pinning.verify and pinning.may_write:
            outcomes = verified(workspace, selected, resolved, request, budget)
            verifications = [Verification(*outcome) for outcome in outcomes]
            yield from verifications
            if not all(verification.is_harmless for verification in verifications):
                yield HeldBack(group.name)
                continue
        yield from _write_group(workspace, group, resolved, pinning)


def _write_group(
    workspace: Workspace, group: Environment, resolved: Sequence[PinnedText], pinning: Pinning
) -> Iterator[PinsResult]:
    for pinned in resolved:
        if not pinned.needs.has_its_own_lock:
            yield _update_pins(pinned, pinning)
        if pinning.may_write and (path := write_pylock(workspace, group, pinned, pinning.pylock)):
            yield PinsResult(path, PinState.WRITTEN)


def _update_pins(pinned: PinnedText, pinning: Pinning) -> PinsResult:
    if not pinned.changes and (pinning.check or pinned.needs.is_stamped):
        return PinsResult(pinned.needs.lock or pinned.path, PinState.CURRENT)
    if not pinning.may_write:
        return PinsResult(pinned.path, PinState.OUT_OF_DATE, pinned.changes)
    write_pins(pinned)
    # In a first pinned file everything is new, which is not worth listing.
    return PinsResult(pinned.path, PinState.WRITTEN, pinned.changes if pinned.needs.pinned else ())


def _foreign_lock(member: Needs, group: Environment) -> ForeignLock:
    path = member.versions.path if member.versions else member.lock
    return ForeignLock(member.name, path, member.stale_lock(group.minor_version))
