"""Google Benchmark: the real time of each benchmark, as the mean of its repetitions."""

import re
from collections import defaultdict
from statistics import fmean

from benchbase.metrics.readers.parsing import Failed, seconds_of, the_json_with
from benchbase.metrics.reading import Quantity, Reading

WANTS = "the output of --benchmark_format=json, or the file of --benchmark_out"
FILES = ("**/*.json",)
_NANOSECONDS = {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9}
_AGGREGATE = re.compile(r"(.*)_(mean|median|stddev|cv|BigO|RMS)")
_RATES = {"bytes_per_second": "B/s", "items_per_second": "items/s"}


def read(text: str) -> Reading:
    report = the_json_with("context", text)
    repetitions, means = defaultdict(list), {}
    for row in report["benchmarks"]:
        if row.get("error_occurred"):
            raise Failed(f"{row['name']}: {row.get('error_message')}")
        name, aggregate = row.get("run_name", row["name"]), row.get("aggregate_name")
        if "run_type" not in row and (named := _AGGREGATE.fullmatch(name)):  # an older release
            name, aggregate = named.groups()
        if aggregate == "mean":
            means[name] = row
        elif not aggregate and not row.get("skipped"):
            repetitions[name].append(row)
    metrics = {}
    for name in {**repetitions, **means}:
        rows = repetitions.get(name) or [means[name]]  # it may have reported only aggregates
        time = fmean(row["real_time"] * _NANOSECONDS[row.get("time_unit", "ns")] for row in rows)
        metrics[name] = Quantity(time, "ns", samples=len(rows))
        for key in (key for key in _RATES if key in rows[0]):
            rate = fmean(row[key] for row in rows)
            metrics[f"{name} {key}"] = Quantity(rate, _RATES[key], gates=False)
    context = report["context"]
    is_debug = context.get("library_build_type") == "debug"
    return Reading(
        metrics,
        warnings=["Google Benchmark's library is a debug build"] if is_debug else [],
        date=seconds_of(context.get("date")),
        host=context.get("host_name"),
        headline_is_arbitrary=len({**repetitions, **means}) > 1,
    )
