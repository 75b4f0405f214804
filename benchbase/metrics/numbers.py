"""A number as a program printed it: whole, with its suffix and its unit, wherever a pattern stops."""

import functools
import math
import re
from typing import NamedTuple

from benchbase.core.secrets import MASK
from benchbase.metrics.units import converted, multiplier, parse_unit

_NEARBY = 60
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_GROUPING = "_'\u2019\xa0\u202f\u2009"
_STARTS_AS_A_NUMBER = re.compile(r"\s*[-+\u2212]?\.?(?=\d)")
_SIGN = re.compile(r"(?<![\w.)\]-])[-\u2212]\Z")
_WORD = r"[^\W\d_]+"
# In `12 min 10` and `12 M=4096`, the word is the next value's name.
_SUFFIX = re.compile(r"([kKMGT]i?)(?![^\W_])| ([kMGT])(?![^\W_]|\s*[=:\d])")
_UNIT = re.compile(
    r"[ \t\xa0]*(?!(?i:min|h|iops|[qrtf]ps)\s+[-+.\d])"
    rf"((?:{_WORD})?(?:(?:/| per ){_WORD})+|{_WORD})(?![\w-])"
    r"(?:(?<=[mnu\u00b5\u03bc]s)|(?!\s*[=:]\s*[-+.\d]))"
)
# What may stand between a number and its unit: its uncertainty, as in `900±5us` and `(900 +/- 5) us`,
# or numbers that share the unit, as in `0.1/0.2/0.3 ms` and `900-950 us`.
_OTHER_NUMBER = r"\d[\d.,]*(?:[eE][-+]?\d+)?"
_UNCERTAINTY = re.compile(
    rf"[ \t\xa0]*(?:[\u00b1\ufffd]|\+/?[-\u2212])(?:\([\d.]+%\))?[ \t\xa0]*{_OTHER_NUMBER}"
    r"(?: ?%)?(?:\)(?:[eE](?P<exponent>[-+]?\d+))?)?|\(\d+\)"
)
_SHARING_ITS_UNIT = re.compile(rf"(?:(?:/|[-\u2013]){_OTHER_NUMBER})+")
_UNIT_IN_BRACKETS = re.compile(rf" ?[(\[]((?!min\b){_WORD}(?:/{_WORD})*)[)\]]")  # min: minimum
_SPACED_THOUSANDS = re.compile(r"\d{1,3}(?: \d{3})+(?:\.\d+)?(?![\d,])")
_DAYS = r"\d+ days?,? +|(?<![\w-])\d{1,3}-(?=\d\d:\d\d:\d\d)"  # as Python and Slurm print them
_UNIT_IN_A_LABEL = re.compile(r"[(\[]\s*([^\W\d_][^\s\d()\[\]]{0,20})[)\]]([\s:=]*)")


class UnreadableNumber(ValueError):
    """A text that is no number. Its message goes on from "found '1,234' in FILE, which"."""

    def __init__(self, text: str, problem: str) -> None:
        super().__init__(problem)
        self.text = text[:60]


class Printed(NamedTuple):
    value: float
    units: str  # the rule's, if it has any; else those that were printed
    end: int  # where the number ends in its line


@functools.cache
def _tokens(separators: str) -> re.Pattern[str]:
    """Return a pattern for durations, clocks and numbers. `separators` lie only between numbers."""
    marks = "".join(mark for mark in ".," if mark not in separators)
    grouping = "".join(mark for mark in _GROUPING if mark not in separators)
    clock = rf"(?<![\w:])(?:{_DAYS})?\d+(?::[0-5]\d){{1,2}}(?:\.\d+)?(?![\d:])"
    if ":" in separators:
        clock = "(?!)"  # it never matches
    parts = r"\d+d(?: ?\d+(?:h|min|m|s))+\b|"
    parts += r"(?:\d+ ?(?:h|min|m) ?)+\d+(?:[.,]\d+)? ?s(?:ec)?\b|\d+h ?\d+m(?:in)?\b"
    number = rf"(?:(?<![\w.])\.)?\d+(?:[{marks}]\d+|[{grouping}]\d{{3}}(?!\d))*"
    exponent = r"(?:\.?(?:[eE][-+]?|[dD][-+])\d+)?"
    return re.compile(
        rf"(?P<parts>{parts})|(?P<clock>{clock})|(?P<hex>\b0x[\da-fA-F]+)|{number}{exponent}"
    )


def in_match(match: re.Match[str], units: str, decimal: str | None) -> Printed:
    """Return the number that a pattern's group is, or is a part of."""
    start, end = match.span(match.re.groups)
    span = max(start, 0), max(end, 0)  # a group that took no part has -1
    return _read(match.string, span, units, decimal, _separators(match, start, end))


def _separators(match: re.Match[str], start: int, end: int) -> str:
    """Return the marks that, by the pattern itself, lie between numbers and not within one."""
    line = match.string
    pattern = match.re.pattern
    beside = line[max(match.start(), start - 1) : start] + line[end : min(match.end(), end + 1)]
    separators = ""
    for mark in ",:_'":
        if mark in line[start:end]:
            continue
        is_written_beside = mark in beside and mark in pattern.replace("(?:", "")
        if is_written_beside or f"[^{mark}" in pattern:
            separators += mark
    if line[end : match.end()].startswith(" "):
        separators += " "
    return separators


def in_text(text: str, units: str, decimal: str | None) -> Printed:
    return _read(text, (0, len(text)), units, decimal, separators="")


def _read(
    line: str, span: tuple[int, int], units: str, decimal: str | None, separators: str
) -> Printed:
    start, end = span
    captured = line[start:end]
    if not (lead := _STARTS_AS_A_NUMBER.match(captured)):
        raise UnreadableNumber(captured, "is not a finite number")
    digit = start + lead.end()
    tokens = _tokens(separators).finditer(line, max(0, digit - _NEARBY))
    token = next(token for token in tokens if token.end() > digit)
    if line.startswith(MASK, token.end()) or line.endswith(MASK, 0, token.start()):
        raise UnreadableNumber(token[0], "has a secret masked in it")
    if token["parts"] or token["clock"]:
        value = _seconds(token[0])
        printed = "s"
        rest = token.end()
    else:
        value, printed, rest = _with_suffixes(token, units, decimal, is_delimited=" " in separators)
    if any(map(str.isalnum, line[rest:end])) or not math.isfinite(value):
        raise UnreadableNumber(captured, "is not a finite number")
    if _SIGN.search(line, max(0, token.start() - 1), token.start()) or lead[0].strip()[:1] == "-":
        value = -value
    printed = printed or _from_label(line[max(0, token.start() - 200) : token.start()], units)
    if printed and units:
        value = convert(value, printed, units, line[token.start() : rest])
    uncertainty = _UNCERTAINTY.search(line, token.end(), rest)
    return Printed(value, units or printed, (uncertainty or token).end())


def convert(value: float, printed: str, units: str, text: str) -> float:
    if (result := converted(value, printed, units)) is None:
        raise UnreadableNumber(
            text, f"cannot be converted from {printed} to {units}. Correct the pattern or its units"
        )
    return result


def _seconds(text: str) -> float:
    if ":" in text:
        *days, clock = re.split(r" days?,? +|-", text)
        seconds = sum(float(part) * 60**place for place, part in enumerate(clock.split(":")[::-1]))
        return seconds + sum(float(count) * _SECONDS["d"] for count in days)
    parts = re.findall(r"([\d.]+) ?([dhms])", text.replace(",", "."))
    return sum(float(count) * _SECONDS[unit] for count, unit in parts)


def _with_suffixes(
    token: re.Match[str], units: str, decimal: str | None, is_delimited: bool
) -> tuple[float, str, int]:
    """Return the value, the unit that follows it, and where they end.

    With `is_delimited`, the pattern itself says what follows the number.
    """
    line = token.string
    rest = token.end()
    value = _plain(token[0], decimal)
    prefix = ""
    # Spaces also part columns, so they group digits only where the rule's own unit follows.
    spaced = _SPACED_THOUSANDS.match(line, token.start()) if units and not is_delimited else None
    if spaced and (after := _UNIT.match(line, spaced.end())) and _is_like(after[1], units):
        value = float(spaced[0].replace(" ", ""))
        rest = spaced.end()
    if suffix := _SUFFIX.match(line, rest):
        prefix = suffix[1] or suffix[2]
        rest = suffix.end()
    if uncertainty := _UNCERTAINTY.match(line, rest):
        value *= float(f"1e{uncertainty['exponent'] or 0}")
        rest = uncertainty.end()
        if suffix := _SUFFIX.match(line, rest):  # in `1.2±0.1k`, it is that of both
            prefix = prefix or suffix[1] or suffix[2]
            rest = suffix.end()
    elif (others := _SHARING_ITS_UNIT.match(line, rest)) and _is_scaled_unit(line, others.end()):
        rest = others.end()
    printed, rest = _unit_at(token, rest, units)
    if prefix:
        value = _with_prefix(value, prefix, printed, units)
    return value, printed, rest


def _unit_at(token: re.Match[str], position: int, units: str) -> tuple[str, int]:
    """Return the unit that follows a number at this position, if any, and where it ends."""
    if unit := _UNIT.match(token.string, position):
        if unit[0] == "m" and parse_unit(units).of == "time":
            return "min", unit.end()
        if unit[0] in ("m", "g", "t") and unit[0] != units:
            raise UnreadableNumber(
                token[0] + unit[0], "ends in a suffix with several meanings. Give the rule units"
            )
        if unit[1].startswith("/"):
            return "", unit.end()
        if parse_unit(unit[1]).is_scaled and not re.fullmatch("[kKMGT]i?", unit[1]):
            return unit[1], unit.end()
    elif unit := _UNIT_IN_BRACKETS.match(token.string, position):
        fits_the_rule = not units or _is_like(unit[1], units)
        if fits_the_rule and parse_unit(unit[1]).is_scaled:
            return unit[1], unit.end()
    return "", position


def _with_prefix(value: float, prefix: str, printed: str, units: str) -> float:
    """Scale a value by a prefix such as k, unless the rule's units say the same already."""
    starts_the_units = prefix.lower() == units[:1].lower() and units[:1] not in "mgt"
    if printed:
        value *= multiplier(prefix)
    elif not starts_the_units:
        value *= multiplier(prefix) / parse_unit(units).prefix
    return float(f"{value:.15g}")


def _is_like(printed: str, units: str) -> bool:
    is_a_unit = printed == units or parse_unit(printed).is_scaled
    return is_a_unit and converted(1, printed, units) is not None


def _is_scaled_unit(line: str, position: int) -> bool:
    unit = _UNIT.match(line, position)
    return bool(unit and parse_unit(unit[1]).is_scaled)


def _plain(token: str, decimal: str | None) -> float:
    text = re.sub(f"[{_GROUPING}]", "", token).lower().replace("d", "e")
    if not decimal and re.fullmatch(r"\d+,\d+(e.*)?", text):
        raise UnreadableNumber(
            token,
            "is ambiguous: its comma could mean decimals, thousands or another field. "
            "Set the rule's decimal to '.' or ',', or write the comma into the pattern",
        )
    if decimal == "," or (not decimal and re.fullmatch(r"\d{1,3}(\.\d{3})+,\d+", text)):
        text = text.translate(str.maketrans(".,", ",."))
    if not re.fullmatch(r"(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?(e[-+]?\d+)?", text):
        raise UnreadableNumber(
            token, "is not one number. Write what lies between the numbers into the pattern"
        )
    return float(text.replace(",", ""))


def _from_label(before: str, units: str) -> str:
    """Return the unit in a label such as `Mean TTFT (ms): 12` or `clat (usec): min=3, avg=9`."""
    labels = list(_UNIT_IN_A_LABEL.finditer(before))
    if not labels:
        return ""
    label = labels[-1]
    unit = parse_unit(label[1])
    fits = unit.of == parse_unit(units).of if units else label.end() == len(before)
    return label[1] if fits and unit.is_scaled else ""
