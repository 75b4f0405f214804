"""IOR's summary. Values are the mean of its repetitions, where IOR itself shows off the best."""

import re
from typing import Any

from benchbase.core.records import replace
from benchbase.metrics.readers.embedded_json import json_with, split_json
from benchbase.metrics.readers.named_tests import NamedTest, described, reading_of_tests
from benchbase.metrics.readers.parsing import (
    Failed,
    cut_short,
    fail_on,
    first,
    only_one,
    recognize,
    seconds_of,
    split_by_stages,
)
from benchbase.metrics.reading import Quantity, Reading, Sizes

WANTS = "all that IOR prints, or its summaryFormat=JSON"
_BANNER = r"^IOR-\S+ MPI Coordinated"
_HEADER = r"(?m)^(Operation +Max ?\(.*)"
_SUMMARY = "Summary of all tests"
_IN_JSON = {
    "operation": "Operation",
    "bwMeanMIB": "Mean(MiB)",
    "bwMaxMIB": "Max(MiB)",
    "OPsMean": "Mean(OPs)",
    "repetitions": "reps",
    "completedRepetitions": "completed",
    "numTasks": "#Tasks",
    "transferSize": "xsize",
    "blockSize": "blksiz",
    "segmentCount": "segcnt",
    "filePerProc": "fPP",
    "API": "API",
}
_SIZES = {
    "tasks": "#Tasks",
    "transfer_bytes": "xsize",
    "block_bytes": "blksiz",
    "segments": "segcnt",
    "file_per_task": "fPP",
}
_Row = dict[str, Any]


def split(text: str) -> list[str]:
    return split_json(text) if '"Began":' in text else split_by_stages(text, _BANNER, _SUMMARY)


def read(text: str) -> Reading:
    recognize(rf'{_BANNER}|^Operation +Max ?\(|"Began":', text)
    fail_on(r"[Ii]ncorrect data on.*|^ior ERROR:.*|^ERROR:.*\(\S+\.c:\d+\)", text)
    if documents := json_with(text, "Began"):
        rows = [
            {title: row[key] for key, title in _IN_JSON.items() if key in row}
            for row in documents[0]["summary"]
        ]
    else:
        rows = _in_text(text)
    operations = [row["Operation"] for row in rows]
    return replace(
        reading_of_tests([_test(row) for row in rows]),
        headline_is_arbitrary=len(set(operations)) < len(operations),  # write is before read
        date=seconds_of(first(r'^[ \t"]*(?:Run b|B)egan"? *: "?([^"\n]+)', text)),
        host=first(r'^[ \t"]*Machine"? *: "?\S+ ([^\s"]+)', text),
    )


def _in_text(text: str) -> list[_Row]:
    if not re.search(r"(?m)^(Run finished|Finished *:)", text):
        raise cut_short("its closing line")
    if _SUMMARY not in text:  # IOR 2 has only each test's own
        only_one(len(re.findall(_HEADER, text)))
    *_, header, body = re.split(_HEADER, text)  # with -v, each test also has its own
    # In IOR 2, "Op grep" stands over no column.
    titles = re.sub(r"Op grep| (?=\(|Dev)", "", header).split()
    lines = re.findall(r"(?m)^(?:write|read)(?: +(?:\d+\.\d+|inf|-?nan|NA)\b){2}.*", body)
    return [dict(zip(titles, line.split(), strict=False)) for line in lines]


def _test(row: _Row) -> NamedTest:
    operation = row["Operation"]
    repetitions = int(row.get("reps", 1))
    if row["Mean(MiB)"] in ("NA", None):
        raise Failed(f"it completed no {operation}")
    if int(row.get("completed", repetitions)) < repetitions:
        raise Failed(f"it completed {row['completed']} of {repetitions} repetitions of {operation}")
    metrics = {
        "": Quantity(float(row["Mean(MiB)"]), "MiB/s", samples=repetitions),
        "_best": Quantity(float(row["Max(MiB)"]), "MiB/s", gates=False),
    }
    if "Mean(OPs)" in row:
        metrics["_iops"] = Quantity(float(row["Mean(OPs)"]), "IOPS", gates=False)
    sizes: Sizes = {name: int(row[title]) for name, title in _SIZES.items() if title in row}
    if "API" in row:
        sizes["api"] = row["API"]
    return NamedTest(operation, f"{described(sizes)} {operation}".strip(), metrics, sizes)
