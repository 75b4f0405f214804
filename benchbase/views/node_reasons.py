"""Why a node is not good, as the cells of a table and as lines."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from benchbase.analysis.fleet.evidence import NodeReason, ReasonKind, subject_of
from benchbase.analysis.fleet.verdicts import Judged
from benchbase.core.hostlists import fold, is_host, natural_order
from benchbase.core.text import shorten
from benchbase.core.verdicts import Health
from benchbase.views.cells import Cell, amount

_MOST_NAMED_IN_A_CELL = 2


class ReasonCells(NamedTuple):
    benchmark: str = ""
    gpus: str = ""
    value: str = ""
    reference: str = ""
    shortfall: str = ""
    details: str = ""


def reason_cells(reasons: Sequence[NodeReason]) -> list[ReasonCells]:
    """Reasons that differ only in their GPU or partner share a row, with the worst's figures."""
    alike = defaultdict(list)
    for reason in reasons:
        link_to = reason.peer if reason.kind is ReasonKind.LINK else None
        message = reason.message if reason.value is None else None
        # A node that ran nothing has one reason, however many benchmarks it was to run.
        subject = None if reason.kind is ReasonKind.NO_RESULT else (reason.benchmark, reason.metric)
        alike[reason.verdict, reason.kind, subject, message, link_to].append(reason)
    return [_cells(group) for group in alike.values()]


def _cells(group: Sequence[NodeReason]) -> ReasonCells:
    worst = group[0]
    first, *others = dict.fromkeys(subject_of(reason.benchmark, reason.metric) for reason in group)
    devices = {str(reason.device) for reason in group if reason.device is not None}
    details = []
    if peers := fold(reason.peer for reason in group if reason.peer):
        details.append(f"{'the link to' if worst.kind is ReasonKind.LINK else 'with'} {peers}")
    if worst.kind is ReasonKind.MISSED:  # its own words repeat its figures, apart from the limit
        details.append((worst.message or "").partition("; ")[2])
    else:
        details.append(worst.message or "")
    text = ": ".join(filter(None, details))
    if len(others) >= _MOST_NAMED_IN_A_CELL:
        first += f" and {len(others)} more"
        text += f"; also in {', '.join(others)}"
    elif others:
        first += f" and {others[0]}"
    shortfall = worst.shortfall
    return ReasonCells(
        benchmark=first,
        gpus=",".join(sorted(devices, key=natural_order)),
        value="" if worst.value is None else amount(worst.value, worst.units),
        reference="" if worst.reference is None else amount(worst.reference, worst.units),
        shortfall="" if shortfall is None else Cell(f"{shortfall:.0%}", order=shortfall),
        details=shorten(text, 300),
    )


def node_reason_lines(reasons: Sequence[NodeReason]) -> list[str]:
    lines = []
    for cells in reason_cells(reasons):
        subject = (
            f"{cells.benchmark} on GPU {cells.gpus}".strip() if cells.gpus else cells.benchmark
        )
        figures = " against ".join(filter(None, [cells.value, cells.reference]))
        if cells.shortfall:
            figures += f" ({cells.shortfall} short)"
        facts = ", ".join(filter(None, [figures, cells.details]))
        lines.append(": ".join(filter(None, [subject, facts])))
    return lines


def drain_command(judged: Judged) -> str | None:
    if not (bad := list(filter(is_host, judged.having(Health.BAD)))):
        return None
    words = ["scontrol", "update", f"nodename={fold(bad)}", "state=drain"]
    return shlex.join([*words, "reason=bad in bench nodes"])
