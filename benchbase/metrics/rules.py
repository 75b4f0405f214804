"""`metrics`, `reader` and `fail_on`: numbers and failures out of any program's output."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from benchbase.core import limits
from benchbase.core.errors import BenchError, suggest
from benchbase.core.events import Event
from benchbase.core.files import read_tail, read_text
from benchbase.core.records import Struct, asdict
from benchbase.core.text import number, shorten
from benchbase.metrics import sources
from benchbase.metrics.numbers import Printed
from benchbase.metrics.readers import find_reader
from benchbase.metrics.readers.parsing import Failed, Launch, NotItsOutput, Unreadable
from benchbase.metrics.reading import RULES_VERSION, Reading, as_named, points_of
from benchbase.metrics.sources import EmptyFile, RuleError
from benchbase.metrics.tally import Tally, given_values
from benchbase.metrics.units import converted, parse_unit
from benchbase.metrics.values import rule_nature
from benchbase.metrics.warmup import find_warmup, warmup_of_rule
from benchbase.stats.percentiles import percentile
from benchbase.stats.series import BucketSeries
from benchbase.suite.model import MetricRule
from benchbase.suite.programs import ReaderSettings

_BATCH = 4096
_OVERSTATED = 1.05


class NoMatch(RuleError):
    pass


class ToolFailed(RuleError):
    """The tool's own output says that it failed."""


class Output(Struct, frozen=True):
    """What a job left."""

    tally: Tally
    stdout: Path
    stderr: Path
    cwd: Path
    files_before: sources.Snapshot
    events: Callable[[], Iterable[list[Event]]]  # reads them again
    hide: Callable[[str], str] = str  # masks secrets, as has been done to the logs


class Found(Struct):
    value: float = math.nan
    units: str = ""
    warnings: list[str] = []
    repeats: int = 1  # how often the one value came, for a rule without `reduce`

    def as_event(self, name: str) -> dict[str, Any]:
        return {"name": name, **asdict(self), "version": RULES_VERSION}


def forbidden_text(patterns: Sequence[str], output: Output) -> str | None:
    """Why `fail_on` fails the job, if it does."""
    for pattern in patterns:
        compiled = re.compile(pattern, re.MULTILINE)
        for log in (output.stdout, output.stderr):
            for line in sources.lines_matching(log, compiled):
                return f"printed '{shorten(line.strip(), 200)}', which fail_on forbids"
    return None


def apply_reader(settings: ReaderSettings, output: Output) -> Reading:
    """Of the file that the job wrote for it, or else of standard output."""
    reader, readings = find_reader(settings.name), dict[str, Reading]()
    paths = [
        path
        for pattern in sources.reader_files(settings)
        for path in sources.new_files(output.cwd, pattern, output.files_before)
    ]
    command = " ".join(map(str, output.tally.start.get("command", ())))
    launch = Launch(command, read_tail(output.stderr))
    problem = f"it wrote no file {settings.file}"
    for path in paths if settings.file else [*paths, output.stdout]:
        name = "its stdout" if path == output.stdout else str(path.relative_to(output.cwd))
        if readings and path == output.stdout:
            break
        try:
            text = output.hide(read_text(path, limits.CSV_FILE_BYTES))
            readings[name] = reader.read(text, launch)
        except NotItsOutput as error:
            problem = f"{name} {error}"
        except Failed as error:
            raise ToolFailed(f"{name} {error}") from None
        except Unreadable as error:
            raise RuleError(f"{name} {error}") from None
        except BenchError as error:
            raise RuleError(str(error)) from None
    if len(readings) > 1:
        problem = f"it wrote several results: {', '.join(list(readings)[:5])}. Set reader.file"
    if len(readings) != 1:
        raise RuleError(problem)
    [reading] = readings.values()
    named = as_named(reading.metrics, {}, {settings.headline} if settings.headline else set())
    known = named | points_of(reading.curves)
    if settings.headline and settings.headline not in known:
        hint = suggest(settings.headline, known).rstrip(".")
        raise RuleError(f"{reader.name} gave no '{settings.headline}' for the headline.{hint}")
    return reading


def apply_rule(name: str, rule: MetricRule, output: Output) -> Found:
    if rule.given:
        return _given(name, rule.given, rule, output)
    found = Found()
    where, texts = _texts(name, rule, output, found)
    steady = [_without_warmup(name, rule, text, output, found) for text in texts]
    values = chain.from_iterable(steady)
    if (first := next(values, None)) is None:
        raise NoMatch("; ".join([f"matched nothing: looked for {where}", *found.warnings]))
    values = chain([first], values)
    if rule.percent is not None:
        found.value = percentile(values, rule.percent)
        return found
    series = _series_of(values)
    if not rule.reduce:
        if (low := min(series.lows)) != (high := max(series.highs)):
            raise RuleError(
                f"is ambiguous: {where} gave {series.count} values, from {low:g} to {high:g}. "
                "Narrow the rule, or set reduce to first, last, mean, median, min, max, sum or one "
                "such as p99"
            )
        found.repeats = series.count
    _reduce(name, rule, series, 0, found)
    return found


class _Text(NamedTuple):
    """A log or a file in which a rule looks."""

    numbers: Callable[[], Iterable[Printed]]  # reads them, each time from the start
    first_line: str = ""  # that the rule matches


def _texts(name: str, rule: MetricRule, output: Output, found: Found) -> tuple[str, list[_Text]]:
    """Return where a rule looks, in words and as texts."""
    key = rule.key or name
    if rule.file:
        files = sources.new_files(output.cwd, rule.file, output.files_before)
        named = ", ".join(str(path.relative_to(output.cwd)) for path in files[:5])
        where = f"'{key}' in {named}" if files else f"a new file {rule.file}"
        return where, _in_files(files, key, rule, output.cwd, found)
    if not (rule.stdout or rule.stderr):
        where = f"'{key}' in the JSON or CSV on stdout"
        return where, _in_files([output.stdout], key, rule, output.stdout.parent, found)
    log, pattern = output.stdout if rule.stdout else output.stderr, rule.stdout or rule.stderr or ""
    first_line = next(sources.lines_matching(log, re.compile(pattern, re.MULTILINE)), "")
    text = _Text(partial(sources.in_log, log, pattern, rule), first_line)
    return f"'{pattern}' in {log.suffix[1:]}", [text]


def _in_files(
    files: list[Path], key: str, rule: MetricRule, cwd: Path, found: Found
) -> list[_Text]:
    texts = []
    for path in files:
        try:
            texts.append(_Text(sources.in_file(path, key, rule).copy))
        except EmptyFile:
            problem = f"{path.relative_to(cwd)} is empty"
            if rule.reduce and len(files) > 1:
                raise RuleError(f"lacks a part of its {rule.reduce}: {problem}") from None
            found.warnings.append(problem)
    return texts


def _without_warmup(
    name: str, rule: MetricRule, text: _Text, output: Output, found: Found
) -> Iterator[float]:
    """The text is read twice, so that memory stays bounded."""
    skipped = 0
    if rule.reduce and (series := _series_of(_in_one_unit(text.numbers(), found))).count:
        buckets = _own_warmup(name, rule, series, found.units, text.first_line, output.tally)
        skipped = buckets * series.width
    return islice(_in_one_unit(text.numbers(), found), skipped, None)


def _own_warmup(
    name: str, rule: MetricRule, series: BucketSeries, units: str, line: str, tally: Tally
) -> int:
    label = " ".join(filter(None, [name, rule.key, rule.given, units, line]))
    ranks = tally.start.get("mpi", {}).get("ranks", 1)
    nature = rule_nature(name, rule.model_dump(), units)
    return warmup_of_rule(series, nature, label, rule.reduce, ranks)


def _series_of(values: Iterator[float]) -> BucketSeries:
    series = BucketSeries()
    while batch := list(islice(values, _BATCH)):
        series.extend(batch)
    return series


def _in_one_unit(printed: Iterable[Printed], found: Found) -> Iterator[float]:
    """That of the first that has one, which `found` then holds."""
    for value, units, _ in printed:
        found.units = found.units or units
        yield _converted(value, units, found.units) if units not in ("", found.units) else value


def _converted(value: float, units: str, wanted: str) -> float:
    if (result := converted(value, units, wanted)) is None:
        raise RuleError(f"came in {units}, which cannot be converted to {wanted}")
    return result


def _given(name: str, key: str, rule: MetricRule, output: Output) -> Found:
    tally = output.tally
    if key in tally.invalid_values:
        raise RuleError(f"got a '{key}' that is not a finite number")
    if (series := tally.values.get(key)) is None:
        raise NoMatch(f"matched nothing: the script gave no '{key}'.{suggest(key, tally.values)}")
    warmup, units = find_warmup(tally), tally.units.get(key, "")
    is_known = key not in tally.shared_units and parse_unit(units).is_scaled
    found = Found(units=units if is_known else rule.units)
    if tally.rates:
        skipped, start = warmup.buckets_of(series), warmup.end_for(series)
    else:
        skipped = _own_warmup(name, rule, series, found.units, "", tally)
        start = series.positions[skipped]
    if rule.percent is not None:
        values = given_values(output.events(), key, start)
        found.value = percentile(values, rule.percent)
    else:
        _reduce(name, rule, series, skipped, found)
    if rule.units:
        found.value, found.units = _converted(found.value, found.units, rule.units), rule.units
    return found


def _reduce(name: str, rule: MetricRule, series: BucketSeries, skipped: int, found: Found) -> None:
    """`skipped` buckets are warm-up, which a first value and a sum include."""
    is_rate = rule_nature(name, rule.model_dump(), found.units) == "rate"
    is_negative = min(series.lows) < 0
    usual = "last" if not rule.given else "harmonic" if is_rate and not is_negative else "mean"
    how = rule.reduce or usual
    if how == "harmonic" and is_negative:
        raise RuleError("found a value below zero, so there is no harmonic mean")
    harmonic = math.nan if is_negative else series.harmonic_mean(skipped)
    found.value = {
        "first": series.first,
        "last": series.last,
        "min": min(series.lows[skipped:]),
        "max": max(series.highs[skipped:]),
        "sum": math.fsum(series.totals),
        "mean": series.mean(skipped),
        "harmonic": harmonic,
    }[how]
    if how == "mean" and is_rate and found.value > _OVERSTATED * harmonic:
        found.warnings.append(
            f"it is a mean of rates; if each stands for equal work, the speed was "
            f"{number(harmonic)}, which `reduce: harmonic` gives"
        )
