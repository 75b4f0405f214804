"""One alarm of the nightly: what is wrong, what is known of its cause, and what to do next."""

import math
import shlex
from collections.abc import Sequence

from benchbase.core.hostlists import fold
from benchbase.core.text import counted, listed, number, shorten
from benchbase.experiments.diagnosis import Blame
from benchbase.experiments.nightly.findings import Finding
from benchbase.metrics.units import gain
from benchbase.store.ledger import Against, SlowNode, Trouble
from benchbase.views.cells import Cell, Tone
from benchbase.views.document import Answer, Block, Code, Log, Notice, first_few
from benchbase.views.links import Links
from benchbase.views.percentages import change_in_words, with_arrow

MOST_ALARMS = 10
_MOST_NODES = 10
_MOST_DIFFERENCES = 5
_MOST_WARNINGS = 3
_PREDICATES: dict[str, str] = {
    Trouble.FAILED: "failed",
    Trouble.LOST: "has lost a result",
    Trouble.HARDWARE: "ran on other hardware",
    Trouble.NOT_JUDGED: "could not be judged",
}


def gravity(finding: Finding) -> tuple[bool, float]:
    """It is lowest for the worst. An alarm that has no size, such as a failure, comes first."""
    if not finding.is_alarm:
        return True, gain(finding.ratio, finding.better)
    if not finding.worst_change:
        return False, -math.inf
    _, ratio, better = finding.worst_change
    return False, gain(ratio, better)


def _is_only_of_nodes(finding: Finding) -> bool:
    return bool(finding.nodes) and not finding.mended_within


def _loss_in_words(finding: Finding) -> str:
    if _is_only_of_nodes(finding):
        return f"slow on {shorten(fold(slow.node for slow in finding.nodes), 40)}"
    if not finding.worst_change:
        return "worse"
    metric, ratio, better = finding.worst_change
    return change_in_words(ratio, better) + (f" in {metric}" if metric else "")


def alarm_cell(finding: Finding) -> Cell:
    if finding.verdict is Trouble.WORSE:
        return with_arrow(_loss_in_words(finding), -1, Tone.BAD)
    return Cell(finding.verdict.replace("-", " "), tone=Tone.BAD, is_verdict=True)


def alarm_clause(name: str, finding: Finding) -> str:
    if finding.verdict is Trouble.WORSE:
        return f"{name} is {_loss_in_words(finding)}"
    return f"{name} {_PREDICATES[finding.verdict]}"


def alarms_answer(alarms: Sequence[tuple[str, Finding]]) -> Answer:
    """It takes each alarm with its benchmark's name, the worst first."""
    count = counted(len(alarms), "open alarm")
    clauses = [alarm_clause(name, finding) for name, finding in alarms]
    return Answer(Tone.BAD, f"{count}: {listed(clauses)}", count)


def _slow_node_line(slow: SlowNode) -> str:
    place = f"Node {slow.node}" if slow.device is None else f"Node {slow.node} GPU {slow.device}"
    if slow.is_link:
        place = f"The link from {slow.node} to {slow.peer}"
    elif slow.peer:
        place += f" with {slow.peer}"
    if slow.metric != "value":
        place += f" in {slow.metric}"
    value = f"{number(slow.latest or slow.value)} {slow.units}".rstrip()
    whose = "its peers give" if slow.against is Against.PEERS else "it used to give"
    stale = "; it was not measured tonight" if slow.is_stale else ""
    return f"{place}: {value}, where {whose} {number(slow.reference)}{stale}."


def explanation(finding: Finding, links: Links) -> list[Block]:
    blocks: list[Block] = []
    if finding.open_since:
        blocks.append(f"Open since {finding.open_since}.")
    nodes = [Cell(_slow_node_line(slow), links.node(slow.node)) for slow in finding.nodes]
    blocks += first_few(nodes, _MOST_NODES)
    if finding.cause:
        blocks.append(f"Cause: {finding.cause}. {finding.remedy or ''}".rstrip())
    if finding.bisect:
        when = " at that night" if finding.open_since else ""
        blocks.append(f"Bisected{when}: {finding.bisect.message}")
    if finding.hosts:
        blocks.append(f"On {shorten(fold(finding.hosts), 200)}.")
    notes = [shorten(f"Note: {warning}", 300) for warning in finding.warnings]
    blocks += first_few(notes, _MOST_WARNINGS)
    if finding.differences:
        blocks.append(f"Changed since {finding.last_good}:" if finding.last_good else "Changed:")
        blocks += first_few([f"  {line}" for line in finding.differences], _MOST_DIFFERENCES)
    elif finding.last_good and finding.verdict is not Trouble.LOST:  # a skip records little
        blocks.append(f"Nothing that is recorded has changed since {finding.last_good}.")
    if finding.log_tail:
        blocks.append(Log("\n".join(finding.log_tail)))
    if finding.log:
        blocks.append(f"Log: {finding.log}")
    return blocks


def steps_to_the_cause(
    name: str, finding: Finding, night: str, options: Sequence[str]
) -> list[Block]:
    """`options` are added to each command, so that it finds the base."""
    if _is_only_of_nodes(finding):  # the other nodes have the same software
        return [Code("To see every node", shlex.join(["bench", "nodes", night, *options]))]
    if finding.bisect and finding.bisect.cause is not Blame.UNDECIDED:
        return []
    if finding.baseline and finding.last_good:
        words = ["bench", "bisect", finding.last_good, night, "--select", name, *options]
        return [Code("To find the cause", shlex.join(words))]
    return [Code("To see what happened", shlex.join(["bench", "report", night, *options]))]


def can_be_accepted(finding: Finding) -> bool:
    return finding.is_alarm and (
        finding.verdict is not Trouble.FAILED or bool(finding.absent_nodes)
    )


def accept_step(names: Sequence[str], night: str, options: Sequence[str]) -> Code:
    chosen = ["--select", ",".join(names)] if len(names) <= MOST_ALARMS else []
    words = ["bench", "nightly", "--accept", night, *chosen, "--note", "WHY", *options]
    return Code("If this is intended", shlex.join(words))


def alarm_notice(
    name: str, finding: Finding, night: str | None, steps: Sequence[Block], links: Links
) -> Notice:
    """`night` is the run that the finding is of, whose pages the notice leads to."""
    kind = "regression" if finding.verdict is Trouble.WORSE else finding.verdict
    pages = links.of_run(night, name)
    if recheck := links.run(finding.recheck):
        pages.append(Cell("The second run, whose figures these are", recheck))
    if began := links.run(finding.open_since):
        pages.append(Cell("The night it began", began))
    return Notice(
        Tone.BAD,
        Cell(name, links.trend(name)),
        alarm_cell(finding),
        [f"{kind}: {shorten(finding.detail, 400)}"],
        [*explanation(finding, links), *steps],
        pages,
    )
