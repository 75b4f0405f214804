"""Judging a night's run against its series. It changes nothing."""

from collections.abc import Sequence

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
_ALPHA = 0.03  # less than a comparison gets, because a doubtful night is judged twice
# Of a run's own objections, those that neither a failed status nor a slow node stands for.
_UNTOLD = (
    ObjectionKind.SKIPPED,
    ObjectionKind.NO_LIMIT,
    ObjectionKind.HARDWARE,
    ObjectionKind.MISSING,
    ObjectionKind.NOT_COMPARABLE,
)


def judge(run: Snapshot, runs: Runs, ledger: Ledger, min_effect: float) -> dict[str, Finding]:
    """`runs` are the earlier ones."""
    series = {name: rules.starting(ledger, run, name, runs) for name in run.benchmarks}
    told = {name: {*one.anchors, *one.baseline, *one.doubtful} for name, one in series.items()}
    own = (
        replace(r, benchmarks={n: m for n, m in r.benchmarks.items() if r.name in told.get(n, ())})
        for r in runs.values()
    )
    *nights, tonight = aligned([*(night for night in own if night.benchmarks), run])
    by_name = {night.name: night for night in nights}
    references, usual = {}, {}
    for name, one in series.items():
        if rules.has_value(run, name) and (recent := members(one.baseline, name, by_name)):
            first = members(one.anchors, name, by_name)
            references[name], usual[name] = _reference(tonight, name, first, recent, min_effect)
    software = {key: value for night in usual.values() for key, value in night.software.items()}
    variables = {key: value for night in usual.values() for key, value in night.variables.items()}
    composite = replace(tonight, benchmarks=references, software=software, variables=variables)
    changes = changes_between(
        composite, tonight, nights, min_effect, one_side_will_do=True, gate_alpha=_ALPHA
    )
    findings = {}
    for name in run.benchmarks:
        good = _last_good(ledger, run, series[name], runs)
        accepted = rules.accepted_night(ledger, name, runs)
        objections = _objections(run, name, accepted)
        finding = _without_a_comparison(ledger, run, name, good, name in references)
        finding = finding or _with_another_workload(ledger, run, name, runs)
        if finding is None and name in references:
            required, alarm = references[name].gating, series[name].alarm
            finding = finding_of(name, changes[name], required, usual[name].name, alarm)
            if finding.is_alarm and good and _has_crept(by_name[good.name], name, changes[name]):
                good = runs[usual[name].name]
        finding = finding or _new(ledger, run, name, good)
        has_places = run.request.each_node or run.benchmarks[name].columns
        if has_places or ((alarm := series[name].alarm) and alarm.nodes):
            finding = with_nodes(finding, run, series[name], runs, accepted, min_effect)
        if objections and not finding.is_alarm:
            finding = _objected_to(finding, objections)
        if good:
            changed = differences(replace(good, benchmarks={name: good.benchmarks[name]}), run)
            finding = replace(finding, differences=finding.differences or changed)
            finding = replace(finding, last_good=good.name)
        if alarm := rules.alarm_of(ledger, run, name, finding):
            finding = replace(finding, open_since=alarm.night)
        findings[name] = finding
    return findings


def _objections(run: Snapshot, name: str, accepted: Snapshot | None) -> list[Objection]:
    """Return what the run's own gate holds against a benchmark, unless that has been accepted."""

    def of(night: Snapshot) -> list[Objection]:
        # What is wrong with a node as a whole is told once, under the first benchmark.
        names = (name, None) if name == next(iter(night.benchmarks)) else (name,)
        of_run = [each for each in night.objections if each.benchmark in names]
        return [*of_run, *threshold_objections(name, night.benchmarks[name])]

    known = set()
    if accepted:
        every = [*accepted.objections, *of(accepted)]
        known = {(objection.kind, objection.item) for objection in every}
    return [
        each for each in of(run) if each.kind in _UNTOLD and (each.kind, each.item) not in known
    ]


def _objected_to(finding: Finding, objections: Sequence[Objection]) -> Finding:
    kinds = {objection.kind for objection in objections}
    verdict = Trouble.NOT_JUDGED
    if ObjectionKind.HARDWARE in kinds:
        verdict = Trouble.FAILED
    elif kinds & {ObjectionKind.SKIPPED, ObjectionKind.MISSING}:
        verdict = Trouble.LOST
    told = (
        " ".join(filter(None, [each.node, each.metric, each.message])) for each in objections[:3]
    )
    return replace(finding, verdict=verdict, detail="; ".join(told))


def _with_another_workload(ledger: Ledger, run: Snapshot, name: str, runs: Runs) -> Finding | None:
    """Other arguments or sizes could hide any slowdown, so they have to be accepted."""
    if not rules.has_value(run, name) or rules.series_of(ledger, run, name).baseline:
        return None
    earlier = [
        night
        for series in rules.own_series(ledger, run, name)
        if series.hardware == run.hardware
        for night in members(series.baseline, name, runs)[-1:]
        if night.request.config == run.request.config
    ]
    if not earlier:
        return None
    last = max(earlier, key=lambda night: night.started)
    changed = _changed_work(last, run, name)
    detail = f"{_value(run.benchmarks[name], last, name)}; its workload has changed"
    return Finding(Trouble.NOT_JUDGED, detail, differences=changed)


def _changed_work(earlier: Snapshot, run: Snapshot, name: str) -> list[str]:
    return changed_values(
        *(
            {
                "hardware": side.hardware,
                "jobs": side.benchmarks[name].jobs_at_once,
                **asdict(side.benchmarks[name].workload),
            }
            for side in (earlier, run)
        )
    )


def _reference(
    run: Snapshot, name: str, first: list[Snapshot], recent: list[Snapshot], min_effect: float
) -> tuple[Measured, Snapshot]:
    """Each metric's median recent night, or its median anchor where it has crept down since.

    The last few nights stand instead where they show a large gain, which the median would take
    weeks to follow. Also returns the night that gave the headline.
    """
    chosen = {}
    for key, metric in run.benchmarks[name].metrics.items():
        now = _median_night(metric, key, name, recent)
        rivals = [(first, metric.least_change(min_effect))]
        if len(recent) > _LATEST_NIGHTS:
            rivals.append(
                (recent[-_LATEST_NIGHTS:], max(LARGE_LOSS, metric.least_change(min_effect)))
            )
        for nights, least_gain in rivals:
            if now and (rival := _median_night(metric, key, name, nights)):
                gain = (rival[0].value - now[0].value) * (1 if metric.better == "higher" else -1)
                now = rival if gain > least_gain * abs(now[0].value) else now
        if now:
            chosen[key] = now
    night = chosen.get(run.benchmarks[name].workload.metric, (None, recent[-1]))[1]
    # What the last good night gated on is required, although tonight has nothing like it.
    last = recent[-1].benchmarks[name]
    metrics = {key: last.metrics[key] for key in last.gating}
    metrics |= {key: metric for key, (metric, _) in chosen.items()}
    for key in run.benchmarks[name].gating:
        if key in metrics:
            metrics[key] = replace(metrics[key], gates=True)
    return replace(night.benchmarks[name], metrics=metrics), night


def _median_night(
    tonight: Metric, key: str, name: str, nights: Sequence[Snapshot]
) -> tuple[Metric, Snapshot] | None:
    """Only tonight's entry says whether the metric gates."""
    found = ((night.benchmarks[name].metrics.get(key), night) for night in nights)
    alike = [(metric, night) for metric, night in found if metric and metric.units == tonight.units]
    if not alike:
        return None
    alike.sort(key=lambda pair: pair[0].value, reverse=tonight.better == "lower")
    median, night = alike[len(alike) // 2]  # of two in the middle, the better
    if len(median.values) < 2:  # the nights themselves are then the launches
        values = [value for metric, _ in alike for value in metric.values]
        median = replace(median, values=values, origins=())
    return replace(median, gates=False, threshold=None), night


def _last_good(ledger: Ledger, run: Snapshot, series: Series, runs: Runs) -> Snapshot | None:
    """Of its own series; else of any that the benchmark has."""
    name = series.benchmark
    others = [night for one in rules.own_series(ledger, run, name) for night in one.baseline]
    nights = members(series.baseline, name, runs) or members(others, name, runs)
    return max(nights, key=lambda night: night.started, default=None)


def _has_crept(last_good: Snapshot, name: str, change: Change) -> bool:
    """The last good night was nearer to tonight than to the baseline, so it hides the cause."""
    measured = last_good.benchmarks[name]
    for key, one in gating_changes(change).items():
        metric = measured.headline if key == HEADLINE else measured.metrics.get(key)
        if one.verdict is Verdict.WORSE and metric and one.base is not None and one.new is not None:
            return abs(metric.value - one.new) < abs(metric.value - one.base)
    return False


def _without_a_comparison(
    ledger: Ledger, run: Snapshot, name: str, good: Snapshot | None, can_compare: bool
) -> Finding | None:
    measured, known = run.benchmarks[name], rules.known_hosts(ledger, run, name)
    hosts = rules.hosts_of(run, name)
    moved = [
        f"{plain}: {known[host]} -> {hosts[host]}"
        for plain, host in zip(measured.hosts, hosts, strict=True)
        if known.get(host, hosts[host]) != hosts[host]
    ]
    if measured.status is Status.SKIPPED and known.keys() & hosts.keys():
        before = f"in {good.name}" if good else "before"
        return Finding(Trouble.LOST, f"is skipped, but this machine ran it {before}", None, moved)
    if measured.status is Status.SKIPPED:
        return Finding(Unjudged.SKIPPED, "this machine cannot run it")
    if measured.status is not Status.OK:
        problem = measured.problem or measured.status
        return Finding(Trouble.FAILED, problem, good.name if good else None, suspect=True)
    if moved:
        return Finding(Trouble.HARDWARE, "; ".join(moved[:3]) + _value(measured, good, name, "; "))
    series = rules.series_of(ledger, run, name)
    for other in () if series.baseline and can_compare else rules.own_series(ledger, run, name):
        if (alarm := other.alarm) and alarm.kind is Trouble.WORSE and rules.concerns(other, run):
            if other is series and alarm.is_only_of_nodes:
                continue  # its nodes are held to what the alarm has of them
            why = "its baseline's runs are gone" if other is series else "its workload has changed"
            detail = f"{alarm.detail}; {why}, so nothing shows that this was mended"
            return Finding(Trouble.WORSE, detail, open_since=alarm.night)
    return None


def _value(now: Measured, good: Snapshot | None, name: str, lead: str = "") -> str:
    before = f" (the last gave {number(good.benchmarks[name].value)})" if good else ""
    return f"{lead}{number(now.value)} {now.units}".rstrip() + before


def _new(ledger: Ledger, run: Snapshot, name: str, last: Snapshot | None) -> Finding:
    now, series = run.benchmarks[name], rules.series_of(ledger, run, name)
    value, changed = _value(now, last, name), _changed_work(last, run, name) if last else []
    if series.baseline:
        return Finding(Trouble.NOT_JUDGED, f"{value}; its earlier nights are gone", None, changed)
    return Finding(Unjudged.NEW, f"{value}; no earlier night is like it", None, changed)
