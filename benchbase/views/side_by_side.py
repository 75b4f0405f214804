"""Several runs, each against the first."""

from collections.abc import Sequence

from benchbase.analysis.changes import Change
from benchbase.analysis.compare import Comparison, score_over, shared_weights
from benchbase.analysis.snapshots import Snapshot
from benchbase.core.records import replace
from benchbase.core.text import counted, listed, number, percent
from benchbase.core.verdicts import Status, Verdict
from benchbase.views.cells import Cell, badge, gravest
from benchbase.views.changes import (
    BRIEF_WITHOUT_REGRESSION,
    change_notices,
    changes_answer,
    changes_table,
    rows_of,
    tone_of_change,
    verdict_cell,
)
from benchbase.views.compare import difference_lines, many_names
from benchbase.views.document import Answer, Block, Document, Figure, Fold, OnPage, Section, Table
from benchbase.views.links import NO_LINKS
from benchbase.views.percentages import speed_in_words

_MOST_NAMED_RUNS = 2
_MOST_FIGURES = 5


def side_by_side_document(comparisons: Sequence[Comparison]) -> Document:
    base = comparisons[0].base
    runs = [base, *(comparison.new for comparison in comparisons)]
    names = list(dict.fromkeys(name for run in runs for name in run.benchmarks))
    weights = shared_weights(comparisons)
    speeds = [comparison.speed_over(weights) for comparison in comparisons]
    rows = [row for name in names for row in _rows(name, runs, comparisons)]
    rows.append(["overall speed", "", "", *map(percent, speeds)])
    rows.append(["score", "", *(number(score_over(run, weights)) for run in runs)])
    remarks = [f"{run.name}: {run.hardware}" for run in runs]
    if left_out := [name for name in names if name not in weights]:
        remarks.append(f"Left out of every overall speed and score: {many_names(left_out)}")
    if any(len({run.benchmarks[name].jobs_at_once for run in runs}) > 1 for name in weights):
        remarks.append("A score adds up the jobs that ran at once, and their number differs here.")
    figures = [
        Figure(speed_in_words(speed), f"{run.name}, as a weighted mean")
        for run, speed in zip(runs[1:], speeds, strict=True)
        if speed is not None
    ]
    table = Table(["benchmark", "units", *(run.name for run in runs)], rows)
    return Document(
        title=f"{counted(len(comparisons), 'run')} against {base.name}",
        answer=_answer(comparisons),
        about=f"Value of one job, with its change from {base.name}",
        figures=figures[:_MOST_FIGURES],
        sections=[
            Section("Each benchmark", [table, *remarks]),
            Section("Each run", [OnPage(lambda: list(map(_fold, comparisons)))]),
        ],
    )


def _rows(
    name: str, runs: Sequence[Snapshot], comparisons: Sequence[Comparison]
) -> list[list[str]]:
    """Return a benchmark's row, and one for each of its other metrics that moved in any run."""
    results = [run.benchmarks.get(name) for run in runs]
    changes = [None, *(comparison.benchmarks.get(name) for comparison in comparisons)]
    row = [name, next((result.units for result in results if result and result.values), "")]
    for result, change in zip(results, changes, strict=True):
        if result is None:
            row.append("-")
        else:
            is_ok = result.status is Status.OK
            row.append(_cell(result.value, change) if is_ok else badge(result.status))
    units_of_moved = {
        metric: other.units
        for change in filter(None, changes)
        for metric, other in change.metrics.items()
        if other.has_moved
    }
    rows = [row]
    for metric, units in units_of_moved.items():
        row = [f"{name}: {metric}", units]
        for result, change in zip(results, changes, strict=True):
            value = result.metrics[metric].value if result and metric in result.metrics else None
            row.append(_cell(value, change.metrics.get(metric) if change else None))
        rows.append(row)
    return rows


def _cell(value: float | None, change: Change | None) -> str:
    if change is None or change.new is None or change.base is None:
        return number(value)
    words = f"{percent(change.ratio)}, " if change.ratio else ""
    return Cell(f"{number(value)} ({words}{verdict_cell(change)})", tone=tone_of_change(change))


def _answer(comparisons: Sequence[Comparison]) -> Answer:
    answers = [changes_answer(comparison.benchmarks, comparison.gate) for comparison in comparisons]
    stopped = [
        (comparison, answer)
        for comparison, answer in zip(comparisons, answers, strict=True)
        if not comparison.gate.passed
    ]
    stopped.sort(key=lambda pair: pair[1].tone.rank)
    clauses = []
    for comparison, answer in stopped[:_MOST_NAMED_RUNS]:
        verdicts = [change.verdict for change in comparison.benchmarks.values()]
        joint = " is" if Verdict.WORSE in verdicts else ":"
        clauses.append(f"{comparison.new.name}{joint} {answer.text}")
    if len(stopped) > _MOST_NAMED_RUNS:
        clauses.append(f"the gate stops {counted(len(stopped) - _MOST_NAMED_RUNS, 'more run')}")
    text = f"against {comparisons[0].base.name}, {'; '.join(clauses) or 'no regression was found'}"
    tone = gravest(*(answer.tone for answer in answers))
    worse = [comparison.new.name for comparison in comparisons if comparison.regressions]
    brief = f"Worse in {listed(worse)}" if worse else BRIEF_WITHOUT_REGRESSION[tone]
    return Answer(tone, text, brief)


def _fold(comparison: Comparison) -> Fold:
    changes, gate = comparison.benchmarks, comparison.gate
    sides = (comparison.base.name, comparison.new.name)
    blocks: list[Block] = [*change_notices(changes, gate, NO_LINKS)]
    blocks += [changes_table(rows_of(changes), sides, NO_LINKS), *difference_lines(comparison)]
    fold = Fold(comparison.new.name, blocks, changes_answer(changes, gate).text)
    return replace(fold, is_open=not gate.passed)
