"""Whether a change passes: everything that the baseline measured, shown not to be much worse."""

from collections.abc import Iterable

from benchbase.analysis.changes import Change
from benchbase.analysis.gate import Checklist, Item, ObjectionKind
from benchbase.analysis.peers import LARGE_LOSS, LEAST_SUSPECT
from benchbase.analysis.places import SlowerAlone
from benchbase.core.direction import loss_in
from benchbase.core.text import percent
from benchbase.core.verdicts import Verdict

_HALVING = 0.5


def check_change(
    checklist: Checklist, benchmark: str, required: Iterable[str], change: Change
) -> None:
    """Tick off one benchmark's metrics. `required` names those that its baseline gates on."""

    def item(metric: str) -> Item:
        stands_for_all = metric == change.metric and not change.is_missing
        return Item(benchmark) if stands_for_all else Item(benchmark, metric)

    required = dict.fromkeys(required)
    for metric in required:
        checklist.require(item(metric), "is in the baseline, but was not measured")
    for metric, result in {change.metric: change, **change.metrics}.items():
        is_compared = result.base is not None and result.new is not None
        if result.is_new and result.gates:
            checklist.note_new_result()
        if not is_compared or not (result.gates or metric in required):
            continue
        if result.verdict is Verdict.WORSE:
            size = f", at {percent(result.ratio)}" if result.ratio else ""
            checklist.object_to(item(metric), ObjectionKind.WORSE, f"is worse{size}")
        elif result.verdict in (Verdict.SAME, Verdict.BETTER):
            checklist.clear(item(metric))
        elif result.verdict is not Verdict.INCONCLUSIVE:
            checklist.object_to(
                item(metric), ObjectionKind.NOT_COMPARABLE, f"differs: {result.reason}"
            )
        elif doubt := doubt_about(result):
            checklist.object_to(item(metric), ObjectionKind.UNDECIDED, doubt)
        else:
            checklist.clear(item(metric))
        for place in result.slower_alone:
            _check_place(checklist, item(metric), place)


def doubt_about(change: Change) -> str | None:
    """Say why an undecided change must not pass, or return None if a large loss is ruled out."""
    if change.plausible is None:
        return f"is undecided: {change.reason}"
    slowest, likeliest, fastest = change.plausible
    allowed = loss_in(change.min_effect or 0, change.better)
    looks_much_worse = likeliest < 1 - max(LARGE_LOSS, allowed)
    is_plainly_worse = fastest < 1 - max(LEAST_SUSPECT, allowed)
    if looks_much_worse or is_plainly_worse:
        return f"looks {1 - likeliest:.0%} worse, which the noise leaves undecided"
    if slowest < 1 - max(_HALVING, allowed):
        return "is too noisy to rule out a halving"
    return None


def _check_place(checklist: Checklist, of_metric: Item, place: SlowerAlone) -> None:
    if not place.gates:
        return
    item = Item(of_metric.benchmark, of_metric.metric, place.node, place.device)
    if place.is_proven:
        checklist.object_to(item, ObjectionKind.WORSE, f"is worse, at {percent(place.ratio)}")
    else:
        message = f"is at {percent(place.ratio)}, which more repeats would decide"
        checklist.object_to(item, ObjectionKind.UNDECIDED, message)
