"""The little of a run that comparisons and histories need, and a cache of it."""

import os
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path
from typing import Any

from benchbase.analysis.cache import cached
from benchbase.analysis.differences import (
    changed_circumstances,
    options_that_matter,
    settings_that_matter,
)
from benchbase.analysis.fleet.evidence import Column, NodeReason, ReasonKind
from benchbase.analysis.fleet.verdicts import Judged
from benchbase.analysis.gate import Objection
from benchbase.analysis.metrics import Metric, directed_metrics, unusable_thresholds
from benchbase.analysis.results import BenchmarkResult, Summary
from benchbase.core.errors import BenchError
from benchbase.core.files import digest
from benchbase.core.records import Struct, asdict, replace
from benchbase.core.verdicts import Health, Status
from benchbase.store.request import Kind, Request
from benchbase.store.runs import StoredBenchmark, StoredRun


class Workload(Struct, frozen=True):
    """What a benchmark was given to do. Runs that differ in it measured different things."""

    arguments: list[str]
    sizes: dict[str, Any]  # that it chose for itself
    metric: str  # the name of the headline
    units: str  # of the headline, unless they are whatever its program printed


class CodeVersion(Struct, frozen=True):
    hash: str | None = None
    commit: str | None = None


class MeasuredContext(Struct):
    """The code and the settings that could explain a change in a benchmark's result."""

    code: CodeVersion
    settings: dict[str, Any]  # the keys of its entry
    options: dict[str, Any]  # of the command line
    data: str | None = None  # a fingerprint of its data set
    tuned: Any = None  # a suite may use this key itself

    def as_circumstances(self) -> dict[str, Any]:
        return asdict(self) | {"code": asdict(self.code)}


class Measured(Struct, frozen=True):
    """One benchmark's part of a snapshot."""

    status: Status
    problem: str | None
    metrics: dict[str, Metric]  # those that have a direction; none without a value
    total: float | None
    jobs_at_once: int
    wall_s: float | None
    weight: float
    workload: Workload
    context: MeasuredContext
    software: str  # a key of Snapshot.software
    variables: str | None = None  # a key of Snapshot.variables
    hosts: dict[str, str] = {}  # the hardware of each
    reader: str | None = None
    headline_is_arbitrary: bool = False  # it is merely the first of several tests
    sizes_are_partial: bool = False  # a like result may know sizes that this one lacks
    variables_by_node: dict[str, str] = {}  # keys of Snapshot.variables, if it had several nodes
    unusable_thresholds: dict[str, str] = {}  # with what is wrong with each
    # If it ran in several places: the results of each, and what is held against some nodes.
    columns: list[Column] = []
    node_reasons: dict[str, list[NodeReason]] = {}
    absent: list[str] = []  # nodes on which it never started, if nothing else went wrong

    @property
    def headline(self) -> Metric | None:
        return self.metrics.get(self.workload.metric)

    @property
    def has_a_bad_node(self) -> bool:
        of_every_node = chain.from_iterable(self.node_reasons.values())
        return any(reason.verdict is Health.BAD for reason in of_every_node)

    @property
    def gating(self) -> list[str]:
        return [name for name, metric in self.metrics.items() if metric.gates]

    @property
    def other_metrics(self) -> dict[str, Metric]:
        return {
            name: metric for name, metric in self.metrics.items() if name != self.workload.metric
        }

    @property
    def values(self) -> list[float]:
        return self.headline.values if self.headline else []

    @property
    def value(self) -> float | None:
        return self.headline.value if self.headline else None

    @property
    def units(self) -> str:
        return self.headline.units if self.headline else ""

    @property
    def better(self) -> str:
        return self.headline.better if self.headline else "higher"

    def with_workload(self, **changes: Any) -> "Measured":
        return replace(self, workload=replace(self.workload, **changes))

    def measured_otherwise(self, other: "Measured") -> dict[str, str]:
        """Return the gating metrics whose two values do not stand for the same, each with why."""
        reasons = {}
        for name, metric in self.metrics.items():
            twin = other.metrics.get(name)
            if twin and (metric.gates or twin.gates) and (detail := metric.unshared_detail(twin)):
                reasons[name] = f"only one of the runs allows for {detail}"
        return reasons


class Snapshot(Struct, frozen=True):
    name: str
    path: str
    started: float
    complete: bool
    hardware: str
    system: dict[str, Any]
    score: float | None
    software: dict[str, dict[str, Any]]
    variables: dict[str, dict[str, str]]
    benchmarks: dict[str, Measured]
    warnings: list[str]
    request: Request
    damage: str | None = None
    user: str | None = None
    systems: dict[str, dict[str, Any]] = {}  # of each node, if it had several
    objections: list[Objection] = []  # of the run's own gate

    def circumstances(self, name: str) -> dict[str, Any]:
        """Return all that is known to bear on one benchmark's speed."""
        measured = self.benchmarks[name]
        return {
            "hardware": self.hardware,
            **self.system,
            **self.software[measured.software],
            **measured.context.as_circumstances(),
            "inherited": self.variables.get(measured.variables or ""),
            **({"imported": True} if self.request.kind is Kind.IMPORT else {}),
            "nodes": {
                node: {
                    "hardware": hardware,
                    **self.systems[node],
                    "inherited": self.variables.get(measured.variables_by_node.get(node, "")),
                }
                for node, hardware in measured.hosts.items()
                if node in self.systems
            },
        }

    def differences_from(self, earlier: "Snapshot", name: str) -> list[str]:
        """Return a line for each difference that could bear on one benchmark's result."""
        lines = changed_circumstances(earlier.circumstances(name), self.circumstances(name))
        unlike = earlier.benchmarks[name].measured_otherwise(self.benchmarks[name])
        return lines + [f"how {metric} is measured: {why}" for metric, why in unlike.items()]

    def series_key(self, name: str) -> str:
        """Return a key that is equal for runs whose values belong in one series."""
        measured = self.benchmarks[name]
        return repr((name, self.hardware, measured.workload, measured.jobs_at_once))


def snapshot_of(summary: Summary) -> Snapshot:
    run = summary.stored
    software: dict[str, dict[str, Any]] = {}
    variables: dict[str, dict[str, str]] = {}
    started = run.started or run.path.stat().st_mtime
    benchmarks = {
        name: _measured(result, run, started, software, variables)
        for name, result in summary.benchmarks.items()
        if not result.stored.is_variant
    }
    if summary.nodes:
        benchmarks = _with_nodes(benchmarks, summary, summary.nodes)
    return Snapshot(
        name=run.name,
        path=str(run.path),
        started=started,
        complete=summary.complete,
        hardware=run.machine.describe(),
        system={
            "host": run.machine.host,
            "system": run.machine.system,
            "driver": run.machine.driver,
        },
        score=summary.score,
        benchmarks=benchmarks,
        software=software,
        variables=variables,
        warnings=summary.warnings,
        request=run.request,
        damage=run.damage,
        user=run.user,
        systems={
            node: {"system": machine.system, "driver": machine.driver}
            for node, machine in run.machines.items()
        },
        objections=summary.gate.reasons,
    )


def _with_nodes(
    benchmarks: dict[str, Measured], summary: Summary, judged: Judged
) -> dict[str, Measured]:
    """Add to each benchmark the results of its places, and what is held against its nodes."""
    copies = {}
    for name, measured in benchmarks.items():
        absent = _absent(summary.benchmarks[name]) if summary.stored.request.each_node else []
        copies[name] = replace(measured, columns=[], node_reasons={}, absent=absent)
    for column in judged.fleet.columns:
        copies[column.benchmark].columns.append(column)

    def note(node: str, reason: NodeReason) -> None:
        if reason.benchmark:
            copies[reason.benchmark].node_reasons.setdefault(node, []).append(reason)

    for node, verdict in judged.nodes.items():
        for reason in verdict.reasons:
            if reason.kind is not ReasonKind.LINK:
                note(node, reason)
    for link in judged.links:
        note(link.nodes[0], link.as_link_reason)
    return copies


def _absent(result: BenchmarkResult) -> list[str]:
    """Return the nodes on which a benchmark never started, if nothing else went wrong with it."""
    unplaced = [job for job in result.failures if job.stored.cut_off_by and not job.tally.start]
    if not result.values or result.missed or len(unplaced) < len(result.failures):
        return []
    present = {node for job in result.good_jobs for node in job.nodes}
    return sorted({node for job in unplaced for node in job.nodes} - present)


def _measured(
    result: BenchmarkResult,
    run: StoredRun,
    started: float,
    software: dict[str, dict[str, Any]],
    variables: dict[str, dict[str, str]],
) -> Measured:
    """Reduce one benchmark, and add to `software` and `variables`, which benchmarks mostly share."""
    stored = result.stored
    first_job = result.jobs[0].stored
    metrics = directed_metrics(result, started)
    headline = metrics.get(result.headline)
    inherited = result.jobs[0].variables
    good = result.good_jobs
    by_node = {job.stored.host: job.variables for job in good if job.variables and run.machines}
    directed = [*metrics, *(metric.point.curve for metric in metrics.values() if metric.point)]
    return Measured(
        status=result.status,
        problem=result.problem,
        metrics=metrics,
        total=result.total,
        jobs_at_once=sum(job.stored.trial == first_job.trial for job in result.jobs),
        wall_s=result.metrics["wall_time"].value if "wall_time" in result.metrics else None,
        weight=result.weight,
        workload=Workload(
            arguments=in_a_fixed_order(stored.arguments),
            sizes=dict(sorted(result.sizes.items())),
            metric=result.headline,
            units=headline.units if headline and not headline.units_as_printed else "",
        ),
        context=context_of(stored, run.request),
        software=_key_in(software, software_of(stored)),
        variables=None if inherited is None else _key_in(variables, inherited),
        hosts={run.machine.host: run.machine.describe()} if stored.hosts is None else stored.hosts,
        reader=result.jobs[0].tally.start.get("reader", {}).get("name"),
        headline_is_arbitrary=any(job.values.headline_is_arbitrary for job in good),
        sizes_are_partial=any(job.values.sizes_are_partial for job in good),
        variables_by_node={node: _key_in(variables, names) for node, names in by_node.items()},
        unusable_thresholds=unusable_thresholds(stored.entry, directed) if metrics else {},
    )


def software_of(stored: StoredBenchmark) -> dict[str, Any]:
    rarer = {
        "builds": stored.builds,
        "modules": stored.modules,
        "tools": stored.tools,
        "projects": {name: project.hash or "" for name, project in stored.projects.items()},
        "prepared": {"data": stored.prepared} if stored.prepared else {},
        **(asdict(stored.outside) if stored.outside else {}),
    }
    usual = {"python": stored.python, "packages": stored.packages, "image": stored.image}
    return usual | {name: versions for name, versions in rarer.items() if versions}


def context_of(stored: StoredBenchmark, request: Request) -> MeasuredContext:
    return MeasuredContext(
        code=CodeVersion(stored.code.hash, stored.code.commit) if stored.code else CodeVersion(),
        settings=settings_that_matter(stored.entry),
        options=options_that_matter(request),
        data=stored.dataset.fingerprint if stored.dataset else None,
        tuned=stored.entry.tuned,
    )


def _key_in(shared: dict[str, Any], value: Any) -> str:
    """Put a value among the shared ones, and return its key. A repeat of the last needs no digest."""
    latest = next(reversed(shared), "")
    key = latest if shared.get(latest) == value else digest(value)
    shared[key] = value
    return key


def in_a_fixed_order(arguments: list[str]) -> list[str]:
    """Sort the long options, since reordering them does not make another workload."""
    groups: list[list[str]] = [[]]
    for word in arguments:
        if word.startswith("--") and groups[-1][:1] != ["--"]:
            groups.append([])
        groups[-1].append(word)
    options = sorted(groups[1:], key=lambda group: (group[0] == "--", group[0].partition("=")[0]))
    return [word for group in [groups[0], *options] for word in group]


def ordinary_snapshots(
    paths: Iterable[Path], cache: Path, warn: Callable[[str], None]
) -> list[Snapshot]:
    """Return the runs that can be in a series, which no experiment or unusable run may spoil."""
    runs = []
    for path in paths:
        try:
            runs.append(load_snapshot(path, cache))
        except (BenchError, OSError) as error:
            if path.exists():
                warn(f"Left out {path.name}: {error}")
    runs = [run for run in runs if os.path.exists(run.path)]  # prune may be at work
    for damage in filter(None, (run.damage for run in runs)):
        warn(damage)
    return [run for run in runs if not run.damage and run.request.kind is not Kind.EXPERIMENT]


def load_snapshot(path: Path, cache: Path, may_write: bool = True) -> Snapshot:
    return cached(path, cache, Snapshot, snapshot_of, may_write=may_write)
