"""Which way a metric is better, and all arithmetic that depends on it.

`better` is "higher" or "lower", as suites and the JSON spell it. Where it is None, because a metric
has no known direction, these functions treat it as "higher".
"""

from collections.abc import Iterable

_SLOWEST = 1e-9  # stands in for a speed of zero


def sign_of(better: str | None) -> int:
    """Return 1 if a rise is a gain, and -1 if it is a loss."""
    return -1 if better == "lower" else 1


def is_a_gain(change: float, better: str | None) -> bool:
    """Say whether a difference, new less old, is for the better."""
    return sign_of(better) * change > 0


def as_speed(value: float, better: str | None) -> float:
    """Turn a value or a ratio into one of which more is better. Applied twice, it undoes itself."""
    return 1 / value if better == "lower" else value


def as_speeds(values: Iterable[float], better: str | None) -> list[float]:
    """Turn values into speeds. A time of zero or less is a failure, like a rate of zero."""
    if better == "lower":
        return [1 / value if value > 0 else 0 for value in values]
    return list(values)


def speedup_of(new: float, old: float, better: str | None) -> float:
    """Return how many times faster the new value is than the old."""
    return old / new if better == "lower" else new / old


def value_ratio(speed: float, better: str | None) -> float:
    """Return the ratio of values that a multiple of the speed amounts to, even if it is zero."""
    return 1 / max(speed, _SLOWEST) if better == "lower" else speed


def worst_of(values: Iterable[float], better: str | None) -> float:
    return max(values) if better == "lower" else min(values)


def loss_in(change: float, better: str | None) -> float:
    """Return the share of its speed that a metric loses when it gets worse by this share."""
    return change / (1 + change) if better == "lower" else change


def adds_up(better: str | None) -> bool:
    """Say whether the values of jobs that run at once add up, as rates do and times do not."""
    return better != "lower"
