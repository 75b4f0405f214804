"""Holding a value to what `expect` says of its kind of node."""

import re
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from typing import Any

from benchbase.core.direction import is_a_gain
from benchbase.core.hostlists import matches
from benchbase.core.machine import Machine
from benchbase.core.records import Struct
from benchbase.core.text import breach, listed
from benchbase.metrics.units import Better, converted, parse_unit

Expected = Mapping[str, Any]  # one metric's part of `expect`, as a run stores it
_USUAL_TOLERANCE = 0.05


class NodeType(Struct, frozen=True):
    host: str
    hardware: str
    partition: str | None = None
    features: tuple[str, ...] = ()

    @classmethod
    def of(cls, machine: Machine) -> "NodeType":
        return cls(machine.host, machine.describe(), machine.partition, machine.features)


class Miss(Struct, frozen=True):
    metric: str
    value: float
    limit: float
    reference: float | None
    units: str
    message: str


class UnusableLimit(ValueError):
    """It is not known what the limit applies to. The text goes on from the name of a job."""


def limits_for(expected: Expected, node: NodeType) -> Expected | None:
    """Return a node's limits, or None if it has none. The first item of `by_node` that fits wins."""
    fitting = (item for item in expected.get("by_node") or () if _fits(item, node))
    merged = {}
    for layer in (expected, next(fitting, {})):
        merged.update({key: value for key, value in layer.items() if value is not None})
    return merged if merged.keys() & {"min", "max", "ref"} else None


def _fits(wanted: Expected, node: NodeType) -> bool:
    hardware, host, partition = (wanted.get(key) for key in ("hardware", "host", "partition"))
    return (
        (not hardware or _describes(hardware.casefold(), node.hardware.casefold()))
        and (not host or matches(host, node.host))
        and (not partition or partition == node.partition)
        and set(wanted.get("feature") or ()) <= set(node.features)
    )


def _describes(words: str, hardware: str) -> bool:
    """Say whether hardware matches a glob, or has these as whole words, so that A10 is not A100."""
    match = re.search(rf"(?<![a-z\d]){re.escape(words)}(?![a-z\d])", hardware)
    return bool(match) or fnmatchcase(hardware, words)


def metric_meant(tests: Mapping[str, str], named: Collection[str], limits: Expected) -> str:
    """Return the test that `value` stands for, where the headline is merely the first of several.

    `tests` has the units of each. A limit must not move to another test when one is added in
    front, so only a test that has no limit under its own name can be meant.
    """
    wanted = limits.get("units")
    candidates = [
        name
        for name, units in sorted(tests.items())
        if name not in named and (not wanted or converted(1, units, wanted) is not None)
    ]
    if len(candidates) != 1:
        raise UnusableLimit(
            f"has several tests ({listed(sorted(tests))}), so a limit on 'value' names none of "
            "them. Put the limit under a test's name, or set reader.headline"
        )
    return candidates[0]


def miss_of(
    limits: Expected,
    metric: str,
    value: float,
    units: str,
    better: Better | None,
    *,
    units_may_vary: bool = False,
) -> Miss | None:
    """Return how a value misses its limits, in the value's units, or None if it does not.

    With `units_may_vary`, those units are whatever its program printed.
    """
    if units_may_vary and not limits.get("units") and parse_unit(units).is_scaled:
        raise UnusableLimit(
            f"printed {metric} in {units}, but its limit has no units and the next number may "
            f"come in others. Add `units: {units}` to the rule or to the limit"
        )

    def stated(key: str) -> float | None:
        number, its_units = limits.get(key), limits.get("units")
        if number is None or not (units and its_units) or units == its_units:
            return number
        if (in_our_units := converted(number, its_units, units)) is None:
            raise UnusableLimit(f"has {metric} in {units}, but its expectation is in {its_units}")
        return in_our_units

    low, high, reference = map(stated, ("min", "max", "ref"))
    if outside := breach(value, low, high):
        limit = low if low is not None and value < low else high
        return Miss(metric, value, limit or 0, reference, units, f"has {metric} {outside}")
    if reference is None:
        return None
    tolerance = limits.get("tolerance", _USUAL_TOLERANCE)
    room = abs(reference) * tolerance
    # Rounded, so that a value which is exactly at its limit passes.
    low = float(f"{reference - room:.14g}")
    high = float(f"{reference + room:.14g}")
    outside = breach(value, low, high)
    if not outside or (better and is_a_gain(value - reference, better)):
        return None
    message = f"has {metric} {outside}, which is within {tolerance * 100:g}% of {reference:g}"
    return Miss(metric, value, low if value < low else high, reference, units, message)
