"""Results in Prometheus's text format, as node_exporter's textfile collector reads it."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily

from benchbase.analysis.results import Summary
from benchbase.analysis.status import BaseStatus
from benchbase.core.text import printable
from benchbase.core.verdicts import Health, Status
from benchbase.store.ledger import Ledger, NightOutcome

if TYPE_CHECKING:
    from benchbase.analysis.fleet.verdicts import Judged
    from benchbase.experiments.nightly.findings import Night

_HELP = {
    "run_info": "The run that the results come from.",
    "run_started_timestamp_seconds": "When the run started.",
    "run_passed": "1 if `bench run` passes this run.",
    "nodes_passed": "1 if `bench nodes` accepts these nodes.",
    "run_complete": "1 if none of its jobs was cut off.",
    "score": "The weighted geometric mean of the benchmarks' totals.",
    "benchmark_ok": "1 if the benchmark passed, and 0 if it failed. A skipped one is absent.",
    "value": "A benchmark's headline value. One that failed has none.",
    "value_low": "The lower end of that value's 95% interval.",
    "value_high": "The upper end of that value's 95% interval.",
    "of_peak": "A benchmark's result as a share of its GPUs' nominal peak.",
    "metric": "Each of a benchmark's metrics.",
    "node_verdict": "1 for each node's verdict.",
    "node_shortfall": "How far a node that is not good falls short of a reference, as a share.",
    "nodes": "How many nodes have each verdict.",
    "link_bad": "1 for a bad link, and 0 for a suspect one.",
    "nightly_alarm": "1 if the last night raised an alarm or was not judged, or an alarm is open.",
    "nightly_outcome": "1 for the way in which the last night ended.",
    "nightly_open_alarm": "1 for a benchmark whose alarm is open.",
    "nightly_slow_node": "1 for a node that a benchmark's alarm names.",
    "nightly_ratio": "A benchmark's value over its baseline's.",
    "nightly_last_judged_timestamp_seconds": "When the last judged night ended.",
    "nightly_due_timestamp_seconds": "When the next judged night is overdue.",
    "nightly_overdue": "1 if the next judged night is overdue.",
}


class _Gauges:
    def __init__(self) -> None:
        self._families: dict[str, GaugeMetricFamily] = {}

    def set(self, name: str, value: float | None, **labels: str) -> None:
        if value is not None:
            full = f"benchbase_{name}"
            family = self._families.setdefault(name, GaugeMetricFamily(full, _HELP[name]))
            family.add_sample(full, {key: printable(str(v)) for key, v in labels.items()}, value)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield from self._families.values()

    def text(self) -> str:
        return generate_latest(self).decode()


def _add_run(gauges: _Gauges, summary: Summary, **of_run: str) -> None:
    run = summary.stored
    about = {"run": run.name, "host": run.machine.host, "hardware": run.machine.describe()}
    gauges.set("run_info", 1, **about | of_run)
    gauges.set("run_started_timestamp_seconds", run.started, **of_run)
    gauges.set("run_complete", summary.complete, **of_run)
    gauges.set("run_passed", summary.gate.passed, **of_run)
    statuses = {result.status for result in summary.benchmarks.values()} - {Status.SKIPPED}
    has_every_result = summary.complete and statuses == {Status.OK}
    gauges.set("score", summary.score if has_every_result else None, **of_run)
    stopping = {reason.benchmark for reason in summary.gate.reasons}
    for name, result in summary.benchmarks.items():
        if result.status is not Status.SKIPPED or name in stopping:
            is_ok = result.status is Status.OK and name not in stopping
            gauges.set("benchmark_ok", is_ok, benchmark=name, **of_run)
        if result.status is Status.OK and (estimate := result.estimate):
            labels = {"benchmark": name, "units": estimate.units, **of_run}
            low, high = estimate.ci or (None, None)
            for key, value in {
                "value": estimate.value,
                "value_low": low,
                "value_high": high,
            }.items():
                gauges.set(key, value, **labels)
            gauges.set("of_peak", result.peak_share, benchmark=name, **of_run)
            for key, metric in result.metrics.items():
                gauges.set(
                    "metric", metric.value, **labels | {"metric": key, "units": metric.units}
                )


def report_metrics(summaries: Sequence[Summary]) -> str:
    """One run has no label of its own, so that each night's values continue one series."""
    gauges, by_path = _Gauges(), {summary.stored.path: summary for summary in summaries}
    are_distinct = len({path.name for path in by_path}) == len(by_path)
    for path, summary in by_path.items():
        label = {"run": path.name if are_distinct else str(path)} if len(by_path) > 1 else {}
        _add_run(gauges, summary, **label)
    return gauges.text()


def nodes_metrics(judged: "Judged") -> str:
    gauges = _Gauges()
    gauges.set("nodes_passed", judged.gate.passed)
    for health in Health:
        gauges.set("nodes", len(judged.having(health)), verdict=health)
    for name, node in judged.nodes.items():
        for health in Health:
            gauges.set("node_verdict", health is node.verdict, node=name, verdict=health)
        # The worst of each, since Prometheus refuses a series twice.
        worst = {(c.benchmark, c.metric, c.device): c.shortfall for c in reversed(node.reasons)}
        for place, shortfall in worst.items():
            benchmark, metric, gpu = ("" if word is None else str(word) for word in place)
            gauges.set(
                "node_shortfall", shortfall, node=name, benchmark=benchmark, metric=metric, gpu=gpu
            )
    for link in judged.links:
        ends = {
            "node": link.nodes[0],
            "peer": link.nodes[1],
            "benchmark": link.reason.benchmark or "",
        }
        gauges.set("link_bad", link.verdict is Health.BAD, **ends)
    return gauges.text()


def _add_nightly(
    gauges: _Gauges, outcome: NightOutcome, ledger: Ledger, alarms: dict[str, bool]
) -> None:
    is_quiet = outcome in (NightOutcome.OK, NightOutcome.RUNNING) and not any(alarms.values())
    gauges.set("nightly_alarm", not is_quiet)
    for each in NightOutcome:
        gauges.set("nightly_outcome", each is outcome, outcome=each)
    for name, is_open in alarms.items():
        gauges.set("nightly_open_alarm", is_open, benchmark=name)
    last = ledger.last_judged
    gauges.set("nightly_last_judged_timestamp_seconds", last.time if last else None)
    gauges.set("nightly_due_timestamp_seconds", ledger.due)


def nightly_metrics(night: "Night", ledger: Ledger | None, summary: Summary | None) -> str:
    """A file cannot know that it has grown old, so it gives the time at which it will have."""
    alarms = {name: finding.is_alarm for name, finding in night.benchmarks.items()}
    alarms |= {series.benchmark: True for series in night.unchecked}
    _add_nightly(gauges := _Gauges(), night.outcome, ledger or Ledger([], [], []), alarms)
    for name, finding in night.benchmarks.items():
        gauges.set("nightly_ratio", finding.ratio, benchmark=name)
        for node in dict.fromkeys(slow.node for slow in finding.nodes):
            gauges.set("nightly_slow_node", 1, benchmark=name, node=node)
    if summary:
        _add_run(gauges, summary)
    return gauges.text()


def status_metrics(status: BaseStatus) -> str:
    gauges = _Gauges()
    if ledger := status.ledger:
        alarms = {series.benchmark: False for series in ledger.series}
        alarms |= {series.benchmark: True for series in ledger.series if series.alarm}
        _add_nightly(gauges, ledger.nights[-1].outcome, ledger, alarms)
        gauges.set("nightly_overdue", ledger.is_overdue)
    return gauges.text()
