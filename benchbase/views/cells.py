"""Short texts with a tone, a link or an order, and the usual ones for numbers and verdicts."""

import time
from typing import NamedTuple

from benchbase.core.text import number
from benchbase.core.verdicts import Word

_SMALL_TIME_UNITS = {"ms": 1e3, "us": 1e6, "ns": 1e9}


class Tone(Word):
    """How a thing should strike its reader. The worst comes first."""

    BAD = "bad"
    WARN = "warn"
    PLAIN = "plain"
    GOOD = "good"

    @property
    def rank(self) -> int:
        return list(Tone).index(self)


_WORDS_BY_TONE = {
    Tone.GOOD: ["ok", "better", "good"],
    Tone.BAD: ["failed", "timeout", "worse", "lost", "hardware-changed", "error", "bad", "alarm"],
    Tone.WARN: [
        "suspect",
        "untested",
        "interrupted",
        "skipped",
        "not-comparable",
        "not-judged",
        "warning",
    ],
}
_TONES = {word: tone for tone, words in _WORDS_BY_TONE.items() for word in words}


class Bar(NamedTuple):
    """A bar in a table's cell. Its places are in hundredths of its track."""

    origin: float
    end: float
    range: tuple[float, float] | None = None


class Cell(str):
    """A text, with what a terminal or a web page can add to it."""

    link: str
    tone: Tone
    order: float | None  # by which its column sorts
    bar: Bar | None
    is_verdict: bool  # a page draws it as a badge

    def __new__(
        cls,
        text: str,
        link: str = "",
        *,
        tone: Tone = Tone.PLAIN,
        order: float | None = None,
        bar: Bar | None = None,
        is_verdict: bool = False,
    ) -> "Cell":
        cell = super().__new__(cls, text)
        cell.link = link
        cell.tone = tone
        cell.order = order
        cell.bar = bar
        cell.is_verdict = is_verdict
        return cell


def tone_of(verdict: str) -> Tone:
    """Return the tone of a status, a verdict or a node's health."""
    return _TONES.get(verdict, Tone.PLAIN)


def gravest(*tones: Tone) -> Tone:
    return min(tones, key=lambda tone: tone.rank)


def badge(verdict: str) -> Cell:
    return Cell(verdict, tone=tone_of(verdict), is_verdict=True)


def readable_units(value: float | None, units: str) -> tuple[float, str]:
    """Return a factor and its units, which spare a very short time its exponent."""
    if units != "s" or not value or abs(value) >= 1e-3:
        return 1, units
    for smaller, factor in _SMALL_TIME_UNITS.items():
        if abs(value) * factor >= 1:
            return factor, smaller
    return _SMALL_TIME_UNITS["ns"], "ns"


def number_cell(value: float | None, factor: float = 1) -> Cell:
    return Cell(number(None if value is None else value * factor), order=value)


def amount(value: float | None, units: str) -> Cell:
    """Return a value with its units."""
    if value is None:
        return Cell("-")
    factor, units = readable_units(value, units)
    return Cell(f"{number(value * factor)} {units}".rstrip(), order=value)


def date_of(when: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(when))


def moment(when: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(when))
