"""The results of A/B and of a bisection."""

from typing import Any

from benchbase.analysis.changes import Change
from benchbase.core.text import counted, number, percent, shorten
from benchbase.experiments.bisect import Diagnosis
from benchbase.views.changes import (
    interval_cell,
    one_line_answer,
    outside_the_gate,
    rows_of,
    verdict_cell,
)
from benchbase.views.page import Page


def _ratio(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.3f}"


def ab_outcome(change: Change, pairs: int) -> dict[str, Any]:
    def fields(one: Change) -> dict[str, Any]:
        kept = ("ratio", "ci", "verdict", "reason", "units", "better", "gates", "min_effect")
        return {**{key: getattr(one, key) for key in kept}, "a": one.base, "b": one.new}

    metrics = {name: fields(one) for name, one in change.metrics.items()}
    return {**fields(change), "pairs": pairs, "metrics": metrics}


def ab_page(titles: dict[str, str], changes: dict[str, Change], pairs: dict[str, int]) -> Page:
    rows = rows_of(changes)
    cells = [
        [
            *(label, number(one.base), number(one.new), one.units, percent(one.ratio)),
            *(interval_cell(one), str(pairs.get(label, "")), verdict_cell(one)),
        ]
        for label, one in rows
    ]
    remarks = [f"{label}: {one.reason}" for label, one in rows if one.reason and one.gates]
    header = ["benchmark", "A", "B", "units", "change", "interval", "pairs", "verdict"]
    title = f"B ({titles['b']}) against A ({titles['a']}): {one_line_answer(changes)}"
    return Page(header, cells, remarks + outside_the_gate(rows), title)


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
