"""pytest-benchmark: the mean time of each test."""

import re
from collections import Counter
from datetime import timezone

from benchbase.core.records import replace
from benchbase.metrics.readers.embedded_json import split_json, the_json_with
from benchbase.metrics.readers.named_tests import NamedTest, reading_of_tests
from benchbase.metrics.readers.parsing import seconds_of
from benchbase.metrics.reading import Quantity, Reading

WANTS = "the file of --benchmark-json or --benchmark-autosave"
FILES = ("**/*.json",)
# A full name starts at pytest's root, which may lie above the folder that each job has to itself.
_FOLDER_OF_A_JOB = re.compile(r"^[^\[]*?(\bwork/[^/]+\.\d+|\.job\d+)/")

split = split_json


def read(text: str) -> Reading:
    report = the_json_with(text, "machine_info", "benchmarks")
    uses = Counter(benchmark["name"] for benchmark in report["benchmarks"])
    tests = []
    for benchmark in report["benchmarks"]:
        full_name = _FOLDER_OF_A_JOB.sub("", benchmark.get("fullname", benchmark["name"]))
        name = benchmark["name"] if uses[benchmark["name"]] == 1 else full_name
        time = Quantity(benchmark["stats"]["mean"], "s", samples=benchmark["stats"]["rounds"])
        tests.append(NamedTest(name, full_name, {"": time}))
    machine = report["machine_info"]
    cpu = machine.get("cpu", {})
    commit = report.get("commit_info", {}).get("id")
    return replace(
        reading_of_tests(tests),
        date=seconds_of(report.get("datetime"), timezone.utc),
        host=machine.get("node"),
        cpu=cpu.get("brand_raw") or cpu.get("brand"),
        commit=None if commit in ("unversioned", "unknown") else commit,
    )
