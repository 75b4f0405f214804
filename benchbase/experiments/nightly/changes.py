"""From a benchmark's change against its baseline to a finding."""

from collections.abc import Sequence

from benchbase.analysis.change_gate import check_change
from benchbase.analysis.changes import Change
from benchbase.analysis.gate import Checklist, Objection, ObjectionKind
from benchbase.core.records import replace
from benchbase.core.text import number, percent
from benchbase.core.verdicts import Reason, Verdict
from benchbase.experiments.nightly.findings import Finding
from benchbase.store.ledger import Alarm, Trouble

HEADLINE = "value"
_SUSPICIOUS_SHARE = 0.05  # an undecided loss that is larger is worth a recheck
_MOST_DOUBTS_TOLD = 3


def gating_changes(change: Change) -> dict[str, Change]:
    """Return the change of each metric that gates, with the headline's under `HEADLINE`."""
    gating = {name: metric for name, metric in change.metrics.items() if metric.gates}
    return gating | {HEADLINE: change}


def finding_of(
    name: str, change: Change, required: Sequence[str], baseline: str, alarm: Alarm | None
) -> Finding:
    """Make the finding for a change. `required` names the metrics that the baseline gates on."""
    gating = gating_changes(change)
    doubts = _doubts(name, change, required)
    details = [
        f"{doubt.metric or change.metric} {doubt.message}" for doubt in doubts[:_MOST_DOUBTS_TOLD]
    ]
    details += _movements(change)
    # A metric that is worse counts as mended once it has won back half of what it lost.
    mended_within = {
        key: max(_shortfall(metric) / 2, metric.min_effect or 0)
        for key, metric in gating.items()
        if metric.verdict is Verdict.WORSE
    }
    if alarm and not mended_within:
        changes = change.metrics | gating
        for key, share in alarm.mended_within.items():
            if not _is_mended(changes.get(key), share):
                mended_within[key] = share
        if mended_within:
            details.append(f"nothing shows that {' or '.join(mended_within)} was mended")
    verdict: Verdict | Trouble = change.verdict
    if mended_within:
        verdict = Trouble.WORSE
    elif doubts:
        is_lost = any(doubt.kind is ObjectionKind.MISSING for doubt in doubts)
        verdict = Trouble.LOST if is_lost else Trouble.NOT_JUDGED
    return Finding(
        verdict,
        "; ".join(details),
        baseline,
        suspect=bool(mended_within or doubts) or any(map(_looks_worse, gating.values())),
        metrics=change.metrics,
        ratio=change.ratio,
        mended_within=mended_within,
        better=change.better,
    )


def _movements(change: Change) -> list[str]:
    """Describe the headline and each metric that moved. Failing metrics go before the headline."""
    gating_first = sorted(change.metrics.items(), key=lambda item: not item[1].gates)
    moved = [
        f"{key} {_from_to(metric)}, {metric.verdict}"
        for key, metric in gating_first
        if metric.has_moved and metric.verdict is not Verdict.NOT_COMPARABLE
    ]
    if change.failing_metrics:
        return [*moved, f"value {_from_to(change)}"]
    return [_from_to(change), *moved]


def _doubts(name: str, change: Change, required: Sequence[str]) -> list[Objection]:
    """Return what the gate could not judge. Nodes are held to their own nights elsewhere."""

    def as_a_night_sees(metric: Change) -> Change:
        # Until a few nights tell the noise, one job that is level with the baseline is enough.
        is_level = (
            metric.reason_code is Reason.ONE_JOB and metric.ratio and not _looks_worse(metric)
        )
        return replace(
            metric, slower_alone=(), verdict=Verdict.SAME if is_level else metric.verdict
        )

    others = {key: as_a_night_sees(metric) for key, metric in change.metrics.items()}
    checklist = Checklist()
    check_change(checklist, name, required, replace(as_a_night_sees(change), metrics=others))
    return checklist.close(if_empty="could not be compared").not_judged


def _shortfall(change: Change) -> float:
    return 1 - (change.speed or 0)


def _is_mended(change: Change | None, within: float) -> bool:
    """Tell whether the value is back. A noisy or lenient night that finds no change is not enough."""
    if change and change.ratio:
        return _shortfall(change) < within
    return bool(change and change.verdict in (Verdict.SAME, Verdict.BETTER))


def _from_to(change: Change) -> str:
    values = f"{number(change.base)} -> {number(change.new)} {change.units}".rstrip()
    return f"{values} ({percent(change.ratio)})" if change.ratio else values


def _looks_worse(change: Change) -> bool:
    """Tell whether a change is undecided, but a large loss if it is real."""
    is_large = abs((change.ratio or 1) - 1) > max(_SUSPICIOUS_SHARE, change.min_effect or 0)
    return change.verdict is Verdict.INCONCLUSIVE and is_large and (change.speed or 1) < 1
