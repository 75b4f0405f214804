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
_SUSPICIOUS = 0.05


def gating_changes(change: Change) -> dict[str, Change]:
    gating = {name: metric for name, metric in change.metrics.items() if metric.gates}
    return gating | {HEADLINE: change}


def finding_of(
    name: str, change: Change, required: Sequence[str], baseline: str, alarm: Alarm | None
) -> Finding:
    """`required` names the metrics that the baseline gates on."""
    gating = gating_changes(change)
    moved = [
        f"{key} {_from_to(metric)}, {metric.verdict}"
        for key, metric in sorted(change.metrics.items(), key=lambda item: not item[1].gates)
        if metric.has_moved and metric.verdict is not Verdict.NOT_COMPARABLE
    ]
    parts = [_from_to(change), *moved]
    if change.failing_metrics:
        parts = [*moved, f"value {_from_to(change)}"]
    within = {
        key: max(_shortfall(metric) / 2, metric.min_effect or 0)
        for key, metric in gating.items()
        if metric.verdict is Verdict.WORSE
    }
    if alarm and not within:
        every = change.metrics | gating
        for key, share in alarm.mended_within.items():
            if not _is_mended(every.get(key), share):
                within[key] = share
        if within:
            parts.append(f"nothing shows that {' or '.join(within)} was mended")
    doubts = _doubts(name, change, required)
    parts[:0] = [f"{doubt.metric or change.metric} {doubt.message}" for doubt in doubts[:3]]
    verdict: Verdict | Trouble = change.verdict
    if within:
        verdict = Trouble.WORSE
    elif doubts:
        is_lost = any(doubt.kind is ObjectionKind.MISSING for doubt in doubts)
        verdict = Trouble.LOST if is_lost else Trouble.NOT_JUDGED
    return Finding(
        verdict,
        "; ".join(parts),
        baseline,
        suspect=bool(within or doubts) or any(map(_looks_worse, gating.values())),
        metrics=change.metrics,
        ratio=change.ratio,
        mended_within=within,
        better=change.better,
    )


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
    """Neither a noisy night nor a lenient one is enough: its value must be back."""
    if change and change.ratio:
        return _shortfall(change) < within
    return bool(change and change.verdict in (Verdict.SAME, Verdict.BETTER))


def _from_to(change: Change) -> str:
    values = f"{number(change.base)} -> {number(change.new)} {change.units}".rstrip()
    return f"{values} ({percent(change.ratio)})" if change.ratio else values


def _looks_worse(change: Change) -> bool:
    is_large = abs((change.ratio or 1) - 1) > max(_SUSPICIOUS, change.min_effect or 0)
    return change.verdict is Verdict.INCONCLUSIVE and is_large and (change.speed or 1) < 1
