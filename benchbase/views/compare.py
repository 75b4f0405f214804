"""One run against another."""

import shlex
from collections.abc import Mapping, Sequence

from benchbase.analysis.changes import PRACTICAL_REPEATS
from benchbase.analysis.compare import Comparison, changed_workload
from benchbase.analysis.profiles import Shift
from benchbase.core.records import replace
from benchbase.core.text import counted, listed, percent, shorten
from benchbase.core.verdicts import Verdict
from benchbase.views.cells import Cell, moment
from benchbase.views.changes import (
    change_notices,
    changes_answer,
    changes_figures,
    changes_table,
    outside_the_gate,
    rows_of,
)
from benchbase.views.document import Block, Document, Figure, Notice, OnPage, Section
from benchbase.views.links import NO_LINKS, Links
from benchbase.views.percentages import speed_in_words
from benchbase.views.profiles import shifts_section


def comparison_document(
    comparison: Comparison,
    *,
    shifts: Mapping[str, Shift],
    caveats: Sequence[str] = (),
    links: Links = NO_LINKS,
) -> Document:
    """`shifts` has what grew in the profiles of each benchmark that both runs profiled."""
    base, new, changes = comparison.base, comparison.new, comparison.benchmarks
    rows, answer = rows_of(changes), changes_answer(changes, comparison.gate)
    title = f"{new.name} against {base.name}"
    figures = changes_figures(changes)
    if comparison.overall is not None and len(comparison.counted) > 1:
        label = f"as a weighted mean of {counted(len(comparison.counted), 'benchmark')}"
        figures.append(Figure(speed_in_words(comparison.overall), label))
    unharmed = (Verdict.SAME, Verdict.BETTER)
    grown = {name: shift for name, shift in shifts.items() if changes[name].verdict not in unharmed}
    differences: list[Block] = [*difference_lines(comparison), *caveats]
    began = f"{base.name} began at {moment(base.started)}, on {base.hardware}."
    differences.append(OnPage(lambda: [Cell(began, links.run(base.name))]))
    return Document(
        title=title,
        answer=answer,
        heading=f"{title}: {answer.text}",
        figures=figures,
        notices=_notices(comparison, links),
        sections=[
            Section("Each benchmark, worst first", [changes_table(rows, ("base", "new"), links)]),
            Section("", [*outside_the_gate(rows), *_advice(comparison), *_overall(comparison)]),
            Section("What changed between the runs", differences),
            shifts_section(grown),
        ],
        when=new.started,
        menu=links.menu(new.name, "Comparison"),
    )


def _notices(comparison: Comparison, links: Links) -> list[Notice]:
    """The notice of a benchmark that newly fails leads to its logs, where those have a page."""
    notices = []
    for notice in change_notices(comparison.benchmarks, comparison.gate, links):
        change = comparison.benchmarks.get(notice.subject)
        logs = links.logs(comparison.new.name, notice.subject)
        has_logs = logs and change and change.newly_fails
        notices.append(replace(notice, links=[Cell("Logs", logs)]) if has_logs else notice)
    return notices


def many_names(names: Sequence[str]) -> str:
    return shorten(", ".join(names), 1000)


def _overall(comparison: Comparison) -> list[str]:
    if comparison.overall is None:
        return []
    lines = [f"Overall speed: {percent(comparison.overall)} (weighted geometric mean)"]
    if comparison.left_out:
        lines.append(f"Left out of that: {many_names(comparison.left_out)}")
    return lines


def _advice(comparison: Comparison) -> list[str]:
    """Say how to decide what is undecided."""
    base, new = comparison.base, comparison.new
    needed = {
        label: change.repeats_needed or PRACTICAL_REPEATS + 1
        for label, change, _ in rows_of(comparison.benchmarks)
        if change.gates and change.verdict is Verdict.INCONCLUSIVE
    }
    practical = {label: count for label, count in needed.items() if count <= PRACTICAL_REPEATS}
    lines = []
    if practical:
        repeats, names = max(practical.values()), many_names(list(practical))
        lines.append(f"Running both with --repeat {repeats} should decide {names}.")
    can_be_rebuilt = base.hardware == new.hardware and all(
        any(measured.context.code.hash for measured in run.benchmarks.values())
        for run in (base, new)
    )
    if len(practical) < len(needed) and can_be_rebuilt:
        command = shlex.join(["bench", "ab", base.name, new.name])
        which = "the rest" if practical else "these"
        lines.append(f"To narrow {which} down, measure in pairs: {command}")
    return lines


def difference_lines(comparison: Comparison) -> list[str]:
    """Say what differs between the runs, and what was not recorded."""
    old, new = comparison.base.benchmarks, comparison.new.benchmarks
    differences = list(comparison.differences)
    for name in old:
        if name in new:
            differences += [f"{line} ({name})" for line in changed_workload(old[name], new[name])]
    if old.keys() != new.keys():
        differences.append("which benchmarks ran")
    unrecorded = [run.name for run in (comparison.base, comparison.new) if not run.variables]
    if differences:
        lines = ["What differs:", *(f"  {difference}" for difference in differences)]
    else:
        last = " or settings" if unrecorded else ", settings or inherited variables"
        lines = [f"No difference is recorded in hardware, driver, packages, code{last}."]
    if unrecorded:
        lines.append(f"Inherited variables were not recorded in {listed(unrecorded)}.")
    return lines
