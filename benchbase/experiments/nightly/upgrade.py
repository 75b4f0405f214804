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
    ledger = Ledger([], [], [])
    rechecks = {run.request.rechecks: run for run in runs.values() if run.request.rechecks}
    for run in runs.values():
        if run.request.kind is Kind.NIGHT:
            night, outcome = (
                replace(run, user=run.user or owner_of(run.path)),
                NightOutcome.INTERRUPTED,
            )
            if run.complete:
                listed = first.alarms.get(run.name, [])
                outcome = _replay(ledger, night, rechecks.get(run.name), listed, runs)
            ledger.begin(Attempt(run.name, run.started, outcome=outcome))
        for acceptance in (one for one in first.accepted if one.run == run.name):
            rules.accept(ledger, run, acceptance)
    ledger.accepted = list(first.accepted)  # also those whose runs are gone
    return ledger


def _replay(
    ledger: Ledger, night: Snapshot, recheck: Snapshot | None, listed: list[str], runs: Runs
) -> NightOutcome:
    """Only what was in doubt is judged again, with what has had an alarm open since."""
    suspects = {*listed, *(recheck.benchmarks if recheck else ())}
    doubted = suspects | {one.benchmark for one in ledger.series if one.alarm}
    found = judge(night, runs, ledger, _MIN_EFFECT) if doubted else {}
    again = judge(recheck, runs, ledger, _MIN_EFFECT) if recheck else {}
    outcome = NightOutcome.OK
    for name, measured in night.benchmarks.items():
        one = Settled(found[name] if name in doubted else Finding(Verdict.SAME, ""), night)
        if recheck and name in again:
            one = after_recheck(one, Settled(again[name], recheck))
        elif name in suspects:
            one = Settled(replace(one.finding, suspect=True), night)
        if name in doubted or measured.status is Status.OK:
            rules.record(ledger, night, one.run, name, one.finding, runs)
        outcome = NightOutcome.ALARM if one.finding.is_alarm else outcome
    return outcome
