"""The units that benchmarks print, and what a metric's units and name say about it."""

import functools
import re
from typing import Literal

from benchbase.core.records import Struct, replace

Better = Literal["higher", "lower"]
Nature = Literal["time", "rate"]

_TIMES = {
    "ps|psecs?|picoseconds?": 1e-12,
    "ns|nsecs?|nanos|nanoseconds?": 1e-9,
    "[u\u00b5\u03bc](s|secs?)|micros|microseconds?": 1e-6,
    "ms|msecs?|millis|milliseconds?": 1e-3,
    "s|secs?|seconds?": 1.0,
    "mins?|minutes?": 60.0,
    "h|hrs?|hours?": 3600.0,
}
_THINGS = (
    "(?:op|it|iter|item|req|request|tok|token|sample|msg|message|key|row|elem|element|pkt|packet"
    "|lookup|event|frame|image|img|pixel|pix|hash|hashe|cycle|instruction|txn|cell|record|param)s?"
)
# A word after its prefix: what it measures, its size, and whether it is already per second.
_WORDS = {
    "Bps": ("data", 1.0, True),
    "(?i:bps)": ("data", 1 / 8, True),
    "B|(?i:bytes?)": ("data", 1.0, False),
    "b|(?i:bits?)": ("data", 1 / 8, False),
    "(?i:flops)": ("flop", 1.0, True),
    "(?i:flop)": ("flop", 1.0, False),
    "(?i:hz|iops|[qrtfp]ps)": ("count", 1.0, True),
    "W": ("energy", 1.0, True),
    "J": ("energy", 1.0, False),
    f"(?i:{_THINGS})": ("count", 1.0, False),
}
_NOT_DURATIONS = {"speedup", "factor", "ratio", "reduction", "score", "count", "saved"}
_TIME_WORDS = re.compile(
    r"\b(time|latency|latencies|lat|duration|elapsed|ttft|tpot|itl|rtt|delay|runtime|walltime)\b"
    r"|(^| )([mun]s|[mun]?secs?|seconds)$| s$|^([mun]?s|secs?|seconds) per |^p\d+( \d+)?$"
)
_RATE_WORDS = re.compile(
    r"\b(throughput|bandwidth|bw|busbw|speed|iops|[qrtf]ps|[kmgtp]?flops)\b|per s(ec(ond)?)?$|^rate$"
)
_COST_WORDS = re.compile(r"\b(loss|perplexity|errors?|failures?|failed|timeouts?)\b")
_BURDEN_WORDS = re.compile(
    r"\b(energy|joules|power|watts|temp|temperature|overhead|cost|price|stalls?|misses|retries"
    r"|cycles|dropped|drops|timeouts)\b"
)
_MEMORY_WORDS = re.compile(r"\b(memory|mem|rss|vram)\b")


class Unit(Struct, frozen=True):
    of: str  # time, data, flop, energy, or count for any other thing
    size: float = 1.0  # in seconds, bytes and so on, without the prefix
    prefix: float = 1.0
    per: "Unit | None" = None

    @property
    def nature(self) -> Nature | None:
        if self.of == "time":
            return "time" if not self.per or self.per.of != "time" else None
        return "rate" if self.per and self.per.of == "time" and self.of != "energy" else None

    @property
    def is_scaled(self) -> bool:
        """Whether a tool could print the same quantity in another size of it."""
        return self != Unit("count")


def multiplier(prefix: str) -> float:
    """Return the factor of a prefix such as k, M or Gi."""
    base = 1024.0 if prefix.endswith("i") else 1000.0
    return base ** ("kmgtp".index(prefix[0].lower()) + 1) if prefix else 1.0


def _word(word: str) -> Unit:
    for pattern, seconds in _TIMES.items():
        if re.fullmatch(pattern, word, re.IGNORECASE):
            return Unit("time", seconds)
    for pattern, (of, size, per_second) in _WORDS.items():
        if match := re.fullmatch(f"([kKmMgGtTpP]i?)??(?:{pattern})", word):
            prefix = match[1] or ""
            means_bytes = word.islower() and word.endswith("b")  # mb/s, written in haste
            scale = 1e-3 if (prefix, of) == ("m", "energy") else multiplier(prefix)
            return Unit(
                of, 1.0 if means_bytes else size, scale, Unit("time") if per_second else None
            )
    return Unit("count", prefix=multiplier(word) if re.fullmatch("[kKMGT]i?", word) else 1.0)


@functools.lru_cache(maxsize=1024)
def parse_unit(text: str) -> Unit:
    """Return what a text of units measures. A word that is not known is a thing that is counted."""
    top, *below = re.split(r"\s*/\s*|\s+per\s+", text.strip())
    first, *others = re.findall(r"[^\W\d_]+", top) or [""]
    unit = _word(first)
    if others and (unit.of, unit.per) == ("count", None):  # M items, or output tokens
        last = _word(others[-1])
        unit = replace(last, prefix=last.prefix * unit.prefix)
    first_words = (re.search(r"[^\W\d_]+", part) for part in below)
    divisors = [_word(word[0]) for word in first_words if word]
    divisors.sort(key=lambda divisor: divisor.of != "time")  # tokens/GPU/s is a rate
    return replace(unit, per=divisors[0]) if divisors else unit


def converted(value: float, units: str, wanted: str) -> float | None:
    """Return a value in other units, or None if they measure different things.

    Seconds an item become items a second.
    """
    old = parse_unit(units)
    new = parse_unit(wanted)
    old_size = old.size * old.prefix
    new_size = new.size * new.prefix
    if old.per and new.per:
        old_size /= old.per.size * old.per.prefix
        new_size /= new.per.size * new.per.prefix
        if old.of != new.of and (old.of, old.per.of) == (new.per.of, new.of):
            return 1 / (value * old_size * new_size) if value else None
        if old.per.of != new.per.of:
            return None
    if old.of != new.of:
        return None
    return value if old_size == new_size else float(f"{value * old_size / new_size:.15g}")


def _words_of(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).replace("/", " per ")
    return " ".join(re.findall(r"[a-z0-9]+", spaced.lower()))


@functools.lru_cache(maxsize=4096)
def nature_of(name: str, units: str) -> Nature | None:
    """Say whether a metric is a time or a rate, by its units or, without any, by its name."""
    if units:
        return parse_unit(units).nature
    words = _words_of(name)
    if _NOT_DURATIONS.intersection(words.split()):
        return None
    if _RATE_WORDS.search(words):
        return "rate"
    return "time" if _TIME_WORDS.search(words) else None


@functools.lru_cache(maxsize=4096)
def direction_of(name: str, units: str) -> Better | None:
    """Say which way a metric gets better, or return None if its name and units do not tell."""
    nature = nature_of(name, units)
    is_memory = _MEMORY_WORDS.search(_words_of(name)) and parse_unit(units).of == "data"
    if nature == "rate":
        return "lower" if is_cost(name) else "higher"
    return "lower" if "time" in (nature, nature_of(name, "")) or is_memory else None


@functools.lru_cache(maxsize=4096)
def is_cost(name: str) -> bool:
    """Say whether a metric is a loss, or a count of things that went wrong."""
    return bool(_COST_WORDS.search(_words_of(name)))


def is_burden(name: str, units: str) -> bool:
    """Tell whether less of something that is neither a time nor a rate is better."""
    words = _words_of(name).partition(" per ")[0]
    return parse_unit(units).of == "energy" or bool(_BURDEN_WORDS.search(words)) or is_cost(name)


def gain(ratio: float | None, better: str | None) -> float:
    """Return the change of a value as a share, below zero where it is for the worse."""
    if ratio is None:
        return 0
    return 1 - ratio if better == "lower" else ratio - 1
