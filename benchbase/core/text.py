"""Names, numbers and other programs' output, made fit to show."""

import math
import re
from collections.abc import Sequence

from benchbase.core import limits

_ESCAPES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)?)")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Return text without terminal escapes and control characters, other than newline and tab."""
    return _CONTROLS.sub("", _ESCAPES.sub("", text))


def last_lines(text: str, count: int = 12, width: int = 300) -> list[str]:
    """Return the end of a log as a terminal would have left it, so that a redrawn bar counts once."""
    drawn = (printable(line.rstrip("\r").rpartition("\r")[2]) for line in text.split("\n"))
    return [shorten(line.rstrip(), width) for line in drawn if line.strip()][-count:]


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def name_problem(name: str) -> str | None:
    """Say why `name` cannot be part of a file name, or return None if it can."""
    if not name.strip() or name.startswith("."):
        return "it is empty or starts with a dot"
    if "/" in name or not name.isprintable():
        return "it holds '/' or a control character"
    if len(name.encode()) > limits.NAME_BYTES:
        return f"it is over the limit of {limits.NAME_BYTES} bytes"
    return None


def number(value: float | None) -> str:
    """Write a number with at least four significant digits."""
    if value is None:
        return "-"
    if value == 0:
        return f"{value:.0f}"
    if not 1e-3 <= abs(value) < 1e12:
        return f"{value:.3e}"
    rounded = float(f"{value:.4g}")
    decimals = max(0, 3 - math.floor(math.log10(abs(rounded))))
    return f"{value:,.{decimals}f}"


def percent(ratio: float | None) -> str:
    """Write a ratio as a change in percent."""
    if ratio is None:
        return "-"
    decimals = 1 if ratio < 2 else 0
    return f"{ratio - 1:+,.{decimals}%}".replace("-0.0%", "+0.0%")


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def sentence(text: str) -> str:
    """Add a capital and a full stop. A name such as `a.0` keeps its case."""
    first = text[:1].upper() if text.partition(" ")[0].rstrip(":,").isalpha() else text[:1]
    return first + text[1:] + ("" if text.endswith(".") else ".")


def listed(names: Sequence[str], most: int = 3) -> str:
    """Write names as in `a, b, c and 2 more`."""
    parts = list(names[:most])
    if len(names) > most:
        parts.append(f"{len(names) - most:,} more")
    if len(parts) < 2:
        return "".join(parts)
    return f"{', '.join(parts[:-1])} and {parts[-1]}"


def breach(value: float, low: float | None, high: float | None) -> str | None:
    """Describe a value that is outside its limits, or return None if it is within them."""
    if low is not None and value < low:
        return f"{value:g}; expected at least {low:g}"
    if high is not None and value > high:
        return f"{value:g}; expected at most {high:g}"
    return None


def first_and_count(names: list[str]) -> str:
    """Return the first name with the number of the others, as in `a.0 and 3 more`."""
    return f"{names[0]} and {len(names) - 1} more" if len(names) > 1 else names[0]
