"""Holding a benchmark's jobs to the limits under its `expect`."""

from collections.abc import Callable, Mapping
from typing import Any

from benchbase.analysis.curves import stretch_values
from benchbase.analysis.expectations import (
    Expected,
    NodeType,
    UnusableLimit,
    limits_for,
    metric_meant,
    miss_of,
)
from benchbase.analysis.metrics import printed_units
from benchbase.analysis.results import JobResult, Unlimited
from benchbase.core.errors import suggest
from benchbase.core.machine import Machine
from benchbase.core.records import Struct, replace
from benchbase.core.verdicts import Status
from benchbase.store.runs import StoredJob


class Held(Struct):
    jobs: list[JobResult]  # each with its misses
    missed: list[str] = []  # what fails the benchmark
    unlimited: list[Unlimited] = []
    left_out: list[str] = []  # limits on what a cheap mode does not measure


def expected_in(entry: Mapping[str, Any]) -> dict[str, Expected]:
    """An older suite may have used the key for something else."""
    expected = entry.get("expect")
    return expected if isinstance(expected, dict) else {}


def may_be_skipped(entry: Mapping[str, Any], node: NodeType) -> bool:
    """Tell whether the suite says that a skip is meant. A limit always asks for a result."""
    if any(limits_for(expected, node) for expected in expected_in(entry).values()):
        return False
    # milabench's suites say it with the second key.
    return entry.get("may_skip") is True or bool(entry.get("requires_capabilities"))


def hold_to_limits(
    machine_of: Callable[[StoredJob], Machine], entry: dict[str, Any], jobs: list[JobResult]
) -> Held:
    expectations = expected_in(entry)
    if not expectations:
        return Held(jobs)
    held = Held([replace(job, misses=[]) for job in jobs])
    good = [job for job in held.jobs if job.status is Status.OK]
    nodes = [NodeType.of(machine_of(job.stored)) for job in good]
    for name, expected in expectations.items():
        without_limits = {}
        for job, node in zip(good, nodes, strict=True):
            limits = limits_for(expected, node)
            if limits is None:
                without_limits[node.host] = Unlimited(name, node.host)
                continue
            try:
                _hold_job(job, name, limits, entry, held)
            except UnusableLimit as error:
                held.missed.append(f"{job.stored.id} {error}")
        held.unlimited += without_limits.values()
    return held


def _hold_job(
    job: JobResult, name: str, limits: Expected, entry: dict[str, Any], held: Held
) -> None:
    values, metric = job.values, name
    if name == "value" and values.headline_is_arbitrary:
        tests = {test: values.metrics[test].units for test in values.gating}
        metric = metric_meant(tests, expected_in(entry), limits)
    elif name == "value":
        metric = values.headline
    measure = values.metrics.get(metric) or stretch_values(job.tally.curves).get(metric)
    if measure is None:
        lack = f"{job.stored.id} gave no '{name}' to check the expectation against."
        is_known = name in ("value", "rate", *entry.get("metrics", ()))
        if job.tally.start.get("mode") and is_known:
            held.left_out.append(lack)
        else:
            held.missed.append(lack + suggest(name, values.metrics))
        return
    units_may_vary = printed_units(entry, metric)
    miss = miss_of(limits, name, measure.value, measure.units, measure.better, units_may_vary)
    if miss:
        job.misses.append(miss)
        held.missed.append(f"{job.stored.id} {miss.message}")
