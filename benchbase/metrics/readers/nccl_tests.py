"""nccl-tests and rccl-tests: the out-of-place columns, by message size."""

import re
from collections import defaultdict
from statistics import fmean

from benchbase.core.records import replace
from benchbase.metrics.readers.named_tests import NamedTest, reading_of_tests
from benchbase.metrics.readers.parsing import cut_short, fail_on, first, recognize, split_by_stages
from benchbase.metrics.reading import Curve, Quantity, Reading, Sizes

WANTS = "the table that all_reduce_perf and its siblings print"
_TEST = r"Collective test starting: (\S+)"
_SETTINGS = r"^# nThread \d"
_HEADER = r"^# +size +count .*?((?:cpu)?time +algbw +busbw.*?)(?: +timestamp)? *$"
# NCCL's own log lands in the middle of rows.
_LOG = re.compile(
    r"(?m)(\[[\d :.-]+\] \w|^\w|[A-Za-z])[\w.-]{0,80}:\d+:\d+ \[\d+\] .*NCCL (INFO|WARN).*\n"
)
_TYPE = r"(?:u?int|b?float|half|double|char|b?fp?\d)\w*"
_ROW = re.compile(rf"(?m)^ *(\d+) +\d+ +({_TYPE}) +([a-z]*)(.*?)(?: +\d{{4}}-\d\d-\d\d \S+)? *$")
_Table = dict[int, dict[str, float]]  # the columns, by message size


def split(text: str) -> list[str]:
    return split_by_stages(text, _TEST, _SETTINGS, _HEADER)


def read(text: str) -> Reading:
    fail_on(r"Test (?:NCCL|CUDA|HIP) failure.*", text)
    recognize(rf"{_HEADER}|{_SETTINGS}", text)
    fail_on(r"Out of bounds values *: *[1-9].*|Avg bus bandwidth.*FAILED", text)
    if "Avg bus bandwidth" not in text:
        raise cut_short("its closing average")
    hosts = re.findall(r"(?m)^# +Rank +\d+ .*?Pid +\d+ on +(\S+)", text)
    of_all: Sizes = {"ranks": len(hosts), "nodes": len(set(hosts))}
    if program := first(_TEST, text):
        of_all["test"] = program
    tables = _tables(text)
    tests = []
    curves = {}
    for kind, table in tables.items():
        prefix = f"{kind}_" if len(tables) > 1 else ""
        sizes: Sizes = {"type": kind, "largest_bytes": max(table), "smallest_bytes": min(table)}
        metrics = _metrics(table)
        tests.append(NamedTest(prefix, f"{kind}_", metrics, of_all | sizes))
        headline = next(iter(metrics))
        shown = {"time": "us"} if headline == "latency" else {headline: "GB/s", "time": "us"}
        for column, units in shown.items():
            points = [(float(size), row[column]) for size, row in table.items()]
            curves[prefix + column] = Curve("message size", "B", units, points)
    return replace(reading_of_tests(tests), curves=curves, host=next(iter(hosts), None))


def _tables(text: str) -> dict[str, _Table]:
    """Return a table for each data type and operation."""
    columns = (first(_HEADER, text) or "").replace("cputime", "time").split()
    repeats: dict[str, dict[int, list[list[str]]]] = defaultdict(dict)
    for size, kind, operation, rest in _ROW.findall(_LOG.sub("", text)):
        cells = rest.split()[-len(columns) :]  # some releases leave a column on the left empty
        if len(cells) < len(columns):
            raise cut_short(f"a part of the row for {size} bytes")
        if int(size):
            repeats[f"{kind}_{operation}"].setdefault(int(size), []).append(cells)
    return {
        kind: {size: _mean(rows, columns) for size, rows in by_size.items()}
        for kind, by_size in repeats.items()
    }


def _mean(repeats: list[list[str]], columns: list[str]) -> dict[str, float]:
    """Return the mean of a size's rows. It comes again for each cycle of -N, and for each root."""
    names = ("busbw", "algbw", "time")
    return {name: fmean(float(cells[columns.index(name)]) for cells in repeats) for name in names}


def _metrics(table: _Table) -> dict[str, Quantity]:
    largest = table[max(table)]
    speed = "busbw" if largest["busbw"] else "algbw"  # a single rank uses no bus
    metrics = {}
    if largest[speed]:  # that of tiny messages is rounded to zero
        metrics[speed] = Quantity(largest[speed], "GB/s")
        metrics.setdefault("algbw", Quantity(largest["algbw"], "GB/s", gates=False))
        peak = max(row[speed] for row in table.values())
        metrics[f"peak_{speed}"] = Quantity(peak, "GB/s", gates=False)
    metrics["latency"] = Quantity(table[min(table)]["time"], "us")
    return metrics
