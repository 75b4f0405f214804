"""The verdicts on a fleet's nodes."""

from collections import defaultdict
from functools import partial

from benchbase.analysis.fleet.evidence import ReasonKind
from benchbase.analysis.fleet.verdicts import Judged
from benchbase.analysis.gate import ObjectionKind
from benchbase.core.hostlists import fold, is_host
from benchbase.core.records import replace
from benchbase.core.text import counted, listed, shorten
from benchbase.core.verdicts import Health
from benchbase.views.cells import Cell, Tone, badge, tone_of
from benchbase.views.document import (
    Answer,
    Block,
    Code,
    Document,
    Figure,
    Notice,
    OnPage,
    Section,
    Table,
    without_empty_columns,
)
from benchbase.views.gates import reason_lines
from benchbase.views.links import NO_LINKS, Links
from benchbase.views.node_charts import fleet_details, fleet_grid
from benchbase.views.node_reasons import ReasonCells, drain_command, node_reason_lines, reason_cells

_HEADER = ["node", "verdict", "benchmark", "GPU", "value", "reference", "short by", "details"]
_LARGE_SHORTFALL = 0.2
_MOST_NAMED = 10


def fleet_document(
    judged: Judged, *, links: Links = NO_LINKS, when: float | None = None, run: str | None = None
) -> Document:
    sources = shorten(", ".join(judged.fleet.sources), 200)
    heading = _counts(judged, with_names=False)
    if not judged.gate.passed and not judged.having(Health.BAD):
        heading += "; not accepted"
    grid = OnPage(lambda: [fleet_grid(judged, list(judged.nodes), links)])
    return Document(
        title=f"Nodes in {sources}",
        answer=fleet_answer(judged),
        heading=f"{heading}, in {sources}",
        figures=fleet_figures(judged),
        notices=_notices(judged),
        sections=[
            Section("Every reason, worst first", [_reasons(judged, links), *_remarks(judged)]),
            Section("Every node, worst first", [grid]),
            Section("Details", [OnPage(partial(fleet_details, judged, links))]),
        ],
        when=when,
        menu=links.menu(run, "Nodes"),
    )


def _counts(judged: Judged, with_names: bool) -> str:
    parts: list[str] = []
    for health, count in judged.counts.items():
        if count:
            part = f"{count:,} {health}"
            if with_names and not parts and health is not Health.GOOD:
                part += f" ({listed(judged.having(health), _MOST_NAMED)})"
            parts.append(part)
    return f"{counted(len(judged.nodes), 'node')}: {', '.join(parts)}"


def fleet_answer(judged: Judged) -> Answer:
    clauses = [_counts(judged, with_names=True)]
    if bad_links := sum(link.verdict is Health.BAD for link in judged.links):
        clauses.append(f"{counted(bad_links, 'link')} between nodes failed the test")
    if judged.broken:
        clauses.append(f"{listed(judged.broken)} failed on every node of a kind")
    all_are_good = judged.counts[Health.GOOD] == len(judged.nodes)
    if not judged.gate.passed and all_are_good and len(clauses) == 1:
        clauses.append(f"not accepted: {reason_lines(judged.gate.reasons)[0]}")
    tone = Tone.GOOD if all_are_good else Tone.WARN
    brief = _counts(judged, with_names=False)
    if not judged.gate.passed:
        tone, brief = Tone.BAD, "Not accepted" if all_are_good else brief
    return Answer(tone, "; ".join(clauses), brief)


def fleet_figures(judged: Judged) -> list[Figure]:
    return [
        Figure(f"{count:,}", f"{health} {'node' if count == 1 else 'nodes'}", tone_of(health))
        for health, count in judged.counts.items()
        if count
    ]


def _reasons(judged: Judged, links: Links) -> Table:
    """Every row names its node, so that it stays true when the table is sorted or filtered."""
    rows: list[list[str]] = []
    untested = defaultdict(list)  # nodes that are untested for the same reasons share their rows
    for name, node in judged.nodes.items():
        reasons = reason_cells(node.reasons) or [ReasonCells()]
        if node.verdict in (Health.BAD, Health.SUSPECT):
            rows += [[Cell(name, links.node(name)), badge(node.verdict), *row] for row in reasons]
        elif node.verdict is Health.UNTESTED:
            untested[tuple(reasons)].append(name)
    for shared, names in untested.items():
        rows += [[fold(names), badge(Health.UNTESTED), *row] for row in shared]
    return without_empty_columns(Table(_HEADER, rows))


def _remarks(judged: Judged) -> list[Block]:
    blocks: list[Block] = []
    if good := judged.having(Health.GOOD):
        blocks.append(f"Good: {fold(good)}")
    return [*blocks, *judged.warnings, *_advice(judged)]


def _notices(judged: Judged) -> list[Notice]:
    notices = []
    for link in judged.links:
        [why] = node_reason_lines([replace(link.reason, peer=None)])
        subject = f"The link from {link.nodes[0]} to {link.nodes[1]}"
        lines = [f"{subject} is {link.verdict}: {why}"]
        notices.append(
            Notice(
                tone_of(link.verdict), subject, link.verdict, lines, lines_name_their_subject=True
            )
        )
    if command := drain_command(judged):
        subject = shorten(fold(judged.having(Health.BAD)), 200)
        drain = [Code("To drain the bad nodes", command)]
        notices.append(Notice(Tone.BAD, subject, Health.BAD, drain, lines_name_their_subject=True))
    return notices


def _advice(judged: Judged) -> list[str]:
    without_a_row = {None, *judged.having(Health.GOOD)}
    untold = [
        reason
        for reason in judged.gate.reasons
        if reason.node in without_a_row and reason.kind is not ObjectionKind.FAILED
    ]
    lines = [f"Not judged: {line}" for line in reason_lines(untold)]
    doubts = [judged.nodes[name].reasons[0] for name in judged.having(Health.SUSPECT)]
    shortfalls = [doubt.shortfall or 0 for doubt in doubts if doubt.kind is ReasonKind.SLOW]
    if max(shortfalls, default=0) > _LARGE_SHORTFALL:
        lines.append(
            "A large shortfall is only suspect while chance could explain it: add repeats or nodes."
        )
    if not judged.fleet.passed:
        lines.append("No node gave a result.")
    if unnamed := [name for name in judged.having(Health.BAD) if not is_host(name)]:
        lines.append(f"No host can have these names, so drain them by hand: {', '.join(unnamed)}")
    return lines
