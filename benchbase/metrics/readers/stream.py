"""McCalpin's STREAM, also as a part of HPC Challenge. Triad is the headline."""

import re

from benchbase.metrics.readers.parsing import (
    HPCC_BANNER,
    cut_short,
    fail_on,
    first,
    only_one,
    recognize,
    split_by_stages,
)
from benchbase.metrics.reading import Quantity, Reading, Sizes

WANTS = "all that STREAM prints"
_BANNER = r"^ *STREAM [vV]ersion"
_HEADER = r"^ *Function +(?:Best )?Rate \(?([MG]i?B/s)"
_KERNELS = ("Triad", "Copy", "Scale", "Add")
_SIZES = {
    "elements": r"^[ a-zA-Z]{0,20}[Aa]rray size *= *(\d+)",
    "threads": r"(?:Number of Threads counted *=|\(elements\), on|^STREAM_Threads=) *(\d+)",
    "ranks": r"^(?:CommWorldProcs=|Data is distributed across )(\d+)",
}


def split(text: str) -> list[str]:
    return split_by_stages(text, HPCC_BANNER, _BANNER, _HEADER)


def read(text: str) -> Reading:
    recognize(rf"{_HEADER}|{_BANNER}", text)
    fail_on(r"Failed Validation.*", text)
    if "Solution Validates" not in text:
        raise cut_short("its validation")
    if "Begin of StarSTREAM section" in text:
        metrics = _of_all_ranks(text)
    else:
        units = first(_HEADER, text) or ""
        metrics = {kernel.lower(): Quantity(_rate(kernel, text), units) for kernel in _KERNELS}
    counts = {name: first(pattern, text) for name, pattern in _SIZES.items()}
    # Before 5.10, STREAM did not count its threads.
    counts["threads"] = counts["threads"] or first(r"Number of Threads requested *= *(\d+)", text)
    sizes: Sizes = {name: int(count) for name, count in counts.items() if count}
    return Reading(metrics, sizes=sizes)


def _rate(kernel: str, text: str) -> float:
    rates = re.findall(rf"(?m)^ *{kernel}: *(\d+\.\d+|inf|-?nan) +\d*\.\d", text)
    if not rates:
        raise cut_short(f"the row of {kernel}")
    only_one(len(rates))
    return float(rates[0])


def _of_all_ranks(text: str) -> dict[str, Quantity]:
    """Return the means over all ranks, which HPC Challenge prints after the table of one."""
    if "End of Summary section" not in text:
        raise cut_short("its summary")
    section = text.partition("Begin of StarSTREAM section")[2].partition("End of StarSTREAM")[0]
    fail_on(r"Node\(s\) with error [1-9]\d*", section)
    means = dict(re.findall(r"(?m)^Average (\w+) GB/s (\S+)", section))
    return {kernel.lower(): Quantity(float(means[kernel]), "GB/s") for kernel in _KERNELS}
