"""pyperf and pyperformance: the mean of each benchmark's values, without warm-ups."""

from statistics import fmean

from benchbase.metrics.readers.parsing import NotItsOutput, distinct, seconds_of, the_json_with
from benchbase.metrics.reading import Quantity, Reading

WANTS = "the file of --output"
FILES = ("**/*.json",)
_UNITS = {"second": "s", "byte": "B", "integer": ""}


def read(text: str) -> Reading:
    suite = the_json_with("benchmarks", text)
    benchmarks = suite["benchmarks"]
    if not benchmarks or "runs" not in benchmarks[0]:
        raise NotItsOutput
    abouts = [
        suite.get("metadata", {}) | one.get("common_metadata", one.get("metadata", {}))
        for one in benchmarks
    ]
    metrics = {}
    names = distinct(about["name"] for about in abouts)
    for name, about, benchmark in zip(names, abouts, benchmarks, strict=True):
        # A run that only calibrates has no values. Before 1.0 they were called samples.
        runs = list(
            filter(None, (run.get("values", run.get("samples")) for run in benchmark["runs"]))
        )
        values = [value for run in runs for value in run]
        units = _UNITS[about.get("unit", "second")]
        each = list(map(fmean, runs))
        metrics[name] = Quantity(fmean(values), units, "lower", samples=len(values), processes=each)
    about = abouts[0] | benchmarks[0]["runs"][0].get("metadata", {})
    return Reading(
        metrics,
        date=seconds_of(about.get("date")),
        host=about.get("hostname"),
        cpu=about.get("cpu_model_name"),
        commit=about.get("commit_id"),
        headline_is_arbitrary=len(metrics) > 1,
    )
