"""Holding a benchmark's jobs to the limits under its `expect`."""

from collections.abc import Callable

from benchbase.analysis.curves import stretch_values
from benchbase.analysis.expectations import (
    Expected,
    NodeType,
    UnusableLimit,
    limits_for,
    metric_meant,
    miss_of,
)
from benchbase.analysis.results import JobResult, Unlimited
from benchbase.core.errors import suggest
from benchbase.core.machine import Machine
from benchbase.core.records import Struct, replace
from benchbase.core.stored_entry import StoredEntry
from benchbase.core.verdicts import Status
from benchbase.store.runs import StoredJob


class Held(Struct):
    """A benchmark's jobs after they were held to its limits."""

    jobs: list[JobResult]  # each with its misses
    missed: list[str] = []  # what fails the benchmark
    unlimited: list[Unlimited] = []
    left_out: list[str] = []  # limits on what a cheap mode does not measure


def may_be_skipped(entry: StoredEntry, node: NodeType) -> bool:
    """Tell whether the suite says that a skip is meant. A limit always asks for a result."""
    has_a_limit = any(limits_for(expected, node) for expected in entry.expect.values())
    return entry.allows_a_skip and not has_a_limit


def hold_to_limits(
    machine_of: Callable[[StoredJob], Machine], entry: StoredEntry, jobs: list[JobResult]
) -> Held:
    expectations = entry.expect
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


def _hold_job(job: JobResult, name: str, limits: Expected, entry: StoredEntry, held: Held) -> None:
    """Add to `held` what becomes of one job under the limits on one metric."""
    values = job.values
    metric = name
    if name == "value" and values.headline_is_arbitrary:
        tests = {test: values.metrics[test].units for test in values.gating}
        metric = metric_meant(tests, entry.expect, limits)
    elif name == "value":
        metric = values.headline
    measure = values.metrics.get(metric) or stretch_values(job.tally.curves).get(metric)
    if measure is None:
        lack = f"{job.stored.id} gave no '{name}' to check the expectation against."
        is_known = name in ("value", "rate", *entry.rules)
        if job.tally.start.get("mode") and is_known:
            held.left_out.append(lack)
        else:
            held.missed.append(lack + suggest(name, values.metrics))
        return
    units_may_vary = entry.has_printed_units(metric)
    miss = miss_of(
        limits, name, measure.value, measure.units, measure.better, units_may_vary=units_may_vary
    )
    if miss:
        job.misses.append(miss)
        held.missed.append(f"{job.stored.id} {miss.message}")
