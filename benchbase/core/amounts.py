"""Counts, shares, durations and lists, as a flag or a keyword gives them."""

import math
import re

from benchbase.core.errors import BenchError

_SECONDS_IN = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def comma_list(text: str) -> list[str]:
    words = [word.strip() for word in text.split(",") if word.strip()]
    if not words:
        raise BenchError("give at least one name")
    return words


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise BenchError(f"'{text}' is not a whole number above 0")
    return int(text)


def share(text: str) -> float:
    try:
        value = float(text.replace(",", ".").rstrip("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        value = math.nan
    if not 0 <= value < 1:
        raise BenchError(f"'{text}' is not a share: write it like 2% or 0.02")
    return value


def seconds(text: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(s|m|min|h|d|)", text.lower())
    if not match:
        raise BenchError(f"'{text}' is not a duration: write it like 90s, 30m or 2h")
    amount, unit = match.groups()
    return float(amount) * _SECONDS_IN[unit]


def validations(text: str) -> list[str]:
    """Return those of milabench's optional checks that a list names."""
    optional = ["loss", "usage", "planning"]
    words = comma_list(text.lower())
    for word in words:
        if word not in (*optional, "all", "error", "ensure_rate", "version"):
            raise BenchError(f"'{word}' is not one of {', '.join(optional)} and all")
    return [name for name in optional if name in words or "all" in words]


def hosts(text: str) -> str:
    from benchbase.core.hostlists import expand

    if text.strip().isdecimal():
        raise BenchError(f"'{text}' is a count: name the hosts, as in n[01-04,07]")
    expand(text)
    return text
