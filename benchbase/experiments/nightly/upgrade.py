"""From a ledger of format 1, or none, to explicit series: the stored nights are gone through."""

from benchbase.analysis.snapshots import Snapshot
from benchbase.core.records import replace
from benchbase.core.users import owner_of
from benchbase.core.verdicts import Status, Verdict
from benchbase.experiments.nightly import series as rules
from benchbase.experiments.nightly.findings import Finding
from benchbase.experiments.nightly.judge import judge
from benchbase.experiments.nightly.series import Runs
from benchbase.experiments.nightly.settling import Settled, after_recheck
from benchbase.store.ledger import Attempt, Ledger, NightOutcome
from benchbase.store.request import Kind
from benchbase.store.upgrade import FirstLedger

_MIN_EFFECT = 0.01  # what those nights were given is not stored


def upgraded(first: FirstLedger, runs: Runs) -> Ledger:
    """Build today's ledger by going through the stored nights and acceptances in order."""
    ledger = Ledger([], [], [])
    rechecks = {run.request.rechecks: run for run in runs.values() if run.request.rechecks}
    for run in runs.values():
        if run.request.kind is Kind.NIGHT:
            night = replace(run, user=run.user or owner_of(run.path))
            outcome = NightOutcome.INTERRUPTED
            if run.complete:
                listed = first.alarms.get(run.name, [])
                outcome = _replay(ledger, night, rechecks.get(run.name), listed, runs)
            ledger.begin(Attempt(run.name, run.started, outcome=outcome))
        for acceptance in first.accepted:
            if acceptance.run == run.name:
                rules.accept(ledger, run, acceptance)
    ledger.accepted = list(first.accepted)  # also those whose runs are gone
    return ledger


def _replay(
    ledger: Ledger, night: Snapshot, recheck: Snapshot | None, listed: list[str], runs: Runs
) -> NightOutcome:
    """Enter a stored night in the ledger, and return its outcome.

    Only the benchmarks that were in doubt, or have an alarm open, are judged again.
    """
    suspects = {*listed, *(recheck.benchmarks if recheck else ())}
    doubted = suspects | {series.benchmark for series in ledger.series if series.alarm}
    findings = judge(night, runs, ledger, _MIN_EFFECT) if doubted else {}
    again = judge(recheck, runs, ledger, _MIN_EFFECT) if recheck else {}
    outcome = NightOutcome.OK
    for name, measured in night.benchmarks.items():
        settled = Settled(findings[name] if name in doubted else Finding(Verdict.SAME, ""), night)
        if recheck and name in again:
            settled = after_recheck(settled, Settled(again[name], recheck))
        elif name in suspects:
            settled = Settled(replace(settled.finding, suspect=True), night)
        if name in doubted or measured.status is Status.OK:
            rules.record(ledger, name, settled.finding, night=night, run=settled.run, runs=runs)
        if settled.finding.is_alarm:
            outcome = NightOutcome.ALARM
    return outcome
