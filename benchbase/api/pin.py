"""Pinning a suite's requirements, perhaps only after measuring them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from benchbase.backends.choice import open_candidates
from benchbase.core.errors import BenchError, PhaseError
from benchbase.core.records import Struct
from benchbase.core.text import shorten
from benchbase.engine.opening import Asked, request_of
from benchbase.engine.pin import PinOptions, pin_groups, resolve_group, write_pins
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
        try:
            resolved = resolve_group(workspace, group, wanted)
        except PhaseError as error:
            context.progress.note(f"error: {error}")
            yield "", False
            continue
        if how.verify and not (how.check or how.dry_run):
            yield from (outcomes := verified(workspace, selected, resolved, request, budget))
            if not all(is_good for _, is_good in outcomes):
                yield f"The pins of {group.name} are unchanged.", False
                continue
        for pinned in resolved:
            changes = shorten("; ".join(pinned.changes), 400)
            if not changes and (how.check or pinned.needs.is_stamped):
                yield f"{pinned.path} is current", True
            elif how.check or how.dry_run:
                yield f"{pinned.path} is out of date: {changes}. Run `bench pin`.", not how.check
            else:
                write_pins(pinned)
                listed = f": {changes}" if changes and pinned.needs.pinned else ""
                yield f"Wrote {pinned.path}{listed}", True
