"""Judging a night's run against its series. It changes nothing."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from benchbase.analysis.alignment import aligned
from benchbase.analysis.changes import Change
from benchbase.analysis.compare import changes_between, differences, threshold_objections
from benchbase.analysis.differences import changed_values
from benchbase.analysis.gate import Objection, ObjectionKind
from benchbase.analysis.metrics import Metric
from benchbase.analysis.peers import LARGE_LOSS
from benchbase.analysis.snapshots import Measured, Snapshot
from benchbase.core.records import asdict, replace
from benchbase.core.text import number
from benchbase.core.verdicts import Status, Verdict
from benchbase.experiments.nightly import series as rules
from benchbase.experiments.nightly.changes import HEADLINE, finding_of, gating_changes
from benchbase.experiments.nightly.findings import Finding, Unjudged
from benchbase.experiments.nightly.nodes import with_nodes
from benchbase.experiments.nightly.series import Runs, members
from benchbase.store.ledger import Ledger, Series, Trouble

_LATEST_NIGHTS = 3
_MOST_TOLD = 3  # of the objections or hosts in a finding's detail
_ALPHA = 0.03  # less than a comparison gets, because a doubtful night is judged twice
# Of a run's own objections, those that neither a failed status nor a slow node stands for.
_UNTOLD = (
    ObjectionKind.SKIPPED,
    ObjectionKind.NO_LIMIT,
    ObjectionKind.HARDWARE,
    ObjectionKind.MISSING,
    ObjectionKind.NOT_COMPARABLE,
)


class _Comparison(NamedTuple):
    """A benchmark's result against its baseline."""

    change: Change
    required: Sequence[str]  # the metrics that the baseline gates on
    baseline: str  # the night that gave the headline
    nights: Runs  # those of every series, with their metrics named as tonight's are


class _Median(NamedTuple):
    metric: Metric
    night: Snapshot


def judge(run: Snapshot, runs: Runs, ledger: Ledger, min_effect: float) -> dict[str, Finding]:
    """Return a finding for each benchmark of the run. `runs` are the earlier ones."""
    series_by_name = {name: rules.starting(ledger, run, name, runs) for name in run.benchmarks}
    comparisons = _compare_with_baselines(run, runs, series_by_name, min_effect)
    findings = {}
    for name, series in series_by_name.items():
        comparison = comparisons.get(name)
        good = _last_good(ledger, run, series, runs)
        finding = _without_a_comparison(ledger, run, name, good, can_compare=bool(comparison))
        finding = finding or _with_another_workload(ledger, run, name, runs)
        if finding is None and comparison:
            change, required, baseline, nights = comparison
            finding = finding_of(name, change, required, baseline, series.alarm)
            if finding.is_alarm and good and _has_crept(nights[good.name], name, change):
                good = runs[baseline]
        finding = finding or _new(ledger, run, name, good)
        accepted = rules.accepted_night(ledger, name, runs)
        has_places = run.request.each_node or run.benchmarks[name].columns
        if has_places or (series.alarm and series.alarm.nodes):
            finding = with_nodes(
                finding, run, series, runs, accepted_night=accepted, min_effect=min_effect
            )
        objections = _objections(run, name, accepted)
        if objections and not finding.is_alarm:
            finding = _objected_to(finding, objections)
        if good:
            changed = differences(replace(good, benchmarks={name: good.benchmarks[name]}), run)
            finding = replace(
                finding, differences=finding.differences or changed, last_good=good.name
            )
        if alarm := rules.alarm_of(ledger, run, name, finding):
            finding = replace(finding, open_since=alarm.night)
        findings[name] = finding
    return findings


def _compare_with_baselines(
    run: Snapshot, runs: Runs, series_by_name: Mapping[str, Series], min_effect: float
) -> dict[str, _Comparison]:
    """Compare each benchmark that has a value and a baseline, all in one comparison."""
    *earlier, tonight = aligned([*_nights_of_the_series(runs, series_by_name), run])
    nights = {night.name: night for night in earlier}
    references, baselines = {}, {}
    software, variables = {}, {}
    for name, series in series_by_name.items():
        if rules.has_value(run, name) and (recent := members(series.baseline, name, nights)):
            anchors = members(series.anchors, name, nights)
            references[name], baseline = _reference(tonight, name, anchors, recent, min_effect)
            baselines[name] = baseline.name
            software.update(baseline.software)
            variables.update(baseline.variables)
    composite = replace(tonight, benchmarks=references, software=software, variables=variables)
    changes = changes_between(
        composite, tonight, earlier, min_effect, one_side_will_do=True, gate_alpha=_ALPHA
    )
    return {
        name: _Comparison(changes[name], reference.gating, baselines[name], nights)
        for name, reference in references.items()
    }


def _nights_of_the_series(runs: Runs, series_by_name: Mapping[str, Series]) -> list[Snapshot]:
    """Return the runs that are in a series, each with only the benchmarks for which it is."""
    in_series = {
        name: {*series.anchors, *series.baseline, *series.doubtful}
        for name, series in series_by_name.items()
    }
    nights = []
    for run in runs.values():
        benchmarks = {
            name: measured
            for name, measured in run.benchmarks.items()
            if run.name in in_series.get(name, ())
        }
        if benchmarks:
            nights.append(replace(run, benchmarks=benchmarks))
    return nights


def _objections(run: Snapshot, name: str, accepted: Snapshot | None) -> list[Objection]:
    """Return what the run's own gate holds against a benchmark, unless that has been accepted."""

    def against(night: Snapshot) -> list[Objection]:
        # What is wrong with a node as a whole is told once, under the first benchmark.
        names = (name, None) if name == next(iter(night.benchmarks)) else (name,)
        of_run = [objection for objection in night.objections if objection.benchmark in names]
        return [*of_run, *threshold_objections(name, night.benchmarks[name])]

    known = set()
    if accepted:
        then = [*accepted.objections, *against(accepted)]
        known = {(objection.kind, objection.item) for objection in then}
    return [
        objection
        for objection in against(run)
        if objection.kind in _UNTOLD and (objection.kind, objection.item) not in known
    ]


def _objected_to(finding: Finding, objections: Sequence[Objection]) -> Finding:
    """Turn a finding that is no alarm into the alarm that the objections call for."""
    kinds = {objection.kind for objection in objections}
    verdict = Trouble.NOT_JUDGED
    if ObjectionKind.HARDWARE in kinds:
        verdict = Trouble.FAILED
    elif kinds & {ObjectionKind.SKIPPED, ObjectionKind.MISSING}:
        verdict = Trouble.LOST
    told = (
        " ".join(filter(None, [objection.node, objection.metric, objection.message]))
        for objection in objections[:_MOST_TOLD]
    )
    return replace(finding, verdict=verdict, detail="; ".join(told))


def _with_another_workload(ledger: Ledger, run: Snapshot, name: str, runs: Runs) -> Finding | None:
    """Return an alarm if the arguments or sizes have changed, which could hide any slowdown."""
    if not rules.has_value(run, name) or rules.series_of(ledger, run, name).baseline:
        return None
    earlier = []
    for series in rules.own_series(ledger, run, name):
        nights = members(series.baseline, name, runs) if series.hardware == run.hardware else []
        if nights and nights[-1].request.config == run.request.config:
            earlier.append(nights[-1])
    if not earlier:
        return None
    last = max(earlier, key=lambda night: night.started)
    changed = _changed_work(last, run, name)
    detail = f"{_value(run.benchmarks[name], last, name)}; its workload has changed"
    return Finding(Trouble.NOT_JUDGED, detail, differences=changed)


def _changed_work(earlier: Snapshot, run: Snapshot, name: str) -> list[str]:
    """Describe how the benchmark's hardware and workload differ between two runs."""

    def work_of(side: Snapshot) -> dict[str, Any]:
        measured = side.benchmarks[name]
        return {
            "hardware": side.hardware,
            "jobs": measured.jobs_at_once,
            **asdict(measured.workload),
        }

    return changed_values(work_of(earlier), work_of(run))


def _reference(
    run: Snapshot, name: str, anchors: list[Snapshot], recent: list[Snapshot], min_effect: float
) -> tuple[Measured, Snapshot]:
    """Return the metrics that tonight is held to, and the night that gave their headline.

    Each is that of the median recent night, or of the median anchor where it has crept down since.
    The last few nights stand instead where they show a large gain, which the median would take
    weeks to follow.
    """
    tonight = run.benchmarks[name]
    medians = {}
    for key, metric in tonight.metrics.items():
        median = _median_night(metric, key, name, recent)
        if median is None:
            continue
        least_change = metric.least_change(min_effect)
        rivals = [(anchors, least_change)]
        if len(recent) > _LATEST_NIGHTS:
            rivals.append((recent[-_LATEST_NIGHTS:], max(LARGE_LOSS, least_change)))
        sign = 1 if metric.better == "higher" else -1
        for nights, least_gain in rivals:
            if rival := _median_night(metric, key, name, nights):
                gain = sign * (rival.metric.value - median.metric.value)
                if gain > least_gain * abs(median.metric.value):
                    median = rival
        medians[key] = median
    headline = medians.get(tonight.workload.metric)
    night = headline.night if headline else recent[-1]
    # What the last good night gated on is required, although tonight has nothing like it.
    last = recent[-1].benchmarks[name]
    metrics = {key: last.metrics[key] for key in last.gating}
    metrics |= {key: median.metric for key, median in medians.items()}
    for key in tonight.gating:
        if key in metrics:
            metrics[key] = replace(metrics[key], gates=True)
    return replace(night.benchmarks[name], metrics=metrics), night


def _median_night(
    tonight: Metric, key: str, name: str, nights: Sequence[Snapshot]
) -> _Median | None:
    """Return the metric of the median night, of those that have it in tonight's units.

    It comes without its gate and threshold, since only tonight's entry decides those.
    """
    alike = []
    for night in nights:
        metric = night.benchmarks[name].metrics.get(key)
        if metric and metric.units == tonight.units:
            alike.append((metric, night))
    if not alike:
        return None
    alike.sort(key=lambda pair: pair[0].value, reverse=tonight.better == "lower")
    median, night = alike[len(alike) // 2]  # of two in the middle, the better
    if len(median.values) < 2:  # the nights themselves are then the launches
        values = [value for metric, _ in alike for value in metric.values]
        median = replace(median, values=values, origins=())
    return _Median(replace(median, gates=False, threshold=None), night)


def _last_good(ledger: Ledger, run: Snapshot, series: Series, runs: Runs) -> Snapshot | None:
    """Return the latest baseline night of the series, or else of any series of its benchmark."""
    name = series.benchmark
    others = [night for other in rules.own_series(ledger, run, name) for night in other.baseline]
    nights = members(series.baseline, name, runs) or members(others, name, runs)
    return max(nights, key=lambda night: night.started, default=None)


def _has_crept(last_good: Snapshot, name: str, change: Change) -> bool:
    """Tell whether the last good night was nearer to tonight than to the baseline.

    Such a night already has most of the loss, so a comparison with it would hide the cause.
    """
    measured = last_good.benchmarks[name]
    for key, moved in gating_changes(change).items():
        metric = measured.headline if key == HEADLINE else measured.metrics.get(key)
        if (
            moved.verdict is Verdict.WORSE
            and metric
            and moved.base is not None
            and moved.new is not None
        ):
            return abs(metric.value - moved.new) < abs(metric.value - moved.base)
    return False


def _without_a_comparison(
    ledger: Ledger, run: Snapshot, name: str, good: Snapshot | None, *, can_compare: bool
) -> Finding | None:
    """Return the finding for a skip, a failure, other hardware, or an alarm that must stay open."""
    measured = run.benchmarks[name]
    known = rules.known_hosts(ledger, run, name)
    hosts = rules.hosts_of(run, name)
    changed_hosts = [
        f"{host_name}: {known[host]} -> {hosts[host]}"
        for host_name, host in zip(measured.hosts, hosts, strict=True)
        if host in known and known[host] != hosts[host]
    ]
    if measured.status is Status.SKIPPED and known.keys() & hosts.keys():
        before = f"in {good.name}" if good else "before"
        detail = f"is skipped, but this machine ran it {before}"
        return Finding(Trouble.LOST, detail, differences=changed_hosts)
    if measured.status is Status.SKIPPED:
        return Finding(Unjudged.SKIPPED, "this machine cannot run it")
    if measured.status is not Status.OK:
        problem = measured.problem or measured.status
        return Finding(Trouble.FAILED, problem, baseline=good.name if good else None, suspect=True)
    if changed_hosts:
        details = [*changed_hosts[:_MOST_TOLD], _value(measured, good, name)]
        return Finding(Trouble.HARDWARE, "; ".join(details))
    series = rules.series_of(ledger, run, name)
    if series.baseline and can_compare:
        return None
    return _still_open(ledger, run, series)


def _still_open(ledger: Ledger, run: Snapshot, series: Series) -> Finding | None:
    """Return the finding for an open regression of which tonight has nothing to compare with."""
    for other in rules.own_series(ledger, run, series.benchmark):
        alarm = other.alarm
        if not alarm or alarm.kind is not Trouble.WORSE or not rules.concerns(other, run):
            continue
        if other is series and alarm.is_only_of_nodes:
            continue  # its nodes are held to what the alarm has of them
        why = "its baseline's runs are gone" if other is series else "its workload has changed"
        detail = f"{alarm.detail}; {why}, so nothing shows that this was mended"
        return Finding(Trouble.WORSE, detail, open_since=alarm.night)
    return None


def _value(now: Measured, good: Snapshot | None, name: str) -> str:
    """Describe tonight's value, and that of the last good night if there is one."""
    before = f" (the last gave {number(good.benchmarks[name].value)})" if good else ""
    return f"{number(now.value)} {now.units}".rstrip() + before


def _new(ledger: Ledger, run: Snapshot, name: str, last: Snapshot | None) -> Finding:
    """Return the finding for a benchmark that has no earlier night to be compared with."""
    value = _value(run.benchmarks[name], last, name)
    changed = _changed_work(last, run, name) if last else []
    if rules.series_of(ledger, run, name).baseline:
        detail = f"{value}; its earlier nights are gone"
        return Finding(Trouble.NOT_JUDGED, detail, differences=changed)
    return Finding(Unjudged.NEW, f"{value}; no earlier night is like it", differences=changed)
