"""pyperf and pyperformance: the mean of each benchmark's values, without warm-ups."""

from statistics import fmean
from typing import Any

from benchbase.core.records import replace
from benchbase.metrics.readers.embedded_json import split_json, the_json_with
from benchbase.metrics.readers.named_tests import NamedTest, reading_of_tests
from benchbase.metrics.readers.parsing import NotItsOutput, seconds_of
from benchbase.metrics.reading import Quantity, Reading

WANTS = "the file of --output"
FILES = ("**/*.json",)
_UNITS = {"second": "s", "byte": "B", "integer": ""}

split = split_json


def read(text: str) -> Reading:
    suite = the_json_with(text, "benchmarks")
    benchmarks = suite["benchmarks"]
    if not benchmarks or "runs" not in benchmarks[0]:
        raise NotItsOutput
    tests = [_test(benchmark, _metadata(suite, benchmark)) for benchmark in benchmarks]
    metadata = _metadata(suite, benchmarks[0]) | benchmarks[0]["runs"][0].get("metadata", {})
    return replace(
        reading_of_tests(tests),
        date=seconds_of(metadata.get("date")),
        host=metadata.get("hostname"),
        cpu=metadata.get("cpu_model_name"),
        commit=metadata.get("commit_id"),
    )


def _metadata(suite: dict[str, Any], benchmark: dict[str, Any]) -> dict[str, Any]:
    of_benchmark = benchmark.get("common_metadata", benchmark.get("metadata", {}))
    return {**suite.get("metadata", {}), **of_benchmark}


def _test(benchmark: dict[str, Any], metadata: dict[str, Any]) -> NamedTest:
    # A run that only calibrates has no values. Before 1.0 they were called samples.
    runs = [run.get("values", run.get("samples")) for run in benchmark["runs"]]
    runs = [run for run in runs if run]
    values = [value for run in runs for value in run]
    units = _UNITS[metadata.get("unit", "second")]
    means = [fmean(run) for run in runs]
    mean = Quantity(fmean(values), units, "lower", samples=len(values), processes=means)
    return NamedTest(metadata["name"], metadata["name"], {"": mean})
