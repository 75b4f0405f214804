"""Google Benchmark: the real time of each benchmark, as the mean of its repetitions."""

import re
from collections import Counter, defaultdict
from statistics import fmean
from typing import Any

from benchbase.core.records import replace
from benchbase.metrics.readers.embedded_json import split_json, the_json_with
from benchbase.metrics.readers.named_tests import NamedTest, reading_of_tests
from benchbase.metrics.readers.parsing import Failed, seconds_of
from benchbase.metrics.reading import Quantity, Reading

WANTS = "the output of --benchmark_format=json, or the file of --benchmark_out"
FILES = ("**/*.json",)
_NANOSECONDS = {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9}
_AGGREGATE = re.compile(r"(.*)_(mean|median|stddev|cv|BigO|RMS)")
_RATES = {"bytes_per_second": "B/s", "items_per_second": "items/s"}
_Row = dict[str, Any]

split = split_json


def read(text: str) -> Reading:
    report = the_json_with(text, "context", "benchmarks")
    for row in report["benchmarks"]:
        if row.get("error_occurred"):
            raise Failed(f"{row['name']}: {row.get('error_message')}")
    rows = [row for row in report["benchmarks"] if not row.get("skipped")]
    tests = [_test(name, repetitions) for name, repetitions in _by_benchmark(rows)]
    context = report["context"]
    is_debug = context.get("library_build_type") == "debug"
    return replace(
        reading_of_tests(tests),
        warnings=["Google Benchmark's library is a debug build"] if is_debug else [],
        date=seconds_of(context.get("date")),
        host=context.get("host_name"),
    )


def _name_and_aggregate(row: _Row) -> tuple[str, str | None]:
    is_old = "run_name" not in row and row.get("run_type") != "iteration"
    if is_old and (named := _AGGREGATE.fullmatch(row["name"])):
        return named[1], named[2]
    return row.get("run_name") or row["name"], row.get("aggregate_name")


def _by_benchmark(rows: list[_Row]) -> list[tuple[str, list[_Row]]]:
    """Return each benchmark's name and repetitions. Two benchmarks may have one name."""
    labels = [_name_and_aggregate(row) for row in rows]
    repeated = {name for name, aggregate in labels if aggregate}
    seen: Counter[tuple[Any, ...]] = Counter()
    repetitions = defaultdict(list)
    means = {}
    for row, (name, aggregate) in zip(rows, labels, strict=True):
        instance = (name, row.get("family_index"), row.get("per_family_instance_index"))
        # Older releases do not number their benchmarks. There, a repetition that comes again
        # belongs to another one. The oldest do not even number repetitions.
        turn = (*instance, aggregate, row.get("repetition_index"))
        benchmark = (*instance, seen[turn])
        if aggregate or "repetition_index" in row or name not in repeated:
            seen[turn] += 1
        if aggregate == "mean":
            means[benchmark] = [row]
        elif not aggregate:
            repetitions[benchmark].append(row)
    only_means = {key: mean for key, mean in means.items() if key not in repetitions}
    return [(key[0], members) for key, members in (repetitions | only_means).items()]


def _test(name: str, rows: list[_Row]) -> NamedTest:
    time = fmean(row["real_time"] * _NANOSECONDS[row.get("time_unit", "ns")] for row in rows)
    metrics = {"": Quantity(time, "ns", samples=len(rows))}
    for key, units in _RATES.items():
        if key in rows[0]:
            metrics[f" {key}"] = Quantity(fmean(row[key] for row in rows), units, gates=False)
    return NamedTest(name, name, metrics)
