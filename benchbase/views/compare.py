"""Comparisons as tables and documents."""

import shlex
from collections.abc import Sequence
from typing import Any

from benchbase.analysis.changes import PRACTICAL_REPEATS, Change
from benchbase.analysis.compare import Comparison, changed_workload, score_over, shared_weights
from benchbase.core.text import listed, number, percent, sentence, shorten
from benchbase.core.verdicts import Status, Verdict
from benchbase.views.changes import (
    alone_line,
    interval_cell,
    one_line_answer,
    outside_the_gate,
    rows_of,
    slower_places,
    verdict_cell,
)
from benchbase.views.documents import compared
from benchbase.views.gates import not_judged_lines, reason_lines
from benchbase.views.page import Page, as_csv
from benchbase.views.profiles import shift_pages

_MOST_ALONE = 20


def _listed(names: Sequence[str]) -> str:
    return shorten(", ".join(names), 1000)


def comparison_page(comparison: Comparison) -> Page:
    rows = rows_of(comparison.benchmarks)
    cells = [
        [
            *(label, number(change.base), number(change.new), change.units),
            *(percent(change.ratio), interval_cell(change), verdict_cell(change)),
        ]
        for label, change in rows
    ]
    alone = (case for cases in slower_places(comparison.benchmarks).values() for case in cases)
    remarks = [alone_line(*case) for case in alone][:_MOST_ALONE]
    remarks += [
        f"{label}: {change.reason}"
        for label, change in rows
        if change.reason and change.verdict is Verdict.WORSE
    ]
    remarks += not_judged_lines(comparison.gate)
    remarks += [*outside_the_gate(rows), *advice(comparison), *corrections([comparison])]
    remarks += [""] if remarks else []
    if comparison.overall is not None:
        remarks.append(f"Overall speed: {percent(comparison.overall)} (weighted geometric mean)")
        if comparison.left_out:
            remarks.append(f"Left out of that: {_listed(comparison.left_out)}")
    title = f"{comparison.new.name} against {comparison.base.name}"
    return Page(
        ["benchmark", "base", "new", "units", "change", "interval", "verdict"],
        cells,
        [*remarks, *_differences(comparison)],
        f"{title}: {one_line_answer(comparison.benchmarks, comparison.gate)}",
    )


def advice(comparison: Comparison) -> list[str]:
    base, new = comparison.base, comparison.new
    rows = [row for row in rows_of(comparison.benchmarks) if row.change.gates]
    needed = {
        label: change.repeats_needed or PRACTICAL_REPEATS + 1
        for label, change in rows
        if change.verdict is Verdict.INCONCLUSIVE
    }
    few = {label: repeats for label, repeats in needed.items() if repeats <= PRACTICAL_REPEATS}
    lines = []
    if few:
        lines.append(
            f"Running both with --repeat {max(few.values())} should decide {_listed([*few])}."
        )
    has_code = all(
        any(m.context["code"]["hash"] for m in r.benchmarks.values()) for r in (base, new)
    )
    if len(few) < len(needed) and base.hardware == new.hardware and has_code:  # so ab can rebuild
        command = shlex.join(["bench", "ab", base.name, new.name])
        lines.append(
            f"To narrow {'the rest' if few else 'these'} down, measure in pairs: {command}"
        )
    return lines


def corrections(comparisons: Sequence[Comparison]) -> list[str]:
    runs = [comparisons[0].base, *(comparison.new for comparison in comparisons)]
    return [
        f"{name}: its value in {run.name} is corrected by {percent(measured.headline.correction)}, "
        "for what the first release did not measure"
        for run in runs
        for name, measured in run.benchmarks.items()
        if measured.headline and measured.headline.correction != 1
    ]


def what_differs(comparison: Comparison) -> list[str]:
    return [*comparison.differences, *_changed_workloads(comparison)]


def difference_caveats(comparison: Comparison) -> list[str]:
    unrecorded = [run.name for run in (comparison.base, comparison.new) if not run.variables]
    lines = (
        [f"Inherited variables were not recorded in {listed(unrecorded)}."] if unrecorded else []
    )
    if not what_differs(comparison):
        last = " or settings" if unrecorded else ", settings or inherited variables"
        lines.insert(0, f"No difference is recorded in hardware, driver, packages, code{last}.")
    return lines


def _differences(comparison: Comparison) -> list[str]:
    lines = [f"  {line}" for line in what_differs(comparison)]
    return [*(["What differs:"] if lines else []), *lines, *difference_caveats(comparison)]


def _changed_workloads(comparison: Comparison) -> list[str]:
    old, new = comparison.base.benchmarks, comparison.new.benchmarks
    lines = [
        f"{line} ({name})"
        for name in old
        if name in new
        for line in changed_workload(old[name], new[name])
    ]
    return lines + (["which benchmarks ran"] if old.keys() != new.keys() else [])


def _cell(value: float | None, change: Change | None) -> str:
    if change is None or change.new is None or change.base is None:
        return number(value)
    parts = [percent(change.ratio)] if change.ratio else []
    return f"{number(value)} ({', '.join([*parts, verdict_cell(change)])})"


def side_by_side_answer(comparisons: Sequence[Comparison]) -> str:
    stopped = [comparison for comparison in comparisons if not comparison.gate.passed]
    stopped.sort(key=lambda comparison: not comparison.gate.faults)
    lead = f"against {comparisons[0].base.name}"
    if not stopped:
        return f"{lead}, no regression was found"
    clauses = []
    for comparison in stopped[:2]:
        answer = one_line_answer(comparison.benchmarks, comparison.gate, signed=False)
        has_worse = any(
            change.verdict is Verdict.WORSE for change in comparison.benchmarks.values()
        )
        clauses.append(f"{comparison.new.name}{' is' if has_worse else ':'} {answer}")
    more = f"; {len(stopped) - 2} more runs do not pass either" if len(stopped) > 2 else ""
    return f"{lead}, {'; '.join(clauses)}{more}"


def side_by_side_page(comparisons: Sequence[Comparison]) -> Page:
    """Every run against the first."""
    base = comparisons[0].base
    runs = [base, *(comparison.new for comparison in comparisons)]
    names = list(dict.fromkeys(name for run in runs for name in run.benchmarks))
    rows = []
    for name in names:
        found = [run.benchmarks.get(name) for run in runs]
        changes = [None, *(comparison.benchmarks.get(name) for comparison in comparisons)]
        cells = [
            "-" if m is None else _cell(m.value, change) if m.status is Status.OK else m.status
            for m, change in zip(found, changes, strict=True)
        ]
        rows.append([name, next((m.units for m in found if m and m.values), ""), *cells])
        moved = {key: m for c in changes if c for key, m in c.metrics.items() if m.has_moved}
        for key, one in moved.items():
            values = [m.metrics[key].value if m and key in m.metrics else None for m in found]
            own = [change.metrics.get(key) if change else None for change in changes]
            rows.append([f"{name}: {key}", one.units, *map(_cell, values, own)])
    weights = shared_weights(comparisons)
    rows += [
        ["overall speed", "", "", *(percent(c.speed_over(weights)) for c in comparisons)],
        ["score", "", *(number(score_over(run, weights)) for run in runs)],
    ]
    remarks = [f"{run.name}: {run.hardware}" for run in runs]
    if left_out := [name for name in names if name not in weights]:
        remarks.append(f"Left out of every overall speed and score: {_listed(left_out)}")
    if any(len({run.benchmarks[name].jobs_at_once for run in runs}) > 1 for name in weights):
        remarks.append("A score adds up the jobs that ran at once, and their number differs here.")
    title = sentence(side_by_side_answer(comparisons))
    title += f"\nValue of one job, with its change from {base.name}"
    header = ["benchmark", "units", *(run.name for run in runs)]
    return Page(header, rows, remarks + corrections(comparisons), title)


def grown_pages(comparison: Comparison) -> list[Page]:
    changes, unharmed = comparison.benchmarks, (Verdict.SAME, Verdict.BETTER)
    shifts = (
        item for item in comparison.profiles.items() if changes[item[0]].verdict not in unharmed
    )
    return [page for one in shifts for page in shift_pages(*one)]


def pages(comparisons: Sequence[Comparison]) -> list[Page]:
    if comparisons[1:]:
        return [side_by_side_page(comparisons)]
    return [comparison_page(comparisons[0]), *grown_pages(comparisons[0])]


def document(comparisons: Sequence[Comparison]) -> Any:
    if not comparisons[1:]:
        return compared(comparisons[0])
    runs = [comparisons[0].base, *(comparison.new for comparison in comparisons)]
    names = dict.fromkeys(name for run in runs for name in run.benchmarks)
    weights = shared_weights(comparisons)
    return {
        "runs": [
            {"run": run.name, "hardware": run.hardware, "score": score_over(run, weights)}
            for run in runs
        ],
        "scored": list(weights),
        "benchmarks": {
            name: {"values": [m.value if (m := run.benchmarks.get(name)) else None for run in runs]}
            for name in names
        },
        "comparisons": list(map(compared, comparisons)),
    }


def comparisons_csv(comparisons: Sequence[Comparison]) -> str:
    header = [
        "base_run",
        "new_run",
        "benchmark",
        "base",
        "new",
        "units",
        "ratio",
        "ci_low",
        "ci_high",
    ]
    rows: list[list[str | float | None]] = []
    for comparison in comparisons:
        for name, one in comparison.benchmarks.items():
            moved = (
                f"{k} {percent(m.ratio)} {m.verdict}" for k, m in one.metrics.items() if m.has_moved
            )
            rows.append(
                [comparison.base.name, comparison.new.name, name, one.base, one.new, one.units]
            )
            rows[-1] += [
                one.ratio,
                *(one.ci or (None, None)),
                one.verdict,
                one.reason,
                "; ".join(moved),
                "; ".join(
                    reason_lines(
                        [r for r in comparison.gate.reasons if r.benchmark in (name, None)]
                    )
                ),
            ]
    return as_csv([*header, "verdict", "reason", "metrics_that_moved", "stops_the_gate"], rows)
