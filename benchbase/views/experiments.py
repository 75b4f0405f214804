"""The results of A/B and of a bisection."""

from typing import Any

from benchbase.analysis.changes import Change
from benchbase.core.text import counted, number, percent, shorten
from benchbase.experiments.ab import Contest
from benchbase.experiments.diagnosis import Bisected, Blame
from benchbase.views.changes import (
    interval_cell,
    one_line_answer,
    outside_the_gate,
    rows_of,
    verdict_cell,
)
from benchbase.views.documents import plain
from benchbase.views.page import Page


def _ratio(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.3f}"


def ab_document(contest: Contest) -> dict[str, Any]:
    def fields(one: Change) -> dict[str, Any]:
        kept = (
            "ratio",
            "ci",
            "verdict",
            "reason_code",
            "reason",
            "units",
            "better",
            "gates",
            "min_effect",
        )
        metrics = {name: fields(other) for name, other in one.metrics.items()}
        return {key: getattr(one, key) for key in kept} | {
            "a": one.base,
            "b": one.new,
            "metrics": metrics,
        }

    outcomes = {n: fields(one) | {"pairs": contest.pairs[n]} for n, one in contest.changes.items()}
    return {"run": contest.run, "a": contest.a, "b": contest.b, "benchmarks": outcomes}


def ab_page(contest: Contest) -> Page:
    rows, pairs = rows_of(contest.changes), contest.pairs
    cells = [
        [
            *(label, number(one.base), number(one.new), one.units, percent(one.ratio)),
            *(interval_cell(one), str(pairs.get(label, "")), verdict_cell(one)),
        ]
        for label, one in rows
    ]
    remarks = [f"{label}: {one.reason}" for label, one in rows if one.reason and one.gates]
    header = ["benchmark", "A", "B", "units", "change", "interval", "pairs", "verdict"]
    title = f"B ({contest.b}) against A ({contest.a}): {one_line_answer(contest.changes)}"
    return Page(header, cells, remarks + outside_the_gate(rows), title)


def bisect_document(one: Bisected) -> dict[str, Any]:
    return {"run": one.run, **plain(one.diagnosis), "metric": one.metric, "machine": one.machine}


def bisect_page(one: Bisected) -> Page:
    found = one.diagnosis
    rows = [[c.package, c.good or "-", c.bad or "-", _ratio(c.ratio)] for c in found.culprits]
    remarks = [found.message]
    if found.comparisons:
        whole = f" With every change the ratio is {_ratio(found.ratio)}." if found.ratio else ""
        remarks.append(f"It took {counted(found.comparisons, 'comparison')}.{whole}")
    remarks += [f"Skipped {shorten(what, 200)}" for what in list(dict.fromkeys(found.skipped))[:5]]
    if found.cause in (Blame.NONE, Blame.UNDECIDED):
        remarks += [f"Between the runs, {line}" for line in one.machine]
    return Page(["package", "last good", "first bad", "ratio"], rows, remarks, one.title)
