"""The results of A/B and of a bisection."""

from typing import Any

from benchbase.core.text import counted, number, shorten
from benchbase.views.page import Page
from benchbase.workflows.bisect import Diagnosis


def _ratio(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.3f}"


def ab_page(document: dict[str, Any]) -> Page:
    outcomes = document["benchmarks"]
    rows = [
        [
            *(name, number(one["a"]), number(one["b"]), one["units"], _ratio(one["ratio"])),
            " to ".join(map(_ratio, one["ci"])) if one["ci"] else "-",
            *(str(one["pairs"]), one["verdict"]),
        ]
        for name, one in outcomes.items()
    ]
    remarks = [f"{name}: {one['reason']}" for name, one in outcomes.items() if one["reason"]]
    header = ["benchmark", "A", "B", "units", "ratio", "interval", "pairs", "verdict"]
    return Page(header, rows, remarks, f"B ({document['b']}) against A ({document['a']})")


def bisect_page(found: Diagnosis, title: str, elsewhere: list[str]) -> Page:
    rows = [[c.package, c.good or "-", c.bad or "-", _ratio(c.ratio)] for c in found.culprits]
    remarks = [found.message]
    if found.comparisons:
        whole = f" With every change the ratio is {_ratio(found.ratio)}." if found.ratio else ""
        remarks.append(f"It took {counted(found.comparisons, 'comparison')}.{whole}")
    remarks += [f"Skipped {shorten(what, 200)}" for what in list(dict.fromkeys(found.skipped))[:5]]
    if found.cause in ("none", "undecided"):
        remarks += [f"Between the runs, {line}" for line in elsewhere]
    return Page(["package", "last good", "first bad", "ratio"], rows, remarks, title)
