"""From a ledger of format 1, or none, to explicit series: the stored nights are gone through."""

from benchbase.core.records import replace
from benchbase.core.verdicts import Status, Verdict
from benchbase.experiments.nightly import series as rules
from benchbase.experiments.nightly.findings import Finding
from benchbase.experiments.nightly.judge import judge
from benchbase.experiments.nightly.series import Runs
from benchbase.experiments.nightly.settling import Settled, after_recheck
from benchbase.store.ledger import Attempt, FirstLedger, Ledger, Outcome
from benchbase.store.request import Kind


def upgraded(first: FirstLedger, runs: Runs, min_effect: float = 0.01) -> Ledger:
    """A night that it lists was run again, but only the runs tell whether that alarm held."""
    ledger = Ledger([], [], [])
    rechecks = {run.request.rechecks: run for run in runs.values() if run.request.rechecks}
    for run in runs.values():
        if run.request.kind is Kind.NIGHT and not run.complete:
            ledger.begin(Attempt(run.name, run.started, outcome=Outcome.INTERRUPTED))
        elif run.request.kind is Kind.NIGHT:
            listed = set(first.alarms.get(run.name, ())) & run.benchmarks.keys()
            found = judge(run, runs, ledger, min_effect) if listed else {}
            recheck = rechecks.get(run.name) if listed else None
            again = judge(recheck, runs, ledger, min_effect) if recheck else {}
            outcome = Outcome.OK
            for name, measured in run.benchmarks.items():
                one = Settled(Finding(Verdict.SAME, ""), run)
                if name in listed:
                    one = Settled(replace(found[name], suspect=True), run)
                if recheck and name in listed and name in again:
                    one = after_recheck(one, Settled(again[name], recheck))
                if name in listed or measured.status is Status.OK:
                    rules.record(ledger, run, one.run, name, one.finding, runs)
                outcome = Outcome.ALARM if one.finding.is_alarm else outcome
            ledger.begin(Attempt(run.name, run.started, outcome=outcome))
        for acceptance in (one for one in first.accepted if one.run == run.name):
            rules.accept(ledger, run, acceptance)
    ledger.accepted = list(first.accepted)  # also those whose runs are gone
    return ledger
