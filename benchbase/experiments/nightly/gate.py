"""Whether a night passes: each benchmark of the suite and of the baselines, with no alarm open."""

from collections.abc import Mapping, Sequence

from benchbase.analysis.gate import Checklist, Gate, Item, ObjectionKind
from benchbase.core.verdicts import Verdict
from benchbase.experiments.nightly.findings import Finding, Unjudged
from benchbase.store.ledger import Series, Trouble

_KINDS = {
    Trouble.WORSE: ObjectionKind.WORSE,
    Trouble.FAILED: ObjectionKind.FAILED,
    Trouble.LOST: ObjectionKind.MISSING,
    Trouble.HARDWARE: ObjectionKind.HARDWARE,
    Trouble.NOT_JUDGED: ObjectionKind.UNDECIDED,
}
_PASSING = (Verdict.SAME, Verdict.BETTER, Verdict.INCONCLUSIVE, Unjudged.NEW)


def gate_of_night(
    suite: Sequence[str], findings: Mapping[str, Finding], unchecked: Sequence[Series]
) -> Gate:
    """Return the night's gate. `suite` names the benchmarks that the night was to run."""
    checklist = Checklist()
    for name in suite:
        checklist.require(Item(name), "was not judged")
    for name, finding in findings.items():
        if isinstance(finding.verdict, Trouble):
            checklist.object_to(Item(name), _KINDS[finding.verdict], finding.detail)
        elif finding.verdict is Unjudged.SKIPPED:
            checklist.excuse(Item(name))
        elif finding.verdict in _PASSING:
            checklist.clear(Item(name))
    for series in unchecked:
        assert series.alarm
        message = f"has an alarm open since {series.alarm.night}: {series.alarm.detail}"
        checklist.object_to(Item(series.benchmark), ObjectionKind.UNTESTED, message)
    return checklist.close(if_empty="nothing ran")
