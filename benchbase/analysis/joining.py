"""What a tool's own output leaves open when its runs are set side by side."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from benchbase.analysis.differences import changed_sizes
from benchbase.analysis.matching import common_names, matched
from benchbase.analysis.snapshots import Measured, Snapshot
from benchbase.core.direction import adds_up
from benchbase.core.machine import UNKNOWN_HARDWARE
from benchbase.core.records import Struct, replace
from benchbase.store.request import Kind

_ANY_HOST = ""


def joined(runs: Sequence[Snapshot]) -> list[Snapshot]:
    """Return copies of the runs that agree in workload, metrics and headline where they can."""
    joined_runs = [replace(run, benchmarks=dict(run.benchmarks)) for run in runs]
    _complete_sizes(joined_runs)
    joined_runs = _with_imports_placed(joined_runs)
    alike: dict[tuple[str, str], list[Snapshot]] = defaultdict(list)
    for run in joined_runs:
        for name, measured in run.benchmarks.items():
            if measured.values:
                work = repr([measured.workload.arguments, measured.workload.sizes])
                alike[name, work].append(run)
    for (name, _), members in alike.items():
        results = _with_matched_metrics([run.benchmarks[name] for run in members])
        results = _with_one_headline(results)
        for run, measured in zip(members, results, strict=True):
            run.benchmarks[name] = measured
    return joined_runs


class _Sizes(Struct):
    """What is known of the sizes of runs that are taken to have done the same work."""

    values: dict[str, Any]
    are_partial: bool


def _complete_sizes(runs: Sequence[Snapshot]) -> None:
    """Give a result that tells only some of its sizes those of the latest runs that agree with it."""
    names = set()
    for run in runs:
        names |= {name for name, measured in run.benchmarks.items() if measured.sizes_are_partial}
    for name in names:
        groups: list[_Sizes] = []
        members = []
        for run in sorted(runs, key=lambda run: -run.started):
            measured = run.benchmarks.get(name)
            if measured and measured.values:
                members.append((run, _join_a_group(measured, groups)))
        for run, group in members:
            sizes = dict(sorted(group.values.items()))
            run.benchmarks[name] = run.benchmarks[name].with_workload(sizes=sizes)


def _join_a_group(measured: Measured, groups: list[_Sizes]) -> _Sizes:
    """Add a result's sizes to the first group that agrees with them, or else to a new one."""
    sizes = measured.workload.sizes
    for group in groups:
        if not changed_sizes(group.values, sizes, group.are_partial or measured.sizes_are_partial):
            group.values |= sizes
            return group
    groups.append(_Sizes(dict(sizes), measured.sizes_are_partial))
    return groups[-1]


def _work(name: str, measured: Measured) -> str:
    return repr([name, measured.reader, measured.workload.sizes])


def _with_imports_placed(runs: Sequence[Snapshot]) -> list[Snapshot]:
    """Give each import the arguments and hardware of the last run of its name, reader and sizes.

    A file does not say what made it. It keeps its own hardware if it names another host or a CPU.
    """
    latest: dict[str, dict[str, Snapshot]] = defaultdict(dict)  # by work, and then by host
    for run in runs:
        if run.request.kind is Kind.IMPORT:
            continue
        for name, measured in run.benchmarks.items():
            if measured.reader and measured.values:
                hosts = [_ANY_HOST, *map(_short_name, measured.hosts)]
                latest[_work(name, measured)] |= dict.fromkeys(hosts, run)
    return [_placed(run, latest) if run.request.kind is Kind.IMPORT else run for run in runs]


def _placed(imported: Snapshot, latest: dict[str, dict[str, Snapshot]]) -> Snapshot:
    for name, measured in imported.benchmarks.items():  # an import has only one
        by_host = latest.get(_work(name, measured))
        if not by_host:
            continue
        host = _short_name(imported.system["host"])
        ours = by_host.get(host, by_host[_ANY_HOST])
        ran_there = host in by_host if host else imported.hardware == UNKNOWN_HARDWARE
        moved = measured.with_workload(arguments=ours.benchmarks[name].workload.arguments)
        hardware = ours.hardware if ran_there else imported.hardware
        return replace(imported, hardware=hardware, benchmarks={name: moved})
    return imported


def _short_name(host: str) -> str:
    return host.partition(".")[0]


def _with_matched_metrics(results: list[Measured]) -> list[Measured]:
    metrics = [measured.metrics for measured in results]
    every = (metric for of_one_run in metrics for metric in of_one_run.values())
    if not any(metric.identity or metric.point for metric in every):
        return results
    renamed = []
    for measured, names, matched_metrics in zip(
        results, common_names(metrics), matched(metrics), strict=True
    ):
        headline = measured.workload.metric
        workload = replace(measured.workload, metric=names.get(headline, headline))
        renamed.append(replace(measured, metrics=matched_metrics, workload=workload))
    return renamed


def _with_one_headline(results: list[Measured]) -> list[Measured]:
    """Head every result by the gating metric that most of them have.

    A new first test, or rules in another order, must not end a series.
    """
    if len({measured.workload.metric for measured in results}) == 1:
        return results
    counts = Counter(
        name
        for measured in results
        for name, metric in measured.metrics.items()
        if metric.gates and not metric.is_of_a_curve
    )
    chosen = "" if results[-1].headline_is_arbitrary else results[-1].workload.metric
    first = results[0].workload.metric
    headline = max(counts, key=lambda name: (counts[name], name == chosen, name == first))
    return [_headed_by(headline, measured) for measured in results]


def _headed_by(headline: str, measured: Measured) -> Measured:
    metric = measured.metrics.get(headline)
    if metric is None or not metric.gates:
        return measured
    units = "" if metric.units_as_printed else metric.units
    workload = replace(measured.workload, metric=headline, units=units)
    total = metric.value * (measured.jobs_at_once if adds_up(metric.better) else 1)
    return replace(measured, workload=workload, total=total)
