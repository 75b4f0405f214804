"""A gate's reasons in words, for every command and format."""

from collections import defaultdict
from collections.abc import Sequence

from benchbase.analysis.gate import Gate, Objection, ObjectionKind
from benchbase.core.hostlists import fold
from benchbase.core.text import listed, shorten

_MOST_LINES = 20
_IN_BRIEF = {
    ObjectionKind.MISSING: "missing",
    ObjectionKind.SKIPPED: "skipped",
    ObjectionKind.UNTESTED: "untested",
    ObjectionKind.NOT_COMPARABLE: "not comparable",
    ObjectionKind.UNDECIDED: "undecided",
    ObjectionKind.NO_LIMIT: "no limit",
}


def subject_of(reason: Objection, nodes: Sequence[str] = ()) -> str:
    """Name what a reason is about, such as `lib: parse on n3 GPU 1`."""
    what = ": ".join(filter(None, [reason.benchmark, reason.metric]))
    where = shorten(fold(nodes), 200) if nodes else reason.node or ""
    if reason.device is not None:
        where = f"{where} GPU {reason.device}".strip()
    return " on ".join(filter(None, [what, where]))


def _grouped(reasons: Sequence[Objection]) -> list[tuple[str, Objection]]:
    """Join the reasons that differ only in their node, and return each with its subject."""
    alike = defaultdict(list)
    for reason in reasons:
        alike[reason.kind, reason.benchmark, reason.metric, reason.device, reason.message].append(
            reason
        )
    return [
        (subject_of(group[0], [reason.node for reason in group if reason.node]), group[0])
        for group in alike.values()
    ]


def reason_lines(reasons: Sequence[Objection]) -> list[str]:
    lines = []
    for subject, reason in _grouped(reasons):
        # Some messages begin with the name of a job.
        is_of_a_job = reason.message.startswith(f"{reason.benchmark}.")
        line = f"{subject}{':' if is_of_a_job else ''} {reason.message}"
        lines.append(shorten(line.strip(), 500))
    if len(lines) > _MOST_LINES:
        return [*lines[:_MOST_LINES], f"and {len(lines) - _MOST_LINES:,} more, in the JSON"]
    return lines


def not_judged_clause(reasons: Sequence[Objection]) -> str:
    """Return such as `not judged: a (missing) and b (undecided)`, or nothing."""
    named = [
        f"{subject} ({_IN_BRIEF[reason.kind]})" if subject else reason.message
        for subject, reason in _grouped(reasons)
    ]
    return f"not judged: {listed(list(dict.fromkeys(named)))}" if named else ""


def not_judged_lines(gate: Gate) -> list[str]:
    return [f"Not judged: {line}" for line in reason_lines(gate.not_judged)]


def closing_errors(gate: Gate, how_to_allow: str) -> list[str]:
    """Say why a command exits 1. `how_to_allow` is the advice for what is absent on purpose."""
    lines = [f"error: {line}" for line in reason_lines(gate.faults)]
    lines += [f"error: not judged: {line}" for line in reason_lines(gate.not_judged)]
    if any(
        reason.kind in (ObjectionKind.MISSING, ObjectionKind.SKIPPED) for reason in gate.reasons
    ):
        lines.append(how_to_allow)
    return lines
