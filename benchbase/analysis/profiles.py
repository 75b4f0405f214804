"""Which functions and operators take longer for a unit of work than they did."""

import math
from collections import defaultdict
from collections.abc import Mapping

from benchbase.analysis.changes import Change
from benchbase.core.direction import sign_of
from benchbase.core.records import Struct
from benchbase.metrics.units import converted
from benchbase.store.profiles import Frame, Profile, Stacks

_MOST_LISTED = 10
_LEAST_GROWTH = 0.02
_STANDARD_ERRORS = 3.5
UNNAMED_WORK = "unit of work"  # what a value that is a time is the time of
Function = tuple[str, str]  # its name and file. Its line moves with every edit.


class Growth(Struct, frozen=True):
    name: str
    file: str
    line: int | None
    called_from: str | None  # the caller in another file under which it grew most
    growth: float  # as a share of all the time that the base took for a unit of work
    base_s: float | None  # its own time for a unit, without that of what it calls
    new_s: float | None


class Shift(Struct, frozen=True):
    unit: str | None  # of work, if the benchmark's value tells the time for one
    functions: list[Growth] | None  # None unless both sides have them
    operators: list[Growth] | None


def shift_between(base: Profile | None, new: Profile | None, change: Change) -> Shift | None:
    """Return what takes longer for a unit of work, or None if that cannot be told.

    A profile gives each function's share of the time, and the measured jobs give that time.
    """
    if not (base and new and change.ratio and change.base and change.new):
        return None
    if sign_of(change.better) > 0:
        costs = (1 / change.base, 1 / change.new)
        unit = change.units.removesuffix("/s") if change.units.endswith("/s") else None
    elif to_seconds := converted(1, change.units, "s"):
        costs = (change.base * to_seconds, change.new * to_seconds)
        unit = UNNAMED_WORK
    else:
        return None
    functions = _grown(base.functions, new.functions, costs, is_in_seconds=unit is not None)
    operators = _grown(base.operators, new.operators, costs, is_in_seconds=unit is not None)
    if functions is None and operators is None:
        return None
    return Shift(unit, functions, operators)


def _by_caller(stacks: Stacks, cost: float) -> dict[Function, dict[str, float]]:
    """Divide the cost of a unit of work among the functions, and each one's among its callers."""
    costs: dict[Function, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for positions, seconds in stacks.stacks:
        *callers, innermost = (stacks.frames[position] for position in positions)
        caller = _caller_of(innermost, callers)
        costs[innermost.name, innermost.file][caller] += cost * seconds / stacks.seconds
    return costs


def _caller_of(function: Frame, callers: list[Frame]) -> str:
    """Name the nearest caller that is not the function itself, in another file if there is any."""
    in_other_files = [frame for frame in callers if frame.file != function.file]
    for frame in reversed(in_other_files or callers):
        if frame.name != function.name:
            return f"{frame.name} ({frame.file})"
    return ""


def _grown(
    base: Stacks | None, new: Stacks | None, costs: tuple[float, float], *, is_in_seconds: bool
) -> list[Growth] | None:
    """Return the functions that grew by more than their noise, the most first."""
    if not (base and new):
        return None
    base_cost, new_cost = costs
    before = _by_caller(base, base_cost)
    after = _by_caller(new, new_cost)
    whole = sum(sum(callers.values()) for callers in before.values())
    base_sample = base.interval_s * base_cost / base.seconds  # the cost that one sample stands for
    new_sample = new.interval_s * new_cost / new.seconds
    lines = {(frame.name, frame.file): frame.line for frame in new.frames}
    grown = []
    for function, callers in after.items():
        old = sum(before[function].values())
        now = sum(callers.values())
        # Counts of samples vary as Poisson's do. One more keeps a count of zero from being certain.
        noise = math.sqrt(base_sample * (old + base_sample) + new_sample * (now + new_sample))
        if whole and now - old > max(_LEAST_GROWTH * whole, _STANDARD_ERRORS * noise):
            name, file = function
            growth = Growth(
                name=name,
                file=file,
                line=lines[function],
                called_from=_most_grown(before[function], callers),
                growth=(now - old) / whole,
                base_s=old if is_in_seconds else None,
                new_s=now if is_in_seconds else None,
            )
            grown.append(growth)
    return sorted(grown, key=lambda function: -function.growth)[:_MOST_LISTED]


def _most_grown(before: Mapping[str, float], after: Mapping[str, float]) -> str | None:
    return max(after, key=lambda caller: after[caller] - before.get(caller, 0)) or None


def own_shares(stacks: Stacks) -> list[tuple[Frame, float]]:
    """Return each function's share of the time, without what it calls. The largest is first."""
    seconds: dict[Frame, float] = defaultdict(float)
    for positions, spent in stacks.stacks:
        seconds[stacks.frames[positions[-1]]] += spent
    whole = sum(seconds.values())
    shares = [(frame, spent / whole) for frame, spent in seconds.items() if spent]
    return sorted(shares, key=lambda pair: -pair[1])
