"""Comparisons and A/B experiments as pages."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from benchbase.analysis.compare import Comparison, shared_weights
from benchbase.analysis.summary import summarize
from benchbase.core.records import replace
from benchbase.core.text import counted, listed, sentence
from benchbase.views import compare as text
from benchbase.views.changes import (
    one_line_answer,
    outside_the_gate,
    rows_of,
    speed_in_words,
    tone_of,
)
from benchbase.views.page import Cell, Page, Tone
from benchbase.views.web.blocks import (
    Answer,
    Block,
    Document,
    Figure,
    Fold,
    Notice,
    Section,
    amount,
    attention,
    differences_table,
    moment,
)
from benchbase.views.web.changes import (
    NO_REGRESSION,
    change_cell,
    change_notices,
    change_rows,
    changes_answer,
    changes_figures,
)
from benchbase.views.web.html import as_html
from benchbase.views.web.jobs import failure_notices
from benchbase.views.web.links import Links

if TYPE_CHECKING:
    from benchbase.experiments.ab import Contest


def comparisons_html(comparisons: Sequence[Comparison], caveats: Sequence[str] = ()) -> str:
    if comparisons[1:]:
        return as_html(_side_by_side(comparisons))
    document = comparison_document(comparisons[0], Links())
    return as_html(replace(document, sections=[Section("", caveats), *document.sections]))


def _speed(ratio: float | None) -> str:
    return "-" if ratio is None else speed_in_words(ratio)


def _notices(comparison: Comparison, links: Links) -> list[Notice]:
    failing = [name for name, one in comparison.benchmarks.items() if one.newly_fails]
    results = summarize(Path(comparison.new.path)).benchmarks if failing else {}
    run = comparison.new.name
    notices = failure_notices(
        map(results.__getitem__, failing), links.logs(run), links.run(run) or None
    )
    others = {name: one for name, one in comparison.benchmarks.items() if name not in failing}
    return notices + change_notices(others, comparison.gate, links)


def comparison_document(comparison: Comparison, links: Links) -> Document:
    base, new, changes = comparison.base, comparison.new, comparison.benchmarks
    rows, figures = rows_of(changes), changes_figures(changes)
    if comparison.overall is not None and len(comparison.counted) > 1:
        label = f"overall, over {counted(len(comparison.counted), 'benchmark')}"
        figures.append(Figure(_speed(comparison.overall), label))
    remarks = [*outside_the_gate(rows), *text.advice(comparison), *text.corrections([comparison])]
    table = replace(change_rows(rows, links, ("before", "after")), remarks=remarks)
    changed = text.what_differs(comparison)
    differing: list[Block] = [differences_table(changed)] if changed else []
    differing += text.difference_caveats(comparison)
    if link := links.run(base.name):
        differing.append(Cell(f"The report of {base.name}", link))
    sections = [
        attention(_notices(comparison, links)),
        Section("Each benchmark, worst first", [table]),
        Section("Where the time went", text.grown_pages(comparison)),
        Section("What changed between the runs", differing),
    ]
    hardware = " → ".join(dict.fromkeys([base.hardware, new.hardware]))
    return Document(
        f"{new.name} against {base.name}",
        changes_answer(changes, comparison.gate),
        *(sections, figures, f"against {moment(base.started)} · {hardware}", new.started),
        links=links.menu(new.name, "Comparison"),
    )


def _side_by_side(comparisons: Sequence[Comparison]) -> Document:
    base, weights = comparisons[0].base, shared_weights(comparisons)
    runs = [base, *(one.new for one in comparisons)]
    rows: list[list[str]] = []
    for name in dict.fromkeys(name for run in runs for name in run.benchmarks):
        changes = [one.benchmarks.get(name) for one in comparisons]
        values = [
            "-"
            if not (m := run.benchmarks.get(name))
            else amount(m.value, m.units)
            if m.values
            else m.status
            for run in runs
        ]
        rows.append([name, *(change_cell(one) if one else "-" for one in changes), *values])
    rows.sort(key=lambda row: min(getattr(cell, "order", 0) or 0 for cell in row[1 : len(runs)]))
    header = [*(f"change in {run.name}" for run in runs[1:]), *(run.name for run in runs)]
    worse = [one.new.name for one in comparisons if one.regressions]
    tone = (
        Tone.BAD
        if worse
        else min((tone_of(one.benchmarks, one.gate) for one in comparisons), key=lambda t: t.rank)
    )
    brief = f"Worse in {listed(worse)}" if worse else NO_REGRESSION[tone]
    folds = [
        Fold(
            one.new.name,
            [
                change_rows(rows_of(one.benchmarks), Links(), (base.name, one.new.name)),
                differences_table(text.what_differs(one)),
            ],
            one_line_answer(one.benchmarks, one.gate, signed=False),
        )
        for one in comparisons
    ]
    notices = [
        replace(notice, subject=f"{notice.subject}, in {one.new.name}")
        for one in comparisons
        for notice in change_notices(one.benchmarks, one.gate, Links())
    ]
    table = Page(["benchmark", *header], rows, text.side_by_side_page(comparisons).remarks)
    return Document(
        f"{counted(len(comparisons), 'run')} against {base.name}",
        Answer(tone, sentence(text.side_by_side_answer(comparisons)), brief),
        [
            attention(notices),
            Section("Each benchmark, worst first", [table]),
            Section("Each run", folds),
        ],
        [
            Figure(_speed(one.speed_over(weights)), f"{one.new.name}, overall")
            for one in comparisons[:5]
        ],
    )


def ab_html(contest: "Contest") -> str:
    from benchbase.views.experiments import ab_profile_pages, ab_sides

    changes, rows = contest.changes, rows_of(contest.changes)
    remarks = [f"{label}: {one.reason}" for label, one in rows if one.repeats_needed and one.reason]
    table = replace(
        change_rows(rows, Links(), ("A", "B")), remarks=remarks + outside_the_gate(rows)
    )
    warned = [Notice(Tone.WARN, "This experiment", "warning", contest.warnings)]
    sections = [
        attention(
            [*change_notices(changes, contest.gate, Links()), *(warned if contest.warnings else ())]
        ),
        Section("Each benchmark, worst first", [table]),
        Section("Where the time went", ab_profile_pages(contest)),
    ]
    figures = [
        *changes_figures(changes),
        Figure(str(sum(contest.pairs.values())), "pairs measured"),
    ]
    answer = changes_answer(changes, contest.gate)
    return as_html(Document(ab_sides(contest), answer, sections, figures, f"Run {contest.run}"))
