"""What changed between two runs, and whether it is more than noise."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from benchbase.analysis.alignment import aligned
from benchbase.analysis.change_gate import check_change
from benchbase.analysis.changes import Change, Question, answer, described, incomparable, only_in
from benchbase.analysis.differences import changed_circumstances, changed_values
from benchbase.analysis.gate import Checklist, Device, Gate, Item, Kind, Objection
from benchbase.analysis.metrics import Metric
from benchbase.analysis.pairing import on_shared_places
from benchbase.analysis.places import Place, values_by_place
from benchbase.analysis.profiles import Shift, shift_between
from benchbase.analysis.snapshots import Measured, Snapshot
from benchbase.analysis.summary import score_of
from benchbase.core.records import Struct, replace
from benchbase.core.verdicts import Reason, Status, Verdict
from benchbase.stats.intervals import weighted_geometric_mean
from benchbase.stats.ratios import FAMILY_ALPHA, SIDE_ALPHA
from benchbase.store.profiles import load_profile

_RECENT_RUNS = 30
_OF_PEERS = (Kind.SLOW, Kind.UNDECIDED)


class Comparison(Struct, frozen=True):
    base: Snapshot
    new: Snapshot
    benchmarks: dict[str, Change]
    differences: list[str]
    gate: Gate

    @property
    def profiles(self) -> dict[str, Shift]:
        runs = [Path(run.path) for run in (self.base, self.new)]
        return {
            name: shift
            for name, change in self.benchmarks.items()
            if (
                shift := shift_between(
                    load_profile(runs[0], name), load_profile(runs[1], name), change
                )
            )
        }

    @property
    def regressions(self) -> list[str]:
        return [name for name, change in self.benchmarks.items() if change.is_regression]

    @property
    def counted(self) -> list[str]:
        """Those that both runs passed, and that have a ratio."""
        changes, base = self.benchmarks.items(), self.base.benchmarks
        return [name for name, change in changes if change.ratio and base[name].status is Status.OK]

    @property
    def left_out(self) -> list[str]:
        counted = set(self.counted)
        return [name for name in self.benchmarks if name not in counted]

    @property
    def overall(self) -> float | None:
        """Above 1 is faster, whichever way each metric points."""
        return self.speed_over(weights_of(self.new, self.counted))

    def speed_over(self, weights: dict[str, float]) -> float | None:
        speeds = [(self.benchmarks[name].speed or 1, weight) for name, weight in weights.items()]
        return weighted_geometric_mean(speeds) if speeds else None


def weights_of(run: Snapshot, names: Sequence[str]) -> dict[str, float]:
    weights = {name: weight for name in names if (weight := run.benchmarks[name].weight)}
    return weights or dict.fromkeys(names, 1.0)


def shared_weights(comparisons: Sequence[Comparison]) -> dict[str, float]:
    """Of the benchmarks that count in all of them."""
    everywhere = set.intersection(*(set(comparison.counted) for comparison in comparisons))
    return weights_of(comparisons[0].base, [n for n in comparisons[0].counted if n in everywhere])


def score_over(run: Snapshot, weights: dict[str, float]) -> float | None:
    measured = ((run.benchmarks[name], weight) for name, weight in weights.items())
    return score_of((one.total, one.better, weight) for one, weight in measured)


def compare_with_first(
    runs: Sequence[Snapshot],
    known: Sequence[Snapshot],
    min_effect: float,
    allow_missing: Sequence[str] = (),
) -> list[Comparison]:
    """`known` holds other runs, oldest first. Noise is learnt from those that came before."""
    everything = aligned([*known, *runs])
    known, (base, *others) = everything[: len(known)], everything[len(known) :]
    comparisons = []
    for new in others:
        earlier = [run for run in known if run.started < max(base.started, new.started)]
        comparisons.append(compare(base, new, earlier, min_effect, allow_missing))
    return comparisons


def compare(
    base: Snapshot,
    new: Snapshot,
    earlier: Sequence[Snapshot],
    min_effect: float,
    allow_missing: Sequence[str] = (),
) -> Comparison:
    """Of runs that are aligned already."""
    changes = changes_between(base, new, earlier, min_effect)
    gate = _gate(base, new, changes, allow_missing)
    return Comparison(base, new, changes, differences(base, new), gate)


def changes_between(
    base: Snapshot,
    new: Snapshot,
    earlier: Sequence[Snapshot],
    min_effect: float,
    *,
    one_side_will_do: bool = False,
    gate_alpha: float = FAMILY_ALPHA,
) -> dict[str, Change]:
    """Of runs that are aligned already. With `one_side_will_do`, one job has the other side's noise."""
    changes: dict[str, Change] = {}
    questions: dict[tuple[str, str], Question] = {}
    answers: dict[str, dict[str, Change]] = defaultdict(dict)
    names = list({**base.benchmarks, **new.benchmarks})
    for name in names:
        old, now = base.benchmarks.get(name), new.benchmarks.get(name)
        if settled := _without_a_test(old, now):
            changes[name] = described(
                settled, *(side.headline if side else None for side in (old, now))
            )
        elif old and now:
            history = _like_runs(name, new, earlier)
            for key in {**now.metrics, **old.metrics}:
                before, after = old.metrics.get(key), now.metrics.get(key)
                if not (before and after):
                    answers[name][key] = described(only_in(after is not None), before, after)
                    continue
                before, after = on_shared_places(before, after, _follows_nodes(base, new))
                after = after.judged_with(before)
                questions[name, key] = Question(
                    before,
                    after,
                    min_effect=after.least_change(min_effect),
                    earlier=[_like_metrics(key, after, runs) for runs in history],
                    jobs_at_once=now.jobs_at_once,
                )
    # What is only shown has its own share of false alarms, so that it costs the gate no power.
    for gates, alpha in ((True, gate_alpha), (False, SIDE_ALPHA)):
        family = {key: asked for key, asked in questions.items() if asked.new.gates == gates}
        for (name, key), change in zip(
            family, answer(list(family.values()), alpha, one_side_will_do), strict=True
        ):
            answers[name][key] = change
    for name, by_metric in answers.items():
        old, now = base.benchmarks[name], new.benchmarks[name]
        headline = now.workload["metric"]
        headline = headline if headline in old.metrics else old.workload["metric"]
        changes[name] = replace(by_metric.pop(headline), metrics=by_metric, metric=headline)
    return {name: changes[name] for name in names}


def _follows_nodes(base: Snapshot, new: Snapshot) -> bool:
    return base.request.each_node and new.request.each_node


def _gate(
    base: Snapshot, new: Snapshot, changes: dict[str, Change], allow_missing: Sequence[str]
) -> Gate:
    """The new run must pass its own gate too. A node that was slow in both has not regressed."""
    checklist = Checklist(allow_missing)
    for name in base.benchmarks:
        checklist.require(Item(name), "is in the baseline, but was not run")
    known = {node for measured in base.benchmarks.values() for node, _ in _places_of(measured)}
    of_new = [
        reason
        for reason in new.objections
        if reason.kind not in _OF_PEERS or reason.node not in known
    ]
    explained = {reason.benchmark for reason in of_new}
    for name, now in new.benchmarks.items():
        old, change = base.benchmarks.get(name), changes[name]
        checklist.add(threshold_objections(name, now))
        if now.values and not change.metric:
            checklist.note_new_result()
        if old is None:
            continue
        if change.metric:
            checklist.excuse(Item(name))  # each of its metrics is required in its stead
            check_change(checklist, name, old.gating, change)
            checklist.add(_lost_places(name, old, now, _follows_nodes(base, new), of_new))
            is_one_kind = len({*old.hosts.values()}) <= 1 and len({*now.hosts.values()}) <= 1
            if is_one_kind and now.jobs_at_once != old.jobs_at_once:
                message = (
                    f"ran {now.jobs_at_once} at once, where the baseline ran {old.jobs_at_once}"
                )
                checklist.object_to(Item(name), Kind.NOT_COMPARABLE, message)
        elif name in explained or old.status is now.status is Status.SKIPPED:
            checklist.excuse(Item(name))
        elif now.status is Status.SKIPPED:
            checklist.object_to(Item(name), Kind.SKIPPED, "ran in the baseline, but was skipped")
        else:
            checklist.object_to(Item(name), Kind.NOT_COMPARABLE, f"differs: {change.reason}")
    checklist.add(of_new)
    if base.damage:
        checklist.object_to(Item(), Kind.UNTESTED, f"{base.name} has lost its manifest")
    return checklist.close(if_empty="nothing could be compared")


def threshold_objections(name: str, measured: Measured) -> list[Objection]:
    return [
        Objection(Kind.NO_LIMIT, f"has a threshold that {why}", name, metric)
        for metric, why in measured.unusable_thresholds.items()
    ]


def _places_of(measured: Measured) -> set[Place]:
    return {place for metric in measured.metrics.values() for place in values_by_place(metric)}


def _lost_places(
    name: str, old: Measured, now: Measured, follows_nodes: bool, told: Sequence[Objection]
) -> list[Objection]:
    """Return the baseline's nodes and GPUs that have no result, where the runs share their nodes."""
    before, after = _places_of(old), _places_of(now)
    nodes_now = {node for node, _ in after}
    if nodes_now.isdisjoint(node for node, _ in before):
        return []
    explained = {reason.node for reason in told if reason.benchmark == name}
    lost: dict[tuple[str, Device], None] = {}
    for node, device in sorted(before - after, key=str):
        if node in nodes_now:
            lost[node, device] = None
        elif follows_nodes and node not in explained:
            lost[node, None] = None
    message = "is in the baseline, but has no result"
    return [Objection(Kind.MISSING, message, name, None, node, device) for node, device in lost]


def _without_a_test(old: Measured | None, now: Measured | None) -> Change | None:
    if old is None or now is None:
        return only_in(now is not None)
    if now.status not in (Status.OK, Status.SKIPPED) and old.status is Status.OK:
        return Change(Verdict.WORSE, Reason.NEWLY_FAILS, f"it newly fails: {now.problem}")
    if not old.values or now.status is not Status.OK:
        reason = f"it is {old.status} in the base run and {now.status} in the new"
        return incomparable(Reason.NO_RESULT, reason)
    if not now.values:
        return incomparable(Reason.NO_RESULT, "it has no value")
    changed = changed_workload(old, now)
    return incomparable(Reason.OTHER_WORKLOAD, "; ".join(changed)) if changed else None


def changed_workload(old: Measured, now: Measured) -> list[str]:
    """Sizes are known only from a result. Units belong to each metric, and are compared there."""
    keys = ("arguments", "sizes") if old.values and now.values else ("arguments",)
    return changed_values(*({key: side.workload[key] for key in keys} for side in (old, now)))


def _like_runs(name: str, new: Snapshot, earlier: Sequence[Snapshot]) -> list[list[Measured]]:
    """Like runs, by their software: a step across a change of it is a result, not noise."""
    key = new.series_key(name)
    alike = (
        run.benchmarks[name]
        for run in reversed(earlier)
        if name in run.benchmarks
        and run.benchmarks[name].status is Status.OK
        and run.series_key(name) == key
    )
    by_software = defaultdict(list)
    for measured in reversed(list(islice(alike, _RECENT_RUNS))):
        context = measured.context
        same = (measured.software, context["code"]["hash"], context["settings"], context["tuned"])
        by_software[repr(same)].append(measured)
    return list(by_software.values())


def _like_metrics(key: str, like: Metric, runs: list[Measured]) -> list[Metric]:
    metrics = (measured.metrics[key] for measured in runs if key in measured.metrics)
    return [
        metric
        for metric in metrics
        if metric.units == like.units and min(metric.values) >= 0 and metric.value > 0
    ]


def differences(base: Snapshot, new: Snapshot) -> list[str]:
    """In all that could bear on a result. What holds for all benchmarks is said once."""
    shared = [name for name in base.benchmarks if name in new.benchmarks]
    ran = [
        n for n in shared if "skipped" not in (base.benchmarks[n].status, new.benchmarks[n].status)
    ]
    affected = defaultdict(list)
    for name in ran:
        for line in changed_circumstances(base.circumstances(name), new.circumstances(name)):
            affected[line].append(name)
    return [
        line
        if len(names) == len(ran)
        else f"{line} ({', '.join(names[:5])}{', ...' * (len(names) > 5)})"
        for line, names in affected.items()
    ]
