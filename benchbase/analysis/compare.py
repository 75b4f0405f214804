"""What changed between two runs, and whether it is more than noise."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from benchbase.analysis.alignment import aligned
from benchbase.analysis.change_gate import check_change
from benchbase.analysis.changes import Change, Question, answer, described, incomparable, only_in
from benchbase.analysis.differences import changed_values
from benchbase.analysis.gate import Checklist, DeviceId, Gate, Item, Objection, ObjectionKind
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
_MOST_NAMED = 5
_OF_PEERS = (ObjectionKind.SLOW, ObjectionKind.UNDECIDED)


class Comparison(Struct, frozen=True):
    base: Snapshot
    new: Snapshot
    benchmarks: dict[str, Change]
    differences: list[str]
    gate: Gate

    @property
    def profiles(self) -> dict[str, Shift]:
        """Where the time went instead, for each benchmark that both runs profiled."""
        shifts = {}
        for name, change in self.benchmarks.items():
            base_profile = load_profile(Path(self.base.path), name)
            new_profile = load_profile(Path(self.new.path), name)
            if shift := shift_between(base_profile, new_profile, change):
                shifts[name] = shift
        return shifts

    @property
    def regressions(self) -> list[str]:
        return [name for name, change in self.benchmarks.items() if change.is_regression]

    @property
    def counted(self) -> list[str]:
        """The benchmarks that both runs passed, and that have a ratio."""
        return [
            name
            for name, change in self.benchmarks.items()
            if change.ratio and self.base.benchmarks[name].status is Status.OK
        ]

    @property
    def left_out(self) -> list[str]:
        counted = set(self.counted)
        return [name for name in self.benchmarks if name not in counted]

    @property
    def overall(self) -> float | None:
        """The mean speed of the new run over the base's. Above 1 is faster."""
        return self.speed_over(weights_of(self.new, self.counted))

    def speed_over(self, weights: dict[str, float]) -> float | None:
        speeds = [(self.benchmarks[name].speed or 1, weight) for name, weight in weights.items()]
        return weighted_geometric_mean(speeds) if speeds else None


def weights_of(run: Snapshot, names: Sequence[str]) -> dict[str, float]:
    weights = {name: weight for name in names if (weight := run.benchmarks[name].weight)}
    return weights or dict.fromkeys(names, 1.0)


def shared_weights(comparisons: Sequence[Comparison]) -> dict[str, float]:
    """Return the weights of the benchmarks that count in every comparison."""
    everywhere = set.intersection(*(set(comparison.counted) for comparison in comparisons))
    return weights_of(
        comparisons[0].base, [name for name in comparisons[0].counted if name in everywhere]
    )


def score_over(run: Snapshot, weights: dict[str, float]) -> float | None:
    results = run.benchmarks
    return score_of((results[name].total, results[name].better, weights[name]) for name in weights)


def compare_with_first(
    runs: Sequence[Snapshot],
    known: Sequence[Snapshot],
    min_effect: float,
    allow_missing: Sequence[str] = (),
) -> list[Comparison]:
    """Compare each later run with the first of `runs`.

    `known` holds other runs, oldest first. Noise is learnt from those that came before.
    """
    everything = aligned([*known, *runs])
    base, *others = everything[len(known) :]
    known = everything[: len(known)]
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
    """Compare two runs that are aligned already."""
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
    """Return each benchmark's change between two runs that are aligned already.

    With `one_side_will_do`, a single job is taken to have the noise of the other side's jobs.
    """
    changes: dict[str, Change] = {}
    questions: dict[tuple[str, str], Question] = {}
    answers: dict[str, dict[str, Change]] = defaultdict(dict)
    names = list({**base.benchmarks, **new.benchmarks})
    for name in names:
        old, now = base.benchmarks.get(name), new.benchmarks.get(name)
        if settled := _without_a_test(old, now):
            headlines = (side.headline if side else None for side in (old, now))
            changes[name] = described(settled, *headlines)
        elif old and now:
            history = _like_runs(name, new, earlier)
            for metric_name in {**now.metrics, **old.metrics}:
                before, after = old.metrics.get(metric_name), now.metrics.get(metric_name)
                if not (before and after):
                    unpaired = only_in(is_new=after is not None)
                    answers[name][metric_name] = described(unpaired, before, after)
                    continue
                before, after = on_shared_places(before, after, _follows_nodes(base, new))
                after = after.judged_with(before)
                questions[name, metric_name] = Question(
                    before,
                    after,
                    min_effect=after.least_change(min_effect),
                    earlier=[_like_metrics(metric_name, after, runs) for runs in history],
                    jobs_at_once=now.jobs_at_once,
                )
    for (name, metric_name), change in _answered(questions, gate_alpha, one_side_will_do).items():
        answers[name][metric_name] = change
    for name, by_metric in answers.items():
        changes[name] = _under_the_headline(by_metric, base.benchmarks[name], new.benchmarks[name])
    return {name: changes[name] for name in names}


def _answered(
    questions: dict[tuple[str, str], Question], gate_alpha: float, one_side_will_do: bool
) -> dict[tuple[str, str], Change]:
    """Answer the questions in two families, so that what is only shown costs the gate no power."""
    answers: dict[tuple[str, str], Change] = {}
    for gates, alpha in ((True, gate_alpha), (False, SIDE_ALPHA)):
        family = {key: asked for key, asked in questions.items() if asked.new.gates == gates}
        changes = answer(list(family.values()), alpha, one_side_will_do)
        answers.update(zip(family, changes, strict=True))
    return answers


def _under_the_headline(by_metric: dict[str, Change], old: Measured, now: Measured) -> Change:
    """Return the headline's change, holding those of the other metrics."""
    headline = now.workload.metric if now.workload.metric in old.metrics else old.workload.metric
    others = {name: change for name, change in by_metric.items() if name != headline}
    return replace(by_metric[headline], metrics=others, metric=headline)


def _follows_nodes(base: Snapshot, new: Snapshot) -> bool:
    return base.request.each_node and new.request.each_node


def _gate(
    base: Snapshot, new: Snapshot, changes: dict[str, Change], allow_missing: Sequence[str]
) -> Gate:
    """Return the gate of a comparison, in which the new run must also pass its own.

    A node that was slow in both runs has not regressed.
    """
    checklist = Checklist(allow_missing)
    for name in base.benchmarks:
        checklist.require(Item(name), "is in the baseline, but was not run")
    known_nodes = {
        node for measured in base.benchmarks.values() for node, _ in _places_of(measured)
    }
    of_new = [
        reason
        for reason in new.objections
        if reason.kind not in _OF_PEERS or reason.node not in known_nodes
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
            checklist.add(_unlike_in_method(name, old, now))
        elif name in explained or old.status is now.status is Status.SKIPPED:
            checklist.excuse(Item(name))
        elif now.status is Status.SKIPPED:
            checklist.object_to(
                Item(name), ObjectionKind.SKIPPED, "ran in the baseline, but was skipped"
            )
        else:
            checklist.object_to(
                Item(name), ObjectionKind.NOT_COMPARABLE, f"differs: {change.reason}"
            )
    checklist.add(of_new)
    if base.damage:
        checklist.object_to(Item(), ObjectionKind.UNTESTED, f"{base.name} has lost its manifest")
    return checklist.close(if_empty="nothing could be compared")


def _unlike_in_method(name: str, old: Measured, now: Measured) -> list[Objection]:
    """Return what keeps two values of one workload from standing for the same thing."""
    objections = []
    is_one_kind = all(len(set(side.hosts.values())) <= 1 for side in (old, now))
    if is_one_kind and now.jobs_at_once != old.jobs_at_once:
        message = f"ran {now.jobs_at_once} at once, where the baseline ran {old.jobs_at_once}"
        objections.append(Objection(ObjectionKind.NOT_COMPARABLE, message, name))
    for metric, why in old.measured_otherwise(now).items():
        objections.append(Objection(ObjectionKind.NOT_COMPARABLE, f"differs: {why}", name, metric))
    return objections


def threshold_objections(name: str, measured: Measured) -> list[Objection]:
    return [
        Objection(ObjectionKind.NO_LIMIT, f"has a threshold that {why}", name, metric)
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
    lost: dict[tuple[str, DeviceId], None] = {}
    for node, device in sorted(before - after, key=str):
        if node in nodes_now:
            lost[node, device] = None
        elif follows_nodes and node not in explained:
            lost[node, None] = None
    message = "is in the baseline, but has no result"
    return [
        Objection(ObjectionKind.MISSING, message, name, None, node, device) for node, device in lost
    ]


def _without_a_test(old: Measured | None, now: Measured | None) -> Change | None:
    """Return the change of a benchmark whose values cannot be compared, or None if they can."""
    if old is None or now is None:
        return only_in(is_new=now is not None)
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
    """Return a line for each difference in arguments or sizes.

    Sizes are known only from a result. Units belong to each metric, and are compared there.
    """
    keys = ("arguments", "sizes") if old.values and now.values else ("arguments",)
    return changed_values(
        *({key: getattr(side.workload, key) for key in keys} for side in (old, now))
    )


def _like_runs(name: str, new: Snapshot, earlier: Sequence[Snapshot]) -> list[list[Measured]]:
    """Return the recent results of the same series, grouped by their software.

    A step across a change of software is a result, and not noise.
    """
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
        same = (measured.software, context.code.hash, context.settings, context.tuned)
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
    """Return a line for each difference that could bear on a result.

    A line that does not hold for every benchmark names those for which it does.
    """
    ran = [
        name
        for name, old in base.benchmarks.items()
        if name in new.benchmarks
        and Status.SKIPPED not in (old.status, new.benchmarks[name].status)
    ]
    affected = defaultdict(list)
    for name in ran:
        for line in new.differences_from(base, name):
            affected[line].append(name)
    return [
        line if len(names) == len(ran) else f"{line} ({_first_few(names)})"
        for line, names in affected.items()
    ]


def _first_few(names: list[str]) -> str:
    shown = ", ".join(names[:_MOST_NAMED])
    return f"{shown}, ..." if len(names) > _MOST_NAMED else shown
