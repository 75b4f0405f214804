"""Holding a fleet to stated figures, and stating the figures of one that was accepted."""

import math
import statistics
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from benchbase.analysis.expectations import (
    Expected,
    UnusableLimit,
    limits_for,
    metric_meant,
    miss_of,
)
from benchbase.analysis.fleet.evidence import (
    Column,
    Fleet,
    Incident,
    NodeReason,
    ReasonKind,
    Sample,
    missed,
)
from benchbase.analysis.fleet.slowness import speeds
from benchbase.analysis.fleet.verdicts import Judged
from benchbase.analysis.gate import Objection, ObjectionKind
from benchbase.analysis.peers import LARGE_LOSS, tolerance_for
from benchbase.core.direction import sign_of, worst_of
from benchbase.core.errors import BenchError, suggest
from benchbase.core.verdicts import Health

Expectations = Mapping[str, Mapping[str, Expected]]  # by benchmark and metric


def hold_to(fleet: Fleet, expectations: Expectations, source: str) -> None:
    """Add the misses to the fleet's incidents, and each limit without a result to its objections."""
    by_benchmark = defaultdict(list)
    for column in fleet.columns:
        by_benchmark[column.benchmark].append(column)
    if fleet.columns and not by_benchmark.keys() & expectations.keys():
        hint = suggest(next(iter(expectations), ""), by_benchmark)
        raise BenchError(f"{source} names nothing that was measured.{hint}")
    for benchmark, metrics in expectations.items():
        for metric, expected in metrics.items():
            try:
                columns = _columns_named(metric, by_benchmark.get(benchmark, []), metrics)
                for column in columns:
                    _hold_column(fleet, column, expected, source)
            except UnusableLimit as error:
                raise BenchError(f"{source}: {benchmark} {error}.") from None
            if columns:
                fleet.incidents += _without_a_result(fleet, columns, expected, source)
            else:
                message = f"has a limit in {source}, but was not measured"
                named = None if metric == "value" else metric
                fleet.objections.append(Objection(ObjectionKind.MISSING, message, benchmark, named))


def _without_a_result(
    fleet: Fleet, columns: list[Column], expected: Expected, source: str
) -> list[Incident]:
    """Return the nodes that have a limit and nothing to hold to it, unless their jobs say why."""
    benchmark = columns[0].benchmark
    samples = [sample for column in columns for sample in column.samples]
    known = {node for sample in samples for node in (sample.node, sample.peer)}
    known |= {
        incident.node
        for incident in fleet.incidents
        if incident.reason.benchmark == benchmark and incident.reason.verdict is not Health.GOOD
    }
    message = f"has a limit in {source}, but no result"
    reason = NodeReason(
        Health.UNTESTED, ReasonKind.NO_RESULT, benchmark, columns[0].metric, message=message
    )
    return [
        Incident(name, reason)
        for name, node in fleet.nodes.items()
        if name not in known and limits_for(expected, node)
    ]


def _columns_named(
    metric: str, columns: list[Column], expectations: Mapping[str, Expected]
) -> list[Column]:
    named = [
        column for column in columns if metric in (column.metric, column.own_name, column.identity)
    ]
    if named or metric != "value" or not columns:
        return named
    tests = {column.own_name: column.units for column in columns if not column.is_of_a_curve}
    meant = metric_meant(tests, expectations, expectations[metric])
    return [column for column in columns if column.own_name == meant]


def _hold_column(fleet: Fleet, column: Column, expected: Expected, source: str) -> None:
    for sample in column.samples:
        limits = limits_for(expected, fleet.nodes[sample.node])
        if limits is None:
            message = f"is held to no limit, since nothing in {source} fits it"
            reason = NodeReason(
                Health.UNTESTED,
                ReasonKind.NO_LIMIT,
                column.benchmark,
                column.metric,
                message=message,
            )
            fleet.incidents.append(Incident(sample.node, reason))
            continue
        fleet.limited.update(filter(None, [sample.node, sample.peer]))
        checked = (
            miss_of(
                limits,
                column.metric,
                value,
                column.units,
                column.better,
                units_may_vary=column.units_may_vary,
            )
            for value in sample.values
        )
        if misses := [miss for miss in checked if miss]:
            incident = missed(
                misses,
                repeats=len(sample.values),
                benchmark=column.benchmark,
                node=sample.node,
                device=sample.device,
                peer=sample.peer,
            )
            fleet.incidents.append(incident)


class Accepted(NamedTuple):
    entries: dict[str, Any]  # as a suite has them
    loose: list[str]  # benchmarks that vary so much that their limits check little


def accepted_figures(judged: Judged) -> Accepted:
    """Return limits within which every repeat of every good node lies."""
    good = set(judged.faultless)
    tests = judged.fleet.tests_of_a_node
    by_metric: dict[tuple[str, str], dict[str, Any]] = defaultdict(dict)
    loose: dict[str, None] = {}
    for column, standard in judged.standards:
        samples = [
            sample
            for sample in column.samples
            if sample.node in good and (not sample.peer or sample.peer in good)
        ]
        if not samples or standard.reference is None:
            continue
        reference = float(f"{statistics.median(sample.level for sample in samples):.5g}")
        if reference <= 0:
            continue
        tolerance = tolerance_for(speeds(column), tests)
        if tolerance > LARGE_LOSS:
            loose[column.benchmark] = None
        # By its own name, since another rule may become the headline. A table's column has none.
        metric = column.full_name if judged.fleet.machines else "value"
        by_hardware = by_metric[column.benchmark, metric]
        if column.hardware in by_hardware:
            raise BenchError(f"{column.benchmark} was run with different workloads. Name one run.")
        by_hardware[column.hardware] = _limit(column, samples, reference, tolerance)
    if not by_metric:
        raise BenchError("No node is good, so there are no figures to accept.")
    entries: dict[str, Any] = defaultdict(lambda: {"expect": {}})
    for (name, metric), by_hardware in by_metric.items():
        entries[name]["expect"][metric] = _for_each_kind(by_hardware)
    return Accepted(dict(entries), list(loose))


def _limit(
    column: Column, samples: list[Sample], reference: float, tolerance: float
) -> dict[str, Any]:
    """Return a limit as a suite states it, with the tolerance widened to take in every repeat."""
    worst = worst_of((value for sample in samples for value in sample.values), column.better)
    shortfall = sign_of(column.better) * (1 - worst / reference)
    percent = math.ceil(round(100 * max(tolerance, shortfall), 9))
    limit = {"ref": reference, "tolerance": f"{percent}%"}
    if column.units:
        limit["units"] = column.units
    return limit


def _for_each_kind(by_hardware: dict[str, Any]) -> Any:
    if len(by_hardware) == 1:
        return next(iter(by_hardware.values()))
    longest_first = sorted(by_hardware, key=len, reverse=True)  # one may be part of another
    return {"by_node": [{"hardware": kind, **by_hardware[kind]} for kind in longest_first]}
