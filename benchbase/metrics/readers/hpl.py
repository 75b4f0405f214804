"""HPL, also as a part of HPC Challenge. The best of its tests is the headline."""

import re

from benchbase.metrics.readers.parsing import (
    HPCC_BANNER,
    cut_short,
    fail_on,
    first,
    only_one,
    recognize,
    seconds_of,
    split_by_stages,
)
from benchbase.metrics.reading import Curve, Quantity, Reading

WANTS = "all that xhpl prints, or hpcc's hpccoutf.txt"
FILES = ("HPL.out", "hpccoutf.txt")
# Vendors' builds add columns, such as SWP before N.
_HEADER = r"^ *T/V +((?:\S+ +){0,4}N +NB .*?Gflops)"
_CLOSING = r"Finished +(\d+) tests with"


def split(text: str) -> list[str]:
    if first(HPCC_BANNER, text):  # it prints HPL's banner twice
        return split_by_stages(text, HPCC_BANNER)
    banners = (r"^ *HPL-NVIDIA \d", r"^ *HPLinpack \d")
    return split_by_stages(text, *banners, _HEADER, _CLOSING, repeating=[_HEADER])


def read(text: str) -> Reading:
    recognize(rf"{_HEADER}|^ *HPLinpack \d|HPL ERROR", text)
    fail_on(r"HPL ERROR.*\n.*", text)
    fail_on(r"^ *\|\|Ax-b\|\|.*FAILED", text)
    # HPC Challenge has such lines for its other tests too.
    section = text[text.find("Begin of HPL section") + 1 :]
    fail_on(r"\b[1-9]\d* tests completed and failed residual checks", section)
    fail_on(r"\b[1-9]\d* tests skipped because of illegal input", section)
    rows = _rows(section)
    best_by_size: dict[float, float] = {}
    for row in rows:
        size = float(row["N"])
        best_by_size[size] = max(float(row["Gflops"]), best_by_size.get(size, 0))
    curve = Curve("problem size", "", "GFLOP/s", sorted(best_by_size.items()))
    ranks = max(int(row["P"]) * int(row["Q"]) for row in rows)
    unchecked = re.search(r"\b[1-9]\d* tests completed without checking", section)
    return Reading(
        metrics={"performance": Quantity(max(best_by_size.values()), "GFLOP/s", samples=len(rows))},
        curves={"performance": curve} if len(best_by_size) > 1 else {},
        sizes={"N": int(max(best_by_size)), "ranks": ranks},
        warnings=["HPL did not check its residuals"] if unchecked else [],
        date=seconds_of(first(r"(?:\(\) start time|Current time \(\d+\) is) (.*)", text)),
        host=first(r"^Hostname: '(.*)'", text),
    )


def _rows(section: str) -> list[dict[str, str]]:
    count = first(_CLOSING, section)
    if not count:
        raise cut_short("its closing count of tests")
    titles = (first(_HEADER, section) or "").split()
    lines = re.findall(r"(?m)^ *W[RC]\w+ +(\d+ +\d.*)", section)
    if not lines or len(lines) < int(count):
        raise cut_short("the row of a test")
    only_one(len(lines) // int(count))
    return [dict(zip(titles, line.split(), strict=False)) for line in lines]
