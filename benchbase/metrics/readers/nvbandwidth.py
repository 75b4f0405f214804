"""The reader of nvbandwidth. A test's value is its worst pair, since a sum would hide a bad link."""

import re
from typing import Any, NamedTuple

from benchbase.metrics.readers.embedded_json import json_with, split_json
from benchbase.metrics.readers.named_tests import NamedTest, reading_of_tests
from benchbase.metrics.readers.parsing import (
    Failed,
    Invocation,
    cut_short,
    fail_on,
    first,
    recognize,
    split_by_stages,
)
from benchbase.metrics.reading import Quantity, Reading, Sizes

WANTS = "what nvbandwidth prints, with or without --json"
_BANNER = r"^nvbandwidth Version"
_RUNNING = r"^Running ((?:host|device|all|one|multinode)_\w+)\.$"
# Before 0.6 the note has other words, and comes first.
_NOTE = r"NOTE: (The reported results|This tool reports)"
_CELL = r"(?:\d+\.\d+|N/A)"


class _Matrix(NamedTuple):
    test: str
    description: str
    rows: list[list[str]]

    @property
    def units(self) -> str:
        return first(r"\(([^()]+)\) *$", self.description) or "GB/s"  # the bisection names none


def split(text: str) -> list[str]:
    return split_json(text) if '"nvbandwidth"' in text else split_by_stages(text, _BANNER)


def read(text: str) -> Reading:
    documents = json_with(text, "nvbandwidth")
    matrices = _in_json(documents[0]["nvbandwidth"]) if documents else _in_text(text)
    bandwidths_first = sorted(matrices, key=lambda matrix: matrix.units == "ns")
    return reading_of_tests([_test(matrix) for matrix in bandwidths_first])


def check(text: str, launch: Invocation | None) -> None:
    """Refuse output without its closing note, unless it is a saved excerpt that lacks the banner too."""
    is_excerpt = launch is None and not re.search(_BANNER, text, re.MULTILINE)
    if not (is_excerpt or '"nvbandwidth"' in text or re.search(_NOTE, text)):
        raise cut_short("its closing note")


def _test(matrix: _Matrix) -> NamedTest:
    values = [float(cell) for row in matrix.rows for cell in row if cell != "N/A"]
    metrics = {}
    if values:
        if min(values) <= 0 and matrix.units != "ns":
            raise Failed(f"a pair in {matrix.test} has {min(values):g} {matrix.units}")
        worst = max(values) if matrix.units == "ns" else min(values)
        metrics[""] = Quantity(worst, matrix.units, samples=len(values))
    # A GPU that has lost its peers leaves only N/A behind, and the worst pair as good as ever.
    if "GPU(row)" in matrix.description or "device_to_device" in matrix.test or not values:
        metrics["_pairs"] = Quantity(len(values), "pairs", "higher")
    is_by_gpu = not matrix.description.startswith("Bisect")
    sizes: Sizes = {"gpus": len(matrix.rows[0])} if is_by_gpu else {}
    return NamedTest(matrix.test, matrix.test, metrics, sizes)


def _in_text(text: str) -> list[_Matrix]:
    recognize(rf"{_BANNER}|^(?:memcpy|memory latency|Device to Device) .*GPU\(column\)", text)
    fail_on(r"^ERROR: (?:Testcase|Invalid Arg).*|\[(?:CUDA_ERROR|cudaError).*", text)
    fail_on(r"^(?:NVML_ERROR|ASSERT in expression).*", text)
    _, *parts = re.split(_RUNNING, text, flags=re.MULTILINE)
    matrices = []
    for name, report in zip(parts[::2], parts[1::2], strict=True):
        totals = list(re.finditer(r"(?m)^SUM \w+ \S", report))
        if not totals:
            fail_on(r"^(?:ERROR|Error)\b.*", report)
            raise cut_short(f"the end of {name}")
        # A test of both directions has a matrix for each, and then their total.
        titles = r"(?m)^(.*\((?:GB/s|ns)\)|Bisect .*) *$"
        *_, description, body = re.split(titles, report[: totals[-1].start()])
        if "<->" in description and re.search(r" (Read|Write)[12] ", description):
            raise cut_short(f"the total of {name}")
        lines = re.findall(rf"(?m)^ *\d+(?:-> *\d+)? {{2,}}({_CELL}.*)", body)
        rows = [line.split() for line in lines]
        is_numbers = all(re.fullmatch(_CELL, cell) for row in rows for cell in row)
        if not is_numbers or len({len(row) for row in rows}) != 1:
            raise cut_short(f"a part of a row of {name}")
        matrices.append(_Matrix(name, description, rows))
    return matrices


def _in_json(report: dict[str, Any]) -> list[_Matrix]:
    for part in (report, *report.get("testcases", ())):
        if part.get("error") or part.get("status", "Passed") not in ("Passed", "Waived", "Running"):
            raise Failed(f"{part.get('name', 'it')}: {part.get('error') or part['status']}")
    matrices = []
    for test in report["testcases"]:
        if test["status"] == "Passed":
            description = test["bandwidth_description"]
            rows = test["bandwidth_matrix"]
            if " Total " in description:  # the three matrices are joined into one
                rows = rows[-len(rows) // 3 :]
            matrices.append(_Matrix(test["name"], description, rows))
    return matrices
