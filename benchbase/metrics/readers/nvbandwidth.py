"""nvbandwidth. Each test's value is its worst pair, since a sum would hide one bad link."""

import re
from typing import Any

from benchbase.metrics.readers.parsing import (
    Failed,
    cut_short,
    fail_on,
    first,
    json_with,
    only_one,
    recognize,
)
from benchbase.metrics.reading import Quantity, Reading

WANTS = "what nvbandwidth prints, with or without --json"
_RUNNING = r"^Running (\w+_\w+)\.$"
_Matrix = tuple[str, list[list[str]]]  # with its description


def read(text: str) -> Reading:
    documents = json_with("nvbandwidth", text)
    only_one(len(documents) or text.count("nvbandwidth Version"))
    tests = _in_json(documents[0]["nvbandwidth"]) if documents else _in_text(text)
    metrics, pair_counts = {}, {}
    for name, (description, rows) in tests.items():
        units = first(r"\(([^()]+)\) *$", description) or "GB/s"  # the bisection names none
        values = [float(cell) for row in rows for cell in row if cell != "N/A"]
        worst = max(values) if units == "ns" else min(values)
        if worst <= 0:
            raise Failed(f"a pair in {name} has {worst:g} {units}")
        metrics[name] = Quantity(worst, units, samples=len(values))
        if "GPU(row)" in description:  # a GPU that lost its peers leaves only N/A behind
            pair_counts[f"{name}_pairs"] = Quantity(len(values), "pairs", "higher")
    bandwidths_first = sorted(metrics.items(), key=lambda item: item[1].units == "ns")
    devices = max((len(row) for _, rows in tests.values() for row in rows), default=0)
    # Before 0.6 the note has other words, and may come first.
    is_whole = documents or re.search(r"NOTE: (The reported results|This tool reports)", text)
    warnings = [] if is_whole else ["it lacks its closing note, so it may be cut short"]
    return Reading(
        dict(bandwidths_first) | pair_counts,
        sizes={"gpus": devices},
        warnings=warnings,
        headline_is_arbitrary=len(tests) > 1,
    )


def _in_text(text: str) -> dict[str, _Matrix]:
    recognize(rf"^nvbandwidth Version|{_RUNNING[:-1]}\n.*\((row|column)\)", text)
    fail_on(r"^(?:ERROR|Error)\b.*|\[CUDA_ERROR.*|^ASSERT in expression.*", text)
    _, *parts = re.split(_RUNNING, text, flags=re.MULTILINE)
    tests = {}
    for name, report in zip(parts[::2], parts[1::2], strict=True):
        if not re.search(r"(?m)^SUM \w+ \S", report):
            raise cut_short(f"the end of {name}")
        # A test of both directions has a matrix for each, and then their total.
        *_, description, body = re.split(r"(?m)^(.*\((?:GB/s|ns)\)|Bisect .*) *$", report)
        _, *rows = re.findall(r"(?m)^ *\d+(?:-> *\d+)?(?: +(?:[\d.]+|N/A))* *$", body)
        tests[name] = description, [row.rpartition("->")[2].split()[1:] for row in rows]
    return tests


def _in_json(report: dict[str, Any]) -> dict[str, _Matrix]:
    for part in (report, *report.get("testcases", ())):
        if part.get("error") or part.get("status", "Passed") not in ("Passed", "Waived", "Running"):
            raise Failed(f"{part.get('name', 'it')}: {part.get('error') or part['status']}")
    tests = {}
    for test in (test for test in report["testcases"] if test["status"] == "Passed"):
        description, rows = test["bandwidth_description"], test["bandwidth_matrix"]
        is_third = " Total " in description  # the three matrices are joined into one
        tests[test["name"]] = description, rows[-len(rows) // 3 :] if is_third else rows
    return tests
