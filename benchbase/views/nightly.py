"""A night's findings, for people and for CI."""

import math
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from benchbase.core.hostlists import fold
from benchbase.core.text import counted, number, percent, printable, shorten
from benchbase.core.verdicts import Verdict
from benchbase.experiments.diagnosis import Blame
from benchbase.experiments.nightly.findings import Finding, Night, Unjudged
from benchbase.store.ledger import Against, SlowNode, Trouble
from benchbase.views.changes import gain
from benchbase.views.exports import Case, as_junit, held_to_gate
from benchbase.views.page import Page
from benchbase.views.status import alarm_document, alarm_line

_MOST_ALARMS, _MOST_DIFFERENCES = 10, 5


def night_document(night: Night) -> dict[str, Any]:
    return {
        "run": night.run,
        "alarm": night.alarm,
        "outcome": night.outcome,
        "problem": night.problem,
        "benchmarks": night.benchmarks,
        "unchecked_alarms": list(map(alarm_document, night.unchecked)),
        "killed": night.killed,
        "gate": night.gate,
    }


def slow_node_line(one: SlowNode) -> str:
    words = ["Node", one.node, *([] if one.device is None else ["GPU", str(one.device)])]
    words += ["with", one.peer] if one.peer else []
    words = ["The link from", one.node, "to", str(one.peer)] if one.is_link else words
    words += [] if one.metric == "value" else ["in", one.metric]
    whose = "its peers give" if one.against is Against.PEERS else "it used to give"
    figures = f"{number(one.latest or one.value)} {one.units}".rstrip()
    stale = "; it was not measured tonight" if one.is_stale else ""
    return f"{' '.join(words)}: {figures}, where {whose} {number(one.reference)}{stale}."


def _explanation(finding: Finding) -> list[str]:
    lines = [f"Open since {finding.open_since}."] if finding.open_since else []
    lines += map(slow_node_line, finding.nodes[:_MOST_ALARMS])
    if (others := len(finding.nodes) - _MOST_ALARMS) > 0:
        lines.append(f"And {others} more. `bench nodes` has every node.")
    if finding.cause:
        lines.append(f"Cause: {finding.cause}. {finding.remedy or ''}".rstrip())
    if finding.bisect:
        lines.append(
            f"Bisected{' at that night' if finding.open_since else ''}: {finding.bisect.message}"
        )
    if finding.hosts:
        lines.append(f"On {shorten(fold(finding.hosts), 200)}.")
    lines += [shorten(f"Note: {warning}", 300) for warning in finding.warnings[:3]]
    if changed := finding.differences:
        lines.append(f"Changed since {finding.last_good}:" if finding.last_good else "Changed:")
        lines += [f"  {line}" for line in changed[:_MOST_DIFFERENCES]]
        more = len(changed) - _MOST_DIFFERENCES
        lines += [f"  and {more} more"] if more > 0 else []
    elif finding.last_good and finding.verdict is not Trouble.LOST:  # a skipped run records little
        lines.append(f"Nothing that is recorded has changed since {finding.last_good}.")
    if finding.log:
        lines += [*(f"| {line}" for line in finding.log_tail), f"Log: {finding.log}"]
    return lines


def gravity(finding: Finding) -> tuple[bool, float]:
    """Lowest for the worst. An alarm that is no percentage, such as a failure, comes first."""
    if not finding.is_alarm:
        return True, gain(finding.ratio, finding.better)
    worst = finding.worst_change
    return False, gain(*worst[1:]) if worst else -math.inf


def worst_first(findings: Mapping[str, Finding]) -> dict[str, Finding]:
    return dict(sorted(findings.items(), key=lambda item: gravity(item[1])))


def _to_bisect(name: str, finding: Finding, run: str | None, options: Sequence[str]) -> str | None:
    is_found = finding.bisect and finding.bisect.cause is not Blame.UNDECIDED
    is_local = finding.nodes and not finding.mended_within  # so no software is to blame
    if not (finding.is_alarm and finding.baseline and finding.last_good) or is_found or is_local:
        return None
    return shlex.join(["bench", "bisect", finding.last_good, str(run), "--select", name, *options])


def _to_accept(night: Night, options: Sequence[str]) -> str | None:
    intended = [
        name
        for name, one in night.benchmarks.items()
        if one.is_alarm and (one.verdict is not Trouble.FAILED or one.absent_nodes)
    ]
    intended += [
        series.benchmark
        for series in night.unchecked
        if series.alarm and series.alarm.kind is Trouble.LOST and series.benchmark not in intended
    ]
    chosen = ["--select", ",".join(intended)] if len(intended) <= _MOST_ALARMS else []
    words = ["bench", "nightly", "--accept", str(night.run), *chosen, "--note", "WHY", *options]
    return shlex.join(words) if intended else None


def next_steps(night: Night, options: Sequence[str]) -> list[tuple[str, str]]:
    """Commands, each with what it is for."""
    steps = [
        (f"To find the cause in {name}", _to_bisect(name, one, night.run, options))
        for name, one in list(worst_first(night.benchmarks).items())[:3]
    ]
    steps.append(("If this is intended", _to_accept(night, options)))
    return [(title, command) for title, command in steps if command]


def short_summary(night: Night, options: Sequence[str]) -> str:
    """`options` are added to the commands that it suggests."""
    run, findings = night.run, worst_first(night.benchmarks)
    alarms = {name: finding for name, finding in findings.items() if finding.is_alarm}
    counts = ", ".join(
        f"{n} {verdict}" for verdict, n in Counter(f.verdict for f in findings.values()).items()
    )
    if night.unchecked:
        counts += f"; {counted(len(night.unchecked), 'open alarm')} not checked"
    lines = [f"ALARM: the nightly {night.problem}"] if night.problem else []
    lines += [f"{'ALARM' if night.alarm else 'OK'}: {run}: {counts}"] if findings else []
    if run and not findings:
        lines.append(f"{run} was not judged, so it moved no baseline and closed no alarm.")
    if night.killed:
        lines.append(f"The night before, {night.killed}, was killed before it was judged.")
    for name, finding in list(alarms.items())[:_MOST_ALARMS]:
        kind = "regression" if finding.verdict is Trouble.WORSE else finding.verdict
        lines.append(f"{name}: {kind}: {shorten(finding.detail, 400)}")
        lines += [f"  {line}" for line in _explanation(finding)]
        if command := _to_bisect(name, finding, run, options):
            lines.append(f"  To find the cause: {command}")
    if more := list(alarms)[_MOST_ALARMS:]:
        lines.append(shorten(f"Also in alarm: {', '.join(more)}", 1000))
    lines += [
        f"{name}: {key} is worse by {percent(one.ratio)}, which is no alarm without a threshold"
        for name, finding in findings.items()
        for key, one in finding.metrics.items()
        if one.verdict is Verdict.WORSE and not one.gates and not finding.is_alarm
    ][:_MOST_ALARMS]
    lines += [
        f"{name}: behind its peers, which is no alarm: {shorten(fold(finding.lagging_nodes), 200)}"
        for name, finding in findings.items()
        if finding.lagging_nodes
    ][:_MOST_ALARMS]
    if command := _to_accept(night, options):
        lines.append(f"If this is intended: {command}")
    lines += [f"Not checked tonight: {alarm_line(one)}" for one in night.unchecked[:_MOST_ALARMS]]
    lines += [
        f"{name}: starts afresh: {'; '.join(finding.differences)}"
        for name, finding in findings.items()
        if finding.verdict is Unjudged.NEW and finding.differences
    ][:_MOST_ALARMS]
    return printable("\n".join(lines))


def nightly_page(night: Night, options: Sequence[str]) -> Page:
    findings = worst_first(night.benchmarks).items()
    rows = [[name, one.verdict, shorten(one.detail, 120)] for name, one in findings]
    answer, *remarks = short_summary(night, options).splitlines()
    return Page(["benchmark", "verdict", "against its baseline"], rows, remarks, answer)


def nightly_junit(night: Night) -> str:
    def case(name: str, finding: Finding) -> Case:
        outcome = "skipped" if finding.verdict is Unjudged.SKIPPED else None
        text = f"{finding.verdict}: {finding.detail}"
        more = _explanation(finding) if finding.is_alarm else finding.differences
        return Case(
            name, "failure" if finding.is_alarm else outcome, text, "\n".join([text, *more])
        )

    cases = [case(*item) for item in night.benchmarks.items()]
    if night.outcome.is_judged:
        cases = held_to_gate(cases, night.gate, lambda reason: reason.benchmark or "nightly")
    else:
        cases.append(
            Case("nightly", "failure", f"the nightly {night.problem or 'has not finished'}")
        )
    return as_junit([(night.run or "nightly", cases)])
