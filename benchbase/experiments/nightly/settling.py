"""From a night's run to its findings, by way of a second look, and into the ledger."""

from collections.abc import Callable
from typing import NamedTuple

from benchbase.analysis.snapshots import Snapshot
from benchbase.core import interrupts
from benchbase.core.records import replace
from benchbase.core.verdicts import Verdict
from benchbase.experiments.nightly.findings import Finding, Unjudged
from benchbase.experiments.nightly.judge import judge
from benchbase.experiments.nightly.series import Runs, record, record_vanished
from benchbase.store.ledger import Ledger, Trouble


class Settled(NamedTuple):
    finding: Finding
    run: Snapshot  # that it rests on: the night, or its recheck


def settle(
    ledger: Ledger,
    night: Snapshot,
    earlier: Runs,
    min_effect: float,
    run_again: Callable[[dict[str, Finding]], Snapshot],
) -> dict[str, Settled]:
    """Judge a night, have its suspects run again, and enter the findings in the ledger.

    The ledger changes only at the end, so a night that is cut off leaves it as it was.
    """
    first = judge(night, earlier, ledger, min_effect)
    settled = {name: Settled(finding, night) for name, finding in first.items()}
    # An alarm that is open already needs no confirming.
    suspects = {
        name: finding
        for name, finding in first.items()
        if finding.suspect and not finding.open_since
    }
    if suspects:
        recheck = run_again(suspects)
        for name, again in judge(recheck, earlier, ledger, min_effect).items():
            settled[name] = after_recheck(settled[name], Settled(again, recheck))
    with interrupts.deferred():
        for name, (finding, run) in settled.items():
            record(ledger, name, finding, night=night, run=run, runs=earlier)
        record_vanished(ledger, night, earlier)
    return settled


def after_recheck(first: Settled, second: Settled) -> Settled:
    """Return the finding that stands after a recheck, with both runs told in its detail."""
    before, again = first.finding, second.finding
    if not _has_the_last_word(before, again):
        detail = f"{before.detail}; a second run gave {again.detail}"
        return Settled(replace(before, detail=detail), first.run)
    if again.is_alarm:
        outcome = "confirmed by"
    elif again.suspect:
        outcome = "still undecided after"
    else:
        outcome = f"was {before.verdict} ({before.detail}), but not in"
    detail = f"{again.detail}; {outcome} a second run"
    return Settled(replace(again, detail=detail, recheck=second.run.name), second.run)


def _has_the_last_word(first: Finding, again: Finding) -> bool:
    """Tell whether the recheck's finding replaces the first.

    A recheck that ran on other hardware, or that looks as bad without proof, clears nothing.
    """
    if first.verdict is Trouble.FAILED:
        return again.verdict is not Unjudged.SKIPPED
    if first.verdict is Trouble.NOT_JUDGED:
        return again.baseline is not None
    if first.nodes and not first.baseline:  # a first night, held only to its own nodes
        return bool(again.nodes) or again.verdict is Unjudged.NEW
    if first.verdict is Trouble.WORSE and again.is_alarm:
        return again.verdict is Trouble.WORSE and again.baseline is not None
    is_compared = isinstance(again.verdict, Verdict)
    return again.is_alarm or (is_compared and not (first.is_alarm and again.suspect))
