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
    """Return a digest of the suite's path and of the options that shape a result."""
    keys = ("config", "override", "variant", "mode", "use_current_env", "tuned")
    return digest([getattr(run.request, key) for key in keys])


def _workload(run: Snapshot, name: str) -> dict[str, Any]:
    measured = run.benchmarks[name]
    # The series of earlier releases lack the mark too, and their readers noted fewer sizes.
    mark = {"has_all_sizes": True} if measured.reader and not measured.sizes_are_partial else {}
    return {**asdict(measured.workload), "jobs": measured.jobs_at_once, **mark}


def belongs(series: Series, run: Snapshot) -> bool:
    """Tell whether a series is the run's. Another user with another suite or options has others."""
    return (
        None in (series.user, run.user) or series.user == run.user or series.recipe == _recipe(run)
    )


def own_series(ledger: Ledger, run: Snapshot, name: str) -> list[Series]:
    """Return the run's series of this benchmark, on any hardware and with any workload."""
    return [series for series in ledger.series if series.benchmark == name and belongs(series, run)]


def _is_like(series: Series, run: Snapshot, name: str) -> bool:
    """Tell whether the run has the series' hardware and workload. Its headline may be another."""
    if (series.benchmark, series.hardware) != (name, run.hardware):
        return False
    then, now = series.workload, _workload(run, name)
    if digest([then["arguments"], then["jobs"]]) != digest([now["arguments"], now["jobs"]]):
        return False
    if (then["units"] or then["sizes"]) and not run.benchmarks[name].values:
        return False  # without a result, the run's sizes are unknown
    has_all = then.get("has_all_sizes") and now.get("has_all_sizes")
    are_partial = bool(run.benchmarks[name].reader) and not has_all
    return not changed_sizes(then["sizes"], now["sizes"], are_partial)


def series_of(ledger: Ledger, run: Snapshot, name: str) -> Series:
    """Return the series that the run's result belongs in. A new one is not in the ledger yet."""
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
    """Return the hardware of each host. Asking for another share of a host makes it another host."""
    measured = run.benchmarks[name]
    options = measured.context.options
    asked = {key: value for key, value in options.items() if key in ("device", "slurm", "on")}
    share = f" ({digest(asked)[:6]})" if asked else ""
    return {host + share: hardware for host, hardware in measured.hosts.items()}


def known_hosts(ledger: Ledger, run: Snapshot, name: str) -> dict[str, str]:
    """Return the hardware that each host had when it last ran the benchmark."""
    hosts: dict[str, str] = {}
    for series in own_series(ledger, run, name):
        hosts.update(series.hosts)
    return hosts


def has_value(run: Snapshot, name: str) -> bool:
    measured = run.benchmarks.get(name)
    return bool(measured and measured.status is Status.OK and measured.values)


def members(nights: Sequence[str], benchmark: str, runs: Runs) -> list[Snapshot]:
    """Return those of the named nights that are still there and have a value for the benchmark."""
    return [runs[night] for night in nights if night in runs and has_value(runs[night], benchmark)]


def starting(ledger: Ledger, run: Snapshot, name: str, runs: Runs) -> Series:
    """Return the series that the run is judged against.

    A new one starts from another user's, or else from earlier runs.
    """
    series = series_of(ledger, run, name)
    if members(series.baseline, name, runs) or not has_value(run, name):
        return series
    if series.baseline:
        first = [night.name for night in members(series.anchors, name, runs)]
        return replace(series, anchors=first, baseline=first)
    for other in ledger.series:  # or a change of account would forgive a regression
        if _is_like(other, run, name) and members(other.baseline, name, runs):
            return replace(series, anchors=other.anchors, baseline=other.baseline)
    seeds = _seeds(run, name, runs)
    return replace(series, anchors=seeds[:ANCHORS], baseline=seeds)


def _seeds(run: Snapshot, name: str, runs: Runs) -> list[str]:
    """Return the latest earlier runs that can be the baseline of a new series."""
    earlier = [other for other in runs.values() if other.started < run.started]
    if imports := [other for other in earlier if _is_imported(other) and has_value(other, name)]:
        # A file names no arguments, and seldom its hardware, so it takes those of the night.
        *placed, run = joined([*imports, run])
        by_name = {other.name: other for other in placed}
        earlier = [by_name.get(other.name, other) for other in earlier]
    alike = [
        other.name for other in earlier if has_value(other, name) and _can_seed(other, run, name)
    ]
    return alike[-RECENT_NIGHTS:]


def _can_seed(other: Snapshot, run: Snapshot, name: str) -> bool:
    """Tell whether an earlier run measured the benchmark as this one does, on sound nodes."""
    then, now = other.benchmarks[name].context, run.benchmarks[name].context
    is_copy = then.code == now.code and then.settings == now.settings
    return (
        other.user in (None, run.user)
        and not other.request.is_a_second_look
        and not other.benchmarks[name].has_a_bad_node
        and other.series_key(name) == run.series_key(name)
        and _overridden_keys(other) <= _overridden_keys(run)
        and (other.request.config == run.request.config or is_copy or _is_imported(other))
    )


def _overridden_keys(run: Snapshot) -> set[str]:
    return {override.partition("=")[0] for override in run.request.override}


def _is_imported(run: Snapshot) -> bool:
    return run.request.kind is Kind.IMPORT


def concerns(series: Series, run: Snapshot) -> bool:
    """Tell whether the run took place where the series' alarm was raised."""
    assert series.alarm
    there = set(series.alarm.hosts)
    here = run.benchmarks[series.benchmark].hosts.keys()
    if series.alarm.kind is Trouble.HARDWARE:
        return there <= here
    return series.hardware == run.hardware or not there or bool(there & here)


def alarm_of(ledger: Ledger, run: Snapshot, name: str, finding: Finding) -> Alarm | None:
    """Return the open alarm that the finding goes on with, if there is one."""
    if finding.verdict is Trouble.WORSE and finding.baseline:  # it was compared within one series
        candidates = [series_of(ledger, run, name)]
    else:
        candidates = own_series(ledger, run, name)
    for series in candidates:
        if series.alarm and series.alarm.kind is finding.verdict and concerns(series, run):
            return series.alarm
    return None


def unchecked(ledger: Ledger, run: Snapshot, findings: Mapping[str, Finding]) -> list[Series]:
    """Return the series with an open alarm of which the night's findings say nothing."""
    checked = [alarm_of(ledger, run, name, finding) for name, finding in findings.items()]
    in_alarm = (series for series in ledger.series if series.alarm and belongs(series, run))
    return [series for series in in_alarm if not any(series.alarm is alarm for alarm in checked)]


def nights_of(ledger: Ledger, runs: Runs) -> list[Snapshot]:
    """Return the runs of the nightly's history: its nights, and other runs that are baselines."""
    nights = [run for run in runs.values() if run.request.kind is Kind.NIGHT]
    if not nights:
        return []
    last = nights[-1]
    names: set[str] = set()
    for series in ledger.series:
        if belongs(series, last):
            names.update(series.anchors, series.baseline)
    names |= {
        night.name
        for night in nights
        if night.user in (None, last.user) or _recipe(night) == _recipe(last)
    }
    return [run for run in runs.values() if run.name in names]


def _entered(ledger: Ledger, run: Snapshot, name: str) -> Series:
    """Return the run's series, which is added to the ledger if it is new."""
    series = series_of(ledger, run, name)
    if not any(other is series for other in ledger.series):
        ledger.series.append(series)
    if has_value(run, name):
        series.workload = _workload(run, name)
    if series.user == run.user or (series.user is None and series.recipe == _recipe(run)):
        series.user = run.user
        series.recipe = _recipe(run)
    return series


def _move_hosts(ledger: Ledger, run: Snapshot, series: Series) -> None:
    """Take the run's hosts from every series of the benchmark. If it ran well, this one gets them."""
    hosts = hosts_of(run, series.benchmark)
    for other in own_series(ledger, run, series.benchmark):
        other.hosts = {host: kind for host, kind in other.hosts.items() if host not in hosts}
    if run.benchmarks[series.benchmark].status is Status.OK:
        series.hosts |= hosts


def record(
    ledger: Ledger, name: str, finding: Finding, *, night: Snapshot, run: Snapshot, runs: Runs
) -> None:
    """Enter a benchmark's finding in its series. `run` gave it, and is the night or its recheck."""
    started = starting(ledger, run, name, runs)
    series = _entered(ledger, run, name)
    is_judged = not finding.is_alarm or finding.verdict is Trouble.WORSE
    if run.benchmarks[name].status is Status.OK and is_judged:
        _move_hosts(ledger, run, series)
        for other in own_series(ledger, run, name):
            if other.alarm and other.alarm.kind is not Trouble.WORSE and concerns(other, run):
                other.alarm = None
        if finding.baseline or not finding.is_alarm:
            series.anchors = started.anchors
            series.baseline = started.baseline
    if finding.is_alarm:
        _raise_alarm(series, finding, night, hosts=sorted(run.benchmarks[name].hosts))
    elif has_value(run, name):
        if series.alarm and series.alarm.kind is Trouble.WORSE:
            series.alarm = None
        if run is night and not finding.suspect:
            _join(series, night.name, {**runs, night.name: night})
        elif has_value(night, name) and night.series_key(name) == run.series_key(name):
            series.doubtful = [*series.doubtful, night.name][-RECENT_NIGHTS:]
    _drop_empty(ledger)


def _raise_alarm(series: Series, finding: Finding, night: Snapshot, hosts: list[str]) -> None:
    """Open an alarm for the finding, or bring the open one up to date."""
    assert isinstance(finding.verdict, Trouble)
    # An open regression is never replaced, since only a good value may close it.
    has_a_regression = series.alarm and series.alarm.kind is Trouble.WORSE
    if not finding.open_since and not has_a_regression:
        series.alarm = Alarm(
            kind=finding.verdict,
            night=night.name,
            since=night.started,
            detail=finding.detail,
            hosts=hosts,
            good=finding.last_good,
            mended_within=finding.mended_within,
        )
    if series.alarm and series.alarm.kind is Trouble.WORSE and finding.verdict is Trouble.WORSE:
        series.alarm.nodes = list(finding.nodes)
        series.alarm.mended_within = series.alarm.mended_within or finding.mended_within


def record_vanished(ledger: Ledger, night: Snapshot, runs: Runs) -> None:
    """Raise an alarm for each benchmark that the same nightly used to run, and that has gone."""
    for series in ledger.series:
        name = series.benchmark
        if name in night.benchmarks or series.alarm or not belongs(series, night):
            continue
        last = next(reversed(members(series.baseline, name, runs)), None)
        if last is None or not _asks_for_no_less(night.request, last.request):
            continue
        is_accepted = any(
            acceptance.started >= last.started and acceptance.run != last.name
            for acceptance in ledger.accepted
            if name in acceptance.benchmarks
        )
        if not is_accepted:
            series.alarm = Alarm(
                kind=Trouble.LOST,
                night=night.name,
                since=night.started,
                detail=f"is no longer in the suite, but {last.name} ran it",
                hosts=[],
                good=last.name,
            )


def is_removal(series: Series, run: Snapshot) -> bool:
    """Tell whether the series' alarm is only that its benchmark has left the suite of this run."""
    alarm = series.alarm
    is_lost = alarm is not None and alarm.kind is Trouble.LOST and not alarm.hosts
    return is_lost and belongs(series, run) and series.benchmark not in run.benchmarks


def _asks_for_no_less(now: Request, then: Request) -> bool:
    """Tell whether the selection is as wide as before. A narrower one leaves some out on purpose."""
    is_as_wide = not now.select or now.select == then.select
    return now.config == then.config and is_as_wide and set(now.exclude) <= set(then.exclude)


def _join(series: Series, night: str, runs: Runs) -> None:
    """Add a good night to the baseline, and to the anchors while they are too few."""
    name = series.benchmark
    series.baseline = [*series.baseline, night][-RECENT_NIGHTS:]
    series.anchors = [*(run.name for run in members(series.anchors, name, runs)), night][:ANCHORS]
    sign = -1 if runs[night].benchmarks[name].better == "lower" else 1

    def levels(nights: list[str]) -> list[float]:
        return [sign * (run.benchmarks[name].value or 0) for run in members(nights, name, runs)]

    recent = levels(series.baseline)
    if len(recent) == RECENT_NIGHTS and min(recent) > statistics.median(levels(series.anchors)):
        series.anchors = series.baseline[:ANCHORS]  # a gain that has lasted is guarded too


def _drop_empty(ledger: Ledger) -> None:
    ledger.series = [
        series for series in ledger.series if series.baseline or series.alarm or series.hosts
    ]


def accept(ledger: Ledger, run: Snapshot, acceptance: Acceptance) -> None:
    """Make the run the whole baseline. For a benchmark that it lacks, anyone's alarms close."""
    for name in acceptance.benchmarks:
        in_alarm = [other for other in ledger.series if other.benchmark == name and other.alarm]
        for other in in_alarm:
            if name not in run.benchmarks or (belongs(other, run) and concerns(other, run)):
                other.alarm = None
        if name in run.benchmarks:
            series = _entered(ledger, run, name)
            _move_hosts(ledger, run, series)
            if has_value(run, name):
                series.anchors = [run.name]
                series.baseline = [run.name]
                series.doubtful = []
    ledger.accepted.append(acceptance)
    _drop_empty(ledger)
