"""pytest-benchmark: the mean time of each test."""

from collections import Counter
from datetime import timezone

from benchbase.metrics.readers.parsing import seconds_of, the_json_with
from benchbase.metrics.reading import Quantity, Reading

WANTS = "the file of --benchmark-json or --benchmark-autosave"
FILES = ("**/*.json",)


def read(text: str) -> Reading:
    report = the_json_with("machine_info", text)
    machine, tests = report["machine_info"], report["benchmarks"]
    uses = Counter(test["name"] for test in tests)
    metrics = {}
    for test in tests:
        name = test["name"] if uses[test["name"]] == 1 else test["fullname"]
        mean, rounds = test["stats"]["mean"], test["stats"]["rounds"]
        metrics[name] = Quantity(mean, "s", samples=rounds, identity=test["fullname"])
    cpu, commit = machine.get("cpu", {}), report.get("commit_info", {}).get("id")
    return Reading(
        metrics,
        date=seconds_of(report.get("datetime"), timezone.utc),
        host=machine.get("node"),
        cpu=cpu.get("brand_raw") or cpu.get("brand"),
        commit=None if commit in ("unversioned", "unknown") else commit,
        headline_is_arbitrary=len(tests) > 1,
    )
