"""hyperfine: the mean time of each command, by its name."""

from benchbase.metrics.readers.parsing import (
    Failed,
    NotItsOutput,
    distinct,
    json_documents,
    only_one,
)
from benchbase.metrics.reading import Quantity, Reading

WANTS = "the file of --export-json"
FILES = ("**/*.json",)


def read(text: str) -> Reading:
    exports = [one["results"] for one in json_documents(text) if "results" in one]
    if not exports or not all("command" in result for result in exports[-1]):
        raise NotItsOutput
    # Some releases write all results again after each command.
    results = exports[-1]
    only_one(1 + sum(earlier != results[: len(earlier)] for earlier in exports))
    metrics = {}
    for name, result in zip(distinct(one["command"] for one in results), results, strict=True):
        if bad := [code for code in result.get("exit_codes", ()) if code != 0]:
            raise Failed(f"'{name}' failed in {len(bad)} of {len(result['exit_codes'])} runs")
        times = result.get("times") or []
        metrics[name] = Quantity(result["mean"], "s", samples=len(times) or 1, processes=times)
    return Reading(metrics, headline_is_arbitrary=len(metrics) > 1)
