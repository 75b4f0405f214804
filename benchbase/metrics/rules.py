"""Numbers and failures out of any program's output, by `metrics`, `reader` and `fail_on`."""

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
from benchbase.metrics.readers.parsing import Failed, Invocation, NotItsOutput, Unreadable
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
    files_before: sources.FileVersions
    events: Callable[[], Iterable[list[Event]]]  # reads them again
    hide: Callable[[str], str] = str  # masks secrets, as has been done to the logs


class RuleResult(Struct):
    """The value that a rule took from a job's output. It is filled in as the rule is applied."""

    value: float = math.nan
    units: str = ""
    warnings: list[str] = []
    repeats: int = 1  # how often the one value came, for a rule without `reduce`

    def as_event(self, name: str) -> dict[str, Any]:
        return {"name": name, **asdict(self), "version": RULES_VERSION}


def forbidden_text(patterns: Sequence[str], output: Output) -> str | None:
    """Say why `fail_on` fails the job, or return None if it does not."""
    for pattern in patterns:
        compiled = re.compile(pattern, re.MULTILINE)
        for log in (output.stdout, output.stderr):
            for line in sources.lines_matching(log, compiled):
                return f"printed '{shorten(line.strip(), 200)}', which fail_on forbids"
    return None


def apply_reader(settings: ReaderSettings, output: Output) -> Reading:
    """Read the file that the job wrote for its reader, or else its standard output."""
    reader = find_reader(settings.name)
    readings: dict[str, Reading] = {}
    paths = [
        path
        for pattern in sources.reader_files(settings)
        for path in sources.new_files(output.cwd, pattern, output.files_before)
    ]
    command = " ".join(map(str, output.tally.start.get("command", ())))
    launch = Invocation(command, read_tail(output.stderr))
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
    if settings.headline:
        _require_headline(settings.headline, reading, reader.name)
    return reading


def _require_headline(headline: str, reading: Reading, reader: str) -> None:
    known = as_named(reading.metrics, curves={}, named={headline}) | points_of(reading.curves)
    if headline not in known:
        hint = suggest(headline, known).rstrip(".")
        raise RuleError(f"{reader} gave no '{headline}' for the headline.{hint}")


def apply_rule(name: str, rule: MetricRule, output: Output) -> RuleResult:
    """Return the value of the metric that a rule describes, or raise RuleError."""
    if rule.given:
        return _given(name, rule.given, rule, output)
    result = RuleResult()
    where, texts = _texts(name, rule, output, result)
    steady = [_without_warmup(name, rule, text, output, result) for text in texts]
    values = chain.from_iterable(steady)
    if (first := next(values, None)) is None:
        raise NoMatch("; ".join([f"matched nothing: looked for {where}", *result.warnings]))
    values = chain([first], values)
    if rule.percent is not None:
        result.value = percentile(values, rule.percent)
        return result
    series = _series_of(values)
    if not rule.reduce:
        low = min(series.lows)
        high = max(series.highs)
        if low != high:
            raise RuleError(
                f"is ambiguous: {where} gave {series.count} values, from {low:g} to {high:g}. "
                "Narrow the rule, or set reduce to first, last, mean, median, min, max, sum or one "
                "such as p99"
            )
        result.repeats = series.count
    _reduce(name, rule, series, skipped=0, result=result)
    return result


class _Text(NamedTuple):
    """A log or a file in which a rule looks."""

    numbers: Callable[[], Iterable[Printed]]  # reads them, each time from the start
    first_line: str = ""  # that the rule matches


def _texts(
    name: str, rule: MetricRule, output: Output, result: RuleResult
) -> tuple[str, list[_Text]]:
    """Return where a rule looks, in words and as texts."""
    key = rule.key or name
    if rule.file:
        files = sources.new_files(output.cwd, rule.file, output.files_before)
        named = ", ".join(str(path.relative_to(output.cwd)) for path in files[:5])
        where = f"'{key}' in {named}" if files else f"a new file {rule.file}"
        return where, _in_files(files, key, rule, output.cwd, result)
    if not (rule.stdout or rule.stderr):
        where = f"'{key}' in the JSON or CSV on stdout"
        return where, _in_files([output.stdout], key, rule, output.stdout.parent, result)
    log = output.stdout if rule.stdout else output.stderr
    pattern = rule.stdout or rule.stderr or ""
    first_line = next(sources.lines_matching(log, re.compile(pattern, re.MULTILINE)), "")
    text = _Text(partial(sources.in_log, log, pattern, rule), first_line)
    return f"'{pattern}' in {log.suffix[1:]}", [text]


def _in_files(
    files: list[Path], key: str, rule: MetricRule, cwd: Path, result: RuleResult
) -> list[_Text]:
    texts = []
    for path in files:
        try:
            texts.append(_Text(sources.in_file(path, key, rule).copy))
        except EmptyFile:
            problem = f"{path.relative_to(cwd)} is empty"
            if rule.reduce and len(files) > 1:
                raise RuleError(f"lacks a part of its {rule.reduce}: {problem}") from None
            result.warnings.append(problem)
    return texts


def _without_warmup(
    name: str, rule: MetricRule, text: _Text, output: Output, result: RuleResult
) -> Iterator[float]:
    """Return a text's values after their warm-up. It is read twice, so that memory stays bounded."""
    skipped = 0
    if rule.reduce and (series := _series_of(_in_one_unit(text.numbers(), result))).count:
        buckets = _warmup_of(
            name, rule, series, output.tally, units=result.units, line=text.first_line
        )
        skipped = buckets * series.width
    return islice(_in_one_unit(text.numbers(), result), skipped, None)


def _warmup_of(
    name: str, rule: MetricRule, series: BucketSeries, tally: Tally, *, units: str, line: str = ""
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


def _in_one_unit(printed: Iterable[Printed], result: RuleResult) -> Iterator[float]:
    """Yield the values in the units of the first that has any, which `result` then holds."""
    for value, units, _ in printed:
        result.units = result.units or units
        yield _converted(value, units, result.units) if units not in ("", result.units) else value


def _converted(value: float, units: str, wanted: str) -> float:
    if (result := converted(value, units, wanted)) is None:
        raise RuleError(f"came in {units}, which cannot be converted to {wanted}")
    return result


def _given(name: str, key: str, rule: MetricRule, output: Output) -> RuleResult:
    """Apply a rule to the values that the script passed to give()."""
    tally = output.tally
    if key in tally.invalid_values:
        raise RuleError(f"got a '{key}' that is not a finite number")
    if (series := tally.values.get(key)) is None:
        raise NoMatch(f"matched nothing: the script gave no '{key}'.{suggest(key, tally.values)}")
    warmup = find_warmup(tally)
    units = tally.units.get(key, "")
    is_known = key not in tally.shared_units and parse_unit(units).is_scaled
    result = RuleResult(units=units if is_known else rule.units)
    if tally.rates:
        skipped = warmup.buckets_of(series)
        start = warmup.end_for(series)
    else:
        skipped = _warmup_of(name, rule, series, tally, units=result.units)
        start = series.positions[skipped]
    if rule.percent is not None:
        values = given_values(output.events(), key, start)
        result.value = percentile(values, rule.percent)
    else:
        _reduce(name, rule, series, skipped, result)
    if rule.units:
        result.value = _converted(result.value, result.units, rule.units)
        result.units = rule.units
    return result


def _reduce(
    name: str, rule: MetricRule, series: BucketSeries, skipped: int, result: RuleResult
) -> None:
    """Set the result's value. `skipped` buckets are warm-up, which a first value and a sum include."""
    is_rate = rule_nature(name, rule.model_dump(), result.units) == "rate"
    is_negative = min(series.lows) < 0
    if rule.reduce:
        how = rule.reduce
    elif not rule.given:
        how = "last"
    else:
        how = "harmonic" if is_rate and not is_negative else "mean"
    if how == "harmonic" and is_negative:
        raise RuleError("found a value below zero, so there is no harmonic mean")
    harmonic = math.nan if is_negative else series.harmonic_mean(skipped)
    result.value = {
        "first": series.first,
        "last": series.last,
        "min": min(series.lows[skipped:]),
        "max": max(series.highs[skipped:]),
        "sum": math.fsum(series.totals),
        "mean": series.mean(skipped),
        "harmonic": harmonic,
    }[how]
    if how == "mean" and is_rate and result.value > _OVERSTATED * harmonic:
        result.warnings.append(
            f"it is a mean of rates; if each stands for equal work, the speed was "
            f"{number(harmonic)}, which `reduce: harmonic` gives"
        )
