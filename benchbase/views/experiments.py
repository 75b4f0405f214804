"""The results of A/B and of a bisection."""

from typing import Any

from benchbase.analysis.changes import Change
from benchbase.core.records import replace
from benchbase.core.text import counted, number, percent, shorten
from benchbase.core.verdicts import Verdict
from benchbase.experiments.ab import Contest
from benchbase.experiments.diagnosis import Bisected, Blame
from benchbase.views.changes import (
    Row,
    interval_cell,
    one_line_answer,
    outside_the_gate,
    rows_of,
    verdict_cell,
)
from benchbase.views.documents import plain
from benchbase.views.gates import not_judged_lines
from benchbase.views.page import Page, Tone, as_markdown, escaped
from benchbase.views.profiles import shift_pages

_MOST_FILES = 12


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
    sides = {
        "a": contest.a,
        "b": contest.b,
        "commits": dict(zip("ab", contest.commits, strict=True)),
    }
    return {
        "run": contest.run,
        **sides,
        "benchmarks": outcomes,
        "profiles": contest.profiles,
        "warnings": contest.warnings,
        "gate": contest.gate,
    }


def ab_sides(contest: Contest) -> str:
    titles = zip((contest.a, contest.b), contest.commits, strict=True)
    a, b = (
        title if not commit or commit[:7] in title else f"{title}, {commit[:10]}"
        for title, commit in titles
    )
    return f"B ({b}) against A ({a})"


def ab_profile_pages(contest: Contest) -> list[Page]:
    return [page for name, shift in contest.profiles.items() for page in shift_pages(name, shift)]


def ab_pages(contest: Contest) -> list[Page]:
    title = f"{ab_sides(contest)}: {one_line_answer(contest.changes, contest.gate)}"
    table = _table(contest, rows_of(contest.changes))
    remarks = [*table.remarks, *not_judged_lines(contest.gate), *contest.warnings]
    return [replace(table, title=title, remarks=remarks), *ab_profile_pages(contest)]


def ab_comment(contest: Contest) -> str:
    """For a pull request: the answer, then what moved or could not be compared, and the rest folded."""
    rows, answer = rows_of(contest.changes), one_line_answer(contest.changes, contest.gate)
    stopping = {reason.benchmark for reason in contest.gate.reasons}

    def is_quiet(row: Row) -> bool:
        is_level = row.change.verdict in (Verdict.SAME, Verdict.INCONCLUSIVE)
        return is_level and row.label.partition(": ")[0] not in stopping

    moved = [row for row in rows if not is_quiet(row)]
    rest = [row for row in rows if is_quiet(row)]
    parts = [
        f"### {escaped(answer[:1].upper() + answer[1:])}\n",
        f"{escaped(ab_sides(contest))}.\n",
    ]
    if caveats := [*contest.warnings, *not_judged_lines(contest.gate)]:
        parts.append(as_markdown(Page([], [], caveats)))
    parts += [as_markdown(_table(contest, moved))] if moved else []
    parts += (as_markdown(page).replace("### ", "#### ", 1) for page in ab_profile_pages(contest))
    if rest:
        summary = f"{counted(len(rest), 'benchmark')} with no clear change"
        parts.append(
            f"<details><summary>{summary}</summary>\n\n{as_markdown(_table(contest, rest))}\n</details>\n"
        )
    return "\n".join(parts)


def _table(contest: Contest, rows: list[Row]) -> Page:
    pairs = contest.pairs
    cells = [
        [
            *(label, number(one.base), number(one.new), one.units, percent(one.ratio)),
            *(interval_cell(one), str(pairs.get(label, "")), verdict_cell(one)),
        ]
        for label, one in rows
    ]
    explained = [row for row in rows if not (row.change.is_new or row.change.is_missing)]
    remarks = [f"{label}: {one.reason}" for label, one in explained if one.reason and one.gates]
    header = ["benchmark", "A", "B", "units", "change", "interval", "pairs", "verdict"]
    return Page(header, cells, remarks + outside_the_gate(rows))


def bisect_document(one: Bisected) -> dict[str, Any]:
    return {"run": one.run, **plain(one.diagnosis), "metric": one.metric, "machine": one.machine}


def bisect_pages(one: Bisected) -> list[Page]:
    found = one.diagnosis
    rows = [[c.package, c.good or "-", c.bad or "-", percent(c.ratio)] for c in found.culprits]
    remarks = []
    if files := found.files:
        more = f" and {len(files) - _MOST_FILES} more" if files[_MOST_FILES:] else ""
        remarks.append(f"That commit changed {', '.join(files[:_MOST_FILES])}{more}.")
    if found.comparisons:
        whole = (
            f" With every change, the value moves by {percent(found.ratio)}." if found.ratio else ""
        )
        remarks.append(f"It took {counted(found.comparisons, 'comparison')}.{whole}")
    remarks += [f"Skipped {shorten(what, 200)}" for what in list(dict.fromkeys(found.skipped))[:5]]
    if found.cause in (Blame.NONE, Blame.UNDECIDED):
        remarks += [f"Between the runs, {line}" for line in one.machine]
    title = f"{found.message}\n{one.title}"
    tone = {Blame.NONE: Tone.PLAIN, Blame.UNDECIDED: Tone.WARN}.get(found.cause, Tone.BAD)
    page = Page(["package", "last good", "first bad", "change"], rows, remarks, title, tone)
    return [page, *(shift_pages(found.benchmark, found.profile) if found.profile else ())]
