"""hyperfine: the mean time of each command, by its name."""

from collections import Counter
from itertools import pairwise
from typing import Any

from benchbase.core.records import replace
from benchbase.metrics.numbers import convert
from benchbase.metrics.readers.embedded_json import json_with, scan
from benchbase.metrics.readers.named_tests import NamedTest, described, reading_of_tests
from benchbase.metrics.readers.parsing import Failed, NotItsOutput, cut_at, seconds_of
from benchbase.metrics.reading import Quantity, Reading

WANTS = "the file of --export-json"
FILES = ("**/*.json",)


def split(text: str) -> list[str]:
    """Cut a log into launches. Some releases write all results again after each command of one."""
    exports = [
        embedded
        for embedded in scan(text)
        if embedded.document is None or _results(embedded.document)
    ]
    ends = []
    for earlier, later in pairwise(exports):
        so_far = _results(earlier.document)
        if not so_far or _results(later.document)[: len(so_far)] != so_far:
            ends.append(earlier.end)
    return cut_at(text, ends)


def _results(document: Any) -> list[dict[str, Any]]:
    results = document.get("results") if isinstance(document, dict) else None
    if not isinstance(results, list):
        return []
    return [result for result in results if isinstance(result, dict) and "command" in result]


def read(text: str) -> Reading:
    exports = [export for export in json_with(text, "results") if _results(export)]
    if not exports:
        raise NotItsOutput
    results = exports[-1]["results"]
    names = [result.get("name") or result["command"] for result in results]
    uses = Counter(names)
    tests = []
    for name, result in zip(names, results, strict=True):
        identity = name
        if uses[name] > 1 and result.get("parameters"):  # they may show only in --prepare
            identity = f"{name} {described(result['parameters'])}"
        tests.append(NamedTest(name, identity, {"": _time(name, result)}))
    date = seconds_of(exports[-1].get("metadata", {}).get("start_time"))
    return replace(reading_of_tests(tests), date=date)


def _time(name: str, result: dict[str, Any]) -> Quantity:
    if "summary" in result:  # from hyperfine 2 on
        runs = result.get("measurements", [])
        mean = _seconds(result["summary"]["time_wall_clock"], "mean")
        times = [_seconds(run["time_wall_clock"], "value") for run in runs]
        exit_codes = [run.get("exit_code", 0) for run in runs]
    else:
        mean = result["mean"]
        times = result.get("times") or []
        exit_codes = result.get("exit_codes", [])
    if failures := sum(code != 0 for code in exit_codes):
        raise Failed(f"'{name}' failed in {failures} of {len(exit_codes)} runs")
    return Quantity(mean, "s", samples=len(times) or 1, processes=times)


def _seconds(measured: dict[str, Any], key: str) -> float:
    return convert(measured[key], measured.get("unit", "second"), "s", key)
