"""What a tool's own output leaves open when its runs are set side by side."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from benchbase.analysis.differences import changed_sizes
from benchbase.analysis.matching import common_names, matched
from benchbase.analysis.snapshots import Measured, Snapshot
from benchbase.core.machine import UNKNOWN_HARDWARE
from benchbase.core.records import Struct, replace
from benchbase.store.request import Kind


def joined(runs: Sequence[Snapshot]) -> list[Snapshot]:
    """Return the runs with the same workloads, metrics and headline where they measured the same."""
    joined_runs = [replace(run, benchmarks=dict(run.benchmarks)) for run in runs]
    _complete_sizes(joined_runs)
    joined_runs = _with_imports_placed(joined_runs)
    alike: dict[tuple[str, str], list[Snapshot]] = defaultdict(list)
    for run in joined_runs:
        for name, measured in run.benchmarks.items():
            if measured.values:
                work = repr([measured.workload["arguments"], measured.workload["sizes"]])
                alike[name, work].append(run)
    for (name, _), members in alike.items():
        results = _with_one_headline(
            _with_matched_metrics([run.benchmarks[name] for run in members])
        )
        for run, measured in zip(members, results, strict=True):
            run.benchmarks[name] = measured
    return joined_runs


class _Sizes(Struct):
    """What is known of the sizes of runs that are taken to have done the same work."""

    values: dict[str, Any]
    are_partial: bool


def _complete_sizes(runs: Sequence[Snapshot]) -> None:
    """A result that tells only some of its sizes joins the latest runs that agree with it."""
    names = {name for run in runs for name, m in run.benchmarks.items() if m.sizes_are_partial}
    for name in names:
        groups: list[_Sizes] = []
        members = []
        for run in sorted(runs, key=lambda run: -run.started):
            measured = run.benchmarks.get(name)
            if measured is None or not measured.values:
                continue
            own = _Sizes(dict(measured.workload["sizes"]), measured.sizes_are_partial)
            for group in groups:
                if not changed_sizes(
                    group.values, own.values, group.are_partial or own.are_partial
                ):
                    group.values |= own.values
                    break
            else:
                groups.append(group := own)
            members.append((run, group))
        for run, group in members:
            measured = run.benchmarks[name]
            workload = {**measured.workload, "sizes": dict(sorted(group.values.items()))}
            run.benchmarks[name] = replace(measured, workload=workload)


def _work(name: str, measured: Measured) -> str:
    return repr([name, measured.reader, measured.workload["sizes"]])


def _with_imports_placed(runs: Sequence[Snapshot]) -> list[Snapshot]:
    """A file does not say what arguments or hardware made it. It is taken to share those of the
    last run of its name, reader and sizes, but not the hardware if it names another host or CPU.
    """
    latest: dict[str, dict[str, Snapshot]] = defaultdict(dict)  # by host; under "" on any
    for run in (run for run in runs if run.request.kind is not Kind.IMPORT):
        for name, measured in run.benchmarks.items():
            if measured.reader and measured.values:
                hosts = ["", *(host.partition(".")[0] for host in measured.hosts)]
                latest[_work(name, measured)] |= dict.fromkeys(hosts, run)
    placed = []
    for run in runs:
        for name, measured in run.benchmarks.items() if run.request.kind is Kind.IMPORT else ():
            if by_host := latest.get(_work(name, measured)):
                host = run.system["host"].partition(".")[0]
                ours = by_host.get(host, by_host[""])
                names_nothing = not host and run.hardware == UNKNOWN_HARDWARE
                is_there = (host and host in by_host) or names_nothing
                arguments = ours.benchmarks[name].workload["arguments"]
                moved = replace(measured, workload={**measured.workload, "arguments": arguments})
                hardware = ours.hardware if is_there else run.hardware
                run = replace(run, hardware=hardware, benchmarks={name: moved})
        placed.append(run)
    return placed


def _with_matched_metrics(results: list[Measured]) -> list[Measured]:
    metrics = [measured.metrics for measured in results]
    every = (metric for of_one_run in metrics for metric in of_one_run.values())
    if not any(metric.identity or metric.point for metric in every):
        return results
    renamed = []
    for measured, names, own_metrics in zip(
        results, common_names(metrics), matched(metrics), strict=True
    ):
        headline = measured.workload["metric"]
        workload = {**measured.workload, "metric": names.get(headline, headline)}
        renamed.append(replace(measured, metrics=own_metrics, workload=workload))
    return renamed


def _with_one_headline(results: list[Measured]) -> list[Measured]:
    """A new first test, or rules in another order, must not end a series."""
    if len({measured.workload["metric"] for measured in results}) == 1:
        return results
    counts = Counter(
        name
        for measured in results
        for name, metric in measured.metrics.items()
        if metric.gates and not metric.is_of_a_curve
    )
    chosen = "" if results[-1].headline_is_arbitrary else results[-1].workload["metric"]
    first = results[0].workload["metric"]
    headline = max(counts, key=lambda name: (counts[name], name == chosen, name == first))
    return [_headed_by(headline, measured) for measured in results]


def _headed_by(headline: str, measured: Measured) -> Measured:
    metric = measured.metrics.get(headline)
    if metric is None or not metric.gates:
        return measured
    units = "" if metric.units_as_printed else metric.units
    workload = {**measured.workload, "metric": headline, "units": units}
    total = metric.value * (measured.jobs_at_once if metric.better == "higher" else 1)
    return replace(measured, workload=workload, total=total)
