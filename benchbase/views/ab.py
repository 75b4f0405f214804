"""The result of an A/B test."""

from collections.abc import Sequence

from benchbase.core.records import replace
from benchbase.core.text import counted
from benchbase.core.verdicts import Verdict
from benchbase.experiments.ab import Contest
from benchbase.views.cells import Tone
from benchbase.views.changes import (
    Row,
    change_notices,
    changes_answer,
    changes_figures,
    changes_table,
    outside_the_gate,
    rows_of,
)
from benchbase.views.document import Block, Document, Figure, Fold, Notice, OnPage, Section
from benchbase.views.links import NO_LINKS
from benchbase.views.profiles import shifts_section
from benchbase.views.render.markdown import as_markdown

_MOST_CHARACTERS_OF_A_COMMENT = 65_000  # GitHub refuses one of over 65,536


def ab_document(contest: Contest) -> Document:
    answer = changes_answer(contest.changes, contest.gate)
    title = _sides(contest)
    pairs = Figure(str(sum(contest.pairs.values())), "pairs measured")
    return Document(
        title=title,
        answer=answer,
        heading=f"{title}: {answer.text}",
        figures=[*changes_figures(contest.changes), pairs],
        notices=[*change_notices(contest.changes, contest.gate, NO_LINKS), *_warnings(contest)],
        sections=[
            Section("Each benchmark, worst first", _results(contest, rows_of(contest.changes))),
            shifts_section(contest.profiles),
            Section("", [OnPage(lambda: [f"Its jobs are in the run {contest.run}."])]),
        ],
    )


def ab_comment(contest: Contest) -> str:
    """Return Markdown for a pull request, with the rows that show no clear change folded."""
    stopping = {reason.benchmark for reason in contest.gate.reasons}
    moved: list[Row] = []
    level: list[Row] = []
    for row in rows_of(contest.changes):
        is_level = row.change.verdict in (Verdict.SAME, Verdict.INCONCLUSIVE)
        if is_level and row.benchmark not in stopping:
            level.append(row)
        else:
            moved.append(row)
    document = ab_document(contest)
    sections = [Section("", _results(contest, moved)), shifts_section(contest.profiles)]
    if level:
        title = f"{counted(len(level), 'benchmark')} with no clear change"
        sections.append(Section("", [Fold(title, _results(contest, level))]))
    comment = replace(
        document,
        heading="",
        about=f"{document.title}.",
        sections=sections,
    )
    return as_markdown(comment, _MOST_CHARACTERS_OF_A_COMMENT)


def _sides(contest: Contest) -> str:
    def side(title: str, commit: str | None) -> str:
        return title if not commit or commit[:7] in title else f"{title}, {commit[:10]}"

    commit_a, commit_b = contest.commits
    return f"B ({side(contest.b, commit_b)}) against A ({side(contest.a, commit_a)})"


def _warnings(contest: Contest) -> list[Notice]:
    if not contest.warnings:
        return []
    lines = contest.warnings
    return [Notice(Tone.WARN, "This experiment", "warning", lines, lines_name_their_subject=True)]


def _results(contest: Contest, rows: Sequence[Row]) -> list[Block]:
    blocks: list[Block] = [changes_table(rows, ("A", "B"), NO_LINKS, contest.pairs)]
    for label, change, _ in rows:
        has_a_notice = change.verdict is Verdict.WORSE
        needs_no_reason = change.is_new or change.is_missing or not change.gates
        if change.reason and not has_a_notice and not needs_no_reason:
            blocks.append(f"{label}: {change.reason}")
    return [*blocks, *outside_the_gate(rows)]
