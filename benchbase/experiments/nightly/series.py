"""The only rules that change a series: a judged night, and an acceptance."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from benchbase.analysis.differences import changed_sizes
from benchbase.analysis.joining import joined
from benchbase.analysis.snapshots import Snapshot
from benchbase.core.files import digest
from benchbase.core.records import asdict, replace
from benchbase.core.verdicts import Status
from benchbase.experiments.nightly.findings import Finding
from benchbase.store.ledger import (
    ANCHORS,
    RECENT_NIGHTS,
    Acceptance,
    Alarm,
    Ledger,
    Series,
    Trouble,
)
from benchbase.store.request import Kind, Request

Runs = Mapping[str, Snapshot]  # by name, oldest first


def _recipe(run: Snapshot) -> str:
    keys = ("config", "override", "variant", "mode", "use_current_env", "tuned")
    return digest([getattr(run.request, key) for key in keys])


def _workload(run: Snapshot, name: str) -> dict[str, Any]:
    measured = run.benchmarks[name]
    # The series of earlier releases lack the mark too, and their readers noted fewer sizes.
    mark = {"has_all_sizes": True} if measured.reader and not measured.sizes_are_partial else {}
    return {**asdict(measured.workload), "jobs": measured.jobs_at_once, **mark}


def belongs(series: Series, run: Snapshot) -> bool:
    """Another user with another suite file or other options has series of their own."""
    return (
        None in (series.user, run.user) or series.user == run.user or series.recipe == _recipe(run)
    )


def own_series(ledger: Ledger, run: Snapshot, name: str) -> list[Series]:
    """Of this benchmark, on any hardware and with any workload."""
    return [one for one in ledger.series if one.benchmark == name and belongs(one, run)]


def _is_like(series: Series, run: Snapshot, name: str) -> bool:
    """Metrics are matched by name, so a series goes on under another headline."""
    if (series.benchmark, series.hardware) != (name, run.hardware):
        return False
    then, now = series.workload, _workload(run, name)
    if digest([then["arguments"], then["jobs"]]) != digest([now["arguments"], now["jobs"]]):
        return False
    if bool(then["units"] or then["sizes"]) and not run.benchmarks[name].values:
        return False  # a result alone tells the rest
    has_all = then.get("has_all_sizes") and now.get("has_all_sizes")
    are_partial = bool(run.benchmarks[name].reader) and not has_all
    return not changed_sizes(then["sizes"], now["sizes"], are_partial)


def series_of(ledger: Ledger, run: Snapshot, name: str) -> Series:
    """If it is new, it is not in the ledger yet."""
    alike = [series for series in own_series(ledger, run, name) if _is_like(series, run, name)]
    workload = _workload(run, name)

    def likeness(series: Series) -> list[bool]:
        has_the_headline = all(series.workload[key] == workload[key] for key in ("metric", "units"))
        return [bool(series.baseline) == has_value(run, name), has_the_headline]

    new = Series(name, run.hardware, workload, run.user, _recipe(run))
    return max(reversed(alike), key=likeness, default=new)


def accepted_night(ledger: Ledger, name: str, runs: Runs) -> Snapshot | None:
    """Return the run that was last accepted for a benchmark, if it is there and has it."""
    for acceptance in reversed(ledger.accepted):
        if name in acceptance.benchmarks:
            night = runs.get(acceptance.run)
            return night if night and name in night.benchmarks else None
    return None


def hosts_of(run: Snapshot, name: str) -> dict[str, str]:
    """The hardware of each. Asking for another share of a host makes it another host."""
    measured = run.benchmarks[name]
    asked = {k: v for k, v in measured.context.options.items() if k in ("device", "slurm", "on")}
    share = f" ({digest(asked)[:6]})" if asked else ""
    return {host + share: hardware for host, hardware in measured.hosts.items()}


def known_hosts(ledger: Ledger, run: Snapshot, name: str) -> dict[str, str]:
    return {host: kind for one in own_series(ledger, run, name) for host, kind in one.hosts.items()}


def has_value(run: Snapshot, name: str) -> bool:
    measured = run.benchmarks.get(name)
    return bool(measured and measured.status is Status.OK and measured.values)


def members(names: Sequence[str], name: str, runs: Runs) -> list[Snapshot]:
    """Those that are still there, and whole."""
    return [runs[one] for one in names if one in runs and has_value(runs[one], name)]


def starting(ledger: Ledger, run: Snapshot, name: str, runs: Runs) -> Series:
    """The run's series. A new one starts from another user's, or else from earlier runs."""
    series = series_of(ledger, run, name)
    if members(series.baseline, name, runs) or not has_value(run, name):
        return series
    if series.baseline:
        first = [night.name for night in members(series.anchors, name, runs)]
        return replace(series, anchors=first, baseline=first)
    for other in ledger.series:  # or a change of account would forgive a regression
        if _is_like(other, run, name) and members(other.baseline, name, runs):
            return replace(series, anchors=other.anchors, baseline=other.baseline)
    found = _seeds(run, name, runs)
    return replace(series, anchors=found[:ANCHORS], baseline=found)


def _seeds(run: Snapshot, name: str, runs: Runs) -> list[str]:
    def is_alike(other: Snapshot) -> bool:
        tried, usual = ({t.partition("=")[0] for t in r.request.override} for r in (other, run))
        then, now = (r.benchmarks[name].context for r in (other, run))
        is_copy = then.code == now.code and then.settings == now.settings
        return (
            other.user in (None, run.user)
            and not other.request.is_a_second_look
            and not other.benchmarks[name].has_a_bad_node
            and other.series_key(name) == run.series_key(name)
            and tried <= usual
            and (other.request.config == run.request.config or is_copy or is_import(other))
        )

    def is_import(other: Snapshot) -> bool:
        return other.request.kind is Kind.IMPORT

    earlier = [other for other in runs.values() if other.started < run.started]
    if imports := [other for other in earlier if is_import(other) and has_value(other, name)]:
        # A file names no arguments, and seldom its hardware, so it takes those of the night.
        *placed, run = joined([*imports, run])
        by_name = {other.name: other for other in placed}
        earlier = [by_name.get(other.name, other) for other in earlier]
    return [r.name for r in earlier if has_value(r, name) and is_alike(r)][-RECENT_NIGHTS:]


def concerns(series: Series, run: Snapshot) -> bool:
    """Whether the run took place where the series' alarm was raised."""
    assert series.alarm
    there, here = set(series.alarm.hosts), run.benchmarks[series.benchmark].hosts.keys()
    if series.alarm.kind is Trouble.HARDWARE:
        return there <= here
    return series.hardware == run.hardware or not there or bool(there & here)


def alarm_of(ledger: Ledger, run: Snapshot, name: str, finding: Finding) -> Alarm | None:
    """The open alarm that the finding goes on with."""
    is_compared = finding.verdict is Trouble.WORSE and finding.baseline
    for one in [series_of(ledger, run, name)] if is_compared else own_series(ledger, run, name):
        if one.alarm and one.alarm.kind is finding.verdict and concerns(one, run):
            return one.alarm
    return None


def unchecked(ledger: Ledger, run: Snapshot, findings: Mapping[str, Finding]) -> list[Series]:
    """Those with an open alarm, of which the night's findings say nothing."""
    told = [alarm_of(ledger, run, name, finding) for name, finding in findings.items()]
    own = (one for one in ledger.series if one.alarm and belongs(one, run))
    return [one for one in own if not any(one.alarm is alarm for alarm in told)]


def nights_of(ledger: Ledger, runs: Runs) -> list[Snapshot]:
    """For the nightly's history: its nights, and the runs by hand that are baselines."""
    nights = [run for run in runs.values() if run.request.kind is Kind.NIGHT]
    if not (last := next(reversed(nights), None)):
        return []
    own = [one for one in ledger.series if belongs(one, last)]
    names = {name for one in own for name in (*one.anchors, *one.baseline)}
    names |= {
        night.name
        for night in nights
        if night.user in (None, last.user) or _recipe(night) == _recipe(last)
    }
    return [run for run in runs.values() if run.name in names]


def _entered(ledger: Ledger, run: Snapshot, name: str) -> Series:
    series = series_of(ledger, run, name)
    if not any(one is series for one in ledger.series):
        ledger.series.append(series)
    if has_value(run, name):
        series.workload = _workload(run, name)
    if series.user == run.user or (series.user is None and series.recipe == _recipe(run)):
        series.user, series.recipe = run.user, _recipe(run)
    return series


def _settle_hosts(ledger: Ledger, run: Snapshot, series: Series) -> None:
    hosts = hosts_of(run, series.benchmark)
    for other in own_series(ledger, run, series.benchmark):
        other.hosts = {host: kind for host, kind in other.hosts.items() if host not in hosts}
    series.hosts |= hosts if run.benchmarks[series.benchmark].status is Status.OK else {}


def record(
    ledger: Ledger, night: Snapshot, run: Snapshot, name: str, finding: Finding, runs: Runs
) -> None:
    """`run` gave the finding: it is the night, or the night's recheck."""
    started, series = starting(ledger, run, name, runs), _entered(ledger, run, name)
    is_judged = not finding.is_alarm or finding.verdict is Trouble.WORSE
    has_run = run.benchmarks[name].status is Status.OK and is_judged
    if has_run:
        _settle_hosts(ledger, run, series)
        for other in own_series(ledger, run, name):
            if other.alarm and other.alarm.kind is not Trouble.WORSE and concerns(other, run):
                other.alarm = None
    if has_run and (finding.baseline or not finding.is_alarm):
        series.anchors, series.baseline = started.anchors, started.baseline
    if isinstance(finding.verdict, Trouble):
        # An open regression is never replaced, since only a good value may close it.
        is_kept = series.alarm and series.alarm.kind is Trouble.WORSE
        if not finding.open_since and not is_kept:
            raised = (finding.verdict, night.name, night.started, finding.detail)
            hosts = sorted(run.benchmarks[name].hosts)
            series.alarm = Alarm(*raised, hosts, finding.last_good, finding.mended_within)
        if series.alarm and series.alarm.kind is finding.verdict is Trouble.WORSE:
            series.alarm.nodes = list(finding.nodes)
            series.alarm.mended_within = series.alarm.mended_within or finding.mended_within
    elif has_value(run, name):
        if series.alarm and series.alarm.kind is Trouble.WORSE:
            series.alarm = None
        if run is night and not finding.suspect:
            _join(series, night.name, {**runs, night.name: night})
        elif has_value(night, name) and night.series_key(name) == run.series_key(name):
            series.doubtful = [*series.doubtful, night.name][-RECENT_NIGHTS:]
    _drop_empty(ledger)


def record_vanished(ledger: Ledger, night: Snapshot, runs: Runs) -> None:
    """Raise an alarm for each benchmark that the same nightly used to run, and that has gone."""
    for series in ledger.series:
        name = series.benchmark
        if name in night.benchmarks or series.alarm or not belongs(series, night):
            continue
        last = next(reversed(members(series.baseline, name, runs)), None)
        if last is None or not _asks_for_no_less(night.request, last.request):
            continue
        acceptances = (each for each in ledger.accepted if name in each.benchmarks)
        if not any(each.started >= last.started and each.run != last.name for each in acceptances):
            detail = f"is no longer in the suite, but {last.name} ran it"
            series.alarm = Alarm(Trouble.LOST, night.name, night.started, detail, [], last.name)


def is_removal(series: Series, run: Snapshot) -> bool:
    """Tell whether the series' alarm is only that its benchmark has left the suite of this run."""
    alarm = series.alarm
    is_lost = alarm is not None and alarm.kind is Trouble.LOST and not alarm.hosts
    return is_lost and belongs(series, run) and series.benchmark not in run.benchmarks


def _asks_for_no_less(now: Request, then: Request) -> bool:
    """A night that the user has narrowed leaves the other benchmarks out on purpose."""
    is_as_wide = not now.select or now.select == then.select
    return now.config == then.config and is_as_wide and set(now.exclude) <= set(then.exclude)


def _join(series: Series, night: str, runs: Runs) -> None:
    name = series.benchmark
    series.baseline = [*series.baseline, night][-RECENT_NIGHTS:]
    series.anchors = [*(run.name for run in members(series.anchors, name, runs)), night][:ANCHORS]
    sign = -1 if runs[night].benchmarks[name].better == "lower" else 1
    first, recent = (
        [sign * (run.benchmarks[name].value or 0) for run in members(names, name, runs)]
        for names in (series.anchors, series.baseline)
    )
    if len(recent) == RECENT_NIGHTS and min(recent) > statistics.median(first):
        series.anchors = series.baseline[:ANCHORS]  # a gain that has lasted is guarded too


def _drop_empty(ledger: Ledger) -> None:
    ledger.series = [one for one in ledger.series if one.baseline or one.alarm or one.hosts]


def accept(ledger: Ledger, run: Snapshot, acceptance: Acceptance) -> None:
    """The run is now the whole baseline. For a benchmark that it lacks, anyone's alarms close."""
    for name in acceptance.benchmarks:
        for other in (one for one in ledger.series if one.benchmark == name and one.alarm):
            if name not in run.benchmarks or (belongs(other, run) and concerns(other, run)):
                other.alarm = None
        if name in run.benchmarks:
            _settle_hosts(ledger, run, series := _entered(ledger, run, name))
            if has_value(run, name):
                series.anchors, series.baseline, series.doubtful = [run.name], [run.name], []
    ledger.accepted.append(acceptance)
    _drop_empty(ledger)
